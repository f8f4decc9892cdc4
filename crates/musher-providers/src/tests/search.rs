//! Search services, and the vendors' own search tools.

use musher_protocol::*;
use musher_testkit::{Response, Server, Value, json};

use super::wire::Client;
use crate::{Providers, VendorSearch, fixtures::KEY};

const BRAVE_PATH: &str = "/res/v1/web/search";

async fn search(api: SearchApi, server: &Server, path: &str) -> Result<Vec<Page>, String> {
    let key = (api != SearchApi::Searxng).then(|| ("SEARCH_KEY".into(), Secret::new(KEY)));
    let service =
        SearchService { api, base_url: format!("http://{}{path}", server.address()), key };
    Ok(Providers::default().search(&service, "a&b !c").await?.pages)
}

fn page(excerpt: &str) -> Page {
    Page { title: "T".into(), url: "https://a.test/".into(), excerpt: excerpt.into() }
}

#[tokio::test]
async fn each_service_is_asked_in_its_own_way() {
    let server = Server::replying([]);
    let result =
        json!({"title": "T", "url": "https://a.test/", "content": "x<", "description": "x&lt;"});
    server.publish("/search", 200, json!({"results": [result]}));
    server.publish(BRAVE_PATH, 200, json!({"type": "search", "web": {"results": [result]}}));
    for (api, base) in [
        (SearchApi::Searxng, "/"),
        (SearchApi::Tavily, "/search"),
        (SearchApi::Brave, ""),
        (SearchApi::Brave, "/res/v1/"),
    ] {
        assert_eq!(search(api, &server, base).await.unwrap(), [page("x<")]);
    }
    let expected = ["q=a%26b+%22%21c%22&format=json", r#"{"query":"a&b !c","max_results":10}"#];
    assert_eq!(server.inputs("/search"), expected);
    assert!(server.inputs(BRAVE_PATH)[0].starts_with("q=a%26b+%21c&count=10"));
    assert!(
        server.visits("/search")[1].contains(&("authorization".into(), format!("Bearer {KEY}")))
    );
    assert!(server.visits(BRAVE_PATH)[0].contains(&("x-subscription-token".into(), KEY.into())));

    server.publish(BRAVE_PATH, 200, json!({"type": "search"}));
    assert_eq!(search(SearchApi::Brave, &server, "").await.unwrap(), []);
}

#[tokio::test]
async fn a_failure_is_never_an_empty_result_and_names_its_fix() {
    let server = Server::replying([]);
    let blocked = r#"{"results": [], "unresponsive_engines": [["bing", "CAPTCHA"]]}"#;
    for (api, status, body, fix) in [
        (SearchApi::Searxng, 403, "", "HTTP 403; add json to search.formats"),
        (SearchApi::Searxng, 200, "<html>", "check search.api"),
        (SearchApi::Searxng, 200, blocked, "CAPTCHA"),
        (SearchApi::Searxng, 302, "", "check search.base_url"),
        (SearchApi::Tavily, 401, KEY, "([key]); check the key in SEARCH_KEY"),
        (SearchApi::Tavily, 432, "Over the plan's limit", "Over the plan's limit"),
    ] {
        server.publish("/search", status, body);
        let error = search(api, &server, "").await.unwrap_err();
        assert!(error.contains(fix), "{error}");
    }
}

/// The body of the request, and what a reply of these events found.
async fn at_vendor(api: Api, events: &[Value]) -> (Value, Result<Found, String>) {
    let reply = |it: Response, event| it.and_raw(format!("data: {event}\n\n"));
    let server = Server::replying([events.iter().fold(Response::text("So."), reply)]);
    let Client { providers, mut endpoint, deadlines } = Client::new(&server, api);
    endpoint.access.searches = true;
    let (request, mut search) = (VendorSearch::request("q"), VendorSearch::default());
    let on_delta = |delta: Delta<'_>| {
        if let Delta::Event(event) = delta {
            search.note(event);
        }
    };
    let key = Secret::new(KEY);
    let reply =
        providers.complete(&endpoint, Some(&key), &request, deadlines, on_delta).await.unwrap();
    let is_charged = search.cost(&reply).usd >= reply.cost.usd.map(|usd| usd + 0.01);
    let found = search.finish(&reply);
    assert_eq!(is_charged, found.is_ok());
    (server.requests()[0].json(), found)
}

#[tokio::test]
async fn each_vendors_tool_is_turned_on_and_only_its_results_count() {
    let hit = json!({"title": "T", "url": "https://a.test/", "uri": "https://a.test/", "cited_text": "x"});
    let block = |content| {
        let block = json!({"type": "web_search_tool_result", "content": content});
        json!({"type": "content_block_start", "index": 7, "content_block": block})
    };
    let delta = json!({"type": "citations_delta", "citation": hit});
    let citation = json!({"type": "content_block_delta", "index": 0, "delta": delta});
    let (body, found) = at_vendor(Api::Anthropic, &[block(json!([hit])), citation]).await;
    assert_eq!(body["tools"][0]["type"], "web_search_20250305");
    assert_eq!(found, Ok(Found { pages: vec![page("x"), page("")], summary: "So.".into() }));
    let (_, found) =
        at_vendor(Api::Anthropic, &[block(json!({"error_code": "unavailable"}))]).await;
    assert!(found.unwrap_err().contains("unavailable"));

    let item = json!({"type": "web_search_call", "action": {"type": "search", "sources": [hit]}});
    let done = json!({"type": "response.output_item.done", "output_index": 7, "item": item});
    let (body, found) = at_vendor(Api::OpenaiResponses, &[done]).await;
    assert_eq!(body["tools"], json!([{"type": "web_search", "external_web_access": false}]));
    assert_eq!(found.unwrap().pages, [page("")]);

    let grounding = json!({"webSearchQueries": ["q"], "groundingChunks": [{"web": hit}]});
    let chunk = json!({"candidates": [{"groundingMetadata": grounding}]});
    let (body, found) = at_vendor(Api::Gemini, &[chunk]).await;
    assert_eq!(body["tools"], json!([{"googleSearch": {}}]));
    assert_eq!(found.unwrap().pages, [page("")]);
    assert!(at_vendor(Api::Gemini, &[]).await.1.unwrap_err().contains("made no search"));
}
