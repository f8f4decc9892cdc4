//! What all tabs draw from: the list of sessions, and a view of each that runs or is shown.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex},
};

use musher_protocol::{SessionId, SessionSummary, Status, lock};
use musher_view::View;
use tokio::sync::{Notify, watch};

use crate::reach::Reach;

pub(crate) struct Board {
    pub(crate) reach: Reach,
    pub(crate) state: Mutex<State>,
    /// Tells tabs to draw.
    pub(crate) changed: watch::Sender<()>,
    /// Tells followers to look at the store, and at whether they are shown.
    pub(crate) surveyed: watch::Sender<()>,
    hurry: Notify,
}

#[derive(Default)]
pub(crate) struct State {
    /// Newest first; `None` until it has been read.
    pub(crate) listed: Option<Vec<SessionSummary>>,
    /// Why the store cannot be read.
    pub(crate) problem: Option<String>,
    /// Each appears once it has caught up, or else with why it cannot.
    pub(crate) followed: BTreeMap<SessionId, Result<Followed, String>>,
    /// The session that each tab shows.
    tabs: HashMap<u64, Option<SessionId>>,
    last_tab: u64,
}

pub(crate) struct Followed {
    pub(crate) summary: SessionSummary,
    pub(crate) view: View,
}

/// A tab's presence. With none, nothing is followed and nothing is polled.
pub(crate) struct Tab {
    board: Arc<Board>,
    id: u64,
}

impl State {
    pub(crate) fn session(&self, id: SessionId) -> Option<&Followed> {
        self.followed.get(&id)?.as_ref().ok()
    }

    pub(crate) fn sessions(&self) -> impl Iterator<Item = &Followed> {
        self.followed.values().flatten()
    }

    pub(crate) fn has_tabs(&self) -> bool {
        !self.tabs.is_empty()
    }

    pub(crate) fn shown(&self) -> impl Iterator<Item = SessionId> {
        self.tabs.values().flatten().copied()
    }

    pub(crate) fn is_shown(&self, id: SessionId) -> bool {
        self.shown().any(|shown| shown == id)
    }

    /// Whether any clock on the page runs.
    pub(crate) fn is_busy(&self) -> bool {
        self.sessions().any(|it| it.summary.status == Status::Running)
    }
}

impl Board {
    pub(crate) fn new(reach: Reach) -> Self {
        let (state, changed, surveyed, hurry) = Default::default();
        Self { reach, state, changed, surveyed, hurry }
    }

    /// Changes the state, and has the tabs draw it.
    pub(crate) fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let outcome = change(&mut lock(&self.state));
        self.changed.send_replace(());
        outcome
    }

    /// Has the next survey made at once.
    pub(crate) fn hurry(&self) {
        self.hurry.notify_one();
    }

    pub(crate) async fn hurried(&self) {
        self.hurry.notified().await;
    }

    pub(crate) fn open_tab(self: &Arc<Self>) -> Tab {
        let mut state = lock(&self.state);
        state.last_tab += 1;
        let id = state.last_tab;
        state.tabs.insert(id, None);
        self.hurry();
        Tab { board: Arc::clone(self), id }
    }
}

impl Tab {
    pub(crate) fn show(&self, session: Option<SessionId>) {
        if lock(&self.board.state).tabs.insert(self.id, session) != Some(session) {
            self.board.hurry();
        }
    }
}

impl Drop for Tab {
    fn drop(&mut self) {
        lock(&self.board.state).tabs.remove(&self.id);
    }
}
