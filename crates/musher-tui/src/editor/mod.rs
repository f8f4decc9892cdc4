//! Where the person writes: a field, with history, long pastes and attachments.

mod field;
pub(crate) mod fuzzy;

use std::collections::HashSet;

pub(crate) use self::field::Field;
use musher_view::units::counted;

use crate::input::Key;

/// A longer paste stands in the field as a label.
const MAX_SHOWN_PASTE_BYTES: usize = 2000;
const MAX_SHOWN_PASTE_LINES: usize = 12;
/// Text from the history or from `$EDITOR` that is longer than this does too.
const MAX_SHOWN_BYTES: usize = 64 << 10;
const MAX_HISTORY: usize = 1000;

#[derive(Debug, Default)]
pub(crate) struct Editor {
    pub(crate) field: Field,
    /// Each label with the text that it stands for.
    pastes: Vec<(String, String)>,
    /// Paths and URLs.
    pub(crate) attachments: Vec<String>,
    /// Oldest first.
    history: Vec<String>,
    /// The entry that is shown, and the draft that it took the place of.
    recalled: Option<(usize, String)>,
}

impl Editor {
    pub(crate) fn is_empty(&self) -> bool {
        self.field.text().is_empty()
    }

    pub(crate) fn is_recalling(&self) -> bool {
        self.recalled.as_ref().and_then(|(place, _)| self.history.get(*place)).map(String::as_str)
            == Some(self.field.text())
    }

    /// With each paste in the place of its label.
    pub(crate) fn text(&self) -> String {
        let (mut text, mut rest) = (String::new(), self.field.text());
        let first = |rest: &str| {
            let found = self.pastes.iter().filter_map(|paste| Some((rest.find(&paste.0)?, paste)));
            found.min_by_key(|(at, _)| *at)
        };
        while let Some((at, (label, paste))) = first(rest) {
            text.extend([&rest[..at], paste]);
            rest = &rest[at + label.len()..];
        }
        text + rest
    }

    pub(crate) fn take(&mut self) -> String {
        let text = self.text();
        self.set("");
        self.recalled = None;
        text
    }

    /// Drops the attachments. The text stays in the history.
    pub(crate) fn clear(&mut self) {
        self.attachments.clear();
        self.set_aside();
    }

    /// Moves the text to the history.
    pub(crate) fn set_aside(&mut self) {
        if !self.is_empty() {
            let text = self.take();
            self.remember(text);
        }
    }

    pub(crate) fn set(&mut self, text: &str) {
        self.field.take();
        self.pastes.clear();
        if text.len() > MAX_SHOWN_BYTES { self.paste(text) } else { self.field.insert(text) }
    }

    /// Puts text back that could not be sent, before whatever has been typed since.
    pub(crate) fn restore(&mut self, text: &str) {
        let typed = self.take();
        self.set(&if typed.is_empty() { text.to_owned() } else { format!("{text}\n{typed}") });
    }

    pub(crate) fn paste(&mut self, text: &str) {
        let lines = text.lines().count();
        if text.len() <= MAX_SHOWN_PASTE_BYTES && lines <= MAX_SHOWN_PASTE_LINES {
            return self.field.insert(text);
        }
        let (number, lines) = (self.pastes.len() + 1, counted(lines as u64, "line"));
        let label = format!("[paste {number}: {lines}, {} kB]", text.len().div_ceil(1000));
        self.field.insert(&label);
        self.pastes.push((label, text.to_owned()));
    }

    /// Newest first, and each once.
    pub(crate) fn history(&self) -> impl Iterator<Item = &String> {
        let mut seen = HashSet::new();
        self.history.iter().rev().filter(move |entry| seen.insert(*entry))
    }

    pub(crate) fn remember(&mut self, text: String) {
        if self.history.last() != Some(&text) {
            self.history.push(text);
            self.history.drain(..self.history.len().saturating_sub(MAX_HISTORY));
        }
    }

    pub(crate) fn press(&mut self, key: Key) {
        let before = self.field.before_cursor();
        let label = self.pastes.iter().map(|paste| &paste.0).find(|it| before.ends_with(*it));
        match (key, label) {
            (Key::Backspace, Some(label)) => self.field.replace_back(label.len(), ""),
            (Key::Backspace, _) if self.is_empty() => _ = self.attachments.pop(),
            (Key::Up | Key::Down, _) if self.is_recalling() => self.recall(key == Key::Up),
            _ if self.field.press(key) => {}
            (Key::Up | Key::Down, _) => self.recall(key == Key::Up),
            _ => {}
        }
    }

    fn recall(&mut self, is_earlier: bool) {
        let shown = self.recalled.as_ref().map_or(self.history.len(), |(place, _)| *place);
        let wanted = if is_earlier { shown.checked_sub(1) } else { Some(shown + 1) };
        let Some(wanted) = wanted.filter(|&place| place <= self.history.len()) else { return };
        let draft = self.recalled.take().map_or_else(|| self.text(), |(_, draft)| draft);
        match self.history.get(wanted).cloned() {
            Some(entry) => {
                self.set(&entry);
                self.recalled = Some((wanted, draft));
            }
            None => self.set(&draft),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_paste_is_a_label_that_goes_as_one_and_is_sent_whole() {
        let (mut editor, long) = (Editor::default(), "line\n".repeat(200_000));
        let quoting = format!("[paste 2: 200000 lines, 1000 kB]{long}");
        editor.paste(&quoting);
        editor.paste(&long);
        editor.paste(&long);
        editor.press(Key::Backspace);
        assert_eq!(
            editor.field.text(),
            "[paste 1: 200000 lines, 1001 kB][paste 2: 200000 lines, 1000 kB]"
        );
        assert!(editor.take() == quoting + &long);
    }

    #[test]
    fn going_through_the_history_keeps_the_draft() {
        let mut editor = Editor::default();
        ["first", "second\nof two lines"].into_iter().for_each(|it| editor.remember(it.into()));
        editor.paste("draft");
        let keys = [Key::Up, Key::Up, Key::Up, Key::Down, Key::Down, Key::Down];
        let shown = keys.map(|key| (editor.press(key), editor.text()[..5].to_owned()).1);
        assert_eq!(shown, ["secon", "first", "first", "secon", "draft", "draft"]);
    }
}
