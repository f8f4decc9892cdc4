//! Tasks begin in order, end after their children, and get the status that they earned.

use std::mem;

use musher_protocol::{AgentId, AgentResult, Assignment, Check, Finish, Reply, Status, seconds};

use super::{Agent, Flight, Ledger, Phase, Tally, Task, calls::Call};
use crate::fixtures::ceiling_of;

impl Ledger {
    pub(super) fn start_root(&mut self) {
        let task = self.task(AgentId::ROOT);
        let is_free = task.phase == Phase::Idle || task.phase == Phase::Working;
        assert!(is_free && task.open_calls().next().is_none(), "a prompt cuts nothing short");
        (self.assignments, self.confirmed_usd, self.is_spending_refused) = (0, 0.0, false);
        self.workflow_assignments = 0;
        let terms = self.root_terms.clone();
        let Task { is_queueing, verify_approvals, .. } = mem::take(self.task_mut(AgentId::ROOT));
        self.superseded_approvals.extend(verify_approvals);
        *self.task_mut(AgentId::ROOT) = Task {
            phase: Phase::Working,
            terms,
            has_started: true,
            is_queueing,
            ..Task::default()
        };
    }

    pub(super) fn assign(&mut self, id: AgentId, given: &Assignment, tally: &mut Tally) {
        let parent = given.parent;
        let is_open = matches!(self.task(parent).phase, Phase::Queued | Phase::Working);
        assert!(is_open, "a child has a parent to report to");
        if let Some(known) = self.agents.get(&id) {
            assert!(!known.is_live(), "an agent has one task at a time");
            assert_eq!(known.parent, Some(parent), "an agent keeps its parent");
            tally.note("resume");
        } else {
            self.check_room(parent, given);
            let mut agent = Agent { parent: Some(parent), ..Agent::default() };
            agent.ceiling = ceiling_of(&given.spec.name).min(self.mode_of(parent, self.mode));
            agent.is_isolated = given.isolated;
            agent.program = given.spec.backend.program().map(|_| Default::default());
            agent.flow = given.is_workflow.then(Default::default);
            if let Some((origin, at)) = given.fork() {
                agent.transcript = self.agents[&origin].transcript.fork(at);
                tally.note(if origin == parent { "fork" } else { "workflow's fork" });
            }
            if given.is_workflow && self.is_workflow(parent) {
                tally.note("nested workflow");
            }
            if !parent.is_root() {
                tally.note("grandchild");
            }
            self.agents.insert(id, agent);
        }
        self.set_model(id, &given.spec.backend);
        match self.is_in_workflow(parent) {
            _ if given.is_workflow => {}
            true => self.workflow_assignments += 1,
            false => self.assignments += 1,
        }
        let (assigned, terms) = (self.seq, given.terms.clone());
        self.check_guests(id, given.worktree_of, tally);
        let worktree_of = given.worktree_of;
        *self.task_mut(id) =
            Task { phase: Phase::Queued, assigned, terms, worktree_of, ..Task::default() };
    }

    pub(super) fn start_child(&mut self, id: AgentId) {
        let parent = self.agents[&id].parent.expect("a child has a parent");
        assert!(self.has_free_place(parent), "max_concurrent_children and a pause hold");
        let queued = self.live_children(parent).filter(|task| task.phase == Phase::Queued);
        let oldest = queued.map(|task| task.assigned).min();
        assert_eq!(oldest, Some(self.task(id).assigned), "children start in order");
        let task = self.task_mut(id);
        (task.phase, task.has_started) = (Phase::Working, true);
    }

    pub(super) fn take_reply(&mut self, id: AgentId, reply: &Reply) {
        self.charge(id, reply.tokens, reply.cost.usd);
        if reply.finish == Finish::Complete {
            self.agent_mut(id).unread.retain(|_, is_shown| !*is_shown);
        }
        let task = self.task_mut(id);
        task.turns += u32::from(reply.finish != Finish::Stopped);
        task.overflows = 0;
        assert!(task.open_calls().next().is_none(), "each call has one result");
        task.calls = reply.message.calls().map(Call::new).collect();
        let is_whole = reply.finish == Finish::Complete;
        assert!(is_whole || task.calls.is_empty(), "the calls of a cut-off reply are never run");
        let has_text = !reply.message.text().trim().is_empty();
        task.has_text |= has_text;
        task.is_cut_off = !is_whole || (task.is_cut_off && !has_text && task.calls.is_empty());
        task.has_answered = task.calls.is_empty() && task.has_text && !task.is_cut_off;
        (task.has_valid_output, task.is_verified, task.retry_at) = (false, false, 0);
        task.verify_approvals.clear();
        task.halted_at.take_if(|_| task.has_answered);
    }

    pub(super) fn take_check(&mut self, id: AgentId, check: &Check, tally: &mut Tally) {
        let task = self.task_mut(id);
        assert!(task.has_answered, "a check is on the final answer");
        match check {
            Check::Output(checked) => {
                task.has_valid_output = checked.is_ok();
                tally.note("output checked");
            }
            Check::Hooks { passed } => {
                tally.note(if *passed { "stop hooks passed" } else { "sent back by a hook" });
            }
            Check::Verify(run) => {
                task.is_verified = run.exit_code == Some(0);
                tally.note(if task.is_verified { "verify passed" } else { "verify failed" });
            }
        }
    }

    pub(super) fn begin_ending(&mut self, id: AgentId, status: Status) {
        let (agent, task) = (&self.agents[&id], self.task(id));
        match (task.phase, status) {
            (Phase::Idle, _) => panic!("only a task can end"),
            (Phase::Ending(first, _), _) => assert_eq!(status, first, "the first cause stands"),
            (_, Status::Completed) => {
                let has_news = !agent.results.is_empty();
                assert!(task.has_answered, "an agent that was cut off is never completed");
                assert!(!has_news, "an agent completes only after hearing its children");
                assert!(
                    self.live_children(id).next().is_none(),
                    "no agent ends before its children"
                );
                let is_checked = (task.is_verified || task.terms.verify.is_none())
                    && (task.has_valid_output || task.terms.output_schema.is_none());
                assert!(
                    is_checked || agent.flow.is_some(),
                    "a completed answer has passed its checks"
                );
                let is_due_reminder = !id.is_root() && agent.has_open_todos() && !task.is_reminded;
                assert!(
                    !is_due_reminder || self.is_out_of_budget(id),
                    "open items draw a reminder"
                );
                let may_miss = agent.due_steers().next().is_none() || self.is_out_of_budget(id);
                assert!(
                    may_miss || agent.flow.is_some(),
                    "a steer during the final answer earns another turn"
                );
            }
            (_, Status::BudgetExhausted) => {
                assert!(self.is_out_of_budget(id), "only a spent budget ends an agent as such");
            }
            (_, Status::Timeout) => {
                assert!(self.is_out_of_time(id, self.at), "only spent time ends an agent as such");
            }
            _ => assert!(status.has_ended(), "a task ends with a final status"),
        }
        if status == Status::Failed {
            self.blame_command(id);
        }
        self.task_mut(id).phase = Phase::Ending(status, self.seq);
        self.task_mut(id).halted_at = None;
    }

    pub(super) fn end(
        &mut self,
        id: AgentId,
        result: &AgentResult,
        flights: &[Flight],
        tally: &mut Tally,
    ) {
        let (agent, task) = (&self.agents[&id], self.task(id));
        let Phase::Ending(status, since) = task.phase else { panic!("an agent winds down first") };
        let has_failed_cleanup = status == Status::Completed && result.status == Status::Failed;
        assert!(result.status == status || has_failed_cleanup, "the first cause stands");
        assert_eq!(result.error.is_none(), result.status == Status::Completed, "errors say why");
        assert!(self.live_children(id).next().is_none(), "no agent ends before its children");
        assert!(task.open_calls().next().is_none(), "each call has one result");
        assert!(self.requests.values().all(|it| it.agent != id), "requests end with their asker");
        let is_running = |flight: &Flight| flight.op.agent == id && flight.due().is_some();
        assert!(!flights.iter().any(is_running), "no agent ends before its operations");
        assert!(task.is_cleaned_up || id.is_root(), "a sub-agent's processes are cleaned up");
        assert_eq!(result.duration_seconds, seconds(task.worked_ms), "only working time counts");
        assert!(!task.has_text || !result.summary.is_empty(), "partial work is handed back");
        agent.check_steers_accounted_for(result, since);
        match (&agent.flow, result.status) {
            (None, _) => agent.check_work_passed_on(result, tally),
            (Some(_), Status::Completed) => tally.note("workflow completed"),
            (Some(_), Status::BudgetExhausted) => tally.note("workflow out of budget"),
            (Some(_), _) => {}
        }
        agent.check_loose_ends(result, tally);

        tally.note(match result.status {
            Status::Completed if result.missed_steer.is_some() => {
                "ended completed with a missed steer"
            }
            Status::Completed => "ended completed",
            Status::Interrupted => "ended interrupted",
            Status::Timeout => "ended timeout",
            Status::BudgetExhausted => "ended budget_exhausted",
            _ => "ended failed",
        });
        if let Some(parent) = agent.parent {
            let seq = self.seq;
            let parent = self.agent_mut(parent);
            parent.results.insert(seq, id);
            parent.unread.remove(&id);
            if !(result.summary.is_empty() && result.files_written.is_empty()) {
                parent.unread.insert(id, false);
            }
        }
        self.task_mut(id).phase = Phase::Idle;
    }
}
