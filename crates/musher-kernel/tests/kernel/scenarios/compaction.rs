//! What a compaction carries over, and when one is taken.

use musher_kernel::{Outcome, Refusal};
use musher_protocol::{
    AgentId, CommandRun, Compaction, Limits, Record, Retry, Status, ToolOutput, Worktree,
    limits::MAX_OVERFLOWS,
};
use serde_json::{Value, json};

use super::bench::{Bench, ROOT};
use crate::fixtures::{compaction, done, failed};

/// Compacts the whole history. Gives what the kernel added to the summary.
fn compact(bench: &mut Bench, agent: AgentId) -> Value {
    bench.settle(agent, Outcome::Compacted(compaction(bench.journal.len() as u64)));
    let summary = bench.records(agent).rev().find_map(|record| match record {
        Record::Compacted(compaction) => compaction.summary.lines().last(),
        _ => None,
    });
    serde_json::from_str(summary.expect("the history was compacted")).unwrap_or_default()
}

#[test]
fn the_checklist_live_children_questions_and_unmerged_work_outlast_it_and_a_restart() {
    let mut bench = Bench::usual();
    bench.call(ROOT, "todo", json!({ "items": [{ "content": "ship it" }] }));
    let [builder] = bench.delegate(ROOT, json!({ "goal": "build", "isolation": "worktree" }));
    let (branch, base, diffstat, files) = Default::default();
    let worktree = Worktree { path: "/worktree".into(), branch, base, diffstat, files };
    bench.settle(
        builder,
        Outcome::Isolated(Ok(musher_protocol::Isolation { worktree, briefing: None })),
    );
    bench.answer(builder, "built");
    for _ in 0..30 {
        let goal = format!("chore {}", bench.journal.len());
        let [child] = bench.delegate(ROOT, json!({ "goal": goal }));
        bench.answer(child, "done");
    }
    let [asker] = bench.delegate(ROOT, json!({ "goal": "look" }));
    bench.call(asker, "ask", json!({ "question": "Which file?" }));
    compact(&mut bench, ROOT);
    bench.restart_after_ms(0);

    let carried = compact(&mut bench, ROOT);
    assert_eq!(carried["todo"], json!(["[ ] ship it"]));
    let children = carried["subagents (wait_subagents gives any result again)"].as_array().unwrap();
    let built = json!({
        "subagent_id": builder, "goal": "build", "status": "completed", "has_unmerged_work": true,
    });
    let asking = json!({
        "subagent_id": asker, "goal": "look", "status": "asking", "question": "Which file?",
    });
    assert_eq!((children.first(), children.last()), (Some(&built), Some(&asking)));
    assert!(children.len() < 25);
    assert_eq!(bench.status(asker), Status::Asking);
}

#[test]
fn long_commands_do_not_fill_a_small_window_again() {
    let mut bench = Bench::usual();
    assert_eq!(compact(&mut bench, ROOT), Value::Null);
    for number in 0..60 {
        bench.call(ROOT, "bash", json!({ "number": number }));
        let command = format!("echo {number} {}", "x".repeat(5000));
        let command = Some(CommandRun { command, exit_code: Some(0) });
        bench.settle(ROOT, done(ToolOutput { command, ..ToolOutput::default() }));
    }
    let carried = compact(&mut bench, ROOT).to_string();
    assert!(carried.contains("echo 59 ") && carried.len() < 6000, "{carried}");
}

#[test]
fn a_model_is_given_up_once_compacting_has_not_helped_several_times_in_a_row() {
    let mut bench = Bench::usual();
    for model in ["test/model", "test/second", "test/third"] {
        for _ in 0..MAX_OVERFLOWS {
            bench.settle(ROOT, failed(Retry::Compacted));
            assert!(bench.ask(ROOT).must_compact && bench.ask(ROOT).model == model);
            compact(&mut bench, ROOT);
        }
        bench.settle(ROOT, failed(Retry::Compacted));
    }
    assert!(bench.error(ROOT).contains("did not make it fit"));
}

#[test]
fn the_persons_compaction_is_refused_if_a_task_or_another_compaction_came_between() {
    let mut bench = Bench::usual();
    assert_eq!(bench.kernel.begin_compaction(), Err(Refusal::Busy));
    bench.answer(ROOT, "one");
    let mark = bench.kernel.begin_compaction().unwrap();
    bench.prompt("more");
    bench.answer(ROOT, "two");
    assert_eq!(bench.kernel.end_compaction(mark, compaction(1)), Err(Refusal::Busy));

    let mark = bench.kernel.begin_compaction().unwrap();
    assert_eq!(bench.kernel.end_compaction(mark, compaction(1)), Ok(()));
    assert_eq!(bench.kernel.end_compaction(mark, compaction(1)), Err(Refusal::Busy));
}

#[test]
fn a_wide_parent_with_a_long_checklist_carries_over_a_bounded_part_and_every_kind() {
    let mut bench = Bench::new(Limits { max_concurrent_children: 200, ..Limits::default() });
    bench.call(ROOT, "todo", json!({ "items": vec![json!({ "content": "x".repeat(100) }); 500] }));
    let tasks = vec![json!({ "goal": "y".repeat(150) }); 200];
    let children: [AgentId; 200] = bench.delegate(ROOT, json!({ "tasks": tasks }));
    bench.call(children[100], "ask", json!({ "question": "Which file?" }));
    let carried = compact(&mut bench, ROOT);
    let named = carried["subagents (wait_subagents gives any result again)"].as_array().unwrap();
    assert_eq!(carried["more subagents that are live or unmerged"], 200 - named.len());
    let text = carried.to_string();
    assert!(text.contains("Which file?") && text.len() < 16_000, "{text}");
}

#[test]
fn results_that_it_replaces_unseen_come_again_in_batches_also_after_a_restart() {
    let mut bench = Bench::new(Limits { max_concurrent_children: 20, ..Limits::default() });
    let tasks = vec![json!({ "goal": "a" }); 20];
    let children: [AgentId; 20] = bench.delegate(ROOT, json!({ "tasks": tasks }));
    children.into_iter().for_each(|child| bench.answer(child, &"finding ".repeat(100)));
    let everything = compaction(bench.journal.len() as u64 + 1);
    bench.settle(ROOT, Outcome::Compacted(Compaction { room_bytes: 5000, ..everything }));
    bench.restart_after_ms(0);

    let mut seen = Vec::new();
    while !bench.status(ROOT).has_ended() {
        let batch = bench.records(ROOT).rev().find_map(|record| match record {
            Record::Heard { text, .. } => text.lines().last(),
            _ => None,
        });
        assert!(batch.unwrap().len() < 5100);
        let batch: Value = serde_json::from_str(batch.unwrap()).unwrap();
        seen.extend(
            batch["results"].as_array().unwrap().iter().map(|it| it["subagent_id"].clone()),
        );
        bench.answer(ROOT, "noted");
    }
    assert_eq!(json!(seen), json!(children));
}
