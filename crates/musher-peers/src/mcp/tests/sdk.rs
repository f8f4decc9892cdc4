use futures_util::future::join_all;
use musher_protocol::ToolOutput;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::support::*;

const SDK: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/mcp/tests/sdk.py");

#[needs(python_mcp)]
#[tokio::test]
async fn a_server_on_the_python_sdk_works_over_both_transports() {
    let (local, distant) = (Session::new().await, Session::new().await);
    local.servers.add(stdio("python3", &[SDK, "stdio"])).unwrap();
    let (_server, url) = distant.listen("python3", SDK).await;
    distant.servers.add(remote(&url, None)).unwrap();

    for session in [local, distant] {
        let (servers, cancel) = (&session.servers, CancellationToken::new());
        let add = servers.tools("s").await.unwrap().remove(0);
        assert_eq!((add.description.as_str(), add.changes), ("Adds two numbers.", false));
        let sums = (0..20).map(|a| servers.call(&add.name, json!({"a": a, "b": 1}), &cancel));
        let expected: Vec<_> = (1..=20).map(|sum| ToolOutput::text(sum.to_string())).collect();
        assert_eq!(join_all(sums).await, expected);
        assert_eq!(session.call("revision").await.text, "2026-07-28");
        assert!(session.call("add").await.is_error);
        assert_eq!(session.call("picture").await.media[0].media_type, "image/png");
        assert!(servers.resources("s").await.text.starts_with("note://{name}"));
        assert_eq!(servers.read_resource("s", "note://one").await.text, "note one");
        session.cancel_a_call().await;
        assert_eq!(session.call("wait_for_cancellation").await.text, "cancelled");
        servers.close().await;
    }
}
