//! Listing parts of a workspace, without reading any file.

use std::{
    collections::VecDeque,
    fs::{self, FileType, Metadata},
    path::{Path, PathBuf},
    time::Duration,
};

use crate::watch::Watcher;

/// How long one snapshot may list files, and then read them. It does without the rest.
pub const MAX_TIME: Duration = Duration::from_secs(20);
/// Files and folders in one listing. The folders that are left by then are left out.
pub(crate) const MAX_ENTRIES: usize = 1_000_000;

/// Which parts of a workspace a listing is to hold.
pub(crate) trait Selection {
    /// What to do about a folder, other than the workspace itself.
    fn way_into(&mut self, folder: &Path) -> Way;

    /// Whether the listing has an entry for `path`.
    fn includes(&self, path: &Path, kind: FileType) -> bool;
}

/// From the most wanted to the least. What a folder holds is wanted no more than the folder.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Way {
    Enter,
    /// After all the others.
    Later,
    /// Likewise, unless that would mean listing it each time.
    IfWatched,
    LeaveOut,
}

pub(crate) struct Entry {
    /// From the workspace.
    pub(crate) path: PathBuf,
    /// `None` if it was not looked into.
    pub(crate) metadata: Option<Metadata>,
    /// The way into its folder.
    pub(crate) way: Way,
}

pub(crate) struct Scan<'a> {
    pub(crate) workspace: &'a Path,
    /// Paths from the workspace that are never looked at.
    pub(crate) excluded: &'a [PathBuf],
    pub(crate) watcher: &'a mut Watcher,
    pub(crate) selection: &'a mut dyn Selection,
    pub(crate) is_over: &'a dyn Fn() -> bool,
}

/// What has been found, and the folders that are still to be listed now and later.
#[derive(Default)]
struct Progress {
    entries: Vec<Entry>,
    folders: [VecDeque<(PathBuf, FileType, Way)>; 2],
}

impl Scan<'_> {
    /// Lists `tops` and what they hold, shallow before deep, and watches each folder that it enters.
    pub(crate) fn list(mut self, tops: &[PathBuf]) -> Vec<Entry> {
        let mut progress = Progress::default();
        for top in tops {
            if let Ok(metadata) = self.workspace.join(top).symlink_metadata() {
                let kind = metadata.file_type();
                self.meet(top.clone(), kind, || Some(metadata), Way::Enter, &mut progress);
            } else if top.as_os_str().is_empty() {
                // Nothing will report that the workspace is back.
                self.watcher.mark(top);
            }
        }
        while let Some((folder, kind, way)) =
            progress.folders.iter_mut().find_map(VecDeque::pop_front)
        {
            let is_top = folder.as_os_str().is_empty();
            let has_room = is_top || progress.entries.len() < MAX_ENTRIES && !(self.is_over)();
            let Some(names) = has_room.then(|| self.enter(&folder, way)).flatten() else {
                progress.entries.push(Entry { path: folder, metadata: None, way });
                continue;
            };
            for name in names.flatten().take(MAX_ENTRIES) {
                if let Ok(kind) = name.file_type() {
                    // This spares the system the walk from the root to each file.
                    let look = || name.metadata().ok();
                    self.meet(folder.join(name.file_name()), kind, look, way, &mut progress);
                }
            }
            let whole = self.workspace.join(&folder);
            let look = || whole.symlink_metadata().ok();
            progress
                .entries
                .extend((!is_top).then(|| self.entry(folder, kind, look, way)).flatten());
        }
        progress.entries
    }

    fn enter(&mut self, folder: &Path, way: Way) -> Option<fs::ReadDir> {
        let is_watched = self.watcher.watch(folder);
        if !is_watched && way == Way::IfWatched {
            return None;
        }
        let names = fs::read_dir(self.workspace.join(folder)).ok()?;
        if !is_watched {
            self.watcher.mark(folder);
        }
        Some(names)
    }

    fn meet(
        &mut self,
        path: PathBuf,
        kind: FileType,
        look: impl FnOnce() -> Option<Metadata>,
        above: Way,
        progress: &mut Progress,
    ) {
        let way = match kind.is_dir() {
            _ if self.excluded.contains(&path) => Way::LeaveOut,
            true if path.as_os_str().is_empty() => Way::Enter,
            true => above.max(self.selection.way_into(&path)),
            false => return progress.entries.extend(self.entry(path, kind, look, above)),
        };
        match way {
            Way::LeaveOut => progress.entries.push(Entry { path, metadata: None, way }),
            _ => progress.folders[usize::from(way > Way::Enter)].push_back((path, kind, way)),
        }
    }

    fn entry(
        &self,
        path: PathBuf,
        kind: FileType,
        look: impl FnOnce() -> Option<Metadata>,
        way: Way,
    ) -> Option<Entry> {
        self.selection.includes(&path, kind).then_some(())?;
        Some(Entry { path, metadata: Some(look()?), way })
    }
}
