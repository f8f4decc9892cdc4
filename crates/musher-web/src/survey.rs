//! Finds out from the store which sessions there are, and which of them run.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use musher_host::task::Task;
use musher_protocol::{SessionId, lock};
use tokio::time::{Instant, timeout};

use crate::{board::Board, follow::follow};

/// How often the store is asked what runs, and for its news, while a tab is connected.
const SURVEY_EVERY: Duration = Duration::from_millis(500);
/// How often the whole list is read while the same sessions run.
const LIST_EVERY: Duration = Duration::from_secs(5);
const MAX_LISTED: usize = 10_000;

/// Keeps the list fresh, and a follower on each session that runs or is shown. It never ends.
pub(crate) async fn survey(board: &Arc<Board>) {
    let (mut followers, mut list_due) = (HashMap::<SessionId, Task<()>>::new(), Instant::now());
    let mut ran = HashSet::new();
    loop {
        if !lock(&board.state).has_tabs() {
            followers.clear();
            board.change(|state| (state.listed, state.followed) = Default::default());
            board.hurried().await;
            list_due = Instant::now();
        }
        let running = board.reach.runtime.running().await.unwrap_or_default();
        let running = HashSet::from_iter(running.iter().map(|it| it.id));
        if running != ran || Instant::now() >= list_due {
            let listed = board.reach.runtime.list(MAX_LISTED).await;
            board.change(|state| match listed {
                Ok(listed) => (state.listed, state.problem) = (Some(listed), None),
                Err(error) => state.problem = Some(error.to_string()),
            });
            (ran, list_due) = (running, Instant::now() + LIST_EVERY);
        }
        let mut wanted = ran.clone();
        wanted.extend(lock(&board.state).shown());
        for (id, _) in followers.extract_if(|id, _| !wanted.contains(id)) {
            board.change(|state| state.followed.remove(&id));
        }
        for id in wanted {
            followers.entry(id).or_insert_with(|| Task::spawn(follow(Arc::clone(board), id)));
        }
        board.surveyed.send_replace(());
        _ = timeout(SURVEY_EVERY, board.hurried()).await;
    }
}
