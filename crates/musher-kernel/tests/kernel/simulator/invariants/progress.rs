//! After each step nobody is left waiting for what has already happened.
//!
//! Timeouts would end most hangs sooner or later, and so hide them. These checks do not wait.

use musher_kernel::{OpId, Work};
use musher_protocol::{
    Action, AgentId, Millis, Purpose, Slot, Timing, ToolRequest, Until, Wait, limits::millis,
};

use super::{Agent, Flight, Ledger, Phase, Tally};

impl Ledger {
    pub(crate) fn check_at_rest(&self, now: Millis, flights: &[Flight]) {
        let mut is_moving = !flights.is_empty() || self.is_paused;
        for open in self.requests.values().filter(|open| open.is_for_person()) {
            let allowed_ms = millis(self.settings.limits.approval_timeout_s);
            assert!(now < open.asked_at + allowed_ms, "approval_timeout_s holds");
            let is_moot = self.is_spending_refused || !self.needs_confirmation();
            let is_about_spending = matches!(open.approval, Some((Purpose::Spend, _)));
            assert!(!(is_about_spending && is_moot), "nobody waits on a settled question");
            is_moving = true;
        }
        for &(id, _) in &self.held {
            let is_asking = self.requests.values().any(|open| open.agent == id);
            assert!(is_asking, "a command that asked midway is answered or ended");
        }
        for id in self.ids_where(|agent| agent.task.is_queueing) {
            let has_cause = flights.iter().any(|it| it.op.agent == id && it.work.may_queue());
            assert!(has_cause, "a wait for a machine ends with its operation");
        }
        let is_told = |agent: &Agent| agent.untold_calls.is_empty();
        assert!(self.agents.values().all(is_told), "hooks are told of each call that ran");
        for (&id, agent) in self.agents.iter().filter(|(_, agent)| agent.is_live()) {
            assert_eq!(agent.unsent_requests, 0, "a stored request is made");
            match (agent.task.phase, agent.parent) {
                (Phase::Queued, Some(parent)) => {
                    assert!(!self.has_free_place(parent), "a free place is taken");
                }
                (Phase::Working, _) => self.check_working(id, agent, now, flights),
                _ => {}
            }
            let parent = agent.parent.map(|parent| self.task(parent).phase);
            let is_ending = |phase| matches!(phase, Phase::Ending(..));
            assert!(
                is_ending(agent.task.phase) || !parent.is_some_and(is_ending),
                "a stop spreads"
            );
            is_moving |= agent.task.retry_at > now || agent.task.halted_at.is_some();
        }
        assert!(is_moving || !self.agents[&AgentId::ROOT].is_live(), "the tree never deadlocks");
        for flight in flights.iter().filter(|it| !matches!(it.work, Work::CleanUp(_, _))) {
            let is_wanted = self.task(flight.op.agent).phase == Phase::Working;
            assert!(is_wanted || flight.is_cancelled, "a stop cancels what is in flight");
        }
    }

    fn check_working(&self, id: AgentId, agent: &Agent, now: Millis, flights: &[Flight]) {
        assert!(!self.is_out_of_time(id, now), "timeouts hold");
        if self.is_workflow(id) {
            return self.check_workflow_at_rest(id);
        }
        for wait in agent.task.open_calls().filter_map(|call| call.wait.as_ref()) {
            assert!(!self.is_over(agent, wait, now), "a wait ends when it has cause to");
        }
        if self.is_out_of_budget(id) {
            return;
        }
        self.check_halted(id, now, flights);
        let mut own = flights.iter().filter(|flight| flight.op.agent == id).peekable();
        let is_idle = own.peek().is_none()
            && agent.task.open_calls().next().is_none()
            && agent.task.retry_at <= now
            && self.requests.values().all(|open| open.agent != id);
        let has_news = !agent.results.is_empty() || agent.due_steers().next().is_some();
        let may_rest = agent.task.has_answered || agent.task.halted_at.is_some();
        assert!(!is_idle || may_rest || agent.task.turns == 0, "a turn is taken");
        assert!(!(is_idle && has_news), "a result or a steer wakes its agent");
        let is_in_the_way = |flight: &Flight| match &flight.work {
            _ if flight.is_cancelled => false,
            Work::Request(_) | Work::Listen(_) | Work::Follow(_) | Work::BeforeCall(..) => true,
            Work::Tool(ToolRequest { action: Action::Call { .. }, .. }) => !flight.is_detached,
            _ => false,
        };
        let is_urged = agent.due_steers().any(|steer| steer.timing == Timing::Now);
        assert!(!(is_urged && own.any(is_in_the_way)), "an urgent steer cuts in");
    }

    fn is_over(&self, waiter: &Agent, wait: &Wait, now: Millis) -> bool {
        let mut awaited = wait.slots.iter().filter_map(Slot::agent).map(|id| self.task(id).phase);
        let is_woken = waiter.due_steers().next().is_some()
            || waiter.questions.values().any(|(_, request)| self.requests.contains_key(request))
            || wait.deadline.is_some_and(|deadline| deadline <= now);
        match wait.until {
            Until::All => is_woken || awaited.all(|phase| phase == Phase::Idle),
            Until::Any => is_woken || awaited.any(|phase| phase == Phase::Idle),
            Until::Stopped => awaited.all(|phase| phase == Phase::Idle),
        }
    }

    pub(crate) fn check_all_over(&self, flights: &[Flight]) {
        let is_over = |agent: &Agent| !agent.is_live() && agent.steers.is_empty();
        let is_quiet = flights.is_empty() && self.requests.is_empty();
        assert!(
            is_quiet && self.agents.values().all(is_over),
            "an idle tree leaves nothing behind"
        );
    }

    pub(super) fn take_fault(
        &mut self,
        id: AgentId,
        text: &str,
        flights: &[Flight],
        tally: &mut Tally,
    ) {
        let agent = self.agent_mut(id);
        agent.faults += 1;
        let is_injected =
            text.contains("an operation") && agent.faults <= lost(id, flights).count();
        assert!(is_injected, "the watchdog reports only injected faults: {text}");
        tally.note("watchdog fault");
    }

    /// The lost operations of each agent for which the watchdog has reported them all.
    pub(crate) fn take_abandoned(&mut self, flights: &[Flight]) -> Vec<OpId> {
        let mut abandoned = Vec::new();
        for (&id, agent) in self.agents.iter_mut().filter(|(_, agent)| agent.faults > 0) {
            if agent.faults == lost(id, flights).count() {
                agent.faults = 0;
                abandoned.extend(lost(id, flights));
            }
        }
        abandoned
    }
}

fn lost(id: AgentId, flights: &[Flight]) -> impl Iterator<Item = OpId> {
    flights.iter().filter(move |it| it.op.agent == id && it.due().is_none()).map(|it| it.op)
}
