//! Searching the web, and reading what was found.

use musher_testkit::Running;

use super::*;

fn search() -> Response {
    Response::call("web_search", json!({ "query": "sled dogs" }))
}

#[test]
fn a_child_reads_unasked_what_its_parent_found_at_the_users_service() {
    let scene = Scene::speaking(Api::Anthropic, |request| match step(request) {
        ("root", 0) => search(),
        ("root", 1) => delegate(json!({ "goal": "child", "agent": "researcher" })),
        ("child", 0) => Response::call("fetch", json!({ "url": "http://a.test/dogs" })),
        _ => Response::text("done"),
    });
    let (server, address) = (&scene.server, scene.server.address());
    let result = json!({ "title": "Dogs", "url": "http://a.test/dogs", "content": "made-up-4242" });
    server.publish("/search", 200, json!({ "results": [result] }));
    // The scripted server is also the proxy, and so stands in for the site.
    server.publish("http://a.test/dogs", 200, "They pull.");
    let project = scene.project.configure(&format!(
        "providers.mock.dialect = 'anthropic'
         search = {{ api = 'tavily', base_url = 'http://{address}', api_key_env = 'FINDER' }}"
    ));
    project.write(
        ".claude/agents/researcher.md",
        "---\ndescription: d\ntools: WebSearch, WebFetch\n---\nHi.",
    );
    let mut run = support::musher(project, &["run", "root"]);
    run.env("FINDER", "made-up-4242").env("HTTP_PROXY", format!("http://{address}"));
    Running::spawn(&mut run).finish().expect_code(0);

    let found = scene.last_request("root").results()[0].text.clone();
    assert_eq!(found, "Dogs\nhttp://a.test/dogs\n[secret:FINDER]");
    let child = scene.last_request("child");
    assert_mentions(&child.last_result().text, &["They pull."]);
    assert!(child.offers("web_search") && scene.request_count("sled dogs") == 0);
}

#[test]
fn a_provider_that_can_search_gets_only_the_query_and_its_fee_counts() {
    let scene = Scene::speaking(Api::Anthropic, |request| match step(request) {
        ("root", 0) if request.offers("web_search") => search(),
        ("sled dogs", _) => {
            let block = json!({ "type": "web_search_tool_result", "content": [{ "url": "https://a.test/" }] });
            let event = json!({ "type": "content_block_start", "index": 7, "content_block": block });
            Response::text("They pull.").and_raw(format!("data: {event}\n\n"))
        }
        _ => Response::text("done"),
    })
    .with("providers.mock.models.scripted = { input_price = 0, output_price = 10000 }");
    assert_eq!(scene.run(0)["usage"]["requests"], 1, "an unknown server has no search");

    let scene = scene.with("providers.mock.dialect = 'anthropic'");
    let usage = &scene.run(0)["usage"];
    assert!(
        usage["requests"] == 3 && (usage["cost_usd"].as_f64().unwrap() - 0.31).abs() < 1e-9,
        "{usage}"
    );
    assert_mentions(
        &scene.last_request("root").last_result().text,
        &["https://a.test/", "They pull."],
    );
    assert_eq!(scene.last_request("sled dogs").messages.len(), 1);

    for off in ["search.api='searxng'", "permissions.deny=['web_search']"] {
        scene.musher(&["run", "--set", off, "root"]).expect_code(0);
        assert!(!scene.last_request("root").offers("web_search"), "{off}");
    }
}

#[test]
fn a_custom_tool_of_the_same_name_takes_its_place() {
    let scene = Scene::speaking(Api::Anthropic, |request| match request.turn() {
        0 => search(),
        _ => Response::text("done"),
    })
    .with(
        "mode = 'yolo'
         providers.mock.dialect = 'anthropic'
         tools.web_search = { command = 'echo mine', description = 'd', parameters = { type = 'object' } }",
    );
    scene.run(0);
    assert_eq!(scene.last_request("root").last_result().text.trim(), "mine");
}
