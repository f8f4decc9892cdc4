//! The parts of another program's set-up that Musher finds and does not use.

use std::path::{Path, PathBuf};

use musher_protocol::text::{headline, printable};

pub(crate) const NO_COUNTERPART: &str = "Musher has nothing like it";
/// Characters in the name of one part.
const MAX_PART_CHARS: usize = 100;

/// Some parts of one file or folder. It names keys, never their values, and is safe to print.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Unused {
    /// Where they are.
    pub file: PathBuf,
    /// Their names.
    pub parts: Vec<String>,
    /// Why they are not used, or what to do instead.
    pub reason: String,
}

impl std::fmt::Display for Unused {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let line = format!("{}: {}: {}", self.file.display(), self.parts.join(", "), self.reason);
        f.write_str(&printable(&line))
    }
}

/// What was left out. Every run warns of what leaves the user less protected than they think; the
/// rest waits for `musher doctor`.
#[derive(Debug, Default)]
pub(crate) struct Findings {
    pub(crate) warnings: Vec<String>,
    pub(crate) unused: Vec<Unused>,
}

impl Findings {
    pub(crate) fn unused(&mut self, file: &Path, part: impl AsRef<str>, reason: impl Into<String>) {
        let (part, reason) = (headline(part.as_ref(), MAX_PART_CHARS), reason.into());
        match self.unused.iter_mut().find(|it| it.file == file && it.reason == reason) {
            Some(known) if known.parts.contains(&part) => {}
            Some(known) => known.parts.push(part),
            None => self.unused.push(Unused { file: file.into(), parts: vec![part], reason }),
        }
    }
}
