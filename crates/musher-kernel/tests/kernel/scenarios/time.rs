//! Timeouts and retries.

use std::time::Duration;

use musher_kernel::Outcome;
use musher_protocol::{
    Choice, Limits, Millis, ModelError, Record, Retry, Status,
    limits::{RETRY_AFTER_CAP_MS, RETRY_BASE_MS, RETRY_CAP_MS},
};
use serde_json::json;

use super::bench::{Bench, ROOT};

fn with_ten_seconds() -> Bench {
    Bench::new(Limits { agent_timeout_s: 10.0, max_concurrent_children: 1, ..Limits::default() })
}

/// Checks that the only request in flight is cancelled after exactly this long.
fn assert_times_out_after(bench: &mut Bench, span_ms: Millis) {
    bench.cancelled.clear();
    bench.pass_ms(span_ms - 1);
    assert_eq!(bench.cancelled, []);
    bench.pass_ms(1);
    let agent = bench.cancelled[0].agent;
    bench.drop_request(agent, "half a thought");
    let result = bench.result(agent);
    assert_eq!((result.status, result.duration_seconds), (Status::Timeout, 10.0));
    assert_eq!(result.summary.lines().next(), Some("half a thought"));
}

#[test]
fn time_in_the_queue_does_not_count() {
    let mut bench = with_ten_seconds();
    let [first, second] = bench.delegate(ROOT, json!({ "tasks": [{"goal": "a"}, {"goal": "b"}] }));
    bench.pass_ms(9000);
    assert_eq!(bench.status(second), Status::Queued);
    bench.answer(first, "done");
    assert_times_out_after(&mut bench, 10_000);
}

#[test]
fn time_suspended_does_not_count() {
    let mut bench = with_ten_seconds();
    let [child] = bench.delegate(ROOT, json!({ "goal": "a" }));
    bench.pass_ms(4000);
    bench.command(|kernel| kernel.suspend());
    bench.drop_request(child, "");
    assert!(bench.kernel.is_suspended());
    bench.restart_after_ms(86_400_000);
    assert_times_out_after(&mut bench, 6000);
}

#[test]
fn time_waiting_for_a_person_counts_for_neither_the_asker_nor_its_ancestors() {
    let mut bench = with_ten_seconds();
    let [child] = bench.delegate(ROOT, json!({ "goal": "a" }));
    let [grandchild] = bench.delegate(child, json!({ "goal": "b" }));
    bench.pass_ms(3000);
    bench.call(grandchild, "bash", json!({}));
    let request = bench.need_approval(grandchild);
    bench.pass_ms(600_000);
    bench.command(|kernel| kernel.approve(request, Choice::Deny)).unwrap();
    bench.answer(grandchild, "done");
    assert_eq!(bench.result(grandchild).duration_seconds, 3.0);
    assert_times_out_after(&mut bench, 7000);
}

#[test]
fn an_approval_that_nobody_answers_is_denied_at_its_timeout() {
    let mut bench = Bench::new(Limits { approval_timeout_s: 60.0, ..Limits::default() });
    bench.call(ROOT, "bash", json!({}));
    let request = bench.need_approval(ROOT);
    bench.pass_ms(59_999);
    assert_eq!(bench.status(ROOT), Status::Asking);
    bench.pass_ms(1);
    assert!(bench.last_result(ROOT).contains("did not respond within 60 s"));
    assert_eq!(bench.command(|kernel| kernel.approve(request, Choice::Once)), Ok(0));
    assert!(bench.is_asking_model(ROOT));
}

fn fail_request(bench: &mut Bench, retry: Retry) {
    let error = ModelError { message: "overloaded".into(), retry };
    bench.settle(ROOT, Outcome::Failed { error, fallbacks: Vec::new(), partial: String::new() });
}

/// Fails the root's request, and waits for the next. Gives the wait.
fn retry_wait_ms(bench: &mut Bench, retry: Retry) -> Millis {
    fail_request(bench, retry);
    let Some(&Record::Retrying { wait_ms, .. }) = bench.records(ROOT).next_back() else {
        panic!("the request is not retried");
    };
    bench.pass_ms(wait_ms - 1);
    assert!(!bench.is_asking_model(ROOT));
    bench.pass_ms(1);
    assert!(bench.is_asking_model(ROOT));
    wait_ms
}

#[test]
fn the_back_off_doubles_to_its_cap_and_then_the_retries_run_out() {
    let mut bench = Bench::new(Limits { max_retries: 9, ..Limits::default() });
    for attempt in 0..9 {
        let most = (RETRY_BASE_MS << attempt).min(RETRY_CAP_MS);
        assert!((most / 2..=most).contains(&retry_wait_ms(&mut bench, Retry::Soon)));
    }
    fail_request(&mut bench, Retry::Soon);
    assert_eq!(bench.error(ROOT), "overloaded (gave up on attempt 10: max_retries)");
    assert_eq!(bench.result(ROOT).api_calls, 10);
}

#[test]
fn each_request_has_its_own_retries() {
    let mut bench = Bench::new(Limits { max_retries: 1, ..Limits::default() });
    retry_wait_ms(&mut bench, Retry::Soon);
    bench.call(ROOT, "list_subagents", json!({}));
    assert!(retry_wait_ms(&mut bench, Retry::Soon) <= RETRY_BASE_MS);
}

#[test]
fn the_wait_that_a_server_asks_for_is_honoured_up_to_a_cap() {
    let mut bench = Bench::usual();
    let longest = Duration::from_millis(RETRY_AFTER_CAP_MS);
    let wait_ms = retry_wait_ms(&mut bench, Retry::After(longest));
    assert!((RETRY_AFTER_CAP_MS..RETRY_AFTER_CAP_MS + RETRY_BASE_MS).contains(&wait_ms));
    fail_request(&mut bench, Retry::After(longest + Duration::from_secs(1)));
    assert_eq!(bench.status(ROOT), Status::Failed);
    assert!(bench.error(ROOT).contains("a wait of 121 s"));
}

#[test]
fn days_in_the_queue_of_a_machine_neither_count_nor_wake_the_watchdog() {
    let mut bench = with_ten_seconds();
    let [child] = bench.delegate(ROOT, json!({ "goal": "a", "machine": "lab" }));
    let op = bench.ops.iter().find(|(op, _)| op.agent == child).unwrap().0;
    bench.command(|kernel| kernel.set_queueing(op, Some("a place on lab".into())));
    bench.pass_ms(2 * 86_400_000);
    let waiting_on = bench.kernel.subagents()[0].waiting_on.clone().unwrap();
    assert!(waiting_on.starts_with("a place on lab"), "{waiting_on}");
    bench.isolate(child, "/worktree", None);
    assert_times_out_after(&mut bench, 10_000);
}
