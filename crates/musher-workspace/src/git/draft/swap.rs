//! Replacing a real file with a command's, as git would: under its lock, and only if nobody else
//! has changed it.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use musher_host::{disk, open};
use tokio::time::{Instant, sleep};

use super::{Change, Draft};
use crate::tree::{self, about, stamp};

/// How long to wait for another git to give up a lock, and how often to look.
const LOCK_LIMIT: Duration = Duration::from_secs(5);
const LOCK_PAUSE: Duration = Duration::from_millis(10);
/// The largest file that is carried back: the index of some five million files.
const MAX_FILE_BYTES: u64 = 512 << 20;
/// Folders that stay when they are empty.
const STANDING: [&str; 4] = ["refs", "refs/heads", "refs/tags", "info"];

/// A file's bytes and its time, by which git knows how far to trust an index.
#[derive(Clone)]
pub(super) struct Content {
    pub(super) bytes: Vec<u8>,
    modified: SystemTime,
}

impl Content {
    pub(super) fn of(file: &File) -> io::Result<Self> {
        let modified = file.metadata()?.modified()?;
        Ok(Self { bytes: open::read_all(file, MAX_FILE_BYTES)?, modified })
    }

    pub(super) fn at(path: &Path) -> Option<Self> {
        Self::of(&open::for_reading(path).ok()?).ok()
    }

    pub(super) fn write_to(&self, mut file: &File) -> io::Result<()> {
        file.write_all(&self.bytes)?;
        file.set_modified(self.modified)
    }
}

impl Draft {
    /// Makes the real file of `change` hold `content`, or removes it. Tells whether it now does.
    pub(super) async fn swap(
        &mut self,
        change: &Change,
        content: Option<&Content>,
    ) -> Result<bool, String> {
        let real = self.common().join(&change.path);
        if content.is_none() && real.symlink_metadata().is_err() {
            return Ok(true);
        }
        let Some(lock) = Lock::take(&real).await.map_err(about(&real))? else { return Ok(false) };
        if self.is_contested(&change.path) {
            return Ok(
                Content::at(&real).map(|it| it.bytes).as_ref() == content.map(|it| &it.bytes)
            );
        }
        lock.commit(content).map_err(about(&real))?;
        match real.symlink_metadata() {
            Ok(found) if content.is_some() => {
                _ = self.written.insert(change.path.clone(), stamp(&found))
            }
            _ => self.prune(change),
        }
        Ok(true)
    }

    /// Has `change` work on a copy of the `real` index, which then replaces it. No other git can
    /// write it meanwhile.
    pub(super) async fn amend_index(
        &self,
        real: &Path,
        change: impl AsyncFnOnce(&Path) -> Result<(), String>,
    ) -> Result<(), String> {
        let lock = Lock::take(real).await.map_err(about(real))?;
        let lock = lock.ok_or("another git keeps the index locked")?;
        let copy = self.copy_of(&Content::at(real).ok_or("git's index cannot be read")?)?;
        change(&copy).await?;
        lock.commit(Some(&Content::at(&copy).ok_or("git left no index")?)).map_err(about(real))
    }

    /// Whether somebody else has written the real file since the command last saw it.
    pub(super) fn is_contested(&self, path: &Path) -> bool {
        self.common().join(path).symlink_metadata().is_ok_and(|found| {
            found.is_file()
                && disk::changed_at(&found) > self.origin.began
                && self.written.get(path) != Some(&stamp(&found))
        })
    }

    /// Git takes a folder such as `rebase-merge` for work in progress, even an empty one.
    fn prune(&self, change: &Change) {
        let git_dir = &change.place.git_dir;
        let is_needed = |folder: &Path| {
            folder == git_dir || STANDING.iter().any(|name| folder == git_dir.join(name))
        };
        let folders = change.path.ancestors().take_while(|folder| !is_needed(folder));
        folders.for_each(|folder| _ = fs::remove_dir(self.common().join(folder)));
    }
}

/// Git's own lock on a file: the next content, under the name with `.lock` added.
struct Lock {
    file: File,
    path: Option<PathBuf>,
}

impl Lock {
    /// `None` if another git keeps it.
    async fn take(target: &Path) -> io::Result<Option<Self>> {
        let (path, deadline) = (target.with_added_extension("lock"), Instant::now() + LOCK_LIMIT);
        tree::make_parent(target)?;
        while Instant::now() < deadline {
            match File::create_new(&path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                    sleep(LOCK_PAUSE).await
                }
                file => return Ok(Some(Self { file: file?, path: Some(path) })),
            }
        }
        Ok(None)
    }

    fn commit(mut self, content: Option<&Content>) -> io::Result<()> {
        let Some(path) = &self.path else { return Ok(()) };
        let target = path.with_extension("");
        let Some(content) = content else {
            return if target.is_dir() { Ok(()) } else { fs::remove_file(target) };
        };
        content.write_to(&self.file)?;
        // A ref may take the name of a folder whose refs have gone.
        let _ = fs::remove_dir(&target);
        fs::rename(path, target)?;
        self.path = None;
        Ok(())
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        self.path.iter().for_each(|path| _ = fs::remove_file(path));
    }
}
