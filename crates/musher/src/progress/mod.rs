//! What standard error shows while a session works: a live tree on a terminal, else plain lines.
//!
//! [`state`] holds the view of the events. [`notes`], [`tree`], [`frame`] and [`dialog`] turn that
//! into lines with no I/O, and [`live`] puts them on the terminal.

mod dialog;
mod frame;
mod live;
mod notes;
mod state;
#[cfg(test)]
mod tests;
mod tree;

use std::sync::Arc;

use futures_util::FutureExt;
use musher_protocol::{Event, EventBody, Seq};
use musher_runtime::{Error, Session, Subscription};

pub(crate) use self::tree::style;
use self::{live::Live, notes::Note, state::State};
use crate::{clock::now_s, log::Diverted, output, output::Stream, terminal, terminal::Line};
/// Events that are taken in between two writes.
const MAX_BATCH_EVENTS: usize = 512;

pub(crate) struct Progress {
    manner: Manner,
}

enum Manner {
    Live(Box<Live>),
    Plain,
    /// Standard output has the events themselves.
    Silent,
}

impl Progress {
    /// Chooses what suits standard error.
    pub(crate) fn new(has_events_on_stdout: bool, is_debug: bool) -> Self {
        let is_terminal_free = terminal::can_draw(Stream::Stderr) && !terminal::is_in_background();
        let manner = match has_events_on_stdout {
            true if is_debug => Manner::Plain,
            true => Manner::Silent,
            false if is_terminal_free => Manner::Live(Box::new(Live::new())),
            false => Manner::Plain,
        };
        Self { manner }
    }

    /// Whether a person can answer approvals and questions.
    pub(crate) fn is_attended(&self) -> bool {
        matches!(&self.manner, Manner::Live(live) if live.is_attended())
    }

    /// Shows the session's work until it has closed.
    pub(crate) async fn follow(self, session: Session) {
        // Those that come from here on are events.
        let (follower, warnings) = (Follower::new(&session), session.warnings());
        output::warn(&warnings).await;
        match self.manner {
            Manner::Live(live) => live.follow(follower, &session).await,
            Manner::Plain => follow_plainly(follower, &session).await,
            Manner::Silent => {}
        }
    }
}

async fn follow_plainly(mut follower: Follower, session: &Session) {
    while let Some(news) = follower.next().await {
        let lines: Vec<_> = news.iter().flat_map(Note::plain).collect();
        if Stream::Stderr.write(Line::render_all(&lines, false)).await.is_err() {
            return;
        }
    }
    output::tell(frame::totals(&follower.state.view, session.id(), now_s())).await;
}

/// Keeps a [`State`] up to date. What happened before this opening is taken in without comment.
struct Follower {
    state: State,
    events: Subscription,
    opened_after: Seq,
    is_introduced: bool,
    log: Diverted,
}

impl Follower {
    fn new(session: &Session) -> Self {
        let (events, opened_after) = (session.subscribe(0), session.opened_after());
        Self {
            state: State::default(),
            events,
            opened_after,
            is_introduced: false,
            log: Diverted::new(),
        }
    }

    fn is_caught_up(&self) -> bool {
        self.state.view.last_seq() > self.opened_after
    }

    /// What there is to say of the next events, or `None` after the last. Cancelling loses nothing.
    async fn next(&mut self) -> Option<Vec<Note>> {
        let batch = tokio::select! {
            biased;
            text = self.log.lines() => return Some(text.lines().map(|it| Note::aside(it.into())).collect()),
            batch = next_batch(&mut self.events) => batch,
        };
        // A store that fails also fails the run, which then says so.
        let Ok(Some(batch)) = batch else {
            self.state.view.suspend();
            return None;
        };
        let mut news = Vec::new();
        for event in batch {
            if self.is_caught_up() || event.seq > Some(self.opened_after) {
                self.comment(&event, &mut news);
            }
            self.state.apply(&event);
        }
        Some(news)
    }

    fn comment(&mut self, event: &Event, news: &mut Vec<Note>) {
        let is_setting_up = matches!(
            event.body,
            EventBody::ProfileStored { .. }
                | EventBody::SessionCreated { .. }
                | EventBody::SessionConfigured { .. }
                | EventBody::SessionMoved { .. }
                | EventBody::SessionRestricted { .. }
                | EventBody::SessionReopened {}
        );
        if !is_setting_up && !std::mem::replace(&mut self.is_introduced, true) {
            let (model, mode) = (self.state.view.chosen_model(), self.state.view.mode);
            news.push(Note::aside(format!("session {} · {model} · {mode}", event.session_id)));
        }
        news.extend(notes::describe(&self.state, event));
    }
}

/// Waits for an event, and gives it with those that are ready after it; `None` after the last.
pub(crate) async fn next_batch(
    events: &mut Subscription,
) -> Result<Option<Vec<Arc<Event>>>, Error> {
    let Some(first) = events.next().await? else { return Ok(None) };
    let mut batch = vec![first];
    // An end or an error that is met here is met again by the next call.
    while batch.len() < MAX_BATCH_EVENTS
        && let Some(Ok(Some(event))) = events.next().now_or_never()
    {
        batch.push(event);
    }
    Ok(Some(batch))
}
