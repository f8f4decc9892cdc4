//! What comes of an action that needs the person's approval.
//!
//! Most ask before they do anything, and are made again only if the person agrees. A command that
//! asks midway is still running, so its request is made again whatever the answer is. So is a
//! call whose MCP server has a question.

use musher_protocol::{
    Action, AgentId, Approval, Choice, Denial, Mode, Purpose, Record, RequestId, Rights, Status,
    ToolOutput, ToolRequest,
    limits::MAX_APPROVALS_PER_CALL,
    text::{headline, shorten},
};

use crate::{
    Effect, Kernel, Refusal, Work,
    kernel::{Duty, Power},
    state::{Answers, Call, Need, OpenRequest},
};

/// Bytes of an approval's description that are repeated to a model that did not get it.
const MAX_ECHOED_BYTES: usize = 600;
/// Characters of the command, path or URL that a denial names.
const MAX_SUBJECT_CHARS: usize = 120;
const TOO_MANY: &str = "it kept needing further approvals";

/// Why an approval was not given.
#[derive(Clone, Copy)]
pub(crate) enum Lack<'a> {
    Refused,
    NobodyToAsk,
    Because(&'a str),
}

impl Kernel {
    /// Answers an approval, and with it every other that the same answer settles. Gives their
    /// number: 0 if the request is not open.
    pub fn approve(&mut self, request: RequestId, choice: Choice) -> Result<usize, Refusal> {
        self.check_power()?;
        let Some(Need::Approval { purpose, approval }) =
            self.state.requests.get(&request).map(|open| open.kind.clone())
        else {
            return Ok(0);
        };
        let is_remembered = matches!(choice, Choice::Session | Choice::Always);
        let is_alike = |open: &OpenRequest| match &open.kind {
            Need::Approval { purpose: Purpose::Spend, .. } => purpose == Purpose::Spend,
            Need::Approval { approval: other, .. } => {
                is_remembered && other.is_granted_by(&approval.grants)
            }
            Need::Answer { .. } => false,
        };
        let settled: Vec<_> = (self.state.requests.iter())
            .filter(|&(&other, open)| other == request || is_alike(open))
            .map(|(&other, _)| other)
            .collect();
        if choice == Choice::Always && !approval.grants.is_empty() {
            self.effect(Effect::SaveGrants(approval.grants));
        }
        for &request in &settled {
            self.resolve_approval(request, choice);
        }
        Ok(settled.len())
    }

    /// Denies an approval, and steers its agent with the person's `reason`.
    pub fn deny_because(&mut self, request: RequestId, reason: &str) -> Result<usize, Refusal> {
        if let Some(OpenRequest { agent, kind: Need::Approval { approval, .. }, .. }) =
            self.state.requests.get(&request)
            && !reason.trim().is_empty()
        {
            let text = format!("I denied your {} request: {}", approval.tool, reason.trim());
            self.steer(*agent, text, false, None)?;
        }
        self.approve(request, Choice::Deny)
    }

    /// Takes the person's answer back to the call whose server asked.
    pub(crate) fn answer_server(&mut self, request: RequestId, text: &str) {
        if let Some((id, Purpose::Call(index), _)) = self.close_approval(request, None) {
            let Call { call, answers, serial, .. } = self.call(id, index);
            let rights = Rights { answer: Some(text.into()), ..self.rights_with(id, answers) };
            let action =
                Action::Call { name: call.name.clone(), arguments: call.arguments.clone() };
            let request = ToolRequest { agent: id, serial: *serial, rights, action };
            self.start(id, Duty::Call(index), Work::Tool(request));
        }
    }

    pub(crate) fn request_approval(&mut self, id: AgentId, purpose: Purpose, approval: Approval) {
        let answers = self.answers(id, purpose);
        let is_over_limit = answers.is_some_and(|it| it.count() >= MAX_APPROVALS_PER_CALL);
        let was_refused = answers.is_some_and(|it| it.refused.contains(&approval));
        if approval.is_midway && is_over_limit {
            self.cut_off_midway(id, purpose, approval, TOO_MANY);
        } else if approval.is_midway && self.power != Power::On {
            self.cut_off_midway(id, purpose, approval, "the session was suspended");
        } else if was_refused {
            self.deny(id, purpose, approval, Lack::Refused);
        } else if !self.is_attended() {
            self.deny(id, purpose, approval, Lack::NobodyToAsk);
        } else if is_over_limit {
            self.deny(id, purpose, approval, Lack::Because(TOO_MANY));
        } else {
            let request = RequestId::from_random(self.rng.u64(..));
            let asker = self.state.agent(id).spec.name.clone();
            self.record(id, Record::ApprovalRequested { request, asker, purpose, approval });
        }
    }

    /// Of the purposes whose approvals are counted. A further one to start a program needs a change
    /// of mode, which is the person's own doing.
    fn answers(&self, id: AgentId, purpose: Purpose) -> Option<&Answers> {
        match purpose {
            Purpose::Call(index) => Some(&self.call(id, index).answers),
            Purpose::Verify => Some(&self.state.task(id).verify_answers),
            Purpose::Launch | Purpose::Spend | Purpose::FanOut(_) => None,
        }
    }

    fn resolve_approval(&mut self, request: RequestId, choice: Choice) {
        let Some((id, purpose, approval)) = self.close_approval(request, Some(choice)) else {
            return;
        };
        match choice {
            Choice::Once | Choice::Session | Choice::Always if !approval.is_question => {
                self.try_again(id, purpose);
            }
            _ => self.deny(id, purpose, approval, Lack::Refused),
        }
    }

    fn try_again(&mut self, id: AgentId, purpose: Purpose) {
        match purpose {
            Purpose::Call(index) => self.dispatch(id, index),
            Purpose::Verify if self.state.task(id).verify_answers.has_begun => {
                self.start_verify(id)
            }
            // The whole tree has that much more to spend.
            Purpose::Spend | Purpose::FanOut(_) => self.wake_all(),
            // The turn loop takes these up again, unless news comes first.
            Purpose::Verify | Purpose::Launch => {}
        }
    }

    pub(crate) fn close_approval(
        &mut self,
        request: RequestId,
        choice: Option<Choice>,
    ) -> Option<(AgentId, Purpose, Approval)> {
        let OpenRequest { agent, kind: Need::Approval { purpose, approval }, .. } =
            self.state.requests.get(&request)?.clone()
        else {
            return None;
        };
        let still_asks = self.has_other_requests(agent);
        let closing = match approval.is_question {
            true => Record::QuestionClosed { request, still_asks },
            false => Record::ApprovalResolved { request, choice, still_asks },
        };
        self.record(agent, closing);
        Some((agent, purpose, approval))
    }

    pub(crate) fn deny(
        &mut self,
        id: AgentId,
        purpose: Purpose,
        approval: Approval,
        lack: Lack<'_>,
    ) {
        if approval.is_midway {
            self.record(id, Record::Forgone { purpose, approval });
            return self.try_again(id, purpose);
        }
        let denial = lack.denial(&approval, self.state.mode_of(id));
        let error = lack.for_model(&approval);
        match purpose {
            Purpose::Call(index) if self.call(id, index).answers.has_begun => {
                self.record(id, Record::Denied(denial));
                self.cut_off_call(id, index, "it did not get a further approval");
            }
            Purpose::Call(index) => self.deny_call(id, index, error, denial),
            Purpose::Verify => {
                self.end_waiting_verify(id);
                let denied = vec![denial];
                self.take_verification(id, ToolOutput { denied, ..ToolOutput::error(error) });
            }
            Purpose::Launch => {
                self.record(id, Record::Denied(denial));
                self.fail(id, format!("the program was not started. {error}"));
            }
            Purpose::FanOut(usd) => {
                let error =
                    format!("its next agents would cost about ${usd:.2}, which was not approved");
                self.stop(id, Status::Interrupted, Some(error));
            }
            // The budget now reads as spent.
            Purpose::Spend => {}
        }
    }

    /// Ends a command that has just asked midway, when there can be no answer for it.
    pub(crate) fn cut_off_midway(
        &mut self,
        id: AgentId,
        purpose: Purpose,
        approval: Approval,
        cause: &str,
    ) {
        self.record(id, Record::Forgone { purpose, approval });
        if let Purpose::Call(index) = purpose {
            return self.cut_off_call(id, index, cause);
        }
        self.end_waiting_verify(id);
        // After a suspension it is run again.
        if self.power == Power::On {
            self.take_verification(id, ToolOutput::error(cause));
        }
    }

    fn end_waiting_verify(&mut self, id: AgentId) {
        let task = self.state.task(id);
        if task.verify_answers.has_begun {
            self.effect(Effect::EndCommand(id, task.reply));
        }
    }

    /// Closes the agent's approvals for calls and checks. One for spending stays, since the next
    /// request needs it.
    pub(crate) fn withdraw_action_approvals(&mut self, id: AgentId, reason: &str) {
        for request in self.request_ids(id) {
            // Withdrawing one may have closed another.
            let open = self.state.requests.get(&request);
            if open.is_some_and(|open| !open.is_approval_for(Purpose::Spend)) {
                self.withdraw_approval(request, reason);
            }
        }
    }

    /// Closes an approval for a check or for spending that is no longer needed.
    pub(crate) fn withdraw_moot_approval(&mut self, id: AgentId, purpose: Purpose) {
        let open = self.state.requests_of(id).find(|(_, open)| open.is_approval_for(purpose));
        if let Some((request, _)) = open {
            self.withdraw_approval(request, "it is no longer needed");
        }
    }

    pub(crate) fn withdraw_approval(&mut self, request: RequestId, reason: &str) {
        match self.close_approval(request, None) {
            Some((id, Purpose::Call(index), _)) => self.drop_call(id, index, reason),
            Some((id, Purpose::Verify, _)) => self.end_waiting_verify(id),
            Some((_, Purpose::Launch | Purpose::Spend | Purpose::FanOut(_), _)) | None => {}
        }
    }

    /// Finishes a call that needs an approval for which the person will not be asked.
    pub(crate) fn drop_call(&mut self, id: AgentId, index: usize, reason: &str) {
        if self.call(id, index).answers.has_begun {
            self.cut_off_call(id, index, reason);
        } else {
            self.refuse_call(id, index, format!("Not run: {reason}."));
        }
    }
}

impl Lack<'_> {
    fn for_model(self, approval: &Approval) -> String {
        match self {
            Self::Refused => "Denied: the user refused it. Do not try to get round that.".into(),
            Self::NobodyToAsk => format!(
                "Denied: it needs the user's approval, and nobody can answer in this run. Do \
                 without it, or say in your answer what you needed. It would have asked:\n{}",
                shorten(&approval.description, MAX_ECHOED_BYTES),
            ),
            Self::Because(cause) => format!("Denied: {cause}."),
        }
    }

    fn denial(self, approval: &Approval, mode: Mode) -> Denial {
        let Approval { tool, description, reason, details, grants, .. } = approval;
        let outcome = match self {
            Self::Refused => "The user refused it.".into(),
            Self::Because(cause) => format!("It was not approved: {cause}."),
            Self::NobodyToAsk => format!(
                "Nobody could approve it. To allow it, run Musher in a terminal and {}{}.",
                if grants.is_empty() { "approve it" } else { "answer `always`" },
                if mode == Mode::Ask { "; `--mode auto` asks less" } else { "" },
            ),
        };
        let line = match details {
            Some(details) => {
                format!("{}: {reason} {outcome}", headline(details.subject(), MAX_SUBJECT_CHARS))
            }
            None => format!("{description} {outcome}"),
        };
        Denial::new(tool, &line)
    }
}
