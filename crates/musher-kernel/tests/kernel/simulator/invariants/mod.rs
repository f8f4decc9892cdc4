//! What must hold, judged from the journal and the effects alone.
//!
//! The [`Ledger`] is a second, naive reading of the journal that shares no code with the kernel's
//! own. Each assertion's message is the invariant that it guards.

mod calls;
mod effects;
mod halts;
mod hooks;
mod limits;
mod loose_ends;
mod mail;
mod models;
mod programs;
mod progress;
mod reports;
mod tasks;
mod warnings;
mod workflows;
mod worktrees;

use std::{
    collections::{BTreeMap, BTreeSet},
    iter,
    path::PathBuf,
    sync::Arc,
};

use musher_kernel::Settings;
use musher_protocol::{
    AgentId, Allowance, Approval, Denial, Entry, Message, Millis, Mode, Purpose, Record, RequestId,
    Seq, Status, Steer, Terms, ToolCall, Transcript,
};

pub(super) use self::reports::{Promise, check_same_reports};
use super::{Tally, faults::Flight};

#[derive(Default)]
pub(super) struct Ledger {
    pub(super) settings: Settings,
    pub(super) seq: Seq,
    at: Millis,
    agents: BTreeMap<AgentId, Agent>,
    requests: BTreeMap<RequestId, Request>,
    mode: Option<Mode>,
    /// The session's widest mode during this step, under which its effects may have begun.
    widest_mode: Option<Mode>,
    /// Those for a check of the root's that a prompt has cancelled during this step.
    superseded_approvals: Vec<Approval>,
    root_terms: Terms,
    is_paused: bool,
    grants: Vec<String>,
    /// Since the latest prompt.
    assignments: u32,
    workflow_assignments: u32,
    confirmed_usd: f64,
    is_spending_refused: bool,
    is_stranded: bool,
    /// Who has just begun to steer or stop someone. The next record shows whom.
    controller: Option<AgentId>,
    /// The actions that may have changed something, by serial.
    runs: BTreeSet<Seq>,
    /// The commands that have asked midway, and that nothing has gone back to or ended.
    held: BTreeSet<(AgentId, Seq)>,
    /// Who each serial has been used for.
    serials: BTreeMap<Seq, AgentId>,
}

#[derive(Default)]
pub(super) struct Agent {
    pub(super) parent: Option<AgentId>,
    ceiling: Option<Mode>,
    model: String,
    is_isolated: bool,
    machine: Option<String>,
    pub(super) worktree: Option<PathBuf>,
    transcript: Transcript,
    last_sent: Vec<Arc<Message>>,
    last_heard: String,
    /// As its records last stated it, which is what front ends show.
    stated: Option<Status>,
    todo: String,
    /// The ids of finished calls of which the hooks have yet to be told.
    untold_calls: Vec<String>,
    /// Every steer accepted, by id.
    steer_texts: BTreeMap<String, String>,
    /// Mail that it has not had, by the record that posted it.
    steers: BTreeMap<Seq, Steer>,
    results: BTreeMap<Seq, AgentId>,
    questions: BTreeMap<Seq, (AgentId, RequestId)>,
    /// Results that have joined its history since its latest reply, each with its message.
    unseen: BTreeMap<Seq, (AgentId, Seq)>,
    notices: BTreeMap<Seq, String>,
    /// Children whose work it has given no whole reply to, and whether a request has shown it.
    unread: BTreeMap<AgentId, bool>,
    /// The steer that has just been heard, until its receipt.
    heard_steer: Option<Steer>,
    /// `Requested` records with no effect yet.
    unsent_requests: u32,
    /// `Fault` records not yet matched with operations that were lost on purpose.
    faults: usize,
    /// `None` unless it is another program.
    program: Option<programs::Program>,
    /// `None` unless it is a workflow.
    flow: Option<workflows::Flow>,
    task: Task,
}

#[derive(Default)]
struct Task {
    phase: Phase,
    assigned: Seq,
    terms: Terms,
    has_started: bool,
    /// It has a worktree that was made or renewed for this task.
    has_fresh_worktree: bool,
    worktree_of: Option<AgentId>,
    halted_at: Option<Millis>,
    is_queueing: bool,
    worked_ms: Millis,
    turns: u32,
    /// Its own and its descendants'.
    tokens: u64,
    cost_usd: f64,
    retry_at: Millis,
    /// Since when it has waited for its provider.
    outage_at: Option<Millis>,
    /// Since the latest reply or change of model.
    overflows: u32,
    must_compact: bool,
    fallbacks: Vec<String>,
    calls: Vec<calls::Call>,
    /// Its history ends with a whole reply that makes no call.
    has_answered: bool,
    is_cut_off: bool,
    has_text: bool,
    has_valid_output: bool,
    is_verified: bool,
    verify_approvals: Vec<Approval>,
    launch_approvals: Vec<Approval>,
    denied: Vec<Denial>,
    is_reminded: bool,
    warned_of: BTreeSet<Allowance>,
    missed: Vec<String>,
    is_cleaned_up: bool,
}

#[derive(Debug, Default, Clone, Copy, PartialEq)]
enum Phase {
    #[default]
    Idle,
    Queued,
    Working,
    Ending(Status, Seq),
}

struct Request {
    agent: AgentId,
    asked_at: Millis,
    /// `None` for a question.
    approval: Option<(Purpose, Approval)>,
}

impl Request {
    fn is_for_person(&self) -> bool {
        self.agent.is_root() || self.approval.is_some()
    }
}

impl Agent {
    pub(super) fn is_live(&self) -> bool {
        self.task.phase != Phase::Idle
    }
}

impl Ledger {
    pub(super) fn new(settings: Settings) -> Self {
        let agents = [(AgentId::ROOT, Agent::default())].into();
        Self { settings, agents, ..Self::default() }
    }

    pub(super) fn ids_where(&self, test: impl Fn(&Agent) -> bool) -> Vec<AgentId> {
        self.agents.iter().filter(|(_, agent)| test(agent)).map(|(&id, _)| id).collect()
    }

    pub(super) fn begin_step(&mut self) {
        self.widest_mode = self.mode;
        self.superseded_approvals.clear();
    }

    /// The process has gone, and with it whatever was in flight or about to start.
    pub(super) fn restart(&mut self) {
        self.held.clear();
        for agent in self.agents.values_mut() {
            (agent.faults, agent.unsent_requests) = (0, 0);
            agent.untold_calls.clear();
            agent.program.iter_mut().for_each(programs::Program::end);
        }
    }

    /// Checks the next stored entry against all that came before it.
    pub(super) fn take(&mut self, entry: &Entry, flights: &[Flight], tally: &mut Tally) {
        let &Entry { seq, at, agent: id, ref record } = entry;
        assert!(seq == self.seq + 1 && at >= self.at, "entries are numbered and timed in order");
        if !matches!(record, Record::Reopened) {
            self.run_clocks(at);
        }
        (self.seq, self.at) = (seq, at);
        self.check_control(id, record);
        self.follow_outage(id, record);
        match record {
            Record::Profiled(_) | Record::Restricted(_) | Record::Suspended | Record::Reopened => {}
            Record::Answered { .. } => {}
            Record::Created { root, mode } => {
                self.agent_mut(id).ceiling = Some(root.ceiling);
                self.set_model(id, &root.backend);
                self.set_mode(*mode);
            }
            Record::Configured { mode, terms, backend } => {
                self.set_model(id, backend);
                self.set_mode(*mode);
                self.root_terms = (**terms).clone();
                self.task_mut(id).terms = (**terms).clone();
            }
            Record::Paused(is_paused) => self.is_paused = *is_paused,
            Record::Fault(text) => self.take_fault(id, text, flights, tally),

            Record::Prompted => self.start_root(),
            Record::Started if id.is_root() => self.start_root(),
            Record::Assigned(assignment) => self.assign_on_machine(id, assignment, tally),
            Record::Queueing(place) => self.queue(id, place.is_some(), tally),
            Record::Started => self.start_child(id),
            Record::Isolated(worktree) => self.set_worktree(id, worktree.as_ref(), tally),
            Record::Connected(session) => self.connect(id, session),
            Record::Ending { status, .. } => self.begin_ending(id, *status),
            Record::Ended(result) => self.end(id, result, flights, tally),

            Record::Heard { source, text, mail, .. } => self.hear(id, *source, text, mail, tally),
            Record::Halted => self.halt(id, tally),
            Record::Undone { .. }
            | Record::Moved(_)
            | Record::Surveyed(_)
            | Record::OutputsCleared(_) => {
                unreachable!("the simulator never does that")
            }
            Record::Requested => self.request(id),
            Record::Retrying { attempt, wait_ms, .. } => self.retry(id, *attempt, *wait_ms, tally),
            Record::Stalled { wait_ms, .. } => self.stall(id, *wait_ms, tally),
            Record::Stranded(_) => tally.note("stranded"),
            Record::Spent(_) => unreachable!("no operation here uses more than it tells"),
            Record::Overflowed { .. } => self.overflow(id, tally),
            Record::Compacted(compaction) => self.compact(id, compaction, tally),
            Record::FellBack { model, .. } => self.fall_back(id, model, tally),
            Record::Replied(reply) => {
                self.agent_mut(id).unseen.clear();
                self.take_reply(id, reply);
            }
            Record::Scripted(workflow) => self.set_script(id, workflow, tally),
            Record::Noted(note) => self.take_note(id, note),
            Record::Progressed(_) | Record::FanningOut(_) => {}
            Record::CallStarted { index, id: key, name, arguments, .. } if self.is_workflow(id) => {
                let (name, arguments) = (name.clone(), arguments.to_string());
                self.start_step(id, *index, ToolCall { id: key.clone(), name, arguments }, tally);
            }
            Record::CallStarted { index, .. } => self.start_call(id, *index),
            Record::CallWaiting { index, wait } => self.begin_wait(id, *index, wait),
            Record::CallFinished { index, id: call_id, output, mail, .. } => {
                self.finish_call(id, *index, call_id, output, tally);
                self.end_step(id, call_id, output);
                self.take_reports(id, &output.text, mail);
            }
            Record::Checked(check) => self.take_check(id, check, tally),

            Record::Denied(denial) => self.task_mut(id).denied.push(denial.clone()),
            Record::Forgone { .. } => tally.note("command goes on without a host"),

            Record::Notified(text) | Record::Instructed(text) | Record::Briefed { text, .. } => {
                _ = self.agent_mut(id).notices.insert(seq, text.clone())
            }
            Record::Warned { allowance, text } => self.warn(id, *allowance, text, tally),
            Record::SteerAccepted(steer) => self.accept_steer(id, steer),
            Record::SteerDelivered(steer) => self.receipt_steer(id, steer, tally),
            Record::Planning(_)
            | Record::PlanApproved(_)
            | Record::PersonRan(_)
            | Record::SteerWithdrawn(_) => unreachable!("the simulated person never does that"),
            Record::SteerMissed(steer) => self.miss_steer(id, steer, tally),
            Record::Asked { request, index, .. } => {
                self.check_cleared(id, *index);
                self.open_request(id, *request, None, tally);
            }
            Record::ApprovalRequested { request, purpose, approval, .. } => {
                self.open_request(id, *request, Some((*purpose, approval.clone())), tally);
            }
            Record::QuestionClosed { request, .. } => self.close_request(*request, None, tally),
            Record::ApprovalResolved { request, choice, .. } => {
                self.close_request(*request, *choice, tally);
            }
        }
        self.watch_program(id, record, tally);
        let agent = self.agent_mut(id);
        agent.stated = record.status().or(agent.stated);
        agent.transcript.apply(entry);
    }

    fn set_mode(&mut self, mode: Mode) {
        self.mode = Some(mode);
        self.widest_mode = self.widest_mode.max(self.mode);
    }

    fn task(&self, id: AgentId) -> &Task {
        &self.agents[&id].task
    }

    fn agent_mut(&mut self, id: AgentId) -> &mut Agent {
        self.agents.get_mut(&id).expect("a record is about an agent that exists")
    }

    fn task_mut(&mut self, id: AgentId) -> &mut Task {
        &mut self.agent_mut(id).task
    }

    /// The agent and its ancestors.
    fn lineage(&self, id: AgentId) -> impl Iterator<Item = AgentId> {
        iter::successors(Some(id), |id| self.agents[id].parent)
    }

    fn live_children(&self, id: AgentId) -> impl Iterator<Item = &Task> {
        let is_live_child = move |agent: &&Agent| agent.parent == Some(id) && agent.is_live();
        self.agents.values().filter(is_live_child).map(|agent| &agent.task)
    }
}
