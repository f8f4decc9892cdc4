//! One agent's records as a reader wants them: each call beside its result, and what went wrong.

use musher_protocol::{AgentId, Check, Entry, Record, Seq, Slot, Source, Status, seconds};
use serde::Serialize;

#[derive(Serialize)]
pub(super) struct Item {
    #[serde(skip)]
    seq: Seq,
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

#[derive(Default, Serialize)]
pub(super) struct Call {
    pub(super) name: String,
    /// Its main argument, shortened.
    pub(super) subject: String,
    pub(super) arguments: String,
    /// `None` until it has finished.
    pub(super) output: Option<String>,
    pub(super) is_error: bool,
    pub(super) diff: Option<String>,
    /// Those that it started or waited for.
    pub(super) subagent_ids: Vec<AgentId>,
}

pub(super) fn of(entries: &[&Entry]) -> Vec<Item> {
    let (mut items, mut first_call) = (Vec::<Item>::new(), 0);
    for &&Entry { seq, at, ref record, .. } in entries {
        let item = |content| Item { seq, at: seconds(at), content };
        match record {
            Record::Heard { source, text, media, .. } => {
                let attachments = media.iter().map(|it| it.name.clone()).collect();
                items.push(item(Content::User {
                    source: *source,
                    text: text.clone(),
                    attachments,
                }));
            }
            Record::Replied(reply) => {
                let (text, reasoning) = (reply.message.text(), reply.message.reasoning());
                if !(text.trim().is_empty() && reasoning.trim().is_empty()) {
                    items.push(item(Content::Assistant { text, reasoning }));
                }
                first_call = items.len();
                items.extend(reply.message.calls().map(|call| {
                    let (name, arguments) = (call.name.clone(), call.arguments.clone());
                    item(Content::Call(Call { name, arguments, ..Call::default() }))
                }));
            }
            Record::CallStarted { index, .. }
            | Record::CallWaiting { index, .. }
            | Record::CallFinished { index, .. } => {
                if let Some(Content::Call(call)) =
                    items.get_mut(first_call + index).map(|it| &mut it.content)
                {
                    call.follow(record);
                }
            }
            Record::Undone { prompt } => items.retain(|it| it.seq < *prompt),
            _ => {}
        }
        items.extend(note(record).map(|text| item(Content::Note { text })));
    }
    items
}

impl Call {
    fn follow(&mut self, record: &Record) {
        match record {
            Record::CallStarted { subject, .. } => self.subject.clone_from(subject),
            Record::CallWaiting { wait, .. } => {
                self.subagent_ids = wait.slots.iter().filter_map(Slot::agent).collect();
            }
            Record::CallFinished { output, .. } => {
                (self.output, self.is_error) = (Some(output.text.clone()), output.is_error);
                let diff = output.details.as_ref().filter(|it| !it.files().is_empty());
                self.diff = diff.map(ToString::to_string).or(output.diff.clone());
            }
            _ => {}
        }
    }
}

fn note(record: &Record) -> Option<String> {
    Some(match record {
        Record::Undone { .. } => "The user undid what came after this.".into(),
        Record::Halted => "The user interrupted this turn.".into(),
        Record::Suspended => "The session was suspended.".into(),
        Record::Compacted(_) => "The history was compacted.".into(),
        Record::Assigned(task) if task.forked_at.is_some() => {
            "It starts from its parent's history.".into()
        }
        Record::Retrying { attempt, cause, .. } => format!("Retry {attempt}: {cause}"),
        Record::FellBack { model, cause } => format!("It goes on with {model}: {cause}"),
        Record::SteerMissed(steer) => format!("A steer did not land: {}", steer.text),
        Record::Checked(Check::Verify(it)) if it.passed => "The verify command passed.".into(),
        Record::Fault(cause) => format!("Error: {cause}"),
        Record::Ended(result) if result.status != Status::Completed => match &result.error {
            Some(error) => format!("Ended as {}: {error}", result.status),
            None => format!("Ended as {}.", result.status),
        },
        _ => return None,
    })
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
