//! The screen of all sessions, with those that need the person first.

use std::path::Path;

use musher_protocol::{Activity, SessionId, Status};
use musher_view::{Listed, Standing, units};

use super::{Frame, short_path, steps};
use crate::{
    input::Key,
    text::{Row, blank, clip, fit, span, spread},
    theme::{self, ACCENT, BOLD, DIM, PLAIN, TITLE, WARNING},
};

/// Room for the longest status.
const STANDING_COLUMNS: usize = 17;
const ROWS_PER_SESSION: usize = 2;

#[derive(Default)]
pub(crate) struct Board {
    /// `None` until they have come.
    sessions: Option<Vec<Listed>>,
    /// Why some may be missing.
    problems: Vec<String>,
    selected: usize,
    /// Whether the person has moved the selection.
    has_moved: bool,
    page: usize,
}

impl Board {
    /// The selection stays on its session, so that Enter opens the one that the person saw.
    pub(crate) fn fill(&mut self, sessions: Vec<Listed>, problems: Vec<String>) {
        let id = self.chosen().map(|it| it.id);
        // One that they never chose must not take the list down with it when it ends.
        let is_kept = |it: &Listed| self.has_moved || matches!(it.standing, Standing::Live(_));
        let place = sessions.iter().position(|it| Some(it.id) == id && is_kept(it));
        self.selected = place.unwrap_or(0);
        (self.sessions, self.problems) = (Some(sessions), problems);
    }

    pub(crate) fn chosen(&self) -> Option<&Listed> {
        self.sessions.as_ref()?.get(self.selected)
    }

    pub(crate) fn press(&mut self, key: Key) {
        let last = self.sessions.as_ref().map_or(0, Vec::len).saturating_sub(1);
        self.has_moved = true;
        self.selected = self.selected.saturating_add_signed(steps(key, self.page)).min(last);
    }

    pub(crate) fn draw(
        &mut self,
        (own, home): (Option<SessionId>, Option<&Path>),
        mut foot: Vec<Row>,
        (columns, rows): (usize, usize),
        now_s: f64,
    ) -> Frame {
        let sessions = self.sessions.as_deref().unwrap_or_default();
        let count =
            |activity| sessions.iter().filter(|it| it.standing == Standing::Live(activity)).count();
        let totals = format!(
            "{} waiting for you · {} running",
            count(Activity::Waiting),
            count(Activity::Running)
        );
        let mut frame = Frame::titled("All sessions", vec![span(totals, DIM)], columns);
        let problem = self.problems.first().map(|it| vec![blank(1), span(it, WARNING)]);
        foot.extend(problem.map(|it| Row::from(clip(it, columns))));
        self.page = rows.saturating_sub(frame.rows.len() + foot.len() + 2) / ROWS_PER_SESSION;
        let first = self
            .selected
            .saturating_sub(self.page / 2)
            .min(sessions.len().saturating_sub(self.page));
        for (index, session) in sessions.iter().enumerate().skip(first).take(self.page) {
            let (mark, style) =
                if index == self.selected { (" ▸ ", TITLE) } else { ("   ", PLAIN) };
            let color = match session.standing {
                Standing::Live(Activity::Waiting) => BOLD.patch(WARNING),
                Standing::Live(Activity::Running) => ACCENT,
                Standing::Live(Activity::Idle) => PLAIN,
                Standing::Stored(status) => theme::of_status(status),
            };
            let standing = fit(vec![span(session.standing.name(), color)], STANDING_COLUMNS);
            let left = [vec![span(mark, style)], standing, vec![span(&session.title, style)]];
            let cost = session.usage.and_then(|usage| units::cost(usage.cost));
            let age = session.since.map(|since| units::age(now_s - since));
            let here = (own == Some(session.id)).then(|| "this window".into());
            let facts = Vec::from_iter([here, cost, age].into_iter().flatten()).join(" · ");
            let place = format!("{} · {}", session.id, short_path(&session.cwd, home));
            let mut below = vec![blank(STANDING_COLUMNS + 3)];
            if !session.detail.is_empty() {
                below.extend([span(&session.detail, color), span(" · ", DIM)]);
            }
            below.push(span(place, DIM));
            let above = spread(left.concat(), vec![span(facts, DIM)], columns);
            frame.extend([above.into(), clip(below, columns).into()]);
        }
        if sessions.is_empty() {
            let text = if self.sessions.is_some() { "   No session yet." } else { "   Loading…" };
            frame.extend([vec![span(text, DIM)].into()]);
        }
        let enter = match self.chosen().map(|it| it.standing) {
            Some(Standing::Stored(Status::Suspended)) => "carry on",
            Some(Standing::Stored(_)) => "open",
            Some(Standing::Live(_)) | None => "attach",
        };
        frame.finish(foot, &[("↑↓", "move"), ("enter", enter), ("esc", "back")], columns, rows)
    }
}
