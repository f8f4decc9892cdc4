//! What `grep` shows of one file: matching lines, and the lines around them.

use std::io;

use grep_matcher::Matcher;
use grep_regex::RegexMatcher;
use grep_searcher::{Searcher, Sink, SinkContext, SinkMatch};

use super::walk::Findings;
use crate::encoding::line_text;

/// Bytes shown of one line, around its first match.
const MAX_SHOWN_BYTES: usize = 400;

/// Writes lines as ripgrep does.
pub(super) struct Lines<'a> {
    pub(super) name: &'a dyn Fn() -> String,
    pub(super) matcher: &'a RegexMatcher,
    pub(super) findings: &'a mut Findings,
    /// Whether the next line does not follow the last one shown.
    pub(super) is_apart: bool,
}

impl Lines<'_> {
    fn show(&mut self, searcher: &Searcher, number: u64, line: &[u8], is_match: bool) -> bool {
        let has_context = searcher.before_context() + searcher.after_context() > 0;
        if std::mem::take(&mut self.is_apart) && has_context && !self.findings.is_empty() {
            _ = self.findings.push_uncounted("--");
        }
        let (name, text) = ((self.name)(), excerpt(self.matcher, &line_text(line)));
        let flow = match is_match {
            true => self.findings.push(&format!("{name}:{number}:{text}")),
            false => self.findings.push_uncounted(&format!("{name}-{number}-{text}")),
        };
        flow.is_continue()
    }
}

impl Sink for Lines<'_> {
    type Error = io::Error;

    fn matched(&mut self, searcher: &Searcher, found: &SinkMatch<'_>) -> io::Result<bool> {
        let mut lines = (found.line_number().unwrap_or(1)..).zip(found.lines());
        Ok(lines.all(|(number, line)| self.show(searcher, number, line, true)))
    }

    fn context(&mut self, searcher: &Searcher, near: &SinkContext<'_>) -> io::Result<bool> {
        Ok(self.show(searcher, near.line_number().unwrap_or(1), near.bytes(), false))
    }

    fn context_break(&mut self, _: &Searcher) -> io::Result<bool> {
        self.is_apart = true;
        Ok(true)
    }
}

/// `line`, or if it is long the part around its first match.
fn excerpt(matcher: &RegexMatcher, line: &str) -> String {
    if line.len() <= MAX_SHOWN_BYTES {
        return line.into();
    }
    let found = matcher.find(line.as_bytes()).ok().flatten().map_or(0, |found| found.start());
    let start = line.floor_char_boundary(found.saturating_sub(MAX_SHOWN_BYTES / 4));
    let end = line.floor_char_boundary(start + MAX_SHOWN_BYTES);
    let mark = |is_cut| if is_cut { "…" } else { "" };
    format!("{}{}{}", mark(start > 0), &line[start..end], mark(end < line.len()))
}
