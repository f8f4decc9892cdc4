//! When one folder's baseline is reviewed, and whose doing a change is taken to be.

use std::{
    collections::{BTreeSet, HashMap},
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use musher_protocol::{AgentId, Seq, lock};
use musher_snapshots::{Baseline, Change, Snapshots};
use tokio::{
    sync::Notify,
    time::{Instant, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    Means,
    history::History,
    protection::Rules,
    shield::Shield,
    verdicts::{Judge, Memory},
};
use crate::undo::turns::Turns;

/// The time between two reviews while jobs run.
const PATROL_PERIOD: Duration = Duration::from_secs(1);
/// Where reviews are slow, the pause after one is this many times as long as it took.
const PATROL_PAUSE_FACTOR: u32 = 20;
/// Notes that wait for one agent's next call.
const MAX_NOTES: usize = 8;

pub(super) struct Guard {
    means: Arc<Means>,
    root: PathBuf,
    activity: Mutex<Activity>,
    kept: Turns<Option<Kept>>,
    /// A baseline that was taken ahead of the first command. It is used only in a turn of `kept`.
    prepared: Mutex<Option<(Baseline, Arc<Rules>)>>,
    has_news: Notify,
}

struct Kept {
    baseline: Baseline,
    rules: Arc<Rules>,
    memory: Memory,
}

#[derive(Default)]
struct Activity {
    /// The calls in progress.
    calls: HashMap<Seq, Option<Role>>,
    /// The sandboxed commands that have run since the last review.
    suspects: Vec<Arc<Suspect>>,
    notes: HashMap<AgentId, Vec<String>>,
}

struct Suspect {
    agent: AgentId,
    shield: Shield,
    has_ended: AtomicBool,
}

/// What a call in progress means for a review.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum Role {
    /// It has started a sandboxed command.
    Sandboxed,
    /// It may write protected paths. Reviews wait until it says which.
    Editing,
    /// It has written these.
    Edited(Vec<PathBuf>),
    /// The person's undo. Reviews wait for it, and then accept every change.
    Undoing,
    Undone,
}

/// A call in progress.
pub(super) struct Visit<'a>(&'a Guard, Seq);

impl Drop for Visit<'_> {
    fn drop(&mut self) {
        let mut activity = lock(&self.0.activity);
        if activity.calls.remove(&self.1).flatten().is_some() && !activity.suspects.is_empty() {
            self.0.has_news.notify_one();
        }
    }
}

/// A sandboxed command, for as long as any of its processes runs.
pub(crate) struct Command(Arc<Guard>, Arc<Suspect>);

impl Drop for Command {
    fn drop(&mut self) {
        self.1.has_ended.store(true, Ordering::Release);
        self.0.has_news.notify_one();
    }
}

impl Activity {
    fn has(&self, role: &Role) -> bool {
        self.calls.values().flatten().any(|it| it == role)
    }

    fn set(&mut self, serial: Seq, role: Role) {
        self.calls.entry(serial).and_modify(|it| *it = Some(role));
    }
}

impl Guard {
    pub(super) fn new(means: &Arc<Means>, root: &Path) -> Self {
        let (means, kept, has_news) = (Arc::clone(means), Turns::new(None), Notify::new());
        let (activity, prepared) = Default::default();
        Self { means, root: root.into(), activity, kept, prepared, has_news }
    }

    pub(super) fn visit(&self, serial: Seq) -> Visit<'_> {
        lock(&self.activity).calls.insert(serial, None);
        Visit(self, serial)
    }

    fn is_due(&self) -> bool {
        !lock(&self.activity).suspects.is_empty()
    }

    /// Gives a call a `role`, after reviewing earlier changes so that they are not taken for its own.
    pub(super) async fn begin(self: &Arc<Self>, serial: Seq, role: Role) {
        if !self.is_due() {
            return lock(&self.activity).set(serial, role);
        }
        self.in_turn(move |guard, kept| {
            guard.review(kept).map(|()| lock(&guard.activity).set(serial, role))
        })
        .await;
    }

    /// Tells whether the call had a role.
    pub(super) fn end(&self, serial: Seq, written: &[String]) -> bool {
        let mut activity = lock(&self.activity);
        let Some(Some(role)) = activity.calls.get_mut(&serial) else { return false };
        match role {
            Role::Editing => {
                *role = Role::Edited(written.iter().map(|it| self.root.join(it)).collect())
            }
            Role::Undoing => *role = Role::Undone,
            _ => {}
        }
        true
    }

    pub(super) async fn admit(
        self: &Arc<Self>,
        agent: AgentId,
        serial: Option<Seq>,
        read_only: Vec<PathBuf>,
    ) -> Result<Command, String> {
        let guard = Arc::clone(self);
        let admit = move |kept: &mut Option<Kept>| {
            let is_due = guard.is_due();
            guard.review(kept)?;
            let baseline = match kept {
                Some(Kept { baseline, .. }) if is_due => baseline,
                Some(Kept { baseline, rules, memory }) => {
                    baseline.accept(rules.update(&guard.means))?;
                    memory.history.adopt(&guard.means.context, baseline);
                    baseline
                }
                None => &mut kept.insert(guard.start()?).baseline,
            };
            baseline.pulse(true)?;
            let (shield, has_ended) = (Shield::of(read_only), AtomicBool::new(false));
            let suspect = Arc::new(Suspect { agent, shield, has_ended });
            let mut activity = lock(&guard.activity);
            serial.inspect(|serial| activity.set(*serial, Role::Sandboxed));
            activity.suspects.push(Arc::clone(&suspect));
            Ok(Command(Arc::clone(&guard), suspect))
        };
        self.kept.try_run(admit).await
    }

    pub(super) async fn prepare(self: Arc<Self>, cancel: CancellationToken) {
        let guard = Arc::clone(&self);
        let prepare = move |kept: &mut Option<Kept>| {
            if kept.is_none() {
                match guard.take_baseline(&|| cancel.is_cancelled())? {
                    (baseline, _) if cancel.is_cancelled() => baseline.remove(),
                    taken => *lock(&guard.prepared) = Some(taken),
                }
            }
            Ok(())
        };
        _ = self.kept.try_run(prepare).await;
    }

    fn take_baseline(
        &self,
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<(Baseline, Arc<Rules>), String> {
        // The new one replaces any that this session left in a crash.
        recover(&self.means, &self.root);
        let (snapshots, rules) = (self.means.snapshots_of(&self.root), self.means.rules());
        Ok((Baseline::take(snapshots, rules.clone(), is_cancelled)?, rules))
    }

    fn start(&self) -> Result<Kept, String> {
        let prepared = lock(&self.prepared).take();
        let (baseline, rules) = match prepared {
            Some((mut baseline, rules)) => {
                recover(&self.means, &self.root);
                baseline.accept(rules.update(&self.means))?;
                (baseline, rules)
            }
            None => self.take_baseline(&|| false)?,
        };
        let history = History::of_session(&self.means.context, &baseline)?;
        Ok(Kept { baseline, rules, memory: Memory { history, ..Memory::default() } })
    }

    pub(super) async fn catch_up(self: &Arc<Self>) {
        if self.is_due() {
            self.in_turn(Self::review).await;
        }
    }

    pub(super) fn take_notes(&self, agent: AgentId) -> Vec<String> {
        lock(&self.activity).notes.remove(&agent).unwrap_or_default()
    }

    /// Reviews what jobs do between calls. A foreground command is reviewed when it returns.
    pub(super) async fn patrol(self: Arc<Self>) {
        let mut next_review = Instant::now();
        loop {
            let has_news = match self.is_due() {
                true => timeout(PATROL_PERIOD, self.has_news.notified()).await.is_ok(),
                false => (self.has_news.notified().await, true).1,
            };
            let began = Instant::now();
            if !lock(&self.activity).has(&Role::Sandboxed) && (has_news || began >= next_review) {
                self.catch_up().await;
                next_review = began + began.elapsed() * PATROL_PAUSE_FACTOR;
            } else if !has_news {
                self.in_turn(|guard, kept| guard.pulse(kept.as_ref())).await;
            }
        }
    }

    pub(super) async fn close(self: &Arc<Self>) {
        let close = |guard: &Self, kept: &mut Option<Kept>| {
            // After a failure, it stays for the next session to recover.
            guard.review(kept)?;
            let prepared = lock(&guard.prepared).take().map(|(baseline, _)| baseline);
            kept.take()
                .map(|kept| kept.baseline)
                .or(prepared)
                .into_iter()
                .for_each(Baseline::remove);
            Ok(())
        };
        self.in_turn(close).await;
    }

    async fn in_turn(
        self: &Arc<Self>,
        work: impl FnOnce(&Self, &mut Option<Kept>) -> Result<(), String> + Send + 'static,
    ) {
        let guard = Arc::clone(self);
        if let Err(cause) = self.kept.try_run(move |kept| work(&guard, kept)).await {
            self.means.warn_of_failure(&cause);
        }
    }

    fn pulse(&self, kept: Option<&Kept>) -> Result<(), String> {
        Ok(kept.map_or(Ok(()), |kept| kept.baseline.pulse(self.is_due()))?)
    }

    fn review(&self, kept: &mut Option<Kept>) -> Result<(), String> {
        let Some(Kept { baseline, memory, .. }) = kept else { return Ok(()) };
        let activity = lock(&self.activity);
        if activity.suspects.is_empty()
            || activity.has(&Role::Editing)
            || activity.has(&Role::Undoing)
        {
            return Ok(());
        }
        let (suspects, is_in_call) = (activity.suspects.clone(), activity.has(&Role::Sandboxed));
        let ended =
            Vec::from_iter(suspects.iter().filter(|it| it.has_ended.load(Ordering::Acquire)));
        let is_excused = activity.has(&Role::Undone);
        let edited = activity.calls.values().flatten().flat_map(|role| match role {
            Role::Edited(paths) => &paths[..],
            _ => &[],
        });
        let mut edited: BTreeSet<_> =
            edited.filter_map(|it| Some(it.strip_prefix(&self.root).ok()?.into())).collect();
        drop(activity);

        let mut notes = Vec::new();
        let decide = |changes: &[Change], aside: &Path| {
            let is_shielded = |path: &Path| suspects.iter().all(|it| it.shield.covers(path));
            let others = changes.iter().filter(|it| !it.has_other_names);
            let others = others.filter(|change| is_shielded(&self.root.join(&change.path)));
            edited.extend(others.map(|change| change.path.clone()));
            Judge { means: &self.means, root: &self.root, edited, memory, notes: &mut notes }
                .decide(changes, aside)
        };
        let reviewed =
            if is_excused { baseline.accept(Vec::new()) } else { baseline.review(decide) };
        reviewed?;
        memory.history.note_made(baseline);

        let mut activity = lock(&self.activity);
        let agents = suspects.iter().map(|it| it.agent).filter(|_| !notes.is_empty());
        for agent in BTreeSet::from_iter(agents) {
            let waiting = activity.notes.entry(agent).or_default();
            waiting.extend(notes.iter().take(MAX_NOTES - waiting.len()).cloned());
        }
        activity.suspects.retain(|it| !ended.iter().any(|ended| Arc::ptr_eq(ended, it)));
        drop(activity);
        for note in notes.iter().filter(|_| !is_in_call) {
            self.means.context.warn(format!(
                "a background job may have made this change. If you made it, stop the job and \
                 copy it back. {note}"
            ));
        }
        self.pulse(kept.as_ref())
    }
}

/// Finishes the reviews of `root` that crashed processes left undone. It blocks.
pub(super) fn recover(means: &Means, root: &Path) {
    for mut baseline in Baseline::abandoned(&means.snapshots_of(root), || means.rules()) {
        let history = History::stored(&baseline.snapshots);
        let (mut memory, mut notes) = (Memory { history, ..Memory::default() }, Vec::new());
        let judge =
            Judge { means, root, edited: BTreeSet::new(), memory: &mut memory, notes: &mut notes };
        match baseline.review(|changes, aside| judge.decide(changes, aside)) {
            Ok(()) => baseline.remove(),
            Err(error) => means.warn_of_failure(&error.to_string()),
        }
        for note in notes {
            let root = root.display();
            means.context.warn(format!("Musher was killed while a command ran in {root}. {note}"));
        }
    }
}

impl Means {
    fn snapshots_of(&self, root: &Path) -> Snapshots {
        Snapshots { workspace: root.into(), ..self.context.snapshots.clone() }
    }

    fn rules(&self) -> Arc<Rules> {
        let rules = Rules::default();
        rules.update(self);
        Arc::new(rules)
    }

    fn warn_of_failure(&self, cause: &str) {
        self.context
            .warn(format!("a command's change to a protected path may have stayed: {cause}"));
    }
}
