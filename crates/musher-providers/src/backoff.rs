//! The one back-off that all requests to a provider share.

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
    sync::Mutex,
    time::Duration,
};

use musher_protocol::{
    Delta, ModelError, Retry,
    limits::{RETRY_AFTER_CAP_MS, RETRY_BASE_MS, RETRY_CAP_MS},
    lock,
};
use tokio::time::{Instant, sleep};

const LONGEST_WAIT: Duration = Duration::from_millis(RETRY_AFTER_CAP_MS);
/// How long one attempt may be held back in all, while other requests get through.
const MAX_HELD: Duration = Duration::from_secs(600);
/// Held requests return over a quarter of the wait, within these bounds.
const MIN_SPREAD: Duration = Duration::from_millis(250);
const MAX_SPREAD: Duration = Duration::from_secs(10);

#[derive(Debug, Default)]
pub(crate) struct Backoff(Mutex<State>);

#[derive(Debug, Default)]
struct State {
    hold: Option<Hold>,
    /// By model: a wait beyond the cap is a spent quota, and a fallback model has its own.
    long_holds: HashMap<String, Hold>,
    /// Holds since the last sign of health. Refusals of requests that were sent together make one.
    holds_in_a_row: u32,
    tally: Tally,
}

#[derive(Debug, Clone)]
struct Hold {
    since: Instant,
    until: Instant,
    cause: String,
}

#[derive(Debug, Default, Clone, Copy)]
struct Tally {
    holds: u64,
    served: u64,
}

/// How long one attempt has been held back.
#[derive(Debug, Default)]
pub(crate) struct Patience {
    held: Duration,
    tally_when_held: Option<Tally>,
}

impl Backoff {
    /// The provider has answered `error`, a rate limit or an overload, to a request for `model`.
    pub(crate) fn note_busy(&self, model: &str, error: &ModelError) {
        let (mut state, now) = (lock(&self.0), Instant::now());
        let hold = |wait| Hold { since: now, until: now + wait, cause: error.message.clone() };
        let held_until = state.hold.as_ref().map(|it| it.until).filter(|until| *until > now);
        let wait = match (error.retry, held_until) {
            (Retry::After(wait), _) if wait > LONGEST_WAIT => {
                state.long_holds.insert(model.into(), hold(wait));
                return;
            }
            (Retry::After(wait), _) => wait,
            (Retry::Soon, None) => Duration::from_millis(
                (RETRY_BASE_MS << state.holds_in_a_row.min(16)).min(RETRY_CAP_MS),
            ),
            _ => return,
        };
        if held_until.is_none() {
            state.holds_in_a_row = state.holds_in_a_row.saturating_add(1);
            state.tally.holds += 1;
        }
        if held_until.is_none_or(|until| until < now + wait) {
            state.hold = Some(hold(wait));
        }
    }

    /// The provider has begun a reply.
    pub(crate) fn note_served(&self) {
        lock(&self.0).tally.served += 1;
    }

    /// The provider has finished a reply. A mere start says less: an overload can follow it.
    pub(crate) fn note_healthy(&self) {
        lock(&self.0).holds_in_a_row = 0;
    }

    pub(crate) fn holds(&self, model: &str) -> bool {
        lock(&self.0).hold_on(model, Instant::now()).is_some()
    }

    /// Returns when a request for `model` may go, or with the reason why it will not.
    pub(crate) async fn sit_out(
        &self,
        model: &str,
        patience: &mut Patience,
        on_delta: &mut (dyn FnMut(Delta<'_>) + Send),
    ) -> Result<(), ModelError> {
        while let Some((wait, cause)) = self.next_wait(model, patience)? {
            on_delta(Delta::HeldBack(wait, &cause));
            sleep(wait).await;
        }
        Ok(())
    }

    fn next_wait(
        &self,
        model: &str,
        patience: &mut Patience,
    ) -> Result<Option<(Duration, String)>, ModelError> {
        let (state, now) = (lock(&self.0), Instant::now());
        let Some(hold) = state.hold_on(model, now).cloned() else { return Ok(None) };
        let (left, tally) = (hold.until - now, state.tally);
        // The first to return was refused, and nobody has been served. Counting that against all
        // who wait lets a whole tree fail in as many rounds as one agent would.
        let refuses_all = patience
            .tally_when_held
            .is_some_and(|then| tally.holds > then.holds && tally.served == then.served);
        if left > LONGEST_WAIT || refuses_all || patience.held + left > MAX_HELD {
            let retry = Retry::After(Duration::from_secs(left.as_secs_f64().ceil() as u64));
            return Err(ModelError { message: hold.cause, retry });
        }
        let spread = ((hold.until - hold.since) / 4).clamp(MIN_SPREAD, MAX_SPREAD);
        // Each `RandomState` has keys of its own, so processes do not share their jitter.
        let jitter = RandomState::new().hash_one(()) as f64 / u64::MAX as f64;
        let wait = left + spread.mul_f64(jitter);
        *patience = Patience { held: patience.held + wait, tally_when_held: Some(tally) };
        Ok(Some((wait, hold.cause)))
    }
}

impl State {
    fn hold_on(&self, model: &str, now: Instant) -> Option<&Hold> {
        // The person may have raised the quota since, so an old refusal is put to the server again.
        let long_hold = self.long_holds.get(model).filter(|it| now < it.since + LONGEST_WAIT);
        let holds = long_hold.into_iter().chain(&self.hold);
        holds.filter(|hold| hold.until > now).max_by_key(|hold| hold.until)
    }
}
