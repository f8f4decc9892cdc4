//! An overlay on a git directory, which takes one command's changes to it.
//!
//! While the command runs, its finished work is carried back and its view is refreshed in turn, so
//! that it and everybody else work on one repository.

mod carry;
mod swap;
mod withheld;

use std::{
    collections::HashMap,
    fs::{File, Metadata},
    io,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use musher_host::{Family, Overlay, Scratch, disk, task};
use serde::{Deserialize, Serialize};

use self::swap::Content;
pub(super) use self::withheld::{Marks, Withholding};
use super::{
    Git, Notes, Repository,
    role::{Place, Role},
};
use crate::{
    overlay::{self, Handled, is_opaque},
    tree::{self, Stamp, stamp},
};

const PREFIX: &str = "draft-";
/// How long a draft must be left alone before a removal is taken for finished work, and not for the
/// start of erasing the repository.
const REMOVAL_DELAY: Duration = Duration::from_secs(1);

pub(super) struct Draft {
    scratch: Scratch,
    origin: Origin,
    /// The index that the command started from, for when somebody else replaces it.
    index: Option<File>,
    /// What `HEAD` held when the command last saw the real one.
    head: Option<Vec<u8>>,
    carried: Handled,
    /// The real files as carrying back left them.
    written: HashMap<PathBuf, Stamp>,
}

/// What a later process needs to finish the work of one that was killed.
#[derive(Serialize, Deserialize)]
struct Origin {
    repository: Repository,
    /// When the command last saw all of the real repository.
    began: SystemTime,
    /// The tracked files that its index marks as none of git's business.
    #[serde(default)]
    withheld: Vec<PathBuf>,
    /// The lines that its `info/exclude` has for hidden paths.
    #[serde(default)]
    excluded: String,
}

/// What a draft holds at one moment.
enum State {
    Erased,
    /// A file is locked.
    Busy(Vec<Change>),
    Idle(Vec<Change>),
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
        let changes = match self.survey().await {
            State::Erased => {
                let note =
                    "The command erased .git. That was not applied: the repository is as it was.";
                notes.lines.extend(is_over.then(|| note.into()));
                return Ok(());
            }
            State::Busy(changes) | State::Idle(changes) if is_over => changes,
            // One look could find a ref, and miss the objects that were written just before it.
            State::Idle(changes) if self.has_only(&changes).await => changes,
            State::Busy(_) | State::Idle(_) => return Ok(()),
        };
        let refused = self.carry(git, &changes, notes).await?;
        for Change { path, place, found } in changes {
            self.carried.insert(path.clone(), found.as_ref(), &self.origin.repository.common);
            if place.role.is_replaced()
                && (refused.contains(&place.git_dir) || self.is_contested(&path))
            {
                self.carried.overtake(&path);
            }
        }
        Ok(())
    }

    /// Whether the running `command` has made changes, and is not in the middle of more.
    pub(super) async fn has_finished_work(&self, command: Family) -> bool {
        let State::Idle(changes) = self.survey().await else { return false };
        let removes = changes.iter().any(|it| it.found.is_none() && it.place.role != Role::State);
        let own = self.own();
        let is_at_work = move || {
            let is_recent = |(_, found): (_, Metadata)| {
                disk::changed_at(&found).elapsed().is_ok_and(|age| age < REMOVAL_DELAY)
            };
            command.includes("git") || removes && tree::walk(&own).any(is_recent)
        };
        !changes.is_empty() && !task::blocking(is_at_work).await
    }

    /// Lets the running command see what others have done, if all its own work has been carried back.
    /// `remount` refreshes the overlay.
    pub(super) async fn refresh(
        &mut self,
        withholding: &Withholding,
        git: &Git,
        remount: impl Future<Output = io::Result<()>>,
    ) {
        if !self.has_only(&[]).await {
            return;
        }
        let (began, repository) = (SystemTime::now(), &self.origin.repository);
        let (head, index) = (head_of(repository), File::open(repository.own.join("index")).ok());
        let (own, common) = (self.own(), self.common().to_owned());
        if self.carried.uncover(&own, &common) {
            _ = Box::pin(self.withhold(withholding, git)).await;
        }
        // Work that has begun meanwhile may build on what the command saw before.
        if remount.await.is_ok() && self.has_only(&[]).await {
            (self.origin.began, self.head, self.index) = (began, head, index);
        }
    }

    /// Whether `changes` are all that there is to carry back.
    async fn has_only(&self, changes: &[Change]) -> bool {
        let key = |change: &Change| (change.path.clone(), change.found.as_ref().map(stamp));
        matches!(self.survey().await, State::Idle(now) if now.iter().map(key).eq(changes.iter().map(key)))
    }

    async fn survey(&self) -> State {
        let (own, common) = (self.own(), self.common().to_owned());
        // No object is ever removed, and there may be very many.
        let survey = move || overlay::changes(&own, &common, |path| path.starts_with("objects"));
        let found = task::blocking(survey).await;
        if found.get(Path::new("HEAD")).is_some_and(Option::is_none) || self.is_emptied() {
            return State::Erased;
        }
        let is_lock = |path: &PathBuf| path.extension().is_some_and(|ending| ending == "lock");
        let is_busy = found.iter().any(|(path, found)| found.is_some() && is_lock(path));
        let changes = self.carried.rest_of(found).into_iter().map(|it| self.change(it)).collect();
        if is_busy { State::Busy(changes) } else { State::Idle(changes) }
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
