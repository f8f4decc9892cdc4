//! Takes in the outcomes of operations.

use musher_protocol::{
    AgentId, Block, Cost, Denial, Extra, Finish, Message, ModelError, Purpose, Record, Reply, Role,
    Source, Status, Tokens, ToolOutcome, ToolOutput, limits::MAX_CONTINUATIONS, text::headline,
};

use crate::{
    Effect, Kernel, OpId, Outcome,
    halting::HALTED,
    kernel::{Duty, Op, Power},
    state::Turn,
    steering::URGENT_STEER,
};

/// Characters of a refusal that its cause repeats.
const MAX_REFUSAL_CHARS: usize = 300;

impl Kernel {
    /// Reports how an operation ended. One that the kernel no longer awaits is ignored.
    pub fn settle(&mut self, op_id: OpId, outcome: Outcome) {
        let Some(op) = self.ops.remove(&op_id) else { return };
        let id = op_id.agent;
        self.queueing.remove(&op_id);
        self.wake(id);
        let outcome = match outcome {
            Outcome::Lightened(outputs, outcome) => {
                self.record(id, Record::OutputsCleared(outputs));
                *outcome
            }
            outcome => outcome,
        };
        match (op.duty, outcome) {
            (Duty::Request, Outcome::Replied(reply)) => self.take_reply(id, reply, Vec::new()),
            (Duty::Request, Outcome::Faltered(reply, fallbacks)) => {
                self.take_reply(id, reply, fallbacks)
            }
            (Duty::Request, Outcome::Compacted(summary)) => self.take_compaction(id, summary),
            (Duty::Request, Outcome::Dropped(partial)) if op.is_cancelled => {
                self.keep_partial_reply(id, partial);
            }
            (Duty::Request, Outcome::Connected(session)) => {
                self.record(id, Record::Connected(session));
            }
            (Duty::Call(index), outcome) => self.take_call_outcome(id, index, op, outcome),
            (Duty::Hook(index), outcome) => self.take_verdict(id, index, op, outcome),
            (Duty::Merge { index, child, removes_worktree }, outcome) => {
                let is_done =
                    matches!(&outcome, Outcome::Tool(ToolOutcome::Done(done)) if !done.is_error);
                self.release_worktree(child, is_done && removes_worktree);
                self.take_call_outcome(id, index, op, outcome);
            }
            (Duty::Isolate, Outcome::Isolated(Ok(isolation))) => self.take_isolation(id, isolation),
            (Duty::CleanUp, Outcome::CleanedUp(cleaned)) => self.take_cleanup(id, cleaned),
            (Duty::CleanUp, other) => self.take_cleanup(id, Err(crash_cause(other))),

            // Its command may be waiting midway.
            (Duty::Verify { serial }, _) if op.is_cancelled => {
                self.effect(Effect::EndCommand(id, serial));
            }

            // What follows changes nothing outside, and is done again if it is still wanted.
            _ if op.is_cancelled => {}
            (Duty::Request, Outcome::Failed { error, fallbacks, partial }) => {
                self.take_failure(id, error, fallbacks);
                // The person has seen the root's, and must not get it as an answer.
                if !id.is_root() {
                    self.keep_partial_reply(id, partial);
                }
            }
            (Duty::Request, Outcome::Tool(ToolOutcome::NeedsApproval(approval))) => {
                self.request_approval(id, Purpose::Launch, approval);
            }
            (Duty::Script, Outcome::Strode(stride)) => self.take_stride(id, stride),
            (Duty::StopHooks, Outcome::Cleared(verdict)) => self.take_stop_verdict(id, verdict),
            (Duty::CheckOutput, Outcome::Output(checked)) => self.take_output_check(id, checked),
            (Duty::Verify { .. }, Outcome::Tool(ToolOutcome::Done(output))) => {
                self.take_verification(id, output);
            }
            (Duty::Verify { .. }, Outcome::Tool(ToolOutcome::NeedsApproval(approval))) => {
                self.request_approval(id, Purpose::Verify, approval);
            }
            (Duty::Isolate, Outcome::Isolated(Err(error))) => self.take_isolation_error(id, error),
            (_, other) => self.fail(id, crash_cause(other)),
        }
    }

    /// Counts what an agent's operation used beyond what its outcome tells. It comes before that.
    pub fn charge(&mut self, id: AgentId, extra: Extra) {
        if self.power != Power::Off && self.state.agents.contains_key(&id) {
            self.record(id, Record::Spent(extra));
        }
    }

    fn take_reply(&mut self, id: AgentId, mut reply: Reply, fallbacks: Vec<String>) {
        let (finish, reason) = (reply.finish, reason_of(&reply));
        let made_calls = reply.message.calls().next().is_some();
        if finish != Finish::Complete {
            reply.message.blocks.retain(|block| !matches!(block, Block::Call(_)));
        }
        self.note_answering(id);
        self.record(id, Record::Replied(reply));

        let task = self.state.task(id);
        let advice = match (&task.turn, finish) {
            _ if !task.is_working() => return,
            (Turn::Answered { .. }, _) if id.is_root() => {
                return self.announce_answer(Status::Completed);
            }
            _ if !task.goes_on() => return self.skip_pending_calls(id, HALTED),
            (Turn::Answered { .. } | Turn::Calls(_), _) => return,
            (_, Finish::Refused) => {
                return self.hand_over(
                    id,
                    format!("the model declined to answer{reason}"),
                    fallbacks,
                );
            }
            (_, Finish::Broken) if task.stumbles > MAX_CONTINUATIONS => {
                return self.hand_over(
                    id,
                    format!("the model's replies kept breaking{reason}"),
                    fallbacks,
                );
            }
            (_, Finish::Complete) if task.stumbles > MAX_CONTINUATIONS => {
                return self.fail(id, "the model kept sending empty replies");
            }
            _ if task.stumbles > MAX_CONTINUATIONS => {
                let error = "the model's replies kept hitting its output limit; raise its \
                             max_output_tokens";
                return self.fail(id, error);
            }
            (_, Finish::Broken) => &format!(
                "Your reply broke off{reason}. None of its tool calls were run. Go on exactly where \
                 it stopped, and make any call again with arguments that fit the tool's schema."
            ),
            (_, Finish::Stopped) => {
                "You stopped without an answer. Do without what was refused, and do not try to get \
                 round that. Go on, or say in your final answer what you needed."
            }
            (_, Finish::Complete) => "Your reply was empty. Go on, or give your final answer.",
            _ if made_calls => {
                "Your reply hit the output limit, so none of its tool calls were run. Make them \
                 again in smaller pieces."
            }
            _ => "Your reply hit the output limit. Go on exactly where it stopped.",
        };
        self.tell(id, Source::Continuation, format!("[musher] {advice}"), Vec::new());
    }

    /// The latest reply ends this model's part in the task. Another goes on, if there is one.
    fn hand_over(&mut self, id: AgentId, cause: String, fallbacks: Vec<String>) {
        self.take_failure(id, ModelError::fatal(cause), fallbacks);
        if self.state.task(id).is_working() {
            let advice = "[musher] The last reply was another model's, and did not get the task \
                          done. Go on with it.";
            self.tell(id, Source::Continuation, advice, Vec::new());
        }
    }

    /// An agent that is ending or halted keeps what it had written, and so does a program, which
    /// remembers it. Any other will be asked again.
    fn keep_partial_reply(&mut self, id: AgentId, partial: String) {
        if (self.state.task(id).goes_on() && !self.is_program(id)) || partial.trim().is_empty() {
            return;
        }
        let reply = Reply {
            message: Message { role: Role::Assistant, blocks: vec![Block::Text(partial)] },
            finish: Finish::Stopped,
            reason: String::new(),
            tokens: Tokens::default(),
            cost: Cost::UNKNOWN,
        };
        self.record(id, Record::Replied(reply));
    }

    /// A call goes on only if its hooks have said so.
    fn take_verdict(&mut self, id: AgentId, index: usize, op: Op, outcome: Outcome) {
        let refusal = match outcome {
            _ if !self.state.task(id).goes_on() => format!("Not run: {}.", self.why_not_run(id)),
            // The hooks are asked again when the session is reopened.
            _ if self.power != Power::On => return,
            _ if op.is_cancelled => format!("Not run: {URGENT_STEER}."),
            Outcome::Cleared(Ok(())) => return self.carry_out(id, index),
            Outcome::Tool(ToolOutcome::NeedsApproval(approval)) => {
                return self.request_approval(id, Purpose::Call(index), approval);
            }
            Outcome::Cleared(Err(why)) => {
                let denial = Denial::new(&self.call(id, index).call.name, &why);
                return self.deny_call(id, index, why, denial);
            }
            other => format!("Not run: its hooks gave no verdict ({}).", crash_cause(other)),
        };
        self.refuse_call(id, index, refusal);
    }

    fn why_not_run(&self, id: AgentId) -> &'static str {
        if self.state.task(id).is_working() { HALTED } else { "the agent was stopped" }
    }

    fn take_call_outcome(&mut self, id: AgentId, index: usize, op: Op, outcome: Outcome) {
        let is_done = matches!(op.duty, Duty::Merge { .. })
            && matches!(&outcome, Outcome::Tool(ToolOutcome::Done(it)) if !it.is_error);
        let is_repeatable = !is_done && self.is_repeatable(id, self.call(id, index));
        let goes_on = self.state.task(id).goes_on();
        match outcome {
            // The session is being suspended, and the call runs again when it is reopened.
            _ if op.is_cancelled && goes_on && is_repeatable => {}
            // It was stopped on its way back to a command that is still running.
            Outcome::Tool(ToolOutcome::Done(ToolOutput {
                command: None, is_error: true, ..
            })) if op.is_cancelled && self.call(id, index).answers.has_begun => {
                self.cut_off_call(id, index, "it was stopped");
            }
            Outcome::Tool(ToolOutcome::Done(output)) => {
                let is_error = output.is_error;
                self.finish_call(id, index, output, Vec::new());
                if op.is_cancelled && is_error && goes_on {
                    self.skip_pending_calls(id, "an earlier call was cut off");
                }
            }
            Outcome::Tool(ToolOutcome::NeedsApproval(approval))
                if approval.is_midway && !goes_on =>
            {
                self.cut_off_midway(id, Purpose::Call(index), approval, self.why_not_run(id));
            }
            Outcome::Tool(ToolOutcome::NeedsApproval(_))
            | Outcome::Resolved(_)
            | Outcome::Loaded(_)
                if !goes_on =>
            {
                self.drop_call(id, index, self.why_not_run(id));
            }
            Outcome::Tool(ToolOutcome::NeedsApproval(approval)) => {
                self.request_approval(id, Purpose::Call(index), approval);
            }
            Outcome::Resolved(setups) => self.assign_tasks(id, index, setups),
            Outcome::Loaded(workflow) => self.take_workflow(id, index, workflow),
            other => self.cut_off_call(id, index, &crash_cause(other)),
        }
    }
}

/// What the server said of a reply and, of a refusal, what the model said: in brackets, or nothing.
fn reason_of(reply: &Reply) -> String {
    let said = if reply.finish == Finish::Refused { reply.message.text() } else { String::new() };
    let mut parts = vec![reply.reason.clone(), headline(&said, MAX_REFUSAL_CHARS)];
    parts.retain(|part| !part.is_empty());
    if parts.is_empty() { String::new() } else { format!(" ({})", parts.join("; ")) }
}

fn crash_cause(outcome: Outcome) -> String {
    match outcome {
        Outcome::Crashed(cause) => cause,
        _ => "an operation ended with the outcome of another kind (a bug in Musher)".into(),
    }
}
