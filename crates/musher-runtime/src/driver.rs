//! The task that owns one session's kernel: inputs in, records stored, then effects out.

use std::{
    panic::AssertUnwindSafe,
    sync::{Arc, atomic::AtomicUsize},
    time::{Duration, SystemTime},
};

use futures_util::FutureExt;
use musher_host::task::Task;
use musher_kernel::{Effect, Kernel, OpId, Outcome, Step, Work};
use musher_protocol::{AgentId, Entry, EventBody, Millis, Record, RunReport, ToolOutcome};
use musher_store::Lease;
use musher_workspace::Changes;
use tokio::{
    sync::{Semaphore, mpsc, watch},
    task::JoinSet,
    time::{Instant, sleep_until},
};
use tokio_util::sync::CancellationToken;

use crate::{
    Error, histories::Histories, lock, machines::Queueing, operations::Operations,
    services::Services,
};

/// Commands that wait for the driver, and that one step takes in. Further senders wait.
pub(crate) const MAX_QUEUED_COMMANDS: usize = 256;
/// How often the watchdog looks over a tree that has work.
const AUDIT_PERIOD: Duration = Duration::from_secs(30);

/// Something to do on the driver's task, between two steps.
pub(crate) type Command = Box<dyn FnOnce(&mut Driver) + Send>;

/// How many clients hold a session, and how many of those are people who can answer it.
#[derive(Default)]
pub(crate) struct Clients {
    pub(crate) holding: usize,
    pub(crate) watching: usize,
}

pub(crate) struct Driver {
    pub(crate) kernel: Kernel,
    pub(crate) operations: Operations,
    queueing: mpsc::Receiver<Queueing>,
    /// Each may end with a command.
    pub(crate) chores: JoinSet<Option<Command>>,
    pub(crate) notices: Arc<Notices>,
    histories: Histories,
    servers: Changes,
    pub(crate) services: Arc<Services>,
    /// Given up before anyone hears that the session has closed.
    lease: Option<Lease>,
    commands: mpsc::Receiver<Command>,
    replies: Vec<Box<dyn FnOnce() + Send>>,
    pub(crate) closing: CancellationToken,
    is_closing: bool,
    clients: watch::Receiver<Clients>,
    ending: watch::Sender<Option<Result<RunReport, Error>>>,
    /// The kernel's time is the wall clock at the start plus steady time since, so that setting
    /// the system's clock cannot fire a deadline. It starts no earlier than the journal ends, or it
    /// would stand still until the clock had caught up.
    epoch: (Millis, Instant),
    next_audit: Instant,
    /// Whether the last step was an audit and nothing else.
    is_audited: bool,
}

/// Such hooks that one session runs at once.
const MAX_RUNNING_NOTICES: usize = 16;

/// Limits a session's runs of the hooks that no agent waits for, such as `agent_end`.
pub(crate) struct Notices {
    pub(crate) turns: Semaphore,
    pub(crate) skipped: AtomicUsize,
}

impl Default for Notices {
    fn default() -> Self {
        Self { turns: Semaphore::new(MAX_RUNNING_NOTICES), skipped: AtomicUsize::new(0) }
    }
}

/// The driver's ends of the channels to its session's handles.
pub(crate) struct Ports {
    pub(crate) commands: mpsc::Receiver<Command>,
    pub(crate) closing: CancellationToken,
    pub(crate) clients: watch::Receiver<Clients>,
    pub(crate) ending: watch::Sender<Option<Result<RunReport, Error>>>,
}

impl Driver {
    pub(crate) fn new(
        kernel: Kernel,
        lease: Lease,
        histories: Histories,
        services: Arc<Services>,
        Ports { commands, closing, clients, ending }: Ports,
    ) -> Self {
        let (reports, queueing) = mpsc::channel(MAX_QUEUED_COMMANDS);
        Self {
            epoch: (wall_clock().max(kernel.now()), Instant::now()),
            kernel,
            operations: Operations::new(Arc::clone(&services), reports),
            queueing,
            chores: JoinSet::new(),
            notices: Arc::default(),
            histories,
            servers: services.workspace.mcp_servers().changes(),
            services,
            lease: Some(lease),
            commands,
            replies: Vec::new(),
            closing,
            is_closing: false,
            clients,
            ending,
            next_audit: Instant::now() + AUDIT_PERIOD,
            is_audited: false,
        }
    }

    pub(crate) async fn run(mut self) {
        let warnings = Task::spawn(Arc::clone(&self.services).relay_warnings());
        self.tidy_if_due();
        // Handles outlive the driver and share its services, so dropping it would end no process.
        let outcome = AssertUnwindSafe(self.work()).catch_unwind().await;
        let outcome = outcome.unwrap_or(Err(Error::Crashed));
        if let Err(error) = &outcome {
            let message = error.to_string();
            self.services
                .feed
                .stream(AgentId::ROOT, EventBody::Error { subagent_id: None, message });
        }
        self.closing.cancel();
        self.operations.stop_all().await;
        lock(&self.services.players).clear();
        self.services.programs.close().await;
        self.finish_chores().await;
        self.services.workspace.close().await;
        _ = warnings.await;
        self.lease = None;
        self.ending.send_replace(Some(outcome));
    }

    async fn work(&mut self) -> Result<RunReport, Error> {
        loop {
            self.step().await?;
            if self.kernel.is_suspended() {
                return Ok(self.kernel.report(self.services.session));
            }
            self.close_if_unused();
            self.take_inputs().await;
        }
    }

    fn close_if_unused(&self) {
        // No client can take a hold while this is borrowed.
        let clients = self.clients.borrow();
        if clients.holding == 0 && self.commands.is_empty() && !self.kernel.is_live(AgentId::ROOT) {
            self.closing.cancel();
        }
    }

    /// Waits for one input, then takes all the others that are ready, so that a busy tree gets
    /// one commit for many.
    async fn take_inputs(&mut self) {
        let alarm = self.kernel.next_deadline().map(|due| self.instant_of(due));
        // A further audit could find nothing in a tree that only waits, as for the person.
        let is_at_rest = self.is_audited && self.operations.is_empty();
        let audit = (self.kernel.is_live(AgentId::ROOT) && !is_at_rest).then_some(self.next_audit);
        let wake_at = alarm.into_iter().chain(audit).min();
        let (mut settled, mut command) = (None, None);
        tokio::select! {
            Some(next) = self.commands.recv() => command = Some(next),
            Some(next) = self.operations.next() => settled = Some(next),
            Some((op, place)) = self.queueing.recv() => {
                command = Some(Box::new(move |it: &mut Self| it.kernel.set_queueing(op, place)));
            }
            Some(next) = self.chores.join_next() => command = next.ok().flatten(),
            () = sleep_until(wake_at.unwrap_or(self.next_audit)), if wake_at.is_some() => {}
            () = self.closing.cancelled(), if !self.is_closing => {}
            Ok(()) = self.clients.changed() => {}
        }

        self.kernel.at(self.epoch.0 + self.epoch.1.elapsed().as_millis() as Millis);
        self.kernel.set_watched(self.clients.borrow_and_update().watching > 0);
        // Before any input, every operation that the kernel awaits should be running or in hand.
        let is_due = self.next_audit <= Instant::now();
        self.is_audited = is_due && settled.is_none() && command.is_none();
        if is_due {
            self.next_audit = Instant::now() + AUDIT_PERIOD;
            let in_hand = settled.as_ref().map(|(op, _)| *op);
            self.kernel.audit(|op| Some(op) == in_hand || self.operations.is_running(op));
        }
        while let Some((op, outcome)) = settled.take().or_else(|| self.operations.try_next()) {
            self.settle(op, outcome);
        }
        for _ in 0..MAX_QUEUED_COMMANDS {
            let Some(next) = command.take().or_else(|| self.commands.try_recv().ok()) else {
                break;
            };
            next(self);
        }
        self.is_closing = self.closing.is_cancelled();
        if self.is_closing {
            self.kernel.suspend();
        }
    }

    /// Nothing leaves the kernel, neither event nor effect nor reply, before the commit.
    async fn step(&mut self) -> Result<(), Error> {
        if let Some(offers) = self.servers.take() {
            self.kernel.set_offers(self.services.masked_offers(offers));
        }
        let Step { entries, effects } = self.kernel.step();
        self.is_audited &= entries.is_empty() && effects.is_empty();
        if let Some(lease) = self.lease.as_ref().filter(|_| !entries.is_empty()) {
            let entries: Arc<[Entry]> = entries.into();
            self.services.store.append(lease, Arc::clone(&entries)).await?;
            for entry in entries.iter() {
                self.histories.apply(entry);
                match &entry.record {
                    Record::Ended(result) => {
                        lock(&self.services.players).remove(&entry.agent);
                        self.hook_agent_end(result);
                    }
                    Record::Stranded(_) => self.closing.cancel(),
                    Record::Answered { text, .. } => self.keep_named_files(text),
                    _ => {}
                }
            }
            self.services.feed.publish(&entries);
        }
        self.replies.drain(..).for_each(|reply| reply());
        for effect in effects {
            self.carry_out(effect).await?;
        }
        Ok(())
    }

    async fn carry_out(&mut self, effect: Effect) -> Result<(), Error> {
        match effect {
            Effect::Start(op, work) => {
                if op.agent == AgentId::ROOT && matches!(work, Work::Request(_)) {
                    self.services.workspace.prepare(self.kernel.root_rights());
                }
                let prompt = self.prompt_for(&work);
                self.operations.start(op, work, prompt, &mut self.histories).await?;
            }
            Effect::Cancel(op) => self.operations.cancel(op),
            Effect::Abort(op) => self.operations.abort(op),
            Effect::Detach(op) => self.operations.detach(op),
            Effect::EndCommand(agent, serial) => self.end_command(agent, serial),
            Effect::Hush(agent) => self.services.programs.hush(agent),
            Effect::SaveGrants(grants) => self.save_grants(grants),
            Effect::AfterCall(agent, rights, call, output) => {
                self.hook_after_call(agent, rights, call, *output);
            }
        }
        Ok(())
    }

    pub(crate) fn after_commit(&mut self, reply: impl FnOnce() + Send + 'static) {
        self.replies.push(Box::new(reply));
    }

    /// A tool cannot know what the agent's model takes, so its media are checked here.
    fn settle(&mut self, op: OpId, mut outcome: Outcome) {
        self.services.extras.charge(op.agent, &mut self.kernel);
        if let Outcome::Tool(ToolOutcome::Done(output)) = &mut outcome
            && !output.media.is_empty()
            && let Some(agent) = self.kernel.result(op.agent)
            && let Err(refusal) = self.services.catalog.check_media(&agent.model, &output.media)
        {
            output.text += &format!("\n{refusal}");
            (output.media, output.is_error) = (Vec::new(), true);
        }
        self.kernel.settle(op, outcome);
    }

    fn instant_of(&self, time: Millis) -> Instant {
        self.epoch.1 + Duration::from_millis(time.saturating_sub(self.epoch.0))
    }
}

impl Drop for Driver {
    /// Listeners are released even if the driver panics.
    fn drop(&mut self) {
        self.services.feed.close();
    }
}

pub(crate) fn wall_clock() -> Millis {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as Millis)
}

#[cfg(test)]
mod tests {
    use musher_config::{Env, Home, Overrides};
    use musher_protocol::{Block, Message, Mode, ModelRequest, Role, ToolCall};

    use super::*;
    use crate::{NewSession, Runtime, RuntimeOptions, ScriptedReply};

    fn start_a_job(request: &ModelRequest) -> ScriptedReply {
        let arguments = r#"{"command": "sleep 600", "background": true}"#.into();
        let block = match request.messages.len() {
            1 => Block::Call(ToolCall { id: "1".into(), name: "bash".into(), arguments }),
            _ => Block::Text("started".into()),
        };
        let message = Message { role: Role::Assistant, blocks: vec![block] };
        ScriptedReply { delay: Duration::ZERO, message }
    }

    #[tokio::test]
    async fn a_driver_that_panics_ends_its_jobs_before_it_is_seen_to_close() {
        let (home, project) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let env = Env::from_iter([("MUSHER_HOME", home.path())]);
        let (model, mode) = (Some("test/model".into()), Some(Mode::Yolo));
        let runtime = Runtime::start(RuntimeOptions {
            home: Home::locate(&env).unwrap(),
            env,
            overrides: Overrides { model, mode, set: Vec::new() },
            script: Some(Arc::new(start_a_job)),
            observer: None,
            rescuer: None,
        });
        let runtime = runtime.unwrap();
        let (cwd, prompt) = (project.path().into(), Some(String::from("go").into()));
        let session = runtime.create(NewSession { cwd, prompt, ..NewSession::default() }).await;
        let session = session.unwrap();
        session.until_idle().await.unwrap();
        assert!(session.services.workspace.has_running_jobs());

        assert_eq!(session.call::<()>(|_| panic!("a bug")).await, Err(Error::Crashed));
        assert!(!session.services.workspace.has_running_jobs());
        runtime.shut_down().await;
    }
}
