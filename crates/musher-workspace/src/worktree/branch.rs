//! One agent's ref and worktree: committing, describing and removing them.

use std::{
    collections::BTreeSet,
    ffi::OsString,
    path::{Path, PathBuf},
    sync::Arc,
};

use musher_host::{Place, task};
use musher_protocol::{AgentId, Mode, Rights, Worktree};
use tokio_util::sync::CancellationToken;

use super::{
    BRANCH_PREFIX,
    checkout::Checkout,
    name,
    outputs::{self, Output},
    parent::Parent,
    sweeping,
};
use crate::{
    git::{self, Git},
    layout::{
        home::{Home, Note, Turn},
        manifest::Version,
    },
    shared::Shared,
    tree::{self, about},
};

/// The longest diff that is shown.
const MAX_DIFF_BYTES: usize = 4 << 20;

pub(super) struct Branch {
    pub(super) shared: Arc<Shared>,
    pub(super) agent: AgentId,
    pub(super) checkout: Checkout,
}

/// All that an agent has done in its worktree.
pub(super) struct Work {
    /// The commit with the files that git can hold.
    pub(super) tip: String,
    pub(super) outputs: Vec<Output>,
    /// A line about each commit or stash that is kept apart.
    pub(super) history: Vec<String>,
}

impl Work {
    /// What a diff does not show.
    pub(super) fn remarks(&self) -> Vec<String> {
        let mut names: Vec<_> = self.outputs.iter().map(|output| output.name()).collect();
        names.sort_by_key(|name| name.contains(".git/"));
        let outputs = (!names.is_empty()).then(|| format!("not in git: {}", tree::list(&names)));
        outputs.into_iter().chain(self.history.iter().cloned()).collect()
    }
}

impl Branch {
    pub(super) async fn open(
        shared: &Arc<Shared>,
        worktree: &Worktree,
        cancel: &CancellationToken,
    ) -> Result<Self, String> {
        let agent = worktree.branch.strip_prefix(BRANCH_PREFIX).and_then(|id| id.parse().ok());
        let agent = agent.ok_or(format!("{} is not a sub-agent's branch", worktree.branch))?;
        Self::of(shared, agent, cancel).await
    }

    /// The ref outlasts the folder and the note, should somebody delete those.
    pub(super) async fn of(
        shared: &Arc<Shared>,
        agent: AgentId,
        cancel: &CancellationToken,
    ) -> Result<Self, String> {
        let (settings, home) = (&shared.settings, Home::open(&shared.settings)?);
        let stored = home.note(agent)?;
        let has_moved = stored.as_ref().is_some_and(|note| !note.repository.exists());
        let note = match stored {
            Some(note) if !has_moved => note,
            stored => {
                let session = Checkout::around(&settings.workspace, &home, cancel);
                let Note { repository, prefix, .. } = session.await?.note;
                let is_there = home.root(agent).exists();
                let fresh = || Note { prefix, is_filled: is_there, ..Note::default() };
                Note { repository, ..stored.unwrap_or_else(fresh) }
            }
        };
        let checkout = Checkout::of_agent(agent, note, &home, cancel).await?;
        let mut branch = Self { shared: Arc::clone(shared), agent, checkout };
        if !branch.checkout.note.has_own_git {
            branch.upgrade().await?;
        } else if has_moved {
            branch.follow_project()?;
        }
        Ok(branch)
    }

    pub(super) fn save_note(&self) -> Result<(), String> {
        self.checkout.home.write_note(self.agent, &self.checkout.note)
    }

    pub(super) fn mark_filled(&mut self, is_filled: bool) -> Result<(), String> {
        self.checkout.note.is_filled = is_filled;
        self.save_note()
    }

    pub(super) async fn tip(&self) -> Result<Option<String>, String> {
        self.checkout.git.resolve(&self.checkout.head).await
    }

    /// Moves the ref to `commit`, provided that it is at `expected`.
    pub(super) async fn set_tip(&self, commit: &str, expected: Option<&str>) -> Result<(), String> {
        let Checkout { git, head, .. } = &self.checkout;
        git.args(["update-ref", "--no-deref", head, commit, expected.unwrap_or_default()])
            .run()
            .await
    }

    /// Writes the files in which `commit` differs from the worktree's index, but for filtered ones,
    /// of which git has only the stored form.
    pub(super) async fn switch_files(&self, commit: &str) -> Result<(), String> {
        let Checkout { git, root, index, home, note, .. } = &self.checkout;
        let (git, scratch) = (git.at(root).with_index(index), home.scratch()?);
        let wanted = git.with_index(&scratch.path().join("index"));
        wanted.args(["read-tree", commit]).bytes().await?;
        for git in [&git, &wanted] {
            let names = git.args(["ls-files", "-z"]).bytes().await?;
            let mut filtered = git.filtered(git::fields(&names).map(git::path)).await?;
            filtered.extend(note.filtered.iter().cloned());
            git.args(["update-index", "--force-remove"]).on_paths(filtered).await?;
        }
        let plain = wanted.args(["write-tree"]).text().await?;
        let mut switch = git.args(["read-tree", "--reset", "-u", &plain]);
        if note.underlay.is_some()
            && let Some(room) = self.shared.shell.room_of(root).await?
        {
            switch = switch.seeing(&room);
        }
        let switched = switch.run().await;
        self.shared.shell.close_annex(self.agent).await;
        switched?;
        git.args(["read-tree", "--reset", commit]).run().await
    }

    /// Gives the worktree the files at `paths` as they are in the checkout of `parent`, if they are
    /// `readable`, and counts them as what it began with.
    pub(super) async fn take_filtered(
        &self,
        parent: &Parent<'_>,
        paths: BTreeSet<PathBuf>,
    ) -> Result<(), String> {
        let readable = parent.readable.clone();
        let (Checkout { home, root, .. }, agent) = (&self.checkout, self.agent);
        let (home, root, parent) = (home.clone(), root.clone(), parent.checkout.root.clone());
        task::blocking(move || {
            let mut manifest = home.manifest(agent);
            for path in &paths {
                let (source, target) = (parent.join(path), root.join(path));
                let version = |file: &Path| file.symlink_metadata().ok().as_ref().map(Version::of);
                if version(&source) != version(&target) && readable.allows_file(&source) {
                    Place::make(&target)
                        .and_then(|_| tree::copy_all(&source, &target))
                        .map_err(about(&target))?;
                }
            }
            outputs::absorb(&mut manifest, &root, &paths);
            home.write_manifest(agent, &manifest)
        })
        .await
    }

    /// Commits the worktree's files, the `forced` ones even if they are ignored.
    pub(super) async fn commit(
        &mut self,
        base: &str,
        message: &str,
        forced: BTreeSet<PathBuf>,
    ) -> Result<Work, String> {
        let old_tip = self.tip().await?;
        let parent = old_tip.as_deref().unwrap_or(base);
        if !self.checkout.exists() {
            return Ok(Work { tip: parent.to_owned(), outputs: Vec::new(), history: Vec::new() });
        }
        let snapshot = self.checkout.snapshot(forced, |_, _| false).await?;
        let tip = self.checkout.git.commit(&snapshot.tree, Some(parent), message).await?;
        if old_tip.as_ref() != Some(&tip) {
            self.set_tip(&tip, old_tip.as_deref()).await?;
        }
        self.note_restyled(self.unchanged(snapshot.read.clone(), [parent, &tip]).await?).await?;
        let restyled = self.unchanged(self.checkout.note.restyled.clone(), [base, &tip]).await?;
        self.checkout.adopt_index(&snapshot).map_err(about(&self.checkout.index))?;

        let (ignored, history) = (self.checkout.ignored().await?, self.keep_own_history().await?);
        let (home, note, agent) =
            (self.checkout.home.clone(), self.checkout.note.clone(), self.agent);
        let nested = snapshot.nested.iter().chain(&snapshot.filtered).chain(&note.nested);
        let nested = nested.cloned().chain(restyled).collect();
        let outputs = task::blocking(move || outputs::find(&home, agent, &note, &ignored, &nested));
        Ok(Work { tip, outputs: outputs.await, history })
    }

    /// Those of `paths` that are the same in two commits.
    async fn unchanged(
        &self,
        mut paths: BTreeSet<PathBuf>,
        [old, new]: [&str; 2],
    ) -> Result<BTreeSet<PathBuf>, String> {
        if !paths.is_empty() {
            self.checkout
                .git
                .changes(old, new)
                .await?
                .iter()
                .for_each(|it| _ = paths.remove(&it.path));
        }
        Ok(paths)
    }

    /// As [`commit`](Self::commit), for what the agent did. The files that it has `written` with a
    /// tool are its work even if git ignores them.
    pub(super) async fn commit_work(
        &mut self,
        base: &str,
        written: &[String],
    ) -> Result<Work, String> {
        let (root, workspace) = (&self.checkout.root, self.checkout.workspace());
        let inside = |path: &String| Some(workspace.join(path).strip_prefix(root).ok()?.to_owned());
        let is_gits = |path: &PathBuf| path.iter().any(|part| part == ".git" || part == "..");
        let written = written.iter().filter_map(inside).filter(|path| !is_gits(path));
        // One that came from the parent, such as `.env`, must not get into the repository, even if its
        // folder has been renamed.
        let note = &self.checkout.note;
        let has_namesake =
            |path: &Path| note.copied.iter().any(|it| it.file_name() == path.file_name());
        let (apart, forced): (BTreeSet<_>, _) =
            written.partition(|it| note.is_copied(it) || has_namesake(it));
        if !apart.is_empty() {
            self.checkout.note.written.extend(apart);
            self.save_note()?;
        }
        self.commit(base, &format!("Keep the work of {}", self.agent), forced).await
    }

    pub(super) async fn describe(
        &self,
        base: &str,
        remarks: &[String],
    ) -> Result<Worktree, String> {
        let stat = self.diff(base, &["--stat=100", "--stat-count=20"]).await?;
        let remarks = remarks.iter().map(|remark| format!(" {remark}"));
        let lines: Vec<_> = stat.lines().map(String::from).chain(remarks).collect();
        Ok(Worktree {
            path: self.checkout.workspace(),
            branch: name(self.agent),
            base: base.to_owned(),
            diffstat: lines.join("\n"),
            files: Vec::new(),
        })
    }

    /// The committed work in the given `format`, without the files that a rule denies reading.
    pub(super) async fn diff(&self, base: &str, format: &[&str]) -> Result<String, String> {
        let Checkout { git, root, .. } = &self.checkout;
        let tip = self.tip().await?.unwrap_or_else(|| base.to_owned());
        let changes = git.changes(base, &tip).await?;
        // In `yolo` only the deny rules count.
        let readable =
            self.shared.policy.walk_filter(&Rights::new(Mode::Yolo, self.checkout.workspace()));
        let (denied, others): (Vec<_>, Vec<_>) =
            changes.iter().partition(|change| !readable.allows_file(&root.join(&change.path)));
        let secrets: BTreeSet<_> =
            denied.iter().filter_map(|change| Some(&change.old.as_ref()?.id)).collect();
        let renamed = others
            .into_iter()
            .filter(|change| change.new.as_ref().is_some_and(|new| secrets.contains(&new.id)));
        let hidden: Vec<_> =
            denied.iter().copied().chain(renamed).map(|change| change.path.as_path()).collect();

        let excluded = hidden.iter().map(|path| pathspec("exclude,literal", path)).collect();
        let mut text = diff(git, [base, &tip], format, excluded).await?;
        for path in hidden {
            text += &format!("[{} changed, but a rule denies reading it]\n", path.display());
        }
        Ok(text)
    }

    /// Removes the worktree, and keeps the ref.
    pub(super) async fn remove_files(&mut self) -> Result<(), String> {
        let (home, agent) = (self.checkout.home.clone(), self.agent);
        self.shared.shell.forget_worktree(agent, &self.checkout.root).await;
        let note = &mut self.checkout.note;
        let was_thin = note.underlay.take().is_some();
        (note.layers, note.copied, note.nested, note.restyled) = Default::default();
        let files = home.clone();
        task::blocking(move || files.discard_files(agent)).await?;
        let turn = home.lock(note, Turn::Frozen, &CancellationToken::new()).await?;
        let thawed = task::blocking(move || {
            let _turn = turn;
            if was_thin {
                home.discard_replaced_underlays();
            }
            home.thaw(agent).map_err(about(&home.folder))
        })
        .await;
        sweeping::begin(&self.shared).await;
        thawed
    }

    /// Removes the worktree, the ref and the note.
    pub(super) async fn remove(&mut self) -> Result<(), String> {
        self.remove_files().await?;
        let Checkout { git, head, home, note, .. } = &self.checkout;
        let _turn = home.lock(note, Turn::Removal, &CancellationToken::new()).await?;
        git.uninterrupted().args(["update-ref", "--no-deref", "-d", head]).bytes().await?;
        home.remove_note(self.agent)
    }
}

pub(super) fn pathspec(magic: &str, path: &Path) -> OsString {
    OsString::from_iter([format!(":({magic})").as_ref(), path.as_os_str()])
}

/// The difference between two commits or trees, in the files that `pathspecs` choose or else in all.
pub(super) async fn diff(
    git: &Git,
    trees: [&str; 2],
    format: &[&str],
    pathspecs: Vec<OsString>,
) -> Result<String, String> {
    let command = git.args([
        "diff-tree",
        "-r",
        "--find-renames",
        "--no-ext-diff",
        "--no-textconv",
        "--no-color",
    ]);
    let output = command
        .args(format)
        .args(trees)
        .args(["--"])
        .args(pathspecs)
        .output(MAX_DIFF_BYTES)
        .await?;
    let mut text = String::from_utf8_lossy(&output.stdout).into_owned();
    if output.is_truncated {
        text += &format!("\n[the diff is cut off after {} MiB]\n", MAX_DIFF_BYTES >> 20);
    }
    Ok(text)
}
