//! Judging a child's work: a preview, a reviewer, part of it, none of it, or another try.

use std::path::Path;

use musher_kernel::{Outcome, Refusal, Work};
use musher_protocol::{Action, AgentId, CommandRun, Merging, Mode, Source, ToolOutput};
use serde_json::json;

use super::bench::{Bench, ROOT};
use crate::fixtures::{WORKSPACE, done};

/// A root that is asking its model, and its ended child with work in `/child`.
fn with_work() -> (Bench, AgentId) {
    let mut bench = Bench::usual();
    let [child] = bench.delegate(ROOT, json!({ "goal": "a", "isolation": "worktree" }));
    bench.isolate(child, "/child", None);
    bench.answer(child, "done");
    (bench, child)
}

#[test]
fn only_a_whole_merge_and_a_discard_remove_the_worktree() {
    for (mut arguments, merging, is_left) in [
        (json!({ "paths": [], "preview": false }), Merging::All, false),
        (json!({ "paths": ["src"] }), Merging::Paths(vec!["src".into()]), true),
        (json!({ "preview": true }), Merging::Preview, true),
        (json!({ "discard": true }), Merging::Discard, false),
    ] {
        let (mut bench, child) = with_work();
        arguments["subagent_id"] = json!(child);
        bench.call(ROOT, "merge_subagent", arguments);
        assert!(
            matches!(&bench.tool_request(ROOT).action, Action::Merge(_, it, _) if *it == merging)
        );
        bench.settle(ROOT, done(ToolOutput::text("done")));
        assert_eq!(bench.result(child).worktree.is_some(), is_left, "{merging:?}");
    }
}

#[test]
fn an_unclear_merge_does_nothing() {
    for mut arguments in [json!({ "paths": ["a"], "discard": true }), json!({ "dry_run": true })] {
        let (mut bench, child) = with_work();
        arguments["subagent_id"] = json!(child);
        bench.call(ROOT, "merge_subagent", arguments);
        assert!(bench.is_asking_model(ROOT) && bench.result(child).worktree.is_some());
    }
}

#[test]
fn a_reviewer_reads_the_worktree_which_stays_as_it_is_meanwhile() {
    let (mut bench, child) = with_work();
    let task =
        json!({ "goal": "review", "agent": "builder", "worktree_of": child, "background": true });
    let [reviewer] = bench.delegate(ROOT, task);
    bench.call(reviewer, "read", json!({}));
    let rights = &bench.tool_request(reviewer).rights;
    assert_eq!((rights.mode, &*rights.workspace), (Mode::ReadOnly, Path::new("/child")));

    let in_use = Some(Refusal::WorktreeInUse(reviewer));
    assert_eq!(bench.kernel.begin_merge(child, &Merging::Discard).err(), in_use);
    assert_eq!(bench.kernel.resume(child, "more".into()).err(), in_use);
    bench.call(ROOT, "merge_subagent", json!({ "subagent_id": child }));
    assert!(bench.last_result(ROOT).contains(&reviewer.to_string()));
    bench.call(ROOT, "delegate_task", json!({ "goal": "more", "resume": child }));
    assert!(bench.last_result(ROOT).contains(&reviewer.to_string()));

    bench.command(|kernel| kernel.interrupt(reviewer)).unwrap();
    bench.settle(reviewer, done(ToolOutput::error("stopped")));
    assert_eq!(bench.result(reviewer).worktree, None);
    bench.command(|kernel| kernel.resume(child, "more".into())).unwrap();
    let refusal = bench.kernel.resume(reviewer, "again".into());
    assert_eq!(refusal, Err(Refusal::WorktreeInUse(child)));
}

#[test]
fn a_resumed_child_starts_from_its_parents_present_files_and_is_told_of_conflicts() {
    let (mut bench, child) = with_work();
    bench.call(ROOT, "delegate_task", json!({ "goal": "resolve", "resume": child }));
    let Some(Work::Isolate(rights, Some(_))) = bench.work(child) else { panic!("it goes on") };
    assert_eq!(rights.workspace, Path::new(WORKSPACE));
    bench.restart_after_ms(1);
    bench.isolate(child, "/renewed", Some("a.rs has conflict markers."));
    assert_eq!(bench.heard(child, Source::Notice), ["[musher] a.rs has conflict markers."]);
    bench.call(child, "read", json!({}));
    assert_eq!(bench.tool_request(child).rights.workspace, Path::new("/renewed"));
}

#[test]
fn a_worktree_that_cannot_be_renewed_is_kept() {
    let (mut bench, child) = with_work();
    bench.call(ROOT, "delegate_task", json!({ "goal": "more", "resume": child }));
    bench.settle(child, Outcome::Isolated(Err("the disk is full".into())));
    assert!(bench.heard(child, Source::Notice)[0].ends_with("the disk is full"));
    bench.answer(child, "done");
    assert_eq!(bench.last_report(ROOT)["worktree"]["path"], "/child");
}

#[test]
fn the_root_hears_of_the_persons_merge_with_its_next_prompt() {
    let (mut bench, child) = with_work();
    bench.answer(ROOT, "not merged");
    let merged = ToolOutput { files_written: vec!["a.rs".into()], ..ToolOutput::default() };
    for output in [ToolOutput::error("conflict"), merged] {
        bench.kernel.begin_merge(child, &Merging::All).unwrap();
        bench.command(|kernel| kernel.end_merge(child, &Merging::All, &output));
    }
    assert!(!bench.kernel.is_live(ROOT));
    bench.restart_after_ms(1);
    bench.prompt("go on");
    let notice = format!(r#"[musher] The user merged the work of {child}. It changed ["a.rs"]."#);
    assert_eq!(bench.heard(ROOT, Source::Notice), [notice]);
}

#[test]
fn a_passing_verify_takes_one_line_of_the_parents_context() {
    let mut bench = Bench::usual();
    let [child] = bench.delegate(ROOT, json!({ "goal": "a", "verify": "make" }));
    bench.answer(child, "done");
    let printed = "test ... ok\n".repeat(97) + "ok. 97 passed\n\nDoc-tests\nok. 0 passed\n";
    let command = Some(CommandRun { command: "make".into(), exit_code: Some(0) });
    bench.settle(child, done(ToolOutput { command, ..ToolOutput::text(&printed) }));
    assert_eq!(bench.last_report(ROOT)["verify"]["output"], "ok. 97 passed");
    assert_eq!(bench.result(child).verify.as_ref().unwrap().output, printed);
}
