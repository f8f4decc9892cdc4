//! `wait_subagents`, and the waiting that `delegate_task` and `interrupt_subagent` share with it.
//!
//! An agent waits only on descendants, and a steer or a child's question ends the wait, so waits
//! cannot form a cycle.

use std::collections::BTreeSet;

use musher_protocol::{
    AgentId, BuiltinTool, DELEGATE_TASK, Record, Slot, ToolKind, Until, Wait, limits::millis,
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::tool::{Handler, Tool};
use crate::{Kernel, state::Stage};

/// Get sub-agents' results (default: all outstanding) when all, or `any`, have ended.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct WaitFor {
    subagent_ids: Option<Vec<String>>,
    any: Option<bool>,
    timeout_s: Option<f64>,
}

impl Tool for WaitFor {
    const DECLARATION: BuiltinTool =
        BuiltinTool::new::<Self>("wait_subagents", ToolKind::Delegate).companion_of(DELEGATE_TASK);
    const RUN: Handler<Self> = Kernel::wait_subagents;
}

impl Kernel {
    fn wait_subagents(
        &mut self,
        id: AgentId,
        index: usize,
        arguments: WaitFor,
    ) -> Result<(), String> {
        let WaitFor { subagent_ids, any, timeout_s } = arguments;
        let mut awaited = match subagent_ids.filter(|named| !named.is_empty()) {
            Some(named) => named.iter().map(|it| self.descendant(id, it)).collect(),
            None => Ok(self.outstanding(id)),
        }?;
        let mut seen = BTreeSet::new();
        awaited.retain(|&child| seen.insert(child));
        let wait = Wait {
            slots: awaited.into_iter().map(Slot::Agent).collect(),
            until: if any == Some(true) { Until::Any } else { Until::All },
            deadline: timeout_s.map(|allowed_s| self.now + millis(allowed_s)),
        };
        self.begin_wait(id, index, wait);
        Ok(())
    }

    /// The children that are live, or whose results the agent has not had.
    fn outstanding(&self, id: AgentId) -> Vec<AgentId> {
        let agent = self.state.agent(id);
        let uncollected = |child| self.result_mail(id, child).is_some();
        agent.children.iter().copied().filter(|&it| self.is_live(it) || uncollected(it)).collect()
    }

    pub(super) fn begin_wait(&mut self, id: AgentId, index: usize, wait: Wait) {
        if self.is_wait_over(id, &wait) {
            self.report_slots(id, index, &wait.slots);
        } else {
            self.record(id, Record::CallWaiting { index, wait });
        }
    }

    pub(crate) fn advance_waits(&mut self, id: AgentId) {
        let Some(batch) = self.state.task(id).batch() else { return };
        let (over, open): (Vec<_>, Vec<_>) =
            batch.waits().partition(|(_, wait)| self.is_wait_over(id, wait));
        let is_waiting = open.iter().any(|(_, wait)| wait.until != Until::Stopped);
        for index in over.into_iter().map(|(index, _)| index).collect::<Vec<_>>() {
            self.finish_wait(id, index);
        }
        // The call that a hook is judging, or one after it, may be the answer.
        if is_waiting && !self.awaits_hook(id) {
            self.dismiss_questions(id, |question| question.is_seen);
        }
    }

    fn is_wait_over(&self, id: AgentId, wait: &Wait) -> bool {
        // Children tend to end in order, so the last is the quickest to show that one has not.
        let mut awaited = wait.slots.iter().rev().filter_map(Slot::agent);
        if self.is_workflow(id) {
            return awaited.all(|child| self.has_ended_step(id, child));
        }
        let is_woken = self.state.agent(id).inbox.wakes_waiter()
            || self.batch(id).shows_question
            || wait.deadline.is_some_and(|deadline| deadline <= self.now);
        match wait.until {
            Until::All => is_woken || awaited.all(|child| !self.is_live(child)),
            Until::Any => is_woken || wait.slots.is_empty() || awaited.any(|it| !self.is_live(it)),
            // A child that has been resumed since is no longer the one that was stopped.
            Until::Stopped => awaited.all(|child| !self.state.task(child).is_ending()),
        }
    }

    pub(crate) fn finish_wait(&mut self, id: AgentId, index: usize) {
        if let Stage::Waiting(wait) = &self.call(id, index).stage {
            self.report_slots(id, index, &wait.slots.clone());
        }
    }
}
