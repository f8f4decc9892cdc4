//! A command's output: its start and its end, in bounded memory.

use std::{collections::VecDeque, ops::Range};

use musher_protocol::bytes::output_text;

/// Bytes kept from the start of a command's output.
const KEPT_HEAD_BYTES: usize = 256 << 10;
/// Bytes kept from its end.
const KEPT_TAIL_BYTES: usize = 768 << 10;
/// Bytes kept from the start where a script is to get the output.
const WHOLE_HEAD_BYTES: usize = (8 << 20) - KEPT_TAIL_BYTES;
/// Bytes of long output that the model is shown from the start.
const SHOWN_HEAD_BYTES: u64 = 8 << 10;
/// Bytes shown from the end, where failures are usually summed up.
const SHOWN_TAIL_BYTES: u64 = 16 << 10;
const SHOWN_BYTES: u64 = SHOWN_HEAD_BYTES + SHOWN_TAIL_BYTES;

/// What is wanted of a command's output.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Kept {
    /// As much as a model should read, with Musher's notes.
    #[default]
    Excerpt,
    /// Just what it printed.
    Whole,
}

/// Offsets count every byte that was written, kept or not.
#[derive(Default)]
pub(super) struct Buffer {
    kept: Kept,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    written: u64,
    /// The offset up to which [`Buffer::news`] has reported.
    reported: u64,
}

/// Some of a [`Buffer`], as text.
pub(super) struct Excerpt {
    pub(super) text: String,
    /// The offset of the first byte that was left out.
    pub(super) more_at: Option<u64>,
}

impl Buffer {
    pub(super) fn keeping(kept: Kept) -> Self {
        Self { kept, ..Self::default() }
    }

    pub(super) fn push(&mut self, bytes: &[u8]) {
        let head_bytes = if self.kept == Kept::Whole { WHOLE_HEAD_BYTES } else { KEPT_HEAD_BYTES };
        self.written += bytes.len() as u64;
        let (first, rest) = bytes.split_at(bytes.len().min(head_bytes - self.head.len()));
        self.head.extend_from_slice(first);
        let rest = &rest[rest.len().saturating_sub(KEPT_TAIL_BYTES)..];
        self.tail.drain(..(self.tail.len() + rest.len()).saturating_sub(KEPT_TAIL_BYTES));
        self.tail.extend(rest);
    }

    /// What was written since the last call, without its middle if it is long.
    pub(super) fn news(&mut self, is_complete: bool) -> Excerpt {
        let end = if is_complete { self.written } else { self.cut_before(self.written) };
        let start = std::mem::replace(&mut self.reported, end).min(end);
        if end - start <= SHOWN_BYTES {
            return Excerpt { text: self.text(start..end), more_at: None };
        }
        let head = start..self.cut_before(start + SHOWN_HEAD_BYTES);
        let tail = self.cut_before(end - SHOWN_TAIL_BYTES)..end;
        let (more_at, gap) = (head.end, tail.start - head.end);
        let text = format!("{}\n[{gap} bytes left out]\n{}", self.text(head), self.text(tail));
        Excerpt { text, more_at: Some(more_at) }
    }

    pub(super) fn whole(&self) -> String {
        self.text(0..self.written)
    }

    /// The last byte, unless [`Buffer::news`] has given it.
    pub(super) fn last_unreported(&self) -> Option<u8> {
        self.tail.back().or(self.head.last()).copied().filter(|_| self.reported < self.written)
    }

    /// As much as is shown at once, from `offset` or the next byte that is still kept.
    pub(super) fn page(&self, offset: u64) -> Excerpt {
        let (start, lost) = (offset.min(self.written), self.lost());
        let first_kept = if lost.contains(&start) { lost.end } else { start };
        let end = match first_kept + SHOWN_BYTES {
            end if end < self.written => self.cut_before(end),
            _ => self.written,
        };
        Excerpt { text: self.text(start..end), more_at: (end < self.written).then_some(end) }
    }

    /// The offsets of the bytes that are no longer kept.
    fn lost(&self) -> Range<u64> {
        self.head.len() as u64..self.written - self.tail.len() as u64
    }

    fn bytes(&self, range: Range<u64>) -> Vec<u8> {
        let lost = self.lost();
        let in_head = |offset: u64| offset.min(lost.start) as usize;
        let in_tail = |offset: u64| offset.saturating_sub(lost.end) as usize;
        let head = &self.head[in_head(range.start)..in_head(range.end)];
        head.iter()
            .chain(self.tail.range(in_tail(range.start)..in_tail(range.end)))
            .copied()
            .collect()
    }

    fn text(&self, range: Range<u64>) -> String {
        let lost = self.lost();
        let lost = lost.start.max(range.start)..lost.end.min(range.end);
        let text = |range| match self.kept {
            Kept::Excerpt => output_text(&self.bytes(range)),
            Kept::Whole => String::from_utf8_lossy(&self.bytes(range)).into_owned(),
        };
        if lost.is_empty() {
            return text(range);
        }
        let [before, after] = [range.start..lost.start, lost.end..range.end].map(text);
        format!("{before}\n[{} bytes are no longer kept]\n{after}", lost.end - lost.start)
    }

    /// `offset`, or the start of the character that it would cut.
    fn cut_before(&self, offset: u64) -> u64 {
        let last = self.bytes(offset.saturating_sub(3)..offset);
        let is_unfinished = |bytes: &[u8]| {
            str::from_utf8(bytes).is_err_and(|e| e.valid_up_to() == 0 && e.error_len().is_none())
        };
        let cut = (1..=last.len()).find(|count| is_unfinished(&last[last.len() - count..]));
        offset - cut.unwrap_or(0) as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_character_that_is_half_written_is_reported_whole_later() {
        let mut buffer = Buffer::default();
        buffer.push(b"a\xf0\x9f\x90");
        assert_eq!(buffer.news(false).text, "a");
        buffer.push(b"\x95\xc3");
        assert_eq!(buffer.news(false).text, "🐕");
        assert_eq!(buffer.news(true).text, "\u{fffd}");
    }

    #[test]
    fn pages_join_up_to_everything_that_was_written() {
        let mut random = fastrand::Rng::with_seed(1);
        let text: String = (0..200_000).map(|_| ['a', 'é', '€', '🐕'][random.usize(..4)]).collect();
        let mut buffer = Buffer::default();
        text.as_bytes().chunks(4097).for_each(|chunk| buffer.push(chunk));
        assert!(!buffer.news(true).text.contains('\u{fffd}'));
        let (mut joined, mut next) = (String::new(), Some(0));
        while let Some(page) = next.map(|offset| buffer.page(offset)) {
            joined += &page.text;
            next = page.more_at;
        }
        assert!(joined == text);
        assert_eq!(buffer.page(u64::MAX).text, "");
    }

    #[test]
    fn a_flood_keeps_its_two_ends_in_bounded_memory() {
        let mut buffer = Buffer::default();
        buffer.push(b"first");
        (0..1000).for_each(|_| buffer.push(&[b'.'; 50_000]));
        buffer.push(b"last");
        assert!(buffer.head.capacity() + buffer.tail.capacity() <= 2 << 20);
        let news = buffer.news(true);
        assert!(news.text.starts_with("first.") && news.text.ends_with(".last"));
        assert_eq!(news.more_at, Some(SHOWN_HEAD_BYTES));
        let page = buffer.page(1 << 20);
        assert!(page.text.contains("no longer kept") && page.text.len() < 25_000);
        assert_eq!(page.more_at, Some(buffer.lost().end + SHOWN_BYTES));
    }
}
