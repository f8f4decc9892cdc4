//! One machine, as a session's workspaces share it.

use std::{path::PathBuf, sync::atomic::AtomicBool, time::Duration};

use musher_host::Program;
use musher_protocol::{Engine, Machine, limits::duration};
use tokio::sync::{Semaphore, SemaphorePermit, watch};

use crate::{WorkspaceSettings, secrets::variables};

/// Connections that are being made at once. By default sshd starts to drop them at ten.
const MAX_HANDSHAKES: usize = 4;
/// What `ssh` and `srun` sign in with. Neither passes these on.
const CREDENTIALS: [&str; 2] = ["SSH_AUTH_SOCK", "SLURM_JWT"];

/// Tells of the place that a workspace waits for.
pub(super) type Report<'a> = &'a (dyn Fn(String) + Sync);

/// Why a workspace is not there, as a clause.
#[derive(Debug, Clone)]
pub(super) enum Failure {
    /// The connection ended. Another may work.
    Lost(String),
    /// Another would fare no better.
    Fatal(String),
}

pub(super) struct Host {
    pub(super) machine: Machine,
    pub(super) slots: Semaphore,
    handshakes: Semaphore,
    /// One workspace is sent things at a time, so that the next finds them there.
    uploads: Semaphore,
    /// Whether its `command` has failed to start a Musher by name.
    pub(super) lacks_musher: AtomicBool,
    /// Why the last connection that was never answered failed.
    pub(super) silence: watch::Sender<String>,
    withheld: Vec<String>,
    folder: PathBuf,
}

impl Host {
    pub(super) fn new(machine: &Machine, settings: &WorkspaceSettings) -> Self {
        let mut own = settings.clone();
        own.sandbox.pass_env.clone_from(&machine.pass_env);
        let mut withheld = variables::secret(&own);
        // `kubectl` passes no variable on, and its plugins sign in with a cloud's.
        let is_local = matches!(machine.engine, Engine::Kubernetes(_));
        withheld.retain(|name| !is_local && !CREDENTIALS.contains(&name.as_str()));
        Self {
            slots: Semaphore::new(machine.slots),
            handshakes: Semaphore::new(MAX_HANDSHAKES),
            uploads: Semaphore::new(1),
            lacks_musher: AtomicBool::new(false),
            silence: watch::Sender::default(),
            machine: machine.clone(),
            withheld,
            folder: settings.project.clone(),
        }
    }

    /// The program that `words` name, without the variables that must stay here.
    pub(super) fn program(&self, words: Vec<String>) -> Program {
        let mut words = words.into_iter();
        let program = Program::new(words.next().unwrap_or_default()).args(words);
        program.current_dir(&self.folder).withhold(&self.withheld)
    }

    pub(super) fn patience(&self) -> Duration {
        duration(self.machine.lost_after_s)
    }

    /// What a workspace waits for, with the engine's `account` of that.
    pub(super) fn place(&self, account: &str) -> String {
        match account {
            "" if matches!(self.machine.engine, Engine::Ssh(_)) => {
                format!("a connection to {}", self.machine.name)
            }
            "" => format!("a place on {}", self.machine.name),
            _ => format!("a place on {} ({account})", self.machine.name),
        }
    }

    pub(super) async fn handshake(&self) -> Option<SemaphorePermit<'_>> {
        self.handshakes.acquire().await.ok()
    }

    /// As [`Host::handshake`], unless one of those that it waits for is never answered.
    pub(super) async fn first_handshake(&self) -> Result<Option<SemaphorePermit<'_>>, Failure> {
        let mut silence = self.silence.subscribe();
        tokio::select! {
            biased;
            Ok(()) = silence.changed() => Err(Failure::Fatal(silence.borrow().clone())),
            permit = self.handshake() => Ok(permit),
        }
    }

    pub(super) async fn upload(&self) -> Option<SemaphorePermit<'_>> {
        self.uploads.acquire().await.ok()
    }
}
