//! One agent's present state, folded from the events that are about it.

use std::fmt;

use musher_protocol::{
    AgentId, AnswerStatus, EventBody, Progress, RUN_WORKFLOW, Receipt, Role, Seq, Snapshot, Source,
    Spend, Status, TodoItem, UpdateKind, Verification, Worktree, text::headline,
};

use crate::{
    timeline::Phase,
    transcript::{Moment, Transcript},
    units,
};

const MAX_GOAL_CHARS: usize = 400;
const MAX_LABEL_CHARS: usize = 20;
/// The definition that an agent gets if none is named.
const DEFAULT_NAME: &str = "default";

/// The root or a sub-agent. It outlives its tasks.
#[derive(Debug, Default)]
pub struct Agent {
    /// The agent.
    pub id: AgentId,
    /// Its parent. The root names itself.
    pub parent: AgentId,
    /// Its distance from the root.
    pub depth: u32,
    /// The name of its definition.
    pub name: String,
    /// The root's latest prompt, or a sub-agent's first task, shortened.
    pub goal: String,
    /// Its `PROVIDER/MODEL`, or the one that its latest task fell back to.
    pub model: String,
    /// The models on which it has spent tokens, in order.
    pub used_models: Vec<String>,
    /// As the kernel states it. The root is `queued` before its first prompt.
    pub status: Status,
    /// Why its latest task did not complete.
    pub error: Option<String>,
    /// Its present or latest task.
    pub task: Task,
    /// What it does when it has no call open.
    pub step: Step,
    /// Its calls that have no result yet, oldest first.
    pub calls: Vec<OpenCall>,
    /// Its latest call's tool and subject.
    pub last_tool: Option<String>,
    /// Tool calls started.
    pub tool_count: u64,
    /// Its children that have a task.
    pub live_children: usize,
    /// Its own, over all its tasks.
    pub spend: Spend,
    /// The tokens of its latest reply, which are the context in use.
    pub context: u64,
    /// Its checklist.
    pub todo: Vec<TodoItem>,
    /// Set if it is a workflow.
    pub progress: Option<Progress>,
    /// Steers that it has yet to hear.
    pub queued_steers: Vec<Receipt>,
    /// Missed steers that it has not been sent again.
    pub missed_steers: Vec<String>,
    /// Its work that has not been merged.
    pub worktree: Option<Worktree>,
    /// The last run of its latest task's `verify` command, once that task has ended.
    pub verify: Option<Verification>,
    /// Empty unless the view keeps [everything](crate::Keep::Everything).
    pub transcript: Transcript,
    /// When each phase began. Only the latest, unless the view keeps everything.
    pub phases: Vec<(f64, Phase)>,
    /// The event that first gave it a task.
    pub first_seq: Seq,
    /// What it waits for in the queue of another machine.
    queueing: Option<String>,
    pub(crate) open_approvals: usize,
    /// The status that holds whenever the session is not suspended.
    pub(crate) stated: Status,
    is_program: bool,
    /// The working time of its earlier tasks.
    earlier_s: f64,
    /// The root as it was before each prompt, for an undo to go back to.
    checkpoints: Vec<Checkpoint>,
}

/// One task of an [`Agent`]. The root's lasts until the tree is idle.
#[derive(Debug, Default)]
pub struct Task {
    /// The event that began it.
    pub seq: Seq,
    /// That event's time.
    pub began_at: f64,
    /// Its goal, shortened.
    pub goal: String,
    /// The agent's own, for this task.
    pub spend: Spend,
    worked_s: f64,
    working_since: Option<f64>,
}

/// What an agent does when it has no call open.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Step {
    /// Its model has not begun to write.
    #[default]
    Thinking,
    /// Its model is writing.
    Writing,
    /// Its request is held back or will be retried, as this text says.
    Held(String),
    /// Its model owes no reply. It waits for its children or its checks.
    Replied,
    /// The person has ended its turn.
    Halted,
    /// It has been told to stop.
    Stopping,
}

/// A call that has no result yet. `Display` gives its tool and subject.
#[derive(Debug, Clone)]
pub struct OpenCall {
    /// The model's id for it.
    pub id: String,
    /// Its place among the calls of its reply.
    pub index: usize,
    /// The event that began it. Unlike `id`, it is unique in the session.
    pub seq: Seq,
    /// The tool.
    pub name: String,
    /// Its main argument, shortened.
    pub subject: String,
}

#[derive(Debug)]
struct Checkpoint {
    seq: Seq,
    goal: String,
    todo: Vec<TodoItem>,
    last_tool: Option<String>,
    tool_count: u64,
    worked_s: f64,
}

impl Task {
    /// The time since it left the queue, less any time suspended.
    pub fn worked_s(&self, now_s: f64) -> f64 {
        self.worked_s + self.working_since.map_or(0.0, |since| (now_s - since).max(0.0))
    }
}

impl fmt::Display for OpenCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(format!("{} {}", self.name, self.subject).trim_end())
    }
}

impl Agent {
    pub(crate) fn new(id: AgentId, first_seq: Seq) -> Self {
        Self { id, first_seq, name: DEFAULT_NAME.into(), ..Self::default() }
    }

    /// What a list calls it: `root`, or the name of its definition.
    pub fn title(&self) -> &str {
        if self.id.is_root() { "root" } else { &self.name }
    }

    /// What a sentence calls it: its title, or its goal if the title says nothing.
    pub fn label(&self) -> String {
        match self.title() {
            DEFAULT_NAME => format!("\"{}\"", headline(&self.goal, MAX_LABEL_CHARS)),
            title => title.into(),
        }
    }

    /// Its name, and for a sub-agent also the id that `musher steer` takes.
    pub fn name_and_id(&self) -> String {
        self.id.as_subagent().map_or_else(|| self.name.clone(), |id| format!("{} {id}", self.name))
    }

    /// Whether it has a task that has not ended.
    pub fn is_live(&self) -> bool {
        let is_unprompted = self.id.is_root() && self.status == Status::Queued;
        !self.status.has_ended() && !is_unprompted
    }

    /// Where its time goes at present.
    pub fn phase(&self) -> Phase {
        match (self.status, &self.step) {
            _ if !self.is_live() => Phase::Idle,
            (Status::Suspended, _) => Phase::Idle,
            (Status::Queued, _) => Phase::Queued,
            (Status::Asking, _) => Phase::Answer,
            _ if self.queueing.is_some() => Phase::Queued,
            _ if self.running_call().is_some() => Phase::Tool,
            _ if !self.calls.is_empty() => Phase::Children,
            (_, Step::Replied | Step::Halted) if self.live_children > 0 => Phase::Children,
            (_, Step::Halted) => Phase::Answer,
            (_, Step::Replied | Step::Stopping) => Phase::Tool,
            (_, Step::Thinking | Step::Writing | Step::Held(_)) => Phase::Model,
        }
    }

    /// What it waits for, or how it ended, in a few words.
    pub fn doing(&self) -> String {
        let progress = self.progress.as_ref().map(Progress::to_string).filter(|it| !it.is_empty());
        match (self.phase(), &self.step) {
            (Phase::Idle, _) if let Some(progress) = &progress => {
                format!("{} · {progress}", units::status(self.status))
            }
            (Phase::Children | Phase::Tool, Step::Replied) if let Some(progress) = progress => {
                progress
            }
            (Phase::Idle, _) if self.status == Status::Queued => "waits for a prompt".into(),
            (Phase::Queued, _) if let Some(text) = &self.queueing => text.clone(),
            (Phase::Idle | Phase::Queued, _) => units::status(self.status),
            (_, Step::Stopping) => "stopping".into(),
            (Phase::Answer, Step::Halted) => "waits for a steer".into(),
            (Phase::Answer, _) if self.open_approvals > 0 => "waits for approval".into(),
            (Phase::Answer, _) => "waits for an answer".into(),
            (Phase::Children, _) => {
                format!("waits for {}", units::counted(self.live_children as u64, "agent"))
            }
            (Phase::Tool, _) => self.running_call().map_or("working".into(), OpenCall::to_string),
            (Phase::Model, Step::Held(why)) => why.clone(),
            (Phase::Model, Step::Writing) => "writing".into(),
            (Phase::Model, _) => "thinking".into(),
        }
    }

    /// How long its present phase has lasted, or all its tasks if it has none now.
    pub fn elapsed_s(&self, now_s: f64) -> Option<f64> {
        match self.is_live() {
            true => self.phases.last().map(|(since, _)| now_s - since),
            false => (!self.goal.is_empty()).then_some(self.earlier_s + self.task.worked_s),
        }
    }

    /// The summary line of the work in its worktree, such as `2 files changed`.
    pub fn diffstat(&self) -> Option<&str> {
        Some(self.worktree.as_ref()?.diffstat.lines().last().unwrap_or_default().trim())
    }

    fn running_call(&self) -> Option<&OpenCall> {
        self.calls.iter().find(|call| !is_wait(&call.name))
    }

    /// What the event adds to this agent's spend. A program makes its own requests, and does not
    /// say how many.
    pub(crate) fn spend_of(&self, event: &EventBody) -> Spend {
        let mut spend = event.spend();
        spend.requests *= u64::from(!self.is_program);
        spend
    }

    /// Takes an event about it, while `status` is still the one from before.
    pub(crate) fn apply(&mut self, event: &EventBody, now: Moment) {
        match event {
            EventBody::MessageStart {} => self.begin_prompt(now),
            EventBody::SessionUndone { prompt_seq } => self.undo(*prompt_seq),
            EventBody::RequestStart { .. } => self.step = Step::Thinking,
            EventBody::MessageDelta { .. } | EventBody::SubagentDelta { .. } => {
                self.step = Step::Writing;
            }
            EventBody::MessageStored { role: Role::Assistant, tokens, .. } => {
                // What a halt cut short is stored after it.
                self.step_unless_halted(Step::Replied);
                let counted = tokens.map(|tokens| tokens.total()).filter(|&total| total > 0);
                self.context = counted.unwrap_or(self.context);
            }
            EventBody::MessageStored { source: Some(source), text, .. } => self.hear(*source, text),
            EventBody::ToolStart { tool_id, name, subject, call_index, .. } => {
                let (id, name, subject) = (tool_id.clone(), name.clone(), subject.clone());
                let call = OpenCall { id, index: *call_index, seq: now.seq, name, subject };
                (self.last_tool, self.tool_count) = (Some(call.to_string()), self.tool_count + 1);
                self.calls.push(call);
            }
            EventBody::ToolComplete { tool_id, todo, .. } => {
                self.calls.retain(|call| call.id != *tool_id);
                todo.iter().for_each(|items| self.todo.clone_from(items));
            }
            EventBody::WorkflowStart { .. } => {
                (self.progress, self.step) = (Some(Progress::default()), Step::Replied);
            }
            EventBody::WorkflowProgress { progress, .. } => self.progress = Some(progress.clone()),
            EventBody::SteerQueued(steer) => self.queued_steers.push(steer.clone()),
            EventBody::SteerDelivered(steer)
            | EventBody::SteerMissed(steer)
            | EventBody::SteerWithdrawn(steer) => {
                self.queued_steers.retain(|queued| queued.steer_id != steer.steer_id);
                if matches!(event, EventBody::SteerMissed(_)) {
                    self.missed_steers.push(steer.text.clone());
                }
            }
            EventBody::SubagentWorktree { worktree, .. } => self.worktree.clone_from(worktree),
            // A halt may have come too late to stop the answer.
            EventBody::MessageComplete { status: AnswerStatus::Complete, .. } => {
                self.step = Step::Replied
            }
            EventBody::AgentHalted { .. } => self.step = Step::Halted,
            EventBody::AgentEnding { status, .. } if *status != Status::Completed => {
                self.step_unless_halted(Step::Stopping);
            }
            EventBody::SubagentComplete(result) => {
                (self.error, self.calls) = (result.error.clone(), Vec::new());
                self.worktree.clone_from(&result.worktree);
                self.verify.clone_from(&result.verify);
            }
            EventBody::TreeIdle { error, .. } => {
                (self.error, self.calls) = (error.clone(), Vec::new())
            }
            EventBody::StatusUpdate { kind, text, model, .. } => {
                model.as_ref().inspect(|model| self.model.clone_from(model));
                match kind {
                    UpdateKind::Backoff | UpdateKind::Retry => self.step = Step::Held(text.clone()),
                    UpdateKind::Compaction => self.context = 0,
                    UpdateKind::Queued => self.queueing = Some(text.clone()),
                    UpdateKind::Dequeued => self.queueing = None,
                    _ => {}
                }
            }
            _ => {}
        }
    }

    /// A sub-agent that is given a further task keeps its first goal, which says more.
    pub(crate) fn assign(&mut self, given: &Snapshot, now: Moment) {
        self.begin_task(now);
        (self.name, self.model) = (given.agent.clone(), given.model.clone());
        (self.depth, self.is_program) = (given.depth, given.is_program);
        (self.stated, self.step) = (given.status, Step::Thinking);
        self.task.goal = headline(&given.goal, MAX_GOAL_CHARS);
        if self.goal.is_empty() {
            self.goal.clone_from(&self.task.goal);
        }
    }

    /// Brings the status, the phases and the task's clock up to date after a change.
    pub(crate) fn settle(&mut self, is_suspended: bool, at: f64) {
        self.status = self.stated;
        if is_suspended && self.is_live() {
            self.status = Status::Suspended;
        }
        // One step of the kernel passes through phases that take no time.
        self.phases.pop_if(|(since, _)| *since == at);
        let phase = self.phase();
        if self.phases.last().map_or(Phase::Idle, |last| last.1) != phase {
            self.phases.push((at, phase));
        }
        if matches!(phase, Phase::Queued | Phase::Idle) {
            (self.task.worked_s, self.task.working_since) = (self.task.worked_s(at), None);
        } else {
            self.task.working_since.get_or_insert(at);
        }
    }

    fn begin_task(&mut self, Moment { seq, at }: Moment) {
        self.earlier_s += self.task.worked_s(at);
        (self.task, self.error) = (Task { seq, began_at: at, ..Task::default() }, None);
        self.verify = None;
    }

    fn begin_prompt(&mut self, now: Moment) {
        self.checkpoints.push(Checkpoint {
            seq: now.seq,
            goal: self.goal.clone(),
            todo: self.todo.clone(),
            last_tool: self.last_tool.clone(),
            tool_count: self.tool_count,
            worked_s: self.earlier_s + self.task.worked_s(now.at),
        });
        if !self.is_live() {
            self.begin_task(now);
        }
        self.step = Step::Replied;
    }

    fn undo(&mut self, prompt: Seq) {
        let kept = self.checkpoints.partition_point(|it| it.seq < prompt);
        let Some(before) = self.checkpoints.drain(kept..).next() else { return };
        (self.goal, self.todo) = (before.goal, before.todo);
        (self.last_tool, self.tool_count) = (before.last_tool, before.tool_count);
        (self.earlier_s, self.task.worked_s) = (before.worked_s, 0.0);
        (self.context, self.error, self.missed_steers) = Default::default();
    }

    fn hear(&mut self, source: Source, text: &str) {
        self.step = if self.progress.is_some() { Step::Replied } else { Step::Thinking };
        if matches!(source, Source::Task | Source::Steer) {
            self.missed_steers.retain(|missed| !text.contains(missed));
        }
        if source == Source::Task && self.id.is_root() {
            self.goal = headline(text, MAX_GOAL_CHARS);
            self.task.goal.clone_from(&self.goal);
        }
    }

    fn step_unless_halted(&mut self, step: Step) {
        if self.step != Step::Halted {
            self.step = step;
        }
    }
}

/// Whether a tool does nothing itself but wait for sub-agents.
pub fn is_wait(tool: &str) -> bool {
    matches!(tool, "delegate_task" | "wait_subagents" | RUN_WORKFLOW)
}
