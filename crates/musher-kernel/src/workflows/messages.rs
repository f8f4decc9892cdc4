//! A script reads no messages. What is said to a workflow goes to its agents, present and future.

use musher_protocol::{AgentId, Content, Seq, Timing};

use crate::{Kernel, steering::Author};

impl Kernel {
    /// A steer waits until there is an agent to hear it, so that one which none hears is missed.
    pub(super) fn pass_on_steers(&mut self, id: AgentId) {
        let agent = self.state.agent(id);
        let due = Vec::from_iter(agent.inbox.due_steers().map(|(_, steer)| steer.clone()));
        let hearers = agent.live_children().filter(|&it| !self.state.task(it).is_ending());
        let hearers = Vec::from_iter(hearers.filter(|_| !due.is_empty()));
        if hearers.is_empty() {
            return;
        }
        self.deliver_steers(id);
        for steer in due {
            let content = Content { text: steer.text, media: steer.media };
            hearers.iter().for_each(|&child| self.relay(child, content.clone(), steer.timing));
        }
    }

    /// Tells a child that has just got a task what `parent`, if that is a workflow, has been told
    /// from the record `since` on.
    pub(crate) fn pass_on_messages(&mut self, parent: AgentId, child: AgentId, since: Seq) {
        let messages =
            self.state.flow(parent).into_iter().flat_map(|it| it.messages.range(since..));
        for text in Vec::from_iter(messages.map(|(_, text)| text.clone())) {
            self.relay(child, text.into(), Timing::NextTurn);
        }
    }

    /// It is refused only by a child that already holds all the steers that it can.
    fn relay(&mut self, child: AgentId, content: Content, timing: Timing) {
        _ = self.post_steer(child, content, timing, Author::Ancestor);
    }
}
