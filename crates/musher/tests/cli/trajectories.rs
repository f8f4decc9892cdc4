//! `sessions export --format atif`. `scripts/harbor_check` tests it with Harbor's own models.

use musher_testkit::{Api, Project, Response, Server, Value, json};

use crate::support::finish;

fn each(list: &Value, pointer: &str) -> Value {
    let items = list.as_array().expect("a list").iter();
    items.map(|item| item.pointer(pointer).cloned().unwrap_or_default()).collect()
}

#[test]
fn a_trajectory_has_a_step_for_each_reply_and_holds_its_descendants() {
    let server = Server::start(|request| {
        let delegate = |arguments| Response::call("delegate_task", arguments);
        let reply = match (request.task().lines().next().unwrap_or_default(), request.turn()) {
            ("Lead", 0) => delegate(json!({"goal": "Middle"}))
                .and_raw_call("read", "[1]")
                .and_reasoning("Split it."),
            ("Middle", 0) => delegate(json!({"goal": "Leaf", "background": true})),
            ("Middle", _) => Response::text("Passed on."),
            _ => Response::text("Done."),
        };
        reply.usage(100, 10)
    });
    let project = Project::new(&server, Api::OpenaiChat);
    project.configure("providers.mock.models.scripted = { input_price = 1e4, output_price = 0 }");
    let usage = finish(&project, &["run", "Lead", "--json"]).expect_code(0).json()["usage"].take();
    let root = finish(&project, &["sessions", "export", "--format", "atif"]).expect_code(0).json();

    let steps = &root["steps"];
    assert_eq!(each(steps, "/source"), json!(["system", "user", "agent", "agent"]));
    assert_eq!(each(steps, "/step_id"), json!([1, 2, 3, 4]));
    assert_eq!(steps[2]["reasoning_content"], "Split it.");
    assert_eq!(
        steps[2]["metrics"],
        json!({"prompt_tokens": 100, "completion_tokens": 10, "cost_usd": 1.0})
    );
    let (calls, results) = (&steps[2]["tool_calls"], &steps[2]["observation"]["results"]);
    assert_eq!(each(calls, "/arguments"), json!([{"goal": "Middle"}, {}]));
    assert_eq!(calls[1]["extra"]["unparsed_arguments"], "[1]");
    assert_eq!(each(results, "/source_call_id"), each(calls, "/tool_call_id"));
    assert_eq!(each(results, "/extra/is_error"), json!([null, true]));
    assert_eq!(root["final_metrics"]["total_prompt_tokens"], usage["input_tokens"]);
    assert_eq!(root["final_metrics"]["total_cost_usd"], usage["cost_usd"]);

    let middle = &root["subagent_trajectories"][0];
    let leaf = &middle["subagent_trajectories"][0];
    let reference = "/subagent_trajectory_ref/0/trajectory_id";
    assert_eq!(each(results, reference), json!([middle["trajectory_id"], null]));
    let results = &middle["steps"][2]["observation"]["results"];
    assert_eq!(each(results, reference), json!([leaf["trajectory_id"]]));
    assert_eq!(leaf["steps"][2]["message"], "Done.");
    assert_eq!(leaf["extra"]["status"], "completed");
}
