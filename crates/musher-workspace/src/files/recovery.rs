//! Takes back the saves that a crash cut off.

use std::{
    collections::BTreeSet,
    fs::Permissions,
    io,
    os::unix::fs::{FileTypeExt, PermissionsExt},
    path::{Path, PathBuf},
};

use musher_host::{Place, door, open};

use super::{
    journal::{Journal, Overwrite, Patched, Unfinished},
    save::Claim,
};
use crate::tree::list;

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
    let (mut restored, mut worked_on) = (Vec::new(), Vec::new());
    for file in files {
        match put_back(file, home).map_err(naming(&file.path))? {
            Found::Patched => restored.push(file.path.to_string_lossy()),
            Found::WorkedOn => worked_on.push(file.path.to_string_lossy()),
            Found::Unreached => {}
        }
    }
    let folders = files.iter().flat_map(|it| it.path.ancestors().skip(1).take(it.new_folders));
    remove_unused(&folders.map(PathBuf::from).collect());

    let sentences = [
        ("It has been taken back in", restored),
        ("These have changed since, and may hold part of it:", worked_on),
    ];
    let told = sentences.iter().filter(|(_, names)| !names.is_empty());
    let told = String::from_iter(told.map(|(start, names)| format!(" {start} {}.", list(names))));
    Ok((!told.is_empty()).then(|| format!("a patch was cut off.{told}")))
}

/// Removes the new `folders` of a patch, unless they have come into use.
pub(super) fn remove_unused(folders: &BTreeSet<PathBuf>) {
    for folder in folders.iter().rev() {
        _ = Place::find(folder).and_then(|place| place.remove_folder());
    }
}

/// The state of one file of a patch.
enum Found {
    Unreached,
    Patched,
    WorkedOn,
}

/// Puts the file back if it is as the patch left it.
fn put_back(file: &Patched<Vec<u8>>, home: &Path) -> io::Result<Found> {
    let Patched { path, mode, old, new, .. } = file;
    let Ok(place) = Place::find(path) else { return Ok(Found::Unreached) };
    match door::inspect(path).map(|found| found.file_type()) {
        // This is how the folder of a thin worktree shows that a file was deleted.
        Ok(kind) if kind.is_char_device() && new.is_none() => place.remove_file()?,
        Ok(kind) if !kind.is_file() => return Ok(Found::WorkedOn),
        _ => {}
    }
    let claim = Claim::take(path)?;
    match claim.bytes() {
        found if found == new.as_deref() => {}
        Some(found) if Some(found) != old.as_deref() => return Ok(Found::WorkedOn),
        _ => return Ok(Found::Unreached),
    }
    match old.as_ref().zip(*mode) {
        Some((old, mode)) => {
            claim.save(old, home)?;
            // Only its owner can.
            _ = open::for_reading(path)?.set_permissions(Permissions::from_mode(mode));
        }
        None => claim.remove()?,
    }
    Ok(Found::Patched)
}
