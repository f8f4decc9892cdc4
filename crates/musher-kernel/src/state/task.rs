//! One task of one agent, from its assignment to its result.

use std::{collections::BTreeMap, sync::Arc};

use musher_protocol::{
    AgentId, AgentResult, Allowance, Check, CommandRun, Denial, Finish, Millis, Reply, Seq, Source,
    Spend, Status, Terms, ToolOutput, Verification, limits::MAX_LISTED_EFFECTS, text::shorten,
};
use serde_json::Value;

use super::{Answers, Batch, clock::Clock, loops::LoopDetector, notes::Notes};

/// Bytes of one command that a result keeps. The journal has the rest.
const MAX_LISTED_COMMAND_BYTES: usize = 2000;

#[derive(Debug, Default)]
pub(crate) struct Task {
    pub(crate) phase: Phase,
    pub(crate) turn: Turn,
    pub(crate) index: usize,
    pub(crate) goal: String,
    pub(crate) terms: Terms,
    pub(crate) assigned_at: Millis,
    pub(crate) clock: Clock,
    pub(crate) is_fork: bool,
    /// The worktree from its last task has yet to be brought up to date.
    pub(crate) has_stale_worktree: bool,
    /// The ended agent in whose worktree it works.
    pub(crate) worktree_of: Option<AgentId>,

    /// When the person ended its turn, until it hears something.
    pub(crate) halted_at: Option<Millis>,
    /// The place on a machine that it waits for.
    pub(crate) queueing: Option<String>,
    pub(crate) turns: u32,
    /// The record that holds its latest reply.
    pub(crate) reply: Seq,
    pub(crate) spend: Spend,
    /// Its own spend and its descendants'.
    pub(crate) subtree_spend: Spend,
    /// What its latest reply used. The next will use about as much.
    pub(crate) reply_spend: Spend,
    /// The notices that it is to follow until it ends.
    pub(crate) instructions: Vec<String>,
    /// What it was told of each allowance that is running out.
    pub(crate) warnings: BTreeMap<Allowance, String>,
    /// Truncated, broken or empty replies in a row.
    pub(crate) stumbles: u32,
    /// Requests that did not fit the context window since the last reply or change of model.
    pub(crate) overflows: u32,
    pub(crate) must_compact: bool,
    /// The models that have stood in for the agent's own, in order.
    pub(crate) fallbacks: Vec<String>,
    pub(crate) outage: Option<Outage>,
    /// Why the model of [`Outage::hope_at`] failed.
    pub(crate) hope_cause: String,
    /// The person has changed its model since the latest request.
    pub(crate) has_new_model: bool,
    pub(crate) loops: LoopDetector,
    pub(crate) output_failures: u32,
    pub(crate) verify_failures: u32,
    /// How often hooks have sent it back.
    pub(crate) stop_blocks: u32,
    /// The latest reply after which they let it stop.
    pub(crate) cleared_reply: Seq,
    /// It has been told of the open items on its checklist.
    pub(crate) is_reminded: bool,
    /// For checking the latest reply.
    pub(crate) verify_answers: Answers,
    /// For starting its program.
    pub(crate) launch_answers: Answers,
    /// It has made calls since it last heard something, and has not answered.
    pub(crate) is_mid_prompt: bool,
    /// The session was reopened in the middle of this task, and it has not replied since.
    pub(crate) was_cut_off: bool,

    pub(crate) notes: Notes,
    pub(crate) tool_count: u64,
    /// The record that started its latest call that may have led to a change.
    pub(crate) acted_at: Seq,
    pub(crate) last_tool: Option<String>,
    pub(crate) files_written: Vec<String>,
    pub(crate) commands: Vec<CommandRun>,
    pub(crate) verification: Option<Verification>,
    pub(crate) denied: Vec<Denial>,
}

#[derive(Debug, Default)]
pub(crate) enum Phase {
    /// The root, before the first prompt.
    #[default]
    Unprompted,
    Queued,
    Working,
    Ending {
        status: Status,
        error: Option<String>,
        since: Seq,
    },
    /// `mail` is the record that posted the result to the parent.
    Ended {
        result: Arc<AgentResult>,
        mail: Seq,
    },
}

/// A wait for a provider that has stopped answering.
#[derive(Debug, Default, Clone, Copy)]
pub(crate) struct Outage {
    pub(crate) since: Millis,
    /// When its last round ended, once its retries are spent.
    pub(crate) stalled_at: Option<Millis>,
    /// Rounds in a row during which other agents were answered.
    pub(crate) lone_rounds: u32,
    /// The earliest time at which a model that it has left in this round may answer again.
    pub(crate) hope_at: Option<Millis>,
}

/// Where the conversation stands.
#[derive(Debug)]
pub(crate) enum Turn {
    /// The model owes a reply.
    Owed { failed_attempts: u32, not_before: Millis },
    /// The latest reply made calls, and some have no result yet.
    Calls(Batch),
    /// The model has had its say. These are the checks that the answer has passed.
    Answered { output: Option<Value>, is_verified: bool },
}

impl Turn {
    pub(super) const OWED: Self = Self::Owed { failed_attempts: 0, not_before: 0 };
}

impl Default for Turn {
    /// Until it hears something, an agent has nothing to reply to.
    fn default() -> Self {
        Self::Answered { output: None, is_verified: false }
    }
}

impl Task {
    pub(crate) fn is_live(&self) -> bool {
        matches!(self.phase, Phase::Queued | Phase::Working | Phase::Ending { .. })
    }

    pub(crate) fn is_working(&self) -> bool {
        matches!(self.phase, Phase::Working)
    }

    /// It is working, and its turn has not been ended.
    pub(crate) fn goes_on(&self) -> bool {
        self.is_working() && self.halted_at.is_none()
    }

    pub(crate) fn is_stalled(&self) -> bool {
        self.outage.is_some_and(|outage| outage.stalled_at.is_some())
    }

    pub(crate) fn is_ending(&self) -> bool {
        matches!(self.phase, Phase::Ending { .. })
    }

    pub(crate) fn has_answered(&self) -> bool {
        matches!(self.turn, Turn::Answered { .. })
    }

    pub(crate) fn batch(&self) -> Option<&Batch> {
        match &self.turn {
            Turn::Calls(batch) => Some(batch),
            Turn::Owed { .. } | Turn::Answered { .. } => None,
        }
    }

    pub(super) fn batch_mut(&mut self) -> Option<&mut Batch> {
        match &mut self.turn {
            Turn::Calls(batch) => Some(batch),
            Turn::Owed { .. } | Turn::Answered { .. } => None,
        }
    }

    pub(super) fn hear(&mut self, source: Source) {
        self.is_mid_prompt = false;
        if self.has_answered() {
            self.notes.reopen(source);
            self.turn = Turn::OWED;
        }
        match source {
            Source::Task | Source::Steer | Source::Subagents => self.loops.reset(),
            Source::LoopWarning => self.loops.is_warned = true,
            Source::Reminder => self.is_reminded = true,
            Source::Continuation | Source::Correction | Source::Notice => {}
        }
    }

    pub(super) fn overflow(&mut self) {
        (self.overflows, self.must_compact) = (self.overflows + 1, true);
    }

    pub(super) fn fall_back(&mut self, model: &str) {
        self.fallbacks.push(model.to_owned());
        self.stumbles = self.stumbles.min(1);
        self.change_model();
    }

    pub(super) fn leave_fallbacks(&mut self) {
        self.fallbacks.clear();
        self.change_model();
    }

    /// Forgets the failures of the model that it had until now.
    fn change_model(&mut self) {
        (self.overflows, self.must_compact) = (0, false);
        self.forget_retries();
    }

    pub(super) fn forget_retries(&mut self) {
        if matches!(self.turn, Turn::Owed { .. }) {
            self.turn = Turn::OWED;
        }
    }

    pub(super) fn take_reply(&mut self, seq: Seq, reply: &Reply) {
        let is_stopped = reply.finish == Finish::Stopped;
        self.turns += u32::from(!is_stopped);
        (self.reply, self.overflows) = (seq, 0);
        self.reply_spend = Spend::reply(reply.tokens, reply.cost);
        self.verify_answers = Answers::default();
        let text = reply.message.text();
        // Silence lets earlier text stand as the answer, unless that text was cut off.
        let has_answer = !text.trim().is_empty() || (self.stumbles == 0 && !self.notes.is_empty());
        self.notes.add(&text, matches!(reply.finish, Finish::Truncated | Finish::Broken));
        if reply.finish == Finish::Refused && !text.trim().is_empty() {
            self.notes.reopen(Source::Continuation);
        }
        self.turn = match Batch::of(&reply.message) {
            Some(batch) => Turn::Calls(batch),
            None if reply.finish == Finish::Complete && has_answer => Turn::default(),
            None => Turn::OWED,
        };
        (self.is_mid_prompt, self.was_cut_off) = (self.batch().is_some(), false);
        self.stumbles = match self.turn {
            // However often the person cuts in, the model is not at fault.
            Turn::Owed { .. } if is_stopped => 1,
            Turn::Owed { .. } => self.stumbles + 1,
            Turn::Calls(_) | Turn::Answered { .. } => 0,
        };
    }

    pub(super) fn finish_call(&mut self, index: usize, output: &ToolOutput) -> Option<()> {
        if let Some(fingerprint) = self.batch_mut()?.finish(index, output)? {
            self.loops.observe(fingerprint);
            self.turn = Turn::OWED;
        }
        for path in &output.files_written {
            if self.files_written.len() < MAX_LISTED_EFFECTS && !self.files_written.contains(path) {
                self.files_written.push(path.clone());
            }
        }
        if let Some(run) = output.command.as_ref() {
            if self.commands.len() == MAX_LISTED_EFFECTS {
                self.commands.remove(0);
            }
            let command = shorten(&run.command, MAX_LISTED_COMMAND_BYTES).into_owned();
            self.commands.push(CommandRun { command, exit_code: run.exit_code });
        }
        Some(())
    }

    pub(super) fn take_check(&mut self, check: &Check) -> Option<()> {
        let Turn::Answered { output, is_verified } = &mut self.turn else { return None };
        match check {
            Check::Output(Ok(value)) => *output = Some(value.clone()),
            Check::Output(Err(_)) => self.output_failures += 1,
            Check::Hooks { passed: true } => self.cleared_reply = self.reply,
            Check::Hooks { passed: false } => self.stop_blocks += 1,
            Check::Verify(run) => {
                *is_verified = run.passed;
                self.verify_failures += u32::from(!run.passed);
                self.verification = Some(run.clone());
            }
        }
        Some(())
    }
}

/// What an agent has learned of its models since its last reply. A resume starts afresh.
#[derive(Debug, Default)]
pub(crate) struct Setbacks {
    /// The fallbacks that have failed for good, which later rounds leave out.
    pub(crate) broken: Vec<String>,
    /// The first account problem of this round.
    pub(crate) account: Option<String>,
}
