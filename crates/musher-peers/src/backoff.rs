//! Keeps a peer that fails again and again from being restarted for ever.

use std::time::Duration;

use tokio::time::Instant;

/// When a peer has failed, within a sliding window.
#[derive(Clone)]
pub(crate) struct Failures {
    window: Duration,
    times: Vec<Instant>,
}

impl Failures {
    pub(crate) fn within(window: Duration) -> Self {
        Self { window, times: Vec::new() }
    }

    pub(crate) fn note(&mut self, at: Instant) {
        self.times.retain(|time| time.elapsed() < self.window);
        self.times.push(at);
    }

    pub(crate) fn count(&self) -> usize {
        self.times.iter().filter(|time| time.elapsed() < self.window).count()
    }
}
