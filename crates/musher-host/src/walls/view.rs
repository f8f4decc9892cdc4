//! Where a program finds files other than the host has there.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::raw_path;

/// Folders that a program sees merged into one, and can change without changing them.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Overlay {
    /// Where the merged folder appears. It must exist.
    #[serde(with = "raw_path")]
    pub place: PathBuf,
    /// The folders that are only read, topmost first.
    #[serde(with = "raw_path::list")]
    pub lower: Vec<PathBuf>,
    /// A folder of its own, in which [`Overlay::changes_in`] holds what was changed.
    #[serde(with = "raw_path")]
    pub store: PathBuf,
}

impl Overlay {
    /// The folder in `store` with each file that was written. A character device there stands for
    /// one that was removed.
    pub fn changes_in(store: &Path) -> PathBuf {
        store.join("changes")
    }

    pub(crate) fn work_in(store: &Path) -> PathBuf {
        store.join("overlay-work")
    }
}

/// An overlay that keeps its changes in the folder that it covers.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cover(pub Overlay);

impl Cover {
    /// The entry that stays as it is, so that it can be changed from outside.
    pub const SPARED: &str = ".git";
}

/// A folder that also appears in the place of another.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bind {
    /// The folder.
    #[serde(with = "raw_path")]
    pub from: PathBuf,
    /// Where it appears. It must exist.
    #[serde(with = "raw_path")]
    pub to: PathBuf,
}

/// One program's mounts, in the order in which they are made. All paths are free of links.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct View {
    /// These can be written.
    pub overlays: Vec<Overlay>,
    /// These can be written too.
    pub writable: Vec<Bind>,
    /// These cannot.
    pub read_only: Vec<Bind>,
    /// Made after a sandbox's restrictions, so that those on its source hold in both places.
    pub mirror: Option<Bind>,
}

impl View {
    /// The places that the mounts make writable.
    pub(crate) fn writable_places(&self) -> impl Iterator<Item = &PathBuf> {
        let overlaid = self.overlays.iter().map(|overlay| &overlay.place);
        overlaid.chain(self.writable.iter().map(|bind| &bind.to))
    }

    /// `path` as it appears in the mirror, if it does.
    pub fn mirrored(&self, path: &Path) -> Option<PathBuf> {
        let Bind { from, to } = self.mirror.as_ref()?;
        Some(to.join(path.strip_prefix(from).ok()?).components().collect())
    }
}
