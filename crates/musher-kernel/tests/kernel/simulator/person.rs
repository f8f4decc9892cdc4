//! A person who gives every command, at any moment.

use musher_kernel::{Configuration, Refusal, Submitted};
use musher_protocol::{AgentId, Choice, Merging, Mode, RequestId, Terms, ToolOutput};

use super::{invariants::Promise, script, world::World};

const COMMANDS: [(&str, u32); 11] = [
    ("steer", 12),
    ("respond", 1),
    ("prompt", 3),
    ("stop", 2),
    ("halt", 3),
    ("pause", 1),
    ("person's resume", 3),
    ("person's merge", 2),
    ("person's workflow", 1),
    ("configure", 1),
    ("suspend", 1),
];

impl World<'_> {
    pub(super) fn command(&mut self) {
        let command = self.dice.kind(&COMMANDS);
        let target = self.target(matches!(command, "steer" | "stop" | "halt"));
        self.trace(format_args!("the person: {command}, perhaps for {target}"));
        // A refusal is a fair answer to any of these. What is accepted must then come true.
        _ = match command {
            "steer" => self.steer(target),
            "respond" => self.respond(),
            "prompt" => self.prompt(),
            "stop" => self.kernel.interrupt(target).map(|_| self.promise(Promise::Stopped(target))),
            "halt" => self.kernel.halt(target).map(drop),
            "pause" => self.kernel.pause(self.dice.rng.bool()),
            "person's resume" => self.kernel.resume(target, self.dice.text()),
            "person's merge" => self.merge(target),
            "person's workflow" => {
                let workflow = Some(script::workflow(&mut self.dice, None).into());
                self.kernel.prompt_with(self.dice.text().into(), false, workflow, vec![]).map(drop)
            }
            "configure" => {
                let change = self.configuration();
                self.kernel.configure(change)
            }
            _ => {
                self.suspend();
                Ok(())
            }
        };
    }

    pub(super) fn prompt(&mut self) -> Result<(), Refusal> {
        let text = self.dice.text();
        match self.kernel.prompt(text.clone().into(), self.dice.one_in(3))? {
            Submitted::Streaming => self.promise(Promise::Prompted(text)),
            Submitted::Steered | Submitted::Queued => {
                self.promise(Promise::Accepted { agent: AgentId::ROOT, id: None, text });
            }
        }
        Ok(())
    }

    pub(super) fn configuration(&mut self) -> Configuration {
        let dice = &mut self.dice;
        let terms = Terms {
            verify: dice.one_in(3).then(|| "make".into()),
            timeout_s: dice.one_in(6).then_some(100.0),
            max_cost_usd: dice.one_in(6).then_some(4.0),
            ..Terms::default()
        };
        Configuration {
            model: dice.one_in(4).then(|| "test/other".into()),
            mode: dice.one_in(2).then(|| dice.pick(&Mode::ALL)),
            terms: dice.one_in(2).then_some(terms),
        }
    }

    /// Ends the person's merge, if one is under way.
    pub(super) fn finish_merge(&mut self) {
        if let Some((child, merging)) = self.merging.take() {
            let output = ToolOutput { is_error: self.dice.one_in(3), ..ToolOutput::default() };
            self.kernel.end_merge(child, &merging, &output);
        }
    }

    /// Summarises the history as it is by now, or hands in the summary.
    pub(super) fn advance_compaction(&mut self) {
        match self.compacting.take() {
            Some((mark, None)) => {
                self.compacting = self.compaction(AgentId::ROOT).map(|it| (mark, Some(it)));
            }
            Some((mark, Some(compaction))) => {
                let is_taken = self.kernel.end_compaction(mark, compaction).is_ok();
                self.tally.note(if is_taken {
                    "person's compaction"
                } else {
                    "compaction refused"
                });
            }
            None => {}
        }
    }

    fn merge(&mut self, child: AgentId) -> Result<(), Refusal> {
        self.finish_merge();
        let merging = match self.dice.rng.u8(..4) {
            0 => Merging::Paths(vec!["a.rs".into()]),
            1 => Merging::Discard,
            _ => Merging::All,
        };
        self.kernel.begin_merge(child, &merging)?;
        self.merging = Some((child, merging));
        Ok(())
    }

    fn steer(&mut self, agent: AgentId) -> Result<(), Refusal> {
        let text = if self.dice.one_in(20) { " \n".into() } else { self.dice.text() };
        let id = self.dice.pick(&[None, None, Some("one"), Some("two")]).map(String::from);
        let is_repeatable = id.is_some();
        match self.kernel.steer(agent, text, self.dice.one_in(3), id) {
            Ok(it) => {
                self.promise(Promise::Accepted { agent, id: Some(it.steer_id), text: it.text })
            }
            // With an id, this may be the answer to an earlier steer.
            Err(Refusal::Ended(_) | Refusal::Idle | Refusal::UnknownAgent) if !is_repeatable => {
                self.promise(Promise::HasNoTask(agent));
            }
            Err(refusal) => return Err(refusal),
        }
        Ok(())
    }

    pub(super) fn respond(&mut self) -> Result<(), Refusal> {
        let open = self.dice.rng.choice(self.kernel.open_requests());
        let request = open.unwrap_or(RequestId::from_random(1));
        let choices = [Choice::Once, Choice::Once, Choice::Session, Choice::Always, Choice::Deny];
        let settled = self.kernel.approve(request, self.dice.pick(&choices))?;
        let is_answered = self.kernel.answer(request, "yes")?;
        assert_eq!(settled > 0 || is_answered, open.is_some(), "an open request takes its answer");
        Ok(())
    }

    /// Mostly an agent that the command suits, and sometimes any other, or none.
    fn target(&mut self, suits_live: bool) -> AgentId {
        let is_loose = self.dice.one_in(5);
        let known = self.ledger.ids_where(|agent| is_loose || agent.is_live() == suits_live);
        self.dice.rng.choice(known).unwrap_or(AgentId::from_random(1))
    }

    fn promise(&mut self, promise: Promise) {
        self.promises.push((self.kernel.overview().last_seq, promise));
    }
}
