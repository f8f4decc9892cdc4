//! One session's tools: their registry, the state that they share, and dispatch.

use std::{path::PathBuf, sync::Arc};

use musher_auth::Credentials;
use musher_mcp_client::FailedStarts;
use musher_policy::{Policy, RuleError};
use musher_protocol::{
    Action, AgentId, Extensions, Guarded, Limits, MCP_PREFIX, Permissions, SandboxSettings,
    SessionId, ToolOutcome, ToolOutput, ToolRequest, ToolSpec, WorktreeSettings, text,
};

use crate::{
    Effort, Request, Secrets,
    extension::{custom, hooks, mcp, skill},
    fetch, files, lsp,
    network::{Network, NetworkSettings},
    search, shell,
    tool::{Arguments, Call, Signals, Tool, ToolResult},
    undo::Undo,
};

/// Every tool, in the order that the model sees.
const TOOLS: &[Tool] = &[
    files::read::TOOL,
    files::write::TOOL,
    files::edit::TOOL,
    search::glob::TOOL,
    search::grep::TOOL,
    shell::bash::TOOL,
    shell::job_output::TOOL,
    shell::job_kill::TOOL,
    fetch::TOOL,
];

/// The tools as the model is told of them.
pub fn specs() -> Vec<ToolSpec> {
    TOOLS.iter().map(Tool::spec).collect()
}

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
    pub(crate) language_servers: musher_lsp::Servers,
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
        let policy = Policy::new(permissions, guarded, extensions, workspace, project)?
            .with_hosts(&settings.sandbox.hosts)
            .with_worktrees(&settings.worktrees_dir);
        let secrets = Secrets::new(guarded, extensions, workspace, project);
        secrets.look(Effort::Routine);
        let network = Network::new(&settings, policy.clone());
        let shared = Shared {
            validators: custom::Validators::of(&extensions.tools),
            mcp: mcp::Mcp::new(&settings),
            language_servers: musher_lsp::Servers::default(),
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
        Action::Call { name, arguments } => call_tool(call, &name, Arguments(arguments)).await,
        Action::Verify(command) => shell::verify(call, command).await,
        Action::Merge(worktree, how) => Box::pin(crate::worktree::merge(call, worktree, how)).await,
    };
    result.map_or_else(ToolOutcome::from, ToolOutcome::Done)
}

async fn call_tool(call: Call, name: &str, arguments: Arguments) -> ToolResult {
    let Some(tool) =
        TOOLS.iter().chain([&skill::TOOL, &lsp::tool::TOOL]).find(|tool| tool.name == name)
    else {
        if name.starts_with(MCP_PREFIX) {
            return Box::pin(mcp::run(&call, name, arguments)).await;
        }
        let custom_tools = &call.shared.settings.extensions.tools;
        if let Some(tool) = custom_tools.iter().find(|tool| tool.name == name) {
            return Box::pin(custom::run(&call, tool, arguments)).await;
        }
        let custom_names = custom_tools.iter().map(|tool| tool.name.as_str());
        let names: Vec<_> = TOOLS.iter().map(|tool| tool.name).chain(custom_names).collect();
        let hint = text::suggest(name, &names);
        return Err(format!("There is no tool `{}`. {hint}", text::headline(name, 100)).into());
    };
    let verdict = call.shared.policy.tool(name, &call.rights);
    call.enforce(verdict, name, || arguments.0.clone())?;
    (tool.run)(call, arguments).await
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use musher_protocol::WORLD_TOOLS;
    use serde_json::json;

    use super::*;
    use crate::testing::Project;

    #[test]
    fn the_specs_stay_small_because_every_request_carries_them() {
        let size = |spec: &ToolSpec| {
            let ToolSpec { name, description, parameters, .. } = spec;
            json!({"name": name, "description": description, "parameters": parameters})
                .to_string()
                .len()
        };
        let is_shell = |spec: &&ToolSpec| spec.name == "bash" || spec.name.starts_with("job_");
        assert!(specs().iter().filter(|spec| !is_shell(spec)).map(size).sum::<usize>() <= 2900);
        assert!(specs().iter().map(size).sum::<usize>() < 4300);
    }

    #[test]
    fn rules_and_agent_files_know_every_tool_by_name() {
        let tools = TOOLS.iter().chain([&skill::TOOL, &lsp::tool::TOOL]);
        let names: BTreeSet<_> = tools.map(|tool| tool.name).collect();
        assert_eq!(names, WORLD_TOOLS.iter().copied().collect());
    }

    #[tokio::test]
    async fn a_wrong_tool_or_argument_is_named() {
        let project = Project::new();
        let agent = project.agent();
        assert!(agent.error("raed", json!({})).await.contains("Did you mean `read`?"));
        for spec in specs() {
            let error = agent.error(&spec.name, json!({"file_path": "a"})).await;
            assert!(error.starts_with("Invalid arguments"), "{error}");
        }
        let error = agent.error("read", json!({"file_path": "a"})).await;
        assert!(error.contains("`file_path`") && error.contains("`path`"), "{error}");
        let error = agent.error("read", json!({"path": "a", "limit": "ten"})).await;
        assert!(error.contains("at `limit`"), "{error}");
    }

    #[tokio::test]
    async fn a_rule_with_a_bare_name_turns_a_tool_off() {
        let project = Project::with_rules(&[], &["grep"]);
        project.put("a", "text");
        assert!(project.agent().error("grep", json!({"pattern": "t"})).await.contains("grep"));
    }
}
