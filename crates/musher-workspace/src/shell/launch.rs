//! Readies a command, and starts it.

use std::{path::PathBuf, sync::Arc};

use futures_util::FutureExt;
use musher_host::{Program, task::Task};
use musher_policy::Started;
use musher_protocol::{Rights, limits::duration};
use tokio_util::sync::CancellationToken;

use super::{
    Shell,
    background::Link,
    directory::{self, Trail},
    job::{Job, Terms},
    keyboard::Keyboard,
    paths::Paths,
    pauses::{Pauses, Queueing},
    setting::{Setting, Wish},
};
use crate::{network::Side, undo::Watched};

/// Bytes in one command. Linux takes no argument above 128 KiB.
const MAX_COMMAND_BYTES: usize = 120 << 10;

/// Where a command starts, and what it gets as input.
#[derive(Default)]
pub(crate) struct Manner {
    /// Relative to the workspace.
    pub(crate) directory: PathBuf,
    pub(crate) input: Input,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Input {
    #[default]
    None,
    /// None either, but its shell reports the directory in which it ends.
    Trail,
    Terminal,
}

/// A command that is ready to start.
pub(crate) struct Launch {
    pub(crate) command: String,
    pub(crate) manner: Manner,
    pub(crate) rights: Rights,
    pub(crate) setting: Setting,
    /// What the model is to be told with the result.
    pub(crate) notes: Vec<String>,
    pub(crate) watched: Option<Watched>,
    /// Set if it takes turns with other heavy commands.
    pub(crate) queueing: Option<Queueing>,
}

/// Readies a command and the sandbox that `rights` call for. It asks the policy for no verdict.
pub(crate) async fn prepare(
    shell: &Arc<Shell>,
    command: &str,
    manner: Manner,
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
    let (script, notes) = Paths::for_command(shell, rights, command, wish).await;
    let program = match manner.input {
        Input::Trail => directory::reporting(&script),
        Input::None | Input::Terminal => Program::new("bash").args(["-c", "--", &script]),
    };
    let setting = Setting::place(shell, program, rights, wish, cancel).await?;
    Ok(Launch {
        command: command.into(),
        manner,
        rights: rights.clone(),
        setting,
        notes,
        watched: None,
        queueing: None,
    })
}

impl Launch {
    /// Starts the command. Dropping the task kills it.
    pub(crate) async fn start(
        self,
        shell: &Shell,

        terms: Terms,
        cancel: &CancellationToken,
    ) -> Result<(Arc<Job>, Task<()>), String> {
        let Setting { program, placement, surroundings, aftermath, .. } = self.setting;
        let Manner { directory, input } = self.manner;
        let program = program.descend(&directory);
        let not_started = |error| format!("The command did not start: {error}.");
        let (side, user) = (Side(program.loopback()), (super::NAME, &self.command[..]));
        let connected = shell.network.connect(program, user, &self.rights, cancel).await;
        let (program, gate, exit) = connected.map_err(not_started)?;
        if terms.is_attended {
            gate.attend(&self.rights);
        }
        let trail = (input == Input::Trail).then(Trail::open).transpose().map_err(not_started)?;
        let (trail, stdin) = trail.unzip();
        let (process, pipe, keyboard) = if input == Input::Terminal {
            let (process, pipe, terminal) =
                program.spawn_in_terminal().await.map_err(not_started)?;
            let (command, mode) = (self.command.clone(), self.rights.mode);
            let started = Started { command, directory, placement, mode };
            (process, pipe, Some(Keyboard::new(terminal, started)))
        } else {
            let (process, pipe) = program.spawn_from(stdin).await.map_err(not_started)?;
            (process, pipe, None)
        };
        gate.watch(process.family());
        let (workspace, announce) =
            (self.rights.workspace, shell.settings.network.announce.clone());
        let is_far = shell.settings.worker.is_some();
        let link = Link { gate, side, processes: process.family(), workspace, announce, is_far };
        let mut job = Job::new(terms, self.command, surroundings, aftermath, link);
        (job.trail, job.keyboard) = (trail, keyboard);
        // A shell in a terminal would take a pause for Ctrl-Z.
        let takes_turns = self.queueing.is_some() && input != Input::Terminal;
        let share = takes_turns.then(|| process.share()).and_then(Result::ok);
        job.pauses = share.as_ref().map(|it| Pauses::of(it.is_paused.clone())).unwrap_or_default();
        let job = Arc::new(job);
        job.add_notes(self.notes);
        let grace = duration(shell.settings.limits.stop_grace_s);
        let follow = Arc::clone(&job).follow(process, share, pipe, grace, exit);
        let work = Task::spawn(follow.map(|()| drop(self.watched)));
        Ok((job, work))
    }
}
