//! A job that outlives its call: forwarding its ports, and telling the user about it.

use std::{
    path::PathBuf,
    sync::{Arc, atomic::Ordering},
};

use musher_host::{Family, task::Task};
use musher_protocol::AgentId;

use super::Shell;
use crate::{
    network::{Gate, Ports, Side},
    settings::Announce,
};

/// A command's place in the network.
pub(crate) struct Link {
    pub(crate) gate: Arc<Gate>,
    pub(crate) side: Side,
    pub(crate) processes: Family,
    /// Agents that work there share the job's loopback.
    pub(crate) workspace: PathBuf,
    pub(crate) announce: Announce,
    /// Whether the person is on another machine.
    pub(crate) is_far: bool,
}

pub(crate) struct Background {
    pub(crate) ports: Arc<Ports>,

    is_roots: bool,

    _following: Task<()>,
}

impl Background {
    /// Follows the ports of the job `name`, which `agent` started, until it has `ended`.
    pub(crate) fn new(
        name: String,
        agent: AgentId,
        link: &Link,
        ended: impl Future<Output = ()> + Send + 'static,
    ) -> Self {
        let Link { side, processes, announce, is_far, .. } = link;
        let ports =
            Arc::new(Ports::new(side.clone(), *processes, name, Arc::clone(announce), *is_far));
        let followed = Arc::clone(&ports);
        let following = Task::spawn(async move {
            tokio::select! {
                biased;
                () = ended => followed.close(),
                never = followed.follow() => match never {},
            }
        });
        Self { ports, is_roots: agent.is_root(), _following: following }
    }

    /// Tells the model how long the job lasts.
    pub(crate) fn lifetime(&self, shell: &Shell) -> &'static str {
        match self.is_roots {
            true if shell.keeps_jobs.load(Ordering::Relaxed) => {
                "[It keeps running after your final answer, unless you end it with job_kill.]"
            }
            true => "[It is stopped when this run ends, so it will not be there afterwards.]",
            false => "[It is stopped when your task ends.]",
        }
    }

    pub(crate) fn announce_end_with_owner(&self) {
        self.ports.announce(match self.is_roots {
            true => "was stopped, because the run ended",
            false => "was stopped, because its agent ended",
        });
    }
}
