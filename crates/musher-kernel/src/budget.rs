//! Turns, tokens, money and time.

use musher_protocol::{AgentId, Approval, Cost, Millis, Purpose, Terms, limits::millis};

use crate::{Kernel, state::Turn};

impl Kernel {
    /// The agent's terms, with what they leave open filled in from the user's limits.
    pub(crate) fn bounds(&self, id: AgentId) -> Terms {
        let (terms, limits) = (&self.state.task(id).terms, &self.settings.limits);
        let for_tree = id.is_root().then_some(limits);
        // A workflow takes as long as its agents do, each within its own time.
        let is_timed = !id.is_root() && !self.is_workflow(id);
        Terms {
            max_turns: terms.max_turns.or(Some(limits.max_turns)),
            max_total_tokens: terms.max_total_tokens.or_else(|| for_tree?.max_total_tokens),
            max_cost_usd: terms.max_cost_usd.or_else(|| for_tree?.max_cost_usd),
            timeout_s: terms.timeout_s.or(is_timed.then_some(limits.agent_timeout_s)),
            ..Terms::default()
        }
    }

    /// Names the limit that forbids the agent another request, if there is one. The budget of
    /// every ancestor binds it.
    pub(crate) fn budget_spent(&self, id: AgentId) -> Option<String> {
        if let Some(max) = self.bounds(id).max_turns
            && self.state.task(id).turns >= max
        {
            return Some(format!("max_turns ({max}) is used up"));
        }
        for holder in self.state.lineage(id) {
            let (bounds, spend) = (self.bounds(holder), &self.state.task(holder).subtree_spend);
            let whose = || match holder.as_subagent() {
                Some(holder) => format!("the task of {holder}"),
                None => "the whole tree".to_owned(),
            };
            if let Some(max) = bounds.max_total_tokens.filter(|&max| spend.tokens.total() >= max) {
                return Some(format!("max_total_tokens ({max}) of {} is used up", whose()));
            }
            if let Some(max) = bounds.max_cost_usd.filter(|&max| spend.known_cost_usd() >= max) {
                let note = estimate_note(spend.known_cost());
                return Some(format!("max_cost_usd (${max}) of {} is used up{note}", whose()));
            }
        }
        self.unconfirmed_usd().filter(|_| !self.may_ask_to_spend()).map(|spent| {
            let (mark, note) = (self.cost().mark(), estimate_note(self.cost()));
            format!(
                "this prompt has cost {mark}${spent:.2} and nobody agreed to spend more \
                 (confirm_cost_usd); set max_cost_usd to run without being asked{note}"
            )
        })
    }

    pub(crate) fn may_ask_to_spend(&self) -> bool {
        self.is_attended() && !self.state.prompt.is_spending_refused
    }

    pub(crate) fn has_cost_limit(&self, id: AgentId) -> bool {
        self.state.lineage(id).any(|holder| self.bounds(holder).max_cost_usd.is_some())
    }

    /// Asks the person before spending more, if it is time to. Tells whether it did.
    pub(crate) fn confirm_spending(&mut self, id: AgentId) -> bool {
        let Some(spent) = self.unconfirmed_usd() else { return false };
        let (mark, step) = (self.cost().mark(), self.settings.limits.confirm_cost_usd);
        let reason =
            format!("This prompt has cost {mark}${spent:.2}. Spend up to ${step:.2} more?");
        let approval = Approval::new("confirm_cost_usd", &reason, None);
        self.request_approval(id, Purpose::Spend, approval);
        true
    }

    /// Whether the person has still to say if the prompt may cost more.
    pub(crate) fn needs_confirmation(&self) -> bool {
        !self.state.prompt.is_spending_refused && self.unconfirmed_usd().is_some()
    }

    /// What the prompt has cost, as far as that is known.
    fn cost(&self) -> Cost {
        self.state.task(AgentId::ROOT).subtree_spend.known_cost()
    }

    /// What the prompt has cost, if the person should be asked before it costs more.
    fn unconfirmed_usd(&self) -> Option<f64> {
        let spent = self.cost().usd?;
        let unconfirmed = spent - self.state.prompt.confirmed_usd;
        let is_due = unconfirmed > 0.0 && unconfirmed >= self.settings.limits.confirm_cost_usd;
        (is_due && !self.has_cost_limit(AgentId::ROOT)).then_some(spent)
    }

    /// When the agent's working time runs out, unless its clock stands still.
    pub(crate) fn time_limit(&self, id: AgentId) -> Option<Millis> {
        let task = self.state.task(id);
        task.clock.deadline(millis(self.bounds(id).timeout_s?)).filter(|_| task.is_working())
    }

    pub(crate) fn time_spent(&self, id: AgentId) -> Option<String> {
        let allowed_s = self.bounds(id).timeout_s?;
        let is_spent = self.state.task(id).clock.used_ms(self.now) >= millis(allowed_s);
        is_spent.then(|| format!("the timeout of {allowed_s} s has passed"))
    }

    /// When a failed request may be made again, if that is still to come.
    pub(crate) fn retry_due(&self, id: AgentId) -> Option<Millis> {
        match self.state.task(id).turn {
            Turn::Owed { not_before, .. } => (not_before > self.now).then_some(not_before),
            Turn::Calls(_) | Turn::Answered { .. } => None,
        }
    }
}

/// The end of a message about a limit that `cost` has reached.
fn estimate_note(cost: Cost) -> &'static str {
    if cost.is_estimate {
        ". The cost is an estimate; give the model an input_price and an output_price to correct it"
    } else {
        ""
    }
}
