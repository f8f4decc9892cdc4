//! Work beside the agents' own: for the person, or for their hooks.
//!
//! It runs under the driver, so that it ends, and is recorded, even if whoever asked has left.

use std::sync::{Arc, atomic::Ordering};

use musher_host::task::{Task, blocking};
use musher_kernel::Refusal;
use musher_protocol::{
    Action, AgentId, AgentResult, EventBody, HookPoint, Merging, Rights, Seq, ToolCall,
    ToolOutcome, ToolOutput, ToolRequest, UpdateKind,
    limits::{MAX_APPROVALS_PER_CALL, duration},
};
use musher_workspace::request::KeepNamed;
use musher_workspace::{Signals, request::EndCommand};
use tokio::{sync::oneshot, time::timeout};
use tokio_util::sync::CancellationToken;

use crate::{
    driver::{Command, Driver},
    services::Services,
};

/// Notices that may wait for their turn.
const MAX_WAITING_NOTICES: usize = 1 << 16;

impl Driver {
    pub(crate) fn begin_merge(
        &mut self,
        child: AgentId,
        merging: Merging,
    ) -> Result<oneshot::Receiver<ToolOutput>, Refusal> {
        let (worktree, rights) = self.kernel.begin_merge(child, &merging)?;
        let (sender, receiver) = oneshot::channel();
        let action = Action::Merge(worktree, merging.clone());
        let prompt = self.kernel.prompts().next_back();
        let merge = Task::spawn(merge(Arc::clone(&self.services), prompt, action, rights));
        self.chores.spawn(async move {
            let output = merge.await.unwrap_or_else(|panic| ToolOutput::error(panic.to_string()));
            Some(Box::new(move |driver: &mut Self| {
                driver.kernel.end_merge(child, &merging, &output);
                driver.after_commit(move || _ = sender.send(output));
            }) as Command)
        });
        Ok(receiver)
    }

    pub(crate) fn end_command(&mut self, agent: AgentId, serial: Seq) {
        let services = Arc::clone(&self.services);
        self.chores.spawn(async move {
            services.workspace.run(EndCommand { agent, serial }, Signals::default()).await;
            None
        });
    }

    pub(crate) fn keep_named_files(&mut self, answer: &str) {
        let (services, request) = (Arc::clone(&self.services), KeepNamed(answer.into()));
        self.chores.spawn(async move {
            let news = services.workspace.run(request, Signals::default()).await;
            news.into_iter().for_each(|text| services.warn(text));
            None
        });
    }

    pub(crate) fn save_grants(&mut self, grants: Vec<String>) {
        let services = Arc::clone(&self.services);
        self.chores.spawn(blocking(move || {
            let project = &services.catalog.settings.project;
            if let Err(error) = musher_config::save_grants(&services.home, project, &grants) {
                services.warn(format!("allowed for this session only: {error}"));
            }
            None
        }));
    }

    pub(crate) fn hook_after_call(
        &mut self,
        agent: AgentId,
        rights: Rights,
        call: ToolCall,
        mut output: ToolOutput,
    ) {
        let services = Arc::clone(&self.services);
        self.notify(async move {
            let never = CancellationToken::new();
            let ToolCall { name, arguments, .. } = &call;
            services
                .workspace
                .after_tool(agent, &rights, name, arguments, &never, &mut output)
                .await;
        });
    }

    pub(crate) fn hook_agent_end(&mut self, result: &Arc<AgentResult>) {
        let hooks = &self.services.catalog.settings.extensions.hooks;
        if hooks.iter().all(|hook| hook.point != HookPoint::AgentEnd) {
            return;
        }
        let (services, result) = (Arc::clone(&self.services), Arc::clone(result));
        self.notify(async move {
            let workspace = result.worktree.as_ref().map_or(&services.cwd, |it| &it.path);
            for warning in services.workspace.agent_ended(&result, workspace).await {
                services.warn(warning);
            }
        });
    }

    fn notify(&mut self, hooks: impl Future<Output = ()> + Send + 'static) {
        let notices = Arc::clone(&self.notices);
        if self.chores.len() >= MAX_WAITING_NOTICES {
            notices.skipped.fetch_add(1, Ordering::Relaxed);
            return;
        }
        self.chores.spawn(async move {
            match notices.turns.acquire().await {
                Ok(_turn) => hooks.await,
                Err(_closed) => _ = notices.skipped.fetch_add(1, Ordering::Relaxed),
            }
            None
        });
    }

    /// Waits for every chore, but a notice has only one hook's timeout in which to begin.
    pub(crate) async fn finish_chores(&mut self) {
        let hooks = self.services.catalog.settings.extensions.hooks.iter();
        let told = hooks.filter(|hook| hook.point != HookPoint::BeforeTool);
        let patience = told.map(|hook| duration(hook.timeout_s)).max().unwrap_or_default();
        _ = timeout(patience, async { while self.chores.join_next().await.is_some() {} }).await;
        self.notices.turns.close();
        while self.chores.join_next().await.is_some() {}
        if let skipped @ 1.. = self.notices.skipped.load(Ordering::Relaxed) {
            let text = format!("hooks were too slow, and were not told of {skipped} events");
            // Their failures may have used up the session's warnings.
            self.services
                .feed
                .stream(AgentId::ROOT, EventBody::update(None, UpdateKind::Warning, text));
        }
    }
}

/// Asking for the merge is the person's approval of it. Modes and deny rules still hold.
async fn merge(
    services: Arc<Services>,
    prompt: Option<Seq>,
    action: Action,
    rights: Rights,
) -> ToolOutput {
    let mut request = ToolRequest { agent: AgentId::ROOT, serial: 0, rights, action };
    for _ in 0..MAX_APPROVALS_PER_CALL {
        match services.use_tool(request.clone(), prompt, Signals::default()).await {
            ToolOutcome::Done(output) => return output,
            ToolOutcome::NeedsApproval(approval) => request.rights.approved.push(approval),
        }
    }
    ToolOutput::error("The files kept changing during the merge. Nothing was applied.")
}
