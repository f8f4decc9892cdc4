//! The requests that record the agents' changes, show them and take them back.

use std::{collections::BTreeSet, path::PathBuf, sync::Arc};

use musher_protocol::{
    AgentId, OnChanged, Seq, ToolOutcome, ToolOutput, ToolRequest, UndoFile, api::WorkspaceDiff,
    limits::MAX_LISTED_EFFECTS,
};
use musher_snapshots::Error;
use serde::{Deserialize, Serialize};

use crate::{Request, Signals, Workspace, undo::head};

const TURNED_OFF: &str = "No changes to files are known, since limits.max_snapshot_mb is 0.";

/// Use a tool that may change the session's folder, between two snapshots.
#[derive(Debug, Serialize, Deserialize)]
pub struct Undoable {
    /// The prompt whose undo takes it back.
    pub prompt: Seq,
    /// The call.
    pub request: ToolRequest,
}

impl Request for Undoable {
    type Outcome = ToolOutcome;

    async fn serve(self, workspace: &Workspace, signals: Signals) -> ToolOutcome {
        let (spans, cancel) = (&workspace.shared.undo.spans, signals.cancel.clone());
        let changes = spans.changes_of_next_call();
        let (permit, book) = (spans.of_call(self.prompt), spans.book());
        if cancel.run_until_cancelled(book.catch_up()).await.is_none() {
            return ToolOutcome::Done(ToolOutput::error(
                "Not run: it was stopped before it began.",
            ));
        }
        let mut outcome = self.request.serve(workspace, signals).await;
        drop(permit);
        cancel.run_until_cancelled(book.catch_up()).await;
        if let ToolOutcome::Done(output @ ToolOutput { command: Some(_), .. }) = &mut outcome {
            let names = changes().into_iter().map(|path| path.display().to_string());
            let names = names.filter(|name| !output.files_written.contains(name));
            output.files_written.extend(Vec::from_iter(names.take(MAX_LISTED_EFFECTS)));
        }
        outcome
    }
}

/// Count all changes to the session's folder as a prompt's, until an agent's [`Release`].
///
/// [`Release`]: crate::request::Release
#[derive(Debug, Serialize, Deserialize)]
pub struct WatchProgram {
    /// The agent, whose work another program does.
    pub agent: AgentId,
    /// The prompt.
    pub prompt: Seq,
}

impl Request for WatchProgram {
    type Outcome = ();

    async fn serve(self, workspace: &Workspace, signals: Signals) {
        let spans = &workspace.shared.undo.spans;
        spans.add_program(self.agent, self.prompt);
        signals.cancel.run_until_cancelled(spans.book().catch_up()).await;
    }
}

/// The work of some prompts.
#[derive(Debug, Serialize, Deserialize)]
pub struct PromptsWork {
    /// The prompts.
    pub prompts: Vec<Seq>,
    /// What their tools say that they wrote, to be named where no snapshot holds it.
    pub written: BTreeSet<String>,
}

/// Why changes were not shown or restored.
#[derive(Debug, Serialize, Deserialize)]
pub enum UndoFailure {
    /// The request names something that is not there.
    Usage(String),
    /// The snapshots or the files could not be used.
    Snapshots(String),
}

impl From<Error> for UndoFailure {
    fn from(error: Error) -> Self {
        match error {
            Error::NotInPlan(_) => Self::Usage(error.to_string()),
            _ => Self::Snapshots(error.to_string()),
        }
    }
}

/// Show what some prompts' work has done to the files.
#[derive(Debug, Serialize, Deserialize)]
pub struct DiffChanges(pub PromptsWork);

impl Request for DiffChanges {
    type Outcome = Result<WorkspaceDiff, UndoFailure>;

    async fn serve(self, workspace: &Workspace, _: Signals) -> Self::Outcome {
        let (book, PromptsWork { prompts, written }) = (workspace.shared.undo.spans.book(), self.0);
        if !book.is_on() {
            return Ok(WorkspaceDiff { diff: String::new(), warnings: vec![TURNED_OFF.into()] });
        }
        let diff = book.read(move |recorder| {
            let plan = recorder.plan(&prompts, &written)?;
            Ok(WorkspaceDiff { diff: plan.diff(), warnings: plan.warnings.to_vec() })
        });
        diff.await
    }
}

/// Put the files back as they were before some prompts' work.
#[derive(Debug, Serialize, Deserialize)]
pub struct Restore {
    /// The work.
    pub work: PromptsWork,
    /// Only tell what would be done, with diffs.
    pub is_preview: bool,
    /// What to do if a file has changed since.
    pub on_changed: OnChanged,
    /// Paths to leave as they are.
    pub keep: Vec<String>,
}

/// What came of a [`Restore`].
#[derive(Debug, Serialize, Deserialize)]
pub struct Restored {
    /// False for a preview, and where a file that has changed since stands in the way.
    pub is_done: bool,
    /// The files that the work changed.
    pub files: Vec<UndoFile>,
    /// What stays as it is, and why.
    pub warnings: Vec<String>,
    /// The folder with a copy of each file that made way.
    pub saved_in: Option<PathBuf>,
}

impl Request for Restore {
    type Outcome = Result<Restored, UndoFailure>;

    async fn serve(self, workspace: &Workspace, _: Signals) -> Self::Outcome {
        let Self { work: PromptsWork { prompts, written }, is_preview, on_changed, keep } = self;
        let undo = &workspace.shared.undo;
        let (book, context) = (undo.spans.book(), Arc::clone(&undo.context));
        if !book.is_on() {
            let (files, warnings) = (Vec::new(), vec![TURNED_OFF.into()]);
            return Ok(Restored { is_done: !is_preview, files, warnings, saved_in: None });
        }
        let restore = book.read(move |recorder| {
            let mut plan = recorder.plan(&prompts, &written)?;
            let is_done = plan.keep(&keep, on_changed)? && !is_preview;
            let moved = plan.head.as_deref().and_then(|then| head::warn_if_moved(&context, then));
            let warnings = plan.warnings.iter().cloned().chain(moved).collect();
            let files = plan.files(is_preview);
            let saved_in = if is_done { plan.restore()? } else { None };
            Ok(Restored { is_done, files, warnings, saved_in })
        });
        if is_preview { restore.await } else { undo.guards.excuse(restore).await }
    }
}

/// Wait for what the person should know about snapshots and protected paths. The outcome is empty
/// once the workspace has closed.
#[derive(Debug, Serialize, Deserialize)]
pub struct Warnings {
    /// How many of them the caller has had.
    pub known: usize,
}

impl Request for Warnings {
    type Outcome = Vec<String>;

    async fn serve(self, workspace: &Workspace, _: Signals) -> Vec<String> {
        let context = &workspace.shared.undo.context;
        let mut warnings = context.warnings.subscribe();
        context.closed.run_until_cancelled(warnings.wait_for(|all| all.len() > self.known)).await;
        warnings.borrow().iter().skip(self.known).cloned().collect()
    }
}
