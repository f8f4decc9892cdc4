//! Loops, cut-off replies and the order of calls.

use musher_kernel::{Outcome, Settings};
use musher_protocol::{
    Finish, Limits, Record, Reply, Source, Status, ToolOutput,
    limits::{LOOP_END_AFTER, LOOP_WARN_AFTER},
};
use serde_json::json;

use super::bench::{Bench, ROOT};
use crate::fixtures::{done, reply};

fn read(bench: &mut Bench, content: &str) {
    bench.call(ROOT, "read", json!({ "path": "a.rs" }));
    bench.settle(ROOT, done(ToolOutput::text(content)));
}

#[test]
fn a_loop_gets_one_warning_and_then_ends() {
    let mut bench = Bench::usual();
    for repeats in 0..=LOOP_END_AFTER {
        read(&mut bench, "the same");
        let warnings = bench.heard(ROOT, Source::LoopWarning).len();
        assert_eq!(warnings, usize::from(repeats >= LOOP_WARN_AFTER));
    }
    assert_eq!(bench.status(ROOT), Status::Failed);
    assert!(bench.error(ROOT).contains("repeating"));
}

#[test]
fn the_same_call_with_new_results_is_no_loop() {
    let mut bench = Bench::usual();
    (0..2 * LOOP_END_AFTER).for_each(|turn| read(&mut bench, &turn.to_string()));
    assert!(bench.heard(ROOT, Source::LoopWarning).is_empty());
}

#[test]
fn silence_does_not_turn_a_cut_off_reply_into_an_answer() {
    let mut bench = Bench::usual();
    let cut_off = Reply { finish: Finish::Truncated, ..reply("The cause is", Vec::new()) };
    bench.settle(ROOT, Outcome::Replied(cut_off));
    while bench.is_asking_model(ROOT) {
        bench.answer(ROOT, "");
    }
    assert_eq!(
        (bench.status(ROOT), &*bench.result(ROOT).summary),
        (Status::Failed, "The cause is")
    );
}

#[test]
fn a_wait_finds_the_children_that_the_same_reply_starts() {
    let mut bench = Bench::usual();
    let task = json!({ "goal": "a", "background": true });
    bench.calls(ROOT, &[("delegate_task", task), ("wait_subagents", json!({}))]);
    bench.answer(bench.kernel.subagents()[0].subagent_id, "found it");
    assert_eq!(bench.last_report(ROOT)["summary"], "found it");
}

#[test]
fn a_limit_of_no_concurrent_children_still_lets_the_queue_move() {
    let mut bench = Bench::new(Limits { max_concurrent_children: 0, ..Limits::default() });
    let [child] = bench.delegate(ROOT, json!({ "goal": "a" }));
    assert_eq!(bench.status(child), Status::Running);
}

#[test]
fn a_call_is_summed_up_by_its_declared_argument_or_else_by_a_likely_one() {
    let tools = Vec::from_iter(musher_kernel::builtin_tools()).leak();
    let mut bench = Bench::with(Settings { tools, ..Settings::default() });
    let arguments = json!({ "path": "a.rs", "subagent_id": "sa-1" });
    bench.calls(ROOT, &[("interrupt_subagent", arguments.clone()), ("mcp__a__b", arguments)]);
    let subjects = bench.records(ROOT).filter_map(|record| match record {
        Record::CallStarted { subject, .. } => Some(subject.as_str()),
        _ => None,
    });
    assert_eq!(Vec::from_iter(subjects), ["sa-1", "a.rs"]);
}
