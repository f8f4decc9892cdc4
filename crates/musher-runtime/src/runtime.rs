//! What one process shares among its sessions.

use std::{
    mem,
    path::{Path, PathBuf},
    pin::Pin,
    sync::{Arc, Mutex},
    time::Duration,
};

use musher_auth::Credentials;
use musher_config::{Env, Home, Overrides};
use musher_kernel::Kernel;
use musher_protocol::{
    AgentId, Entry, Message, RunReport, Seq, SessionId, SessionSummary, Snapshot, Status,
};
use musher_store::Store;
use musher_workspace::FailedStarts;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::{
    AccessKey, Error, Hold, Script, Session, histories, lock, models::Models, services::Shared,
    table::Table,
};

/// What a [`Runtime`] is started with.
pub struct RuntimeOptions {
    /// Where Musher keeps its files.
    pub home: Home,
    /// The process's environment.
    pub env: Env,
    /// The command line's settings, which hold for every session.
    pub overrides: Overrides,
    /// Stands in for every model, for `musher demo`.
    pub script: Option<Script>,
    /// Follows every session, for traces and logs.
    pub observer: Option<Observer>,
    /// A binary whose [`RESCUE_COMMAND`](crate::RESCUE_COMMAND) calls [`Runtime::rescue`].
    pub rescuer: Option<PathBuf>,
}

/// Is given each session as it opens. The future should end once the session's events have.
pub type Observer = Box<dyn Fn(Session) -> Pin<Box<dyn Future<Output = ()> + Send>> + Send + Sync>;

/// Sessions with unfinished work among which the suspended ones are looked for.
const MAX_UNFINISHED_SESSIONS: usize = 1000;
/// How long observers have to finish when the runtime shuts down.
const OBSERVER_PATIENCE: Duration = Duration::from_secs(5);

/// The store, the HTTP client and the sessions that are open. Clones share them.
#[derive(Clone)]
pub struct Runtime {
    pub(crate) shared: Arc<Shared>,
    pub(crate) table: Arc<Table>,
    pub(crate) observer: Option<Arc<Observer>>,
    observing: Arc<Mutex<JoinSet<()>>>,
    /// Owner keys derive from this, so a key outlasts its session's closing at no cost.
    master_key: Arc<AccessKey>,
}

/// A stored session, read without opening it.
#[derive(Debug, Clone)]
pub struct StoredSession {
    /// As lists show it.
    pub summary: SessionSummary,
    /// Its outcome so far. Unless a process runs it, agents that have not ended are `suspended`.
    pub report: RunReport,
    /// Every sub-agent, oldest first.
    pub subagents: Vec<Snapshot>,
}

impl Runtime {
    /// Opens the store. Everything else starts on first use.
    pub fn start(options: RuntimeOptions) -> Result<Self, Error> {
        let RuntimeOptions { home, env, overrides, script, observer, rescuer } = options;
        let credentials = Credentials::at(home.credentials_file());
        let shared = Arc::new(Shared {
            store: Store::open(&home.database(), &home.locks_dir())?,
            models: Arc::new(Models::new(script, credentials.clone())),
            home,
            env,
            overrides,
            credentials,
            failed_starts: FailedStarts::default(),
            rescuer,
        });
        Ok(Self {
            shared,
            table: Arc::default(),
            observer: observer.map(Arc::new),
            observing: Arc::default(),
            master_key: AccessKey::generate().map_err(Error::no_randomness)?.into(),
        })
    }

    /// A hold on the session, if it is open in this process and not closing.
    pub fn join(&self, id: SessionId) -> Option<Hold> {
        self.table.join(id)
    }

    /// The sessions that are open in this process.
    pub fn sessions(&self) -> Vec<Session> {
        self.table.sessions()
    }

    /// The `owner_key` of whoever created the session in this process.
    pub(crate) fn creators_key(&self, id: SessionId) -> AccessKey {
        self.master_key.derive(id.bits())
    }

    /// The `limit` stored sessions that started last, newest first.
    pub async fn list(&self, limit: usize) -> Result<Vec<SessionSummary>, Error> {
        Ok(self.shared.store.list(limit).await?)
    }

    /// The stored sessions whose work was suspended or cut off, the last to be active first.
    pub async fn suspended_sessions(&self) -> Result<Vec<SessionSummary>, Error> {
        Ok(self.shared.store.suspended(MAX_UNFINISHED_SESSIONS).await?)
    }

    /// The one stored session whose id starts with `prefix`.
    pub async fn resolve(&self, prefix: &str) -> Result<SessionId, Error> {
        Ok(self.shared.store.resolve(prefix).await?)
    }

    /// The session that was last active in `cwd`.
    pub async fn latest_in(&self, cwd: &Path) -> Result<Option<SessionId>, Error> {
        Ok(self.shared.store.latest_in(&workspace(cwd)?).await?)
    }

    /// Reads a stored session, whether or not a process has it open.
    pub async fn inspect(&self, id: SessionId) -> Result<StoredSession, Error> {
        let summary = self.shared.store.summary(id).await?;
        let mut kernel = restore(id, Default::default(), &self.journal(id).await?)?;
        if summary.status == Status::Running {
            kernel.assume_running();
        }
        Ok(StoredSession { summary, report: kernel.report(id), subagents: kernel.subagents() })
    }

    /// A stored session's report as it was at `seq`.
    pub async fn report_at(&self, id: SessionId, seq: Seq) -> Result<RunReport, Error> {
        let journal = self.shared.store.entries(id, 0, seq as usize).await?;
        Ok(restore(id, Default::default(), &journal)?.report(id))
    }

    /// One agent's whole history, whatever was compacted; empty if there is no such agent.
    pub async fn history(&self, id: SessionId, agent: AgentId) -> Result<Vec<Arc<Message>>, Error> {
        Ok(histories::unabridged(&self.shared.store, id, agent, Seq::MAX).await?.messages())
    }

    /// Suspends every open session, and returns once their processes are gone.
    ///
    /// The store stays readable, so that listeners can catch up, until [`Runtime::shut_down`].
    pub async fn suspend_all(&self) {
        self.table.suspend_all().await;
    }

    /// A token that is cancelled once [`Runtime::suspend_all`] is done, whoever called it.
    pub fn suspended(&self) -> CancellationToken {
        self.table.suspended.child_token()
    }

    /// Suspends every open session and closes the store.
    pub async fn shut_down(&self) {
        self.suspend_all().await;
        let mut observing = mem::take(&mut *lock(&self.observing));
        let finished = async { while observing.join_next().await.is_some() {} };
        _ = tokio::time::timeout(OBSERVER_PATIENCE, finished).await;
        self.shared.credentials.settle().await;
        self.shared.store.close().await;
    }

    /// Runs a listener that ends once its sessions have closed. [`Runtime::shut_down`] gives it a moment to take
    /// the last events.
    pub fn observe(&self, listener: impl Future<Output = ()> + Send + 'static) {
        let mut observing = lock(&self.observing);
        while observing.try_join_next().is_some() {}
        observing.spawn(listener);
    }

    /// All of a stored session's entries.
    pub async fn journal(&self, id: SessionId) -> Result<Vec<Entry>, Error> {
        Ok(self.shared.store.entries(id, 0, usize::MAX).await?)
    }
}

pub(crate) fn restore(
    id: SessionId,
    settings: musher_kernel::Settings,
    journal: &[Entry],
) -> Result<Kernel, Error> {
    Kernel::restore(settings, journal).map_err(|cause| Error::Damaged(id, cause))
}

/// The one spelling of a working directory under which sessions are stored.
pub(crate) fn workspace(cwd: &Path) -> Result<PathBuf, Error> {
    let unusable = |cause: &dyn std::fmt::Display| {
        Error::Usage(format!("cannot work in {}: {cause}", cwd.display()))
    };
    match cwd.canonicalize() {
        Err(error) => Err(unusable(&error)),
        Ok(path) if !path.is_dir() => Err(unusable(&"it is not a folder")),
        Ok(path) if path.to_str().is_none() => Err(unusable(&"its path is not UTF-8; rename it")),
        Ok(path) => Ok(path),
    }
}
