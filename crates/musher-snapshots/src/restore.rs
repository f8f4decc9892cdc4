//! Carrying out a plan. Whatever it replaces or deletes is saved first.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use crate::{
    Error, Plan, Recorder,
    item::Item,
    place::Place,
    plan::Step,
    shelf::{Shelf, create_private_folder},
};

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
        let saved_in = unused_folder(&self.snapshots.session_dir());
        let mut has_saved = false;
        for step in &steps {
            let saved = save(&self.snapshots.workspace, &step.path, &saved_in);
            has_saved |= saved.map_err(Error::at(&step.path))?;
        }

        let cleared = steps.iter().rev().map(|step| self.clear(step));
        let mut errors: Vec<_> = cleared.filter_map(Result::err).collect();
        errors.extend(steps.iter().filter_map(|Step { path, target, .. }| {
            let target = (*target)?;
            // If it matters that a folder is missing, a file in it says so.
            put(&self.shelf, &self.snapshots.workspace, path, target)
                .err()
                .filter(|_| !target.is_folder())
        }));
        let count = errors.len();
        match errors.into_iter().next() {
            Some(first) => Err(Error::Partial { count, first: first.into(), saved_in }),
            None => Ok(has_saved.then_some(saved_in)),
        }
    }

    /// Removes what a rename cannot replace. A folder stays if anything is left in it.
    fn clear(&self, step: &Step) -> Result<(), Error> {
        let place = || Place::find(&self.snapshots.workspace, &step.path);
        match step.present {
            Some(Item::Folder { .. }) => _ = place().and_then(|place| place.remove_folder()),
            Some(_) if step.target.is_none_or(Item::is_folder) => {
                place().and_then(|place| place.remove_file()).map_err(Error::at(&step.path))?;
            }
            _ => {}
        }
        Ok(())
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
    create_private_folder(to.parent().unwrap_or(saved_in)).map_err(io::Error::other)?;
    match present {
        Some(Item::Link(_)) => symlink(fs::read_link(from)?, to)?,
        Some(Item::Pack { .. }) if fs::hard_link(&from, &to).is_ok() => {}
        _ => _ = fs::copy(from, to)?,
    }
    Ok(true)
}

/// Makes `path` hold `item`.
pub(crate) fn put(shelf: &Shelf, workspace: &Path, path: &Path, item: Item) -> Result<(), Error> {
    let place = Place::make(workspace, path).map_err(Error::at(path))?;
    let written = match item {
        Item::Folder { mode } => place.put_folder(mode),
        Item::File { digest, mode } => place.put_file(&*shelf.content(path, digest)?, mode),
        Item::Link(digest) => place.put_link(&shelf.content(path, digest)?),
        Item::Pack { digest, mode } => {
            File::open(shelf.pack_path(digest)).and_then(|pack| place.put_file(pack, mode))
        }
        Item::Lent { .. } | Item::Unread(_) | Item::Ignored => {
            return Err(Error::Lost(path.into()));
        }
    };
    written.map_err(Error::at(path))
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
