//! Plan, then do: asking for a plan, and approving it.

use musher_protocol::{
    AgentId,
    api::{PlanApprove, PlanBegin},
    text::fenced,
};
use musher_view::Tone;

use super::{
    App, Call, Effect, Focus,
    answering::TOO_EARLY,
    saying::{Timing, mentions},
};
use crate::input::Key;

impl App {
    pub(super) fn plan(&mut self, task: &str) {
        if task.is_empty() && self.proposal().is_some() {
            return self.review_plan();
        }
        if !self.model.root().model.is_empty() {
            self.call(Call::new(PlanBegin {}));
        }
        self.view(AgentId::ROOT);
        if task.is_empty() {
            self.tell(Tone::Quiet, "Say what to plan. Nothing changes until you approve the plan.");
        } else {
            self.say(AgentId::ROOT, task.into(), mentions(task), Timing::NextTurn);
        }
    }

    /// The plan that waits for the person, if one does.
    pub(super) fn proposal(&self) -> Option<&str> {
        self.model.planning.as_ref()?.proposal().filter(|_| !self.is_working())
    }

    pub(super) fn review_plan(&mut self) {
        let Some(planning) = &self.model.planning else {
            return self.tell(Tone::Quiet, "There is no plan. /plan TASK asks for one.");
        };
        match planning.proposal().filter(|_| !self.is_working()) {
            Some(proposal) => {
                self.plan.open(proposal, planning.mode_before);
                self.focus = Focus::Plan;
            }
            None => self.tell(Tone::Quiet, "The plan is not ready yet."),
        }
    }

    /// What the root must hear with a prompt, if the person has edited its plan.
    pub(super) fn plan_edit(&self) -> Option<String> {
        let edited = self.plan.edit_of(self.proposal()?)?;
        let lead = "I have edited your plan, and not approved it yet. It now reads:";
        Some(format!("\n\n{lead}\n{}", fenced("markdown", edited)))
    }

    pub(super) fn press_in_plan(&mut self, key: Key) {
        match (key, self.plan.is_editing) {
            (Key::Ctrl('g'), _) => self.effects.push(Effect::Edit(self.plan.text().into())),
            (Key::Esc | Key::Ctrl('c'), true) => self.plan.stop_editing(),
            (Key::Esc | Key::Ctrl('c') | Key::Char('q'), false) => self.focus = Focus::Editor,
            (Key::Ctrl('y'), true) => self.tell(Tone::Quiet, "To approve it, press esc first."),
            (Key::Ctrl('y'), false) => self.approve_plan(),
            _ => self.plan.press(key),
        }
    }

    fn approve_plan(&mut self) {
        if !self.plan.readiness.admits_answer() {
            return self.tell(Tone::Warning, TOO_EARLY);
        }
        let (text, mode) = (self.plan.text().to_owned(), Some(self.plan.mode));
        self.call(Call::new(PlanApprove { text, mode }));
        self.focus = Focus::Editor;
        self.view(AgentId::ROOT);
    }
}
