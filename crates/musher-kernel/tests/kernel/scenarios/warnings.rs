//! An agent hears in time that it is running out of something.

use musher_protocol::{AgentId, Limits, Source};
use serde_json::json;

use super::bench::{Bench, ROOT};

/// Takes turns of 100 tokens, $0.25 and 100 s each. Gives the warnings, and the turns before each.
fn warnings_in(bench: &mut Bench, agent: AgentId, turns: usize) -> Vec<(usize, String)> {
    let mut warnings = Vec::new();
    for turn in 1..=turns {
        bench.pass_ms(100_000);
        bench.call(agent, "todo", json!({ "items": [{ "content": turn.to_string() }] }));
        let new = bench.heard(agent, Source::Notice).split_off(warnings.len());
        warnings.extend(new.iter().map(|text| (turn, text.lines().take(1).collect())));
        bench.restart_after_ms(0);
    }
    warnings
}

#[test]
fn each_allowance_draws_one_warning_while_there_is_room_to_wrap_up() {
    for (term, max, turn, left) in [
        ("max_turns", 10, 8, "turns are running out: 2 left, counting this one"),
        ("timeout_s", 1000, 8, "time is running out: 200 s left"),
        ("max_total_tokens", 1000, 7, "tokens are running out: 300 left"),
        ("max_cost_usd", 3, 9, "budget is running out: $0.75 left"),
    ] {
        let mut bench = Bench::usual();
        let [child] = bench.delegate(ROOT, json!({ "goal": "a", term: max }));
        let expected = (turn, format!("[musher] This task's {left}."));
        assert_eq!(warnings_in(&mut bench, child, 9), [expected]);
    }
}

#[test]
fn a_child_is_warned_of_its_parents_time() {
    let mut bench = Bench::usual();
    let [parent] = bench.delegate(ROOT, json!({ "goal": "a", "timeout_s": 500 }));
    let [child] = bench.delegate(parent, json!({ "goal": "b" }));
    let expected = (4, "[musher] This task's time is running out: 100 s left.".into());
    assert_eq!(warnings_in(&mut bench, child, 4), [expected]);
}

#[test]
fn the_cost_that_needs_confirming_is_a_limit_only_where_nobody_can_confirm() {
    for is_attended in [true, false] {
        let mut bench = Bench::new(Limits { confirm_cost_usd: 1.5, ..Limits::default() });
        bench.settings.is_attended = is_attended;
        assert_eq!(warnings_in(&mut bench, ROOT, 4).len(), usize::from(!is_attended));
    }
}
