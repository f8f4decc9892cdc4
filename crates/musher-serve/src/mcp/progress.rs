//! Progress notifications: the tree's latest activity, at a bounded rate.

use std::{convert::Infallible, future::pending, time::Duration};

use musher_protocol::{
    Event, EventBody,
    text::{headline, printable},
};
use musher_runtime::{Error, Session};
use musher_view::{View, units::counted};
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
    let mut view = View::joined(&session.overview().await?.agent, &session.live_subagents().await?);
    let mut latest = format!("run {} is working", session.id());
    let mut count = 0.0;
    loop {
        count += 1.0;
        let progress =
            ProgressNotificationParam::new(token.clone(), count).with_message(line(&view, &latest));
        // A client that has gone misses nothing that the result will not tell.
        _ = call.context.peer.notify_progress(progress).await;
        let sent_at = Instant::now();
        let mut due = sent_at + MAX_INTERVAL;
        while Instant::now() < due
            && let Ok(event) = timeout_at(due, events.next()).await
        {
            let event = event?.ok_or(Error::Closed)?;
            view.apply(&event);
            if let Some(news) = news(&event) {
                latest = format!("{}: {news}", view.agent(event.agent_id).name_and_id());
                due = sent_at + MIN_INTERVAL;
            }
        }
    }
}

fn news(event: &Event) -> Option<String> {
    Some(match &event.body {
        EventBody::ToolStart { name, subject, .. } => format!("{name} {subject}"),
        EventBody::StatusUpdate { text, .. } => text.clone(),
        EventBody::WorkflowProgress { progress, .. } => progress.to_string(),
        EventBody::ApprovalRequest { .. } => "needs approval".into(),
        EventBody::QuestionRequest { .. } => "has a question".into(),
        EventBody::SubagentStart(child) => format!("began: {}", child.goal),
        EventBody::SubagentComplete(result) => result.status.to_string(),
        _ => return None,
    })
}

fn line(view: &View, latest: &str) -> String {
    let latest = printable(&headline(latest, MAX_MESSAGE_CHARS)).into_owned();
    match view.agents()[1..].iter().filter(|agent| agent.is_live()).count() {
        0 => latest,
        count => format!("{latest} ({} at work)", counted(count as u64, "sub-agent")),
    }
}
