//! Small operations on text that came from a user or a model.

use std::borrow::Cow;

/// The first line of `text`, cut to `max_chars` with an ellipsis.
pub fn headline(text: &str, max_chars: usize) -> String {
    let line = text.trim().lines().next().unwrap_or_default();
    match line.char_indices().nth(max_chars) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line.to_owned(),
    }
}

/// `text` with its middle left out if it is longer than `max_bytes`.
pub fn shorten(text: &str, max_bytes: usize) -> Cow<'_, str> {
    if text.len() <= max_bytes {
        return text.into();
    }
    let head = text.floor_char_boundary(max_bytes / 2);
    let tail = text.ceil_char_boundary(text.len() - max_bytes / 2);
    format!("{}\n[{} bytes left out]\n{}", &text[..head], tail - head, &text[tail..]).into()
}

/// `text` made safe for a terminal: control characters other than newline and tab, and the marks
/// that reorder text, are shown as escapes.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_unsafe = |c: char| {
        (c.is_control() && c != '\n' && c != '\t')
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let mut safe = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        if is_unsafe(c) { safe.extend(c.escape_default()) } else { safe.push(c) }
    }
    safe.into()
}

/// `text`, made printable, as a Markdown code block that nothing in it can close.
pub fn fenced(language: &str, text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}\n", printable(text).trim_end())
}

/// `word` as one word of a shell command.
pub fn shell_word(word: &str) -> String {
    let is_plain =
        !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "%+,-./:=@_".contains(c));
    if is_plain { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

/// The candidate that `name` is most likely a misspelling of.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = headline(name, 100).to_lowercase();
    candidates
        .into_iter()
        .map(|candidate| (strsim::jaro_winkler(&name, &candidate.to_lowercase()), candidate))
        .filter(|(likeness, _)| *likeness > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

/// A sentence that offers the nearest of `candidates`, if one is near, and lists them.
pub fn suggest(name: &str, candidates: &[&str]) -> String {
    let known = candidates.join(", ");
    match nearest(name, candidates.iter().copied()) {
        Some(near) => format!("{} Known: {known}.", did_you_mean(name, near)),
        None => format!("Known: {known}."),
    }
}

/// Offers `near` in place of `name`, and says how they differ if that cannot be seen.
pub fn did_you_mean(name: &str, near: &str) -> String {
    let unseen = crate::unseen::difference(name, near, " That name").unwrap_or_default();
    format!("Did you mean `{near}`?{unseen}")
}

/// Whether `pattern`, in which `*` is any text, is all of `name`.
pub fn matches_wildcard(pattern: &str, name: &str) -> bool {
    let Some((head, pattern)) = pattern.split_once('*') else { return pattern == name };
    let (middle, tail) = pattern.rsplit_once('*').unwrap_or(("", pattern));
    let rest = name.strip_prefix(head).and_then(|rest| rest.strip_suffix(tail));
    rest.and_then(|rest| {
        middle.split('*').try_fold(rest, |rest, part| Some(rest.split_once(part)?.1))
    })
    .is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cuts_fall_between_characters() {
        assert_eq!(headline("\n ééé\nmore", 2), "éé…");
        assert_eq!(shorten("éééééé", 6), "é\n[8 bytes left out]\né");
    }

    #[test]
    fn escape_sequences_reach_a_terminal_as_text() {
        assert_eq!(printable("a\x1b[2J\r\n\tb\r\u{202e}"), "a\\u{1b}[2J\n\tb\\r\\u{202e}");
    }

    #[test]
    fn a_star_stands_for_any_text_and_no_character_counts_twice() {
        for (pattern, name) in [("", ""), ("*", ""), ("a*", "a"), ("a**é*c", "abéééc")] {
            assert!(matches_wildcard(pattern, name), "{pattern}");
        }
        for (pattern, name) in [("a", "ab"), ("a*a", "a"), ("*ab*b", "ab"), ("*b*a*", "ab")] {
            assert!(!matches_wildcard(pattern, name), "{pattern}");
        }
    }

    #[test]
    fn only_a_near_name_is_suggested() {
        assert_eq!(nearest("Reviewr", ["worker", "reviewer"]), Some("reviewer"));
        assert_eq!(nearest("zebra", ["worker", "reviewer"]), None);
    }
}
