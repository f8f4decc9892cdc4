//! How each operation ends: well, badly, or not at all.

use std::time::Duration;

use musher_kernel::{Ask, OpId, Origin, Outcome, Work};
use musher_protocol::{
    Action, AgentId, Compaction, Isolation, Millis, Retry, Role, ToolOutcome, ToolOutput,
    ToolRequest, Workflow, Worktree,
};
use serde_json::json;

use super::{dice::Dice, model::Model, world::World};
use crate::fixtures::{self, REFUSAL, approval, done, exited, midway};

/// An operation that the kernel has started.
pub(super) struct Flight {
    pub(super) op: OpId,
    pub(super) work: Work,
    pub(super) fate: Fate,
    pub(super) is_cancelled: bool,
    pub(super) is_detached: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fate {
    SettlesAt(Millis),
    /// It runs for ever, and ignores being cancelled.
    Hangs,
    /// The driver loses track of it.
    Vanishes,
}

impl Flight {
    pub(super) fn due(&self) -> Option<Millis> {
        match self.fate {
            Fate::SettlesAt(due) => Some(due),
            Fate::Hangs | Fate::Vanishes => None,
        }
    }

    /// Makes it settle by `latest`, if it is going to settle.
    pub(super) fn hurry(&mut self, latest: Millis) {
        self.fate = self.due().map_or(self.fate, |due| Fate::SettlesAt(due.min(latest)));
    }
}

impl World<'_> {
    /// Whether this fault strikes now. None does once the storm is over.
    pub(super) fn strikes(&mut self, fault: &str, percent: u32) -> bool {
        self.is_stormy && self.dice.happens(fault, percent)
    }

    pub(super) fn fate(&mut self) -> Fate {
        if self.strikes("lost operation", 1) {
            return self.dice.pick(&[Fate::Hangs, Fate::Vanishes]);
        }
        // Few distinct latencies, so that outcomes often fall on the same instant.
        Fate::SettlesAt(self.now + self.dice.pick(&[0, 10, 10, 500, 500, 1000, 5000, 60_000]))
    }

    pub(super) fn outcome(&mut self, flight: &Flight) -> Outcome {
        let agent = flight.op.agent;
        if self.strikes("panic", 2) {
            return Outcome::Crashed("the operation panicked".into());
        }
        // An operation may finish before it notices that it was cancelled.
        let is_cut_off = flight.is_cancelled && !self.dice.one_in(3);
        let fails = self.strikes("failure", 10) || is_cut_off;
        match &flight.work {
            Work::Request(_) | Work::Listen(_) if is_cut_off => Outcome::Dropped(self.dice.text()),
            Work::Request(_) if fails => fixtures::failed(retry(&mut self.dice)),
            Work::Request(ask) => self.request_outcome(agent, ask),
            Work::Listen(listen) => self.listen_outcome(agent, listen, fails),
            Work::Follow(rights) => self.follow_outcome(rights, fails),
            Work::BeforeCall(..) if fails => Outcome::Cleared(Err(REFUSAL.into())),
            Work::BeforeCall(_, call) => {
                self.ledger.set_cleared(agent, call, true);
                Outcome::Cleared(Ok(()))
            }
            Work::BeforeStop(_) if fails => Outcome::Cleared(Err("not yet".into())),
            Work::BeforeStop(_) => Outcome::Cleared(Ok(())),
            Work::Tool(_) if fails => done(ToolOutput::error("it failed or was cut off")),
            Work::Tool(request) => self.tool_outcome(request),
            Work::Resolve(_, wanted) => {
                Outcome::Resolved(wanted.iter().map(fixtures::resolve).collect())
            }
            Work::Load(Origin::Written(source), _) if !fails => {
                let (name, source) = ("script".into(), source.clone());
                Outcome::Loaded(Ok(Workflow { name, source, ..Workflow::default() }))
            }
            Work::Load(..) => Outcome::Loaded(Err("line 1: SyntaxError".into())),
            Work::Play(..) if is_cut_off => Outcome::Dropped(String::new()),
            Work::Play(cue, _) => self.play_outcome(agent, cue),
            Work::CheckOutput { .. } if self.dice.one_in(3) => Outcome::Output(Err("no".into())),
            Work::CheckOutput { .. } => Outcome::Output(Ok(json!({}))),
            Work::Isolate(..) if fails => Outcome::Isolated(Err("not a repository".into())),
            Work::Isolate(_, earlier) => Outcome::Isolated(Ok(Isolation {
                worktree: self.worktree(agent),
                briefing: earlier.as_ref().map(|_| self.dice.text()),
            })),
            Work::CleanUp(Some(_), _) if fails => {
                Outcome::CleanedUp(Err("the disk is full".into()))
            }
            Work::CleanUp(worktree, _) => {
                let committed = |it| Worktree { diffstat: "1 file changed".into(), ..it };
                Outcome::CleanedUp(Ok(worktree
                    .clone()
                    .filter(|_| !self.dice.one_in(4))
                    .map(committed)))
            }
        }
    }

    /// What an operation that the kernel no longer awaits might still report.
    pub(super) fn stale_outcome(&mut self) -> Outcome {
        match self.dice.rng.u8(..5) {
            0 => Outcome::Replied(fixtures::reply("too late", Vec::new())),
            1 => Outcome::CleanedUp(Ok(None)),
            2 => Outcome::Crashed("too late".into()),
            3 => Outcome::Compacted(fixtures::compaction(1)),
            _ => exited(0),
        }
    }

    /// Keeps any tail of the history that does not begin with results, or nothing.
    pub(super) fn compaction(&mut self, agent: AgentId) -> Option<Compaction> {
        let history = self.ledger.history(agent);
        let starts = history.iter().skip(1).filter(|(_, message)| message.role != Role::Tool);
        let cuts = Vec::from_iter(starts.map(|(seq, _)| *seq).chain([history.last()?.0 + 1]));
        Some(fixtures::compaction(self.dice.pick(&cuts)))
    }

    fn request_outcome(&mut self, agent: AgentId, ask: &Ask) -> Outcome {
        if self.strikes("overflow", if ask.overflows > 0 { 35 } else { 4 }) {
            return fixtures::failed(Retry::Compacted);
        }
        if (ask.must_compact || self.strikes("full window", 5))
            && let Some(compaction) = self.compaction(agent)
        {
            return Outcome::Compacted(compaction);
        }
        let mut author = Model { dice: &mut self.dice, ledger: &self.ledger, agent };
        Outcome::Replied(author.reply(&ask.model))
    }

    fn tool_outcome(&mut self, request: &ToolRequest) -> Outcome {
        let grants = self.dice.pick(&[&[][..], &["make"], &["make", "git"]]);
        let needed = approval(self.dice.pick(&["leave the sandbox", "use the network"]), grants);
        let rights = &request.rights;
        let has_begun = rights.approved.iter().chain(&rights.refused).any(|it| it.is_midway);
        if !has_begun && self.dice.happens("approval", 20) && !rights.covers(&needed) {
            self.ledger.forget_run(request.serial);
            return Outcome::Tool(ToolOutcome::NeedsApproval(needed));
        }
        let is_command = match &request.action {
            Action::Call { name, .. } => name == "bash",
            Action::Verify(_) | Action::Shell(_) => true,
            Action::Merge(..) => false,
        };
        let host = midway(self.dice.pick(&["one.test", "two.test"]));
        if is_command && self.dice.happens("new host", 30) && !rights.covers(&host) {
            self.ledger.hold_command(request.agent, request.serial);
            return Outcome::Tool(ToolOutcome::NeedsApproval(host));
        }
        if self.dice.happens("deny rule", 5) {
            return done(ToolOutput::denial("bash", &self.dice.text()));
        }
        match &request.action {
            Action::Call { name, .. } if name == "read" => done(ToolOutput::text("the file")),
            Action::Call { .. } | Action::Verify(_) | Action::Shell(_) => {
                exited(self.dice.pick(&[0, 0, 1]))
            }
            Action::Merge(_, _, landing) => {
                self.tally.note(if landing.is_repeat { "merge made again" } else { "merge" });
                done(ToolOutput {
                    files_written: vec!["a.rs".into()],
                    ..ToolOutput::text("merged")
                })
            }
        }
    }

    fn worktree(&self, agent: AgentId) -> Worktree {
        let path = format!("/worktrees/{agent}-{}", self.now).into();
        Worktree {
            path,
            branch: agent.to_string(),
            base: "base".into(),
            diffstat: String::new(),
            files: vec![],
        }
    }
}

fn retry(dice: &mut Dice) -> Retry {
    let after = |seconds| Retry::After(Duration::from_secs(seconds));
    let soon = Retry::Soon;
    let retries =
        [soon, soon, soon, after(3), after(3600), after(86_400), Retry::Never, Retry::Account];
    dice.pick(&retries)
}
