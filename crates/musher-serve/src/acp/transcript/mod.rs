//! Turns a session's events into the updates that an editor shows. It does no I/O, and a reload
//! runs the same code over the journal.
//!
//! The root's `speech` is the conversation. Its tool `calls` are cards, and so is each of the
//! `children` and of the `approvals` that belong to no other card.

mod approvals;
mod calls;
mod children;
mod speech;

use std::{
    collections::{BTreeMap, VecDeque},
    mem,
};

use agent_client_protocol::v1::schema::{
    ContentChunk, Notice, NoticeSeverity, SessionInfoUpdate, SessionUpdate, ToolCall,
    ToolCallContent, ToolCallId, ToolCallStatus, ToolCallUpdate, ToolCallUpdateFields,
};
use musher_protocol::{
    AgentId, Event, EventBody, RequestId, Role, Seq, Source, Status, UpdateKind,
    text::{fenced, headline, printable},
};
use musher_view::View;

use self::{calls::OpenCall, speech::Speech};
use super::{editor::Abilities, folder::Folder};

/// Characters in the title of a card, and of a session.
const MAX_TITLE_CHARS: usize = 200;
const MAX_SESSION_TITLE_CHARS: usize = 80;

#[derive(Default)]
pub(super) struct Transcript {
    view: View,
    folder: Folder,
    abilities: Abilities,
    /// The last stored event. Cards are named after it, since models repeat their ids for calls.
    seq: Seq,
    is_recalling: bool,
    has_title: bool,
    /// The editor's prompts that the root has yet to hear. Any other is from another client.
    pub(super) own_prompts: Vec<String>,
    notice_count: u64,
    speech: Speech,
    calls: Vec<OpenCall>,
    /// The latest steps of each sub-agent that has a task.
    steps: BTreeMap<AgentId, VecDeque<String>>,
    approvals: BTreeMap<RequestId, ToolCallUpdate>,
    updates: Vec<SessionUpdate>,
}

impl Transcript {
    pub(super) fn new(folder: Folder, abilities: Abilities) -> Self {
        Self { folder, abilities, ..Self::default() }
    }

    pub(super) fn begin_again(&mut self) {
        *self = Self::new(mem::take(&mut self.folder), self.abilities);
    }

    pub(super) fn take_updates(&mut self) -> Vec<SessionUpdate> {
        mem::take(&mut self.updates)
    }

    /// Replays a stored event. Unlike a live one, this also sends the editor's own prompts.
    pub(super) fn recall(&mut self, event: &Event) {
        self.is_recalling = true;
        self.take(event);
        self.is_recalling = false;
    }

    pub(super) fn take(&mut self, event: &Event) {
        self.view.apply(event);
        self.seq = self.view.last_seq();
        match &event.body {
            EventBody::RequestStart { subagent_id: None } => self.begin_message(),
            EventBody::MessageDelta { text } => self.stream_text(text),
            EventBody::ReasoningDelta { subagent_id: None, text } => self.stream_reasoning(text),
            EventBody::MessageStored {
                subagent_id: None, role, text, reasoning, source, ..
            } => match (role, source) {
                (Role::Assistant, _) => self.finish_message(reasoning, text),
                (_, Some(Source::Task | Source::Steer)) => self.hear(text),
                _ => {}
            },
            EventBody::QuestionRequest { text, .. } if !self.abilities.has_forms => {
                self.begin_message();
                self.stream_text(text);
            }
            EventBody::ToolStart { .. } | EventBody::ToolComplete { .. } => self.call(&event.body),
            EventBody::ApprovalRequest { request_id, .. } => self.request_approval(*request_id),
            EventBody::ApprovalResolved { request_id, choice } => {
                self.resolve_approval(*request_id, *choice);
            }
            EventBody::SubagentStart(child) => self.start_child(child.subagent_id),
            EventBody::SubagentRunning { subagent_id } => self.run_child(*subagent_id),
            EventBody::SubagentQuestion { subagent_id, text, .. } => {
                self.note(*subagent_id, &format!("asks: {text}"));
            }
            EventBody::SteerDelivered(steer) => {
                if let Some(id) = steer.subagent_id {
                    self.note(id, &format!("steered: {}", steer.text));
                }
            }
            EventBody::SubagentComplete(result) => self.finish_child(result),
            other => self.report(other),
        }
    }

    /// What is news for the person, but no part of the conversation.
    fn report(&mut self, event: &EventBody) {
        match event {
            EventBody::StatusUpdate { kind: UpdateKind::Warning, text, .. }
            | EventBody::Error { message: text, .. } => self.warn(text),
            EventBody::StatusUpdate { kind: UpdateKind::Surroundings, .. } => {}
            EventBody::StatusUpdate { subagent_id: Some(id), text, .. } => self.note(*id, text),
            EventBody::StatusUpdate { text, .. } => self.notice(NoticeSeverity::Info, text),
            EventBody::SteerMissed(steer) if steer.subagent_id.is_none() => {
                self.warn(&format!("The agent ended before it read this: {}", steer.text));
            }
            EventBody::SessionReopened {} => {
                self.notice(NoticeSeverity::Info, "Carrying on with the work that was suspended");
            }
            EventBody::TreeIdle { status, error: Some(error) }
                if self.is_recalling && *status != Status::Interrupted =>
            {
                self.warn(error);
            }
            _ => {}
        }
    }

    fn hear(&mut self, text: &str) {
        self.speech.break_off();
        // A command is heard as the text that it stands for.
        let own = (self.own_prompts.iter().position(|own| text.contains(own.trim())))
            .or_else(|| self.own_prompts.iter().position(|own| own.starts_with('/')));
        if own.map(|place| self.own_prompts.remove(place)).is_none() {
            let chunk = ContentChunk::new(text.into()).message_id(&*format!("m{}", self.seq));
            self.updates.push(SessionUpdate::UserMessageChunk(chunk));
        }
        if !mem::replace(&mut self.has_title, true) && !self.is_recalling {
            let info = SessionInfoUpdate::new().title(headline(text, MAX_SESSION_TITLE_CHARS));
            self.updates.push(SessionUpdate::SessionInfoUpdate(info));
        }
    }

    pub(super) fn warn(&mut self, text: &str) {
        self.notice(NoticeSeverity::Warning, text);
    }

    /// Without notices it is a card, so that it never passes for the model's words.
    fn notice(&mut self, severity: NoticeSeverity, text: &str) {
        let title = title(text);
        let rest = (title != text).then(|| printable(text).into_owned());
        if !self.abilities.has_notices {
            self.notice_count += 1;
            let id = format!("notice-{}-{}", self.seq, self.notice_count);
            let content = Vec::from_iter(rest.as_deref().map(verbatim));
            self.add(ToolCall::new(id, title).status(ToolCallStatus::Completed).content(content));
        } else if !self.is_recalling {
            let notice = Notice::new(severity, title).description(rest);
            self.updates.push(SessionUpdate::Notice(notice));
        }
    }

    fn add(&mut self, card: ToolCall) {
        self.speech.break_off();
        self.updates.push(SessionUpdate::ToolCall(card));
    }

    fn change(&mut self, card: ToolCallId, fields: ToolCallUpdateFields) {
        self.updates.push(SessionUpdate::ToolCallUpdate(ToolCallUpdate::new(card, fields)));
    }
}

fn title(text: &str) -> String {
    printable(&headline(text, MAX_TITLE_CHARS)).into_owned()
}

/// Editors render text as Markdown, so this goes in a code block.
fn verbatim(text: &str) -> ToolCallContent {
    fenced("", text).trim_end().into()
}
