//! Finds the files that hold secrets, as they come and change.
//!
//! A workspace is listed once. After that a folder is listed again only when its time has changed,
//! and one look checks a bounded number of folders, so a call costs the same in any repository.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    fs::Metadata,
    path::{Path, PathBuf},
    time::Duration,
};

use musher_host::disk;
use musher_policy::{is_dependency_folder, is_tool_made};
use musher_protocol::path;

use super::settings::holds_secrets;
use crate::tree;

/// Folders checked, and entries of new folders listed, in a routine look.
const ROUTINE_FOLDERS: usize = 256;
const ROUTINE_ENTRIES: usize = 2_000;
/// Entries listed in any look.
const MAX_ENTRIES: usize = 500_000;
/// Folders known in one workspace or worktree.
const MAX_FOLDERS: usize = 100_000;
/// Files followed in one workspace or worktree, and outside them.
const MAX_FILES: usize = 1_000;
/// Worktrees followed. Another takes the place of one of them.
const MAX_TREES: usize = 64;
/// A file system's clock is coarse, so what changed this lately may change again unnoticed.
const UNSETTLED: Duration = Duration::from_secs(1);

/// Where people export their keys.
const START_UP_FILES: [&str; 6] =
    [".bash_profile", ".bashrc", ".profile", ".zprofile", ".zshenv", ".zshrc"];

/// How far to look for files that hold secrets.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    /// At those that are known, once the workspace has been listed to its end.
    Known,
    /// Also in the top folder, and in the next few others.
    Routine,
    /// In every folder.
    Thorough,
}

/// What tells that a file or folder has changed. `None` if it is missing or unsettled.
type Stamp = Option<tree::Stamp>;
type Files = BTreeMap<PathBuf, Stamp>;

pub(super) struct Finder {
    trees: HashMap<PathBuf, Tree>,
    /// Those that were named, wherever they are.
    named: Files,
}

#[derive(Default)]
struct Tree {
    /// Parents before children. Those from `listed` on have yet to be listed.
    folders: Vec<(PathBuf, Stamp)>,
    known: HashSet<PathBuf>,
    listed: usize,
    /// Where the next routine look goes on.
    turn: usize,
    was_listed_whole: bool,
    files: Files,
}

impl Finder {
    /// Follows those of Musher's `own` files that hold keys, `.env` in the folders `above`, and the
    /// shell's start-up files.
    pub(super) fn new<'a>(
        own: impl Iterator<Item = PathBuf>,
        above: impl Iterator<Item = &'a Path>,
    ) -> Self {
        let above = above.flat_map(|it| [".env", ".env.local", ".envrc"].map(|name| it.join(name)));
        let named = own.filter(|path| is_wanted(path)).chain(above);
        let home = std::env::home_dir();
        let named =
            named.chain(home.iter().flat_map(|home| START_UP_FILES.map(|name| home.join(name))));
        Self { trees: HashMap::new(), named: named.map(|path| (path, None)).collect() }
    }

    /// The files to read, because they are new or have changed. `folder` is an agent's workspace.
    pub(super) fn changed(
        &mut self,
        workspace: &Path,
        folder: &Path,
        effort: Effort,
        named: &[PathBuf],
    ) -> Vec<PathBuf> {
        let tree = self.tree(workspace, workspace);
        // A worktree is a copy, with no secrets of its own at first.
        if effort == Effort::Known && !tree.was_listed_whole {
            tree.list_new(MAX_ENTRIES);
            tree.was_listed_whole = true;
        }
        let mut changed = Vec::new();
        self.tree(folder, workspace).look(effort);
        for root in HashSet::from([workspace, folder]) {
            let files = &mut self.tree(root, workspace).files;
            changed.extend(restamp(files));
            files.retain(|path, stamp| stamp.is_some() || path.exists());
        }
        changed.sort_unstable();
        for path in named.iter().filter_map(|path| path.canonicalize().ok()) {
            follow(&mut self.named, path);
        }
        changed.extend(restamp(&mut self.named));
        changed
    }

    fn tree(&mut self, root: &Path, kept: &Path) -> &mut Tree {
        if self.trees.len() > MAX_TREES
            && !self.trees.contains_key(root)
            && let Some(other) = self.trees.keys().find(|other| *other != kept).cloned()
        {
            self.trees.remove(&other);
        }
        self.trees.entry(root.into()).or_insert_with(|| {
            let real = path::real(root);
            Tree { folders: vec![(real, None)], ..Tree::default() }
        })
    }
}

impl Tree {
    fn look(&mut self, effort: Effort) {
        let (folders, entries) = match effort {
            Effort::Known => return,
            Effort::Routine => (ROUTINE_FOLDERS, ROUTINE_ENTRIES),
            Effort::Thorough => (MAX_FOLDERS, MAX_ENTRIES),
        };
        let (listed, turn) = (self.listed, self.turn);
        let in_turn = (0..folders.min(listed)).map(|step| (turn + step) % listed);
        for index in (0..listed.min(1)).chain(in_turn.filter(|index| *index > 0)) {
            let (folder, old) = &self.folders[index];
            if old.is_none() || *old != stamp(folder) {
                self.list(index);
            }
        }
        self.turn = (turn + folders) % listed.max(1);
        self.list_new(entries);
    }

    fn list_new(&mut self, max_entries: usize) {
        let mut entries = 0;
        while entries < max_entries && self.listed < self.folders.len() {
            entries += 1 + self.list(self.listed);
            self.listed += 1;
        }
    }

    /// Gives the number of entries.
    fn list(&mut self, index: usize) -> usize {
        let (folder, old) = &mut self.folders[index];
        *old = stamp(folder);
        let entries = disk::entries(&*folder).take(MAX_ENTRIES);
        let (mut count, mut below) = (0, Vec::new());
        for entry in entries {
            let name = entry.file_name();
            count += 1;

            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                below
                    .extend((name != ".git" && !is_dependency_folder(&name)).then(|| entry.path()));
            } else if is_wanted(name.as_ref()) {
                follow(&mut self.files, entry.path());
            }
        }
        let is_marked = index > 0 && !below.is_empty() && is_tool_made(folder);
        for folder in below.into_iter().filter(|_| !is_marked) {
            if self.folders.len() < MAX_FOLDERS && self.known.insert(folder.clone()) {
                self.folders.push((folder, None));
            }
        }
        count
    }
}

pub(crate) fn is_wanted(path: &Path) -> bool {
    path.file_name().and_then(|name| name.to_str()).is_some_and(holds_secrets)
}

fn follow(files: &mut Files, path: PathBuf) {
    if files.len() < MAX_FILES {
        files.entry(path).or_default();
    }
}

/// Those of `files` that are plain files and may have changed since the last time.
fn restamp(files: &mut Files) -> Vec<PathBuf> {
    let changed = files.iter_mut().filter_map(|(path, old)| {
        let found = path.metadata().ok();
        let new = found.as_ref().and_then(stamp_of);
        let is_same = std::mem::replace(old, new).is_some_and(|before| new == Some(before));
        (!is_same && found?.is_file()).then(|| path.clone())
    });
    changed.collect()
}

fn stamp(path: &Path) -> Stamp {
    stamp_of(&path.metadata().ok()?)
}

fn stamp_of(found: &Metadata) -> Stamp {
    let is_unsettled = found.modified().ok()?.elapsed().is_ok_and(|age| age < UNSETTLED);
    (!is_unsettled).then(|| tree::stamp(found))
}
