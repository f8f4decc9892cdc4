//! A server that is a program, spoken to in lines of JSON on its standard input and output.

use std::io;

use rmcp::{
    RoleClient,
    model::{ClientJsonRpcMessage, ServerJsonRpcMessage},
    transport::{Transport, async_rw::AsyncRwTransport},
};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader, Empty, empty},
    net::unix::pipe::{Receiver, Sender},
};

use crate::{
    MAX_MESSAGE_BYTES,
    child::{Tail, message_in},
};

/// rmcp's own reader answers a stray line of JSON with an error, which a server that logs to its
/// output logs in turn, without end. This one keeps such lines for error messages.
pub(crate) struct Lines {
    writer: AsyncRwTransport<RoleClient, Empty, Sender>,
    reader: BufReader<Receiver>,
    /// Kept here because `receive` is dropped midway whenever there is something to send.
    line: Vec<u8>,
    tail: Tail,
}

impl Lines {
    pub(crate) fn new(stdin: Sender, stdout: Receiver, tail: Tail) -> Self {
        let writer = AsyncRwTransport::new(empty(), stdin);
        Self { writer, reader: BufReader::new(stdout), line: Vec::new(), tail }
    }
}

impl Transport<RoleClient> for Lines {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        self.writer.send(message)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            let room = (MAX_MESSAGE_BYTES - self.line.len()) as u64;
            (&mut self.reader).take(room).read_until(b'\n', &mut self.line).await.ok()?;
            let line = std::mem::take(&mut self.line);
            if line.is_empty() {
                return None;
            }
            if line.len() == MAX_MESSAGE_BYTES {
                let note = format!("[a line of {} MiB or more]\n", MAX_MESSAGE_BYTES >> 20);
                self.tail.push(note.as_bytes());
                return None;
            }
            match message_in(&line) {
                Some(message) => return Some(message),
                None => self.tail.push(&line),
            }
            // A flood of junk must not keep the thread.
            tokio::task::coop::consume_budget().await;
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        self.writer.close().await
    }
}
