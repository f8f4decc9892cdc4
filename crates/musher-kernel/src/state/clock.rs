//! A task's working time.

use musher_protocol::Millis;

/// A stopwatch that stands still while a person, a provider or a machine is being waited for.
#[derive(Debug, Default, Clone, Copy)]
pub(crate) struct Clock {
    used_ms: Millis,
    /// When `used_ms` was last brought up to date; `None` before the start.
    since: Option<Millis>,
    /// Open requests to the person, halted turns, outages and waits for a machine, of this agent
    /// and its descendants.
    holds: u32,
}

impl Clock {
    pub(crate) fn used_ms(&self, now: Millis) -> Millis {
        self.used_ms + self.running_since().map_or(0, |since| now.saturating_sub(since))
    }

    /// When `allowed_ms` will be used up, unless the clock stands still.
    pub(crate) fn deadline(&self, allowed_ms: Millis) -> Option<Millis> {
        self.running_since().map(|since| since + allowed_ms.saturating_sub(self.used_ms))
    }

    /// Starts from zero. Holds stay, because the requests behind them are still open.
    pub(super) fn start(&mut self, now: Millis) {
        *self = Self { used_ms: 0, since: Some(now), holds: self.holds };
    }

    pub(super) fn hold(&mut self, now: Millis) {
        self.skip(now, now);
        self.holds += 1;
    }

    pub(super) fn release(&mut self, now: Millis) {
        self.skip(now, now);
        self.holds = self.holds.saturating_sub(1);
    }

    /// Leaves the time between `from` and `to` uncounted.
    pub(super) fn skip(&mut self, from: Millis, to: Millis) {
        self.used_ms = self.used_ms(from);
        self.since = self.since.map(|_| to);
    }

    fn running_since(&self) -> Option<Millis> {
        self.since.filter(|_| self.holds == 0)
    }
}
