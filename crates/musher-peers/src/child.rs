//! A peer's processes, and what they printed besides protocol messages.

use std::{
    collections::VecDeque,
    future::pending,
    io,
    sync::{Arc, Mutex},
    time::Duration,
};

use musher_host::{OutputPipe, Pipes, Process, Program, task::Task};
use musher_protocol::{bytes::output_text, lock};
use serde::de::DeserializeOwned;
use tokio::{
    net::unix::pipe::{Receiver, Sender},
    time::timeout,
};

/// Bytes kept of what a peer prints besides messages.
const TAIL_BYTES: usize = 2 << 10;
/// How long a peer has to exit once its input is closed, before TERM.
const CLOSE_GRACE: Duration = Duration::from_millis(300);
/// How long a peer that has closed a pipe has to exit, so that its exit code can be reported.
const EXIT_WAIT: Duration = Duration::from_millis(1200);

/// The end of a peer's standard error, and of any stray output that its client adds.
#[derive(Clone, Default)]
pub(crate) struct Tail(Arc<Mutex<VecDeque<u8>>>);

impl Tail {
    pub(crate) fn push(&self, bytes: &[u8]) {
        let mut tail = lock(&self.0);
        tail.extend(&bytes[bytes.len().saturating_sub(TAIL_BYTES)..]);
        let excess = tail.len().saturating_sub(TAIL_BYTES);
        tail.drain(..excess);
    }
}

/// A running peer. Dropping this kills it and everything that it started.
pub(crate) struct Child {
    process: Process,
    pub(crate) tail: Tail,
    stderr: Arc<OutputPipe>,
    _stderr_reader: Task<()>,
}

impl Child {
    /// Starts `program`, and returns it with its standard input and output.
    pub(crate) async fn start(program: Program) -> io::Result<(Self, Sender, Receiver)> {
        let (process, Pipes { stdin, stdout, stderr }) = program.spawn_piped().await?;
        let (tail, stderr) = (Tail::default(), Arc::new(stderr));
        let (sink, pipe) = (tail.clone(), Arc::clone(&stderr));
        let _stderr_reader =
            Task::spawn(async move { pipe.read_during(pending(), |bytes| sink.push(bytes)).await });
        Ok((Self { process, tail, stderr, _stderr_reader }, stdin, stdout))
    }

    /// Waits for the program to exit. Cancel-safe.
    pub(crate) async fn exited(&mut self) {
        // An error means that its keeper was killed, which ends the program too.
        _ = self.process.wait().await;
    }

    /// How a peer ended that has exited or closed a pipe, worded to follow its name.
    pub(crate) async fn ending(&mut self) -> String {
        match timeout(EXIT_WAIT, self.process.wait()).await {
            Ok(Ok(exit)) => exited_with(exit.code),
            Ok(Err(error)) => format!("ended: {error}"),
            Err(_) => "closed its input or output".into(),
        }
    }

    /// Gives a peer whose input was closed a moment to exit, then stops what is left. If it exited
    /// by itself, says how.
    pub(crate) async fn close(&mut self, grace: Duration) -> Option<String> {
        let exit = timeout(CLOSE_GRACE, self.process.wait()).await;
        self.stop(grace).await;
        Some(exited_with(exit.ok()?.ok()?.code))
    }

    /// Sends TERM to all of its processes, and KILL after `grace`.
    pub(crate) async fn stop(&mut self, grace: Duration) {
        self.process.stop(grace).await;
    }

    /// What the peer last printed, as lines to append to an error. Empty if it printed nothing.
    pub(crate) fn last_output(&self) -> String {
        self.stderr.drain(|bytes| self.tail.push(bytes));
        match output_text(lock(&self.tail.0).make_contiguous()).trim() {
            "" => String::new(),
            tail => format!("\nIts last output:\n{tail}"),
        }
    }
}

/// The JSON message in `line`. A byte order mark, or text printed without a newline, may precede it.
pub(crate) fn message_in<T: DeserializeOwned>(line: &[u8]) -> Option<T> {
    let start = line.iter().position(|&byte| byte == b'{')?;
    serde_json::from_str(&String::from_utf8_lossy(&line[start..])).ok()
}

/// Names the signal behind an exit code, if it has the same number on every system.
fn exited_with(code: i32) -> String {
    let signal = match code - 128 {
        1 => "SIGHUP",
        2 => "SIGINT",
        3 => "SIGQUIT",
        4 => "SIGILL",
        5 => "SIGTRAP",
        6 => "SIGABRT",
        8 => "SIGFPE",
        9 => "SIGKILL",
        11 => "SIGSEGV",
        13 => "SIGPIPE",
        15 => "SIGTERM",
        _ => return format!("exited with code {code}"),
    };
    format!("exited with code {code} ({signal})")
}
