//! A copy of a git directory, from which the real one is put right where there are no mounts.

use std::{
    collections::BTreeMap,
    fs::{self, Metadata},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use musher_host::{
    Scratch,
    disk::{self, changed_at},
    open, remove_all, task,
};

use super::{
    Git, Notes, Repository,
    role::{Place, Role, harmless_steps},
    settings::disarm,
    tips::Tips,
};
use crate::tree::{self, about};

const PREFIX: &str = "copy-";
/// What a command left in a git directory goes here, in case it was the person's doing.
pub(crate) const SET_ASIDE: &str = "set-aside";
/// Larger objects and packs get a second name instead of a copy, which saves them from removal
/// but not from being overwritten in place.
const MAX_COPIED_BYTES: u64 = 64 << 20;

/// Its note names the repository, and is there only while a command may be at work on it.
pub(super) struct Copy {
    pub(super) scratch: Scratch,
    repository: Repository,
}

type Files = BTreeMap<PathBuf, (Place, Metadata)>;

impl Copy {
    pub(super) fn new(home: &Path, repository: Repository) -> io::Result<Self> {
        Ok(Self { scratch: Scratch::new_in(home, PREFIX)?, repository })
    }

    /// The copies whose command was cut off by a crash. Others that were left are removed.
    pub(super) fn abandoned_in(home: &Path) -> Vec<Self> {
        let adopt = |scratch: Scratch| {
            let Some(repository) = scratch.note().filter(|it: &Repository| it.root.exists()) else {
                scratch.remove();
                return None;
            };
            Some(Self { repository, scratch })
        };
        Scratch::abandoned_in(home, PREFIX).filter_map(adopt).collect()
    }

    /// Brings the copy up to date before a command. While another runs, hooks and settings are not
    /// taken over, since it may have just changed them.
    pub(super) fn refresh(&self, is_alone: bool) -> io::Result<()> {
        let (real, copy) = (&self.repository.common, &self.folder());
        let is_taken =
            |place: &Place| is_alone || !matches!(place.role, Role::Refused | Role::Settings);
        let (present, copied) = (self.files(real), self.files(copy));
        for (path, (place, old)) in &copied {
            let is_same = (present.get(path))
                .is_some_and(|(_, new)| is_alike(old, new) || place.role.is_history());
            if !is_same && is_taken(place) {
                fs::remove_file(copy.join(path))?;
            }
        }
        for (path, (place, found)) in &present {
            if is_taken(place) && copy.join(path).symlink_metadata().is_err() {
                disk::unless_gone(bring(real, copy, path, place, found))?;
            }
        }
        ["objects", "refs"].iter().try_for_each(|name| fs::create_dir_all(copy.join(name)))?;
        self.scratch.write_note(&self.repository)
    }

    /// Takes back what a command may not do to the real git directory.
    pub(super) async fn settle(
        self: Arc<Self>,
        git: &Git,
        notes: &mut Notes,
    ) -> Result<(), String> {
        let this = Arc::clone(&self);
        let restored = task::blocking(move || this.restore()).await;
        let Restored { notes: found, settings, have_refs_moved } =
            restored.map_err(about(&self.repository.common))?;
        notes.refused.extend(found.refused);
        notes.lines.extend(found.lines);
        let Repository { common, own, .. } = &self.repository;
        for git_dir in settings {
            let earlier = fs::read(self.folder().join(&git_dir).join("config")).ok();
            let (git_dir, refused_before) = (common.join(git_dir), notes.refused.len());
            let found = open::read(&git_dir.join("config"), MAX_COPIED_BYTES);
            disarm(git, &git_dir, earlier.as_deref(), notes).await?;
            if let Some(found) = found.ok().filter(|_| notes.refused.len() > refused_before) {
                let aside = self.place_aside(&git_dir.join("config"));
                let keep =
                    tree::make_parent(&aside).and_then(|()| disk::write_whole(&aside, &found));
                keep.map_err(about(&aside))?;
            }
        }
        notes.set_aside = Some(self.place_aside(common));
        if have_refs_moved {
            let own_copy = self.folder().join(own.strip_prefix(common).unwrap_or(Path::new("")));
            let git_of_copy = git.on(&own_copy).with_objects(&common.join("objects"));
            let (before, git) = (Tips::read(&git_of_copy, &self.folder()).await?, git.on(own));
            before.keep_lost(&git, &Tips::read(&git, common).await?, notes).await?;
        }
        Ok(())
    }

    fn restore(&self) -> io::Result<Restored> {
        let (real, copy, mut restored) =
            (&self.repository.common, self.folder(), Restored::default());
        let copied = self.files(&copy);
        // A repository that was made afresh in its place has none of the old objects.
        let mut history =
            copied.iter().filter(|(_, (place, _))| place.role.is_history()).peekable();
        let is_erased = real.is_symlink()
            || ["HEAD", "objects", "refs"].iter().any(|name| !real.join(name).exists())
            || (history.peek().is_some()
                && history.all(|(path, _)| !real.join(path).exists())
                && !real.join("packed-refs").exists());
        if is_erased {
            self.set_aside(real)?;
            restored.notes.lines.push("The command erased .git. It was put back as it was.".into());
        }
        let present = self.files(real);
        for (path, (place, found)) in &present {
            if copied.get(path).is_some_and(|(_, old)| is_alike(old, found)) {
                continue;
            }
            match place.role {
                Role::Settings => restored.settings.push(place.git_dir.clone()),
                Role::Refused => self.refuse(path, &mut restored.notes)?,
                Role::Litter => {}
                // Git never rewrites an object, so the copy takes its place below.
                role if role.is_history() && copied.contains_key(path) => {
                    match has_same_bytes(&real.join(path), &copy.join(path)) {
                        // This marks the copy as the later of the two again.
                        true => fs::set_permissions(copy.join(path), found.permissions())?,
                        false => self.refuse(path, &mut restored.notes)?,
                    }
                }
                _ if !found.is_file() => self.refuse(path, &mut restored.notes)?,
                Role::Steps => {
                    if let (list, true) = harmless_steps(&fs::read(real.join(path))?) {
                        fs::write(real.join(path), list)?;
                        restored.notes.refused.push("the `exec` steps of the rebase".into());
                    }
                }
                role => restored.have_refs_moved |= role == Role::Ref,
            }
        }
        for (path, (place, found)) in &copied {
            if real.join(path).symlink_metadata().is_ok() {
                continue;
            }
            restored.have_refs_moved |= place.role == Role::Ref;
            let is_pack_index = path.extension().is_some_and(|ending| ending == "idx");
            let must_stay = matches!(
                place.role,
                Role::Object | Role::Pack | Role::Addition | Role::Settings | Role::Refused
            );
            if is_erased || must_stay || is_pack_index {
                bring(&copy, real, path, place, found)?;
            }
        }
        ["objects", "refs"].iter().try_for_each(|name| fs::create_dir_all(real.join(name)))?;
        Ok(restored)
    }

    fn refuse(&self, path: &Path, notes: &mut Notes) -> io::Result<()> {
        notes.refused.push(path.display().to_string());
        self.set_aside(&self.repository.common.join(path))
    }

    fn set_aside(&self, path: &Path) -> io::Result<()> {
        tree::copy_all(path, &self.place_aside(path))?;
        remove_all(path)
    }

    fn place_aside(&self, path: &Path) -> PathBuf {
        let home = self.scratch.path().parent().unwrap_or(self.scratch.path());
        home.join(SET_ASIDE).join(path.strip_prefix("/").unwrap_or(path))
    }

    fn files(&self, top: &Path) -> Files {
        let is_git_dir = |folder: &Path| top.join(folder).join("HEAD").is_file();
        let files = tree::walk(top).filter(|(_, found)| !found.is_dir());
        files
            .filter(|(path, _)| path.extension().is_none_or(|ending| ending != "lock"))
            .map(|(path, found)| {
                let place = Place::of(&path, &self.repository, is_git_dir);
                (path, (place, found))
            })
            .collect()
    }

    fn folder(&self) -> PathBuf {
        self.scratch.path().join("git")
    }
}

/// What is left to do once the files have been restored.
#[derive(Default)]
struct Restored {
    notes: Notes,
    /// The git directories whose settings have changed.
    settings: Vec<PathBuf>,
    have_refs_moved: bool,
}

/// Copies one file between the real git directory and its copy.
fn bring(from: &Path, to: &Path, path: &Path, place: &Place, found: &Metadata) -> io::Result<()> {
    let (source, target) = (from.join(path), to.join(path));
    tree::make_parent(&target)?;
    match place.role {
        Role::Addition => tree::link_entry(&source, &target, found),
        Role::Object | Role::Pack if found.len() > MAX_COPIED_BYTES => {
            tree::link_entry(&source, &target, found)
        }
        _ => tree::copy_entry(&source, &target, found),
    }
}

fn has_same_bytes(real: &Path, copy: &Path) -> bool {
    let read = |path| open::read(path, MAX_COPIED_BYTES).ok();
    read(real).is_some_and(|bytes| Some(bytes) == read(copy))
}

/// Whether `real` is as it was when `copy` was made. A command cannot forge the change time.
fn is_alike(copy: &Metadata, real: &Metadata) -> bool {
    copy.ino() == real.ino() || (copy.len() == real.len() && changed_at(real) < changed_at(copy))
}
