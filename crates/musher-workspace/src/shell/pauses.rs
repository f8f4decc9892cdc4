//! The times at which a command is paused, because other heavy ones are using the machine.

use std::{convert::Infallible, future::pending, sync::Mutex, time::Duration};

use musher_protocol::lock;
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};

/// What a paused command's agent is shown to wait for.
const TURN: &str = "its command's turn: other heavy commands are using the machine";

/// Where an action says what it waits for.
pub(crate) type Queueing = watch::Sender<Option<String>>;

#[derive(Default)]
pub(crate) struct Pauses {
    /// `None` for a command that is never paused.
    is_paused: Option<watch::Receiver<bool>>,
    total: Mutex<Duration>,
}

impl Pauses {
    pub(super) fn of(is_paused: watch::Receiver<bool>) -> Self {
        Self { is_paused: Some(is_paused), ..Self::default() }
    }

    /// Waits until the command has run for `time` more.
    pub(crate) async fn run_for(&self, mut time: Duration) {
        loop {
            self.until(false).await;
            let began = Instant::now();
            tokio::select! {
                () = sleep(time) => return,
                () = self.until(true) => time = time.saturating_sub(began.elapsed()),
            }
        }
    }

    /// Tells `queueing` of each pause, until this is dropped.
    pub(crate) async fn show(&self, queueing: &Queueing) -> Infallible {
        struct Shown<'a>(&'a Queueing);
        impl Drop for Shown<'_> {
            fn drop(&mut self) {
                self.0.send_replace(None);
            }
        }
        loop {
            self.until(true).await;
            queueing.send_replace(Some(TURN.into()));
            let _shown = Shown(queueing);
            self.until(false).await;
        }
    }

    /// Adds the pauses up, until this is dropped.
    pub(super) async fn count(&self) -> Infallible {
        loop {
            self.until(true).await;
            let began = Instant::now();
            self.until(false).await;
            *lock(&self.total) += began.elapsed();
        }
    }

    /// What the model should know, if the command is paused or `has_failed` after a pause.
    pub(super) fn note(&self, has_failed: bool) -> Option<String> {
        let (total, cause) = (*lock(&self.total), "other heavy commands");
        if self.is_paused.as_ref().is_some_and(|it| *it.borrow()) {
            return Some(format!("[It is paused, and goes on when {cause} leave room.]"));
        }
        (has_failed && !total.is_zero()).then(|| {
            let effect = "If a timeout of its own ran out, run it again.";
            format!("[It was paused for {:.0} s while {cause} ran. {effect}]", total.as_secs_f64())
        })
    }

    async fn until(&self, is_paused: bool) {
        let is_reached = match self.is_paused.clone() {
            Some(mut state) => state.wait_for(|it| *it == is_paused).await.is_ok(),
            None => false,
        };
        if is_paused && !is_reached {
            pending().await
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_pause_is_shown_and_counted_and_uses_up_no_time_limit() {
        let (seconds, began) = (Duration::from_secs, Instant::now());
        let ((pause, is_paused), queueing) = (watch::channel(false), Queueing::default());
        let pauses = Pauses::of(is_paused);
        let script = async {
            for (time_s, is_paused) in [(4, true), (100, false)] {
                sleep(seconds(time_s)).await;
                assert_eq!(queueing.borrow().is_none(), is_paused);
                pause.send_replace(is_paused);
            }
            pending().await
        };
        tokio::select! {
            () = pauses.run_for(seconds(10)) => {}
            never = pauses.show(&queueing) => match never {},
            never = pauses.count() => match never {},
            () = script => {}
        }
        assert_eq!((began.elapsed(), queueing.borrow().clone()), (seconds(110), None));
        assert_eq!(pauses.note(false), None);
        assert!(pauses.note(true).unwrap().contains("paused for 100 s"));
    }
}
