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
    Patch(Vec<Noted>),
}

/// One file of a patch. Its contents are the next so many bytes of [`OLD`] and [`NEW`].
#[derive(Serialize, Deserialize)]
struct Noted {
    path: OsString,
    mode: Option<u32>,
    new_folders: usize,
    old_bytes: Option<usize>,
    new_bytes: Option<usize>,
}

/// What a save that was cut off may have left half done.
pub(super) enum Unfinished {
    Overwrite(Overwrite),
    Patch(Vec<Patched<Vec<u8>>>),
}

/// What a patch does to one file. `None` means that there is no file.
pub(super) struct Patched<Bytes> {
    pub(super) path: PathBuf,
    pub(super) mode: Option<u32>,
    /// How many of the folders above it have yet to be made.
    pub(super) new_folders: usize,
    pub(super) old: Option<Bytes>,
    pub(super) new: Option<Bytes>,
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

    /// Notes in `home` that `new` is about to be written over `old`.
    pub(super) fn of_overwrite(
        home: &Path,
        path: &Path,
        old: &[u8],
        new: &[u8],
    ) -> io::Result<Self> {
        Self::with_contents(home, &Note::Overwrite(path.into()), old, new)
    }

    /// Notes in `home` that several files are about to be changed together.
    pub(super) fn of_patch(home: &Path, files: &[Patched<&[u8]>]) -> io::Result<Self> {
        let noted = files.iter().map(|file| Noted {
            path: file.path.clone().into(),
            mode: file.mode,
            new_folders: file.new_folders,
            old_bytes: file.old.map(<[u8]>::len),
            new_bytes: file.new.map(<[u8]>::len),
        });
        let old = Vec::from_iter(files.iter().filter_map(|file| file.old)).concat();
        let new = Vec::from_iter(files.iter().filter_map(|file| file.new)).concat();
        Self::with_contents(home, &Note::Patch(noted.collect()), &old, &new)
    }

    /// Such a note outlasts a power cut.
    fn with_contents(home: &Path, note: &Note, old: &[u8], new: &[u8]) -> io::Result<Self> {
        let unnoted =
            |error| io::Error::other(format!("the change cannot be noted first: {error}"));
        let scratch = Scratch::new_in(home, PREFIX).map_err(unnoted)?;
        let (folder, sync) = (scratch.path(), |path: &Path| File::open(path)?.sync_all());
        let sync_files = || fs::read_dir(folder)?.try_for_each(|entry| sync(&entry?.path()));
        let write = || {
            fs::write(folder.join(OLD), old)?;
            fs::write(folder.join(NEW), new)?;
            // A note must never be found beside half of those.
            sync_files()?;
            scratch.write_note(note)?;
            sync_files()?;
            [folder, home].into_iter().try_for_each(sync)
        };
        write().inspect_err(|_| scratch.remove()).map_err(unnoted)?;
        Ok(Self(scratch))
    }

    /// The saves in `home` whose process has gone. A patch comes after the saves that it is made of.
    pub(super) fn abandoned_in(home: &Path) -> impl Iterator<Item = Self> {
        let mut found = Vec::from_iter(Scratch::abandoned_in(home, PREFIX));
        found.sort_by_cached_key(|scratch| matches!(scratch.note(), Some(Note::Patch(_))));
        found.into_iter().map(Self)
    }

    /// Removes the draft that was noted, or gives the change that was.
    pub(super) fn clear_up(&self) -> io::Result<Option<Unfinished>> {
        let read = |name| fs::read(self.0.path().join(name));
        match self.0.note() {
            Some(Note::Overwrite(path)) => {
                let write = Overwrite { path: path.into(), old: read(OLD)?, new: read(NEW)? };
                return Ok(Some(Unfinished::Overwrite(write)));
            }
            Some(Note::Patch(files)) => {
                let (mut old, mut new) = (read(OLD)?.into_iter(), read(NEW)?.into_iter());
                let files = files.into_iter().map(|file| Patched {
                    path: file.path.into(),
                    mode: file.mode,
                    new_folders: file.new_folders,
                    old: file.old_bytes.map(|count| old.by_ref().take(count).collect()),
                    new: file.new_bytes.map(|count| new.by_ref().take(count).collect()),
                });
                return Ok(Some(Unfinished::Patch(files.collect())));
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
