//! Has a command's git pass over the tracked files that a rule hides, at which it would stop.
//!
//! They are marked `skip-worktree` in the draft's index, and the real index never gets the marks.

use std::{
    fs::File,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use super::{Draft, swap::Content};
use crate::{
    git::{Git, Repository, fields, path},
    tree::{self, about, stamp},
};

impl Draft {
    /// Marks the files at or below the `hidden` paths. Call it before the command starts.
    pub(in crate::git) async fn withhold(
        &mut self,
        git: &Git,
        hidden: &[PathBuf],
    ) -> Result<(), String> {
        let Repository { root, own, common, .. } = self.origin.repository.clone();
        let inside = hidden.iter().filter_map(|it| it.strip_prefix(&root).ok());
        let inside = Vec::from_iter(inside.map(PathBuf::from));
        let Ok(name) = own.strip_prefix(&common).map(|it| it.join("index")) else { return Ok(()) };
        let Some(index) = (!inside.is_empty()).then(|| self.earlier_index()).flatten() else {
            return Ok(());
        };
        let git = git.at(&root).in_repository(&own).await?;
        let (index, withheld) = self.mark(&git, index, &inside, true).await?;
        if withheld.is_empty() {
            return Ok(());
        }
        self.origin.withheld = withheld;
        let drafted = self.own().join(&name);
        let write = || {
            self.scratch.write_note(&self.origin)?;
            tree::make_parent(&drafted)?;
            index.write_to(&File::create(&drafted)?)?;
            drafted.metadata()
        };
        let written = write().map_err(about(&drafted))?;
        self.carried.insert(name, Some(stamp(&written)));
        Ok(())
    }

    /// The command's `index` without the marks.
    pub(super) async fn unmarked(&self, git: &Git, index: Content) -> Result<Content, String> {
        if self.origin.withheld.is_empty() {
            return Ok(index);
        }
        Ok(self.mark(git, index, &self.origin.withheld, false).await?.0)
    }

    /// Sets or clears the mark on the files at or below `places`. Also gives those that it changed.
    async fn mark(
        &self,
        git: &Git,
        mut index: Content,
        places: &[PathBuf],
        is_set: bool,
    ) -> Result<(Content, Vec<PathBuf>), String> {
        let (tag, flag) =
            if is_set { (b"H ", "--skip-worktree") } else { (b"S ", "--no-skip-worktree") };
        let copy = self.copy_of(&index)?;
        let git = git.with_index(&copy);
        let listing = git.args(["ls-files", "-z", "-t"]).bytes().await?;
        let files = fields(&listing).filter_map(|entry| entry.strip_prefix(tag)).map(path);
        let is_meant =
            |file: &Path| file.to_str().is_some() && places.iter().any(|it| file.starts_with(it));
        let files = Vec::from_iter(files.filter(|file| is_meant(file)));
        if !files.is_empty() {
            let names = files.iter().flat_map(|file| [file.as_os_str().as_bytes(), b"\0"]);
            let update = git.args(["update-index", "--no-split-index", flag, "-z", "--stdin"]);
            update.input(Vec::from_iter(names).concat()).run().await?;
            // The index keeps its time, by which git knows which entries to doubt.
            index.bytes = Content::at(&copy).ok_or("git left no index")?.bytes;
        }
        Ok((index, files))
    }
}
