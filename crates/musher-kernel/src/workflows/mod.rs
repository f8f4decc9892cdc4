//! Workflows: agents whose calls a script decides.
//!
//! A script's steps are ordinary calls, so approvals, hooks, stops and recovery serve them as they
//! serve a model's. Only steps that have begun are stored. The rest is in a [`Run`], which ends with
//! the process: the next one starts the script afresh, and hands it the stored results in their
//! order. That brings it back to where it was.

mod fan_out;
mod messages;
mod starting;
mod steps;

use std::sync::Arc;

use musher_protocol::{
    AgentId, Block, Cost, Finish, Message, Record, Reply, Role, Status, Stride, Tokens,
    WorkflowReport,
};
use serde_json::json;

use crate::{
    Cue, Kernel, Work,
    ending::quotable,
    kernel::Duty,
    script_run::{Lane, Run},
    state::{Flow, Stage},
};

/// Bytes in the results of all of one workflow's steps.
const MAX_RESULT_BYTES: usize = 256 << 20;

impl Kernel {
    /// Whether the agent exists and is a workflow.
    pub fn is_workflow(&self, id: AgentId) -> bool {
        self.state.flow(id).is_some()
    }

    /// A workflow's turn loop.
    pub(crate) fn advance_workflow(&mut self, id: AgentId) {
        self.dismiss_questions(id, |_| true);
        self.pass_on_steers(id);
        if self.state.task(id).batch().is_none() {
            return self.await_resumed_children(id);
        }
        self.advance_waits(id);
        if !self.state.task(id).is_working() {
            return;
        }
        if self.flow(id).result_bytes > MAX_RESULT_BYTES {
            let limit = MAX_RESULT_BYTES >> 20;
            return self.fail(id, format!("the results of its steps are over {limit} MiB in all"));
        }
        self.feed_script(id);
        if self.runs[&id].is_caught_up {
            self.stop_unwanted_steps(id);
            self.start_steps(id);
            self.conclude_run(id);
        }
    }

    /// Starts the script, or hands it the earliest result that it waits for. Only one, since that may
    /// make it ask again for a step whose stored result comes before the others.
    fn feed_script(&mut self, id: AgentId) {
        if self.ops_of(id).any(|(_, op)| op.duty == Duty::Script) {
            return;
        }
        let flow = self.state.flow(id).expect("only a workflow has a script");
        let cue = match self.runs.get_mut(&id).filter(|run| run.began == flow.began) {
            Some(run) => {
                let Some((_, key)) = run.ready.pop_first() else { return };
                run.awaited.remove(&key);
                Cue::Result { result: flow.results[&key].result.clone(), key }
            }
            None => {
                self.runs.insert(id, Run::new(flow.began));
                let bounds =
                    self.state.lineage(id).filter_map(|it| self.bounds(it).max_total_tokens);
                Cue::Start { workflow: Arc::clone(&flow.workflow), max_tokens: bounds.min() }
            }
        };
        let model = self.state.agent(id).spec.backend.name().into();
        self.start(id, Duty::Script, Work::Play(cue, model));
    }

    /// Lines up the result of the step `key`, if a script waits for it.
    pub(crate) fn queue_for_script(&mut self, id: AgentId, key: String) {
        if let Some(run) = self.runs.get_mut(&id).filter(|run| run.awaited.contains(&key))
            && let Some(ended) = self.state.flow(id).and_then(|flow| flow.results.get(&key))
        {
            run.ready.insert(ended.order, key);
        }
    }

    pub(crate) fn take_stride(&mut self, id: AgentId, stride: Stride) {
        let Stride { steps, notes, progress, end } = stride;
        let (Some(run), Some(flow), Some(batch)) =
            (self.runs.get_mut(&id), self.state.flow(id), self.state.task(id).batch())
        else {
            return;
        };
        let tasks_before = run.lanes[Lane::Tasks as usize].len();
        for step in steps {
            run.awaited.insert(step.key.clone());
            if let Some(ended) = flow.results.get(&step.key) {
                run.ready.insert(ended.order, step.key);
            } else if batch.open().all(|open| open.call.id != step.key) {
                run.lanes[Lane::of(&step.tool) as usize].push_back(step);
            }
        }
        run.count_tasks(run.lanes[Lane::Tasks as usize].len() - tasks_before);
        run.is_caught_up |= run.ready.is_empty();
        let has_moved = progress != flow.progress && (run.is_caught_up || end.is_some());
        let known = flow.notes.saturating_sub(run.notes);
        run.notes += notes.len();
        run.value = end.clone().and_then(Result::ok);

        for note in notes.into_iter().skip(known) {
            self.record(id, Record::Noted(note));
        }
        if has_moved {
            self.record(id, Record::Progressed(progress));
        }
        if let Some(Err(error)) = end {
            self.fail(id, error);
        }
    }

    /// Ends a workflow that has nothing in flight, and has returned or cannot pay for more.
    fn conclude_run(&mut self, id: AgentId) {
        let agent = self.state.agent(id);
        let run = &self.runs[&id];
        if !agent.task.is_working()
            || agent.has_live_children()
            || self.is_busy(id)
            || !run.ready.is_empty()
        {
            return;
        }
        if let Some(value) = run.value.clone() {
            for index in self.calls_where(id, |stage| matches!(stage, Stage::Waiting(_))) {
                self.finish_wait(id, index);
            }
            self.return_value(id, value);
        } else if let Some(limit) = self.budget_spent(id) {
            self.stop(id, Status::BudgetExhausted, Some(limit));
        }
    }

    /// An ended workflow has been given a task only so that a child whom the person resumed has a
    /// parent. It passes the child's answer on, and leaves its script alone.
    fn await_resumed_children(&mut self, id: AgentId) {
        let agent = self.state.agent(id);
        if !agent.has_live_children() {
            let answers = agent.inbox.results.values().map(|it| {
                json!({ "subagent_id": it.subagent_id, "status": it.status, "summary": quotable(it) })
            });
            self.return_value(id, json!({ "resumed": Vec::from_iter(answers) }).to_string());
        }
    }

    fn return_value(&mut self, id: AgentId, value: String) {
        self.deliver_news_of_children(id);
        self.say(id, value);
        if id.is_root() {
            self.announce_answer(Status::Completed);
        }
        if !self.begin_queued_prompt(id) {
            self.stop(id, Status::Completed, None);
        }
    }

    /// Adds a reply to the agent's history that no model wrote.
    fn say(&mut self, id: AgentId, text: String) {
        let reply = Reply {
            message: Message { role: Role::Assistant, blocks: vec![Block::Text(text)] },
            finish: Finish::Complete,
            reason: String::new(),
            tokens: Tokens::default(),
            cost: Cost::exact(0.0),
        };
        self.record(id, Record::Replied(reply));
    }

    pub(crate) fn workflow_report(&self, id: AgentId) -> Option<WorkflowReport> {
        let (flow, children) = (self.state.flow(id)?, &self.state.agent(id).children);
        let agents = self.state.descendants(id).into_iter().filter(|&it| !self.is_workflow(it));
        let has_work = |&it: &AgentId| !self.is_live(it) && self.worktree(it).is_ok();
        Some(WorkflowReport {
            agents: agents.count(),
            cost: self.state.task(id).subtree_spend.cost(),
            failures: flow.failures.clone(),
            unmerged: children.iter().copied().filter(has_work).collect(),
            kept_steps: flow.kept,
        })
    }

    fn flow(&self, id: AgentId) -> &Flow {
        self.state.flow(id).expect("the agent is a workflow")
    }
}
