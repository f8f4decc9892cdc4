//! Prompts, slash commands, and answers to what agents ask.

use musher_protocol::{Choice, api::*};

use crate::{Prompt, api::caller::Caller};

impl Handle<PromptSubmit> for Caller {
    async fn handle(&self, params: PromptSubmit) -> Result<Submission, Failure> {
        let (files, urls) = (params.files.unwrap_or_default(), params.urls.unwrap_or_default());
        let prompt = Prompt { text: params.text, files, urls, ..Prompt::default() };
        Ok(Submission { status: self.session()?.prompt(prompt, params.queue == Some(true)).await? })
    }
}

impl Handle<CommandList> for Caller {
    async fn handle(&self, params: CommandList) -> Result<Commands, Failure> {
        // It may have to wait for a server to start.
        self.step_aside();
        Ok(self.session()?.commands(params.built_in == Some(true)).await?)
    }
}

impl Handle<CommandExpand> for Caller {
    async fn handle(&self, params: CommandExpand) -> Result<Expansion, Failure> {
        self.step_aside();
        let expansion = self.session()?.expand(&params.name, &params.arguments).await;
        expansion.map_err(|cause| Reason::InvalidParams.because(cause))
    }
}

impl Handle<WorkflowRun> for Caller {
    async fn handle(&self, params: WorkflowRun) -> Result<WorkflowStarted, Failure> {
        let status = self.session()?.run_workflow(&params.name, &params.arguments).await?;
        Ok(WorkflowStarted { status })
    }
}

impl Handle<QuestionRespond> for Caller {
    async fn handle(&self, params: QuestionRespond) -> Result<Answered, Failure> {
        let Some(id) = params.request_id.id() else { return Ok(Answered { resolved: false }) };
        Ok(Answered { resolved: self.session()?.answer(id, params.text).await? })
    }
}

impl Handle<ApprovalRespond> for Caller {
    async fn handle(&self, params: ApprovalRespond) -> Result<Settled, Failure> {
        let Some(id) = params.request_id.id() else { return Ok(Settled { resolved: 0 }) };
        let resolved = match (params.choice, params.reason) {
            (Choice::Deny, Some(reason)) => self.session()?.deny(id, reason).await?,
            (choice, _) => self.session()?.approve(id, choice).await?,
        };
        Ok(Settled { resolved })
    }
}
