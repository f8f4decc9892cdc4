//! All of a person's sessions, with those that need them first.

use std::path::PathBuf;

use musher_protocol::{Activity, SessionId, SessionSummary, Status, Usage, api::LiveSession};

use crate::units::{self, counted};

/// Suspended sessions that go before the running ones. Older ones have most likely been given up.
const MAX_URGENT_SUSPENDED: usize = 5;

/// One session in the list of all.
#[derive(Debug, Clone, PartialEq)]
pub struct Listed {
    /// The session.
    pub id: SessionId,
    /// What it is doing.
    pub standing: Standing,
    /// Its title, or else its id.
    pub title: String,
    /// The root's working directory.
    pub cwd: PathBuf,
    /// What it asks of the person, or who is at work.
    pub detail: String,
    /// Since when it has waited for the person, or else when it began if it is not live.
    pub since: Option<f64>,
    /// The whole session's spend, if it is live.
    pub usage: Option<Usage>,
}

/// What a [`Listed`] session is doing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    /// A process has it open.
    Live(Activity),
    /// None has, or none that answers.
    Stored(Status),
}

impl Standing {
    /// Such as `needs you`.
    pub fn name(self) -> String {
        match self {
            Self::Live(Activity::Waiting) => "needs you".into(),
            Self::Live(Activity::Running) => "running".into(),
            Self::Live(Activity::Idle) => "idle".into(),
            Self::Stored(status) => units::status(status),
        }
    }
}

/// Sessions that wait for an answer, the longest wait first; those that were lately suspended or cut
/// off; the other live ones; and the rest of `stored`, which keeps its order and may have repeats.
pub fn roster(mut live: Vec<LiveSession>, stored: Vec<SessionSummary>) -> Vec<Listed> {
    live.sort_by_key(LiveSession::urgency);
    let mut place = live.partition_point(|session| session.status == Activity::Waiting);
    let last_place = place + MAX_URGENT_SUSPENDED;
    let mut listed = Vec::from_iter(live.into_iter().map(of_live));
    for session in stored {
        if session.status == Status::Queued || listed.iter().any(|it| it.id == session.id) {
            continue;
        }
        if session.status == Status::Suspended && place < last_place {
            listed.insert(place, of_stored(session));
            place += 1;
        } else {
            listed.push(of_stored(session));
        }
    }
    listed
}

fn of_live(session: LiveSession) -> Listed {
    let detail = match (session.status, session.asks) {
        (_, Some(asks)) if asks.count > 1 => {
            (format!("{}, and {} more", asks.text, asks.count - 1), Some(asks.since))
        }
        (_, Some(asks)) => (asks.text, Some(asks.since)),
        (Activity::Idle, None) => (String::new(), None),
        _ => (format!("{} at work", counted(session.subagents.len() as u64 + 1, "agent")), None),
    };
    Listed {
        id: session.session_id,
        standing: Standing::Live(session.status),
        title: title_or_id(session.title, session.session_id),
        cwd: session.cwd,
        detail: detail.0,
        since: detail.1,
        usage: Some(session.usage),
    }
}

fn of_stored(SessionSummary { id, title, status, started_at, cwd }: SessionSummary) -> Listed {
    let (standing, title) = (Standing::Stored(status), title_or_id(title, id));
    Listed { id, standing, title, cwd, detail: String::new(), since: Some(started_at), usage: None }
}

fn title_or_id(title: String, id: SessionId) -> String {
    if title.is_empty() { id.to_string() } else { title }
}
