//! Runs the hooks of one event side by side, in an agent's sandbox.

use std::path::{Path, PathBuf};

use futures_util::future::join_all;
use musher_host::{Ending, Program};
use musher_policy::{Placement, Verdict};
use musher_protocol::{
    AgentId, ClaudeEvent, ClaudeHook, Mode, Rights, bytes::output_text, limits::duration,
    text::headline,
};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::reply::Reply;
use crate::{
    extension::{MAX_KEPT_BYTES, label, shell_directory},
    shared::Shared,
    shell::{Setting, Wish},
};

/// What programs print when the sandbox is in their way.
const SANDBOX_SIGNS: [&str; 4] = ["ead-only file system", "ermission denied", "EROFS", "EACCES"];

/// The agent that an event is about.
pub(super) struct Occasion<'a> {
    pub(super) shared: &'a Shared,
    agent: AgentId,
    rights: &'a Rights,
    cancel: &'a CancellationToken,
    /// Its working directory, as its commands see that.
    pub(super) cwd: &'a Path,
}

impl<'a> Occasion<'a> {
    pub(super) async fn new(
        shared: &'a Shared,
        agent: AgentId,
        rights: &'a Rights,
        cancel: &'a CancellationToken,
    ) -> Self {
        let home = &shared.settings.workspace;
        let is_at_home = rights.workspace == *home
            || Box::pin(shared.shell.mounts()).await.is_ok_and(|it| it.has_mirror);
        let cwd = if is_at_home { home } else { &rights.workspace };
        Self { shared, agent, rights, cancel, cwd }
    }

    /// Runs each hook with the fields of its event, and tells the person of any that fails. A command
    /// that several files name runs once.
    pub(super) async fn run(&self, chosen: Vec<(&ClaudeHook, Value)>) -> Reply {
        let mut runs: Vec<(&ClaudeHook, Value)> = Vec::new();
        for (hook, fields) in chosen {
            let is_same = |(other, _): &(&ClaudeHook, _)| {
                other.command == hook.command && other.variables == hook.variables
            };
            if !runs.iter().any(is_same) {
                runs.push((hook, fields));
            }
        }
        let replies = runs.iter().map(|(hook, fields)| Box::pin(self.run_one(hook, fields)));
        let mut all = Reply::default();
        for ((hook, _), reply) in runs.iter().zip(join_all(replies).await) {
            let reply = reply.unwrap_or_else(|cause| could_not_run(hook.event, &cause));
            for clause in reply.warnings.iter().filter(|_| !self.cancel.is_cancelled()) {
                self.warn(format!("the {} hook `{}` {clause}", hook.event, name_of(hook)));
            }
            all.add(reply);
        }
        all
    }

    pub(super) fn warn(&self, text: String) {
        self.shared.undo.context.warn(text);
    }

    async fn run_one(&self, hook: &ClaudeHook, fields: &Value) -> Result<Reply, String> {
        let Self { shared, agent, rights, cancel, .. } = *self;
        let project = self.project_of(hook);
        let program = Program::new("bash")
            .args(["-c", "--", &hook.command])
            .env("CLAUDE_PROJECT_DIR", &project)
            // What a hook appends there is seen, so that the person hears that it is not used.
            .env("CLAUDE_ENV_FILE", "/dev/stderr")
            .stdin(format!("{}\n", self.input(hook.event, fields)));
        let program = hook.variables.iter().fold(program, |it, (name, path)| it.env(name, path));
        let Setting { program, placement, read_only, aftermath, .. } =
            Setting::place(&shared.shell, program, rights, Wish::Hook, cancel).await?;
        if placement == Placement::NoSandbox
            && shared.policy.command(&hook.command, placement, rights) != Verdict::Allow
        {
            return Err("there is no sandbox for it, and config.toml does not allow it".into());
        }
        let watched = shared.undo.watch_command(agent, 0, rights, placement, read_only).await?;
        let (program, user) = (program.current_dir(project), ("hook", hook.command.as_str()));
        let connected = shared.network.connect(program, user, rights, cancel).await;
        let (program, gate, _exit) = connected.map_err(|error| error.to_string())?;
        let output = program.output(duration(hook.timeout_s), MAX_KEPT_BYTES, cancel).await;
        let notes = aftermath.settle(true).await;
        drop(watched);
        shared.undo.guards.catch_up(&rights.workspace, agent).await;

        let output = output.map_err(|error| error.to_string())?;
        let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| output_text(bytes));
        let mut reply = match output.ending {
            Ending::Exited(exit) => Reply::read(hook.event, exit.code, &stdout, &stderr),
            Ending::TimedOut => {
                Reply::warning(format!("timed out after {} s, and decided nothing", hook.timeout_s))
            }
            Ending::Cancelled => return Err("it was cut off".into()),
        };
        let denials = gate.take_notes().1;
        let was_hindered =
            !denials.is_empty() || SANDBOX_SIGNS.iter().any(|it| stderr.contains(it));
        if reply.has_failed && was_hindered && placement == Placement::Sandboxed {
            let cause = stderr.trim().lines().last().unwrap_or("it printed no error");
            reply = could_not_run(
                hook.event,
                &format!("the sandbox stopped it: {}", headline(cause, 200)),
            );
        }
        if hook.event == ClaudeEvent::SessionStart
            && stderr.lines().any(|it| it.starts_with("export "))
        {
            let advice =
                "sets variables, which Musher does not use; export them before you start it";
            reply.warnings.push(advice.into());
        }
        let denials = denials.into_iter().map(|denial| denial.description);
        reply.warnings.extend(denials.chain(notes).map(|it| format!("met the sandbox: {it}")));
        Ok(reply)
    }

    /// The hook's project, or its like in the agent's worktree.
    fn project_of(&self, hook: &ClaudeHook) -> PathBuf {
        let below = self.shared.settings.workspace.strip_prefix(&hook.project);
        let levels = below.map_or(0, |below| below.components().count());
        self.cwd.ancestors().nth(levels).unwrap_or(self.cwd).into()
    }

    fn input(&self, event: ClaudeEvent, fields: &Value) -> Value {
        let mut input = fields.clone();
        input["hook_event_name"] = event.to_string().into();
        input["session_id"] = self.shared.settings.session.to_string().into();
        let cwd = shell_directory(self.cwd, self.rights, &fields["tool_input"]);
        input["cwd"] = cwd.to_string_lossy().into();
        // The journal is not in Claude Code's format. Hooks open this path, and find nothing there.
        input["transcript_path"] = json!("/dev/null");
        input["permission_mode"] = json!(match self.rights.mode {
            Mode::ReadOnly => "plan",
            Mode::Ask => "default",
            Mode::Auto => "acceptEdits",
            Mode::Yolo => "bypassPermissions",
        });
        if !self.agent.is_root() {
            input["agent_id"] = self.agent.to_string().into();
        }
        input
    }
}

/// Where a guard would have run in Claude Code and cannot here, the person decides in its place.
fn could_not_run(event: ClaudeEvent, cause: &str) -> Reply {
    let mut reply = Reply::warning(format!("could not be run: {cause}"));
    if event == ClaudeEvent::PreToolUse {
        reply.questions.push(format!("It could not be run: {cause}"));
    }
    reply
}

/// The script that a hook runs, or else its program.
fn name_of(hook: &ClaudeHook) -> String {
    let is_script = |word: &&str| word.contains("hooks/") || word.contains("${CLAUDE_");
    let script =
        hook.command.split_whitespace().find(is_script).and_then(|it| it.rsplit('/').next());
    label(script.unwrap_or(&hook.command)).replace(['"', '\''], "")
}
