//! Finds the repository of a workspace, without running git for every command.

use std::path::{Path, PathBuf};

use musher_policy::read_settings;
use serde::{Deserialize, Serialize};

/// The repository that a workspace is in. Its paths are free of links.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Repository {
    /// The top of the working tree.
    pub(crate) root: PathBuf,
    /// The git directory with `HEAD` and the index.
    pub(crate) own: PathBuf,
    /// The one with the refs and settings. Only for a linked worktree is it another.
    pub(crate) common: PathBuf,
}

impl Repository {
    pub(crate) fn around(workspace: &Path) -> Option<Self> {
        workspace.ancestors().find_map(Self::at)
    }

    /// The repository whose working tree has `root` as its top.
    pub(crate) fn at(root: &Path) -> Option<Self> {
        let own = match read_settings(&root.join(".git")).strip_prefix("gitdir:") {
            Some(target) => root.join(target.trim()),
            None => root.join(".git"),
        };
        let own = own.canonicalize().ok().filter(|own| own.join("HEAD").exists())?;
        let common = own.join(read_settings(&own.join("commondir")).trim()).canonicalize().ok()?;
        Some(Self { root: root.canonicalize().ok()?, own, common })
    }

    /// Whether its git directory is simply the folder `.git`, and so can be no other project's.
    pub(crate) fn is_plain(&self) -> bool {
        self.common == self.root.join(".git") && self.own == self.common
    }

    /// The `.git` files that say where its git directory, or a submodule's, is.
    pub(crate) fn pointers(&self) -> Vec<PathBuf> {
        let modules = read_settings(&self.root.join(".gitmodules"));
        let paths = modules.lines().filter_map(|line| line.split_once('='));
        let paths = paths.filter(|(key, _)| key.trim() == "path");
        let tops = paths.map(|(_, path)| self.root.join(path.trim().trim_matches('"')));
        let pointers = tops.chain([self.root.clone()]).map(|top| top.join(".git"));
        pointers.filter(|pointer| pointer.is_file() || pointer.is_symlink()).collect()
    }
}
