//! Leaving a session: for good, for the background, or for another on the screen of all sessions.

use std::time::Duration;

use musher_protocol::SessionId;
use musher_view::{Listed, Tone};

use super::{App, Armed, Effect, Focus};
use crate::{input::Key, view::Board};

/// How often the screen of all sessions is brought up to date.
const BOARD_PERIOD: Duration = Duration::from_secs(1);

/// How the person left.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Parting {
    /// Unfinished work of their own is to be suspended.
    #[default]
    Suspend,
    /// It is to go on in the background.
    GoOn,
    /// The same, and they want this session on the screen.
    Switch(SessionId),
}

impl App {
    /// Says that the owner can let work go on without the interface, and can open other sessions.
    pub fn enable_background(&mut self) {
        self.has_background = true;
    }

    /// How the person left, after [`Effect::Quit`].
    pub fn parting(&self) -> Parting {
        self.parting
    }

    /// Leaves at once.
    pub fn leave(&mut self, parting: Parting) {
        self.parting = parting;
        self.effects.push(Effect::Quit);
    }

    /// Whether leaving has to decide what becomes of the work.
    pub(super) fn has_choice_on_leaving(&self) -> bool {
        self.is_working() && self.has_background && !self.is_attached
    }

    pub(super) fn quit(&mut self, armed: Option<Armed>) {
        if armed == Some(Armed::Quit) {
            return self.leave(Parting::Suspend);
        }
        let text = match (self.is_working(), self.is_attached) {
            _ if self.has_choice_on_leaving() => {
                "To leave: enter lets the work go on in the background, ctrl+c suspends it."
            }
            (false, _) => "Press it again to leave.",
            (true, false) => "Press it again to leave. The work is suspended until you resume it.",
            (true, true) => "Press it again to leave. The work goes on.",
        };
        self.armed = Some(Armed::Quit);
        self.tell(Tone::Warning, text);
    }

    pub(super) fn quit_by_command(&mut self) {
        if self.has_choice_on_leaving() { self.quit(None) } else { self.leave(Parting::Suspend) }
    }

    pub(super) fn need_background(&self) -> Result<(), String> {
        if self.has_background { Ok(()) } else { Err("The demo has no other sessions.".into()) }
    }

    /// Shows the screen of all sessions.
    pub fn show_board(&mut self) {
        self.focus = Focus::Board(Board::default());
        self.effects.push(Effect::ListSessions(Duration::ZERO));
    }

    pub(super) fn fill_board(&mut self, sessions: Vec<Listed>, problems: Vec<String>) {
        if let Focus::Board(board) = &mut self.focus {
            board.fill(sessions, problems);
            self.effects.push(Effect::ListSessions(BOARD_PERIOD));
        }
    }

    pub(super) fn press_in_board(&mut self, key: Key) {
        let here = self.session().filter(|_| !self.is_gone());
        let Focus::Board(board) = &mut self.focus else { return };
        match (key, board.chosen().map(|it| it.id)) {
            (Key::Enter | Key::Right, Some(id)) if here != Some(id) => {
                self.leave(Parting::Switch(id));
            }
            (Key::Enter | Key::Right, Some(_)) | (Key::Char('q'), _) => self.focus = Focus::Editor,
            _ => board.press(key),
        }
    }
}
