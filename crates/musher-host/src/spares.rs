//! Keepers that wait for another program of a series.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::Process;

/// Keepers that wait for one series. Any more end with their program.
const MAX_SPARES: usize = 4;

/// They end when the last clone of this is dropped.
#[derive(Debug, Clone, Default)]
pub(crate) struct Spares(Arc<Mutex<Vec<Process>>>);

impl Spares {
    /// The program of `process` must have ended by itself, and left nothing running.
    pub(crate) fn put(&self, process: Process) {
        let mut waiting = self.waiting();
        if waiting.len() < MAX_SPARES {
            waiting.push(process);
        }
    }

    /// One that now expects a [`Sequel`](crate::keeper::wire::Sequel).
    pub(crate) async fn take(&self) -> Option<Process> {
        let spare = self.waiting().pop()?;
        spare.go_on().await
    }

    fn waiting(&self) -> MutexGuard<'_, Vec<Process>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
