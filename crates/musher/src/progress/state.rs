//! The session's view, and the little of the root's words that progress shows.

use musher_protocol::{Event, EventBody, Role, UpdateKind};
use musher_view::{Keep, Request, View};

/// Bytes from the end of the root's streaming reply that are kept: more than a window shows of it.
const MAX_STREAMED_BYTES: usize = 4096;

pub(super) struct State {
    pub(super) view: View,
    /// The end of the reply that the root is writing.
    pub(super) streamed: String,
    /// The root's latest text, until its next step shows that this was not the final answer.
    pub(super) remark: String,
}

impl Default for State {
    fn default() -> Self {
        Self { view: View::new(Keep::Present), streamed: String::new(), remark: String::new() }
    }
}

impl State {
    pub(super) fn apply(&mut self, event: &Event) {
        self.view.apply(event);
        match &event.body {
            _ if !event.agent_id.is_root() => {}
            EventBody::MessageDelta { text } => {
                self.streamed += text;
                let excess = self.streamed.len().saturating_sub(MAX_STREAMED_BYTES);
                self.streamed.drain(..self.streamed.ceil_char_boundary(excess));
            }
            EventBody::MessageStored { role: Role::Assistant, text, .. } => {
                self.remark = text.trim().to_owned();
            }
            EventBody::MessageStart {}
            | EventBody::RequestStart { .. }
            | EventBody::ToolStart { .. } => {
                (self.streamed, self.remark) = Default::default();
            }
            EventBody::StatusUpdate { kind: UpdateKind::Retry, .. } => self.streamed.clear(),
            _ => {}
        }
    }
}

/// What waits for the person, oldest first.
pub(super) fn requests(view: &View) -> impl Iterator<Item = &Request> {
    view.requests.iter().filter(|request| request.is_for_person())
}
