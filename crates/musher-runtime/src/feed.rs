//! Hands events to listeners without ever waiting for one.

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, Mutex},
};

use musher_protocol::{AgentId, Entry, Event, EventBody, RequestId, Seq, SessionId};
use musher_store::Store;
use tokio::sync::broadcast::{self, error::RecvError};

use crate::{Error, lock};

/// Events that a listener may fall behind by before it has to read the journal instead.
const MAX_LAG_EVENTS: usize = 4096;
/// Entries read at once while catching up.
const CATCH_UP_ENTRIES: usize = 256;

pub(crate) struct Feed {
    session: SessionId,
    live: Mutex<Live>,
}

struct Live {
    /// `None` once the session has closed.
    sender: Option<broadcast::Sender<Arc<Event>>>,
    last_seq: Seq,
    open_requests: HashMap<RequestId, Arc<Event>>,
}

impl Feed {
    pub(crate) fn new(session: SessionId, last_seq: Seq) -> Self {
        let sender = Some(broadcast::Sender::new(MAX_LAG_EVENTS));
        Self { session, live: Mutex::new(Live { sender, last_seq, open_requests: HashMap::new() }) }
    }

    pub(crate) fn last_seq(&self) -> Seq {
        lock(&self.live).last_seq
    }

    /// Announces entries that have been committed.
    pub(crate) fn publish(&self, entries: &[Entry]) {
        let mut live = lock(&self.live);
        for entry in entries {
            let event = Arc::new(Event::stored(self.session, entry.clone()));
            match event.body {
                EventBody::ApprovalRequest { request_id, .. }
                | EventBody::QuestionRequest { request_id, .. } => {
                    live.open_requests.insert(request_id, Arc::clone(&event));
                }
                EventBody::ApprovalResolved { request_id, .. }
                | EventBody::QuestionResolved { request_id } => {
                    live.open_requests.remove(&request_id);
                }
                _ => {}
            }
            live.last_seq = entry.seq;
            live.send(event);
        }
    }

    /// Announces something that is not stored, and that a slow listener may miss.
    pub(crate) fn stream(&self, agent: AgentId, body: EventBody) {
        lock(&self.live).send(Arc::new(Event::transient(self.session, agent, body)));
    }

    /// Oldest first.
    pub(crate) fn open_requests(&self) -> Vec<(RequestId, Arc<Event>)> {
        let mut open = Vec::from_iter(lock(&self.live).open_requests.clone());
        open.sort_by_key(|(_, event)| event.seq);
        open
    }

    pub(crate) fn close(&self) {
        lock(&self.live).sender = None;
    }

    /// A receiver of everything after the given `seq`.
    fn join(&self) -> (Seq, Option<broadcast::Receiver<Arc<Event>>>) {
        let live = lock(&self.live);
        (live.last_seq, live.sender.as_ref().map(broadcast::Sender::subscribe))
    }
}

impl Live {
    fn send(&self, event: Arc<Event>) {
        if let Some(sender) = &self.sender {
            // It fails only when nobody listens.
            _ = sender.send(event);
        }
    }
}

/// One listener's view of a session's events.
///
/// A listener that falls behind loses deltas and reads the rest from the journal, so it never
/// stalls the tree and never misses an ending.
pub struct Subscription {
    feed: Arc<Feed>,
    store: Store,
    /// The last stored event that was handed out or put in `backlog`.
    last_seq: Seq,
    backlog: VecDeque<Entry>,
    /// Events up to here come from the journal, and later ones from `receiver`.
    joined_at: Seq,
    receiver: Option<broadcast::Receiver<Arc<Event>>>,
}

impl Subscription {
    pub(crate) fn new(feed: Arc<Feed>, store: Store, after_seq: Seq) -> Self {
        let (joined_at, receiver) = feed.join();
        Self { feed, store, last_seq: after_seq, backlog: VecDeque::new(), joined_at, receiver }
    }

    /// The next event, or `None` once the session has closed and all have been given. Cancelling
    /// it loses nothing.
    pub async fn next(&mut self) -> Result<Option<Arc<Event>>, Error> {
        loop {
            if let Some(entry) = self.backlog.pop_front() {
                return Ok(Some(Arc::new(Event::stored(self.feed.session, entry))));
            }
            if self.last_seq < self.joined_at {
                let count = CATCH_UP_ENTRIES.min((self.joined_at - self.last_seq) as usize);
                let entries = self.store.entries(self.feed.session, self.last_seq, count).await?;
                self.last_seq = entries.last().map_or(self.joined_at, |entry| entry.seq);
                self.backlog = entries.into();
                continue;
            }
            let Some(receiver) = &mut self.receiver else { return Ok(None) };
            match receiver.recv().await {
                Ok(event) if event.seq.is_some_and(|seq| seq <= self.last_seq) => {}
                Ok(event) => {
                    self.last_seq = event.seq.unwrap_or(self.last_seq);
                    return Ok(Some(event));
                }
                Err(RecvError::Lagged(_)) => (self.joined_at, self.receiver) = self.feed.join(),
                Err(RecvError::Closed) => return Ok(None),
            }
        }
    }
}
