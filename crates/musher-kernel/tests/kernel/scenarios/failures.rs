//! Operations that crash, hang or vanish, and processes that die.

use musher_kernel::{Configuration, Kernel, Outcome};
use musher_protocol::{
    AgentId, Choice, Record, Status,
    limits::{MAX_CHECK_S, MAX_TOOL_WAIT_S, WATCHDOG_SLACK_MS, millis},
};
use serde_json::json;

use super::bench::{Bench, ROOT};
use crate::fixtures::exited;

fn faults(bench: &Bench, agent: AgentId) -> usize {
    bench.records(agent).filter(|record| matches!(record, Record::Fault(_))).count()
}

#[test]
fn the_watchdog_gives_up_an_overdue_call_and_its_late_outcome_is_dropped() {
    let mut bench = Bench::usual();
    bench.call(ROOT, "bash", json!({}));
    let limits = &bench.settings.limits;
    let allowed_s = limits.background_after_s + MAX_CHECK_S + MAX_TOOL_WAIT_S + limits.stop_grace_s;
    bench.pass_ms(millis(allowed_s) + WATCHDOG_SLACK_MS - 1);
    assert_eq!(faults(&bench, ROOT), 0);
    bench.pass_ms(1);
    assert_eq!((faults(&bench, ROOT), bench.aborted.len()), (1, 1));
    bench.settle(ROOT, exited(0));
    assert!(bench.last_result(ROOT).contains("ran past its deadline. It may have had effects"));
    assert!(bench.is_asking_model(ROOT));
}

#[test]
fn a_stop_takes_effect_even_if_an_operation_ignores_it() {
    let mut bench = Bench::usual();
    bench.command(|kernel| kernel.interrupt(ROOT)).unwrap();
    bench.pass_ms(millis(bench.settings.limits.stop_grace_s) + WATCHDOG_SLACK_MS);
    assert_eq!((bench.status(ROOT), faults(&bench, ROOT)), (Status::Interrupted, 1));
}

#[test]
fn an_audit_fails_the_agent_whose_request_has_vanished_and_no_other() {
    let mut bench = Bench::usual();
    let [lost, other] = bench.delegate(ROOT, json!({ "tasks": [{"goal": "a"}, {"goal": "b"}] }));
    bench.command(|kernel| kernel.audit(|op| op.agent != lost));
    assert_eq!((bench.status(lost), faults(&bench, lost)), (Status::Failed, 1));
    assert!(bench.error(lost).contains("vanished"));
    assert_eq!((bench.status(other), faults(&bench, other)), (Status::Running, 0));
}

#[test]
fn an_audit_does_not_miss_an_operation_that_the_driver_has_yet_to_start() {
    let mut bench = Bench::usual();
    bench.call(ROOT, "bash", json!({}));
    let request = bench.need_approval(ROOT);
    bench.kernel.approve(request, Choice::Once).unwrap();
    bench.command(|kernel| kernel.audit(|_| false));
    assert_eq!(faults(&bench, ROOT), 0);
}

#[test]
fn after_crashes_in_a_child_and_a_grandchild_the_root_answers_and_takes_a_new_prompt() {
    let crashed = || Outcome::Crashed("it panicked".into());
    let mut bench = Bench::usual();
    let [child] = bench.delegate(ROOT, json!({ "goal": "a" }));
    let [grandchild] = bench.delegate(child, json!({ "goal": "b" }));

    bench.call(grandchild, "bash", json!({}));
    bench.settle(grandchild, crashed());
    assert!(bench.last_result(grandchild).contains("cut off: it panicked"));
    bench.settle(grandchild, crashed());
    assert_eq!(bench.last_report(child)["error"], "it panicked");
    bench.settle(child, crashed());
    assert_eq!(bench.last_report(ROOT)["status"], "failed");

    bench.answer(ROOT, "it did not work");
    assert_eq!(bench.status(ROOT), Status::Completed);
    bench.prompt("try again");
    assert!(bench.is_asking_model(ROOT));
}

#[test]
fn a_request_that_is_dropped_unasked_is_not_made_for_ever() {
    let mut bench = Bench::usual();
    bench.settle(ROOT, Outcome::Dropped(String::new()));
    assert_eq!(bench.status(ROOT), Status::Failed);
}

#[test]
fn a_pause_ends_with_its_process_even_in_an_idle_session() {
    let mut bench = Bench::usual();
    bench.answer(ROOT, "done");
    bench.command(|kernel| kernel.pause(true)).unwrap();
    bench.restart_after_ms(0);
    bench.prompt("more");
    let [child] = bench.delegate(ROOT, json!({ "goal": "a" }));
    assert_eq!(bench.status(child), Status::Running);
}

#[test]
fn a_session_that_is_reopened_to_be_stopped_starts_nothing_but_clean_ups() {
    let mut bench = Bench::usual();
    let [reader, _thinker] =
        bench.delegate(ROOT, json!({ "tasks": [{"goal": "a"}, {"goal": "b"}] }));
    bench.calls(reader, &[("read", json!({})), ("bash", json!({}))]);
    bench.ops.clear();
    bench.kernel = Kernel::restore(bench.settings.clone(), &bench.journal).unwrap();
    bench.command(|kernel| kernel.reopen_stopping(Configuration::default(), Some(ROOT)));
    assert_eq!((bench.status(ROOT), bench.ops.len()), (Status::Interrupted, 0));
}

#[test]
fn a_wrong_effort_refuses_only_its_own_task_and_names_the_levels() {
    let mut bench = Bench::usual();
    let tasks = json!([{"goal": "a", "effort": "utmost"}, {"goal": "b", "effort": "High"}]);
    let [child] = bench.delegate(ROOT, json!({"tasks": tasks, "effort": ""}));
    let effort = bench.ask(child).profile.sampling.reasoning_effort;
    assert_eq!(effort, Some(musher_protocol::Effort::High));
    bench.answer(child, "done");
    assert!(bench.last_report(ROOT).to_string().contains("one of none, minimal, low, medium"));
}
