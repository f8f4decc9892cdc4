//! The signals that ask the process to end, or to stop for a while.

use std::{mem::MaybeUninit, ptr, time::Duration};

use futures_util::{FutureExt, future::select_all};
use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    time::{Instant, sleep_until},
};

use crate::{
    exit::{Exit, Failure},
    output::Stream,
    terminal::has_hung_up,
};

const HANG_UP: u8 = libc::SIGHUP as u8;
/// Some terminals send SIGHUP first and close afterwards. This is how long that may take.
const CLOSING_PATIENCE: Duration = Duration::from_millis(500);

/// SIGINT, SIGTERM and SIGHUP. Once this exists they no longer end the process by themselves, so
/// whatever waits from then on must also wait for them.
pub(crate) struct Signals {
    listeners: Vec<(u8, Signal)>,
    /// The terminal whose closing ends nothing.
    outlived: Option<Stream>,
    /// When a SIGHUP counts, unless that terminal has closed by then.
    doubted_until: Option<Instant>,
}

impl Signals {
    pub(crate) fn listen() -> Result<Self, Failure> {
        let hangup = (!is_hangup_ignored()).then_some(SignalKind::hangup());
        let kinds = [SignalKind::interrupt(), SignalKind::terminate()].into_iter().chain(hangup);
        let listeners = kinds.map(|kind| Ok((kind.as_raw_value() as u8, signal(kind)?)));
        let listeners = (listeners.collect::<std::io::Result<_>>())
            .map_err(|error| Failure::failed(format!("cannot listen for signals: {error}")))?;
        Ok(Self { listeners, outlived: None, doubted_until: None })
    }

    /// From now on, a SIGHUP that comes of `terminal` closing is ignored. Any other still counts.
    pub(crate) fn outlive_terminal(&mut self, terminal: Stream) {
        self.outlived = Some(terminal);
    }

    /// Waits for a signal, and gives the exit status that it calls for. Cancelling loses none.
    pub(crate) async fn next(&mut self) -> Exit {
        loop {
            if let Some(due) = self.doubted_until {
                sleep_until(due).await;
                self.doubted_until = None;
                if !self.outlived.is_some_and(has_hung_up) {
                    return Exit::Signal(HANG_UP);
                }
            }
            let listeners = self.listeners.iter_mut();
            let waits = listeners.map(|(number, it)| Box::pin(it.recv().map(|_| *number)));
            match select_all(waits).await.0 {
                HANG_UP if self.outlived.is_some() => {
                    self.doubted_until = Some(Instant::now() + CLOSING_PATIENCE);
                }
                number => return Exit::Signal(number),
            }
        }
    }

    /// Does `work`, unless a signal comes first.
    pub(crate) async fn unless_one_comes<T>(
        &mut self,
        work: impl Future<Output = T>,
    ) -> Result<T, Exit> {
        tokio::select! {
            biased;
            exit = self.next() => Err(exit),
            value = work => Ok(value),
        }
    }
}

/// Ctrl-Z, held back until the terminal has been put in order.
pub(crate) struct TerminalStops(Option<Signal>);

impl TerminalStops {
    pub(crate) fn listen() -> Self {
        Self(signal(SignalKind::from_raw(libc::SIGTSTP)).ok())
    }

    pub(crate) async fn next(&mut self) {
        match &mut self.0 {
            Some(listener) => _ = listener.recv().await,
            None => std::future::pending().await,
        }
    }

    /// Does what Ctrl-Z would have done. Unlike SIGSTOP, that is nothing where no shell could
    /// continue the process.
    #[expect(unsafe_code, reason = "no safe interface sets a signal's disposition")]
    pub(crate) fn stop_until_continued(&self) {
        let mut handler = MaybeUninit::<libc::sigaction>::zeroed();
        // SAFETY: the handler that is read out is put back unchanged.
        unsafe {
            libc::sigaction(libc::SIGTSTP, ptr::null(), handler.as_mut_ptr());
            libc::signal(libc::SIGTSTP, libc::SIG_DFL);
            libc::raise(libc::SIGTSTP);
            libc::sigaction(libc::SIGTSTP, handler.as_ptr(), ptr::null_mut());
        }
    }
}

/// Whether the process was started by `nohup` or its like, to outlive its terminal.
#[expect(unsafe_code, reason = "no safe interface reads a signal's disposition")]
fn is_hangup_ignored() -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with no new action the call only fills in `action`, for which all zeroes is valid too.
    unsafe {
        libc::sigaction(libc::SIGHUP, ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}
