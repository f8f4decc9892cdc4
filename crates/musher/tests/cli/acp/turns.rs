//! What an editor sees of a prompt.

use super::*;

#[test]
fn reasoning_and_text_stream_before_the_reply_ends_and_come_once() {
    let stage = Stage::new(|_, _, gate| {
        let start = Response::default().and_reasoning("Hmm").and_text("A draft");
        Some(start.and_hold(gate).and_text(", done").usage(90, 10))
    });
    stage.project.configure("providers.mock.models.scripted.context_window = 100000");
    let mut editor = Editor::of(&stage);
    let turn = editor.begin("write");
    assert_eq!(editor.update("agent_message_chunk")["content"]["text"], "A draft");
    stage.gate.open();
    editor.expect_stop(turn, "end_turn");
    assert_eq!(editor.text("agent_thought_chunk"), "Hmm");
    assert_eq!(editor.text("agent_message_chunk"), "A draft, done");
    assert_eq!(editor.text("user_message_chunk"), "");
    assert_eq!(editor.update("session_info_update")["title"], "write");
    let usage = editor.update("usage_update");
    assert_eq!([&usage["used"], &usage["size"]], [100, 100_000]);
}

#[test]
fn calls_are_cards_with_diffs_and_verbatim_output_and_todo_is_the_plan() {
    let stage = Stage::new(|_, request, _| {
        let calls = [
            ("todo", json!({ "items": [{ "content": "Look", "status": "in_progress" }] })),
            ("edit", json!({ "path": "a", "old_string": "one", "new_string": "two" })),
            ("write", json!({ "path": "b", "content": "```\n" })),
            ("read", json!({ "path": "b" })),
            ("read", json!({ "path": "missing" })),
        ];
        (request.turn() == 0).then(|| Response::calls(calls))
    });
    stage.project.write("a", "one\n");
    let mut editor = Editor::of(&stage);
    editor.prompt("work");
    let entry = json!({ "content": "Look", "priority": "medium", "status": "in_progress" });
    assert_eq!(editor.update("plan")["entries"], json!([entry]));
    let cards = editor.cards();
    assert_eq!(column(&cards, "title"), ["edit a", "write b", "read b", "read missing"]);
    assert_eq!(column(&cards, "kind"), ["edit", "edit", "read", "read"]);
    assert_eq!(column(&cards, "status"), ["completed", "completed", "completed", "failed"]);
    assert_eq!(cards[0]["content"], json!([the_diff(&stage)]));
    assert_eq!(cards[0]["locations"], json!([{ "path": stage.project.path("a"), "line": 1 }]));
    assert_eq!(
        cards[0]["rawInput"],
        json!({ "path": "a", "old_string": "one", "new_string": "two" })
    );
    assert_eq!(cards[1]["content"][0]["oldText"], Value::Null);
    assert_eq!(cards[2]["content"][0]["content"]["text"], "````\n1\t```\n````");
}

#[test]
fn a_sub_agent_is_a_card_that_shows_its_steps_and_then_its_result() {
    let stage = stage();
    let mut editor = Editor::of(&stage);
    editor.prompt("root");
    let cards = editor.cards();
    assert_eq!(column(&cards, "status"), ["completed"; 3]);
    assert_eq!(cards[1]["content"][0]["content"]["text"], "edit done");
    assert_eq!(cards[2]["content"], json!([the_diff(&stage)]));
    editor.wire.frame_where(|frame| {
        let update = &frame["params"]["update"];
        update["toolCallId"] == cards[1]["toolCallId"]
            && update["content"][0]["content"]["text"] == "```\nedit a\n```"
    });
    assert_eq!(editor.text("agent_message_chunk"), "root done");
}

#[test]
fn a_turn_lasts_until_children_in_the_background_have_ended() {
    let stage = Stage::new(|goal, request, gate| match (goal, request.turn()) {
        ("root", 0) => {
            Some(Response::call("delegate_task", json!({ "goal": "child", "background": true })))
        }
        ("root", 1) => Some(Response::text("Started")),
        ("child", _) => Some(draft(gate)),
        _ => None,
    });
    let mut editor = Editor::of(&stage);
    let turn = editor.begin("root");
    editor.update("agent_message_chunk");
    stage.gate.open();
    editor.expect_stop(turn, "end_turn");
    assert_eq!(editor.text("agent_message_chunk"), "Started\n\nroot done");
}

#[test]
fn a_cancel_stops_the_whole_tree_and_leaves_no_card_open() {
    let stage = Stage::with_three_levels();
    let mut editor = Editor::of(&stage);
    let turn = editor.begin("root");
    stage.gate.wait_until_reached(2);
    editor.cancel();
    editor.expect_stop(turn, "cancelled");
    stage.gate.wait_until_hung_up(2);
    let statuses = column(&editor.cards(), "status");
    assert!(statuses[0] == "completed" || statuses[0] == "failed");
    assert_eq!(statuses[1..], ["failed"; 3]);
}

#[test]
fn a_cancel_takes_only_the_prompts_that_were_sent_before_it() {
    let stage = stage();
    let mut editor = Editor::of(&stage);
    editor.cancel();
    let first = editor.begin("held");
    editor.cancel();
    let second = editor.begin("go on");
    editor.expect_stop(first, "cancelled");
    editor.expect_stop(second, "end_turn");
}

#[test]
fn a_prompt_during_a_turn_steers_it() {
    let stage = stage();
    let mut editor = Editor::of(&stage);
    let first = editor.begin("held");
    stage.gate.wait_until_reached(1);
    let second = editor.begin("shorter");
    editor.call("session/set_mode", json!({ "modeId": "auto" }));
    stage.gate.open();
    editor.expect_stop(first, "end_turn");
    editor.expect_stop(second, "end_turn");
    assert_eq!(stage.server.requests()[1].user_texts(), ["held", "shorter"]);
}

#[test]
fn a_failure_is_the_prompts_error_and_a_spent_budget_is_its_stop_reason() {
    let stage = Stage::new(|goal, _, _| match goal {
        "fail" => Some(Response::status(400, json!({ "error": { "message": "no such thing" } }))),
        _ => Some(Response::call("glob", json!({ "pattern": "*" }))),
    });
    stage.project.configure("limits.max_turns = 1");
    let mut editor = Editor::of(&stage);
    let turn = editor.begin("fail");
    assert_mentions(&editor.reply_to(turn)["error"].to_string(), &["no such thing"]);

    let mut editor =
        Editor::start(&stage, json!({ "session": { "notices": {} } })).create(json!({}));
    let turn = editor.begin("loop");
    editor.expect_stop(turn, "max_turn_requests");
    let told = Value::from_iter(editor.updates().cloned()).to_string();
    assert_mentions(&told, &["turns are running out", "max_turns"]);
}
