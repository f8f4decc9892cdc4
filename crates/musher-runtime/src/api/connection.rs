//! The runtime's end of one client's connection, whatever carries it.

use std::{
    path::PathBuf,
    sync::{Arc, Mutex},
};

use musher_protocol::{
    SessionId,
    api::{Access, Command, Failure, Incoming, Request},
    lock,
};
use tokio::{
    sync::{Semaphore, mpsc},
    task::JoinSet,
};
use tokio_util::sync::CancellationToken;

use super::{
    authority::Role,
    lane::{Job, Lane, Link, run_lobby},
    seat::Peer,
};
use crate::Runtime;

/// Bytes of requests that wait for their replies. Past it, [`Connection::take`] waits.
const MAX_PENDING_BYTES: usize = 32 << 20;
/// Requests that wait for their replies, however small.
const MAX_PENDING_REQUESTS: usize = 1024;

/// A request whose params may have been unreadable. That is reported only in its turn, because the
/// caller's rights are checked first, and an earlier request may change them.
#[derive(Debug)]
pub struct Parsed {
    /// The session that it names, if that is a valid id.
    pub session_id: Option<SessionId>,
    /// What its method needs of the caller.
    pub access: Access,
    /// Its params, or what is wrong with them.
    pub command: Result<Command, Failure>,
}

impl From<Request> for Parsed {
    fn from(Request { session_id, command }: Request) -> Self {
        Self { session_id, access: command.method().access, command: Ok(command) }
    }
}

/// Takes one client's requests. `Id` is whatever the client knows their replies by.
pub struct Connection<Id> {
    link: Arc<Link<Id>>,
    /// One permit for each byte of [`MAX_PENDING_BYTES`].
    room: Arc<Semaphore>,
    /// For requests that name no session. Bounded as the lanes' queues are.
    lobby: mpsc::UnboundedSender<Job<Id>>,
    lanes: JoinSet<()>,
}

impl<Id: Send + 'static> Connection<Id> {
    /// Replies and events that may wait for the client to read them. It should hold what hundreds
    /// of streams bring between two turns of the reader.
    pub const OUTBOX_SIZE: usize = 512;

    /// Replies and events go to `outbox`. New sessions work in `cwd` by default.
    pub fn new(
        runtime: Runtime,
        cwd: PathBuf,
        role: Role,
        outbox: mpsc::Sender<Incoming<Id>>,
    ) -> Self {
        let peer = Arc::new(Peer { runtime, cwd, role, has_left: CancellationToken::new() });
        let link = Arc::new(Link { peer, outbox, lanes: Mutex::default() });
        let ((lobby, jobs), mut lanes) = (mpsc::unbounded_channel(), JoinSet::new());
        lanes.spawn(run_lobby(Arc::clone(&link), jobs));
        Self { link, room: Arc::new(Semaphore::new(MAX_PENDING_BYTES)), lobby, lanes }
    }

    /// Queues a request of `bytes` bytes, once there is room for it.
    pub async fn take(&mut self, id: Id, request: Parsed, bytes: usize) {
        let weight = bytes.clamp(MAX_PENDING_BYTES / MAX_PENDING_REQUESTS, MAX_PENDING_BYTES);
        let permit = Arc::clone(&self.room).acquire_many_owned(weight as u32).await;
        let (Ok(permit), Parsed { session_id, access, command }) = (permit, request) else {
            return;
        };
        let job = Job { id, access, command, permit };
        while self.lanes.try_join_next().is_some() {}
        let Some(session_id) = session_id.filter(|_| access != Access::Global) else {
            return drop(self.lobby.send(job));
        };
        // A lane retires only under this lock, and only with an empty queue.
        let mut queues = lock(&self.link.lanes);
        let queue = queues.entry(session_id).or_insert_with(|| {
            let (lane, queue) = Lane::new(&self.link, session_id);
            self.lanes.spawn(lane.run(None));
            queue
        });
        _ = queue.send(job);
    }

    /// Waits until every request so far has its reply.
    pub async fn until_answered(&self) {
        _ = self.room.acquire_many(MAX_PENDING_BYTES as u32).await;
    }

    /// Answers what was asked, then leaves the connection's sessions. Their work goes on.
    pub async fn finish(mut self) {
        self.link.peer.has_left.cancel();
        drop(self.lobby);
        lock(&self.link.lanes).clear();
        while self.lanes.join_next().await.is_some() {}
    }
}
