//! What is known about a session: the fold of its records, and nothing else.

mod batch;
mod clock;
mod flow;
mod fold;
mod guided;
mod inbox;
mod loops;
mod notes;
mod notices;
mod task;
mod urls;
mod wording;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    iter,
    path::{Path, PathBuf},
    sync::Arc,
};

use musher_protocol::{
    AgentDenial, AgentId, AgentSpec, Approval, McpKnown, Millis, Mode, Profile, Purpose, RequestId,
    Seq, Spend, Terms, TodoItem, TodoStatus, Worktree,
};

pub use self::fold::Inconsistent;
pub(crate) use self::{
    batch::{Answers, Batch, Call, Stage},
    flow::Flow,
    guided::Guided,
    inbox::{Inbox, Question},
    task::{Outage, Phase, Setbacks, Task, Turn},
};

#[derive(Debug)]
pub(crate) struct State {
    /// The latest entry's number and time.
    pub(crate) seq: Seq,
    pub(crate) at: Millis,
    pub(crate) mode: Mode,
    pub(crate) is_paused: bool,
    /// The working directory is no longer the one that system prompts name.
    pub(crate) has_moved: bool,
    /// Set while the root plans.
    pub(crate) mode_before_planning: Option<Mode>,
    /// The prompts that approved a plan, by record.
    pub(crate) plans: BTreeMap<Seq, String>,
    /// The terms on which the root takes each prompt.
    pub(crate) root_terms: Terms,
    pub(crate) root_answer: String,
    /// The outage or account problem for which the session is suspended.
    pub(crate) stranded_by: Option<String>,
    pub(crate) prompt: PromptTally,
    /// What an undo goes back to, by the record at which each prompt began.
    pub(crate) prompts: BTreeMap<Seq, BeforePrompt>,
    pub(crate) spend: Spend,
    pub(crate) profiles: BTreeMap<Seq, Arc<Profile>>,
    pub(crate) agents: BTreeMap<AgentId, Agent>,
    pub(crate) requests: BTreeMap<RequestId, OpenRequest>,
    pub(crate) grants: Vec<String>,
    /// The latest URLs in the person's prompts and steers.
    pub(crate) urls: Vec<String>,
    /// The latest URLs that searches have found.
    pub(crate) found_urls: Arc<Vec<String>>,
    /// The text of every steer whose sender chose its id, by target and id, so that a repeat is
    /// recognised.
    pub(crate) steers: BTreeMap<(AgentId, String), String>,
}

/// The root as it was when a prompt came.
#[derive(Debug)]
pub(crate) struct BeforePrompt {
    todo: Vec<TodoItem>,
    directory: PathBuf,
    answer: String,
}

/// What is counted and listed from the latest prompt on.
#[derive(Debug, Default)]
pub(crate) struct PromptTally {
    /// Outside workflows, and inside them.
    pub(crate) agents_started: u32,
    pub(crate) workflow_agents_started: u32,
    /// What had been spent when the person last agreed to go on.
    pub(crate) confirmed_usd: f64,
    pub(crate) is_spending_refused: bool,
    pub(crate) denied: Vec<AgentDenial>,
}

/// An agent. It outlives its tasks: the root takes many prompts, and a child can be resumed.
#[derive(Debug)]
pub(crate) struct Agent {
    /// The record that created it.
    pub(crate) born: Seq,
    pub(crate) parent: Option<AgentId>,
    pub(crate) depth: u32,
    pub(crate) spec: AgentSpec,
    pub(crate) is_isolated: bool,
    /// Where its own worktree is, if not here.
    pub(crate) machine: Option<String>,
    pub(crate) worktree: Option<Worktree>,
    /// The session that its program last opened, if it is one.
    pub(crate) program_session: Option<String>,
    /// Set if it is a workflow.
    pub(crate) flow: Option<Box<Flow>>,
    pub(crate) children: Vec<AgentId>,
    /// The children that wait for a place, oldest first.
    pub(crate) queue: VecDeque<AgentId>,
    /// The children that have left the queue and not ended.
    pub(crate) running: BTreeSet<AgentId>,
    pub(crate) inbox: Inbox,
    /// Its open questions and approvals.
    pub(crate) requests: BTreeSet<RequestId>,
    /// The record of its latest model request, before which all its mail was delivered.
    pub(crate) requested: Seq,
    /// It has given a whole reply to the mail that was posted before this record.
    pub(crate) read_up_to: Seq,
    /// Its checklist.
    pub(crate) todo: Vec<TodoItem>,
    /// Where its shell is, relative to its workspace.
    pub(crate) directory: PathBuf,
    /// The record that last compacted its history or took it back, or 0.
    pub(crate) compacted: Seq,
    /// By MCP server, the record that last brought it news, and what it then knew.
    pub(crate) briefings: BTreeMap<String, (Seq, McpKnown)>,
    pub(crate) guided: Guided,
    /// The record that last told it of its surroundings, and what that said.
    pub(crate) surveyed: Option<(Seq, String)>,
    /// Its present or latest task.
    pub(crate) task: Task,
}

/// A question or approval that has no answer yet.
#[derive(Debug, Clone)]
pub(crate) struct OpenRequest {
    pub(crate) agent: AgentId,
    /// The record that opened it.
    pub(crate) seq: Seq,
    pub(crate) asked_at: Millis,
    pub(crate) kind: Need,
}

#[derive(Debug, Clone)]
pub(crate) enum Need {
    Answer { index: usize, question: String },
    Approval { purpose: Purpose, approval: Approval },
}

impl OpenRequest {
    /// A sub-agent's question goes to its parent. Everything else goes to the person.
    pub(crate) fn is_for_person(&self) -> bool {
        self.agent.is_root() || matches!(self.kind, Need::Approval { .. })
    }

    pub(crate) fn is_servers_question(&self) -> bool {
        matches!(&self.kind, Need::Approval { approval, .. } if approval.is_question)
    }

    pub(crate) fn is_approval_for(&self, wanted: Purpose) -> bool {
        matches!(self.kind, Need::Approval { purpose, .. } if purpose == wanted)
    }
}

impl Agent {
    /// Its own model, or the one that its task has fallen back to.
    pub(crate) fn model(&self) -> &str {
        self.task.fallbacks.last().map_or(self.spec.backend.name(), String::as_str)
    }

    pub(crate) fn has_live_children(&self) -> bool {
        !self.queue.is_empty() || !self.running.is_empty()
    }

    pub(crate) fn live_children(&self) -> impl Iterator<Item = AgentId> {
        self.running.iter().chain(&self.queue).copied()
    }

    /// It has started, has its workspace and is not ending.
    pub(crate) fn is_at_work(&self) -> bool {
        self.task.is_working() && !self.needs_worktree()
    }

    pub(crate) fn needs_worktree(&self) -> bool {
        self.is_isolated && (self.worktree.is_none() || self.task.has_stale_worktree)
    }

    /// The items of its checklist that are not completed.
    pub(crate) fn open_todos(&self) -> Vec<String> {
        let items = self.todo.iter().filter(|item| item.status != TodoStatus::Completed);
        items.map(|item| item.content.clone()).collect()
    }
}

impl State {
    pub(crate) fn new() -> Self {
        Self {
            seq: 0,
            at: 0,
            mode: Mode::ReadOnly,
            is_paused: false,
            has_moved: false,
            mode_before_planning: None,
            plans: BTreeMap::new(),
            root_terms: Terms::default(),
            root_answer: String::new(),
            stranded_by: None,
            prompt: PromptTally::default(),
            prompts: BTreeMap::new(),
            spend: Spend::default(),
            profiles: BTreeMap::new(),
            agents: BTreeMap::new(),
            requests: BTreeMap::new(),
            grants: Vec::new(),
            urls: Vec::new(),
            found_urls: Arc::default(),
            steers: BTreeMap::new(),
        }
    }

    /// An agent that is known to exist. Ids from outside go through `agents.get`.
    pub(crate) fn agent(&self, id: AgentId) -> &Agent {
        &self.agents[&id]
    }

    pub(crate) fn task(&self, id: AgentId) -> &Task {
        &self.agent(id).task
    }

    /// The agent, its parent, and so on up to the root.
    pub(crate) fn lineage(&self, id: AgentId) -> impl Iterator<Item = AgentId> {
        iter::successors(Some(id), |&id| self.agents.get(&id)?.parent)
    }

    pub(crate) fn flow(&self, id: AgentId) -> Option<&Flow> {
        self.agents.get(&id)?.flow.as_deref()
    }

    /// The agent and those of its ancestors that are workflows.
    pub(crate) fn workflows_around(&self, id: AgentId) -> usize {
        self.lineage(id).filter(|&it| self.flow(it).is_some()).count()
    }

    /// Its depth as `max_depth` counts it, which is without workflows.
    pub(crate) fn level_of(&self, id: AgentId) -> u32 {
        self.lineage(id).filter(|&it| !it.is_root() && self.flow(it).is_none()).count() as u32
    }

    pub(crate) fn is_descendant(&self, id: AgentId, of: AgentId) -> bool {
        self.lineage(id).skip(1).any(|ancestor| ancestor == of)
    }

    /// Everyone below `id`, oldest first.
    pub(crate) fn descendants(&self, id: AgentId) -> Vec<AgentId> {
        let mut found = self.agent(id).children.clone();
        let mut next = 0;
        while let Some(&child) = found.get(next) {
            found.extend(&self.agent(child).children);
            next += 1;
        }
        found.sort_by_cached_key(|&id| self.agent(id).born);
        found
    }

    /// `id`, if it has a task, and everyone below it who has; parents before their children.
    pub(crate) fn live_subtree(&self, id: AgentId) -> Vec<AgentId> {
        let mut found = Vec::from_iter(self.task(id).is_live().then_some(id));
        let mut next = 0;
        while let Some(&agent) = found.get(next) {
            found.extend(self.agent(agent).live_children());
            next += 1;
        }
        found
    }

    /// Rights only narrow: the least of the session's mode and every ceiling above the agent.
    pub(crate) fn mode_of(&self, id: AgentId) -> Mode {
        self.lineage(id).map(|id| self.agent(id).spec.ceiling).fold(self.mode, Mode::min)
    }

    /// The nearest worktree that the agent or an ancestor works in. A resumed ancestor may have
    /// another worktree than when the agent was born.
    pub(crate) fn worktree_around(&self, id: AgentId) -> Option<&Worktree> {
        let mut owners = self.lineage(id).map(|id| self.task(id).worktree_of.unwrap_or(id));
        owners.find_map(|owner| self.agent(owner).worktree.as_ref())
    }

    pub(crate) fn workspace_of(&self, id: AgentId) -> &Path {
        let session = &self.agent(AgentId::ROOT).spec.workspace;
        self.worktree_around(id).map_or(session, |worktree| &worktree.path)
    }

    pub(crate) fn profile_of(&self, id: AgentId) -> &Arc<Profile> {
        &self.profiles[&self.agent(id).spec.profile]
    }

    pub(crate) fn requests_of(
        &self,
        id: AgentId,
    ) -> impl Iterator<Item = (RequestId, &OpenRequest)> {
        self.agent(id).requests.iter().map(|request| (*request, &self.requests[request]))
    }
}
