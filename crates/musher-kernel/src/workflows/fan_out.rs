//! Before a workflow starts many agents, the person sees how many, and what they are likely to cost.

use musher_protocol::{AgentId, Approval, Purpose, RUN_WORKFLOW, Record};

use crate::{Kernel, script_run::Lane, state::Need};

/// Once so many have ended, their cost says more than the price list does.
const MIN_MEASURED_AGENTS: u32 = 5;

impl Kernel {
    /// Tells whether the workflow's next task may begin. The person is asked first if the cost guard
    /// would otherwise ask them midway.
    pub(super) fn clear_fan_out(&mut self, id: AgentId) -> bool {
        let is_asking = self.state.requests_of(id).any(|(_, open)| {
            matches!(open.kind, Need::Approval { purpose: Purpose::FanOut(_), .. })
        });
        let Some(run) = self.runs.get_mut(&id).filter(|_| !is_asking) else { return false };
        let Some((begun, size)) = run.take_fan_out() else { return true };
        let likely_usd = self.likely_usd(id);
        let cost = likely_usd
            .map_or("an unknown cost".into(), |usd| format!("a likely cost of ~${usd:.2}"));
        let news = match begun {
            0 => format!("The workflow is about to start {size} agents, at {cost}."),
            _ => {
                let so_far = self.state.task(id).subtree_spend.cost().usd;
                let so_far = so_far.map(|usd| format!(" for ${usd:.2}")).unwrap_or_default();
                format!(
                    "The workflow has started {begun} agents{so_far}, and is about to start {size} more, at {cost}."
                )
            }
        };
        self.record(id, Record::FanningOut(news.clone()));

        let spent = self.state.task(AgentId::ROOT).subtree_spend.known_cost_usd();
        let step = self.settings.limits.confirm_cost_usd;
        let is_guarded = !self.has_cost_limit(AgentId::ROOT) && self.may_ask_to_spend();
        let unconfirmed = |usd: &f64| spent + usd >= self.state.prompt.confirmed_usd + step;
        let Some(usd) = likely_usd.filter(|usd| is_guarded && unconfirmed(usd)) else {
            return true;
        };
        let next = spent + usd + step;
        let reason =
            format!("{news} Go on? You are next asked when this prompt has cost ${next:.2}.");
        self.request_approval(id, Purpose::FanOut(usd), Approval::new(RUN_WORKFLOW, &reason, None));
        false
    }

    /// Of the tasks that wait to begin.
    fn likely_usd(&self, id: AgentId) -> Option<f64> {
        let waiting = &self.runs[&id].lanes[Lane::Tasks as usize];
        let (task, ended) = (self.state.task(id), self.flow(id).progress.agents.ended);
        // Those that an earlier run finished have cost this one nothing.
        let measured = u64::from(ended).min(task.tool_count) as f64;
        match task.subtree_spend.cost().usd.filter(|&usd| usd > 0.0) {
            Some(usd) if measured >= MIN_MEASURED_AGENTS.into() => {
                Some(usd / measured * waiting.len() as f64)
            }
            _ => waiting.iter().map(|step| step.likely_usd).sum(),
        }
    }
}
