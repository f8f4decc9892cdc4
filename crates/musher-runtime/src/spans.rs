//! Assigns each piece of work to the prompt whose undo reverts it, and relays workspace warnings.

use std::sync::Arc;

use musher_kernel::Work;
use musher_protocol::{Action, Mode, Seq, ToolOutcome, ToolRequest};
use musher_workspace::{
    Signals,
    request::{Undoable, Warnings},
};

use crate::{driver::Driver, services::Services};

impl Driver {
    /// `None` unless `work` may change the session's folder.
    pub(crate) fn prompt_for(&self, work: &Work) -> Option<Seq> {
        let rights = match work {
            Work::Tool(request) if self.kernel.may_change_files(request) || awaits_job(request) => {
                &request.rights
            }
            Work::BeforeStop(stopping) => &stopping.rights,
            Work::Listen(listen) => &listen.rights,
            _ => return None,
        };
        self.kernel.prompts().next_back().filter(|_| rights.workspace == self.services.cwd)
    }
}

/// What a job does while its agent waits for it counts as a call's work.
fn awaits_job(request: &ToolRequest) -> bool {
    request.rights.mode != Mode::ReadOnly
        && matches!(&request.action, Action::Call { name, .. } if name.starts_with("job_"))
}

impl Services {
    pub(crate) async fn use_tool(
        &self,
        request: ToolRequest,
        prompt: Option<Seq>,
        signals: Signals,
    ) -> ToolOutcome {
        match prompt {
            Some(prompt) => {
                Box::pin(self.workspace.run(Undoable { prompt, request }, signals)).await
            }
            None => Box::pin(self.workspace.run(request, signals)).await,
        }
    }

    /// Ends once the workspace has closed.
    pub(crate) async fn relay_warnings(self: Arc<Self>) {
        let mut known = 0;
        loop {
            let warnings = self.workspace.run(Warnings { known }, Signals::default()).await;
            if warnings.is_empty() {
                return;
            }
            known += warnings.len();
            warnings.into_iter().for_each(|warning| self.warn(warning));
        }
    }
}
