//! Whether a workspace has installed packages, whose files may be hard links to a shared store.

use std::{
    path::{Path, PathBuf},
    sync::OnceLock,
};

use musher_policy::is_dependency_folder;
use walkdir::{DirEntry, WalkDir};

/// What a directory holds if packages are installed in it, or may be anywhere below it.
const SIGNS: [&str; 7] = [
    "node_modules",
    "package.json",
    ".tox",
    ".venv",
    "pyproject.toml",
    "pyvenv.cfg",
    "requirements.txt",
];
/// How far below the top, and in how many directories, a session looks for them.
const MAX_DEPTH: usize = 3;
const MAX_FOLDERS: usize = 2000;

#[derive(Default)]
pub(super) struct Packages {
    are_below_top: OnceLock<bool>,
}

impl Packages {
    /// The top of `workspace` is checked each time, and the rest once. It blocks.
    pub(super) fn are_in(&self, workspace: &Path) -> bool {
        let has_sign = |folder: &Path| SIGNS.iter().any(|name| folder.join(name).exists());
        let search = || folders_in(workspace).any(|it| has_sign(&it));
        has_sign(workspace) || *self.are_below_top.get_or_init(search)
    }
}

/// The directories of `workspace` in which packages are looked for.
pub(super) fn folders_in(workspace: &Path) -> impl Iterator<Item = PathBuf> {
    let is_source = |entry: &DirEntry| {
        let name = entry.file_name();
        entry.depth() == 0
            || entry.file_type().is_dir() && name != ".git" && !is_dependency_folder(name)
    };
    let folders = WalkDir::new(workspace).max_depth(MAX_DEPTH).into_iter().filter_entry(is_source);
    folders.flatten().take(MAX_FOLDERS).map(DirEntry::into_path)
}
