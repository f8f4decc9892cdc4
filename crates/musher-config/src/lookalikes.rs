//! Characters that look like others or like nothing, as text that is pasted from a page has them.

/// Where the parser stopped and why, with any such character on that line. It quotes no value.
pub(crate) fn syntax_error(text: &str, error: &toml::de::Error) -> (usize, String) {
    let offset = error.span().map_or(0, |span| span.start);
    let before = &text[..text.floor_char_boundary(offset)];
    let line = text[before.rfind('\n').map_or(0, |end| end + 1)..].lines().next();
    let line = line.unwrap_or_default();
    let cause = line.chars().take_while(|&c| c != '#').find_map(|c| match c {
        '‘' | '’' | '“' | '”' | '„' => Some("a curly quote; use straight quotes"),
        '\u{2010}'..='\u{2015}' | '−' => Some("a long dash; use `-`"),
        '＝' | '，' | '［' | '］' | '＂' => Some("full-width punctuation; use the plain kind"),
        '`' if line.starts_with("```") => Some("a Markdown fence; remove it"),
        _ if c.is_whitespace() && !c.is_ascii() => {
            unseen(c).or(Some("a special space; use a plain space"))
        }
        _ => unseen(c),
    });
    let cause = cause.map(|cause| format!(". The line has {cause}")).unwrap_or_default();
    (offset, format!("not valid TOML: {}{cause}", error.message()))
}

/// The first character of `written` that nobody can see, and the fix. An escape is none.
pub(crate) fn unseen_in(written: &str) -> Option<String> {
    let (c, cause) = written.chars().find_map(|c| Some((c, unseen(c)?)))?;
    Some(format!("{cause}, or write it as \\u{:04x} in double quotes", u32::from(c)))
}

fn unseen(c: char) -> Option<&'static str> {
    match c {
        '\u{a0}' | '\u{2007}' | '\u{202f}' => Some("a no-break space; use a plain space"),
        '\u{ad}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2060}' | '\u{feff}' => {
            Some("an invisible character; remove it")
        }
        _ => None,
    }
}
