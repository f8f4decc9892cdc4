//! Hooks: the user's own commands, run outside the sandbox around tool calls and at an agent's end.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use musher_host::{Ending, Program};
use musher_protocol::{
    Action, AgentId, AgentResult, ClaudeEvent, Hook, HookPoint, Rights, ToolOutcome, ToolOutput,
    limits::duration, parse_arguments, text::matches_wildcard,
};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{MAX_KEPT_BYTES, claude::is_hooks_question, label, printed, shell_directory};
use crate::{
    Workspace,
    tool::{Call, Halt, ToolResult},
    worktree,
};

/// Bytes of one hook's output that are passed on.
const MAX_SHOWN_BYTES: usize = 16 << 10;

/// Heads what a hook adds to a result.
pub(crate) const FROM_HOOK: &str = "[From the user's hook]";

/// What one hook did.
struct Reply {
    printed: String,
    /// A clause that names it and says how it failed.
    failure: Option<String>,
}

impl Workspace {
    /// Whether a hook runs at `point` for `tool`, which an agent's end ignores.
    pub fn has_hook(&self, point: HookPoint, tool: &str) -> bool {
        let events: &[_] = match point {
            HookPoint::BeforeTool => &[ClaudeEvent::PreToolUse],
            HookPoint::AfterTool => &[ClaudeEvent::PostToolUse, ClaudeEvent::PostToolUseFailure],
            HookPoint::AgentEnd | HookPoint::Attention => &[],
        };
        self.hooks(point, tool).next().is_some()
            || events.iter().any(|&event| self.has_claude_hook_for(event, tool))
    }

    /// Runs the hooks before a call, until one refuses it or has a question for the person.
    ///
    /// A call that comes back with any other approval, or an answer, has passed them already.
    pub async fn before_tool(
        &self,
        agent: AgentId,
        rights: &Rights,
        name: &str,
        arguments: &str,
        cancel: &CancellationToken,
    ) -> Result<(), ToolOutcome> {
        let Rights { approved, refused, answer, .. } = rights;
        let is_repeat =
            !(approved.iter().all(is_hooks_question) && refused.is_empty() && answer.is_none());
        if is_repeat || !self.has_hook(HookPoint::BeforeTool, name) {
            return Ok(());
        }
        // Written out afresh, so that a hook cannot read a repeated key otherwise than the tool.
        let refused = |reason: String| ToolOutcome::Done(ToolOutput::denial(name, &reason));
        let arguments = parse_arguments::<Value>(arguments).map_err(refused)?;
        let details = json!({"tool": name, "arguments": arguments});
        let shell = self.shell("before_tool", agent, &start_of(name, rights, &arguments), details);
        for hook in self.hooks(HookPoint::BeforeTool, name) {
            let Reply { printed, failure } = run_hook(hook, &shell, cancel).await;
            if let Some(failure) = failure {
                let refusal = format!("The call was refused, and did not run: {failure}.");
                return Err(refused(join(refusal, &printed)));
            }
        }
        Box::pin(self.pre_tool_use(agent, rights, name, &arguments, cancel)).await
    }

    /// Runs the hooks after a call, and adds what they print to its `output`.
    pub async fn after_tool(
        &self,
        agent: AgentId,
        rights: &Rights,
        name: &str,
        arguments: &str,
        cancel: &CancellationToken,
        output: &mut ToolOutput,
    ) {
        if !self.has_hook(HookPoint::AfterTool, name) {
            return;
        }
        let Ok(arguments) = parse_arguments::<Value>(arguments) else { return };
        Box::pin(self.post_tool_use(agent, rights, name, &arguments, cancel, output)).await;
        let ToolOutput { text, is_error, files_written, .. } = &*output;
        let result = json!({"text": text, "is_error": is_error, "files_written": files_written});
        let details = json!({"tool": name, "arguments": arguments, "result": result});
        let shell = self.shell("after_tool", agent, &start_of(name, rights, &arguments), details);
        for hook in self.hooks(HookPoint::AfterTool, name).take_while(|_| !cancel.is_cancelled()) {
            let note = match run_hook(hook, &shell, cancel).await {
                Reply { failure: Some(failure), printed } => {
                    join(format!("[After the call, {failure}]"), &printed)
                }
                Reply { printed, .. } if printed.is_empty() => continue,
                Reply { printed, .. } => join(FROM_HOOK.into(), &printed),
            };
            output.text.extend(["\n", &note]);
        }
    }

    /// Runs the hooks for the end of an agent's task, each for at most its timeout, and returns a
    /// warning for each that fails.
    pub async fn agent_ended(&self, result: &AgentResult, workspace: &Path) -> Vec<String> {
        let agent = result.subagent_id;
        let shell = self.shell("agent_end", agent, workspace, json!({"result": result}));
        let (occasion, never) = (format!("When {agent} ended"), CancellationToken::new());
        self.tell_hooks(HookPoint::AgentEnd, &shell, &occasion, &never).await
    }

    /// Runs hooks that are for no tool, and returns a warning for each that fails.
    pub(super) async fn tell_hooks(
        &self,
        point: HookPoint,
        shell: &Program,
        occasion: &str,
        cancel: &CancellationToken,
    ) -> Vec<String> {
        let mut warnings = Vec::new();
        for hook in self.hooks(point, "").take_while(|_| !cancel.is_cancelled()) {
            let reply = run_hook(hook, shell, cancel).await;
            let warn = |failure| join(format!("{occasion}, {failure}."), &reply.printed);
            warnings.extend(reply.failure.map(warn));
        }
        warnings
    }

    fn hooks(&self, point: HookPoint, tool: &str) -> impl Iterator<Item = &Hook> {
        // As the configuration gives the patterns.
        let tool = tool.to_ascii_lowercase();
        self.shared.settings.extensions.hooks.iter().filter(move |hook| {
            let is_for_all = matches!(point, HookPoint::AgentEnd | HookPoint::Attention)
                || hook.tools.is_empty();
            hook.point == point
                && (is_for_all || hook.tools.iter().any(|name| matches_wildcard(name, &tool)))
        })
    }

    /// The shell in which every hook at `point` runs, with `input` on its standard input.
    pub(super) fn shell(
        &self,
        point: &str,
        agent: AgentId,
        workspace: &Path,
        mut input: Value,
    ) -> Program {
        let settings = &self.shared.settings;
        input["hook"] = point.into();
        input["session_id"] = settings.session.to_string().into();
        input["agent_id"] = agent.to_string().into();
        input["cwd"] = workspace.to_string_lossy().into();
        // Not the agent's workspace: in a worktree, `./check.sh` would be the agent's own copy.
        Program::new("bash")
            .current_dir(&settings.workspace)
            .env("MUSHER_AGENT_CWD", workspace)
            .withhold(&settings.guarded.variables)
            .stdin(format!("{input}\n"))
    }
}

impl Call {
    /// Runs the hooks of `other`, for a call of `tool` that does what one of `other` with these
    /// `arguments` would.
    pub(crate) async fn before_hooks(
        &self,
        tool: &str,
        other: &str,
        arguments: &Value,
    ) -> ToolResult<()> {
        let (workspace, arguments) =
            (Workspace { shared: Arc::clone(&self.shared) }, arguments.to_string());
        let hooks = workspace.before_tool(
            self.agent,
            &self.rights,
            other,
            &arguments,
            &self.signals.cancel,
        );
        hooks.await.map_err(|outcome| match outcome {
            ToolOutcome::Done(refusal) => {
                Halt::Denied(ToolOutput::denial(tool, &refusal.text).into())
            }
            ToolOutcome::NeedsApproval(approval) => Halt::NeedsApproval(approval),
        })
    }

    /// As [`Call::before_hooks`], once the call has its `output`.
    pub(crate) async fn after_hooks(
        &self,
        other: &str,
        arguments: &Value,
        output: &mut ToolOutput,
    ) {
        let (workspace, arguments) =
            (Workspace { shared: Arc::clone(&self.shared) }, arguments.to_string());
        workspace
            .after_tool(self.agent, &self.rights, other, &arguments, &self.signals.cancel, output)
            .await;
    }
}

/// The directory at which the relative paths in a call start.
fn start_of(tool: &str, rights: &Rights, arguments: &Value) -> PathBuf {
    match tool {
        "bash" => shell_directory(&rights.workspace, rights, arguments),
        _ => rights.workspace.clone(),
    }
}

async fn run_hook(hook: &Hook, shell: &Program, cancel: &CancellationToken) -> Reply {
    let program = shell.clone().args(["-c", "--", &hook.command]);
    let output = program.output(duration(hook.timeout_s), MAX_KEPT_BYTES, cancel).await;
    let failure = match output.as_ref().map(|output| output.ending) {
        Ok(Ending::Exited(exit)) if exit.code == 0 => None,
        Ok(Ending::Exited(exit)) => Some(format!("exited with {}", exit.code)),
        Ok(Ending::TimedOut) => Some(format!("timed out after {} s", hook.timeout_s)),
        Ok(Ending::Cancelled) => Some("was cut off".into()),
        Err(error) => Some(format!("could not be run ({error})")),
    };
    let label = label(&hook.command);
    Reply {
        printed: output.map(|output| printed(&output, MAX_SHOWN_BYTES)).unwrap_or_default(),
        failure: failure.map(|failure| format!("the user's hook `{label}` {failure}")),
    }
}

/// What the model is told of a call that hooks have held up, where nobody can be asked.
pub(crate) fn refusal(outcome: ToolOutcome) -> String {
    match outcome {
        ToolOutcome::Done(output) => output.text,
        ToolOutcome::NeedsApproval(_) => {
            "The user's hook wants approval for it, which cannot be asked for here.".into()
        }
    }
}

/// The tool and arguments under which hooks know `action`.
pub(crate) fn as_tool_call(action: &Action) -> (String, String) {
    match action {
        Action::Call { name, arguments } => (name.clone(), arguments.clone()),
        // A model may have chosen it, so the hooks on commands hold for it.
        Action::Verify(command) | Action::Shell(command) => {
            ("bash".into(), json!({"command": command}).to_string())
        }
        Action::Merge(tree, ..) => {
            let child = tree.branch.trim_start_matches(worktree::BRANCH_PREFIX);
            (worktree::MERGE_TOOL.into(), json!({"subagent_id": child}).to_string())
        }
    }
}

fn join(heading: String, printed: &str) -> String {
    if printed.is_empty() { heading } else { format!("{heading}\n{printed}") }
}
