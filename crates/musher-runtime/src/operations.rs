//! Runs the kernel's operations, each as a task that settles exactly once.

use std::{
    collections::HashMap,
    mem,
    sync::{Arc, Mutex},
    time::Duration,
};

use musher_host::{Level, task::blocking};
use musher_kernel::{OpId, Outcome, Stopping, Work};
use musher_protocol::{
    Action, AgentId, Mode, Rights, Seq, ToolCall, ToolOutcome, ToolOutput, ToolRequest, Transcript,
    limits::{WATCHDOG_SLACK_MS, duration},
};
use musher_workspace::{
    Signals,
    request::{Isolate, Release},
};
use tokio::{
    sync::mpsc,
    task::{self, AbortHandle, JoinError, JoinSet},
};
use tokio_util::sync::CancellationToken;

use crate::{
    Error,
    clearing::Recall,
    compaction,
    histories::Histories,
    lock,
    machines::{Queueing, report_queueing},
    output_schema, search_agents,
    services::Services,
};

const WEAK_SANDBOX: &str = "without user namespaces, the sandbox is Landlock alone: \
    what a command does to .git and other protected paths is taken back, and not prevented. \
    Musher's Debian package, or allowing user namespaces, gives the full sandbox";

pub(crate) struct Operations {
    services: Arc<Services>,
    tasks: JoinSet<Outcome>,
    op_of: HashMap<task::Id, OpId>,
    running: HashMap<OpId, (Controls, AbortHandle)>,
    queueing: mpsc::Sender<Queueing>,
}

#[derive(Clone, Default)]
struct Controls {
    signals: Signals,
    /// The text of a reply so far. The provider caps its size.
    streamed: Arc<Mutex<String>>,
}

impl Operations {
    pub(crate) fn new(services: Arc<Services>, queueing: mpsc::Sender<Queueing>) -> Self {
        Self {
            services,
            tasks: JoinSet::new(),
            op_of: HashMap::new(),
            running: HashMap::new(),
            queueing,
        }
    }

    pub(crate) async fn start(
        &mut self,
        op: OpId,
        work: Work,
        prompt: Option<Seq>,
        histories: &mut Histories,
    ) -> Result<(), Error> {
        let services = Arc::clone(&self.services);
        let history = match work {
            Work::Request(_) | Work::Listen(_) => {
                histories.get(&services.store, services.session, op.agent).await?
            }
            _ => Transcript::default(),
        };
        let controls = Controls::default();
        let is_program = matches!(work, Work::Listen(_) | Work::Follow(_));
        let place = work.may_queue().then(|| controls.signals.queueing.subscribe());
        let operation = services.perform(op.agent, work, prompt, history, controls.clone());
        let operation = Arc::clone(&self.services).masking(is_program, operation);
        let task = match place {
            Some(place) => {
                self.tasks.spawn(report_queueing(op, place, self.queueing.clone(), operation))
            }
            None => self.tasks.spawn(operation),
        };
        self.op_of.insert(task.id(), op);
        self.running.insert(op, (controls, task));
        Ok(())
    }

    pub(crate) fn cancel(&self, op: OpId) {
        self.running.get(&op).inspect(|(controls, _)| controls.signals.cancel.cancel());
    }

    /// Drops its future, and with that its processes. Work on the blocking pool sees the token.
    pub(crate) fn abort(&self, op: OpId) {
        self.cancel(op);
        self.running.get(&op).inspect(|(_, task)| task.abort());
    }

    pub(crate) fn detach(&self, op: OpId) {
        self.running.get(&op).inspect(|(controls, _)| controls.signals.detach.cancel());
    }

    pub(crate) fn is_running(&self, op: OpId) -> bool {
        self.running.contains_key(&op)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.running.is_empty()
    }

    pub(crate) fn streamed_by(&self, agent: AgentId) -> String {
        let own = self.running.iter().filter(|(op, _)| op.agent == agent);
        own.map(|(_, (controls, _))| lock(&controls.streamed).clone()).collect()
    }

    /// The next operation to end, however it ends; `None` if none is running.
    pub(crate) async fn next(&mut self) -> Option<(OpId, Outcome)> {
        let joined = self.tasks.join_next_with_id().await?;
        self.settled(joined)
    }

    pub(crate) fn try_next(&mut self) -> Option<(OpId, Outcome)> {
        let joined = self.tasks.try_join_next_with_id()?;
        self.settled(joined)
    }

    /// Cancels what is left, and aborts what does not stop in time.
    pub(crate) async fn stop_all(&mut self) {
        self.running.values().for_each(|(controls, _)| controls.signals.cancel.cancel());
        let grace = duration(self.services.catalog.settings.limits.stop_grace_s);
        let patience = grace + Duration::from_millis(WATCHDOG_SLACK_MS);
        _ = tokio::time::timeout(patience, async { while self.next().await.is_some() {} }).await;
        self.tasks.shutdown().await;
    }

    fn settled(
        &mut self,
        joined: Result<(task::Id, Outcome), JoinError>,
    ) -> Option<(OpId, Outcome)> {
        let (task, outcome) = joined.unwrap_or_else(|error| (error.id(), crashed(error)));
        let op = self.op_of.remove(&task)?;
        self.running.remove(&op);
        Some((op, outcome))
    }
}

fn crashed(error: JoinError) -> Outcome {
    let panic = error.try_into_panic().ok();
    let message = panic.as_ref().and_then(|panic| {
        panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied())
    });
    Outcome::Crashed(format!("a bug in Musher: {}", message.unwrap_or("the task was aborted")))
}

impl Services {
    async fn perform(
        self: Arc<Self>,
        agent: AgentId,
        work: Work,
        prompt: Option<Seq>,
        history: Transcript,
        Controls { signals, streamed }: Controls,
    ) -> Outcome {
        let (workspace, cancel) = (&self.workspace, &signals.cancel);
        // The boxes keep each task as small as its own kind of work.
        match work {
            Work::Request(ask) => {
                // A resumed agent's servers have yet to start, and may have changed.
                ask.profile.mcp.servers.keys().for_each(|it| workspace.mcp_servers().wake(it));
                let request = Box::pin(async {
                    let model = ask.model.clone();
                    self.look_up_if_pressing(&model, &history).await;
                    let request = self.request(agent, ask, history, &streamed);
                    tokio::join!(request, self.look_up(&model)).0
                });
                let outcome = cancel.run_until_cancelled(request).await;
                outcome.unwrap_or_else(|| Outcome::Dropped(mem::take(&mut lock(&streamed))))
            }
            Work::Listen(listen) => {
                Box::pin(self.listen(agent, &listen, prompt, &history, &streamed, cancel)).await
            }
            Work::Follow(rights) => {
                Outcome::Tool(Box::pin(self.follow(agent, &rights, cancel)).await)
            }
            Work::Tool(ToolRequest {
                action: Action::Call { name, arguments }, rights, ..
            }) if name == search_agents::TOOL.name => {
                let search = self.search_agents(agent, &rights, &arguments, cancel);
                Outcome::Tool(Box::pin(search).await)
            }
            Work::Tool(mut request) => {
                let window = self.context_window(&request.rights.model);
                request.rights.room_bytes = window.map(compaction::room_for_a_result);
                if let Action::Call { name, arguments } = &request.action
                    && let Some(call) = Recall::of(name, arguments)
                {
                    let output =
                        Box::pin(self.recall(agent, call, request.rights.room_bytes)).await;
                    return Outcome::Tool(ToolOutcome::Done(
                        output.unwrap_or_else(ToolOutput::error),
                    ));
                }
                let is_confined = request.rights.mode != Mode::Yolo;
                let (rights, action) = (request.rights.clone(), request.action.clone());
                let mut outcome = self.use_tool(request, prompt, signals).await;
                if let ToolOutcome::Done(output) = &mut outcome {
                    Box::pin(self.guide(rights, action, output)).await;
                }
                let has_run = matches!(&outcome, ToolOutcome::Done(it) if it.command.is_some());
                if is_confined
                    && has_run
                    && matches!(Level::available().await, Ok(Some(Level::Landlock)))
                {
                    self.warn(WEAK_SANDBOX.into());
                }
                Outcome::Tool(outcome)
            }
            Work::BeforeCall(rights, ToolCall { name, arguments, .. }) => {
                let hooks = workspace.before_tool(agent, &rights, &name, &arguments, cancel);
                match Box::pin(hooks).await {
                    Ok(()) => Outcome::Cleared(Ok(())),
                    Err(ToolOutcome::Done(refusal)) => Outcome::Cleared(Err(refusal.text)),
                    Err(question) => Outcome::Tool(question),
                }
            }
            Work::BeforeStop(Stopping { rights, definition, answer, blocks }) => {
                let stopping = (&*definition, &*answer, blocks);
                let hooks = workspace.before_stop(agent, &rights, stopping, prompt, cancel);
                Outcome::Cleared(Box::pin(hooks).await)
            }
            Work::Resolve(mut lineage, wanted) => {
                if let Err(outcome) = Box::pin(self.clear_agents(&lineage.rights, &wanted)).await {
                    return Outcome::Tool(outcome);
                }
                // What the person approved of this call says nothing about its attachments.
                lineage.rights.approved.clear();
                Outcome::Resolved(Box::pin(self.children(agent, &lineage, wanted, cancel)).await)
            }
            Work::Load(origin, args) => {
                Outcome::Loaded(Box::pin(self.load_workflow(origin, args)).await)
            }
            Work::Play(cue, model) => Box::pin(self.play(agent, cue, &model, cancel)).await,
            Work::CheckOutput { schema, answer } => {
                Outcome::Output(blocking(move || output_schema::check(&schema, &answer)).await)
            }
            Work::Isolate(rights, worktree) => {
                let isolate = workspace.run(Isolate { agent, rights, worktree }, signals);
                Outcome::Isolated(Box::pin(isolate).await)
            }
            Work::CleanUp(worktree, written) => {
                Box::pin(self.programs.release(agent)).await;
                let release = workspace.run(Release { agent, worktree, written }, signals);
                Outcome::CleanedUp(Box::pin(release).await)
            }
        }
    }

    async fn search_agents(
        self: &Arc<Self>,
        agent: AgentId,
        rights: &Rights,
        arguments: &str,
        cancel: &CancellationToken,
    ) -> ToolOutcome {
        let (workspace, name) = (&self.workspace, search_agents::TOOL.name);
        if let Err(refusal) = workspace.before_tool(agent, rights, name, arguments, cancel).await {
            return refusal;
        }
        let mut output = search_agents::run(&*self.agents().await, arguments);
        workspace.after_tool(agent, rights, name, arguments, cancel, &mut output).await;
        ToolOutcome::Done(output)
    }
}
