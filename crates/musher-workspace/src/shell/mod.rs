//! Runs commands: the sandbox that each one gets, and the jobs that they become.

mod access;
mod aftermath;
mod background;
mod buffer;
mod caches;
mod check;
pub(crate) mod directory;
mod hint;
mod home;
mod hook_files;
pub(crate) mod job;
pub(crate) mod jobs;
mod keepsakes;
pub(crate) mod keyboard;
pub(crate) mod launch;
mod masks;
mod paths;
mod pauses;
mod pnpm;
mod setting;
mod site;
mod stand_ins;
mod subfolder_git;
#[cfg(test)]
mod tests;

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock, atomic::AtomicBool},
};

pub(crate) use buffer::Kept;
use caches::Caches;
pub(crate) use caches::remove_unused as remove_unused_caches;
pub(crate) use check::{run_script, run_to_end, set_up};
pub(crate) use home::make_room;
pub(crate) use keepsakes::keep_named;
use musher_host::{Room, Sandbox};
use musher_policy::{Policy, Searches};
use musher_protocol::{AgentId, Mode, Rights, Skill, lock};
pub(crate) use paths::{Intent, Paths};
pub(crate) use setting::{CUT_OFF, Setting, Wish, in_workspace};
pub(crate) use site::Mounts;
use tokio::sync::OnceCell;

use crate::{
    WorkspaceSettings,
    git::{Guards, Repository},
    network::Network,
    undo::Undo,
};

/// The name of the tool that runs commands.
pub(crate) const NAME: &str = "bash";
pub(crate) const JOB_INPUT: &str = "job_input";

/// What one session's commands share.
pub(crate) struct Shell {
    settings: Arc<WorkspaceSettings>,
    policy: Policy,
    searches: Searches,
    network: Arc<Network>,
    undo: Arc<Undo>,
    /// The skills as last loaded. Commands can read their folders.
    pub(crate) skills: Mutex<Arc<[Skill]>>,
    /// Further folders that commands can read, wherever they are.
    shown: Mutex<Vec<PathBuf>>,
    sandbox: Sandbox,
    caches: OnceCell<Caches>,
    scratches: home::Scratches,
    mounts: OnceCell<site::Mounts>,
    /// The rooms of worktrees, by the agent that owns each.
    annexes: Mutex<HashMap<AgentId, Arc<OnceCell<site::Annex>>>>,
    pub(crate) guards: Arc<Guards>,
    /// The session's repository before any command ran.
    repository: OnceLock<Option<Repository>>,
    pub(crate) jobs: jobs::Jobs,
    /// Whether the session stays open for the root's jobs after its answer.
    pub(crate) keeps_jobs: AtomicBool,
}

impl Shell {
    pub(crate) fn new(
        settings: &Arc<WorkspaceSettings>,
        policy: &Policy,
        network: &Arc<Network>,
        undo: &Arc<Undo>,
    ) -> Self {
        Self {
            settings: Arc::clone(settings),
            policy: policy.clone(),
            searches: masks::searches(),
            network: Arc::clone(network),
            undo: Arc::clone(undo),
            skills: Mutex::default(),
            shown: Mutex::default(),
            sandbox: Sandbox::default(),
            caches: OnceCell::new(),
            scratches: home::Scratches::default(),
            mounts: OnceCell::new(),
            annexes: Mutex::default(),
            guards: Guards::new(settings.layers_dir.clone(), settings.guarded.variables.clone()),
            repository: OnceLock::new(),
            jobs: jobs::Jobs::default(),
            keeps_jobs: AtomicBool::new(false),
        }
    }

    async fn caches(&self, room: &Room) -> Result<&Caches, String> {
        let caches = self.caches.get_or_try_init(|| Caches::open(self, room)).await;
        caches.map_err(|error| format!("cannot ready the package caches: {error}"))
    }

    /// The repository of the session's workspace. A command may make one, but cannot gain another
    /// project's by writing a `.git` file.
    fn repository(&self) -> Option<Repository> {
        let first = self.repository.get_or_init(|| Repository::around(&self.settings.workspace));
        Repository::at(&self.settings.workspace)
            .filter(Repository::is_plain)
            .or_else(|| first.clone())
    }

    /// Whether an agent's commands need no sandbox, by its mode or because a container is one.
    /// That cannot keep a command from writing.
    pub(crate) fn is_unconfined(&self, rights: &Rights) -> bool {
        let is_contained = self.settings.worker.as_ref().is_some_and(|it| it.is_isolated);
        rights.mode == Mode::Yolo || (is_contained && rights.mode != Mode::ReadOnly)
    }

    /// The session's temporary folder, as it is named outside the sandbox.
    pub(crate) fn temporary_folder(&self) -> std::io::Result<PathBuf> {
        self.sandbox.temporary_folder()
    }

    /// Lets go of the worktree of `agent` at `root`, which is about to be removed.
    pub(crate) async fn forget_worktree(&self, agent: AgentId, root: &Path) {
        self.close_annex(agent).await;
        self.guards.forget(&root.join(".git"));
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
