//! What an agent has been sent and not yet dealt with.
//!
//! Each piece of mail is named by the `seq` of the record that posted it, and leaves only when a
//! later record names it. So nothing is lost or delivered twice, whenever the process dies. A result
//! comes back if a compaction replaces its message before the model has seen it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use musher_protocol::{AgentId, AgentResult, Compaction, RequestId, Seq, Steer, Timing};

/// Notices that one agent holds. The oldest goes first.
const MAX_NOTICES: usize = 200;

#[derive(Debug, Default)]
pub(crate) struct Inbox {
    pub(crate) steers: BTreeMap<Seq, Steer>,
    pub(crate) results: BTreeMap<Seq, Arc<AgentResult>>,
    /// These wait for the agent's next turn, and never cause one.
    pub(crate) notices: BTreeMap<Seq, String>,
    /// Unlike other mail, a question stays until it is closed.
    pub(crate) questions: BTreeMap<Seq, Question>,
    /// The messages with results that have joined the history since the model's latest reply.
    unseen: BTreeMap<Seq, Report>,
    /// While results that came back are being delivered: the bytes of them that one request holds.
    room_bytes: Option<usize>,
}

/// A message that holds results.
#[derive(Debug)]
struct Report {
    bytes: usize,
    results: Vec<(Seq, Arc<AgentResult>)>,
}

#[derive(Debug)]
pub(crate) struct Question {
    pub(crate) request: RequestId,
    pub(crate) asker: AgentId,
    /// It is in the parent's history.
    pub(crate) is_shown: bool,
    /// The parent has replied since.
    pub(crate) is_seen: bool,
}

impl Inbox {
    /// The steers to deliver before the next request, in order.
    pub(crate) fn due_steers(&self) -> impl Iterator<Item = (Seq, &Steer)> {
        self.steers_where(|timing| timing != Timing::AfterAnswer)
    }

    pub(crate) fn queued_prompt(&self) -> Option<(Seq, &Steer)> {
        self.steers_where(|timing| timing == Timing::AfterAnswer).next()
    }

    pub(crate) fn has_due_steer(&self) -> bool {
        self.due_steers().next().is_some()
    }

    pub(crate) fn has_urgent_steer(&self) -> bool {
        self.steers_where(|timing| timing == Timing::Now).next().is_some()
    }

    pub(crate) fn new_questions(&self) -> impl Iterator<Item = (Seq, &Question)> {
        self.questions.iter().filter(|(_, asked)| !asked.is_shown).map(|(&seq, asked)| (seq, asked))
    }

    /// Whether something here ends a wait for children early.
    pub(crate) fn wakes_waiter(&self) -> bool {
        self.has_due_steer() || self.new_questions().next().is_some()
    }

    /// Whether an agent that has answered should take another turn.
    pub(crate) fn has_news(&self) -> bool {
        self.wakes_waiter() || !self.results.is_empty()
    }

    /// The results in the messages before `kept_from` that the model has not seen.
    pub(crate) fn unseen_before(&self, kept_from: Seq) -> Vec<Seq> {
        let reports = self.unseen.range(..kept_from).map(|(_, report)| report);
        reports.flat_map(|report| &report.results).map(|(mail, _)| *mail).collect()
    }

    /// If results go in batches: the bytes of a whole batch, and those that are used already.
    pub(crate) fn batch_bytes(&self) -> Option<(usize, usize)> {
        Some((self.room_bytes?, self.unseen.values().map(|report| report.bytes).sum()))
    }

    /// The model has seen all that is in its history.
    pub(super) fn take_reply(&mut self) {
        self.questions.values_mut().for_each(|it| it.is_seen = it.is_shown);
        self.unseen.clear();
        self.room_bytes = self.room_bytes.filter(|_| !self.results.is_empty());
    }

    pub(super) fn take_compaction(&mut self, compaction: &Compaction) {
        let replaced = self.unseen.extract_if(..compaction.kept_from, |_, _| true);
        let returned = BTreeSet::from_iter(&compaction.unseen);
        let results = replaced.flat_map(|(_, report)| report.results);
        self.results.extend(results.filter(|(mail, _)| returned.contains(mail)));
        if self.room_bytes.is_some() || !returned.is_empty() {
            self.room_bytes = Some(compaction.room_bytes);
        }
    }

    /// Drops what came with or after the prompt that is undone.
    pub(super) fn undo(&mut self, prompt: Seq) {
        self.results.retain(|&mail, _| mail < prompt);
        self.notices.retain(|&mail, _| mail < prompt);
        self.unseen.retain(|&message, _| message < prompt);
    }

    pub(super) fn post_notice(&mut self, seq: Seq, text: &str) {
        self.notices.insert(seq, text.to_owned());
        if self.notices.len() > MAX_NOTICES {
            self.notices.pop_first();
        }
    }

    /// Takes mail that has reached the history as `text`, in the record `message`. Tells whether
    /// any was a question.
    pub(super) fn take(&mut self, message: Seq, text: &str, mail: &[Seq]) -> bool {
        let results = Vec::from_iter(mail.iter().filter_map(|seq| self.results.remove_entry(seq)));
        if !results.is_empty() {
            self.unseen.insert(message, Report { bytes: text.len(), results });
        }
        let mut has_question = false;
        for seq in mail {
            self.steers.remove(seq);
            self.notices.remove(seq);
            if let Some(question) = self.questions.get_mut(seq) {
                (question.is_shown, has_question) = (true, true);
            }
        }
        has_question
    }

    fn steers_where(&self, test: fn(Timing) -> bool) -> impl Iterator<Item = (Seq, &Steer)> {
        self.steers.iter().filter(move |(_, steer)| test(steer.timing)).map(|(&seq, it)| (seq, it))
    }
}
