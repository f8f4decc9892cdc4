//! One tab's WebSocket: places and actions in, changed parts and outcomes out.

use std::{sync::Arc, time::Duration};

use futures_util::{SinkExt, StreamExt, stream::FuturesUnordered};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use musher_protocol::{AgentId, Seq, SessionId, limits::MAX_PROMPT_BYTES, lock};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{
    task::JoinSet,
    time::{Instant, sleep_until, timeout},
};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{
        Message,
        protocol::{Role, WebSocketConfig},
    },
};

use crate::{
    actions::{self, Outcome},
    board::Board,
    draw::{self, Diff},
    ledger::Ledger,
    parts::Parts,
    place::Place,
};

/// The least time between two frames.
const FRAME_GAP: Duration = Duration::from_millis(30);
/// The most, while a session works and while none does. The page takes silence for a lost connection.
const BUSY_BEAT: Duration = Duration::from_secs(1);
const IDLE_BEAT: Duration = Duration::from_secs(5);
/// How long a tab has to take a message.
const SEND_LIMIT: Duration = Duration::from_secs(30);
const MAX_MESSAGE_BYTES: usize = 2 * MAX_PROMPT_BYTES;
/// A tab's actions that have no outcome yet. Further messages wait in the socket.
const MAX_PENDING: usize = 64;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Said {
    Show(Place),
    /// The action is parsed later, so that its fault can be told under its id.
    Act {
        id: Arc<str>,
        action: Value,
    },
}

/// Whose diff, after which task, and whether that has ended.
type DiffKey = (SessionId, AgentId, Seq, bool);

/// What one tab shows.
struct Showing {
    board: Arc<Board>,
    /// Nothing is drawn until the tab has said it.
    place: Option<Place>,
    parts: Parts,
    diff_key: Option<DiffKey>,
    diff: Option<Diff>,
    reading: JoinSet<Diff>,
}

pub(crate) async fn converse(board: Arc<Board>, ledger: Arc<Ledger>, upgrade: OnUpgrade) {
    let Ok(socket) = upgrade.await.map(TokioIo::new) else { return };
    let limit = Some(MAX_MESSAGE_BYTES);
    let config = WebSocketConfig::default().max_frame_size(limit).max_message_size(limit);
    let mut socket = WebSocketStream::from_raw_socket(socket, Role::Server, Some(config)).await;
    let (tab, mut changed) = (board.open_tab(), board.changed.subscribe());
    let (place, parts, diff_key, diff, reading) = Default::default();
    let mut showing = Showing { board: Arc::clone(&board), place, parts, diff_key, diff, reading };
    let mut pending = FuturesUnordered::new();
    let (mut earliest, mut latest, mut is_stale) = (Instant::now(), Instant::now(), false);
    loop {
        let message = tokio::select! {
            message = socket.next(), if pending.len() < MAX_PENDING => match message {
                Some(Ok(Message::Text(text))) => match serde_json::from_str(&text) {
                    Ok(Said::Show(place)) => {
                        tab.show(place.session());
                        (showing.place, is_stale) = (Some(place), true);
                        continue;
                    }
                    Ok(Said::Act { id, action }) => {
                        let outcome = ledger.once(&id, actions::carry_out(Arc::clone(&board), action));
                        pending.push(async move { report(Some(&id), outcome.await) });
                        continue;
                    }
                    Err(error) => report(None, Err(format!("That cannot be read: {error}"))),
                },
                Some(Ok(_)) => continue,
                Some(Err(_)) | None => return,
            },
            Some(outcome) = pending.next() => outcome,
            Some(diff) = showing.reading.join_next() => {
                (showing.diff, is_stale) = (diff.ok(), true);
                continue;
            }
            _ = changed.changed(), if !is_stale => {
                is_stale = true;
                continue;
            }
            () = sleep_until(if is_stale { earliest } else { latest }) => {
                changed.mark_unchanged();
                let (began, frame) = (Instant::now(), showing.frame());
                // Drawing leaves at least half of the time for taking events.
                earliest = Instant::now() + FRAME_GAP.max(began.elapsed());
                latest = began + if lock(&board.state).is_busy() { BUSY_BEAT } else { IDLE_BEAT };
                is_stale = false;
                frame
            }
        };
        let sending = socket.send(Message::text(message.to_string()));
        if !matches!(timeout(SEND_LIMIT, sending).await, Ok(Ok(()))) {
            return;
        }
    }
}

fn report(id: Option<&str>, outcome: Outcome) -> Value {
    match outcome {
        Ok(done) => {
            json!({ "outcome": { "id": id, "ok": true, "text": done.text, "go": done.go } })
        }
        Err(cause) => json!({ "outcome": { "id": id, "ok": false, "text": cause } }),
    }
}

impl Showing {
    fn frame(&mut self) -> Value {
        let Some(place) = &self.place else { return json!({ "parts": {} }) };
        let state = lock(&self.board.state);
        let key = place.session().and_then(|id| {
            let agent = draw::reviewed(&state.session(id)?.view, place)?;
            Some((id, agent.id, agent.task.seq, agent.is_live()))
        });
        if key != self.diff_key {
            (self.diff_key, self.diff, self.reading) = (key, None, JoinSet::new());
            if let Some((id, agent, _, false)) = key {
                let board = Arc::clone(&self.board);
                self.reading.spawn(async move { Diff::new(board.reach.diff(id, agent).await) });
            }
        }
        draw::app(&self.parts, &state, place, self.diff.as_ref(), &self.board.reach.cwd);
        json!({ "parts": self.parts.finish() })
    }
}
