//! What the kernel asks the driver to do, and what the driver reports back.

use std::{path::PathBuf, sync::Arc};

use musher_protocol::{
    AgentId, AgentProgram, Backend, Compaction, Content, Entry, Isolation, Mode, ModelError,
    Profile, Reply, Rights, Seq, StepResult, Stride, Terms, ToolCall, ToolOutcome, ToolOutput,
    ToolRequest, Workflow, Worktree,
};
use serde_json::Value;

/// What came of the inputs since the last step.
#[derive(Debug, Default)]
pub struct Step {
    /// To be stored, all or none.
    pub entries: Vec<Entry>,
    /// To be carried out in order, and only once the entries are stored.
    pub effects: Vec<Effect>,
}

/// Names an operation. The kernel drops an outcome whose operation it no longer awaits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct OpId {
    /// The agent that owns it.
    pub agent: AgentId,
    pub(crate) number: u64,
}

/// One thing for the driver to do.
#[derive(Debug, Clone, PartialEq)]
pub enum Effect {
    /// Start an operation, and settle it exactly once, however it ends.
    Start(OpId, Work),
    /// Ask an operation to stop. It still settles.
    Cancel(OpId),
    /// End an operation by force. The kernel no longer awaits it.
    Abort(OpId),
    /// Ask a tool to return now, leaving any command to run on as a job.
    Detach(OpId),
    /// End the agent's command with this serial. It asked midway, and no request will go back to it.
    EndCommand(AgentId, Seq),
    /// Tell the agent's program to end the prompt that it is working on.
    Hush(AgentId),
    /// Remember grants beyond this session.
    SaveGrants(Vec<String>),
    /// Tell the user's hooks of an agent's finished call to one of the kernel's tools.
    AfterCall(AgentId, Rights, ToolCall, Box<ToolOutput>),
}

/// The kinds of operation.
#[derive(Debug, Clone, PartialEq)]
pub enum Work {
    /// Make one attempt at one model request, for a reply or for a summary: [`Outcome::Replied`],
    /// [`Outcome::Faltered`], [`Outcome::Compacted`], [`Outcome::Failed`] or [`Outcome::Dropped`],
    /// perhaps within [`Outcome::Lightened`].
    Request(Ask),
    /// Prompt the agent's program, if it has news or no prompt, and listen until it makes a call or
    /// answers: as for a request, or [`Outcome::Connected`], or an [`Outcome::Tool`] that needs
    /// approval to start it. Cancelling this, or the next, ends the program's prompt.
    Listen(Box<Listen>),
    /// Wait for the program's call, and judge what it asks permission for: [`Outcome::Tool`].
    Follow(Rights),
    /// Ask the user's hooks about a call to one of the kernel's tools: [`Outcome::Cleared`], or an
    /// [`Outcome::Tool`] that needs approval.
    BeforeCall(Rights, ToolCall),
    /// Ask them whether an agent that has answered may stop: [`Outcome::Cleared`].
    BeforeStop(Stopping),
    /// Run a tool: [`Outcome::Tool`].
    Tool(ToolRequest),
    /// Look up the definitions and models that tasks name: [`Outcome::Resolved`], or an
    /// [`Outcome::Tool`] if a rule stands in the way of one.
    Resolve(Lineage, Vec<Wanted>),
    /// Find a workflow's script, check its syntax and give it these `args`: [`Outcome::Loaded`].
    Load(Origin, Option<Value>),
    /// Let the workflow's script go on until it has to wait: [`Outcome::Strode`]. Its agents have this
    /// model unless they name one.
    Play(Cue, String),
    /// Check an answer against a JSON Schema: [`Outcome::Output`].
    CheckOutput {
        /// The schema.
        schema: Value,
        /// The final answer.
        answer: String,
    },
    /// Give the agent a worktree of the workspace in these rights, or bring the one that it has up
    /// to date with that workspace: [`Outcome::Isolated`].
    Isolate(Rights, Option<Worktree>),
    /// End the agent's processes, then commit its worktree, if any, with the files that it has
    /// written: [`Outcome::CleanedUp`].
    CleanUp(Option<Worktree>, Vec<String>),
}

impl Work {
    /// Whether it may have to wait for a place, on another machine or among heavy commands.
    pub fn may_queue(&self) -> bool {
        match self {
            Self::Tool(_) => true,
            Self::Isolate(rights, _) => rights.machine.is_some(),
            _ => false,
        }
    }
}

/// Where a workflow's script comes from.
#[derive(Debug, Clone, PartialEq)]
pub enum Origin {
    /// A model wrote this.
    Written(String),
    /// It is saved or built in under this name.
    Named(String),
}

/// What a script gets next.
#[derive(Debug, Clone, PartialEq)]
#[expect(missing_docs, reason = "each variant's comment covers its fields")]
pub enum Cue {
    /// It starts from its beginning, with this budget.
    Start { workflow: Arc<Workflow>, max_tokens: Option<u64> },
    /// The step with this key has ended.
    Result { key: String, result: StepResult },
}

/// A request on an agent's history.
#[derive(Debug, Clone, PartialEq)]
pub struct Ask {
    /// The `PROVIDER/MODEL` to ask.
    pub model: String,
    /// The agent's own model, which differs after a fallback.
    pub usual_model: String,
    /// The system prompt and tools.
    pub profile: Arc<Profile>,
    /// Whether a cost limit applies, so that only a model with a price can stand in.
    pub has_cost_limit: bool,
    /// How often the context has overflowed since the last reply.
    pub overflows: u32,
    /// Whether the history must be compacted before anything else.
    pub must_compact: bool,
    /// Whether the agent is likely to wait for children or the person after this reply.
    pub may_wait: bool,
}

/// An answer that has passed its other checks.
#[derive(Debug, Clone, PartialEq)]
pub struct Stopping {
    /// The agent's rights.
    pub rights: Rights,
    /// The name of its definition.
    pub definition: String,
    /// What it said.
    pub answer: String,
    /// How often hooks have sent it back in this task.
    pub blocks: u32,
}

/// A turn of an agent that is another program.
#[derive(Debug, Clone, PartialEq)]
pub struct Listen {
    /// The name of its definition.
    pub definition: String,
    /// What to start, if it is not running.
    pub program: AgentProgram,
    /// Its system prompt goes before a session's first prompt.
    pub profile: Arc<Profile>,
    /// The session that the program last opened.
    pub session: Option<String>,
    /// Whether an earlier process of the program may have begun on what it has not answered.
    pub was_cut_off: bool,
    /// What it may do.
    pub rights: Rights,
}

/// How an operation ended.
#[derive(Debug, Clone, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "most outcomes are the large one")]
pub enum Outcome {
    /// The model replied.
    Replied(Reply),
    /// It declined, or its reply broke. These models may stand in, in order.
    Faltered(Reply, Vec<String>),
    /// It summarised the history instead, because that was too long.
    Compacted(Compaction),
    /// The request was made with the outputs in these records cleared, and ended like this.
    Lightened(Vec<Seq>, Box<Outcome>),
    /// The attempt failed.
    Failed {
        /// Why.
        error: ModelError,
        /// The models that may stand in if it fails for good, in order.
        fallbacks: Vec<String>,
        /// The text that it had streamed.
        partial: String,
    },
    /// The program has opened this session, and has not been prompted in it.
    Connected(String),
    /// The hooks let the call go on or the agent stop, or say why not.
    Cleared(Result<(), String>),
    /// A model request was cancelled after streaming this text.
    Dropped(String),
    /// The tool returned.
    Tool(ToolOutcome),
    /// One entry for each of the [`Wanted`], in order.
    Resolved(Vec<Result<Setup, String>>),
    /// The workflow, or why it cannot run.
    Loaded(Result<Workflow, String>),
    /// The script went on.
    Strode(Stride),
    /// The answer as JSON, or how it fails the schema.
    Output(Result<Value, String>),
    /// The worktree, new or up to date.
    Isolated(Result<Isolation, String>),
    /// The committed worktree, if there is work in it.
    CleanedUp(Result<Option<Worktree>, String>),
    /// The operation panicked, vanished or overran its deadline.
    Crashed(String),
}

/// What new children inherit.
#[derive(Debug, Clone, PartialEq)]
pub struct Lineage {
    /// The parent's model.
    pub model: String,
    /// The children's depth.
    pub depth: u32,
    /// The parent's rights.
    pub rights: Rights,
    /// Whether the parent's workspace is in a worktree.
    pub is_in_worktree: bool,
    /// Whether a person can answer approvals.
    pub is_attended: bool,
}

/// What one task asks for.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Wanted {
    /// A definition; `default` if unset.
    pub agent: Option<String>,
    /// A model or alias; the definition's or else the parent's if unset.
    pub model: Option<String>,
    /// Whether the agent gets a worktree; as the definition says if unset.
    pub isolated: Option<bool>,
    /// The machine for that worktree; the parent's or else the configured one if unset.
    pub machine: Option<String>,
    /// Files to attach, read under the parent's rights.
    pub files: Vec<String>,
    /// The worktree that the agent is to review, and whose files those are.
    pub reviewed: Option<PathBuf>,
    /// Whether a cost limit applies, which needs the model's price.
    pub has_cost_limit: bool,
    /// A schema to check for validity.
    pub output_schema: Option<Value>,
}

/// A resolved definition and model.
#[derive(Debug, Clone, PartialEq)]
pub struct Setup {
    /// The definition's name.
    pub name: String,
    /// Its model or program.
    pub backend: Backend,
    /// The system prompt and tools.
    pub profile: Arc<Profile>,
    /// The widest mode that the definition allows.
    pub ceiling: Mode,
    /// The definition's terms, for what a task leaves unset.
    pub terms: Terms,
    /// Whether the agent gets a worktree.
    pub isolated: bool,
    /// The machine for that worktree, if not this one.
    pub machine: Option<String>,
    /// The attached files, to follow the brief.
    pub attached: Content,
}
