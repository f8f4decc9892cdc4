//! Hooks on the kernel's own tools, and on stopping.

use musher_kernel::{Outcome, Settings};
use musher_protocol::{Source, Status, limits::MAX_STOP_BLOCKS};
use serde_json::json;

use super::bench::{Bench, ROOT};

fn hooking(tool: &str) -> Bench {
    Bench::with(Settings { hooked_before: vec![tool.into()], ..Settings::default() })
}

#[test]
fn a_call_that_is_refused_or_whose_hook_crashes_starts_nobody() {
    let mut bench = hooking("delegate_task");
    for verdict in [Outcome::Cleared(Err("not today".into())), Outcome::Crashed("not today".into())]
    {
        bench.call(ROOT, "delegate_task", json!({ "goal": "a" }));
        bench.settle(ROOT, verdict);
        assert!(bench.last_result(ROOT).contains("not today"));
        assert!(bench.kernel.subagents().is_empty());
    }
}

#[test]
fn an_urgent_steer_does_not_wait_for_a_hook() {
    let mut bench = hooking("delegate_task");
    bench.call(ROOT, "delegate_task", json!({ "goal": "a" }));
    bench.command(|kernel| kernel.steer(ROOT, "no".into(), true, None)).unwrap();
    assert_eq!(bench.cancelled.len(), 1);
    bench.settle(ROOT, Outcome::Cleared(Ok(())));
    assert!(bench.last_result(ROOT).starts_with("Not run: an urgent message"));
    assert!(bench.is_asking_model(ROOT));
}

#[test]
fn a_question_stays_open_while_a_hook_judges_its_answer() {
    let mut bench = hooking("steer_subagent");
    let [child] = bench.delegate(ROOT, json!({ "goal": "a" }));
    bench.call(child, "ask", json!({ "question": "Which file?" }));
    let steer = json!({ "subagent_id": child, "text": "a.rs" });
    bench.calls(ROOT, &[("wait_subagents", json!({})), ("steer_subagent", steer)]);
    bench.settle(ROOT, Outcome::Cleared(Ok(())));
    assert_eq!(bench.last_result(child), "The answer is the next message.");
}

#[test]
fn a_stop_hook_cannot_hold_an_agent_for_ever_even_across_restarts() {
    let mut bench = Bench::with(Settings { hooks_stop: true, ..Settings::default() });
    for _ in 0..=MAX_STOP_BLOCKS {
        bench.answer(ROOT, "done");
        bench.restart_after_ms(10);
        bench.settle(ROOT, Outcome::Cleared(Err("run the tests".into())));
    }
    assert_eq!(bench.status(ROOT), Status::Completed);
    assert_eq!(bench.heard(ROOT, Source::Correction).len(), MAX_STOP_BLOCKS as usize);
}

#[test]
fn a_new_prompt_drops_the_verdict_on_the_last_answer() {
    let mut bench = Bench::with(Settings { hooks_stop: true, ..Settings::default() });
    bench.answer(ROOT, "done");
    bench.prompt("something else");
    bench.settle(ROOT, Outcome::Cleared(Err("too late".into())));
    assert!(bench.heard(ROOT, Source::Correction).is_empty() && bench.is_asking_model(ROOT));
}
