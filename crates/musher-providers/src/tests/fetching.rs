//! Probes and downloads.

use std::time::Duration;

use musher_protocol::*;
use musher_testkit::{PATIENCE, Server};

use super::assert_says;
use crate::{Providers, fixtures::*};

#[tokio::test]
async fn a_probe_shows_the_key_to_the_list_of_models_and_asks_no_model() {
    let (server, providers, key) = (Server::replying([]), Providers::default(), Secret::new(KEY));
    let probe = async |api| providers.probe(&endpoint(api, &server.base_url()), Some(&key)).await;
    for api in APIS {
        assert!(probe(api).await.unwrap());
        let headers = server.visits("/v1/models").pop().unwrap();
        assert!(headers.iter().any(|(_, value)| value.ends_with(KEY)));
    }
    server.publish("/v1/models", 401, KEY);
    let error = probe(Api::Gemini).await.unwrap_err();
    assert_says(&error, "(HTTP 401: [key]). Check the key in ACME_KEY");
    for status in [400, 404, 405, 501] {
        server.publish("/v1/models", status, "");
        assert!(!probe(Api::Gemini).await.unwrap(), "{status}");
    }
}

#[tokio::test]
async fn a_download_is_whole_or_says_why_not() {
    let (server, providers) = (Server::replying([]), Providers::default());
    server.publish("/v1/list", 200, "12345");
    let download = async |path: &str, max_bytes| {
        providers.download(&(server.base_url() + path), max_bytes, PATIENCE).await
    };
    assert_eq!(download("/list", 5).await.unwrap(), b"12345");
    assert_eq!(download("/list", 4).await.unwrap_err(), "it is larger than 4 bytes");
    assert!(download("/gone", 5).await.unwrap_err().contains("HTTP 404"));
    assert!(
        providers.download("list.json", 5, PATIENCE).await.unwrap_err().contains("not an http")
    );
}

#[tokio::test(start_paused = true)]
async fn a_server_that_never_answers_is_given_up() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, providers) =
        (format!("http://{}", listener.local_addr().unwrap()), Providers::default());
    let download = providers.download(&url, 5, Duration::from_secs(3)).await;
    assert_eq!(download.unwrap_err(), "it took more than 3 s");
    let probe = providers.probe(&endpoint(Api::OpenaiChat, &url), None).await;
    assert_says(&probe.unwrap_err(), "no answer in 10 s");
}
