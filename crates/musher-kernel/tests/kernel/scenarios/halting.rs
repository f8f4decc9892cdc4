//! The person ends one agent's turn.

use musher_kernel::{Outcome, Submitted};
use musher_protocol::{AgentId, Limits, Record, Source, Status};
use serde_json::json;

use super::bench::{Bench, ROOT};
use crate::fixtures::reply;

fn halt(bench: &mut Bench, agent: AgentId) -> bool {
    bench.command(|kernel| kernel.halt(agent)).expect("the session is open")
}

#[test]
fn a_halted_root_with_no_children_keeps_its_text_and_goes_idle() {
    let mut bench = Bench::usual();
    assert!(halt(&mut bench, ROOT));
    assert!(!halt(&mut bench, ROOT));
    bench.drop_request(ROOT, "half an ans");

    let result = bench.result(ROOT);
    assert_eq!((result.status, &*result.summary), (Status::Interrupted, "half an ans"));
    assert!(!halt(&mut bench, ROOT));
}

#[test]
fn the_children_of_a_halted_root_run_on_and_their_results_wake_it() {
    let mut bench = Bench::usual();
    let [child] = bench.delegate(ROOT, json!({ "goal": "a" }));
    assert!(halt(&mut bench, ROOT));
    assert_eq!(bench.last_report(ROOT)["status"], "running");
    assert!(bench.work(ROOT).is_none() && bench.cancelled.is_empty());

    bench.answer(child, "found it");
    assert!(bench.heard(ROOT, Source::Subagents)[0].contains("found it"));
    bench.answer(ROOT, "done");
    assert_eq!(bench.status(ROOT), Status::Completed);
}

#[test]
fn a_halted_root_takes_the_next_text_as_a_prompt() {
    let mut bench = Bench::usual();
    let [child] = bench.delegate(ROOT, json!({ "goal": "a" }));
    halt(&mut bench, ROOT);
    assert_eq!(bench.command(|it| it.prompt("instead".into(), false)), Ok(Submitted::Streaming));
    assert!(bench.is_asking_model(ROOT) && bench.is_asking_model(child));
}

#[test]
fn a_halted_child_waits_for_a_steer_and_its_time_stands_still() {
    let mut bench = Bench::new(Limits { agent_timeout_s: 10.0, ..Limits::default() });
    let [child] = bench.delegate(ROOT, json!({ "goal": "a" }));
    halt(&mut bench, child);
    bench.drop_request(child, "");
    bench.pass_ms(600_000);
    let waiting_on = bench.kernel.live_subagents()[0].waiting_on.clone().unwrap();
    assert_eq!(waiting_on, "the user's next message (at most 1200 s)");

    bench.command(|kernel| kernel.steer(child, "go left".into(), false, None)).unwrap();
    assert!(bench.is_asking_model(child));
    bench.pass_ms(10_000);
    bench.drop_request(child, "");
    assert_eq!(bench.last_report(ROOT)["status"], "timeout");
}

#[test]
fn a_halted_check_is_not_run_again_for_a_steer_that_the_child_has_no_turn_left_to_hear() {
    let mut bench = Bench::usual();
    let [child] = bench.delegate(ROOT, json!({ "goal": "a", "verify": "make", "max_turns": 1 }));
    bench.answer(child, "done");
    assert!(halt(&mut bench, child));
    bench.settle(child, Outcome::Crashed("cut off".into()));
    bench.command(|kernel| kernel.steer(child, "go left".into(), false, None)).unwrap();
    let report = bench.last_report(ROOT);
    assert_eq!([&report["status"], &report["missed_steer"]], ["budget_exhausted", "go left"]);
}

#[test]
fn a_halted_child_that_hears_nothing_ends_and_its_parent_goes_on() {
    let mut bench = Bench::usual();
    let [child] = bench.delegate(ROOT, json!({ "goal": "a" }));
    halt(&mut bench, child);
    bench.drop_request(child, "so far");
    bench.restart_after_ms(1000);
    assert!(bench.work(child).is_none());

    bench.pass_ms(1_800_000);
    assert!(bench.error(child).contains("nobody said how to go on"));
    assert_eq!(bench.last_report(ROOT)["summary"], "so far");
}

#[test]
fn a_halt_withdraws_an_approval_and_a_queued_steer_is_heard_at_once() {
    let mut bench = Bench::usual();
    bench.calls(ROOT, &[("bash", json!({ "command": "a" })), ("bash", json!({ "command": "b" }))]);
    bench.need_approval(ROOT);
    bench.command(|kernel| kernel.steer(ROOT, "not that".into(), false, None)).unwrap();
    halt(&mut bench, ROOT);

    assert!(bench.kernel.open_requests().is_empty());
    assert_eq!(bench.last_result(ROOT), "Not run: the user interrupted this turn.");
    assert_eq!(bench.heard(ROOT, Source::Steer), ["not that"]);
}

#[test]
fn a_reply_that_crosses_a_halt_runs_no_call_but_an_answer_stands() {
    for (calls, status) in
        [(vec![("bash", "{}".into())], Status::Interrupted), (vec![], Status::Completed)]
    {
        let mut bench = Bench::usual();
        halt(&mut bench, ROOT);
        bench.settle(ROOT, Outcome::Replied(reply("here", calls)));
        assert!(!bench.records(ROOT).any(|it| matches!(it, Record::CallStarted { .. })));
        assert_eq!(bench.status(ROOT), status);
    }
}
