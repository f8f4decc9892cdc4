//! A list to choose from, which typing narrows.

use super::{Frame, steps};
use crate::{
    editor::{Field, fuzzy::best},
    input::Key,
    text::{Row, blank, block, clip, fit, span},
    theme::{ACCENT, DIM, PLAIN, TITLE},
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Entry {
    pub(crate) label: String,
    pub(crate) detail: String,
    pub(crate) value: String,
}

impl Entry {
    /// One whose value is its label.
    pub(crate) fn new(label: &str, detail: &str) -> Self {
        Self { label: label.into(), detail: detail.into(), value: label.into() }
    }
}

#[derive(Default)]
pub(crate) struct Picker {
    title: &'static str,
    about: &'static str,
    /// `None` until they have come.
    entries: Option<Vec<Entry>>,
    takes_any_text: bool,
    searches_values: bool,
    query: Field,
    selected: usize,
    height: usize,
}

impl Picker {
    pub(crate) fn new(title: &'static str, about: &'static str) -> Self {
        Self { title, about, ..Self::default() }
    }

    /// What is typed becomes a last entry.
    pub(crate) fn taking_any_text(self) -> Self {
        Self { takes_any_text: true, ..self }
    }

    /// Entries keep their order, and match if their value holds each word that is typed.
    pub(crate) fn searching_values(self) -> Self {
        Self { searches_values: true, ..self }
    }

    /// Starts at the entry with the value `present`, if there is one.
    pub(crate) fn fill(&mut self, entries: Vec<Entry>, present: &str) {
        self.entries = Some(entries);
        self.selected = self.matches().iter().position(|it| it.value == present).unwrap_or(0);
    }

    pub(crate) fn chosen(&self) -> Option<String> {
        self.matches().into_iter().nth(self.selected).map(|entry| entry.value)
    }

    pub(crate) fn query(&self) -> &str {
        self.query.text().trim()
    }

    pub(crate) fn paste(&mut self, text: &str) {
        self.query.insert(text);
        self.selected = 0;
    }

    pub(crate) fn press(&mut self, key: Key) {
        if matches!(key, Key::Up | Key::Down | Key::PageUp | Key::PageDown | Key::Ctrl('n' | 'p')) {
            let last = self.matches().len().saturating_sub(1);
            self.selected = self.selected.saturating_add_signed(steps(key, self.height)).min(last);
        } else if key != Key::NewLine && self.query.press(key) {
            self.selected = 0;
        }
    }

    fn matches(&self) -> Vec<Entry> {
        let query = self.query();
        let (all, words) = (self.entries.iter().flatten(), query.to_lowercase());
        let has_words = |entry: &&Entry| {
            let value = entry.value.to_lowercase();
            words.split_whitespace().all(|word| value.contains(word))
        };
        let found = match self.searches_values {
            true => all.filter(has_words).collect(),
            false => best(query, all, |it| &it.label, usize::MAX),
        };
        let is_new = !query.is_empty() && found.iter().all(|entry| entry.value != query);
        let typed = (self.takes_any_text && is_new).then(|| Entry::new(query, "as typed"));
        found.into_iter().cloned().chain(typed).collect()
    }

    pub(crate) fn draw(&mut self, foot: Vec<Row>, columns: usize, rows: usize) -> Frame {
        let mut frame = Frame::titled(self.title, Vec::new(), columns);
        frame.extend(block(self.about, DIM, &[blank(1)], columns));
        frame.add_field(self.query.rows(span(" › ", ACCENT), PLAIN, columns, 1));
        frame.extend([Row::default()]);
        self.height = rows.saturating_sub(frame.rows.len() + foot.len() + 2);
        let matches = self.matches();
        frame.extend(entry_rows(&Vec::from_iter(&matches), self.selected, columns, self.height));
        if matches.is_empty() && !self.takes_any_text {
            let text = if self.entries.is_some() { "   Nothing found." } else { "   Loading…" };
            frame.extend([vec![span(text, DIM)].into()]);
        }
        let keys = [("↑↓", "move"), ("enter", "choose"), ("type", "to narrow"), ("esc", "back")];
        frame.finish(foot, &keys, columns, rows)
    }
}

/// At most `height` of `entries`, around the selected one.
pub(crate) fn entry_rows(
    entries: &[&Entry],
    selected: usize,
    columns: usize,
    height: usize,
) -> Vec<Row> {
    let first = selected.saturating_sub(height / 2).min(entries.len().saturating_sub(height));
    let has_details = entries.iter().any(|entry| !entry.detail.is_empty());
    let widest = entries.iter().map(|entry| span(&entry.label, PLAIN).width()).max().unwrap_or(0);
    let room = widest.min(if has_details { columns * 3 / 5 } else { columns });
    let row = |(index, entry): (usize, &&Entry)| {
        let (mark, style) = if index == selected { (" ▸ ", TITLE) } else { ("   ", PLAIN) };
        let label = fit(vec![span(&entry.label, style)], room);
        let parts = [vec![span(mark, style)], label, vec![blank(2), span(&entry.detail, DIM)]];
        clip(parts.concat(), columns).into()
    };
    entries.iter().enumerate().skip(first).take(height).map(row).collect()
}
