//! A connection's place in one session.

use std::{
    path::PathBuf,
    sync::{
        Arc, Mutex, Weak,
        atomic::{AtomicBool, Ordering},
    },
};

use musher_protocol::{AgentId, api::Failure, lock};
use tokio_util::sync::CancellationToken;

use super::authority::{Authority, Grant, Reach, Role};
use crate::{Hold, Runtime};

/// The client at the other end of a connection.
pub(super) struct Peer {
    pub(super) runtime: Runtime,
    /// Where its sessions work unless it says otherwise.
    pub(super) cwd: PathBuf,
    pub(super) role: Role,
    /// Once this is cancelled, others may resume its sessions. Until they do, what it has asked is
    /// still carried out.
    pub(super) has_left: CancellationToken,
}

/// A session has at most one owner's seat, and any number of guests'.
pub(super) struct Seat {
    pub(super) session: Hold,
    pub(super) reach: Reach,
    pub(super) peer: Arc<Peer>,
    /// Cancelled when the session moves to another owner, or a guest leaves it.
    pub(super) vacated: CancellationToken,
    /// Whether the session's pause is this client's doing.
    pub(super) has_paused: AtomicBool,
}

#[derive(Default)]
struct Ownership {
    authority: Authority,
    owner: Weak<Seat>,
}

impl Seat {
    pub(super) fn of_guest(peer: &Arc<Peer>, session: Hold) -> Arc<Self> {
        Self::new(peer, session, Reach::default())
    }

    /// Makes `peer` the session's owner, in place of any other.
    pub(super) fn of_owner(
        peer: &Arc<Peer>,
        session: Hold,
        key: Option<&str>,
        running: &[AgentId],
    ) -> Result<(Arc<Self>, Grant), Failure> {
        let ownership = session.state::<Mutex<Ownership>>();
        let Ownership { authority, owner } = &mut *lock(&ownership);
        let previous = owner.upgrade();
        let is_connected = previous.as_ref().is_some_and(|it| !it.peer.has_left.is_cancelled());
        let creators_key = peer.runtime.creators_key(session.id());
        let grant = authority.transfer(&creators_key, key, is_connected, running)?;
        if let Some(previous) = previous {
            previous.vacated.cancel();
        }
        let seat = Self::new(peer, session, grant.reach.clone());
        *owner = Arc::downgrade(&seat);
        Ok((seat, grant))
    }

    fn new(peer: &Arc<Peer>, mut session: Hold, reach: Reach) -> Arc<Self> {
        if peer.role != Role::Program {
            session.watch();
        }
        let (vacated, has_paused) = Default::default();
        Arc::new(Self { session, reach, peer: Arc::clone(peer), vacated, has_paused })
    }

    pub(super) fn is_valid(&self) -> bool {
        !self.vacated.is_cancelled() && !self.session.is_closed()
    }

    /// Gives the seat up, and ends a pause that nobody might be left to end.
    pub(super) async fn leave(&self) {
        let is_owner = self.peer.role != Role::Guest;
        if self.is_valid() && (is_owner || self.has_paused.load(Ordering::Relaxed)) {
            // An error means that the session is closing, which ends a pause too.
            _ = self.session.pause(false).await;
        }
        self.vacated.cancel();
    }
}
