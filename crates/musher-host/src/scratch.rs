//! Folders for work in progress, which a later process can tell from those that a crash left.

use std::{
    fs::{self, DirBuilder, File, Permissions},
    io,
    os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
};

use crate::{Overlay, platform::Context};

const PRIVATE: u32 = 0o700;
/// How often to try while other processes take a new folder for an abandoned one.
const MAX_ATTEMPTS: usize = 16;

/// A private folder that is locked for as long as this lives. Dropping it leaves the folder.
#[derive(Debug)]
pub struct Scratch {
    path: PathBuf,
    _lock: File,
}

impl Scratch {
    /// A new folder in `parent`, whose name starts with `prefix`.
    pub fn new_in(parent: &Path, prefix: &str) -> io::Result<Self> {
        let make = || {
            DirBuilder::new().recursive(true).mode(PRIVATE).create(parent)?;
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

    /// This user's folders in `parent` that start with `prefix`, and that no process holds.
    pub fn abandoned_in(parent: &Path, prefix: &str) -> impl Iterator<Item = Self> {
        let entries = parent.canonicalize().and_then(fs::read_dir).into_iter().flatten().flatten();
        entries
            .filter(move |entry| {
                entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes())
            })
            .filter_map(|entry| Self::hold(entry.path()))
    }

    fn hold(path: PathBuf) -> Option<Self> {
        let is_own_folder = |found: &fs::Metadata| {
            found.is_dir() && found.uid() == rustix::process::geteuid().as_raw()
        };
        path.symlink_metadata().ok().filter(is_own_folder)?;
        let lock = File::open(&path).ok()?;
        lock.try_lock().ok()?;
        // Its last holder may have removed it since it was opened.
        path.exists().then_some(Self { path, _lock: lock })
    }

    /// The folder, with links resolved.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Removes the folder. What cannot be removed now is abandoned, and found again later.
    pub fn remove(&self) {
        let _ = remove_all(&self.path);
    }
}

/// Removes a file or a whole folder, if it is there, even where a program took its permissions.
pub fn remove_all(path: &Path) -> io::Result<()> {
    let Ok(metadata) = path.symlink_metadata() else { return Ok(()) };
    if !metadata.is_dir() {
        return fs::remove_file(path);
    }
    if fs::remove_dir_all(path).is_ok() {
        return Ok(());
    }
    let mut folders = vec![path.to_owned()];
    while let Some(folder) = folders.pop() {
        // What this fails to open up, the removal below reports.
        let _ = fs::set_permissions(&folder, Permissions::from_mode(PRIVATE));
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let inner = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        folders.extend(inner.map(|entry| entry.path()));
    }
    fs::remove_dir_all(path)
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
            || Vec::from_iter(Scratch::abandoned_in(parent.path(), "a-").map(|it| it.path));
        let held = Scratch::new_in(parent.path(), "a-").unwrap();
        let path = held.path().to_owned();
        assert!(abandoned().is_empty());
        drop(held);
        assert_eq!(abandoned(), [path]);
    }
}
