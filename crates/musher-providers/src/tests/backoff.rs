//! Many requests meet one rate limit.

use std::{
    collections::HashSet,
    sync::{Arc, mpsc},
    time::Duration,
};

use musher_protocol::*;
use musher_testkit::{Response, Server, json};
use tokio::{
    task::{JoinSet, yield_now},
    time::{self, Instant},
};

use super::{
    assert_says,
    wire::{Client, NEVER},
};
use crate::{
    fixtures::*,
    transport::{Provider, Transport},
};

const MINUTE: Duration = Duration::from_secs(60);

fn provider() -> Arc<Provider> {
    let endpoint = Endpoint { max_concurrent_requests: 1, ..endpoint(Api::OpenaiChat, "") };
    Transport::default().provider(&endpoint)
}

fn refuse(provider: &Provider, retry: Retry) {
    provider.backoff.note_busy("one", &ModelError { message: "rate limited".into(), retry });
}

/// How long a request for `model` is held, which must be what it reports.
async fn held(provider: Arc<Provider>, model: &str) -> Result<Duration, ModelError> {
    let (start, mut reported) = (Instant::now(), Duration::ZERO);
    let mut on_delta = |delta: Delta<'_>| {
        let Delta::HeldBack(wait, _) = delta else { panic!("{delta:?}") };
        reported += wait;
    };
    drop(provider.admit(model, &mut on_delta).await?);
    assert!(start.elapsed().abs_diff(reported) < Duration::from_millis(10));
    Ok(start.elapsed())
}

#[tokio::test(start_paused = true)]
async fn all_requests_sit_out_the_stated_wait_and_return_apart() {
    let provider = provider();
    refuse(&provider, Retry::After(MINUTE));
    refuse(&provider, Retry::After(MINUTE / 60));
    let requests: JoinSet<_> = (0..50).map(|_| held(Arc::clone(&provider), "other")).collect();
    let waits: HashSet<_> = requests.join_all().await.into_iter().map(Result::unwrap).collect();
    assert!(waits.len() > 40, "{waits:?}");
    assert!(waits.iter().all(|wait| (MINUTE..MINUTE * 5 / 4).contains(wait)), "{waits:?}");
    assert!(held(provider, "one").await.unwrap().is_zero());
}

#[tokio::test(start_paused = true)]
async fn an_unstated_wait_doubles_with_each_round_of_refusals_until_a_reply_comes() {
    let provider = provider();
    for least_ms in [500, 1000, 2000, 4000, 8000, 16_000, 30_000, 30_000, 500] {
        if least_ms == 500 {
            provider.backoff.note_healthy();
        }
        (0..20).for_each(|_| refuse(&provider, Retry::Soon));
        let wait_ms = held(Arc::clone(&provider), "one").await.unwrap().as_millis();
        assert!((least_ms..least_ms * 2).contains(&wait_ms), "{wait_ms} for {least_ms}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_in_the_queue_is_held_too_and_lets_go_of_the_slot() {
    let provider = provider();
    let slot = provider.admit("one", &mut |_| {}).await.unwrap();
    let queued = JoinSet::from_iter([held(Arc::clone(&provider), "one")]);
    yield_now().await;
    refuse(&provider, Retry::After(MINUTE));
    drop(slot);
    yield_now().await;
    time::advance(MINUTE).await;
    assert!(held(Arc::clone(&provider), "one").await.unwrap().is_zero());
    assert!(queued.join_all().await.remove(0).unwrap() >= MINUTE);
}

#[tokio::test(start_paused = true)]
async fn a_limit_without_end_costs_every_waiter_an_attempt_but_a_limit_that_lets_some_by_does_not()
{
    for serves_some in [false, true] {
        let provider = provider();
        refuse(&provider, Retry::After(MINUTE));
        let requests: JoinSet<_> = (0..20).map(|_| held(Arc::clone(&provider), "one")).collect();
        time::sleep(MINUTE).await;
        if serves_some {
            provider.backoff.note_served();
        }
        refuse(&provider, Retry::After(MINUTE));
        let failures =
            Vec::from_iter(requests.join_all().await.into_iter().filter_map(Result::err));
        // The jitter can be nil, and then a request is out before the second refusal.
        assert!(if serves_some { failures.is_empty() } else { failures.len() > 15 });
        assert!(failures.iter().all(|it| it.message == "rate limited"));
        assert!(failures.iter().all(|it| matches!(it.retry, Retry::After(wait) if wait <= MINUTE)));
    }
}

#[tokio::test]
async fn a_wait_of_a_day_fails_later_requests_for_that_model_without_sending_them() {
    let limited = Response::status(429, "Daily quota").header("retry-after", 86_400);
    let server = Server::replying([limited, Response::text("other"), Response::text("raised")]);
    let client = Client { deadlines: NEVER, ..Client::new(&server, Api::OpenaiChat) };
    for _ in 0..3 {
        let error = client.clone().ask().await.unwrap_err();
        assert_says(&error, "rate limited (HTTP 429: Daily quota)");
        assert!(matches!(error.retry, Retry::After(wait) if wait > MINUTE * 1400));
    }
    let mut fallback = client.clone();
    fallback.endpoint.model = "other".into();
    assert_eq!(fallback.ask().await.unwrap().message.text(), "other");
    time::pause();
    time::advance(MINUTE * 2).await;
    time::resume();
    assert_eq!(client.ask().await.unwrap().message.text(), "raised");
}

#[tokio::test]
async fn a_refusal_in_any_form_holds_the_next_request_and_its_deadlines_back() {
    let in_body = json!({"error": {"details": [{"retryDelay": "100s"}]}});
    for (api, refusal) in [
        (Api::OpenaiChat, Response::status(429, "").header("retry-after", 100)),
        (Api::Gemini, Response::status(429, in_body)),
        (
            Api::OpenaiResponses,
            Response::text("a").and_error("tokens", "Rate limit. Try again in 100s."),
        ),
        (Api::Anthropic, Response::text("a").and_error("overloaded_error", "Retry in 100 seconds")),
    ] {
        let server = Server::replying([refusal, Response::text("ok")]);
        let Client { providers, endpoint, deadlines } = Client::new(&server, api);
        let (request, (sender, waits)) = (request([Message::user("go")]), mpsc::channel());
        let ask = || {
            providers.complete(&endpoint, None, &request, deadlines, |delta| {
                if let Delta::HeldBack(wait, _) = delta {
                    sender.send(wait).unwrap();
                }
            })
        };
        ask().await.unwrap_err();

        let mut second = std::pin::pin!(ask());
        time::pause();
        assert!(time::timeout(MINUTE, &mut second).await.is_err());
        assert!(waits.try_recv().unwrap() > MINUTE && server.requests().len() == 1);
        time::advance(MINUTE).await;
        time::resume();
        assert_eq!(second.await.unwrap().message.text(), "ok");
    }
}

#[tokio::test]
async fn other_failures_hold_nobody_back() {
    for (status, body) in [(500, ""), (401, ""), (429, "insufficient_quota")] {
        let server = Server::replying([Response::status(status, body).header("retry-after", 100)]);
        let client = Client::new(&server, Api::OpenaiChat);
        client.clone().ask().await.unwrap_err();
        assert!(!client.providers.transport.provider(&client.endpoint).backoff.holds("one"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_that_others_always_beat_is_held_for_ten_minutes_at_most() {
    let provider = provider();
    refuse(&provider, Retry::After(MINUTE));
    let (start, mut starved) = (Instant::now(), std::pin::pin!(held(Arc::clone(&provider), "one")));
    let outcome = loop {
        match time::timeout(MINUTE / 2, &mut starved).await {
            Ok(outcome) => break outcome,
            Err(_) => assert!(start.elapsed() < MINUTE * 11),
        }
        provider.backoff.note_served();
        refuse(&provider, Retry::After(MINUTE));
    };
    assert_says(&outcome.unwrap_err(), "rate limited");
    assert!(start.elapsed() > MINUTE * 9);
}
