//! Plan, then do.

use musher_kernel::{Configuration, Kernel, Outcome, Refusal};
use musher_protocol::{Mode, Record, Source};
use serde_json::json;

use super::bench::{Bench, ROOT};
use crate::fixtures::compaction;

const PLAN: &str = "# Plan\n1. Read https://far.test/x\n2. Rename it";

fn set_mode(bench: &mut Bench, mode: Mode) {
    let change = Configuration { mode: Some(mode), ..Configuration::default() };
    bench.command(|kernel| kernel.configure(change)).expect("the mode can be set");
}

/// The root has proposed a plan, in a session that had `mode`.
fn planned(mode: Mode) -> Bench {
    let mut bench = Bench::usual();
    bench.answer(ROOT, "Hello.");
    set_mode(&mut bench, mode);
    assert_eq!(bench.command(Kernel::begin_planning), Ok(Mode::ReadOnly));
    bench.prompt("Rename it");
    bench.answer(ROOT, "# Plan\n1. Delete it");
    bench
}

fn approve(bench: &mut Bench, mode: Option<Mode>) -> Result<Mode, Refusal> {
    bench.command(|kernel| kernel.approve_plan(PLAN, mode))
}

fn summary_after_compaction(bench: &mut Bench) -> String {
    bench.settle(ROOT, Outcome::Compacted(compaction(bench.journal.len() as u64 + 1)));
    let summary = bench.records(ROOT).rev().find_map(|record| match record {
        Record::Compacted(compaction) => Some(compaction.summary.clone()),
        _ => None,
    });
    summary.expect("the history was compacted")
}

#[test]
fn approval_brings_back_the_earlier_rights_and_no_more_also_after_a_restart() {
    for mode in Mode::ALL {
        let mut bench = planned(mode);
        bench.restart_after_ms(0);
        bench.command(Kernel::begin_planning).unwrap();
        assert_eq!(approve(&mut bench, None), Ok(mode));
        assert!(bench.heard(ROOT, Source::Task).last().unwrap().contains(PLAN));
        bench.call(ROOT, "read", json!({ "path": "a" }));
        let rights = &bench.tool_request(ROOT).rights;
        assert_eq!((rights.mode, rights.urls.len()), (mode, 0));
    }
}

#[test]
fn the_person_may_pick_another_mode_and_a_reopening_may_narrow_the_earlier_one() {
    assert_eq!(approve(&mut planned(Mode::Ask), Some(Mode::Auto)), Ok(Mode::Auto));
    for (before, limit) in [(Mode::Yolo, Mode::Ask), (Mode::Ask, Mode::Yolo)] {
        let mut bench = planned(before);
        bench.command(|kernel| kernel.limit_planning(limit));
        assert_eq!(approve(&mut bench, None), Ok(Mode::Ask));
    }
}

#[test]
fn nothing_is_approved_unless_an_idle_root_is_planning() {
    let mut bench = planned(Mode::Auto);
    assert_eq!(bench.command(|kernel| kernel.approve_plan(" ", None)), Err(Refusal::Blank));
    bench.prompt("Shorter");
    assert_eq!(approve(&mut bench, None), Err(Refusal::Busy));
    bench.answer(ROOT, "# Plan");
    set_mode(&mut bench, Mode::Ask);
    set_mode(&mut bench, Mode::ReadOnly);
    assert_eq!(approve(&mut bench, None), Err(Refusal::NotPlanning));
}

#[test]
fn each_prompt_and_summary_says_to_plan_until_that_is_cancelled() {
    let mut bench = planned(Mode::Ask);
    bench.prompt("Shorter");
    assert!(summary_after_compaction(&mut bench).contains("`# Plan`"));
    bench.answer(ROOT, "# Plan");
    assert_eq!(bench.command(Kernel::cancel_planning), Ok(Mode::Ask));
    bench.prompt("Something else");
    let notices = bench.heard(ROOT, Source::Notice);
    assert_eq!(Vec::from_iter(notices.iter().map(|it| it.matches("`# Plan`").count())), [1, 1, 0]);
    assert!(notices[2].contains("planning is over"));
}

#[test]
fn the_approved_text_outlasts_every_compaction_but_not_an_undo() {
    let mut bench = planned(Mode::Auto);
    approve(&mut bench, None).unwrap();
    for _ in 0..2 {
        assert_eq!(summary_after_compaction(&mut bench).matches(PLAN).count(), 1);
        bench.restart_after_ms(0);
    }
    bench.answer(ROOT, "Done.");
    let approval = bench.kernel.prompts().next_back();
    bench.command(Kernel::begin_undo).unwrap();
    bench.command(|kernel| kernel.end_undo(approval));
    bench.prompt("Something else");
    assert!(!summary_after_compaction(&mut bench).contains(PLAN));
}
