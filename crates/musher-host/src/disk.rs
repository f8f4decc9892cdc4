//! Small operations on files, shared by the sandbox, snapshots and worktrees.

use std::{
    fs::{self, DirBuilder, DirEntry, Metadata, Permissions},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

pub(crate) const PRIVATE: u32 = 0o700;

/// The entries of `folder`, or none if it cannot be listed.
pub fn entries<P: AsRef<Path>>(folder: P) -> impl Iterator<Item = DirEntry> + use<P> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

/// Creates `folder` and its missing parents, for this user only.
pub fn create_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(PRIVATE).create(folder)
}

/// Replaces one of Musher's own files atomically, and creates its folder if needed.
pub fn write_whole(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    let mut draft =
        create_private(folder).and_then(|()| tempfile::NamedTempFile::new_in(folder))?;
    draft.write_all(bytes)?;
    Ok(draft.persist(path).map(drop)?)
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
        let inner =
            entries(folder).filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        folders.extend(inner.map(|entry| entry.path()));
    }
    fs::remove_dir_all(path)
}

/// Ignores the error that a file does not exist, as when it was removed after it was listed.
pub fn unless_gone(result: io::Result<()>) -> io::Result<()> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result,
    }
}

/// When a file or its metadata last changed. Unlike the modification time, no program can set it.
pub fn changed_at(file: &Metadata) -> SystemTime {
    let since = Duration::new(file.ctime().max(0) as u64, file.ctime_nsec() as u32);
    SystemTime::UNIX_EPOCH.checked_add(since).unwrap_or(SystemTime::UNIX_EPOCH)
}

/// Whether `path` exists, and was last modified `before` that time.
pub fn is_older(path: &Path, before: SystemTime) -> bool {
    path.symlink_metadata().and_then(|it| it.modified()).is_ok_and(|it| it < before)
}

/// The bytes of the files under `folder`, and when anything there was last modified.
pub fn extent(folder: &Path) -> (u64, SystemTime) {
    let (mut bytes, mut latest, mut paths) = (0, SystemTime::UNIX_EPOCH, vec![folder.to_owned()]);
    while let Some(path) = paths.pop() {
        let Ok(found) = path.symlink_metadata() else { continue };
        latest = found.modified().map_or(latest, |it| it.max(latest));
        match found.is_dir() {
            true => paths.extend(entries(path).map(|entry| entry.path())),
            false => bytes += found.len(),
        }
    }
    (bytes, latest)
}

/// `paths` in order, without those that lie inside another.
pub fn outermost(paths: impl IntoIterator<Item = PathBuf>) -> Vec<PathBuf> {
    let mut paths = Vec::from_iter(paths);
    paths.sort_unstable();
    paths.dedup_by(|later, earlier| later.starts_with(earlier));
    paths
}
