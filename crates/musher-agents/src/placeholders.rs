//! Putting a command's arguments into its text.

use std::ops::Range;

use musher_protocol::limits::MAX_PROMPT_BYTES;

enum Piece {
    Text,
    All,
    /// By the place of its name, from 0.
    Named(usize),
    /// By its place, from 0.
    Indexed(usize),
    /// `$1`, which may count from 0 or from 1.
    Numbered(usize),
}

/// Fills in the parts of one command. Nothing in its arguments is itself taken for a placeholder.
pub(crate) struct Filler<'a> {
    parameters: &'a [String],
    arguments: &'a str,
    words: Vec<&'a str>,
    /// The number of the first argument.
    first: usize,
    used_words: usize,
}

impl<'a> Filler<'a> {
    pub(crate) fn new(body: &str, parameters: &'a [String], arguments: &'a str) -> Self {
        // Commands are written both ways, and one that counts from 0 has a use for `$0`.
        let has_zero = pieces(body, parameters).iter().any(|it| matches!(it.0, Piece::Numbered(0)));
        let first = usize::from(!has_zero);
        Self { parameters, arguments, words: words(arguments), first, used_words: 0 }
    }

    /// It stops once the text is longer than any prompt may be.
    pub(crate) fn fill(&mut self, part: &str) -> String {
        let mut text = String::new();
        for (piece, written) in pieces(part, self.parameters) {
            let word = |index: usize| Some((*self.words.get(index)?, index + 1));
            let filled = match piece {
                Piece::Text => None,
                Piece::All => Some((self.arguments, self.words.len())),
                Piece::Named(index) => word(index).or(Some(("", 0))),
                Piece::Indexed(index) => word(index),
                Piece::Numbered(number) => number.checked_sub(self.first).and_then(word),
            };
            let (filled, reach) = filled.unwrap_or((written, 0));
            self.used_words = self.used_words.max(reach);
            text += filled;
            if text.len() > MAX_PROMPT_BYTES {
                break;
            }
        }
        text
    }

    pub(crate) fn has_unused(&self) -> bool {
        self.used_words < self.words.len()
    }
}

/// Each piece, and how it is written.
fn pieces<'a>(text: &'a str, parameters: &[String]) -> Vec<(Piece, &'a str)> {
    let (mut pieces, mut from, programs) = (Vec::new(), 0, awk_programs(text));
    for (at, _) in text.match_indices('$') {
        let Some((piece, rest)) = placeholder(&text[at + 1..], parameters) else { continue };
        let next = programs.partition_point(|program| program.end <= at);
        let is_field = matches!(piece, Piece::Numbered(_))
            && programs.get(next).is_some_and(|program| program.contains(&at));
        if at < from {
        } else if let Some(before) = text[from..at].strip_suffix('\\') {
            pieces.push((Piece::Text, before));
            from = at;
        } else if !is_field {
            let end = text.len() - rest.len();
            pieces.extend([(Piece::Text, &text[from..at]), (piece, &text[at..end])]);
            from = end;
        }
    }
    pieces.push((Piece::Text, &text[from..]));
    pieces
}

/// What stands in single quotes after `awk` and its options, where `$1` is a field.
fn awk_programs(text: &str) -> Vec<Range<usize>> {
    let (mut programs, mut from) = (Vec::new(), 0);
    for (at, _) in text.match_indices("awk ") {
        if at < from {
            continue;
        }
        from = at;
        loop {
            from += text[from..].find(['\'', '\n', '|', '`']).unwrap_or(text.len() - from);
            let quoted = text[from..].strip_prefix('\'').and_then(|rest| rest.find('\''));
            let Some(length) = quoted else { break };
            programs.push(from..from + length + 1);
            from += length + 2;
        }
    }
    programs
}

/// What the text after a `$` names, and what follows that.
fn placeholder<'a>(text: &'a str, parameters: &[String]) -> Option<(Piece, &'a str)> {
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let (name, rest) = text.split_at(text.find(|c| !is_in_name(c)).unwrap_or(text.len()));
    let is_amount =
        rest.strip_prefix(['.', ',']).is_some_and(|it| it.starts_with(char::is_numeric));
    match name.as_bytes() {
        b"ARGUMENTS" => {
            let indexed = rest.strip_prefix('[').and_then(|inside| {
                let (digits, after) = inside.split_at(inside.find(|c: char| !c.is_ascii_digit())?);
                Some((Piece::Indexed(digits.parse().ok()?), after.strip_prefix(']')?))
            });
            indexed.or(Some((Piece::All, rest)))
        }
        [digit @ b'0'..=b'9'] | [digit @ b'0'..=b'9', b'_', ..] if !is_amount => {
            Some((Piece::Numbered(usize::from(digit - b'0')), &text[1..]))
        }
        _ => parameters.iter().enumerate().find_map(|(index, name)| {
            let rest = text.strip_prefix(name.as_str()).filter(|it| !it.starts_with(is_in_name))?;
            Some((Piece::Named(index), rest))
        }),
    }
}

/// A command's arguments.
///
/// Quotes group words only where they stand round whole ones, so that `don't` is a word.
pub fn words(mut rest: &str) -> Vec<&str> {
    let mut words = Vec::new();
    let mut quotes = vec![('"', '"'), ('\'', '\''), ('“', '”')];
    while !rest.is_empty() {
        let opened = quotes.iter().position(|(opening, _)| rest.starts_with(*opening));
        let quoted = opened.and_then(|kind| {
            let inside = &rest[quotes[kind].0.len_utf8()..];
            let mut ends = inside.match_indices(quotes[kind].1);
            let ends_word = |after: &str| after.chars().next().is_none_or(char::is_whitespace);
            let end = ends.find(|(at, quote)| ends_word(&inside[at + quote.len()..]));
            if end.is_none() {
                // No later one is closed either, and looking again would take quadratic time.
                quotes.remove(kind);
            }
            end.map(|(at, quote)| (&inside[..at], &inside[at + quote.len()..]))
        });
        let (word, after) = quoted.or(rest.split_once(char::is_whitespace)).unwrap_or((rest, ""));
        words.push(word);
        rest = after.trim_start();
    }
    words
}
