//! Which machine an agent works on, and its waits for a place there.

use musher_protocol::{
    AgentId, Record,
    limits::{MAX_CHECK_S, MAX_QUEUE_S, MAX_TOOL_WAIT_S},
};

use crate::{Kernel, OpId};

impl Kernel {
    /// Reports the `place` on a machine that an operation waits for, or that it waits no
    /// longer. One that the kernel no longer awaits is ignored.
    pub fn set_queueing(&mut self, id: OpId, place: Option<String>) {
        // Once it has a place, the workspace's setup comes before the operation's own work.
        let work_s = self.settings.limits.background_after_s + 2.0 * MAX_CHECK_S + MAX_TOOL_WAIT_S;
        let deadline = self.deadline_after(if place.is_some() { MAX_QUEUE_S } else { work_s });
        let Some(op) = self.ops.get_mut(&id) else { return };
        if !op.is_cancelled {
            op.deadline = deadline;
        }
        match place {
            Some(place) => self.queueing.insert(id, place),
            None => self.queueing.remove(&id),
        };
        self.wake(id.agent);
    }

    /// Has the journal say what the agent's operations wait for now.
    pub(crate) fn record_queueing(&mut self, id: AgentId) {
        let place = self.ops_of(id).find_map(|(op, _)| self.queueing.get(&op));
        if place != self.state.task(id).queueing.as_ref() {
            self.record(id, Record::Queueing(place.cloned()));
        }
    }

    /// The machine of the nearest worktree that the agent or an ancestor owns. An ended agent's
    /// worktree is read here.
    pub(crate) fn machine_of(&self, id: AgentId) -> Option<String> {
        let mut lineage = self.state.lineage(id).map(|id| self.state.agent(id));
        lineage.find(|agent| agent.is_isolated || agent.task.worktree_of.is_some())?.machine.clone()
    }
}
