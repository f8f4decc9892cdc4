//! An overlay on a git directory, which takes one command's changes to it.

mod carry;
mod swap;
mod withheld;

use std::{
    collections::HashMap,
    fs::{File, Metadata},
    io,
    path::{Path, PathBuf},
    time::SystemTime,
};

use musher_host::{Overlay, Scratch, task};
use serde::{Deserialize, Serialize};

use self::swap::Content;
use super::{Git, Notes, Repository, role::Place};
use crate::{
    overlay::{self, is_opaque},
    tree::{Stamp, stamp},
};

const PREFIX: &str = "draft-";

pub(super) struct Draft {
    scratch: Scratch,
    origin: Origin,
    /// The index that the command started from, for when somebody else replaces it.
    index: Option<File>,
    /// What `HEAD` held when the command began.
    head: Option<Vec<u8>>,
    /// The command's files as they were when they were last carried back, or `None` if removed.
    carried: HashMap<PathBuf, Option<Stamp>>,
    /// The real files as that left them.
    written: HashMap<PathBuf, Stamp>,
}

/// What a later process needs to finish the work of one that was killed.
#[derive(Serialize, Deserialize)]
struct Origin {
    repository: Repository,
    began: SystemTime,
    /// The tracked files that its index marks as none of git's business.
    #[serde(default)]
    withheld: Vec<PathBuf>,
    /// The lines that its `info/exclude` has for hidden paths.
    #[serde(default)]
    excluded: String,
}

/// A file that the command wrote or removed, by its path in the common git directory.
struct Change {
    path: PathBuf,
    place: Place,
    /// `None` if it was removed.
    found: Option<Metadata>,
}

impl Draft {
    pub(super) fn begin(home: &Path, repository: Repository) -> io::Result<Self> {
        let scratch = Scratch::new_in(home, PREFIX)?;
        let (withheld, excluded) = Default::default();
        let origin = Origin { began: SystemTime::now(), repository, withheld, excluded };
        scratch.write_note(&origin)?;
        let index = File::open(origin.repository.own.join("index")).ok();
        let (head, (carried, written)) = (head_of(&origin.repository), Default::default());
        Ok(Self { scratch, origin, index, head, carried, written })
    }

    /// The drafts that nobody will finish.
    pub(super) fn abandoned_in(home: &Path) -> Vec<Self> {
        let adopt = |scratch: Scratch| {
            let Some(origin) = scratch.note().filter(|it: &Origin| it.repository.common.exists())
            else {
                scratch.remove();
                return None;
            };
            let (carried, written) = Default::default();
            Some(Self { scratch, origin, index: None, head: None, carried, written })
        };
        Scratch::abandoned_in(home, PREFIX).filter_map(adopt).collect()
    }

    pub(super) fn overlay(&self) -> Overlay {
        let common = self.common().to_owned();
        Overlay { lower: vec![common.clone()], place: common, store: self.scratch.path().into() }
    }

    /// Carries back what has changed since the last time. Unless the command `is_over`, that waits
    /// for a moment in which git is not at work. A draft that fails stays, to be tried again.
    pub(super) async fn settle(
        &mut self,
        git: &Git,
        is_over: bool,
        notes: &mut Notes,
    ) -> Result<(), String> {
        let (own, common) = (self.own(), self.common().to_owned());
        // No object is ever removed, and there may be very many.
        let survey = move || overlay::changes(&own, &common, |path| path.starts_with("objects"));
        let found = task::blocking(survey).await;
        let is_lock = |path: &PathBuf| path.extension().is_some_and(|ending| ending == "lock");
        let is_busy = found.iter().any(|(path, found)| found.is_some() && is_lock(path));
        if found.get(Path::new("HEAD")).is_some_and(Option::is_none) || self.is_emptied() {
            let note =
                "The command erased .git. That was not applied: the repository is as it was.";
            notes.lines.extend(is_over.then(|| note.into()));
        } else if is_over || !is_busy {
            let changes = overlay::since(found, &self.carried).into_iter();
            let changes: Vec<_> = changes.map(|it| self.change(it)).collect();
            self.carry(git, &changes, notes).await?;
            self.carried
                .extend(changes.into_iter().map(|it| (it.path, it.found.as_ref().map(stamp))));
        }
        Ok(())
    }

    /// The branch that the command takes for the current one, as a path in the git directory.
    fn branch(&self) -> Option<PathBuf> {
        let drafted = self.own().join(self.origin.repository.own.strip_prefix(self.common()).ok()?);
        let head = Content::at(&drafted.join("HEAD")).map(|it| it.bytes).or(self.head.clone())?;
        Some(super::path(head.strip_prefix(b"ref: ")?.trim_ascii()))
    }

    /// That branch, if somebody else has since switched to another.
    fn abandoned_branch(&self) -> Option<PathBuf> {
        let (repository, branch) = (&self.origin.repository, self.branch()?);
        let head = repository.own.strip_prefix(self.common()).ok()?.join("HEAD");
        let now = head_of(repository).filter(|_| self.is_contested(&head))?;
        let is_same =
            now.strip_prefix(b"ref: ").is_some_and(|it| super::path(it.trim_ascii()) == branch);
        (!is_same).then_some(branch)
    }

    /// Whether somebody else has committed or switched branches, which the command may not see.
    pub(super) fn is_outdated(&self) -> bool {
        self.abandoned_branch().is_some() || self.branch().is_some_and(|it| self.is_contested(&it))
    }

    /// Marks a settled draft as finished, and gives the folder that is left to remove.
    pub(super) fn finish(self) -> Scratch {
        self.scratch.remove_note();
        self.scratch
    }

    fn change(&self, (path, found): (PathBuf, Option<Metadata>)) -> Change {
        let is_git_dir = |folder: &Path| {
            let has_head = |top: &Path| top.join(folder).join("HEAD").is_file();
            has_head(self.common()) || has_head(&self.own())
        };
        Change { place: Place::of(&path, &self.origin.repository, is_git_dir), path, found }
    }

    fn is_emptied(&self) -> bool {
        ["objects", "refs"].map(|name| self.own().join(name)).iter().any(|path| {
            path.symlink_metadata().is_ok_and(|found| !found.is_dir() || is_opaque(path))
        })
    }

    fn common(&self) -> &Path {
        &self.origin.repository.common
    }

    /// The folder with the command's own files.
    fn own(&self) -> PathBuf {
        Overlay::changes_in(self.scratch.path())
    }
}

fn head_of(repository: &Repository) -> Option<Vec<u8>> {
    Content::at(&repository.own.join("HEAD")).map(|it| it.bytes)
}
