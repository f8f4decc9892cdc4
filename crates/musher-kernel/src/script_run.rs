//! What only the present process knows of a workflow: where its script stands.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use musher_protocol::{DELEGATE_TASK, MERGE_SUBAGENT, RUN_WORKFLOW, Seq, Step};

/// This many tasks are a large fan-out.
const LARGE_FAN_OUT: usize = 20;

/// One run of a script in this process.
#[derive(Debug, Default)]
pub(crate) struct Run {
    /// The record at which it began.
    pub(crate) began: Seq,
    /// The script has had every result that was stored before.
    pub(crate) is_caught_up: bool,
    /// The keys of the steps whose results it waits for.
    pub(crate) awaited: BTreeSet<String>,
    /// Those that have one, by its order.
    pub(crate) ready: BTreeMap<u64, String>,
    /// Those that have not begun, by [`Lane`].
    pub(crate) lanes: [VecDeque<Step>; Lane::ALL.len()],
    pub(crate) notes: usize,
    /// The tasks that it has asked for, but for those of earlier runs, and how many they were when the
    /// person was last told.
    tasks: usize,
    announced: usize,
    /// The JSON that it returned.
    pub(crate) value: Option<String>,
}

impl Run {
    pub(crate) fn new(began: Seq) -> Self {
        Self { began, ..Self::default() }
    }

    pub(crate) fn count_tasks(&mut self, added: usize) {
        self.tasks += added;
        if added >= LARGE_FAN_OUT {
            self.announced = 0;
        }
    }

    /// The tasks that have begun and those that wait, if it is time to tell the person: many have come
    /// at once, or their number has doubled.
    pub(crate) fn take_fan_out(&mut self) -> Option<(usize, usize)> {
        let waiting = self.lanes[Lane::Tasks as usize].len();
        (waiting > 0 && self.tasks >= LARGE_FAN_OUT.max(2 * self.announced)).then(|| {
            self.announced = self.tasks;
            (self.tasks - waiting, waiting)
        })
    }
}

/// Steps of one kind begin in the order in which the script asked for them.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Lane {
    Merges,
    Commands,
    Tasks,
}

impl Lane {
    pub(crate) const ALL: [Self; 3] = [Self::Merges, Self::Commands, Self::Tasks];

    pub(crate) fn of(tool: &str) -> Self {
        match tool {
            MERGE_SUBAGENT => Self::Merges,
            DELEGATE_TASK | RUN_WORKFLOW => Self::Tasks,
            _ => Self::Commands,
        }
    }
}
