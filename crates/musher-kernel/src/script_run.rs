//! What only the present process knows of a workflow: where its script stands.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use musher_protocol::{DELEGATE_TASK, MERGE_SUBAGENT, RUN_WORKFLOW, Seq, Step};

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
    /// The size of the latest fan-out that the person was told of.
    pub(crate) announced: usize,
    /// The JSON that it returned.
    pub(crate) value: Option<String>,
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
