//! What the journal says of a workflow: its script, and the steps that have ended.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use musher_protocol::{
    AgentId, Details, Note, Progress, Seq, StepFailure, StepKind, StepResult, ToolOutput, Workflow,
};

use serde::Deserialize;
use serde_json::Value;

use super::{Call, Stage};

/// It outlives the runs of its script, and any edit to that.
#[derive(Debug, Default)]
pub(crate) struct Flow {
    pub(crate) workflow: Arc<Workflow>,
    /// The record at which the present or latest run began.
    pub(crate) began: Seq,
    /// By the step's key.
    pub(crate) results: BTreeMap<String, Ended>,
    pub(crate) result_bytes: usize,
    /// The agents of the steps that were cut short, by key. They go on when those are asked for again.
    pub(crate) unfinished: BTreeMap<String, AgentId>,
    /// The agents whose work it has merged.
    pub(crate) merged: BTreeSet<AgentId>,
    /// How many results the present run began with.
    pub(crate) kept: usize,
    /// What it has been told, which is for its agents. By record.
    pub(crate) messages: BTreeMap<Seq, String>,
    /// How many notes of this run are stored.
    pub(crate) notes: usize,
    pub(crate) failures: Vec<StepFailure>,
    pub(crate) progress: Progress,
    steps_ended: u64,
}

#[derive(Debug)]
pub(crate) struct Ended {
    /// Its place among all the results, in which the script gets them.
    pub(crate) order: u64,
    pub(crate) result: StepResult,
    /// If not, the step was refused or cut short, and the next run makes it again.
    is_finished: bool,
}

impl Flow {
    /// Whether another run would have a step to make.
    pub(crate) fn has_unfinished_steps(&self) -> bool {
        self.results.values().any(|it| !it.is_finished)
    }

    pub(super) fn begin_run(&mut self, seq: Seq) {
        self.results.retain(|_, it| it.is_finished);
        self.result_bytes = self.results.values().map(|it| it.result.output.len()).sum();
        (self.began, self.kept) = (seq, self.results.len());
        (self.notes, self.failures, self.progress) = Default::default();
    }

    /// The script has thrown. If a command had just failed, the next run tries that again: with the
    /// same result it could only throw again, whatever the person has mended.
    pub(super) fn blame_latest_command(&mut self) {
        if let Some(latest) = self.results.values_mut().find(|it| it.order == self.steps_ended) {
            latest.is_finished &= latest.result.exit_code.is_none_or(|code| code == 0);
        }
    }

    pub(super) fn end_step(&mut self, call: &Call, output: &ToolOutput) {
        let exit_code = output.command.as_ref().and_then(|run| run.exit_code);
        let is_merge = matches!(output.details, Some(Details::Merge { .. }));
        if is_merge && !output.is_error {
            let arguments: Value = call.call.arguments.parse().unwrap_or_default();
            self.merged.extend(AgentId::deserialize(&arguments["subagent_id"]));
        }
        let is_finished = !output.is_error || exit_code.is_some() || is_merge;
        let key = call.call.id.clone();
        if is_finished {
            self.unfinished.remove(&key);
        } else if let Stage::Waiting(wait) = &call.stage {
            let agent = wait.slots.first().and_then(|slot| slot.agent());
            self.unfinished.extend(agent.map(|agent| (key.clone(), agent)));
        }
        let result = StepResult {
            output: output.text.as_str().into(),
            exit_code,
            is_error: output.is_error,
        };
        self.result_bytes += output.text.len();
        self.steps_ended += 1;
        self.results.insert(key, Ended { order: self.steps_ended, result, is_finished });
    }

    pub(super) fn take_note(&mut self, note: &Note) {
        self.notes += 1;
        match note {
            Note::Phase(_) | Note::Log(_) => {}
            Note::Failed(failure) => {
                failure.subagent_id.inspect(|&id| self.forget_failure(failure.step, id));
                self.failures.push(failure.clone());
            }
            Note::Mended(step, id) => self.forget_failure(*step, *id),
        }
    }

    fn forget_failure(&mut self, step: StepKind, id: AgentId) {
        self.failures.retain(|it| (it.step, it.subagent_id) != (step, Some(id)));
    }
}
