//! The files that a new worktree is to have, and the copying of each.

use std::{
    fs::{self, Metadata},
    io,
    os::unix::ffi::OsStrExt,
    panic::resume_unwind,
    path::{Path, PathBuf},
    thread,
    time::SystemTime,
};

use musher_host::{Place, disk, door};
use musher_policy::WalkFilter;
use rustix::fs::OFlags;
use tokio_util::sync::CancellationToken;

use crate::tree::{self, about};

/// Threads that go through one large project's files. They wait for the disk as much as for a core.
const THREADS: usize = 8;

/// A parent's files, as a snapshot has them.
pub(super) struct Original {
    pub(super) root: PathBuf,
    /// As `git ls-files --stage` prints it.
    pub(super) listing: Vec<u8>,
    pub(super) id_digits: usize,
    pub(super) began: SystemTime,
    pub(super) readable: WalkFilter,
    pub(super) cancel: CancellationToken,
}

impl Original {
    /// Does `work` on consecutive parts of the listing, all at once.
    pub(super) fn in_parts<T: Send>(&self, work: impl Fn(&[u8]) -> T + Sync) -> Vec<T> {
        let (mut rest, mut parts) = (&self.listing[..], Vec::new());
        for left in (1..=THREADS).rev() {
            let least = rest.len() / left;
            let end = memchr::memchr(0, &rest[least..]).map_or(rest.len(), |at| least + at);
            parts.extend(rest.split_off(..end));
        }
        thread::scope(|scope| {
            let threads = Vec::from_iter(parts.into_iter().map(|part| scope.spawn(|| work(part))));
            threads.into_iter().map(|it| it.join().unwrap_or_else(|it| resume_unwind(it))).collect()
        })
    }

    pub(super) fn copier<'a>(&'a self, top: &'a Path) -> Copier<'a> {
        Copier { original: self, top, folder: PathBuf::new(), places: None }
    }

    /// Whether `path`, or where it is missing its folder, has changed since the snapshot began.
    pub(super) fn has_changed(&self, path: &Path) -> bool {
        let nearest = path.ancestors().find_map(|it| door::inspect(it).ok());
        nearest.is_some_and(|found| disk::changed_at(&found) > self.began)
    }
}

/// Copies files to the same paths under `top`. Those of one folder are quickest one after another.
pub(super) struct Copier<'a> {
    original: &'a Original,
    top: &'a Path,
    /// That of the last file, and its source and target.
    folder: PathBuf,
    places: Option<[Place; 2]>,
}

impl Copier<'_> {
    /// `None` unless the copy holds its blob.
    pub(super) fn copy(&mut self, path: &Path) -> Result<Option<Metadata>, String> {
        let Original { root, began, readable, cancel, .. } = self.original;
        if cancel.is_cancelled() {
            return Err("it was interrupted".into());
        }
        let (source, target) = (root.join(path), self.top.join(path));
        let (folder, name) = path.parent().zip(path.file_name()).unwrap_or((path, path.as_ref()));
        if self.places.is_none() || self.folder.as_os_str() != folder {
            let to = Place::make(&target).map_err(about(&target))?;
            self.places = Place::find(&source).ok().map(|from| [from, to]);
            self.folder = folder.into();
        }
        let Some([from, to]) = self.places.as_mut().filter(|_| readable.allows_file(&source))
        else {
            return Ok(None);
        };
        (from.name, to.name) = (name.into(), name.into());
        // The original as it is afterwards, and the copy.
        let copy = || match from.open(OFlags::RDONLY, 0) {
            Ok(file) => {
                let copy = tree::copy_open(&file, |mode| to.create_file(mode))?;
                Ok((file.metadata()?, copy.metadata()?))
            }
            Err(_not_a_file) => {
                to.create_link(fs::read_link(door::through(&source))?.as_os_str().as_bytes())?;
                io::Result::Ok((door::inspect(&source)?, target.symlink_metadata()?))
            }
        };
        Ok(copy().ok().filter(|(found, _)| disk::changed_at(found) <= *began).map(|it| it.1))
    }
}
