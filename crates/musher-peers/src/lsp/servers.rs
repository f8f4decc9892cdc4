//! A session's language servers: one of each kind for each workspace.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::{Duration, SystemTime},
};

use musher_host::Program;
use musher_protocol::{LanguageServer, lock};

use super::{
    server::Server,
    supervisor::{Failure, Phase},
};
use crate::backoff::Failures;

/// Servers that run at once in one session.
const MAX_RUNNING: usize = 8;
/// A server that has failed this often within [`FAILURE_WINDOW`] is not started again.
const MAX_FAILURES: usize = 3;
const FAILURE_WINDOW: Duration = Duration::from_secs(30 * 60);

/// Where a server works.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Place {
    /// The agents' working directory, as their rights name it.
    pub workspace: PathBuf,
    /// The same, resolved.
    pub root: PathBuf,
    /// The files that rules hide. A sandbox hides only those that exist at its start, so a server
    /// is replaced when there are others.
    pub hidden: Vec<Identity>,
}

/// A file's path, inode and time of creation.
pub type Identity = (PathBuf, u64, Option<SystemTime>);

/// A session's servers. Dropping this kills them.
#[derive(Default)]
pub struct Servers(Mutex<Table>);

#[derive(Default)]
struct Table {
    /// By workspace and name.
    slots: HashMap<(PathBuf, String), Slot>,
    is_closed: bool,
}

struct Slot {
    server: Arc<Server>,
    hidden: Vec<Identity>,
    /// Those of the servers that came before.
    failures: Failures,
}

impl Servers {
    /// The server of this kind for `place`. If none runs, `program` is awaited and started in the
    /// background. An error is worded as those of [`Server`] are.
    pub fn get(
        &self,
        settings: &LanguageServer,
        place: Place,
        program: impl Future<Output = Result<Program, String>> + Send + 'static,
    ) -> Result<Arc<Server>, String> {
        let mut table = lock(&self.0);
        if table.is_closed {
            return Err("was stopped".into());
        }
        let Place { workspace, root, hidden } = place;
        let key = (workspace, settings.name.clone());
        let (mut failures, mut previous) = (Failures::within(FAILURE_WINDOW), None);
        if let Some(slot) = table.slots.get(&key) {
            failures.clone_from(&slot.failures);
            match slot.server.phase() {
                Phase::Ended(None) => {}
                Phase::Ended(Some(Failure { cause, at })) => {
                    failures.note(at);
                    if failures.count() >= MAX_FAILURES {
                        return Err(format!(
                            "has failed {MAX_FAILURES} times and is left off. It {cause}"
                        ));
                    }
                }
                _ if hidden.iter().all(|file| slot.hidden.contains(file)) => {
                    return Ok(Arc::clone(&slot.server));
                }
                Phase::Starting | Phase::Ready(_) => previous = Some(Arc::clone(&slot.server)),
            }
        }
        let is_running = |slot: &&Slot| !matches!(slot.server.phase(), Phase::Ended(_));
        if previous.is_none() && table.slots.values().filter(is_running).count() >= MAX_RUNNING {
            return Err(format!("was not started, because {MAX_RUNNING} servers run already"));
        }

        previous.iter().for_each(|server| server.stop());
        let server = Arc::new(Server::start(settings.clone(), root, async move {
            if let Some(previous) = previous {
                previous.ended().await;
            }
            program.await
        }));
        table.slots.insert(key, Slot { server: Arc::clone(&server), hidden, failures });
        Ok(server)
    }

    /// Ends the servers of one workspace. Their processes are gone on return.
    pub async fn end_in(&self, workspace: &Path) {
        self.end(|it| it == workspace).await;
    }

    /// Ends every server, and starts none afterwards.
    pub async fn close(&self) {
        lock(&self.0).is_closed = true;
        self.end(|_| true).await;
    }

    async fn end(&self, is_meant: impl Fn(&Path) -> bool) {
        let slots: Vec<_> = lock(&self.0).slots.extract_if(|(it, _), _| is_meant(it)).collect();
        slots.iter().for_each(|(_, slot)| slot.server.stop());
        for (_, slot) in slots {
            slot.server.ended().await;
        }
    }
}
