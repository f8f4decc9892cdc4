//! The one table of the sessions that this process has open.

use std::{collections::BTreeMap, sync::Mutex};

use musher_host::task::Task;
use musher_protocol::{SessionId, lock};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{Error, Hold, Session};

/// Sessions that are open at once.
const MAX_OPEN_SESSIONS: usize = 1024;

#[derive(Default)]
pub(crate) struct Table {
    slots: Mutex<BTreeMap<SessionId, Slot>>,
    /// Once this is cancelled, no session opens.
    suspending: CancellationToken,
    /// Cancelled once every session has closed for good.
    pub(crate) suspended: CancellationToken,
}

#[derive(Clone)]
enum State {
    /// Until the token is cancelled.
    Opening(CancellationToken),
    Open(Session),
}

struct Slot {
    state: State,
    _driver: Option<Task<()>>,
}

/// What a client that wants a session gets.
pub(crate) enum Entry {
    Open(Hold),
    /// The client is to open it. Others wait until this guard is dropped.
    Reserved(DropGuard),
}

impl Table {
    /// Waits while the session is being opened or closed.
    pub(crate) async fn entry(&self, id: SessionId) -> Result<Entry, Error> {
        loop {
            let state = {
                let mut slots = lock(&self.slots);
                slots.retain(|_, slot| match &slot.state {
                    State::Opening(done) => !done.is_cancelled(),
                    State::Open(session) => !session.is_closed(),
                });
                match slots.get(&id) {
                    Some(slot) => slot.state.clone(),
                    None if self.suspending.is_cancelled() => return Err(Error::Closed),
                    None if slots.len() >= MAX_OPEN_SESSIONS => {
                        return Err(Error::TooManySessions(MAX_OPEN_SESSIONS));
                    }
                    None => {
                        let done = CancellationToken::new();
                        slots.insert(
                            id,
                            Slot { state: State::Opening(done.clone()), _driver: None },
                        );
                        return Ok(Entry::Reserved(done.drop_guard()));
                    }
                }
            };
            match state {
                State::Opening(done) => done.cancelled().await,
                State::Open(session) => match Hold::of(&session) {
                    Some(hold) => return Ok(Entry::Open(hold)),
                    // However it ends, the store then has it.
                    None => _ = session.closed().await,
                },
            }
        }
    }

    /// Fills a reserved slot, and starts the session's driver.
    pub(crate) fn insert(
        &self,
        session: Session,
        driver: impl Future<Output = ()> + Send + 'static,
    ) -> Result<(), Error> {
        let mut slots = lock(&self.slots);
        if self.suspending.is_cancelled() {
            return Err(Error::Closed);
        }
        let (id, _driver) = (session.id(), Some(Task::spawn(driver)));
        slots.insert(id, Slot { state: State::Open(session), _driver });
        Ok(())
    }

    pub(crate) fn join(&self, id: SessionId) -> Option<Hold> {
        Hold::of(lock(&self.slots).get(&id)?.session()?)
    }

    pub(crate) fn session(&self, id: SessionId) -> Option<Session> {
        lock(&self.slots).get(&id)?.session().cloned()
    }

    pub(crate) fn sessions(&self) -> Vec<Session> {
        lock(&self.slots).values().filter_map(Slot::session).cloned().collect()
    }

    pub(crate) async fn suspend_all(&self) {
        self.suspending.cancel();
        let sessions = self.sessions();
        sessions.iter().for_each(Session::begin_closing);
        for session in sessions {
            // Its clients hear of a failure through their own handles.
            _ = session.closed().await;
        }
        lock(&self.slots).clear();
        self.suspended.cancel();
    }
}

impl Slot {
    fn session(&self) -> Option<&Session> {
        match &self.state {
            State::Open(session) if !session.is_closed() => Some(session),
            _ => None,
        }
    }
}
