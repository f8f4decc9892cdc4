//! A provider that has been answering stops.

use std::time::Duration;

use musher_kernel::{Configuration, Outcome, Settings};
use musher_protocol::{
    AgentId, Millis, ModelError, Retry, SessionId, Status, Terms,
    limits::{MAX_OUTAGE_MS, OUTAGE_WAITS_MS},
};
use serde_json::json;

use super::bench::{Bench, ROOT};
use crate::fixtures::failed;

const MINUTE_MS: Millis = 60_000;

fn patient() -> Bench {
    Bench::with(Settings { waits_out_outages: true, ..Settings::default() })
}

fn alone(retry: Retry) -> Outcome {
    let error = ModelError { message: "down".into(), retry };
    Outcome::Failed { error, fallbacks: Vec::new(), partial: String::new() }
}

/// Fails every request for `span_ms`. Gives the models that were asked.
fn down_for(bench: &mut Bench, span_ms: Millis, how: impl Fn(&str) -> Outcome) -> Vec<String> {
    let mut asked = Vec::new();
    for _ in 0..span_ms / 1000 {
        while let Some(agent) = bench.ops.first().map(|(op, _)| op.agent) {
            asked.push(bench.ask(agent).model.clone());
            bench.settle(agent, how(&bench.ask(agent).model));
        }
        bench.pass_ms(1000);
    }
    asked
}

fn two_children(bench: &mut Bench) -> [AgentId; 2] {
    bench.delegate(ROOT, json!({"tasks": [{"goal": "a", "timeout_s": 20}, {"goal": "b"}]}))
}

#[test]
fn the_tree_waits_visibly_outside_its_working_time_and_goes_on_by_itself() {
    let mut bench = patient();
    let children = two_children(&mut bench);
    let asked = down_for(&mut bench, 90 * MINUTE_MS, |_| alone(Retry::Soon));
    assert!(asked.len() < 200, "{}", asked.len());
    let waiting_on = bench.kernel.live_subagents().remove(0).waiting_on.unwrap();
    assert!(waiting_on.starts_with("its next try of a provider that is not"), "{waiting_on}");

    bench.pass_ms(*OUTAGE_WAITS_MS.end());
    for child in children {
        bench.answer(child, "done");
        assert_eq!(bench.status(child), Status::Completed);
    }
}

#[test]
fn an_address_that_has_never_answered_is_tried_twice_and_one_that_has_is_waited_for() {
    let attempts =
        |mut bench: Bench| down_for(&mut bench, 5 * MINUTE_MS, |_| alone(Retry::Unreachable)).len();
    assert_eq!(attempts(patient()), 2);
    // As when the user has set `max_retries`.
    assert_eq!(attempts(Bench::with(Settings::default())), 7);
    let mut answered = patient();
    answered.call(ROOT, "list_subagents", json!({}));
    assert!(attempts(answered) > 7);
}

#[test]
fn working_time_runs_again_once_a_model_has_answered() {
    let mut bench = patient();
    let [child, _] = two_children(&mut bench);
    bench.settle(child, alone(Retry::After(Duration::from_secs(60))));
    bench.pass_ms(2 * MINUTE_MS);
    bench.call(child, "todo", json!({"items": []}));
    bench.pass_ms(21_000);
    bench.drop_request(child, "");
    assert_eq!(bench.status(child), Status::Timeout);
}

#[test]
fn each_round_tries_every_model_once_but_for_a_fallback_that_is_broken() {
    let mut bench = patient();
    bench.call(ROOT, "list_subagents", json!({}));
    let how = |model: &str| failed(if model == "test/second" { Retry::Never } else { Retry::Soon });
    let asked = down_for(&mut bench, 10 * MINUTE_MS, how);
    let round = ["test/model", "test/third"];
    assert_eq!(asked[asked.len() - 4..], [round, round].concat());
    assert_eq!(asked.iter().filter(|model| *model == "test/second").count(), 1);
    bench.pass_ms(MINUTE_MS);
    assert_eq!(bench.ask(ROOT).model, "test/model");
}

#[test]
fn a_wait_that_the_server_names_is_kept_without_a_request() {
    let mut bench = patient();
    bench.settle(ROOT, alone(Retry::After(Duration::from_secs(3600))));
    bench.pass_ms(60 * MINUTE_MS);
    assert!(!bench.is_asking_model(ROOT));
    bench.pass_ms(MINUTE_MS);
    bench.answer(ROOT, "done");
}

#[test]
fn after_four_hours_the_tree_is_suspended_with_the_cause_and_a_resume_carries_on_every_agent() {
    let mut bench = patient();
    let children = two_children(&mut bench);
    down_for(&mut bench, MAX_OUTAGE_MS - MINUTE_MS, |_| alone(Retry::Soon));
    assert!(!bench.kernel.is_suspended());
    down_for(&mut bench, 2 * MINUTE_MS, |_| alone(Retry::Soon));
    let report = |bench: &Bench| bench.kernel.report(SessionId::from_random(1));
    assert_eq!(report(&bench).status, Status::Suspended);
    assert_eq!(report(&bench).error.as_deref(), Some("down (no answer for 4 hours)"));

    bench.restart_after_ms(MINUTE_MS);
    assert_eq!(report(&bench).error, None);
    down_for(&mut bench, 10 * MINUTE_MS, |_| alone(Retry::Soon));
    bench.pass_ms(2 * MINUTE_MS);
    children.into_iter().chain([ROOT]).for_each(|agent| bench.answer(agent, "done"));
    assert_eq!(report(&bench).status, Status::Completed);
}

#[test]
fn a_quota_that_lasts_longer_than_the_wait_suspends_the_tree_at_once() {
    let mut bench = patient();
    bench.settle(ROOT, alone(Retry::After(Duration::from_secs(86_400))));
    assert!(bench.kernel.is_suspended());
}

#[test]
fn nothing_waits_for_a_lasting_error_or_a_provider_that_never_answered_or_under_a_timeout() {
    let mut unknown = patient();
    down_for(&mut unknown, 2 * MINUTE_MS, |_| alone(Retry::Soon));
    assert_eq!(unknown.error(ROOT), "down (gave up on attempt 7: max_retries)");

    let mut revoked = patient();
    revoked.call(ROOT, "list_subagents", json!({}));
    down_for(&mut revoked, 2 * MINUTE_MS, |_| alone(Retry::Soon));
    down_for(&mut revoked, MINUTE_MS, |_| alone(Retry::Never));
    assert_eq!(revoked.status(ROOT), Status::Failed);

    let mut timed = patient();
    let terms = Some(Terms { timeout_s: Some(3600.0), ..Terms::default() });
    timed
        .command(|kernel| kernel.configure(Configuration { terms, ..Default::default() }))
        .unwrap();
    timed.call(ROOT, "list_subagents", json!({}));
    down_for(&mut timed, 2 * MINUTE_MS, |_| alone(Retry::Soon));
    assert_eq!(timed.status(ROOT), Status::Failed);
}

#[test]
fn a_request_that_keeps_failing_while_others_are_answered_fails_alone() {
    let mut bench = patient();
    let [poisoned, healthy] = two_children(&mut bench);
    for turn in 0..30 {
        if bench.is_asking_model(poisoned) {
            bench.settle(poisoned, alone(Retry::Soon));
        }
        bench.pass_ms(30_000);
        bench.call(
            healthy,
            "todo",
            json!({"items": [{"content": "x".repeat(turn + 1), "status": "pending"}]}),
        );
    }
    assert!(bench.error(poisoned).contains("answers other requests, but not this one"));
    assert_eq!(bench.status(healthy), Status::Running);
}

#[test]
fn a_broken_fallback_does_not_change_the_wait_that_the_usual_model_named() {
    for (wait_s, status) in [(3600, Status::Running), (86_400, Status::Suspended)] {
        let mut bench = patient();
        let limited = Retry::After(Duration::from_secs(wait_s));
        let how = |model: &str| failed(if model == "test/model" { limited } else { Retry::Never });
        assert_eq!(down_for(&mut bench, 30 * MINUTE_MS, how).len(), 3);
        assert_eq!(bench.status(ROOT), status);
    }
}

#[test]
fn a_server_that_is_up_and_sends_nonsense_is_retried_and_not_waited_for() {
    let mut bench = patient();
    bench.call(ROOT, "list_subagents", json!({}));
    down_for(&mut bench, 2 * MINUTE_MS, |_| alone(Retry::Briefly));
    assert_eq!(bench.error(ROOT), "down (gave up on attempt 7: max_retries)");
}

#[test]
fn an_account_problem_suspends_the_tree_until_a_resume_finds_it_mended() {
    for retry in [Retry::Account, Retry::Reauthorized, Retry::Forbidden] {
        // Also where the user has set `max_retries`, and past fallbacks that are broken.
        let mut bench = Bench::usual();
        let children = two_children(&mut bench);
        for _ in 0..2 {
            bench.settle(children[1], failed(Retry::Soon));
            bench.settle(children[0], failed(retry));
            bench.settle(children[0], failed(Retry::Never));
            bench.settle(children[0], failed(Retry::Never));
            let report = bench.kernel.report(SessionId::from_random(1));
            assert!(report.status == Status::Suspended && report.error.is_some());
            bench.restart_after_ms(MINUTE_MS);
        }
        assert_eq!(bench.ask(children[0]).model, "test/model");
        children.into_iter().chain([ROOT]).for_each(|agent| bench.answer(agent, "done"));
        assert_eq!(children.map(|child| bench.status(child)), [Status::Completed; 2]);
    }
}

#[test]
fn a_wrong_key_at_the_start_or_a_model_that_the_account_lacks_fails_at_once() {
    let mut fresh = patient();
    fresh.settle(ROOT, alone(Retry::Reauthorized));
    assert_eq!(fresh.status(ROOT), Status::Failed);

    let mut bench = patient();
    let [child] = bench.delegate(ROOT, json!({"goal": "a"}));
    bench.settle(child, failed(Retry::Never));
    bench.settle(child, alone(Retry::Forbidden));
    assert_eq!(bench.status(child), Status::Failed);
}

#[test]
fn a_person_who_watches_can_mend_the_account_while_the_children_wait() {
    let mut bench = patient();
    bench.command(|kernel| kernel.set_watched(true));
    let children = two_children(&mut bench);
    down_for(&mut bench, 10 * MINUTE_MS, |_| alone(Retry::Account));
    let waiting_on = bench.kernel.live_subagents().remove(0).waiting_on;
    assert!(waiting_on.unwrap().starts_with("the user to mend this: down"));
    bench.pass_ms(2 * MINUTE_MS);
    children.into_iter().for_each(|child| bench.answer(child, "done"));
    // Alone, the root has nothing to lose, and the session stays open.
    bench.settle(ROOT, alone(Retry::Account));
    assert_eq!(bench.status(ROOT), Status::Failed);
}
