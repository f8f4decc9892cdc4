//! Characters that cannot be seen, or that look like others.

/// `text` as the eye takes it: with no blanks or marks, and with plain quotes and dashes.
pub fn outline(text: &str) -> String {
    text.chars().filter(|&c| !c.is_whitespace() && !is_hidden(c)).map(plain).collect()
}

/// A sentence that names such a character which only one of two similar texts has. `place` is what
/// to call `actual`.
pub fn difference(written: &str, actual: &str, place: &str) -> Option<String> {
    let only_in = |text: &str, other: &str| {
        let is_homoglyph = |c: char| ('\u{370}'..='\u{4ff}').contains(&c) && other.is_ascii();
        let is_odd = |c: char| c != ' ' && (c.is_whitespace() || is_hidden(c) || plain(c) != c);
        text.chars().find(|&c| (is_odd(c) || is_homoglyph(c)) && !other.contains(c)).map(name)
    };
    match (only_in(actual, written), only_in(written, actual)) {
        (Some(odd), _) => Some(format!("{place} has {odd}, which you did not write.")),
        (None, Some(odd)) => Some(format!("{place} does not have the {odd} that you wrote.")),
        (None, None) => (actual.ends_with(' ') != written.ends_with(' ')).then(|| {
            let verb = if actual.ends_with(' ') { "ends" } else { "does not end" };
            format!("{place} {verb} in U+0020 (space).")
        }),
    }
}

fn is_hidden(c: char) -> bool {
    c.is_control()
        || is_combining(c)
        || matches!(c, '\u{ad}' | '\u{61c}' | '\u{feff}' | '\u{fe00}'..='\u{fe0f}')
        || matches!(c, '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}')
}

fn is_combining(c: char) -> bool {
    matches!(c, '\u{300}'..='\u{36f}' | '\u{3099}' | '\u{309a}')
}

fn plain(c: char) -> char {
    match c {
        '\u{2010}'..='\u{2015}' | '\u{2212}' => '-',
        '\u{2018}'..='\u{201b}' => '\'',
        '\u{201c}'..='\u{201f}' => '"',
        other => other,
    }
}

fn name(c: char) -> String {
    let kind = match (c, plain(c)) {
        ('\t', _) => "tab",
        ('\r', _) => "carriage return",
        ('\u{a0}' | '\u{202f}', _) => "no-break space",
        (_, '-') => "typographic dash",
        (_, '\'' | '"') => "curly quote",
        _ if c.is_control() => "control character",
        _ if c.is_whitespace() => "special space",
        _ if is_combining(c) => "combining mark",
        _ if is_hidden(c) => "zero-width character",
        _ => "Greek or Cyrillic letter",
    };
    format!("U+{:04X} ({kind})", u32::from(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_character_is_named_whichever_side_has_it() {
        for (written, actual, expected) in [
            ("a b", "a\u{a0}b", "It has U+00A0 (no-break space), which you did not write."),
            ("a\u{200b}b", "ab", "It does not have the U+200B (zero-width character) that you"),
            ("caf\u{e9}", "cafe\u{301}", "It has U+0301 (combining mark)"),
            ("path", "p\u{430}th", "It has U+0430 (Greek or Cyrillic letter)"),
            ("it's", "it\u{2019}s", "It has U+2019 (curly quote)"),
            ("    x", "\tx", "It has U+0009 (tab)"),
            ("x", "x ", "It ends in U+0020 (space)."),
        ] {
            let found = difference(written, actual, "It").unwrap();
            assert!(found.starts_with(expected), "{found}");
        }
        assert_eq!(difference("мир\ta", "мор\tb", "It"), None);
    }
}
