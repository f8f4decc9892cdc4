//! Ollama behind a compatible API, at an address that does not give it away.

use musher_protocol::*;
use musher_testkit::{Response, Server, json};

use super::{assert_says, wire::Client};

/// A reply of Ollama's compatible API.
fn compatible(prompt_tokens: u64) -> Response {
    let chunk = json!({
        "system_fingerprint": "fp_ollama",
        "choices": [{"delta": {"content": "blind"}, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": prompt_tokens, "completion_tokens": 1},
    });
    Response::raw([format!("data: {chunk}\n\n")])
}

#[tokio::test]
async fn ollama_is_recognised_by_its_reply_and_asked_through_its_own_api_from_then_on() {
    let server = Server::replying([compatible(9)]);
    server.publish("/api/version", 200, json!({"version": "0.24.0"}));
    let reply = json!({"message": {"content": "whole"}, "done": true});
    server.publish("/api/chat", 200, format!("{reply}\n"));
    let client = Client::new(&server, Api::OpenaiChat);
    for _ in 0..2 {
        assert_eq!(client.clone().ask().await.unwrap().message.text(), "whole");
    }
    let sent = server.inputs("/api/chat");
    assert!(sent[1].contains(r#""truncate":false"#) && sent[1].contains(r#""num_ctx":32768"#));
}

#[tokio::test]
async fn behind_a_proxy_a_count_that_stops_growing_asks_for_compaction() {
    let server = Server::replying([4000, 4000, 4050, 4060].map(compatible));
    let (client, mut history) = (Client::new(&server, Api::OpenaiChat), Vec::new());
    for words in [2000, 30] {
        history.push(Message::user("word ".repeat(words)));
        history.push(client.send(history.clone()).await.unwrap().message);
    }
    history.push(Message::user("word ".repeat(500)));
    let error = client.send(history).await.unwrap_err();
    assert_says(&error, "read only 4060 tokens");
    assert_eq!(error.retry, Retry::Compacted);
}

#[tokio::test]
async fn an_old_ollama_that_truncates_in_its_own_api_is_found_out_too() {
    let server = Server::replying([]);
    let reply = json!({"message": {"content": "blind"}, "done": true, "prompt_eval_count": 8192});
    server.publish("/api/chat", 200, format!("{reply}\n"));
    let client = Client::new(&server, Api::Ollama);
    let send = |words| client.send(vec![Message::user("word ".repeat(words))]);
    assert!(send(8000).await.is_ok());
    assert_eq!(send(9000).await.unwrap_err().retry, Retry::Compacted);
}
