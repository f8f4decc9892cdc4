//! Who ran when: a bar for each agent, over one stretch of work.

use musher_view::{Agent, Phase, View, units};
use ratatui::text::Span;

use crate::{
    text::{Row, Spans, blank, clip, span, spread},
    theme::{ACCENT, DIM, GOOD, PLAIN, WARNING},
};

/// A shorter stretch is drawn to this scale.
const MIN_LENGTH_S: f64 = 0.001;

pub(super) struct Timeline {
    start: f64,
    length_s: f64,
    columns: usize,
}

impl Timeline {
    /// For the stretch in which `agent` had its latest task, on a screen of `columns`.
    pub(super) fn around(model: &View, agent: &Agent, columns: usize, now_s: f64) -> Self {
        let (start, end) = model
            .run_at(agent.task.began_at)
            .map_or((now_s, None), |run| (run.began_at, run.ended_at));
        let length_s = (end.unwrap_or(now_s) - start).max(MIN_LENGTH_S);
        Self { start, length_s, columns: columns - (columns * 2 / 5).min(48) }
    }

    pub(super) fn axis(&self) -> Spans {
        let half = self.columns / 2;
        let [middle, end] = [self.length_s / 2.0, self.length_s].map(units::span);
        let second = spread(vec![span(middle, DIM)], vec![span(end, DIM)], self.columns - half);
        [spread(vec![span("0s", DIM)], Vec::new(), half), second].concat()
    }

    pub(super) fn bar(&self, agent: &Agent) -> Spans {
        let step_s = self.length_s / self.columns as f64;
        let cell = |column: usize| {
            let from = self.start + step_s * column as f64;
            let begun = |by: f64| agent.phases.partition_point(|(at, _)| *at <= by);
            let middle = begun(from + step_s / 2.0).checked_sub(1).map(|it| agent.phases[it].1);
            // Work that is shorter than a column still shows.
            let within = agent.phases[begun(from)..begun(from + step_s)].iter().map(|it| it.1);
            let mut phases = middle.into_iter().chain(within.rev());
            mark(phases.find(|&phase| phase != Phase::Idle).unwrap_or(Phase::Idle))
        };
        (0..self.columns).map(cell).collect()
    }

    pub(super) fn legend(columns: usize) -> Row {
        let names = [
            (Phase::Model, "model"),
            (Phase::Tool, "tools"),
            (Phase::Children, "waits for agents"),
            (Phase::Answer, "for an answer"),
            (Phase::Queued, "queued"),
        ];
        let entry = |(phase, name)| [blank(2), mark(phase), span(format!(" {name}"), DIM)];
        spread(Vec::new(), clip(names.into_iter().flat_map(entry).collect(), columns), columns)
            .into()
    }
}

/// Each has its own shape, for screens without colour.
fn mark(phase: Phase) -> Span<'static> {
    match phase {
        Phase::Model => Span::styled("▆", ACCENT),
        Phase::Tool => Span::styled("▃", GOOD),
        Phase::Children => Span::styled("─", DIM),
        Phase::Answer => Span::styled("░", WARNING),
        Phase::Queued => Span::styled("·", DIM),
        Phase::Idle => Span::styled(" ", PLAIN),
    }
}
