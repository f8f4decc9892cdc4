//! `musher doctor --live`.

use musher_testkit::{Api, Project, Request, Response, Running, Server, json};

use crate::support::{assert_mentions, finish, musher};

/// A model that thinks, does as it is told, and has a cache from the turn `cached_from` on.
fn obedient(cached_from: usize) -> impl FnMut(&Request) -> Response {
    move |request| {
        let reply = Response::default().and_reasoning("Hm.").usage(6000, 10);
        let reply = match request.turn() {
            0 => reply.and_call("read", json!({ "path": "word.txt" })),
            _ => reply.and_text(&request.last_result().text),
        };
        reply.cached(if request.turn() >= cached_from { 5000 } else { 0 }, 0)
    }
}

/// The lines about conversations.
#[track_caller]
fn live(project: &Project, exit_code: i32) -> String {
    let said = finish(project, &["doctor", "--live"]).expect_code(exit_code).stdout;
    said.lines().filter(|line| line.contains(" live ")).collect::<Vec<_>>().join("\n")
}

#[test]
fn each_chosen_provider_gets_a_conversation_and_a_mere_key_gets_none() {
    let (server, stranger) = (Server::start(obedient(1)), Server::replying([]));
    let (project, url) = (Project::new(&server, Api::OpenaiChat), server.base_url());
    let vendors = ["anthropic", "openai", "gemini", "openrouter", "deepseek", "mistral", "groq"];
    for vendor in vendors {
        let table = format!("base_url = '{url}'\napi_key_env = '{}'", Project::KEY_VARIABLE);
        project.configure(&format!("[providers.{vendor}]\n{table}"));
    }
    project.configure("providers.openai.api = 'openai-responses'").write("AGENTS.md", "hush-4242");
    let mut doctor = musher(&project, &["doctor", "--live", "--json"]);
    doctor.env("XAI_API_KEY", "another program's").env("XAI_BASE_URL", stranger.base_url());
    let report = Running::spawn(&mut doctor).finish().expect_code(0).json();

    let said = |provider: &str| {
        let mut checks = report["checks"].as_array().unwrap().iter().map(|it| it.to_string());
        checks.find(|it| it.contains("\"live\"") && it.contains(&format!("\"{provider}"))).unwrap()
    };
    for provider in vendors.into_iter().chain(["mock"]) {
        assert_mentions(&said(provider), &["\"ok\"", "tool call, second turn, cache hit of 5"]);
    }
    assert_mentions(&said("xai"), &["warning", "not tried", "-m xai/grok"]);
    let requests = server.requests();
    assert_eq!(requests.len(), 2 * (vendors.len() + 1));
    assert!(requests.iter().all(|it| it.offers("delegate_task") && !it.body.contains("hush-4242")));
}

#[test]
fn a_slow_cache_gets_a_third_turn_and_none_at_all_is_a_warning() {
    for (cached_from, expected) in [(2, ["ok ", "cache hit of"]), (3, ["warning ", "no cache hit"])]
    {
        let server = Server::start(obedient(cached_from));
        assert_mentions(&live(&Project::new(&server, Api::Anthropic), 0), &expected);
        assert_eq!(server.requests().len(), 3);
    }
}

#[test]
fn a_failure_names_its_step_with_the_vendors_message_and_the_fix() {
    let error = |status, message: &str| {
        Response::status(status, json!({ "error": { "message": message } }))
    };
    let call = Response::call("read", json!({}));
    for (replies, expected) in [
        (
            vec![error(401, &format!("Bad key {}", Project::KEY))],
            ["first request", "Bad key", Project::KEY_VARIABLE],
        ),
        (vec![call.clone(), error(500, "On fire")], ["tool call worked", "second turn", "On fire"]),
        (vec![Response::text("No.")], ["ERROR", "did not call the tool", "support tools"]),
        (vec![call, Response::text("Jam.")], ["ERROR", "did not use", "stronger model"]),
    ] {
        let server = Server::replying(replies);
        let said = live(&Project::new(&server, Api::OpenaiChat), 1);
        assert_mentions(&said, &expected);
        assert!(!said.contains(Project::KEY), "{said}");
    }
}

#[test]
fn a_server_that_lists_no_models_raises_no_alarm() {
    let server = Server::start(obedient(1));
    server.publish("/v1/models", 404, "");
    let project = Project::new(&server, Api::OpenaiChat);
    assert_mentions(&finish(&project, &["doctor"]).expect_code(0).stdout, &["lists no models"]);
    server.publish("/v1/models", 403, "");
    assert_mentions(&live(&project, 0), &["cache hit"]);
}
