//! A transcript's items in the form that the JSON export documents.

use musher_protocol::{AgentId, Details, Source};
use musher_view::{Body, Mark};
use serde::Serialize;

#[derive(Serialize)]
pub(super) struct Item {
    /// In seconds since the Unix epoch.
    at: f64,
    #[serde(flatten)]
    pub(super) content: Content,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Content {
    User { source: Source, text: String, attachments: Vec<String> },
    Assistant { text: String, reasoning: String },
    Call(Call),
    Note { text: String },
}

#[derive(Serialize)]
pub(super) struct Call {
    pub(super) name: String,
    /// Its main argument, shortened.
    pub(super) subject: String,
    pub(super) arguments: String,
    /// `None` until it has finished.
    pub(super) output: Option<String>,
    pub(super) is_error: bool,
    pub(super) diff: Option<String>,
    /// The typed form of `diff`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) details: Option<Details>,
    /// Those that it started or waited for.
    pub(super) subagent_ids: Vec<AgentId>,
}

impl Item {
    /// Returns `None` for an empty reply, and for a sub-agent, which has its own section.
    pub(super) fn of(item: &musher_view::Item) -> Option<Self> {
        let note = |text: &str| Content::Note { text: text.into() };
        let content = match &item.body {
            Body::Message { source, text, attachments } => Content::User {
                source: *source,
                text: text.clone(),
                attachments: attachments.clone(),
            },
            Body::Reply { reasoning, text }
                if text.trim().is_empty() && reasoning.trim().is_empty() =>
            {
                return None;
            }
            Body::Reply { reasoning, text } => {
                Content::Assistant { text: text.clone(), reasoning: reasoning.clone() }
            }
            Body::Call(call) => Content::Call(call.into()),
            Body::Child { .. } => return None,
            Body::Command(run) => note(&format!("The user ran: {}", run.command)),
            Body::MissedSteer(text) => note(&format!("A steer did not land: {text}")),
            Body::Note(_, text) | Body::Mark(Mark::Unmerged(text)) => note(text),
            Body::Mark(Mark::Forked) => note("It starts from its parent's history."),
            Body::Mark(Mark::Halted) => note("The user interrupted this turn."),
            Body::Mark(Mark::Suspended) => note("The session was suspended."),
            Body::Mark(Mark::Undone) => note("The user undid what came after this."),
        };
        Some(Self { at: item.at, content })
    }
}

impl From<&musher_view::Call> for Call {
    fn from(call: &musher_view::Call) -> Self {
        let outcome = call.outcome.as_ref();
        let files = outcome.map(|it| it.files.clone()).filter(|files| !files.is_empty());
        Self {
            name: call.name.clone(),
            subject: call.subject.clone(),
            arguments: call.arguments.clone(),
            output: outcome.map(|outcome| outcome.output.clone()),
            is_error: outcome.is_some_and(|outcome| outcome.is_error),
            diff: outcome.and_then(|outcome| outcome.diff.clone()),
            details: files.map(|files| Details::Diff { files }),
            subagent_ids: call.subagent_ids.clone(),
        }
    }
}

/// Who a user message is from, in a word or two.
pub(super) fn speaker(source: Source, agent: AgentId) -> &'static str {
    match source {
        Source::Task if agent.is_root() => "Prompt",
        Source::Task => "Brief",
        Source::Steer => "Steer",
        Source::Subagents => "From sub-agents",
        Source::Continuation
        | Source::Correction
        | Source::LoopWarning
        | Source::Reminder
        | Source::Notice => "From Musher",
    }
}
