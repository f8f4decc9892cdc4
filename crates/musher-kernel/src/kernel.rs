//! The kernel's own data, and the few primitives from which every transition is made.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    mem,
    path::PathBuf,
    sync::Arc,
};

use musher_protocol::{
    AgentId, AgentSpec, BuiltinTool, Content, Entry, Limits, McpOffers, Millis, Mode, Profile,
    Record, Rights, Seq, Source,
    limits::{MAX_CHECK_S, MAX_REQUEST_S, MAX_TOOL_WAIT_S, WATCHDOG_SLACK_MS, millis},
};

use crate::{
    Effect, OpId, Refusal, Setup, Step, Work,
    script_run::Run,
    state::{Answers, Setbacks, State},
};

/// What the process that runs a session decides. None of it is stored.
#[derive(Debug, Clone, Default)]
pub struct Settings {
    /// The user's limits.
    pub limits: Limits,
    /// Whether a person can answer questions and approvals. If not, they are denied at once.
    pub is_attended: bool,
    /// Whether agents wait for a provider that has stopped answering, once their retries are spent.
    pub waits_out_outages: bool,
    /// Agents that a prompt's workflows may start. If unset, they count towards `max_agents`.
    pub max_workflow_agents: Option<u32>,
    /// Grants that were given for always.
    pub grants: Vec<String>,
    /// Every built-in tool, for the argument that sums up a call.
    pub tools: &'static [BuiltinTool],
    /// The kernel's tools that a hook must clear first.
    pub hooked_before: Vec<String>,
    /// The kernel's tools that a hook is told of afterwards.
    pub hooked_after: Vec<String>,
    /// Whether hooks must pass the root's answer.
    pub hooks_stop: bool,
    /// Whether hooks must pass a sub-agent's.
    pub hooks_child_stop: bool,
    /// Seeds ids and jitter. Must differ each time that a session is opened.
    pub seed: u64,
}

/// One session's state machine.
#[derive(Debug)]
pub struct Kernel {
    pub(crate) state: State,
    pub(crate) settings: Settings,
    pub(crate) power: Power,
    pub(crate) now: Millis,
    pub(crate) rng: fastrand::Rng,
    /// What is in flight.
    pub(crate) ops: BTreeMap<OpId, Op>,
    /// The place on a machine that each of those waits for, if any.
    pub(crate) queueing: BTreeMap<OpId, String>,
    /// Ended children whose worktrees are being merged, and so cannot be resumed.
    pub(crate) merging: BTreeSet<AgentId>,
    /// Recent rejections by target and steer id, so that a repeat gets the same answer.
    pub(crate) rejected_steers: VecDeque<((AgentId, String), Refusal)>,
    /// The person's undo is restoring files.
    pub(crate) is_undoing: bool,
    /// A person has the session on a screen, whoever owns it.
    pub(crate) is_watched: bool,
    /// When that last changed.
    pub(crate) watch_changed_at: Millis,
    /// It is only restored, and another process runs the session.
    pub(crate) runs_elsewhere: bool,
    /// The providers that have been answering, and when each last did.
    pub(crate) answering: BTreeMap<String, Millis>,
    pub(crate) answering_models: BTreeSet<String>,
    pub(crate) setbacks: BTreeMap<AgentId, Setbacks>,
    /// The workflows whose scripts this process is running.
    pub(crate) runs: BTreeMap<AgentId, Run>,
    pub(crate) offers: McpOffers,
    pub(crate) next_op: u64,
    /// The agents to look at again, because something that concerns them has happened.
    dirty: BTreeSet<AgentId>,
    alarms: BTreeSet<(Millis, AgentId)>,
    alarm_of: BTreeMap<AgentId, Millis>,
    step: Step,
}

/// Whether this kernel may start work.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Power {
    On,
    /// Operations are being cancelled, and none will start.
    Suspending,
    /// Only restored, or suspended.
    Off,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Op {
    pub(crate) duty: Duty,
    /// When the watchdog gives it up.
    pub(crate) deadline: Millis,
    pub(crate) is_cancelled: bool,
    pub(crate) is_detached: bool,
}

/// What an operation is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Duty {
    Request,
    Script,
    Call(usize),
    Hook(usize),
    Merge { index: usize, child: AgentId, removes_worktree: bool },
    CheckOutput,
    Verify { serial: Seq },
    StopHooks,
    Isolate,
    CleanUp,
}

impl Kernel {
    pub(crate) fn empty(settings: Settings) -> Self {
        Self {
            state: State::new(),
            rng: fastrand::Rng::with_seed(settings.seed),
            settings,
            power: Power::Off,
            now: 0,
            ops: BTreeMap::new(),
            queueing: BTreeMap::new(),
            merging: BTreeSet::new(),
            rejected_steers: VecDeque::new(),
            is_undoing: false,
            is_watched: false,
            watch_changed_at: 0,
            runs_elsewhere: false,
            answering: BTreeMap::new(),
            answering_models: BTreeSet::new(),
            setbacks: BTreeMap::new(),
            runs: BTreeMap::new(),
            offers: McpOffers::new(),
            next_op: 0,
            dirty: BTreeSet::new(),
            alarms: BTreeSet::new(),
            alarm_of: BTreeMap::new(),
            step: Step::default(),
        }
    }

    /// Begins a session whose root waits for its first prompt.
    pub fn create(
        settings: Settings,
        now: Millis,
        root: Setup,
        mode: Mode,
        workspace: PathBuf,
    ) -> Self {
        let mut kernel = Self { power: Power::On, now, ..Self::empty(settings) };
        let root = kernel.spec(root, workspace);
        kernel.record(AgentId::ROOT, Record::Created { root, mode });
        kernel
    }

    /// Sets the time for the inputs that follow. Time never runs backwards.
    pub fn at(&mut self, now: Millis) -> &mut Self {
        self.now = self.now.max(now);
        self
    }

    /// The time that was last set, or else that of a restored journal's last entry.
    pub fn now(&self) -> Millis {
        self.now
    }

    /// Moves every agent as far as it can go, and hands over all that has come of the inputs since
    /// the last step. No reply to a command may be sent before these entries are stored.
    pub fn step(&mut self) -> Step {
        while let Some(&(due, id)) = self.alarms.first()
            && due <= self.now
        {
            self.set_alarm(id, None);
            self.wake(id);
        }
        let mut touched = BTreeSet::new();
        while !self.dirty.is_empty() {
            while let Some(id) = self.dirty.pop_first() {
                touched.insert(id);
                self.advance(id);
            }
            // Only at rest must every agent be waiting for something.
            for id in mem::take(&mut touched) {
                self.watch(id);
                self.set_alarm(id, self.next_deadline_of(id));
            }
        }
        self.finish_suspending();
        mem::take(&mut self.step)
    }

    /// When [`Kernel::step`] must be called again, even if nothing has happened.
    pub fn next_deadline(&self) -> Option<Millis> {
        self.alarms.first().map(|&(due, _)| due)
    }

    /// The only way in which the state changes.
    pub(crate) fn record(&mut self, agent: AgentId, record: Record) -> Seq {
        // The ancestors' clocks stand still during a halt or an outage, and any record may end one.
        let task = self.state.agents.get(&agent).map(|agent| &agent.task);
        let concerns_ancestors = task
            .is_some_and(|it| it.halted_at.is_some() || it.outage.is_some())
            || matches!(
                record,
                Record::Halted
                    | Record::Retrying { is_outage: true, .. }
                    | Record::FellBack { is_outage: true, .. }
                    | Record::Stalled { .. }
                    | Record::Queueing(_)
                    | Record::Assigned(_)
                    | Record::Ended(_)
                    | Record::Asked { .. }
                    | Record::QuestionClosed { .. }
                    | Record::ApprovalRequested { .. }
                    | Record::ApprovalResolved { .. }
            );
        let entry = Entry { seq: self.state.seq + 1, at: self.now, agent, record };
        self.state.apply(&entry).expect("the kernel writes only records that fit");
        self.step.entries.push(entry);
        let reach = if concerns_ancestors { usize::MAX } else { 1 };
        self.dirty.extend(self.state.lineage(agent).take(reach));
        self.state.seq
    }

    /// Adds a user message to an agent's history.
    pub(crate) fn tell(
        &mut self,
        id: AgentId,
        source: Source,
        content: impl Into<Content>,
        mail: Vec<Seq>,
    ) {
        let Content { text, media } = content.into();
        self.record(id, Record::Heard { source, text, media, mail });
    }

    pub(crate) fn wake(&mut self, id: AgentId) {
        self.dirty.insert(id);
    }

    pub(crate) fn wake_all(&mut self) {
        self.dirty.extend(self.state.live_subtree(AgentId::ROOT));
    }

    pub(crate) fn effect(&mut self, effect: Effect) {
        self.step.effects.push(effect);
    }

    pub(crate) fn start(&mut self, agent: AgentId, duty: Duty, work: Work) {
        let allowed_s = match duty {
            Duty::Request => MAX_REQUEST_S,
            Duty::Call(_) if self.is_program(agent) => MAX_REQUEST_S,
            Duty::Verify { .. } | Duty::Isolate | Duty::Hook(_) | Duty::StopHooks => {
                MAX_CHECK_S + MAX_TOOL_WAIT_S
            }
            // It may wait for its turn, then for a worktree's setup, then for its check.
            Duty::Merge { .. } => 3.0 * MAX_CHECK_S + MAX_TOOL_WAIT_S,
            // Its hooks may run before and after it.
            Duty::Call(_) => {
                self.settings.limits.background_after_s + MAX_CHECK_S + MAX_TOOL_WAIT_S
            }
            Duty::Script | Duty::CheckOutput | Duty::CleanUp => MAX_TOOL_WAIT_S,
        };
        let deadline = self.deadline_after(allowed_s);
        let id = OpId { agent, number: self.next_op };
        self.next_op += 1;
        self.ops.insert(id, Op { duty, deadline, is_cancelled: false, is_detached: false });
        self.effect(Effect::Start(id, work));
        self.wake(agent);
    }

    /// Asks those of the agent's operations that pass `test` to stop.
    pub(crate) fn cancel(&mut self, agent: AgentId, test: impl Fn(Duty) -> bool) {
        let deadline = self.deadline_after(0.0);
        for (&id, op) in self.ops.range_mut(ops_range(agent)) {
            if test(op.duty) && !mem::replace(&mut op.is_cancelled, true) {
                op.deadline = op.deadline.min(deadline);
                self.step.effects.push(Effect::Cancel(id));
            }
        }
    }

    /// Asks the agent's running tools to return now.
    pub(crate) fn detach_calls(&mut self, agent: AgentId) {
        for (&id, op) in self.ops.range_mut(ops_range(agent)) {
            if matches!(op.duty, Duty::Call(_)) && !mem::replace(&mut op.is_detached, true) {
                self.step.effects.push(Effect::Detach(id));
            }
        }
    }

    pub(crate) fn ops_of(&self, agent: AgentId) -> impl Iterator<Item = (OpId, &Op)> {
        self.ops.range(ops_range(agent)).map(|(&id, op)| (id, op))
    }

    /// Whether the driver has yet to be told of the operation.
    pub(crate) fn is_unannounced(&self, op: OpId) -> bool {
        self.step.effects.iter().any(|it| matches!(it, Effect::Start(id, _) if *id == op))
    }

    pub(crate) fn has_ops(&self, agent: AgentId) -> bool {
        self.ops_of(agent).next().is_some()
    }

    /// Whether it has an operation, a question or an approval open.
    pub(crate) fn is_busy(&self, id: AgentId) -> bool {
        self.has_ops(id) || self.state.requests_of(id).next().is_some()
    }

    pub(crate) fn rights_of(&self, id: AgentId) -> Rights {
        let profile = self.state.profile_of(id);
        Rights {
            directory: self.state.agent(id).directory.clone(),
            machine: self.machine_of(id),
            lacks_editing: profile.tool("edit").is_none() || profile.tool("write").is_none(),
            grants: self.settings.grants.iter().chain(&self.state.grants).cloned().collect(),
            urls: self.state.urls.clone(),
            found_urls: Arc::clone(&self.state.found_urls),
            model: self.state.agent(id).spec.backend.name().to_owned(),
            mcp: Arc::clone(&profile.mcp),
            ..Rights::new(self.state.mode_of(id), self.state.workspace_of(id))
        }
    }

    /// The agent's rights for an action that has had these answers.
    pub(crate) fn rights_with(&self, id: AgentId, answers: &Answers) -> Rights {
        let (approved, refused) = (answers.approved.clone(), answers.refused.clone());
        Rights { approved, refused, ..self.rights_of(id) }
    }

    pub(crate) fn spec(&mut self, setup: Setup, workspace: PathBuf) -> AgentSpec {
        let Setup { name, backend, profile, ceiling, .. } = setup;
        let profile = self.store_profile(profile);
        AgentSpec { name, backend, profile, ceiling, workspace }
    }

    /// A thousand siblings share one stored system prompt.
    pub(crate) fn store_profile(&mut self, profile: Arc<Profile>) -> Seq {
        let is_same = |known: &Arc<Profile>| Arc::ptr_eq(known, &profile) || *known == profile;
        match self.state.profiles.iter().rev().find(|(_, known)| is_same(known)) {
            Some((&seq, _)) => seq,
            None => self.record(AgentId::ROOT, Record::Profiled(profile)),
        }
    }

    /// The time by which work that may take `allowed_s` must have been stopped and settled.
    pub(crate) fn deadline_after(&self, allowed_s: f64) -> Millis {
        self.now + millis(allowed_s + self.settings.limits.stop_grace_s) + WATCHDOG_SLACK_MS
    }

    fn set_alarm(&mut self, id: AgentId, due: Option<Millis>) {
        if let Some(old) = self.alarm_of.remove(&id) {
            self.alarms.remove(&(old, id));
        }
        if let Some(due) = due {
            self.alarm_of.insert(id, due);
            self.alarms.insert((due, id));
        }
    }
}

fn ops_range(agent: AgentId) -> std::ops::RangeInclusive<OpId> {
    OpId { agent, number: 0 }..=OpId { agent, number: u64::MAX }
}
