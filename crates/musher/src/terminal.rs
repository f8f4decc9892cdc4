//! The terminal's size, abilities, modes and keyboard.

use std::io;

use rustix::{
    fd::{BorrowedFd, OwnedFd},
    fs::{Mode, OFlags, open},
    process::getpgrp,
    termios::{self, LocalModes, OptionalActions, QueueSelector, SpecialCodeIndex, Termios},
};

use crate::output::Stream;

/// Bytes that one read takes: as many as a terminal holds.
const MAX_READ_BYTES: usize = 4096;

/// The columns and rows for drawing on `stream`. The last column is left out, since terminals
/// differ in what they do after it.
pub(crate) fn size(stream: Stream) -> (usize, usize) {
    let size = termios::tcgetwinsize(stream.fd()).ok().filter(|it| it.ws_col > 1 && it.ws_row > 0);
    size.map_or((79, 24), |it| (usize::from(it.ws_col) - 1, it.ws_row.into()))
}

/// Whether `stream` is a terminal that understands escape sequences.
pub(crate) fn can_draw(stream: Stream) -> bool {
    stream.is_terminal() && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
}

/// Whether `stream` should get colours and other styles.
pub(crate) fn has_color(stream: Stream) -> bool {
    can_draw(stream) && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// Whether the terminal that `stream` was has been closed, as with its window or its connection.
pub(crate) fn has_hung_up(stream: Stream) -> bool {
    termios::tcgetattr(stream.fd()).is_err()
}

/// Whether another job has this terminal.
pub(crate) fn is_in_background(terminal: BorrowedFd) -> bool {
    termios::tcgetpgrp(terminal).is_ok_and(|group| group != getpgrp())
}

/// A change to a terminal's modes, which is undone when this is dropped.
pub(crate) struct Modes(BorrowedFd<'static>, Termios);

impl Modes {
    pub(crate) fn change(
        terminal: BorrowedFd<'static>,
        change: fn(&mut Termios),
    ) -> io::Result<Self> {
        let original = termios::tcgetattr(terminal)?;
        let mut modes = original.clone();
        change(&mut modes);
        termios::tcsetattr(terminal, OptionalActions::Now, &modes)?;
        Ok(Self(terminal, original))
    }
}

impl Drop for Modes {
    fn drop(&mut self) {
        // From the background this would stop the process, and the modes are another job's.
        if !is_in_background(self.0) {
            _ = termios::tcsetattr(self.0, OptionalActions::Now, &self.1);
        }
    }
}

/// Keys from the controlling terminal, which is there even when standard input is a pipe.
pub(crate) struct Keyboard {
    tty: OwnedFd,
    modes: Option<Modes>,
}

impl Keyboard {
    /// Returns `None` unless standard error is the controlling terminal.
    pub(crate) fn open() -> Option<Self> {
        termios::tcgetpgrp(Stream::Stderr.fd()).ok()?;
        let flags = OFlags::RDWR | OFlags::NONBLOCK | OFlags::CLOEXEC;
        Some(Self { tty: open("/dev/tty", flags, Mode::empty()).ok()?, modes: None })
    }

    /// Turns echo and line editing off, or on again. Ctrl-C and Ctrl-Z still send their signals.
    pub(crate) fn capture(&mut self, is_captured: bool) {
        let change = |modes: &mut Termios| {
            modes.local_modes -= LocalModes::ECHO | LocalModes::ICANON;
            modes.special_codes[SpecialCodeIndex::VMIN] = 1;
            modes.special_codes[SpecialCodeIndex::VTIME] = 0;
        };
        if is_captured != self.modes.is_some() {
            self.modes =
                is_captured.then(|| Modes::change(Stream::Stderr.fd(), change).ok()).flatten();
        }
    }

    /// Forgets what has been typed and not yet read, unless it is another job's.
    pub(crate) fn discard(&self) {
        if !is_in_background(Stream::Stderr.fd()) {
            _ = termios::tcflush(&self.tty, QueueSelector::IFlush);
        }
    }

    /// What has been typed. It never waits.
    pub(crate) fn read(&self) -> Vec<u8> {
        let mut bytes = [0; MAX_READ_BYTES];
        let length = rustix::io::read(&self.tty, &mut bytes).unwrap_or(0);
        bytes[..length].to_vec()
    }

    /// Writes as much as the terminal takes at once, for when the process is exiting.
    pub(crate) fn write_without_waiting(&self, text: &str) {
        _ = rustix::io::write(&self.tty, text.as_bytes());
    }
}
