//! Progress notifications: the tree's latest activity, at a bounded rate.

use std::{collections::BTreeMap, convert::Infallible, future::pending, time::Duration};

use musher_protocol::{
    AgentId, EventBody,
    text::{headline, printable},
};
use musher_runtime::{Error, Session};
use rmcp::model::ProgressNotificationParam;
use tokio::time::{Instant, timeout_at};

use super::call::Call;

/// The least time between two notifications.
const MIN_INTERVAL: Duration = Duration::from_millis(250);
/// The most, so that a client that extends its time limit on progress never reaches it.
const MAX_INTERVAL: Duration = Duration::from_secs(10);
/// Characters of a notification's message.
const MAX_MESSAGE_CHARS: usize = 200;

/// Reports until it is dropped, if the client asked for progress.
pub(super) async fn report(call: &Call<'_>, session: &Session) -> Result<Infallible, Error> {
    let Some(token) = call.context.meta.get_progress_token() else { return pending().await };
    let mut events = session.live_events().await?;
    let children = session.live_subagents().await?.into_iter();
    let mut tree = Tree {
        root: session.overview().await?.agent,
        children: children.map(|child| (child.subagent_id, child.agent)).collect(),
        latest: format!("run {} is working", session.id()),
    };
    let mut count = 0.0;
    loop {
        count += 1.0;
        let progress =
            ProgressNotificationParam::new(token.clone(), count).with_message(tree.line());
        // A client that has gone misses nothing that the result will not tell.
        _ = call.context.peer.notify_progress(progress).await;
        let sent_at = Instant::now();
        let mut due = sent_at + MAX_INTERVAL;
        while Instant::now() < due
            && let Ok(event) = timeout_at(due, events.next()).await
        {
            if tree.take(&event?.ok_or(Error::Closed)?.body) {
                due = sent_at + MIN_INTERVAL;
            }
        }
    }
}

struct Tree {
    /// The names of the agents' definitions.
    root: String,
    children: BTreeMap<AgentId, String>,
    latest: String,
}

impl Tree {
    /// Tells whether the event is news.
    fn take(&mut self, event: &EventBody) -> bool {
        let (agent, activity) = match event {
            EventBody::ToolStart { subagent_id, name, subject, .. } => {
                (*subagent_id, format!("{name} {subject}"))
            }
            EventBody::StatusUpdate { subagent_id, text, .. } => (*subagent_id, text.clone()),
            EventBody::ApprovalRequest { subagent_id, .. } => {
                (*subagent_id, "needs approval".into())
            }
            EventBody::QuestionRequest { .. } => (None, "has a question".into()),
            EventBody::SubagentStart(child) => {
                self.children.insert(child.subagent_id, child.agent.clone());
                (Some(child.subagent_id), format!("began: {}", child.goal))
            }
            EventBody::SubagentComplete(result) => {
                (Some(result.subagent_id), result.status.to_string())
            }
            _ => return false,
        };
        let name = agent.and_then(|id| Some(format!("{} {id}", self.children.get(&id)?)));
        self.latest = format!("{}: {activity}", name.as_ref().unwrap_or(&self.root));
        if let EventBody::SubagentComplete(result) = event {
            self.children.remove(&result.subagent_id);
        }
        true
    }

    fn line(&self) -> String {
        let latest = printable(&headline(&self.latest, MAX_MESSAGE_CHARS)).into_owned();
        match self.children.len() {
            0 => latest,
            1 => format!("{latest} (1 sub-agent at work)"),
            count => format!("{latest} ({count} sub-agents at work)"),
        }
    }
}
