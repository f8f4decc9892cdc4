//! What listeners are told.
//!
//! Each journal entry is exactly one event with the same `seq`, so a listener that falls behind
//! catches up by reading the journal. Streamed deltas are the only events that are not stored.

use std::{path::PathBuf, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;

use crate::{
    AgentId, AgentResult, CallView, Choice, CommandRun, Cost, Denial, Details, Mode,
    PersonsCommand, Progress, RequestId, Role, Seq, SessionId, Snapshot, Source, Spend, Status,
    TodoItem, Tokens, Usage, Worktree,
};

/// Something that happened in a session.
#[skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Event {
    /// Its type and payload.
    #[serde(flatten)]
    pub body: EventBody,
    /// The session.
    pub session_id: SessionId,
    /// The agent that it is about. Events about the whole session name `root`.
    pub agent_id: AgentId,
    /// That agent's status from here on, if the event sets one. From `session.suspended` until
    /// `session.reopened`, every agent that has a task is `suspended` instead.
    pub agent_status: Option<Status>,
    /// Its place in the journal; absent from deltas.
    pub seq: Option<Seq>,
    /// When it was stored, in seconds since the Unix epoch; absent from deltas.
    pub at: Option<f64>,
}

/// The types of [`Event`]. Where `subagent_id` is optional, its absence means the root.
#[skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", content = "payload")]
#[expect(missing_docs, reason = "each variant's comment covers its fields")]
pub enum EventBody {
    /// A system prompt and these tools came into use.
    #[serde(rename = "profile.stored")]
    ProfileStored { tools: Vec<String> },
    /// The session began.
    #[serde(rename = "session.created")]
    SessionCreated {
        agent: String,
        model: String,
        mode: Mode,
        /// The widest mode that the root's definition allows, if it sets one.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        ceiling: Option<Mode>,
        cwd: PathBuf,
    },
    /// The root's model or terms, or the session's mode, changed.
    #[serde(rename = "session.configured")]
    SessionConfigured { model: String, mode: Mode },
    /// A command line added these rules, which hold for the rest of the session.
    #[serde(rename = "session.restricted")]
    SessionRestricted { ask: Vec<String>, deny: Vec<String> },
    /// The session goes on in another working directory.
    #[serde(rename = "session.moved")]
    SessionMoved { cwd: PathBuf },
    /// The process let go of the session with work unfinished.
    #[serde(rename = "session.suspended")]
    SessionSuspended {},
    /// A process took up that work.
    #[serde(rename = "session.reopened")]
    SessionReopened {},
    /// The root's history went back to before the `message.start` with this `seq`.
    #[serde(rename = "session.undone")]
    SessionUndone { prompt_seq: Seq },
    /// New children are held in the queue, or no longer.
    #[serde(rename = "delegation.paused")]
    DelegationPaused { paused: bool },
    /// The root is to plan, in a session that had `mode_before`; or (null) no longer.
    #[serde(rename = "session.planning")]
    SessionPlanning {
        #[serialize_always]
        mode_before: Option<Mode>,
    },
    /// The latest prompt is a plan that the person approved.
    #[serde(rename = "plan.approved")]
    PlanApproved {},
    /// The person ran a command. The root hears of it before its next request.
    #[serde(rename = "shell.complete")]
    ShellComplete(PersonsCommand),

    /// The root began on a prompt.
    #[serde(rename = "message.start")]
    MessageStart {},
    /// A piece of the root's reply.
    #[serde(rename = "message.delta")]
    MessageDelta { text: String },
    /// A message joined an agent's history. User messages have a `source`; replies have `tokens`.
    #[serde(rename = "message.stored")]
    MessageStored {
        subagent_id: Option<AgentId>,
        role: Role,
        text: String,
        #[serde(default, skip_serializing_if = "String::is_empty")]
        reasoning: String,
        source: Option<Source>,
        /// The names of the files that came with it.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        attachments: Vec<String>,
        /// The calls that a reply makes. A `call_index` is a place in an agent's latest list.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<CallView>,
        /// Whether the reply was stopped midway, so that its usage is not known.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_stopped: bool,
        tokens: Option<Tokens>,
        #[serde(flatten, skip_serializing_if = "Cost::is_unknown")]
        cost: Cost,
    },
    /// The root answered, or gave up. `usage` covers the whole session.
    #[serde(rename = "message.complete")]
    MessageComplete { text: String, usage: Usage, status: AnswerStatus },
    /// A piece of an agent's reasoning.
    #[serde(rename = "reasoning.delta")]
    ReasoningDelta { subagent_id: Option<AgentId>, text: String },
    /// A model request was made. Deltas before it that were never stored are void.
    #[serde(rename = "request.start")]
    RequestStart { subagent_id: Option<AgentId> },
    /// An agent used this much besides what `request.start` and its replies show.
    #[serde(rename = "usage.extra")]
    UsageExtra(crate::Extra),
    /// Nothing is left running. `status` is the root's.
    #[serde(rename = "tree.idle")]
    TreeIdle {
        status: Status,
        #[serialize_always]
        error: Option<String>,
    },

    /// A tool call began. `subject` is its main argument, shortened.
    #[serde(rename = "tool.start")]
    ToolStart {
        subagent_id: Option<AgentId>,
        tool_id: String,
        name: String,
        subject: String,
        #[serde(default)]
        call_index: usize,
        /// As JSON, or as the model's text if that is not JSON or is nested too deeply.
        #[serde(default, skip_serializing_if = "Value::is_null")]
        arguments: Value,
    },
    /// A tool call waits for these sub-agents.
    #[serde(rename = "tool.waiting")]
    ToolWaiting { subagent_id: Option<AgentId>, call_index: usize, subagent_ids: Vec<AgentId> },
    /// A tool call got its result. A call that was never run has no `tool.start`.
    #[serde(rename = "tool.complete")]
    ToolComplete {
        subagent_id: Option<AgentId>,
        tool_id: String,
        name: String,
        output: String,
        is_error: bool,
        /// The typed form of `diff` or `todo`.
        details: Option<Details>,
        /// What `write` or `edit` changed.
        diff: Option<String>,
        command: Option<CommandRun>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        files_written: Vec<String>,
        /// The whole checklist that `todo` set.
        todo: Option<Vec<TodoItem>>,
        /// What it was not allowed to do.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        denied: Vec<Denial>,
    },

    /// A sub-agent was given a task.
    #[serde(rename = "subagent.start")]
    SubagentStart(Box<Snapshot>),
    /// It left the queue.
    #[serde(rename = "subagent.running")]
    SubagentRunning { subagent_id: AgentId },
    /// A piece of its reply.
    #[serde(rename = "subagent.delta")]
    SubagentDelta { subagent_id: AgentId, text: String },
    /// Its worktree was made or committed, or (null) is gone.
    #[serde(rename = "subagent.worktree")]
    SubagentWorktree {
        subagent_id: AgentId,
        #[serialize_always]
        worktree: Option<Worktree>,
    },
    /// Its task ended.
    #[serde(rename = "subagent.complete")]
    SubagentComplete(Arc<AgentResult>),
    /// The person ended an agent's turn. It takes no other until a message joins its history.
    #[serde(rename = "agent.halted")]
    AgentHalted { subagent_id: Option<AgentId> },
    /// An agent is stopping what it owns, and will then end with `status`.
    #[serde(rename = "agent.ending")]
    AgentEnding { subagent_id: Option<AgentId>, status: Status },

    /// The agent is a workflow, and begins a run of its script. Its steps come as tool calls.
    #[serde(rename = "workflow.start")]
    WorkflowStart { subagent_id: Option<AgentId>, name: String },
    /// It has got this far.
    #[serde(rename = "workflow.progress")]
    WorkflowProgress { subagent_id: Option<AgentId>, progress: Progress },

    /// A steer was accepted.
    #[serde(rename = "steer.queued")]
    SteerQueued(Receipt),
    /// It entered the agent's history.
    #[serde(rename = "steer.delivered")]
    SteerDelivered(Receipt),
    /// The agent ended first.
    #[serde(rename = "steer.missed")]
    SteerMissed(Receipt),
    /// The person took it back first.
    #[serde(rename = "steer.withdrawn")]
    SteerWithdrawn(Receipt),

    /// An agent needs the person's approval. `agent` is the name of its definition.
    #[serde(rename = "approval.request")]
    ApprovalRequest {
        request_id: RequestId,
        subagent_id: Option<AgentId>,
        agent: String,
        tool: String,
        /// `reason` and `details` as one text.
        description: String,
        /// Why it is asked.
        reason: String,
        /// The command, diff or other input that it is about.
        details: Option<Details>,
        /// The call that needs it, if it is for one.
        call_index: Option<usize>,
        /// The end of `description`, where that is the change to a file.
        diff: Option<String>,
        /// What a choice of `session` or `always` would remember.
        grants: Vec<String>,
    },
    /// It was answered, or (null) timed out or was withdrawn.
    #[serde(rename = "approval.resolved")]
    ApprovalResolved {
        request_id: RequestId,
        #[serialize_always]
        choice: Option<Choice>,
    },
    /// The root, or an MCP server that any agent is calling, asks the person a question.
    #[serde(rename = "question.request")]
    QuestionRequest {
        request_id: RequestId,
        text: String,
        /// The MCP tool whose server asks.
        tool: Option<String>,
    },
    /// A sub-agent asks its parent a question.
    #[serde(rename = "subagent.question")]
    SubagentQuestion { request_id: RequestId, subagent_id: AgentId, text: String },
    /// A question needs no answer any more.
    #[serde(rename = "question.resolved")]
    QuestionResolved { request_id: RequestId },

    /// News of an agent's progress.
    #[serde(rename = "status.update")]
    StatusUpdate {
        subagent_id: Option<AgentId>,
        kind: UpdateKind,
        text: String,
        /// The model that a `fallback` goes on with.
        model: Option<String>,
        /// What a `compaction` used.
        tokens: Option<Tokens>,
        #[serde(flatten, skip_serializing_if = "Cost::is_unknown")]
        cost: Cost,
    },
    /// The runtime itself went wrong.
    #[serde(rename = "error")]
    Error { subagent_id: Option<AgentId>, message: String },
}

impl EventBody {
    /// A `status.update` that is only text.
    pub fn update(subagent_id: Option<AgentId>, kind: UpdateKind, text: String) -> Self {
        Self::StatusUpdate {
            subagent_id,
            kind,
            text,
            model: None,
            tokens: None,
            cost: Cost::UNKNOWN,
        }
    }

    /// What it adds to the spend of the agent that it is about.
    pub fn spend(&self) -> Spend {
        match *self {
            Self::RequestStart { .. } => Spend::request(),
            Self::UsageExtra(extra) => extra.spend(),
            // A stopped reply has no usage, which must not make a known cost unknown.
            Self::MessageStored { tokens: Some(tokens), cost, is_stopped: false, .. }
            | Self::StatusUpdate { tokens: Some(tokens), cost, .. } => Spend::reply(tokens, cost),
            _ => Spend::default(),
        }
    }
}

/// How the root's answer came about.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AnswerStatus {
    /// The model finished it.
    Complete,
    /// The root was stopped.
    Interrupted,
    /// The root failed or ran into a limit.
    Error,
}

/// What a `status.update` is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum UpdateKind {
    /// A model request failed and will be made again.
    Retry,
    /// A request is held back because its provider asked for a pause. Not stored.
    Backoff,
    /// The agent goes on with another model.
    Fallback,
    /// A request did not fit the context window.
    Overflow,
    /// The history was compacted.
    Compaction,
    /// The final answer was checked.
    Check,
    /// A workflow begins a phase.
    Phase,
    /// A workflow's script has logged a line, or is about to start many agents.
    Log,
    /// A workflow's step went wrong.
    Failure,
    /// An agent that is another program opened a session of its own.
    Program,
    /// The agent waits for a place on another machine, or for its command's turn. That is not working time.
    Queued,
    /// It waits for that no longer.
    Dequeued,
    /// A running command, `verify` or an agent's program did not get an approval.
    Denial,
    /// The agent's files changed, and it will be told so before its next request.
    Notice,
    /// The date, branch, mode or audience has changed, and the root will be told so.
    Surroundings,
    /// A background job serves at an address, or was stopped with its agent. Not stored.
    Job,
    /// Something was skipped, such as an MCP server that did not start. Not stored.
    Warning,
}

/// Which steer an event is about.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Receipt {
    /// The sender's id for it, or a generated one.
    pub steer_id: String,
    /// Its target; null for the root.
    pub subagent_id: Option<AgentId>,
    /// Its text.
    pub text: String,
    /// Whether an ancestor of the agent wrote it, rather than the person.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_from_ancestor: bool,
}
