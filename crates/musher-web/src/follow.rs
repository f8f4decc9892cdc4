//! Keeps one session's view up to date.
//!
//! A session that a tab shows is attached to while it works, as by `musher attach`. Any other is
//! read from the store, which it cannot notice: its process exits and its approvals time out as
//! they would with no page open. Both give the same events, and `seq` says where to go on.

use std::{collections::HashSet, sync::Arc};

use musher_protocol::{
    EventBody, SessionId, Status,
    api::{Incoming, NoticeBody},
    lock,
};
use musher_runtime::Error;
use musher_view::{Keep, View};

use crate::board::{Board, Followed, State};

/// Events read from the store at once. The tabs are served in between.
const PAGE_EVENTS: usize = 512;

pub(crate) async fn follow(board: Arc<Board>, id: SessionId) {
    let mut surveyed = board.surveyed.subscribe();
    loop {
        surveyed.mark_unchanged();
        match catch_up(&board, id).await {
            Ok(Status::Running) if lock(&board.state).is_shown(id) => attend(&board, id).await,
            Ok(_) => {}
            Err(error) => _ = board.change(|it| it.followed.insert(id, Err(error.to_string()))),
        }
        _ = surveyed.changed().await;
    }
}

fn followed(state: &mut State, id: SessionId) -> Option<&mut Followed> {
    state.followed.get_mut(&id)?.as_mut().ok()
}

/// Reads what the store has, and gives the session's status.
async fn catch_up(board: &Board, id: SessionId) -> Result<Status, Error> {
    let runtime = &board.reach.runtime;
    let known = lock(&board.state).session(id).map(|it| (it.view.last_seq(), it.summary.clone()));
    // No tab sees a view until it has caught up for the first time.
    let mut first = known.is_none().then(|| View::new(Keep::Everything));
    let (mut seq, mut has_news) = (known.as_ref().map_or(0, |(seq, _)| *seq), false);
    loop {
        let events = runtime.events(id, seq, PAGE_EVENTS).await?;
        let Some(last) = events.last().and_then(|event| event.seq) else { break };
        let apply = |view: &mut View| events.iter().for_each(|event| view.apply(event));
        match &mut first {
            Some(view) => apply(view),
            None => _ = board.change(|state| followed(state, id).map(|it| apply(&mut it.view))),
        }
        (seq, has_news) = (last, true);
        if events.len() < PAGE_EVENTS {
            break;
        }
    }
    // After the events, or a session that was resumed meanwhile would be left as suspended.
    let summary = runtime.summary(id).await?;
    let status = summary.status;
    if has_news || known.is_none_or(|(_, known)| known != summary) {
        board.change(|state| {
            if let Some(view) = first {
                state.followed.insert(id, Ok(Followed { summary: summary.clone(), view }));
            }
            let Some(it) = followed(state, id) else { return };
            it.summary = summary;
            if status == Status::Suspended {
                it.view.suspend();
            }
        });
    }
    Ok(status)
}

/// Takes events from the session's process until its work ends or no tab shows it.
async fn attend(board: &Board, id: SessionId) {
    let Some(seq) = lock(&board.state).session(id).map(|it| it.view.last_seq()) else { return };
    let Ok(Some((mut client, joined))) = board.reach.attach(id, seq).await else { return };
    if !joined.running {
        return;
    }
    // A reply that began earlier would have a gap, so it shows once it is stored.
    let mut heard_from_start = HashSet::new();
    let mut surveyed = board.surveyed.subscribe();
    loop {
        let incoming = tokio::select! {
            incoming = client.next() => incoming,
            _ = surveyed.changed() => match lock(&board.state).is_shown(id) {
                true => continue,
                false => return,
            },
        };
        let event = match incoming {
            Some(Incoming::Event(event)) => event,
            Some(Incoming::Notice(notice)) => match notice.body {
                NoticeBody::Released { .. } => break,
                NoticeBody::Warning { text } => {
                    board.change(|state| followed(state, id).map(|it| it.view.warn(text)));
                    continue;
                }
                NoticeBody::Ready { .. } => continue,
            },
            Some(Incoming::Reply(..)) => continue,
            None => break,
        };
        match event.body {
            EventBody::RequestStart { .. } if event.seq > Some(joined.last_seq) => {
                heard_from_start.insert(event.agent_id);
            }
            EventBody::MessageDelta { .. }
            | EventBody::SubagentDelta { .. }
            | EventBody::ReasoningDelta { .. }
                if !heard_from_start.contains(&event.agent_id) =>
            {
                continue;
            }
            _ => {}
        }
        board.change(|state| followed(state, id).map(|it| it.view.apply(&event)));
        if matches!(event.body, EventBody::TreeIdle { .. }) {
            break;
        }
    }
    board.hurry();
}
