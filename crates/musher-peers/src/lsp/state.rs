//! What the client knows of one server and its open files.

use std::{
    collections::{HashMap, HashSet},
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use tokio::time::Instant;

use super::Diagnostic;

/// All that changes in a conversation.
#[derive(Default)]
pub(crate) struct State {
    pub(crate) documents: HashMap<PathBuf, Document>,
    /// The files that somebody has a turn with.
    pub(crate) in_use: HashSet<PathBuf>,
    pub(crate) last_version: i64,
    /// The tokens of the server's background work, such as indexing.
    pub(crate) work: HashSet<String>,
    pub(crate) is_loading: bool,
    /// Whether it has let a whole wait pass without publishing, and published nothing since.
    pub(crate) is_mute: bool,
    /// The method of a request that it left unanswered.
    pub(crate) hung_on: Option<&'static str>,
}

/// An open file.
pub(crate) struct Document {
    pub(crate) text: Arc<str>,
    pub(crate) version: i64,
    pub(crate) sent_at: Instant,
    pub(crate) used_at: Instant,
    /// The file as it was when it held `text`.
    pub(crate) stamp: Option<Stamp>,
    /// What the server last published.
    pub(crate) diagnostics: Option<Vec<Diagnostic>>,
    /// When it last did so for this version.
    pub(crate) published_at: Option<Instant>,
    /// How long it last took to publish on a new text.
    pub(crate) latency: Option<Duration>,
}

/// Differs after any change to a file.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Stamp {
    inode: u64,
    changed: (i64, i64),
    size: u64,
}

impl Stamp {
    pub(crate) fn of(path: &Path) -> Option<Self> {
        let file = fs::metadata(musher_host::door::through(path)).ok()?;
        Some(Self {
            inode: file.ino(),
            changed: (file.ctime(), file.ctime_nsec()),
            size: file.len(),
        })
    }
}
