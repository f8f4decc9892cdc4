//! Listing, loading, configuring and closing sessions.

use super::*;

fn listed(editor: &mut Editor, params: Value) -> Vec<Value> {
    column(&editor.call("session/list", params)["sessions"], "sessionId")
}

#[test]
fn a_load_shows_what_was_shown_before_it_replies_and_a_resume_shows_nothing() {
    let stage = stage();
    let mut editor = Editor::of(&stage);
    editor.prompt("root");
    let cards = editor.cards();

    let mut editor = editor.restart(&stage);
    editor.call("session/load", json!({}));
    assert_eq!(editor.cards(), cards);
    assert_eq!(editor.text("user_message_chunk"), "root");
    assert_eq!(editor.text("agent_message_chunk"), "root done");
    editor.call("session/load", json!({}));
    assert_eq!(editor.text("user_message_chunk"), "rootroot");

    let mut editor = editor.restart(&stage);
    editor.call("session/resume", json!({}));
    editor.prompt("more");
    assert_eq!((editor.cards(), editor.text("user_message_chunk")), (json!([]), String::new()));
    assert_eq!(stage.server.requests().last().unwrap().user_texts(), ["root", "more"]);
}

#[test]
fn the_list_has_the_folders_sessions_that_have_had_a_prompt() {
    let stage = stage();
    let mut editor = Editor::of(&stage);
    editor.prompt("first");
    let first = editor.session.clone();
    let mut editor =
        editor.create(json!({})).create(json!({ "cwd": stage.project.root().join("tmp") }));
    editor.prompt("elsewhere");
    let second = editor.session.clone();

    assert_eq!(column(&editor.call("session/list", json!({}))["sessions"], "title"), ["first"]);
    assert_eq!(listed(&mut editor, json!({ "cwd": null })), [second.clone(), first.clone()]);
    assert_eq!(listed(&mut editor, json!({ "cwd": null, "cursor": second })), [first]);
    assert_mentions(&editor.refused("session/load", json!({})), &["tmp; open it there"]);
}

#[test]
fn the_pickers_set_the_mode_and_the_model() {
    let stage = stage();
    stage.project.configure("providers.mock.models.other.context_window = 100000");
    let mut editor = Editor::start(&stage, json!({}));
    let new = editor.call("session/new", json!({}));
    editor.session = new["sessionId"].clone();
    let modes = column(&new["modes"]["availableModes"], "id");
    assert_eq!(modes, ["read-only", "ask", "auto", "yolo"]);
    assert!(column(&new["configOptions"][1]["options"], "value").contains(&json!("mock/other")));

    editor.call("session/set_mode", json!({ "modeId": "read-only" }));
    assert_eq!(editor.update("current_mode_update")["currentModeId"], "read-only");
    let model = json!({ "configId": "model", "value": "mock/other" });
    let set = editor.call("session/set_config_option", model);
    assert_eq!(column(&set["configOptions"], "currentValue"), ["read-only", "mock/other"]);
    editor.prompt("edit");
    assert_eq!(stage.server.requests()[0].json()["model"], "other");
    assert_eq!(stage.project.read("a"), "one\n");
}

#[test]
fn a_loaded_session_has_no_wider_mode_than_the_configured_one() {
    for (picked, loaded) in [("auto", "ask"), ("read-only", "read-only")] {
        let stage = asking_stage();
        let mut editor = Editor::of(&stage);
        editor.call("session/set_mode", json!({ "modeId": picked }));
        editor.prompt("hello");
        let reply = editor.restart(&stage).call("session/load", json!({}));
        assert_eq!(reply["modes"]["currentModeId"], loaded);
    }
}

#[test]
fn closing_stops_the_work_and_frees_the_session_and_deleting_removes_it() {
    let stage = stage();
    let mut editor = Editor::of(&stage);
    let turn = editor.begin("held");
    stage.gate.wait_until_reached(1);
    let mut other = Editor { session: editor.session.clone(), ..Editor::start(&stage, json!({})) };
    assert_mentions(&other.refused("session/load", json!({})), &["in use"]);

    editor.call("session/close", json!({}));
    editor.expect_stop(turn, "cancelled");
    other.call("session/load", json!({}));
    other.call("session/delete", json!({}));
    assert_eq!(listed(&mut editor, json!({})), [] as [Value; 0]);
}

#[test]
fn markdown_commands_are_offered_and_filled_in_and_a_path_is_no_command() {
    let stage = stage();
    let file = "---\ndescription: Mend it\nargument-hint: number\n---\nFix issue $1.";
    stage.project.write(".musher/commands/fix.md", file);
    let mut editor = Editor::of(&stage);
    let fix = json!({ "name": "fix", "description": "Mend it", "input": { "hint": "number" } });
    let offered = editor.update("available_commands_update")["availableCommands"].take();
    assert_eq!((&offered[1], &offered[2]["name"]), (&fix, &json!("review")));
    editor.prompt("/fix 42");
    editor.prompt("/usr is full");
    assert_eq!(stage.server.requests()[1].user_texts(), ["Fix issue 42.", "/usr is full"]);
}

#[test]
fn a_load_leaves_out_what_was_undone() {
    let stage = stage();
    let mut gateway = stage.stdio().create();
    for text in ["kept", "undone"] {
        gateway.prompt(text);
        gateway.event("tree.idle");
    }
    gateway.call("session.undo", json!({}));
    gateway.call("session.close", json!({}));
    let mut editor =
        Editor { session: gateway.session.clone(), ..Editor::start(&stage, json!({})) };
    editor.call("session/load", json!({}));
    assert_eq!(editor.text("user_message_chunk"), "kept");
}
