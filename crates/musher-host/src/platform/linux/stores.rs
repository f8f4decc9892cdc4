//! Keeps a program that patches a dependency from changing a package manager's store.
//!
//! pnpm, uv and bun install a file as a hard link to their store, which every project shares, and no
//! mount can tell the two names apart. So the file is replaced by a copy just before it is written.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io,
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::fs::MetadataExt,
    },
    path::PathBuf,
};

use libc::{c_long, seccomp_notif};
use rustix::{
    fs::{Mode, OFlags, open, openat},
    io::Errno,
};
use tempfile::NamedTempFile;

use crate::walls::Walls;

/// The calls that write a file by its name, each with the places of its path and of its flags among
/// the arguments.
pub(super) const CALLS: &[(c_long, usize, Option<u8>)] = &[
    (libc::SYS_openat, 1, Some(2)),
    (libc::SYS_truncate, 0, None),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, 0, Some(1)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_creat, 0, None),
];

/// Where packages are installed. Hard links elsewhere are the user's own, and stay.
const INSTALLED: [&str; 2] = ["node_modules", "site-packages"];

/// Copies the file that `call` is about to write, if it is such a link. If that fails, so must the
/// call.
pub(super) fn spare(call: &seccomp_notif, walls: &Walls) -> Result<(), Errno> {
    let is_linked = |path: &PathBuf| path.metadata().is_ok_and(|it| it.is_file() && it.nlink() > 1);
    let Some(path) = path_in(call).filter(is_linked).and_then(|it| it.canonicalize().ok()) else {
        return Ok(());
    };
    let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else { return Ok(()) };
    // The directory is judged once it is open, so that the program cannot swap it for another.
    let folder = open(parent, OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
    let real = fs::read_link(path_of(&folder)).unwrap_or_default();
    let is_installed = real.iter().any(|part| INSTALLED.iter().any(|it| part == *it));
    if !is_installed || !walls.writable().any(|top| real.starts_with(top)) {
        return Ok(());
    }
    replace_with_copy(&folder, name).map_err(|it| Errno::from_io_error(&it).unwrap_or(Errno::IO))
}

fn path_in(call: &seccomp_notif) -> Option<PathBuf> {
    let &(_, at, _) = CALLS.iter().find(|(number, ..)| *number == c_long::from(call.data.nr))?;
    super::path_in(call, at)
}

fn replace_with_copy(folder: &OwnedFd, name: &OsStr) -> io::Result<()> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let mut original = File::from(openat(folder, name, flags, Mode::empty())?);
    let (found, mut copy) = (original.metadata()?, NamedTempFile::new_in(path_of(folder))?);
    io::copy(&mut original, copy.as_file_mut())?;
    copy.as_file().set_permissions(found.permissions())?;
    copy.as_file().set_modified(found.modified()?)?;
    Ok(copy.into_temp_path().persist(path_of(folder).join(name))?)
}

/// A path that leads to the open `file`.
pub(super) fn path_of(file: &OwnedFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}
