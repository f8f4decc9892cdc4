//! Sessions in a process of their own, which can outlive whoever started it.
//!
//! The process's standard input is a socket, its leash. An [`Order`] comes down it, and later one
//! [`Word`]. If it closes without a word, the starter was killed, and the process ends at once. Its
//! standard output is another socket, on which it serves the gateway to the starter.

use std::{
    io,
    os::{fd::AsFd, unix::net},
    path::PathBuf,
};

use musher_host::{is_kept, start_detached};
use musher_protocol::SessionId;
use musher_runtime::{
    Overrides, Runtime, Work,
    api::{Client, Role},
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::UnixStream,
    process::{Child, ChildStderr},
};

use crate::gateway::{self, Gateway};

/// The longest message on the leash: a whole prompt, each byte of it escaped.
const MAX_MESSAGE_BYTES: u64 = 8 * musher_protocol::limits::MAX_PROMPT_BYTES as u64;

/// What the process starts from, besides its starter's environment.
#[derive(Debug, Serialize, Deserialize)]
pub struct Order {
    /// Where new sessions work.
    pub cwd: PathBuf,
    /// The command line's settings.
    pub overrides: Overrides,
    /// Whether it logs its events on standard error.
    pub is_logged: bool,
    /// The terminal whose bell calls the person.
    pub terminal: Option<PathBuf>,
    /// What to begin at once. The process then replies with [`Started`] or [`NotStarted`].
    pub work: Option<Work>,
}

impl Order {
    /// With no work and no log, and with this process's terminal.
    pub fn new(cwd: PathBuf, overrides: Overrides) -> Self {
        let streams = [rustix::stdio::stderr(), rustix::stdio::stdout(), rustix::stdio::stdin()];
        let name = streams.into_iter().find_map(|fd| rustix::termios::ttyname(fd, Vec::new()).ok());
        let terminal = name.and_then(|name| name.into_string().ok()).map(PathBuf::from);
        Self { cwd, overrides, is_logged: false, terminal, work: None }
    }
}

/// What becomes of the work when the starter leaves.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Word {
    /// The process exits once its sessions have closed.
    GoOn,
    /// The work is suspended, and the process exits.
    Suspend,
}

/// The work is stored and under way.
#[derive(Debug, Serialize, Deserialize)]
pub struct Started {
    /// Its session.
    pub session_id: SessionId,
    /// What was skipped in the configuration.
    pub warnings: Vec<String>,
}

/// Why the work did not begin.
#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct NotStarted {
    /// Whether the arguments or the configuration are at fault.
    pub is_usage: bool,
    /// The cause and the fix.
    pub message: String,
}

impl From<io::Error> for NotStarted {
    fn from(error: io::Error) -> Self {
        Self { is_usage: false, message: format!("cannot start a background process: {error}") }
    }
}

/// Begins `work` in a process of its own, and leaves it to run. Dropping the future before it has
/// returned ends that process.
pub async fn start(order: Order, work: Work) -> Result<Started, NotStarted> {
    if is_kept(std::process::id()) {
        let message = "a command that an agent runs cannot leave work running in the background; \
                       use `musher run` without --detach";
        return Err(NotStarted { is_usage: false, message: message.into() });
    }
    let (mut process, ..) = Process::start(&Order { work: Some(work), ..order }).await?;
    let reply: Option<Result<Started, NotStarted>> = process.leash.receive().await;
    let started = reply.ok_or_else(|| io::Error::other("it ended without a reply"))??;
    process.leash.send(&Word::GoOn).await?;
    Ok(started)
}

/// The starter's end. Dropping it without a [`Word`] ends the process as `kill -9` would.
#[derive(Debug)]
pub struct Process {
    leash: Leash,
    child: Child,
}

impl Process {
    /// Also gives the person's client, which owns what it opens, and the process's standard error.
    pub async fn start(order: &Order) -> io::Result<(Self, Client, Option<ChildStderr>)> {
        let ((leash, far_leash), (api, far_api)) =
            (net::UnixStream::pair()?, net::UnixStream::pair()?);
        let mut child = start_detached(far_leash, far_api)?;
        let (mut leash, errors) = (Leash(BufReader::new(adopt(leash)?)), child.stderr.take());
        leash.send(order).await?;
        Ok((Self { leash, child }, gateway::connect(adopt(api)?), errors))
    }

    /// Lets the work go on. It fails if the process has gone.
    pub async fn let_go(mut self) -> io::Result<()> {
        self.leash.send(&Word::GoOn).await
    }

    /// Suspends the work, and returns once the process has exited.
    pub async fn suspend(mut self) {
        // Either fails only if it has exited already.
        _ = self.leash.send(&Word::Suspend).await;
        _ = self.child.wait().await;
    }
}

/// One end of the leash, which carries one JSON value a line.
#[derive(Debug)]
pub struct Leash(BufReader<UnixStream>);

impl Leash {
    /// The background process's end.
    pub fn of_this_process() -> io::Result<Self> {
        Ok(Self(BufReader::new(adopt(io::stdin().as_fd().try_clone_to_owned()?.into())?)))
    }

    /// Sends one message.
    pub async fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.0.write_all((serde_json::to_string(message)? + "\n").as_bytes()).await
    }

    /// The next message, or `None` if the other end has gone.
    pub async fn receive<T: DeserializeOwned>(&mut self) -> Option<T> {
        let mut line = String::new();
        (&mut self.0).take(MAX_MESSAGE_BYTES).read_line(&mut line).await.ok()?;
        serde_json::from_str(&line).ok()
    }
}

/// In the background process, serves the starter until it leaves or the work is suspended.
pub async fn serve_starter(runtime: Runtime, cwd: PathBuf) {
    let socket = io::stdout().as_fd().try_clone_to_owned().and_then(|it| adopt(it.into()));
    if let Ok(socket) = socket {
        gateway::serve_pair(&Gateway::new(runtime, cwd, Role::Person), socket).await;
    }
}

fn adopt(socket: net::UnixStream) -> io::Result<UnixStream> {
    socket.set_nonblocking(true)?;
    UnixStream::from_std(socket)
}
