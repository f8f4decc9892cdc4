//! Starts a program on a machine by way of its engine, and leaves nothing of it behind.

use std::{future::pending, sync::Arc, time::Duration};

use musher_host::{OutputPipe, Pipes, Process, task::Task};
use musher_protocol::{
    Engine, SshLogin,
    bytes::output_text,
    text::{headline, printable, shell_word},
};
use tokio::{
    net::unix::pipe::{Receiver, Sender},
    sync::watch,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    host::{Failure, Host, Report},
    kubernetes::Cluster,
    wire::{Inlet, Outlet},
};
use crate::janitor::Janitor;

pub(super) type Connection = (Inlet<Receiver>, Outlet<Sender>);

/// What a login node prints before it starts `srun`.
const SIGNED_IN: &str = "musher-login";
/// How long a worker has to remove its files, once its input has closed.
const LINGER: Duration = Duration::from_secs(15);
/// From TERM to KILL.
const STOP_GRACE: Duration = Duration::from_secs(3);
/// A command that is silent for longer is taken to be in a queue, and no longer to be signing in.
const HANDSHAKE: Duration = Duration::from_secs(5);
/// Bytes kept from the end of standard error.
const MAX_SAID_BYTES: usize = 1500;
/// The user's own options come first, and so win. Without `ControlMaster=no` one workspace's
/// connection would carry the others', and take them with it.
const SSH_OPTIONS: [&str; 10] = [
    "BatchMode=yes",
    "ClearAllForwardings=yes",
    "ConnectTimeout=20",
    "ControlMaster=no",
    "ForwardAgent=no",
    "ForwardX11=no",
    "PermitLocalCommand=no",
    "RemoteCommand=none",
    "RequestTTY=no",
    "ServerAliveInterval=15",
];
/// `srun` would pass on every variable.
const SRUN_OPTIONS: [&str; 4] =
    ["--nodes=1", "--ntasks=1", "--chdir=/", "--export=HOME,LANG,LOGNAME,PATH,USER"];

/// The reasons for which a Slurm job waits until somebody changes it or the cluster.
const HOPELESS: [&str; 6] = [
    "BadConstraints",
    "InvalidAccount",
    "InvalidQOS",
    "PartitionConfig",
    "PartitionNodeLimit",
    "PartitionTimeLimit",
];
const FIRST_QUERY_PAUSE: Duration = Duration::from_secs(2);
const MAX_QUERY_PAUSE: Duration = Duration::from_secs(300);

/// What has been started for one workspace. Dropping it ends that too, but does not wait.
#[derive(Default)]
pub(super) struct Job {
    launcher: Option<Launcher>,
    janitor: Option<Janitor>,
    /// The command that prints a Slurm job's id and why it waits.
    query: Option<Vec<String>>,
    /// Whether the machine has begun to run what it was given.
    pub(super) has_begun: bool,
    /// Whether the engine has accepted it, so that a later failure need not come again.
    pub(super) is_accepted: bool,
}

/// The program on this machine that carries the connection.
struct Launcher {
    name: String,
    process: Process,
    stderr: Arc<OutputPipe>,
    said: watch::Sender<Vec<u8>>,
    _listening: Task<()>,
}

impl Job {
    /// Starts `program`, which is `sh` unless the engine is a command, and sends it `input`.
    /// Returns once it has printed something, or has ended.
    pub(super) async fn start(
        &mut self,
        host: &Host,
        program: &[&str],
        input: &str,
        report: Report<'_>,
    ) -> Result<Connection, Failure> {
        let words = self.order(host, program, report).await.map_err(Failure::Fatal)?;
        let handshake = host.first_handshake().await?;
        let (launcher, pipes) = Launcher::start(host, words).await.map_err(Failure::Fatal)?;
        let mut said = self.launcher.insert(launcher).said.subscribe();
        let (mut inlet, mut outlet) = pipes;
        // If it has ended already, reading tells why.
        _ = outlet.write(input.as_bytes()).await;
        match &host.machine.engine {
            Engine::Command(_) | Engine::Kubernetes(_) => {
                _ = timeout(HANDSHAKE, inlet.stirs()).await;
            }
            Engine::Slurm { login: None, .. } => {}
            Engine::Slurm { login: Some(_), .. } => {
                let signed_in = timeout(host.patience(), async {
                    while inlet.line(1 << 16).await?.trim_ascii() != SIGNED_IN.as_bytes() {}
                    Ok(())
                });
                let silent = |_| Err(format!("it did not answer within {:?}", host.patience()));
                signed_in.await.unwrap_or_else(silent).map_err(Failure::Lost)?;
            }
            Engine::Ssh(_) => timeout(host.patience(), inlet.stirs()).await.map_err(|_| {
                Failure::Lost(format!("it did not answer within {:?}", host.patience()))
            })?,
        }
        drop(handshake);
        let follow = async {
            let line =
                said.wait_for(|said| queue_line(said).is_some()).await.map(|it| queue_line(&it));
            let Ok(Some(line)) = line else { return pending().await };
            self.is_accepted = true;
            report(host.place(&line));
            let Some(query) = self.query.take() else { return pending().await };
            follow_slurm_job(host, query, report).await
        };
        tokio::select! {
            biased;
            () = inlet.stirs() => Ok((inlet, outlet)),
            cause = follow => Err(Failure::Fatal(cause)),
        }
    }

    /// The command that runs `program` there. Whatever must be made first is made.
    async fn order(
        &mut self,
        host: &Host,
        program: &[&str],
        report: Report<'_>,
    ) -> Result<Vec<String>, String> {
        let own = |words: &[&str]| Vec::from_iter(words.iter().map(ToString::to_string));
        let id = getrandom::u64().map_err(|error| error.to_string())?;
        let name = format!("musher-{id:016x}");
        let hire = |command| Janitor::hire(command, |words| host.program(words));
        match &host.machine.engine {
            Engine::Command(prefix) => Ok([prefix.clone(), own(program)].concat()),
            Engine::Ssh(login) => Ok(ssh(login, &line(&own(program)))),
            Engine::Slurm { login, args } => {
                let named = format!("--job-name={name}");
                let srun = [own(&["srun"]), own(&SRUN_OPTIONS), args.clone(), own(&[&named])];
                let srun = [srun.concat(), own(program)].concat();
                let about_job = |words: &[&str]| {
                    let words = [own(words), vec![format!("--name={name}")]].concat();
                    login.as_ref().map(|login| ssh(login, &line(&words))).unwrap_or(words)
                };
                self.query = Some(about_job(&["squeue", "--noheader", "--format=%i %r"]));
                self.janitor = Some(hire(about_job(&["scancel", "--quiet"])).await?);
                let from = |login| ssh(login, &format!("echo {SIGNED_IN}; exec {}", line(&srun)));
                Ok(login.as_ref().map(from).unwrap_or(srun))
            }
            Engine::Kubernetes(pod) => {
                let cluster = Cluster { host, pod, name };
                cluster.check().await?;
                self.janitor = Some(hire(cluster.deletion()).await?);
                cluster.place(report).await.inspect(|_| self.is_accepted = true)
            }
        }
    }

    /// `cause`, with what the launcher has to say of it.
    pub(super) async fn explain(&mut self, cause: &str) -> String {
        let code = self.exit_code(Duration::from_secs(1)).await;
        let Some(launcher) = &self.launcher else { return cause.into() };
        let exited = |code| format!("{cause}, and {} exited with {code}", launcher.name);
        let cause = code.map_or(cause.into(), exited);
        launcher.stderr.drain(|bytes| keep_end(&launcher.said, bytes));
        match printable(output_text(&launcher.said.borrow()).trim()) {
            said if said.is_empty() => cause,
            said => format!("{cause}: {}", Vec::from_iter(said.lines()).join(" / ")),
        }
    }

    /// Call it once the connection has been dropped. A worker that `is_alive` clears up by itself.
    pub(super) async fn end(&mut self, host: &Host, is_alive: bool) {
        let patience = if is_alive && self.has_begun { LINGER } else { Duration::ZERO };
        let has_finished = self.exit_code(patience).await == Some(0);
        match (self.janitor.take(), &host.machine.engine) {
            (None, _) => {}
            (Some(janitor), Engine::Slurm { .. }) if has_finished => janitor.dismiss().await,
            // This comes first: it lets the worker clear up, and stopping `srun` would not.
            (Some(janitor), _) => {
                let _handshake = timeout(HANDSHAKE, host.handshake()).await;
                janitor.call().await;
                self.exit_code(if self.has_begun { STOP_GRACE } else { Duration::ZERO }).await;
            }
        }
        if let Some(mut launcher) = self.launcher.take() {
            launcher.process.stop(STOP_GRACE).await;
        }
    }

    /// The launcher's, if it ends in time.
    async fn exit_code(&mut self, patience: Duration) -> Option<i32> {
        let exit = timeout(patience, self.launcher.as_mut()?.process.wait()).await;
        Some(exit.ok()?.ok()?.code)
    }
}

impl Launcher {
    async fn start(host: &Host, words: Vec<String>) -> Result<(Self, Connection), String> {
        let name = words.first().and_then(|it| it.rsplit('/').next()).unwrap_or_default().into();
        let started = host.program(words).lingering(LINGER).spawn_piped().await;
        let (process, Pipes { stdin, stdout, stderr }) = started.map_err(|it| it.to_string())?;
        let (stderr, said) = (Arc::new(stderr), watch::Sender::default());
        let (pipe, kept) = (Arc::clone(&stderr), said.clone());
        let listen = async move { pipe.read_during(pending(), |it| keep_end(&kept, it)).await };
        let connection = (Inlet::new(stdout, host.patience()), Outlet::new(stdin, host.patience()));
        Ok((Self { name, process, stderr, said, _listening: Task::spawn(listen) }, connection))
    }
}

/// The line in which `srun` says that it waits.
fn queue_line(said: &[u8]) -> Option<String> {
    let said = output_text(said);
    said.lines().find(|line| line.contains("queued and waiting")).map(|line| headline(line, 100))
}

/// Reports why a job waits, less and less often. Returns if it could never start, with the cause.
async fn follow_slurm_job(host: &Host, query: Vec<String>, report: Report<'_>) -> String {
    let (mut pause, never) = (FIRST_QUERY_PAUSE, CancellationToken::new());
    loop {
        sleep(pause).await;
        pause = MAX_QUERY_PAUSE.min(pause * 2);
        let _handshake = host.handshake().await;
        let output = host.program(query.clone()).output(host.patience(), 1 << 16, &never).await;
        let answer = output.map(|it| output_text(&it.stdout)).unwrap_or_default();
        let answer = headline(answer.lines().next_back().unwrap_or_default(), 100);
        match answer.split_once(' ') {
            Some((_, reason)) if HOPELESS.contains(&reason) => {
                return format!("Slurm can never start the job ({reason}); check srun_args");
            }
            Some((id, reason)) if reason != "None" => {
                report(host.place(&format!("job {id} is queued: {reason}")));
            }
            _ => {}
        }
    }
}

fn keep_end(said: &watch::Sender<Vec<u8>>, more: &[u8]) {
    said.send_modify(|said| {
        said.extend_from_slice(more);
        said.drain(..said.len().saturating_sub(MAX_SAID_BYTES));
    });
}

/// The command that has the user's shell on another machine run `line`.
fn ssh(login: &SshLogin, line: &str) -> Vec<String> {
    let options = SSH_OPTIONS.iter().flat_map(|option| ["-o", option]);
    let words = ["ssh"].into_iter().chain(login.args.iter().map(String::as_str)).chain(options);
    words.chain(["--", &login.host, line]).map(String::from).collect()
}

fn line(words: &[String]) -> String {
    Vec::from_iter(words.iter().map(|word| shell_word(word))).join(" ")
}
