//! The person ends one agent's turn. Its children run on, and it rests until it hears something.

use musher_protocol::{AgentId, Millis, Record, Status};

use crate::{Kernel, Refusal, kernel::Duty, state::Stage};

/// Why a call of a halted turn has no proper result.
pub(crate) const HALTED: &str = "the user interrupted this turn";

impl Kernel {
    /// Ends the agent's request or batch of calls. Tells whether it had one, as no workflow has.
    pub fn halt(&mut self, id: AgentId) -> Result<bool, Refusal> {
        self.check_power()?;
        let task = self.state.agents.get(&id).filter(|it| it.flow.is_none()).map(|it| &it.task);
        if !task.is_some_and(|task| task.goes_on() && (!task.has_answered() || self.is_busy(id))) {
            return Ok(false);
        }
        self.record(id, Record::Halted);
        // It needs its worktree whatever it is told next.
        self.cancel(id, |duty| duty != Duty::Isolate);
        self.hush(id);
        self.withdraw_requests(id, HALTED);
        for index in self.calls_where(id, |stage| matches!(stage, Stage::Waiting(_))) {
            self.finish_wait(id, index);
        }
        self.skip_pending_calls(id, HALTED);
        Ok(true)
    }

    /// Whether it is halted, its turn is wound up, and it has nothing new to hear.
    pub(crate) fn is_resting(&self, id: AgentId) -> bool {
        let agent = self.state.agent(id);
        agent.task.halted_at.is_some() && !self.is_busy(id) && !agent.inbox.has_news()
    }

    /// A root with no children ends, since a prompt starts it again. A sub-agent waits, since its
    /// ending would send its parent on.
    pub(crate) fn rest(&mut self, id: AgentId) {
        self.dismiss_questions(id, |_| true);
        if self.begin_queued_prompt(id) || self.state.agent(id).has_live_children() {
            return;
        }
        if id.is_root() {
            self.stop(id, Status::Interrupted, Some("stopped by the user".into()));
        } else if self.rest_deadline(id).is_some_and(|due| due <= self.now) {
            let error = format!("{HALTED}, and nobody said how to go on");
            self.stop(id, Status::Interrupted, Some(error));
        }
    }

    /// When an agent that waits for the person's next message and nothing else gives up.
    pub(crate) fn rest_deadline(&self, id: AgentId) -> Option<Millis> {
        let agent = self.state.agent(id);
        let since = agent.task.halted_at?;
        self.patience_from(since).filter(|_| self.is_resting(id) && !agent.has_live_children())
    }
}
