//! Keeping the snapshots within their room, and removing those of deleted sessions.

use std::{
    cmp::Reverse,
    fs::File,
    path::{Path, PathBuf},
    time::SystemTime,
};

use musher_host::disk;
use musher_protocol::SessionId;

use crate::{
    Error, Snapshots,
    shelf::{self, Shelf},
    snapshots::{UNDONE, session_dir},
};

/// The room for one workspace's snapshots, as a multiple of the limit on one.
const ROOM_PER_WORKSPACE: u64 = 2;
/// The room for all other workspaces together, likewise.
const ROOM_FOR_OTHERS: u64 = 2;
/// A shelf that is smaller holds little but its tables.
const MIN_EVICTED_BYTES: u64 = 256 << 10;
/// The workspaces whose shelves stay however old they are.
const KEPT_SHELVES: usize = 200;

impl Snapshots {
    /// What the next snapshot may add. It is less once dropping old ones no longer makes room.
    pub(crate) fn room_bytes(&self) -> u64 {
        let most_bytes = self.max_bytes.saturating_mul(ROOM_PER_WORKSPACE + 1);
        self.max_bytes.min(most_bytes.saturating_sub(self.stored_bytes()))
    }

    pub(crate) fn stored_bytes(&self) -> u64 {
        self.shelf_path().metadata().map_or(0, |it| it.len())
    }

    /// Drops the oldest snapshots while this workspace's take too much room.
    pub(crate) fn make_room(&self) -> Result<(), Error> {
        while self.stored_bytes() > self.max_bytes.saturating_mul(ROOM_PER_WORKSPACE) {
            let shelf = self.shelf()?;
            match shelf.kept_spans()? / 2 {
                0 => break,
                kept => expire(&shelf, kept)?,
            }
        }
        Ok(())
    }

    /// Drops the snapshots of the workspaces that were used longest ago, until the rest fit.
    pub(crate) fn make_room_among_others(&self) -> Result<(), Error> {
        let own = self.shelf_path();
        let others = shelves(&self.home).filter(|path| *path != own);
        let mut others: Vec<_> = others.filter_map(|it| Some((it.metadata().ok()?, it))).collect();
        others.sort_by_key(|(metadata, _)| Reverse(metadata.modified().ok()));
        let mut total_bytes = 0;
        for (metadata, path) in others.iter().filter(|it| it.0.len() >= MIN_EVICTED_BYTES) {
            total_bytes += metadata.len();
            if total_bytes > self.max_bytes.saturating_mul(ROOM_FOR_OTHERS) {
                expire(&Shelf::open(path)?, 0)?;
            }
        }
        Ok(())
    }
}

fn expire(shelf: &Shelf, kept: i64) -> Result<(), Error> {
    shelf.change(|shelf| shelf.expire_spans(kept).and_then(|()| shelf.sweep()))
}

fn shelves(home: &Path) -> impl Iterator<Item = PathBuf> {
    let paths = disk::entries(home).map(|entry| entry.path());
    paths.filter(|path| path.extension().is_some_and(|it| it == shelf::EXTENSION))
}

/// Removes the shelves that have not changed since `before`, but for those of the workspaces that were
/// used last. It does nothing while any is open.
pub fn remove_surplus(home: &Path, before: SystemTime) {
    let mut all = Vec::from_iter(shelves(home));
    all.sort_by_cached_key(|path| Reverse(path.metadata().and_then(|it| it.modified()).ok()));
    for path in all.iter().skip(KEPT_SHELVES) {
        let Some(_lock) = File::open(home).ok().filter(|it| it.try_lock().is_ok()) else { return };
        if disk::is_older(path, before) {
            _ = shelf::remove(path);
        }
    }
}

/// The numbered folders with the files that an undo replaced, or that a command was not to change.
pub fn saved_copies(home: &Path) -> impl Iterator<Item = (SessionId, PathBuf)> {
    let sessions = disk::entries(home.join(UNDONE));
    let sessions =
        sessions.filter_map(|it| Some((it.file_name().to_str()?.parse().ok()?, it.path())));
    sessions.flat_map(|(session, folder): (SessionId, _)| {
        let entries = disk::entries(folder.join("rejected")).chain(disk::entries(folder));
        let numbered = entries.filter(|it| it.file_name().to_string_lossy().parse::<u32>().is_ok());
        numbered.map(move |it| (session, it.path()))
    })
}

/// Removes all that is kept in `home` for these sessions of one workspace.
pub fn forget(home: &Path, workspace: &Path, sessions: &[SessionId]) -> Result<(), Error> {
    sessions.iter().try_for_each(|session| shelf::remove_all(&session_dir(home, *session)))?;
    forget_spans(home, workspace, sessions)
}

/// Has a session's snapshots follow its workspace, which has been renamed. If another session has
/// taken some under the new name, this one does without its earlier ones.
pub fn relocate(home: &Path, session: SessionId, from: &Path, to: &Path) -> Result<(), Error> {
    let [old, new] = [from, to].map(|workspace| shelf::path_for(home, workspace));
    if old.exists() && !new.exists() {
        Shelf::open(&old)?.copy_for(session, &new)?;
    }
    forget_spans(home, from, &[session])
}

fn forget_spans(home: &Path, workspace: &Path, sessions: &[SessionId]) -> Result<(), Error> {
    let path = shelf::path_for(home, workspace);
    if !path.exists() {
        return Ok(());
    }
    // With the lock, no other process has a shelf open or can open one. Without, an empty one stays.
    let lock = File::open(home).ok().filter(|it| it.try_lock().is_ok());
    let is_alone = lock.is_some();
    let shelf = lock.map_or_else(|| Shelf::open(&path), |lock| Shelf::open_under(lock, &path));
    let remove_spans = |shelf: &Shelf| {
        sessions.iter().try_for_each(|session| shelf.remove_spans(*session))?;
        if is_alone && !shelf.has_spans()? { Ok(false) } else { shelf.sweep().map(|()| true) }
    };
    let forgotten = shelf.and_then(|shelf| {
        let is_needed = match shelf.change(remove_spans) {
            Err(error) if shelf::is_full(&error) => {
                shelf.journal_in_memory().and_then(|()| shelf.change(remove_spans))?
            }
            removed => removed?,
        };
        if is_needed { Ok(()) } else { shelf::remove(&path) }
    });
    match forgotten {
        Err(error) if shelf::is_damage(&error) => shelf::remove(&path),
        forgotten => forgotten,
    }
}
