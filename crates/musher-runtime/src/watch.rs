//! Follows a session's events without any effect on it, whichever process runs it.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use musher_protocol::{Entry, Event, Seq, SessionId};
use musher_store::Store;
use tokio::time::sleep;

use crate::{Error, Runtime, Session, Subscription};

/// How often the journal of another process's session is looked at.
const POLL_PERIOD: Duration = Duration::from_millis(100);
/// Entries read at once.
const BATCH_ENTRIES: usize = 256;

/// A session's events. It neither keeps the session open nor counts as a person who can answer.
pub struct Watch(Source);

enum Source {
    Open(Session, Subscription),
    /// Only stored events, with no deltas.
    Stored {
        store: Store,
        id: SessionId,
        last_seq: Seq,
        backlog: VecDeque<Entry>,
    },
}

impl Runtime {
    /// The latest stored event of a session, and all its events after `after_seq`.
    pub async fn watch(&self, id: SessionId, after_seq: Seq) -> Result<(Seq, Watch), Error> {
        let store = self.shared.store.clone();
        let latest = store.latest_seq(id).await?;
        let last_seq = after_seq.min(latest);
        let watch = match self.table.session(id) {
            Some(session) => Watch::of(&session, last_seq),
            None => Watch(Source::Stored { store, id, last_seq, backlog: VecDeque::new() }),
        };
        Ok((latest, watch))
    }
}

impl Watch {
    pub(crate) fn of(session: &Session, after_seq: Seq) -> Self {
        Self(Source::Open(session.clone(), session.subscribe(after_seq)))
    }

    /// The session, if it was open in this process.
    pub(crate) fn session(&self) -> Option<&Session> {
        if let Source::Open(session, _) = &self.0 { Some(session) } else { None }
    }

    /// The next event, or `None` once no process has the session open and all have been given.
    /// Cancelling it loses nothing.
    pub async fn next(&mut self) -> Result<Option<Arc<Event>>, Error> {
        match &mut self.0 {
            Source::Open(_, events) => events.next().await,
            Source::Stored { store, id, last_seq, backlog } => loop {
                if let Some(entry) = backlog.pop_front() {
                    *last_seq = entry.seq;
                    return Ok(Some(Arc::new(Event::stored(*id, entry))));
                }
                // In this order, or the last entries could come between the two.
                let is_held = store.is_held(*id)?;
                *backlog = store.entries(*id, *last_seq, BATCH_ENTRIES).await?.into();
                match (backlog.is_empty(), is_held) {
                    (true, true) => sleep(POLL_PERIOD).await,
                    (true, false) => return Ok(None),
                    (false, _) => {}
                }
            },
        }
    }
}
