//! Opening the very path that was judged.
//!
//! The policy resolves every link before it judges, so a link on a judged path appeared afterwards
//! and may lead anywhere. Nothing here follows one.

use std::{
    fs::{File, FileType},
    io::{self, Read},
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::fs::FileTypeExt,
    },
    path::Path,
};

use rustix::{
    fs::{CWD, Mode, OFlags, mkdirat, openat},
    io::Errno,
};

use crate::door;

/// Without `NONBLOCK`, a FIFO put in a file's place would hold the open for ever.
pub(crate) const CAREFULLY: OFlags =
    OFlags::NOFOLLOW.union(OFlags::CLOEXEC).union(OFlags::NONBLOCK).union(OFlags::NOCTTY);

/// Opens a directory to name files in, which on Linux needs no right to list it.
#[cfg(target_os = "linux")]
const TRAVERSE: OFlags = OFlags::DIRECTORY.union(OFlags::PATH);
#[cfg(not(target_os = "linux"))]
const TRAVERSE: OFlags = OFlags::DIRECTORY;

/// Opens an absolute, resolved path for reading.
pub fn for_reading(path: &Path) -> io::Result<File> {
    Ok(without_links(path, OFlags::RDONLY)?.into())
}

/// All of the regular file at an absolute, resolved path, unless it has over `max_bytes`.
pub fn read(path: &Path, max_bytes: u64) -> io::Result<Vec<u8>> {
    read_all(&for_reading(path)?, max_bytes)
}

/// As [`read`], for a file that is open.
pub fn read_all(file: &File, max_bytes: u64) -> io::Result<Vec<u8>> {
    let (found, mut bytes) = (file.metadata()?, Vec::new());
    require_regular(found.file_type())?;
    if found.len() > max_bytes
        || file.take(max_bytes + 1).read_to_end(&mut bytes)? as u64 > max_bytes
    {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    Ok(bytes)
}

/// Opens the directory at an absolute, resolved path.
pub fn directory(path: &Path) -> io::Result<OwnedFd> {
    without_links(path, TRAVERSE)
}

/// As [`directory`], creating what is missing.
pub fn create_directory(path: &Path) -> io::Result<OwnedFd> {
    match (directory(path), path.parent(), path.file_name()) {
        (Err(error), Some(parent), Some(name)) if error.kind() == io::ErrorKind::NotFound => {
            let parent = create_directory(parent)?;
            match mkdirat(&parent, name, Mode::from_raw_mode(0o777)) {
                Ok(()) | Err(Errno::EXIST) => directory(path),
                Err(error) => Err(error.into()),
            }
        }
        (opened, ..) => opened,
    }
}

/// Has a folder behind a [`door`] itself hold the file or directory at the resolved `path`, for whatever
/// takes no door. A directory's entries stay where they are.
pub fn surface(path: &Path) -> io::Result<()> {
    if door::split(path).is_none() || path.symlink_metadata().is_ok() {
        return Ok(());
    }
    // An overlay copies what is changed, even to the same.
    let file = for_reading(path)?;
    file.set_permissions(file.metadata()?.permissions())
}

fn without_links(path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
    let path = door::beyond(path);
    let Some((root, way)) = door::split(&path) else { return below(CWD, &path, flags) };
    below(openat(CWD, root, TRAVERSE | OFlags::CLOEXEC, Mode::empty())?.as_fd(), way, flags)
}

fn below(start: BorrowedFd, path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{ResolveFlags, openat2};
        // Unlike `openat`, this call refuses flags that mean nothing beside `PATH`.
        let extra = if flags.contains(OFlags::PATH) { OFlags::CLOEXEC } else { CAREFULLY };
        match openat2(start, path, flags | extra, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
            // An old kernel, or a container that filters the call.
            Err(Errno::NOSYS | Errno::PERM) => {}
            opened => return Ok(opened?),
        }
    }
    step_by_step(start, path, flags)
}

fn step_by_step(start: BorrowedFd, path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
    let top = if path.is_absolute() { "/" } else { "." };
    let mut opened = openat(start, top, TRAVERSE | CAREFULLY, Mode::empty())?;
    let mut names = path.iter().peekable();
    while let Some(name) = names.next() {
        let flags = if names.peek().is_some() { TRAVERSE } else { flags };
        opened = openat(&opened, name, flags | CAREFULLY, Mode::empty())?;
    }
    Ok(opened)
}

/// Refuses anything but a regular file, and says what it is instead.
pub fn require_regular(kind: FileType) -> io::Result<()> {
    let noun = match kind {
        _ if kind.is_file() => return Ok(()),
        _ if kind.is_symlink() => return Err(Errno::LOOP.into()),
        _ if kind.is_dir() => "a directory",
        _ if kind.is_fifo() => "a named pipe",
        _ if kind.is_socket() => "a socket",
        _ => "a device",
    };
    Err(io::Error::other(format!("it is {noun}, not a regular file")))
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::fs::symlink};

    use super::*;

    #[test]
    fn a_link_that_appears_on_a_judged_path_is_not_followed() {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        let plain = root.join("dir/plain");
        create_directory(&root.join("dir")).unwrap();
        create_directory(&root.join("outside")).unwrap();
        fs::write(&plain, "plain").unwrap();
        fs::write(root.join("outside/secret"), "secret").unwrap();
        symlink(root.join("outside"), root.join("swapped-dir")).unwrap();
        symlink(root.join("outside/secret"), root.join("swapped-file")).unwrap();

        for way in [below, step_by_step] {
            let open = |path: &Path, flags| way(CWD, path, flags);
            assert!(open(&plain, OFlags::RDONLY).is_ok());
            assert!(open(&root.join("dir"), TRAVERSE).is_ok());
            assert!(open(&root.join("swapped-dir/secret"), OFlags::RDONLY).is_err());
            assert!(open(&root.join("swapped-file"), OFlags::RDONLY).is_err());
            assert!(open(&root.join("swapped-dir"), TRAVERSE).is_err());
        }
        assert!(create_directory(&root.join("swapped-dir/new")).is_err());
        assert!(!root.join("outside/new").exists());
    }
}
