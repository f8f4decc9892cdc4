//! Removing stored sessions, with their snapshots and the worktrees that hold no work.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use musher_host::task::blocking;
use musher_protocol::{AgentId, Millis, SessionId, SessionSummary, Status, Worktree};
use musher_workspace::{Signals, request::Release};

use crate::{Editor, Error, Runtime, driver::wall_clock, runtime::workspace};

/// The sessions that have been left alone for some time.
#[derive(Debug, Clone, Default)]
pub struct Stale {
    /// Those with nothing left to do.
    pub finished: Vec<SessionSummary>,
    /// Those with a task or a worktree that is still to be dealt with.
    pub unfinished: Vec<SessionSummary>,
}

impl Runtime {
    /// Removes a stored session that no process has open. Gives the worktrees that stay, because
    /// they may hold work.
    pub async fn delete(&self, id: SessionId) -> Result<Vec<Worktree>, Error> {
        let summary = self.shared.store.summary(id).await.ok();
        // A damaged session cannot be inspected, and must still be removable.
        let agents = self.inspect(id).await.map(|it| it.report.agents).unwrap_or_default();
        self.forget_snapshots(summary.as_slice()).await?;
        self.shared.store.delete(id).await?;
        let worktrees = Vec::from_iter(
            agents.iter().filter_map(|it| Some((it.subagent_id, it.worktree.clone()?))),
        );
        let kept = match summary.filter(|_| !worktrees.is_empty()) {
            Some(summary) => Box::pin(self.release(&summary, &worktrees)).await.ok(),
            None => None,
        };
        Ok(kept.unwrap_or_else(|| worktrees.into_iter().map(|(_, worktree)| worktree).collect()))
    }

    /// Does what the end of a task does, since agents that were cut off will now never end.
    async fn release(
        &self,
        session: &SessionSummary,
        worktrees: &[(AgentId, Worktree)],
    ) -> Result<Vec<Worktree>, Error> {
        let folder = workspace(&session.cwd)?;
        let services = self.services(session.id, folder, &[], Editor::default()).await?;
        let mut kept = Vec::new();
        for (agent, worktree) in worktrees {
            let request =
                Release { agent: *agent, worktree: Some(worktree.clone()), written: Vec::new() };
            let released = services.workspace.run(request, Signals::default()).await;
            kept.extend(released.unwrap_or_else(|_| Some(worktree.clone())));
        }
        services.workspace.close().await;
        Ok(kept)
    }

    /// The sessions in which nothing has happened for `age`, newest first.
    pub async fn stale(&self, age: Duration) -> Result<Stale, Error> {
        let cutoff = wall_clock().saturating_sub(age.as_millis().try_into().unwrap_or(Millis::MAX));
        let mut stale = Stale::default();
        for summary in self.shared.store.quiet_since(cutoff).await? {
            let has_worktree = match self.inspect(summary.id).await {
                Ok(stored) => stored.report.agents.iter().any(|agent| agent.worktree.is_some()),
                // What cannot be read cannot be known to be finished.
                Err(_) => true,
            };
            match summary.status {
                Status::Running | Status::Suspended => stale.unfinished.push(summary),
                _ if has_worktree => stale.unfinished.push(summary),
                _ => stale.finished.push(summary),
            }
        }
        Ok(stale)
    }

    /// Removes those of `sessions` that no process has open, and gives them.
    pub async fn prune(&self, sessions: &[SessionSummary]) -> Result<Vec<SessionSummary>, Error> {
        self.forget_snapshots(sessions).await?;
        let ids =
            self.shared.store.delete_unused(sessions.iter().map(|it| it.id).collect()).await?;
        Ok(sessions.iter().filter(|it| ids.contains(&it.id)).cloned().collect())
    }

    /// A session goes on in its new folder even if its snapshots cannot follow.
    pub(crate) async fn move_snapshots(&self, id: SessionId, from: PathBuf, to: PathBuf) {
        let home = self.shared.home.snapshots_dir();
        _ = blocking(move || musher_snapshots::relocate(&home, id, &from, &to)).await;
    }

    /// Skips open sessions. It runs before the deletion, to give the store room on a full disk.
    async fn forget_snapshots(&self, sessions: &[SessionSummary]) -> Result<(), Error> {
        let mut by_workspace = BTreeMap::<PathBuf, Vec<_>>::new();
        for session in sessions {
            if self.shared.store.lease(session.id).await.is_ok() {
                by_workspace.entry(session.cwd.clone()).or_default().push(session.id);
            }
        }
        let home = self.shared.home.snapshots_dir();
        let forget =
            move |(cwd, ids): (PathBuf, Vec<_>)| musher_snapshots::forget(&home, &cwd, &ids);
        let forgotten = blocking(move || by_workspace.into_iter().try_for_each(forget)).await;
        forgotten.map_err(|error| Error::Snapshots(error.to_string()))
    }
}
