//! Notes of the saves that are under way, so that a later process can clear up after a crash.

use std::{
    ffi::OsString,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use musher_host::{Place, Scratch};
use serde::{Deserialize, Serialize};

use crate::git::SET_ASIDE;

const PREFIX: &str = "save-";
const OLD: &str = "old";
const NEW: &str = "new";
/// No write is cut off inside a disk's sector.
const SECTOR_BYTES: usize = 512;

/// One save. Unless it is [ended](Self::end), the next process takes it for one that was cut off.
pub(super) struct Journal(Scratch);

/// Its names need not be text.
#[derive(Serialize, Deserialize)]
enum Note {
    Draft(OsString),
    Overwrite(OsString),
}

/// A write in place that may have been cut off.
pub(super) struct Overwrite {
    pub(super) path: PathBuf,
    pub(super) old: Vec<u8>,
    pub(super) new: Vec<u8>,
}

impl Journal {
    /// Notes in `home` that a draft is about to be made at `path`.
    pub(super) fn of_draft(home: &Path, path: &Path) -> io::Result<Self> {
        let scratch = Scratch::new_in(home, PREFIX)?;
        scratch.write_note(&Note::Draft(path.into()))?;
        Ok(Self(scratch))
    }

    /// Notes in `home`, so that it outlasts a power cut, that `new` is about to be written over `old`.
    pub(super) fn of_overwrite(
        home: &Path,
        path: &Path,
        old: &[u8],
        new: &[u8],
    ) -> io::Result<Self> {
        let scratch = Scratch::new_in(home, PREFIX)?;
        let (folder, sync) = (scratch.path(), |path: &Path| File::open(path)?.sync_all());
        let sync_files = || fs::read_dir(folder)?.try_for_each(|entry| sync(&entry?.path()));
        let write = || {
            fs::write(folder.join(OLD), old)?;
            fs::write(folder.join(NEW), new)?;
            // A note must never be found beside half of those.
            sync_files()?;
            scratch.write_note(&Note::Overwrite(path.into()))?;
            sync_files()?;
            [folder, home].into_iter().try_for_each(sync)
        };
        write().inspect_err(|_| scratch.remove())?;
        Ok(Self(scratch))
    }

    /// The saves in `home` whose process has gone.
    pub(super) fn abandoned_in(home: &Path) -> impl Iterator<Item = Self> {
        Scratch::abandoned_in(home, PREFIX).map(Self)
    }

    /// Removes the draft that was noted, or gives the write that was.
    pub(super) fn clear_up(&self) -> io::Result<Option<Overwrite>> {
        let read = |name| fs::read(self.0.path().join(name));
        match self.0.note() {
            Some(Note::Overwrite(path)) => {
                return Ok(Some(Overwrite { path: path.into(), old: read(OLD)?, new: read(NEW)? }));
            }
            // It may have been renamed, or never made.
            Some(Note::Draft(path)) => {
                _ = Place::find(path.as_ref()).and_then(|it| it.remove_file())
            }
            None => {}
        }
        Ok(None)
    }

    /// Keeps the old content for the person, and says where.
    pub(super) fn set_aside(&self, home: &Path) -> io::Result<PathBuf> {
        let kept = home.join(SET_ASIDE).join(self.0.path().file_name().unwrap_or_default());
        fs::create_dir_all(home.join(SET_ASIDE))?;
        fs::copy(self.0.path().join(OLD), &kept).map(|_| kept)
    }

    pub(super) fn end(self) {
        self.0.remove_note();
        self.0.remove();
    }
}

impl Overwrite {
    /// Whether `found` is what some part of this write would leave, and so nobody's later work.
    pub(super) fn could_leave(&self, found: &[u8]) -> bool {
        let Self { old, new, .. } = self;
        let (shared, longer) =
            if old.len() < new.len() { (old.len(), new) } else { (new.len(), old) };
        let Some((head, tail)) = found.split_at_checked(shared) else { return false };
        let sources = old[..shared].chunks(SECTOR_BYTES).zip(new[..shared].chunks(SECTOR_BYTES));
        let mut sectors = head.chunks(SECTOR_BYTES).zip(sources);
        // After a power cut, a file can be longer than what reached the disk.
        found.len() <= longer.len()
            && sectors.all(|(found, (old, new))| found == old || found == new)
            && tail.iter().zip(&longer[shared..]).all(|(found, due)| found == due || *found == 0)
    }
}
