//! The client's end of a connection, to this process's runtime or to another's.

use std::{collections::VecDeque, path::PathBuf};

use musher_host::task::Task;
use musher_protocol::{
    SessionId,
    api::{Failure, Incoming, Params, Reason, Request},
};
use tokio::sync::mpsc;

use super::{authority::Role, connection::Connection};
use crate::Runtime;

/// Requests that the other end has yet to take.
const MAX_UNSENT_REQUESTS: usize = 1024;

/// The requests that a [`Client`] sends, each with its id.
pub type Requests = mpsc::Receiver<(u64, Request)>;

/// Sends typed requests, and receives their replies and its sessions' events. Dropping it ends no
/// work.
#[derive(Debug)]
pub struct Client {
    requests: mpsc::Sender<(u64, Request)>,
    incoming: mpsc::Receiver<Incoming>,
    /// What came while a reply was being waited for.
    kept: VecDeque<Incoming>,
    last_id: u64,
    _transport: Task<()>,
}

impl Client {
    /// Connects to a runtime in this process. New sessions work in `cwd` by default.
    pub fn local(runtime: Runtime, cwd: PathBuf, role: Role) -> Self {
        Self::over(async move |mut requests: Requests, outbox| {
            let mut connection = Connection::new(runtime, cwd, role, outbox);
            while let Some((id, request)) = requests.recv().await {
                connection.take(id, request.into(), 0).await;
            }
        })
    }

    /// A client whose requests `transport` carries. It ends when the other side has gone.
    pub fn over<Carrying: Future<Output = ()> + Send + 'static>(
        transport: impl FnOnce(Requests, mpsc::Sender<Incoming>) -> Carrying,
    ) -> Self {
        let (requests, unsent) = mpsc::channel(MAX_UNSENT_REQUESTS);
        let (outbox, incoming) = mpsc::channel(Connection::<u64>::OUTBOX_SIZE);
        let _transport = Task::spawn(transport(unsent, outbox));
        Self { requests, incoming, kept: VecDeque::new(), last_id: 0, _transport }
    }

    /// Sends a request without waiting. Gives the id of its [`Incoming::Reply`].
    pub fn send(&mut self, request: Request) -> u64 {
        self.last_id += 1;
        if self.requests.try_send((self.last_id, request)).is_err() {
            self.kept.push_back(Incoming::Reply(self.last_id, Err(gone())));
        }
        self.last_id
    }

    /// The next reply or event, or `None` once the other side has gone. Cancelling loses nothing.
    pub async fn next(&mut self) -> Option<Incoming> {
        match self.kept.pop_front() {
            Some(kept) => Some(kept),
            None => self.incoming.recv().await,
        }
    }

    /// Sends a request and waits for its result.
    pub async fn call<P: Params>(
        &mut self,
        session_id: Option<SessionId>,
        params: P,
    ) -> Result<P::Result, Failure> {
        let id = self.send(Request { session_id, command: params.into() });
        self.result_of::<P>(id).await
    }

    /// Waits for the result of a request that was sent. What comes meanwhile is kept for
    /// [`Client::next`]. Cancelling loses nothing.
    pub async fn result_of<P: Params>(&mut self, wanted: u64) -> Result<P::Result, Failure> {
        let is_it = |it: &Incoming| matches!(it, Incoming::Reply(id, _) if *id == wanted);
        let mut next = self.kept.iter().position(is_it).and_then(|place| self.kept.remove(place));
        let reply = loop {
            match next {
                Some(Incoming::Reply(id, outcome)) if id == wanted => break outcome?,
                other => self.kept.extend(other),
            }
            next = Some(self.incoming.recv().await.ok_or_else(gone)?);
        };
        P::result_in(reply).ok_or_else(|| Reason::Internal.because("the reply is another method's"))
    }
}

fn gone() -> Failure {
    Reason::SessionClosed.because("the process that runs the session has exited or is stuck")
}
