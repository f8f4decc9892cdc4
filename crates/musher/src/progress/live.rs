//! The live view on a terminal: takes in events as they come, and draws at its own pace.

use std::time::Duration;

use musher_runtime::Session;
use rustix::fs::{FileType, fstat};
use tokio::time::{Instant, sleep_until};

use super::{
    Follower,
    dialog::{Dialog, Reply},
    frame,
    state::{State, requests},
};
use crate::{
    clock::now_s,
    output::Stream,
    signals::TerminalStops,
    terminal::{self, Keyboard, Line, Region, Size, Style},
};

const FRAME_PERIOD: Duration = Duration::from_millis(100);
/// Keys are read once a frame, so frames come faster while a reply is awaited.
const TYPING_PERIOD: Duration = Duration::from_millis(25);

pub(super) struct Live {
    region: Region,
    /// `None` if nobody can type here.
    keyboard: Option<Keyboard>,
    /// Standard output may lead to a pager, whose terminal modes are best left alone.
    is_terminal_shared: bool,
    dialog: Option<Dialog>,
    /// Lines that go above the next frame, and stay.
    scrollback: Vec<Line>,
}

impl Live {
    pub(super) fn new() -> Self {
        let stdout = fstat(Stream::Stdout.fd()).map(|it| FileType::from_raw_mode(it.st_mode));
        Self {
            region: Region::new(terminal::has_color(Stream::Stderr)),
            keyboard: Keyboard::open(),
            is_terminal_shared: stdout == Ok(FileType::Fifo),
            dialog: None,
            scrollback: Vec::new(),
        }
    }

    pub(super) fn is_attended(&self) -> bool {
        self.keyboard.is_some()
    }

    pub(super) async fn follow(mut self, mut follower: Follower, session: &Session) {
        let mut stops = TerminalStops::listen();
        let mut next_frame = Instant::now() + FRAME_PERIOD;
        loop {
            tokio::select! {
                biased;
                () = stops.next() => {
                    self.step_aside().await;
                    stops.stop_until_continued();
                }
                () = sleep_until(next_frame), if follower.is_caught_up() => {
                    self.take_keys(session).await;
                    self.draw(&follower.state).await;
                    let period = if self.dialog.is_some() { TYPING_PERIOD } else { FRAME_PERIOD };
                    next_frame = Instant::now() + period;
                }
                news = follower.next() => {
                    let Some(news) = news else { break };
                    let columns = Size::of(Stream::Stderr).columns;
                    self.scrollback.extend(news.iter().flat_map(|it| it.styled(columns)));
                }
            }
        }
        let window = Size::of(Stream::Stderr);
        self.scrollback.push(Line::default());
        self.scrollback.extend(frame::summary(&follower.state.view, session.id(), window, now_s()));
        self.scrollback.push(Line::default());
        self.step_aside().await;
    }

    async fn draw(&mut self, state: &State) {
        if terminal::is_in_background() {
            return self.step_aside().await;
        }
        let oldest = requests(&state.view).next();
        if self.dialog.as_ref().map(|it| it.request.id) != oldest.map(|it| it.id) {
            self.close_dialog();
        }
        self.dialog = self.dialog.take().or_else(|| oldest.cloned().map(Dialog::new));
        match &mut self.keyboard {
            Some(keyboard) if oldest.is_none() && self.is_terminal_shared => keyboard.release(),
            Some(keyboard) => keyboard.capture(),
            None => {}
        }

        let window = Size::of(Stream::Stderr);
        let dialog =
            self.dialog.as_mut().map(|it| it.draw(&state.view, window, &mut self.scrollback));
        let frame = frame::live(state, dialog.unwrap_or_default(), window, now_s());
        let text = self.region.update(&std::mem::take(&mut self.scrollback), frame);
        _ = Stream::Stderr.write(text).await;

        // Only now is the request on the screen: the write may have been held up, as by Ctrl-S.
        if let (Some(dialog), Some(keyboard)) = (&mut self.dialog, &self.keyboard)
            && !dialog.is_listening
        {
            keyboard.discard();
            dialog.is_listening = true;
        }
    }

    async fn take_keys(&mut self, session: &Session) {
        let (Some(dialog), Some(keyboard)) = (&mut self.dialog, &self.keyboard) else { return };
        if terminal::is_in_background() {
            return;
        }
        let request = dialog.request.id;
        // These fail only when the session is closing, and then the request is asked again later.
        match dialog.take_keys(&keyboard.read()) {
            None => {}
            Some(Reply::Choice(choice)) => _ = session.approve(request, choice).await,
            Some(Reply::Answer(text)) => {
                let columns = Size::of(Stream::Stderr).columns;
                self.scrollback.extend(Line::wrap(Style::Dim, &format!("  > {text}"), columns));
                _ = session.answer(request, text).await;
            }
        }
    }

    /// Keys meant for a request that has gone must reach neither the next one nor the shell.
    fn close_dialog(&mut self) {
        if let (Some(_), Some(keyboard)) = (self.dialog.take(), &self.keyboard)
            && !terminal::is_in_background()
        {
            keyboard.discard();
        }
    }

    /// Leaves the terminal as it was found, but for the scrollback.
    async fn step_aside(&mut self) {
        self.close_dialog();
        let text = self.region.update(&std::mem::take(&mut self.scrollback), Vec::new());
        _ = Stream::Stderr.write(text).await;
        if let Some(keyboard) = &mut self.keyboard {
            keyboard.release();
        }
    }
}

impl Drop for Live {
    /// Erases the frame even when a second signal leaves no time for the summary.
    fn drop(&mut self) {
        if let Some(keyboard) = &self.keyboard {
            keyboard.write_last_words(&self.region.update(&[], Vec::new()));
        }
    }
}
