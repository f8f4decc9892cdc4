//! What the kernel says agrees with what it stored.

use std::sync::Arc;

use musher_kernel::{Kernel, Overview};
use musher_protocol::{AgentId, RunReport, SessionId, Snapshot, Status};

use super::{Ledger, Phase, mail::outlives_stop};

/// What the reply to a command tells the person.
#[derive(Debug)]
pub(crate) enum Promise {
    /// The root has this prompt in its history.
    Prompted(String),
    /// The agent has been sent this steer.
    Accepted { agent: AgentId, id: Option<String>, text: String },
    /// The agent is unknown or has ended.
    HasNoTask(AgentId),
    /// The agent and its descendants do no more work.
    Stopped(AgentId),
}

impl Ledger {
    pub(crate) fn check_statuses(&self, kernel: &Kernel) {
        let live = kernel.live_subagents().into_iter().map(|it| (it.subagent_id, it.status));
        for (id, status) in live.chain([(AgentId::ROOT, kernel.overview().status)]) {
            let is_stated = status == Status::Suspended || self.agents[&id].stated == Some(status);
            assert!(is_stated, "an agent's records state its status");
        }
    }

    pub(crate) fn check_promise(&self, promise: &Promise) {
        let is_kept = match promise {
            Promise::Prompted(text) => self.agents[&AgentId::ROOT].last_heard == *text,
            Promise::Accepted { agent, id, text } => (self.agents[agent].steer_texts.iter())
                .any(|stored| stored.1 == text && id.as_ref().is_none_or(|id| stored.0 == id)),
            Promise::HasNoTask(id) => !self.agents.get(id).is_some_and(|agent| agent.is_live()),
            Promise::Stopped(top) => self.agents.iter().all(|(&id, agent)| {
                let has_stopped = match agent.task.phase {
                    Phase::Idle => true,
                    Phase::Queued | Phase::Working => false,
                    Phase::Ending(_, since) => {
                        !agent.steers.iter().any(|(&seq, it)| outlives_stop(seq, it, since))
                    }
                };
                has_stopped || self.lineage(id).all(|above| above != *top)
            }),
        };
        assert!(is_kept, "a reply to a command is true of the journal: {promise:?}");
    }
}

pub(crate) fn check_same_reports(live: &Kernel, restored: &Kernel) {
    assert_eq!(reports(live), reports(restored), "a restored kernel reports the same");
}

/// All that a kernel says of itself, but for what depends on whether it is running.
fn reports(kernel: &Kernel) -> (Overview, RunReport, Vec<Snapshot>) {
    let level = |status: &mut Status| {
        *status = if status.has_ended() { *status } else { Status::Suspended };
    };
    let mut overview = Overview { waiting_on: None, ..kernel.overview() };
    let (mut report, mut snapshots) =
        (kernel.report(SessionId::from_random(1)), kernel.subagents());
    level(&mut overview.status);
    level(&mut report.status);
    report.agents.iter_mut().for_each(|result| level(&mut Arc::make_mut(result).status));
    for snapshot in &mut snapshots {
        level(&mut snapshot.status);
        snapshot.waiting_on = None;
    }
    (overview, report, snapshots)
}
