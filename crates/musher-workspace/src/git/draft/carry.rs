//! Carries the harmless part of a draft back to the real git directory.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{self, Seek},
    path::{Path, PathBuf},
};

use futures_util::future::OptionFuture;
use musher_host::{open, task};

use super::{Change, Draft, swap::Content};
use crate::{
    git::{
        Git, Notes,
        index::Entries,
        objects,
        role::{Role, harmless_steps},
        settings,
        tips::Tips,
    },
    tree::{about, stamp},
};

/// One git directory's share of the changes: the repository's own, or a submodule's.
struct Share<'a> {
    git: Git,
    common: PathBuf,
    /// Removals come first, as they may free a name.
    changes: Vec<&'a Change>,
}

/// An index that the command wrote.
struct Index<'a> {
    change: &'a Change,
    content: Content,
    /// `None` if git cannot read it.
    entries: Option<Entries>,
}

impl<'a> Share<'a> {
    fn with_role(&self, role: Role) -> impl Iterator<Item = &'a Change> {
        self.changes.iter().copied().filter(move |change| change.place.role == role)
    }

    fn written(&self, role: Role) -> impl Iterator<Item = &'a Change> {
        self.with_role(role).filter(|change| change.found.is_some())
    }
}

impl Draft {
    /// Gives the git directories whose refs, index and state it had to leave as they were.
    pub(super) async fn carry(
        &mut self,
        git: &Git,
        changes: &[Change],
        notes: &mut Notes,
    ) -> Result<Vec<PathBuf>, String> {
        let is_refused = |change: &&Change| {
            change.place.role == Role::Refused
                || change.found.as_ref().is_some_and(|found| !found.is_file())
        };
        let (locks, changes): (Vec<_>, Vec<_>) =
            changes.iter().partition(|it| it.place.role == Role::Lock);
        // A stale lock that the command removed would keep its other changes out.
        for lock in
            locks.into_iter().filter(|it| it.found.is_none() && !self.is_contested(&it.path))
        {
            let _ = fs::remove_file(self.common().join(&lock.path));
        }
        let (refused, changes): (Vec<_>, Vec<_>) =
            changes.into_iter().filter(|it| it.place.role != Role::Litter).partition(is_refused);
        notes.refused.extend(refused.iter().map(|change| change.path.display().to_string()));

        let mut left = Vec::new();
        for git_dir in BTreeSet::from_iter(changes.iter().map(|change| &change.place.git_dir)) {
            let changes = changes.iter().copied().filter(|it| it.place.git_dir == *git_dir);
            let share = self.share(git, git_dir, changes.collect()).map_err(about(git_dir))?;
            self.carry_settings(&share, notes).await?;
            let has_refs = share.with_role(Role::Ref).next().is_some();
            // These wait for git, which every commit would otherwise do three times in a row.
            let (before, index) = tokio::join!(
                OptionFuture::from(has_refs.then(|| Tips::read(&share.git, &share.common))),
                async {
                    self.carry_objects(&share, notes).await?;
                    self.new_index(&share).await
                }
            );
            let index = index?;
            let needs_base = index.is_some() && self.own_index(git_dir).is_none();
            let base = OptionFuture::from(needs_base.then(|| share.git.resolve("HEAD"))).await;
            let base = base.and_then(Result::ok).flatten();
            if let Some(before) = before
                && !self.carry_refs(&share, before, notes).await?
            {
                left.push(git_dir.clone());
                continue;
            }
            self.carry_state(&share, notes).await?;
            if let Some(index) = index {
                self.carry_index(&share, index, base, notes).await?;
            }
        }
        Ok(left)
    }

    fn share<'a>(
        &self,
        git: &Git,
        git_dir: &Path,
        changes: Vec<&'a Change>,
    ) -> io::Result<Share<'a>> {
        let repository = &self.origin.repository;
        if git_dir.as_os_str().is_empty() {
            let common = repository.common.clone();
            return Ok(Share { git: git.on(&repository.own), common, changes });
        }
        // A submodule that the command has cloned needs these to be a repository at all.
        let common = repository.common.join(git_dir);
        ["objects", "refs"].iter().try_for_each(|name| fs::create_dir_all(common.join(name)))?;
        objects::add_file(&self.own().join(git_dir).join("HEAD"), &common.join("HEAD"))?;
        Ok(Share { git: git.on(&common), common, changes })
    }

    /// What the command left in the file of `change`. It fails if the command has written it again,
    /// since it may then name objects that have not been carried back.
    fn content(&self, change: &Change) -> Result<Option<Content>, String> {
        let path = self.own().join(&change.path);
        let read = |found| {
            let file = open::for_reading(&path)?;
            let (content, is_same) =
                (Content::of(&file)?, stamp(&file.metadata()?) == stamp(found));
            is_same.then_some(content).ok_or_else(|| io::Error::other("it is still changing"))
        };
        change.found.as_ref().map(read).transpose().map_err(about(&path))
    }

    async fn carry_settings(&mut self, share: &Share<'_>, notes: &mut Notes) -> Result<(), String> {
        for change in share.written(Role::Settings) {
            let Some(mut content) = self.content(change)? else { continue };
            let real = Content::at(&self.common().join(&change.path)).map(|it| it.bytes);
            let later = Some(&content.bytes[..]);
            content.bytes = notes
                .take(settings::sift(&share.git, &share.common, real.as_deref(), later).await?);
            if real.as_ref() != Some(&content.bytes) && !self.swap(change, Some(&content)).await? {
                notes.lines.push(contested("git's settings"));
            }
        }
        Ok(())
    }

    async fn carry_objects(&self, share: &Share<'_>, notes: &mut Notes) -> Result<(), String> {
        let (own, common, store) =
            (self.own(), self.common().to_owned(), share.common.join("objects"));
        let paths = |role| Vec::from_iter(share.written(role).map(|change| change.path.clone()));
        for pack in paths(Role::Pack) {
            if let Err(cause) = objects::add_pack(&share.git, &own.join(&pack), &store).await {
                notes.lines.push(format!("A pack of new git objects was not kept: {cause}"));
            }
        }
        let (loose, additions) = (paths(Role::Object), paths(Role::Addition));
        let add = move || {
            let mut false_ones = Vec::new();
            for path in loose {
                if !objects::add_loose(&own.join(&path), &store)? {
                    false_ones.push(path.display().to_string());
                }
            }
            let add = |path: &PathBuf| objects::add_file(&own.join(path), &common.join(path));
            additions.iter().try_for_each(add).map(|()| false_ones)
        };
        notes.refused.extend(task::blocking(add).await.map_err(about(&share.common))?);
        Ok(())
    }

    /// Tells whether the refs were sound, so that what goes with them can follow.
    async fn carry_refs(
        &mut self,
        share: &Share<'_>,
        before: Result<Tips, String>,
        notes: &mut Notes,
    ) -> Result<bool, String> {
        let Share { git, common, .. } = share;
        // Refs that were packed lose their own files, which is safe only if the pack comes back.
        let is_pack_lost = share
            .with_role(Role::Ref)
            .any(|change| change.path.ends_with("packed-refs") && self.is_contested(&change.path));
        let (mut overtaken, mut replaced) = (Tips::default(), Vec::new());
        // A commit that was meant for the current branch must not land on another.
        let abandoned = self.abandoned_branch();
        let is_astray = |change: &Change| Some(&change.path) == abandoned.as_ref();
        let contents = share.with_role(Role::Ref).map(|change| self.content(change));
        let contents = contents.collect::<Result<Vec<_>, _>>()?;
        for (change, new) in share.with_role(Role::Ref).zip(contents) {
            let old = Content::at(&self.common().join(&change.path));
            if !is_astray(change)
                && (new.is_some() || !is_pack_lost)
                && self.swap(change, new.as_ref()).await?
            {
                replaced.push((change, old));
                continue;
            }
            let name = change.path.display().to_string();
            notes.lines.push(contested(if is_astray(change) {
                "the current branch"
            } else {
                &name
            }));
            let text = new.map(|it| String::from_utf8_lossy(&it.bytes).trim().to_owned());
            let id = text.filter(|text| text.bytes().all(|byte| byte.is_ascii_hexdigit()));
            overtaken.0.extend(id.map(|id| (id, format!("this command's {name}"))));
        }
        match (before, Tips::read(git, common).await) {
            (Ok(_), Err(cause)) => {
                for (change, old) in replaced.into_iter().rev() {
                    self.swap(change, old.as_ref()).await?;
                }
                notes.lines.push(format!("The changes to git's refs were not kept: {cause}"));
                return Ok(false);
            }
            (before, Ok(now)) => {
                overtaken.0.extend(before.unwrap_or_default().0);
                overtaken.keep_lost(git, &now, notes).await?;
            }
            // The repository was damaged before, and the command may be mending it.
            (Err(_), Err(_)) => {}
        }
        Ok(!share.with_role(Role::Ref).any(is_astray))
    }

    async fn carry_state(&mut self, share: &Share<'_>, notes: &mut Notes) -> Result<(), String> {
        for change in &share.changes {
            let role = change.place.role;
            if !matches!(role, Role::Log | Role::State | Role::Steps) {
                continue;
            }
            let mut content = self.content(change)?;
            content.iter_mut().for_each(|it| self.remove_patterns(&change.path, it));
            if let (Role::Steps, Some(list)) = (role, &mut content) {
                let had_commands;
                (list.bytes, had_commands) = harmless_steps(&list.bytes);
                notes.refused.extend(had_commands.then(|| "the `exec` steps of the rebase".into()));
            }
            let shortens_log = role == Role::Log
                && (content.as_ref().zip(Content::at(&self.common().join(&change.path))))
                    .is_some_and(|(new, old)| !new.bytes.starts_with(&old.bytes));
            if !shortens_log {
                self.swap(change, content.as_ref()).await?;
            }
        }
        Ok(())
    }

    /// A sparse index names trees, so the new objects must be there first.
    async fn new_index<'a>(&self, share: &Share<'a>) -> Result<Option<Index<'a>>, String> {
        let Some(change) = share.written(Role::Index).next() else { return Ok(None) };
        let Some(content) = self.content(change)? else { return Ok(None) };
        let entries = self.entries(&share.git, &content).await.ok();
        let is_own = self.common().join(&change.place.git_dir) == self.origin.repository.own;
        let content = match entries.is_some() && is_own {
            true => self.unmarked(&share.git, content).await?,
            false => content,
        };
        Ok(Some(Index { change, content, entries }))
    }

    /// `base` is the commit that `HEAD` named before, where the index of that time is not known.
    async fn carry_index(
        &mut self,
        share: &Share<'_>,
        Index { change, content, entries }: Index<'_>,
        base: Option<String>,
        notes: &mut Notes,
    ) -> Result<(), String> {
        let Some(entries) = entries.filter(|it| !it.has_stray_path()) else {
            notes.refused.push("an index that git did not write".into());
            return Ok(());
        };
        let (is_own, real) =
            (change.place.git_dir.as_os_str().is_empty(), self.common().join(&change.path));
        if !self.swap(change, Some(&content)).await? {
            // An editor's `git status` is enough to rewrite the index, so both changes are kept.
            let earlier = self.earlier_entries(share, &change.place.git_dir, base).await?;
            let replay = async |copy: &Path| entries.replay(&earlier, &share.git, copy).await;
            self.amend_index(&real, replay).await?;
        }
        if is_own {
            self.index = open::for_reading(&self.own().join(&change.path)).ok();
        }
        Ok(())
    }

    fn own_index(&self, git_dir: &Path) -> Option<&File> {
        self.index.as_ref().filter(|_| git_dir.as_os_str().is_empty())
    }

    /// Those of the index that the command started from, or else those of the commit `base`.
    async fn earlier_entries(
        &self,
        share: &Share<'_>,
        git_dir: &Path,
        base: Option<String>,
    ) -> Result<Entries, String> {
        if let Some(mut file) = self.own_index(git_dir) {
            let index = file.rewind().and_then(|()| Content::of(file)).map_err(about(git_dir))?;
            return self.entries(&share.git, &index).await;
        }
        let index = self.scratch.path().join("base-index");
        let read = share.git.with_index(&index).args(["read-tree"]);
        read.args([base.as_deref().unwrap_or("--empty")]).run().await?;
        Entries::read(&share.git, &index).await
    }

    /// Lists a copy of an index, which no job can change meanwhile.
    async fn entries(&self, git: &Git, index: &Content) -> Result<Entries, String> {
        Entries::read(git, &self.copy_of(index)?).await
    }

    pub(super) fn copy_of(&self, index: &Content) -> Result<PathBuf, String> {
        let copy = self.scratch.path().join("index");
        File::create(&copy).and_then(|file| index.write_to(&file)).map_err(about(&copy))?;
        Ok(copy)
    }
}

fn contested(what: &str) -> String {
    format!("Somebody else changed {what} while the command ran, so its own change was not kept.")
}
