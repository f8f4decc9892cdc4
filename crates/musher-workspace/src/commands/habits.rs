//! The arguments that models have learnt from other programs' shell tools.

use musher_protocol::{APPLY_PATCH, Habits, text::shell_word};
use serde_json::Value;

/// A `timeout` below this is taken for seconds, since no command is given so few milliseconds.
const MIN_TIMEOUT_MS: f64 = 1000.0;

pub(super) fn of_bash(call: &mut Habits<'_>) {
    call.unquote(&["timeout", "timeout_s", "background", "unsandboxed", "tty"]);
    call.rename("command", &["cmd"]).convert("command", &["command"], command_line);
    call.rename("description", &["justification", "explanation"]);
    call.rename("workdir", &["cwd", "dir_path", "directory"]);
    call.rename("background", &["run_in_background", "is_background"]);
    call.rename("unsandboxed", &["dangerouslyDisableSandbox", "with_escalated_permissions"]);
    call.convert("unsandboxed", &["sandbox_permissions"], |value| match value.as_str()? {
        "require_escalated" => Some(true.into()),
        "use_default" => Some(false.into()),
        _ => None,
    });
    call.milliseconds("timeout_s", &["timeout_ms"]).convert("timeout_s", &["timeout"], seconds);
    call.ignore(&["yield_time_ms", "max_output_tokens", "login", "prefix_rule"]);
    let shell = call.get("shell").and_then(Value::as_str).and_then(|it| it.rsplit('/').next());
    if matches!(shell, None | Some("bash" | "sh")) {
        call.ignore(&["shell"]);
    }
}

pub(super) fn of_job<'a, 'b>(call: &'a mut Habits<'b>) -> &'a mut Habits<'b> {
    call.rename("job_id", &["bash_id", "shell_id", "task_id", "session_id", "id"]);
    call.ignore(&["max_output_tokens"])
}

pub(super) fn seconds(timeout: &Value) -> Option<Value> {
    timeout.as_f64().map(|it| if it < MIN_TIMEOUT_MS { it } else { it / 1000.0 }.into())
}

/// A list of a program and its arguments, as one line.
fn command_line(words: &Value) -> Option<Value> {
    let words: Vec<_> = words.as_array()?.iter().map(Value::as_str).collect::<Option<_>>()?;
    Some(match words[..] {
        ["bash" | "/bin/bash" | "sh" | "/bin/sh", "-c" | "-lc", script] => script.into(),
        [APPLY_PATCH, here_document] if here_document.starts_with("<<") => words.join(" ").into(),
        _ => Vec::from_iter(words.into_iter().map(shell_word)).join(" ").into(),
    })
}
