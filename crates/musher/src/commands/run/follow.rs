//! Follows a session until its tree is idle or a signal suspends it.

use std::time::Duration;

use musher_host::task::Task;
use musher_protocol::{Event, RunReport, Status};
use musher_runtime::{Hold, Runtime, Session};
use musher_view::units;
use tokio::time::{sleep, timeout};

use super::{Format, outcome};
use crate::{
    exit::{Exit, Failure},
    output,
    progress::{Progress, next_batch},
    signals::Signals,
};

/// How long a reader that has stopped reading holds up the answer, or the exit after a signal.
const READER_PATIENCE: Duration = Duration::from_secs(2);
/// The same after a second signal.
const LAST_WORDS_PATIENCE: Duration = Duration::from_millis(100);

/// A session that has its work, and how to show it.
pub(crate) struct Run {
    pub(crate) runtime: Runtime,
    pub(crate) session: Hold,
    pub(crate) progress: Progress,
    pub(crate) format: Format,
    /// Whether `musher run --resume` will find the session.
    pub(crate) is_resumable: bool,
    /// How long the session stays open after the answer, while jobs run.
    pub(crate) keeps_jobs_for: Option<Duration>,
}

impl Run {
    /// Ends with the runtime shut down, unless a second signal left no time for that.
    pub(crate) async fn follow(self, signals: &mut Signals) -> Result<Exit, Failure> {
        let (session, format, is_resumable) =
            (self.session.clone(), self.format, self.is_resumable);
        let mut work = Box::pin(self.see_through());
        let exit = match signals.unless_one_comes(&mut work).await {
            Ok(outcome) => return outcome,
            Err(exit) => exit,
        };

        session.begin_closing();
        let readers_are_stuck = async {
            _ = session.closed().await;
            sleep(READER_PATIENCE).await;
        };
        let exit = tokio::select! {
            _ = &mut work => return Ok(exit),
            () = readers_are_stuck => exit,
            again = signals.next() => again,
        };
        if !session.is_closed() {
            drop(work);
            // The live tree is erased when its task is dropped.
            tokio::task::yield_now().await;
            let failure =
                Failure { exit, message: "a second signal interrupted the shutdown".into() };
            let failed = outcome::report_of_failure(Some(session.id()), &failure);
            let report = RunReport { status: Status::Suspended, ..failed };
            _ = timeout(LAST_WORDS_PATIENCE, outcome::announce(&report, format, is_resumable))
                .await;
        }
        Ok(exit)
    }

    /// The session runs and closes on its own tasks, so a slow reader of our output cannot block it.
    async fn see_through(self) -> Result<Exit, Failure> {
        let Self { runtime, session, progress, format, is_resumable, keeps_jobs_for } = self;
        let mut progress = Task::spawn(progress.follow(session.clone(), keeps_jobs_for.is_some()));
        let events = (format == Format::Events).then(|| Task::spawn(print_events(session.clone())));

        // If this fails, the session has closed, and `close` tells why.
        _ = session.until_idle().await;
        let stay = keeps_jobs_for.filter(|_| session.has_running_jobs());
        let report = if stay.is_some() { session.report().await } else { session.close().await };
        let report = report
            .unwrap_or_else(|error| outcome::report_of_failure(Some(session.id()), &error.into()));
        let listed = match events {
            Some(events) => events.await.unwrap_or_else(|panic| Err(Failure::failed(panic))),
            None => Ok(()),
        };
        let is_shown = timeout(READER_PATIENCE, &mut progress).await.is_ok();
        let announced = outcome::announce(&report, format, is_resumable).await;
        if let Some(limit) = stay {
            keep_jobs(&session, limit).await;
        }
        if !is_shown {
            _ = progress.await;
        }
        runtime.shut_down().await;
        listed.and(announced).map(|()| report.status.into())
    }
}

/// The jobs stay Musher's own, so they still end with it, however it ends.
async fn keep_jobs(session: &Session, limit: Duration) {
    let (span, pid) = (units::span(limit.as_secs_f64()), std::process::id());
    let notice =
        format!("Keeping jobs running for up to {span}. Ctrl-C or `kill {pid}` ends them.");
    let stay = async {
        _ = timeout(limit, session.until_jobs_end()).await;
        _ = session.close().await;
    };
    tokio::join!(output::tell(notice), stay);
}

async fn print_events(session: Session) -> Result<(), Failure> {
    let mut events = session.subscribe(session.opened_after());
    while let Some(batch) = next_batch(&mut events).await? {
        let lines = batch.iter().map(|event| output::json_line::<Event>(event));
        output::print_drawn(lines.collect::<Result<_, _>>()?).await?;
    }
    Ok(())
}
