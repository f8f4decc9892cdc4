//! Workflows: agents whose steps a script decides, in place of a model.

use std::{fmt, path::PathBuf, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;

use crate::{AgentId, Cost, text::headline};

/// The tool that starts a workflow.
pub const RUN_WORKFLOW: &str = "run_workflow";
/// With an agent's id and a JSON Pointer after it, the path at which `read` gives that part of the
/// agent's result.
pub const RESULT_PATH: &str = "musher://result/";

/// Characters of a failure's subject, and of its cause, in a line for the person.
const MAX_TOLD_CHARS: usize = 200;

/// A script with its input.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Workflow {
    /// From its `meta`, or else its file.
    pub name: String,
    /// The JavaScript.
    pub source: String,
    /// Its `args`, as JSON.
    pub args: Option<String>,
    /// The file that is read again when the session is resumed.
    pub path: Option<PathBuf>,
}

impl Workflow {
    /// What stands for the name of a definition in its agent's results.
    pub fn agent_name(&self) -> String {
        format!("workflow:{}", self.name)
    }
}

/// A tool call that a script asks for.
#[derive(Debug, Clone, PartialEq)]
pub struct Step {
    /// Stands for its content, and for how often the script has asked for the same before.
    pub key: String,
    /// `delegate_task`, `bash`, `merge_subagent` or `run_workflow`.
    pub tool: String,
    /// One JSON object.
    pub arguments: Value,
    /// What the agent that it starts is likely to cost, if the model has a price.
    pub likely_usd: Option<f64>,
}

/// What came of a [`Step`].
#[derive(Debug, Clone, PartialEq)]
pub struct StepResult {
    /// The call's text.
    pub output: Arc<str>,
    /// Of its command, if that ran to its end.
    pub exit_code: Option<i32>,
    /// Whether the call failed.
    pub is_error: bool,
}

/// What a script did between getting a result and having to wait again.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Stride {
    /// In the order in which it asked for them.
    pub steps: Vec<Step>,
    /// Likewise. A replay gives the same ones again.
    pub notes: Vec<Note>,
    /// How far it has got.
    pub progress: Progress,
    /// The JSON that it returned, once no step is outstanding, or else what it threw.
    pub end: Option<Result<String, String>>,
}

/// Something that a script has to say.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Note {
    /// A phase begins.
    Phase(String),
    /// A line for the person.
    Log(String),
    /// A step went wrong. This replaces an earlier failure of the same kind and agent.
    Failed(StepFailure),
    /// A later step has made up for this agent's failure of this kind.
    Mended(StepKind, AgentId),
}

/// Something in a workflow that went wrong.
#[skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct StepFailure {
    /// What kind of thing.
    pub step: StepKind,
    /// The agent that did the task, or whose work was to be merged.
    pub subagent_id: Option<AgentId>,
    /// The task's goal or the command, shortened.
    pub subject: String,
    /// The agent's or the merge's `status`, or `failed`.
    pub status: String,
    /// Why.
    pub error: String,
}

/// What a [`StepFailure`] is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum StepKind {
    /// An agent did not complete.
    Task,
    /// A command did not run to its end.
    Sh,
    /// Work was not merged.
    Merge,
    /// The script threw an error in a branch that the rest went on without.
    Script,
}

impl fmt::Display for StepFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.step)?;
        if let Some(id) = self.subagent_id {
            write!(f, " {id}")?;
        }
        if !self.subject.is_empty() {
            write!(f, " ({})", headline(&self.subject, MAX_TOLD_CHARS))?;
        }
        write!(f, " {}: {}", self.status, headline(&self.error, MAX_TOLD_CHARS))
    }
}

/// How far a workflow has got.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Progress {
    /// The latest phase that the script has named, or nothing.
    pub phase: String,
    /// Its tasks.
    pub agents: Tally,
    /// Its merges. One that is retried counts once.
    pub merges: Tally,
}

/// Counts of one kind of step.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Tally {
    /// Those that the script has asked for so far.
    pub total: u32,
    /// Those of them that have ended.
    pub ended: u32,
    /// Those of these that failed.
    pub failed: u32,
}

impl fmt::Display for Progress {
    /// Such as `Fix: 12/200 agents, 3/11 merges, 1 failed`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let begun = [(self.agents, "agents"), (self.merges, "merges")];
        let begun = begun.into_iter().filter(|(tally, _)| tally.total > 0);
        let mut counts =
            Vec::from_iter(begun.map(|(it, what)| format!("{}/{} {what}", it.ended, it.total)));
        if let failed @ 1.. = self.agents.failed.saturating_add(self.merges.failed) {
            counts.push(format!("{failed} failed"));
        }
        let gap = if self.phase.is_empty() || counts.is_empty() { "" } else { ": " };
        write!(f, "{}{gap}{}", self.phase, counts.join(", "))
    }
}

/// What a workflow's result has besides an agent's.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WorkflowReport {
    /// The agents below it.
    pub agents: usize,
    /// What they have cost in this run.
    #[serde(flatten)]
    pub cost: Cost,
    /// Oldest first.
    pub failures: Vec<StepFailure>,
    /// Its children whose work had not been merged when it ended.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unmerged: Vec<AgentId>,
    /// The finished steps of earlier runs that this one began with.
    #[serde(default)]
    pub kept_steps: usize,
}
