//! Readies another program to work as a sub-agent, and judges what it asks permission for.

use musher_host::{Program, task::blocking};
use musher_protocol::{AgentProgram, Deed, Rights, ToolOutcome, ToolOutput};

use crate::{Workspace, shell::in_workspace, worktree};

impl Workspace {
    /// The program in the agent's workspace, or else the question or refusal that comes first.
    pub async fn admit(
        &self,
        program: &AgentProgram,
        rights: &Rights,
    ) -> Result<Program, ToolOutcome> {
        let (policy, judged, held) = (self.shared.policy.clone(), program.clone(), rights.clone());
        let verdict = blocking(move || policy.program(&judged, &held)).await;
        verdict.enforce("acp", rights, || program.command_line())?;
        let mut withheld = self.shared.settings.guarded.variables.clone();
        withheld.retain(|name| !program.pass_env.contains(name));
        let ready = Program::new(&program.command).args(&program.args).withhold(&withheld);
        let failed = |cause| ToolOutcome::Done(ToolOutput::error(cause));
        worktree::enter(&self.shared, &rights.workspace).await.map_err(failed)?;
        in_workspace(&self.shared.shell, ready, rights).await.map_err(failed)
    }

    /// `Ok` if the program may go ahead.
    pub async fn judge(&self, deed: Deed, rights: &Rights) -> Result<(), ToolOutcome> {
        let (policy, held) = (self.shared.policy.clone(), rights.clone());
        let (verdict, deed) = blocking(move || (policy.deed(&deed, &held), deed)).await;
        verdict.enforce(&deed.tool, rights, || self.secrets().masked_details(deed.subject))
    }
}
