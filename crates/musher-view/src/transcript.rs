//! One agent's conversation as a person reads it: each call beside its result, and what went wrong.

use std::collections::HashMap;

use musher_protocol::{
    AgentId, AgentResult, CallView, EventBody, FileDiff, PersonsCommand, Role, Seq, Snapshot,
    Source, Status, UpdateKind,
};

use crate::diff::changed_files;

/// Items in the order in which they appeared.
#[derive(Debug, Default)]
pub struct Transcript {
    items: Vec<Item>,
    revisions: u64,
    /// The place of the reply that is being written.
    draft: Option<usize>,
    /// The place of the note on the latest retry.
    retry_note: Option<usize>,
    /// The calls of the latest reply.
    calls: Vec<CallView>,
    /// The id, index and place of each call that has no result yet.
    open_calls: Vec<(String, usize, usize)>,
    /// The place of each child whose task has not ended.
    children: HashMap<AgentId, usize>,
}

/// The `seq` and the time of the latest stored event.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Moment {
    pub(crate) seq: Seq,
    pub(crate) at: f64,
}

/// One piece of a [`Transcript`].
#[derive(Debug)]
pub struct Item {
    /// The latest stored event when it was added.
    pub seq: Seq,
    /// That event's time, in seconds since the Unix epoch.
    pub at: f64,
    /// Changes with its content, and is never used twice in a transcript.
    pub revision: u64,
    /// Its content.
    pub body: Body,
}

/// The kinds of [`Item`].
#[derive(Debug)]
#[expect(missing_docs, reason = "each variant's comment covers its fields")]
pub enum Body {
    /// What the agent was told, with the names of the attached files.
    Message { source: Source, text: String, attachments: Vec<String> },
    /// A steer that the agent ended without hearing.
    MissedSteer(String),
    /// What the model wrote. Both parts are empty if it only called tools, or if its request failed.
    Reply { reasoning: String, text: String },
    /// A tool call.
    Call(Call),
    /// A command that the person ran.
    Command(PersonsCommand),
    /// A task given to a child, with its result once there is one.
    Child { id: AgentId, name: String, goal: String, status: Status, summary: String },
    /// A remark by Musher.
    Note(Tone, String),
    /// A change in the conversation's course, which each front end words for itself.
    Mark(Mark),
}

/// A tool call, and its result.
#[derive(Debug)]
pub struct Call {
    /// The tool.
    pub name: String,
    /// Its main argument, shortened.
    pub subject: String,
    /// As the model wrote them.
    pub arguments: String,
    /// The sub-agents that it waited for.
    pub subagent_ids: Vec<AgentId>,
    /// `None` until it has finished.
    pub outcome: Option<Outcome>,
}

/// The result of a [`Call`].
#[derive(Debug)]
pub struct Outcome {
    /// What the model read.
    pub output: String,
    /// Whether the tool reported an error.
    pub is_error: bool,
    /// The same, or whether its command exited with another code than 0.
    pub has_failed: bool,
    /// What it did to files, as a unified diff.
    pub diff: Option<String>,
    /// The same, typed.
    pub files: Vec<FileDiff>,
}

/// How much attention a note needs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tone {
    /// None.
    Quiet,
    /// Something did not go as planned.
    Warning,
    /// Something failed.
    Error,
}

/// See [`Body::Mark`].
#[derive(Debug)]
pub enum Mark {
    /// The agent starts from its parent's history.
    Forked,
    /// The person interrupted its turn.
    Halted,
    /// The session was suspended.
    Suspended,
    /// The person undid what came after this.
    Undone,
    /// The tree went idle with work that is not merged, of which this tells.
    Unmerged(String),
}

impl Body {
    /// Everything that it shows, for searching.
    pub fn texts(&self) -> Vec<&str> {
        match self {
            Self::Message { source: Source::Subagents | Source::Notice, .. } => Vec::new(),
            Self::Message { text, .. }
            | Self::MissedSteer(text)
            | Self::Note(_, text)
            | Self::Mark(Mark::Unmerged(text)) => vec![text],
            Self::Command(run) => vec![&run.command, &run.output],
            Self::Mark(_) => Vec::new(),
            Self::Reply { reasoning, text } => vec![reasoning, text],
            Self::Child { name, goal, summary, .. } => vec![name, goal, summary],
            Self::Call(Call { name, subject, outcome, .. }) => {
                let mut texts = vec![name.as_str(), subject];
                match outcome {
                    Some(Outcome { files, .. }) if !files.is_empty() => {
                        let hunks = files.iter().flat_map(|file| &file.hunks);
                        texts.extend(hunks.flat_map(|hunk| &hunk.lines).map(|line| &*line.text));
                    }
                    Some(Outcome { output: text, .. }) => texts.push(text),
                    None => {}
                }
                texts
            }
        }
    }
}

impl Transcript {
    /// Oldest first.
    pub fn items(&self) -> &[Item] {
        &self.items
    }

    /// The latest text that the model wrote.
    pub fn last_reply(&self) -> Option<&str> {
        self.items.iter().rev().find_map(|item| match &item.body {
            Body::Reply { text, .. } if !text.trim().is_empty() => Some(text.as_str()),
            _ => None,
        })
    }

    /// Takes an event about the transcript's own agent.
    pub(crate) fn apply(&mut self, event: &EventBody, now: Moment) {
        let body = match event {
            EventBody::RequestStart { .. } => return self.void_draft(now),
            EventBody::ReasoningDelta { text, .. } => return self.write(now, |it, _| *it += text),
            EventBody::MessageDelta { text } | EventBody::SubagentDelta { text, .. } => {
                return self.write(now, |_, it| *it += text);
            }
            EventBody::MessageStored {
                role: Role::Assistant, text, reasoning, tool_calls, ..
            } => {
                self.write(now, |thought, said| {
                    (*thought, *said) = (reasoning.clone(), text.clone())
                });
                (self.draft, self.calls) = (None, tool_calls.clone());
                return;
            }
            EventBody::MessageStored { source: Some(source), text, attachments, .. } => {
                Body::Message {
                    source: *source,
                    text: text.clone(),
                    attachments: attachments.clone(),
                }
            }
            EventBody::ToolStart { .. }
            | EventBody::ToolWaiting { .. }
            | EventBody::ToolComplete { .. } => return self.apply_to_calls(event, now),
            EventBody::ShellComplete(run) => Body::Command(run.clone()),
            EventBody::SteerMissed(steer) => Body::MissedSteer(steer.text.clone()),
            EventBody::StatusUpdate { kind, text, .. } => return self.update(*kind, text, now),
            EventBody::Error { message, .. } => Body::Note(Tone::Error, message.clone()),
            EventBody::SubagentStart(task) if task.is_fork => Body::Mark(Mark::Forked),
            EventBody::AgentHalted { .. } => Body::Mark(Mark::Halted),
            EventBody::SessionSuspended {} => Body::Mark(Mark::Suspended),
            EventBody::SessionUndone { prompt_seq } => {
                self.items.truncate(self.items.partition_point(|item| item.seq < *prompt_seq));
                self.retry_note = None;
                Body::Mark(Mark::Undone)
            }
            EventBody::SubagentComplete(_) | EventBody::TreeIdle { .. } => {
                (self.draft, self.calls, self.open_calls) = Default::default();
                return;
            }
            _ => return,
        };
        self.push(now, body);
    }

    fn apply_to_calls(&mut self, event: &EventBody, now: Moment) {
        match event {
            EventBody::ToolStart { tool_id, name, subject, call_index, arguments, .. } => {
                let place = self.push_call(now, tool_id, name, subject);
                // A workflow's step comes from no reply.
                if let Some(Body::Call(call)) = self.change(place)
                    && call.arguments.is_empty()
                    && arguments.is_object()
                {
                    call.arguments = arguments.to_string();
                }
                self.open_calls.push((tool_id.clone(), *call_index, place));
            }
            EventBody::ToolWaiting { call_index, subagent_ids, .. } => {
                let open = self.open_calls.iter().find(|(_, index, _)| index == call_index);
                if let Some(Body::Call(call)) = open.map(|it| it.2).and_then(|it| self.change(it)) {
                    call.subagent_ids.clone_from(subagent_ids);
                }
            }
            EventBody::ToolComplete {
                tool_id,
                name,
                output,
                is_error,
                details,
                diff,
                command,
                ..
            } => {
                let place = match self.open_calls.iter().position(|(id, ..)| id == tool_id) {
                    Some(open) => self.open_calls.remove(open).2,
                    None => self.push_call(now, tool_id, name, ""),
                };
                let exit_code = command.as_ref().and_then(|run| run.exit_code);
                let outcome = Outcome {
                    output: output.clone(),
                    is_error: *is_error,
                    has_failed: *is_error || exit_code.is_some_and(|code| code != 0),
                    diff: diff.clone(),
                    files: changed_files(details, diff),
                };
                if let Some(Body::Call(call)) = self.change(place) {
                    call.outcome = Some(outcome);
                }
            }
            _ => {}
        }
    }

    fn push_call(&mut self, now: Moment, id: &str, name: &str, subject: &str) -> usize {
        let written = self.calls.iter_mut().find(|call| call.tool_id == id);
        let call = Call {
            name: name.into(),
            subject: subject.into(),
            arguments: written.map(|call| std::mem::take(&mut call.arguments)).unwrap_or_default(),
            subagent_ids: Vec::new(),
            outcome: None,
        };
        self.push(now, Body::Call(call))
    }

    fn update(&mut self, kind: UpdateKind, text: &str, now: Moment) {
        let tone = match kind {
            UpdateKind::Backoff | UpdateKind::Dequeued | UpdateKind::Surroundings => return,
            UpdateKind::Retry => {
                self.void_draft(now);
                // Retries in a row share one note.
                let last = self.items.len().saturating_sub(1);
                if self.retry_note == Some(last)
                    && let Some(note) = self.change(last)
                {
                    return *note = Body::Note(Tone::Warning, text.into());
                }
                self.retry_note = Some(self.items.len());
                Tone::Warning
            }
            UpdateKind::Check
            | UpdateKind::Compaction
            | UpdateKind::Job
            | UpdateKind::Log
            | UpdateKind::Notice
            | UpdateKind::Phase
            | UpdateKind::Program
            | UpdateKind::Queued => Tone::Quiet,
            UpdateKind::Denial
            | UpdateKind::Failure
            | UpdateKind::Fallback
            | UpdateKind::Overflow
            | UpdateKind::Warning => Tone::Warning,
        };
        self.push(now, Body::Note(tone, text.into()));
    }

    pub(crate) fn begin_child(&mut self, task: &Snapshot, now: Moment) {
        let (id, name, goal) = (task.subagent_id, task.agent.clone(), task.goal.clone());
        let child = Body::Child { id, name, goal, status: task.status, summary: String::new() };
        let place = self.push(now, child);
        self.children.insert(id, place);
    }

    pub(crate) fn end_child(&mut self, result: &AgentResult) {
        let place = self.children.remove(&result.subagent_id);
        if let Some(Body::Child { status, summary, .. }) = place.and_then(|it| self.change(it)) {
            let parts = [result.error.as_deref().unwrap_or_default(), &result.summary];
            (*status, *summary) = (result.status, parts.join("\n").trim().to_owned());
        }
    }

    /// Gives the new item's place.
    pub(crate) fn push(&mut self, Moment { seq, at }: Moment, body: Body) -> usize {
        self.revisions += 1;
        self.items.push(Item { seq, at, revision: self.revisions, body });
        self.items.len() - 1
    }

    fn change(&mut self, place: usize) -> Option<&mut Body> {
        self.revisions += 1;
        let item = self.items.get_mut(place)?;
        item.revision = self.revisions;
        Some(&mut item.body)
    }

    /// Changes the reasoning and the text of the reply that is being written.
    fn write(&mut self, now: Moment, change: impl FnOnce(&mut String, &mut String)) {
        let empty = Body::Reply { reasoning: String::new(), text: String::new() };
        let place = self.draft.unwrap_or_else(|| self.push(now, empty));
        self.draft = Some(place);
        if let Some(Body::Reply { reasoning, text }) = self.change(place) {
            change(reasoning, text);
        }
    }

    fn void_draft(&mut self, now: Moment) {
        if self.draft.is_some() {
            self.write(now, |reasoning, text| (*reasoning, *text) = Default::default());
            self.draft = None;
        }
    }
}
