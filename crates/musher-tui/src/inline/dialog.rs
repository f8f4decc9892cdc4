//! One approval or question in front of the user, and what they type in reply.
//!
//! Every reply ends with Enter and an approval's must be one of a few words, so that keys meant for
//! the shell or another window allow nothing.

use musher_protocol::{Choice, limits::MAX_STEER_BYTES};
use musher_view::{Need, Request, View};

use crate::{
    editor::Field,
    input::{Decoder, Input, Key},
    text::{Row, blank, block},
    theme::{ACCENT, BAD, DIM, PLAIN},
    view::card,
};

const NO_ANSWER: &str = "I would rather not say. Decide for yourself, and say what you assumed.";

/// What the user replied.
#[derive(Debug, PartialEq, Eq)]
pub enum Reply {
    /// To an approval.
    Choice(Choice),
    /// To an approval: no, for this reason.
    Denial(String),
    /// To a question.
    Answer(String),
}

#[derive(Default)]
pub(super) struct Dialog {
    /// Set once the request is on the screen and all earlier keys are discarded.
    pub(super) is_listening: bool,
    /// Whether the text was too tall for the window, and went to the scrollback instead.
    is_in_scrollback: bool,
    decoder: Decoder,
    typed: Field,
    is_misunderstood: bool,
}

impl Dialog {
    /// The rows for the frame. Nothing of the request is ever
    /// cut: what does not fit is added to `scrollback`, once.
    pub(super) fn draw(
        &mut self,
        view: &View,
        request: &Request,
        columns: usize,
        rows: usize,
        scrollback: &mut Vec<Row>,
    ) -> Vec<Row> {
        let count = view.requests.iter().filter(|it| it.is_for_person()).count();
        let title = card::title(view, request, (1, count), true, columns);
        let (heading, mut prompt) = (vec![Row::default(), title], self.prompt(request, columns));
        let mut body = Vec::new();
        if !self.is_in_scrollback {
            let grants = card::grants(request, columns);
            body = [card::body(request, columns), vec![Row::default()], grants].concat();
            // Besides these there are the heading, the root's row and the cursor's.
            if body.len() + prompt.len() + 4 > rows {
                self.is_in_scrollback = true;
                scrollback.extend(heading.iter().cloned().chain(body.drain(..)));
            }
        }
        if self.is_in_scrollback {
            body = block("It is shown in full above.", DIM, &[blank(1)], columns);
        }
        if !self.is_listening {
            prompt.fill(Row::default());
        }
        [heading, body, prompt].concat()
    }

    fn prompt(&self, request: &Request, columns: usize) -> Vec<Row> {
        let hint = match (&request.need, request.grants()) {
            (Need::Answer, _) => "Type your answer, then Enter. Ctrl-D declines.",
            (_, [_, ..]) => "[y] once  [s] session  [a] always  [n] deny, or n WHY; then Enter",
            (_, []) => "[y] once  [n] deny, or n WHY; then Enter",
        };
        let style = if self.is_misunderstood { BAD } else { ACCENT };
        let (before, after) = self.typed.text().split_at(self.typed.before_cursor().len());
        let mut typed = block(&format!("> {before}█{after}"), PLAIN, &[blank(1)], columns);
        typed.drain(..typed.len().saturating_sub(2));
        let hint = match (self.is_misunderstood, &request.need) {
            (true, Need::Approval { .. }) => format!("Still waiting. Type one letter: {hint}"),
            _ => hint.into(),
        };
        [block(&hint, style, &[blank(1)], columns), typed].concat()
    }

    pub(super) fn take_keys(&mut self, request: &Request, bytes: &[u8]) -> Option<Reply> {
        let refusal = match request.need {
            Need::Answer if !request.is_from_server => Reply::Answer(NO_ANSWER.into()),
            Need::Answer | Need::Approval { .. } => Reply::Choice(Choice::Deny),
        };
        let mut inputs =
            self.decoder.feed(bytes).into_iter().chain(self.decoder.decide()).peekable();
        while let Some(input) = inputs.next() {
            let is_full = self.typed.text().len() + char::MAX_LEN_UTF8 > MAX_STEER_BYTES;
            // Nobody types on within a frame of Enter: this is the middle of a pasted answer.
            let is_pasted = request.need == Need::Answer && inputs.peek().is_some();
            match input {
                Input::Key(Key::Enter | Key::NewLine) if !is_pasted => return self.submit(request),
                Input::Key(Key::Ctrl('d')) if self.typed.text().is_empty() => {
                    return Some(refusal);
                }
                Input::Key(Key::Char(_) | Key::Enter | Key::NewLine | Key::Tab) if is_full => {}
                Input::Key(Key::Enter) => self.typed.insert("\n"),
                Input::Key(Key::Tab) => self.typed.insert("\t"),
                Input::Key(key) => _ = self.typed.press(key),
                _ => {}
            }
        }
        None
    }

    fn submit(&mut self, request: &Request) -> Option<Reply> {
        let typed = self.typed.take().trim().to_owned();
        let reply = match (&request.need, typed.to_lowercase().as_str()) {
            (_, "") => None,
            (Need::Answer, _) => Some(Reply::Answer(typed)),
            (_, "y" | "yes" | "o" | "once") => Some(Reply::Choice(Choice::Once)),
            (_, "s" | "session") => Some(Reply::Choice(Choice::Session)),
            (_, "a" | "always") => Some(Reply::Choice(Choice::Always)),
            (_, "n" | "no" | "d" | "deny") => Some(Reply::Choice(Choice::Deny)),
            _ => (typed.split_once([' ', ',', ':']))
                .filter(|(word, _)| matches!(&*word.to_lowercase(), "n" | "no" | "deny"))
                .map(|(_, reason)| Reply::Denial(reason.trim().into())),
        };
        self.is_misunderstood = reply.is_none();
        reply
    }
}
