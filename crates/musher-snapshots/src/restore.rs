//! Carrying out a plan. Whatever it replaces or deletes is saved first.

use std::{
    fs::{self, File, Permissions},
    io,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
};

use musher_host::{Place, disk, drafts};
use musher_protocol::path::real;
use rustix::fs::{Mode, OFlags, openat};

use crate::{Error, Plan, Recorder, item::Item, plan::Step, shelf::Shelf};

impl Plan {
    /// Restores the files that are not kept. Gives the folder with copies of those that made way.
    ///
    /// After [`Error::Partial`] a new plan holds what is left to do. After any other error nothing
    /// has changed.
    pub fn restore(&self) -> Result<Option<PathBuf>, Error> {
        let steps: Vec<_> = self.steps.iter().filter(|step| !step.is_kept).collect();
        for step in &steps {
            step.target
                .and_then(Item::digest)
                .map(|it| self.shelf.content(&step.path, it))
                .transpose()?;
        }
        let workspace = &self.snapshots.workspace;
        let saved_in = unused_folder(&self.snapshots.session_dir());
        let mut has_saved = false;
        for step in &steps {
            let saved = save(workspace, &step.path, &saved_in);
            has_saved |= saved.map_err(Error::at(&step.path))?;
        }

        let top = real(workspace);
        let folders = steps.iter().filter_map(|step| Some(top.join(step.path.parent()?)));
        // An undo is worth more than the removal of a draft after a crash.
        let _announced = drafts::announce(&self.snapshots.home, folders);
        let cleared =
            steps.iter().rev().map(|it| clear(workspace, &it.path, it.present, it.target));
        let mut errors: Vec<_> = cleared.filter_map(Result::err).collect();
        errors.extend(steps.iter().filter_map(|Step { path, target, .. }| {
            let target = (*target)?;
            // If it matters that a folder is missing, a file in it says so.
            put(&self.shelf, workspace, path, target).err().filter(|_| !target.is_folder())
        }));
        let count = errors.len();
        match errors.into_iter().next() {
            Some(first) => Err(Error::Partial { count, first: first.into(), saved_in }),
            None => Ok(has_saved.then_some(saved_in)),
        }
    }
}

/// The first of `all/1`, `all/2` and so on that does not exist.
pub(crate) fn unused_folder(all: &Path) -> PathBuf {
    let numbered = |number: u64| all.join(number.to_string());
    numbered((1..u64::MAX).find(|&number| !numbered(number).exists()).unwrap_or_default())
}

/// Copies the file or link that is at `path` now, and tells whether there is one.
pub(crate) fn save(workspace: &Path, path: &Path, saved_in: &Path) -> io::Result<bool> {
    let present = Item::present(workspace, path).map(|(item, _)| item);
    if matches!(present, None | Some(Item::Folder { .. } | Item::Ignored)) {
        return Ok(false);
    }
    let (from, to) = (workspace.join(path), saved_in.join(path));
    disk::create_private(to.parent().unwrap_or(saved_in))?;
    match present {
        Some(Item::Link(_)) => symlink(fs::read_link(from)?, to)?,
        Some(Item::Pack { .. }) if fs::hard_link(&from, &to).is_ok() => {}
        _ => _ = fs::copy(from, to)?,
    }
    Ok(true)
}

/// Removes the `present` item if `target` cannot be renamed over it. A folder stays if anything is
/// left in it.
pub(crate) fn clear(
    workspace: &Path,
    path: &Path,
    present: Option<Item>,
    target: Option<Item>,
) -> Result<(), Error> {
    let remove = |how| change(Place::find(&real(workspace).join(path)), how);
    match present {
        Some(Item::Folder { .. }) => _ = remove(Place::remove_folder as fn(&Place) -> _),
        Some(_) if target.is_none_or(Item::is_folder) => {
            disk::unless_gone(remove(Place::remove_file)).map_err(Error::at(path))?
        }
        _ => {}
    }
    Ok(())
}

/// Makes `path` hold `item`.
pub(crate) fn put(shelf: &Shelf, workspace: &Path, path: &Path, item: Item) -> Result<(), Error> {
    let content = item.digest().map(|it| shelf.content(path, it)).transpose()?.unwrap_or_default();
    let fill = |draft: &Place, source: &mut dyn io::Read, mode| {
        let mut file = draft.create_file(0o400)?;
        io::copy(source, &mut file)?;
        file.set_permissions(Permissions::from_mode(mode))
    };
    let write = |place: &Place, draft: &Place| {
        match item {
            Item::Folder { mode } => return place.create_folder(mode | 0o700),
            Item::File { mode, .. } => fill(draft, &mut &content[..], mode)?,
            Item::Pack { digest, mode } => {
                fill(draft, &mut File::open(shelf.pack_path(digest))?, mode)?
            }
            Item::Link(_) => draft.create_link(&content)?,
            Item::Lent { .. } | Item::Unread(_) | Item::Ignored => {
                return Err(io::Error::other("no snapshot holds its content"));
            }
        }
        draft.rename(place)
    };
    let place = Place::make(&real(workspace).join(path));
    change(place, |place| place.with_draft(|draft| write(place, draft))).map_err(Error::at(path))
}

/// Does `work` at `place`, whose folder is made writable meanwhile.
pub(crate) fn change(
    place: io::Result<Place>,
    work: impl FnOnce(&Place) -> io::Result<()>,
) -> io::Result<()> {
    let place = place?;
    let folder = File::from(openat(&place.folder, ".", OFlags::CLOEXEC, Mode::empty())?);
    let permissions = folder.metadata()?.permissions();
    if permissions.mode() & 0o200 != 0 {
        return work(&place);
    }
    _ = folder.set_permissions(Permissions::from_mode(permissions.mode() | 0o200));
    let outcome = work(&place);
    _ = folder.set_permissions(permissions);
    outcome
}

impl Recorder {
    /// Puts back what has gone from `git_dir` since the open span began. Tells whether that is all
    /// of it.
    pub fn revive(&mut self, git_dir: &Path) -> Result<bool, Error> {
        let Some(opening) = self.opening else { return Ok(false) };
        let shelf = self.snapshots.shelf()?;
        let changes = self.change(&shelf, |recorder, shelf| {
            shelf.changes(opening, recorder.take(shelf, &|| false)?.0)
        })?;
        let mut outcomes = Vec::new();
        for (path, items) in changes.iter().filter(|(path, _)| path.starts_with(git_dir)) {
            if let [Some(item), None] = *items {
                outcomes.push(put(&shelf, &self.snapshots.workspace, path, item).is_ok());
            }
        }
        Ok(!outcomes.is_empty() && !outcomes.contains(&false))
    }
}
