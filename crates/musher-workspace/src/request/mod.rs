//! What a [`Workspace`] can be asked to do with files and processes.

mod person;
mod survey;
mod tidy;
mod undo;

use musher_host::{drafts, task::blocking};
use musher_protocol::{AgentId, Isolation, Rights, Seq, ToolOutcome, ToolRequest, Worktree};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

pub use self::{person::RunForPerson, survey::Survey, tidy::*, undo::*};
use crate::{Signals, Workspace, rescue, worktree};

/// A request and its outcome are plain data, so that a workspace need not be in this process.
pub trait Request: Serialize + DeserializeOwned {
    /// What comes of it.
    type Outcome: Serialize + DeserializeOwned;

    /// Carries it out here. Callers use [`Workspace::run`].
    fn serve(
        self,
        workspace: &Workspace,
        signals: Signals,
    ) -> impl Future<Output = Self::Outcome> + Send;
}

impl Workspace {
    /// Carries out one request. It returns promptly once `signals.cancel` is cancelled.
    pub async fn run<R: Request>(&self, request: R, signals: Signals) -> R::Outcome {
        request.serve(self, signals).await
    }
}

impl Request for ToolRequest {
    type Outcome = ToolOutcome;

    async fn serve(self, workspace: &Workspace, signals: Signals) -> ToolOutcome {
        workspace.use_tool(self, signals).await
    }
}

/// Give an agent a worktree with its parent's present files, or ready the one that it has.
#[derive(Debug, Serialize, Deserialize)]
pub struct Isolate {
    /// Who is to work there.
    pub agent: AgentId,
    /// Its rights, in its parent's workspace.
    pub rights: Rights,
    /// The one that it has, with the work of its earlier tasks.
    pub worktree: Option<Worktree>,
}

impl Request for Isolate {
    type Outcome = Result<Isolation, String>;

    async fn serve(self, workspace: &Workspace, signals: Signals) -> Self::Outcome {
        let Self { agent, rights, worktree: earlier } = &self;
        if let Some(parent) = workspace.shared.machines.find(&rights.workspace) {
            parent.sync().await;
        }
        worktree::resting::end(&workspace.shared.settings, *agent)?;
        let created =
            worktree::create(&workspace.shared, *agent, rights, earlier.as_ref(), &signals.cancel);
        let fix = "Fix that, or delegate without `isolation`.";
        let made =
            created.await.map_err(|cause| format!("Cannot make a worktree: {cause}\n{fix}"))?;
        match rights.machine {
            Some(_) => Box::pin(workspace.send_away(&self, made, &signals)).await,
            None => Ok(made),
        }
    }
}

/// Finish or take back what a killed process left half done. The outcome is news for the person.
#[derive(Debug, Serialize, Deserialize)]
pub struct Recover;

impl Request for Recover {
    type Outcome = Vec<String>;

    async fn serve(self, workspace: &Workspace, _: Signals) -> Vec<String> {
        workspace.recover_guards().await;
        let settings = std::sync::Arc::clone(&workspace.shared.settings);
        // What that passed over as being in use, a rescue may be working on.
        let rescued = rescue::take_news(&settings.layers_dir).await;
        blocking(move || {
            drafts::recover(&settings.snapshots_dir);
            let work = &settings.layers_dir;
            [rescued, crate::files::recover(work), worktree::recover(work)].concat()
        })
        .await
    }
}

/// Take back what the commands of a killed process did to protected files. [`Recover`] gives the news.
#[derive(Debug, Serialize, Deserialize)]
pub struct Rescue;

impl Request for Rescue {
    type Outcome = ();

    async fn serve(self, workspace: &Workspace, _: Signals) {
        let work = async {
            workspace.recover_guards().await;
            workspace.shared.undo.context.warnings.borrow().clone()
        };
        rescue::reporting(&workspace.shared.settings.layers_dir, work).await;
    }
}

impl Workspace {
    async fn recover_guards(&self) {
        self.shared.shell.guards.recover().await;
        self.shared.undo.guards.recover().await;
    }
}

/// Save the temporary files that this answer names. The outcome is news for the person.
#[derive(Debug, Serialize, Deserialize)]
pub struct KeepNamed(pub String);

impl Request for KeepNamed {
    type Outcome = Vec<String>;

    async fn serve(self, workspace: &Workspace, _: Signals) -> Vec<String> {
        let shell = std::sync::Arc::clone(&workspace.shared.shell);
        blocking(move || crate::shell::keep_named(&shell, &self.0)).await
    }
}

/// End a command that asked midway, and that no request will go back to.
#[derive(Debug, Serialize, Deserialize)]
pub struct EndCommand {
    /// Whose it is.
    pub agent: AgentId,
    /// The serial of the request that started it.
    pub serial: Seq,
}

impl Request for EndCommand {
    type Outcome = ();

    async fn serve(self, workspace: &Workspace, _: Signals) {
        let key = (self.agent, self.serial);
        workspace.shared.asking.end(key..=key);
        workspace.shared.shell.jobs.end(key..=key).await;
        workspace.shared.machines.end_command(self.agent, self.serial).await;
    }
}

/// End an agent's processes and commit its worktree. The outcome is the worktree, if it holds work.
#[derive(Debug, Serialize, Deserialize)]
pub struct Release {
    /// The agent, whose task is over.
    pub agent: AgentId,
    /// Its own worktree.
    pub worktree: Option<Worktree>,
    /// The files that it wrote with a tool, which are its work even if git ignores them.
    pub written: Vec<String>,
}

impl Request for Release {
    type Outcome = Result<Option<Worktree>, String>;

    async fn serve(self, workspace: &Workspace, _: Signals) -> Self::Outcome {
        workspace.release(self.agent).await;
        let Some(worktree) = self.worktree else { return Ok(None) };
        let kept = workspace.commit_worktree(&worktree, &self.written).await?;
        Ok(kept.inspect(|_| worktree::resting::begin(&workspace.shared.settings, self.agent)))
    }
}

/// Show the work committed in a worktree, as a unified diff.
#[derive(Debug, Serialize, Deserialize)]
pub struct DiffWorktree(pub Worktree);

impl Request for DiffWorktree {
    type Outcome = Result<String, String>;

    async fn serve(self, workspace: &Workspace, _: Signals) -> Self::Outcome {
        let diff = worktree::diff(&workspace.shared, &self.0).await;
        diff.map_err(|cause| format!("Cannot show {}: {cause}", self.0.branch))
    }
}
