//! Putting a merge's result on disk, wholly or not at all.
//!
//! New content is first written to a staging folder in the workspace, so that a full disk strikes
//! before anything has changed. After that come only renames, each of which can be taken back.

use std::{
    collections::HashSet,
    fs::{self, File, Metadata, Permissions},
    io::{self, Read},
    os::unix::fs::{MetadataExt, PermissionsExt, fchown, symlink},
    path::{Path, PathBuf},
};

use musher_host::{Place, disk, door, open};

use super::{
    journal::{Entry, Journal},
    moves,
};
use crate::{
    files::{Claim, copy_attributes},
    git::{Change, Kind},
    tree::{self, Stamp, about, stamp},
};

/// Files that are locked against other Musher processes during one merge. Each takes a descriptor.
const MAX_LOCKED_FILES: usize = 128;

pub(super) struct Plan {
    /// The top of the parent's checkout.
    pub(super) root: PathBuf,
    pub(super) workspace: PathBuf,
    /// The top of the child's, whose files show what git does not record of them.
    pub(super) child: PathBuf,
    /// Where the note is kept from which a merge is taken back after a crash.
    pub(super) journals: PathBuf,
    pub(super) changes: Vec<Change>,
    /// Folders with the changed files as they should be now, and as they are to become.
    pub(super) old: PathBuf,
    pub(super) new: PathBuf,
}

/// One change, ready to be made.
struct Step {
    entry: Entry,
    /// What is there now.
    found: Option<Stamp>,
    _lock: Option<File>,
}

impl Plan {
    /// Fails if a folder is to become a file, and would not be empty by then.
    pub(super) fn refuse_obstacles(&self) -> Result<(), String> {
        let (removed, written): (Vec<_>, Vec<_>) =
            self.changes.iter().partition(|it| it.new.is_none());
        let emptied = HashSet::<_>::from_iter(removed.iter().flat_map(|it| it.path.ancestors()));
        for Change { path, .. } in written {
            if open::directory(&self.root.join(path)).is_err() {
                continue;
            }
            let folder = door::through(&self.root.join(path)).into_owned();
            let inside = tree::walk(&folder).map(|(inner, _)| path.join(inner));
            let left = disk::outermost(inside.filter(|it| !emptied.contains(&**it)));
            if !left.is_empty() {
                let names = tree::list(&Vec::from_iter(left.iter().map(|it| it.to_string_lossy())));
                return Err(format!(
                    "{} is to become a file or link, but holds what git does not: {names}. Move or \
                     remove that, and merge again.",
                    path.display()
                ));
            }
        }
        Ok(())
    }

    /// Gives the files that differ from [`Plan::old`] or are being changed. If there are any, nothing
    /// was touched. An error says in what state the files are.
    pub(super) fn carry_out(&self) -> Result<Vec<PathBuf>, String> {
        if self.changes.is_empty() {
            return Ok(Vec::new());
        }
        let untouched = |cause| format!("{cause}. Nothing was applied.");
        let journal = Journal::begin(&self.journals, &self.workspace);
        let journal = journal.map_err(about(&self.workspace)).map_err(untouched)?;

        let paths: Vec<_> =
            self.changes.iter().map(|change| self.root.join(&change.path)).collect();
        let origins = moves::origins(&self.changes);
        let (mut claims, mut steps, mut stale) = (Vec::new(), Vec::new(), Vec::new());
        for (at, (change, path)) in self.changes.iter().zip(&paths).enumerate() {
            let Ok(claim) = Claim::reserve(path) else {
                stale.push(change.path.clone());
                continue;
            };
            claims.push(claim);
            let draft = journal.staging.join(at.to_string());
            let origin = origins.get(&*change.path).copied();
            let step = self.prepare(change, origin, &draft, at < MAX_LOCKED_FILES);
            match step.map_err(about(path)).map_err(untouched)? {
                Some(step) => steps.push((change, path, step)),
                None => stale.push(change.path.clone()),
            }
        }
        // An editor takes no lock, and may have saved while the other files were prepared.
        let changed =
            steps.iter().filter(|(_, path, it)| it.found != file_at(path).as_ref().map(stamp));
        stale.extend(changed.map(|(change, ..)| change.path.clone()));
        if stale.is_empty() {
            // Deletions go first, as they may free a name.
            steps.sort_by_key(|(change, ..)| change.new.is_some());
            journal.carry_out(&Vec::from_iter(steps.iter().map(|(.., step)| &step.entry)))?;
        }
        Ok(stale)
    }

    /// Checks the file that is to change, and writes its successor to `draft`. `None` if it is stale.
    /// `origin` is the removal of its old name, if it has moved.
    fn prepare(
        &self,
        change: &Change,
        origin: Option<&Change>,
        draft: &Path,
        should_lock: bool,
    ) -> io::Result<Option<Step>> {
        let (path, earlier) = (&self.root.join(&change.path), origin.unwrap_or(change));
        let (found, earlier_path) = (file_at(path), self.root.join(&earlier.path));
        let (old, new) = (self.old.join(&change.path), self.new.join(&change.path));
        let (childs, mut lock) = (self.child.join(&change.path), None);
        match (&found, &change.old) {
            (None, None) => {}
            (Some(found), Some(_))
                if found.is_symlink() && fs::read_link(&old).ok() == Some(fs::read_link(path)?) => {
            }
            (Some(found), Some(_)) if found.is_file() && !old.is_symlink() => {
                let (mut file, mut bytes) = (open::for_reading(path)?, Vec::new());
                if matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock)) {
                    return Ok(None);
                }
                file.read_to_end(&mut bytes)?;
                if bytes != fs::read(&old)? {
                    return Ok(None);
                }
                lock = should_lock.then_some(file);
            }
            _ => return Ok(None),
        }

        if new.is_symlink() && change.new.is_some() {
            symlink(fs::read_link(&new)?, door::through(draft))?;
        } else if let Some(blob) = &change.new {
            let draft = &*door::through(draft);
            fs::copy(&new, draft)?;
            if let Some(found) = file_at(&earlier_path).filter(Metadata::is_file) {
                let is_same_kind = earlier.old.as_ref().is_some_and(|old| old.kind == blob.kind);
                // Not every file system has them, and not every user may set them all.
                let _ = copy_attributes(&open::for_reading(&earlier_path)?, &File::open(draft)?);
                inherit(&File::open(draft)?, &found, (!is_same_kind).then_some(blob.kind))?;
            }
            if let Some(childs) = file_at(&childs).filter(Metadata::is_file) {
                // What the child has kept from others, beyond the umask, stays so.
                let withheld = new.metadata()?.mode() & !childs.mode() & 0o077;
                fs::set_permissions(
                    draft,
                    Permissions::from_mode(draft.metadata()?.mode() & !withheld),
                )?;
            }
        }
        let backup =
            draft.with_extension(format!("old.{}", path.extension().unwrap_or_default().display()));
        let entry = Entry::new(&self.workspace, path, &backup, change.new.as_ref().map(|_| draft));
        let entry = match origin {
            Some(_) => entry.with_folders_like(&self.workspace, &earlier_path),
            None => entry.with_folders_like(&self.child, &childs),
        };
        Ok(Some(Step { entry, found: found.as_ref().map(stamp), _lock: lock }))
    }
}

/// What is at `path`, unless that is a folder or is reached through a link.
fn file_at(path: &Path) -> Option<Metadata> {
    Place::find(path).and_then(|_| door::inspect(path)).ok().filter(|found| !found.is_dir())
}

/// Gives `draft` the owner and permissions of the file that it replaces, apart from a `new_kind`.
fn inherit(draft: &File, old: &Metadata, new_kind: Option<Kind>) -> io::Result<()> {
    // Only root may give a file away.
    let _ = fchown(draft, Some(old.uid()), Some(old.gid()));
    let mode = old.mode() & 0o777;
    let mode = match new_kind {
        None => mode,
        Some(Kind::Executable) => mode | (mode & 0o444) >> 2,
        Some(Kind::File | Kind::Link | Kind::Submodule) => mode & 0o666,
    };
    draft.set_permissions(Permissions::from_mode(mode))?;
    // Otherwise a power cut could leave the name with neither the old content nor the new.
    draft.sync_data()
}
