//! Every steer and every result arrives once, or is named as missed.

use musher_protocol::{AgentId, AgentResult, Seq, Source, Steer, Timing};

use super::{Agent, Ledger, Phase, Tally};

/// Only a prompt that was queued after the record `since` stopped the root is kept for later.
pub(super) fn outlives_stop(seq: Seq, steer: &Steer, since: Seq) -> bool {
    steer.timing == Timing::AfterAnswer && seq > since
}

impl Agent {
    /// The steers that it must hear before its next request.
    pub(super) fn due_steers(&self) -> impl Iterator<Item = &Steer> {
        self.steers.values().filter(|steer| steer.timing != Timing::AfterAnswer)
    }

    pub(super) fn check_steers_accounted_for(&self, result: &AgentResult, since: Seq) {
        let may_stay = |(&seq, steer)| outlives_stop(seq, steer, since);
        assert!(self.steers.iter().all(may_stay), "each steer is delivered or missed");
        let missed = (!self.task.missed.is_empty()).then(|| self.task.missed.join("\n"));
        assert_eq!(result.missed_steer, missed, "missed steers are in the result");
        let line = result.summary.split_once("steer did not land").map(|(_, rest)| rest);
        let is_named = line.map(|line| missed.as_ref().is_some_and(|text| line.contains(text)));
        assert_eq!(is_named, missed.map(|_| true), "missed steers are in the summary");
    }

    pub(super) fn check_work_passed_on(&self, result: &AgentResult, tally: &mut Tally) {
        let is_counted = result.summary.contains("more sub-agents]");
        for child in self.unread.keys() {
            let is_named = result.summary.contains(&format!("[its sub-agent {child}"));
            assert!(is_named || is_counted, "a child's work is replied to or passed on");
            tally.note("unread work passed on");
        }
    }
}

impl Ledger {
    pub(super) fn accept_steer(&mut self, id: AgentId, steer: &Steer) {
        let seq = self.seq;
        let agent = self.agent_mut(id);
        assert!(agent.is_live(), "an agent with no task accepts no steer");
        assert!(!steer.text.trim().is_empty(), "a blank steer is rejected");
        let earlier = agent.steer_texts.insert(steer.id.clone(), steer.text.clone());
        assert!(earlier.is_none(), "a repeated steer id is accepted once");
        agent.steers.insert(seq, steer.clone());
    }

    pub(super) fn hear(
        &mut self,
        id: AgentId,
        source: Source,
        text: &str,
        mail: &[Seq],
        tally: &mut Tally,
    ) {
        self.wake_halted(id, source, tally);
        if source == Source::Task {
            self.begin_run(id);
        }
        let agent = self.agent_mut(id);
        let is_between_batches = agent.task.open_calls().next().is_none() || agent.flow.is_some();
        assert!(is_between_batches, "a message never splits a batch");
        agent.task.has_answered = false;
        text.clone_into(&mut agent.last_heard);
        match (source, mail) {
            (Source::Subagents, _) => self.take_reports(id, text, mail),
            (Source::Steer, _) | (Source::Task, [_]) => {
                let is_in_line =
                    |it: &Steer| (it.timing == Timing::AfterAnswer) == (source == Source::Task);
                let next = agent.steers.iter().find(|(_, it)| is_in_line(it)).map(|(&seq, _)| seq);
                assert_eq!(next.as_slice(), mail, "steers are delivered once and in order");
                agent.heard_steer = next.and_then(|seq| agent.steers.remove(&seq));
                let sent = agent.heard_steer.as_ref().map(|steer| &*steer.text);
                assert_eq!(sent, Some(text), "a steer is delivered word for word");
            }
            (Source::Notice, _) => {
                let mut notices = mail.iter().map(|seq| agent.notices.remove(seq));
                let is_whole = notices.all(|it| it.is_some_and(|it| text.contains(&it)));
                assert!(is_whole && agent.notices.is_empty(), "each notice is delivered once");
                tally.note("notice");
            }
            (Source::Reminder, _) => self.remind(id, tally),
            (Source::LoopWarning, _) => tally.note("loop warning"),
            (Source::Task | Source::Continuation | Source::Correction, _) => {}
        }
    }

    pub(super) fn receipt_steer(&mut self, id: AgentId, steer: &Steer, tally: &mut Tally) {
        let heard = self.agent_mut(id).heard_steer.take();
        assert_eq!(heard.as_ref(), Some(steer), "a receipt follows its delivery");
        tally.note("steer delivered");
    }

    pub(super) fn miss_steer(&mut self, id: AgentId, steer: &Steer, tally: &mut Tally) {
        let agent = self.agent_mut(id);
        let Phase::Ending(_, since) = agent.task.phase else {
            panic!("only an end misses a steer")
        };
        let oldest = agent.steers.extract_if(.., |&seq, it| !outlives_stop(seq, it, since)).next();
        let oldest = oldest.map(|(_, oldest)| oldest);
        assert_eq!(oldest.as_ref(), Some(steer), "a steer is missed once, and only if undelivered");
        agent.task.missed.push(steer.text.clone());
        tally.note("steer missed");
    }

    /// `text` joined the agent's history, and is said to report the mail posted by these records.
    pub(super) fn take_reports(&mut self, id: AgentId, text: &str, mail: &[Seq]) {
        let message = self.seq;
        let agent = self.agent_mut(id);
        for seq in mail {
            agent.unseen.extend(agent.results.get(seq).map(|&sender| (*seq, (sender, message))));
            let sender = agent.results.remove(seq).or_else(|| Some(agent.questions.remove(seq)?.0));
            let sender = sender.expect("each result and question reaches its parent once");
            assert!(text.contains(&sender.to_string()), "collected mail is in the text");
        }
    }
}
