//! The turn loop: given where an agent stands, what it does next.
//!
//! [`Kernel::advance`] looks only at the present state, never at what led to it, and calling it
//! again changes nothing. So the same code serves a fresh input, a deadline and a recovery.

use musher_protocol::{
    AgentId, Purpose, Record, Source, Status,
    limits::{LOOP_END_AFTER, LOOP_WARN_AFTER},
};

use crate::{
    Ask, Kernel, Work,
    kernel::{Duty, Power},
    state::{Phase, Turn},
};

impl Kernel {
    pub(crate) fn advance(&mut self, id: AgentId) {
        self.abandon_overdue_ops(id);
        if self.power != Power::On {
            return;
        }
        self.record_queueing(id);
        match self.state.task(id).phase {
            Phase::Working => self.work(id),
            Phase::Ending { .. } => self.wind_down(id),
            Phase::Unprompted | Phase::Ended { .. } => _ = self.begin_queued_prompt(id),
            // Its parent admits it.
            Phase::Queued => {}
        }
    }

    fn work(&mut self, id: AgentId) {
        if let Some(error) = self.time_spent(id) {
            return self.stop(id, Status::Timeout, Some(error));
        }
        if self.state.agent(id).needs_worktree() {
            if !self.has_ops(id) {
                self.isolate(id);
            }
            return;
        }
        if self.expire_request(id) {
            return;
        }
        if !self.needs_confirmation() {
            self.withdraw_moot_approval(id, Purpose::Spend);
        }
        self.admit_children(id);
        if self.is_workflow(id) {
            return self.advance_workflow(id);
        }
        if self.state.agent(id).inbox.has_urgent_steer() {
            self.make_way_for_steer(id);
        }

        let agent = self.state.agent(id);
        match agent.task.turn {
            Turn::Calls(_) => self.advance_calls(id),
            _ if self.is_busy(id) => {}
            _ if self.is_resting(id) => self.rest(id),
            Turn::Owed { .. } => self.take_turn(id),
            Turn::Answered { .. } if agent.inbox.has_news() => self.take_turn(id),
            Turn::Answered { .. } => self.conclude(id),
        }
    }

    /// Delivers the agent's mail and asks its model for a reply, if the limits allow.
    fn take_turn(&mut self, id: AgentId) {
        if let Some(limit) = self.budget_spent(id) {
            return self.run_out(id, limit);
        }
        if self.retry_due(id).is_some() || self.confirm_spending(id) {
            return;
        }
        if self.is_program(id) {
            return self.listen(id);
        }
        self.post_news_of_servers(id);
        self.post_warnings(id);
        self.deliver_notices(id);
        self.deliver_news_of_children(id);
        self.deliver_steers(id);

        let loops = &self.state.task(id).loops;
        if loops.repeats >= LOOP_END_AFTER {
            return self.fail(id, "it kept repeating the same tool calls, also after a warning");
        }
        if loops.repeats >= LOOP_WARN_AFTER && !loops.is_warned {
            let warning = include_str!("loop_warning.md").trim_end();
            self.tell(id, Source::LoopWarning, warning, Vec::new());
        }

        self.record(id, Record::Requested);
        let agent = self.state.agent(id);
        let is_of_this_task =
            |&child: &AgentId| self.state.task(child).assigned_at >= agent.task.assigned_at;
        let delegates =
            agent.has_live_children() || agent.children.last().is_some_and(is_of_this_task);
        let ask = Ask {
            model: agent.model().to_owned(),
            usual_model: agent.spec.backend.name().to_owned(),
            profile: self.state.profile_of(id).clone(),
            has_cost_limit: self.has_cost_limit(id),
            overflows: agent.task.overflows,
            must_compact: agent.task.must_compact,
            may_wait: delegates || (id.is_root() && (self.is_watched || !self.is_too_deep(id))),
        };
        self.start(id, Duty::Request, Work::Request(ask));
    }

    /// The agent has answered and has nothing new to hear. It ends once its children have, and
    /// its answer has passed its checks.
    fn conclude(&mut self, id: AgentId) {
        self.dismiss_questions(id, |question| question.is_seen);
        if self.begin_queued_prompt(id) || self.state.agent(id).has_live_children() {
            return;
        }
        if !self.start_next_check(id) {
            self.stop(id, Status::Completed, None);
        }
    }

    /// The agent may take no further turn. Its children finish first, since the limit may not be
    /// theirs, and it keeps `completed` unless the limit really cut something off.
    fn run_out(&mut self, id: AgentId, limit: String) {
        self.dismiss_questions(id, |_| true);
        let agent = self.state.agent(id);
        if agent.has_live_children() {
            return;
        }
        // Checks that the person has halted must not start again unasked.
        if agent.task.has_answered() && agent.task.goes_on() && agent.inbox.results.is_empty() {
            self.conclude(id);
        } else {
            self.stop(id, Status::BudgetExhausted, Some(limit));
        }
    }

    /// Starts queued children while there are places. A place is a count, not a permit, so a
    /// waiting parent holds nothing that its descendants need.
    pub(crate) fn admit_children(&mut self, id: AgentId) {
        while self.has_free_place(id)
            && let Some(&child) = self.state.agent(id).queue.front()
        {
            self.record(child, Record::Started);
        }
    }

    pub(crate) fn has_free_place(&self, id: AgentId) -> bool {
        let parent = self.state.agent(id);
        // With no place at all, a queue would never move.
        let places = self.settings.limits.max_concurrent_children.max(1) as usize;
        parent.is_at_work() && !self.state.is_paused && parent.running.len() < places
    }
}
