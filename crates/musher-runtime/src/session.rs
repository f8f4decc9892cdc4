//! The handle through which every front end reaches an open session.

use std::{
    any::Any,
    sync::{Arc, Mutex},
};

use musher_kernel::{Configuration, Kernel, Overview, Refusal, Steered, Submitted};
use musher_protocol::{
    Activity, AgentId, AgentResult, Choice, Event, EventBody, Extra, Message, Mode, RequestId,
    Rights, RunReport, Seq, SessionId, Snapshot, api::Compacted, lock,
};
use musher_store::Lease;
use musher_workspace::{Effort, Signals, request::DiffWorktree};
use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;

use crate::{
    Error, Prompt, Subscription,
    compaction::{self, Plan, render},
    driver::{Clients, Command, Driver, MAX_QUEUED_COMMANDS, Ports},
    histories::{self, Histories},
    services::Services,
    workflows::args_in,
};

/// Bytes of a transcript's end that [`Session::tail`] gives.
const MAX_TAIL_BYTES: usize = 16 << 10;

/// An open session. Clones are cheap, and do not keep it open as a [`Hold`](crate::Hold) does.
///
/// A command returns only once what it did is stored. One whose future is dropped may still take
/// effect. After the session has closed, every command gives the reason.
#[derive(Clone)]
pub struct Session {
    commands: mpsc::Sender<Command>,
    pub(crate) closing: CancellationToken,
    ending: watch::Receiver<Option<Result<RunReport, Error>>>,
    pub(crate) clients: watch::Sender<Clients>,
    /// At most one value of each type.
    states: Arc<Mutex<Vec<Arc<dyn Any + Send + Sync>>>>,
    pub(crate) services: Arc<Services>,
    opened_after: Seq,
}

/// The end of an agent's transcript, as plain text.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Tail {
    /// Includes the reply that is being streamed.
    pub text: String,
    /// Whether earlier text was left out.
    pub is_truncated: bool,
}

impl Session {
    /// A handle, and the driver that answers it once it runs.
    pub(crate) fn with_driver(
        kernel: Kernel,
        lease: Lease,
        histories: Histories,
        services: Arc<Services>,
    ) -> (Self, Driver) {
        let (sender, commands) = mpsc::channel(MAX_QUEUED_COMMANDS);
        let (ending, closing) = (watch::Sender::new(None), CancellationToken::new());
        let session = Self {
            commands: sender,
            closing: closing.clone(),
            clients: watch::Sender::default(),
            states: Arc::default(),
            ending: ending.subscribe(),
            opened_after: services.feed.last_seq(),
            services: Arc::clone(&services),
        };
        let ports = Ports { commands, closing, clients: session.clients.subscribe(), ending };
        (session, Driver::new(kernel, lease, histories, services, ports))
    }

    /// The session's id.
    pub fn id(&self) -> SessionId {
        self.services.session
    }

    /// What has been skipped so far. Later warnings come as events.
    pub fn warnings(&self) -> Vec<String> {
        self.services.warnings()
    }

    /// The last `seq` from before this opening; 0 for a new session.
    pub fn opened_after(&self) -> Seq {
        self.opened_after
    }

    /// `text` as the session would store it, without the secrets that it knows.
    pub fn masked(&self, text: String) -> String {
        self.services.masked(text)
    }

    /// The latest stored event.
    pub fn last_seq(&self) -> Seq {
        self.services.feed.last_seq()
    }

    /// Every stored event after `after_seq`, once and in order, with live deltas between them.
    pub fn subscribe(&self, after_seq: Seq) -> Subscription {
        Subscription::new(Arc::clone(&self.services.feed), self.services.store.clone(), after_seq)
    }

    /// Every event from now on.
    pub async fn live_events(&self) -> Result<Subscription, Error> {
        Ok(self.subscribe(self.overview().await?.last_seq))
    }

    /// Whether a person follows the session and can answer it.
    pub fn is_watched(&self) -> bool {
        self.clients.borrow().watching > 0
    }

    /// Returns once nobody does.
    pub(crate) async fn until_unwatched(&self) {
        _ = self.clients.subscribe().wait_for(|clients| clients.watching == 0).await;
    }

    /// What a front end keeps about this opening of the session, so that it needs no table of its
    /// own. All clients share it.
    pub fn state<T: Any + Default + Send + Sync>(&self) -> Arc<T> {
        let mut states = lock(&self.states);
        states.iter().find_map(|state| Arc::clone(state).downcast().ok()).unwrap_or_else(|| {
            let state = Arc::<T>::default();
            states.push(Arc::clone(&state) as _);
            state
        })
    }

    /// The first `limit` stored events after `after_seq`.
    pub async fn events(&self, after_seq: Seq, limit: usize) -> Result<Vec<Event>, Error> {
        let entries = self.services.store.entries(self.id(), after_seq, limit).await?;
        Ok(entries.into_iter().map(|entry| Event::stored(self.id(), entry)).collect())
    }

    /// The `approval.request` and `question.request` events that still wait for an answer.
    pub fn open_requests(&self) -> Vec<(RequestId, Arc<Event>)> {
        self.services.feed.open_requests()
    }

    /// Gives the root a prompt. If it is in the middle of one, this steers it, or with `queue`
    /// waits for its answer.
    pub async fn prompt(&self, prompt: impl Into<Prompt>, queue: bool) -> Result<Submitted, Error> {
        let mut prompt = prompt.into();
        if prompt.command().is_some() {
            let agent = self.overview().await?.agent;
            prompt =
                Box::pin(self.services.expanded(&agent, prompt)).await.map_err(Error::Usage)?;
        }
        self.services.look_for_secrets(Effort::Routine).await;
        let workflow = prompt.workflow.take();
        let content = if prompt.is_only_text() {
            self.services.masked(prompt.text).into()
        } else {
            let Overview { mode, cwd, model, .. } = self.overview().await?;
            let rights = Rights::new(mode, cwd);
            self.services.content(&rights, &model, prompt).await.map_err(Error::Usage)?
        };
        let mut context = Vec::new();
        if !self.services.catalog.settings.extensions.claude_hooks.is_empty() {
            let rights = self.view(Kernel::root_rights).await?;
            context = self.services.clear_prompt(&rights, &content.text, &self.closing).await?;
        }
        let tell = self.services.survey_again().await;
        self.command(move |kernel| {
            tell(kernel);
            kernel.prompt_with(content, queue, workflow, context)
        })
        .await
    }

    /// Starts a saved or built-in workflow below the root, which then hears its result.
    pub async fn run_workflow(&self, name: &str, arguments: &str) -> Result<Submitted, Error> {
        let saved = self.services.workflows().await.get(name);
        let workflow = saved.and_then(|it| it.with(args_in(arguments)?)).map_err(Error::Usage)?;
        let text = format!("/{} {arguments}", workflow.name).trim_end().into();
        let workflow = Some(self.services.masked_workflow(workflow).into());
        self.prompt(Prompt { text, workflow, ..Prompt::default() }, false).await
    }

    /// Replaces the older part of an idle root's history with a summary.
    pub async fn compact(&self) -> Result<Compacted, Error> {
        let begin = |kernel: &mut Kernel| Ok((kernel.begin_compaction()?, kernel.root_profile()));
        let (mark, profile) = self.command(begin).await?;
        let (services, model) = (&self.services, self.overview().await?.model);
        let mut history = histories::load(&services.store, self.id(), AgentId::ROOT).await?;
        histories::fetch_media(&services.store, self.id(), &mut history).await?;
        let window = services.context_window(&model);
        // As after an overflow, so that it shrinks the history however roomy the window is.
        let Some(plan) = Plan::new(&history, window, 1) else {
            return Ok(Compacted { compacted: false, messages_before: None, messages_after: None });
        };
        let profile = services.flagged(AgentId::ROOT, profile);
        let cached = compaction::has_room(&history, window)
            .then(|| compaction::request_on(profile, &history));
        let summarised = services.summarise(AgentId::ROOT, &model, plan, cached);
        services.extras.note(AgentId::ROOT, Extra::REQUEST);
        let compaction = self.closing.run_until_cancelled(summarised).await.ok_or(Error::Closed)?;
        let extras = Arc::clone(&services.extras);
        let charge = move |kernel: &mut Kernel| {
            extras.charge(AgentId::ROOT, kernel);
            Ok(())
        };
        self.command(charge).await?;
        let compaction = compaction?;
        let before = history.placed();
        let kept = before.iter().filter(|(seq, _)| *seq >= compaction.kept_from).count();
        self.command(move |kernel| kernel.end_compaction(mark, compaction)).await?;
        let (messages_before, messages_after) = (Some(before.len()), Some(kept + 1));
        Ok(Compacted { compacted: true, messages_before, messages_after })
    }

    /// Sends text to an agent that is still working. A repeated `steer_id` gets its first answer.
    pub async fn steer(
        &self,
        agent: AgentId,
        text: String,
        now: bool,
        steer_id: Option<String>,
    ) -> Result<Steered, Error> {
        let text = self.services.masked(text);
        self.command(move |kernel| kernel.steer(agent, text, now, steer_id)).await
    }

    /// Tells an agent and its descendants to stop, and tells whether it had a task. Its ending
    /// follows as an event.
    pub async fn interrupt(&self, agent: AgentId) -> Result<bool, Error> {
        self.command(move |kernel| kernel.interrupt(agent)).await
    }

    /// Gives an ended sub-agent a further task.
    pub async fn resume(&self, agent: AgentId, text: String) -> Result<(), Error> {
        let text = self.services.masked(text);
        self.command(move |kernel| kernel.resume(agent, text)).await
    }

    /// Answers an approval. Gives the number of approvals that the answer settled.
    pub async fn approve(&self, request: RequestId, choice: Choice) -> Result<usize, Error> {
        self.command(move |kernel| kernel.approve(request, choice)).await
    }

    /// Denies an approval, and tells its agent why.
    pub async fn deny(&self, request: RequestId, reason: String) -> Result<usize, Error> {
        let reason = self.services.masked(reason);
        self.command(move |kernel| kernel.deny_because(request, &reason)).await
    }

    /// Answers the root's question, or an MCP server's. Tells whether it was open.
    pub async fn answer(&self, request: RequestId, text: String) -> Result<bool, Error> {
        let text = self.services.masked(text);
        self.command(move |kernel| kernel.answer(request, &text)).await
    }

    /// Holds new children in their queues, or lets them start.
    pub async fn pause(&self, is_paused: bool) -> Result<(), Error> {
        self.command(move |kernel| kernel.pause(is_paused)).await
    }

    /// Changes the root's model or the session's mode.
    pub async fn configure(&self, model: Option<String>, mode: Option<Mode>) -> Result<(), Error> {
        let catalog = &self.services.catalog;
        let has_cost_limit = catalog.has_cost_limit(&self.overview().await?.terms);
        let model =
            model.map(|name| catalog.model(&name, has_cost_limit).inspect(|it| catalog.choose(it)));
        let change =
            Configuration { model: model.transpose().map_err(Error::Usage)?, mode, terms: None };
        self.command(move |kernel| kernel.configure(change)).await
    }

    /// The tokens that fit a request to `model`, if that is known.
    pub fn context_window(&self, model: &str) -> Option<u64> {
        let is_known = self.services.catalog.settings.assumed_window(model).is_none();
        self.services.context_window(model).filter(|_| is_known)
    }

    /// The configured models, and those of `provider` in the catalogue, as `PROVIDER/MODEL`.
    pub fn model_choices(&self, provider: &str) -> Vec<String> {
        self.services.catalog.choices(provider)
    }

    /// The limits that hold in this session.
    pub fn limits(&self) -> &musher_protocol::Limits {
        &self.services.catalog.settings.limits
    }

    /// The session at a glance.
    pub async fn overview(&self) -> Result<Overview, Error> {
        self.view(Kernel::overview).await
    }

    /// The whole tree's outcome so far.
    pub async fn report(&self) -> Result<RunReport, Error> {
        let id = self.id();
        self.view(move |kernel| kernel.report(id)).await
    }

    /// The sub-agents that have not ended, oldest first.
    pub async fn live_subagents(&self) -> Result<Vec<Snapshot>, Error> {
        self.view(Kernel::live_subagents).await
    }

    /// An agent's result, or what it has so far.
    pub async fn result(&self, agent: AgentId) -> Result<Option<Arc<AgentResult>>, Error> {
        self.view(move |kernel| kernel.result(agent)).await
    }

    /// An agent's whole history, whatever was compacted; empty if there is no such agent.
    pub async fn history(&self, agent: AgentId) -> Result<Vec<Arc<Message>>, Error> {
        self.history_until(agent, Seq::MAX).await
    }

    /// An agent's history as it was at `seq`, for a listener that takes the rest as events.
    pub async fn history_until(
        &self,
        agent: AgentId,
        seq: Seq,
    ) -> Result<Vec<Arc<Message>>, Error> {
        let (store, end) = (&self.services.store, seq.saturating_add(1));
        Ok(histories::unabridged(store, self.id(), agent, end).await?.messages())
    }

    /// The end of an agent's transcript.
    pub async fn tail(&self, agent: AgentId) -> Result<Tail, Error> {
        let history = self.history(agent).await?;
        let streamed = self.call(move |driver| driver.operations.streamed_by(agent)).await?;
        let mut text: String = history.iter().map(|message| render(message) + "\n").collect();
        text += &streamed;
        let start = text.ceil_char_boundary(text.len().saturating_sub(MAX_TAIL_BYTES));
        Ok(Tail { text: text.split_off(start), is_truncated: start > 0 })
    }

    /// The work in a sub-agent's worktree, as a unified diff.
    pub async fn diff(&self, agent: AgentId) -> Result<String, Error> {
        let worktree = self.view(move |kernel| kernel.worktree(agent)).await??;
        let diff = self.services.workspace.run(DiffWorktree(worktree), Signals::default());
        diff.await.map(|diff| self.services.masked(diff)).map_err(Error::Worktree)
    }

    /// Waits until no agent has a task.
    pub async fn until_idle(&self) -> Result<(), Error> {
        loop {
            let overview = self.overview().await?;
            if overview.activity == Activity::Idle {
                return Ok(());
            }
            let mut events = self.subscribe(overview.last_seq);
            while let Some(event) = events.next().await? {
                if matches!(event.body, EventBody::TreeIdle { .. }) {
                    break;
                }
            }
        }
    }

    /// Whether any agent has a command running.
    pub fn has_running_jobs(&self) -> bool {
        self.services.workspace.has_running_jobs()
    }

    /// Waits until no agent has a command running, as none has once the session has closed.
    pub async fn until_jobs_end(&self) {
        self.services.workspace.until_jobs_end().await;
    }

    /// Suspends any unfinished work, ends the session's processes and gives up its lease.
    pub async fn close(&self) -> Result<RunReport, Error> {
        self.begin_closing();
        self.closed().await
    }

    /// Starts [`Session::close`] without waiting for it.
    pub fn begin_closing(&self) {
        self.closing.cancel();
    }

    /// Waits until the session has closed. Gives its last report, or why it could not go on.
    pub async fn closed(&self) -> Result<RunReport, Error> {
        let mut ending = self.ending.clone();
        let ended = ending.wait_for(Option::is_some).await.ok().and_then(|it| it.clone());
        ended.unwrap_or(Err(Error::Crashed))
    }

    /// Whether the session has closed.
    pub fn is_closed(&self) -> bool {
        self.ending.borrow().is_some() || self.ending.has_changed().is_err()
    }

    pub(crate) async fn command<T: Send + 'static>(
        &self,
        command: impl FnOnce(&mut Kernel) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Error> {
        Ok(self.call(|driver| command(&mut driver.kernel)).await??)
    }

    pub(crate) async fn view<T: Send + 'static>(
        &self,
        view: impl FnOnce(&Kernel) -> T + Send + 'static,
    ) -> Result<T, Error> {
        self.call(|driver| view(&driver.kernel)).await
    }

    /// Runs `work` on the driver's task, and returns its value after the next commit.
    pub(crate) async fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Driver) -> T + Send + 'static,
    ) -> Result<T, Error> {
        let (sender, receiver) = oneshot::channel();
        let command: Command = Box::new(move |driver| {
            let value = work(driver);
            driver.after_commit(move || _ = sender.send(value));
        });
        // If the driver has gone, this drops the sender, and `reply` finds out why.
        _ = self.commands.send(command).await;
        self.reply(receiver).await
    }

    pub(crate) async fn reply<T>(&self, receiver: oneshot::Receiver<T>) -> Result<T, Error> {
        match receiver.await {
            Ok(value) => Ok(value),
            Err(_) => Err(self.closed().await.err().unwrap_or(Error::Closed)),
        }
    }
}
