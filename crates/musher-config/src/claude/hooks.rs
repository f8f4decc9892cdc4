//! The `hooks` of a settings file or a plugin.

use std::path::{Path, PathBuf};

use musher_policy::Matcher;
use musher_protocol::{
    ClaudeEvent, ClaudeHook,
    limits::MAX_CHECK_S,
    text::{headline, shell_word},
};
use serde_json::Value;

use super::{Context, file::items, rules};
use crate::{json::text_of, unused::Findings};

/// The longest `timeout`. The watchdog allows one call this much before it and again after it.
const MAX_TIMEOUT_S: f64 = MAX_CHECK_S / 2.0;
/// The same for the hooks that a closing session waits for.
const MAX_CLOSING_S: f64 = 60.0;

/// Whose hooks they are.
pub(super) struct Owner<'a> {
    pub(super) file: &'a Path,
    pub(super) project: &'a Path,
    /// See [`ClaudeHook::variables`].
    pub(super) variables: &'a [(&'static str, PathBuf)],
}

pub(super) fn read(
    hooks: &Value,
    owner: &Owner,
    context: &Context,
    findings: &mut Findings,
) -> Vec<ClaudeHook> {
    let file = owner.file.display();
    if !hooks.is_null() && !hooks.is_object() {
        let fix = r#"write them as {"EVENT": [{"matcher": "...", "hooks": [...]}]}"#;
        findings.warnings.push(format!("{file}: its hooks are left out; {fix}"));
    }
    let mut found = Vec::new();
    for (name, groups) in hooks.as_object().into_iter().flatten() {
        let event = name.trim().parse::<ClaudeEvent>().ok();
        for group in items(groups) {
            // People also write a handler in the place of its group.
            for handler in items(group.get("hooks").unwrap_or(group)) {
                let hook = event.ok_or_else(|| "Musher has no such event".to_owned());
                match hook.and_then(|event| one(event, &group["matcher"], handler, owner, context))
                {
                    Ok(hook) => found.push(hook),
                    // Nobody should have to run `doctor` to learn that a guard is gone.
                    Err(cause) if event == Some(ClaudeEvent::PreToolUse) && !is_async(handler) => {
                        findings
                            .warnings
                            .push(format!("{file}: a {name} hook is left out: {cause}"));
                    }
                    Err(cause) => findings.unused(owner.file, format!("a hook on {name}"), cause),
                }
            }
        }
    }
    found
}

/// All that it asks to be trusted with.
pub(super) fn describe(hook: &ClaudeHook) -> String {
    let matcher =
        if hook.matcher.is_empty() { String::new() } else { format!(" for {:?}", hook.matcher) };
    format!("hook on {}{matcher} runs {:?}", hook.event, hook.command)
}

fn is_async(handler: &Value) -> bool {
    handler["async"] == true || handler["asyncRewake"] == true
}

fn one(
    event: ClaudeEvent,
    matcher: &Value,
    handler: &Value,
    owner: &Owner,
    context: &Context,
) -> Result<ClaudeHook, String> {
    match handler["type"].as_str().map(str::trim) {
        Some(kind) if !kind.eq_ignore_ascii_case("command") => {
            return Err(format!("only commands run, and its type is `{}`", headline(kind, 40)));
        }
        _ if is_async(handler) => return Err("no hook runs in the background".into()),
        _ if handler["shell"] == "powershell" => return Err("it is for PowerShell".into()),
        _ => {}
    }
    let condition = match handler["if"].as_str().map(str::trim).filter(|it| !it.is_empty()) {
        Some(_) if !event.is_about_a_call() => return Err("its `if` needs a tool call".into()),
        Some(rule) => match rules::condition(rule, owner.project, context) {
            Ok(rules) if rules.is_empty() => {
                return Err("it is for a tool that Musher lacks".into());
            }
            Ok(rules) => rules,
            Err(cause) => return Err(format!("its `if` cannot be used: {cause}")),
        },
        None => Vec::new(),
    };
    Ok(ClaudeHook {
        event,
        matcher: checked_matcher(event, matcher)?,
        condition,
        command: command(handler, owner)?,
        timeout_s: timeout_s(event, &handler["timeout"]),
        project: owner.project.into(),
        variables: owner.variables.into(),
    })
}

fn checked_matcher(event: ClaudeEvent, matcher: &Value) -> Result<String, String> {
    let causes: &[&str] = match event {
        ClaudeEvent::UserPromptSubmit | ClaudeEvent::Stop => return Ok(String::new()),
        ClaudeEvent::SessionStart => &["startup", "resume"],
        ClaudeEvent::SessionEnd => &["other"],
        _ => &[],
    };
    let names: Option<Vec<_>> = items(matcher).iter().map(Value::as_str).collect();
    let written = names.ok_or("its matcher must be text")?.join("|");
    let parsed = Matcher::parse(&written)?;
    if !causes.is_empty() && !causes.iter().any(|cause| parsed.matches(cause)) {
        return Err(format!("here the event comes only for `{}`", causes.join("` and `")));
    }
    Ok(written)
}

/// With `args`, no shell reads the words, and only the placeholders for folders are filled in.
fn command(handler: &Value, owner: &Owner) -> Result<String, String> {
    let command = handler["command"].as_str().filter(|it| !it.trim().is_empty());
    let command = command.ok_or("it has no command")?;
    if command.contains(['\0', char::REPLACEMENT_CHARACTER]) {
        return Err("its command is not valid text; save the file as UTF-8".into());
    }
    let Some(args) = handler["args"].as_array() else { return Ok(command.into()) };
    let quoted = |word: String| {
        let names = owner.variables.iter().map(|(name, _)| *name).chain(["CLAUDE_PROJECT_DIR"]);
        // A word with a placeholder is always in single quotes, which this leaves for a moment.
        names.fold(shell_word(&word), |word, name| {
            word.replace(&format!("${{{name}}}"), &format!("'\"${{{name}}}\"'"))
        })
    };
    let words = [command.to_owned()].into_iter().chain(args.iter().map(text_of));
    Ok(Vec::from_iter(words.map(quoted)).join(" "))
}

/// The defaults are Claude Code's, but that a closing session allows for starting the sandbox.
fn timeout_s(event: ClaudeEvent, written: &Value) -> f64 {
    let (default, most) = match event {
        ClaudeEvent::SessionEnd => (3.0, MAX_CLOSING_S),
        ClaudeEvent::UserPromptSubmit => (30.0, MAX_TIMEOUT_S),
        _ => (600.0, MAX_TIMEOUT_S),
    };
    let seconds = text_of(written).trim().parse::<f64>().ok().filter(|it| *it > 0.0);
    seconds.unwrap_or(default).min(most)
}
