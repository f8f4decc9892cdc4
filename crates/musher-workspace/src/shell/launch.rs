//! Decides whether a command may run, and starts it.

use std::sync::Arc;

use futures_util::FutureExt;
use musher_host::{
    Program,
    task::{self, Task},
};
use musher_protocol::{Rights, Seq, limits::duration};
use tokio_util::sync::CancellationToken;

use super::{
    hard_links,
    job::{Job, Link, Terms},
    paths::Paths,
    setting::{CUT_OFF, Setting, Wish},
};
use crate::{
    network::{Connected, Side},
    tool::{Call, ToolResult},
    undo::Watched,
    workspace::Shared,
};

/// Bytes in one command. Linux takes no argument above 128 KiB.
const MAX_COMMAND_BYTES: usize = 120 << 10;

/// A command that is ready to start.
pub(super) struct Launch {
    command: String,
    rights: Rights,
    pub(super) setting: Setting,
    /// What the model is to be told with the result.
    notes: Vec<String>,
    watched: Option<Watched>,
}

/// Readies a command that a model chose, if the policy or the person allows it.
pub(super) async fn judge(call: &Call, command: &str, is_unsandboxed: bool) -> ToolResult<Launch> {
    let wish = if is_unsandboxed { Wish::Outside } else { Wish::Sandbox };
    let launch = prepare(&call.shared, command, &call.rights, wish, &call.signals.cancel).await?;
    let (judged, command, placement) = (call.clone(), command.to_owned(), launch.setting.placement);
    let verdict = task::blocking(move || {
        let (policy, rights) = (&judged.shared.policy, &judged.rights);
        hard_links::break_named(&command, policy, rights);
        policy.command(&command, placement, rights)
    });
    let verdict = call.signals.cancel.run_until_cancelled(verdict).await.ok_or(CUT_OFF)?;
    call.enforce(verdict, super::NAME, || launch.command.clone())?;
    let watched = call.watch_command(placement, launch.setting.read_only.clone()).await?;
    Ok(Launch { watched: Some(watched), ..launch })
}

/// Readies a command and the sandbox that `rights` call for. It asks the policy for no verdict.
pub(super) async fn prepare(
    shared: &Arc<Shared>,
    command: &str,
    rights: &Rights,
    wish: Wish,
    cancel: &CancellationToken,
) -> Result<Launch, String> {
    if command.trim().is_empty() {
        return Err("The command is empty.".into());
    }
    if command.len() > MAX_COMMAND_BYTES {
        let fix = "Write it to a file, and run that.";
        return Err(format!("The command is longer than {MAX_COMMAND_BYTES} bytes. {fix}"));
    }
    let (script, notes) = Paths::for_command(shared, rights, command, wish).await;
    let program = Program::new("bash").args(["-c", "--", &script]);
    let setting = Setting::place(shared, program, rights, wish, cancel).await?;
    Ok(Launch { command: command.into(), rights: rights.clone(), setting, notes, watched: None })
}

impl Launch {
    /// Starts the command. Dropping the task kills it. Only a job with an `id` can be asked for later.
    pub(super) async fn start(
        self,
        shared: &Shared,
        id: Option<Seq>,
        terms: Terms,
        cancel: &CancellationToken,
    ) -> Result<(Arc<Job>, Task<()>), String> {
        let Setting { program, surroundings, aftermath, .. } = self.setting;
        let not_started = |error| format!("The command did not start: {error}.");
        let (side, user) = (Side(program.loopback()), (super::NAME, &self.command[..]));
        let connected = shared.network.connect(program, user, &self.rights, cancel).await;
        let Connected { program, gate, exit } = connected.map_err(not_started)?;
        if terms.is_attended {
            gate.attend(&self.rights);
        }
        let (process, pipe) = program.spawn().await.map_err(not_started)?;
        gate.watch(process.family());
        let link = Link { gate, side, processes: process.family() };
        let job = Arc::new(Job::new(id, self.command, surroundings, aftermath, link));
        job.add_notes(self.notes);
        let grace = duration(shared.settings.limits.stop_grace_s);
        let follow = Arc::clone(&job).follow(process, pipe, terms, grace, exit);
        let work = Task::spawn(follow.map(|()| drop(self.watched)));
        Ok((job, work))
    }
}
