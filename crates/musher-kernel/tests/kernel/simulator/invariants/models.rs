//! Overflows, fallbacks and outages are bounded, and a compaction loses nothing that the kernel knows.

use musher_kernel::Ask;
use musher_protocol::{
    AgentId, Backend, Compaction, Finish, Millis, Placed, Record,
    limits::{MAX_OUTAGE_MS, MAX_OVERFLOWS},
};

use super::{Ledger, Tally, Task};

impl Task {
    fn forget_failures(&mut self) {
        (self.overflows, self.must_compact, self.retry_at) = (0, false, 0);
    }
}

impl Ledger {
    pub(crate) fn history(&self, id: AgentId) -> &[Placed] {
        self.agents[&id].transcript.placed()
    }

    pub(super) fn set_model(&mut self, id: AgentId, backend: &Backend) {
        let agent = self.agent_mut(id);
        if agent.model != backend.name() {
            agent.model = backend.name().into();
            agent.task.fallbacks.clear();
            agent.task.forget_failures();
        }
    }

    pub(super) fn check_ask(&self, id: AgentId, ask: &Ask) {
        let (usual, task) = (&self.agents[&id].model, self.task(id));
        let models = (task.fallbacks.last().unwrap_or(usual), usual);
        assert_eq!((&ask.model, &ask.usual_model), models, "a fallback lasts for one task");
        let owed = (task.must_compact, task.overflows);
        assert_eq!((ask.must_compact, ask.overflows), owed, "a compaction follows an overflow");
    }

    pub(super) fn fall_back(&mut self, id: AgentId, model: &String, tally: &mut Tally) {
        let agent = self.agent_mut(id);
        let is_tried = agent.model == *model || agent.task.fallbacks.contains(model);
        assert!(!is_tried, "a task tries each model once");
        agent.task.fallbacks.push(model.clone());
        agent.task.forget_failures();
        tally.note("fallback");
    }

    pub(super) fn follow_outage(&mut self, id: AgentId, record: &Record) {
        let at = self.at;
        match record {
            Record::Retrying { is_outage: true, .. }
            | Record::FellBack { is_outage: true, .. }
            | Record::Stalled { .. } => {
                assert!(self.settings.waits_out_outages, "only the user's settings allow a wait");
                self.task_mut(id).outage_at.get_or_insert(at);
            }
            Record::Replied(reply) if reply.finish == Finish::Stopped => {}
            Record::Replied(_) | Record::Compacted(_) | Record::Halted | Record::Ending { .. } => {
                self.task_mut(id).outage_at = None;
            }
            Record::Stranded(_) => self.is_stranded = true,
            Record::Reopened => {
                let was_stranded = std::mem::take(&mut self.is_stranded);
                for id in self
                    .ids_where(|it| it.task.outage_at.is_some() || (was_stranded && it.is_live()))
                {
                    let task = self.task_mut(id);
                    (task.outage_at, task.fallbacks) = (task.outage_at.and(Some(at)), Vec::new());
                    task.forget_failures();
                }
            }
            _ => {}
        }
    }

    pub(super) fn stall(&mut self, id: AgentId, wait_ms: Millis, tally: &mut Tally) {
        let retry_at = self.at + wait_ms;
        let task = self.task_mut(id);
        let is_bounded = task.outage_at.is_some_and(|since| retry_at <= since + MAX_OUTAGE_MS);
        assert!(is_bounded, "the wait for a provider is bounded");
        task.fallbacks.clear();
        task.forget_failures();
        task.retry_at = retry_at;
        tally.note("stall");
    }

    pub(super) fn overflow(&mut self, id: AgentId, tally: &mut Tally) {
        let task = self.task_mut(id);
        (task.overflows, task.must_compact) = (task.overflows + 1, true);
        assert!(task.overflows <= MAX_OVERFLOWS, "overflows in a row are bounded");
        tally.note(if task.overflows == MAX_OVERFLOWS { "last overflow" } else { "overflow" });
    }

    pub(super) fn compact(&mut self, id: AgentId, compaction: &Compaction, tally: &mut Tally) {
        self.check_carried_over(id, &compaction.summary, tally);
        self.charge(id, compaction.tokens, compaction.cost.usd);
        let agent = self.agent_mut(id);
        assert!(agent.task.open_calls().next().is_none(), "a compaction never splits a batch");
        agent.task.must_compact = false;
        agent.last_sent.clear();
        for (mail, (child, _)) in agent.unseen.extract_if(.., |_, it| it.1 < compaction.kept_from) {
            assert!(compaction.unseen.contains(&mail), "no result is compacted away unseen");
            agent.results.insert(mail, child);
            tally.note("unseen result comes back");
        }
        tally.note("compaction");
    }

    fn check_carried_over(&self, id: AgentId, summary: &str, tally: &mut Tally) {
        let mut todo = self.agents[&id].todo.lines();
        assert!(todo.all(|line| summary.contains(line)), "a checklist is carried over");
        if summary.contains("more subagents") {
            // A crowd is only counted.
            return;
        }
        for (&child, agent) in self.agents.iter().filter(|(_, agent)| agent.parent == Some(id)) {
            let name = child.to_string();
            let about = summary.split('{').find(|about| about.contains(&name));
            let says = |field| about.is_some_and(|about| about.contains(field));
            assert!(says("status") || !agent.is_live(), "live children are carried over");
            if agent.worktree.is_some() {
                assert!(says("has_unmerged_work"), "unmerged work is carried over");
                tally.note("unmerged work carried over");
            }
            if self.requests.values().any(|open| open.agent == child && open.approval.is_none()) {
                assert!(says("question"), "open questions are carried over");
                tally.note("question carried over");
            }
        }
    }
}
