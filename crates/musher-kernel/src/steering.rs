//! Steers: accepted only when stored, then delivered once or named as missed.

use musher_protocol::{
    AgentId, Content, Record, Seq, Source, Steer, Timing,
    limits::{MAX_PENDING_STEERS, MAX_STEER_BYTES},
};

use crate::{Kernel, Refusal, kernel::Duty};

/// Bytes in a steer id.
const MAX_STEER_ID_BYTES: usize = 256;
/// Rejected steer ids that are remembered.
const MAX_REMEMBERED_REJECTIONS: usize = 1024;

/// Why a call that an urgent steer has overtaken is not run.
pub(crate) const URGENT_STEER: &str = "an urgent message came first; read it, then decide";

/// The receipt for an accepted steer.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Steered {
    /// Names it in later events.
    pub steer_id: String,
    /// What the agent will hear. For a repeated id, the first text.
    pub text: String,
}

/// Who wrote a steer.
pub(crate) enum Author {
    /// With the id that they chose for it.
    Person(Option<String>),
    Ancestor,
}

fn timing_of(now: bool) -> Timing {
    if now { Timing::Now } else { Timing::NextTurn }
}

impl Kernel {
    /// Sends text to an agent that is still working. A repeated `steer_id` for the same agent
    /// gets its first answer again and is not delivered twice.
    pub fn steer(
        &mut self,
        id: AgentId,
        text: String,
        now: bool,
        steer_id: Option<String>,
    ) -> Result<Steered, Refusal> {
        let timing = timing_of(now);
        let Some(steer_id) = steer_id else {
            self.check_steer(id, &text)?;
            return self.post_steer(id, text.into(), timing, Author::Person(None));
        };
        if steer_id.len() > MAX_STEER_ID_BYTES {
            return Err(Refusal::TooLong { limit_bytes: MAX_STEER_ID_BYTES });
        }
        let key = (id, steer_id);
        if let Some(text) = self.state.steers.get(&key) {
            return Ok(Steered { text: text.clone(), steer_id: key.1 });
        }
        if let Some((_, refusal)) = self.rejected_steers.iter().find(|(known, _)| *known == key) {
            return Err(refusal.clone());
        }
        if let Err(refusal) = self.check_steer(id, &text) {
            if self.rejected_steers.len() == MAX_REMEMBERED_REJECTIONS {
                self.rejected_steers.pop_front();
            }
            self.rejected_steers.push_back((key, refusal.clone()));
            return Err(refusal);
        }
        self.post_steer(id, text.into(), timing, Author::Person(Some(key.1)))
    }

    /// The same, from one of the agent's ancestors.
    pub(crate) fn steer_descendant(
        &mut self,
        id: AgentId,
        text: String,
        now: bool,
    ) -> Result<Steered, Refusal> {
        self.check_steer(id, &text)?;
        self.post_steer(id, text.into(), timing_of(now), Author::Ancestor)
    }

    /// Takes back a steer or a queued prompt of the person's. Tells whether it could: an urgent
    /// steer has cut work short already.
    pub fn withdraw_steer(&mut self, id: AgentId, steer_id: &str) -> Result<bool, Refusal> {
        self.check_power()?;
        let agent = self.state.agents.get(&id).ok_or(Refusal::UnknownAgent)?;
        let steer = agent.inbox.steers.values().find(|steer| {
            steer.id == steer_id
                && steer.timing != Timing::Now
                && (steer.is_from_person || id.is_root())
        });
        Ok(steer.cloned().map(|steer| self.record(id, Record::SteerWithdrawn(steer))).is_some())
    }

    fn check_steer(&self, id: AgentId, text: &str) -> Result<(), Refusal> {
        Refusal::check_text(text, MAX_STEER_BYTES)?;
        match self.state.agents.get(&id) {
            None => Err(Refusal::UnknownAgent),
            Some(agent) if agent.task.is_live() => Ok(()),
            Some(_) if id.is_root() => Err(Refusal::Idle),
            Some(_) => Err(Refusal::Ended(self.status(id))),
        }
    }

    pub(crate) fn post_steer(
        &mut self,
        id: AgentId,
        Content { text, media }: Content,
        timing: Timing,
        author: Author,
    ) -> Result<Steered, Refusal> {
        self.check_power()?;
        // A workflow keeps its messages for the agents that it starts later.
        let kept = self.state.flow(id).map_or(0, |flow| flow.messages.len());
        if kept + self.state.agent(id).inbox.steers.len() >= MAX_PENDING_STEERS {
            return Err(Refusal::InboxFull);
        }
        let (is_from_person, steer_id) = match author {
            Author::Person(steer_id) => (true, steer_id),
            Author::Ancestor => (false, None),
        };
        let has_generated_id = steer_id.is_none();
        let steer_id = steer_id.unwrap_or_else(|| format!("st-{:016x}", self.rng.u64(..)));
        let steer = Steer {
            id: steer_id.clone(),
            text: text.clone(),
            media,
            timing,
            has_generated_id,
            is_from_person,
        };
        self.record(id, Record::SteerAccepted(steer));
        Ok(Steered { steer_id, text })
    }

    pub(crate) fn deliver_steers(&mut self, id: AgentId) {
        let inbox = &self.state.agent(id).inbox;
        let due: Vec<_> = inbox.due_steers().map(|(mail, steer)| (mail, steer.clone())).collect();
        for (mail, steer) in due {
            self.deliver_steer(id, Source::Steer, mail, steer);
        }
    }

    pub(crate) fn deliver_notices(&mut self, id: AgentId) {
        let notices = &self.state.agent(id).inbox.notices;
        if !notices.is_empty() {
            let lines = Vec::from_iter(notices.values().map(|text| format!("[musher] {text}")));
            self.tell(id, Source::Notice, lines.join("\n"), notices.keys().copied().collect());
        }
    }

    /// Gives the root the oldest prompt that was queued for it. Tells whether there was one.
    pub(crate) fn begin_queued_prompt(&mut self, id: AgentId) -> bool {
        let Some((mail, steer)) = self.state.agent(id).inbox.queued_prompt() else { return false };
        let steer = steer.clone();
        self.begin_prompt();
        self.deliver_steer(id, Source::Task, mail, steer);
        true
    }

    fn deliver_steer(&mut self, id: AgentId, source: Source, mail: Seq, steer: Steer) {
        let content = Content { text: steer.text.clone(), media: steer.media.clone() };
        self.tell(id, source, content, vec![mail]);
        self.record(id, Record::SteerDelivered(steer));
    }

    /// Clears everything that stands between the agent and its next request.
    pub(crate) fn make_way_for_steer(&mut self, id: AgentId) {
        // With no turn left, dropping the work in flight would gain the steer nothing.
        if self.budget_spent(id).is_some() {
            return;
        }
        self.cancel(id, |duty| {
            matches!(duty, Duty::Request | Duty::Verify { .. } | Duty::Hook(_) | Duty::StopHooks)
        });
        if self.is_program(id) {
            self.cancel(id, |duty| matches!(duty, Duty::Call(_)));
        }
        self.detach_calls(id);
        self.withdraw_action_approvals(id, URGENT_STEER);
        self.skip_pending_calls(id, URGENT_STEER);
    }
}
