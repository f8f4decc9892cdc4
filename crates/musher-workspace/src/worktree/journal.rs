//! The renames that put a merge on disk. They are noted first, so that they can be taken back after
//! a failure, or by a later process after a crash.

use std::{
    ffi::OsString,
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use musher_host::{Place, Scratch, door, remove_all};
use rustix::fs::{AtFlags, linkat};
use serde::{Deserialize, Serialize};

use crate::{layout::manifest::Version, tree::about};

const PREFIX: &str = "merge-";
const STAGING: &str = "staging";

/// Dropping it says that the merge is over, one way or the other.
pub(super) struct Journal {
    scratch: Scratch,
    /// The folder in the workspace that holds the new files, and then the old ones.
    pub(super) staging: PathBuf,
}

/// One file of the merge. Its names need not be text.
#[derive(Serialize, Deserialize)]
pub(super) struct Entry {
    path: OsString,
    backup: OsString,
    /// The new file, and its identity, which a rename leaves as it is.
    draft: Option<(OsString, (u64, Version))>,
    /// For each folder above `path`, nearest first, its mode if it existed before the merge. The
    /// workspace and the folders above that are left out.
    folders: Vec<Option<u32>>,
    /// The same for the file's old name if it has moved, or else the child's. New folders are made like those.
    #[serde(skip)]
    old_folders: Vec<Option<u32>>,
}

impl Entry {
    pub(super) fn new(workspace: &Path, path: &Path, backup: &Path, draft: Option<&Path>) -> Self {
        let (folders, old_folders) = (modes_above(workspace, path), Vec::new());
        let draft = draft.and_then(|draft| Some((draft.into(), identity(draft)?)));
        Self { path: path.into(), backup: backup.into(), draft, folders, old_folders }
    }

    pub(super) fn with_folders_like(self, top: &Path, other: &Path) -> Self {
        Self { old_folders: modes_above(top, other), ..self }
    }

    fn carry_out(&self) -> io::Result<()> {
        let Some((draft, _)) = &self.draft else {
            // As git does, it removes the folders that are left empty.
            return rename(&self.path, &self.backup).map(|()| self.prune_folders(|_| true));
        };
        self.make_folders()?;
        if identity(self.path.as_ref()).is_some() {
            // With a second name as the backup, readers never find the file missing.
            let (old, backup) =
                (Place::find(self.path.as_ref())?, Place::find(self.backup.as_ref())?);
            linkat(&old.folder, &old.name, &backup.folder, &backup.name, AtFlags::empty())
                .or_else(|_| old.rename(&backup))?;
        }
        rename(draft, &self.path)
    }

    /// It may have been carried out in part or not at all. What somebody has written since stays.
    fn take_back(&self) -> io::Result<()> {
        let found = identity(self.path.as_ref());
        let is_merged = found.is_some() && found == self.draft.as_ref().map(|it| it.1);
        if identity(self.backup.as_ref()).is_none() {
            is_merged.then(|| Place::find(self.path.as_ref())?.remove_file()).transpose()?;
            self.prune_folders(|mode| mode.is_none());
        } else if is_merged || found.is_none() {
            self.make_folders()?;
            rename(&self.backup, &self.path)?;
        }
        Ok(())
    }

    fn folders(&self) -> Vec<(&Path, Option<u32>)> {
        Path::new(&self.path).ancestors().skip(1).zip(self.folders.iter().copied()).collect()
    }

    fn make_folders(&self) -> io::Result<()> {
        for (level, (folder, mode)) in self.folders().into_iter().enumerate().rev() {
            // Its owner has yet to put files in it.
            let like_old = || Some((*self.old_folders.get(level)?)? | 0o700);
            Place::find(folder)?.create_folder(mode.or_else(like_old).unwrap_or(0o777))?;
        }
        Ok(())
    }

    fn prune_folders(&self, may_go: fn(Option<u32>) -> bool) {
        for (folder, _) in self.folders().into_iter().take_while(|(_, mode)| may_go(*mode)) {
            let _ = Place::find(folder).and_then(|it| it.remove_folder());
        }
    }
}

impl Journal {
    pub(super) fn begin(home: &Path, workspace: &Path) -> io::Result<Self> {
        let scratch = Scratch::new_in(home, PREFIX)?;
        let name = scratch.path().file_name().unwrap_or_default().display();
        let journal = Self { staging: workspace.join(format!(".musher-{name}")), scratch };
        std::os::unix::fs::symlink(&journal.staging, journal.scratch.path().join(STAGING))?;
        let staging = door::through(&journal.staging).into_owned();
        fs::create_dir(&staging)?;
        fs::write(staging.join(".gitignore"), "*")?;
        Ok(journal)
    }

    /// Notes `entries`, and carries them all out or none. The error says in what state the files are.
    pub(super) fn carry_out(self, entries: &[&Entry]) -> Result<(), String> {
        let step = |entry: &&Entry| entry.carry_out().map_err(about(entry.path.as_ref()));
        let noted = self.scratch.write_note(&entries).map_err(about(self.scratch.path()));
        let Err(cause) = noted.and_then(|()| entries.iter().try_for_each(step)) else {
            return Ok(());
        };
        Err(match self.take_back(entries) {
            Ok(()) => format!("{cause}. Nothing was applied."),
            Err(also) => format!("{cause}, and {also}."),
        })
    }

    /// If that fails, the old files stay where they are, for the next process to put back.
    fn take_back(self, entries: &[&Entry]) -> Result<(), String> {
        let Some(error) =
            entries.iter().rev().filter_map(|it| it.take_back().err()).reduce(|first, _| first)
        else {
            return Ok(());
        };
        let old = self.staging.display().to_string();
        std::mem::forget(self);
        Err(format!("it could not be taken back ({error}). The old files are in {old}"))
    }

    /// Takes back every merge that was cut off. Says what became of each.
    pub(super) fn recover(home: &Path) -> Vec<String> {
        let mut news = Vec::new();
        for scratch in Scratch::abandoned_in(home, PREFIX) {
            let staging = fs::read_link(scratch.path().join(STAGING)).unwrap_or_default();
            let entries: Vec<Entry> = scratch.note().unwrap_or_default();
            let folder = staging.parent().unwrap_or(&staging).display().to_string();
            match (Self { scratch, staging }).take_back(&Vec::from_iter(&entries)) {
                Ok(()) if entries.is_empty() => {}
                Ok(()) => news.push(format!(
                    "a merge into {folder} was cut off, and has been taken back; it can be made again"
                )),
                Err(cause) => news.push(format!("a merge was cut off, and {cause}")),
            }
        }
        news
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        // Without the old files, the steps would remove new ones and put nothing back.
        self.scratch.remove_note();
        let _ = remove_all(&door::through(&self.staging));
        self.scratch.remove();
    }
}

fn modes_above(workspace: &Path, path: &Path) -> Vec<Option<u32>> {
    let above = path.ancestors().skip(1).take_while(|folder| !workspace.starts_with(folder));
    let mode = |folder: &Path| Some(door::inspect(folder).ok().filter(|it| it.is_dir())?.mode());
    above.map(mode).collect()
}

fn rename(from: &OsString, to: &OsString) -> io::Result<()> {
    Place::find(from.as_ref())?.rename(&Place::find(to.as_ref())?)
}

fn identity(path: &Path) -> Option<(u64, Version)> {
    let found = door::inspect(path).ok().filter(|it| it.is_file() || it.is_symlink())?;
    Some((found.ino(), Version::of(&found)))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;
    use crate::testing::Project;

    #[test]
    fn a_merge_that_was_cut_off_is_taken_back_but_for_later_edits() {
        let project = Project::new();
        let (home, workspace) = (project.outside(""), project.path(""));
        let journal = Journal::begin(&home, &workspace).unwrap();
        let names = ["replaced", "added", "edited", "dir/deleted", "unreached"];
        let files = names.map(|name| {
            let stem = name.replace('/', "-");
            let (draft, backup) =
                (journal.staging.join(&stem), journal.staging.join(stem + ".old"));
            fs::write(&draft, "new").unwrap();
            (project.put(name, "old"), backup, Some(draft).filter(|_| name != "dir/deleted"))
        });
        fs::remove_file(&files[1].0).unwrap();
        let entries = files
            .each_ref()
            .map(|(path, old, new)| Entry::new(&workspace, path, old, new.as_deref()));
        journal.scratch.write_note(&entries).unwrap();
        for (path, backup, draft) in &files[..4] {
            let _ = fs::rename(path, backup);
            draft.iter().for_each(|draft| fs::rename(draft, path).unwrap());
        }
        fs::remove_dir(project.path("dir")).unwrap();
        project.put("edited", "the person's");
        assert!(Journal::recover(&home).is_empty(), "its process is still at work");
        // As the end of the process leaves it.
        let left = home.join(format!("{PREFIX}left"));
        crate::tree::copy_all(journal.scratch.path(), &left).unwrap();

        assert!(Journal::recover(&home)[0].contains("taken back"));
        let texts = names.map(|name| fs::read_to_string(project.path(name)).unwrap_or_default());
        assert_eq!(texts, ["old", "", "the person's", "old", "old"]);
        assert!(!journal.staging.exists() && !left.exists());
    }

    #[test]
    fn folders_are_as_they_were_after_a_merge_that_fails() {
        let project = Project::new();
        let (file, deleted) = (project.put("a", "old"), project.put("private/b", "old"));
        fs::set_permissions(project.path("private"), PermissionsExt::from_mode(0o700)).unwrap();
        project.put("occupied/c", "");
        let journal = Journal::begin(&project.outside(""), &project.path("")).unwrap();
        let steps = [
            (&file, false),
            (&deleted, false),
            (&project.path("a/deep/er"), true),
            (&project.path("occupied"), true),
        ];
        let entries = steps.iter().enumerate().map(|(at, (path, is_added))| {
            let draft = journal.staging.join(at.to_string());
            fs::write(&draft, "new").unwrap();
            Entry::new(
                &project.path(""),
                path,
                &draft.with_extension("old"),
                is_added.then_some(&*draft),
            )
        });
        let entries = Vec::from_iter(entries);

        assert!(
            journal
                .carry_out(&Vec::from_iter(&entries))
                .unwrap_err()
                .ends_with("Nothing was applied.")
        );
        assert_eq!([project.text("a"), project.text("private/b")], ["old", "old"]);
        assert_eq!(project.path("private").metadata().unwrap().mode() & 0o777, 0o700);
    }
}
