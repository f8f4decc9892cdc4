//! Instructions that a call reaches, and news of the surroundings.

use musher_kernel::{Kernel, Outcome};
use musher_protocol::{AgentId, Guidance, Record, Source, ToolOutput};
use serde_json::json;

use super::bench::{Bench, ROOT};
use crate::fixtures::{compaction, done};

/// Has the agent read a file under these instructions. Tells whether it is given them.
fn reaches(bench: &mut Bench, agent: AgentId, text: &str) -> bool {
    bench.call(agent, "read", json!({ "path": bench.journal.len() }));
    let guidance = vec![Guidance { source: "api/AGENTS.md".into(), text: text.into() }; 2];
    bench.settle(agent, done(ToolOutput { guidance, ..ToolOutput::text("the file") }));
    let given = bench.records(agent).rev().find_map(|record| match record {
        Record::CallFinished { output, .. } => Some(output.guidance.len()),
        _ => None,
    });
    assert!(given <= Some(1));
    given == Some(1)
}

#[test]
fn an_agent_is_given_each_text_once_and_a_fork_has_its_parents() {
    let mut bench = Bench::usual();
    assert!(reaches(&mut bench, ROOT, "Use tabs."));
    bench.restart_after_ms(0);
    assert!(!reaches(&mut bench, ROOT, "Use tabs."));
    assert!(reaches(&mut bench, ROOT, "Use spaces."));
    let tasks = json!({ "tasks": [{ "goal": "a", "fork": true }, { "goal": "b" }] });
    let children: [AgentId; 2] = bench.delegate(ROOT, tasks);
    assert_eq!(children.map(|child| reaches(&mut bench, child, "Use spaces.")), [false, true]);
}

#[test]
fn what_an_undo_took_out_of_the_history_is_given_again() {
    let mut bench = Bench::usual();
    for _ in 0..2 {
        bench.command(|kernel| kernel.survey(|_, _| "It is Monday.".into()));
        bench.command(|kernel| kernel.survey(|_, _| "It is Monday.".into()));
        assert!(reaches(&mut bench, ROOT, "Use tabs."));
        bench.answer(ROOT, "done");
        let latest = bench.kernel.prompts().next_back();
        bench.command(Kernel::begin_undo).unwrap();
        bench.command(|kernel| kernel.end_undo(latest));
        bench.prompt("again");
    }
    let notice = "[musher] Your surroundings are now:\nIt is Monday.";
    assert_eq!(bench.heard(ROOT, Source::Notice), [notice; 2]);
}

#[test]
fn a_compaction_repeats_the_notices_that_still_bind() {
    let mut bench = Bench::usual();
    let task = json!({ "goal": "a", "isolation": "worktree", "max_turns": 2 });
    let [child] = bench.delegate(ROOT, task);
    bench.isolate(child, "/worktree", Some("Remove the conflict markers."));
    bench.restart_after_ms(0);
    bench.settle(child, Outcome::Compacted(compaction(u64::MAX)));
    let summary = bench.records(child).rev().find_map(|record| match record {
        Record::Compacted(compaction) => Some(&compaction.summary),
        _ => None,
    });
    for notice in ["Remove the conflict markers.", "turns are running out"] {
        assert!(summary.unwrap().contains(notice), "{summary:?}");
    }
}
