//! JSON as people edit it.

use serde_json::Value;

/// `text` with spaces in place of comments and trailing commas, so every line keeps its number.
pub(crate) fn plain_json(text: &str) -> String {
    let (mut plain, mut rest) = (String::with_capacity(text.len()), text);
    let mut last_comma = None;
    while let Some(first) = rest.chars().next() {
        let comment = match rest.as_bytes() {
            [b'/', b'/', ..] => Some(rest.find('\n').unwrap_or(rest.len())),
            // One that is never closed takes the rest, and the parser reports what is missing.
            [b'/', b'*', ..] => Some(rest[2..].find("*/").map_or(rest.len(), |end| end + 4)),
            _ => None,
        };
        let length = if first == '"' { string_length(rest) } else { first.len_utf8() };
        let token;
        (token, rest) = rest.split_at(comment.unwrap_or(length));
        if comment.is_some() || first.is_whitespace() {
            plain.extend(token.chars().map(|c| if c == '\n' { c } else { ' ' }));
            continue;
        }
        if let (Some(comma), '}' | ']') = (last_comma, first) {
            plain.replace_range(comma..=comma, " ");
        }
        last_comma = (first == ',').then_some(plain.len());
        plain += token;
    }
    plain
}

/// The bytes in the string that `text` starts with, quotes included.
fn string_length(text: &str) -> usize {
    let mut is_escaped = false;
    let end = text.bytes().skip(1).position(|byte| {
        let is_end = byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        is_end
    });
    end.map_or(text.len(), |end| end + 2)
}

/// The strings and the punctuation of `text`, which need not be valid, each with its offset.
pub(crate) fn tokens(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut offset = 0;
    std::iter::from_fn(move || {
        let start = offset + text[offset..].find(['"', ':', '[', ']', '{', '}'])?;
        let rest = &text[start..];
        // A string ends with its line, so that a missing quote spoils no more than that.
        let line = rest.lines().next().unwrap_or(rest);
        offset = start + if rest.starts_with('"') { string_length(line) } else { 1 };
        Some((start, &text[start..offset]))
    })
}

/// A string without its quotes, or any other value as JSON.
pub(crate) fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}
