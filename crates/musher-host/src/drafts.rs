//! Removing the drafts that a crash leaves.

use std::{
    collections::BTreeSet,
    ffi::OsString,
    io,
    path::{Path, PathBuf},
};

use crate::{Place, Scratch, disk, place::DRAFT_START};

const PREFIX: &str = "drafts-";

/// Notes in `home` that [`Place::with_draft`] is used in `folders`, until the result is dropped.
pub fn announce(home: &Path, folders: impl Iterator<Item = PathBuf>) -> io::Result<Scratch> {
    let scratch = Scratch::temporary_in(home, PREFIX)?;
    scratch.write_note(&(&*DRAFT_START, BTreeSet::from_iter(folders.map(OsString::from))))?;
    Ok(scratch)
}

/// Removes the drafts of the processes that announced some in `home`, and were killed.
pub fn recover(home: &Path) {
    for scratch in Scratch::abandoned_in(home, PREFIX) {
        let (start, folders): (String, Vec<OsString>) = scratch.note().unwrap_or_default();
        for entry in folders.iter().flat_map(disk::entries) {
            if entry.file_name().as_encoded_bytes().starts_with(start.as_bytes()) {
                _ = Place::find(&entry.path()).and_then(|it| it.remove_file());
            }
        }
        scratch.remove();
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn only_the_drafts_of_a_process_that_has_gone_are_removed() {
        let folder = tempfile::tempdir().unwrap();
        let (top, home) = (folder.path().canonicalize().unwrap(), folder.path().join("home"));
        let announced = announce(&home, [top.clone()].into_iter()).unwrap();
        let files =
            [format!("{}1.tmp", *DRAFT_START), ".musher-another.tmp".into()].map(|it| top.join(it));
        files.iter().for_each(|file| fs::write(file, "").unwrap());
        let left_by_recovery = || {
            recover(&home);
            files.each_ref().map(|file| file.exists())
        };
        assert_eq!(left_by_recovery(), [true, true]);
        // The lock goes with a killed process, and the note stays.
        let note: serde_json::Value = announced.note().unwrap();
        drop(announced);
        Scratch::new_in(&home, PREFIX).unwrap().write_note(&note).unwrap();
        assert_eq!(left_by_recovery(), [false, true]);
        assert_eq!(disk::entries(&home).count(), 0);
    }
}
