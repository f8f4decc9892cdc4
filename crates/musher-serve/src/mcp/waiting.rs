//! A call's wait for its run.

use std::time::Duration;

use musher_protocol::{Activity, AgentId};
use musher_runtime::{Error, Session};
use rmcp::model::CallToolResponse;
use tokio::time::{Instant, sleep_until};

use super::{
    call::{Call, Halt, Retry},
    outcome, person, progress, tasks,
};

/// The longest that `wait_s` gets.
const MAX_WAIT_S: f64 = 86_400.0;
/// Times that one call asks for input before it returns `running`. Clients give up after ten.
const MAX_INPUT_ROUNDS: u8 = 8;

pub(super) struct Wait {
    deadline: Instant,
    /// Whether this call began the run, so that the caller has yet to learn its id.
    pub(super) is_new: bool,
    pub(super) is_debugged: bool,
    /// For the caller, with the result.
    pub(super) notes: Vec<String>,
}

impl Wait {
    /// A wait that ends `wait_s` from now, so that the time to start the run counts too.
    pub(super) fn of(wait_s: f64) -> Self {
        let deadline = Instant::now() + Duration::from_secs_f64(wait_s.clamp(0.0, MAX_WAIT_S));
        Self { deadline, is_new: false, is_debugged: false, notes: Vec::new() }
    }

    /// Gives the run's result, or `running` at the deadline, or a task to a client that takes one.
    pub(super) async fn on(
        self,
        call: &Call<'_>,
        session: &Session,
    ) -> Result<CallToolResponse, Halt> {
        call.client.remember(session.id());
        let report = match self.see_through(call, session).await {
            Ok(Some(early)) => return early,
            Ok(None) => session.report().await,
            Err(error) => Err(error),
        };
        let (report, transcript) = match report {
            Ok(report) if self.is_debugged => (report, outcome::transcript(session).await.ok()),
            Ok(report) => (report, None),
            Err(Error::Closed) => (session.closed().await?, None),
            Err(error) => return Err(error.into()),
        };
        let warnings = session.warnings().into_iter().filter(|_| self.is_new);
        let waits = (!session.open_requests().is_empty())
            .then(|| "An agent waits for the user, who is asked directly; keep waiting.".into());
        let notes = self.notes.into_iter().chain(warnings).chain(waits).chain(transcript);
        Ok(outcome::result(&report, notes.collect()).into())
    }

    /// Gives `None` once it is time to tell how the run stands, or else what to say instead.
    async fn see_through(
        &self,
        call: &Call<'_>,
        session: &Session,
    ) -> Result<Option<Result<CallToolResponse, Halt>>, Error> {
        person::take_answers(session, &call.responses).await?;
        // A task whose id never arrives could not be cancelled.
        if call.capabilities.supports_tasks() && call.is_awaited() {
            let overview = session.overview().await?;
            if overview.activity != Activity::Idle {
                return Ok(Some(Ok(tasks::create(session, overview.last_seq).await?.into())));
            }
        }
        person::relay_between_calls(call, session);
        // Subscribed before the race, so that even a wait of no time shows what the run asks.
        let events = session.live_events().await?;
        tokio::select! {
            biased;
            () = call.cancelled() => {
                session.interrupt(AgentId::ROOT).await?;
            }
            // Hanging up is both how such a client cancels and how it times out. Work that it can
            // come back to goes on; work that nobody could ever collect or stop does not.
            () = call.abandoned() => if self.is_new {
                session.interrupt(AgentId::ROOT).await?;
            },
            idle = session.until_idle() => idle?,
            forms = person::attend(call, session, events) => {
                let rounds = match call.retry {
                    Some(Retry::Run(_, rounds)) => rounds,
                    Some(Retry::Roots) | None => 0,
                };
                if rounds < MAX_INPUT_ROUNDS {
                    return Ok(Some(Err(Retry::Run(session.id(), rounds + 1).asking_for(forms?))));
                }
            }
            Err(error) = progress::report(call, session) => return Err(error),
            () = sleep_until(self.deadline) => {}
        }
        Ok(None)
    }
}
