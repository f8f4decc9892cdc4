//! What a handler knows of whoever called it.

use std::sync::{Arc, Mutex};

use musher_protocol::{
    AgentId, Seq, SessionId, Snapshot,
    api::{Failure, Named, Reason},
    lock,
};
use tokio::sync::Notify;

use super::{
    authority::{Reach, Role},
    seat::{Peer, Seat},
};
use crate::{Session, Watch};

/// One request's connection and session. All authority comes from here, and none from params.
pub(super) struct Caller {
    pub(super) peer: Arc<Peer>,
    pub(super) session_id: Option<SessionId>,
    seat: Option<Arc<Seat>>,
    opened: Mutex<Option<Following>>,
    aside: Notify,
}

/// The events that a connection has yet to get, and its seat unless it only watches.
pub(super) struct Following {
    pub(super) seat: Option<Arc<Seat>>,
    pub(super) events: Watch,
}

impl Following {
    pub(super) async fn leave(self) {
        if let Some(seat) = self.seat {
            seat.leave().await;
        }
    }
}

impl Caller {
    pub(super) fn new(
        peer: &Arc<Peer>,
        session_id: Option<SessionId>,
        seat: Option<Arc<Seat>>,
    ) -> Self {
        let (opened, aside) = Default::default();
        Self { peer: Arc::clone(peer), session_id, seat, opened, aside }
    }

    /// The seat that `session.create` or `session.resume` gave this connection.
    pub(super) fn seat(&self) -> Result<&Seat, Failure> {
        let cause = "that session is not open on this connection; call session.resume first";
        let seat = self.seat.as_deref().filter(|seat| seat.is_valid());
        seat.ok_or_else(|| Reason::SessionNotOwned.because(cause))
    }

    /// The session, if the caller may control it.
    pub(super) fn session(&self) -> Result<Session, Failure> {
        self.access().map(|(session, _)| session)
    }

    /// The session and the sub-agent that `id` names, or `None` where the caller is to be answered
    /// as for an unknown child. The sub-agent may still be unknown to the session.
    pub(super) async fn child(
        &self,
        id: &Named<AgentId>,
    ) -> Result<Option<(Session, AgentId)>, Failure> {
        let agent = id.id().and_then(AgentId::as_subagent);
        let (Ok((session, reach)), Some(agent)) = (self.access(), agent) else { return Ok(None) };
        let lineage = || session.view(move |kernel| kernel.lineage(agent));
        let is_covered = reach.is_whole() || reach.covers(&lineage().await?);
        Ok(is_covered.then_some((session, agent)))
    }

    /// As [`Caller::child`], or the root if `id` is that or unset.
    pub(super) async fn agent(
        &self,
        id: Option<Named<AgentId>>,
    ) -> Result<Option<(Session, AgentId)>, Failure> {
        match id {
            None | Some(Named::Id(AgentId::ROOT)) => Ok(Some((self.session()?, AgentId::ROOT))),
            Some(id) => self.child(&id).await,
        }
    }

    /// The sub-agents within reach that have not ended, oldest first.
    pub(super) async fn live_children(&self) -> Result<Vec<Snapshot>, Failure> {
        let Ok((session, reach)) = self.access() else { return Ok(Vec::new()) };
        let (mut children, mut filter) = (session.live_subagents().await?, reach.into_filter());
        children.retain(|child| filter(child.subagent_id, child.parent_id));
        Ok(children)
    }

    /// Has the session's events after `after_seq` follow the reply.
    pub(super) fn follow(&self, seat: Arc<Seat>, after_seq: Seq) {
        let events = Watch::of(&seat.session, after_seq);
        *lock(&self.opened) = Some(Following { seat: Some(seat), events });
    }

    /// As [`Caller::follow`], with no seat.
    pub(super) fn watch(&self, events: Watch) {
        *lock(&self.opened) = Some(Following { seat: None, events });
    }

    pub(super) fn take_opened(&self) -> Option<Following> {
        lock(&self.opened).take()
    }

    /// Lets later requests and events go ahead, from the handler's next wait on.
    pub(super) fn step_aside(&self) {
        self.aside.notify_one();
    }

    pub(super) async fn stepped_aside(&self) {
        self.aside.notified().await;
    }

    /// A guest needs no seat, so that a single command does not count as somebody watching.
    fn access(&self) -> Result<(Session, Reach), Failure> {
        let Some(id) = self.session_id.filter(|_| self.peer.role == Role::Guest) else {
            return self.seat().map(|seat| (seat.session.clone(), seat.reach.clone()));
        };
        Ok((self.peer.runtime.join(id).ok_or(crate::Error::Closed)?.clone(), Reach::default()))
    }
}
