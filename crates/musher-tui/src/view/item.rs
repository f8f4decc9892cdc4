//! One item of a transcript as rows, folded or not.

use musher_protocol::{PersonsCommand, Source, Status, text::headline};
use musher_view::{
    Body, Call, Item, Mark, Outcome, is_wait,
    units::{self, counted},
};
use ratatui::{style::Style, text::Span};

use crate::{
    text::{Row, Spans, blank, block, clip, code::Highlighter, diff, markdown, span, wrap},
    theme::{self, ACCENT, ASIDE, BAD, BOLD, CHILD, DIM, GOOD, PLAIN, WARNING},
};

/// The rows that stay of a folded prompt, output, report or diff.
const FOLDED_TEXT_ROWS: usize = 10;
const FOLDED_OUTPUT_ROWS: usize = 4;
const FOLDED_REPORT_ROWS: usize = 2;
const FOLDED_DIFF_ROWS: usize = 20;
/// The person ran it to see its output.
const FOLDED_COMMAND_ROWS: usize = 60;
/// Bytes that no row holds more of, as far as folding needs to know.
const MAX_ROW_BYTES: usize = 1000;
/// What the runtime puts before the name of each attachment.
const ATTACHED: &str = "\n\nAttached, ";

pub(super) struct Layout<'a> {
    pub(super) columns: usize,
    pub(super) is_open: bool,
    pub(super) highlighter: &'a mut Highlighter,
}

impl Layout<'_> {
    /// The rows of the last of `items`, after a blank one unless it goes with the one before.
    pub(super) fn rows(&mut self, items: &[Item]) -> Vec<Row> {
        let [earlier @ .., item] = items else { return Vec::new() };
        let mut rows = self.body(&item.body);
        let is_step = |body: &Body| matches!(body, Body::Call(_) | Body::Child { .. });
        let before = earlier.iter().rfind(|item| !is_hidden(&item.body));
        let is_joined = is_step(&item.body) && before.is_some_and(|it| is_step(&it.body));
        if !rows.is_empty() && !is_joined {
            rows.insert(0, Row::default());
        }
        rows
    }

    fn body(&mut self, body: &Body) -> Vec<Row> {
        match body {
            _ if is_hidden(body) && !self.is_open => Vec::new(),
            Body::Message { source: Source::Task, text, .. } => {
                self.message(text, span(" ▌ ", ACCENT))
            }
            Body::Message { source: Source::Steer, text, .. } => {
                self.steer(text, CHILD, span("steer delivered", DIM))
            }
            Body::MissedSteer(text) => {
                self.steer(text, BAD, span("steer missed: the agent ended first", BAD))
            }
            Body::Message { source: Source::Subagents, .. } => {
                self.note("Heard from its sub-agents.", DIM)
            }
            // A notice was shown when it was posted.
            Body::Message { source: Source::Notice, .. }
            | Body::Mark(Mark::Forked | Mark::Suspended | Mark::Undone) => Vec::new(),
            Body::Message { text, .. } => self.note(text, WARNING),
            Body::Mark(Mark::Halted) => self.note("Interrupted. Say how to go on.", WARNING),
            Body::Mark(Mark::Unmerged(text)) => {
                let keys = "To merge or discard it: ctrl+t, choose the agent, then d.";
                self.note(&format!("{text}\n{keys}"), WARNING)
            }
            Body::Reply { reasoning, text } => {
                let mut rows = self.reasoning(reasoning.trim(), text.is_empty());
                let said = markdown::rows(text, blank(3), self.columns, self.highlighter);
                rows.extend((!rows.is_empty() && !text.trim().is_empty()).then(Row::default));
                rows.extend(said);
                rows
            }
            Body::Call(call) => self.call(call),
            Body::Command(PersonsCommand { command, output, has_failed }) => {
                let mark = span(" ! ", if *has_failed { BAD } else { ACCENT });
                let output = self.quoted(output, PLAIN, span("   │ ", DIM), FOLDED_COMMAND_ROWS);
                [self.line(mark, vec![span(command, BOLD)]), output].concat()
            }
            Body::Child { name, goal, status, summary, .. } => {
                let glyph = if status.has_ended() { units::glyph(*status, 0.0) } else { "◆" };
                let mark = span(format!("   {glyph} "), theme::of_status(*status));
                let goal = span(headline(goal, MAX_ROW_BYTES), PLAIN);
                let mut rows = self.line(mark, vec![span(name, CHILD), blank(1), goal]);
                rows.extend(match status {
                    Status::Completed => self.report(summary),
                    _ => self.quoted(summary, WARNING, blank(5), FOLDED_REPORT_ROWS),
                });
                rows
            }
            Body::Note(tone, text) => self.note(text, theme::of_tone(*tone)),
        }
    }

    fn note(&self, text: &str, style: Style) -> Vec<Row> {
        self.quoted(text, style, blank(3), FOLDED_TEXT_ROWS)
    }

    fn steer(&self, text: &str, color: Style, receipt: Span<'static>) -> Vec<Row> {
        let bar = span(" ▌ ", color);
        [self.message(text, bar.clone()), self.line(bar, vec![receipt])].concat()
    }

    /// What an agent was told. Folded, the files that came with it are only named.
    fn message(&self, text: &str, bar: Span<'static>) -> Vec<Row> {
        let mut parts = text.split(ATTACHED);
        let said = parts.next().unwrap_or_default();
        let style = if said.trim_end().contains('\n') { PLAIN } else { BOLD };
        let mut rows = self.quoted(said, style, bar.clone(), FOLDED_TEXT_ROWS);
        for part in parts {
            let name = part.lines().next().unwrap_or_default().trim_end_matches(':');
            rows.extend(self.line(bar.clone(), vec![span(format!("attached {name}"), DIM)]));
            let content = part.split_once('\n').filter(|_| self.is_open).unwrap_or_default().1;
            rows.extend(self.quoted(content, DIM, bar.clone(), 0));
        }
        rows
    }

    /// A child's answer.
    fn report(&mut self, text: &str) -> Vec<Row> {
        if self.is_open {
            return markdown::rows(text, blank(5), self.columns, self.highlighter);
        }
        let start = text.split("\n\n").next().unwrap_or_default();
        let start = &start[..start.floor_char_boundary(FOLDED_REPORT_ROWS * MAX_ROW_BYTES)];
        let mut rows = markdown::rows(start, blank(5), self.columns, self.highlighter);
        let is_whole = start.len() == text.len() && rows.len() <= FOLDED_REPORT_ROWS;
        rows.truncate(FOLDED_REPORT_ROWS);
        rows.iter_mut().flat_map(|row| &mut row.line.spans).for_each(|span| span.style = DIM);
        rows.extend((!is_whole).then(|| more(blank(5), "more")));
        rows
    }

    /// Folded, it shows its latest line while there is nothing else to see.
    fn reasoning(&self, text: &str, is_alone: bool) -> Vec<Row> {
        let line = if is_alone { text.lines().next_back() } else { text.lines().next() };
        match line {
            None => Vec::new(),
            Some(_) if self.is_open => block(text, ASIDE, &[span(" ┊ ", DIM)], self.columns),
            Some(line) => {
                let line = format!("Thinking: {}", headline(line, MAX_ROW_BYTES));
                self.line(span(" ▸ ", DIM), vec![span(line, ASIDE)])
            }
        }
    }

    fn call(&self, Call { name, subject, outcome, .. }: &Call) -> Vec<Row> {
        let mut title = vec![span(name, BOLD), blank(1), span(subject, PLAIN)];
        let Some(Outcome { output, files, has_failed, .. }) = outcome else {
            return self.line(span(" ○ ", ACCENT), title);
        };
        let mark = if *has_failed { span(" ✗ ", BAD) } else { span(" ● ", GOOD) };
        let (output, bar) = (output.trim_end(), span("   │ ", DIM));
        let details = match &files[..] {
            [_, ..] => {
                let [added, removed] = diff::tally(files);
                title
                    .extend([span(format!("  +{added}"), GOOD), span(format!(" -{removed}"), BAD)]);
                let mut rows = files.iter().flat_map(|file| {
                    let heading = (files.len() > 1 || name == "bash")
                        .then(|| self.line(blank(3), vec![span(&file.path, BOLD)]));
                    heading.into_iter().flatten().chain(diff::rows(file, 2, self.columns))
                });
                let limit = if self.is_open { usize::MAX } else { FOLDED_DIFF_ROWS };
                let mut shown: Vec<_> = rows.by_ref().take(limit).collect();
                shown.extend(rows.next().map(|_| more(blank(3), "more")));
                shown
            }
            [] if name == "bash" && !self.is_open => {
                let lines = output.lines().count();
                let earlier =
                    lines.checked_sub(FOLDED_OUTPUT_ROWS).filter(|&it| it > 1).unwrap_or(0);
                let left_out = format!("{} before", counted(earlier as u64, "line"));
                let shown = output.lines().skip(earlier).flat_map(|line| {
                    let line = &line[..line.floor_char_boundary(MAX_ROW_BYTES)];
                    self.line(bar.clone(), vec![span(line, DIM)])
                });
                (earlier > 0)
                    .then(|| more(bar.clone(), &left_out))
                    .into_iter()
                    .chain(shown)
                    .collect()
            }
            [] if *has_failed || self.is_open || name == "ask" => {
                self.quoted(output, DIM, bar, FOLDED_OUTPUT_ROWS)
            }
            [] => {
                let lines = output.lines().count() as u64;
                if lines > 1 && !is_wait(name) {
                    title.push(span(format!("  {}", counted(lines, "line")), DIM));
                }
                Vec::new()
            }
        };
        [self.line(mark, title), details].concat()
    }

    /// One row if folded.
    fn line(&self, mark: Span<'static>, spans: Spans) -> Vec<Row> {
        let room = self.columns.saturating_sub(mark.width());
        let (spans, rest) =
            (if self.is_open { spans } else { clip(spans, room) }, blank(mark.width()));
        wrap(spans, &[mark], &[rest], self.columns)
    }

    /// `text` behind `bar`, cut to `limit` rows if folded.
    fn quoted(&self, text: &str, style: Style, bar: Span<'static>, limit: usize) -> Vec<Row> {
        let bars = [bar.clone()];
        if self.is_open {
            return block(text, style, &bars, self.columns);
        }
        let head = &text[..text.floor_char_boundary(limit * MAX_ROW_BYTES)];
        let mut rows = block(head, style, &bars, self.columns);
        if rows.len() > limit + 1 || head.len() < text.len() {
            rows.truncate(limit);
            let shown = rows.iter().filter(|row| !row.is_continuation).count();
            rows.push(match text.lines().count().saturating_sub(shown) {
                0 => more(bar, "more"),
                lines => more(bar, &format!("{} after", counted(lines as u64, "line"))),
            });
        }
        rows
    }
}

fn more(bar: Span<'static>, what: &str) -> Row {
    let gutter = bar.width();
    Row { gutter, ..vec![bar, span(format!("… {what} (ctrl+o)"), DIM)].into() }
}

/// A reply that only calls tools has nothing to show, and the checklist has a place of its own.
fn is_hidden(body: &Body) -> bool {
    match body {
        Body::Reply { reasoning, text } => reasoning.trim().is_empty() && text.trim().is_empty(),
        Body::Call(Call { name, outcome, .. }) => {
            name == "todo" && outcome.as_ref().is_none_or(|outcome| !outcome.has_failed)
        }
        _ => false,
    }
}
