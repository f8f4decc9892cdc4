//! A session in the background, which calls the person when it needs them and when its work ends.

use std::{
    collections::BTreeSet,
    pin::pin,
    sync::atomic::{AtomicBool, Ordering},
};

use musher_protocol::{AgentId, EventBody, Seq, Status, text::headline};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::Session;

/// Characters of a question or an error that a call repeats.
const MAX_TEXT_CHARS: usize = 200;

#[derive(Default)]
struct InBackground(AtomicBool);

/// What the request that `event` opens wants of the person, in one line.
pub(crate) fn wish(event: &EventBody) -> Option<String> {
    let text = match event {
        EventBody::ApprovalRequest { agent, tool, subagent_id, .. } => {
            let asker = if subagent_id.is_some() { agent } else { "root" };
            format!("{asker} needs approval for {tool}")
        }
        EventBody::QuestionRequest { text, .. } => text.clone(),
        _ => return None,
    };
    Some(headline(&text, MAX_TEXT_CHARS))
}

impl Session {
    /// Whether whoever started the session has left it to run by itself.
    pub(crate) fn is_in_background(&self) -> bool {
        self.state::<InBackground>().0.load(Ordering::Relaxed)
    }

    /// Calls the person about open requests and about endings after `after_seq`, until the session
    /// has closed. `ring` is to show a line on their terminal.
    ///
    /// Requests that come while one that they were called about is still open make no further call.
    pub async fn run_in_background(&self, after_seq: Seq, ring: impl Fn(&str)) {
        self.state::<InBackground>().0.store(true, Ordering::Relaxed);
        let (mut events, mut told) = (self.subscribe(after_seq), BTreeSet::new());
        let (mut has_news, mut was_on_screen) = (true, false);
        loop {
            let open = if has_news { self.open_requests() } else { Vec::new() };
            if let Some((_, request)) = open.first()
                && !open.iter().any(|(id, _)| told.contains(id))
            {
                told = open.iter().map(|(id, _)| *id).collect();
                let is_question = matches!(request.body, EventBody::QuestionRequest { .. });
                let reason = if is_question { "question" } else { "approval" };
                let text = wish(&request.body).unwrap_or_default();
                was_on_screen = self.is_watched();
                self.call_person(reason, request.agent_id, &text, &ring, &self.closing).await;
            }
            let mut next = pin!(events.next());
            let next = loop {
                tokio::select! {
                    next = &mut next => break next,
                    // They have left, or lost their terminal, perhaps without answering.
                    () = self.until_unwatched(), if was_on_screen => was_on_screen = false,
                }
                if let Some(text) = self.open_requests().first().and_then(|(_, it)| wish(&it.body))
                {
                    self.show("attach", &text, &ring, &self.closing).await;
                }
            };
            let Ok(Some(event)) = next else { break };
            has_news = matches!(
                event.body,
                EventBody::ApprovalRequest { .. }
                    | EventBody::ApprovalResolved { .. }
                    | EventBody::QuestionRequest { .. }
                    | EventBody::QuestionResolved { .. }
            );
            // The person knows of a stop: it was theirs.
            if let EventBody::TreeIdle { status, error } = &event.body
                && *status != Status::Interrupted
            {
                self.tell_of_end(*status, error.as_deref(), &ring).await;
            }
        }
        match self.closed().await {
            Ok(report) if !report.status.has_ended() && report.error.is_some() => {
                self.tell_of_end(report.status, report.error.as_deref(), &ring).await;
            }
            Ok(_) => {}
            Err(error) => self.tell_of_end(Status::Failed, Some(&error.to_string()), &ring).await,
        }
    }

    async fn tell_of_end(&self, status: Status, error: Option<&str>, ring: &impl Fn(&str)) {
        let cause = error.map(|error| format!(": {}", headline(error, MAX_TEXT_CHARS)));
        let text = format!("{status}{}", cause.unwrap_or_default());
        self.call_person("end", AgentId::ROOT, &text, ring, &CancellationToken::new()).await;
    }

    /// A person who has the session on a screen is told by that screen. Hooks run in any case.
    async fn call_person(
        &self,
        reason: &str,
        agent: AgentId,
        text: &str,
        ring: &impl Fn(&str),
        cancel: &CancellationToken,
    ) {
        let (services, title) = (&self.services, self.title().await);
        let command = if reason == "end" { "wait" } else { "attach" };
        let shown = self.show(command, text, ring, cancel);
        let details = json!({ "reason": reason, "title": title, "text": text });
        let hooks = services.workspace.run_attention_hooks(agent, details, cancel);
        let ((), warnings) = tokio::join!(shown, hooks);
        warnings.into_iter().for_each(|text| services.warn(text));
    }

    /// Rings the bell and tells the desktop, with the `command` that leads to the session.
    async fn show(
        &self,
        command: &str,
        text: &str,
        ring: &impl Fn(&str),
        cancel: &CancellationToken,
    ) {
        let (services, title) = (&self.services, self.title().await);
        if services.catalog.settings.notifications && !self.is_watched() {
            ring(&format!("{text} ({title})"));
            let text = format!("{text}\nmusher {command} {}", self.id());
            services.workspace.notify_desktop(&format!("Musher: {title}"), &text, cancel).await;
        }
    }

    /// Empty before the first prompt, or if the store cannot be read.
    pub(crate) async fn title(&self) -> String {
        self.services.store.summary(self.id()).await.map(|it| it.title).unwrap_or_default()
    }
}
