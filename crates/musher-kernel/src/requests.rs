//! Questions and approvals. Each is a row that blocks only its asker, and each ends.

use musher_protocol::{
    AgentId, Choice, Millis, Purpose, Record, RequestId, ToolOutput,
    limits::{MAX_STEER_BYTES, millis},
};

use crate::{
    Kernel, Refusal,
    approvals::Lack,
    state::{Need, OpenRequest, Question},
};

impl Kernel {
    /// Says whether a person has the session on a screen. While one has, there is somebody to ask,
    /// and they may take as long as they like.
    pub fn set_watched(&mut self, is_watched: bool) {
        if self.is_watched != is_watched {
            (self.is_watched, self.watch_changed_at) = (is_watched, self.now);
            self.wake_all();
        }
    }

    /// Whether there is a person to ask.
    pub fn is_attended(&self) -> bool {
        self.settings.is_attended || self.is_watched
    }

    /// When a wait for the person that began at `since` is given up. The time in which they had
    /// it on a screen, and all before, does not count.
    pub(crate) fn patience_from(&self, since: Millis) -> Option<Millis> {
        let allowed_s =
            if self.is_attended() { self.settings.limits.approval_timeout_s } else { 0.0 };
        (!self.is_watched).then_some(since.max(self.watch_changed_at) + millis(allowed_s))
    }

    /// Answers the root's question, or an MCP server's. Tells whether it was open.
    pub fn answer(&mut self, request: RequestId, text: &str) -> Result<bool, Refusal> {
        Refusal::check_text(text, MAX_STEER_BYTES)?;
        self.check_power()?;
        if self.state.requests.get(&request).is_some_and(OpenRequest::is_servers_question) {
            self.answer_server(request, text);
            return Ok(true);
        }
        let is_open =
            self.state.requests.get(&request).is_some_and(|open| {
                open.is_for_person() && matches!(open.kind, Need::Answer { .. })
            });
        if is_open {
            self.close_question(
                request,
                ToolOutput::instruction(format!("The user answers: {text}")),
            );
        }
        Ok(is_open)
    }

    /// Closes the question and gives its call a result.
    pub(crate) fn close_question(&mut self, request: RequestId, result: ToolOutput) {
        if let Some(&OpenRequest { agent, kind: Need::Answer { index, .. }, .. }) =
            self.state.requests.get(&request)
        {
            self.record_question_closed(agent, request);
            self.finish_call(agent, index, result, Vec::new());
        }
    }

    pub(crate) fn record_question_closed(&mut self, id: AgentId, request: RequestId) {
        self.record(
            id,
            Record::QuestionClosed { request, still_asks: self.has_other_requests(id) },
        );
    }

    /// Whether the agent has a request open besides the one that is being closed.
    pub(crate) fn has_other_requests(&self, id: AgentId) -> bool {
        self.state.agent(id).requests.len() > 1
    }

    /// A steer answers the target's questions, and still reaches it word for word.
    pub(crate) fn answer_question_by_steer(&mut self, id: AgentId) {
        if self.state.agent(id).inbox.has_due_steer() {
            for request in self.request_ids(id) {
                self.close_question(
                    request,
                    ToolOutput::instruction("The answer is the next message."),
                );
            }
        }
    }

    /// Tells those of the parent's children whose questions pass `test` that no answer is coming.
    pub(crate) fn dismiss_questions(&mut self, parent: AgentId, test: fn(&Question) -> bool) {
        let is_answered = |asker| self.state.agent(asker).inbox.has_due_steer();
        let unanswered: Vec<_> = (self.state.agent(parent).inbox.questions.values())
            .filter(|question| test(question) && !is_answered(question.asker))
            .map(|question| question.request)
            .collect();
        for request in unanswered {
            self.close_question(request, no_answer("your parent went on without giving one"));
        }
    }

    /// Closes everything that the agent has asked.
    pub(crate) fn withdraw_requests(&mut self, id: AgentId, reason: &str) {
        for request in self.request_ids(id) {
            self.close_question(request, no_answer(reason));
            self.withdraw_approval(request, reason);
        }
    }

    /// Gives up one request that the person has left too long. Tells whether there was one.
    pub(crate) fn expire_request(&mut self, id: AgentId) -> bool {
        let is_overdue = |open| self.request_deadline(open).is_some_and(|due| due <= self.now);
        let Some((request, open)) = self.state.requests_of(id).find(|(_, open)| is_overdue(open))
        else {
            return false;
        };
        let waited_s = self.settings.limits.approval_timeout_s;
        let reason = if self.is_attended() {
            format!("the user did not respond within {waited_s} s")
        } else {
            "the user left without responding".into()
        };
        match open.kind {
            Need::Answer { .. } => self.close_question(request, no_answer(&reason)),
            // Silence refuses for the whole tree, so that each ancestor does not wait in turn.
            Need::Approval { purpose: Purpose::Spend, .. } => {
                self.close_approval(request, Some(Choice::Deny));
                self.wake_all();
            }
            Need::Approval { .. } => {
                if let Some((_, purpose, approval)) = self.close_approval(request, None) {
                    self.deny(id, purpose, approval, Lack::Because(&reason));
                }
            }
        }
        true
    }

    /// A question to a parent has no deadline of its own: the asker's clock runs meanwhile.
    pub(crate) fn request_deadline(&self, open: &OpenRequest) -> Option<Millis> {
        self.patience_from(open.asked_at).filter(|_| open.is_for_person())
    }

    pub(crate) fn request_ids(&self, id: AgentId) -> Vec<RequestId> {
        self.state.requests_of(id).map(|(request, _)| request).collect()
    }
}

pub(crate) fn no_answer(reason: &str) -> ToolOutput {
    ToolOutput::text(format!(
        "No answer is coming: {reason}. Decide for yourself, and say what you assumed."
    ))
}
