//! Describes a program to run, and runs it to its end.

use std::{
    collections::HashMap,
    env,
    ffi::OsString,
    io,
    os::fd::{AsFd, OwnedFd},
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use tokio::{
    io::AsyncWriteExt,
    net::unix::pipe::{Receiver, Sender},
};
use tokio_util::sync::CancellationToken;

use crate::{
    Confinement, Exit, Loopback, OutputPipe, Process, Room, Terminal, View,
    keeper::{
        self,
        wire::{Plan, Sequel},
    },
    platform,
    spares::Spares,
};

/// Nobody is there to page, edit or type a password, so programs are told not to wait for it.
const UNATTENDED: [(&str, &str); 12] = [
    ("TERM", "dumb"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("MANPAGER", "cat"),
    ("EDITOR", "false"),
    ("VISUAL", "false"),
    // Succeeding accepts git's prepared message, so that `git rebase --continue` works.
    ("GIT_EDITOR", "true"),
    ("GIT_SEQUENCE_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_ASKPASS", ""),
    ("GCM_INTERACTIVE", "never"),
    ("SSH_ASKPASS_REQUIRE", "never"),
];

/// From TERM to KILL when [`Program::output`] cuts a program off.
const STOP_GRACE: Duration = Duration::from_secs(1);

/// A program to run under a keeper. It gets Musher's environment, no terminal and no input.
#[derive(Debug, Clone)]
#[must_use]
pub struct Program {
    plan: Plan,
    environment: Vec<(OsString, Option<OsString>)>,
    input: Option<Vec<u8>>,
    room: Option<Room>,
    spares: Option<Spares>,
}

/// Musher's ends of the standard streams of a program that it converses with.
#[derive(Debug)]
pub struct Pipes {
    /// Dropping this closes the program's input.
    pub stdin: Sender,
    /// It stays open for as long as anything that the program started holds it.
    pub stdout: Receiver,
    /// It must be read, or the program blocks once it is full.
    pub stderr: OutputPipe,
}

/// What [`Program::output`] saw.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Output {
    /// How the program ended.
    pub ending: Ending,
    /// The start of its standard output.
    pub stdout: Vec<u8>,
    /// The start of its standard error.
    pub stderr: Vec<u8>,
    /// Whether `stdout` lacks bytes that were written past the limit.
    pub is_truncated: bool,
}

/// Why a program is no longer running.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// It ended by itself.
    Exited(Exit),
    /// It was stopped at its time limit.
    TimedOut,
    /// It was stopped on request.
    Cancelled,
}

impl Output {
    /// The exit code, unless the program was cut off.
    pub fn code(&self) -> Option<i32> {
        match self.ending {
            Ending::Exited(exit) => Some(exit.code),
            Ending::TimedOut | Ending::Cancelled => None,
        }
    }

    /// Whether the program exited with 0.
    pub fn is_success(&self) -> bool {
        self.code() == Some(0)
    }
}

impl Program {
    /// The program at `path`, or of that name on `PATH`.
    pub fn new(path: impl Into<OsString>) -> Self {
        let plan = Plan { words: vec![path.into()], ..Plan::default() };
        let environment = UNATTENDED.map(|(name, value)| (name.into(), Some(value.into()))).into();
        Self { plan, environment, input: None, room: None, spares: None }
    }

    /// Adds an argument.
    pub fn arg(self, argument: impl Into<OsString>) -> Self {
        self.args([argument])
    }

    /// Adds arguments.
    pub fn args(mut self, arguments: impl IntoIterator<Item: Into<OsString>>) -> Self {
        self.plan.words.extend(arguments.into_iter().map(Into::into));
        self
    }

    /// Whether `word` is in its name or one of its arguments.
    pub fn mentions(&self, word: &str) -> bool {
        self.plan.words.iter().any(|it| it.to_string_lossy().contains(word))
    }

    /// Sets the working directory.
    pub fn current_dir(mut self, directory: impl Into<PathBuf>) -> Self {
        self.plan.directory = Some(directory.into().into());
        self
    }

    /// Moves the working directory down by a relative `path`.
    pub fn descend(mut self, path: &Path) -> Self {
        if !path.as_os_str().is_empty() {
            self.plan.directory = self.plan.directory.map(|top| Path::new(&top).join(path).into());
        }
        self
    }

    /// Sets an environment variable.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.environment.push((name.into(), Some(value.into())));
        self
    }

    /// Leaves an environment variable out.
    pub fn env_remove(mut self, name: impl Into<OsString>) -> Self {
        self.environment.push((name.into(), None));
        self
    }

    /// Leaves secret variables out, and blanks them in what the system shows of Musher's own
    /// environment. Musher itself can still read them.
    pub fn withhold(self, names: &[String]) -> Self {
        platform::conceal_variables(names);
        names.iter().fold(self, Self::env_remove)
    }

    /// Gives [`Program::output`] bytes for the program's standard input.
    pub fn stdin(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.input = Some(bytes.into());
        self
    }

    /// Gives the program this long to end by itself once its [`Process`] is dropped or Musher is
    /// killed. It is for one that clears up when its input closes.
    pub fn lingering(mut self, linger: Duration) -> Self {
        self.plan.linger = linger;
        self
    }

    /// Lets this and its clones hand their keepers on from one [`Program::output`] to the next, which
    /// saves more time than a quick program takes. Those keepers end with the last clone.
    pub fn in_series(mut self) -> Self {
        self.spares = Some(Spares::default());
        self
    }

    /// Runs the program in a sandbox.
    pub fn confined(mut self, confinement: Confinement) -> Self {
        let temporary = confinement.temporary_folder().to_owned();
        (self.plan.walls, self.room) = (Some(confinement.walls), Some(confinement.room));
        self.env("TMPDIR", temporary)
    }

    /// Runs the program with the mounts of `room` and `view`, but with no restrictions.
    pub fn seeing(mut self, room: &Room, view: View) -> Self {
        (self.plan.view, self.room) = (view, Some(room.clone()));
        self
    }

    /// Adds to the [`Access::host_ports`](crate::Access::host_ports) of a sandboxed program.
    pub fn reaching(mut self, ports: impl IntoIterator<Item = u16>) -> Self {
        if let Some(walls) = &mut self.plan.walls {
            walls.access.host_ports.extend(ports);
        }
        self
    }

    /// Whether its sandbox keeps it from the network.
    pub fn is_offline(&self) -> bool {
        self.plan.walls.as_ref().is_some_and(|walls| !walls.access.has_network)
    }

    /// Its network, if that is not the host's.
    pub fn loopback(&self) -> Option<Loopback> {
        self.room.as_ref().filter(|_| self.is_offline())?.loopback()
    }

    /// The folder that the program can always write, as it sees it. `None` outside a sandbox.
    pub fn temporary_folder(&self) -> Option<&Path> {
        Some(self.plan.walls.as_ref()?.temporary_inside())
    }

    /// Starts the program, with its standard output and error merged in one pipe.
    pub async fn spawn(self) -> io::Result<(Process, OutputPipe)> {
        self.spawn_from(None).await
    }

    /// As [`Program::spawn`], with `stdin` as its standard input.
    pub async fn spawn_from(self, stdin: Option<OwnedFd>) -> io::Result<(Process, OutputPipe)> {
        let (output, writer) = OutputPipe::open()?;
        let process = self.start(stdin, writer.try_clone()?, writer).await?;
        Ok((process, output))
    }

    /// Starts the program in a terminal of its own.
    pub async fn spawn_in_terminal(mut self) -> io::Result<(Process, OutputPipe, Terminal)> {
        let (terminal, output, end) = Terminal::open()?;
        self.plan.has_terminal = true;
        let process = self.start(Some(end.try_clone()?), end.try_clone()?, end).await?;
        Ok((process, output, terminal))
    }

    /// Starts the program with a pipe for each of its standard streams.
    pub async fn spawn_piped(self) -> io::Result<(Process, Pipes)> {
        let (stdin_reader, stdin) = io::pipe()?;
        let (stdout, stdout_writer) = io::pipe()?;
        let (stderr, stderr_writer) = OutputPipe::open()?;
        let stdin = Sender::from_owned_fd(stdin.into())?;
        let stdout = Receiver::from_owned_fd(stdout.into())?;
        let process = self.start(Some(stdin_reader.into()), stdout_writer.into(), stderr_writer);
        Ok((process.await?, Pipes { stdin, stdout, stderr }))
    }

    /// Runs the program to its end, keeping the first `max_bytes` of each output stream.
    ///
    /// However it ends, nothing that it started is running on return. An error means that it could
    /// not be started, or that its keeper was killed.
    pub async fn output(
        mut self,
        time_limit: Duration,
        max_bytes: usize,
        cancel: &CancellationToken,
    ) -> io::Result<Output> {
        let (stdout, stdout_writer) = OutputPipe::open()?;
        let (stderr, stderr_writer) = OutputPipe::open()?;
        let (stdin, input) = match self.input.take() {
            Some(bytes) => {
                let (reader, writer) = io::pipe()?;
                (Some(reader.into()), Some((Sender::from_owned_fd(writer.into())?, bytes)))
            }
            None => (None, None),
        };
        // A keeper can leave no room, and cannot find its first directory again.
        let has_own_place = self.plan.directory.as_ref().is_some_and(|it| Path::new(it).has_root());
        let spares = self.spares.take().filter(|_| self.room.is_none() && has_own_place);
        self.plan.stays = spares.is_some();
        let spare = match &spares {
            Some(spares) => spares.take().await,
            None => None,
        };
        let mut process = self.start_under(spare, stdin, stdout_writer, stderr_writer).await?;

        let (mut out, mut err, mut is_truncated) = (Vec::new(), Vec::new(), false);
        let keep = |kept: &mut Vec<u8>, more: &[u8]| {
            let room = more.len().min(max_bytes - kept.len());
            kept.extend_from_slice(&more[..room]);
            room == more.len()
        };
        let run = async {
            let ending = tokio::select! {
                exit = process.wait() => exit.map(Ending::Exited),
                () = tokio::time::sleep(time_limit) => Ok(Ending::TimedOut),
                () = cancel.cancelled() => Ok(Ending::Cancelled),
                never = feed(input) => match never {},
            };
            match (spares, &ending) {
                (Some(spares), Ok(Ending::Exited(exit))) if !exit.has_leftovers => {
                    spares.put(process);
                }
                _ => process.stop(STOP_GRACE).await,
            }
            ending
        };
        let run = stderr.read_during(run, |bytes| _ = keep(&mut err, bytes));
        let ending =
            stdout.read_during(run, |bytes| is_truncated |= !keep(&mut out, bytes)).await?;
        Ok(Output { ending, stdout: out, stderr: err, is_truncated })
    }

    async fn start(
        self,
        stdin: Option<OwnedFd>,
        stdout: OwnedFd,
        stderr: OwnedFd,
    ) -> io::Result<Process> {
        self.start_under(None, stdin, stdout, stderr).await
    }

    async fn start_under(
        mut self,
        spare: Option<Process>,
        stdin: Option<OwnedFd>,
        stdout: OwnedFd,
        stderr: OwnedFd,
    ) -> io::Result<Process> {
        if self
            .plan
            .words
            .iter()
            .chain(&self.plan.directory)
            .any(|it| it.as_encoded_bytes().contains(&0))
        {
            let cause = "a command or path cannot contain a NUL byte";
            return Err(io::Error::new(io::ErrorKind::InvalidInput, cause));
        }
        self.plan.open_file_limit = platform::original_open_file_limit();
        self.plan.has_input = stdin.is_some();
        if let Some(spare) = spare {
            let files = Vec::from_iter(stdin.iter().chain([&stdout, &stderr]).map(AsFd::as_fd));
            return spare.order(&self.into_sequel(), &files).await;
        }
        let mut keeper = keeper::command()?;
        keeper.stdout(Stdio::from(stdout)).stderr(Stdio::from(stderr));
        for (name, value) in self.environment {
            match value {
                Some(value) => keeper.env(name, value),
                None => keeper.env_remove(name),
            };
        }
        let namespaces = self.room.iter().flat_map(|room| &room.namespaces);
        let files: Vec<_> =
            namespaces.flat_map(|it| &it.files).chain(&stdin).map(AsFd::as_fd).collect();
        Process::start(keeper, &self.plan, &files).await
    }

    fn into_sequel(self) -> Sequel {
        let inherited = env::vars_os().map(|(name, value)| (name, Some(value)));
        let latest = HashMap::<_, _>::from_iter(inherited.chain(self.environment));
        let environment = latest.into_iter().filter_map(|(name, value)| Some((name, value?)));
        Sequel { plan: self.plan, environment: environment.collect() }
    }
}

/// Writes a program's input and closes it.
async fn feed(input: Option<(Sender, Vec<u8>)>) -> std::convert::Infallible {
    if let Some((mut pipe, bytes)) = input {
        // A program may stop reading; its exit code says whether that was a failure.
        let _ = pipe.write_all(&bytes).await;
    }
    std::future::pending().await
}
