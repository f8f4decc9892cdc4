//! A text file in memory, changed through its text and kept as its bytes.
//!
//! The model sees and matches plain text with `\n` line ends. A change is narrowed to the
//! characters that really differ and spliced into the original bytes, so nothing else can move.

use std::{borrow::Cow, iter, ops::Range, time::Duration};

use similar::{DiffTag, TextDiff};

use crate::encoding::{Encoding, Format, NAME_IT};

/// The longest search for a minimal diff. After it the diff is still right, only coarser.
pub(super) const MAX_DIFF_TIME: Duration = Duration::from_secs(5);

#[derive(Debug, Clone)]
pub(super) struct Document {
    bytes: Vec<u8>,
    format: Format,
    text: String,
    /// Its bytes do not bear out its encoding, so only its ASCII is known for what it is.
    pub(super) is_doubtful: bool,
}

impl Document {
    /// `None` if the bytes are not text.
    pub(super) fn decode(bytes: Vec<u8>, named: Option<Encoding>) -> Option<Self> {
        Format::sniff(&bytes, named).map(|format| Self::new(bytes, format))
    }

    /// A new file, whose bytes are exactly `content`.
    pub(super) fn create(content: &str) -> Self {
        Self::new(content.into(), Self::plain_format(Encoding::UTF_8))
    }

    /// A new file, which is exactly `content` in `encoding`.
    pub(super) fn create_in(encoding: Encoding, content: &str) -> Result<Self, String> {
        let (mut bytes, format) = (Vec::new(), Self::plain_format(encoding));
        Self::new(Vec::new(), format).encode(content, &mut bytes)?;
        Ok(Self::new(bytes, format))
    }

    fn plain_format(encoding: Encoding) -> Format {
        Format { encoding, bom_bytes: 0, is_assumed: false, cr_ends_lines: false }
    }

    fn new(bytes: Vec<u8>, format: Format) -> Self {
        let mut document = Self { bytes, format, text: String::new(), is_doubtful: false };
        let (mut text, mut strays, mut wide) = (String::new(), 0, 0);
        for (c, _) in document.chars() {
            strays += usize::from(c.is_none());
            wide += usize::from(c.is_some_and(|c| !c.is_ascii()));
            text.push(c.unwrap_or(char::REPLACEMENT_CHARACTER));
        }
        // A few stray bytes do not disprove a named encoding. Most of them do.
        let tolerated = if format.is_assumed { 0 } else { wide };
        (document.text, document.is_doubtful) = (text, format.bom_bytes == 0 && strays > tolerated);
        document
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The text, without a byte order mark and with every line end as `\n`.
    pub(super) fn text(&self) -> &str {
        &self.text
    }

    /// Each character of the text with the bytes that stand for it. Stray bytes have none.
    fn chars(&self) -> impl Iterator<Item = (Option<char>, &[u8])> {
        let Format { encoding, bom_bytes, cr_ends_lines, .. } = self.format;
        let mut rest = &self.bytes[bom_bytes..];
        iter::from_fn(move || {
            let (c, width) = match encoding.first_char(rest)? {
                (Some('\r'), cr) => match encoding.first_char(&rest[cr..]) {
                    Some((Some('\n'), lf)) => (Some('\n'), cr + lf),
                    _ => (Some(if cr_ends_lines { '\n' } else { '\r' }), cr),
                },
                other => other,
            };
            Some((c, rest.split_off(..width)?))
        })
    }

    /// Puts `new` in place of `old`, which the text holds at each of the ascending `starts`.
    pub(super) fn replace(&self, starts: &[usize], old: &str, new: &str) -> Result<Self, String> {
        let differences = differences(old, &plain_text(new));
        let changes = starts.iter().flat_map(|start| {
            differences
                .iter()
                .map(move |(range, new)| (start + range.start..start + range.end, new))
        });
        self.splice(changes, if new.contains("\r\n") { "\r\n" } else { "\n" })
    }

    /// Puts each plain text in place of its range. The ranges ascend.
    pub(super) fn replace_ranges(
        &self,
        changes: &[(Range<usize>, String)],
    ) -> Result<Self, String> {
        let narrowed = changes.iter().flat_map(|(whole, new)| {
            let parts = differences(&self.text[whole.clone()], new).into_iter();
            parts.map(|(part, new)| (whole.start + part.start..whole.start + part.end, new))
        });
        self.splice(narrowed, "\n")
    }

    /// `first_line_end` is for a text that has none yet.
    fn splice(
        &self,
        changes: impl Iterator<Item = (Range<usize>, impl AsRef<str>)>,
        first_line_end: &str,
    ) -> Result<Self, String> {
        let mut bytes = self.bytes[..self.format.bom_bytes].to_vec();
        let mut chars = self.chars();
        let mut position = 0;

        // A new line ends as the line that it is put into does, or else as the last one that can.
        let mut as_written = Vec::new();
        self.encode(first_line_end, &mut as_written)?;
        let raw_line_ends = self.chars().filter(|(c, _)| *c == Some('\n')).map(|(_, raw)| raw);
        let mut line_ends = self.text.match_indices('\n').map(|(at, _)| at).zip(raw_line_ends);
        let mut line_end = line_ends.next().unwrap_or((usize::MAX, &as_written));

        for (range, inserted) in changes {
            self.require_certain(range.clone(), inserted.as_ref())?;
            while position < range.end
                && let Some((c, raw)) = chars.next()
            {
                if position < range.start {
                    bytes.extend_from_slice(raw);
                }
                position += c.unwrap_or(char::REPLACEMENT_CHARACTER).len_utf8();
            }
            while line_end.0 < range.start
                && let Some(next) = line_ends.next()
            {
                line_end = next;
            }
            for (index, line) in inserted.as_ref().split('\n').enumerate() {
                if index > 0 {
                    bytes.extend_from_slice(line_end.1);
                }
                self.encode(line, &mut bytes)?;
            }
        }
        chars.for_each(|(_, raw)| bytes.extend_from_slice(raw));
        Ok(Self::new(bytes, self.format))
    }

    /// Makes `content` the whole text.
    pub(super) fn rewrite(&self, content: &str) -> Result<Self, String> {
        let unmarked = content.strip_prefix('\u{feff}').filter(|_| self.format.bom_bytes > 0);
        self.replace(&[0], &self.text, unmarked.unwrap_or(content))
    }

    /// Refuses a change that would be wrong in some encoding that the file could have.
    fn require_certain(&self, removed: Range<usize>, inserted: &str) -> Result<(), String> {
        // In Shift-JIS, GBK and Big5, a character may end in a byte from `0` up.
        let splits_character = |at: usize| {
            let (before, after) = self.text.as_bytes().split_at(at);
            before.last().is_some_and(|byte| !byte.is_ascii())
                && after.first().is_some_and(|byte| *byte >= b'0')
        };
        let is_safe = || {
            inserted.is_ascii()
                && self.text[removed.clone()].is_ascii()
                && !splits_character(removed.start)
        };
        if !self.is_doubtful || is_safe() {
            return Ok(());
        }
        let (line, name) =
            (self.text[..removed.start].matches('\n').count() + 1, self.format.encoding.name());
        Err(format!(
            "it is not valid {name}, so the change to line {line} could corrupt it; {NAME_IT}"
        ))
    }

    fn encode(&self, text: &str, bytes: &mut Vec<u8>) -> Result<(), String> {
        self.format.encoding.encode(text, bytes).map_err(|c| {
            format!(
                "it is not Unicode, and {} has no `{c}` (U+{:04X}). Use an escape or \
                 another character, or convert the file first",
                self.format.encoding.name(),
                u32::from(c)
            )
        })
    }
}

/// What the model wrote, in the form of [`Document::text`].
pub(super) fn plain_text(text: &str) -> Cow<'_, str> {
    if text.contains("\r\n") { text.replace("\r\n", "\n").into() } else { text.into() }
}

fn diff_lines<'a>(old: &'a str, new: &'a str) -> TextDiff<'a, 'a, str> {
    TextDiff::configure().timeout(MAX_DIFF_TIME).diff_lines(old, new)
}

/// The ranges of `old` that must change, in order, each with its replacement.
fn differences(old: &str, new: &str) -> Vec<(Range<usize>, String)> {
    let diff = diff_lines(old, new);
    let mut differences = Vec::new();
    let mut position = 0;
    for (tag, old_lines, new_lines) in diff.ops().iter().map(|op| op.as_tag_tuple()) {
        // Pairing the lines of a changed block lets each keep its own line end.
        for index in 0..old_lines.len().max(new_lines.len()) {
            let before = old_lines.clone().nth(index).and_then(|line| diff.old_slice(line));
            let after = new_lines.clone().nth(index).and_then(|line| diff.new_slice(line));
            let (before, after) = (before.unwrap_or_default(), after.unwrap_or_default());
            if tag != DiffTag::Equal {
                let head = shared_bytes(before.chars(), after.chars());
                let tail = shared_bytes(before[head..].chars().rev(), after[head..].chars().rev());
                let range = position + head..position + before.len() - tail;
                differences.push((range, after[head..after.len() - tail].to_owned()));
            }
            position += before.len();
        }
    }
    differences
}

fn shared_bytes(a: impl Iterator<Item = char>, b: impl Iterator<Item = char>) -> usize {
    a.zip(b).take_while(|(a, b)| a == b).map(|(c, _)| c.len_utf8()).sum()
}
