//! The parts of the screen. Each lays out only what is in view.

mod board;
pub(crate) mod card;
mod item;
mod key_entry;
mod pager;
mod pages;
pub(crate) mod panels;
mod picker;
mod plan;
mod readiness;
mod timeline;
mod transcript;
mod tree;

use std::path::Path;

use ratatui::style::Style;

pub(crate) use self::{
    board::Board,
    card::Card,
    key_entry::KeyEntry,
    pager::Pager,
    pages::{Page, welcome},
    picker::{Entry, Picker, entry_rows},
    plan::PlanView,
    readiness::Readiness,
    transcript::{Gesture, TranscriptView},
    tree::TreeView,
};
use crate::{
    input::Key,
    text::{Row, Spans, blank, clip, hints, span, spread, width},
    theme::{DIM, TITLE},
};

/// Rows from the top down, with the cursor's column and row if it shows.
#[derive(Debug, Default)]
pub(crate) struct Frame {
    pub(crate) rows: Vec<Row>,
    pub(crate) cursor: Option<(usize, usize)>,
}

impl Frame {
    /// A whole screen's title, with `right` at the other end of its row.
    fn titled(title: &str, right: Spans, columns: usize) -> Self {
        let heading = spread(vec![blank(1), span(title, TITLE)], right, columns);
        Self { rows: vec![heading.into(), rule(Vec::new(), DIM, columns)], cursor: None }
    }

    /// A title, and `height` of `all` from `top` on, which it keeps within them.
    fn scrolled(title: &str, all: &[Row], top: &mut usize, height: usize, columns: usize) -> Self {
        *top = all.len().saturating_sub(height).min(*top);
        let end = all.len().min(*top + height);
        let place = span(format!("{}–{end} of {}", *top + 1, all.len()), DIM);
        let mut frame =
            Self::titled(title, Vec::from_iter((all.len() > height).then_some(place)), columns);
        frame.extend(all[*top..end].iter().cloned());
        frame
    }

    pub(crate) fn extend(&mut self, rows: impl IntoIterator<Item = Row>) {
        self.rows.extend(rows);
    }

    pub(crate) fn append(&mut self, other: Self) {
        self.cursor = other.cursor.map(|(x, y)| (x, y + self.rows.len())).or(self.cursor);
        self.rows.extend(other.rows);
    }

    pub(crate) fn add_field(&mut self, (rows, cursor): (Vec<Row>, (usize, usize))) {
        self.append(Self { rows, cursor: Some(cursor) });
    }

    /// Puts `foot` and a row of keys at the bottom of a screen of `rows`.
    fn finish(
        mut self,
        foot: Vec<Row>,
        keys: &[(&str, &str)],
        columns: usize,
        rows: usize,
    ) -> Self {
        self.rows.resize(rows.saturating_sub(foot.len() + 2), Row::default());
        self.cursor = self.cursor.filter(|(_, y)| *y < self.rows.len());
        self.extend(foot);
        self.extend([rule(Vec::new(), DIM, columns), key_row(keys, columns)]);
        self
    }

    pub(crate) fn keep_last(&mut self, rows: usize) {
        let excess = self.rows.len().saturating_sub(rows);
        self.rows.drain(..excess);
        self.cursor = self.cursor.and_then(|(x, y)| Some((x, y.checked_sub(excess)?)));
    }
}

/// A line across the screen, with `label` near its start.
pub(crate) fn rule(label: Spans, style: Style, columns: usize) -> Row {
    let mut spans = clip(label, columns.saturating_sub(6));
    if !spans.is_empty() {
        spans.insert(0, span("── ", style));
        spans.extend(spans.last().is_some_and(|it| !it.content.ends_with(' ')).then(|| blank(1)));
    }
    spans.push(span("─".repeat(columns.saturating_sub(width(&spans))), style));
    spans.into()
}

fn key_row(keys: &[(&str, &str)], columns: usize) -> Row {
    let (mut keys, room) = (keys.to_vec(), columns.saturating_sub(1));
    // The way out comes last, and is the last to go.
    let has_way_out = keys.last().is_some_and(|(key, _)| *key == "esc");
    while has_way_out && keys.len() > 3 && crate::text::width(&hints(&keys, usize::MAX)) > room {
        keys.remove(keys.len() - 2);
    }
    [vec![blank(1)], hints(&keys, room)].concat().into()
}

/// How many rows down a key moves in a list that shows `page` at a time.
fn steps(key: Key, page: usize) -> isize {
    let page = page.saturating_sub(1).max(1) as isize;
    match key {
        Key::Up | Key::Char('k') | Key::Ctrl('p') => -1,
        Key::Down | Key::Char('j') | Key::Ctrl('n') => 1,
        Key::PageUp => -page,
        Key::PageDown | Key::Char(' ') => page,
        Key::Home | Key::Top | Key::Char('g') => isize::MIN,
        Key::End | Key::Bottom | Key::Char('G') => isize::MAX,
        _ => 0,
    }
}

pub(crate) fn short_path(path: &Path, home: Option<&Path>) -> String {
    match home.and_then(|home| path.strip_prefix(home).ok()) {
        Some(rest) => format!("~/{}", rest.display()),
        None => path.display().to_string(),
    }
}
