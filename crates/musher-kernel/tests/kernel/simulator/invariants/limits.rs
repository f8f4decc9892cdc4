//! No limit is passed, and no request is made that should not be.

use musher_protocol::{
    AgentId, Assignment, Millis, Tokens,
    limits::{RETRY_AFTER_CAP_MS, RETRY_CAP_MS, millis},
};

use super::{Ledger, Phase, Tally, programs::is_urgent};

impl Ledger {
    pub(super) fn request(&mut self, id: AgentId) {
        let agent = &self.agents[&id];
        assert!(self.is_free_to_work(id), "no request after a stop");
        assert!(agent.task.halted_at.is_none(), "a halted agent makes no request");
        assert!(!self.is_out_of_budget(id), "budgets hold");
        assert!(!self.needs_confirmation(), "confirm_cost_usd holds");
        assert!(self.at >= agent.task.retry_at, "a retry waits for its time");
        let can_wait = |steer| agent.is_mid_prompt() && !is_urgent(steer);
        assert!(agent.due_steers().all(can_wait), "a steer is heard before the next request");
        assert!(agent.heard_steer.is_none(), "a receipt follows its delivery");
        assert!(agent.results.is_empty(), "a result is heard before the next request");
        self.check_warned(id);
        self.agent_mut(id).unsent_requests += 1;
        self.agent_mut(id).unread.values_mut().for_each(|is_shown| *is_shown = true);
    }

    pub(super) fn retry(&mut self, id: AgentId, attempt: u32, wait_ms: Millis, tally: &mut Tally) {
        assert!(attempt <= self.settings.limits.max_retries, "max_retries holds");
        assert!(wait_ms <= RETRY_AFTER_CAP_MS + RETRY_CAP_MS, "a retry's wait is bounded");
        self.task_mut(id).retry_at = self.at + wait_ms;
        tally.note("retry");
    }

    pub(super) fn check_room(&self, parent: AgentId, given: &Assignment) {
        let limits = &self.settings.limits;
        let depth = self.lineage(parent).count() as u32;
        assert_eq!(given.depth, depth, "a depth is the distance from the root");
        if given.is_workflow {
            return;
        }
        let above = self.lineage(parent).filter(|&it| !it.is_root() && !self.is_workflow(it));
        assert!((above.count() as u32) < limits.max_depth, "max_depth holds");
        let has_room = match self.settings.max_workflow_agents {
            None => self.assignments + self.workflow_assignments < limits.max_agents,
            Some(max) if self.is_in_workflow(parent) => self.workflow_assignments < max,
            Some(_) => self.assignments < limits.max_agents,
        };
        assert!(has_room, "max_agents holds");
    }

    pub(super) fn is_in_workflow(&self, id: AgentId) -> bool {
        self.lineage(id).any(|it| self.is_workflow(it))
    }

    pub(super) fn charge(&mut self, id: AgentId, tokens: Tokens, cost_usd: Option<f64>) {
        for payer in Vec::from_iter(self.lineage(id)) {
            let task = self.task_mut(payer);
            task.tokens += tokens.total();
            task.cost_usd += cost_usd.unwrap_or(0.0);
        }
    }

    pub(super) fn run_clocks(&mut self, now: Millis) {
        if now > self.at {
            for id in self.ids_where(|agent| agent.is_live()) {
                self.task_mut(id).worked_ms = self.worked_ms(id, now);
            }
        }
    }

    /// Whether it and all its ancestors are working.
    pub(super) fn is_free_to_work(&self, id: AgentId) -> bool {
        self.lineage(id).all(|id| self.task(id).phase == Phase::Working)
    }

    pub(super) fn has_free_place(&self, id: AgentId) -> bool {
        let parent = &self.agents[&id];
        let taken = self.live_children(id).filter(|task| task.phase != Phase::Queued).count();
        self.is_free_to_work(id)
            && !self.is_paused
            && parent.is_isolated == parent.task.has_fresh_worktree
            && taken < self.settings.limits.max_concurrent_children as usize
    }

    pub(super) fn is_out_of_budget(&self, id: AgentId) -> bool {
        let (limits, task) = (&self.settings.limits, self.task(id));
        let is_spent = |holder: AgentId| {
            let (task, for_tree) = (self.task(holder), holder.is_root().then_some(limits));
            let tokens = task.terms.max_total_tokens.or_else(|| for_tree?.max_total_tokens);
            let usd = task.terms.max_cost_usd.or_else(|| for_tree?.max_cost_usd);
            tokens.is_some_and(|max| task.tokens >= max)
                || usd.is_some_and(|max| task.cost_usd >= max)
        };
        let cannot_confirm = self.is_spending_refused || !self.settings.is_attended;
        task.turns >= task.terms.max_turns.unwrap_or(u32::MAX).min(limits.max_turns)
            || self.lineage(id).any(is_spent)
            || (cannot_confirm && self.needs_confirmation())
    }

    pub(super) fn needs_confirmation(&self) -> bool {
        let (limits, root) = (&self.settings.limits, self.task(AgentId::ROOT));
        root.terms.max_cost_usd.or(limits.max_cost_usd).is_none()
            && root.cost_usd - self.confirmed_usd >= limits.confirm_cost_usd
    }

    pub(super) fn is_out_of_time(&self, id: AgentId, now: Millis) -> bool {
        let common = (!id.is_root() && !self.is_workflow(id))
            .then_some(self.settings.limits.agent_timeout_s);
        let mut bounds = self.task(id).terms.timeout_s.into_iter().chain(common);
        bounds.any(|allowed_s| self.worked_ms(id, now) >= millis(allowed_s))
    }

    fn worked_ms(&self, id: AgentId, now: Millis) -> Millis {
        let asking = self.requests.values().filter(|it| it.is_for_person()).map(|it| it.agent);
        let halted = self.agents.keys().copied().filter(|&it| {
            let task = self.task(it);
            (!it.is_root() && task.halted_at.is_some())
                || task.outage_at.is_some()
                || task.is_queueing
        });
        let is_held = asking.chain(halted).any(|waiter| self.lineage(waiter).any(|it| it == id));
        let task = self.task(id);
        task.worked_ms + if task.has_started && !is_held { now - self.at } else { 0 }
    }
}
