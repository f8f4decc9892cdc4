//! Shows a working session on standard error: a live tree on a terminal, else plain lines.

use std::{sync::Arc, time::Duration};

use futures_util::FutureExt;
use musher_protocol::{Event, EventBody, RequestId, Seq};
use musher_runtime::{Error, Session, Subscription};
use musher_tui::{Inline, Reply};
use rustix::fs::{FileType, fstat};
use tokio::time::{Instant, sleep_until};

use crate::{
    clock::now_s,
    log::Diverted,
    output::{
        self,
        Stream::{Stderr, Stdout},
    },
    signals::TerminalStops,
    terminal::{self, Keyboard},
};

/// Events that are taken in between two writes.
const MAX_BATCH_EVENTS: usize = 512;
const FRAME_PERIOD: Duration = Duration::from_millis(100);
/// Keys are read once a frame, so frames come faster while a reply is awaited.
const TYPING_PERIOD: Duration = Duration::from_millis(25);

pub(crate) enum Progress {
    /// With the keyboard, if anybody can type here.
    Live(Option<Keyboard>),
    Plain,
    /// Standard output has the events themselves.
    Silent,
}

impl Progress {
    /// Chooses what suits standard error.
    pub(crate) fn new(has_events_on_stdout: bool, is_debug: bool) -> Self {
        let is_terminal_free =
            terminal::can_draw(Stderr) && !terminal::is_in_background(Stderr.fd());
        match has_events_on_stdout {
            true if !is_debug => Self::Silent,
            false if is_terminal_free => Self::Live(Keyboard::open()),
            _ => Self::Plain,
        }
    }

    /// Whether the user can answer approvals and questions.
    pub(crate) fn is_attended(&self) -> bool {
        matches!(self, Self::Live(Some(_)))
    }

    /// Shows the session's work until it has closed, or if it `ends_when_idle`, until then. If
    /// the live tree's terminal is closed, the session is in the background from there on.
    pub(crate) async fn follow(self, session: Session, ends_when_idle: bool) {
        let mut follower = Follower {
            inline: Inline::new(terminal::has_color(Stderr)),
            events: session.subscribe(0),
            opened_after: session.opened_after(),
            log: Diverted::new(),
            keyboard: None,
            ends_when_idle,
            is_idle: false,
        };
        // Later warnings come as events.
        output::warn(&session.warnings()).await;
        match self {
            Self::Live(keyboard) => {
                follower.keyboard = keyboard;
                follower.show_live(&session).await;
                if terminal::has_hung_up(Stderr) {
                    session.run_in_background(follower.shown_until(), |_| {}).await;
                }
            }
            Self::Plain => {
                while follower.next().await {
                    if Stderr.write(follower.inline.take_plain()).await.is_err() {
                        return;
                    }
                }
                output::tell(follower.inline.totals(session.id(), now_s())).await;
            }
            Self::Silent => {}
        }
    }
}

struct Follower {
    inline: Inline,
    events: Subscription,
    /// Events up to this one are from before the session was resumed, and get no line.
    opened_after: Seq,
    log: Diverted,
    keyboard: Option<Keyboard>,
    ends_when_idle: bool,
    is_idle: bool,
}

impl Follower {
    fn is_caught_up(&self) -> bool {
        self.inline.view.last_seq() > self.opened_after
    }

    fn shown_until(&self) -> Seq {
        self.inline.view.last_seq().max(self.opened_after)
    }

    /// Takes in the next events or log lines; false after the last. Cancelling loses nothing.
    async fn next(&mut self) -> bool {
        if self.ends_when_idle && self.is_idle {
            return false;
        }
        tokio::select! {
            biased;
            text = self.log.lines() => self.inline.log(&text),
            batch = next_batch(&mut self.events) => {
                // A store that fails also fails the run, which then says so.
                let Ok(Some(batch)) = batch else {
                    self.inline.view.suspend();
                    return false;
                };
                for event in batch {
                    let is_news = self.is_caught_up() || event.seq > Some(self.opened_after);
                    self.is_idle |= is_news && matches!(event.body, EventBody::TreeIdle { .. });
                    self.inline.apply(&event, is_news);
                }
            }
        }
        true
    }

    async fn show_live(&mut self, session: &Session) {
        let mut stops = TerminalStops::listen();
        let mut next_frame = Instant::now() + FRAME_PERIOD;
        loop {
            tokio::select! {
                biased;
                () = stops.next() => {
                    self.step_aside(Inline::erase).await;
                    stops.stop_until_continued();
                }
                () = sleep_until(next_frame), if self.is_caught_up() => {
                    if terminal::has_hung_up(Stderr) {
                        return;
                    } else if terminal::is_in_background(Stderr.fd()) {
                        self.step_aside(Inline::erase).await;
                    } else {
                        self.take_keys(session).await;
                        self.draw().await;
                    }
                    let is_asking = self.inline.asked().is_some();
                    next_frame = Instant::now() + if is_asking { TYPING_PERIOD } else { FRAME_PERIOD };
                }
                has_more = self.next() => if !has_more { break },
            }
        }
        self.step_aside(|inline, columns| inline.finish(session.id(), columns, now_s())).await;
    }

    async fn draw(&mut self) {
        let before = self.inline.asked();
        let text = self.inline.draw(terminal::size(Stderr), now_s());
        if let Some(keyboard) = &mut self.keyboard {
            // A pipe may lead to a pager, whose terminal modes are best left alone.
            let is_piped =
                fstat(Stdout.fd()).is_ok_and(|it| FileType::from_raw_mode(it.st_mode).is_fifo());
            keyboard.capture(self.inline.asked().is_some() || !is_piped);
        }
        _ = Stderr.write(text).await;
        // Only now is the request on the screen: the write may have been held up, as by Ctrl-S.
        self.discard_keys_if_changed(before);
        if self.keyboard.is_some() {
            self.inline.listen();
        }
    }

    async fn take_keys(&mut self, session: &Session) {
        let (Some(request), Some(keyboard)) = (self.inline.asked(), &self.keyboard) else { return };
        // These fail only when the session is closing, and then the request is asked again later.
        match self.inline.take_keys(&keyboard.read()) {
            None => {}
            Some(Reply::Choice(choice)) => _ = session.approve(request, choice).await,
            Some(Reply::Denial(reason)) => _ = session.deny(request, reason).await,
            Some(Reply::Answer(text)) => _ = session.answer(request, text).await,
        }
    }

    /// Keys must answer neither a request that appeared after them nor, once their request has
    /// gone, reach the shell.
    fn discard_keys_if_changed(&self, before: Option<RequestId>) {
        self.keyboard.iter().filter(|_| self.inline.asked() != before).for_each(Keyboard::discard);
    }

    /// Replaces the frame with `last_text`, and leaves the terminal's modes as they were found.
    async fn step_aside(&mut self, last_text: impl FnOnce(&mut Inline, usize) -> String) {
        let before = self.inline.asked();
        _ = Stderr.write(last_text(&mut self.inline, terminal::size(Stderr).0)).await;
        self.discard_keys_if_changed(before);
        self.keyboard.iter_mut().for_each(|keyboard| keyboard.capture(false));
    }
}

impl Drop for Follower {
    /// Erases the frame even when a second signal leaves no time for the summary.
    fn drop(&mut self) {
        if let Some(keyboard) = &self.keyboard {
            keyboard.write_without_waiting(&self.inline.erase(terminal::size(Stderr).0));
        }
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
