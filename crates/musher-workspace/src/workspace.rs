//! Opening and closing a workspace, and the steps that every tool call goes through.

use std::sync::{Arc, atomic::Ordering};

use musher_peers::mcp::Servers;
use musher_policy::{Policy, RuleError};
use musher_protocol::{
    Action, AgentId, DELEGATE_TASK, HookPoint, Rights, ToolKind, ToolOutcome, ToolOutput,
    ToolRequest,
};

use crate::{
    Effort, Secrets, Workspace, WorkspaceSettings,
    claude_hooks::ClaudeHooks,
    commands,
    extension::hooks,
    files::patch::typed::TypedPatch,
    head_start::HeadStart,
    machine::Machines,
    network::Network,
    shared::Shared,
    shell::{self, Kept, Shell},
    tool::{Call, Signals},
    tools,
    undo::{Concern, Undo},
    worktree,
};

impl Workspace {
    /// Compiles the permission rules and reads the nearest `.env` files, so it blocks. Clients,
    /// parsers and processes start on first use.
    pub fn new(settings: WorkspaceSettings) -> Result<Self, RuleError> {
        let settings = Arc::new(settings);
        let WorkspaceSettings { permissions, guarded, extensions, workspace, project, .. } =
            &*settings;
        let tools = tools::builtin_tools().map(|tool| tool.name);
        let tools = Vec::from_iter(tools.filter(|name| !settings.is_custom(name)));
        let policy = Policy::new(permissions, guarded, &tools, extensions, workspace, project)?
            .with_hosts(&settings.sandbox.hosts)
            .with_worktrees(&settings.worktrees_dir);
        let secrets = Secrets::new(guarded, extensions, workspace, project);
        secrets.look(Effort::Routine);
        let network = Network::new(&settings, policy.clone());
        let undo = Arc::new(Undo::new(&settings, &policy, &network));
        let shared = Shared {
            mcp_servers: Servers::new(
                extensions.mcp_servers.clone(),
                project.clone(),
                guarded.variables.clone(),
                settings.credentials.clone(),
                settings.failed_starts.clone(),
            ),
            claude_hooks: ClaudeHooks::new(&extensions.claude_hooks, &tools, workspace),
            asking: Default::default(),
            language_servers: Default::default(),
            shell: Arc::new(Shell::new(&settings, &policy, &network, &undo)),
            machines: Machines::new(&settings, &policy),
            undo,
            network,
            settings,
            policy,
            secrets,
            seen: Default::default(),
            synced: Default::default(),
            preparation: HeadStart::new(),
            chores: Default::default(),
        };
        Ok(Self { shared: Arc::new(shared) })
    }

    pub(crate) async fn use_tool(&self, request: ToolRequest, signals: Signals) -> ToolOutcome {
        let ToolRequest { agent, serial, rights, action } = request;
        let call = Call { shared: Arc::clone(&self.shared), agent, serial, rights, signals };
        if let Action::Call { name, arguments } = &action
            && name == shell::NAME
            && let Some(typed) = TypedPatch::find(arguments, &call.rights.directory)
        {
            return Box::pin(self.patch_and_run(call, typed)).await;
        }
        self.act(&call, &action).await
    }

    pub(crate) async fn act(&self, call: &Call, action: &Action) -> ToolOutcome {
        call.masking(
            action,
            tools::declaration(&self.shared, action),
            Box::pin(self.act_between_hooks(call, action)),
        )
        .await
    }

    /// The secrets that are masked in this session.
    pub fn secrets(&self) -> &Secrets {
        &self.shared.secrets
    }

    async fn act_between_hooks(&self, call: &Call, action: &Action) -> ToolOutcome {
        let (name, arguments) = hooks::as_tool_call(action);
        let (agent, rights, cancel) = (call.agent, &call.rights, &call.signals.cancel);
        // A command that waits for an answer has passed its hooks already.
        if self.shared.shell.jobs.get(agent, call.serial).is_none()
            && let Err(outcome) = self.before_tool(agent, rights, &name, &arguments, cancel).await
        {
            return outcome;
        }
        self.hooked_mirror(call, HookPoint::BeforeTool, &name).inspect(|it| it.mirror.touch());
        // Protected paths are put right before any hook runs.
        let (guards, work) = (&self.shared.undo.guards, Box::pin(dispatch(call.clone(), action)));
        let here =
            guards.around(agent, call.serial, rights, concern(&self.shared, action), cancel, work);
        let mut outcome = match rights.machine {
            Some(_) => Box::pin(self.act_remotely(call, action, here)).await,
            None => here.await,
        };
        if let ToolOutcome::Done(output) = &mut outcome {
            self.after_tool(agent, rights, &name, &arguments, cancel, output).await;
            self.hooked_mirror(call, HookPoint::AfterTool, &name).inspect(|it| it.mirror.touch());
            for note in self.shared.claude_hooks.take_notes(agent) {
                output.text.extend(["\n", hooks::FROM_HOOK, "\n", &note]);
            }
        }
        outcome
    }

    /// `Ok` if the rules let an agent with `rights` start one of this `definition`.
    #[expect(clippy::result_large_err, reason = "it is what the call returns")]
    pub fn may_start(&self, definition: &str, rights: &Rights) -> Result<(), ToolOutcome> {
        let verdict = self.shared.policy.subject(DELEGATE_TASK, definition, rights);
        verdict.enforce(DELEGATE_TASK, rights, || definition.to_owned())
    }

    /// One line for each job of `agent` that still runs: its id and its command.
    pub fn running_jobs(&self, agent: AgentId) -> Vec<String> {
        [self.shared.shell.jobs.running(agent), self.shared.machines.running_jobs(agent)].concat()
    }

    /// Whether any agent has a command running.
    pub fn has_running_jobs(&self) -> bool {
        self.shared.shell.jobs.is_any_running()
    }

    /// Waits until no agent has a command running.
    pub async fn until_jobs_end(&self) {
        self.shared.shell.jobs.until_none_runs().await;
    }

    /// Has the root told that its jobs outlast its answer. Whoever holds the session sees to that.
    pub fn promise_to_keep_jobs(&self) {
        self.shared.shell.keeps_jobs.store(true, Ordering::Relaxed);
    }

    /// Ends what `agent` left running, and forgets what it read.
    pub(crate) async fn release(&self, agent: AgentId) {
        self.shared.seen.forget(agent);
        self.shared.claude_hooks.take_notes(agent);
        self.shared.asking.end(shell::jobs::keys_of(agent));
        self.shared.shell.jobs.end(shell::jobs::keys_of(agent)).await;
        Box::pin(self.shared.machines.release(agent)).await;
        self.shared.undo.release(agent).await;
    }

    /// Releases every agent, ends the servers, and removes the session's temporary files.
    pub async fn close(&self) {
        self.shared.asking.end(..);
        self.shared.preparation.close().await;
        Box::pin(self.shared.machines.close()).await;
        Box::pin(self.session_end()).await;
        // These write among the temporary files.
        self.shared.language_servers.close().await;
        tokio::join!(self.shared.shell.close(), self.shared.mcp_servers.close());
        self.shared.undo.close().await;
        let chores = std::mem::take(&mut *musher_protocol::lock(&self.shared.chores));
        chores.join_all().await;
    }
}

/// What `action` may have to do with protected paths.
fn concern(shared: &Shared, action: &Action) -> Concern {
    match tools::declaration(shared, action) {
        _ if matches!(action, Action::Merge(..)) => Concern::Edit,
        Some(tool) if tool.kind == ToolKind::Edit => Concern::Edit,
        Some(tool) if tool.companion_of == Some(shell::NAME) => Concern::Job,
        _ => Concern::None,
    }
}

async fn dispatch(call: Call, action: &Action) -> ToolOutcome {
    if let Err(cause) = worktree::enter(&call.shared, &call.rights.workspace).await {
        return ToolOutcome::Done(ToolOutput::error(format!("The call did not run: {cause}.")));
    }
    let result = match action.clone() {
        Action::Call { name, arguments } => tools::call(call, &name, arguments).await,
        Action::Verify(command) => commands::run_to_its_end(call, command, Kept::Excerpt).await,
        Action::Shell(command) => commands::run_to_its_end(call, command, Kept::Whole).await,
        Action::Merge(worktree, how, landing) => {
            Box::pin(worktree::merge(call, worktree, how, landing)).await
        }
    };
    result.map_or_else(ToolOutcome::from, ToolOutcome::Done)
}
