//! Lays out one frame of the live view, and the summary that stays when the run is over.

use musher_protocol::{SessionId, TodoItem, TodoStatus};
use musher_view::{View, units};

use super::{state::State, tree};
use crate::terminal::{Line, Size, Style};

/// Wider than this, the figures would be too far from the names to read across.
const MAX_COLUMNS: usize = 140;
const MAX_STREAMED_ROWS: usize = 6;
const MAX_TODO_ROWS: usize = 8;
const MAX_SUMMARY_ROWS: usize = 20;

/// Never fills the window, so that the region can always be drawn again in place.
pub(super) fn live(state: &State, dialog: Vec<Line>, window: Size, now_s: f64) -> Vec<Line> {
    let view = &state.view;
    let columns = window.columns.min(MAX_COLUMNS);
    let rows = window.rows.saturating_sub(1);
    let bottom = match dialog.is_empty() {
        true => vec![Line::default(), Line::new(Style::Dim, footer(view)).cut(columns)],
        false => dialog,
    };
    let free = rows.saturating_sub(bottom.len());
    // The text and the list each get at most a quarter, and the tree the rest.
    let extra =
        |max_rows: usize| Size { columns, rows: (free / 4).saturating_sub(1).min(max_rows) };
    let mut streamed = streamed(&state.streamed, extra(MAX_STREAMED_ROWS));
    let mut todo = todo(&view.root().todo, extra(MAX_TODO_ROWS));
    streamed.extend((!streamed.is_empty()).then(Line::default));
    if !todo.is_empty() {
        todo.insert(0, Line::default());
    }
    let room = Size { columns, rows: free - streamed.len() - todo.len() };
    let mut lines = [streamed, tree::draw(view, room, now_s), todo, bottom].concat();
    lines.split_off(lines.len().saturating_sub(rows))
}

/// The tree as it ended, if there was more to it than the root, and the totals.
pub(super) fn summary(view: &View, session: SessionId, window: Size, now_s: f64) -> Vec<Line> {
    let (style, mark) = (tree::style(view.root().status), units::glyph(view.root().status, now_s));
    let totals = Line::wrap(Style::Dim, &totals(view, session, now_s), window.columns.max(3) - 2);
    let marks = [mark].into_iter().chain(std::iter::repeat(" "));
    let totals = totals.into_iter().zip(marks);
    let totals =
        totals.map(|(line, mark)| Line::new(style, mark).and(Style::Plain, " ").join(line));
    if view.recent().next().is_none() {
        return totals.collect();
    }
    let room = Size { columns: window.columns.min(MAX_COLUMNS), rows: MAX_SUMMARY_ROWS };
    tree::draw(view, room, now_s).into_iter().chain([Line::default()]).chain(totals).collect()
}

/// Such as `completed after 12s · 3 requests · 4.1k tokens · $0.02 · session ID`.
pub(super) fn totals(view: &View, session: SessionId, now_s: f64) -> String {
    let (status, time) = (view.root().status, units::span(view.root().task.worked_s(now_s)));
    format!("{status} after {time} · {} · session {session}", units::usage(view.run_spend().into()))
}

fn footer(view: &View) -> String {
    format!("  {} · Ctrl-C suspends", units::usage(view.run_spend().into()))
}

fn streamed(text: &str, room: Size) -> Vec<Line> {
    let mut lines = Line::wrap(Style::Plain, text.trim(), room.columns);
    lines.split_off(lines.len().saturating_sub(room.rows))
}

/// As much of the list as fits, from just before the first item that is not done, if any.
fn todo(items: &[TodoItem], room: Size) -> Vec<Line> {
    let done = items.iter().take_while(|item| item.status == TodoStatus::Completed).count();
    if done == items.len() {
        return Vec::new();
    }
    let first = (done + 1).saturating_sub(room.rows.min(2));
    let first = first.min(items.len().saturating_sub(room.rows));
    let line = |item: &TodoItem| {
        let text = &item.content;
        let line = match item.status {
            TodoStatus::Completed => Line::new(Style::Green, "  ✓ ").and(Style::Dim, text),
            TodoStatus::InProgress => Line::new(Style::Cyan, "  ▸ ").and(Style::Plain, text),
            TodoStatus::Pending => Line::new(Style::Dim, "  ○ ").and(Style::Dim, text),
        };
        line.cut(room.columns)
    };
    items.iter().skip(first).take(room.rows).map(line).collect()
}
