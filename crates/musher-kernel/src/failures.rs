//! What follows a failed model request: a retry, another model, a wait for the provider, or the end.
//!
//! An *outage* is a failure that may pass, of a provider that has been answering. Once retries and
//! fallbacks are spent, the agent is *stalled*: it tries its models again in rounds, one attempt each.
//!
//! An *account problem* is a refused key or spent credit. No wait mends it, so the tree is suspended.

use std::time::Duration;

use musher_protocol::{
    AgentId, Millis, ModelError, Record, Retry,
    limits::{
        MAX_LONE_ROUNDS, MAX_OUTAGE_MS, MAX_OVERFLOWS, OUTAGE_WAITS_MS, RETRY_AFTER_CAP_MS,
        RETRY_BASE_MS, RETRY_CAP_MS, millis,
    },
};

use crate::{
    Kernel,
    state::{Setbacks, Turn},
};

impl Kernel {
    /// Does the first of those that can help, after a compaction if that would.
    pub(crate) fn take_failure(&mut self, id: AgentId, error: ModelError, fallbacks: Vec<String>) {
        let (ModelError { message: mut cause, retry }, task) = (error, self.state.task(id));
        let Turn::Owed { failed_attempts, .. } = task.turn else { return };
        // The failure says nothing about the model that the person has chosen since.
        if task.has_new_model {
            return;
        }
        if retry == Retry::Compacted {
            if task.overflows < MAX_OVERFLOWS {
                self.record(id, Record::Overflowed { cause });
                return;
            }
            cause += " (compacting the history did not make it fit)";
        }
        // One more attempt gets past a blip. The user's own `max_retries` can outwait a server's start.
        let is_misdirected = failed_attempts > 0
            && self.settings.waits_out_outages
            && self.last_answer(id).is_none();
        let retry = match retry {
            Retry::Unreachable if is_misdirected => Retry::Never,
            Retry::Unreachable => Retry::Soon,
            other => other,
        };
        let asked_ms = asked_ms(retry);
        let is_outage = self.is_waited_for(id, retry);
        let why_not = match self.wait_before_retry(id, retry, failed_attempts) {
            Ok(wait_ms) => {
                let attempt = failed_attempts + 1;
                self.record(id, Record::Retrying { attempt, wait_ms, cause, is_outage });
                return;
            }
            Err(why_not) => why_not,
        };
        self.note_setback(id, retry, &cause);
        let (agent, setbacks) = (self.state.agent(id), &self.setbacks[&id]);
        let is_untried = |model: &String| {
            model != agent.spec.backend.name()
                && !agent.task.fallbacks.contains(model)
                && !setbacks.broken.contains(model)
        };
        if let Some(model) = fallbacks.into_iter().find(is_untried) {
            let cause = if is_outage { cause } else { cause + &why_not };
            self.record(id, Record::FellBack { model, cause, asked_ms, is_outage });
            return;
        }
        // The agent waits for whichever model of this round may be back first.
        let earlier = agent.task.outage.and_then(|outage| outage.hope_at);
        let earlier =
            earlier.map(|at| (at.saturating_sub(self.now), agent.task.hope_cause.clone()));
        let own = is_outage.then(|| (asked_ms, cause.clone()));
        let hope = earlier.into_iter().chain(own).min_by_key(|(wait_ms, _)| *wait_ms);
        match (hope, setbacks.account.clone()) {
            (Some((wait_ms, cause)), _) => self.stall(id, wait_ms, cause),
            // The person is there to mend it.
            (None, Some(cause)) if self.is_watched => self.stall(id, 0, cause),
            (None, Some(cause)) => self.strand(id, cause),
            (None, None) => self.fail(id, cause + &why_not),
        }
    }

    /// The agent's present model has had its last attempt of this round.
    fn note_setback(&mut self, id: AgentId, retry: Retry, cause: &str) {
        let is_account_problem = self.is_account_problem(id, retry);
        let (task, setbacks) = (self.state.task(id), self.setbacks.entry(id).or_default());
        let may_pass = matches!(retry, Retry::Soon | Retry::After(_));
        match task.fallbacks.last() {
            None if task.is_stalled() => setbacks.account = None,
            None => *setbacks = Setbacks::default(),
            Some(_) if may_pass || is_account_problem => {}
            Some(fallback) => setbacks.broken.push(fallback.clone()),
        }
        if is_account_problem {
            setbacks.account.get_or_insert_with(|| cause.into());
        }
    }

    /// Whether an account that did work has stopped, and failing would cost work.
    fn is_account_problem(&self, id: AgentId, retry: Retry) -> bool {
        let agent = self.state.agent(id);
        let is_resumed = agent.task.was_cut_off && agent.task.fallbacks.is_empty();
        let has_worked = match retry {
            Retry::Account | Retry::Reauthorized => is_resumed || self.last_answer(id).is_some(),
            Retry::Forbidden => self.answering_models.contains(agent.model()),
            _ => false,
        };
        // The next prompt takes a root on from where it failed.
        let is_at_ease = self.is_watched || (agent.task.turns == 0 && !is_resumed);
        has_worked && !(id.is_root() && !agent.has_live_children() && is_at_ease)
    }

    /// Suspends the whole tree, so that a resume finds every agent as it was.
    fn strand(&mut self, id: AgentId, cause: String) {
        self.record(id, Record::Stranded(cause));
        self.suspend();
    }

    /// Gives what to add to the cause if there is to be no retry.
    fn wait_before_retry(
        &mut self,
        id: AgentId,
        retry: Retry,
        failed_attempts: u32,
    ) -> Result<Millis, String> {
        let backoff_ms = (RETRY_BASE_MS << failed_attempts.min(16)).min(RETRY_CAP_MS);
        // Jitter keeps siblings that failed together from coming back together.
        match retry {
            Retry::Never | Retry::Compacted => Err(String::new()),
            Retry::Reauthorized | Retry::Account | Retry::Forbidden => Err(String::new()),
            _ if self.state.task(id).is_stalled() => Err(String::new()),
            _ if failed_attempts >= self.settings.limits.max_retries => {
                Err(format!(" (gave up on attempt {}: max_retries)", failed_attempts + 1))
            }
            Retry::After(wait) if asked_ms(retry) > RETRY_AFTER_CAP_MS => {
                Err(format!(" (the server asks for a wait of {} s; try then)", wait.as_secs()))
            }
            Retry::After(_) => Ok(asked_ms(retry) + self.rng.u64(..=backoff_ms / 4)),
            Retry::Soon | Retry::Briefly | Retry::Unreachable => {
                Ok(self.rng.u64(backoff_ms / 2..=backoff_ms))
            }
        }
    }

    /// Whether the agent is to outwait this failure. A provider that has never answered is more
    /// likely misconfigured than down, unless it names a long wait itself.
    fn is_waited_for(&self, id: AgentId, retry: Retry) -> bool {
        let has_answered = self.last_answer(id).is_some();
        self.settings.waits_out_outages
            && self.state.root_terms.timeout_s.is_none()
            && matches!(retry, Retry::Soon | Retry::After(_))
            && !self.is_program(id)
            && (has_answered || asked_ms(retry) > RETRY_AFTER_CAP_MS)
    }

    /// A person who watches can stop the wait or choose another model, so it has no limit then.
    fn patience_left(&self, id: AgentId) -> Millis {
        if self.is_watched { Millis::MAX } else { MAX_OUTAGE_MS.saturating_sub(self.outage_ms(id)) }
    }

    fn outage_ms(&self, id: AgentId) -> Millis {
        self.state.task(id).outage.map_or(0, |outage| self.now.saturating_sub(outage.since))
    }

    /// Waits for the next round, unless that is too long.
    fn stall(&mut self, id: AgentId, asked_ms: Millis, cause: String) {
        let (left_ms, outage_ms) = (self.patience_left(id), self.outage_ms(id));
        if left_ms == 0 || asked_ms > left_ms {
            let why = match left_ms {
                0 => format!("no answer for {} hours", MAX_OUTAGE_MS / 3_600_000),
                _ => format!("the server asks for a wait of {} s", asked_ms / 1000),
            };
            return self.strand(id, format!("{cause} ({why})"));
        }
        let outage = self.state.task(id).outage;
        let last_round = outage.and_then(|outage| outage.stalled_at).filter(|_| asked_ms == 0);
        let is_alone = last_round.is_some_and(|at| self.last_answer(id) > Some(at));
        if is_alone && outage.is_some_and(|outage| outage.lone_rounds >= MAX_LONE_ROUNDS) {
            return self
                .fail(id, cause + " (the provider answers other requests, but not this one)");
        }
        // So the work goes on at most a tenth of the outage late.
        let usual_ms = (outage_ms / 10).clamp(*OUTAGE_WAITS_MS.start(), *OUTAGE_WAITS_MS.end());
        let wait_ms = (asked_ms + self.rng.u64(usual_ms / 2..=usual_ms)).min(left_ms);
        let model = self.state.agent(id).spec.backend.name().to_owned();
        self.record(id, Record::Stalled { model, wait_ms, cause, is_alone });
    }

    /// Notes that the provider of the agent's model has been answering.
    pub(crate) fn note_answering(&mut self, id: AgentId) {
        let model = self.state.agent(id).model();
        self.answering.insert(provider_of(model).to_owned(), self.now);
        self.answering_models.insert(model.to_owned());
        self.setbacks.remove(&id);
    }

    fn last_answer(&self, id: AgentId) -> Option<Millis> {
        self.answering.get(provider_of(self.state.agent(id).model())).copied()
    }
}

/// The wait that the server has asked for.
fn asked_ms(retry: Retry) -> Millis {
    let wait = if let Retry::After(wait) = retry { wait } else { Duration::ZERO };
    millis(wait.as_secs_f64())
}

fn provider_of(model: &str) -> &str {
    model.split_once('/').map_or(model, |(provider, _)| provider)
}
