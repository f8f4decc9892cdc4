//! Read-only views of a session.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use musher_protocol::{
    Activity, AgentId, AgentResult, Mode, RequestId, RunReport, Seq, SessionId, Snapshot, Status,
    Terms, Usage, Worktree, seconds,
};

use crate::{
    Kernel, Refusal,
    calls::typed,
    kernel::Power,
    state::{Need, Phase, Turn},
};

/// A session at a glance.
#[derive(Debug, Clone, PartialEq)]
pub struct Overview {
    /// Whether anything is going on.
    pub activity: Activity,
    /// The root's status; `queued` before the first prompt.
    pub status: Status,
    /// What the root waits on.
    pub waiting_on: Option<String>,
    /// The name of the root's definition.
    pub agent: String,
    /// The root's `PROVIDER/MODEL`.
    pub model: String,
    /// The same, or the model that its present task has fallen back to.
    pub next_model: String,
    /// The session's mode.
    pub mode: Mode,
    /// The root's terms.
    pub terms: Terms,
    /// The root's working directory.
    pub cwd: PathBuf,
    /// Whether new children are held in the queue.
    pub is_paused: bool,
    /// The whole session's spend.
    pub usage: Usage,
    /// The latest entry.
    pub last_seq: Seq,
}

impl Kernel {
    /// Has a restored kernel report its agents as they are in the process that runs the session,
    /// rather than as suspended.
    pub fn assume_running(&mut self) {
        self.runs_elsewhere = true;
    }

    /// The session at a glance.
    pub fn overview(&self) -> Overview {
        let root = &self.state.agent(AgentId::ROOT).spec;
        let activity = if self.state.requests.values().any(|open| open.is_for_person()) {
            Activity::Waiting
        } else if self.is_live(AgentId::ROOT) {
            Activity::Running
        } else {
            Activity::Idle
        };
        Overview {
            activity,
            status: self.status(AgentId::ROOT),
            waiting_on: self.waiting_on(AgentId::ROOT),
            agent: root.name.clone(),
            model: root.backend.name().to_owned(),
            next_model: match self.state.agent(AgentId::ROOT) {
                root if root.task.is_live() => root.model().to_owned(),
                root => root.spec.backend.name().to_owned(),
            },
            mode: self.state.mode,
            terms: self.state.root_terms.clone(),
            cwd: root.workspace.clone(),
            is_paused: self.state.is_paused,
            usage: self.state.spend.into(),
            last_seq: self.state.seq,
        }
    }

    /// The whole tree's outcome so far.
    pub fn report(&self, session: SessionId) -> RunReport {
        let root = self.result_of(AgentId::ROOT);
        let descendants = self.state.descendants(AgentId::ROOT);
        RunReport {
            session_id: Some(session),
            status: root.status,
            model: Some(root.model.clone()),
            output: self.state.root_answer.clone(),
            error: self.state.stranded_by.clone().or(root.error.clone()),
            missed_steer: root.missed_steer.clone(),
            verify: root.verify.clone(),
            usage: self.state.spend.into(),
            agents: descendants.into_iter().map(|id| self.result_of(id)).collect(),
            denied: self.state.prompt.denied.clone(),
            failures: root.workflow.as_ref().map(|it| it.failures.clone()),
        }
    }

    /// The sub-agents that have not ended, oldest first.
    pub fn live_subagents(&self) -> Vec<Snapshot> {
        let mut live = self.state.live_subtree(AgentId::ROOT);
        live.sort_by_cached_key(|&id| self.state.agent(id).born);
        live.into_iter().filter(|id| !id.is_root()).map(|id| self.snapshot_of(id)).collect()
    }

    /// Every sub-agent that the session has had, oldest first.
    pub fn subagents(&self) -> Vec<Snapshot> {
        self.state.descendants(AgentId::ROOT).into_iter().map(|id| self.snapshot_of(id)).collect()
    }

    /// An agent's result, or what it has so far.
    pub fn result(&self, id: AgentId) -> Option<Arc<AgentResult>> {
        self.state.agents.contains_key(&id).then(|| self.result_of(id))
    }

    /// The agent and its ancestors up to the root; empty if there is no such agent.
    pub fn lineage(&self, id: AgentId) -> Vec<AgentId> {
        self.state.lineage(id).filter(|id| self.state.agents.contains_key(id)).collect()
    }

    /// The agent's worktree.
    pub fn worktree(&self, id: AgentId) -> Result<Worktree, Refusal> {
        let agent = self.state.agents.get(&id).ok_or(Refusal::UnknownAgent)?;
        agent.worktree.clone().ok_or(Refusal::NoWorktree)
    }

    /// The questions and approvals that wait for the person. This is for the simulator: the
    /// runtime knows them by their events.
    pub fn open_requests(&self) -> Vec<RequestId> {
        let for_person = self.state.requests.iter().filter(|(_, open)| open.is_for_person());
        for_person.map(|(&request, _)| request).collect()
    }

    /// The names of the agent's MCP servers.
    pub fn mcp_servers(&self, id: AgentId) -> Vec<String> {
        self.state.profile_of(id).mcp.servers.keys().cloned().collect()
    }

    /// Whether the agent exists and has a task that has not ended.
    pub fn is_live(&self, id: AgentId) -> bool {
        self.state.agents.get(&id).is_some_and(|agent| agent.task.is_live())
    }

    /// Derived from the task and its open requests. There is no flag to forget.
    pub(crate) fn status(&self, id: AgentId) -> Status {
        match &self.state.task(id).phase {
            Phase::Ended { result, .. } => result.status,
            Phase::Unprompted => Status::Queued,
            _ if self.power != Power::On && !self.runs_elsewhere => Status::Suspended,
            Phase::Queued => Status::Queued,
            _ if self.state.requests_of(id).next().is_some() => Status::Asking,
            Phase::Working | Phase::Ending { .. } => Status::Running,
        }
    }

    pub(crate) fn result_of(&self, id: AgentId) -> Arc<AgentResult> {
        let agent = self.state.agent(id);
        match &agent.task.phase {
            Phase::Ended { result, .. } if result.worktree == agent.worktree => Arc::clone(result),
            // It has been merged since.
            Phase::Ended { result, .. } => {
                Arc::new(AgentResult { worktree: agent.worktree.clone(), ..(**result).clone() })
            }
            _ => Arc::new(self.result_so_far(id, self.status(id))),
        }
    }

    pub(crate) fn result_so_far(&self, id: AgentId, status: Status) -> AgentResult {
        let agent = self.state.agent(id);
        let task = &agent.task;
        let output = match &task.turn {
            Turn::Answered { .. } if agent.flow.is_some() && !task.notes.is_empty() => {
                Some(typed(task.notes.last()))
            }
            Turn::Answered { output, .. } => output.clone(),
            Turn::Owed { .. } | Turn::Calls(_) => None,
        };
        let questions: BTreeMap<_, _> = (self.state.requests_of(id))
            .filter_map(|(_, open)| match &open.kind {
                Need::Answer { index, question } => Some((index, question.as_str())),
                Need::Approval { .. } => None,
            })
            .collect();
        AgentResult {
            task_index: task.index,
            subagent_id: id,
            parent_id: agent.parent.unwrap_or(id),
            depth: agent.depth,
            agent: agent.spec.name.clone(),
            model: agent.model().to_owned(),
            status,
            summary: if task.has_answered() { task.notes.summary() } else { task.notes.all() },
            api_calls: task.spend.requests,
            duration_seconds: seconds(task.clock.used_ms(self.now)),
            tokens: task.spend.tokens,
            cost: task.spend.cost(),
            files_written: task.files_written.clone(),
            commands: task.commands.clone(),
            error: None,
            missed_steer: None,
            question: (!questions.is_empty())
                .then(|| Vec::from_iter(questions.into_values()).join("\n")),
            output,
            verify: task.verification.clone(),
            worktree: agent.worktree.clone(),
            denied: task.denied.clone(),
            open_todos: agent.open_todos(),
            workflow: self.workflow_report(id),
        }
    }

    pub(crate) fn snapshot_of(&self, id: AgentId) -> Snapshot {
        let agent = self.state.agent(id);
        let task = &agent.task;
        Snapshot {
            subagent_id: id,
            parent_id: agent.parent.unwrap_or(id),
            depth: agent.depth,
            agent: agent.spec.name.clone(),
            goal: task.goal.clone(),
            model: agent.model().to_owned(),
            status: self.status(id),
            waiting_on: self.waiting_on(id),
            started_at: seconds(task.assigned_at),
            is_program: self.is_program(id),
            is_fork: task.is_fork,
            api_calls: task.spend.requests,
            tool_count: task.tool_count,
            last_tool: task.last_tool.clone(),
            tokens: task.spend.tokens,
            cost: task.spend.cost(),
        }
    }

    fn waiting_on(&self, id: AgentId) -> Option<String> {
        if !self.is_live(id) {
            return None;
        }
        if self.power != Power::On {
            let cause =
                if self.runs_elsewhere { "another process" } else { "the session to be resumed" };
            return Some(cause.into());
        }
        // Between an input and the step that follows it, an agent may be between two waits.
        let what = self.waiting(id).map_or_else(|| "its next step".into(), |it| it.to_string());
        let progress = self.state.flow(id).map(|flow| flow.progress.to_string());
        let what = progress
            .iter()
            .filter(|it| !it.is_empty())
            .fold(what, |what, it| format!("{what} [{it}]"));
        // A machine's queue has its own limit, which the kernel does not know.
        let is_timed = |_: &_| self.state.task(id).queueing.is_none();
        Some(match self.next_deadline_of(id).filter(is_timed) {
            Some(due) => {
                format!("{what} (at most {} s)", due.saturating_sub(self.now).div_ceil(1000))
            }
            None => what,
        })
    }
}
