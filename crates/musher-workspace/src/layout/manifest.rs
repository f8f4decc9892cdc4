//! The record of the files that a worktree got from outside git.

use std::{collections::BTreeMap, fs::Metadata, os::unix::fs::MetadataExt};

use serde::{Deserialize, Serialize};

/// A file's size, time and whether it is executable, which its copy shares.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Version(u64, i64, i64, bool);

impl Version {
    pub(crate) fn of(found: &Metadata) -> Self {
        Self(found.len(), found.mtime(), found.mtime_nsec(), found.mode() & 0o100 != 0)
    }

    /// The same file when it had this size, and this time in seconds and nanoseconds.
    pub(crate) fn with(self, size_bytes: u64, [seconds, nanos]: [i64; 2]) -> Self {
        Self(size_bytes, seconds, nanos, self.3)
    }
}

/// The extra files that a worktree began with, by their paths from its top.
pub(crate) type Manifest = BTreeMap<String, Version>;
