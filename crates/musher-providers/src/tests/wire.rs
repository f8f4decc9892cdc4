//! Whole requests against the scripted server, which fails a test that sends an invalid history.

#![expect(clippy::disallowed_methods, reason = "the server's waits block")]

use std::{pin::pin, sync::Arc, time::Duration};

use musher_protocol::*;
use musher_testkit::{self as kit, Gate, PATIENCE, Response, Server, json};
use tokio::{
    task::{JoinSet, spawn_blocking},
    time,
};

use super::assert_says;
use crate::{Deadlines, Providers, fixtures::*};

pub(super) const NEVER: Deadlines = Deadlines { idle: Duration::MAX, progress: Duration::MAX };
const BRIEF: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub(super) struct Client {
    pub(super) providers: Arc<Providers>,
    pub(super) endpoint: Endpoint,
    pub(super) deadlines: Deadlines,
}

impl Client {
    pub(super) fn new(server: &Server, api: Api) -> Self {
        let deadlines = Deadlines { idle: PATIENCE, progress: PATIENCE };
        Self { providers: Arc::default(), endpoint: endpoint(api, &server.base_url()), deadlines }
    }

    pub(super) async fn send(&self, history: Vec<Message>) -> Result<Reply, ModelError> {
        self.complete(&request(history)).await
    }

    pub(super) async fn complete(&self, request: &ModelRequest) -> Result<Reply, ModelError> {
        let key = Secret::new(format!("{KEY}\n"));
        self.providers.complete(&self.endpoint, Some(&key), request, self.deadlines, |_| {}).await
    }

    pub(super) async fn ask(self) -> Result<Reply, ModelError> {
        self.send(vec![Message::user("go")]).await
    }
}

/// The outcome of `response` in each format.
async fn outcomes(response: Response) -> Vec<Result<Reply, ModelError>> {
    let server = Server::start(move |_| response.clone());
    let mut outcomes = Vec::new();
    for api in APIS {
        outcomes.push(Client::new(&server, api).ask().await);
    }
    assert_eq!(server.requests().len(), APIS.len(), "one attempt each");
    outcomes
}

async fn assert_fails(response: Response, retry: Retry, text: &str) {
    for error in outcomes(response).await.into_iter().map(Result::unwrap_err) {
        assert_says(&error, text);
        assert_eq!(error.retry, retry, "{error}");
    }
}

pub(super) async fn wait(gate: &Gate, until: fn(&Gate, usize), count: usize) {
    let gate = gate.clone();
    spawn_blocking(move || until(&gate, count)).await.unwrap();
}

#[tokio::test]
async fn a_conversation_goes_round_on_one_connection_even_after_malformed_arguments() {
    for api in APIS {
        let first = Response::default().and_reasoning("hm").and_text("Let me ").and_text("look.");
        let first =
            first.and_call("get_weather", json!({"city": "Oslo"})).and_raw_call("f", "{oops");
        let server = Server::replying([first.usage(1000, 500), Response::text("Cold.")]);
        let client = Client::new(&server, api);
        let reply = client.clone().ask().await.unwrap();
        assert_eq!((reply.finish, reply.cost.usd), (Finish::Complete, Some(0.003)));
        assert_eq!(reply.message.calls().nth(1).unwrap().arguments, "{oops");

        let history = [vec![Message::user("go")], answered(reply.message, "snow")].concat();
        assert_eq!(client.send(history).await.unwrap().message.text(), "Cold.");
        let seen = &server.requests()[1];
        assert_eq!((seen.connection, &*seen.system, &*seen.model), (0, "Be brief.", "one"));
        let reasoning = if api == Api::Gemini { "signed-by-gemini" } else { "\"hm\"" };
        assert!(seen.offers("get_weather") && seen.body.contains(reasoning));
        let kit::Message::Assistant { text, calls } = &seen.messages[1] else { panic!() };
        assert_eq!((&**text, &calls[0].arguments), ("Let me look.", &json!({"city": "Oslo"})));
        assert_eq!(calls[1].arguments, json!({"invalid_arguments": "{oops"}));
        assert!(seen.headers.iter().any(|(_, value)| value.ends_with(KEY)));
    }
}

#[tokio::test]
async fn a_connection_to_llama_cpp_is_never_used_twice() {
    let server = Server::start(|_| Response::text("ok").header("server", "llama.cpp"));
    let client = Client::new(&server, Api::OpenaiChat);
    for connection in 0..3 {
        client.clone().ask().await.unwrap();
        assert_eq!(server.requests()[connection].connection, connection);
    }
}

#[tokio::test]
async fn a_server_that_is_down_is_named() {
    // Bound but not listening, so the port is ours and refuses connections.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let endpoint = endpoint(Api::Anthropic, &format!("http://{}", socket.local_addr().unwrap()));
    let error =
        Client { providers: Arc::default(), endpoint, deadlines: NEVER }.ask().await.unwrap_err();
    assert_says(&error, "cannot reach the server");
    assert_says(&error, "providers.acme.base_url (http://127.0.0.1:");
    assert_eq!(error.retry, Retry::Unreachable);
}

#[tokio::test]
async fn a_reply_that_was_cut_short_or_declined_is_never_complete() {
    for (sent, expected) in [
        (kit::Finish::Length, Finish::Truncated),
        (kit::Finish::Other("pause_turn"), Finish::Truncated),
        (kit::Finish::Refusal, Finish::Refused),
    ] {
        for outcome in outcomes(Response::raw_call("write", "{\"path\": \"a").finish(sent)).await {
            assert_eq!(outcome.unwrap().finish, expected);
        }
    }
}

#[tokio::test]
async fn a_stream_that_goes_wrong_is_never_a_success() {
    let (text, soon) = (Response::text("half"), Retry::Soon);
    assert_fails(text.clone().finish(kit::Finish::Missing), soon, "without a finish reason").await;
    assert_fails(Response::raw([""]), soon, "without a finish reason").await;
    assert_fails(text.clone().finish(kit::Finish::Other("error")), soon, "gave up").await;
    assert_fails(text.clone().and_cut(), soon, "connection broke").await;
    assert_fails(text.clone().and_raw("data: {oops\n\n"), Retry::Briefly, "cannot read this event")
        .await;
    assert_fails(text.clone().and_error("overloaded_error", "Busy"), soon, "Busy").await;
    assert_fails(text.and_error("invalid_request_error", "Bad"), Retry::Never, "Bad").await;
}

#[tokio::test]
async fn a_body_that_is_not_a_stream_is_named_and_not_read_to_its_end() {
    let endless = |status| Response::status(status, "<html>".repeat(20_000)).and_hold(&Gate::new());
    assert_fails(endless(200), Retry::Never, "not an event stream. Check providers.acme").await;
    assert_fails(Response::status(200, "{}"), Retry::Never, "It began: {}").await;
    let wait = Retry::After(Duration::from_secs(2));
    assert_fails(endless(503).header("retry-after", 2), wait, "HTTP 503: <html>").await;
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let elsewhere = Server::replying([]);
    let location = format!("{}/messages?key={KEY}", elsewhere.base_url());
    assert_fails(Response::status(307, "").header("location", location), Retry::Never, "=[key]")
        .await;
    assert!(elsewhere.requests().is_empty());
}

#[tokio::test]
async fn a_key_that_no_header_can_carry_is_refused_without_being_shown() {
    let server = Server::replying([]);
    let Client { providers, endpoint, .. } = Client::new(&server, Api::Anthropic);
    let (key, request) = (Secret::new("first\nsecond"), request([]));
    let error =
        providers.complete(&endpoint, Some(&key), &request, NEVER, |_| {}).await.unwrap_err();
    assert_says(&error, "ACME_KEY");
    assert!(error.retry == Retry::Account && !error.message.contains("first"));
}

#[tokio::test]
async fn a_stall_at_any_point_ends_at_its_deadline() {
    let (gate, call) = (Gate::new(), Response::call("read", json!({"path": "a"})));
    let (idle, stuck) =
        (Deadlines { idle: BRIEF, ..NEVER }, Deadlines { progress: BRIEF, ..NEVER });
    for (response, deadlines, setting) in [
        (call.clone().hold_headers(&gate), idle, "stream_idle_s"),
        (call.clone().hold_before_chunk(0, &gate), idle, "stream_idle_s"),
        (call.clone().hold_in_arguments(&gate), idle, "stream_idle_s"),
        (call.and_keep_alive(&gate), stuck, "stream_progress_s"),
    ] {
        let server = Server::start(move |_| response.clone());
        for api in APIS {
            let error = Client { deadlines, ..Client::new(&server, api) }.ask().await.unwrap_err();
            assert_says(&error, setting);
            assert_eq!(error.retry, Retry::Soon);
        }
    }
}

#[tokio::test]
async fn a_finished_reply_is_kept_however_its_stream_ends() {
    let event =
        "data: {\"choices\":[{\"delta\":{\"content\":\"hi\"},\"finish_reason\":\"stop\"}]}\n\n";
    let done = Response::raw([event, "data: [DONE]\n\n"]);
    for response in [Response::raw([event]).and_cut(), done.and_keep_alive(&Gate::new())] {
        let server = Server::replying([response]);
        assert_eq!(Client::new(&server, Api::OpenaiChat).ask().await.unwrap().message.text(), "hi");
    }
}

#[tokio::test]
async fn text_is_handed_over_before_the_reply_ends() {
    for api in APIS {
        let gate = Gate::new();
        let server =
            Server::replying([Response::text("a").and_hold(&gate).and_text("b").no_usage()]);
        let Client { providers, endpoint, deadlines } = Client::new(&server, api);
        let request = request([Message::user("go")]);
        let reply = providers.complete(&endpoint, None, &request, deadlines, |_| gate.open()).await;
        let input = server.requests()[0].body.len().div_ceil(4) as u64;
        assert_eq!(reply.unwrap().tokens, Tokens { input, output: 1 });
    }
}

#[tokio::test]
async fn a_queued_request_spends_none_of_its_deadline_and_gets_the_slot_of_a_dropped_one() {
    let gate = Gate::new();
    let server = Server::replying([Response::text("a").and_hold(&gate), Response::text("b")]);
    let mut client = Client::new(&server, Api::OpenaiChat);
    client.endpoint.max_concurrent_requests = 1;
    let mut holder = JoinSet::new();
    holder.spawn(Client { deadlines: NEVER, ..client.clone() }.ask());
    wait(&gate, Gate::wait_until_reached, 1).await;

    let mut queued = pin!(client.ask());
    time::pause();
    assert!(time::timeout(PATIENCE * 10, &mut queued).await.is_err());
    time::resume();
    assert_eq!(server.requests().len(), 1);

    drop(holder);
    wait(&gate, Gate::wait_until_hung_up, 1).await;
    assert_eq!(queued.await.unwrap().message.text(), "b");
}

#[tokio::test]
async fn a_thousand_streams_are_open_at_once_and_the_rest_queue() {
    let gate = Gate::new();
    let response = Response::text("a").and_hold(&gate).and_text("b");
    let server = Server::start(move |_| response.clone());
    let mut client = Client::new(&server, Api::OpenaiChat);
    client.endpoint.max_concurrent_requests = 1000;
    let asks: JoinSet<_> = (0..1010).map(|_| client.clone().ask()).collect();
    wait(&gate, Gate::wait_until_reached, 1000).await;
    gate.let_through(3);
    wait(&gate, Gate::wait_until_reached, 1003).await;
    assert_eq!(gate.reached(), 1003);
    gate.open();
    assert!(asks.join_all().await.into_iter().all(|reply| reply.unwrap().message.text() == "ab"));
}

#[tokio::test]
async fn a_responses_reply_that_fills_its_cap_is_truncated_whatever_the_server_calls_it() {
    for (output_tokens, finish) in [(49, Finish::Complete), (50, Finish::Truncated)] {
        let server = Server::replying([Response::text("half").usage(9, output_tokens)]);
        let mut client = Client::new(&server, Api::OpenaiResponses);
        client.endpoint.sampling.max_output_tokens = Some(50);
        assert_eq!(client.ask().await.unwrap().finish, finish);
    }
}

/// Roots are read from the environment, so this test runs itself again with the certificate there.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn https_works_only_with_a_certificate_that_is_trusted() {
    let server = Server::start_https(|_| Response::text("ok"));
    if std::env::var("SSL_CERT_FILE").is_ok_and(|file| file == kit::CERTIFICATE_FILE) {
        for api in APIS {
            assert_eq!(Client::new(&server, api).ask().await.unwrap().message.text(), "ok");
        }
        return;
    }
    let error = Client::new(&server, Api::OpenaiChat).ask().await.unwrap_err();
    assert_says(&error, "SSL_CERT_FILE");
    assert!(error.retry == Retry::Never && server.requests().is_empty());

    let mut again = std::process::Command::new(std::env::current_exe().unwrap());
    let again = again.arg("https_works_only").env("SSL_CERT_FILE", kit::CERTIFICATE_FILE);
    let report = String::from_utf8(again.output().unwrap().stdout).unwrap();
    assert!(report.contains("ok. 1 passed"), "{report}");
}
