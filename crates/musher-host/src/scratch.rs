//! Folders for work in progress, which a later process can tell from those that a crash left.

use std::{
    fs::{self, File, Permissions},
    io,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    time::SystemTime,
};

use serde::{Serialize, de::DeserializeOwned};

use crate::{
    Overlay,
    disk::{self, PRIVATE, remove_all},
    platform::Context,
};

const NOTE: &str = "note.json";
/// How often to try while other processes take a new folder for an abandoned one.
const MAX_ATTEMPTS: usize = 16;

/// A private folder that is locked for as long as this lives. Dropping it leaves the folder,
/// unless that is [temporary](Self::temporary_in).
#[derive(Debug)]
pub struct Scratch {
    path: PathBuf,
    lock: File,
    is_temporary: bool,
}

impl Scratch {
    /// A new folder in `parent`, whose name starts with `prefix`.
    pub fn new_in(parent: &Path, prefix: &str) -> io::Result<Self> {
        let make = || {
            disk::create_private(parent)?;
            let parent = parent.canonicalize()?;
            let mut builder = tempfile::Builder::new();
            builder.prefix(prefix).permissions(Permissions::from_mode(PRIVATE));
            for _ in 0..MAX_ATTEMPTS {
                if let Some(held) = Self::hold(builder.tempdir_in(&parent)?.keep()) {
                    return Ok(held);
                }
            }
            Err(io::Error::other("it cannot be locked"))
        };
        make().context(|| format!("make a folder in {}", parent.display()))
    }

    /// As [`Scratch::new_in`], for a folder that is removed on drop.
    pub fn temporary_in(parent: &Path, prefix: &str) -> io::Result<Self> {
        let mut scratch = Self::new_in(parent, prefix)?;
        scratch.is_temporary = true;
        Ok(scratch)
    }

    /// This user's folders in `parent` that start with `prefix`, and that no process holds.
    pub fn abandoned_in(parent: &Path, prefix: &str) -> impl Iterator<Item = Self> {
        let entries = parent.canonicalize().and_then(fs::read_dir).into_iter().flatten().flatten();
        entries
            .filter(move |entry| {
                entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes())
            })
            .filter_map(|entry| Self::hold(entry.path()))
    }

    /// The folder at `path`, if it is this user's and no process holds it.
    pub fn hold(path: PathBuf) -> Option<Self> {
        let is_own_folder = |found: &fs::Metadata| {
            found.is_dir() && found.uid() == rustix::process::geteuid().as_raw()
        };
        path.symlink_metadata().ok().filter(is_own_folder)?;
        let lock = File::open(&path).ok()?;
        lock.try_lock().ok()?;
        // Its last holder may have removed it since it was opened.
        path.exists().then_some(Self { path, lock, is_temporary: false })
    }

    /// The folder, with links resolved.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Sets the folder's time to the present.
    pub fn touch(&self) -> io::Result<()> {
        self.lock.set_modified(SystemTime::now())
    }

    /// Stores what another process needs to finish the work after a crash.
    pub fn write_note(&self, note: &impl Serialize) -> io::Result<()> {
        fs::write(self.path.join(NOTE), serde_json::to_vec(note)?)
    }

    /// The stored note, if it is whole.
    pub fn note<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_slice(&fs::read(self.path.join(NOTE)).ok()?).ok()
    }

    /// Marks the work as finished.
    pub fn remove_note(&self) {
        let _ = fs::remove_file(self.path.join(NOTE));
    }

    /// Removes the folder. What cannot be removed now is abandoned, and found again later.
    pub fn remove(&self) {
        let _ = remove_all(&self.path);
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if self.is_temporary {
            self.remove();
        }
    }
}

impl Overlay {
    /// Removes the system's own folder from a `store` that is no longer mounted. It has no
    /// permissions, and so would stop a person's `rm -r`.
    pub fn tidy(store: &Path) -> io::Result<()> {
        remove_all(&Self::work_in(store))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_is_abandoned_only_once_its_holder_has_let_go() {
        let parent = tempfile::tempdir().unwrap();
        fs::create_dir(parent.path().join("other")).unwrap();
        let abandoned =
            || Vec::from_iter(Scratch::abandoned_in(parent.path(), "a-").map(|it| it.path.clone()));
        let held = Scratch::new_in(parent.path(), "a-").unwrap();
        let path = held.path().to_owned();
        assert!(abandoned().is_empty());
        drop(held);
        assert_eq!(abandoned(), [path]);
    }
}
