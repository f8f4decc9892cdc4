//! An agent is warned before it runs out of anything, and only once.

use musher_protocol::{AgentId, Allowance};

use super::{Ledger, Tally};

impl Ledger {
    pub(super) fn warn(&mut self, id: AgentId, of: Allowance, text: &str, tally: &mut Tally) {
        let has_cause =
            self.spent_share(id, of) > 0.0 || matches!(of, Allowance::Turns | Allowance::Cost);
        let seq = self.seq;
        let agent = self.agent_mut(id);
        assert!(agent.task.warned_of.insert(of) && has_cause, "a warning comes once, with cause");
        agent.notices.insert(seq, text.into());
        tally.note(match of {
            Allowance::Time => "warned of time",
            Allowance::Turns => "warned of turns",
            Allowance::Tokens => "warned of tokens",
            Allowance::Cost => "warned of cost",
        });
    }

    /// For an agent that makes a request.
    pub(super) fn check_warned(&self, id: AgentId) {
        let agent = &self.agents[&id];
        for of in [Allowance::Time, Allowance::Turns, Allowance::Tokens, Allowance::Cost] {
            let is_due = agent.program.is_none() && self.spent_share(id, of) > 0.81;
            let has_heard = agent.task.warned_of.contains(&of) && agent.notices.is_empty();
            assert!(!is_due || has_heard, "a warning comes before the last fifth is spent");
        }
    }

    /// The most that is spent of any such allowance that binds the agent.
    fn spent_share(&self, id: AgentId, of: Allowance) -> f64 {
        let limits = &self.settings.limits;
        let share = |holder: AgentId| {
            let (task, for_tree) = (self.task(holder), holder.is_root().then_some(limits));
            let terms = &task.terms;
            Some(match of {
                Allowance::Time => task.worked_ms as f64 / 1000.0 / terms.timeout_s?,
                // Of more than fifty turns, only the last ten are held back.
                Allowance::Turns => {
                    let max = terms.max_turns.unwrap_or(limits.max_turns);
                    (holder == id && max - task.turns <= 10).then_some(())?;
                    f64::from(task.turns) / f64::from(max)
                }
                Allowance::Tokens => {
                    let max = terms.max_total_tokens.or_else(|| for_tree?.max_total_tokens)?;
                    task.tokens as f64 / max as f64
                }
                Allowance::Cost => {
                    task.cost_usd / terms.max_cost_usd.or_else(|| for_tree?.max_cost_usd)?
                }
            })
        };
        self.lineage(id).filter_map(share).fold(0.0, f64::max)
    }
}
