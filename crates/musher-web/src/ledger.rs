//! Carries out each action once, however often a tab that lost its connection sends it.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
};

use musher_host::task::Task;
use musher_protocol::lock;
use tokio::sync::watch;

use crate::actions::Outcome;

/// Actions that are remembered, those under way included.
const MAX_ENTRIES: usize = 1024;

#[derive(Default)]
pub(crate) struct Ledger(Mutex<VecDeque<Entry>>);

struct Entry {
    id: Arc<str>,
    outcome: watch::Receiver<Option<Outcome>>,
    /// It goes on without its tab.
    _task: Task<()>,
}

impl Ledger {
    /// Starts `work` unless an action with this id has been started, and gives that one's outcome.
    pub(crate) fn once<Work: Future<Output = Outcome> + Send + 'static>(
        &self,
        id: &Arc<str>,
        work: Work,
    ) -> impl Future<Output = Outcome> + use<Work> {
        let outcome = self.enter(id, work);
        async move {
            let mut outcome = outcome.ok_or("Too many actions are under way. Try again.")?;
            let done = outcome.wait_for(Option::is_some).await.ok().and_then(|it| it.clone());
            done.ok_or("That hit a bug in Musher.")?
        }
    }

    fn enter(
        &self,
        id: &Arc<str>,
        work: impl Future<Output = Outcome> + Send + 'static,
    ) -> Option<watch::Receiver<Option<Outcome>>> {
        let mut entries = lock(&self.0);
        if let Some(known) = entries.iter().find(|entry| entry.id == *id) {
            return Some(known.outcome.clone());
        }
        if entries.len() >= MAX_ENTRIES {
            let ended = entries.iter().position(|entry| entry.outcome.has_changed().is_err())?;
            entries.remove(ended);
        }
        let (sender, outcome) = watch::channel(None);
        let _task = Task::spawn(async move { _ = sender.send(Some(work.await)) });
        entries.push_back(Entry { id: Arc::clone(id), outcome: outcome.clone(), _task });
        Some(outcome)
    }
}
