//! Takes back the saves that a crash cut off.

use std::{
    fs::Permissions,
    io,
    os::unix::fs::{FileTypeExt, PermissionsExt},
    path::Path,
};

use musher_host::{Place, door, open};

use super::{
    journal::{Journal, Overwrite, Patched, Unfinished},
    save::Claim,
};

/// Gives the news for the person. It blocks.
pub(crate) fn recover(home: &Path) -> Vec<String> {
    let settle = |journal: Journal| match take_back(&journal, home) {
        Ok(news) => {
            journal.end();
            news
        }
        // The next process tries again.
        Err(error) => Some(format!("an edit was cut off, and could not be taken back: {error}")),
    };
    Journal::abandoned_in(home).filter_map(settle).collect()
}

fn take_back(journal: &Journal, home: &Path) -> io::Result<Option<String>> {
    match journal.clear_up()? {
        Some(Unfinished::Overwrite(write)) => {
            take_back_write(&write, journal, home).map_err(naming(&write.path))
        }
        Some(Unfinished::Patch(files)) => take_back_patch(&files, home),
        None => Ok(None),
    }
}

fn naming(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::other(format!("{}: {error}", path.display()))
}

fn take_back_write(
    write: &Overwrite,
    journal: &Journal,
    home: &Path,
) -> io::Result<Option<String>> {
    let claim = Claim::take(&write.path)?;
    let fate = match claim.existing() {
        Some(found) if found.bytes() == write.old || found.bytes() == write.new => return Ok(None),
        Some(found) if write.could_leave(found.bytes()) => {
            found.write(&write.old)?;
            "has been taken back".into()
        }
        _ => {
            let kept = journal.set_aside(home)?;
            format!("the file has changed since. What it held before is in {}", kept.display())
        }
    };
    Ok(Some(format!("an edit of {} was cut off, and {fate}", write.path.display())))
}

fn take_back_patch(files: &[Patched<Vec<u8>>], home: &Path) -> io::Result<Option<String>> {
    let mut names = Vec::new();
    for file in files {
        if put_back(file, home).map_err(naming(&file.path))? {
            names.push(file.path.to_string_lossy());
        }
    }
    let news = format!("a patch was cut off, and has been taken back in {}", names.join(", "));
    Ok((!names.is_empty()).then_some(news))
}

/// Tells whether the file was as the patch left it. Anything else is later work, or was not reached.
fn put_back(Patched { path, mode, old, new }: &Patched<Vec<u8>>, home: &Path) -> io::Result<bool> {
    let Ok(place) = Place::find(path) else { return Ok(false) };
    match door::inspect(path).map(|found| found.file_type()) {
        // This is how the folder of a thin worktree shows that a file was deleted.
        Ok(kind) if kind.is_char_device() && new.is_none() => place.remove_file()?,
        Ok(kind) if !kind.is_file() => return Ok(false),
        _ => {}
    }
    let claim = Claim::take(path)?;
    if claim.bytes() != new.as_deref() {
        return Ok(false);
    }
    match old.as_ref().zip(*mode) {
        Some((old, mode)) => {
            claim.save(old, home)?;
            // Only its owner can.
            _ = open::for_reading(path)?.set_permissions(Permissions::from_mode(mode));
        }
        None => claim.remove()?,
    }
    Ok(true)
}
