//! The files that a new worktree is to have, and the copying of each.

use std::{
    fs::Metadata,
    panic::resume_unwind,
    path::{Path, PathBuf},
    thread,
    time::SystemTime,
};

use musher_host::{disk, door, open};
use musher_policy::WalkFilter;
use tokio_util::sync::CancellationToken;

use crate::tree::{self, about};

/// Threads that go through one large project's files.
const MAX_THREADS: usize = 8;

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
        let count = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        let (mut rest, mut parts) = (&self.listing[..], Vec::new());
        for left in (1..=count).rev() {
            let least = rest.len() / left;
            let end = memchr::memchr(0, &rest[least..]).map_or(rest.len(), |at| least + at);
            parts.extend(rest.split_off(..end));
        }
        thread::scope(|scope| {
            let threads = Vec::from_iter(parts.into_iter().map(|part| scope.spawn(|| work(part))));
            threads.into_iter().map(|it| it.join().unwrap_or_else(|it| resume_unwind(it))).collect()
        })
    }

    /// Copies the file at `path` to the same under `top`. `None` unless the copy holds its blob.
    pub(super) fn copy(&self, path: &Path, top: &Path) -> Result<Option<Metadata>, String> {
        if self.cancel.is_cancelled() {
            return Err("it was interrupted".into());
        }
        let (source, target) = (self.root.join(path), top.join(path));
        let folder = target.parent().unwrap_or(top);
        open::create_directory(folder).map_err(about(folder))?;
        let is_copied = self.readable.allows_file(&source)
            && target.symlink_metadata().is_err()
            && door::inspect(&source)
                .and_then(|it| tree::copy_entry(&source, &target, &it))
                .is_ok()
            && !self.has_changed(&source);
        Ok(target.symlink_metadata().ok().filter(|_| is_copied))
    }

    /// Whether `path`, or where it is missing its folder, has changed since the snapshot began.
    pub(super) fn has_changed(&self, path: &Path) -> bool {
        let nearest = path.ancestors().find_map(|it| door::inspect(it).ok());
        nearest.is_some_and(|found| disk::changed_at(&found) > self.began)
    }
}
