//! The memory, stack and time that a script may use.

use std::{
    cell::Cell,
    rc::Rc,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

pub(crate) const MAX_MEMORY_BYTES: usize = 512 << 20;
/// Half of the least stack that a thread has here.
pub(crate) const MAX_STACK_BYTES: usize = 1 << 20;

/// Stops a script that computes for too long, or that nobody waits for any more.
#[derive(Clone)]
pub(crate) struct Guard {
    pub(crate) allowed: Duration,
    deadline: Rc<Cell<Instant>>,
    is_abandoned: Arc<AtomicBool>,
}

impl Guard {
    pub(crate) fn new(allowed: Duration) -> Self {
        Self::until(allowed, Arc::default())
    }

    pub(crate) fn until(allowed: Duration, is_abandoned: Arc<AtomicBool>) -> Self {
        Self { allowed, deadline: Rc::new(Cell::new(Instant::now() + allowed)), is_abandoned }
    }

    pub(crate) fn renew(&self) {
        self.deadline.set(Instant::now() + self.allowed);
    }

    pub(crate) fn has_struck(&self) -> bool {
        self.is_abandoned.load(Ordering::Relaxed) || Instant::now() >= self.deadline.get()
    }
}
