//! Lets git change the rest of the repository, where the session's folder is only a part of it.
//!
//! A checkout or a stash rewrites files all over the work tree. So a command that uses git gets an
//! overlay on all of it. Of its changes outside the session's folder, those last that put the user's
//! own content in the place of content that git still holds.

use std::{
    collections::{HashMap, HashSet},
    ffi::OsStr,
    fs::{self, File},
    io::{self, Write},
    os::unix::{
        ffi::{OsStrExt, OsStringExt},
        fs::{FileTypeExt, MetadataExt, OpenOptionsExt, symlink},
    },
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use musher_host::{Overlay, Room, Scratch, task::blocking};
use musher_protocol::lock;
use sha2::{Digest, Sha256};
use tokio::sync::OnceCell;

use super::{
    Guards, Means,
    history::{self, History, ids_of},
};
use crate::{
    files::open,
    git::{self, Blob, Git, Kind},
    overlay,
    tree::{self, Stamp, list},
    undo::turns::wait_for,
};

const PREFIX: &str = "outside-";
/// The largest file that git can change there.
const MAX_FILE_BYTES: u64 = 256 << 20;
/// Replaced files that are remembered.
const MAX_REPLACED: usize = 100_000;
/// Commits of the user's that one command's work is compared with.
const MAX_BASES: usize = 8;
/// The commits into which a command may just have put a file's content.
const HOLDING: [&str; 3] = ["HEAD@{1}", "refs/stash", "refs/stash^3"];

/// A commit's files, by their path from the top of the repository.
type Tree = HashMap<PathBuf, Blob>;
/// Files that a command has written, and as `None` those that it has removed.
type Changes = Vec<(PathBuf, Option<Stamp>)>;

struct Trees {
    /// What the work tree may come to hold.
    users: Vec<Tree>,
    /// What it may lose.
    holding: Vec<Tree>,
}

/// What one session's commands share.
#[derive(Default)]
pub(super) struct Memory {
    can_mount: OnceCell<bool>,
    /// What they have replaced or removed, and may bring back, as `git stash pop` does.
    replaced: Mutex<HashSet<[u8; 32]>>,
}

/// One command's overlay on the work tree.
pub(crate) struct Outside {
    means: Arc<Means>,
    top: PathBuf,
    scratch: Scratch,
    /// The command's files as they were when they were applied, or `None` if removed.
    applied: Mutex<HashMap<PathBuf, Option<Stamp>>>,
}

/// What is at a path.
#[derive(PartialEq, Eq)]
struct Content {
    kind: Kind,
    bytes: Vec<u8>,
}

impl Guards {
    /// An overlay on the work tree at `top`, kept in `home`. `None` if `room` cannot mount it.
    pub(crate) async fn outside(
        &self,
        top: &Path,
        home: &Path,
        room: &Room,
    ) -> Option<Arc<Outside>> {
        let (means, scratch) = (Arc::clone(&self.means), Scratch::new_in(home, PREFIX).ok()?);
        let outside = Outside { means, top: top.into(), scratch, applied: Mutex::default() };
        let first_trial = async || {
            Scratch::abandoned_in(home, PREFIX).for_each(|left| left.remove());
            room.can_mount(outside.overlay()).await
        };
        self.means.outside.can_mount.get_or_init(first_trial).await.then(|| Arc::new(outside))
    }
}

impl Outside {
    pub(crate) fn overlay(&self) -> Overlay {
        let (place, store) = (self.top.clone(), self.scratch.path().into());
        Overlay { lower: vec![place.clone()], place, store }
    }

    /// Awaits `carry`, which brings git's refs up to date, and applies the changes that may last.
    /// Once the command `is_over`, it adds a note on the others.
    pub(crate) async fn settle(
        self: &Arc<Self>,
        is_over: bool,
        carry: impl Future<Output = Vec<String>>,
    ) -> Vec<String> {
        let this = Arc::clone(self);
        let changes = blocking(move || this.changes()).await;
        if changes.is_empty() {
            return carry.await;
        }
        let (this, git) = (Arc::clone(self), self.means.context.git_in(&self.top));
        let resolve = async |name| git.resolve(name).await.ok().flatten();
        let (head, stash) = tokio::join!(resolve("HEAD"), resolve("refs/stash"));
        let mut notes = carry.await;
        let apply = move || {
            let trusted = History::stored(&this.means.context.snapshots).above();
            this.apply(changes, &Trees::read(&git, &trusted, head, stash))
        };
        let refused = blocking(apply).await;
        notes.extend((is_over && !refused.is_empty()).then(|| {
            format!(
                "[Not kept: {}. Outside the working directory, a sandboxed command can only check \
                 out the user's commits or stash changes; `unsandboxed: true` asks the user.]",
                list(&refused)
            )
        }));
        notes
    }

    fn upper(&self) -> PathBuf {
        Overlay::changes_in(self.scratch.path())
    }

    /// What has yet to be applied. Removals come first, as they may free a name.
    fn changes(&self) -> Changes {
        let (found, applied) =
            (overlay::changes(&self.upper(), &self.top, |_| false), lock(&self.applied));
        let mut found: HashMap<_, _> = found
            .into_iter()
            .map(|(path, found)| (path, found.as_ref().map(tree::stamp)))
            .collect();
        applied.keys().for_each(|path| _ = found.entry(path.clone()).or_default());
        let mut changes =
            Vec::from_iter(found.into_iter().filter(|(path, it)| applied.get(path) != Some(it)));
        changes.sort_unstable_by(|a, b| (a.1.is_some(), &a.0).cmp(&(b.1.is_some(), &b.0)));
        changes
    }

    /// Gives the paths that it refuses.
    fn apply(&self, changes: Changes, trees: &Trees) -> Vec<String> {
        let mut refused = Vec::new();
        for (path, stamp) in changes {
            match self.apply_one(&path, trees) {
                Ok(true) => _ = lock(&self.applied).insert(path, stamp),
                Ok(false) | Err(_) => refused.push(self.top.join(path).display().to_string()),
            }
        }
        refused
    }

    fn apply_one(&self, path: &Path, trees: &Trees) -> io::Result<bool> {
        let real = self.top.join(path);
        let (old, new) = (Content::at(&real)?, Content::at(&self.upper().join(path))?);
        if old == new {
            return Ok(true);
        }
        let mut replaced = lock(&self.means.outside.replaced);
        let is_in = |content: &Content, trees: &[Tree]| {
            trees.iter().filter_map(|tree| tree.get(path)).any(|blob| content.is(blob))
        };
        let is_held =
            old.as_ref().is_none_or(|it| is_in(it, &trees.holding) || is_in(it, &trees.users));
        let is_users = match &new {
            Some(new) => is_in(new, &trees.users) || replaced.contains(&new.digest(path)),
            None => trees.users.iter().any(|tree| !tree.contains_key(path)),
        };
        if !is_held || !is_users {
            return Ok(false);
        }
        if let Some(old) = old {
            if replaced.len() < MAX_REPLACED {
                replaced.insert(old.digest(path));
            }
            fs::remove_file(&real)?;
        }
        match new {
            Some(new) => new.create(&real)?,
            None => _ = real.ancestors().skip(1).try_for_each(fs::remove_dir),
        }
        Ok(true)
    }
}

impl Drop for Outside {
    fn drop(&mut self) {
        self.scratch.remove();
    }
}

impl Trees {
    /// `head` and `stash` are from before the command. It blocks.
    fn read(git: &Git, trusted: &[String], head: Option<String>, stash: Option<String>) -> Self {
        let mut users = history::bases(git, trusted);
        if let Some(stash) = stash.filter(|stash| trusted.contains(stash)) {
            users.extend([format!("{stash}^3"), stash]);
        }
        let holding = head.into_iter().chain(HOLDING.map(Into::into));
        let read = |commit: String| {
            let listing = wait_for(git.args(["ls-tree", "-r", "-z", &commit]).bytes()).ok()?;
            Some(git::fields(&listing).filter_map(parse_entry).collect())
        };
        Self {
            users: users.into_iter().take(MAX_BASES).filter_map(read).collect(),
            holding: holding.filter_map(read).collect(),
        }
    }
}

/// One line of `git ls-tree`.
fn parse_entry(line: &[u8]) -> Option<(PathBuf, Blob)> {
    let (head, name) = line.split_at(line.iter().position(|&byte| byte == b'\t')?);
    let mut words = str::from_utf8(head).ok()?.split(' ');
    let (kind, id) = (Kind::of_mode(words.next()?.as_bytes())?, words.nth(1)?.into());
    Some((git::path(&name[1..]), Blob { kind, id }))
}

impl Content {
    /// `None` for a folder, for nothing, and for an overlay's mark of a removed file.
    fn at(path: &Path) -> io::Result<Option<Self>> {
        let Ok(found) = path.symlink_metadata() else { return Ok(None) };
        // No link may lead the change elsewhere.
        open::directory(path.parent().unwrap_or(path))?;
        let (kind, bytes) = match found.file_type() {
            kind if kind.is_symlink() => {
                (Kind::Link, fs::read_link(path)?.into_os_string().into_vec())
            }
            kind if kind.is_dir() || kind.is_char_device() => return Ok(None),
            _ if found.mode() & 0o100 == 0 => (Kind::File, open::read(path, MAX_FILE_BYTES)?),
            _ => (Kind::Executable, open::read(path, MAX_FILE_BYTES)?),
        };
        Ok(Some(Self { kind, bytes }))
    }

    fn is(&self, blob: &Blob) -> bool {
        self.kind == blob.kind && ids_of(&self.bytes).contains(&blob.id)
    }

    /// Stands for this content at `path`.
    fn digest(&self, path: &Path) -> [u8; 32] {
        let head = format!("{path:?} {:?}", self.kind);
        Sha256::new_with_prefix(head).chain_update(&self.bytes).finalize().into()
    }

    fn create(&self, path: &Path) -> io::Result<()> {
        open::create_directory(path.parent().unwrap_or(path))?;
        let mode = match self.kind {
            Kind::Link => return symlink(OsStr::from_bytes(&self.bytes), path),
            Kind::Executable => 0o777,
            Kind::File | Kind::Submodule => 0o666,
        };
        File::options().write(true).create_new(true).mode(mode).open(path)?.write_all(&self.bytes)
    }
}
