//! Requests that are made again without what the server refused.

use std::sync::Arc;

use musher_protocol::*;
use musher_testkit::{Response, Server, Value, json};

use super::wire::Client;
use crate::fixtures::*;

fn refusal(status: u16, message: &str) -> Response {
    Response::status(status, json!({"error": {"message": message}}))
}

/// The bodies of the requests so far, at `pointer`.
fn sent(server: &Server, pointer: &str) -> Value {
    server.requests().iter().map(|it| it.json().pointer(pointer).cloned()).collect()
}

#[tokio::test]
async fn refused_reasoning_is_dropped_once_and_what_is_thought_afterwards_goes_back() {
    for (api, objection) in [
        (Api::Anthropic, "messages.1.content.0: Invalid `signature` in `thinking` block"),
        (Api::Anthropic, "`thinking` blocks in the latest assistant message cannot be modified"),
        (Api::OpenaiResponses, "The encrypted content gAAA could not be verified."),
        (Api::OpenaiResponses, "Item 'rs_1' of type 'reasoning' was provided without its item."),
        (Api::OpenaiChat, "Invalid `signature` in `thinking` block"),
    ] {
        let server = Server::start(move |request| match request.index {
            0 => Response::default().and_reasoning("stale").and_call("get_weather", json!({})),
            _ if request.body.contains("stale") => refusal(400, objection),
            _ => Response::default().and_reasoning("fresh").and_call("get_weather", json!({})),
        });
        let (client, mut history) = (Client::new(&server, api), vec![Message::user("go")]);
        for _ in 0..3 {
            let reply = client.send(history.clone()).await.unwrap();
            history.extend(answered(reply.message, "ok"));
        }
        let requests = server.requests();
        assert!(requests.len() == 4 && requests[3].body.contains("fresh"), "{objection}");
    }
}

#[tokio::test]
async fn a_refused_thought_signature_gives_way_to_the_stand_in() {
    let server = Server::start(|request| match request.index {
        1 => refusal(400, "Corrupted thought signature."),
        _ => Response::default().and_reasoning("hm").and_call("get_weather", json!({})),
    });
    let client = Client::new(&server, Api::Gemini);
    let reply = client.clone().ask().await.unwrap();
    client.send([vec![Message::user("go")], answered(reply.message, "ok")].concat()).await.unwrap();
    let has_stand_in = |index: usize| server.requests()[index].body.contains("skip_thought");
    assert!(!has_stand_in(1) && has_stand_in(2));
}

#[tokio::test]
async fn an_account_that_may_not_see_reasoning_goes_on_without_and_is_not_asked_again() {
    let server = Server::start(|request| match request.body.contains("\"summary\"") {
        true => refusal(400, "Your organization must be verified to generate reasoning summaries."),
        false => Response::text("ok"),
    });
    let mut client = Client::new(&server, Api::OpenaiResponses);
    client.endpoint.sampling.reasoning_effort = Some(Effort::Low);
    for _ in 0..2 {
        client.clone().ask().await.unwrap();
    }
    let (asked, plain) = (json!({"effort": "low", "summary": "auto"}), json!({"effort": "low"}));
    assert_eq!(sent(&server, "/reasoning"), json!([asked, plain, plain]));
}

#[tokio::test]
async fn a_refused_effort_becomes_a_usual_one_and_then_none() {
    let server = Server::start(|request| match request.body.contains("reasoning_effort") {
        true => refusal(400, "Unsupported value: 'reasoning_effort'"),
        false => Response::text("ok"),
    });
    let mut client = Client::new(&server, Api::OpenaiChat);
    client.endpoint.sampling.reasoning_effort = Some(Effort::Max);
    for _ in 0..2 {
        client.clone().ask().await.unwrap();
    }
    assert_eq!(sent(&server, "/reasoning_effort"), json!(["max", "high", null, null]));
}

#[tokio::test]
async fn a_tool_whose_schema_is_still_refused_is_left_out_alone() {
    for (api, objection) in [
        (Api::Anthropic, "tools.1.custom.input_schema: JSON schema is invalid."),
        (Api::OpenaiChat, "Invalid schema for function 'Odd': 'x' is not a 'regex'."),
        (Api::Gemini, "* GenerateContentRequest.tools[0].function_declarations[1].parameters: bad"),
    ] {
        let server = Server::start(move |request| match request.offers("Odd") {
            true => refusal(400, objection),
            false => Response::text("ok"),
        });
        let mut request = request([Message::user("go")]);
        let tools = &mut Arc::make_mut(&mut request.profile).tools;
        tools
            .extend(["Odd", "last"].map(|name| ToolSpec { name: name.into(), ..tools[0].clone() }));
        Client::new(&server, api).complete(&request).await.unwrap();
        assert_eq!(server.requests()[1].tools, ["get_weather", "last"]);
    }
}

#[tokio::test]
async fn of_too_many_images_the_latest_stay() {
    let server = Server::start(|request| match request.media.len() {
        0..=3 => Response::text("ok"),
        _ => refusal(400, "Too many images provided. This model supports up to 3 images"),
    });
    let history = (1..=9).map(|width| shown(picture(width, 1)));
    Client::new(&server, Api::OpenaiChat).send(history.collect()).await.unwrap();
    let last = server.requests().pop().unwrap();
    assert_eq!(Vec::from_iter(last.media.iter().map(|it| size_of_image(&it.content).0)), [8, 9]);
}

#[tokio::test]
async fn nothing_is_left_out_for_good_on_a_wrong_guess_or_for_a_proxys_error_page() {
    let server = Server::replying([
        Response::status(500, "<html><link media=screen></html>"),
        refusal(400, "bad image"),
        refusal(400, "bad image, or is it?"),
        Response::text("ok"),
    ]);
    let client = Client::new(&server, Api::OpenaiChat);
    for is_answered in [false, false, true] {
        assert_eq!(client.send(vec![shown(picture(1, 1))]).await.is_ok(), is_answered);
    }
    assert_eq!(Vec::from_iter(server.requests().iter().map(|it| it.media.len())), [1, 1, 0, 1]);
}

#[tokio::test]
async fn an_output_limit_that_the_server_names_is_taken_at_once_and_remembered() {
    let server = Server::start(|request| match request.json()["max_tokens"].as_u64() {
        Some(8192) => Response::text("fits"),
        cap => refusal(400, &format!("max_tokens: {cap:?} > 8192, the most for new-20270101")),
    });
    let client = Client::new(&server, Api::Anthropic);
    for _ in 0..2 {
        assert_eq!(client.clone().ask().await.unwrap().message.text(), "fits");
    }
    assert_eq!(server.requests().len(), 3);
}
