//! Walking and copying folders. No link is followed.

use std::{
    borrow::Borrow,
    fs::{self, File, Metadata},
    io::{self, Read},
    os::unix::fs::{MetadataExt, OpenOptionsExt, symlink},
    path::{Path, PathBuf},
};

use musher_host::{disk, door, open};
use musher_protocol::bytes::digest;
use walkdir::WalkDir;

/// Names in one [`list`].
const MAX_LISTED: usize = 20;

/// Differs after any change to a file.
pub(crate) type Stamp = (u64, u64, i64, i64);

pub(crate) fn stamp(of: &Metadata) -> Stamp {
    (of.ino(), of.len(), of.ctime(), of.ctime_nsec())
}

/// Everything under `root`, by its path from there, each folder before what it holds.
pub(crate) fn walk(root: &Path) -> impl Iterator<Item = (PathBuf, Metadata)> {
    walk_where(root, |_| true)
}

/// As [`walk`], without the entries that fail `is_wanted` and all that they hold.
pub(crate) fn walk_where(
    root: &Path,
    mut is_wanted: impl FnMut(&Path) -> bool,
) -> impl Iterator<Item = (PathBuf, Metadata)> {
    let entries = WalkDir::new(root).min_depth(1).follow_root_links(false).sort_by_file_name();
    entries.into_iter().filter_entry(move |entry| is_wanted(entry.path())).flatten().filter_map(
        move |entry| Some((entry.path().strip_prefix(root).ok()?.into(), entry.metadata().ok()?)),
    )
}

/// Copies one file, link or empty folder to a new name. Sockets and the like are passed over.
pub(crate) fn copy_entry(source: &Path, target: &Path, found: &Metadata) -> io::Result<()> {
    if found.is_symlink() {
        symlink(fs::read_link(source)?, target)
    } else if found.is_dir() {
        fs::create_dir_all(target)
    } else if found.is_file() {
        copy_file(source, target)
    } else {
        Ok(())
    }
}

/// Copies a regular file to a new name, with the time stamp that git and build tools go by.
pub(crate) fn copy_file(source: &Path, target: &Path) -> io::Result<()> {
    let create = |mode| File::options().write(true).create_new(true).mode(mode).open(target);
    copy_open(&open::for_reading(source)?, create).map(drop)
}

/// As [`copy_file`], into the file that `create` makes with a given mode.
pub(crate) fn copy_open(
    original: &File,
    create: impl FnOnce(u32) -> io::Result<File>,
) -> io::Result<File> {
    let found = original.metadata()?;
    open::require_regular(found.file_type())?;
    let mut copy = create(found.mode() & 0o777)?;
    // This shares blocks where the file system can.
    io::copy(&mut original.take(found.len()), &mut copy)?;
    copy.set_modified(found.modified()?).map(|()| copy)
}

/// Gives a file a second name, or else copies it. Only for files that nobody writes in place.
pub(crate) fn link_entry(source: &Path, target: &Path, found: &Metadata) -> io::Result<()> {
    if !found.is_dir() && fs::hard_link(source, target).is_ok() {
        return Ok(());
    }
    copy_entry(source, target, found)
}

/// Makes `target` a copy of a file or a whole folder, or removes it if there is no `source`.
pub(crate) fn copy_all(source: &Path, target: &Path) -> io::Result<()> {
    let (source, target) = (&*door::through(source), &*door::through(target));
    disk::remove_all(target)?;
    let Ok(found) = source.symlink_metadata() else { return Ok(()) };
    make_parent(target)?;
    copy_entry(source, target, &found)?;
    walk(source).try_for_each(|(path, found)| {
        disk::unless_gone(copy_entry(&source.join(&path), &target.join(&path), &found))
    })
}

pub(crate) fn make_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
}

/// A file name that stands for `path`.
pub(crate) fn name_for(path: &Path) -> String {
    digest(path.as_os_str().as_encoded_bytes())[..16].into()
}

/// Puts `path` in front of an error.
pub(crate) fn about(path: &Path) -> impl Fn(io::Error) -> String {
    move |error| format!("{}: {error}", path.display())
}

/// The first of `names`, and how many more there are.
pub(crate) fn list(names: &[impl Borrow<str>]) -> String {
    match names.split_at_checked(MAX_LISTED) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}
