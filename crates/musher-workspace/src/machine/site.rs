//! One workspace on another machine. It outlives its connections: each is a *visit*, which waits
//! for a place, sends the mirror's files, runs the setup and then carries calls.

use std::{
    collections::{HashMap, HashSet},
    iter, mem,
    sync::{Arc, Mutex},
    time::Duration,
};

use musher_protocol::{AgentId, Mode, Rights, limits::duration, lock};
use tokio::{
    sync::{Semaphore, watch},
    task::JoinSet,
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    bootstrap, distrust,
    host::{Failure, Host},
    job::Job,
    link::Link,
    mirror::Mirror,
    terms,
    wire::{Answer, Request},
};
use crate::WorkspaceSettings;

/// Connections that one visit may lose before the workspace is ready.
const MAX_ATTEMPTS: usize = 3;
/// A machine that takes longer to refuse is taken to be down, so that others need not wait for it too.
const SILENCE: Duration = Duration::from_secs(15);
/// How long past `stop_grace_s` a worker has to end its jobs and send their last changes.
const FAREWELL: Duration = Duration::from_secs(10);
/// How long a workspace waits for a slot, and in the engine's queue, before an idle ancestor makes
/// way. That one may be waiting for it, and hold the only place.
const SLOT_PATIENCE: Duration = Duration::from_secs(2);
const QUEUE_PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(super) enum Stage {
    /// It waits for this place.
    Queued(String),
    Preparing,
    Ready(Arc<Link>),
    /// It never became ready, for this cause.
    Failed(String),
    /// It was lost or ended.
    Over,
}

struct Visit {
    stage: watch::Receiver<Stage>,
    stop: CancellationToken,
}

pub(crate) struct Site {
    settings: Arc<WorkspaceSettings>,
    pub(super) host: Arc<Host>,
    pub(crate) mirror: Arc<Mirror>,
    /// Those of the setup command.
    rights: Rights,
    /// The workspace from which this one was made, if that is on the same machine.
    parent: Option<Arc<Site>>,
    /// One visit at a time uses the mirror.
    turn: Semaphore,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    visit: Option<Visit>,
    tasks: JoinSet<()>,
    /// Whether the setup has yet to run for the first time, when its changes are kept.
    is_new: bool,
    /// Why the last workspace is gone, and who knows.
    loss: Option<(String, HashSet<AgentId>)>,
    /// The running jobs of each agent that has made a call.
    jobs: HashMap<AgentId, Vec<String>>,
}

impl Site {
    pub(super) fn new(
        settings: Arc<WorkspaceSettings>,
        host: Arc<Host>,
        mirror: Mirror,
        rights: &Rights,
        parent: Option<Arc<Self>>,
        is_new: bool,
    ) -> Self {
        let rights = distrust::rights_for(&host.machine.name, rights);
        Self {
            rights: Rights { grants: rights.grants, ..Rights::new(rights.mode, "") },
            parent: parent.filter(|parent| Arc::ptr_eq(&parent.host, &host)),
            settings,
            host,
            mirror: Arc::new(mirror),
            turn: Semaphore::new(1),
            state: Mutex::new(State { is_new, ..State::default() }),
        }
    }

    /// Waits until the workspace is ready, and makes it if it is not there. `queueing` is told of
    /// the wait. If this is dropped, the making goes on.
    pub(super) async fn ready(
        self: &Arc<Self>,
        queueing: &watch::Sender<Option<String>>,
    ) -> Result<Arc<Link>, String> {
        let mut stages = self.visit();
        for _ in 0..MAX_ATTEMPTS {
            loop {
                let stage = stages.borrow_and_update().clone();
                let place =
                    if let Stage::Queued(place) = &stage { Some(place.clone()) } else { None };
                queueing.send_if_modified(|last| mem::replace(last, place.clone()) != place);
                match stage {
                    Stage::Ready(link) => return Ok(link),
                    Stage::Failed(cause) => return Err(cause),
                    Stage::Over => break,
                    _ if stages.changed().await.is_err() => break,
                    Stage::Queued(_) | Stage::Preparing => {}
                }
            }
            stages = self.visit();
        }
        Err("the connection kept closing".into())
    }

    /// The link, if the workspace is ready now.
    pub(super) fn link(&self) -> Option<Arc<Link>> {
        match &*lock(&self.state).visit.as_ref()?.stage.borrow() {
            Stage::Ready(link) => Some(Arc::clone(link)),
            _ => None,
        }
    }

    /// Brings the last changes home, and waits until nothing is left there.
    pub(super) async fn close(&self) {
        self.leave();
        let mut tasks = mem::take(&mut lock(&self.state).tasks);
        while tasks.join_next().await.is_some() {}
    }

    /// Has each agent told once that the workspace is a new one.
    pub(super) fn note_loss(&self, cause: String) {
        let mut state = lock(&self.state);
        state.loss = Some((cause, HashSet::new()));
        state.jobs.clear();
    }

    /// Why the last workspace is gone, unless `agent` knows.
    pub(super) fn take_loss(&self, agent: AgentId) -> Option<String> {
        let mut state = lock(&self.state);
        let (cause, told) = state.loss.as_mut()?;
        told.insert(agent).then(|| cause.clone())
    }

    /// `None` unless `agent` has made a call in the present workspace.
    pub(super) fn jobs(&self, agent: AgentId) -> Option<Vec<String>> {
        lock(&self.state).jobs.get(&agent).cloned()
    }

    pub(super) fn set_jobs(&self, agent: AgentId, jobs: Vec<String>) {
        lock(&self.state).jobs.insert(agent, jobs);
    }

    pub(super) fn farewell_limit(&self) -> Duration {
        self.stop_grace() + FAREWELL
    }

    pub(super) fn stop_grace(&self) -> Duration {
        duration(self.settings.limits.stop_grace_s)
    }

    fn leave(&self) {
        lock(&self.state).visit.take().inspect(|visit| visit.stop.cancel());
    }

    /// The present visit, or else a new one.
    fn visit(self: &Arc<Self>) -> watch::Receiver<Stage> {
        let mut state = lock(&self.state);
        if let Some(Visit { stage, .. }) = &state.visit
            && stage.has_changed().is_ok()
            && !matches!(*stage.borrow(), Stage::Failed(_) | Stage::Over)
        {
            return stage.clone();
        }
        while state.tasks.try_join_next().is_some() {}
        let (report, stage) = watch::channel(Stage::Queued(self.host.place("")));
        let stop = CancellationToken::new();
        state.tasks.spawn(Arc::clone(self).stay(report, stop.clone()));
        state.visit.insert(Visit { stage, stop }).stage.clone()
    }

    /// The whole of one visit.
    async fn stay(self: Arc<Self>, stage: watch::Sender<Stage>, stop: CancellationToken) {
        let Host { machine, slots, .. } = &*self.host;
        let wait = async {
            if slots.available_permits() == 0 {
                let taken = format!("its slots, {}, are all taken", machine.slots);
                stage.send_replace(Stage::Queued(self.host.place(&taken)));
            }
            let slot = self.unless_in_the_way(SLOT_PATIENCE, slots.acquire()).await;
            (slot, self.turn.acquire().await)
        };
        let Some((_slot, turn)) = stop.run_until_cancelled(wait).await else {
            return drop(stage.send_replace(Stage::Over));
        };
        let mut job = Job::default();
        for attempt in 1.. {
            let began = Instant::now();
            let ended = Box::pin(self.attempt(&mut job, &stage, &stop)).await;
            let link = if let Stage::Ready(link) = &*stage.borrow() {
                Some(Arc::clone(link))
            } else {
                None
            };
            let (cause, is_lost) = match ended {
                Ok(()) => ("it gave its place to a sub-agent".into(), false),
                Err(Failure::Fatal(cause)) => (cause, false),
                Err(Failure::Lost(cause)) => (job.explain(&cause).await, true),
            };
            let last = match &link {
                Some(_) => Stage::Over,
                None if stop.is_cancelled() => Stage::Over,
                None if is_lost && (job.has_begun || job.is_accepted) && attempt < MAX_ATTEMPTS => {
                    mem::take(&mut job).end(&self.host, false).await;
                    continue;
                }
                None => {
                    if is_lost && !job.has_begun && !job.is_accepted && began.elapsed() > SILENCE {
                        self.host.silence.send_replace(cause.clone());
                    }
                    Stage::Failed(cause.clone())
                }
            };
            stage.send_replace(last);
            if let Some(link) = link {
                self.note_loss(cause);
                link.closed.cancel();
            }
            drop(turn);
            return job.end(&self.host, !is_lost).await;
        }
    }

    /// Makes one connection, and carries it until it is lost or told to `stop`.
    async fn attempt(
        &self,
        job: &mut Job,
        stage: &watch::Sender<Stage>,
        stop: &CancellationToken,
    ) -> Result<(), Failure> {
        let report = |place| _ = stage.send_replace(Stage::Queued(place));
        report(self.host.place(""));
        let connect = bootstrap::connect(&self.host, job, &report);
        let connect = stop.run_until_cancelled(self.unless_in_the_way(QUEUE_PATIENCE, connect));
        let Some(connection) = connect.await.transpose()? else { return Ok(()) };
        let (link, carry) = Link::over(connection, Some(Arc::clone(&self.mirror)));
        let serve = async {
            let prepared = stop.run_until_cancelled(self.prepare(&link, stage)).await;
            if prepared.transpose()?.is_some() {
                stage.send_replace(Stage::Ready(Arc::clone(&link)));
                stop.cancelled().await;
                let farewell = timeout(self.farewell_limit(), link.ask(Request::Finish)).await;
                farewell.map_err(|_| Failure::Lost("it did not answer".into()))??;
            }
            Ok(())
        };
        tokio::select! { biased; served = serve => served, cause = carry => Err(Failure::Lost(cause)) }
    }

    async fn prepare(&self, link: &Link, stage: &watch::Sender<Stage>) -> Result<(), Failure> {
        let Self { settings, host, mirror, rights, .. } = self;
        link.ask(terms::start(settings, &host.machine, Some(mirror))).await?;
        let offer = mirror.offer().await;
        let names = Vec::from_iter(offer.iter().map(|change| change.name.clone()));
        let turn = host.upload().await;
        if let Answer::Lacks(places) = link.ask(Request::Offer(offer)).await?
            && !places.is_empty()
        {
            let lacking = places.iter().take(names.len()).filter_map(|&at| names.get(at)?.path());
            mirror.resend(lacking.collect()).await;
            link.ask(Request::Sync).await?;
        }
        drop(turn);
        stage.send_replace(Stage::Preparing);
        // A read-only agent could not build on what the setup made, and must cause no change.
        let setup = settings.worktree.setup.clone().filter(|_| rights.mode != Mode::ReadOnly);
        let (agent, keeps_changes) = (mirror.owner, lock(&self.state).is_new);
        let rights = Box::new(rights.clone());
        link.ask(Request::Prepare { agent, rights, setup, keeps_changes }).await?;
        lock(&self.state).is_new = false;
        Ok(())
    }

    /// Awaits `wait`. Each time that `patience` runs out, the nearest ancestor that has a place
    /// gives it up, unless it is using it.
    async fn unless_in_the_way<T>(&self, patience: Duration, wait: impl Future<Output = T>) -> T {
        let make_way = async {
            loop {
                sleep(patience).await;
                let mut ancestors = iter::successors(self.parent.as_ref(), |it| it.parent.as_ref());
                if let Some((site, link)) = ancestors.find_map(|it| Some((it, it.link()?)))
                    && link.is_idle()
                {
                    site.leave();
                }
            }
        };
        tokio::select! { value = wait => value, never = make_way => never }
    }
}
