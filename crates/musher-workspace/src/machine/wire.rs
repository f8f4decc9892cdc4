//! What the two ends of a connection say to each other.
//!
//! Each frame is one line of JSON, since Slurm holds output back until a line ends. Both ends send
//! something at least six times in `lost_after_s`, and give the other up after that much silence.

use std::{path::PathBuf, pin::pin, time::Duration};

use musher_host::task::blocking;
use musher_protocol::{
    AgentId, LanguageServer, Limits, Permissions, Rights, SandboxSettings, Seq, SessionId,
    ToolOutcome, ToolRequest,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader},
    time::timeout,
};

use super::{
    ledger::{Batch, Change, SharedLedger},
    object::MAX_FILE_BYTES,
};

/// Starts a worker's first line, which ends with its [`VERSION`].
pub(crate) const GREETING: &str = "musher-workspace ";
/// The number after the slash rises with any change to these frames.
pub(crate) const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "/1");
/// The largest file in base64, with room to spare.
const MAX_FRAME_BYTES: usize = MAX_FILE_BYTES as usize / 2 * 3;
/// A longer frame is parsed off the runtime's thread.
const MAX_QUICK_BYTES: usize = 64 << 10;

#[derive(Serialize, Deserialize)]
pub(crate) enum Frame<Message> {
    Ping,
    /// Files, which come before the message that they go with.
    Changes(Batch),
    Message(Message),
}

/// From the coordinator. Each number names one request.
#[derive(Serialize, Deserialize)]
pub(crate) enum Order {
    Ask(u64, Request),
    Cancel(u64),
    Detach(u64),
}

/// From the worker.
pub(crate) type Reply = (u64, Result<Answer, String>);

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    /// The first: [`Answer::Started`].
    Start(Box<Terms>),
    /// The files, without their content: [`Answer::Lacks`].
    Offer(Vec<Change>),
    /// The files are all there. Make the repository, and run the setup command if there is one.
    Prepare {
        agent: AgentId,
        rights: Box<Rights>,
        setup: Option<String>,
        keeps_changes: bool,
    },
    /// [`Answer::Tool`].
    Tool(Box<ToolRequest>),
    EndCommand(AgentId, Seq),
    /// End an agent's jobs.
    Release(AgentId),
    /// End all jobs.
    Finish,
    /// Nothing, but for the files that go with any request and reply.
    Sync,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Answer {
    Started(Facts),
    /// The places in the offer of the files whose content is not on that machine.
    Lacks(Vec<usize>),
    Tool {
        outcome: Box<ToolOutcome>,
        /// The content of the outcome's media, in base64.
        media: Vec<String>,
        /// The agent's running jobs.
        jobs: Vec<String>,
    },
    Done,
}

/// All that a worker is told of the session. It reads no configuration of its own.
#[derive(Serialize, Deserialize)]
pub(crate) struct Terms {
    pub(crate) session: SessionId,
    pub(crate) limits: Limits,
    pub(crate) permissions: Vec<Permissions>,
    pub(crate) sandbox: SandboxSettings,
    pub(crate) language_servers: Vec<LanguageServer>,
    /// Rules may name these.
    pub(crate) custom_tools: Vec<String>,
    /// The ways in which rules may spell the session's working directory.
    pub(crate) spellings: Vec<String>,
    /// The name of the project's top folder, and the working directory in it.
    pub(crate) folder: String,
    pub(crate) prefix: PathBuf,
    /// What git ignores besides that which the project's `.gitignore` files name.
    pub(crate) excludes: String,
    pub(crate) directory: Option<String>,
    pub(crate) is_isolated: bool,
    pub(crate) variables: Vec<(String, String)>,
    pub(crate) lost_after_s: f64,
}

/// What a worker finds on its machine.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Facts {
    /// The machine's own name for itself.
    pub host: String,
    /// The strongest sandbox that works there.
    pub sandbox: Option<String>,
    /// Whether `bash` is on its `PATH`.
    pub has_bash: bool,
    /// Whether `git` is.
    pub has_git: bool,
}

/// The reading half of a connection. An error is a clause, and ends it.
pub(crate) struct Inlet<R> {
    input: BufReader<R>,
    pub(crate) patience: Duration,
}

impl<R: AsyncRead + Unpin> Inlet<R> {
    pub(crate) fn new(input: R, patience: Duration) -> Self {
        Self { input: BufReader::with_capacity(MAX_QUICK_BYTES, input), patience }
    }

    /// Waits, for any length of time, until there is something to read. Cancel-safe.
    pub(crate) async fn stirs(&mut self) {
        _ = self.input.fill_buf().await;
    }

    pub(crate) async fn line(&mut self, max_bytes: usize) -> Result<Vec<u8>, String> {
        let (mut line, patience) = (Vec::new(), self.patience);
        loop {
            let read = timeout(patience, self.input.fill_buf()).await;
            let read = read.map_err(|_| format!("it was silent for {patience:?}"))?;
            let bytes = read.ok().filter(|it| !it.is_empty()).ok_or("the connection closed")?;
            let end = memchr::memchr(b'\n', bytes);
            let count = end.map_or(bytes.len(), |end| end + 1);
            line.extend_from_slice(&bytes[..count]);
            self.input.consume(count);
            if line.len() > max_bytes {
                return Err(format!("it sent a line of more than {max_bytes} bytes"));
            }
            if end.is_some() {
                return Ok(line);
            }
        }
    }

    pub(crate) async fn frame<M: DeserializeOwned + Send + 'static>(
        &mut self,
    ) -> Result<Frame<M>, String> {
        let line = self.line(MAX_FRAME_BYTES).await?;
        let is_quick = line.len() <= MAX_QUICK_BYTES;
        let parse = move || serde_json::from_slice(&line);
        let frame = if is_quick { parse() } else { blocking(parse).await };
        frame.map_err(|error| format!("it sent a line that is no frame ({:?})", error.classify()))
    }
}

/// The writing half. An error is a clause, and ends the connection.
pub(crate) struct Outlet<W> {
    output: W,
    pub(crate) patience: Duration,
}

impl<W: AsyncWrite + Unpin> Outlet<W> {
    pub(crate) fn new(output: W, patience: Duration) -> Self {
        Self { output, patience }
    }

    pub(crate) async fn write(&mut self, bytes: &[u8]) -> Result<(), String> {
        let write = async { self.output.write_all(bytes).await.and(self.output.flush().await) };
        write.await.map_err(|_| "the connection closed".into())
    }

    pub(crate) async fn send(&mut self, message: impl Serialize) -> Result<(), String> {
        self.write(&encode(&Frame::Message(message))?).await
    }

    /// Awaits `work`, and meanwhile shows that this end is alive.
    pub(crate) async fn during<T>(&mut self, work: impl Future<Output = T>) -> Result<T, String> {
        let mut work = pin!(work);
        loop {
            match timeout(self.patience / 6, &mut work).await {
                Ok(value) => return Ok(value),
                Err(_) => self.write(&encode(&Frame::<()>::Ping)?).await?,
            }
        }
    }

    /// Sends the files that the other end lacks.
    pub(crate) async fn send_changes(&mut self, ledger: &SharedLedger) -> Result<(), String> {
        loop {
            let next = ledger.with(|ledger| {
                let line = ledger.next_batch().map(|batch| encode(&Frame::<()>::Changes(batch)));
                (line, ledger.has_more())
            });
            let (line, has_more) = self.during(next).await?;
            if let Some(line) = line {
                self.write(&line?).await?;
            }
            if !has_more {
                return Ok(());
            }
        }
    }
}

fn encode(frame: &Frame<impl Serialize>) -> Result<Vec<u8>, String> {
    let mut line = serde_json::to_vec(frame).map_err(|error| error.to_string())?;
    line.push(b'\n');
    Ok(line)
}
