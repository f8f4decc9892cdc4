//! The journal's records: facts about a session, from which all its state is folded.
//!
//! These are stored on users' disks. Add variants and defaulted fields freely; any other change
//! needs a migration in `musher-store`.

use std::{path::PathBuf, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    AgentId, AgentResult, AgentSpec, Approval, Assignment, Backend, Choice, Cost, Denial, Extra,
    McpKnown, Media, Millis, Mode, Note, Permissions, Profile, Progress, Reply, RequestId, Seq,
    Status, Terms, Tokens, ToolOutput, Usage, Verification, Workflow, Worktree,
};

/// A record in its place in the journal.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// Rises by one within a session.
    pub seq: Seq,
    /// When it happened.
    pub at: Millis,
    /// Whom it is about. Facts about the whole session belong to the root.
    pub agent: AgentId,
    /// What happened.
    pub record: Record,
}

/// One fact.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "each variant's comment covers its fields")]
pub enum Record {
    /// A system prompt and tool list came into use. Agents name it by this record's `seq`.
    Profiled(Arc<Profile>),
    /// The session began, with this root.
    Created { root: AgentSpec, mode: Mode },
    /// The person changed the root's model, the session's mode or the root's terms.
    Configured { backend: Backend, mode: Mode, terms: Box<Terms> },
    /// A command line added these `ask` and `deny` rules. They hold for the rest of the session.
    Restricted(Permissions),
    /// The session's working directory is now this one.
    Moved(PathBuf),
    /// New children are held in the queue, or no longer.
    Paused(bool),
    /// The root is to plan, in a session that had this mode before; or (`None`) no longer.
    Planning(Option<Mode>),
    /// The latest prompt is this plan, which the person approved. A compaction keeps it whole.
    PlanApproved(String),
    /// The process let go of the session with work unfinished.
    Suspended,
    /// A process took up unfinished work. Whatever was running before is gone.
    Reopened,
    /// The runtime itself went wrong.
    Fault(String),

    /// The root began on a prompt. Budgets count from here.
    Prompted,
    /// The person took the root's history back to before the `Prompted` record `prompt`.
    Undone { prompt: Seq },
    /// A sub-agent was given a task and joined its parent's queue.
    Assigned(Box<Assignment>),
    /// It left the queue. For the root: it took up a task with no prompt, to wait for a child.
    Started,
    /// It got a worktree, or its work there was committed, or (`None`) the worktree is gone.
    Isolated(Option<Worktree>),
    /// It waits for a place on a machine, as this text says, or (`None`) no longer. Working
    /// time stands still meanwhile.
    Queueing(Option<String>),
    /// Its program opened the session with this id, to which a later process can go back.
    Connected(String),
    /// The task is to end with this status, once everything that the agent owns has stopped.
    Ending { status: Status, error: Option<String> },
    /// The task ended. For a sub-agent this also posts the result to its parent's inbox.
    Ended(Arc<AgentResult>),

    /// A user message joined the history, taking the mail posted by these records from the inbox.
    Heard {
        source: Source,
        text: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        media: Vec<Media>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        mail: Vec<Seq>,
    },
    /// The person ended the agent's turn. It waits for the next message.
    Halted,
    /// A model request was made.
    Requested,
    /// It failed, and will be made again after a wait. If it `is_outage`, working time stands still
    /// until a model answers.
    Retrying {
        attempt: u32,
        wait_ms: Millis,
        cause: String,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_outage: bool,
    },
    /// It did not fit the model's context window, so the history is to be compacted.
    Overflowed { cause: String },
    /// It failed for good, and the rest of the task goes to this other model.
    FellBack {
        model: String,
        cause: String,
        /// The wait that the failed model's server asked for.
        #[serde(default)]
        asked_ms: Millis,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_outage: bool,
    },
    /// No model answers. After a wait, the agent tries again from its usual `model`. It `is_alone` if
    /// the provider has answered other agents since its last round.
    Stalled { model: String, wait_ms: Millis, cause: String, is_alone: bool },
    /// No model can be had for this cause, and the session is being suspended.
    Stranded(String),
    /// The agent used this much more than its other records show.
    Spent(Extra),
    /// The model's reply joined the history.
    Replied(Reply),
    /// The root answered the person, or gave up.
    Answered { text: String, status: Status, usage: Usage },
    /// The older part of the history was replaced by a summary.
    Compacted(Compaction),
    /// The outputs in these `CallFinished` records were replaced in the history by references.
    OutputsCleared(Vec<Seq>),

    /// The agent is a workflow, and begins a run of this script. The steps that earlier runs
    /// finished keep their results.
    Scripted(Arc<Workflow>),
    /// Its script said this.
    Noted(Note),
    /// Its script has got this far.
    Progressed(Progress),
    /// It is about to start many agents, and this tells the person so.
    FanningOut(String),

    /// The call at `index` in the latest reply began. From here on it may have had effects. A
    /// workflow's step is a call whose `id` is its key, at any index that is free.
    CallStarted {
        index: usize,
        id: String,
        name: String,
        subject: String,
        #[serde(default, skip_serializing_if = "Value::is_null")]
        arguments: Value,
    },
    /// It waits for sub-agents.
    CallWaiting { index: usize, wait: Wait },
    /// Its result joined the history, and told the agent of the mail posted by these records.
    CallFinished {
        index: usize,
        id: String,
        name: String,
        output: Box<ToolOutput>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        mail: Vec<Seq>,
    },
    /// The final answer was checked.
    Checked(Check),

    /// A notice was posted to the inbox. It is delivered before the next request, and causes none.
    Notified(String),
    /// As `Notified`, with news of an MCP server, after which the agent knows this of it.
    Briefed { server: String, known: McpKnown, text: String },
    /// As `Notified`, with something to follow for the rest of the task. A compaction repeats it.
    Instructed(String),
    /// As `Notified`, with the warning that the task is running out of something.
    Warned { allowance: Allowance, text: String },
    /// As `Notified`, with the agent's surroundings as they are now.
    Surveyed(String),
    /// As `Notified`, with a command that the person ran and what it printed.
    PersonRan(PersonsCommand),
    /// A steer was posted to the inbox.
    SteerAccepted(Steer),
    /// The `Heard` record before this one delivered it.
    SteerDelivered(Steer),
    /// The agent ended without hearing it.
    SteerMissed(Steer),
    /// The person took it back before the agent had heard it.
    SteerWithdrawn(Steer),

    /// The call at `index` asked the parent, or from the root the person, a question.
    Asked { request: RequestId, index: usize, question: String },
    /// The question needs no answer any more. The agent `still_asks` if it has other requests open.
    QuestionClosed {
        request: RequestId,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        still_asks: bool,
    },
    /// The agent named `asker` needs the person's approval.
    ApprovalRequested { request: RequestId, asker: String, purpose: Purpose, approval: Approval },
    /// The person answered, or (`None`) the request timed out or was withdrawn.
    ApprovalResolved {
        request: RequestId,
        choice: Option<Choice>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        still_asks: bool,
    },
    /// A running command is to go on without this approval.
    Forgone { purpose: Purpose, approval: Approval },
    /// Something was denied outside a call: to `verify`, or to start the agent's program.
    Denied(Denial),
}

impl Record {
    /// The status that its agent has from here on, if the record sets one. Between `Suspended` and
    /// `Reopened`, every agent that has a task is suspended instead.
    pub fn status(&self) -> Option<Status> {
        match self {
            Self::Created { .. } | Self::Assigned(_) => Some(Status::Queued),
            Self::Asked { .. }
            | Self::ApprovalRequested { .. }
            | Self::QuestionClosed { still_asks: true, .. }
            | Self::ApprovalResolved { still_asks: true, .. } => Some(Status::Asking),
            Self::Prompted
            | Self::Started
            | Self::Ending { .. }
            | Self::QuestionClosed { .. }
            | Self::ApprovalResolved { .. } => Some(Status::Running),
            Self::Ended(result) => Some(result.status),
            _ => None,
        }
    }

    /// The media that it names. The store keeps their content beside it.
    pub fn media(&self) -> &[Media] {
        match self {
            Self::Heard { media, .. } => media,
            Self::CallFinished { output, .. } => &output.media,
            Self::SteerAccepted(steer) => &steer.media,
            _ => &[],
        }
    }
}

/// A summary that stands in for the older part of a history. The journal keeps all of it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Compaction {
    /// The user message that the history now starts with.
    pub summary: String,
    /// The first record whose message stays.
    pub kept_from: Seq,
    /// The children's results that it replaced before the model had seen them, by the records that
    /// posted them. They go back to the inbox.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unseen: Vec<Seq>,
    /// The bytes of such results that one request has room for.
    #[serde(default)]
    pub room_bytes: usize,
    /// What the request for the summary used.
    pub tokens: Tokens,
    /// What that cost.
    #[serde(flatten)]
    pub cost: Cost,
}

/// What a task can run out of.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Allowance {
    /// `timeout_s`.
    Time,
    /// `max_turns`.
    Turns,
    /// `max_total_tokens`.
    Tokens,
    /// `max_cost_usd`, or `confirm_cost_usd` where nobody can confirm.
    Cost,
}

/// Where a user message came from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// The person's prompt, or the parent's brief.
    Task,
    /// A steer, word for word.
    Steer,
    /// Sub-agents' results and questions.
    Subagents,
    /// The runtime asks the model to go on after a truncated or empty reply.
    Continuation,
    /// The runtime reports a failed check.
    Correction,
    /// The runtime warns of a loop.
    LoopWarning,
    /// The runtime reminds a sub-agent of the open items on its checklist.
    Reminder,
    /// The runtime tells of a change to the agent's files, such as the person's merge.
    Notice,
}

/// A shell command that the person ran themselves.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PersonsCommand {
    /// As they typed it.
    pub command: String,
    /// Both of its streams, and how it ended unless it succeeded.
    pub output: String,
    /// Whether it did not exit with 0.
    pub has_failed: bool,
}

/// Text for an agent that is still working.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Steer {
    /// Chosen by the sender, or else by the kernel. A repeat is not delivered again.
    pub id: String,
    /// What the agent is to hear.
    pub text: String,
    /// What comes with the text of a prompt.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub media: Vec<Media>,
    /// When.
    pub timing: Timing,
    /// Whether the kernel chose `id`, which no sender will therefore repeat.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_generated_id: bool,
    /// Whether the person wrote it, rather than an ancestor of the agent.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_from_person: bool,
}

/// When a steer is delivered.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Timing {
    /// At once: a request in flight is made again, and a command goes to the background.
    Now,
    /// Before the next request.
    NextTurn,
    /// As a new prompt, once the root has answered the present one.
    AfterAnswer,
}

/// A call's wait for sub-agents.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Wait {
    /// What the call reports on, in order.
    pub slots: Vec<Slot>,
    /// What ends the wait.
    pub until: Until,
    /// When it ends regardless.
    pub deadline: Option<Millis>,
}

/// One entry in the results of a [`Wait`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Slot {
    /// This agent's result.
    Agent(AgentId),
    /// A task that no agent was given, and why.
    Refused(String),
}

impl Slot {
    /// The agent, if the task was given to one.
    pub fn agent(&self) -> Option<AgentId> {
        match self {
            Self::Agent(id) => Some(*id),
            Self::Refused(_) => None,
        }
    }
}

/// What ends a [`Wait`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Until {
    /// All of the agents end, or the waiter gets a steer or a question.
    All,
    /// Any of them ends, or the waiter gets a steer or a question.
    Any,
    /// All of them, already told to stop, have done so.
    Stopped,
}

/// The outcome of a check on a final answer.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Check {
    /// The answer as JSON that matches `output_schema`, or how it does not.
    Output(Result<Value, String>),
    /// The `verify` command ran, or was refused.
    Verify(Verification),
    /// The hooks on stopping ran.
    Hooks {
        /// Whether the agent may stop.
        passed: bool,
    },
}

/// What an approval is for.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    /// The call at this index in the latest reply.
    Call(usize),
    /// The task's `verify` command.
    Verify,
    /// Starting the agent's program.
    Launch,
    /// Spending past `confirm_cost_usd`.
    Spend,
    /// Starting a workflow's agents, which are likely to cost this many dollars.
    FanOut(f64),
}
