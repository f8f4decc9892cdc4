//! What siblings share, who goes first, and what it costs.

use std::pin::pin;

use musher_protocol::*;
use musher_testkit::{Gate, Response, Server};
use tokio::{
    task::JoinSet,
    time::{Instant, timeout},
};

use super::{
    bodies::body,
    wire::{Client, wait},
};
use crate::{
    cache::{MAX_SIBLING_WAIT, Prefixes},
    fixtures::*,
    formats,
};

#[test]
fn siblings_send_the_same_bytes_up_to_their_tasks_with_a_mark_or_a_key_where_one_is_needed() {
    for (api, dialect, model, aid) in [
        (Api::Anthropic, Dialect::Anthropic, "claude-opus-5", "Be brief.\",\"cache_control"),
        (Api::OpenaiChat, Dialect::Openrouter, "anthropic/claude", "Be brief.\",\"cache_control"),
        (Api::OpenaiChat, Dialect::Openai, "gpt-5", "prompt_cache_key"),
        (Api::OpenaiResponses, Dialect::Azure, "gpt-5", "prompt_cache_key"),
        (Api::OpenaiResponses, Dialect::Openai, "gpt-6.3", "Be brief.\",\"prompt_cache_breakpoint"),
        (Api::Gemini, Dialect::Gemini, "gemini-3", "Be brief."),
    ] {
        let [first, second] = ["TASK one", "TASK two"].map(|task| {
            let request = request([Message::user(task)]);
            let body = formats::of(api).body(&vendor(api, dialect, model), &request).into_value();
            body.to_string().split("TASK").next().unwrap().to_owned()
        });
        assert_eq!(first, second);
        assert!(first.contains("get_weather") && first.contains(aid), "{first}");
    }
    let elsewhere = body(&vendor(Api::OpenaiResponses, Dialect::Generic, "gpt-6.3"), []);
    assert!(!elsewhere.to_string().contains("cache"), "{elsewhere}");
}

#[tokio::test]
async fn tokens_read_from_the_cache_and_written_to_it_have_their_own_prices() {
    let server = Server::start(|_| Response::text("ok").usage(1000, 100).cached(600, 300));
    for api in APIS {
        let reply = Client::new(&server, api).ask().await.unwrap();
        let cost_usd = if api == Api::Gemini { 0.0011 } else { 0.0014 };
        assert_eq!((reply.tokens.input, reply.cost.usd), (1000, Some(cost_usd)), "{api:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_sibling_waits_for_the_first_only_while_that_can_help() {
    let (prefixes, profile) = (Prefixes::default(), request([]).profile);
    let claude = vendor(Api::Anthropic, Dialect::Anthropic, "one");
    let wait_for = async |endpoint: &Endpoint, profile: &Profile| {
        let start = Instant::now();
        prefixes.await_turn(formats::of(endpoint.api), endpoint, profile).await;
        start.elapsed()
    };
    let first = prefixes.await_turn(formats::of(claude.api), &claude, &profile).await;
    assert_eq!(wait_for(&claude, &profile).await, MAX_SIBLING_WAIT);
    assert!(wait_for(&claude, &Profile::default()).await.is_zero());
    assert!(wait_for(&vendor(Api::Anthropic, Dialect::Llamacpp, "one"), &profile).await.is_zero());

    let mut second = pin!(prefixes.await_turn(formats::of(claude.api), &claude, &profile));
    assert!(timeout(MAX_SIBLING_WAIT / 2, &mut second).await.is_err());
    drop(first);
    let second = second.await.unwrap();
    assert_eq!(wait_for(&claude, &profile).await, MAX_SIBLING_WAIT, "the second now goes first");
    second.note_cached();
    let _third = prefixes.await_turn(formats::of(claude.api), &claude, &profile).await;
    assert!(wait_for(&claude, &profile).await.is_zero());
}

#[tokio::test]
async fn siblings_follow_as_soon_as_the_first_response_starts() {
    let (start, end) = (Gate::new(), Gate::new());
    let response = Response::text("ok").hold_headers(&start).and_hold(&end);
    let server = Server::start(move |_| response.clone());
    let mut client = Client::new(&server, Api::Anthropic);
    client.endpoint.dialect = Dialect::Anthropic;
    let asks: JoinSet<_> = (0..5).map(|_| client.clone().ask()).collect();
    wait(&start, Gate::wait_until_reached, 1).await;
    // A whole exchange on another connection gives the siblings time to arrive, if they are coming.
    client.providers.probe(&client.endpoint, None).await.unwrap();
    assert_eq!(server.requests().len(), 1);
    start.open();
    wait(&end, Gate::wait_until_reached, 5).await;
    end.open();
    assert!(asks.join_all().await.iter().all(Result::is_ok));
}
