//! A keeper's watch over its descendants, until the last has been reaped.

use std::{
    io::{Read, Write},
    os::unix::net::UnixStream,
    time::{Duration, Instant},
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    process::{Pid, Signal, WaitOptions, wait},
};

use super::wire::{Order, Report};
use crate::{Exit, platform};

/// From TERM to KILL once Musher has gone: enough to remove a lock file, and over before a resumed
/// session could run the next command.
const ORPHAN_GRACE: Duration = Duration::from_millis(100);
/// How long a keeper goes on killing. What remains then is stuck in the kernel or another user's.
pub(crate) const KILL_LIMIT: Duration = Duration::from_secs(4);
/// How often it looks for processes whose start or end sends it no signal.
const SWEEP_INTERVAL: Duration = Duration::from_millis(20);

/// Reports on `program`, and returns when nothing that it started is left. Tells whether all that
/// ended by itself, with Musher still there.
pub(super) fn supervise(
    program: Pid,
    linger: Duration,
    mut socket: &UnixStream,
    mut child_ended: &UnixStream,
) -> bool {
    // A write fails only if Musher has gone, which the next read tells as well.
    let _ = socket.write_all(&Report::Started.encode());
    let mut is_connected = true;
    let mut kill_at: Option<Instant> = None;
    let mut lingers_until: Option<Instant> = None;
    loop {
        let (code, has_children) = reap(program);
        let has_leftovers = has_children || platform::has_strays(program);
        if let Some(code) = code {
            let _ = socket.write_all(&Report::Exited(Exit { code, has_leftovers }).encode());
        }
        let now = Instant::now();
        if !has_leftovers || kill_at.is_some_and(|kill_at| now > kill_at + KILL_LIMIT) {
            return is_connected && kill_at.is_none();
        }
        if kill_at.is_some_and(|kill_at| now >= kill_at) {
            platform::signal_descendants(program, &[Signal::KILL]);
        }

        let mut watched = [child_ended, socket].map(|file| PollFd::new(file, PollFlags::IN));
        let sweep = Timespec::try_from(SWEEP_INTERVAL).ok();
        let sweep = sweep.filter(|_| kill_at.or(lingers_until).is_some() || !has_children);
        // Being interrupted is one more reason to look again.
        let _ = poll(&mut watched[..if is_connected { 2 } else { 1 }], sweep.as_ref());
        let [has_child_ended, has_order] = watched.map(|file| !file.revents().is_empty());

        if has_child_ended {
            let _ = child_ended.read(&mut [0; 256]);
        }
        let mut grace = None;
        match has_order.then(|| Order::receive(socket)) {
            Some(Some(Order::Stop(asked))) => grace = Some(asked),
            Some(Some(Order::Pause)) if kill_at.is_none() => {
                // The second finds what was being forked during the first.
                (0..2).for_each(|_| platform::signal_descendants(program, &[Signal::STOP]));
            }
            Some(Some(Order::Resume)) => platform::signal_descendants(program, &[Signal::CONT]),
            Some(None) => (is_connected, lingers_until) = (false, Some(Instant::now() + linger)),
            Some(Some(Order::Pause | Order::Next)) | None => {}
        }
        if grace.is_some() || lingers_until.take_if(|until| *until <= Instant::now()).is_some() {
            if kill_at.is_none() {
                // A stopped process acts on TERM only once it is continued.
                platform::signal_descendants(program, &[Signal::TERM, Signal::CONT]);
            }
            let asked = Instant::now() + grace.unwrap_or(ORPHAN_GRACE);
            kill_at = Some(kill_at.map_or(asked, |earlier| earlier.min(asked)));
        }
    }
}

/// Reaps the children that have ended. Returns `program`'s exit code if it was one of them, and
/// whether any child remains.
fn reap(program: Pid) -> (Option<i32>, bool) {
    let mut code = None;
    loop {
        match wait(WaitOptions::NOHANG) {
            Ok(Some((pid, status))) if pid == program => {
                code = status.exit_status().or(status.terminating_signal().map(|n| 128 + n));
            }
            Ok(Some(_)) => {}
            Ok(None) => return (code, true),
            Err(_no_children) => return (code, false),
        }
    }
}
