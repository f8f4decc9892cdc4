//! The conflicts that an agent was handed, and whether it has resolved them.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use musher_host::open;

use super::checkout::Checkout;
use crate::layout::manifest::Version;

/// Git takes a larger file for binary, and puts no markers in it.
pub(super) const MAX_MERGED_BYTES: u64 = 1 << 30;
/// What the two sides are called in conflict markers.
pub(super) const SIDES: [&str; 2] = ["parent", "sub-agent"];

impl Checkout {
    /// Notes that `paths` are in conflict as they now stand.
    pub(super) fn note_conflicts(&mut self, paths: &BTreeSet<PathBuf>) {
        let storable = paths.iter().filter(|path| path.to_str().is_some()).cloned();
        let (marked, others): (_, Vec<_>) = storable.partition(|it| self.has_markers(it));
        let with_version = |path: PathBuf| self.version(&path).map(|version| (path, version));
        self.note.unmarked = others.into_iter().filter_map(with_version).collect();
        self.note.marked = marked;
    }

    /// The files that still have their markers, or that could have none and were never touched.
    pub(super) fn unresolved(&self) -> BTreeSet<PathBuf> {
        let marked = self.note.marked.iter().filter(|path| self.has_markers(path));
        let untouched =
            self.note.unmarked.iter().filter(|(path, then)| self.version(path) == Some(**then));
        marked.chain(untouched.map(|(path, _)| path)).cloned().collect()
    }

    fn has_markers(&self, path: &Path) -> bool {
        let markers = [format!("<<<<<<< {}", SIDES[0]), format!(">>>>>>> {}", SIDES[1])];
        let is_marker = |line: &[u8]| markers.iter().any(|it| line.starts_with(it.as_bytes()));
        open::read(&self.root.join(path), MAX_MERGED_BYTES)
            .is_ok_and(|text| text.split(|&byte| byte == b'\n').any(is_marker))
    }

    fn version(&self, path: &Path) -> Option<Version> {
        let found = self.root.join(path).symlink_metadata().ok()?;
        found.is_file().then(|| Version::of(&found))
    }
}
