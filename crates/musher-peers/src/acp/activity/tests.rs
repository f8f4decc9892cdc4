use musher_protocol::{CommandRun, DeedKind};
use serde_json::json;

use super::*;

fn activity() -> Activity {
    Activity::new("/project".into())
}

impl Activity {
    fn hear(&mut self, kind: &str, mut update: Value) {
        update["sessionUpdate"] = kind.into();
        self.take_update(serde_json::from_value(update).unwrap());
    }

    fn begin(&mut self, id: &str) {
        self.hear("tool_call", json!({ "toolCallId": id, "title": id, "status": "in_progress" }));
    }

    fn end(&mut self, id: &str, status: &str) {
        let update = json!({ "toolCallId": id, "status": status, "rawOutput": id });
        self.hear("tool_call_update", update);
    }

    fn ask(&mut self, call: Value) {
        let request = json!({ "sessionId": "s", "toolCall": call, "options": [] });
        self.take_request(json!(1), serde_json::from_value(request).unwrap());
    }

    fn next_title(&mut self) -> Option<String> {
        let arguments: Value = serde_json::from_str(&self.show_next("id")?.arguments).unwrap();
        arguments["name"].as_str().map(Into::into)
    }

    fn result_text(&mut self) -> Option<String> {
        self.result(false).map(|output| output.text)
    }
}

#[test]
fn calls_that_overlap_are_shown_one_after_the_other() {
    let mut it = activity();
    it.begin("a");
    assert_eq!(it.next_title().unwrap(), "a");
    it.begin("b");
    it.end("b", "completed");
    assert_eq!(it.result_text(), None);
    it.end("a", "completed");
    assert_eq!(it.result_text().unwrap(), "a");
    assert_eq!((it.next_title().unwrap(), it.result_text().unwrap()), ("b".into(), "b".into()));
    it.end("b", "completed");
    assert_eq!(it.next_title(), None);
}

#[test]
fn a_running_call_does_not_hide_a_request_about_another() {
    let mut it = activity();
    it.begin("outer");
    it.next_title();
    it.ask(json!({ "toolCallId": "inner", "title": "inner" }));
    assert!(it.asked().is_none() && it.result_text().unwrap().contains("went on"));
    assert_eq!(it.next_title().unwrap(), "inner");
    assert_eq!(it.asked().unwrap().kind, DeedKind::Other);
    it.take_asked();
    it.dismiss();
    it.end("inner", "failed");
    it.end("outer", "completed");
    assert_eq!(it.next_title().unwrap(), "outer");
    assert_eq!((it.result_text().unwrap(), it.next_title()), ("outer".into(), None));
}

#[test]
fn a_refused_call_that_was_carried_out_anyway_is_shown_again() {
    let mut it = activity();
    it.begin("a");
    it.next_title();
    it.dismiss();
    it.end("a", "completed");
    it.clear();
    assert_eq!(it.next_title().unwrap(), "a");
}

#[test]
fn a_call_waits_for_its_input_and_reports_its_command() {
    let (mut it, input) = (activity(), json!({ "cwd": "/project" }));
    it.hear(
        "tool_call",
        json!({ "toolCallId": "a", "title": "sh", "kind": "execute", "rawInput": input }),
    );
    assert_eq!(it.next_title(), None);
    it.ask(json!({ "toolCallId": "a", "rawInput": { "command": ["sh", "-c", "make all"] } }));
    assert_eq!(it.show_next("id").unwrap().name, "bash");
    let command = String::from("sh -c 'make all'");
    assert_eq!(it.take_asked().unwrap().deed.kind, DeedKind::Run(command.clone()));
    let end = json!({ "toolCallId": "a", "status": "failed", "rawOutput": { "exit_code": 2 } });
    it.hear("tool_call_update", end);
    assert_eq!(it.result(false).unwrap().command, Some(CommandRun { command, exit_code: Some(2) }));
}

#[test]
fn an_edit_is_asked_about_as_a_diff_and_names_its_file() {
    let mut it = activity();
    let diff = json!({ "type": "diff", "path": "/project/a", "oldText": "x", "newText": "y" });
    it.ask(json!({ "toolCallId": "a", "kind": "edit", "content": [diff] }));
    it.next_title();
    let deed = it.take_asked().unwrap().deed;
    assert_eq!(deed.subject.to_string(), "--- a\n+++ a\n@@ -1 +1 @@\n-x\n+y\n");
    assert_eq!(deed.kind, DeedKind::Change(vec!["a".into()]));
    it.end("a", "completed");
    assert_eq!(it.result(false).unwrap().files_written, ["a"]);
}

#[test]
fn a_command_without_input_is_asked_about_with_all_that_was_said_of_it() {
    let mut it = activity();
    let why = json!({ "type": "content", "content": { "type": "text", "text": "make all" } });
    it.ask(json!({ "toolCallId": "a", "kind": "execute", "title": "make…", "content": [why] }));
    it.next_title();
    let deed = it.take_asked().unwrap().deed;
    assert_eq!(
        (deed.subject.subject(), deed.kind),
        ("make…\nmake all", DeedKind::RunTitled("make…".into()))
    );
    it.hear("tool_call_update", json!({ "toolCallId": "a", "status": "completed" }));
    assert_eq!(it.result_text().unwrap(), "");
}

#[test]
fn a_plan_is_a_checklist() {
    let mut it = activity();
    let entry = json!({ "content": "read", "priority": "low", "status": "in_progress" });
    it.hear("plan", json!({ "entries": [entry] }));
    assert_eq!(it.show_next("id").unwrap().name, "todo");
    assert_eq!(it.result_text().unwrap(), "[>] read\n");
}

#[test]
fn open_calls_are_bounded() {
    let mut it = activity();
    (0..MAX_OPEN).for_each(|number| it.begin(&number.to_string()));
    assert_eq!(it.check_limits(), Ok(()));
    it.begin("one more");
    assert!(it.check_limits().unwrap_err().contains("calls open"));
}
