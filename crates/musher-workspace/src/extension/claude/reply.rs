//! What a hook says with its exit code and its output.

use musher_protocol::{
    ClaudeEvent,
    text::{headline, shorten},
};
use serde_json::Value;

/// Bytes of one text from a hook that are passed on.
const MAX_TEXT_BYTES: usize = 16 << 10;
/// Characters of a failed hook's last line that its warning repeats.
const MAX_CAUSE_CHARS: usize = 200;
/// The exit code by which a hook objects.
const BLOCKS: i32 = 2;

/// What one hook, or several, said.
#[derive(Debug, Default)]
pub(super) struct Reply {
    /// Why what the event announces must not happen.
    pub(super) objections: Vec<String>,
    /// Why the person should be asked.
    pub(super) questions: Vec<String>,
    /// Why the agent should not go on at all.
    pub(super) halts: Vec<String>,
    /// For the model.
    pub(super) context: Vec<String>,
    /// For the person: clauses that follow the hook's name.
    pub(super) warnings: Vec<String>,
    /// Whether it ended in an error, and so decided nothing.
    pub(super) has_failed: bool,
}

impl Reply {
    pub(super) fn warning(clause: String) -> Self {
        Self { warnings: vec![clause], ..Self::default() }
    }

    pub(super) fn read(event: ClaudeEvent, code: i32, stdout: &str, stderr: &str) -> Self {
        let stdout = stdout.trim_start_matches('\u{feff}').trim();
        let json = serde_json::from_str::<Value>(stdout).ok().filter(Value::is_object);
        let (is_json, json) = (json.is_some(), json.unwrap_or_default());
        let specific = &json["hookSpecificOutput"];
        let field = |name: &str| specific.get(name).or(json.get(name)).and_then(Value::as_str);
        let reason = |first: Option<&str>| {
            let given = [first, field("reason"), Some(stderr)].into_iter().flatten().find_map(text);
            given.unwrap_or_else(|| "It gave no reason.".into())
        };
        let decisions = [field("permissionDecision"), field("decision")];
        let decides = |word| decisions.iter().flatten().any(|it| it.eq_ignore_ascii_case(word));

        let mut reply = Self::default();
        if code == BLOCKS || decides("deny") || decides("block") {
            reply.objections.push(reason(field("permissionDecisionReason")));
        } else if decides("ask") {
            reply.questions.push(reason(field("permissionDecisionReason")));
        }
        if json["continue"] == false {
            reply.halts.push(reason(field("stopReason")));
        }
        reply.context.extend(field("additionalContext").and_then(text));
        reply
            .warnings
            .extend(field("systemMessage").and_then(text).map(|it| format!("says: {it}")));
        if specific.get("updatedInput").is_some_and(|it| !it.is_null()) {
            reply.warnings.push("tried to change a call's arguments, which no hook can do".into());
        }
        match code {
            _ if is_json => {}
            BLOCKS => {}
            0 if matches!(event, ClaudeEvent::SessionStart | ClaudeEvent::UserPromptSubmit) => {
                reply.context.extend(text(stdout));
            }
            0 if stdout.starts_with('{') && stdout.ends_with('}') => {
                reply.warnings.push("printed JSON that is not valid, and decided nothing".into());
            }
            0 => {}
            _ => {
                reply.has_failed = true;
                let cause = stderr.trim().lines().last().unwrap_or("it printed no error");
                let cause = headline(cause, MAX_CAUSE_CHARS);
                reply.warnings.push(format!("exited with {code}, and decided nothing: {cause}"));
            }
        }
        reply
    }

    pub(super) fn add(&mut self, other: Self) {
        self.objections.extend(other.objections);
        self.questions.extend(other.questions);
        self.halts.extend(other.halts);
        self.context.extend(other.context);
        self.warnings.extend(other.warnings);
    }

    /// Its objections and halts as one text, if it has any.
    pub(super) fn refusal(&self) -> Option<String> {
        Some([&self.objections[..], &self.halts].concat().join("\n")).filter(|it| !it.is_empty())
    }
}

fn text(printed: &str) -> Option<String> {
    Some(printed.trim()).filter(|it| !it.is_empty()).map(|it| shorten(it, MAX_TEXT_BYTES).into())
}
