//! What a workspace is built from.

use std::{
    collections::BTreeMap,
    env,
    ffi::OsString,
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

use futures_util::future::BoxFuture;
use musher_auth::Credentials;
use musher_peers::mcp::FailedStarts;
use musher_protocol::{
    AgentId, Extensions, Found, Guarded, Limits, Permissions, SandboxSettings, SessionId,
    WorktreeSettings,
};

/// Variables that name folders which sandboxed programs need, wherever those are.
pub(crate) const NEEDED: [&str; 4] = ["PATH", "HOME", "CARGO_HOME", "RUSTUP_HOME"];

/// What a [`Workspace`](crate::Workspace) is built from.
#[derive(Clone)]
pub struct WorkspaceSettings {
    /// The session, as hooks are told of it.
    pub session: SessionId,
    /// The `[limits]` table.
    pub limits: Limits,
    /// The `[permissions]` table of each layer.
    pub permissions: Vec<Permissions>,
    /// The `[sandbox]` table.
    pub sandbox: SandboxSettings,
    /// What its network needs to know of the user.
    pub network: NetworkSettings,
    /// The `[worktree]` table.
    pub worktree: WorktreeSettings,
    /// What no agent may reach.
    pub guarded: Guarded,
    /// The session's working directory.
    pub workspace: PathBuf,
    /// The root of its project, where MCP servers start.
    pub project: PathBuf,
    /// Where sub-agents' worktrees are kept.
    pub worktrees_dir: PathBuf,
    /// Where the sandbox keeps what no command may reach, such as drafts of git directories.
    pub layers_dir: PathBuf,
    /// Where it keeps each project's changes to package caches.
    pub caches_dir: PathBuf,
    /// Where snapshots are kept.
    pub snapshots_dir: PathBuf,
    /// The project's memory. No agent may reach it but through `remember`.
    pub memory_file: PathBuf,
    /// The MCP servers, custom tools and hooks.
    pub extensions: Extensions,
    /// The sign-ins of remote MCP servers.
    pub credentials: Credentials,
    /// The MCP servers that have lately failed to start, in any session.
    pub failed_starts: FailedStarts,
    /// The binary that is run with [`RESCUE_COMMAND`](crate::RESCUE_COMMAND) if this process is killed.
    pub rescuer: Option<PathBuf>,
    /// Answers `web_search`.
    pub searcher: Option<Arc<dyn Searcher>>,
    /// The buffers of the editor that the session is open in.
    pub buffers: Option<Arc<dyn Buffers>>,
    /// Set in `musher workspace --stdio`.
    pub worker: Option<WorkerSettings>,
}

/// What differs in a workspace that is served to another machine.
#[derive(Clone)]
pub struct WorkerSettings {
    /// Whether the container that it is in is the sandbox.
    pub is_isolated: bool,
    /// The coordinator's variables that programs get.
    pub variables: Vec<(String, String)>,
}

impl WorkspaceSettings {
    /// Whether a custom tool has this name. It then replaces a built-in one.
    pub(crate) fn is_custom(&self, name: &str) -> bool {
        self.extensions.tools.iter().any(|tool| tool.name == name)
    }
}

pub(crate) type Environment = BTreeMap<String, String>;
/// Shows the person a line.
pub(crate) type Announce = Arc<dyn Fn(String) + Send + Sync>;

/// What the sandbox's network needs to know of the user.
#[derive(Clone)]
pub struct NetworkSettings {
    /// The user's variables, for their proxy and their package managers' settings.
    pub environment: Environment,
    /// Where the package managers' hosts are remembered. No agent may reach it.
    pub learned_dir: PathBuf,
    /// Tells the person where a job serves, and that it was ended.
    pub announce: Announce,
}

impl NetworkSettings {
    /// With this process's variables.
    pub fn of_user(learned_dir: PathBuf, announce: Announce) -> Self {
        let text = |(name, value): (OsString, OsString)| {
            name.into_string().ok().zip(value.into_string().ok())
        };
        Self { environment: env::vars_os().filter_map(text).collect(), learned_dir, announce }
    }
}

/// An editor's buffers. Paths are absolute and free of links, and a future may be dropped.
pub trait Buffers: fmt::Debug + Send + Sync {
    /// The file's text in the editor, if it gives one.
    fn read(&self, session: SessionId, path: &Path) -> BoxFuture<'static, Option<String>>;

    /// Makes `text` the file's text in the editor, which may or may not save it.
    fn write(
        &self,
        session: SessionId,
        path: &Path,
        text: String,
    ) -> BoxFuture<'static, Result<(), String>>;
}

/// Whoever the user has chosen to search.
pub trait Searcher: Send + Sync {
    /// Searches for an agent that runs on `model`. An error is a clause. The future may be dropped.
    fn search<'a>(
        &'a self,
        agent: AgentId,
        model: &'a str,
        query: &'a str,
    ) -> BoxFuture<'a, Result<Found, String>>;
}
