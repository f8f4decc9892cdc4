//! Looks at sessions without opening them, so that one which runs elsewhere does not notice.

use musher_protocol::{AgentId, Event, Seq, SessionId, SessionSummary};
use musher_workspace::{Signals, request::DiffWorktree};

use crate::{Editor, Error, Runtime, runtime::restore};

impl Runtime {
    /// The sessions in which some process is at work.
    pub async fn running(&self) -> Result<Vec<SessionSummary>, Error> {
        Ok(self.shared.store.running().await?)
    }

    /// Whether any process has the session open.
    pub fn is_held(&self, id: SessionId) -> Result<bool, Error> {
        Ok(self.shared.store.is_held(id)?)
    }

    /// One session as lists show it.
    pub async fn summary(&self, id: SessionId) -> Result<SessionSummary, Error> {
        Ok(self.shared.store.summary(id).await?)
    }

    /// A session's first `limit` stored events after `after_seq`.
    pub async fn events(
        &self,
        id: SessionId,
        after_seq: Seq,
        limit: usize,
    ) -> Result<Vec<Event>, Error> {
        let entries = self.shared.store.entries(id, after_seq, limit).await?;
        Ok(entries.into_iter().map(|entry| Event::stored(id, entry)).collect())
    }

    /// As [`Session::diff`](crate::Session::diff), but no suspended work goes on.
    pub async fn diff(&self, id: SessionId, agent: AgentId) -> Result<String, Error> {
        let (cwd, journal) = (self.summary(id).await?.cwd, self.journal(id).await?);
        let worktree = restore(id, Default::default(), &journal)?.worktree(agent)?;
        let services = self.services(id, cwd, &journal, Editor::default()).await?;
        let diff = services.workspace.run(DiffWorktree(worktree), Signals::default()).await;
        services.workspace.close().await;
        diff.map(|diff| services.masked(diff)).map_err(Error::Worktree)
    }
}
