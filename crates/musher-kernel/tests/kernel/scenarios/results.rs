//! What reaches a parent of its children's work.

use musher_protocol::{AgentId, CommandRun, Limits, Status, ToolOutput};
use serde_json::{Value, json};

use super::bench::{Bench, ROOT};
use crate::fixtures::done;

fn crowd(count: u32) -> Bench {
    let limits = Limits { confirm_cost_usd: 1e6, ..Limits::default() };
    Bench::new(Limits { max_agents: count, max_concurrent_children: count, ..limits })
}

fn tasks(count: usize) -> Value {
    vec![json!({ "goal": "a" }); count].into()
}

#[test]
fn a_result_that_lands_during_the_last_request_is_passed_on_and_one_that_was_read_is_not() {
    let mut bench = Bench::usual();
    let [parent] = bench.delegate(ROOT, json!({ "goal": "lead", "max_turns": 3 }));
    let [early, late] = bench.delegate(parent, json!({ "tasks": tasks(2), "background": true }));
    bench.answer(early, "early work");
    bench.call(parent, "list_subagents", json!({}));
    bench.answer(late, "late work");
    bench.answer(parent, "waiting");
    let expected = format!("waiting\n\n[its sub-agent {late}: completed]\nlate work");
    assert_eq!(bench.status(parent), Status::BudgetExhausted);
    assert_eq!(bench.result(parent).summary, expected);
}

#[test]
fn a_resumed_agent_that_is_stopped_does_not_pass_on_what_it_had_reported() {
    let mut bench = Bench::usual();
    let [parent] = bench.delegate(ROOT, json!({ "goal": "lead" }));
    let [child] = bench.delegate(parent, json!({ "goal": "a" }));
    bench.answer(child, "old work");
    bench.answer(parent, "reported");
    bench.command(|kernel| kernel.resume(parent, "more".into())).unwrap();
    bench.command(|kernel| kernel.interrupt(parent)).unwrap();
    bench.drop_request(parent, "");
    assert_eq!((bench.status(parent), &*bench.result(parent).summary), (Status::Interrupted, ""));
}

#[test]
fn work_that_finds_no_room_in_a_summary_is_counted() {
    let mut bench = crowd(26);
    let [parent] = bench.delegate(ROOT, json!({ "goal": "lead", "max_turns": 1 }));
    let children: [AgentId; 25] = bench.delegate(parent, json!({ "tasks": tasks(25) }));
    children.into_iter().for_each(|child| bench.answer(child, "work"));
    assert!(bench.result(parent).summary.ends_with("[and the work of 5 more sub-agents]"));
}

#[test]
fn a_thousand_busy_children_each_get_their_summary_into_one_bounded_result() {
    let mut bench = crowd(1000);
    let children: [AgentId; 1000] = bench.delegate(ROOT, json!({ "tasks": tasks(1000) }));
    for (number, child) in children.into_iter().enumerate() {
        for _ in 0..2 {
            bench.call(child, "bash", json!({}));
            let command = Some(CommandRun { command: "x".repeat(200), exit_code: Some(0) });
            let files_written = (0..20).map(|it| format!("{it:0100}")).collect();
            bench.settle(child, done(ToolOutput { command, files_written, ..Default::default() }));
        }
        bench.answer(child, &format!("summary {number}"));
    }
    let text = bench.last_result(ROOT);
    assert!(text.len() < 1 << 20, "{} bytes", text.len());
    let results = &serde_json::from_str::<Value>(&text).unwrap()["results"];
    assert!((0..1000).all(|number| results[number]["summary"] == format!("summary {number}")));
    assert_eq!([&results[0]["more_files_written"], &results[0]["earlier_commands"]], [18, 1]);
}

#[test]
fn a_wait_on_a_thousand_children_gives_those_with_news_and_the_number_of_the_others() {
    let mut bench = crowd(1000);
    let children: [AgentId; 1000] =
        bench.delegate(ROOT, json!({ "tasks": tasks(1000), "background": true }));
    assert!(
        children.iter().step_by(100).all(|it| bench.last_result(ROOT).contains(&it.to_string()))
    );
    let report = |bench: &Bench| {
        let text = bench.last_result(ROOT);
        assert!(text.len() < 500, "{} bytes", text.len());
        let report: Value = serde_json::from_str(&text).unwrap();
        let results = report["results"].as_array().unwrap().iter();
        json!([
            Value::from_iter(results.map(|it| it["subagent_id"].clone())),
            report["outstanding"]
        ])
    };

    bench.call(ROOT, "wait_subagents", json!({ "any": true }));
    bench.answer(children[7], "work");
    assert_eq!(report(&bench), json!([[children[7]], 999]));
    bench.call(ROOT, "wait_subagents", json!({ "timeout_s": 1 }));
    bench.pass_ms(1000);
    assert_eq!(report(&bench), json!([[], 999]));
    bench.call(ROOT, "wait_subagents", json!({}));
    bench.call(children[8], "ask", json!({ "question": "Which?" }));
    assert_eq!(report(&bench), json!([[children[8]], 998]));
}
