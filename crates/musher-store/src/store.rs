//! The handle that the rest of Musher uses. Its queries are in `journal` and `sessions`.

use std::{path::Path, sync::Arc};

use musher_protocol::SessionId;
use tokio::sync::{mpsc, oneshot};

use crate::{
    Lease, StoreError, database::Database, error::Failure, lease::Leases, reserve::Reserve,
};

/// Jobs that wait for the thread. Further callers wait for room.
const MAX_QUEUED_JOBS: usize = 1024;

type Job = Box<dyn FnOnce(&Database) + Send>;

/// The stored sessions. Clones share one thread, which serves their calls in order.
///
/// A call about a session that is not stored fails with [`StoreError::NotFound`]. A call whose
/// future is dropped may still take effect.
#[derive(Debug, Clone)]
pub struct Store {
    /// `None` closes the store.
    jobs: mpsc::Sender<Option<Job>>,
    pub(crate) leases: Arc<Leases>,
}

impl Store {
    /// Opens the store, creating or migrating it if need be. It blocks for as long as another
    /// process takes to do either.
    pub fn open(database: &Path, locks_dir: &Path) -> Result<Self, StoreError> {
        let leases = Arc::new(Leases::new(locks_dir)?);
        let opened = Database::open(database, Reserve::keep_in(locks_dir))?;
        let (jobs, mut queue) = mpsc::channel::<Option<Job>>(MAX_QUEUED_JOBS);
        let serve = move || {
            while let Some(Some(job)) = queue.blocking_recv() {
                job(&opened);
            }
            // Before the queue, whose end is what `close` waits for.
            drop(opened);
        };
        musher_host::task::thread("store", serve)
            .map_err(|error| StoreError::io(database, &error))?;
        Ok(Self { jobs, leases })
    }

    /// Takes the sole right to write to a session, which need not exist yet.
    pub async fn lease(&self, id: SessionId) -> Result<Lease, StoreError> {
        self.leases.take(id).await
    }

    /// Finishes the calls made so far and closes the database. Later calls, on any clone, fail
    /// with [`StoreError::Closed`].
    pub async fn close(&self) {
        // It fails only if the thread has gone, which is what is waited for.
        _ = self.jobs.send(None).await;
        self.jobs.closed().await;
    }

    /// Runs `work` on the store's thread. What it captured is dropped before the caller goes on.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Database) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, StoreError> {
        let (reply, answer) = oneshot::channel();
        let job: Job = Box::new(move |database| {
            _ = reply.send(work(database).map_err(|failure| failure.at(&database.path)));
        });
        self.jobs.send(Some(job)).await.map_err(|_| StoreError::Closed)?;
        answer.await.map_err(|_| StoreError::Closed)?
    }
}
