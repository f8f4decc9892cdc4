//! The person takes text back, or says why not.

use musher_protocol::{AgentId, Record, Source, Status};
use serde_json::json;

use super::bench::{Bench, ROOT};

/// Withdraws the latest steer that `agent` was sent.
fn withdraw(bench: &mut Bench, agent: AgentId) -> bool {
    let id = bench.records(agent).rev().find_map(|record| match record {
        Record::SteerAccepted(steer) => Some(steer.id.clone()),
        _ => None,
    });
    let id = id.expect("the agent has been steered");
    bench.command(|kernel| kernel.withdraw_steer(agent, &id)).expect("the agent exists")
}

#[test]
fn withdrawn_text_is_neither_heard_nor_missed_also_after_a_restart() {
    for queue in [false, true] {
        let mut bench = Bench::usual();
        bench.command(|kernel| kernel.prompt("Never mind".into(), queue)).unwrap();
        assert!(withdraw(&mut bench, ROOT) && !withdraw(&mut bench, ROOT));
        bench.restart_after_ms(0);
        bench.answer(ROOT, "Done.");
        assert_eq!(bench.status(ROOT), Status::Completed);
        assert_eq!(bench.result(ROOT).missed_steer, None);
    }
}

#[test]
fn what_was_heard_or_urgent_or_an_ancestors_stays() {
    let mut bench = Bench::usual();
    bench.prompt("Heard");
    bench.answer(ROOT, "Done.");
    assert!(!withdraw(&mut bench, ROOT));

    let [child] = bench.delegate(ROOT, json!({ "goal": "dig", "background": true }));
    bench.call(ROOT, "steer_subagent", json!({ "subagent_id": child, "text": "Deeper" }));
    assert!(!withdraw(&mut bench, child));
    bench.command(|kernel| kernel.steer(child, "Stop".into(), true, None)).unwrap();
    assert!(!withdraw(&mut bench, child));
}

#[test]
fn the_reason_for_a_denial_reaches_the_agent_that_asked() {
    let mut bench = Bench::usual();
    let [child] = bench.delegate(ROOT, json!({ "goal": "dig" }));
    bench.call(child, "bash", json!({ "command": "rm -r src" }));
    let request = bench.need_approval(child);
    for settled in [1, 0] {
        assert_eq!(bench.command(|kernel| kernel.deny_because(request, "Keep src")), Ok(settled));
    }
    assert!(bench.last_result(child).starts_with("Denied"));
    assert!(matches!(bench.heard(child, Source::Steer)[..], [it] if it.ends_with(": Keep src")));
}
