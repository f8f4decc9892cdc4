//! `delegate_task` and what comes back from it.

use musher_testkit::{Finish, Gate};

use super::*;

#[test]
fn a_three_level_tree_searches_edits_runs_a_command_and_reports() {
    for api in Api::ALL {
        let scene = Scene::speaking(api, |request| match step(request) {
            ("root", 0) => delegate(json!({ "goal": "lead", "context": "The sum is wrong." })),
            ("lead", 0) => delegate(json!({ "tasks": [
                { "goal": "find", "agent": "explore" },
                { "goal": "mend", "agent": "worker" },
            ]})),
            ("find", 0) => Response::call("grep", json!({ "pattern": "echo" })),
            ("mend", 0) => Response::calls([
                ("edit", json!({ "path": "sum.sh", "old_string": "2 - 3", "new_string": "2 + 3" })),
                ("bash", json!({ "command": "test $(sh sum.sh) = 5" })),
            ]),
            ("find", _) => Response::text(request.last_result().text.clone()),
            (goal, _) => Response::text(format!("{goal} is done")),
        });
        scene.project.write("sum.sh", "echo $((2 - 3))\n");

        let report = scene.start(&["--mode", "yolo", "root"]).finish().expect_code(0).json();

        assert_eq!(scene.project.read("sum.sh"), "echo $((2 + 3))\n");
        assert_eq!(report["output"], "root is done");
        let agents = &report["agents"];
        assert_eq!(each(agents, "agent"), json!(["default", "explore", "worker"]));
        assert_eq!(each(agents, "depth"), json!([1, 2, 2]));
        let lead = &agents[0]["subagent_id"];
        assert_eq!(each(agents, "parent_id"), json!(["root", lead, lead]));
        assert_eq!(each(agents, "status"), json!(["completed", "completed", "completed"]));
        assert_mentions(text(&agents[1]["summary"]), &["sum.sh"]);
        assert_eq!(agents[2]["files_written"], json!(["sum.sh"]));
        let ran = json!([{ "command": "test $(sh sum.sh) = 5", "exit_code": 0 }]);
        assert_eq!(agents[2]["commands"], ran);
        assert_eq!(agents[2]["tokens"], json!({ "input": 200, "output": 20 }));
        let usage =
            json!({ "requests": 8, "input_tokens": 800, "output_tokens": 80, "cost_usd": null });
        assert_eq!(report["usage"], usage);
        assert_mentions(scene.last_request("lead").task(), &["The sum is wrong."]);
    }
}

#[test]
fn results_come_in_task_order_whichever_child_ends_first() {
    let slow = Gate::new();
    let held = slow.clone();
    let scene = Scene::new(move |request| match step(request) {
        ("root", 0) => delegate_all(&["slow", "quick", "last"]),
        ("slow", _) => Response::text("slow").hold_headers(&held),
        (goal, _) => Response::text(goal),
    })
    .with("limits.max_concurrent_children = 2");
    let run = scene.start(&["root"]);

    // `last` can only start in the place that `quick` has left.
    scene.server.wait_for(|request| who(request) == "last");
    slow.open();
    run.finish().expect_code(0);

    let results = results(&scene.last_request("root"));
    assert_eq!(each(&results, "summary"), json!(["slow", "quick", "last"]));
    assert_eq!(each(&results, "task_index"), json!([0, 1, 2]));
}

#[test]
fn children_past_the_concurrency_limit_queue() {
    let gate = Gate::new();
    let held = gate.clone();
    let scene = Scene::new(move |request| match step(request) {
        ("root", 0) => delegate_all(&["child"; 5]),
        ("root", _) => Response::text("done"),
        _ => Response::text("done").hold_headers(&held),
    })
    .with("limits.max_concurrent_children = 2");
    let run = scene.start(&["root"]);
    gate.wait_until_reached(2);

    let live = scene.musher(&["ps", "--json"]).expect_code(0).json();
    let statuses = each(&live["sessions"][0]["subagents"], "status");
    assert_eq!(statuses, json!(["running", "running", "queued", "queued", "queued"]));
    gate.open();
    assert_eq!(each(&run.finish().json()["agents"], "status"), json!(vec!["completed"; 5]));
}

#[test]
fn one_provider_slot_serves_three_levels_of_waiting_parents() {
    let scene = Scene::new(|request| match step(request) {
        ("root", 0) => delegate_all(&["child", "child"]),
        ("child", 0) => delegate_all(&["grandchild", "grandchild"]),
        ("grandchild", 0) => delegate_all(&["leaf"]),
        _ => Response::text("done"),
    })
    .with("providers.mock.max_concurrent_requests = 1");
    assert_eq!(each(&scene.run(0)["agents"], "status"), json!(vec!["completed"; 10]));
}

#[test]
fn each_task_has_its_own_model_and_its_own_cost() {
    let scene = Scene::new(|request| match step(request) {
        ("root", 0) => delegate(json!({ "tasks": [
            { "goal": "a", "model": "fast" },
            { "goal": "b" },
        ]})),
        _ => Response::text("done").usage(1_000_000, 500_000),
    })
    .with(
        "aliases.fast = 'mock/small'
         providers.mock.models.small = { input_price = 1.0, output_price = 4.0 }",
    );
    let report = scene.run(0);
    assert_eq!(scene.last_request("a").model, "small");
    assert_eq!(each(&report["agents"], "model"), json!(["mock/small", Project::MODEL]));
    assert_eq!(each(&report["agents"], "cost_usd"), json!([3.0, null]));
    assert_eq!(report["usage"]["cost_usd"], Value::Null);
}

#[test]
fn a_bad_task_fails_with_its_fix_and_its_siblings_run() {
    let scene = Scene::new(|request| match step(request) {
        ("root", 0) => delegate(json!({ "tasks": [
            { "goal": "a", "agent": "reviewr" },
            { "goal": "b", "model": "nowhere/model" },
            { "goal": "c", "output_schema": { "type": "nonsense" } },
            { "goal": "d", "max_cost_usd": 1 },
            { "goal": "e", "resume": "sa-unknown" },
            { "goal": "f" },
        ]})),
        _ => Response::text("done"),
    });
    assert_eq!(each(&scene.run(0)["agents"], "task_index"), json!([5]));
    let results = results(&scene.last_request("root"));
    let fixes = ["reviewer", "nowhere", "output_schema", "input_price", "list_subagents"];
    for (index, fix) in fixes.into_iter().enumerate() {
        assert_eq!(results[index]["status"], "failed");
        assert_mentions(text(&results[index]["error"]), &[fix]);
    }
}

#[test]
fn however_children_and_grandchildren_end_the_parent_goes_on_and_takes_a_new_prompt() {
    let never = Gate::new();
    let endings = json!([
        { "goal": "completes" },
        { "goal": "fails" },
        { "goal": "declines" },
        { "goal": "stalls", "timeout_s": 0.05 },
        { "goal": "runs out", "max_turns": 1 },
    ]);
    let scene = Scene::new(move |request| match step(request) {
        ("root", 0) => delegate(json!({ "tasks": endings })),
        ("root", 1) => delegate(json!({ "goal": "middle" })),
        ("middle", 0) => delegate(json!({ "tasks": endings })),
        ("fails", _) => Response::status(400, json!({ "error": { "message": "no good" } })),
        ("declines", _) => Response::text("No.").finish(Finish::Refusal),
        ("stalls", _) => Response::text("never").hold_headers(&never),
        ("runs out", _) => Response::text("Half way.").and_call("glob", json!({ "pattern": "*" })),
        (_, turn) => Response::text(format!("answer {turn}")),
    });
    let report = scene.run(0);

    let five = ["completed", "failed", "failed", "timeout", "budget_exhausted"];
    assert_eq!(
        each(&report["agents"], "status"),
        json!([&five[..], &["completed"], &five].concat())
    );
    assert_mentions(text(&report["agents"][1]["error"]), &["no good"]);
    assert_eq!(report["agents"][4]["summary"], "Half way.");
    assert_eq!(scene.start(&["-c", "more"]).finish().expect_code(0).json()["output"], "answer 3");
}

#[test]
fn a_short_remark_after_a_report_does_not_replace_the_report() {
    let finding = "The parser drops the last field when a line has no newline. ".repeat(3);
    let written = finding.clone();
    let scene = Scene::new(move |request| match step(request) {
        ("root", 0) => delegate_all(&["child"]),
        ("child", 0) => Response::text(&written).and_call("todo", json!({ "items": [] })),
        _ => Response::text("Done."),
    });
    let summary = format!("{}\n\nDone.", finding.trim());
    assert_eq!(scene.run(0)["agents"][0]["summary"], summary);
}

#[test]
fn changes_happen_in_call_order_and_results_return_in_call_order() {
    let scene = Scene::new(|request| match request.turn() {
        0 => Response::calls([
            ("write", json!({ "path": "n.txt", "content": "one\n" })),
            ("read", json!({ "path": "n.txt" })),
            ("edit", json!({ "path": "n.txt", "old_string": "one", "new_string": "two" })),
            ("grep", json!({ "pattern": "t.o" })),
            ("read", json!({ "path": "n.txt" })),
        ]),
        _ => Response::text("done"),
    });
    scene.run(0);
    let request = scene.last_request("root");
    for (index, seen) in [(1, "one"), (3, "two"), (4, "two")] {
        assert_mentions(&request.last_results()[index].text, &[seen]);
    }
}

#[test]
fn two_delegations_in_one_turn_run_at_once() {
    let gate = Gate::new();
    let held = gate.clone();
    let scene = Scene::new(move |request| match step(request) {
        ("root", 0) => delegate_all(&["a"]).and_call("delegate_task", json!({ "goal": "b" })),
        _ => Response::text("done").hold_headers(&held),
    });
    let run = scene.start(&["root"]);
    gate.wait_until_reached(2);
    gate.open();
    run.finish().expect_code(0);
}

#[test]
fn a_fork_starts_from_its_parents_history_and_keeps_it_when_resumed() {
    let scene = Scene::speaking(Api::Anthropic, |request| {
        match (request.heard("forked"), request.turn()) {
            (false, 0) => Response::default()
                .and_reasoning("signed for the parent")
                .and_call("read", json!({ "path": "fact.txt" })),
            (false, 1) => delegate(json!({ "goal": "forked", "fork": true })),
            (false, 2) => {
                delegate(json!({ "goal": "again", "resume": results(request)[0]["subagent_id"] }))
            }
            _ => Response::text("done"),
        }
    });
    scene.project.write("fact.txt", "blue");
    scene.run(0);
    let resumed = scene.server.wait_for(|request| request.heard("again"));
    assert_eq!((resumed.task(), resumed.turn()), ("root", 2));
    assert_mentions(&resumed.results()[0].text, &["blue"]);
    assert!(!resumed.body.contains("signed for the parent"));
}

#[test]
fn a_resumed_child_goes_on_with_its_history_model_and_tools() {
    let scene = Scene::new(|request| match step(request) {
        ("root", 0) => {
            delegate(json!({ "goal": "child", "agent": "explore", "model": "mock/small" }))
        }
        ("root", 1) => delegate(json!({ "goal": "and then?", "resume": child(request, 0) })),
        (_, turn) => Response::text(format!("answer {turn}")),
    });
    assert_eq!(each(&scene.run(0)["agents"], "summary"), json!(["answer 1"]));
    let resumed = scene.last_request("child");
    assert_eq!(resumed.user_texts(), ["child", "and then?"]);
    assert_eq!((resumed.model.as_str(), resumed.offers("edit")), ("small", false));
}

#[test]
fn an_answer_that_misses_its_schema_gets_one_correction() {
    let schema = json!({ "type": "object", "required": ["count"] });
    let scene = Scene::new(move |request| match step(request) {
        ("root", 0) => delegate(json!({
            "output_schema": schema,
            "tasks": [{ "goal": "learns" }, { "goal": "stubborn" }],
        })),
        ("learns", 1) => Response::text("```json\n{\"count\": 3}\n```"),
        _ => Response::text("{}"),
    });
    let agents = &scene.run(0)["agents"];
    assert_eq!(each(agents, "status"), json!(["completed", "failed"]));
    assert_eq!(each(agents, "output"), json!([{ "count": 3 }, null]));
    assert_eq!(scene.request_count("stubborn"), 2);
    assert!(scene.last_request("stubborn").heard("\"count\" is a required property"));
}

#[test]
fn a_failing_verify_goes_back_to_the_child_twice_at_most() {
    let scene = Scene::new(|request| match step(request) {
        ("root", 0) => delegate(json!({ "tasks": [
            { "goal": "learns", "verify": "cat made.txt" },
            { "goal": "stubborn", "verify": "echo still broken; exit 7" },
        ]})),
        ("learns", 1) => Response::call("write", json!({ "path": "made.txt", "content": "ok" })),
        _ => Response::text("All tests pass."),
    })
    .with("mode = 'yolo'");
    let agents = &scene.run(0)["agents"];
    assert_eq!(each(agents, "status"), json!(["completed", "failed"]));
    assert_eq!(each(&each(agents, "verify"), "exit_code"), json!([0, 7]));
    assert_eq!(each(&each(agents, "verify"), "passed"), json!([true, false]));
    assert_eq!(scene.request_count("stubborn"), 3);
    assert_mentions(scene.last_request("stubborn").user_texts()[2], &["still broken"]);
}

#[test]
fn instructions_join_the_prompt_of_every_agent() {
    let scene = Scene::new(|request| match step(request) {
        ("root", 0) => delegate_all(&["child"]),
        _ => Response::text("done"),
    });
    let project = &scene.project;
    project.write(project.musher_home().join("AGENTS.md"), "Mine: be brief.");
    project.write("CLAUDE.md", "Top: use tabs.").write("app/AGENTS.md", "App: no globals.");
    project.write("app/CLAUDE.md", "Also: be kind.").git_init();
    scene.start(&["-C", "app", "root"]).finish().expect_code(0);
    for goal in ["root", "child"] {
        let system = scene.last_request(goal).system;
        let places = ["Mine:", "Top:", "App:", "Also:"].map(|mark| system.find(mark));
        assert!(places[0].is_some() && places.is_sorted(), "{system}");
    }
}

#[test]
fn a_resumed_child_must_still_pass_its_verify() {
    let scene = Scene::new(|request| match step(request) {
        ("root", 0) => delegate(json!({ "goal": "child", "verify": "false" })),
        ("root", 1) => delegate(json!({ "goal": "mend it", "resume": child(request, 0) })),
        _ => Response::text("done"),
    })
    .with("mode = 'yolo'");
    assert_eq!(scene.run(0)["agents"][0]["status"], "failed");
    assert_eq!(scene.request_count("child"), 6);
}

#[test]
fn an_agent_that_is_cut_off_hands_back_its_childrens_work_and_what_was_streamed() {
    let scene = Scene::new(|request| match step(request) {
        ("root", 0) => delegate(json!({ "goal": "middle", "max_turns": 1 })),
        ("middle", _) => delegate_all(&["writer", "broken"]),
        ("writer", 0) => Response::call("write", json!({ "path": "made.txt", "content": "" })),
        ("broken", _) => Response::text("Half a finding").and_cut(),
        (goal, _) => Response::text(format!("{goal} is done")),
    })
    .with("limits.max_retries = 0");
    scene.run(0);
    let middle = &results(&scene.last_request("root"))[0];
    assert_mentions(text(&middle["summary"]), &["writer is done", "made.txt", "Half a finding"]);
}
