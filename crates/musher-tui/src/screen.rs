//! From frames to the bytes that bring a terminal up to date.

use std::io::Write;

use ratatui::{
    backend::{Backend, CrosstermBackend},
    buffer::Buffer,
    layout::Rect,
    style::Color,
};

use crate::App;

/// Takes over the screen, and asks for pastes, the mouse, the focus and unambiguous keys.
pub const ENTER: &str = "\x1b[?1049h\x1b[?7l\x1b[?2004h\x1b[?1002h\x1b[?1006h\x1b[?1004h\x1b[>5u";
/// Undoes [`ENTER`], and whatever half a frame left in force.
pub const LEAVE: &str = "\x1b[?2026l\x1b[<u\x1b[?1004l\x1b[?1006l\x1b[?1002l\x1b[?2004l\x1b[?7h\
                         \x1b[0m\x1b[?1049l\x1b[?25h";

/// A larger window is used up to this many columns and rows.
const MAX_SIDE: u16 = 1000;

/// Knows what the terminal shows.
#[derive(Debug)]
pub struct Screen {
    shown: Buffer,
    cursor: Option<(usize, usize)>,
    has_color: bool,
}

impl Screen {
    /// Without colour there is still bold, dim and reversed text.
    pub fn new(has_color: bool) -> Self {
        Self { shown: Buffer::default(), cursor: None, has_color }
    }

    /// Makes the next frame a whole one, since something else has written to the terminal.
    pub fn forget(&mut self) {
        self.shown = Buffer::default();
    }

    /// What to write for the terminal to show `app`; nothing if it does already.
    pub fn paint(&mut self, app: &mut App, columns: u16, rows: u16, now_s: f64) -> String {
        let area = Rect::new(0, 0, columns.min(MAX_SIDE), rows.min(MAX_SIDE));
        let frame = app.draw(area.width.into(), area.height.into(), now_s);
        let mut next = Buffer::empty(area);
        for (y, row) in (0..area.height).zip(&frame.rows) {
            next.set_line(0, y, &row.line, area.width);
        }
        if !self.has_color {
            next.content.iter_mut().for_each(|cell| cell.fg = Color::Reset);
        }
        if next == self.shown && frame.cursor == self.cursor {
            return String::new();
        }

        // Writing to memory cannot fail.
        let mut bytes = b"\x1b[?2026h\x1b[?25l".to_vec();
        if self.shown.area != area {
            self.shown = Buffer::empty(area);
            bytes.extend(b"\x1b[2J");
        }
        _ = CrosstermBackend::new(&mut bytes).draw(self.shown.diff_iter(&next));
        if let Some((column, row)) = frame.cursor {
            _ = write!(bytes, "\x1b[{};{}H\x1b[?25h", row + 1, column + 1);
        }
        bytes.extend(b"\x1b[?2026l");
        (self.shown, self.cursor) = (next, frame.cursor);
        String::from_utf8_lossy(&bytes).into_owned()
    }
}
