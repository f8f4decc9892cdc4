//! Tries a machine, with an empty workspace.

use std::time::Duration;

use musher_protocol::text::{headline, printable};
use tokio::{
    sync::watch,
    time::{Instant, timeout},
};

use super::{
    bootstrap,
    host::{Failure, Host},
    job::Job,
    link::Link,
    terms,
    wire::{Answer, Facts, Request},
};
use crate::WorkspaceSettings;

/// How long it waits for a place, and for Musher to be copied.
const TIME_LIMIT: Duration = Duration::from_secs(90);
const ROUND_TRIPS: usize = 5;
const MAX_FACT_CHARS: usize = 100;

/// What came of trying a machine that could be reached.
#[derive(Debug, Clone)]
pub enum MachineTrial {
    /// A worker answered.
    Works {
        /// What it found.
        facts: Facts,
        /// The quickest of a few.
        round_trip: Duration,
    },
    /// It was given up while it waited for this place.
    Queued(String),
}

pub(super) async fn run(host: &Host, settings: &WorkspaceSettings) -> Result<MachineTrial, String> {
    let (mut job, place) = (Job::default(), watch::Sender::new(host.place("")));
    let report = |text| _ = place.send_replace(text);
    let trial = timeout(TIME_LIMIT, async {
        let (link, carry) = Link::over(bootstrap::connect(host, &mut job, &report).await?, None);
        tokio::select! {
            biased;
            asked = ask(&link, terms::start(settings, &host.machine, None)) => asked,
            cause = carry => Err(Failure::Lost(cause)),
        }
    });
    let (trial, is_alive) = match trial.await {
        Ok(Ok(works)) => (Ok(works), true),
        Ok(Err(Failure::Fatal(cause))) => (Err(cause), true),
        Ok(Err(Failure::Lost(cause))) => (Err(job.explain(&cause).await), false),
        Err(_) => (Ok(MachineTrial::Queued(place.borrow().clone())), true),
    };
    job.end(host, is_alive).await;
    trial
}

async fn ask(link: &Link, start: Request) -> Result<MachineTrial, Failure> {
    let Answer::Started(mut facts) = link.ask(start).await? else {
        return Err(Failure::Fatal("it gave an answer of another kind".into()));
    };
    for fact in facts.sandbox.iter_mut().chain([&mut facts.host]) {
        *fact = printable(&headline(fact, MAX_FACT_CHARS)).into();
    }
    let mut round_trip = Duration::MAX;
    for _ in 0..ROUND_TRIPS {
        let began = Instant::now();
        link.ask(Request::Sync).await?;
        round_trip = round_trip.min(began.elapsed());
    }
    Ok(MachineTrial::Works { facts, round_trip })
}
