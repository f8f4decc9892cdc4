//! Draws the agents as a tree, one line each, in the room that there is.

use std::collections::HashSet;

use musher_protocol::{AgentId, Status};
use musher_view::{Agent, Phase, Step, View, outline, units};

use super::state::requests;
use crate::terminal::{Line, Size, Style};

/// Characters of a sub-agent's id that are shown: enough for `musher steer`.
const ID_CHARS: usize = 7;
/// With less room than this for a goal and an activity, tokens and cost go, and then the goal.
const MIN_SHARED_COLUMNS: usize = 28;
const GAP: &str = "  ";
/// The order in which agents get a line when there are not enough.
const BY_URGENCY: [Status; 9] = [
    Status::Asking,
    Status::Running,
    Status::Failed,
    Status::Timeout,
    Status::BudgetExhausted,
    Status::Suspended,
    Status::Queued,
    Status::Interrupted,
    Status::Completed,
];

struct Row {
    label: Line,
    goal: Line,
    activity: Line,
    /// Time, tokens and cost.
    figures: [String; 3],
}

/// The root, the most urgent sub-agents with their ancestors, and a count of the rest.
pub(super) fn draw(view: &View, room: Size, now_s: f64) -> Vec<Line> {
    let shown = choose(view, room.rows.saturating_sub(1));
    let (listed, hidden): (Vec<_>, Vec<_>) =
        view.recent().partition(|agent| shown.contains(&agent.id));
    let descendants = outline(listed, |agent| (agent.id, agent.parent));
    let agents = [(String::new(), view.root())].into_iter().chain(descendants);
    let rows: Vec<_> = agents.map(|(guides, agent)| row(view, &guides, agent, now_s)).collect();

    let mut lines = align(rows, room.columns);
    if !hidden.is_empty() {
        let rest = format!("… and {} more: {}", hidden.len(), census(&hidden));
        lines.push(Line::new(Style::Dim, rest).cut(room.columns));
    }
    lines.truncate(room.rows);
    lines
}

/// Such as `3 running, 12 completed`.
fn census(agents: &[&Agent]) -> String {
    let counts = BY_URGENCY.into_iter().filter_map(|status| {
        let count = agents.iter().filter(|agent| agent.status == status).count();
        (count > 0).then(|| format!("{count} {status}"))
    });
    counts.collect::<Vec<_>>().join(", ")
}

fn choose(view: &View, rows: usize) -> HashSet<AgentId> {
    let mut agents: Vec<_> = view.recent().collect();
    // One line goes to the count of those left out.
    let rows = if agents.len() > rows { rows.saturating_sub(1) } else { rows };
    agents.sort_by_cached_key(|agent| BY_URGENCY.iter().position(|it| *it == agent.status));
    let mut shown = HashSet::new();
    for agent in agents {
        let lineage = view.lineage(agent.id);
        let is_missing = |id: &AgentId| !id.is_root() && !shown.contains(id);
        let missing: Vec<_> =
            lineage.map(|agent| agent.id).take_while(is_missing).take(rows + 1).collect();
        if shown.len() + missing.len() <= rows {
            shown.extend(missing);
        }
    }
    shown
}

fn row(view: &View, guides: &str, agent: &Agent, now_s: f64) -> Row {
    let status = agent.status;
    let (style, mark) = (style(status), units::glyph(status, now_s));
    let mut label =
        Line::new(Style::Dim, guides).and(style, mark).and(Style::Bold, format!(" {}", agent.name));
    if let Some(id) = agent.id.as_subagent() {
        label = label.and(Style::Dim, format!(" {:.ID_CHARS$}", id.to_string()));
    }
    let activity = match (status, &agent.error) {
        (Status::Running, _) => activity(agent),
        (Status::Asking, _) if requests(view).any(|it| it.asker == agent.id) => {
            Line::new(style, "waiting for you")
        }
        (Status::Completed, _) => Line::default(),
        (_, Some(error)) => Line::new(style, format!("{status}: {error}")),
        (_, None) => Line::new(style, agent.doing()),
    };
    let tokens = Some(agent.task.spend.tokens.total()).filter(|&total| total > 0);
    let figures = [
        (status != Status::Queued).then(|| units::span(agent.task.worked_s(now_s))),
        tokens.map(units::tokens),
        units::cost(agent.task.spend.cost()),
    ];
    let goal = Line::new(Style::Plain, &agent.task.goal);
    Row { label, goal, activity, figures: figures.map(Option::unwrap_or_default) }
}

pub(crate) fn style(status: Status) -> Style {
    match status {
        Status::Queued => Style::Dim,
        Status::Running => Style::Cyan,
        Status::Completed => Style::Green,
        Status::Asking | Status::Suspended | Status::Interrupted => Style::Yellow,
        Status::Failed | Status::Timeout | Status::BudgetExhausted => Style::Red,
    }
}

fn activity(agent: &Agent) -> Line {
    match (agent.phase(), &agent.step, &agent.last_tool) {
        (_, Step::Stopping | Step::Held(_), _) => Line::new(Style::Yellow, agent.doing()),
        (Phase::Tool, ..) => Line::new(Style::Cyan, agent.doing()),
        // Most calls are over within a frame, so the last one stays until there is more to say.
        (Phase::Model, Step::Thinking, Some(call)) => Line::new(Style::Dim, call),
        _ => Line::new(Style::Dim, agent.doing()),
    }
}

/// Sets the rows in columns. Goals and activities share what the labels and figures leave.
fn align(rows: Vec<Row>, columns: usize) -> Vec<Line> {
    let widest = |width: &dyn Fn(&Row) -> usize| rows.iter().map(width).max().unwrap_or(0);
    let label_width = widest(&|row| row.label.width());
    let mut figure_widths = [0, 1, 2].map(|index| widest(&|row| row.figures[index].len()));
    let left_by = |widths: [usize; 3]| {
        let figures: usize = widths.iter().filter(|&&it| it > 0).map(|it| it + GAP.len()).sum();
        columns.saturating_sub(label_width + GAP.len() + figures)
    };
    if left_by(figure_widths) < MIN_SHARED_COLUMNS {
        figure_widths[1..].fill(0);
    }
    let shared = left_by(figure_widths);
    // The split does not follow the activities, or the goals would jump with every call.
    let longest_goal = widest(&|row| row.goal.width());
    let goal_width = longest_goal.min(shared / 2);
    let is_still = rows.iter().all(|row| row.activity.width() == 0);
    let shared = shared.min(if is_still { longest_goal } else { usize::MAX });

    let line = |Row { label, goal, activity, figures }| {
        let middle = match activity.width() {
            0 => goal,
            _ if shared < MIN_SHARED_COLUMNS => activity,
            _ => goal.fit(goal_width).and(Style::Plain, GAP).join(activity),
        };
        let figures = figures.iter().zip(figure_widths).filter(|(_, width)| *width > 0);
        let figures: String = figures.map(|(text, width)| format!("{GAP}{text:>width$}")).collect();
        let line = label.fit(label_width).and(Style::Plain, GAP).join(middle.fit(shared));
        line.and(Style::Dim, figures).cut(columns)
    };
    rows.into_iter().map(line).collect()
}
