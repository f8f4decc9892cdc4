//! What a baseline holds: the protected paths, and what tells git in a nested repository what to run.

use std::{
    collections::HashSet,
    fs::{self, FileType, Permissions},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use crate::{
    nested,
    scan::{Selection, Way},
};

/// The names whose coming or going can make a folder a git directory, or end its being one.
pub const GIT_DIR_SIGNS: [&str; 3] = ["HEAD", "objects", "commondir"];

/// Says what is protected. Paths are from the workspace, and lie in no `.git`.
pub trait Protection: Send + Sync {
    /// Whether `path` is, or lies in, a protected path.
    fn covers(&self, path: &Path) -> bool;

    /// Whether a protected path may lie in `path`, so that a link there would redirect it.
    fn leads_on(&self, path: &Path) -> bool;

    /// Whether `folder` holds what a package manager or a build put there.
    fn is_dependency(&self, folder: &Path) -> bool;
}

/// What a path is to a git directory.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum GitPart {
    /// Its `HEAD`, which is in the baseline for as long as it is a git directory.
    Head,
    /// Its `config` or `config.worktree`.
    Config,
    /// Its `commondir`, which names another.
    Commondir,
    /// A hook, or a link in the place of `hooks`.
    Hook,
    /// A `.git` that is a file or a link, and so names a git directory elsewhere.
    Pointer,
}

pub(crate) fn is_git_dir(folder: &Path) -> bool {
    let holds = |name| folder.join(name).symlink_metadata().is_ok();
    holds("HEAD") && (holds("objects") || holds("commondir"))
}

/// The folder that may have become a git directory, or stopped being one, by a change to `path`.
pub(crate) fn possible_git_dir(path: &Path) -> Option<&Path> {
    path.parent().filter(|_| GIT_DIR_SIGNS.iter().any(|name| path.ends_with(name)))
}

/// What `path` is to its folder, should that be a git directory.
fn part_by_name(path: &Path) -> Option<GitPart> {
    Some(match path.file_name()?.to_ascii_lowercase().to_str()? {
        ".git" => GitPart::Pointer,
        "head" => GitPart::Head,
        "config" | "config.worktree" => GitPart::Config,
        "commondir" => GitPart::Commondir,
        "hooks" => GitPart::Hook,
        _ => return None,
    })
}

fn hooks_around(path: &Path) -> Option<&Path> {
    path.parent().filter(|it| it.file_name().is_some_and(|it| it.eq_ignore_ascii_case("hooks")))
}

pub(crate) struct Protected<'a> {
    pub(crate) workspace: &'a Path,
    pub(crate) protection: &'a dyn Protection,
    /// The folders that have once been left out. Nothing is known of what they held.
    pub(crate) unseen: &'a HashSet<PathBuf>,
    /// Whether to open up a folder that cannot be listed, as a command may have made it so.
    pub(crate) is_forceful: bool,
}

impl Protected<'_> {
    /// For a path that is in the baseline, and no folder.
    pub(crate) fn part(&self, path: &Path) -> Option<GitPart> {
        match part_by_name(path) {
            _ if self.is_covered(path) => None,
            // By now, the git directory of one that has gone may have gone too.
            None => hooks_around(path).map(|_| GitPart::Hook),
            _ if self.is_hook(path) => Some(GitPart::Hook),
            part => part,
        }
    }

    fn is_hook(&self, path: &Path) -> bool {
        path.extension().is_none_or(|it| it != "sample")
            && hooks_around(path).is_some_and(|hooks| self.is_in_git_dir(hooks))
    }

    fn is_in_git_dir(&self, path: &Path) -> bool {
        path.parent().is_some_and(|folder| is_git_dir(&self.workspace.join(folder)))
    }

    fn is_covered(&self, path: &Path) -> bool {
        nested::git_dir_of(path).is_none() && self.protection.covers(path)
    }
}

impl Selection for Protected<'_> {
    fn way_into(&mut self, folder: &Path) -> Way {
        if self.unseen.contains(folder) {
            return Way::LeaveOut;
        }
        let whole = self.workspace.join(folder);
        if self.is_forceful
            && let Ok(mode) = whole.symlink_metadata().map(|it| it.permissions().mode())
            && mode & 0o500 != 0o500
        {
            _ = fs::set_permissions(&whole, Permissions::from_mode(mode | 0o500));
        }
        if self.protection.is_dependency(folder) { Way::IfWatched } else { Way::Enter }
    }

    fn includes(&self, path: &Path, kind: FileType) -> bool {
        let is_gits = |part| part == GitPart::Pointer || self.is_in_git_dir(path);
        self.is_covered(path)
            || !kind.is_dir() && (self.is_hook(path) || part_by_name(path).is_some_and(is_gits))
            || kind.is_symlink() && self.protection.leads_on(path)
    }
}
