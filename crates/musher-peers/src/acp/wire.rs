//! A program's processes, and JSON-RPC in lines on its standard input and output.
//!
//! The protocol's crate supplies the messages but not the transport: its queues have no bound, and
//! it keeps nothing of what a program prints besides messages.

use std::{collections::VecDeque, time::Duration};

use agent_client_protocol::{
    JsonRpcMessage,
    v1::schema::{Error, ErrorCode},
};
use musher_host::Program;
use musher_protocol::text::{headline, shorten};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::unix::pipe::{Receiver, Sender},
    time::{Instant, sleep_until},
};

use crate::{
    MAX_MESSAGE_BYTES,
    child::{Child, message_in},
};

/// Bytes that are no message, in a row. Some programs print a banner or a log line.
const MAX_JUNK_BYTES: usize = 1 << 20;
/// Bytes that the program has been sent and has not read.
const MAX_UNREAD_BYTES: usize = 64 << 20;
/// Bytes shown of an error that the program answered with.
const MAX_ERROR_BYTES: usize = 2 << 10;
/// Between a program's exit and the end of its output, in either order.
const EXIT_GRACE: Duration = Duration::from_millis(300);

/// What a program sent.
pub(crate) enum Incoming {
    Request { id: Value, method: String, params: Value },
    Notification { method: String, params: Value },
    Response { id: Value, result: Result<Value, Error> },
}

impl Incoming {
    fn parse(line: &[u8]) -> Option<Self> {
        #[derive(Deserialize)]
        struct Envelope {
            #[serde(rename = "jsonrpc")]
            _version: String,
            id: Option<Value>,
            method: Option<String>,
            #[serde(default)]
            params: Value,
            #[serde(default)]
            result: Value,
            error: Option<Error>,
        }
        let Envelope { id, method, params, result, error, .. } = message_in(line)?;
        Some(match (id, method) {
            (Some(id), Some(method)) => Self::Request { id, method, params },
            (None, Some(method)) => Self::Notification { method, params },
            (id, None) => Self::Response { id: id?, result: error.map_or(Ok(result), Err) },
        })
    }
}

/// Dropping this kills the program and all that it started.
pub(crate) struct Wire {
    child: Child,
    next_id: u64,
    exited_at: Option<Instant>,
    stdin: Option<Sender>,
    unread: VecDeque<u8>,
    stdout: BufReader<Receiver>,
    line: Vec<u8>,
    junk_bytes: usize,
    /// The start of the latest line that was no message, if no message has come since.
    last_junk: String,
}

impl Wire {
    pub(crate) async fn start(program: Program) -> std::io::Result<Self> {
        let (child, stdin, stdout) = Child::start(program).await?;
        Ok(Self {
            child,
            next_id: 0,
            exited_at: None,
            stdin: Some(stdin),
            unread: VecDeque::new(),
            stdout: BufReader::new(stdout),
            line: Vec::new(),
            junk_bytes: 0,
            last_junk: String::new(),
        })
    }

    /// Gives the id that the response will have.
    pub(crate) fn request(&mut self, request: &(impl JsonRpcMessage + Serialize)) -> Value {
        self.next_id += 1;
        self.send(json!({ "id": self.next_id, "method": request.method(), "params": request }));
        self.next_id.into()
    }

    pub(crate) fn notify(&mut self, notification: &(impl JsonRpcMessage + Serialize)) {
        self.send(json!({ "method": notification.method(), "params": notification }));
    }

    pub(crate) fn respond(&mut self, id: &Value, result: impl Serialize) {
        self.send(json!({ "id": id, "result": result }));
    }

    pub(crate) fn refuse(&mut self, id: &Value, error: &Error) {
        self.send(json!({ "id": id, "error": error }));
    }

    /// It is written during [`Wire::receive`], so a program that does not read blocks nothing.
    fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.unread.extend(format!("{message}\n").as_bytes());
    }

    /// Closes the program's input, then sends TERM, and KILL after `grace`.
    pub(crate) async fn close(&mut self, grace: Duration) {
        self.stdin = None;
        self.child.close(grace).await;
    }

    /// `cause`, with what the program last printed.
    pub(crate) fn explain(&self, cause: &str) -> String {
        let mut text = format!("the program {cause}");
        if !self.last_junk.is_empty() {
            text += &format!("\nIt printed this, which is not ACP: {}", self.last_junk);
        }
        text + &self.child.last_output()
    }

    /// The next message, or why there will be none. Cancel-safe.
    pub(crate) async fn receive(&mut self) -> Result<Incoming, String> {
        loop {
            self.read_line().await?;
            let line = std::mem::take(&mut self.line);
            if let Some(message) = Incoming::parse(&line) {
                (self.junk_bytes, self.last_junk) = (0, String::new());
                return Ok(message);
            }
            self.junk_bytes += line.len();
            if !line.trim_ascii().is_empty() {
                self.last_junk = headline(&String::from_utf8_lossy(&line), 200);
            }
            if self.junk_bytes > MAX_JUNK_BYTES {
                return Err("keeps printing what is not ACP; check the arguments in `acp`".into());
            }
        }
    }

    /// Fills `line`, and writes what there is to write meanwhile.
    async fn read_line(&mut self) -> Result<(), String> {
        loop {
            // A flood must not keep the thread.
            tokio::task::coop::consume_budget().await;
            if self.unread.len() > MAX_UNREAD_BYTES {
                return Err("does not read its input".into());
            }
            let room = (MAX_MESSAGE_BYTES - self.line.len()) as u64;
            let mut stdout = (&mut self.stdout).take(room);
            // Something that the program started may hold its output open.
            let given_up_at = self.exited_at.map(|at| at + EXIT_GRACE);
            tokio::select! {
                biased;
                written = write(&mut self.stdin, self.unread.as_slices().0) => match written {
                    Ok(count) => _ = self.unread.drain(..count),
                    // Its exit code says more.
                    Err(_) => self.stdin = None,
                },
                read = stdout.read_until(b'\n', &mut self.line) => {
                    return match self.line.len() {
                        MAX_MESSAGE_BYTES.. => {
                            Err(format!("sent a line of over {} MiB", MAX_MESSAGE_BYTES >> 20))
                        }
                        1.. if read.is_ok() => Ok(()),
                        _ => Err(self.child.ending().await),
                    };
                }
                () = self.child.exited(), if given_up_at.is_none() => {
                    self.exited_at = Some(Instant::now());
                }
                () = sleep_until(given_up_at.unwrap_or_else(Instant::now)),
                    if given_up_at.is_some() => return Err(self.child.ending().await),
            }
        }
    }
}

async fn write(stdin: &mut Option<Sender>, bytes: &[u8]) -> std::io::Result<usize> {
    match stdin {
        Some(stdin) if !bytes.is_empty() => stdin.write(bytes).await,
        _ => std::future::pending().await,
    }
}

/// How a program's error reads after "the program".
pub(crate) fn complaint(method: &str, error: &Error) -> String {
    let detail = error.data.as_ref().map(|data| format!(" {data}")).unwrap_or_default();
    let said = format!("{}{detail}", error.message);
    let said = shorten(&said, MAX_ERROR_BYTES);
    let is_signed_out = error.code == ErrorCode::AuthRequired;
    let fix = if is_signed_out { "; sign in to it, or name its key in `pass_env`" } else { "" };
    format!("failed at {method}: {said}{fix}")
}
