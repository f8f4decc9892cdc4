//! Musher as the client of an MCP server that comes, changes, has many tools and asks questions.

use super::*;

/// A stage whose server `s` has this many spare tools.
fn stage(spare: usize, script: fn(&str, &Request, &Gate) -> Option<Response>) -> Stage {
    let (stage, program) =
        (Stage::new(script), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/gateway/server.py"));
    stage.project.configure(&format!(
        "[mcp_servers.s]\ncommand = 'python3'\nargs = ['{program}', '{spare}']"
    ));
    stage
}

fn find(query: &str) -> Response {
    Response::call("find_tools", json!({ "query": query }))
}

fn late(tool: &str) -> (&'static str, Value) {
    ("call_tool", json!({ "name": format!("mcp__s__{tool}"), "arguments": r#"{"text": "x"}"# }))
}

fn run(stage: &Stage, arguments: &[&str]) -> Value {
    let arguments = [&["run", "--json", "root"], arguments].concat();
    support::finish(&stage.project, &arguments).expect_code(0).json()
}

/// The results of all calls by the agent whose goal is `goal`.
fn results(stage: &Stage, goal: &str) -> Vec<String> {
    let last =
        stage.server.requests().into_iter().rfind(|it| it.task() == goal).expect("a request");
    last.results().iter().map(|result| result.text.clone()).collect()
}

#[track_caller]
fn assert_prefix_is_kept(stage: &Stage) {
    for pair in stage.server.requests().windows(2) {
        let (before, after) = (pair[0].json(), pair[1].json());
        assert_eq!(before["tools"].to_string(), after["tools"].to_string());
        let messages = |body: &Value| body["messages"].as_array().expect("a list").clone();
        assert!(messages(&after).starts_with(&messages(&before)));
    }
}

#[test]
fn an_agent_hears_of_a_server_that_is_down_and_once_of_changed_tools() {
    let stage = stage(0, |goal, request, _| match (goal, request.turn()) {
        ("root", 0) => Some(Response::calls([late("change")])),
        ("root", 1) => Some(Response::calls([late("fresh"), late("old")])),
        _ => None,
    });
    run(&stage, &[]);
    let requests = stage.server.requests();
    let [_, changed] = requests[2].user_texts()[..] else {
        panic!("{:?}", requests[2].user_texts())
    };
    assert_mentions(
        changed,
        &["call_tool: mcp__s__fresh.", "call_tool: mcp__s__put.", "no longer has: mcp__s__old."],
    );
    assert!(!changed.contains("euros"));
    let results = results(&stage, "root");
    assert_eq!(results[..2], ["change x", "fresh x"]);
    assert_mentions(&results[2], &["does not have `mcp__s__old`"]);
    assert_prefix_is_kept(&stage);

    stage.project.write("down", "");
    let mut client = stage.stdio().begin();
    client.event("tree.idle");
    let server = client.call("mcp.list", json!({}))["servers"][0].clone();
    assert_mentions(server["problem"].as_str().unwrap(), &["the database is down"]);
    assert_mentions(&stage.server.requests()[3].system, &["`s` is unavailable"]);
}

#[test]
fn a_few_tools_are_listed_and_two_hundred_are_found() {
    let few = stage(0, |_, _, _| None);
    run(&few, &[]);
    let small = few.server.requests().remove(0);
    assert!(small.offers("mcp__s__weather") && small.user_texts() == ["root"]);
    assert_mentions(&small.system, &["Quote in euros."]);

    let many = stage(195, |_, request, _| match request.turn() {
        0 => Some(find("city forecasts")),
        1 => Some(Response::calls([late("weather"), ("call_tool", json!({ "name": "bash" }))])),
        _ => None,
    });
    run(&many, &[]);
    let first = many.server.requests().remove(0);
    assert!(first.body.len() < small.body.len() + 1000, "{} bytes", first.body.len());
    let [found, weather, bash] = &results(&many, "root")[..] else { panic!() };
    assert_mentions(found, &["mcp__s__weather", r#""text":{"type":"string"}"#]);
    assert!(!found.contains("spare") && weather == "weather x", "{found} {weather}");
    assert_mentions(bash, &["not an MCP tool"]);
    assert_prefix_is_kept(&many);
}

#[test]
fn allow_lists_rules_hooks_and_read_only_mode_hold_for_tools_that_are_found() {
    let stage = stage(195, |_, request, _| match request.turn() {
        0 => Some(find("mcp__s__old mcp__s__put mcp__s__spare_1")),
        1 => Some(Response::calls(
            ["old", "spare_1", "spare_2", "spare_3", "put", "weather"].map(late),
        )),
        _ => None,
    });
    stage.project.configure(
        "[permissions]\ndeny = ['mcp__s__spare_1']\nask = ['mcp__s__spare_2']\n\
         [[hooks]]\non = 'before_tool'\ntools = ['mcp__s__spare_3']\ncommand = 'cat; exit 1'",
    );
    let agent =
        "---\ndescription: d\ntools: mcp__s__spare_*, mcp__s__put, mcp__s__weather\n---\nHi.";
    stage.project.write(".musher/agents/narrow.md", agent);
    run(&stage, &["--agent", "narrow"]);
    let [found, old, denied, asked, hooked, put, _] = &results(&stage, "root")[..] else {
        panic!()
    };
    assert!(found.contains("mcp__s__put") && !found.contains("mcp__s__old"), "{found}");
    assert!(!found.contains("mcp__s__spare_1\""), "{found}");
    assert_mentions(old, &["You have no tool named"]);
    assert_mentions(denied, &["denies"]);
    assert_mentions(asked, &["needs the user's approval"]);
    assert_mentions(hooked, &["refused", r#""tool":"mcp__s__spare_3","arguments":{"text":"x"}"#]);
    assert_eq!(put, "put x");

    run(&stage, &["--agent", "narrow", "--mode", "read-only"]);
    assert_mentions(&results(&stage, "root")[5], &["read-only"]);
    assert_eq!(stage.project.read("calls"), "put\nweather\nweather\n");
}

/// A child calls a tool whose server has a form of two fields.
pub(crate) fn asking() -> Stage {
    stage(0, |goal, request, _| match (goal, request.turn()) {
        ("root", 0) => Some(delegate(["child"])),
        ("child", 0) => Some(Response::call("mcp__s__ask", json!({}))),
        _ => None,
    })
}

#[test]
fn a_servers_question_goes_from_a_child_to_the_person_and_the_call_runs_once() {
    let stage = asking();
    stage.project.configure(
        "[[hooks]]\non = 'before_tool'\ntools = ['mcp__s__ask']\ncommand = 'echo hook >> calls'",
    );
    let mut client = stage.stdio().begin();
    for (wanted, text) in [("size", "big"), ("not sent", "42"), ("`-` keeps false", "-")] {
        let question = client.event("question.request");
        assert_mentions(question["text"].as_str().unwrap(), &["`s` asks: Which one?", wanted]);
        assert_eq!(client.status(), "waiting");
        client.call(
            "question.respond",
            json!({ "request_id": question["request_id"], "text": text }),
        );
        assert_eq!(client.event("question.resolved")["request_id"], question["request_id"]);
    }
    client.event("tree.idle");
    let accepted = r#"{"action": "accept", "content": {"rush": false, "size": 42}}"#;
    assert_eq!(results(&stage, "child"), [accepted]);
    assert_eq!(stage.project.read("calls"), "hook\nask\n");
}

#[test]
fn a_page_that_a_server_wants_opened_is_shown_to_the_person_and_not_to_the_model() {
    let stage = stage(0, |_, request, _| {
        let page = json!({ "text": "page" });
        (request.turn() == 0).then(|| Response::call("mcp__s__ask", page))
    });
    let mut client = stage.stdio().begin();
    let question = client.event("question.request");
    assert_mentions(question["text"].as_str().unwrap(), &["Open https://a.test/sign-in"]);
    client.call("question.respond", json!({ "request_id": question["request_id"], "text": "yes" }));
    client.event("tree.idle");
    assert_eq!(results(&stage, "root"), [r#"{"action": "accept"}"#]);
}

#[test]
fn a_question_that_nobody_answers_is_cancelled() {
    let stage = asking();
    let report = run(&stage, &[]);
    assert_mentions(&results(&stage, "child")[0], &[r#""cancel""#, "The user gave no answer"]);
    assert_eq!(report["denied"][0]["tool"], "mcp__s__ask");

    // The server serves one request at a time, so the expansion shows that it was let go.
    let mut client = stage.stdio().begin();
    client.event("question.request");
    client.call("session.interrupt", json!({}));
    client.call("command.expand", json!({ "name": "s:review", "arguments": "a" }));
    assert_eq!(stage.project.read("answers"), "cancel\ncancel\n");
}

#[test]
fn a_servers_prompts_are_commands() {
    let stage = stage(0, |_, _, _| None);
    let mut client = stage.stdio().create();
    let listed = client.call("command.list", json!({}))["commands"].clone();
    assert_eq!([&listed[0]["name"], &listed[0]["argument_hint"]], ["s:review", "FILE"]);
    let expanded =
        client.call("command.expand", json!({ "name": "s:review", "arguments": "a b.rs" }));
    assert_eq!(expanded["text"], "Review a b.rs");
    let refusal = client.refused("command.expand", json!({ "name": "s:review" }));
    assert_mentions(&refusal.to_string(), &["/s:review FILE"]);
}
