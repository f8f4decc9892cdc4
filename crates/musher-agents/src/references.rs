//! The `@path` references in Markdown, and the comments that are meant for people alone.

use std::{
    ops::Range,
    path::{Path, PathBuf},
};

use pulldown_cmark::{Event, Parser, Tag};

/// References that are taken from one text.
const MAX_REFERENCES: usize = 500;
/// What may stand before a reference, besides white space.
const OPENINGS: [char; 3] = ['(', '[', '*'];
/// What may follow a reference without being part of it.
const ENDINGS: [char; 11] = ['.', ',', ':', ';', '!', '?', ')', ']', '*', '"', '\''];

#[derive(Debug)]
pub(crate) struct Reference {
    /// Without the `@`, and without the punctuation after it.
    pub(crate) written: String,
    /// From 1.
    pub(crate) line: usize,
    /// Whether it cannot be a person, a package or a decorator, as `@types/node` can.
    pub(crate) is_plainly_a_path: bool,
}

impl Reference {
    /// The files that it may mean in a text from `folder`, the likelier first.
    pub(crate) fn paths(&self, folder: &Path, home: Option<&Path>) -> Vec<PathBuf> {
        let without_fragment = self.written.split_once('#').map(|(name, _)| name);
        let names = [&*self.written].into_iter().chain(without_fragment);
        let path = |name: &str| match name.strip_prefix("~/") {
            Some(rest) => Some(home?.join(rest)),
            None => Some(folder.join(name)),
        };
        names.filter_map(path).collect()
    }
}

/// Those outside code and comments, in order. A space in one is written `\ `.
pub(crate) fn references(text: &str) -> Vec<Reference> {
    let mut prose = String::with_capacity(text.len());
    for (range, _) in literal_parts(text) {
        prose += &text[prose.len()..range.start];
        prose.extend(text[range].bytes().map(|byte| if byte == b'\n' { '\n' } else { '`' }));
    }
    prose += &text[prose.len()..];

    let mut found = Vec::new();
    for (line, number) in prose.replace("\\ ", "\0").lines().zip(1..) {
        for word in line.split_whitespace() {
            let Some(rest) = word.trim_start_matches(OPENINGS).strip_prefix('@') else { continue };
            let name = rest.split(['`', '<']).next().unwrap_or(rest).trim_end_matches(ENDINGS);
            let written = name.replace('\0', " ");
            let extension = Path::new(name.split('#').next().unwrap_or(name)).extension();
            let is_word = |it: &str| it.starts_with(char::is_alphabetic);
            let is_plainly_a_path = ["./", "../", "~/"].iter().any(|it| name.starts_with(it))
                || extension.and_then(|it| it.to_str()).is_some_and(|it| {
                    matches!(it, "md" | "mdc" | "txt")
                        || (is_word(it) && (name.contains('/') || word == line.trim()))
                });
            if !written.is_empty() && found.len() < MAX_REFERENCES {
                found.push(Reference { written, line: number, is_plainly_a_path });
            }
        }
    }
    found
}

/// `text` without the HTML comments that start a block.
pub(crate) fn without_comments(text: &str) -> String {
    let (mut kept, mut from) = (String::new(), 0);
    for (range, _) in literal_parts(text).into_iter().filter(|(_, is_hidden)| *is_hidden) {
        kept += &text[from..range.start];
        from = range.end;
    }
    kept + &text[from..]
}

/// Where code and comments are, in order, and whether each is a comment that starts a block.
fn literal_parts(text: &str) -> Vec<(Range<usize>, bool)> {
    let parts = Parser::new(text).into_offset_iter().filter_map(|(event, range)| match event {
        Event::Code(_) | Event::Start(Tag::CodeBlock(_)) => Some((range, false)),
        Event::InlineHtml(html) if html.starts_with("<!--") => Some((range, false)),
        Event::Start(Tag::HtmlBlock) if text[range.clone()].trim_start().starts_with("<!--") => {
            let length = text[range.clone()].find("-->")? + "-->".len();
            Some((range.start..range.start + length, true))
        }
        _ => None,
    });
    parts.collect()
}
