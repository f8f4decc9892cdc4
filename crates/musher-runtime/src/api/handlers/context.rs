//! What fills the root's context window.

use musher_kernel::Kernel;
use musher_protocol::{AgentId, BYTES_PER_TOKEN, Role, ToolSpec, api::*};

use crate::{Error, api::caller::Caller, histories};

impl Handle<SessionContext> for Caller {
    async fn handle(&self, _: SessionContext) -> Result<ContextUse, Failure> {
        let session = self.session()?;
        let profile = session.view(Kernel::root_profile).await?;
        let history = histories::load(&session.services.store, session.id(), AgentId::ROOT).await;
        let history = history.map_err(Error::from)?;
        let said_by = |role| {
            let messages = history.placed().iter().filter(|(_, message)| message.role == role);
            messages.map(|(_, message)| message.estimated_tokens()).sum()
        };
        let tokens = |bytes: usize| bytes.div_ceil(BYTES_PER_TOKEN) as u64;
        Ok(ContextUse {
            system: tokens(profile.system.len()),
            tools: tokens(profile.tools.iter().map(ToolSpec::bytes).sum()),
            prompts: said_by(Role::User),
            replies: said_by(Role::Assistant),
            tool_results: said_by(Role::Tool),
            counted: history.tokens(),
            context_window: session.context_window(&session.overview().await?.model),
        })
    }
}
