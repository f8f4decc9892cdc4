//! What the person is shown of something that needs their approval.

use agent_client_protocol::v1::schema::{
    ToolCall, ToolCallStatus, ToolCallUpdate, ToolCallUpdateFields,
};
use musher_protocol::{Choice, Details, RequestId, text::printable};
use musher_view::{Need, Request};

use super::{
    Transcript,
    calls::{kind, with_command},
    title, verbatim,
};

impl Transcript {
    /// The card to send with an open request.
    pub(in crate::acp) fn approval(&self, id: RequestId) -> Option<ToolCallUpdate> {
        self.approvals.get(&id).cloned()
    }

    pub(super) fn request_approval(&mut self, id: RequestId) {
        let Some(Request {
            asker,
            text,
            need: Need::Approval { tool, details, call_index, .. },
            ..
        }) = self.view.request(id)
        else {
            return;
        };
        let open = call_index.filter(|_| asker.is_root()).and_then(|it| self.card_of_call(it));
        let is_new = open.is_none();
        let subject = details.as_ref().map_or("", Details::subject);
        let card = open.cloned().unwrap_or_else(|| {
            let who =
                asker.as_subagent().map(|id| format!("{}: ", self.view.agent(id).name_and_id()));
            let heading = format!("{}{tool} {subject}", who.unwrap_or_default());
            ToolCall::new(id.to_string(), title(&heading)).kind(kind(tool))
        });
        let card = match details.clone() {
            Some(mut change @ Details::Diff { .. }) => {
                change.edit_texts(|text| *text = printable(text).into_owned());
                self.with_change(card.content(vec![verbatim(text)]), *asker, change.files())
            }
            Some(_) => {
                with_command(card, subject).content(vec![verbatim(&format!("{text}\n\n{subject}"))])
            }
            None => card.content(vec![verbatim(text)]),
        };
        let card = card.status(ToolCallStatus::Pending);
        if is_new {
            self.add(card.clone());
        }
        self.approvals.insert(id, card.into());
    }

    pub(super) fn resolve_approval(&mut self, id: RequestId, choice: Option<Choice>) {
        let Some(card) = self.approvals.remove(&id).map(|it| it.tool_call_id) else { return };
        let is_its_own = *card.0 == id.to_string();
        let status = match choice {
            None | Some(Choice::Deny) => ToolCallStatus::Failed,
            Some(_) if is_its_own => ToolCallStatus::Completed,
            Some(_) => ToolCallStatus::InProgress,
        };
        self.change(card, ToolCallUpdateFields::new().status(status));
    }
}
