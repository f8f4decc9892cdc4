//! A person has the session on a screen.

use musher_kernel::Settings;
use serde_json::json;

use super::bench::{Bench, ROOT};

#[test]
fn a_watcher_is_asked_in_an_unattended_run_without_limit_until_they_leave() {
    let mut bench = Bench::with(Settings::default());
    bench.command(|kernel| kernel.set_watched(true));
    bench.call(ROOT, "bash", json!({ "command": "a" }));
    let request = bench.need_approval(ROOT);
    bench.pass_ms(86_400_000);
    assert_eq!(bench.kernel.open_requests(), [request]);

    bench.command(|kernel| kernel.set_watched(false));
    assert_eq!(bench.last_result(ROOT), "Denied: the user left without responding.");
    assert!(bench.is_asking_model(ROOT));
}

#[test]
fn a_root_expects_long_pauses_before_its_first_one_and_a_worker_does_not() {
    let mut bench = Bench::usual();
    for is_watched in [true, false] {
        bench.command(|kernel| kernel.set_watched(is_watched));
        bench.call(ROOT, "list_subagents", json!({}));
        assert!(bench.ask(ROOT).may_wait);
    }
    let [child] = bench.delegate(ROOT, json!({"goal": "a"}));
    assert!(!bench.ask(child).may_wait);
    bench.answer(child, "done");
    assert!(bench.ask(ROOT).may_wait);
}

#[test]
fn the_time_to_answer_starts_again_when_the_watcher_leaves() {
    let mut bench = Bench::usual();
    bench.command(|kernel| kernel.set_watched(true));
    bench.call(ROOT, "bash", json!({ "command": "a" }));
    let request = bench.need_approval(ROOT);
    bench.pass_ms(86_400_000);
    bench.command(|kernel| kernel.set_watched(false));
    bench.pass_ms(1_799_000);
    assert_eq!(bench.kernel.open_requests(), [request]);
    bench.pass_ms(1000);
    assert_eq!(bench.last_result(ROOT), "Denied: the user did not respond within 1800 s.");
}
