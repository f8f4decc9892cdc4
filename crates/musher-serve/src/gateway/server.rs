//! Serves one client, whatever carries its frames.

use std::{path::PathBuf, pin::pin, sync::Arc, time::Duration};

use futures_util::{Stream, StreamExt};
use musher_protocol::api::{Failure, Incoming, Notice, NoticeBody, Reason};
use musher_runtime::{
    Runtime,
    api::{Connection, Role},
};
use serde_json::Value;
use tokio::{
    sync::{Semaphore, mpsc},
    task::coop::unconstrained,
};
use tokio_util::sync::CancellationToken;

use super::rpc::{self, Outgoing};
use crate::{ending::until_after, lines::MAX_FRAME_BYTES};

/// Connections that are served at once.
const MAX_CONNECTIONS: usize = 256;
/// How long a client that has stopped sending has to take its last replies.
const PARTING_LIMIT: Duration = Duration::from_secs(30);

/// What the connections of one listener share. Clones are cheap.
#[derive(Clone)]
pub struct Gateway {
    pub(super) runtime: Runtime,
    cwd: Arc<PathBuf>,
    role: Role,
    connections: Arc<Semaphore>,
}

/// What becomes of the work when a client leaves.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Parting {
    WorkGoesOn,
    SuspendsWork,
}

impl Gateway {
    /// A gateway for clients of this role, whose sessions work in `cwd` by default.
    pub fn new(runtime: Runtime, cwd: PathBuf, role: Role) -> Self {
        Self { runtime, cwd: cwd.into(), role, connections: Semaphore::new(MAX_CONNECTIONS).into() }
    }

    /// Answers `frames` until they end or the work is suspended. `write` carries what is in its
    /// queue to the client.
    pub(super) async fn serve<Writing: Future>(
        &self,
        parting: Parting,
        frames: impl Stream<Item = Result<Vec<u8>, Failure>>,
        write: impl FnOnce(mpsc::Receiver<Outgoing>) -> Writing,
    ) {
        let (outbox, queue) = mpsc::channel(Connection::<Value>::OUTBOX_SIZE);
        let has_left = CancellationToken::new();
        let answering = async {
            let outbox = outbox;
            let Ok(place) = self.connections.try_acquire() else {
                let cause =
                    format!("the gateway has {MAX_CONNECTIONS} connections; close one first");
                let refusal = Err(Reason::TooManyConnections.because(cause));
                return drop(outbox.send(Incoming::Reply(Value::Null, refusal)).await);
            };
            let (runtime, cwd) = (self.runtime.clone(), self.cwd.to_path_buf());
            let mut connection = Connection::new(runtime, cwd, self.role, outbox.clone());
            self.read(frames, parting, &mut connection, &outbox).await;
            drop(place);
            has_left.cancel();
            if parting == Parting::SuspendsWork {
                connection.until_answered().await;
                self.runtime.suspend_all().await;
            }
            connection.finish().await;
        };
        // Either way the queue is dropped, after which nothing waits for the client.
        tokio::join!(until_after(&has_left, PARTING_LIMIT, unconstrained(write(queue))), answering);
    }

    async fn read(
        &self,
        frames: impl Stream<Item = Result<Vec<u8>, Failure>>,
        parting: Parting,
        connection: &mut Connection<Value>,
        outbox: &mpsc::Sender<Outgoing>,
    ) {
        let version = env!("CARGO_PKG_VERSION").into();
        let body = NoticeBody::Ready { version, max_frame_bytes: MAX_FRAME_BYTES };
        _ = outbox.send(Incoming::Notice(Notice { body, session_id: None })).await;
        let (mut frames, suspended) = (pin!(frames), self.runtime.suspended());
        loop {
            let frame = tokio::select! {
                biased;
                () = suspended.cancelled() => return,
                // A socket's input ends by itself, and what was sent before that still counts.
                () = outbox.closed(), if parting == Parting::SuspendsWork => return,
                frame = frames.next() => frame,
            };
            let (bytes, (id, request)) = match frame {
                None => return,
                Some(Ok(frame)) if frame.trim_ascii().is_empty() => continue,
                Some(Ok(frame)) => (frame.len(), rpc::parse(&frame)),
                Some(Err(failure)) => (0, (Value::Null, Err(failure))),
            };
            match request {
                Ok(request) => connection.take(id, request, bytes).await,
                Err(failure) => _ = outbox.send(Incoming::Reply(id, Err(failure))).await,
            }
        }
    }
}
