//! One approval or question in front of the person, and what they type in reply.
//!
//! Every reply ends with Enter and an approval's must be one of a few words, so that keys meant for
//! the shell or another window allow nothing.

use musher_protocol::{Choice, Details, DiffLine, FileDiff, LineKind, limits::MAX_STEER_BYTES};
use musher_view::{Need, Request, View};

use super::state::requests;
use crate::terminal::{Line, Size, Style};

const BAR: &str = "┃ ";
const BAR_COLUMNS: usize = 2;
const NO_ANSWER: &str = "I would rather not say. Decide for yourself, and say what you assumed.";

const CTRL_D: u8 = 0x04;
const CTRL_U: u8 = 0x15;
const CTRL_W: u8 = 0x17;
const BACKSPACE: u8 = 0x08;
const DELETE: u8 = 0x7f;
const ESCAPE: u8 = 0x1b;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Reply {
    Choice(Choice),
    Answer(String),
}

pub(super) struct Dialog {
    pub(super) request: Request,
    /// Set once the request is on the screen and all earlier keys are discarded.
    pub(super) is_listening: bool,
    /// Whether the text was too tall for the window, and went to the scrollback instead.
    is_in_scrollback: bool,
    /// Bytes, since a read may end inside a character.
    typed: Vec<u8>,
    is_misunderstood: bool,
}

impl Dialog {
    pub(super) fn new(request: Request) -> Self {
        Self {
            request,
            is_listening: false,
            is_in_scrollback: false,
            typed: Vec::new(),
            is_misunderstood: false,
        }
    }

    /// Gives the lines for the frame. Nothing of the request is ever cut: what does not fit is
    /// added to `scrollback`, once.
    pub(super) fn draw(
        &mut self,
        view: &View,
        window: Size,
        scrollback: &mut Vec<Line>,
    ) -> Vec<Line> {
        let columns = window.columns.saturating_sub(BAR_COLUMNS);
        let bar = |line: Line| Line::new(Style::Yellow, BAR).join(line).cut(window.columns);
        let (heading, prompt) = (self.heading(view), self.prompt(columns));
        let mut body = if self.is_in_scrollback { Vec::new() } else { self.body(columns) };
        // Besides these there are the heading, a blank line, the root's line and the cursor's.
        if !self.is_in_scrollback && body.len() + prompt.len() + 4 > window.rows {
            self.is_in_scrollback = true;
            scrollback.push(Line::default());
            scrollback.extend([heading.clone()].into_iter().chain(body.drain(..)).map(bar));
        }
        if self.is_in_scrollback {
            body.push(Line::new(Style::Dim, "It is shown in full above."));
        }
        let prompt = if self.is_listening { prompt } else { vec![Line::default(); prompt.len()] };
        let lines = [heading].into_iter().chain(body).chain(prompt).map(bar);
        [Line::default()].into_iter().chain(lines).collect()
    }

    fn heading(&self, view: &View) -> Line {
        let asker = self.request.asker;
        let name = &view.agent(asker).name;
        let wish = match &self.request.need {
            Need::Answer => "asks".to_owned(),
            Need::Approval { tool, .. } => format!("needs your approval for {tool}"),
        };
        let heading = Line::new(Style::Bold, format!("{name} ({asker}) {wish}"));
        match requests(view).count() {
            0 | 1 => heading,
            count => heading.and(Style::Dim, format!("  ({} more waiting)", count - 1)),
        }
    }

    fn body(&self, columns: usize) -> Vec<Line> {
        let mut parts = vec![(Style::Plain, self.request.text.clone())];
        if let Need::Approval { details: Some(details), .. } = &self.request.need {
            parts.push((Style::Plain, "\n".into()));
            match details {
                Details::Diff { files } => parts.extend(files.iter().flat_map(diff_lines)),
                _ => parts.push((Style::Plain, details.to_string())),
            }
        }
        let wrapped = parts.iter().flat_map(|(style, text)| Line::wrap(*style, text, columns));
        let mut lines = Vec::from_iter(wrapped);
        lines.push(Line::default());
        if let grants @ [_, ..] = self.request.grants() {
            let reach = format!("`session` and `always` remember: {}", grants.join(", "));
            lines.extend(Line::wrap(Style::Dim, &reach, columns));
        }
        lines
    }

    fn prompt(&self, columns: usize) -> Vec<Line> {
        let hint = match (&self.request.need, self.request.grants()) {
            (Need::Answer, _) => "Type your answer, then Enter. Ctrl-D declines.",
            (Need::Approval { .. }, [_, ..]) => {
                "[y] once  [s] session  [a] always  [n] deny, then Enter"
            }
            (Need::Approval { .. }, []) => "[y] once  [n] deny, then Enter",
        };
        let style = if self.is_misunderstood { Style::Red } else { Style::Cyan };
        let typed = format!("> {}█", String::from_utf8_lossy(&self.typed));
        let mut typed = Line::wrap(Style::Plain, &typed, columns);
        let last_two = typed.split_off(typed.len().saturating_sub(2));
        [Line::wrap(style, hint, columns), last_two].concat()
    }

    /// Takes the keys of one read, and gives the reply if they complete one.
    pub(super) fn take_keys(&mut self, keys: &[u8]) -> Option<Reply> {
        let mut keys = keys.iter().copied().peekable();
        while let Some(key) = keys.next() {
            match key {
                // Nobody types on within a frame of Enter: this is the middle of a pasted answer.
                b'\r' | b'\n' if self.request.need == Need::Answer && keys.peek().is_some() => {
                    self.typed.push(b'\n');
                }
                b'\r' | b'\n' => return self.submit(),
                CTRL_D if self.typed.is_empty() => return Some(self.refusal()),
                CTRL_U => self.typed.clear(),
                CTRL_W => {
                    let word =
                        self.typed.trim_ascii_end().iter().rposition(u8::is_ascii_whitespace);
                    self.typed.truncate(word.map_or(0, |space| space + 1));
                }
                BACKSPACE | DELETE => while self.typed.pop().is_some_and(is_continuation) {},
                ESCAPE if keys.next_if(|key| matches!(key, b'[' | b'O')).is_some() => {
                    keys.find(|key| (b'@'..=b'~').contains(key));
                }
                _ if key.is_ascii_control() && key != b'\t' => {}
                // A byte that is not UTF-8 becomes three.
                _ if self.typed.len() >= MAX_STEER_BYTES / 4 => {}
                _ => self.typed.push(key),
            }
        }
        None
    }

    fn submit(&mut self) -> Option<Reply> {
        let typed = String::from_utf8_lossy(&std::mem::take(&mut self.typed)).trim().to_owned();
        let reply = match (&self.request.need, typed.to_lowercase().as_str()) {
            (_, "") => None,
            (Need::Answer, _) => Some(Reply::Answer(typed)),
            (_, "y" | "yes" | "o" | "once") => Some(Reply::Choice(Choice::Once)),
            (_, "s" | "session") => Some(Reply::Choice(Choice::Session)),
            (_, "a" | "always") => Some(Reply::Choice(Choice::Always)),
            (_, "n" | "no" | "d" | "deny") => Some(Reply::Choice(Choice::Deny)),
            _ => None,
        };
        self.is_misunderstood = reply.is_none();
        reply
    }

    fn refusal(&self) -> Reply {
        match self.request.need {
            Need::Answer => Reply::Answer(NO_ANSWER.into()),
            Need::Approval { .. } => Reply::Choice(Choice::Deny),
        }
    }
}

fn diff_lines(file: &FileDiff) -> Vec<(Style, String)> {
    let mut lines = vec![(Style::Bold, file.path.clone())];
    for hunk in &file.hunks {
        lines.push((Style::Cyan, hunk.header()));
        for line in &hunk.lines {
            let style = match line.kind {
                LineKind::Added => Style::Green,
                LineKind::Removed => Style::Red,
                LineKind::Context => Style::Plain,
            };
            lines.push((style, format!("{}{}", line.kind.sign(), line.text)));
            lines.extend(line.lacks_newline().then(|| (Style::Dim, DiffLine::NO_NEWLINE.into())));
        }
    }
    lines.extend(file.is_truncated.then(|| (Style::Yellow, FileDiff::TRUNCATED.into())));
    lines
}

/// Whether a byte of UTF-8 is not the first of its character.
fn is_continuation(byte: u8) -> bool {
    byte & 0xc0 == 0x80
}
