//! The commands that a model chooses: `bash`, the tools for its jobs, and `verify`.

pub(crate) mod bash;
mod habits;
pub(crate) mod job_input;
pub(crate) mod job_kill;
pub(crate) mod job_output;
mod patching;

use std::path::PathBuf;

use musher_host::task;
use musher_policy::{Placement, Verdict};
use musher_protocol::text::headline;

use crate::{
    layout::Layout,
    shell::{
        CUT_OFF, Kept, NAME, Wish,
        launch::{Launch, Manner, prepare},
        make_room, run_to_end,
    },
    tool::{Call, ToolResult},
};

/// Programs that have a daemon mount the directories that they are given.
const CONTAINER_CLIENTS: [&str; 3] = ["docker", "nerdctl", "podman"];
/// Characters of a remark in a question.
const MAX_REMARK_CHARS: usize = 300;

/// A command as a model asks for it.
#[derive(Default)]
struct Order<'a> {
    command: &'a str,
    description: &'a str,
    manner: Manner,
    is_unsandboxed: bool,
}

/// Readies a command that a model chose, if the policy or the person allows it.
async fn judge(call: &Call, order: Order<'_>) -> ToolResult<Launch> {
    let Order { command, description, manner, is_unsandboxed } = order;
    let wish = if is_unsandboxed { Wish::Outside } else { Wish::Sandbox };
    let (Call { shared, rights, signals, .. }, directory) = (call, manner.directory.clone());
    shared.shell.jobs.keep_up(&rights.workspace).await;
    let launch = prepare(&shared.shell, command, manner, rights, wish, &signals.cancel).await?;
    let (judged, command, placement) = (call.clone(), command.to_owned(), launch.setting.placement);
    let verdict = task::blocking(move || {
        let verdict =
            judged.shared.policy.command_in(&command, &directory, placement, &judged.rights);
        noting(verdict, "It starts in", &directory.to_string_lossy())
    });
    let verdict = signals.cancel.run_until_cancelled(verdict).await.ok_or(CUT_OFF)?;
    call.enforce(noting(verdict, "The agent says", description), NAME, || launch.command.clone())?;
    let names_client = CONTAINER_CLIENTS.iter().any(|name| launch.command.contains(name));
    if is_unsandboxed || (names_client && placement != Placement::Sandboxed) {
        thicken(call).await?;
    }
    let watched = call.watch(&launch.setting).await?;
    Ok(Launch { watched: Some(watched), queueing: Some(signals.queueing.clone()), ..launch })
}

/// Has a thin worktree's folder hold every file, for a command that may name it to a daemon.
async fn thicken(call: &Call) -> Result<(), String> {
    let layout = Layout::of(&call.shared.settings, &call.rights.workspace);
    let Some(layout) = layout.filter(|it| it.cover().is_some()) else { return Ok(()) };
    let copied = task::blocking(move || layout.surface([PathBuf::new()])).await;
    copied
        .map_err(|error| format!("The command did not start: its files cannot be copied: {error}."))
}

/// Adds a line for the person to a question, unless `remark` is empty.
fn noting(mut verdict: Verdict, label: &str, remark: &str) -> Verdict {
    if let (Verdict::Ask(question), false) = (&mut verdict, remark.trim().is_empty()) {
        question.reason += &format!("\n{label}: {}", headline(remark, MAX_REMARK_CHARS));
    }
    verdict
}

/// Runs a `verify` command or a workflow's, judged like any other. `command.exit_code` is the verdict.
pub(crate) async fn run_to_its_end(call: Call, command: String, kept: Kept) -> ToolResult {
    let run = async || {
        let launch = judge(&call, Order { command: &command, ..Order::default() }).await?;
        ToolResult::Ok(run_to_end(&call.shared.shell, launch, kept, &call.signals.cancel).await?)
    };
    let mut output = run().await?;
    // A workflow's command runs once, as it may have had effects.
    if output.is_error && make_room(&call.shared.shell, &mut output) && kept == Kept::Excerpt {
        return run().await;
    }
    Ok(output)
}
