//! What a job gains when it outlives its call: its ports are forwarded, and the person hears of it.

use std::{path::PathBuf, sync::Arc};

use musher_host::{Family, task::Task};

use super::job_name::describe;
use crate::{
    network::{Ports, Side},
    tool::Call,
};

pub(super) struct Background {
    pub(super) ports: Arc<Ports>,
    /// Agents that work there share the job's loopback.
    pub(super) workspace: PathBuf,
    is_roots: bool,
    announce: Arc<dyn Fn(&str) + Send + Sync>,
    _following: Task<()>,
}

impl Background {
    /// Follows the ports of the `command` that `call` started, until it has `ended`.
    pub(super) fn new(
        call: &Call,
        command: &str,
        side: Side,
        processes: Family,
        ended: impl Future<Output = ()> + Send + 'static,
    ) -> Self {
        let (name, show) =
            (describe(call.serial, command), Arc::clone(&call.shared.settings.network.announce));
        let announce = Arc::new(move |news: &str| show(format!("{name} {news}")));
        let ports = Arc::new(Ports::new(side, processes, announce.clone()));
        let followed = Arc::clone(&ports);
        let following = Task::spawn(async move {
            tokio::select! {
                biased;
                () = ended => followed.close(),
                never = followed.follow() => match never {},
            }
        });
        let (workspace, is_roots) = (call.rights.workspace.clone(), call.agent.is_root());
        Self { ports, workspace, is_roots, announce, _following: following }
    }

    /// Tells the model how long the job lasts.
    pub(super) fn lifetime(&self) -> &'static str {
        match self.is_roots {
            true => "[It is stopped when this run ends, so it will not be there afterwards.]",
            false => "[It is stopped when your task ends.]",
        }
    }

    pub(super) fn announce_end_with_owner(&self) {
        (self.announce)(match self.is_roots {
            true => "was stopped, because the run ended",
            false => "was stopped, because its agent ended",
        });
    }
}
