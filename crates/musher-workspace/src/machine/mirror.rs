//! The worktree on this machine that stands for a workspace on another: what may leave it, and
//! what may come into it.

use std::{
    collections::BTreeSet,
    mem,
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use ignore::gitignore::gitconfig_excludes_path;
use musher_policy::{ChangeFilter, Policy, Verdict, read_settings};
use musher_protocol::{AgentId, Machine, Mode, Rights, lock, path};
use tokio_util::sync::CancellationToken;

use super::{
    ledger::{Batch, Change, Ledger, Screen, SharedLedger},
    object::MAX_FILE_BYTES,
    secrets::{is_secret, keys},
};
use crate::{
    WorkspaceSettings,
    git::{self, Git},
    layout::home::Home,
    tree,
};

/// What another machine can add to one mirror.
const MAX_GROWTH_BYTES: i64 = 4 << 30;
const MAX_FILES: usize = 1_000_000;
/// Notes that wait for the agent's next result.
const MAX_NOTES: usize = 20;

pub(crate) struct Mirror {
    pub(super) owner: AgentId,
    /// The top of the worktree, and the agent's working directory from there.
    pub(super) root: PathBuf,
    pub(super) prefix: PathBuf,
    /// The user's and the repository's own lists of what git ignores.
    pub(super) excludes: String,
    pub(super) ledger: SharedLedger,
    policy: Policy,
    /// Whether something on this machine may have changed its files.
    is_touched: AtomicBool,
    /// Whether the ledger has anything else to send.
    has_doubts: AtomicBool,
    state: Mutex<State>,
}

struct State {
    /// The widest of those under which it has been used, with the latest grants.
    rights: Rights,
    /// For those rights, once a change has come.
    filter: Option<Arc<ChangeFilter>>,
    withheld: BTreeSet<PathBuf>,
    growth_bytes: i64,
    notes: Vec<String>,
}

impl Mirror {
    /// Of the worktree that holds `rights.workspace`.
    pub(super) async fn open(
        settings: &WorkspaceSettings,
        policy: &Policy,
        machine: &Machine,
        rights: &Rights,
    ) -> Result<Self, String> {
        let home = Home::open(settings)?;
        let owner = home.owner(&rights.workspace).ok_or("it has no worktree")?;
        let note = home.note(owner)?.ok_or("its worktree is gone")?;
        let root = home.root(owner);

        let git = Git::searching_from(&root, &home.withheld, &CancellationToken::new());
        let git = git.in_repository(&note.repository).await?;
        let git = git.with_index(&home.side(owner).join("index"));
        let tracked = git.args(["ls-files", "-z"]).bytes().await?;
        // Any filter but LFS may be there to encrypt its files.
        let filters = git.args(["check-attr", "filter"]).about_paths(&note.filtered).await?;
        let mut encrypted = note.filtered.clone();
        for entry in Vec::from_iter(git::fields(&filters)).chunks_exact(3) {
            if entry[2] == b"lfs" {
                encrypted.remove(&git::path(entry[0]));
            }
        }

        let from_top = |paths: &[PathBuf]| {
            Vec::from_iter(paths.iter().map(|named| path::tidy(&note.prefix.join(named))))
        };
        let (sent, copied) = (from_top(&machine.copy), from_top(&settings.worktree.copy));
        let (readable, top) = (policy.walk_filter(rights), root.clone());
        let (keys, named) = (keys(settings, machine), [sent.clone(), copied].concat());
        let screen: Screen = Box::new(move |path, content| {
            sent.iter().any(|named| path.starts_with(named))
                || (readable.allows_file(&top.join(path))
                    && !encrypted.contains(path)
                    && !is_secret(path, content, &keys))
        });
        let ledger = SharedLedger::new(Ledger::screening(root.clone(), named, screen));
        ledger
            .with(move |it| git::fields(&tracked).for_each(|name| it.follow(git::path(name))))
            .await;

        let lists =
            gitconfig_excludes_path().into_iter().chain([note.repository.join("info/exclude")]);
        let excludes = lists.map(|path| read_settings(&path) + "\n").collect();
        let (withheld, growth_bytes, notes) = Default::default();
        let rights = Rights::new(rights.mode, &rights.workspace);
        Ok(Self {
            owner,
            root,
            prefix: note.prefix,
            excludes,
            ledger,
            policy: policy.clone(),
            is_touched: AtomicBool::new(false),
            has_doubts: AtomicBool::new(false),
            state: Mutex::new(State { rights, filter: None, withheld, growth_bytes, notes }),
        })
    }

    /// Has the next request carry whatever has changed here.
    pub(crate) fn touch(&self) {
        self.is_touched.store(true, Relaxed);
    }

    /// Has it carry the files at `paths`.
    pub(super) async fn resend(&self, paths: Vec<PathBuf>) {
        self.ledger.with(|ledger| paths.into_iter().for_each(|path| ledger.doubt(path))).await;
        self.has_doubts.store(true, Relaxed);
    }

    /// Whether the ledger may have something to send.
    pub(super) async fn has_news(&self) -> bool {
        let is_touched = self.is_touched.swap(false, Relaxed);
        if is_touched {
            self.ledger.with(Ledger::mark_all).await;
        }
        self.has_doubts.swap(false, Relaxed) || is_touched
    }

    /// Every file that may go to a workspace that has none.
    pub(super) async fn offer(&self) -> Vec<Change> {
        let offer = |it: &mut Ledger| (it.offer(), &it.withheld | &it.too_large);
        let (offer, withheld) = self.ledger.with(offer).await;
        lock(&self.state).withheld = withheld;
        offer
    }

    /// Whether the file at `path` from the working directory has stayed here.
    pub(crate) fn withholds(&self, path: &Path) -> bool {
        lock(&self.state).withheld.contains(&path::tidy(&self.prefix.join(path)))
    }

    /// The names of those files.
    pub(super) fn withheld(&self) -> String {
        let state = lock(&self.state);
        tree::list(&Vec::from_iter(state.withheld.iter().map(|it| it.to_string_lossy())))
    }

    /// Call it before each call, whose changes are judged by its `rights`.
    pub(super) fn expect(&self, rights: &Rights) {
        let State { rights: own, filter, .. } = &mut *lock(&self.state);
        if rights.mode > own.mode || rights.grants != own.grants {
            (own.mode, own.grants) = (own.mode.max(rights.mode), rights.grants.clone());
            *filter = None;
        }
    }

    /// It blocks.
    fn filter(&self) -> Arc<ChangeFilter> {
        let State { rights, filter, .. } = &mut *lock(&self.state);
        // What `ask` asks about has been asked there.
        let mode = if rights.mode == Mode::Ask { Mode::Auto } else { rights.mode };
        let make = || Arc::new(self.policy.change_filter(&Rights { mode, ..rights.clone() }));
        Arc::clone(filter.get_or_insert_with(make))
    }

    pub(super) fn take_notes(&self) -> Vec<String> {
        mem::take(&mut lock(&self.state).notes)
    }

    /// Makes the changes that a sandboxed command could have made here, and those that the person
    /// has `approved`. The others are undone there by the next request.
    pub(super) async fn take(self: &Arc<Self>, batch: Batch, approved: Vec<String>) {
        let mirror = Arc::clone(self);
        let take = move |ledger: &mut Ledger| {
            ledger.begin_taking(&batch);
            for path in batch.too_large.iter().filter_map(|name| name.path()) {
                mirror.note(&path, &format!("it has more than {} MiB", MAX_FILE_BYTES >> 20));
            }
            for change in &batch.changes {
                let Some(path) = change.name.path() else { continue };
                if ledger.withheld.iter().any(|it| it.as_os_str().eq_ignore_ascii_case(&path)) {
                    mirror.note(&path, "the user has a file of that name, which was not sent");
                } else if let Err(cause) = mirror.put(ledger, &path, change, &approved) {
                    mirror.note(&path, &format!("{cause}, so it is put back"));
                    if ledger.file_count() < MAX_FILES {
                        ledger.doubt(path);
                        mirror.has_doubts.store(true, Relaxed);
                    }
                }
            }
        };
        self.ledger.with(take).await;
    }

    fn put(
        &self,
        ledger: &mut Ledger,
        path: &Path,
        change: &Change,
        approved: &[String],
    ) -> Result<(), String> {
        let target = self.root.join(path);
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        match self.filter().judge(&target) {
            Verdict::Allow => {}
            Verdict::Ask(_) if approved.iter().any(|approval| approval.contains(&*name)) => {}
            Verdict::Ask(_) => return Err("changing it needs the user's approval".into()),
            Verdict::Deny(_) => return Err("a rule or the mode denies changing it".into()),
        }
        let content = change.blob.as_ref().map(|blob| blob.unpack(&change.object()?));
        let content = content.transpose().map_err(|error| error.to_string())?;
        let old_bytes = target.symlink_metadata().map_or(0, |found| found.len());
        let growth_bytes = content.as_ref().map_or(0, Vec::len) as i64 - old_bytes as i64;
        let is_full = ledger.file_count() >= MAX_FILES
            || lock(&self.state).growth_bytes + growth_bytes > MAX_GROWTH_BYTES;
        if is_full && content.is_some() {
            return Err("the workspace has grown too large; have git ignore its builds".into());
        }
        let file = change.blob.as_ref().zip(content.as_deref());
        ledger.put(path, file).map_err(|error| error.to_string())?;
        lock(&self.state).growth_bytes += growth_bytes;
        Ok(())
    }

    fn note(&self, path: &Path, cause: &str) {
        let notes = &mut lock(&self.state).notes;
        let note = format!("{}: {path:?}: {cause}.", git::NOT_KEPT);
        if notes.len() < MAX_NOTES && !notes.contains(&note) {
            notes.push(note);
        }
    }
}
