//! Work that belongs to no agent's turn: the person's merges and undos, and hooks.
//!
//! It runs under the driver, so that it ends, and is recorded, even if whoever asked has left.

use std::sync::{Arc, atomic::Ordering};

use musher_host::task::{Task, blocking};
use musher_kernel::{Kernel, Refusal};
use musher_protocol::{
    Action, AgentId, AgentResult, EventBody, HookPoint, Landing, Merging, Rights, Seq, ToolCall,
    ToolOutcome, ToolOutput, ToolRequest, UpdateKind,
    limits::{MAX_APPROVALS_PER_CALL, duration},
};
use musher_workspace::{
    Signals,
    request::{EndCommand, KeepNamed},
};
use tokio::{sync::oneshot, time::timeout};
use tokio_util::sync::CancellationToken;

use crate::{
    Error, Session,
    driver::{Command, Driver},
    services::Services,
};

/// Hook runs that may wait to start.
const MAX_WAITING_NOTICES: usize = 1 << 16;

impl Session {
    /// Applies or drops an ended sub-agent's work, and tells its ancestors. The output is
    /// `merge_subagent`'s.
    pub async fn merge(&self, child: AgentId, merging: Merging) -> Result<ToolOutput, Error> {
        let (services, wanted) = (Arc::clone(&self.services), merging.clone());
        let begin = move |kernel: &mut Kernel| {
            let (worktree, rights) = kernel.begin_merge(child, &wanted)?;
            Ok(merge(
                services,
                kernel.prompts().next_back(),
                Action::Merge(worktree, wanted, Landing::default()),
                rights,
            ))
        };
        self.chore(begin, move |kernel, output| {
            let output =
                output.unwrap_or_else(|| ToolOutput::error("The merge hit a bug in Musher."));
            kernel.end_merge(child, &merging, &output);
            output
        })
        .await
    }

    /// Runs the work that `begin` gives. `end` then gets its result, or `None` if it panicked, and
    /// its own is returned after the next commit.
    pub(crate) async fn chore<Work: Future<Output: Send> + Send + 'static, T: Send + 'static>(
        &self,
        begin: impl FnOnce(&mut Kernel) -> Result<Work, Refusal> + Send + 'static,
        end: impl FnOnce(&mut Kernel, Option<Work::Output>) -> T + Send + 'static,
    ) -> Result<T, Error> {
        let (sender, receiver) = oneshot::channel();
        let start = move |driver: &mut Driver| {
            let work = Task::spawn(begin(&mut driver.kernel)?);
            driver.chores.spawn(async move {
                let output = work.await.ok();
                Some(Box::new(move |driver: &mut Driver| {
                    let value = end(&mut driver.kernel, output);
                    driver.after_commit(move || _ = sender.send(value));
                }) as Command)
            });
            Ok::<_, Refusal>(())
        };
        self.call(start).await??;
        self.reply(receiver).await
    }
}

impl Driver {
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

    /// Waits for every chore. Hooks that have not started within one hook's timeout are skipped.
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
