//! Answers to approvals and questions.
//!
//! No key that writes, edits or sends text answers an approval, and no key counts until the
//! request has been on the screen for a moment.

use musher_protocol::{
    AgentId, Choice, Details, Event, EventBody, RequestId,
    api::{ApprovalRespond, QuestionRespond, SubagentSteer},
};
use musher_view::{Need, Request, Tone};

use super::{App, Armed, Call, Focus, exchange::Draft};
use crate::{
    input::Key,
    view::{Card, Readiness},
};

pub(super) const TOO_EARLY: &str = "That came too soon to count. Look, then press it again.";

impl App {
    /// Ctrl-Y or Ctrl-N in the editor.
    pub(super) fn answer_from_editor(&mut self, choice: Choice, armed: Option<Armed>) {
        let Some(request) = self.card.request(&self.model).cloned() else {
            if choice == Choice::Once && self.proposal().is_some() {
                self.tell(Tone::Quiet, "ctrl+p opens the plan, where you can approve it.");
            }
            return;
        };
        match (&request.need, choice) {
            (Need::Answer, _) => self.tell(Tone::Quiet, "This is a question. Tab answers it."),
            (_, Choice::Deny) => self.answer_approval(&request, choice),
            // In a shell, it would bring back what was just cut.
            _ if armed == Some(Armed::Cut) => {
                self.tell(Tone::Warning, "ctrl+y does not paste. Press it again to allow this.");
            }
            // The end of a command may matter most.
            (Need::Approval { details: Some(Details::Text { .. }), .. }, _)
                if self.card.is_cut() =>
            {
                self.open_card(None);
                self.card.readiness = Readiness::Unseen;
            }
            _ => self.answer_approval(&request, choice),
        }
    }

    /// A Tab at the end of a word was meant to complete it, and what follows is no answer.
    pub(super) fn tab_to_card(&mut self) {
        if self.editor.field.before_cursor().chars().next_back().is_none_or(char::is_whitespace) {
            self.open_card(None);
        } else if !self.model.requests.is_empty() {
            self.tell(Tone::Quiet, "To answer, type a space and then tab.");
        }
    }

    /// Moves the focus to the agent's oldest request, or else to the one on the card.
    pub(super) fn open_card(&mut self, asker: Option<AgentId>) {
        let own = self.model.requests.iter().find(|request| Some(request.asker) == asker);
        if let Some(request) = own.or(self.card.request(&self.model)) {
            // Whoever turns to a request that is in view has seen it.
            if self.card.is_showing(request.id) {
                self.card.readiness = Readiness::Ready;
            }
            self.card.turn_to(request.id);
            self.focus = Focus::Request;
        }
    }

    pub(super) fn press_in_card(&mut self, key: Key) {
        let Some(request) = self.card.request(&self.model).cloned() else { return };
        match (key, &request.need) {
            (Key::Tab, _) if self.card.answer.text().is_empty() => self.turn_past(request.id),
            (Key::Ctrl('t'), _) => (self.tree.selected, self.focus) = (request.asker, Focus::Tree),
            (Key::Enter, Need::Answer) if !self.card.answer.text().trim().is_empty() => {
                self.answer_question(&request);
            }
            (Key::Ctrl('y'), Need::Approval { .. }) => {
                self.answer_approval(&request, self.card.allowance());
            }
            (Key::Ctrl('n'), Need::Approval { .. }) => self.answer_approval(&request, Choice::Deny),
            (Key::Enter, Need::Approval { .. }) => {
                self.tell(Tone::Quiet, "ctrl+y allows it, and ctrl+n denies it.");
            }
            (
                Key::Char(_) | Key::NewLine | Key::Backspace | Key::WordBackspace,
                Need::Approval { .. },
            ) => {
                self.focus = Focus::Editor;
                self.editor.press(key);
            }
            _ => self.card.press(key, &request.need),
        }
    }

    fn answer_approval(&mut self, request: &Request, choice: Choice) {
        if !(self.card.is_showing(request.id) && self.card.readiness.admits_answer()) {
            return self.tell(Tone::Warning, TOO_EARLY);
        }
        let has_reason =
            choice == Choice::Deny && !self.card.is_draft_older && !self.editor.is_empty();
        let reason = has_reason.then(|| self.editor.take());
        let draft = reason.clone().map(|text| Draft { text, ..Draft::default() });
        let call = Call::new(ApprovalRespond { request_id: request.id.into(), choice, reason });
        self.call(Call { draft, ..call });
        match self.focus {
            Focus::Request => self.turn_past(request.id),
            _ => self.card = Card::default(),
        }
    }

    /// A form's next field gets the keys, which would otherwise steer the agent.
    pub(super) fn go_on_with_form(&mut self, event: &Event) {
        let Some(asker) = self.form_of.filter(|&it| it == event.agent_id) else { return };
        match event.body {
            EventBody::QuestionRequest { .. }
                if matches!(self.focus, Focus::Editor) && self.editor.is_empty() =>
            {
                self.open_card(Some(asker));
            }
            EventBody::ToolComplete { .. } => self.form_of = None,
            _ => {}
        }
    }

    fn answer_question(&mut self, request: &Request) {
        self.form_of = request.is_from_server.then_some(request.asker);
        let text = self.card.answer.take();
        let draft = Draft { text: text.clone(), ..Draft::default() };
        let call = match request.asker.as_subagent().filter(|_| !request.is_for_person()) {
            None => Call::new(QuestionRespond { request_id: request.id.into(), text }),
            Some(child) => {
                let subagent_id = child.into();
                Call::new(SubagentSteer { subagent_id, text, now: None, steer_id: None })
            }
        };
        self.call(call.keeping(draft));
        self.turn_past(request.id);
    }

    /// Shows the request after this one, or else gives the keys back to the editor.
    fn turn_past(&mut self, id: RequestId) {
        match self.model.requests.iter().skip_while(|it| it.id != id).nth(1) {
            Some(later) => self.card.turn_to(later.id),
            None => (self.card, self.focus) = (Card::default(), Focus::Editor),
        }
    }
}
