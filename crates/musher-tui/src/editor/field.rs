//! Text with a cursor, and the usual keys for changing it.

use std::ops::Range;

use ratatui::{style::Style, text::Span};
use unicode_segmentation::UnicodeSegmentation;

use crate::{
    input::Key,
    text::{Row, blank, span, width, wrap},
};

/// Bytes on each side of the cursor that are laid out: more than a window shows.
const LAID_OUT_BYTES: usize = 8 << 10;

#[derive(Debug, Default)]
pub(crate) struct Field {
    text: String,
    cursor: usize,
}

impl Field {
    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    pub(crate) fn before_cursor(&self) -> &str {
        &self.text[..self.cursor]
    }

    pub(crate) fn insert(&mut self, text: &str) {
        self.replace(self.cursor..self.cursor, text);
    }

    /// Replaces the last `bytes` before the cursor.
    pub(crate) fn replace_back(&mut self, bytes: usize, text: &str) {
        self.replace(self.cursor - bytes..self.cursor, text);
    }

    pub(crate) fn take(&mut self) -> String {
        std::mem::take(self).text
    }

    fn replace(&mut self, range: Range<usize>, text: &str) {
        self.cursor = range.start + text.len();
        self.text.replace_range(range, text);
    }

    /// Tells whether the key did anything. Up and Down do nothing in the first and the last line.
    pub(crate) fn press(&mut self, key: Key) -> bool {
        let (cursor, before) = (self.cursor, (self.cursor, self.text.len()));
        match key {
            Key::Char(c) => self.insert(c.encode_utf8(&mut [0; 4])),
            Key::NewLine => self.insert("\n"),
            Key::Left => self.cursor = self.previous(),
            Key::Right => self.cursor = self.next(),
            Key::WordLeft => self.cursor = self.word_start(),
            Key::WordRight => self.cursor = self.word_end(),
            Key::Home | Key::Ctrl('a') => self.cursor = self.line(cursor).start,
            Key::End | Key::Ctrl('e') => self.cursor = self.line(cursor).end,
            Key::Top => self.cursor = 0,
            Key::Bottom => self.cursor = self.text.len(),
            Key::Up => self.move_to_line(self.line(cursor).start.checked_sub(1)),
            Key::Down => self.move_to_line(Some(self.line(cursor).end + 1)),
            Key::Backspace => self.replace(self.previous()..cursor, ""),
            Key::Delete | Key::Ctrl('d') => self.replace(cursor..self.next(), ""),
            Key::WordBackspace | Key::Ctrl('w') => self.replace(self.word_start()..cursor, ""),
            Key::WordDelete => self.replace(cursor..self.word_end(), ""),
            Key::Ctrl('u') => {
                self.replace(self.line(cursor).start.min(self.previous())..cursor, "")
            }
            Key::Ctrl('k') => self.replace(cursor..self.line(cursor).end.max(self.next()), ""),
            _ => {}
        }
        before != (self.cursor, self.text.len())
    }

    fn previous(&self) -> usize {
        self.cursor - self.before_cursor().graphemes(true).next_back().map_or(0, str::len)
    }

    fn next(&self) -> usize {
        self.cursor + self.text[self.cursor..].graphemes(true).next().map_or(0, str::len)
    }

    fn word_start(&self) -> usize {
        self.before_cursor().trim_end().trim_end_matches(|c: char| !c.is_whitespace()).len()
    }

    fn word_end(&self) -> usize {
        let after = self.text[self.cursor..].trim_start();
        self.text.len() - after.trim_start_matches(|c: char| !c.is_whitespace()).len()
    }

    fn line(&self, at: usize) -> Range<usize> {
        let start = self.text[..at].rfind('\n').map_or(0, |end| end + 1);
        start..self.text[at..].find('\n').map_or(self.text.len(), |length| at + length)
    }

    /// Goes to the same column of the line that holds `at`, if there is such a place.
    fn move_to_line(&mut self, at: Option<usize>) {
        let Some(at) = at.filter(|&at| at <= self.text.len()) else { return };
        let column = self.text[self.line(self.cursor).start..self.cursor].graphemes(true).count();
        let line = self.line(at);
        let kept = self.text[line.clone()].graphemes(true).take(column);
        self.cursor = line.start + kept.map(str::len).sum::<usize>();
    }

    /// At most `max_rows` behind `mark`, with the cursor's column and row among them.
    pub(crate) fn rows(
        &self,
        mark: Span<'static>,
        style: Style,
        columns: usize,
        max_rows: usize,
    ) -> (Vec<Row>, (usize, usize)) {
        // Whole steps, so that typing does not shift the rows above.
        let start = (self.cursor / LAID_OUT_BYTES).saturating_sub(1) * LAID_OUT_BYTES;
        let end = self.text.floor_char_boundary(self.cursor + LAID_OUT_BYTES);
        let mut offset = self.text.floor_char_boundary(start);
        let (indent, mut mark) = ([blank(mark.width())], Some(mark));
        let (mut rows, mut cursor) = (Vec::new(), (0, 0));
        for line in self.text[offset..end].split('\n') {
            let first = [mark.take().unwrap_or_else(|| indent[0].clone())];
            let wrapped = wrap(vec![span(line, style)], &first, &indent, columns.saturating_sub(1));
            if let Some(before) = self.cursor.checked_sub(offset).and_then(|it| line.get(..it)) {
                let (column, row) = locate(span(before, style).content.len(), &wrapped);
                cursor = (column.min(columns.saturating_sub(1)), rows.len() + row);
            }
            rows.extend(wrapped);
            offset += line.len() + 1;
        }
        let hidden = (cursor.1 + 1).saturating_sub(max_rows.max(1));
        let rows = rows.into_iter().skip(hidden).take(max_rows.max(1)).collect();
        (rows, (cursor.0, cursor.1 - hidden))
    }
}

/// The column and the row that lie `bytes` into a wrapped line.
fn locate(mut bytes: usize, rows: &[Row]) -> (usize, usize) {
    for (index, row) in rows.iter().enumerate() {
        let text: String = row.line.spans[1..].iter().map(|span| &*span.content).collect();
        if bytes < text.len() || index + 1 == rows.len() {
            let before = Span::raw(&text[..text.floor_char_boundary(bytes)]);
            return (row.gutter + width(&[before]), index);
        }
        bytes -= text.len();
    }
    (0, 0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::theme::PLAIN;

    #[test]
    fn the_cursor_moves_and_deletes_by_whole_characters_words_and_lines() {
        let mut field = Field::default();
        field.insert("one two\n日本e\u{301}👩‍👩‍👧");
        for key in [Key::Backspace, Key::Left, Key::Up, Key::Char('!'), Key::End, Key::Ctrl('w')] {
            assert!(field.press(key), "{key:?}");
        }
        assert_eq!(field.text(), "on!e \n日本e\u{301}");
        assert!(!field.press(Key::Up));
    }

    #[test]
    fn the_cursor_stays_in_view_and_counts_wide_characters_twice() {
        let mut field = Field::default();
        field.insert("a\nb\n日本語日本語");
        let (rows, cursor) = field.rows(span("> ", PLAIN), PLAIN, 11, 2);
        let rows: Vec<_> = rows.iter().map(|row| row.line.to_string()).collect();
        assert_eq!((rows, cursor), (vec!["  日本語日".into(), "  本語".into()], (6, 1)));
    }
}
