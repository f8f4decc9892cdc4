//! Commands: the `bash`, `job_output` and `job_kill` tools, and checks that run to their end.

mod access;
mod background;
pub(crate) mod bash;
mod buffer;
mod caches;
mod check;
mod hard_links;
mod hint;
mod home;
mod job;
pub(crate) mod job_kill;
mod job_name;
pub(crate) mod job_output;
mod jobs;
mod keepsakes;
mod launch;
mod paths;
mod setting;
mod site;
mod stand_ins;
#[cfg(test)]
mod tests;

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock},
};

use caches::Caches;
pub(crate) use check::{set_up, verify};
pub(crate) use keepsakes::keep_named;
use musher_host::{Room, Sandbox};
use musher_protocol::{AgentId, Seq, lock};
pub(crate) use paths::{Intent, Paths};
pub(crate) use setting::{CUT_OFF, Setting, Wish, in_workspace};
use tokio::sync::OnceCell;

use crate::{
    WorkspaceSettings,
    git::{Guards, Repository},
    workspace::Shared,
};

/// The name of the tool that runs commands.
const NAME: &str = "bash";

/// What one session's commands share.
pub(crate) struct Shell {
    sandbox: Sandbox,
    caches: OnceCell<Caches>,
    scratches: home::Scratches,
    mounts: OnceCell<site::Mounts>,
    /// The rooms of worktrees, by the agent that owns each.
    annexes: Mutex<HashMap<AgentId, Arc<OnceCell<site::Annex>>>>,
    pub(crate) guards: Arc<Guards>,
    workspace: PathBuf,
    /// The session's repository before any command ran.
    repository: OnceLock<Option<Repository>>,
    jobs: jobs::Jobs,
}

impl Shell {
    pub(crate) fn new(settings: &WorkspaceSettings) -> Self {
        Self {
            sandbox: Sandbox::default(),
            caches: OnceCell::new(),
            scratches: home::Scratches::default(),
            mounts: OnceCell::new(),
            annexes: Mutex::default(),
            guards: Guards::new(settings.layers_dir.clone(), settings.guarded.variables.clone()),
            workspace: settings.workspace.clone(),
            repository: OnceLock::new(),
            jobs: jobs::Jobs::default(),
        }
    }

    async fn caches(&self, shared: &Shared, room: &Room) -> Result<&Caches, String> {
        let caches = self.caches.get_or_try_init(|| Caches::open(shared, room)).await;
        caches.map_err(|error| format!("cannot ready the package caches: {error}"))
    }

    /// The repository of the session's workspace. A command may make one, but cannot gain another
    /// project's by writing a `.git` file.
    fn repository(&self) -> Option<Repository> {
        let first = self.repository.get_or_init(|| Repository::around(&self.workspace));
        Repository::at(&self.workspace).filter(Repository::is_plain).or_else(|| first.clone())
    }

    /// Lets go of the worktree of `agent` at `root`, which is about to be removed.
    pub(crate) async fn forget_worktree(&self, agent: AgentId, root: &Path) {
        self.close_annex(agent).await;
        self.guards.forget(&root.join(".git"));
    }

    pub(crate) fn running_jobs(&self, agent: AgentId) -> Vec<String> {
        self.jobs.running(agent)
    }

    pub(crate) fn has_running_jobs(&self) -> bool {
        self.jobs.is_any_running()
    }

    /// Ends every process of `agent`, and forgets its jobs.
    pub(crate) async fn release(&self, agent: AgentId) {
        self.jobs.end(jobs::keys_of(agent)).await;
    }

    /// Ends one command of `agent`, if it is still there.
    pub(crate) async fn end_command(&self, agent: AgentId, serial: Seq) {
        self.jobs.end((agent, serial)..=(agent, serial)).await;
    }

    /// Ends every process, and removes the session's temporary files.
    pub(crate) async fn close(&self) {
        self.jobs.end(..).await;
        let owners = Vec::from_iter(lock(&self.annexes).keys().copied());
        for agent in owners {
            self.close_annex(agent).await;
        }
        self.guards.close().await;
        self.sandbox.close().await;
        self.caches.get().inspect(|caches| caches.close());
    }
}
