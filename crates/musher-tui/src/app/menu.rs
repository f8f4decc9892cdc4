//! Completion of `/commands` and `@files`.

use musher_protocol::api::CommandList;

use super::{App, Call, Effect, Focus, Link, saying::Timing};
use crate::{editor::fuzzy::best, input::Key, view::Entry};

/// A longer word is not completed.
const MAX_WORD_BYTES: usize = 512;
const MAX_ENTRIES: usize = 200;

#[derive(Debug, Default)]
pub(super) struct Menu {
    /// What is being completed, with its `/` or `@`; empty if nothing is.
    word: String,
    pub(super) entries: Vec<Entry>,
    pub(super) selected: usize,
}

impl App {
    /// Follows the word at the cursor. With `has_news`, the candidates have changed.
    pub(super) fn refresh_menu(&mut self, has_news: bool) {
        let word = self.word_to_complete().unwrap_or_default().to_owned();
        if word == self.menu.word && !has_news {
            return;
        }
        let is_new = word.get(..1) != self.menu.word.get(..1);
        let entries = match word.split_at_checked(1) {
            Some(("/", _)) => {
                self.effects.extend(is_new.then_some(Effect::ListCommands));
                // Servers start with the session, so without one only `/SERVER:` is worth the wait.
                let wants_prompts = match self.link {
                    Link::Open(_) => is_new,
                    Link::None => word.contains(':') && !self.menu.word.contains(':'),
                    Link::Opening(_) | Link::Gone(_) => false,
                };
                if wants_prompts {
                    self.call(Call::new(CommandList::default()));
                }
                best(&word, self.command_entries(), |entry| &entry.value, MAX_ENTRIES)
            }
            Some((_, query)) => {
                self.effects.extend(is_new.then_some(Effect::ListFiles));
                let entry = |path: &String| Entry {
                    value: if path.contains(' ') {
                        format!("@\"{path}\"")
                    } else {
                        format!("@{path}")
                    },
                    ..Entry::new(path, "")
                };
                best(query, &self.files, |path| path, MAX_ENTRIES).into_iter().map(entry).collect()
            }
            None => Vec::new(),
        };
        let kept = self.menu.entries.get(self.menu.selected).filter(|_| word == self.menu.word);
        let selected = entries.iter().position(|entry| Some(entry) == kept).unwrap_or(0);
        self.menu = Menu { word, entries, selected };
    }

    fn word_to_complete(&self) -> Option<&str> {
        let before = self.editor.field.before_cursor();
        let tail =
            &before[before.ceil_char_boundary(before.len().saturating_sub(MAX_WORD_BYTES))..];
        let word = tail.rsplit(char::is_whitespace).next()?;
        let is_command = word.starts_with('/') && word.len() == self.editor.field.text().len();
        let is_wanted = matches!(self.focus, Focus::Editor) && !self.editor.is_recalling();
        (is_wanted && (is_command || word.starts_with('@'))).then_some(word)
    }

    /// Tells whether the menu took the key.
    pub(super) fn press_in_menu(&mut self, key: Key) -> bool {
        let Menu { word, entries, selected } = &mut self.menu;
        let Some(Entry { label, value, .. }) = entries.get(*selected) else {
            // A key that was meant for the menu must neither turn to a request nor change the mode.
            return matches!(key, Key::Tab | Key::BackTab) && !word.is_empty();
        };
        match key {
            Key::Up | Key::BackTab => *selected = (*selected + entries.len() - 1) % entries.len(),
            Key::Down => *selected = (*selected + 1) % entries.len(),
            Key::Esc => entries.clear(),
            Key::Enter if value == word => return false,
            Key::Tab | Key::Enter => {
                let is_whole_command = key == Key::Enter && word.starts_with('/') && label == value;
                let gap = if is_whole_command || value.ends_with('/') { "" } else { " " };
                self.editor.field.replace_back(word.len(), &format!("{value}{gap}"));
                if is_whole_command {
                    self.submit(Timing::NextTurn);
                }
            }
            _ => return false,
        }
        true
    }
}
