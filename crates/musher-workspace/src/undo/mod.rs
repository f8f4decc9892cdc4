//! Following what agents do to files, so that it can be taken back.
//!
//! [`spans`] takes snapshots around their work, for the person to undo. [`guard`] takes back at once
//! what a sandboxed command must not leave behind.

mod guard;
pub(crate) mod head;
mod lender;
mod spans;
#[cfg(test)]
mod tests;
mod turns;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use musher_policy::{Placement, Policy};
use musher_protocol::{AgentId, Mode, Rights, Seq};
use musher_snapshots::Snapshots;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

pub(crate) use guard::{Concern, Outside};

use crate::{WorkspaceSettings, git::Git, network::Network, rescue::Rescuer};

/// Warnings that one session's snapshots, guards and hooks give.
const MAX_WARNINGS: usize = 100;

/// One session's snapshots and guards.
pub(crate) struct Undo {
    pub(crate) context: Arc<Context>,
    pub(crate) spans: spans::Spans,
    pub(crate) guards: guard::Guards,
    rescuer: Rescuer,
}

/// What their blocking work needs.
pub(crate) struct Context {
    snapshots: Snapshots,
    /// The variables that git must not see.
    withheld: Vec<String>,
    pub(crate) warnings: watch::Sender<Vec<String>>,
    pub(crate) closed: CancellationToken,
}

/// Held for as long as any process of a command runs.
pub(crate) struct Watched {
    _span: Option<spans::Permit>,
    _guard: Option<guard::Command>,
}

impl Undo {
    pub(crate) fn new(
        settings: &WorkspaceSettings,
        policy: &Policy,
        network: &Arc<Network>,
    ) -> Self {
        let context = Arc::new(Context {
            snapshots: Snapshots {
                home: settings.snapshots_dir.clone(),
                session: settings.session,
                workspace: settings.workspace.clone(),
                excluded: settings
                    .guarded
                    .paths
                    .iter()
                    .chain([&settings.worktrees_dir])
                    .cloned()
                    .collect(),
                max_bytes: u64::from(settings.limits.max_snapshot_mb) << 20,
            },
            withheld: settings.guarded.variables.clone(),
            warnings: watch::Sender::default(),
            closed: CancellationToken::new(),
        });
        let spans = spans::Spans::new(&context);
        let guards = guard::Guards::new(spans.book(), policy.clone(), Arc::clone(network));
        Self { context, spans, guards, rescuer: Rescuer::new(settings) }
    }

    /// Call it once `agent` has no process left.
    pub(crate) async fn release(&self, agent: AgentId) {
        self.guards.release(agent).await;
        self.spans.release(agent).await;
    }

    /// Call it once the session has no process left.
    pub(crate) async fn close(&self) {
        self.guards.close().await;
        tokio::join!(self.spans.close(), self.rescuer.stand_down());
        self.context.closed.cancel();
    }

    /// As [`Guards::admit`](guard::Guards::admit), and sees to a review even if Musher is killed.
    pub(crate) async fn admit(
        &self,
        root: &Path,
        agent: AgentId,
        serial: Option<Seq>,
        read_only: Vec<PathBuf>,
    ) -> Result<guard::Command, String> {
        tokio::join!(self.guards.admit(root, agent, serial, read_only), self.rescuer.stand_by()).0
    }

    /// Call it once a command is allowed, and before it starts. Mounts keep the command from
    /// changing the paths `read_only`.
    pub(crate) async fn watch_command(
        &self,
        agent: AgentId,
        serial: Seq,
        rights: &Rights,
        placement: Placement,
        read_only: Vec<PathBuf>,
    ) -> Result<Watched, String> {
        let (root, mut guard) = (&rights.workspace, None);
        match placement {
            _ if rights.mode == Mode::ReadOnly => return Ok(Watched { _span: None, _guard: None }),
            Placement::Sandboxed => {
                guard = Some(self.admit(root, agent, Some(serial), read_only).await?)
            }
            Placement::NoSandbox | Placement::Outside => self.guards.catch_up(root, agent).await,
        }
        let is_recorded = *root == self.context.snapshots.workspace;
        Ok(Watched { _span: is_recorded.then(|| self.spans.of_command()), _guard: guard })
    }
}

impl Context {
    pub(crate) fn warn(&self, text: String) {
        self.warnings.send_if_modified(|warnings| {
            let is_new = warnings.len() < MAX_WARNINGS && !warnings.contains(&text);
            warnings.extend(is_new.then_some(text));
            is_new
        });
    }

    fn git_in(&self, folder: &Path) -> Git {
        Git::searching_from(folder, &self.withheld, &self.closed)
    }
}
