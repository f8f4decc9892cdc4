//! The tool calls of one reply, or the steps that a workflow is making.

use std::hash::{DefaultHasher, Hash, Hasher};

use musher_protocol::{Approval, Message, Seq, ToolCall, ToolOutput, Wait};
use serde::Deserialize;

#[derive(Debug, Default)]
pub(crate) struct Batch {
    pub(crate) calls: Vec<Call>,
    /// A result in this batch shows a child's question, so no other call may go on waiting.
    pub(crate) shows_question: bool,
    /// Stands for the calls and their results, whatever order they finished in.
    fingerprint: u64,
    /// A workflow's is never over: further calls take the places of finished ones.
    is_endless: bool,
}

#[derive(Debug)]
pub(crate) struct Call {
    pub(crate) call: ToolCall,
    pub(crate) stage: Stage,
    pub(crate) answers: Answers,
    /// The record that started it.
    pub(crate) serial: Seq,
    /// An earlier process started it.
    pub(crate) is_carried_over: bool,
}

impl Call {
    fn pending(call: ToolCall) -> Self {
        let answers = Answers::default();
        Self { call, stage: Stage::Pending, answers, serial: 0, is_carried_over: false }
    }
}

/// What has come of the approvals that one action asked for.
#[derive(Debug, Default)]
pub(crate) struct Answers {
    pub(crate) approved: Vec<Approval>,
    pub(crate) refused: Vec<Approval>,
    /// It has asked in the middle of a command, so it may have had effects.
    pub(crate) has_begun: bool,
}

impl Answers {
    pub(crate) fn count(&self) -> usize {
        self.approved.len() + self.refused.len()
    }
}

#[derive(Debug, PartialEq)]
pub(crate) enum Stage {
    Pending,
    /// An operation, a question or an approval is open for it.
    Started,
    Waiting(Wait),
    Finished,
}

/// What makes one delegation's results the same as another's.
#[derive(Deserialize)]
struct Gist {
    results: Vec<ResultGist>,
}

#[derive(Deserialize, Hash)]
struct ResultGist {
    status: String,
    summary: String,
}

impl Batch {
    pub(super) fn of(message: &Message) -> Option<Self> {
        let calls: Vec<_> = message.calls().map(|call| Call::pending(call.unwrapped())).collect();
        (!calls.is_empty()).then(|| Self { calls, ..Self::default() })
    }

    pub(super) fn endless() -> Self {
        Self { is_endless: true, ..Self::default() }
    }

    /// Where a workflow's next step goes.
    pub(crate) fn free_index(&self) -> usize {
        self.calls.iter().position(|it| it.stage == Stage::Finished).unwrap_or(self.calls.len())
    }

    pub(super) fn put(&mut self, index: usize, call: ToolCall) -> Option<()> {
        (index == self.free_index()).then_some(())?;
        match self.calls.get_mut(index) {
            Some(finished) => *finished = Call::pending(call),
            None => self.calls.push(Call::pending(call)),
        }
        Some(())
    }

    pub(crate) fn open(&self) -> impl Iterator<Item = &Call> {
        self.calls.iter().filter(|call| call.stage != Stage::Finished)
    }

    /// The indexes of the calls whose stage passes `test`.
    pub(crate) fn indexes(&self, test: impl Fn(&Stage) -> bool) -> Vec<usize> {
        (0..self.calls.len()).filter(|&index| test(&self.calls[index].stage)).collect()
    }

    pub(crate) fn waits(&self) -> impl Iterator<Item = (usize, &Wait)> {
        self.calls.iter().enumerate().filter_map(|(index, call)| match &call.stage {
            Stage::Waiting(wait) => Some((index, wait)),
            Stage::Pending | Stage::Started | Stage::Finished => None,
        })
    }

    /// Marks an open call as finished. Gives the batch's fingerprint if it was the last.
    pub(super) fn finish(&mut self, index: usize, output: &ToolOutput) -> Option<Option<u64>> {
        let open = self.calls.get_mut(index).filter(|call| call.stage != Stage::Finished)?;
        open.stage = Stage::Finished;
        if self.is_endless {
            return Some(None);
        }
        let mut hasher = DefaultHasher::new();
        (&open.call.name, &open.call.arguments).hash(&mut hasher);
        // Children's ids and times differ even when nothing else does.
        match (open.call.name == "delegate_task").then(|| serde_json::from_str(&output.text)) {
            Some(Ok(Gist { results })) => results.hash(&mut hasher),
            _ => output.text.hash(&mut hasher),
        }
        self.fingerprint = self.fingerprint.wrapping_add(hasher.finish());
        let is_done = self.calls.iter().rev().all(|call| call.stage == Stage::Finished);
        Some(is_done.then_some(self.fingerprint))
    }
}
