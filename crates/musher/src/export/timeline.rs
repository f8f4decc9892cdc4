//! What each agent was doing when, on a clock that stands still while none has a task.

use std::collections::HashMap;

use musher_protocol::{AgentId, Entry, Millis, Record, seconds};
use serde::Serialize;

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub(super) struct Stretch {
    pub(super) activity: Activity,
    pub(super) start_seconds: f64,
    pub(super) end_seconds: f64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Activity {
    Model,
    Tools,
    /// For its turn, its children, a retry or a person.
    Waiting,
}

#[derive(Default)]
struct Timeline {
    clock: Millis,
    open: HashMap<AgentId, (Activity, Millis)>,
    closed: HashMap<AgentId, Vec<Stretch>>,
}

/// The clock at the end, and each agent's stretches. A session that still runs has a `now`.
pub(super) fn of(journal: &[Entry], now: Option<Millis>) -> (f64, HashMap<AgentId, Vec<Stretch>>) {
    let (mut timeline, mut last_at) = (Timeline::default(), 0);
    for Entry { at, agent, record, .. } in journal {
        // After a crash, nothing says when the work stopped but the last record.
        if matches!(record, Record::Reopened) {
            timeline.close_all();
        } else if !timeline.open.is_empty() {
            timeline.clock += at.saturating_sub(last_at);
        }
        last_at = *at;
        let activity = match record {
            Record::Requested => Some(Activity::Model),
            Record::CallStarted { .. } | Record::ApprovalResolved { .. } => Some(Activity::Tools),
            Record::Assigned(_)
            | Record::Prompted
            | Record::Replied(_)
            | Record::Retrying { .. }
            | Record::CallWaiting { .. }
            | Record::Asked { .. }
            | Record::ApprovalRequested { .. }
            | Record::Halted => Some(Activity::Waiting),
            Record::Ended(_) => None,
            Record::Suspended => {
                timeline.close_all();
                continue;
            }
            _ => continue,
        };
        timeline.close(*agent);
        timeline.open.extend(activity.map(|activity| (*agent, (activity, timeline.clock))));
    }
    if let Some(now) = now.filter(|_| !timeline.open.is_empty()) {
        timeline.clock += now.saturating_sub(last_at);
    }
    timeline.close_all();
    (seconds(timeline.clock), timeline.closed)
}

impl Timeline {
    fn close(&mut self, agent: AgentId) {
        let Some((activity, start)) = self.open.remove(&agent).filter(|it| it.1 < self.clock)
        else {
            return;
        };
        let (start_seconds, end_seconds) = (seconds(start), seconds(self.clock));
        let stretches = self.closed.entry(agent).or_default();
        match stretches.last_mut() {
            Some(last) if (last.activity, last.end_seconds) == (activity, start_seconds) => {
                last.end_seconds = end_seconds;
            }
            _ => stretches.push(Stretch { activity, start_seconds, end_seconds }),
        }
    }

    fn close_all(&mut self) {
        Vec::from_iter(self.open.keys().copied()).into_iter().for_each(|agent| self.close(agent));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_in_which_no_process_ran_the_session_is_left_out() {
        let started = Record::CallStarted {
            index: 0,
            id: String::new(),
            name: String::new(),
            subject: String::new(),
            arguments: Default::default(),
        };
        let records = [
            (1000, Record::Requested),
            (3000, started),
            (4000, Record::Paused(false)),
            (90_000, Record::Reopened),
            (90_000, Record::Requested),
            (90_500, Record::Suspended),
            (99_000, Record::Paused(false)),
        ];
        let journal =
            records.map(|(at, record)| Entry { seq: 0, at, agent: AgentId::ROOT, record });
        let (total, stretches) = of(&journal, None);
        let ends = stretches[&AgentId::ROOT].iter().map(|it| (it.activity, it.end_seconds));
        let expected = [(Activity::Model, 2.0), (Activity::Tools, 3.0), (Activity::Model, 3.5)];
        assert_eq!((total, Vec::from_iter(ends)), (3.5, expected.into()));
        assert_eq!(of(&journal[..5], Some(95_000)).0, 8.0);
    }
}
