//! The whole session: its settings, its tree, its open requests and its totals.

use std::{
    collections::{BTreeMap, HashMap},
    iter,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use musher_protocol::{
    AgentId, AnswerStatus, Choice, Event, EventBody, Mode, RequestId, Seq, Snapshot, Spend, Status,
};

use crate::{
    agent::{Agent, Step},
    outline::outline,
    planning::Planning,
    request::{Need, Request},
    transcript::{Body, Mark, Moment, Tone},
    units,
};

/// Unmerged worktrees that one [`Mark::Unmerged`] names.
const MAX_NOTED_WORKTREES: usize = 10;

/// How much of the past a [`View`] holds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Keep {
    /// Every agent, with its transcript and timeline.
    Everything,
    /// Only each agent's present state. An ended sub-agent is forgotten when the next [`Run`]
    /// begins, unless it has a worktree.
    #[default]
    Present,
}

/// What there is to show of a session.
#[derive(Debug, Default)]
pub struct View {
    /// The root's working directory.
    pub cwd: PathBuf,
    /// The session's mode.
    pub mode: Mode,
    /// Whether new children are held in the queue.
    pub is_paused: bool,
    /// Set while the root plans.
    pub planning: Option<Planning>,
    /// Open approvals and questions, oldest first.
    pub requests: Vec<Request>,
    /// The whole session's, with whatever was undone.
    pub spend: Spend,
    /// The same, by `PROVIDER/MODEL`.
    pub spend_by_model: BTreeMap<String, Spend>,
    /// What `spend` had come to at the time of each reply. Empty unless the view keeps everything.
    pub spending: Vec<(f64, Spend)>,
    /// The sub-agents of prompts that were undone, oldest first.
    pub undone: Vec<Agent>,
    agents: Agents,
    runs: Vec<Run>,
    chosen_model: String,
    /// The widest mode that the root's definition allows.
    ceiling: Option<Mode>,
    is_suspended: bool,
    keep: Keep,
    now: Moment,
}

/// The work from when an idle root takes a task until the tree is idle again.
#[derive(Debug, Clone, Copy, Default)]
pub struct Run {
    /// In seconds since the Unix epoch.
    pub began_at: f64,
    /// `None` while it goes on.
    pub ended_at: Option<f64>,
    /// The whole tree's.
    pub spend: Spend,
}

/// The root, then the sub-agents, oldest first.
#[derive(Debug)]
struct Agents {
    list: Vec<Agent>,
    places: HashMap<AgentId, usize>,
    /// Each agent's guides and place, in the order of the tree.
    order: OnceLock<Vec<(String, usize)>>,
}

impl Default for Agents {
    fn default() -> Self {
        let places = HashMap::from([(AgentId::ROOT, 0)]);
        Self { list: vec![Agent::new(AgentId::ROOT, 0)], places, order: OnceLock::new() }
    }
}

impl Agents {
    fn find_mut(&mut self, id: AgentId) -> Option<&mut Agent> {
        self.list.get_mut(*self.places.get(&id)?)
    }
}

impl View {
    /// A session with no events yet.
    pub fn new(keep: Keep) -> Self {
        Self { keep, ..Self::default() }
    }

    /// A session that has yet to be created with these settings. It keeps everything.
    pub fn planned(cwd: PathBuf, model: String, mode: Mode) -> Self {
        let mut view = Self { cwd, mode, ..Self::new(Keep::Everything) };
        view.set_model(model);
        view
    }

    /// For a listener that joins midway: a session whose root is the definition `root`, and whose
    /// sub-agents with a task are `live`, oldest first. Totals count from here.
    pub fn joined(root: &str, live: &[Snapshot]) -> Self {
        let mut view = Self::new(Keep::Present);
        view.agents.list[0].name = root.into();
        view.change(AgentId::ROOT, |root| root.stated = Status::Running);
        live.iter().for_each(|task| view.assign(task));
        view
    }

    /// The agent that the person talks to.
    pub fn root(&self) -> &Agent {
        &self.agents.list[0]
    }

    /// The root, then the sub-agents, oldest first.
    pub fn agents(&self) -> &[Agent] {
        &self.agents.list
    }

    /// The agent with this id, if the view has it.
    pub fn find(&self, id: AgentId) -> Option<&Agent> {
        self.agents.places.get(&id).map(|&place| &self.agents.list[place])
    }

    /// As [`View::find`], but the root stands in for an agent that is not known.
    pub fn agent(&self, id: AgentId) -> &Agent {
        self.find(id).unwrap_or(self.root())
    }

    /// The sub-agents that were given a task in the latest run, oldest first.
    pub fn recent(&self) -> impl Iterator<Item = &Agent> {
        self.agents.list[1..].iter().filter(|agent| agent.task.seq >= self.root().task.seq)
    }

    /// Every agent after its parent, with the guides that join them.
    pub fn tree(&self) -> impl ExactSizeIterator<Item = (&str, &Agent)> + Clone {
        let order = self.agents.order.get_or_init(|| {
            let link = |place: usize| (self.agents.list[place].id, self.agents.list[place].parent);
            [vec![(String::new(), 0)], outline(1..self.agents.list.len(), link)].concat()
        });
        order.iter().map(|(guides, place)| (guides.as_str(), &self.agents.list[*place]))
    }

    /// Every agent after its parent, those of undone prompts included.
    pub fn with_undone(&self) -> Vec<&Agent> {
        let mut subagents = Vec::from_iter(self.undone.iter().chain(&self.agents.list[1..]));
        subagents.sort_by_key(|agent| agent.first_seq);
        let subagents = outline(subagents, |agent| (agent.id, agent.parent));
        iter::once(self.root()).chain(subagents.into_iter().map(|(_, agent)| agent)).collect()
    }

    /// The agent, its parent, and so on up to the root.
    pub fn lineage(&self, id: AgentId) -> impl Iterator<Item = &Agent> {
        let parent = |it: &&Agent| (!it.id.is_root()).then(|| self.agent(it.parent));
        iter::successors(Some(self.agent(id)), parent)
    }

    /// The labels from the root down to the agent.
    pub fn path(&self, id: AgentId) -> String {
        let mut labels: Vec<_> = self.lineage(id).map(Agent::label).collect();
        labels.reverse();
        labels.join(" › ")
    }

    /// The nearest worktree that the agent or an ancestor works in.
    pub fn worktree_around(&self, id: AgentId) -> Option<&Path> {
        self.lineage(id).find_map(|agent| Some(&*agent.worktree.as_ref()?.path))
    }

    /// The run that was under way at this time, or else the last one before it.
    pub fn run_at(&self, at: f64) -> Option<&Run> {
        self.runs.iter().rfind(|run| run.began_at <= at)
    }

    /// The whole tree's spend in the latest run.
    pub fn run_spend(&self) -> Spend {
        self.runs.last().map(|run| run.spend).unwrap_or_default()
    }

    /// The open request with this id.
    pub fn request(&self, id: RequestId) -> Option<&Request> {
        self.requests.iter().find(|request| request.id == id)
    }

    /// The latest stored event.
    pub fn last_seq(&self) -> Seq {
        self.now.seq
    }

    /// The model on which the root takes each prompt, whatever it has fallen back to.
    pub fn chosen_model(&self) -> &str {
        &self.chosen_model
    }

    /// The session's mode, narrowed by the root's definition.
    pub fn effective_mode(&self) -> Mode {
        self.mode.min(self.ceiling.unwrap_or(self.mode))
    }

    /// Sets [`View::chosen_model`].
    pub fn set_model(&mut self, model: String) {
        if self.chosen_model != model {
            (self.agents.list[0].model, self.chosen_model) = (model.clone(), model);
        }
    }

    /// Adds a remark of the front end's own to an agent's transcript.
    pub fn note(&mut self, id: AgentId, tone: Tone, text: impl Into<String>) {
        self.add_item(id, Body::Note(tone, text.into()));
    }

    /// Adds a warning to the root's transcript, unless it is there already.
    pub fn warn(&mut self, text: String) {
        let mut bodies = self.root().transcript.items().iter().map(|item| &item.body);
        if !bodies.any(|body| matches!(body, Body::Note(_, known) if *known == text)) {
            self.note(AgentId::ROOT, Tone::Warning, text);
        }
    }

    /// Says that no process runs the session any more. After a crash no event does, and the work
    /// counts as suspended since the last one.
    pub fn suspend(&mut self) {
        self.requests.retain(|request| !request.is_for_person());
        self.set_suspended(true);
    }

    /// Takes the session's next event.
    pub fn apply(&mut self, event: &Event) {
        let Event { agent_id: id, agent_status: status, ref body, .. } = *event;
        if matches!(body, EventBody::SessionReopened {}) {
            self.suspend();
        }
        let (seq, at) = (event.seq.unwrap_or(self.now.seq), event.at.unwrap_or_default());
        self.now = Moment { seq, at: at.max(self.now.at) };
        self.apply_to_session(body);
        if let Some(request) = Request::opened_by(event) {
            self.requests.push(request);
            self.count_approvals(id);
        }
        self.charge(id, body);

        let (now, has_transcript) = (self.now, self.keep == Keep::Everything);
        self.change(id, |agent| {
            agent.apply(body, now);
            agent.stated = status.unwrap_or(agent.stated);
            if has_transcript {
                agent.transcript.apply(body, now);
            }
        });
        if status.is_some_and(Status::has_ended) && has_transcript {
            self.note_ending(id);
        }
    }

    fn apply_to_session(&mut self, body: &EventBody) {
        match body {
            EventBody::SessionCreated { agent, model, mode, ceiling, cwd } => {
                self.ceiling = *ceiling;
                (self.agents.list[0].name, self.mode, self.cwd) =
                    (agent.clone(), *mode, cwd.clone());
                self.set_model(model.clone());
            }
            EventBody::SessionConfigured { model, mode } => {
                self.mode = *mode;
                self.set_model(model.clone());
            }
            EventBody::SessionMoved { cwd } => self.cwd.clone_from(cwd),
            EventBody::SessionSuspended {} => self.suspend(),
            EventBody::SessionReopened {} => self.set_suspended(false),
            EventBody::SessionPlanning { mode_before } => {
                let known = self.planning.take().unwrap_or_default();
                self.planning = mode_before.map(|mode_before| Planning { mode_before, ..known });
            }
            EventBody::MessageComplete { text, status: AnswerStatus::Complete, .. } => {
                let planning = self.planning.iter_mut();
                planning.for_each(|it| it.answers.push((self.now.seq, text.clone())));
            }
            EventBody::SessionUndone { prompt_seq } => {
                let planning = self.planning.iter_mut();
                planning.for_each(|it| it.answers.retain(|(seq, _)| seq < prompt_seq));
                let undone = self.remove(|agent| agent.first_seq >= *prompt_seq);
                self.undone.extend(undone.into_iter().filter(|_| self.keep == Keep::Everything));
            }
            EventBody::DelegationPaused { paused } => self.is_paused = *paused,
            EventBody::MessageStart {} => self.begin_prompt(),
            EventBody::TreeIdle { .. } => {
                self.runs.last_mut().into_iter().for_each(|run| run.ended_at = Some(self.now.at));
            }
            EventBody::SubagentStart(task) => self.assign(task),
            EventBody::SubagentComplete(result) => {
                let Some(child) = self.find(result.subagent_id) else { return };
                self.change(child.parent, |parent| {
                    parent.live_children = parent.live_children.saturating_sub(1);
                    parent.transcript.end_child(result);
                });
            }
            EventBody::ApprovalResolved { request_id, choice } => {
                self.resolve(*request_id, *choice)
            }
            EventBody::QuestionResolved { request_id } => self.resolve(*request_id, None),
            _ => {}
        }
    }

    fn begin_prompt(&mut self) {
        // A fallback holds for one prompt.
        self.agents.list[0].model.clone_from(&self.chosen_model);
        if self.root().is_live() {
            return;
        }
        if self.keep == Keep::Present {
            self.remove(|agent| agent.worktree.is_none());
            self.runs.clear();
        }
        self.is_suspended = false;
        self.runs.push(Run { began_at: self.now.at, ..Run::default() });
    }

    /// A sub-agent that is given a further task keeps its place and its transcript.
    fn assign(&mut self, task: &Snapshot) {
        let (id, now, parent) = (task.subagent_id, self.now, self.agent(task.parent_id).id);
        if !self.agents.places.contains_key(&id) {
            let undone = self.undone.iter().position(|agent| agent.id == id);
            self.agents.places.insert(id, self.agents.list.len());
            self.agents
                .list
                .push(undone.map_or_else(|| Agent::new(id, now.seq), |it| self.undone.remove(it)));
            self.agents.order.take();
        }
        self.change(id, |agent| {
            agent.parent = parent;
            agent.assign(task, now);
        });
        let has_transcript = self.keep == Keep::Everything;
        self.change(parent, |parent| {
            parent.live_children += 1;
            if has_transcript {
                parent.transcript.begin_child(task, now);
            }
        });
    }

    fn charge(&mut self, id: AgentId, body: &EventBody) {
        let Some(agent) = self.agents.find_mut(id) else {
            return;
        };
        let spend = agent.spend_of(body);
        if spend.tokens.total() > 0 && !agent.used_models.contains(&agent.model) {
            agent.used_models.push(agent.model.clone());
        }
        if spend != Spend::default() {
            let by_model = self.spend_by_model.entry(agent.model.clone()).or_default();
            let totals = [&mut agent.spend, &mut agent.task.spend, &mut self.spend, by_model];
            let run = self.runs.last_mut().map(|run| &mut run.spend);
            totals.into_iter().chain(run).for_each(|total| *total += spend);
            if self.keep == Keep::Everything && spend != Spend::request() {
                self.spending.push((self.now.at, self.spend));
            }
        }
    }

    fn resolve(&mut self, id: RequestId, choice: Option<Choice>) {
        let Some(place) = self.requests.iter().position(|request| request.id == id) else { return };
        let request = self.requests.remove(place);
        self.count_approvals(request.asker);
        if let Some(span) = choice.and_then(|choice| request.lasts(choice)) {
            let text = format!("Allowed {span}: {}", request.grants().join(", "));
            self.note(request.asker, Tone::Quiet, text);
        }
    }

    fn count_approvals(&mut self, id: AgentId) {
        let count =
            self.requests.iter().filter(|it| it.asker == id && it.need != Need::Answer).count();
        self.change(id, |agent| agent.open_approvals = count);
    }

    /// Says why a task did not complete and, once the tree is idle, what work is not merged.
    fn note_ending(&mut self, id: AgentId) {
        let Some(Agent { status, error, step, .. }) = self.find(id) else { return };
        // The mark of the halt says it already.
        let was_halted = id.is_root() && *step == Step::Halted;
        if *status != Status::Completed && !was_halted {
            let tone = if *status == Status::Interrupted { Tone::Warning } else { Tone::Error };
            let cause =
                error.iter().fold(units::status(*status), |it, error| format!("{it}: {error}"));
            self.note(id, tone, cause);
        }
        if !id.is_root() {
            return;
        }
        let line = |it: &Agent| {
            Some(format!("The work of {} is not merged: {}", it.label(), it.diffstat()?))
        };
        let mut lines = Vec::from_iter(self.recent().filter_map(line));
        if let more @ 1.. = lines.len().saturating_sub(MAX_NOTED_WORKTREES) {
            lines.truncate(MAX_NOTED_WORKTREES);
            lines.push(format!("Nor is that of {more} more."));
        }
        if !lines.is_empty() {
            self.add_item(id, Body::Mark(Mark::Unmerged(lines.join("\n"))));
        }
    }

    fn add_item(&mut self, id: AgentId, body: Body) {
        if self.keep == Keep::Everything {
            let place = self.agents.places.get(&id).copied().unwrap_or(0);
            self.agents.list[place].transcript.push(self.now, body);
        }
    }

    fn set_suspended(&mut self, is_suspended: bool) {
        self.is_suspended = is_suspended;
        for place in 0..self.agents.list.len() {
            self.change(self.agents.list[place].id, |agent| agent.open_approvals = 0);
        }
    }

    /// Every change to an agent's state goes through here.
    fn change(&mut self, id: AgentId, change: impl FnOnce(&mut Agent)) {
        let Some(agent) = self.agents.find_mut(id) else {
            return;
        };
        change(agent);
        agent.settle(self.is_suspended, self.now.at);
        if self.keep == Keep::Present {
            agent.phases.drain(..agent.phases.len().saturating_sub(1));
        }
    }

    /// Takes out the sub-agents that pass `test`.
    fn remove(&mut self, test: impl Fn(&Agent) -> bool) -> Vec<Agent> {
        let removed = self.agents.list.extract_if(1.., |agent| test(agent)).collect();
        self.agents.places =
            self.agents.list.iter().enumerate().map(|(place, it)| (it.id, place)).collect();
        self.agents.order.take();
        removed
    }
}
