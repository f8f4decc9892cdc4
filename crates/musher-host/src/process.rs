//! Musher's side of a running program: the handle on its keeper, and its output.

use std::{
    io,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::net,
    },
    pin::pin,
    time::Duration,
};

use serde::Serialize;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{UnixStream, unix::pipe::Receiver},
    process::{Child, Command},
    time::timeout,
};

use crate::{
    Exit, Family, Share,
    keeper::{
        KILL_LIMIT,
        wire::{self, Order, Plan, Report},
    },
};

/// The longest that a keeper may take to start its program.
const START_LIMIT: Duration = Duration::from_secs(60);
/// Bytes taken from a pipe at a time.
const READ_BYTES: usize = 64 << 10;
/// The most that a pipe holds, unless the system's limit was raised.
const MAX_PIPE_BYTES: usize = 1 << 20;

/// A running program and everything that it starts. Dropping this kills them all.
#[derive(Debug)]
#[must_use = "dropping a process kills it"]
pub struct Process {
    keeper: Child,
    socket: UnixStream,
    unread: Vec<u8>,
    exit: Option<Exit>,
}

impl Process {
    /// Starts `keeper`, hands it `plan` and `files`, and waits until it has carried the plan out.
    pub(crate) async fn start(
        mut keeper: Command,
        plan: &Plan,
        files: &[BorrowedFd<'_>],
    ) -> io::Result<Self> {
        let (socket, keepers_end) = net::UnixStream::pair()?;
        socket.set_nonblocking(true)?;
        let socket = UnixStream::from_std(socket)?;
        let child = keeper.stdin(OwnedFd::from(keepers_end)).spawn()?;
        // It holds the keeper's ends of the socket and pipes, which would hide their closing.
        drop(keeper);
        Self { keeper: child, socket, unread: Vec::new(), exit: None }.order(plan, files).await
    }

    /// Readies the keeper for a [`Sequel`](wire::Sequel). `None` if it has been killed.
    pub(crate) async fn go_on(mut self) -> Option<Self> {
        self.socket.write_all(&Order::Next.encode()).await.ok()?;
        Some(Self { exit: None, ..self })
    }

    /// Tells the keeper what to run, and waits until that has started.
    pub(crate) async fn order(
        mut self,
        program: &impl Serialize,
        files: &[BorrowedFd<'_>],
    ) -> io::Result<Self> {
        let body = serde_json::to_vec(program)?;
        let report = timeout(START_LIMIT, async {
            wire::send_header(&self.socket, body.len(), files)?;
            self.socket.write_all(&body).await?;
            self.next_report().await
        });
        let error = match report.await {
            Ok(Ok(Report::Started)) => return Ok(self),
            Ok(Ok(Report::Failed(error))) | Ok(Err(error)) => error,
            Ok(Ok(Report::Exited(_))) => {
                io::Error::other("its supervisor process reported an exit before the start")
            }
            Err(_) => io::Error::new(io::ErrorKind::TimedOut, "the program did not start in time"),
        };
        self.stop(Duration::ZERO).await;
        Err(error)
    }

    /// Its processes, for as long as it runs.
    pub fn family(&self) -> Family {
        Family { keeper: self.keeper.id().unwrap_or(u32::MAX) }
    }

    /// Has it paused whenever it is heavy and other such programs fill the machine. Drop the share
    /// no later than this, or the program is not killed.
    pub fn share(&self) -> io::Result<Share> {
        Share::new(self.family(), self.socket.as_fd().try_clone_to_owned()?.into())
    }

    /// Waits for the program itself to end. What it left running goes on. Cancel-safe.
    pub async fn wait(&mut self) -> io::Result<Exit> {
        loop {
            if let Some(exit) = self.exit {
                return Ok(exit);
            }
            match self.next_report().await? {
                Report::Exited(exit) => self.exit = Some(exit),
                Report::Failed(error) => return Err(error),
                Report::Started => {}
            }
        }
    }

    /// Waits until the program and everything that it started have ended. Cancel-safe.
    pub async fn wait_for_all(&mut self) {
        // An error means that the keeper has been reaped already.
        let _ = self.keeper.wait().await;
    }

    /// Ends the program and everything that it started: TERM, then KILL after `grace`.
    pub async fn stop(&mut self, grace: Duration) {
        // A keeper that cannot be written to has nothing left to keep.
        let _ = self.socket.write_all(&Order::Stop(grace).encode()).await;
        let limit = grace.saturating_add(KILL_LIMIT + Duration::from_secs(1));
        if timeout(limit, self.wait_for_all()).await.is_err() {
            let _ = self.keeper.start_kill();
        }
    }

    async fn next_report(&mut self) -> io::Result<Report> {
        loop {
            if let Some(report) = Report::take_from(&mut self.unread) {
                return Ok(report);
            }
            if !matches!(self.socket.read_buf(&mut self.unread).await, Ok(1..)) {
                return Err(io::Error::other("its supervisor process was killed"));
            }
        }
    }
}

/// The reading end of a program's output.
#[derive(Debug)]
pub struct OutputPipe(pub(crate) Receiver);

impl OutputPipe {
    /// A new pipe, and its writing end.
    pub fn open() -> io::Result<(Self, OwnedFd)> {
        let (reader, writer) = io::pipe()?;
        Ok((Self(Receiver::from_owned_fd(reader.into())?), writer.into()))
    }

    /// Passes output to `sink` until `work` is done, and then what had been written by that time.
    ///
    /// It does not wait for the pipe to close, which a program's leftovers can put off for ever.
    pub async fn read_during<T>(
        &self,
        work: impl Future<Output = T>,
        mut sink: impl FnMut(&[u8]),
    ) -> T {
        let mut work = pin!(work);
        let mut buffer = Vec::with_capacity(READ_BYTES);
        let mut is_open = true;
        let result = loop {
            tokio::select! {
                biased;
                result = &mut work => break result,
                ready = self.0.readable(), if is_open => {
                    buffer.clear();
                    match ready.and_then(|()| self.0.try_read_buf(&mut buffer)) {
                        Ok(1..) => sink(&buffer),
                        Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                        Ok(0) | Err(_) => is_open = false,
                    }
                    // A flood keeps the pipe ready, and must not keep the thread.
                    tokio::task::yield_now().await;
                }
            }
        };
        // The runtime may not have noticed the last bytes yet, so ask the pipe itself.
        self.drain(sink);
        result
    }

    /// Passes what is in the pipe now to `sink`, without waiting.
    pub fn drain(&self, mut sink: impl FnMut(&[u8])) {
        let (mut buffer, mut drained_bytes) = (Vec::with_capacity(READ_BYTES), 0);
        while drained_bytes < MAX_PIPE_BYTES {
            buffer.clear();
            match rustix::io::read(&self.0, rustix::buffer::spare_capacity(&mut buffer)) {
                Ok(count @ 1..) => drained_bytes += count,
                Ok(0) | Err(_) => break,
            }
            sink(&buffer);
        }
    }
}
