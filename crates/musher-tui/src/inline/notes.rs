//! Events as sentences: all of the progress when it is plain, and the scrollback on a terminal.

use musher_protocol::{
    AgentResult, Choice, CommandRun, Details, Event, EventBody, RequestId, Status, UpdateKind,
    text::{headline, printable},
};
use musher_view::{Agent, Need, OpenCall, View, units};

use super::Inline;
use crate::{
    text::{Row, blank, block, clip, span},
    theme::{DIM, PLAIN, WARNING},
};

/// Characters of a goal, a steer or an error that a note repeats.
const MAX_QUOTED_CHARS: usize = 200;
/// Characters of a call that the note on its failure repeats.
const MAX_CALL_CHARS: usize = 40;

pub(super) struct Note {
    /// Such as `worker sa-0123456789ab`; `None` for the root.
    who: Option<String>,
    text: String,
    kind: Kind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// What the live tree shows by itself.
    Routine,
    /// One of the root's steps, or something that the person did.
    Step,
    /// The root's own words.
    Remark,
    /// How one of the root's calls went wrong.
    Setback,
    Trouble,
    /// About the run rather than an agent.
    Aside,
}

impl Note {
    pub(super) fn aside(text: String) -> Self {
        Self { who: None, text, kind: Kind::Aside }
    }

    pub(super) fn plain(&self) -> String {
        let who = self.who.as_deref().unwrap_or("root");
        let prefix = if self.kind == Kind::Aside { String::new() } else { format!("[{who}] ") };
        let lines = self.text.lines().filter(|line| !line.trim().is_empty());
        lines
            .map(|line| printable(&format!("{prefix}{}\n", line.trim_end())).into_owned())
            .collect()
    }

    /// What stays in a terminal's scrollback.
    pub(super) fn rows(&self, columns: usize) -> Vec<Row> {
        let who = self.who.as_ref().map(|who| format!("{who}: ")).unwrap_or_default();
        let text = who + &self.text;
        match self.kind {
            Kind::Routine => Vec::new(),
            Kind::Step => vec![clip(vec![blank(2), span(text, DIM)], columns).into()],
            Kind::Setback => vec![clip(vec![blank(2), span(text, WARNING)], columns).into()],
            Kind::Remark => [vec![Row::default()], block(&text, PLAIN, &[], columns)].concat(),
            Kind::Aside => block(&text, DIM, &[], columns),
            Kind::Trouble => block(&text, WARNING, &[blank(2)], columns),
        }
    }
}

impl Inline {
    /// Notes what there is to say of an event that has not been applied yet.
    pub(super) fn describe(&mut self, Event { session_id, agent_id: id, body, .. }: &Event) {
        let is_setting_up = matches!(
            body,
            EventBody::ProfileStored { .. }
                | EventBody::SessionCreated { .. }
                | EventBody::SessionConfigured { .. }
                | EventBody::SessionMoved { .. }
                | EventBody::SessionRestricted { .. }
                | EventBody::SessionReopened {}
        );
        if !is_setting_up && !std::mem::replace(&mut self.has_banner, true) {
            let (model, mode) = (self.view.chosen_model(), self.view.effective_mode());
            let model = if model.is_empty() { "no model" } else { model };
            self.notes.push(Note::aside(format!("session {session_id} · {model} · {mode}")));
        }
        let goes_on = matches!(body, EventBody::ToolStart { .. } | EventBody::RequestStart { .. });
        if id.is_root() && goes_on && !self.remark.is_empty() {
            self.notes.push(Note { who: None, text: self.remark.clone(), kind: Kind::Remark });
        }
        if let Some(agent) = self.view.find(*id)
            && let Some((kind, text)) = sentence(&self.view, agent, body)
        {
            self.notes.push(Note {
                who: id.as_subagent().map(|_| agent.name_and_id()),
                text,
                kind,
            });
        }
    }
}

fn sentence(view: &View, agent: &Agent, body: &EventBody) -> Option<(Kind, String)> {
    // A workflow's steps may be thousands, and its own notes say what matters.
    let is_root = agent.id.is_root() && agent.progress.is_none();
    let step = if is_root { Kind::Step } else { Kind::Routine };
    Some(match body {
        EventBody::SubagentRunning { .. } => {
            (Kind::Routine, format!("started: {}", quote(&agent.task.goal)))
        }
        EventBody::SubagentComplete(result) => ending(result),
        EventBody::ToolStart { name, .. } if name == "todo" => return None,
        EventBody::ToolStart { name, subject, .. } if subject.is_empty() => {
            (Kind::Routine, name.clone())
        }
        EventBody::ToolStart { name, subject, .. } => (step, format!("{name} {subject}")),
        EventBody::ToolComplete { todo: Some(items), .. } => {
            (Kind::Routine, items.iter().map(|item| format!("todo {item}\n")).collect())
        }
        EventBody::ToolComplete { denied, .. } if !denied.is_empty() => {
            (Kind::Trouble, denied[0].to_string())
        }
        EventBody::ToolComplete { details: Some(Details::Merge { conflicts, .. }), .. }
            if !conflicts.is_empty() =>
        {
            (
                Kind::Trouble,
                format!("nothing merged; conflicts in {}", quote(&conflicts.join(", "))),
            )
        }
        EventBody::ToolComplete {
            details: Some(Details::Merge { failed_verify: Some(command), .. }),
            ..
        } => (Kind::Trouble, format!("nothing merged; {} failed on the result", quote(command))),
        EventBody::ToolComplete { details: Some(files @ Details::Merge { .. }), .. } => {
            (step, format!("merged {}", quote(&files.to_string())))
        }
        EventBody::ToolComplete { tool_id, name, output, is_error, command, .. } => {
            let cause = failure(output, *is_error, command.as_ref())?;
            let call = agent.calls.iter().find(|call| call.id == *tool_id);
            let call = call.map_or_else(|| name.clone(), OpenCall::to_string);
            let kind = if is_root { Kind::Setback } else { Kind::Routine };
            (kind, format!("{} failed: {cause}", headline(&call, MAX_CALL_CHARS)))
        }
        EventBody::ApprovalResolved { request_id, choice } => {
            (Kind::Step, allowance(view, *request_id, (*choice)?)?)
        }
        EventBody::SubagentQuestion { text, .. } => {
            (Kind::Step, format!("asks its parent: {}", quote(text)))
        }
        EventBody::SteerQueued(steer) => {
            (Kind::Routine, format!("steer queued: {}", quote(&steer.text)))
        }
        EventBody::SteerDelivered(steer) => {
            (Kind::Step, format!("steer delivered: {}", quote(&steer.text)))
        }
        EventBody::StatusUpdate { kind: UpdateKind::Warning, text, .. } => {
            (Kind::Trouble, format!("warning: {text}"))
        }
        EventBody::StatusUpdate {
            kind: UpdateKind::Denial | UpdateKind::Fallback, text, ..
        } => (Kind::Trouble, quote(text)),
        EventBody::StatusUpdate { kind: UpdateKind::Retry | UpdateKind::Backoff, text, .. } => {
            (if is_root { Kind::Trouble } else { Kind::Routine }, quote(text))
        }
        EventBody::StatusUpdate { kind: UpdateKind::Failure, text, .. } => {
            (Kind::Trouble, text.clone())
        }
        EventBody::StatusUpdate {
            kind: UpdateKind::Job | UpdateKind::Phase | UpdateKind::Log,
            text,
            ..
        } => (Kind::Step, text.clone()),
        EventBody::WorkflowProgress { progress, .. } => (Kind::Routine, progress.to_string()),
        EventBody::StatusUpdate { text, .. } => (step, quote(text)),
        EventBody::Error { message, .. } => (Kind::Trouble, message.clone()),
        _ => return None,
    })
}

/// Why a call failed, if it did. Of a command's output, the end says most.
fn failure(output: &str, is_error: bool, command: Option<&CommandRun>) -> Option<String> {
    let mut lines = output.lines().map(str::trim).filter(|line| !line.is_empty());
    match command.map(|run| run.exit_code) {
        Some(Some(code)) if code != 0 => {
            // Musher's own notes are in brackets.
            let said = lines.rfind(|line| !(line.starts_with('[') && line.ends_with(']')));
            let said = said.map(|line| format!(": {}", quote(line))).unwrap_or_default();
            Some(format!("exit code {code}{said}"))
        }
        _ if !is_error => None,
        Some(_) => Some(quote(lines.next_back().unwrap_or_default())),
        None => Some(quote(output)),
    }
}

fn ending(result: &AgentResult) -> (Kind, String) {
    let (status, time) = (result.status, units::span(result.duration_seconds));
    let cause = result.error.as_ref().map(|error| format!(": {}", quote(error)));
    let is_expected = matches!(status, Status::Completed | Status::Interrupted);
    let kind = if is_expected { Kind::Routine } else { Kind::Trouble };
    (kind, format!("{status} after {time}{}", cause.unwrap_or_default()))
}

/// A refusal needs no sentence here: the call that it fails gets one.
fn allowance(view: &View, request: RequestId, choice: Choice) -> Option<String> {
    let request = view.request(request).filter(|_| choice != Choice::Deny)?;
    let Need::Approval { tool, call_index, .. } = &request.need else { return None };
    let call = view.agent(request.asker).calls.iter().find(|call| Some(call.index) == *call_index);
    let call = call.map_or_else(|| tool.clone(), OpenCall::to_string);
    Some(format!("allowed {}: {call}", request.lasts(choice).unwrap_or("once")))
}

fn quote(text: &str) -> String {
    headline(text, MAX_QUOTED_CHARS)
}
