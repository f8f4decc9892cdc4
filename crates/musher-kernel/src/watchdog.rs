//! Every live agent can say what it waits on and until when. One that cannot is failed, loudly.

use std::fmt;

use musher_protocol::{AgentId, Millis, Record};

use crate::{
    Effect, Kernel, OpId, Outcome,
    kernel::{Duty, Power},
    state::{Need, Phase, Turn},
};

/// What an agent waits on.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Waiting<'a> {
    Place,
    Unpausing,
    Model,
    Program,
    Script,
    Retry,
    Provider,
    Account(&'a str),
    Tool(&'a str),
    Hook,
    Check,
    Worktree,
    Machine(&'a str),
    CleanUp,
    Children(usize),
    Approval(&'a str),
    ParentsAnswer,
    UsersAnswer,
    UsersMessage,
}

impl fmt::Display for Waiting<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Place => f.write_str("a place among its parent's running children"),
            Self::Unpausing => f.write_str("delegation to be unpaused"),
            Self::Model => f.write_str("the model"),
            Self::Program => f.write_str("its program"),
            Self::Script => f.write_str("its script"),
            Self::Retry => f.write_str("a retry of its model request"),
            Self::Provider => f.write_str("its next try of a provider that is not answering"),
            Self::Account(cause) => write!(f, "the user to mend this: {cause}"),
            Self::Tool(name) => write!(f, "the tool {name}"),
            Self::Hook => f.write_str("a hook"),
            Self::Check => f.write_str("the check of its answer"),
            Self::Worktree => f.write_str("its worktree"),
            Self::Machine(place) => f.write_str(place),
            Self::CleanUp => f.write_str("its clean-up"),
            Self::Children(1) => f.write_str("1 sub-agent"),
            Self::Children(count) => write!(f, "{count} sub-agents"),
            Self::Approval(tool) => write!(f, "the user's approval of {tool}"),
            Self::ParentsAnswer => f.write_str("its parent's answer"),
            Self::UsersAnswer => f.write_str("the user's answer"),
            Self::UsersMessage => f.write_str("the user's next message"),
        }
    }
}

impl Kernel {
    /// Checks the whole tree against the operations that the driver really has. Every agent that
    /// a step touches is checked anyway; this finds what no step would touch again.
    pub fn audit(&mut self, is_running: impl Fn(OpId) -> bool) {
        let is_lost = |&op: &OpId| !is_running(op) && !self.is_unannounced(op);
        let lost: Vec<_> = self.ops.keys().copied().filter(is_lost).collect();
        for op in lost {
            self.abandon(op, "an operation vanished without an outcome");
        }
        self.wake_all();
    }

    pub(crate) fn watch(&mut self, id: AgentId) {
        if self.power == Power::On && self.is_live(id) && self.waiting(id).is_none() {
            let fault = format!("watchdog: {id} waits on nothing (a bug in Musher)");
            self.record(id, Record::Fault(fault.clone()));
            self.fail(id, fault);
        }
    }

    pub(crate) fn abandon_overdue_ops(&mut self, id: AgentId) {
        let overdue = self.ops_of(id).filter(|(_, op)| op.deadline <= self.now);
        for op in overdue.map(|(op, _)| op).collect::<Vec<_>>() {
            self.abandon(op, "an operation ran past its deadline");
        }
    }

    fn abandon(&mut self, op: OpId, cause: &str) {
        let fault = format!("watchdog: {cause}");
        self.record(op.agent, Record::Fault(fault.clone()));
        self.effect(Effect::Abort(op));
        self.settle(op, Outcome::Crashed(fault));
    }

    /// What a live agent waits on. Each answer ends by a deadline, by a descendant's ending, or
    /// by the person's own doing.
    pub(crate) fn waiting(&self, id: AgentId) -> Option<Waiting<'_>> {
        let agent = self.state.agent(id);
        if let (Phase::Queued, Some(parent)) = (&agent.task.phase, agent.parent) {
            let reason = if self.state.is_paused { Waiting::Unpausing } else { Waiting::Place };
            return (!self.has_free_place(parent)).then_some(reason);
        }
        if let Some((_, open)) = self.state.requests_of(id).next() {
            return Some(match &open.kind {
                _ if open.is_servers_question() => Waiting::UsersAnswer,
                Need::Approval { approval, .. } => Waiting::Approval(&approval.tool),
                Need::Answer { .. } if id.is_root() => Waiting::UsersAnswer,
                Need::Answer { .. } => Waiting::ParentsAnswer,
            });
        }
        if let Some(place) = &agent.task.queueing {
            return Some(Waiting::Machine(place));
        }
        if let Some((_, op)) = self.ops_of(id).next() {
            return Some(match op.duty {
                Duty::Request if self.is_program(id) => Waiting::Program,
                Duty::Request => Waiting::Model,
                Duty::Script => Waiting::Script,
                Duty::Call(index) | Duty::Merge { index, .. } => {
                    Waiting::Tool(&self.call(id, index).call.name)
                }
                Duty::Hook(_) | Duty::StopHooks => Waiting::Hook,
                Duty::CheckOutput | Duty::Verify { .. } => Waiting::Check,
                Duty::Isolate => Waiting::Worktree,
                Duty::CleanUp => Waiting::CleanUp,
            });
        }
        if self.state.is_paused && !agent.has_live_children() && self.has_tasks_to_start(id) {
            return Some(Waiting::Unpausing);
        }
        if agent.task.is_working() && self.retry_due(id).is_some() {
            let account = self.setbacks.get(&id).and_then(|it| it.account.as_deref());
            let stall = account.map_or(Waiting::Provider, Waiting::Account);
            return Some(if agent.task.is_stalled() { stall } else { Waiting::Retry });
        }
        if self.is_resting(id) && !agent.has_live_children() {
            return Some(Waiting::UsersMessage);
        }
        let waits_for_children = match &agent.task.turn {
            _ if !agent.task.is_working() || self.is_resting(id) || self.is_workflow(id) => true,
            Turn::Calls(batch) => batch.waits().next().is_some(),
            Turn::Answered { .. } if !agent.inbox.has_news() => true,
            Turn::Answered { .. } | Turn::Owed { .. } => self.budget_spent(id).is_some(),
        };
        let children = agent.queue.len() + agent.running.len();
        (waits_for_children && children > 0).then_some(Waiting::Children(children))
    }

    /// The next time at which the agent must be looked at, whatever else happens.
    pub(crate) fn next_deadline_of(&self, id: AgentId) -> Option<Millis> {
        let ops = self.ops_of(id).map(|(_, op)| op.deadline);
        let task = self.state.task(id);
        if self.power != Power::On || !task.is_working() {
            return ops.min();
        }
        let requests = self.state.requests_of(id).map(|(_, open)| self.request_deadline(open));
        let waits = task.batch().into_iter().flat_map(|it| it.waits().map(|(_, it)| it.deadline));
        let own = [self.time_limit(id), self.retry_due(id), self.rest_deadline(id)];
        ops.chain(requests.chain(waits).chain(own).flatten()).min()
    }
}
