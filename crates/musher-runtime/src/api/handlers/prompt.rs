//! Prompts, Markdown commands, and answers to what agents ask.

use musher_protocol::api::*;

use crate::{Prompt, api::caller::Caller};

impl Handle<PromptSubmit> for Caller {
    async fn handle(&self, params: PromptSubmit) -> Result<Submission, Failure> {
        let (files, urls) = (params.files.unwrap_or_default(), params.urls.unwrap_or_default());
        let prompt = Prompt { text: params.text, files, urls, ..Prompt::default() };
        Ok(Submission { status: self.session()?.prompt(prompt, params.queue == Some(true)).await? })
    }
}

impl Handle<CommandList> for Caller {
    async fn handle(&self, _: CommandList) -> Result<Commands, Failure> {
        let commands = self.session()?.markdown_commands().await;
        let problems = commands.problems().iter().map(ToString::to_string).collect();
        Ok(Commands { commands: commands.views(), problems })
    }
}

impl Handle<CommandExpand> for Caller {
    async fn handle(&self, params: CommandExpand) -> Result<Expansion, Failure> {
        let commands = self.session()?.markdown_commands().await;
        let text = commands.expand(&params.name, &params.arguments);
        Ok(Expansion { text: text.map_err(|cause| Reason::InvalidParams.because(cause))? })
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
        Ok(Settled { resolved: self.session()?.approve(id, params.choice).await? })
    }
}
