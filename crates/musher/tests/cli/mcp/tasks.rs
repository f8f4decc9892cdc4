//! The tasks extension.

use std::time::Instant;

use musher_testkit::PATIENCE;

use super::{
    asking::{choose, writer},
    *,
};

fn client(stage: &Stage) -> Client {
    let extensions = json!({ "io.modelcontextprotocol/tasks": {} });
    Client::with(stage, MODERN, json!({ "extensions": extensions, "elicitation": {} }))
}

#[track_caller]
fn begin(client: &mut Client, arguments: Value) -> Value {
    let created = client.tool("call_agent", arguments);
    assert_eq!([&created["resultType"], &created["status"]], ["task", "working"]);
    json!({ "taskId": created["taskId"] })
}

/// The task, once it is no longer simply working.
#[track_caller]
fn poll(client: &mut Client, id: &Value) -> Value {
    let start = Instant::now();
    loop {
        let task = client.request("tasks/get", id.clone());
        if task["status"] != "working" {
            return task;
        }
        assert!(start.elapsed() < PATIENCE, "{task}");
    }
}

#[test]
fn a_task_survives_a_crash_and_keeps_its_result_when_its_run_goes_on() {
    let stage = holding();
    let mut first = client(&stage);
    let id = begin(&mut first, task("held", json!({})));
    stage.gate.wait_until_reached(1);
    assert_eq!(first.request("tasks/get", id.clone())["status"], "working");
    let server = first.wire.into_process();
    server.signal(Signal::KILL);
    server.finish();

    stage.gate.open();
    let mut client = client(&stage);
    let done = poll(&mut client, &id);
    let fields = &done["result"]["structuredContent"];
    assert_eq!([&done["status"], &fields["output"]], ["completed", "A draft"]);
    let later = begin(&mut client, task("more", json!({ "run_id": fields["run_id"] })));
    assert_eq!(poll(&mut client, &later)["result"]["structuredContent"]["output"], "held done");
    assert_eq!(poll(&mut client, &id), done);
}

#[test]
fn a_finished_task_names_its_unmerged_worktree_as_run_does_even_once_the_run_has_gone_on() {
    let stage = Stage::new(|goal, request, gate| match (goal, request.turn()) {
        ("root", 0) => {
            let task = json!({ "goal": "child", "isolation": "worktree" });
            Some(Response::call("delegate_task", task).hold_headers(gate))
        }
        ("child", 0) => Some(Response::call("write", json!({ "path": "b", "content": "b" }))),
        _ => None,
    });
    stage.project.write("a", "a").git_init();
    let mut client = client(&stage);
    let id = begin(&mut client, task("root", json!({})));
    stage.gate.open();
    let done = poll(&mut client, &id);
    let run = &done["result"]["structuredContent"]["run_id"];

    // The server closes the run, and another process goes on with it.
    client.wire.into_process().finish().expect_code(0);
    let told = support::finish(&stage.project, &["run", "--resume", run.as_str().unwrap(), "more"]);
    let stderr = told.expect_code(0).stderr;
    let warning = stderr.lines().find_map(|line| line.strip_prefix("warning: the work of"));
    let notes = json!([format!("Warning: the work of{}", warning.unwrap())]);
    assert_eq!(done["result"]["structuredContent"]["notes"], notes);
    assert_eq!(poll(&mut self::client(&stage), &id), done);
}

#[test]
fn a_task_asks_for_its_approval_and_takes_the_answer() {
    let stage = writer();
    stage.gate.open();
    let mut client = client(&stage);
    let id = begin(&mut client, task("root", json!({})));
    let asking = poll(&mut client, &id);
    assert_eq!(asking["status"], "input_required");
    let responses = Value::from_iter(
        asking["inputRequests"].as_object().unwrap().keys().map(|key| (key, choose("once"))),
    );
    client.request("tasks/update", json!({ "taskId": id["taskId"], "inputResponses": responses }));
    assert_eq!(poll(&mut client, &id)["status"], "completed");
    assert!(stage.project.exists("a"));
}

#[test]
fn cancelling_a_task_stops_its_tree_and_an_unknown_task_is_refused() {
    let stage = Stage::with_child();
    let mut client = client(&stage);
    let id = begin(&mut client, task("root", json!({})));
    stage.gate.wait_until_reached(1);
    let (run, _) = id["taskId"].as_str().unwrap().split_once('.').unwrap();
    for unknown in ["", "zzzzzzzzzzzz.1", &format!("{run}.0"), &format!("{run}.99999")] {
        let request = client.send("tasks/cancel", json!({ "taskId": unknown }));
        assert_eq!(client.reply_to(request)["error"]["code"], -32602);
    }
    assert_eq!(client.request("tasks/get", id.clone())["status"], "working");
    client.request("tasks/cancel", id.clone());
    assert_eq!(poll(&mut client, &id)["status"], "cancelled");
    stage.gate.wait_until_hung_up(1);
}

#[test]
fn a_suspended_run_is_stopped_without_going_on_even_if_its_folder_has_gone() {
    for is_task in [true, false] {
        let stage = Stage::with_child();
        stage.project.write("folder/a", "");
        let mut first = client(&stage);
        let id = begin(&mut first, task("root", json!({ "cwd": stage.project.path("folder") })));
        stage.gate.wait_until_reached(1);
        first.wire.into_process().finish().expect_code(0);
        std::fs::remove_dir_all(stage.project.path("folder")).unwrap();

        let mut client = client(&stage);
        let (run, _) = id["taskId"].as_str().unwrap().split_once('.').unwrap();
        if is_task {
            client.request("tasks/cancel", id.clone());
        } else {
            let stopped = client.fields("interrupt_agent", json!({ "run_id": run }));
            assert_eq!(
                [&stopped["found"], &stopped["status"]],
                [&json!(true), &json!("interrupted")]
            );
        }
        let mut looks = (0..1000).map(|_| client.fields("agent_status", json!({ "run_id": run })));
        let ended = looks.find(|it| it["status"] == "interrupted").expect("the run ends");
        assert_eq!(ended["usage"]["requests"], 2);
    }
}
