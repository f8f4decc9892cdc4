//! Brings text back to the editor: from an agent's queue, or from the history.

use musher_protocol::{Receipt, api::SteerWithdraw, text::headline};
use musher_view::Tone;

use super::{App, Call, Choosing, Focus, exchange::Draft, saying::Timing};
use crate::view::{Entry, Picker};

/// As many as an agent's queue holds.
const MAX_KEPT_DRAFTS: usize = musher_protocol::limits::MAX_PENDING_STEERS;
const MAX_LABEL_CHARS: usize = 300;

impl App {
    /// Keeps text for a working agent as it was written, since the queue has it with its
    /// attachments filled in.
    pub(super) fn keep_sent(&mut self, draft: Draft, timing: Timing) {
        self.sent.push((draft, timing));
        self.sent.drain(..self.sent.len().saturating_sub(MAX_KEPT_DRAFTS));
    }

    /// Up in the editor's first line. Tells whether there was something queued or missed to take.
    pub(super) fn recall_unheard(&mut self) -> bool {
        if self.editor.field.before_cursor().contains('\n') || self.editor.is_recalling() {
            return false;
        }
        let agent = self.model.agent(self.viewed);
        if let Some(steer) = agent.queued_steers.iter().rfind(|it| !it.is_from_ancestor) {
            self.withdraw(steer.clone());
        } else if self.editor.is_empty() && !agent.missed_steers.is_empty() {
            self.editor.set(&agent.missed_steers.join("\n"));
        } else {
            return false;
        }
        true
    }

    fn withdraw(&mut self, steer: Receipt) {
        if self.withdrawing.is_none() {
            let subagent_id = steer.subagent_id.map(Into::into);
            let call = Call::new(SteerWithdraw { subagent_id, steer_id: steer.steer_id.clone() });
            self.withdrawing = Some(steer);
            self.call(call);
        }
    }

    pub(super) fn take_withdrawal(&mut self, steer: Receipt, is_withdrawn: bool) {
        if !is_withdrawn {
            return self.tell(Tone::Warning, "Too late: the agent has that message already.");
        }
        let sent = self.sent.iter().rposition(|(draft, _)| is_source_of(&draft.text, &steer));
        let stored = (Draft { text: steer.text, ..Draft::default() }, Timing::NextTurn);
        let (draft, timing) = sent.map_or(stored, |place| self.sent.remove(place));
        self.editor.restore(&draft.text);
        self.editor.attachments.extend(draft.attachments);
        self.timing = timing;
        self.tell(Tone::Quiet, "Taken out of the queue. Enter puts it back, and ctrl+c drops it.");
    }

    pub(super) fn search_history(&mut self) {
        let entry = |text: &String| {
            let start = &text[..text.floor_char_boundary(char::MAX_LEN_UTF8 * MAX_LABEL_CHARS)];
            let label = headline(&start.replace('\n', " ⏎ "), MAX_LABEL_CHARS);
            Entry { label, detail: String::new(), value: text.clone() }
        };
        let mut picker = Picker::new("Earlier prompts", "").searching_values();
        picker.fill(self.editor.history().map(entry).collect(), "");
        self.focus = Focus::Picker(Choosing::History, picker);
    }

    /// What the editor held stays in the history.
    pub(super) fn recall(&mut self, text: &str) {
        self.editor.set_aside();
        let mut queued = self.agent().queued_steers.iter();
        match queued.rfind(|it| !it.is_from_ancestor && is_source_of(text, it)) {
            Some(steer) => self.withdraw(steer.clone()),
            None => self.editor.set(text),
        }
    }
}

fn is_source_of(written: &str, steer: &Receipt) -> bool {
    let rest = steer.text.strip_prefix(written);
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with("\n\nAttached"))
}
