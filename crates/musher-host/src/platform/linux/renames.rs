//! Lets a program rename a directory on an overlay, as `git mv` and many build tools do.
//!
//! An unprivileged overlay refuses that for a directory that a lower layer has. So just before the
//! call, such a directory is replaced by a new one with the same entries. The kernel then judges and
//! makes the rename itself, so the program gains no right.

use std::{
    fs::{self, File},
    io::{self, ErrorKind},
    path::{Path, PathBuf},
};

use libc::{c_long, seccomp_notif};
use rustix::fs::statfs;

/// The calls that rename, each with the place of the old path among its arguments.
pub(super) const CALLS: &[(c_long, usize)] = &[
    (libc::SYS_renameat2, 1),
    (libc::SYS_renameat, 1),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_rename, 0),
];

pub(super) fn is_rename(call: &seccomp_notif) -> bool {
    place_of_path(call).is_some()
}

fn place_of_path(call: &seccomp_notif) -> Option<usize> {
    CALLS.iter().find(|(number, _)| *number == c_long::from(call.data.nr)).map(|&(_, at)| at)
}

/// What `call` renames, if that is a directory on an overlay.
pub(super) fn directory_in(call: &seccomp_notif) -> Option<PathBuf> {
    let path = super::path_in(call, place_of_path(call)?)?;
    // A slash at the end would have a link followed.
    let path = path.parent()?.join(path.file_name()?);
    let is_directory = path.symlink_metadata().is_ok_and(|found| found.is_dir());
    (is_directory && statfs(&path).ok()?.f_type == libc::OVERLAYFS_SUPER_MAGIC).then_some(path)
}

/// Makes `directory` one that can be renamed. If that fails, as when something in it is a mount
/// point, it stays as it was.
pub(super) fn loosen(directory: &Path) -> io::Result<()> {
    let parent = directory.parent().ok_or(ErrorKind::InvalidInput)?;
    let aside = tempfile::Builder::new().prefix(".musher-moving-").tempdir_in(parent)?.keep();
    let fresh = aside.join("entries");
    let outcome = fs::create_dir(&fresh).and_then(|()| {
        // This always fails, since `aside` is not empty. An overlay's own objection comes first.
        let is_held = fs::rename(directory, &aside).is_err_and(|it| is_refused_by_overlay(&it));
        if is_held { replace(directory, &fresh) } else { Ok(()) }
    });
    // Neither goes if it still holds anything.
    _ = [fresh, aside].map(fs::remove_dir);
    outcome
}

fn replace(directory: &Path, fresh: &Path) -> io::Result<()> {
    let found = directory.symlink_metadata()?;
    let replace = || {
        move_entries(directory, fresh)?;
        let opened = File::open(fresh)?;
        opened.set_modified(found.modified()?)?;
        opened.set_permissions(found.permissions())?;
        fs::rename(fresh, directory)
    };
    replace().inspect_err(|_| _ = move_entries(fresh, directory))
}

fn move_entries(from: &Path, to: &Path) -> io::Result<()> {
    for entry in Vec::from_iter(fs::read_dir(from)?) {
        let name = entry?.file_name();
        let (old, new) = (from.join(&name), to.join(&name));
        match fs::rename(&old, &new) {
            Err(error) if is_refused_by_overlay(&error) && !old.is_symlink() && old.is_dir() => {
                loosen(&old)?;
                fs::rename(&old, &new)
            }
            moved => moved,
        }?;
    }
    Ok(())
}

fn is_refused_by_overlay(error: &io::Error) -> bool {
    error.kind() == ErrorKind::CrossesDevices
}
