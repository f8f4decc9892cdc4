//! The page on which the person reads, edits and approves a plan.

use musher_protocol::Mode;
use musher_view::units;

use super::{Frame, Readiness, steps};
use crate::{
    editor::Field,
    input::Key,
    text::{Row, blank, clip, code::Highlighter, markdown, span},
    theme::{self, DIM, PLAIN, WARNING},
};

#[derive(Default)]
pub(crate) struct PlanView {
    /// As the model wrote it.
    proposal: String,
    field: Field,
    pub(crate) is_editing: bool,
    pub(crate) readiness: Readiness,
    /// The one that the work is to have.
    pub(crate) mode: Mode,
    mode_before: Mode,
    top: usize,
    height: usize,
    /// With the width that they were laid out for.
    rows: Option<(usize, Vec<Row>)>,
}

impl PlanView {
    /// Edits last until the model proposes something else.
    pub(crate) fn open(&mut self, proposal: &str, mode_before: Mode) {
        if self.proposal != proposal {
            (self.proposal, self.top) = (proposal.into(), 0);
            self.set(proposal);
        }
        (self.mode, self.mode_before) = (mode_before, mode_before);
        self.stop_editing();
    }

    pub(crate) fn text(&self) -> &str {
        self.field.text()
    }

    /// What the person has made of `proposal`, if they changed it.
    pub(crate) fn edit_of(&self, proposal: &str) -> Option<&str> {
        Some(self.text()).filter(|&text| self.proposal == proposal && text != proposal)
    }

    pub(crate) fn set(&mut self, text: &str) {
        self.field.take();
        self.field.insert(text);
        self.field.press(Key::Top);
        self.stop_editing();
    }

    pub(crate) fn stop_editing(&mut self) {
        (self.is_editing, self.rows, self.readiness) = Default::default();
    }

    pub(crate) fn paste(&mut self, text: &str) {
        if self.is_editing {
            self.field.insert(text);
        }
    }

    pub(crate) fn press(&mut self, key: Key) {
        let mut modes = self.modes();
        match (key, self.is_editing) {
            (Key::PageUp | Key::PageDown, _) => self.scroll(steps(key, self.height)),
            (Key::Enter, true) => self.field.insert("\n"),
            (_, true) => _ = self.field.press(key),
            (Key::Char('e'), _) => self.is_editing = true,
            (Key::Left, _) => self.mode = modes.rfind(|&it| it < self.mode).unwrap_or(self.mode),
            (Key::Right, _) => self.mode = modes.find(|&it| it > self.mode).unwrap_or(self.mode),
            _ => self.scroll(steps(key, self.height)),
        }
    }

    pub(crate) fn scroll(&mut self, rows: isize) {
        if self.is_editing {
            let key = if rows < 0 { Key::Up } else { Key::Down };
            (0..rows.unsigned_abs()).for_each(|_| _ = self.field.press(key));
        } else {
            self.top = self.top.saturating_add_signed(rows);
        }
    }

    /// No arrow key leads to `yolo` from a session that did not have it.
    fn modes(&self) -> impl DoubleEndedIterator<Item = Mode> + use<> {
        let widest = self.mode_before.max(Mode::Auto);
        Mode::ALL.into_iter().filter(move |&mode| mode <= widest)
    }

    pub(crate) fn draw(
        &mut self,
        mut foot: Vec<Row>,
        columns: usize,
        rows: usize,
        now_s: f64,
    ) -> Frame {
        let title = if self.text() == self.proposal { "Plan" } else { "Plan, edited" };
        if self.is_editing {
            self.height = rows.saturating_sub(foot.len() + 4);
            let mut frame = Frame::titled(title, Vec::new(), columns);
            frame.add_field(self.field.rows(blank(1), PLAIN, columns, self.height));
            return frame.finish(foot, &[("ctrl+g", "$EDITOR"), ("esc", "done")], columns, rows);
        }
        self.readiness.show(now_s);
        foot.extend([Row::default(), self.mode_row(columns)]);
        self.height = rows.saturating_sub(foot.len() + 4);
        let known = self.rows.take().filter(|(width, _)| *width == columns);
        let (_, all) = self.rows.insert(known.unwrap_or_else(|| {
            let plain = &mut Highlighter::default();
            (columns, markdown::rows(self.field.text(), blank(1), columns, plain))
        }));
        let frame = Frame::scrolled(title, all, &mut self.top, self.height, columns);
        let keys = [
            ("ctrl+y", "approve"),
            ("e", "edit"),
            ("ctrl+g", "$EDITOR"),
            ("←→", "mode"),
            ("↑↓", "scroll"),
            ("esc", "back"),
        ];
        frame.finish(foot, &keys[usize::from(self.readiness != Readiness::Ready)..], columns, rows)
    }

    fn mode_row(&self, columns: usize) -> Row {
        let change = match self.mode > self.mode_before {
            true => span(format!(", which is more than {} before", self.mode_before), WARNING),
            false => span(format!(": {}", units::mode(self.mode)), DIM),
        };
        let mode = span(self.mode.name(), theme::of_mode(self.mode));
        clip(vec![span(" Carry it out in ", PLAIN), mode, change], columns).into()
    }
}
