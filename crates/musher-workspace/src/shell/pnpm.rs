//! Lets commands and the user take turns with pnpm where commands have a store of their own.
//!
//! pnpm notes its store in `node_modules`, and adds nothing there from another. So while a command
//! runs pnpm, the note names the command's store, and otherwise the user's.

use std::{
    collections::HashMap,
    io::{self, Write},
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
};

use musher_host::{Place, open};
use musher_policy::is_dependency_folder;
use musher_protocol::lock;
use walkdir::{DirEntry, WalkDir};

pub(super) const HOME_VARIABLE: &str = "PNPM_HOME";
const NOTE: &str = "node_modules/.modules.yaml";
const MAX_NOTE_BYTES: u64 = 64 << 20;
/// How far below the top, and in how many directories, notes are looked for.
const MAX_DEPTH: usize = 3;
const MAX_FOLDERS: usize = 2000;

/// The folders that hold the two stores.
pub(super) struct Homes {
    users: PathBuf,
    own: PathBuf,
    /// How many are open, by workspace.
    loans: Mutex<HashMap<PathBuf, usize>>,
}

/// A workspace's packages, while one command has them.
pub(super) struct Loan {
    homes: Arc<Homes>,
    workspace: PathBuf,
    is_open: AtomicBool,
}

impl Homes {
    pub(super) fn new(users: PathBuf, own: PathBuf) -> Arc<Self> {
        Arc::new(Self { users, own, loans: Mutex::default() })
    }

    /// It blocks.
    pub(super) fn lend(self: Arc<Self>, workspace: PathBuf) -> Loan {
        *lock(&self.loans).entry(workspace.clone()).or_default() += 1;
        move_stores(&workspace, &self.users, &self.own);
        Loan { homes: self, workspace, is_open: true.into() }
    }
}

impl Loan {
    /// Gives the packages back, unless another command has them. Call it again if the command may
    /// have installed more since. It blocks.
    pub(super) fn end(&self) {
        let mut loans = lock(&self.homes.loans);
        let open = loans.entry(self.workspace.clone()).or_default();
        *open -= usize::from(self.is_open.swap(false, Ordering::Relaxed));
        if *open == 0 {
            loans.remove(&self.workspace);
            move_stores(&self.workspace, &self.homes.own, &self.homes.users);
        }
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        if *self.is_open.get_mut() {
            self.end();
        }
    }
}

fn move_stores(workspace: &Path, from: &Path, to: &Path) {
    let [from, to] = [from, to].map(|home| format!("{}/store/", home.display()));
    for folder in folders_in(workspace) {
        // If this fails, pnpm says that it must install afresh.
        _ = move_store(&folder.join(NOTE), &from, &to);
    }
}

/// The directories of `workspace` in which packages are looked for.
fn folders_in(workspace: &Path) -> impl Iterator<Item = PathBuf> {
    let is_source = |entry: &DirEntry| {
        let name = entry.file_name();
        entry.depth() == 0
            || entry.file_type().is_dir() && name != ".git" && !is_dependency_folder(name)
    };
    let folders = WalkDir::new(workspace).max_depth(MAX_DEPTH).into_iter().filter_entry(is_source);
    folders.flatten().take(MAX_FOLDERS).map(DirEntry::into_path)
}

fn move_store(note: &Path, from: &str, to: &str) -> io::Result<()> {
    let text = String::from_utf8(open::read(note, MAX_NOTE_BYTES)?).map_err(io::Error::other)?;
    if !text.contains(from) {
        return Ok(());
    }
    // A worktree's note may be a hard link to its parent's.
    let place = Place::find(note)?;
    place.with_draft(|draft| {
        draft.create_file(0o666)?.write_all(text.replace(from, to).as_bytes())?;
        draft.rename(&place)
    })
}
