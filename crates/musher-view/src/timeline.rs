//! What each agent did when, on a clock that stands still while no agent has a task.

/// Where an agent's time goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// It waits for a place among its parent's running children.
    Queued,
    /// It waits for its model.
    Model,
    /// A tool or a check runs.
    Tool,
    /// It waits for sub-agents.
    Children,
    /// It waits for an answer, an approval or a steer.
    Answer,
    /// It has no task, or is suspended.
    Idle,
}

/// The time that an agent spent in one phase.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Stretch {
    /// Never [`Phase::Idle`].
    pub phase: Phase,
    /// In seconds.
    pub start: f64,
    /// In seconds.
    pub end: f64,
}

/// Converts wall-clock time to the session's working time.
#[derive(Debug)]
pub struct Timeline {
    /// The root's stretches, each with the working time before it. The root has a task whenever
    /// any agent has.
    worked: Vec<(Stretch, f64)>,
    now_s: f64,
}

impl Timeline {
    /// From the root's [`phases`](crate::Agent::phases). What has not ended lasts until `now_s`.
    pub fn new(root: &[(f64, Phase)], now_s: f64) -> Self {
        let worked = stretches(root, now_s).scan(0.0, |total, stretch| {
            let before = *total;
            *total += stretch.end - stretch.start;
            Some((stretch, before))
        });
        Self { worked: worked.collect(), now_s }
    }

    /// The time in which any agent had a task.
    pub fn working_s(&self) -> f64 {
        self.clock(f64::INFINITY)
    }

    /// An agent's [`phases`](crate::Agent::phases), in working time.
    pub fn stretches(&self, phases: &[(f64, Phase)]) -> impl Iterator<Item = Stretch> {
        stretches(phases, self.now_s).map(|it| Stretch {
            start: self.clock(it.start),
            end: self.clock(it.end),
            ..it
        })
    }

    /// The working time that had passed at this wall-clock time.
    pub fn clock(&self, at: f64) -> f64 {
        let begun = self.worked.partition_point(|(stretch, _)| stretch.start <= at);
        let Some((stretch, before)) = self.worked[..begun].last() else { return 0.0 };
        // Events are timed in milliseconds.
        ((before + (at.min(stretch.end) - stretch.start)) * 1000.0).round() / 1000.0
    }
}

fn stretches(phases: &[(f64, Phase)], now_s: f64) -> impl Iterator<Item = Stretch> {
    let ends = phases.iter().skip(1).map(|(at, _)| *at).chain([now_s]);
    let all = phases.iter().zip(ends).map(|(&(start, phase), end)| Stretch { phase, start, end });
    all.filter(|stretch| stretch.phase != Phase::Idle && stretch.start < stretch.end)
}
