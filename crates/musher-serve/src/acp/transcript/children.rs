//! A card for each task of a sub-agent: its latest steps while it works, and then its result.

use agent_client_protocol::v1::schema::{
    ToolCall, ToolCallId, ToolCallStatus, ToolCallUpdateFields, ToolKind,
};
use musher_protocol::{AgentId, AgentResult, Status, text::shorten};
use musher_view::Agent;

use super::{Transcript, title, verbatim};

/// Steps on a card.
const MAX_STEPS: usize = 8;
/// Bytes of a result on a card.
const MAX_SUMMARY_BYTES: usize = 64 << 10;

impl Transcript {
    pub(super) fn start_child(&mut self, id: AgentId) {
        let child = self.view.agent(id);
        let indent = "↳ ".repeat(child.depth as usize);
        let heading = format!("{indent}{}: {}", child.name_and_id(), child.task.goal);
        self.add(ToolCall::new(card_of(child), title(&heading)).kind(ToolKind::Think));
    }

    pub(super) fn run_child(&mut self, id: AgentId) {
        self.change_child(id, ToolCallUpdateFields::new().status(ToolCallStatus::InProgress));
    }

    pub(super) fn note(&mut self, id: AgentId, step: &str) {
        if self.is_recalling {
            return;
        }
        let steps = self.steps.entry(id).or_default();
        if steps.len() == MAX_STEPS {
            steps.pop_front();
        }
        steps.push_back(title(step));
        let steps = verbatim(&steps.make_contiguous().join("\n"));
        self.change_child(id, ToolCallUpdateFields::new().content(vec![steps]));
    }

    pub(super) fn finish_child(&mut self, result: &AgentResult) {
        let (status, cause) = match (result.status, &result.error) {
            (Status::Completed, _) => (ToolCallStatus::Completed, None),
            (status, None) => (ToolCallStatus::Failed, Some(status.to_string())),
            (status, Some(error)) => (ToolCallStatus::Failed, Some(format!("{status}: {error}"))),
        };
        let summary = shorten(&result.summary, MAX_SUMMARY_BYTES).into_owned();
        let summary = (!summary.is_empty()).then(|| summary.into());
        let content = Vec::from_iter(cause.as_deref().map(verbatim).into_iter().chain(summary));
        let fields = ToolCallUpdateFields::new().status(status).content(content);
        self.change_child(result.subagent_id, fields);
        self.steps.remove(&result.subagent_id);
    }

    fn change_child(&mut self, id: AgentId, fields: ToolCallUpdateFields) {
        if let Some(child) = self.view.find(id) {
            self.change(card_of(child), fields);
        }
    }
}

fn card_of(child: &Agent) -> ToolCallId {
    ToolCallId::new(format!("task-{}", child.task.seq))
}
