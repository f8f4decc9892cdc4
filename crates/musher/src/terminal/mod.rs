//! What it takes to draw on a terminal and read keys from it. Nothing here knows of agents' work.

mod keyboard;
mod line;
mod region;

use rustix::{process::getpgrp, termios};

pub(crate) use self::{
    keyboard::Keyboard,
    line::{Line, Style},
    region::Region,
};
use crate::output::Stream;

/// A window's size in characters.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Size {
    pub(crate) columns: usize,
    pub(crate) rows: usize,
}

impl Size {
    /// The room for drawing on `stream`. The last column is left out, since terminals differ in
    /// what they do after it.
    pub(crate) fn of(stream: Stream) -> Self {
        let (columns, rows) = match termios::tcgetwinsize(stream.fd()) {
            Ok(size) if size.ws_col > 1 && size.ws_row > 0 => (size.ws_col, size.ws_row),
            _ => (80, 24),
        };
        Self { columns: usize::from(columns) - 1, rows: rows.into() }
    }
}

/// Whether `stream` is a terminal that understands escape sequences.
pub(crate) fn can_draw(stream: Stream) -> bool {
    stream.is_terminal() && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
}

/// Whether `stream` should get colours and other styles.
pub(crate) fn has_color(stream: Stream) -> bool {
    can_draw(stream) && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// Whether another job has the terminal on standard error.
pub(crate) fn is_in_background() -> bool {
    termios::tcgetpgrp(Stream::Stderr.fd()).is_ok_and(|group| group != getpgrp())
}
