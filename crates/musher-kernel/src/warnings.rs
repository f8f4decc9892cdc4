//! Warns an agent, once for each allowance of a task, while enough is left to wrap up.

use musher_protocol::{AgentId, Allowance, Record};

use crate::Kernel;

/// The share of an allowance that is left when the warning comes.
const RESERVE_SHARE: f64 = 0.2;
/// Every request pays for the whole history, so the last share may not cover this many.
const RESERVE_REQUESTS: f64 = 3.0;
const MIN_RESERVE_TURNS: f64 = 2.0;
const MAX_RESERVE_TURNS: f64 = 10.0;
/// Of a time limit that is at least twice this.
const MIN_RESERVE_S: f64 = 60.0;

const ADVICE: &str = "At the limit you are stopped without a further turn. Finish what matters most, \
    leave the files working, and answer before then with what is done and what is not.";

impl Kernel {
    pub(crate) fn post_warnings(&mut self, id: AgentId) {
        for allowance in [Allowance::Time, Allowance::Turns, Allowance::Tokens, Allowance::Cost] {
            if self.state.task(id).warnings.contains_key(&allowance) {
                continue;
            }
            // The allowances of its ancestors bind it too, but for their turns.
            let holders =
                self.state.lineage(id).filter(|&it| it == id || allowance != Allowance::Turns);
            let low = holders.filter_map(|holder| self.left_if_low(id, holder, allowance));
            let Some(left) = low.min_by(f64::total_cmp) else { continue };
            let left = match allowance {
                Allowance::Time => format!("time is running out: {left:.0} s left"),
                Allowance::Turns => {
                    format!("turns are running out: {left} left, counting this one")
                }
                Allowance::Tokens => format!("tokens are running out: {left} left"),
                Allowance::Cost => format!("budget is running out: ${left:.2} left"),
            };
            let text = format!("This task's {left}.\n{ADVICE}");
            self.record(id, Record::Warned { allowance, text });
        }
    }

    /// What is left of the holder's allowance, if that is no more than `id` needs to wrap up.
    fn left_if_low(&self, id: AgentId, holder: AgentId, allowance: Allowance) -> Option<f64> {
        let (bounds, task) = (self.bounds(holder), self.state.task(holder));
        let (spend, request) = (&task.subtree_spend, &self.state.task(id).reply_spend);
        let (max, used, least) = match allowance {
            Allowance::Time => {
                let max = bounds.timeout_s?;
                (max, task.clock.used_ms(self.now) as f64 / 1000.0, MIN_RESERVE_S.min(max / 2.0))
            }
            Allowance::Turns => (bounds.max_turns?.into(), task.turns.into(), MIN_RESERVE_TURNS),
            Allowance::Tokens => {
                let least = RESERVE_REQUESTS * request.tokens.total() as f64;
                (bounds.max_total_tokens? as f64, spend.tokens.total() as f64, least)
            }
            Allowance::Cost => {
                let is_capped = holder.is_root() && !self.may_ask_to_spend();
                let cap = self.state.prompt.confirmed_usd + self.settings.limits.confirm_cost_usd;
                let max = bounds.max_cost_usd.or(is_capped.then_some(cap))?;
                (max, spend.known_cost().usd?, RESERVE_REQUESTS * request.known_cost_usd())
            }
        };
        let most = if allowance == Allowance::Turns { MAX_RESERVE_TURNS } else { f64::MAX };
        let left = (max - used).max(0.0);
        (left <= (max * RESERVE_SHARE).min(most).max(least)).then_some(left)
    }
}
