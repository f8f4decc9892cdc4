//! Has a command's git pass over the files that a rule hides, at which it would stop.
//!
//! The draft ignores them, and its index marks the tracked ones `skip-worktree`. The real repository
//! gets neither.

use std::{
    fs::File,
    io::{self, Write},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use memchr::memmem;
use musher_host::Place;
use musher_protocol::lock;

use super::{Draft, swap::Content};
use crate::{
    git::{Git, Repository, fields, path},
    overlay::stamp_at,
    tree::{Stamp, about},
};

const EXCLUDES: &str = "info/exclude";

/// What one command's git is to pass over.
pub(in crate::git) struct Withholding {
    pub(in crate::git) hidden: Vec<PathBuf>,
    pub(in crate::git) marks: Arc<Marks>,
}

/// The index that a session marked last. Most commands find the real one unchanged.
#[derive(Default)]
pub(in crate::git) struct Marks(Mutex<Option<Arc<Marked>>>);

struct Marked {
    /// The real index, and the hidden paths.
    source: (Stamp, Vec<PathBuf>),
    index: Content,
    files: Vec<PathBuf>,
}

impl Draft {
    /// Marks the files at or below the hidden paths, unless the draft has its own list or index.
    pub(in crate::git) async fn withhold(
        &mut self,
        Withholding { hidden, marks }: &Withholding,
        git: &Git,
    ) -> Result<(), String> {
        let Repository { root, own, common, .. } = self.origin.repository.clone();
        let inside = hidden.iter().filter_map(|it| it.strip_prefix(&root).ok());
        let inside = Vec::from_iter(inside.map(PathBuf::from));
        if inside.is_empty() {
            return Ok(());
        }
        let names = inside.iter().filter_map(|it| it.to_str()).filter(|it| !it.contains('\n'));
        self.origin.excluded = names.fold("\n".into(), |lines, name| lines + &pattern(name));
        let excludes = Content::at(&common.join(EXCLUDES)).map(|it| it.bytes).unwrap_or_default();
        let excludes = [&excludes, self.origin.excluded.as_bytes()].concat();
        self.prepare(EXCLUDES.into(), |mut file| file.write_all(&excludes))?;

        let real = own.join("index");
        let (Ok(name), Some(stamp)) = (real.strip_prefix(&common), stamp_at(&real)) else {
            return Ok(());
        };
        if self.own().join(name).exists() {
            return Ok(());
        }
        let source = (stamp, inside);
        let known = lock(&marks.0).clone().filter(|known| known.source == source);
        let marked = match known {
            Some(known) => known,
            None => {
                let index = Content::at(&real).ok_or("git's index cannot be read")?;
                let git = git.at(&root).in_repository(&own).await?;
                let (index, files) = self.mark(&git, index, &source.1, true).await?;
                Arc::clone(lock(&marks.0).insert(Arc::new(Marked { source, index, files })))
            }
        };
        self.origin.withheld.clone_from(&marked.files);
        if marked.files.is_empty() {
            return Ok(());
        }
        self.prepare(name.into(), |file| marked.index.write_to(file))?;
        if stamp_at(&real) != Some(stamp) {
            self.carried.overtake(name);
        }
        Ok(())
    }

    /// Puts a file in the draft that counts as unchanged, unless there is one.
    fn prepare(
        &mut self,
        name: PathBuf,
        fill: impl FnOnce(&File) -> io::Result<()>,
    ) -> Result<(), String> {
        let drafted = self.own().join(&name);
        if drafted.symlink_metadata().is_ok() {
            return Ok(());
        }
        let write = || {
            self.scratch.write_note(&self.origin)?;
            let file = Place::make(&drafted)?.create_file(0o666)?;
            fill(&file).and_then(|()| file.metadata())
        };
        let written = write().map_err(about(&drafted))?;
        self.carried.insert(name, Some(&written), &self.origin.repository.common);
        Ok(())
    }

    /// Takes the lines for hidden paths out of the command's file at `path`, if it has them.
    pub(super) fn remove_patterns(&self, path: &Path, content: &mut Content) {
        let lines = self.origin.excluded.as_bytes();
        let start = memmem::find(&content.bytes, lines).filter(|_| path == EXCLUDES);
        if let Some(start) = start {
            content.bytes.drain(start..start + lines.len());
        }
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

/// The line that ignores just the path `name`.
fn pattern(name: &str) -> String {
    let escaped =
        name.chars().flat_map(|c| " *?[\\".contains(c).then_some('\\').into_iter().chain([c]));
    format!("/{}\n", String::from_iter(escaped))
}
