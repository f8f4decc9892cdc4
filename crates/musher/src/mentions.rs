//! What the `@words` of a prompt attach.

use std::path::Path;

use musher_protocol::{path::with_lines, text::headline};

/// Mentions that one warning names.
const MAX_NAMED: usize = 5;
const MAX_NAME_CHARS: usize = 80;

/// The names to attach, and a warning of the mentions that attach nothing. A Markdown command is
/// somebody else's text, so a mention reaches nothing outside `folder`, not even through a link.
pub(crate) fn resolve(folder: &Path, mentions: &[String]) -> (Vec<String>, Option<String>) {
    let (mut names, mut misses) = (Vec::new(), Vec::new());
    for word in mentions {
        let bare = word.trim_end_matches(['.', ',', ':', ';', '!', '?', ')']);
        // `@src/.` ends a sentence, and `@a.py.` is no file.
        let first = if bare.is_empty() || bare.ends_with('/') { bare } else { word };
        match find(folder, first).or_else(|_| find(folder, bare)) {
            Ok(name) => names.push(name),
            Err(cause) => misses.push(format!("@{} ({cause})", headline(bare, MAX_NAME_CHARS))),
        }
    }
    if let more @ 1.. = misses.len().saturating_sub(MAX_NAMED) {
        misses.splice(MAX_NAMED.., [format!("and {more} more")]);
    }
    (names, (!misses.is_empty()).then(|| format!("Not attached: {}", misses.join(", "))))
}

fn find(folder: &Path, name: &str) -> Result<String, &'static str> {
    let real = |name: &str| folder.join(name).canonicalize().ok().filter(|_| !name.is_empty());
    let path = real(name).or_else(|| real(with_lines(name)?.0).filter(|path| path.is_file()));
    match path {
        Some(path) if !path.starts_with(folder) => Err("outside this directory"),
        Some(path) if path.is_dir() => Ok(format!("{}/", name.trim_end_matches('/'))),
        Some(path) if path.is_file() => Ok(name.into()),
        _ if name.starts_with("~/") => Err("outside this directory"),
        _ => Err("no such file"),
    }
}
