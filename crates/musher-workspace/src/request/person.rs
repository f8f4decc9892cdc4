//! A command that the person typed.

use std::{path::PathBuf, sync::Arc};

use musher_protocol::{Action, AgentId, Mode, PersonsCommand, Rights, ToolOutcome, ToolOutput};
use serde::{Deserialize, Serialize};

use super::Request;
use crate::{
    Signals, Workspace,
    shell::{
        Kept, Wish,
        launch::{Manner, prepare},
        run_to_end,
    },
    tool::Call,
    tools,
};

/// Run a command as the person's own shell would: no sandbox, rule or hook applies, and undo leaves
/// its changes alone. Secrets in the outcome are masked.
#[derive(Debug, Serialize, Deserialize)]
pub struct RunForPerson {
    /// For `bash`.
    pub command: String,
    /// Where it starts.
    pub cwd: PathBuf,
}

impl Request for RunForPerson {
    type Outcome = Result<PersonsCommand, String>;

    async fn serve(self, workspace: &Workspace, signals: Signals) -> Self::Outcome {
        let (shared, rights) = (Arc::clone(&workspace.shared), Rights::new(Mode::Yolo, self.cwd));
        let call = Call { shared, agent: AgentId::ROOT, serial: 0, rights, signals };
        let (shell, cancel) = (&call.shared.shell, &call.signals.cancel);
        let run = async {
            let (command, manner) = (&self.command, Manner::default());
            let launch =
                prepare(shell, command, manner, &call.rights, Wish::Outside, cancel).await?;
            run_to_end(shell, launch, Kept::Excerpt, cancel).await
        };
        let run = async { ToolOutcome::Done(run.await.unwrap_or_else(ToolOutput::error)) };
        let action = Action::Verify(self.command.clone());
        match call.masking(&action, tools::declaration(&call.shared, &action), Box::pin(run)).await
        {
            ToolOutcome::Done(ToolOutput { text, command: None, .. }) => Err(text),
            ToolOutcome::Done(ToolOutput { text, is_error, .. }) => Ok(PersonsCommand {
                command: workspace.secrets().masked(self.command),
                output: text,
                has_failed: is_error,
            }),
            ToolOutcome::NeedsApproval(approval) => Err(approval.description),
        }
    }
}
