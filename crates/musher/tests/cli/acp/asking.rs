//! Approvals and questions.

use super::*;

const PERMISSION: &str = "session/request_permission";

#[test]
fn an_edit_is_shown_on_its_own_card_and_made_only_once_it_is_allowed() {
    let stage = asking_stage();
    let mut editor = Editor::of(&stage);
    let turn = editor.begin("edit");
    let card = editor.update("tool_call");
    assert_eq!(stage.project.read("a"), "one\n");
    let asked = editor.choose("once");
    assert_eq!(asked["toolCall"]["toolCallId"], card["toolCallId"]);
    assert_eq!(asked["toolCall"]["content"][1], the_diff(&stage));
    assert_eq!(column(&asked["options"], "optionId"), ["once", "session", "always", "deny"]);
    editor.expect_stop(turn, "end_turn");
    assert_eq!(stage.project.read("a"), "two\n");
    assert_eq!(column(&editor.cards(), "status"), ["completed"]);
}

#[test]
fn a_sub_agents_request_names_it() {
    let stage = asking_stage();
    let mut editor = Editor::of(&stage);
    let turn = editor.begin("root");
    let asked = editor.choose("session");
    let live = editor.cards()[1]["title"].to_string();
    let (asker, what) = asked["toolCall"]["title"].as_str().unwrap().split_once(": ").unwrap();
    assert!(live.contains(asker) && what == "edit a", "{live} {asked}");
    editor.expect_stop(turn, "end_turn");
    assert_eq!(column(&editor.cards(), "status"), ["completed"; 4]);
}

#[test]
fn whatever_is_not_a_yes_is_a_no() {
    let selected =
        |id| json!({ "result": { "outcome": { "outcome": "selected", "optionId": id } } });
    for reply in [
        selected("deny"),
        selected("allow"),
        json!({ "result": { "outcome": { "outcome": "cancelled" } } }),
        json!({ "result": "yes" }),
        json!({ "error": { "code": -32601, "message": "what?" } }),
    ] {
        let stage = asking_stage();
        let mut editor = Editor::of(&stage);
        let turn = editor.begin("edit");
        editor.answer(PERMISSION, reply);
        editor.expect_stop(turn, "end_turn");
        assert_mentions(&last_result(&stage), &["Denied"]);
        assert_eq!(stage.project.read("a"), "one\n");
    }
}

#[test]
fn a_request_that_gets_no_answer_is_withdrawn_by_its_deadline_or_a_cancel() {
    for (seconds, reason) in [(0.5, "end_turn"), (1800.0, "cancelled")] {
        let stage = asking_stage();
        stage.project.configure(&format!("limits.approval_timeout_s = {seconds}"));
        let mut editor = Editor::of(&stage);
        let turn = editor.begin("edit");
        if reason == "cancelled" {
            let request = editor.received(PERMISSION);
            editor.cancel();
            assert_eq!(editor.received("$/cancel_request")["params"]["requestId"], request["id"]);
        }
        editor.expect_stop(turn, reason);
        assert_eq!(column(&editor.cards(), "status"), ["failed"]);
        assert_eq!(stage.project.read("a"), "one\n");
    }
}

#[test]
fn a_question_is_a_form_where_the_editor_has_them() {
    for (result, heard) in [
        (json!({ "action": "accept", "content": { "answer": "The red" } }), "The red"),
        (json!({ "action": "decline" }), "dismissed"),
        (json!(7), "dismissed"),
    ] {
        let stage = stage();
        let forms = json!({ "elicitation": { "form": {} } });
        let mut editor = Editor::start(&stage, forms).create(json!({}));
        let turn = editor.begin("ask");
        let form = editor.answer("elicitation/create", json!({ "result": result }));
        assert_eq!(form["message"], "Which one?");
        editor.expect_stop(turn, "end_turn");
        assert_mentions(&last_result(&stage), &[heard]);
    }
}

#[test]
fn elsewhere_a_question_ends_the_turn_and_the_next_prompt_answers_it() {
    let stage = stage();
    let mut editor = Editor::of(&stage);
    editor.prompt("ask");
    assert_eq!(editor.text("agent_message_chunk"), "Which one?");
    editor.prompt("The red");
    assert_eq!(stage.server.requests()[1].user_texts(), ["ask", "The red"]);
    assert_eq!(editor.text("agent_message_chunk"), "Which one?ask done");
}

#[test]
fn an_mcp_servers_question_reaches_the_editor_with_or_without_forms() {
    let stage = crate::gateway::servers::asking();
    let forms = json!({ "elicitation": { "form": {} } });
    let mut editor = Editor::start(&stage, forms).create(json!({}));
    let turn = editor.begin("root");
    for answer in ["42", "-"] {
        let result = json!({ "action": "accept", "content": { "answer": answer } });
        let form = editor.answer("elicitation/create", json!({ "result": result }));
        assert_mentions(&form.to_string(), &["`s` asks: Which one?"]);
    }
    editor.expect_stop(turn, "end_turn");

    let mut editor = Editor::of(&stage);
    for prompt in ["root", "42", "-"] {
        editor.prompt(prompt);
    }
    assert_mentions(&editor.text("agent_message_chunk"), &["`s` asks: Which one?", "root done"]);
    assert_eq!(stage.project.read("answers"), "accept\naccept\n");
}

#[test]
fn a_terminal_joins_the_editors_session_and_its_answer_and_prompt_reach_the_editor() {
    let stage = asking_stage();
    let mut editor = Editor::of(&stage);
    let turn = editor.begin("edit");
    editor.received(PERMISSION);
    let id = support::latest_session(&stage.project);
    let terminal = crate::interface::open(&stage.project, &["attach", &id]);
    terminal.wait_for(&["ctrl+y allow"]);
    terminal.type_keys("\x19");
    editor.expect_stop(turn, "end_turn");
    assert_eq!(stage.project.read("a"), "two\n");

    terminal.wait_for(&[crate::interface::IDLE]);
    terminal.type_keys("From the terminal\r");
    assert_eq!(editor.update("user_message_chunk")["content"]["text"], "From the terminal");
}
