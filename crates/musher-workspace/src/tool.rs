//! What a tool is, what it is given, and how it stops short.

use std::sync::Arc;

use musher_policy::Verdict;
use musher_protocol::{
    AgentId, Approval, BuiltinTool, Details, Rights, Seq, ToolOutcome, ToolOutput,
};
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::{
    shared::Shared,
    shell::{self, Setting},
    undo::Watched,
};

/// The result of a call that was stopped before it had any effect.
pub(crate) const CUT_OFF: &str = "The call was cut off. It changed nothing.";

/// A built-in tool, implemented by the type of its arguments and listed in `tools.rs`.
///
/// Give the type `#[serde(deny_unknown_fields)]`, so that a misspelt argument is an error.
pub(crate) trait Tool: DeserializeOwned + Send + 'static {
    const DECLARATION: BuiltinTool;

    /// Whether the agents of this session are offered it.
    fn is_offered(_: &Shared) -> bool {
        true
    }

    /// Rules on the tool's name have been checked. It must have the policy judge each path, URL
    /// or command that it uses, with [`Call::enforce`].
    fn run(self, call: Call) -> impl Future<Output = ToolResult> + Send;
}

/// What a tool, or a step of one, returns.
pub(crate) type ToolResult<T = ToolOutput> = Result<T, Halt>;

/// The ways in which the runtime reaches into a running action.
#[derive(Debug, Clone, Default)]
pub struct Signals {
    /// Stop now, and report what happened so far.
    pub cancel: CancellationToken,
    /// Return now: a running command becomes a job, and a wait ends.
    pub detach: CancellationToken,
    /// The other way round: the place, here or on another machine, that the action waits for.
    pub queueing: watch::Sender<Option<String>>,
}

/// The context of one action.
#[derive(Clone)]
pub(crate) struct Call {
    pub(crate) shared: Arc<Shared>,
    pub(crate) agent: AgentId,
    /// Unique in the session.
    pub(crate) serial: Seq,
    pub(crate) rights: Rights,
    pub(crate) signals: Signals,
}

impl Call {
    /// Goes on only if `verdict` allows it or the person has agreed. `subject` gives the whole
    /// command, diff, path or URL, the same each time.
    pub(crate) fn enforce<D: Into<Details>>(
        &self,
        verdict: Verdict,
        tool: &str,
        subject: impl FnOnce() -> D,
    ) -> ToolResult<()> {
        // A command is the model's own text, and the person must see all that would run.
        let subject = || match tool {
            shell::NAME | shell::JOB_INPUT => subject().into(),
            _ => self.shared.secrets.masked_details(subject().into()),
        };
        verdict.enforce(tool, &self.rights, subject).map_err(Halt::from)
    }

    /// Has undo follow a program that is allowed, and about to start in `setting`.
    pub(crate) async fn watch(&self, setting: &Setting) -> ToolResult<Watched> {
        let (undo, read_only) = (&self.shared.undo, setting.read_only.clone());
        let watched =
            undo.watch_command(self.agent, self.serial, &self.rights, setting.placement, read_only);
        Ok(self.signals.cancel.run_until_cancelled(watched).await.ok_or(shell::CUT_OFF)??)
    }

    /// Stops at a denial, and leaves any question for later.
    pub(crate) fn unless_denied(&self, verdict: &Verdict, tool: &str) -> ToolResult<()> {
        match verdict {
            Verdict::Deny(_) => self.enforce(verdict.clone(), tool, String::new),
            Verdict::Allow | Verdict::Ask(_) => Ok(()),
        }
    }
}

/// Why a tool stopped short.
#[derive(Debug, PartialEq)]
pub(crate) enum Halt {
    /// The text tells the model what to correct.
    Failed(String),
    /// A rule or the mode forbids it, as this result says.
    Denied(Box<ToolOutput>),
    /// Nothing was changed.
    NeedsApproval(Approval),
}

impl From<String> for Halt {
    fn from(reason: String) -> Self {
        Self::Failed(reason)
    }
}

impl From<&str> for Halt {
    fn from(reason: &str) -> Self {
        Self::Failed(reason.into())
    }
}

impl From<ToolOutcome> for Halt {
    fn from(outcome: ToolOutcome) -> Self {
        match outcome {
            ToolOutcome::Done(refusal) => Self::Denied(Box::new(refusal)),
            ToolOutcome::NeedsApproval(approval) => Self::NeedsApproval(approval),
        }
    }
}

impl From<Halt> for ToolOutcome {
    fn from(halt: Halt) -> Self {
        match halt {
            Halt::Failed(reason) => Self::Done(ToolOutput::error(reason)),
            Halt::Denied(refusal) => Self::Done(*refusal),
            Halt::NeedsApproval(approval) => Self::NeedsApproval(approval),
        }
    }
}
