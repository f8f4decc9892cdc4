//! How agents and sessions are described to people, programs and parents.

use std::{fmt, path::PathBuf, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;

use crate::{
    AgentId, Cost, Denial, Message, Role, SessionId, StepFailure, Tokens, ToolCall, Usage,
    WorkflowReport, Worktree,
};

/// Denials that a run's report lists, and how many of them it prints.
const MAX_RUN_DENIALS: usize = 1000;
const MAX_TOLD_DENIALS: usize = 20;
/// A workflow's failures that it prints.
const MAX_TOLD_FAILURES: usize = 20;

/// Where an agent's task stands.
#[derive(
    Debug,
    Default,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    /// Waiting for a place among its parent's running children.
    #[default]
    Queued,
    /// Working.
    Running,
    /// Waiting for an answer to a question or an approval.
    Asking,
    /// Stored midway; resuming the session carries it on.
    Suspended,
    /// It answered, and passed its checks.
    Completed,
    /// It could not go on.
    Failed,
    /// It or an ancestor was stopped.
    Interrupted,
    /// Its time ran out.
    Timeout,
    /// Its turns, tokens or money ran out.
    BudgetExhausted,
}

impl Status {
    /// Whether the task is over.
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Queued | Self::Running | Self::Asking | Self::Suspended)
    }

    /// The name in JSON output.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// What a live session is doing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    /// No agent has a task.
    Idle,
    /// At least one has.
    Running,
    /// At least one waits on a person.
    Waiting,
}

/// A command that an agent ran.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct CommandRun {
    /// The command line.
    pub command: String,
    /// Null if it was cut off or went on in the background.
    pub exit_code: Option<i32>,
}

/// The last run of a task's `verify` command.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Verification {
    /// Whether it exited with 0.
    pub passed: bool,
    /// Null if it was refused or cut off.
    pub exit_code: Option<i32>,
    /// What it printed, or why it did not run.
    pub output: String,
}

/// What came of a task. The runtime records every field but `summary` and `output`.
#[skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AgentResult {
    /// The task's place in the call that gave it.
    pub task_index: usize,
    /// The agent.
    pub subagent_id: AgentId,
    /// Its parent; `root` at depth 1.
    pub parent_id: AgentId,
    /// Its distance from the root.
    pub depth: u32,
    /// The name of its definition.
    pub agent: String,
    /// `PROVIDER/MODEL`.
    pub model: String,
    /// Where the task stands.
    pub status: Status,
    /// The final answer, after any earlier text that is needed to make sense of it.
    pub summary: String,
    /// Its own model requests.
    pub api_calls: u64,
    /// Its working time: not the time queued, suspended or waiting for a person.
    pub duration_seconds: f64,
    /// Its own tokens.
    pub tokens: Tokens,
    /// Its own cost.
    #[serde(flatten)]
    pub cost: Cost,
    /// The files that it wrote, edited or merged.
    pub files_written: Vec<String>,
    /// The commands that it ran.
    pub commands: Vec<CommandRun>,
    /// Why it did not complete.
    pub error: Option<String>,
    /// Steers that were accepted but never reached it, one a line.
    pub missed_steer: Option<String>,
    /// The question that it waits to have answered.
    pub question: Option<String>,
    /// The answer as JSON that matches the task's `output_schema`.
    pub output: Option<Value>,
    /// The last run of the task's `verify` command.
    pub verify: Option<Verification>,
    /// Its work that has not been merged.
    pub worktree: Option<Worktree>,
    /// What it was not allowed to do.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub denied: Vec<Denial>,
    /// The items of its checklist that it has not completed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub open_todos: Vec<String>,
    /// Present if the agent is a workflow. Its `output` is what the script returned.
    pub workflow: Option<WorkflowReport>,
}

/// A sub-agent as it is now.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Snapshot {
    /// The agent.
    pub subagent_id: AgentId,
    /// Its parent; `root` at depth 1.
    pub parent_id: AgentId,
    /// Its distance from the root.
    pub depth: u32,
    /// The name of its definition.
    pub agent: String,
    /// Its goal, shortened.
    pub goal: String,
    /// `PROVIDER/MODEL`.
    pub model: String,
    /// Where its task stands.
    pub status: Status,
    /// What it waits on and for how long at most, in words; null once it has ended.
    pub waiting_on: Option<String>,
    /// When it was given the task, in seconds since the Unix epoch.
    pub started_at: f64,
    /// Whether it is another program, whose own model requests are not counted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_program: bool,
    /// Whether its task began from its parent's history.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_fork: bool,
    /// Its own model requests.
    #[serde(default)]
    pub api_calls: u64,
    /// Tool calls started.
    pub tool_count: u64,
    /// The latest of them.
    pub last_tool: Option<String>,
    /// Its own tokens.
    pub tokens: Tokens,
    /// Its own cost.
    #[serde(flatten)]
    pub cost: Cost,
}

/// The state of a whole tree, as `musher run --json` prints it.
#[skip_serializing_none]
#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RunReport {
    /// Null if the run failed before it had a session.
    #[serialize_always]
    pub session_id: Option<SessionId>,
    /// The root's status.
    pub status: Status,
    /// The root's `PROVIDER/MODEL`, or the one that it fell back to.
    pub model: Option<String>,
    /// The root's last answer.
    pub output: String,
    /// Why it did not complete.
    pub error: Option<String>,
    /// Steers that never reached the root.
    pub missed_steer: Option<String>,
    /// The last run of the root's `verify` command.
    pub verify: Option<Verification>,
    /// The whole session's spend.
    pub usage: Usage,
    /// Every descendant, oldest first.
    pub agents: Vec<Arc<AgentResult>>,
    /// What any agent was not allowed to do since the latest prompt, oldest first.
    #[serde(default)]
    pub denied: Vec<AgentDenial>,
    /// Present if the root is a workflow: what went wrong in it.
    pub failures: Option<Vec<StepFailure>>,
}

/// A [`Denial`], and whose it was.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct AgentDenial {
    /// Absent for the root.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subagent_id: Option<AgentId>,
    /// What was denied.
    #[serde(flatten)]
    pub denial: Denial,
}

impl AgentDenial {
    /// Adds it to a run's denials, unless it is there already or there is no room.
    pub fn list_in(self, denials: &mut Vec<Self>) {
        if denials.len() < MAX_RUN_DENIALS && !denials.contains(&self) {
            denials.push(self);
        }
    }
}

impl fmt::Display for AgentDenial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Denial { tool, description } = &self.denial;
        match self.subagent_id {
            Some(id) => write!(f, "denied {tool} in {id}: {description}"),
            None => self.denial.fmt(f),
        }
    }
}

impl RunReport {
    /// One remark for each missed steer, unmerged worktree of an ended run, denial and failed step.
    pub fn loose_ends(&self) -> Vec<String> {
        let missed = self.missed_steer.iter().map(|text| format!("a steer did not land: {text}"));
        let mut remarks = Vec::from_iter(missed);
        for agent in &self.agents {
            let id = agent.subagent_id;
            if let Some(text) = &agent.missed_steer {
                remarks.push(format!("a steer did not land in {id}: {text}"));
            }
            if let Some(worktree) = agent.worktree.as_ref().filter(|_| self.status.has_ended()) {
                remarks.push(match (&self.failures, self.session_id) {
                    (Some(_), Some(session)) => format!(
                        "the work of {id} is not merged; it is at the git ref {}. To review and merge it, run `musher --resume {session}` and press Ctrl-T",
                        worktree.branch
                    ),
                    _ => unmerged_work(id, worktree),
                });
            }
        }
        remarks.extend(self.denied.iter().take(MAX_TOLD_DENIALS).map(AgentDenial::to_string));
        if let more @ 1.. = self.denied.len().saturating_sub(MAX_TOLD_DENIALS) {
            remarks.push(format!("and {more} more denials"));
        }
        let failures = self.failures.as_deref().unwrap_or_default();
        remarks.extend(failures.iter().take(MAX_TOLD_FAILURES).map(StepFailure::to_string));
        if let more @ 1.. = failures.len().saturating_sub(MAX_TOLD_FAILURES) {
            remarks.push(format!("and {more} more failures, which --json lists"));
        }
        remarks
    }

    /// An agent's status, if the tree has such an agent.
    pub fn status_of(&self, id: AgentId) -> Option<Status> {
        let subagent = || Some(self.agents.iter().find(|it| it.subagent_id == id)?.status);
        if id.is_root() { Some(self.status) } else { subagent() }
    }
}

/// Tells the person where to find a sub-agent's work that is not merged.
pub fn unmerged_work(id: AgentId, worktree: &Worktree) -> String {
    let (name, path) = (&worktree.branch, worktree.path.display());
    format!(
        "the work of {id} is not merged; it is at the git ref {name}, and in {path}. To merge it, resume the session and ask for that"
    )
}

/// A stored session, as lists show it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SessionSummary {
    /// The session.
    pub id: SessionId,
    /// Given at creation, or taken from the first prompt.
    pub title: String,
    /// The root's status; `queued` before the first prompt.
    pub status: Status,
    /// In seconds since the Unix epoch.
    pub started_at: f64,
    /// The root's working directory.
    pub cwd: PathBuf,
}

/// A message as public output shows it. Each tool result is one of these.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MessageView {
    /// Who it is from.
    pub role: Role,
    /// Its text.
    pub text: String,
    /// The calls that an assistant message makes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<CallView>,
    /// The call that a tool message answers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool_id: Option<String>,
}

/// A tool call as public output shows it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CallView {
    /// Pairs the call with its result.
    pub tool_id: String,
    /// The tool.
    pub name: String,
    /// The arguments as the model wrote them.
    pub arguments: String,
}

impl MessageView {
    /// The views of a history, in order.
    pub fn of(history: &[Arc<Message>]) -> Vec<Self> {
        let mut views = Vec::with_capacity(history.len());
        for message in history {
            let view = |text, tool_id| Self {
                role: message.role,
                text,
                tool_calls: message.calls().map(CallView::from).collect(),
                tool_id,
            };
            match message.role {
                Role::User | Role::Assistant => views.push(view(message.text(), None)),
                Role::Tool => views.extend(
                    message.results().map(|one| view(one.text.clone(), Some(one.call_id.clone()))),
                ),
            }
        }
        views
    }
}

impl From<&ToolCall> for CallView {
    fn from(call: &ToolCall) -> Self {
        let ToolCall { id, name, arguments } = call.clone();
        Self { tool_id: id, name, arguments }
    }
}
