//! One session's tools: the state that they share, and dispatch.

use std::{path::PathBuf, sync::Arc};

use musher_auth::Credentials;
use musher_peers::mcp::FailedStarts;
use musher_policy::{Policy, RuleError};
use musher_protocol::{
    Action, AgentId, Extensions, Guarded, Limits, Permissions, SandboxSettings, SessionId,
    ToolOutcome, ToolOutput, ToolRequest, WorktreeSettings,
};

use crate::{
    Effort, Request, Secrets,
    extension::{custom, hooks, mcp, skill},
    files,
    network::{Network, NetworkSettings},
    shell,
    tool::{Arguments, Call, Signals},
    tools,
    undo::Undo,
};

/// What a [`Workspace`] is built from.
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
    /// The MCP servers, custom tools and hooks.
    pub extensions: Extensions,
    /// The sign-ins of remote MCP servers.
    pub credentials: Credentials,
    /// The MCP servers that have lately failed to start, in any session.
    pub failed_starts: FailedStarts,
    /// The buffers of the editor that the session is open in.
    pub buffers: Option<Arc<dyn files::Buffers>>,
}

/// The state that every call in a session shares.
pub(crate) struct Shared {
    pub(crate) settings: WorkspaceSettings,
    pub(crate) policy: Policy,
    pub(crate) secrets: Secrets,
    pub(crate) network: Arc<Network>,
    pub(crate) seen: files::Seen,
    pub(crate) synced: files::Synced,
    pub(crate) shell: shell::Shell,
    pub(crate) validators: custom::Validators,
    pub(crate) mcp: mcp::Mcp,
    pub(crate) language_servers: musher_peers::lsp::Servers,
    pub(crate) skills: skill::Skills,
    pub(crate) undo: Undo,
}

/// One session's files and processes, shared by its agents.
pub struct Workspace {
    pub(crate) shared: Arc<Shared>,
}

impl Workspace {
    /// Compiles the permission rules and reads the nearest `.env` files, so it blocks. Clients,
    /// parsers and processes start on first use.
    pub fn new(settings: WorkspaceSettings) -> Result<Self, RuleError> {
        let WorkspaceSettings { permissions, guarded, extensions, workspace, project, .. } =
            &settings;
        let tools: Vec<_> = tools::builtin_tools().map(|tool| tool.name).collect();
        let policy = Policy::new(permissions, guarded, &tools, extensions, workspace, project)?
            .with_hosts(&settings.sandbox.hosts)
            .with_worktrees(&settings.worktrees_dir);
        let secrets = Secrets::new(guarded, extensions, workspace, project);
        secrets.look(Effort::Routine);
        let network = Network::new(&settings, policy.clone());
        let shared = Shared {
            validators: custom::Validators::of(&extensions.tools),
            mcp: mcp::Mcp::new(&settings),
            language_servers: musher_peers::lsp::Servers::default(),
            skills: skill::Skills::default(),
            shell: shell::Shell::new(&settings),
            undo: Undo::new(&settings, &policy, &network),
            network,
            settings,
            policy,
            secrets,
            seen: files::Seen::default(),
            synced: files::Synced::default(),
        };
        Ok(Self { shared: Arc::new(shared) })
    }

    /// Carries out one request. It returns promptly once `signals.cancel` is cancelled.
    pub async fn run<R: Request>(&self, request: R, signals: Signals) -> R::Outcome {
        request.serve(self, signals).await
    }

    pub(crate) async fn use_tool(&self, request: ToolRequest, signals: Signals) -> ToolOutcome {
        let ToolRequest { agent, serial, rights, action } = request;
        let call = Call { shared: Arc::clone(&self.shared), agent, serial, rights, signals };
        let work = async {
            if self.shared.settings.extensions.hooks.is_empty() {
                return act(call.clone(), action.clone()).await;
            }
            Box::pin(self.act_between_hooks(call.clone(), action.clone())).await
        };
        call.masking(&action, Box::pin(work)).await
    }

    /// The secrets that are masked in this session.
    pub fn secrets(&self) -> &Secrets {
        &self.shared.secrets
    }

    async fn act_between_hooks(&self, call: Call, action: Action) -> ToolOutcome {
        let (name, arguments) = hooks::as_tool_call(&action);
        let (agent, rights, cancel) = (call.agent, &call.rights, &call.signals.cancel);
        // A command that waits for an answer has passed its hooks already.
        if !self.shared.shell.has_begun(&call)
            && let Err(reason) = self.before_tool(agent, rights, &name, &arguments, cancel).await
        {
            return ToolOutcome::Done(ToolOutput::denial(&name, &reason));
        }
        let mut outcome = act(call.clone(), action).await;
        if let ToolOutcome::Done(output) = &mut outcome {
            self.after_tool(agent, rights, &name, &arguments, cancel, output).await;
        }
        outcome
    }

    /// One line for each job of `agent` that still runs: its id and its command.
    pub fn running_jobs(&self, agent: AgentId) -> Vec<String> {
        self.shared.shell.running_jobs(agent)
    }

    /// Whether any agent has a command running.
    pub fn has_running_jobs(&self) -> bool {
        self.shared.shell.has_running_jobs()
    }

    /// Ends what `agent` left running, and forgets what it read.
    pub(crate) async fn release(&self, agent: AgentId) {
        self.shared.seen.forget(agent);
        self.shared.shell.release(agent).await;
        self.shared.undo.release(agent).await;
    }

    /// Releases every agent, ends the servers, and removes the session's temporary files.
    pub async fn close(&self) {
        self.shared.seen.forget_all();
        // These write among the temporary files.
        self.shared.language_servers.close().await;
        tokio::join!(self.shared.shell.close(), self.shared.mcp.servers.close());
        self.shared.undo.close().await;
    }
}

/// Protected paths are put right before any hook runs.
async fn act(call: Call, action: Action) -> ToolOutcome {
    call.shared.undo.guards.around(&call, action, |action| dispatch(call.clone(), action)).await
}

async fn dispatch(call: Call, action: Action) -> ToolOutcome {
    let result = match action {
        Action::Call { name, arguments } => tools::call(call, &name, Arguments(arguments)).await,
        Action::Verify(command) => shell::verify(call, command).await,
        Action::Merge(worktree, how) => Box::pin(crate::worktree::merge(call, worktree, how)).await,
    };
    result.map_or_else(ToolOutcome::from, ToolOutcome::Done)
}
