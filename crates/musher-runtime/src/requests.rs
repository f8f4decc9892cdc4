//! One model request on an agent's behalf: for its next reply, or for a summary of its history.

use std::sync::{Arc, Mutex};

use musher_kernel::{Ask, Outcome};
use musher_protocol::{
    AgentId, Compaction, Delta, EventBody, Extra, Finish, ModelError, ModelRequest, Profile, Reply,
    Retry, Spend, Transcript, UpdateKind,
};
use serde_json::{Value, json};

use crate::{clearing, compaction, compaction::Plan, lock, services::Services};

impl Services {
    /// `streamed` collects the reply's text as it comes.
    pub(crate) async fn request(
        &self,
        agent: AgentId,
        ask: Ask,
        mut history: Transcript,
        streamed: &Mutex<String>,
    ) -> Outcome {
        let window = self.window_for(&ask.model, &history);
        let cleared = clearing::due(&history, &ask.profile, window.filter(|_| !ask.must_compact));
        if !cleared.is_empty() {
            history.clear(&cleared);
        }
        let is_wanted = ask.must_compact || compaction::is_due(&history, window);
        let fallbacks = || self.catalog.fallbacks(&ask.usual_model, ask.has_cost_limit);
        let profile = self.flagged(agent, ask.profile);
        let outcome = match is_wanted.then(|| Plan::new(&history, window, ask.overflows)).flatten()
        {
            Some(plan) => {
                let fits = !ask.must_compact && compaction::has_room(&history, window);
                let cached = fits.then(|| compaction::request_on(profile, &history));
                self.summarise(agent, &ask.model, plan, cached).await.map(Outcome::Compacted)
            }
            None if ask.must_compact => Err(ModelError::fatal(format!(
                "the task alone does not fit the context window or the rate limit of {}; shorten \
                 it, attach less or use a larger model",
                ask.model
            ))),
            None => {
                let (messages, keeps_cache) = (history.messages(), ask.may_wait);
                let request = ModelRequest { profile, messages, keeps_cache };
                let reply = self.ask(agent, &ask.model, &request, Some(streamed)).await;
                reply.map(|reply| match reply.finish {
                    Finish::Refused | Finish::Broken => Outcome::Faltered(reply, fallbacks()),
                    _ => Outcome::Replied(reply),
                })
            }
        };
        // Only the person can end this, and a sub-agent's retries are out of their sight.
        if let Err(ModelError { retry: Retry::Account | Retry::Reauthorized, message }) = &outcome
            && !agent.is_root()
        {
            self.warn(message.clone());
        }
        let outcome = outcome.unwrap_or_else(|error| Outcome::Failed {
            error,
            fallbacks: fallbacks(),
            partial: lock(streamed).clone(),
        });
        if cleared.is_empty() { outcome } else { Outcome::Lightened(cleared, outcome.into()) }
    }

    /// `--effort` overrides the root's definition, also in a session that began without it.
    pub(crate) fn flagged(&self, agent: AgentId, mut profile: Arc<Profile>) -> Arc<Profile> {
        if let Some(effort) = self.catalog.settings.flagged_effort.filter(|_| agent.is_root()) {
            Arc::make_mut(&mut profile).sampling.reasoning_effort = Some(effort);
        }
        profile
    }

    pub(crate) fn context_window(&self, model: &str) -> Option<u64> {
        self.catalog.settings.endpoint(model).ok()?.abilities.context_window
    }

    /// Asks for a summary until one is whole: with the `cached` request if there is one, then with
    /// the plan's own.
    pub(crate) async fn summarise(
        &self,
        agent: AgentId,
        model: &str,
        plan: Plan,
        cached: Option<ModelRequest>,
    ) -> Result<Compaction, ModelError> {
        let mut fault = "";
        let cached = cached.map(|request| (request, true));
        let requests = cached.into_iter().chain(plan.requests().map(|it| (it, false)));
        for (index, (request, is_cached)) in requests.enumerate() {
            if index > 0 {
                self.extras.note(agent, Extra::REQUEST);
            }
            let reply = match self.ask(agent, model, &request, None).await {
                Err(error) if is_cached && error.retry == Retry::Compacted => continue,
                outcome => outcome?,
            };
            let spent = Spend::reply(reply.tokens, reply.cost);
            let notes = reply.message.text();
            fault = match reply.finish {
                Finish::Truncated => "was cut off; raise its max_output_tokens",
                Finish::Refused => "was refused",
                Finish::Complete
                    if !notes.trim().is_empty() && reply.message.calls().count() == 0 =>
                {
                    return Ok(plan.finish(&notes, spent, &self.workspace.running_jobs(agent)));
                }
                _ => "was missing from its reply",
            };
            self.extras.note(agent, Extra::reply(reply.tokens, reply.cost));
        }
        Err(ModelError::fatal(format!(
            "cannot compact the history: the summary by {model} {fault}"
        )))
    }

    /// Listeners see the reply being written only if it is `streamed`.
    async fn ask(
        &self,
        agent: AgentId,
        model: &str,
        request: &ModelRequest,
        streamed: Option<&Mutex<String>>,
    ) -> Result<Reply, ModelError> {
        let on_delta = |delta: Delta<'_>| match (delta, streamed) {
            (Delta::HeldBack(wait, cause), _) => self.feed.stream(
                agent,
                EventBody::update(
                    agent.as_subagent(),
                    UpdateKind::Backoff,
                    self.masked(format!("waiting {:.1} s: {cause}", wait.as_secs_f64())),
                ),
            ),
            (Delta::Repeated, _) => self.extras.note(agent, Extra::REQUEST),
            (Delta::Warning(clause), _) => self.warn(format!("{model} {clause}")),
            (Delta::LeftOut(what), _) => {
                self.warn(format!("{model} refused {what}, so the run goes on without"));
            }
            (Delta::Failed(exchange), _) => self.log_failure(agent, model, exchange),
            (delta, Some(streamed)) => self.relay(agent, delta, streamed),
            (_, None) => {}
        };
        self.catalog.models.complete(&self.catalog.settings, model, request, on_delta).await
    }

    fn log_failure(&self, agent: AgentId, model: &str, exchange: &Value) {
        let (request, reply) = (&exchange["request"], &exchange["reply"]);
        let mut line = json!({
            "type": "debug.request_failed", "agent_id": agent, "model": model,
            "request": request, "reply": reply,
        });
        self.workspace.secrets().mask_json(&mut line);
        tracing::debug!("{line}");
    }

    /// Shows listeners a piece of a reply, and adds its text to `streamed`.
    pub(crate) fn relay(&self, agent: AgentId, delta: Delta<'_>, streamed: &Mutex<String>) {
        let subagent_id = agent.as_subagent();
        self.feed.stream(
            agent,
            match delta {
                Delta::Reasoning(text) => {
                    EventBody::ReasoningDelta { subagent_id, text: text.into() }
                }
                Delta::Text(text) => {
                    lock(streamed).push_str(text);
                    match subagent_id {
                        Some(id) => EventBody::SubagentDelta { subagent_id: id, text: text.into() },
                        None => EventBody::MessageDelta { text: text.into() },
                    }
                }
                _ => return,
            },
        );
    }
}
