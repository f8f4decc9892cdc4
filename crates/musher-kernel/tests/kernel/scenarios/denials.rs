//! What an agent was denied, or left undone, shows in its result whatever it says itself.

use musher_kernel::{Outcome, Settings};
use musher_protocol::{Approval, SessionId, Source, Status, ToolOutcome, ToolOutput};
use serde_json::{Value, json};

use super::bench::{Bench, ROOT};
use crate::fixtures::{approval, done};

fn denied(bench: &Bench) -> Value {
    json!(bench.kernel.report(SessionId::from_random(1)).denied)
}

#[test]
fn denials_are_listed_once_each_until_the_next_prompt() {
    let mut bench = Bench::with(Settings::default());
    let [child] = bench.delegate(ROOT, json!({ "goal": "a" }));
    for _ in 0..2 {
        bench.call(child, "read", json!({}));
        bench.settle(child, done(ToolOutput::denial("read", "A rule\ndenies it.")));
    }
    bench.answer(child, "done");
    let by_rule = json!({ "tool": "read", "description": "A rule denies it." });
    assert_eq!(bench.last_report(ROOT)["denied"], json!([by_rule]));

    bench.call(ROOT, "bash", json!({}));
    let command = Some(String::from("git push\nmore").into());
    let needed = Approval {
        grants: vec!["push".into()],
        ..Approval::new("bash", "It leaves the sandbox.", command)
    };
    bench.settle(ROOT, Outcome::Tool(ToolOutcome::NeedsApproval(needed)));
    bench.answer(ROOT, "done");
    let unanswered = "git push: It leaves the sandbox. Nobody could approve it. To allow it, run \
                      Musher in a terminal and answer `always`.";
    let expected = json!([
        { "subagent_id": child, "tool": "read", "description": "A rule denies it." },
        { "tool": "bash", "description": unanswered },
    ]);
    assert_eq!(denied(&bench), expected);
    bench.restart_after_ms(1);
    assert_eq!(denied(&bench), expected);
    bench.prompt("again");
    assert_eq!(denied(&bench), json!([]));
}

#[test]
fn a_denied_verify_is_listed() {
    let mut bench = Bench::with(Settings::default());
    let [child] = bench.delegate(ROOT, json!({ "goal": "a", "verify": "make" }));
    bench.answer(child, "done");
    bench.settle(child, Outcome::Tool(ToolOutcome::NeedsApproval(approval("Ask.", &[]))));
    assert_eq!((bench.status(child), bench.result(child).denied.len()), (Status::Failed, 1));
}

fn checklist() -> Value {
    let items = [("port", "completed"), ("docs", "in_progress"), ("tests", "pending")];
    json!({ "items": items.map(|(it, status)| json!({ "content": it, "status": status })) })
}

#[test]
fn a_child_is_reminded_of_open_items_once_and_its_first_answer_is_kept() {
    let mut bench = Bench::usual();
    let [child] = bench.delegate(ROOT, json!({ "goal": "a" }));
    bench.call(child, "todo", checklist());
    bench.answer(child, "Ported.");
    bench.answer(child, "I cannot do the rest.");
    let reminders = bench.heard(child, Source::Reminder);
    assert!(matches!(reminders[..], [it] if it.contains(r#"["docs","tests"]"#)));
    let report = bench.last_report(ROOT);
    assert_eq!(
        [&report["status"], &report["summary"]],
        ["completed", "Ported.\n\nI cannot do the rest."]
    );
    assert_eq!(report["open_todos"], json!(["docs", "tests"]));
}

#[test]
fn a_reminder_never_costs_a_child_its_completion() {
    let mut bench = Bench::usual();
    let [child] = bench.delegate(ROOT, json!({ "goal": "a", "max_turns": 2 }));
    bench.call(child, "todo", checklist());
    bench.answer(child, "Ported.");
    assert_eq!(bench.status(child), Status::Completed);
    assert_eq!(bench.result(child).open_todos, ["docs", "tests"]);
}
