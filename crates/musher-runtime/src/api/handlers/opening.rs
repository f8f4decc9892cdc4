//! Finding, opening and closing sessions.

use musher_protocol::{Activity, AgentId, MessageView, api::*};

use crate::{
    Error, NewSession, Reopening, Session,
    api::{authority::Role, caller::Caller, seat::Seat},
    attention::wish,
};

impl Handle<SessionCreate> for Caller {
    async fn handle(&self, params: SessionCreate) -> Result<Created, Failure> {
        let (SessionCreate { cwd, agent, model, title }, peer) = (params, &self.peer);
        if peer.role == Role::Guest {
            return Err(not_for_guests());
        }
        let cwd = peer.cwd.join(cwd.unwrap_or_default());
        let new = NewSession { cwd, agent, model, title, is_attended: true, ..Default::default() };
        let session = peer.runtime.create(new).await?;
        let session_id = session.id();
        let owner_key = peer.runtime.creators_key(session_id).reveal().to_owned();
        self.follow(Seat::of_owner(peer, session, Some(&owner_key), &[])?.0, 0);
        Ok(Created { session_id, owner_key })
    }
}

impl Handle<SessionResume> for Caller {
    async fn handle(&self, params: SessionResume) -> Result<Resumed, Failure> {
        let (SessionResume { owner_key, after_seq, cwd }, peer) = (params, &self.peer);
        let session_id = self.session_id.ok_or_else(not_found)?;
        let hold = match peer.runtime.join(session_id) {
            Some(hold) => hold,
            None if peer.role == Role::Guest => return Err(not_for_guests()),
            None => {
                if let Some(cwd) = cwd {
                    peer.runtime.move_if_lost(session_id, &peer.cwd.join(cwd)).await?;
                }
                let reopening = Reopening { is_attended: true, ..Reopening::default() };
                peer.runtime.open(session_id, reopening).await?
            }
        };
        let session = hold.clone();
        let (overview, children) = tokio::try_join!(session.overview(), session.live_subagents())?;
        let (seat, last_seq, new_key) = if peer.role == Role::Guest {
            (Seat::of_guest(peer, hold), overview.last_seq, None)
        } else {
            let running = Vec::from_iter(children.iter().map(|child| child.subagent_id));
            let (seat, grant) = Seat::of_owner(peer, hold, owner_key.as_deref(), &running)?;
            // Whoever takes a session from the store gets the events of that opening too.
            let last_seq = if grant.is_first { session.opened_after() } else { overview.last_seq };
            (seat, last_seq, grant.new_key)
        };
        self.follow(seat, after_seq.map_or(last_seq, |seq| seq.min(last_seq)));
        let messages = match after_seq {
            Some(_) => Vec::new(),
            None => MessageView::of(&session.history_until(AgentId::ROOT, last_seq).await?),
        };
        let open = session.open_requests().into_iter().map(|(_, request)| request);
        let requests = open.filter(|request| request.seq <= Some(last_seq)).collect();
        let running = overview.activity != Activity::Idle;
        let owner_key = new_key.map(|key| key.reveal().to_owned());
        Ok(Resumed { session_id, messages, running, last_seq, requests, owner_key })
    }
}

impl Handle<SessionWatch> for Caller {
    async fn handle(&self, params: SessionWatch) -> Result<Watched, Failure> {
        let session_id = self.session_id.ok_or_else(not_found)?;
        if self.seat().is_ok() {
            let cause = "that session is open on this connection, which gets its events already";
            return Err(Reason::InvalidParams.because(cause));
        }
        let watch = self.peer.runtime.watch(session_id, params.after_seq.unwrap_or(0));
        let (last_seq, events) = watch.await?;
        self.watch(events);
        Ok(Watched { session_id, last_seq })
    }
}

impl Handle<SessionClose> for Caller {
    async fn handle(&self, _: SessionClose) -> Result<Closed, Failure> {
        if self.peer.role == Role::Guest {
            self.seat()?.leave().await;
        } else {
            self.session()?.stop_tree().await?;
            // The session may have moved to another owner while the tree was ending.
            self.session()?.close().await?;
        }
        Ok(Closed { closed: true })
    }
}

impl Handle<SessionLive> for Caller {
    async fn handle(&self, _: SessionLive) -> Result<LiveSessions, Failure> {
        let mut sessions = Vec::new();
        for session in self.all_sessions()? {
            // One that has closed meanwhile is not live.
            sessions.extend(describe(&session).await);
        }
        sessions.sort_by_key(LiveSession::urgency);
        Ok(LiveSessions { sessions })
    }
}

impl Handle<AgentFind> for Caller {
    async fn handle(&self, AgentFind { prefix }: AgentFind) -> Result<Matches, Failure> {
        let mut agents = Vec::new();
        for session in self.all_sessions()? {
            let Ok(subagents) = session.view(|kernel| kernel.subagents()).await else { continue };
            let ids = subagents.iter().map(|child| Some(child.subagent_id)).chain([None]);
            let targets = ids.map(|subagent_id| Target { session_id: session.id(), subagent_id });
            agents.extend(targets.filter(|target| target.starts_with(&prefix)));
        }
        Ok(Matches { agents })
    }
}

impl Caller {
    fn all_sessions(&self) -> Result<Vec<Session>, Failure> {
        if self.peer.role == Role::Program {
            return Err(
                Reason::Forbidden.because("only the control socket shows all open sessions")
            );
        }
        Ok(self.peer.runtime.table.sessions())
    }
}

async fn describe(session: &Session) -> Result<LiveSession, Error> {
    let (overview, subagents) = tokio::try_join!(session.overview(), session.live_subagents())?;
    let requests = session.open_requests();
    let asks = requests.first().and_then(|(_, oldest)| {
        Some(Asks { count: requests.len(), text: wish(&oldest.body)?, since: oldest.at? })
    });
    Ok(LiveSession {
        session_id: session.id(),
        status: overview.activity,
        cwd: overview.cwd,
        pid: std::process::id(),
        agent: overview.agent,
        model: overview.next_model,
        usage: overview.usage,
        waiting_on: overview.waiting_on,
        subagents,
        title: session.title().await,
        asks,
    })
}

fn not_found() -> Failure {
    Reason::SessionNotFound.because("no stored session has that id; see session.list")
}

fn not_for_guests() -> Failure {
    let cause = "only the sessions that this process has open can be used here";
    Reason::Forbidden.because(format!("{cause}; run `musher` for others"))
}
