//! Efforts, caches, refusals, and requests that a vendor would not take as they are.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    thread,
};

use musher_testkit::Finish;

use super::*;

fn error(status: u16, code: &str, message: &str) -> Response {
    Response::status(status, json!({ "error": { "code": code, "message": message } }))
}

fn effort_in(request: &Request) -> Value {
    let place = match request.api {
        Api::OpenaiChat => "/reasoning_effort",
        Api::OpenaiResponses => "/reasoning/effort",
        Api::Anthropic => "/output_config/effort",
        Api::Gemini => "/generationConfig/thinkingConfig/thinkingLevel",
    };
    request.json().pointer(place).cloned().into()
}

#[test]
fn a_tasks_effort_comes_first_then_an_agents_then_the_flag_then_the_key() {
    for api in Api::ALL {
        let scene = Scene::speaking(api, |request| match step(request) {
            ("root", 0) => delegate(json!({ "tasks": [
                { "goal": "tasked", "agent": "slow", "effort": "low" },
                { "goal": "defined", "agent": "slow" },
                { "goal": "plain" },
            ]})),
            _ => Response::text("done"),
        })
        .with("effort = 'low'\nmodel = 'mock/claude-opus-5-5'");
        let slow = "---\nname: slow\ndescription: Slow.\neffort: high\n---\nThink.";
        scene.project.write(".musher/agents/slow.md", slow);
        scene.start(&["--effort", "Medium", "root"]).finish().expect_code(0);
        let efforts = ["tasked", "defined", "plain", "root"];
        let efforts = efforts.map(|goal| effort_in(&scene.last_request(goal)));
        assert_eq!(efforts, ["low", "high", "medium", "medium"], "{api:?}");

        scene.start(&["-c", "more"]).finish().expect_code(0);
        assert_eq!(effort_in(&scene.last_request("root")), "low");
        scene.start(&["--agent", "slow", "--effort", "low", "other"]).finish().expect_code(0);
        assert_eq!(effort_in(&scene.last_request("other")), "low");
    }
}

#[test]
fn a_resumed_child_takes_its_new_tasks_effort() {
    let scene = Scene::new(|request| match step(request) {
        ("root", 0) => delegate(json!({ "goal": "child", "effort": "low" })),
        ("root", 1) => {
            delegate(json!({ "goal": "again", "resume": child(request, 0), "effort": "high" }))
        }
        _ => Response::text("done"),
    });
    scene.run(0);
    let efforts = scene.server.requests_for("child").into_iter().map(|it| effort_in(&it));
    assert_eq!(Vec::from_iter(efforts), ["low", "high"]);
}

#[test]
fn a_parents_cache_is_kept_for_an_hour_at_that_price_and_a_workers_is_not() {
    let scene = Scene::speaking(Api::Anthropic, |request| {
        let response = match step(request) {
            ("root", 0) => delegate_all(&["worker"]),
            _ => Response::text("done"),
        };
        response.usage(100_000, 0).cached(0, 100_000)
    })
    .with(
        "model = 'mock/claude-opus-5-5'
         providers.mock.models.claude-opus-5-5 = { input_price = 4, output_price = 0, cache_write_price = 5 }",
    );
    let cost_usd = scene.run(0)["usage"]["cost_usd"].as_f64().unwrap();
    for request in scene.server.requests() {
        let marks = request.body.matches("cache_control").count();
        let expected = if who(&request) == "root" { marks } else { 0 };
        assert!(marks > 1 && request.body.matches("\"ttl\":\"1h\"").count() == expected);
    }
    assert!((cost_usd - (0.8 + 0.5 + 0.8)).abs() < 1e-9, "{cost_usd}");
}

#[test]
fn a_refusal_is_shown_with_its_reason_and_the_fallback_is_tried() {
    for api in Api::ALL {
        let scene = Scene::speaking(api, |request| match &*request.model {
            "other" => Response::text("Done."),
            _ => Response::text("I will not do that.").finish(Finish::Refusal),
        });
        assert_mentions(text(&scene.run(1)["error"]), &["declined", "I will not do that."]);
        let scene = scene.with("fallback = ['mock/other']");
        let run = scene.musher(&["run", "root"]).expect_code(0);
        assert_mentions(&run.stderr, &["falling back to mock/other", "declined"]);
        assert_eq!(run.stdout, "Done.\n");
    }
    let details = json!({ "category": "cyber", "explanation": "It looks like malware." });
    let delta = json!({ "stop_reason": "refusal", "stop_details": details });
    let event = format!("data: {}\n\n", json!({ "type": "message_delta", "delta": delta }));
    let scene = Scene::speaking(Api::Anthropic, move |_| Response::raw([&event]));
    assert_mentions(text(&scene.run(1)["error"]), &["It looks like malware."]);
}

#[test]
fn a_model_whose_call_the_server_cannot_parse_is_told_to_call_again_a_few_times() {
    let cause = "Failed to call a function.";
    let in_stream = json!({ "error": { "code": "tool_use_failed", "message": cause } });
    let finish = json!({ "finishReason": "MALFORMED_FUNCTION_CALL", "finishMessage": cause });
    for (api, failure) in [
        (Api::OpenaiChat, error(400, "tool_use_failed", cause)),
        (Api::OpenaiChat, Response::raw([format!("event: error\ndata: {in_stream}\n\n")])),
        (Api::Gemini, Response::raw([format!("data: {}\n\n", json!({ "candidates": [finish] }))])),
    ] {
        let scene = Scene::speaking(api, move |request| match request.index {
            1 => Response::text("done"),
            _ => failure.clone(),
        });
        assert_eq!(scene.run(0)["output"], "done");
        assert!(scene.last_request("root").heard(cause));
        assert_mentions(text(&scene.run(1)["error"]), &[cause]);
        assert_eq!(scene.server.requests().len(), 6);
    }
}

#[test]
fn an_unreadable_piece_of_a_reply_loses_no_text_and_the_model_goes_on_from_there() {
    let scene = Scene::new(|request| match request.index {
        0 => Response::text("The port ").and_raw("data: {\"choices\":[{\"delta\":[[]]}]}\n\n"),
        _ => Response::text("is 8443."),
    });
    assert_eq!(scene.run(0)["output"], "The port is 8443.");
}

#[test]
fn a_request_too_large_for_the_rate_limit_is_compacted_or_goes_to_the_fallback() {
    let too_large = || {
        let message = "Request too large for gpt on tokens per min (TPM): Limit 9, Requested 99.";
        error(429, "rate_limit_exceeded", message)
    };
    let scene = Scene::new(move |request| match (&*request.model, request.index) {
        (_, 0) => Response::call("glob", json!({ "pattern": "*" })),
        ("scripted", 1 | 4..) => too_large(),
        _ => Response::text("done"),
    })
    .with("fallback = ['mock/other']");
    scene.run(0);
    assert!(scene.server.requests()[3].heard("was compacted"));
    scene.run(0);
    let models = scene.server.requests().into_iter().skip(4).map(|it| it.model.clone());
    assert_eq!(Vec::from_iter(models), ["scripted", "other"]);
}

#[test]
fn gemini_is_told_every_field_of_each_task() {
    let scene = Scene::speaking(Api::Gemini, |_| Response::text("done"));
    scene.run(0);
    let body = scene.last_request("root").json();
    let mut tools = body["tools"][0]["functionDeclarations"].as_array().unwrap().iter();
    let tool = tools.find(|tool| tool["name"] == "delegate_task").unwrap();
    let fields = &tool["parametersJsonSchema"]["properties"];
    let names = fields["tasks"]["items"]["properties"].as_object().unwrap().keys();
    let expected = "goal context agent model effort files fork resume isolation machine worktree_of \
        verify output_schema max_turns max_total_tokens max_cost_usd timeout_s";
    assert!(names.eq(expected.split(' ')), "{fields}");
}

/// Answers `count` requests as Ollama does, and gives their bodies. The second overflows.
fn serve_as_ollama(listener: &TcpListener, count: usize) -> Vec<Value> {
    let call = json!({ "function": { "name": "glob", "arguments": { "pattern": "*" } } });
    let answer = |index| {
        let mut stream = BufReader::new(listener.accept().expect("the request is well formed").0);
        let lines = stream.by_ref().lines().map(Result::unwrap);
        let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
        assert_eq!(head[0], "POST /api/chat HTTP/1.1");
        let length = head
            .iter()
            .find_map(|it| it.strip_prefix("content-length: "))
            .expect("the request is well formed");
        let body = serde_json::from_reader(
            stream.by_ref().take(length.parse().expect("the request is well formed")),
        );
        let (status, reply) = match index {
            0 => (200, json!({ "message": { "tool_calls": [call] }, "done": true })),
            1 => (400, json!({ "error": "the input length exceeds the context length" })),
            _ => (200, json!({ "message": { "content": "done" }, "done": true })),
        };
        write!(stream.get_mut(), "HTTP/1.1 {status} \r\nconnection: close\r\n\r\n{reply}\n")
            .expect("the request is well formed");
        body.expect("the request is well formed")
    };
    (0..count).map(answer).collect()
}

#[test]
#[expect(clippy::disallowed_methods, reason = "a server that the test may outlive")]
fn ollama_is_given_a_window_and_forbidden_to_truncate_so_an_overflow_is_compacted() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/v1", listener.local_addr().unwrap());
    let scene = Scene::new(|_| Response::default())
        .with(&format!("model = 'ollama/small'\nproviders.ollama.base_url = '{url}'"));
    let server = thread::spawn(move || serve_as_ollama(&listener, 4));
    let run = scene.musher(&["run", "root"]).expect_code(0);
    assert!(!run.stderr.contains("warning"), "{}", run.stderr);
    let bodies = server.join().unwrap();
    for body in &bodies {
        let settings = [&body["options"]["num_ctx"], &body["truncate"], &body["shift"]];
        assert_eq!(json!(settings), json!([32_768, false, false]));
    }
    assert_eq!(bodies[1]["messages"][3]["tool_name"], "glob");
    assert_mentions(text(&bodies[3]["messages"][1]["content"]), &["was compacted"]);
}
