//! The state that every call in a session shares.

use std::sync::{Arc, Mutex};

use musher_host::task;
use musher_peers::{lsp, mcp};
use musher_policy::Policy;
use musher_protocol::lock;
use tokio::task::JoinSet;

use crate::{
    Secrets, WorkspaceSettings,
    asking::Asking,
    claude_hooks::ClaudeHooks,
    head_start::HeadStart,
    machine::Machines,
    network::Network,
    seen::{Seen, Synced},
    shell::Shell,
    undo::Undo,
};

/// One session's files and processes, shared by its agents.
pub struct Workspace {
    pub(crate) shared: Arc<Shared>,
}

pub(crate) struct Shared {
    pub(crate) settings: Arc<WorkspaceSettings>,
    pub(crate) policy: Policy,
    pub(crate) secrets: Secrets,
    pub(crate) network: Arc<Network>,
    pub(crate) machines: Machines,
    pub(crate) seen: Seen,
    pub(crate) synced: Synced,
    pub(crate) shell: Arc<Shell>,
    pub(crate) mcp_servers: mcp::Servers,
    pub(crate) claude_hooks: ClaudeHooks,
    pub(crate) asking: Asking,
    pub(crate) language_servers: lsp::Servers,
    pub(crate) undo: Arc<Undo>,
    pub(crate) preparation: HeadStart,
    pub(crate) chores: Mutex<JoinSet<()>>,
}

impl Shared {
    /// Starts blocking `work` for which only the session's end waits.
    pub(crate) fn start_chore(&self, work: impl FnOnce() + Send + 'static) {
        lock(&self.chores).spawn(task::blocking(work));
    }

    pub(crate) fn chores_at_work(&self) -> usize {
        let mut chores = lock(&self.chores);
        while chores.try_join_next().is_some() {}
        chores.len()
    }
}
