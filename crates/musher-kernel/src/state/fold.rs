//! How each record changes the state. Nothing here decides anything.

use std::{collections::BTreeSet, fmt, mem, sync::Arc};

use musher_protocol::{
    AgentDenial, AgentId, AgentResult, AgentSpec, Assignment, Backend, Choice, Compaction,
    DELEGATE_TASK, Denial, Entry, Finish, Millis, Mode, Purpose, Record, Reply, RequestId, Seq,
    Source, Spend, Status, Steer, Terms, ToolCall, ToolOutput, Workflow,
};
use serde_json::Value;

use super::{
    Agent, Answers, Batch, BeforePrompt, Call, Flow, Inbox, Need, OpenRequest, Outage, Phase,
    PromptTally, Question, Stage, State, Task, Turn, notices,
    urls::{note_found, note_urls},
};

/// Different denials that one task lists.
const MAX_TASK_DENIALS: usize = 100;

/// A journal with a record that cannot follow the ones before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Inconsistent(pub Seq);

impl fmt::Display for Inconsistent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "record {} does not fit the records before it", self.0)
    }
}

impl std::error::Error for Inconsistent {}

/// Whether its agent has had an answer, or wants none any more.
fn ends_outage(record: &Record) -> bool {
    match record {
        Record::Replied(reply) => reply.finish != Finish::Stopped,
        _ => matches!(record, Record::Compacted(_) | Record::Halted | Record::Ending { .. }),
    }
}

impl State {
    pub(crate) fn apply(&mut self, entry: &Entry) -> Result<(), Inconsistent> {
        let fits = entry.seq == self.seq + 1 && self.fold(entry).is_some();
        (self.seq, self.at) = (entry.seq, entry.at);
        if fits { Ok(()) } else { Err(Inconsistent(entry.seq)) }
    }

    /// Gives `None` if the record names an agent, call or request that is not there.
    #[expect(clippy::too_many_lines, reason = "one table, with a row for each record")]
    fn fold(&mut self, entry: &Entry) -> Option<()> {
        let &Entry { seq, at, agent: id, ref record } = entry;
        if ends_outage(record) && self.task_mut(id)?.outage.take().is_some() {
            self.for_lineage(id, |task| task.clock.release(at))?;
        }
        match record {
            Record::Profiled(profile) => _ = self.profiles.insert(seq, Arc::clone(profile)),
            Record::Created { root, mode } => {
                self.mode = *mode;
                self.add_agent(seq, AgentId::ROOT, None, root)?;
            }
            Record::Configured { backend, mode, terms } => self.configure(backend, *mode, terms)?,
            Record::Moved(cwd) => {
                self.agents.get_mut(&id)?.spec.workspace.clone_from(cwd);
                self.has_moved = true;
            }
            Record::Paused(is_paused) => self.is_paused = *is_paused,
            Record::Planning(mode_before) => self.set_planning(seq, *mode_before)?,
            Record::PlanApproved(prompt) => _ = self.plans.insert(seq, prompt.clone()),
            Record::PersonRan(run) => self.inbox(id)?.post_notice(seq, &notices::of_command(run)),
            Record::Reopened => self.reopen(at),
            Record::Suspended
            | Record::Restricted(_)
            | Record::Fault(_)
            | Record::FanningOut(_)
            | Record::OutputsCleared(_)
            | Record::SteerDelivered(_) => {}

            Record::Prompted => self.begin_prompt(seq, at)?,
            Record::Undone { prompt } => self.undo(seq, *prompt)?,
            Record::Halted => self.halt(id, at)?,
            Record::Started if id.is_root() => self.start_root(at)?,
            Record::Assigned(assignment) => self.assign(seq, at, id, assignment)?,
            Record::Started => {
                let task = self.leave_queue(id)?;
                task.phase = Phase::Working;
                task.clock.start(at);
            }
            Record::Isolated(worktree) => {
                let agent = self.agents.get_mut(&id)?;
                (agent.worktree, agent.task.has_stale_worktree) = (worktree.clone(), false);
            }
            Record::Queueing(place) => self.queue(id, at, place.clone())?,
            Record::Connected(session) => {
                self.agents.get_mut(&id)?.program_session = Some(session.clone());
            }
            Record::Ending { status, error } => {
                self.end_halt(id, at)?;
                if let Some(flow) = self.flow_mut(id).filter(|_| *status == Status::Failed) {
                    flow.blame_latest_command();
                }
                self.leave_queue(id)?.phase =
                    Phase::Ending { status: *status, error: error.clone(), since: seq };
            }
            Record::Ended(result) => self.end(seq, id, result)?,

            Record::Heard { source, text, mail, .. } => {
                self.inbox(id)?.take(seq, text, mail);
                self.hear(seq, at, id, *source, text)?;
            }
            Record::Requested => self.count_request(seq, id)?,
            Record::Retrying { attempt, wait_ms, is_outage, .. } => {
                self.task_mut(id)?.turn =
                    Turn::Owed { failed_attempts: *attempt, not_before: at + wait_ms };
                if *is_outage {
                    self.outage(id, at)?;
                }
            }
            Record::Overflowed { .. } => self.task_mut(id)?.overflow(),
            Record::Compacted(compaction) => self.compact(seq, id, compaction)?,
            Record::FellBack { model, cause, asked_ms, is_outage } => {
                self.fall_back(id, at, model, is_outage.then_some((at + asked_ms, cause)))?;
            }
            Record::Stalled { wait_ms, is_alone, .. } => self.stall(id, at, *wait_ms, *is_alone)?,
            Record::Stranded(cause) => self.stranded_by = Some(cause.clone()),
            Record::Spent(extra) => self.charge(id, extra.spend())?,
            Record::Replied(reply) => self.take_reply(seq, at, id, reply)?,
            Record::Answered { text, .. } => self.root_answer.clone_from(text),

            Record::Scripted(workflow) => self.set_script(seq, id, workflow)?,
            Record::Noted(note) => self.flow_mut(id)?.take_note(note),
            Record::Progressed(progress) => self.flow_mut(id)?.progress = progress.clone(),

            Record::CallStarted { index, id: key, name, arguments, .. } => {
                if self.flow(id).is_some() {
                    self.add_step(id, *index, key, name, arguments)?;
                }
                self.start_call(seq, id, *index, name)?;
            }
            Record::CallWaiting { index, wait } => {
                let mut awaited = wait.slots.iter().filter_map(|slot| slot.agent());
                awaited.all(|child| self.agents.contains_key(&child)).then_some(())?;
                self.call(id, *index)?.stage = Stage::Waiting(wait.clone());
            }
            Record::CallFinished { index, name, output, mail, .. } => {
                self.finish_call(seq, id, *index, name, output, mail)?;
            }
            Record::Checked(check) => self.task_mut(id)?.take_check(check)?,

            Record::Notified(text) => self.inbox(id)?.post_notice(seq, text),
            Record::Briefed { server, known, text } => {
                self.agents.get_mut(&id)?.briefings.insert(server.clone(), (seq, known.clone()));
                self.inbox(id)?.post_notice(seq, text);
            }
            Record::Instructed(text) => {
                self.task_mut(id)?.instructions.push(text.clone());
                self.inbox(id)?.post_notice(seq, text);
            }
            Record::Warned { allowance, text } => {
                self.task_mut(id)?.warnings.insert(*allowance, text.clone());
                self.inbox(id)?.post_notice(seq, text);
            }
            Record::Surveyed(text) => {
                let agent = self.agents.get_mut(&id)?;
                if let Some((outdated, _)) = agent.surveyed.replace((seq, text.clone())) {
                    agent.inbox.notices.remove(&outdated);
                }
                self.inbox(id)?.post_notice(seq, &format!("Your surroundings are now:\n{text}"));
            }
            Record::SteerAccepted(steer) => self.accept_steer(seq, id, steer)?,
            Record::SteerMissed(steer) | Record::SteerWithdrawn(steer) => {
                self.inbox(id)?.steers.retain(|_, it| it.id != steer.id);
            }

            Record::Asked { request, index, question } => {
                self.call(id, *index)?;
                let kind = Need::Answer { index: *index, question: question.clone() };
                self.open_request(*request, OpenRequest { agent: id, seq, asked_at: at, kind })?;
            }
            Record::QuestionClosed { request, .. } => _ = self.close_request(at, *request)?,
            Record::ApprovalRequested { request, purpose, approval, .. } => {
                if !matches!(purpose, Purpose::Spend | Purpose::FanOut(_)) {
                    self.answers(id, *purpose)?.has_begun |= approval.is_midway;
                }
                let kind = Need::Approval { purpose: *purpose, approval: approval.clone() };
                self.open_request(*request, OpenRequest { agent: id, seq, asked_at: at, kind })?;
            }
            Record::ApprovalResolved { request, choice, .. } => {
                self.resolve(at, *request, *choice)?
            }
            Record::Forgone { purpose, approval } => {
                let answers = self.answers(id, *purpose)?;
                answers.refused.push(approval.clone());
                answers.has_begun = true;
            }
            Record::Denied(denial) => self.list_denial(id, denial)?,
        }
        Some(())
    }

    fn add_agent(
        &mut self,
        seq: Seq,
        id: AgentId,
        parent: Option<AgentId>,
        spec: &AgentSpec,
    ) -> Option<()> {
        self.profiles.get(&spec.profile)?;
        let mut depth = 0;
        if let Some(parent) = parent {
            let parent = self.agents.get_mut(&parent)?;
            parent.children.push(id);
            depth = parent.depth + 1;
        }
        let agent = Agent {
            born: seq,
            parent,
            depth,
            spec: spec.clone(),
            is_isolated: false,
            machine: None,
            worktree: None,
            program_session: None,
            flow: None,
            children: Vec::new(),
            queue: Default::default(),
            running: BTreeSet::new(),
            inbox: Inbox::default(),
            requests: BTreeSet::new(),
            requested: 0,
            read_up_to: 0,
            todo: Vec::new(),
            directory: Default::default(),
            compacted: 0,
            briefings: Default::default(),
            guided: Default::default(),
            surveyed: None,
            task: Task::default(),
        };
        self.agents.insert(id, agent).is_none().then_some(())
    }

    fn configure(&mut self, backend: &Backend, mode: Mode, terms: &Terms) -> Option<()> {
        (self.mode, self.root_terms) = (mode, terms.clone());
        let root = self.agents.get_mut(&AgentId::ROOT)?;
        if root.spec.backend != *backend {
            root.task.leave_fallbacks();
            root.task.has_new_model = true;
        }
        (root.spec.backend, root.task.terms) = (backend.clone(), terms.clone());
        Some(())
    }

    fn take_reply(&mut self, seq: Seq, at: Millis, id: AgentId, reply: &Reply) -> Option<()> {
        // A stopped reply has no usage, which must not make a known cost unknown.
        if reply.finish != Finish::Stopped {
            self.charge(id, Spend::reply(reply.tokens, reply.cost))?;
        }
        let agent = self.agents.get_mut(&id)?;
        agent.task.take_reply(seq, reply);
        if reply.finish == Finish::Complete {
            agent.read_up_to = agent.requested;
        }
        // The halt came too late to stop anything.
        if self.task_mut(id)?.has_answered() {
            self.end_halt(id, at)?;
        }
        self.inbox(id)?.take_reply();
        Some(())
    }

    fn compact(&mut self, seq: Seq, id: AgentId, compaction: &Compaction) -> Option<()> {
        self.charge(id, Spend::reply(compaction.tokens, compaction.cost))?;
        let agent = self.agents.get_mut(&id)?;
        (agent.compacted, agent.task.must_compact) = (seq, false);
        agent.task.forget_retries();
        agent.inbox.take_compaction(compaction);
        Some(())
    }

    fn hear(
        &mut self,
        seq: Seq,
        at: Millis,
        id: AgentId,
        source: Source,
        text: &str,
    ) -> Option<()> {
        if id.is_root() && source == Source::Task {
            note_urls(&mut self.urls, text);
        }
        self.task_mut(id)?.hear(source);
        if let (Some(flow), Source::Task | Source::Steer) = (self.flow_mut(id), source) {
            flow.messages.insert(seq, text.to_owned());
            if source == Source::Task {
                self.begin_run(seq, id)?;
            }
        }
        self.end_halt(id, at)
    }

    fn set_script(&mut self, seq: Seq, id: AgentId, workflow: &Arc<Workflow>) -> Option<()> {
        let flow = self.agents.get_mut(&id)?.flow.get_or_insert_default();
        flow.workflow = Arc::clone(workflow);
        // A task that comes with the script only names it.
        flow.messages.remove(&(seq - 1));
        self.begin_run(seq, id)
    }

    /// The steps that an earlier version of the script was making stay open.
    fn begin_run(&mut self, seq: Seq, id: AgentId) -> Option<()> {
        self.flow_mut(id)?.begin_run(seq);
        let task = self.task_mut(id)?;
        if task.batch().is_none() {
            task.turn = Turn::Calls(Batch::endless());
        }
        Some(())
    }

    fn add_step(
        &mut self,
        id: AgentId,
        index: usize,
        key: &str,
        name: &str,
        arguments: &Value,
    ) -> Option<()> {
        let arguments = arguments.as_str().map_or_else(|| arguments.to_string(), String::from);
        let call = ToolCall { id: key.into(), name: name.into(), arguments };
        self.task_mut(id)?.batch_mut()?.put(index, call)
    }

    fn accept_steer(&mut self, seq: Seq, id: AgentId, steer: &Steer) -> Option<()> {
        if steer.is_from_person {
            note_urls(&mut self.urls, &steer.text);
        }
        if !steer.has_generated_id {
            self.steers.insert((id, steer.id.clone()), steer.text.clone());
        }
        self.inbox(id)?.steers.insert(seq, steer.clone());
        Some(())
    }

    fn start_call(&mut self, seq: Seq, id: AgentId, index: usize, name: &str) -> Option<()> {
        let call = self.call(id, index)?;
        (call.stage, call.serial) = (Stage::Started, seq);
        let may_act = name == DELEGATE_TASK || self.profile_of(id).changes(name);
        let task = self.task_mut(id)?;
        task.acted_at = if may_act { seq } else { task.acted_at };
        task.tool_count += 1;
        task.last_tool = Some(name.to_owned());
        Some(())
    }

    fn finish_call(
        &mut self,
        seq: Seq,
        id: AgentId,
        index: usize,
        name: &str,
        output: &ToolOutput,
        mail: &[Seq],
    ) -> Option<()> {
        if let Some(items) = output.todo(name) {
            self.agents.get_mut(&id)?.todo = items;
        }
        note_found(&mut self.found_urls, &output.found_urls);
        self.agents.get_mut(&id)?.guided.note(seq, &output.guidance);
        if let Some(directory) = &output.directory {
            self.agents.get_mut(&id)?.directory.clone_from(directory);
        }
        output.denied.iter().try_for_each(|denial| self.list_denial(id, denial))?;
        let shows_question = self.inbox(id)?.take(seq, &output.text, mail);
        let Agent { task, flow, .. } = self.agents.get_mut(&id)?;
        if let Some(flow) = flow {
            flow.end_step(task.batch()?.calls.get(index)?, output);
        }
        task.batch_mut()?.shows_question |= shows_question;
        task.finish_call(index, output)
    }

    fn list_denial(&mut self, id: AgentId, denial: &Denial) -> Option<()> {
        let own = &mut self.task_mut(id)?.denied;
        if own.len() < MAX_TASK_DENIALS && !own.contains(denial) {
            own.push(denial.clone());
            let listed = AgentDenial { subagent_id: id.as_subagent(), denial: denial.clone() };
            listed.list_in(&mut self.prompt.denied);
        }
        Some(())
    }

    fn begin_prompt(&mut self, seq: Seq, at: Millis) -> Option<()> {
        let root = self.agents.get(&AgentId::ROOT)?;
        let (todo, directory) = (root.todo.clone(), root.directory.clone());
        self.prompts.insert(
            seq,
            BeforePrompt { todo, directory, answer: mem::take(&mut self.root_answer) },
        );
        self.repeat_planning(seq)?;
        self.start_root(at)
    }

    fn undo(&mut self, seq: Seq, prompt: Seq) -> Option<()> {
        let BeforePrompt { todo, directory, answer } =
            self.prompts.split_off(&prompt).remove(&prompt)?;
        self.plans.retain(|&approved, _| approved < prompt);
        let root = self.agents.get_mut(&AgentId::ROOT)?;
        root.inbox.undo(prompt);
        root.guided = root.guided.before(prompt);
        root.directory = directory;
        (root.todo, root.compacted, self.root_answer) = (todo, seq, answer);
        Some(())
    }

    /// A halted sub-agent waits for the person, and its ancestors through it.
    fn halt(&mut self, id: AgentId, at: Millis) -> Option<()> {
        let task = self.task_mut(id).filter(|task| task.goes_on())?;
        task.halted_at = Some(at);
        task.forget_retries();
        if !id.is_root() {
            self.for_lineage(id, |task| task.clock.hold(at))?;
        }
        Some(())
    }

    fn end_halt(&mut self, id: AgentId, at: Millis) -> Option<()> {
        if self.task_mut(id)?.halted_at.take().is_some() && !id.is_root() {
            self.for_lineage(id, |task| task.clock.release(at))?;
        }
        Some(())
    }

    /// Its ancestors wait for the place too, through it.
    fn queue(&mut self, id: AgentId, at: Millis, place: Option<String>) -> Option<()> {
        match (place.is_some(), mem::replace(&mut self.task_mut(id)?.queueing, place)) {
            (true, None) => self.for_lineage(id, |task| task.clock.hold(at)),
            (false, Some(_)) => self.for_lineage(id, |task| task.clock.release(at)),
            _ => Some(()),
        }
    }

    /// The agent's outage, which begins now if it has none. Its ancestors wait too, through it.
    fn outage(&mut self, id: AgentId, at: Millis) -> Option<&mut Outage> {
        if self.task_mut(id)?.outage.is_none() {
            self.for_lineage(id, |task| task.clock.hold(at))?;
        }
        let first = Outage { since: at, ..Outage::default() };
        Some(self.task_mut(id)?.outage.get_or_insert(first))
    }

    /// `hope` is when the model that failed may answer again, and why it failed.
    fn fall_back(
        &mut self,
        id: AgentId,
        at: Millis,
        model: &str,
        hope: Option<(Millis, &String)>,
    ) -> Option<()> {
        self.task_mut(id)?.fall_back(model);
        let Some((hope_at, cause)) = hope else { return Some(()) };
        let outage = self.outage(id, at)?;
        if outage.hope_at.is_none_or(|earlier| hope_at < earlier) {
            outage.hope_at = Some(hope_at);
            self.task_mut(id)?.hope_cause.clone_from(cause);
        }
        Some(())
    }

    fn stall(&mut self, id: AgentId, at: Millis, wait_ms: Millis, is_alone: bool) -> Option<()> {
        let outage = self.outage(id, at)?;
        (outage.stalled_at, outage.hope_at) = (Some(at), None);
        outage.lone_rounds = if is_alone { outage.lone_rounds + 1 } else { 0 };
        let task = self.task_mut(id)?;
        task.leave_fallbacks();
        task.turn = Turn::Owed { failed_attempts: 0, not_before: at + wait_ms };
        Some(())
    }

    fn start_root(&mut self, at: Millis) -> Option<()> {
        self.prompt = PromptTally::default();
        self.root_answer.clear();
        let terms = self.root_terms.clone();
        let task = self.task_mut(AgentId::ROOT)?;
        let mut clock = task.clock;
        clock.start(at);
        // A cancelled check may still wait for its machine, and holds the clock until it is gone.
        let (phase, queueing) = (Phase::Working, task.queueing.take());
        *task = Task { phase, terms, assigned_at: at, clock, queueing, ..Task::default() };
        Some(())
    }

    fn assign(&mut self, seq: Seq, at: Millis, id: AgentId, given: &Assignment) -> Option<()> {
        if !self.agents.contains_key(&id) {
            self.add_agent(seq, id, Some(given.parent), &given.spec)?;
            if let Some((origin, forked_at)) = given.fork() {
                let parent = self.agents.get(&origin)?;
                let inherited = (parent.briefings.clone(), parent.guided.before(forked_at));
                let directory = parent.directory.clone();
                let fork = self.agents.get_mut(&id)?;
                (fork.briefings, fork.guided) = inherited;
                fork.directory = directory;
            }
        }
        self.profiles.contains_key(&given.spec.profile).then_some(())?;
        given.worktree_of.is_none_or(|owner| self.agents.contains_key(&owner)).then_some(())?;
        let started = match self.workflows_around(given.parent) {
            0 => &mut self.prompt.agents_started,
            _ => &mut self.prompt.workflow_agents_started,
        };
        *started += u32::from(!given.is_workflow);
        let agent = self.agents.get_mut(&id).filter(|agent| !agent.task.is_live())?;
        agent.is_isolated = given.isolated;
        agent.machine.clone_from(&given.machine);
        (agent.spec.ceiling, agent.spec.profile) = (given.spec.ceiling, given.spec.profile);
        agent.task = Task {
            phase: Phase::Queued,
            index: given.task_index,
            goal: given.goal.clone(),
            terms: given.terms.clone(),
            assigned_at: at,
            is_fork: given.forked_at.is_some(),
            has_stale_worktree: given.renews_worktree,
            worktree_of: given.worktree_of,
            ..Task::default()
        };
        self.parent_mut(id)?.queue.push_back(id);
        Some(())
    }

    fn leave_queue(&mut self, id: AgentId) -> Option<&mut Task> {
        if matches!(self.task_mut(id)?.phase, Phase::Queued) {
            let parent = self.parent_mut(id)?;
            let place = parent.queue.iter().position(|&queued| queued == id)?;
            parent.queue.remove(place);
            parent.running.insert(id);
        }
        self.task_mut(id)
    }

    /// The child's end, its result in the parent's inbox and the free place are one record.
    fn end(&mut self, seq: Seq, id: AgentId, result: &Arc<AgentResult>) -> Option<()> {
        let task = self.leave_queue(id)?;
        task.phase = Phase::Ended { result: Arc::clone(result), mail: seq };
        task.notes = Default::default();
        if !id.is_root() {
            let parent = self.parent_mut(id)?;
            parent.running.remove(&id);
            parent.inbox.results.insert(seq, Arc::clone(result));
        }
        Some(())
    }

    fn reopen(&mut self, at: Millis) {
        let was_stranded = self.stranded_by.take().is_some();
        for agent in self.agents.values_mut() {
            agent.task.clock.skip(self.at, at);
            // Its wait begins afresh, and with its usual model.
            if let Some(outage) = &mut agent.task.outage {
                *outage = Outage { since: at, ..Outage::default() };
            }
            if agent.task.outage.is_some() || (was_stranded && agent.task.is_live()) {
                agent.task.leave_fallbacks();
            }
            (agent.task.is_mid_prompt, agent.task.was_cut_off) = (false, agent.task.is_working());
            let calls = agent.task.batch_mut().into_iter().flat_map(|batch| &mut batch.calls);
            calls.for_each(|call| call.is_carried_over = true);
        }
    }

    fn count_request(&mut self, seq: Seq, id: AgentId) -> Option<()> {
        self.agents.get_mut(&id)?.requested = seq;
        self.task_mut(id)?.has_new_model = false;
        // A program makes its own requests, and does not say how many.
        match self.agents.get(&id)?.spec.backend {
            Backend::Model(_) => self.charge(id, Spend::request()),
            Backend::Program(_) => Some(()),
        }
    }

    fn charge(&mut self, id: AgentId, spend: Spend) -> Option<()> {
        self.spend += spend;
        self.task_mut(id)?.spend += spend;
        self.for_lineage(id, |task| task.subtree_spend += spend)
    }

    fn open_request(&mut self, request: RequestId, open: OpenRequest) -> Option<()> {
        if open.is_for_person() {
            // Ancestors wait for the person too, through the asker.
            self.for_lineage(open.agent, |task| task.clock.hold(open.asked_at))?;
        } else {
            let question = Question { request, asker: open.agent, is_shown: false, is_seen: false };
            self.parent_mut(open.agent)?.inbox.questions.insert(open.seq, question);
        }
        self.agents.get_mut(&open.agent)?.requests.insert(request);
        self.requests.insert(request, open).is_none().then_some(())
    }

    fn close_request(&mut self, at: Millis, request: RequestId) -> Option<OpenRequest> {
        let open = self.requests.remove(&request)?;
        self.agents.get_mut(&open.agent)?.requests.remove(&request);
        if open.is_for_person() {
            self.for_lineage(open.agent, |task| task.clock.release(at))?;
        } else {
            self.parent_mut(open.agent)?.inbox.questions.remove(&open.seq);
        }
        Some(open)
    }

    fn resolve(&mut self, at: Millis, request: RequestId, choice: Option<Choice>) -> Option<()> {
        let OpenRequest { agent, kind, .. } = self.close_request(at, request)?;
        let Need::Approval { purpose, approval } = kind else { return None };
        if matches!(choice, Some(Choice::Session | Choice::Always)) {
            self.grants.retain(|grant| !approval.grants.contains(grant));
            self.grants.extend(approval.grants.iter().cloned());
        }
        match (purpose, choice) {
            (Purpose::Spend, Some(Choice::Deny)) => self.prompt.is_spending_refused = true,
            (_, None | Some(Choice::Deny)) => {}
            (Purpose::Spend, _) => {
                self.prompt.confirmed_usd = self.task(AgentId::ROOT).subtree_spend.known_cost_usd();
            }
            (Purpose::FanOut(usd), _) => {
                let spent = self.task(AgentId::ROOT).subtree_spend.known_cost_usd();
                self.prompt.confirmed_usd = self.prompt.confirmed_usd.max(spent + usd);
            }
            _ => self.answers(agent, purpose)?.approved.push(approval),
        }
        Some(())
    }

    fn answers(&mut self, id: AgentId, purpose: Purpose) -> Option<&mut Answers> {
        match purpose {
            Purpose::Call(index) => Some(&mut self.call(id, index)?.answers),
            Purpose::Verify => Some(&mut self.task_mut(id)?.verify_answers),
            Purpose::Launch => Some(&mut self.task_mut(id)?.launch_answers),
            Purpose::Spend | Purpose::FanOut(_) => None,
        }
    }

    fn for_lineage(&mut self, id: AgentId, mut change: impl FnMut(&mut Task)) -> Option<()> {
        let mut next = Some(id);
        while let Some(id) = next {
            let agent = self.agents.get_mut(&id)?;
            change(&mut agent.task);
            next = agent.parent;
        }
        Some(())
    }

    fn parent_mut(&mut self, id: AgentId) -> Option<&mut Agent> {
        let parent = self.agents.get(&id)?.parent?;
        self.agents.get_mut(&parent)
    }

    fn task_mut(&mut self, id: AgentId) -> Option<&mut Task> {
        Some(&mut self.agents.get_mut(&id)?.task)
    }

    fn flow_mut(&mut self, id: AgentId) -> Option<&mut Flow> {
        self.agents.get_mut(&id)?.flow.as_deref_mut()
    }

    fn inbox(&mut self, id: AgentId) -> Option<&mut Inbox> {
        Some(&mut self.agents.get_mut(&id)?.inbox)
    }

    fn call(&mut self, id: AgentId, index: usize) -> Option<&mut Call> {
        self.task_mut(id)?.batch_mut()?.calls.get_mut(index)
    }
}
