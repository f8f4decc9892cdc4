//! Styles and marks. Only the terminal's own sixteen colours are used, and never as a background,
//! so that the person's scheme decides how they look on light and on dark.

use musher_protocol::{Mode, Status};
use musher_view::Tone;
use ratatui::style::{Color, Modifier, Style};

pub(crate) const PLAIN: Style = Style::new();
pub(crate) const BOLD: Style = PLAIN.add_modifier(Modifier::BOLD);
pub(crate) const DIM: Style = PLAIN.add_modifier(Modifier::DIM);
pub(crate) const ASIDE: Style = DIM.add_modifier(Modifier::ITALIC);
pub(crate) const MARKED: Style = PLAIN.add_modifier(Modifier::REVERSED);
pub(crate) const ACCENT: Style = PLAIN.fg(Color::Cyan);
pub(crate) const TITLE: Style = BOLD.fg(Color::Cyan);
pub(crate) const GOOD: Style = PLAIN.fg(Color::Green);
pub(crate) const WARNING: Style = PLAIN.fg(Color::Yellow);
pub(crate) const BAD: Style = PLAIN.fg(Color::Red);
/// Whatever has to do with a sub-agent's own conversation.
pub(crate) const CHILD: Style = PLAIN.fg(Color::Magenta);

pub(crate) fn of_status(status: Status) -> Style {
    match status {
        Status::Queued => DIM,
        Status::Running => ACCENT,
        Status::Completed => GOOD,
        Status::Asking | Status::Suspended | Status::Interrupted => WARNING,
        Status::Failed | Status::Timeout | Status::BudgetExhausted => BAD,
    }
}

pub(crate) fn of_mode(mode: Mode) -> Style {
    match mode {
        Mode::ReadOnly => ACCENT,
        Mode::Ask => WARNING,
        Mode::Auto => GOOD,
        Mode::Yolo => BAD,
    }
}

pub(crate) fn of_tone(tone: Tone) -> Style {
    match tone {
        Tone::Quiet => DIM,
        Tone::Warning => WARNING,
        Tone::Error => BAD,
    }
}
