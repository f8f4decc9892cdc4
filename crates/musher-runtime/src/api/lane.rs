//! Everything between one connection and one session.
//!
//! One task runs the requests and forwards the events. So requests take effect in the order sent,
//! a reply goes out before the events that its request caused, and sessions never wait for each
//! other. A client that does not read stalls only its own lanes, which later catch up from the
//! journal.

use std::{
    collections::HashMap,
    future::pending,
    panic::AssertUnwindSafe,
    sync::{Arc, Mutex},
};

use futures_util::FutureExt;
use musher_protocol::{
    AgentId, Event, EventBody, SessionId,
    api::{Access, Command, Failure, Incoming, Notice, NoticeBody, Reason, Release, Reply},
    lock,
};
use tokio::{
    sync::{OwnedSemaphorePermit, mpsc},
    task::JoinSet,
};

use super::{
    authority::Role,
    caller::{Caller, Following},
    seat::Peer,
};
use crate::{Error, Session};

/// A request that has not begun.
pub(super) struct Job<Id> {
    pub(super) id: Id,
    pub(super) access: Access,
    pub(super) command: Result<Command, Failure>,
    /// Held until the reply is on its way.
    pub(super) permit: OwnedSemaphorePermit,
}

/// What a connection shares with its lanes.
pub(super) struct Link<Id> {
    pub(super) peer: Arc<Peer>,
    pub(super) outbox: mpsc::Sender<Incoming<Id>>,
    /// The queues are bounded by the connection's permits, of which each job holds some.
    pub(super) lanes: Mutex<HashMap<SessionId, mpsc::UnboundedSender<Job<Id>>>>,
}

impl<Id> Link<Id> {
    async fn send(&self, message: Incoming<Id>) {
        // What a client that has gone asked for is still carried out.
        _ = self.outbox.send(message).await;
    }
}

pub(super) struct Lane<Id> {
    link: Arc<Link<Id>>,
    session_id: SessionId,
    jobs: mpsc::UnboundedReceiver<Job<Id>>,
    following: Option<Following>,
    /// Slow requests that have let later ones go ahead.
    aside: JoinSet<()>,
}

enum News {
    Event(Arc<Event>),
    Unreadable(Error),
    Released(Release),
}

impl<Id: Send + 'static> Lane<Id> {
    /// A lane, and its queue.
    pub(super) fn new(
        link: &Arc<Link<Id>>,
        session_id: SessionId,
    ) -> (Self, mpsc::UnboundedSender<Job<Id>>) {
        let ((queue, jobs), link) = (mpsc::unbounded_channel(), Arc::clone(link));
        (Self { link, session_id, jobs, following: None, aside: JoinSet::new() }, queue)
    }

    /// One lane keeps up with every agent of a tree, so it takes more than one task's share of the
    /// runtime. It still yields whenever the connection's queue is full.
    pub(super) async fn run(self, opened: Option<Following>) {
        tokio::task::coop::unconstrained(self.serve(opened)).await;
    }

    async fn serve(mut self, opened: Option<Following>) {
        self.adopt(opened).await;
        while !self.retire() {
            tokio::select! {
                job = self.jobs.recv() => match job {
                    Some(job) => self.carry_out(job).await,
                    None => break,
                },
                news = next_of(self.following.as_mut()) => self.forward(news).await,
                Some(_) = self.aside.join_next() => {}
            }
        }
        while self.aside.join_next().await.is_some() {}
        self.forward_last_events().await;
        if let Some(following) = self.following {
            following.leave().await;
        }
    }

    /// Removes an idle lane from its connection, and returns whether it did.
    fn retire(&self) -> bool {
        if self.following.is_some() || !self.aside.is_empty() {
            return false;
        }
        let mut lanes = lock(&self.link.lanes);
        self.jobs.is_empty() && lanes.remove(&self.session_id).is_some()
    }

    async fn carry_out(&mut self, Job { id, access, command, permit }: Job<Id>) {
        let seat = self.following.as_ref().and_then(|it| it.seat.clone());
        let caller = Arc::new(Caller::new(&self.link.peer, Some(self.session_id), seat));
        let mut work = Box::pin(run(Arc::clone(&caller), access, command));
        let outcome = tokio::select! {
            biased;
            outcome = &mut work => outcome,
            () = caller.stepped_aside() => {
                let link = Arc::clone(&self.link);
                self.aside.spawn(async move {
                    link.send(Incoming::Reply(id, work.await)).await;
                    drop(permit);
                });
                return;
            }
        };
        let opened = caller.take_opened();
        if opened.is_none() {
            // The reply to `session.close` is the last word on its session.
            self.forward_last_events().await;
        }
        self.link.send(Incoming::Reply(id, outcome)).await;
        self.adopt(opened).await;
    }

    async fn adopt(&mut self, opened: Option<Following>) {
        let Some(following) = opened else { return };
        for text in following.events.session().map(Session::warnings).unwrap_or_default() {
            self.notify(NoticeBody::Warning { text }).await;
        }
        if let Some(earlier) = self.following.replace(following) {
            earlier.leave().await;
        }
    }

    async fn forward(&mut self, news: News) {
        let reason = match news {
            News::Event(event) => return self.link.send(Incoming::Event(event)).await,
            News::Released(reason) => reason,
            News::Unreadable(error) => {
                let body = EventBody::Error { subagent_id: None, message: error.to_string() };
                let event = Event::transient(self.session_id, AgentId::ROOT, body);
                self.link.send(Incoming::Event(event.into())).await;
                Release::Closed
            }
        };
        if let Some(following) = self.following.take() {
            following.leave().await;
        }
        self.notify(NoticeBody::Released { reason }).await;
    }

    /// If the session has closed, forwards all that is left of its events.
    async fn forward_last_events(&mut self) {
        while self
            .following
            .as_ref()
            .and_then(|it| it.events.session())
            .is_some_and(Session::is_closed)
        {
            let news = next_of(self.following.as_mut()).await;
            self.forward(news).await;
        }
    }

    async fn notify(&self, body: NoticeBody) {
        self.link.send(Incoming::Notice(Notice { body, session_id: Some(self.session_id) })).await;
    }
}

/// Runs a connection's requests that name no session, in order, and the lanes of the sessions that
/// they create. Creating one may wait for MCP servers, which must hold up no other session.
pub(super) async fn run_lobby<Id: Send + 'static>(
    link: Arc<Link<Id>>,
    mut jobs: mpsc::UnboundedReceiver<Job<Id>>,
) {
    let mut lanes = JoinSet::new();
    while let Some(Job { id, access, command, permit: _permit }) = jobs.recv().await {
        let caller = Arc::new(Caller::new(&link.peer, None, None));
        let outcome = run(Arc::clone(&caller), access, command).await;
        // The lane takes requests from before the reply, and forwards events only after it.
        let lane = caller.take_opened().and_then(|opened| {
            let (lane, queue) = Lane::new(&link, opened.events.session()?.id());
            lock(&link.lanes).insert(lane.session_id, queue);
            Some(lane.run(Some(opened)))
        });
        link.send(Incoming::Reply(id, outcome)).await;
        if let Some(lane) = lane {
            lanes.spawn(lane);
        }
        while lanes.try_join_next().is_some() {}
    }
    // These may have been added since the connection let go of its own.
    lock(&link.lanes).clear();
    while lanes.join_next().await.is_some() {}
}

/// A stranger is refused before any fault in the params is reported.
async fn run(
    caller: Arc<Caller>,
    access: Access,
    command: Result<Command, Failure>,
) -> Result<Reply, Failure> {
    if access == Access::Owner {
        caller.session()?;
    }
    let outcome = AssertUnwindSafe(command?.run(&*caller)).catch_unwind().await;
    outcome.unwrap_or_else(|_| Err(Reason::Internal.because("the request hit a bug in Musher")))
}

async fn next_of(following: Option<&mut Following>) -> News {
    let Some(Following { seat, events }) = following else { return pending().await };
    let vacated = async {
        let Some(seat) = seat else { return pending().await };
        seat.vacated.cancelled().await;
        match seat.peer.role {
            Role::Guest => Release::Closed,
            Role::Program | Role::Person => Release::Transferred,
        }
    };
    tokio::select! {
        biased;
        reason = vacated => News::Released(reason),
        next = events.next() => match next {
            Ok(Some(event)) => News::Event(event),
            Ok(None) => News::Released(Release::Closed),
            Err(error) => News::Unreadable(error),
        },
    }
}
