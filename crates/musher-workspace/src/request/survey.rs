//! Looks at the session's working directory and sandbox, for the agents that start there.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
    time::Duration,
};

use musher_host::{Level, task::blocking};
use musher_policy::{WalkFilter, read_settings};
use musher_protocol::{Excerpt, Head, Mode, Openings, Rights, Surroundings, path::real};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::Request;
use crate::{
    Signals, Workspace,
    git::{self, Git, Repository},
    shared::Shared,
    target::MAX_SCANNED_ENTRIES,
};

/// How long the lists of files can hold up a request. One that takes longer is left out.
const TIME_LIMIT: Duration = Duration::from_secs(2);
/// Bytes of each list of files, and of each list of settings.
const MAX_FILES_BYTES: usize = 500;
const MAX_SETTINGS_BYTES: usize = 200;
/// Bytes read of git's status.
const MAX_STATUS_BYTES: usize = 256 << 10;
const MAX_BRANCH_CHARS: usize = 120;

/// Describe the surroundings. No file is named that a read-only agent could not list.
#[derive(Debug, Serialize, Deserialize)]
pub struct Survey {
    /// Whether to list the top of the tree and the changed files, which runs git.
    pub lists_files: bool,
}

impl Request for Survey {
    type Outcome = Surroundings;

    async fn serve(self, workspace: &Workspace, signals: Signals) -> Surroundings {
        let shared = Arc::clone(&workspace.shared);
        let site = Arc::new(blocking(move || Site::of(shared)).await);
        let (top, changed) = (Arc::clone(&site), Arc::clone(&site));
        let top = async move { blocking(move || top.entries()).await };
        let lists = async {
            match self.lists_files {
                true => tokio::join!(in_time(top), in_time(changed.changes(&signals.cancel))),
                false => (None, None),
            }
        };
        let (has_sandbox, (top, changed)) = tokio::join!(Level::is_expected(), lists);

        let settings = &workspace.shared.settings.sandbox;
        let writable = settings.writable.iter().map(|path| path.display().to_string());
        let openings = Openings {
            has_network: settings.network,
            hosts: Excerpt::of(settings.hosts.iter().cloned(), MAX_SETTINGS_BYTES),
            writable: Excerpt::of(writable, MAX_SETTINGS_BYTES),
        };
        let sandbox = has_sandbox.then_some(openings);
        Surroundings { head: site.head.clone(), sandbox, top, changed }
    }
}

async fn in_time(list: impl Future<Output = Option<Excerpt>>) -> Option<Excerpt> {
    timeout(TIME_LIMIT, list).await.ok()?
}

struct Site {
    shared: Arc<Shared>,
    folder: PathBuf,
    /// Made while git runs, if at all.
    filter: OnceLock<WalkFilter>,
    repository: Option<Repository>,
    head: Option<Head>,
}

impl Site {
    fn of(shared: Arc<Shared>) -> Self {
        let folder = real(&shared.settings.workspace);
        let repository = Repository::around(&folder);
        let head = repository.as_ref().map(head);
        Self { shared, folder, filter: OnceLock::new(), repository, head }
    }

    /// Directories come first, and hidden entries last.
    fn entries(&self) -> Option<Excerpt> {
        let entries = fs::read_dir(&self.folder).ok()?.flatten().take(MAX_SCANNED_ENTRIES);
        let mut entries = Vec::from_iter(entries.filter_map(|entry| {
            let name = entry.file_name().into_string().ok().filter(|name| name != ".git")?;
            Some((name.starts_with('.'), !entry.file_type().ok()?.is_dir(), name))
        }));
        entries.sort_unstable();
        let shown = entries.into_iter().filter(|(.., name)| self.shows(&self.folder.join(name)));
        let names = shown.map(|(_, is_file, name)| if is_file { name } else { name + "/" });
        Some(Excerpt::of(names, MAX_FILES_BYTES))
    }

    async fn changes(self: Arc<Self>, cancel: &CancellationToken) -> Option<Excerpt> {
        let Repository { root, own, .. } = self.repository.clone()?;
        let inner = self.folder.strip_prefix(&root).ok()?;
        let git = Git::searching_from(&root, &self.shared.settings.guarded.variables, cancel);
        let git = git.in_repository(&own).await.ok()?;
        // It must not write the index, or start a git in a submodule, which has filters of its own.
        let status = git.args(["--no-optional-locks", "--literal-pathspecs", "status"]);
        let status = status.args(["--porcelain", "-z", "--no-renames", "--ignore-submodules=all"]);
        let status = status.args([Path::new("--"), &Path::new(".").join(inner)]);
        let output = status.output(MAX_STATUS_BYTES).await.ok()?;
        (output.is_success() || output.is_truncated).then_some(())?;
        blocking(move || {
            // The last entry may be cut short, and no rule would match that.
            let whole = output.stdout.iter().rposition(|&byte| byte == 0).unwrap_or(0);
            let lines = git::fields(&output.stdout[..whole]).filter_map(|entry| {
                let (code, name) = entry.split_at_checked(3)?;
                let path = root.join(git::path(name));
                let inner = path.strip_prefix(&self.folder).ok().filter(|_| self.shows(&path))?;
                let (code, inner) = (str::from_utf8(code).ok()?.trim(), inner.to_str()?);
                let slash = if name.ends_with(b"/") { "/" } else { "" };
                Some(format!("{code} {}{slash}", if inner.is_empty() { "." } else { inner }))
            });
            let mut changed = Excerpt::of(lines, MAX_FILES_BYTES);
            changed.has_more |= output.is_truncated;
            Some(changed)
        })
        .await
    }

    fn shows(&self, path: &Path) -> bool {
        let Shared { policy, settings, .. } = &*self.shared;
        let rights = || Rights::new(Mode::ReadOnly, settings.workspace.clone());
        let filter = self.filter.get_or_init(|| policy.walk_filter(&rights()));
        let is_walked = |found: fs::Metadata| filter.allows(path, found.file_type());
        filter.allows_file(path) && path.symlink_metadata().ok().is_none_or(is_walked)
    }
}

fn head(repository: &Repository) -> Head {
    match read_settings(&repository.own.join("HEAD")).trim().strip_prefix("ref: refs/heads/") {
        // A repository that keeps its refs in tables has only this in the file.
        Some(".invalid") => Head::Unknown,
        Some(branch) => Head::Branch(musher_protocol::text::headline(branch, MAX_BRANCH_CHARS)),
        None => Head::Detached,
    }
}
