//! Commands that the runtime runs to their end, and that never become jobs.

use std::{path::Path, sync::Arc, time::Duration};

use futures_util::future::OptionFuture;
use musher_host::Program;
use musher_policy::{Placement, Verdict};
use musher_protocol::{
    AgentId, Rights, ToolOutput,
    limits::{MAX_CHECK_S, duration},
    lock,
};
use tokio_util::sync::CancellationToken;

use super::{
    Shell,
    buffer::Kept,
    job::Terms,
    launch::{self, Launch, Manner},
    setting::{Setting, Wish},
};

/// Runs a worktree's `setup` command in `rights.workspace`, in the sandbox but with the network.
/// The error says why it did not succeed, and holds its output.
pub(crate) async fn set_up(
    shell: &Arc<Shell>,
    agent: AgentId,
    command: &str,
    rights: &Rights,
    cancel: &CancellationToken,
) -> Result<(), String> {
    let launch =
        launch::prepare(shell, command, Manner::default(), rights, Wish::Network, cancel).await?;
    // The user wrote the command, but an agent may have written the scripts that it runs.
    if launch.setting.placement == Placement::NoSandbox
        && shell.policy.command(command, launch.setting.placement, rights) != Verdict::Allow
    {
        return Err("There is no sandbox to run it in, and nobody can be asked here. \
                    The user can allow the command under `[permissions]`."
            .into());
    }
    let (undo, root) = (&shell.undo, &rights.workspace);
    let is_sandboxed = launch.setting.placement == Placement::Sandboxed;
    let admitted = is_sandboxed.then(|| undo.admit(root, agent, None, Vec::new()));
    let watched = OptionFuture::from(admitted).await.transpose()?;
    let output = run_to_end(shell, launch, Kept::Excerpt, cancel).await;
    drop(watched);
    undo.guards.release(agent).await;
    let output = output?;
    if output.is_error { Err(output.text) } else { Ok(()) }
}

/// Runs a bash script in `rights.workspace`, and only in the sandbox. The script can read its own
/// folder, but not change it.
pub(crate) async fn run_script(
    shell: &Arc<Shell>,
    script: &Path,
    rights: Rights,
    time_limit: Duration,
    cancel: &CancellationToken,
) -> Result<ToolOutput, String> {
    lock(&shell.shown).extend(script.parent().map(From::from));
    let program = Program::new("bash").arg(script);
    let setting = Setting::place(shell, program, &rights, Wish::Sandbox, cancel).await?;
    if setting.placement != Placement::Sandboxed {
        return Err("There is no sandbox that can hold it.".into());
    }
    let command = script.display().to_string();
    let (manner, notes) = Default::default();
    let launch = Launch { command, manner, rights, setting, notes, watched: None, queueing: None };
    run_within(shell, launch, time_limit, Kept::Excerpt, cancel).await
}

pub(crate) async fn run_to_end(
    shell: &Shell,
    launch: Launch,
    kept: Kept,
    cancel: &CancellationToken,
) -> Result<ToolOutput, String> {
    run_within(shell, launch, duration(MAX_CHECK_S), kept, cancel).await
}

async fn run_within(
    shell: &Shell,
    launch: Launch,
    time_limit: Duration,
    kept: Kept,
    cancel: &CancellationToken,
) -> Result<ToolOutput, String> {
    let terms = Terms { time_limit: Some(time_limit), id: None, is_attended: false, kept };
    let queueing = launch.queueing.clone().unwrap_or_default();
    let (job, _work) = launch.start(shell, terms, cancel).await?;
    tokio::select! {
        biased;
        () = job.wait_for_all() => {}
        () = cancel.cancelled() => job.stop().await,
        never = job.pauses.show(&queueing) => match never {},
    }
    let report = job.report(None);
    Ok(ToolOutput { command: Some(report.run), ..report.output })
}
