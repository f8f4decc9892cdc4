//! What stands around a transcript: whose it is, and how the work is going.

use std::collections::HashSet;

use musher_protocol::{AgentId, Spend, Status, TodoStatus, text::headline};
use musher_view::{Agent, Phase, Step, View, outline, units};
use ratatui::text::Span;

use super::{key_row, rule};
use crate::{
    text::{Row, Spans, blank, clip, fit, hints, span, spread, width},
    theme::{self, ACCENT, BAD, BOLD, CHILD, DIM, GOOD, PLAIN, WARNING},
};

const MAX_STEER_ROWS: usize = 3;
const MAX_TODO_ROWS: usize = 6;
const MAX_AGENT_ROWS: usize = 10;
const MAX_STEER_CHARS: usize = 400;
/// Below this width, an agent's row leaves out its tokens and cost.
pub(super) const NARROW_COLUMNS: usize = 70;
/// The order in which agents get a row when there are not enough.
const BY_URGENCY: [Status; 9] = {
    use Status::*;
    [Asking, Running, Failed, Timeout, BudgetExhausted, Suspended, Queued, Interrupted, Completed]
};

/// The top of a sub-agent's transcript.
pub(crate) fn heading(model: &View, agent: &Agent, columns: usize) -> [Row; 2] {
    let status = span(units::status(agent.status), theme::of_status(agent.status));
    let path = span(model.path(agent.id), BOLD.patch(CHILD));
    let left = vec![blank(1), path, blank(2), span(&agent.goal, PLAIN)];
    [spread(left, vec![status], columns).into(), rule(Vec::new(), CHILD, columns)]
}

/// What the agent does, its steers, its checklist and its descendants, in at most `room` rows.
/// With `has_keys`, it names the keys that stop the agent.
pub(crate) fn progress(
    model: &View,
    agent: &Agent,
    has_keys: bool,
    columns: usize,
    room: usize,
    now_s: f64,
) -> Vec<Row> {
    let activity = Vec::from_iter(activity(agent, has_keys, columns, now_s));
    let steers = steers(agent, columns);
    let left = room.saturating_sub(activity.len() + steers.len());
    let family = descendants(model, agent, columns, (left * 2 / 3).min(MAX_AGENT_ROWS), now_s);
    let todo = todo(agent, columns, (left - family.len()).min(MAX_TODO_ROWS));
    [todo, activity, family, steers].concat()
}

/// A spinner turns only for an agent that is itself at work.
pub(crate) fn glyph(agent: &Agent, now_s: f64) -> Span<'static> {
    match agent.phase() {
        Phase::Children => span("◆", ACCENT),
        Phase::Answer => span("?", WARNING),
        _ => span(units::glyph(agent.status, now_s), theme::of_status(agent.status)),
    }
}

pub(crate) fn doing(agent: &Agent) -> Span<'static> {
    let style = match agent.status {
        _ if agent.phase() == Phase::Answer => WARNING,
        Status::Queued | Status::Running | Status::Completed => DIM,
        status => theme::of_status(status),
    };
    span(agent.doing(), style)
}

/// Whole seconds while the clock runs, since the screen may be drawn no more often.
pub(super) fn elapsed(agent: &Agent, now_s: f64) -> String {
    match agent.elapsed_s(now_s) {
        _ if agent.status == Status::Suspended => String::new(),
        Some(seconds) if seconds < 10.0 && agent.is_live() => format!("{}s", seconds as u64),
        seconds => seconds.map(units::span).unwrap_or_default(),
    }
}

fn activity(agent: &Agent, has_keys: bool, columns: usize, now_s: f64) -> Option<Row> {
    if !agent.is_live() {
        let stat = agent.diffstat().filter(|stat| !stat.is_empty())?;
        let text = format!("shows and merges its work: {stat}");
        return Some(key_row(&[("/diff", &text)], columns));
    }
    let has_turn = !matches!(agent.step, Step::Halted | Step::Stopping | Step::Replied);
    let keys = [("esc", "interrupt"), ("ctrl+x", "stop")];
    let keys = &keys[usize::from(!has_turn && agent.calls.is_empty())..];
    let right = hints(if has_keys { keys } else { &[] }, columns / 2);
    let time = span(format!("  {}", elapsed(agent, now_s)), DIM);
    let room = columns.saturating_sub(width(&right) + time.width() + 2);
    let left = vec![blank(1), glyph(agent, now_s), blank(1), span(agent.doing(), PLAIN)];
    Some(spread([clip(left, room), vec![time]].concat(), right, columns).into())
}

fn steers(agent: &Agent, columns: usize) -> Vec<Row> {
    let row = |receipt: Spans, text: &str, keys: &[(&str, &str)]| -> Row {
        let text = span(headline(text, MAX_STEER_CHARS), PLAIN);
        spread([receipt, vec![text]].concat(), hints(keys, columns / 2), columns).into()
    };
    let queued = agent.queued_steers.iter().map(|steer| {
        let keys = [("↑", "edit or drop")];
        let keys = &keys[usize::from(steer.is_from_ancestor)..];
        row(vec![span(" ↳ queued  ", WARNING)], &steer.text, keys)
    });
    let missed = (agent.missed_steers.iter())
        .map(|text| row(vec![span(" ✗ missed  ", BAD)], text, &[("↑", "to send again")]));
    let mut rows: Vec<_> = queued.chain(missed).take(MAX_STEER_ROWS).collect();
    let more = agent.queued_steers.len() + agent.missed_steers.len() - rows.len();
    rows.extend((more > 0).then(|| vec![span(format!("   … {more} more"), DIM)].into()));
    rows
}

/// The part of the checklist around the first item that is not done.
pub(crate) fn todo(agent: &Agent, columns: usize, room: usize) -> Vec<Row> {
    let items = &agent.todo;
    let Some(next) = items.iter().position(|it| it.status != TodoStatus::Completed) else {
        return Vec::new();
    };
    let first = next.saturating_sub(room / 3).min(items.len().saturating_sub(room));
    let rows = items.iter().enumerate().skip(first).take(room).map(|(index, item)| {
        let (mark, style) = match item.status {
            TodoStatus::Completed => (span(" ☑ ", GOOD), DIM),
            TodoStatus::InProgress => (span(" ▶ ", ACCENT), BOLD),
            TodoStatus::Pending => (span(" ☐ ", DIM), PLAIN),
        };
        let has_count = index == next && items.len() > room;
        let count = has_count.then(|| span(format!("  {} of {}", next + 1, items.len()), DIM));
        clip([mark, span(&item.content, style)].into_iter().chain(count).collect(), columns).into()
    });
    rows.collect()
}

/// Those of the present task, while any of them is live.
fn descendants(model: &View, agent: &Agent, columns: usize, room: usize, now_s: f64) -> Vec<Row> {
    let is_recent = |it: &&Agent| it.is_live() || it.task.began_at >= agent.task.began_at;
    let is_below = |it: &&Agent| model.lineage(it.parent).any(|above| above.id == agent.id);
    let below = Vec::from_iter(model.agents()[1..].iter().filter(is_recent).filter(is_below));
    if !below.iter().any(|it| it.is_live()) {
        return Vec::new();
    }
    family(model, agent, below, columns, room, |guides, it| {
        let mut right = fit(vec![doing(it)], (columns / 3).min(44));
        right.push(span(format!("{:>7}", elapsed(it, now_s)), DIM));
        spread(name(guides, it, now_s), right, columns).into()
    })
}

/// Draws `below`, which descend from `top`, in at most `room` rows: the most urgent with their
/// ancestors, and then a count of the rest.
pub(crate) fn family(
    model: &View,
    top: &Agent,
    mut below: Vec<&Agent>,
    columns: usize,
    room: usize,
    row: impl Fn(&str, &Agent) -> Row,
) -> Vec<Row> {
    let places = if below.len() > room { room.saturating_sub(1) } else { room };
    below.sort_by_cached_key(|agent| BY_URGENCY.iter().position(|it| *it == agent.status));
    let mut shown = HashSet::new();
    for agent in &below {
        let lineage = model.lineage(agent.id).map(|it| it.id);
        let missing = Vec::from_iter(lineage.take_while(|id| *id != top.id && !shown.contains(id)));
        if shown.len() + missing.len() <= places {
            shown.extend(missing);
        }
    }
    let listed = model.agents().iter().filter(|it| shown.contains(&it.id));
    let link = |it: &Agent| (it.id, if it.parent == top.id { AgentId::ROOT } else { it.parent });
    let mut rows = Vec::from_iter(outline(listed, link).iter().map(|(guides, it)| row(guides, it)));
    below.retain(|it| !shown.contains(&it.id));
    if !below.is_empty() && rows.len() < room {
        let groups = below.chunk_by(|one, other| one.status == other.status);
        let counts = Vec::from_iter(groups.map(|it| format!("{} {}", it.len(), it[0].status)));
        let rest = format!(" … and {} more: {}", below.len(), counts.join(", "));
        rows.push(clip(vec![span(rest, DIM)], columns).into());
    }
    rows
}

/// The time, tokens and cost for [`cells`].
pub(crate) fn figures(time: String, spend: &Spend) -> [String; 3] {
    let tokens = Some(spend.tokens.total()).filter(|&total| total > 0).map(units::tokens);
    [time, tokens.unwrap_or_default(), units::known_cost(spend).unwrap_or_default()]
}

/// The right-hand part of an agent's row in a table.
pub(crate) fn cells(doing: Span<'static>, figures: [String; 3], columns: usize) -> Spans {
    let (room, count) =
        if columns < NARROW_COLUMNS { (columns * 4 / 9, 1) } else { ((columns / 4).min(26), 3) };
    let mut spans = fit(vec![doing], room);
    spans.extend(figures[..count].iter().map(|figure| span(format!("{figure:>7}"), DIM)));
    spans
}

/// An agent's place in the tree, its state, its name and its goal.
pub(crate) fn name(guides: &str, agent: &Agent, now_s: f64) -> Spans {
    let style = if agent.id.is_root() { BOLD } else { CHILD };
    let goal = span(&agent.goal, if agent.is_live() { PLAIN } else { DIM });
    let (guides, name) = (span(guides, DIM), span(agent.title(), style));
    vec![blank(1), guides, glyph(agent, now_s), blank(1), name, blank(1), goal]
}
