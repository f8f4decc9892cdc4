//! The manual's example and the published schema are true.

use std::{env, path::Path};

use super::*;

const MANUAL: &str = include_str!("../../../../../docs/reference/gateway.md");
const EXAMPLE: &str = include_str!("../../../../../docs/examples/client.py");
const SCHEMA: &str = include_str!("../../../../../docs/gateway.schema.json");

#[needs(python_3_10)]
#[test]
fn the_example_client_in_the_manual_prints_a_delegated_answer() {
    assert!(MANUAL.contains(EXAMPLE), "gateway.md must quote docs/examples/client.py");
    let stage = Stage::new(|goal, request, _| match (goal, request.turn()) {
        ("root", 0) => Some(delegate(["child"])),
        ("child", 0) => Some(Response::call("write", json!({ "path": "a", "content": "b" }))),
        _ => None,
    });
    stage.project.configure("mode = 'ask'");
    let folder = Path::new(support::BINARY).parent().unwrap().display();
    let mut command = stage.project.command("python3");
    command.env("PATH", format!("{folder}:{}", env::var("PATH").unwrap()));
    let finished = Running::spawn(command.args(["-c", EXAMPLE, "root"])).finish().expect_code(0);
    assert_eq!(finished.stdout, "[default completed]\nroot done\n");
    assert!(!stage.project.exists("a"));
}

#[test]
fn the_published_schema_is_current_and_the_manual_has_every_method_event_and_reason() {
    let printed = support::finish(&Project::unconfigured(), &["gateway", "--schema"]);
    let advice = "run `cargo run -- gateway --schema > docs/gateway.schema.json`";
    assert!(printed.stdout == SCHEMA, "{advice}");

    let definitions = &printed.json()["$defs"];
    let all = fields(definitions);
    let methods = all.split(' ').filter_map(|name| name.strip_suffix(".params")).map(Value::from);
    let events = ["Event", "Notice"].map(|name| column(&definitions[name]["oneOf"], "properties"));
    let events = events.iter().flatten().map(|event| event["type"]["const"].clone());
    let reasons = definitions["Reason"]["enum"].as_array().unwrap().iter().cloned();
    for name in methods.chain(events).chain(reasons) {
        assert!(MANUAL.contains(&format!("`{}`", name.as_str().unwrap())), "{name} is missing");
    }
}

#[test]
fn real_frames_match_the_schema_and_wrong_ones_do_not() {
    let schema = jsonschema::validator_for(&serde_json::from_str(SCHEMA).unwrap()).unwrap();
    let stage = Stage::with_child();
    let mut client = stage.stdio().begin();
    let child = client.child("child");
    let mut params = json!({ "session_id": client.session, "subagent_id": child, "text": "more" });
    for method in ["subagent.list", "subagent.steer", "subagent.tail", "session.close"] {
        client.call(method, params.clone());
    }
    client.call("session.resume", json!({}));
    client.call("session.undo", json!({ "preview": true }));
    client.refused("session.undo", json!({ "prompt_seq": 0 }));
    for frame in &client.frames {
        assert!(schema.is_valid(frame), "{frame}");
    }

    let request =
        |it: &Value| json!({ "jsonrpc": "2.0", "id": 1, "method": "subagent.steer", "params": it });
    assert!(schema.is_valid(&request(&params)));
    params["text"] = json!(7);
    assert!(!schema.is_valid(&request(&params)));
}
