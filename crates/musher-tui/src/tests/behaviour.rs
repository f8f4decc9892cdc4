//! What keys and events lead to.

use serde_json::json;

use super::{CTRL_T, DIFF, DOWN, ESC, Scene, UP, child, session, start};
use crate::{Notice, Offer, Provider, SignIn, Start, escapes::clipboard};

#[test]
fn keys_act_on_the_agent_in_view() {
    let mut scene = Scene::delegating();
    scene.keys(&format!("{CTRL_T}{DOWN}{DOWN}\rlater\rnow\x13{ESC}\x18"));
    let id = child(2);
    let expected = [
        ("subagent.steer", json!({"subagent_id": id, "text": "later", "now": false})),
        ("subagent.steer", json!({"subagent_id": id, "text": "now", "now": true})),
        ("agent.interrupt_turn", json!({"subagent_id": id})),
    ];
    assert_eq!(scene.calls(), expected);
    scene.keys(&format!("\x18{CTRL_T}pkcagain\r"));
    let expected = [
        ("subagent.interrupt", json!({"subagent_id": id})),
        ("delegation.pause", json!({"paused": true})),
        ("subagent.resume", json!({"subagent_id": child(1), "text": "again"})),
    ];
    assert_eq!(scene.calls(), expected);
}

#[test]
fn a_missed_steer_is_sent_again_as_a_task_and_is_then_no_longer_missed() {
    let mut scene = Scene::delegating();
    scene.steer(1, "missed", "Add a test");
    scene.keys(&format!("{CTRL_T}{DOWN}\r{UP}\r"));
    let task = json!({"subagent_id": child(1), "text": "Add a test"});
    assert_eq!(scene.calls(), [("subagent.resume", task)]);
    scene.spawn(1, 0, "worker", "Add a test");
    assert!(!scene.shown().contains("send again"));
}

#[test]
fn a_worktree_is_merged_only_from_its_diff() {
    let mut scene = Scene::delegating();
    let worktree = json!({"path": "/w", "branch": "musher/one", "base": "0", "diffstat": "1 file"});
    scene.event("subagent.worktree", json!({"subagent_id": child(1), "worktree": worktree}));
    scene.keys(&format!("{CTRL_T}{DOWN}mm"));
    scene.reply("subagent.diff", json!({"subagent_id": child(1), "diff": DIFF}));
    assert_eq!(scene.calls(), []);
    scene.expect(&["musher/one", "{:02}", "m merge"]);
    scene.keys("m");
    let report = json!({"type": "merge", "applied": [], "conflicts": ["src/money.rs"]});
    scene.reply("subagent.merge", json!({"merged": false, "details": report}));
    scene.expect(&["Nothing was merged, since these conflict: src/money.rs."]);
}

#[test]
fn work_is_discarded_only_after_a_second_key() {
    let mut scene = Scene::delegating();
    let worktree = json!({"path": "/w", "branch": "musher/one", "base": "0", "diffstat": "1 file"});
    scene.event("subagent.worktree", json!({"subagent_id": child(1), "worktree": worktree}));
    scene.keys(&format!("{CTRL_T}{DOWN}d"));
    scene.reply("subagent.diff", json!({"subagent_id": child(1), "diff": DIFF}));
    scene.keys("yxx\r");
    assert_eq!(scene.calls(), []);
    scene.expect(&["Discard the work of", "y discard"]);
    scene.keys("y");
    let calls = scene.calls();
    assert!(matches!(&calls[..], [("subagent.merge", params)] if params["discard"] == true));
}

#[test]
fn a_session_begins_with_the_first_prompt_and_the_choices_made_before_it() {
    let mut scene = Scene::new(start());
    scene.keys("\x1b[Z/model acme/small\r");
    assert_eq!(scene.calls(), []);
    scene.keys("Hello\r");
    scene.settle("session.create", Err("no such model".into()));
    scene.expect(&["no such model", "› Hello"]);
    scene.keys("\r");
    scene.reply("session.create", json!({"session_id": session()}));
    let [configure, ("prompt.submit", _)] = &scene.calls()[..] else { panic!("two calls") };
    assert_eq!(*configure, ("session.configure", json!({"mode": "read-only"})));
}

#[test]
fn text_that_could_not_be_sent_comes_back() {
    let mut scene = Scene::delegating();
    scene.keys(&format!("{CTRL_T}{DOWN}{DOWN}\rfirst\rsecond"));
    scene.reply("subagent.steer", json!({"status": "rejected"}));
    scene.expect(&["worker had ended", "› first\n   second"]);
    scene.app.notice(Notice::Commands(Vec::new(), Vec::new()));
    scene.keys("\x03/modle x\r");
    scene.expect(&["Did you mean /mode", "› /modle x"]);
    scene.app.notice(Notice::Released(session()));
    scene.keys("\x03too late\r");
    scene.expect(&["musher --resume", "› too late"]);
}

#[test]
fn a_retry_voids_what_was_streamed_and_an_undo_drops_the_prompt_with_its_agents() {
    let mut scene = Scene::prompted("Kept");
    scene.event("message.delta", json!({"text": "Void"}));
    scene.event("request.start", json!({}));
    scene.answer(0, "Answer");
    scene.idle();
    let prompt_seq = scene.seq + 1;
    scene.event("message.start", json!({}));
    scene.hear(0, "task", "Dropped");
    scene.spawn(1, 0, "worker", "Dropped too");
    scene.end(1, "completed", "");
    scene.idle();
    scene.event("session.undone", json!({"prompt_seq": prompt_seq}));
    scene.expect(&["Kept", "Answer"]);
    let chat = scene.shown();
    scene.keys(CTRL_T);
    let both = chat + &scene.shown();
    assert!(!both.contains("Void") && !both.contains("Dropped"), "{both}");
}

#[test]
fn retries_share_a_note_and_an_attachment_is_only_named_until_it_is_unfolded() {
    let mut scene = Scene::prompted("Read it\n\nAttached, \"a.txt\":\n```\nIts text\n```");
    for text in ["retry 1", "retry 2"] {
        scene.event("status.update", json!({"kind": "retry", "text": text}));
        scene.event("request.start", json!({}));
    }
    scene.expect(&["▌ Read it\n ▌ attached \"a.txt\"\n\n   retry 2\n"]);
    scene.keys("\x0f");
    scene.expect(&["Its text"]);
}

#[test]
fn what_is_scrolled_to_stays_put_while_more_comes() {
    let mut scene = Scene::prompted("Count");
    (0..100).for_each(|number| scene.answer(0, &format!("Remark {number}.")));
    scene.shown();
    scene.keys("\x1b[5~\x1b[5~");
    let place = scene.find("Remark 75.");
    scene.answer(0, "The latest");
    assert_eq!(scene.find("Remark 75."), place);
    scene.keys("\x1b[1;5H");
    scene.expect(&["Count"]);
    scene.keys(&"\x1b[6~".repeat(20));
    scene.answer(0, "Later still");
    scene.expect(&["The latest", "Later still"]);
}

#[test]
fn a_drag_copies_text_as_it_was_before_wrapping_and_a_click_opens_a_child() {
    let mut scene = Scene::delegating();
    let text = format!("From {}to here", "word ".repeat(20));
    scene.answer(0, &format!("{text}\nNext line"));
    let ((x, y), (end_x, end_y)) = (scene.find("From"), scene.find("Next"));
    let end = format!("{};{}", end_x + 4, end_y + 1);
    scene.keys(&format!("\x1b[<0;{};{}M\x1b[<32;{end}M\x1b[<0;{end}m", x + 1, y + 1));
    scene.expect(&["Sent 2 lines"]);
    assert!(scene.written.contains(&clipboard(&format!("{text}\nNext"))));
    let row = scene.find("worker Fix the money").1 + 1;
    scene.keys(&format!("\x1b[<0;9;{row}M\x1b[<0;9;{row}m"));
    scene.expect(&["root › worker"]);
}

#[test]
fn an_idle_interface_asks_for_no_frame_and_writes_nothing() {
    let mut scene = Scene::prompted("Hello");
    assert!(scene.app.next_frame_in().is_some());
    scene.answer(0, "Hello.");
    scene.idle();
    scene.shown();
    let written = scene.written.len();
    scene.now_s += 100.0;
    scene.shown();
    assert_eq!((scene.app.next_frame_in(), scene.written.len()), (None, written));
}

#[test]
fn an_attachment_can_always_be_got_rid_of() {
    let mut scene = Scene::prompted("Hello");
    scene.idle();
    scene.keys("/attach a.txt\rRead it\r");
    scene.settle("prompt.submit", Err("Cannot attach it.".into()));
    scene.expect(&["[a.txt]", "ctrl+c clears the editor and its attachments"]);
    for keys in ["\x03", "/attach a.txt\r\x03", "/attach a.txt\r\x7f", "/attach a.txt\r/new\r"] {
        scene.keys(keys);
        assert!(!scene.shown().contains("[a.txt]"), "{keys:?}");
    }
}

#[test]
fn an_unfinished_checklist_outlasts_the_answer() {
    let mut scene = Scene::prompted("Plan");
    scene.call("todo", "", json!({"output": "", "todo": [{"content": "Mend it"}]}));
    scene.answer(0, "Shall I go on?");
    scene.idle();
    scene.expect(&["☐ Mend it"]);
}

#[test]
fn a_child_that_is_continued_keeps_its_goal_and_adds_to_its_time() {
    let mut scene = Scene::delegating();
    scene.spawn(1, 0, "worker", "Try again");
    scene.answer(1, "Done.");
    scene.end(1, "completed", "Done.");
    scene.keys(CTRL_T);
    let shown = scene.shown();
    let is_its_row = |row: &str| row.contains("Fix the money") && row.contains("6.0s");
    assert!(shown.lines().any(is_its_row), "{shown}");
}

#[test]
fn an_interrupted_reply_gets_one_notice() {
    let mut scene = Scene::prompted("Hello");
    scene.event("agent.halted", json!({}));
    scene.answer(0, "Half a");
    scene.event("tree.idle", json!({"status": "interrupted", "error": "stopped by the user"}));
    assert_eq!(scene.shown().matches("nterrupted").count(), 1);
}

#[test]
fn agents_that_do_not_fit_are_counted_and_a_cost_to_come_is_not_unknown() {
    let mut scene = Scene::prompted("Lead");
    (1..=9).for_each(|number| scene.spawn(number, 0, "worker", "Work"));
    scene.expect(&["4 more: 4 running\n"]);
    scene.end(1, "completed", "");
    scene.expect(&[" running, 1 completed\n"]);
    scene.keys("/cost\r");
    assert!(!scene.shown().contains("unknown"));
}

#[test]
fn a_refused_command_does_not_spoil_the_next() {
    let mut scene = Scene::delegating();
    scene.keys("/new\r");
    scene.expect(&["Agents are still working"]);
    scene.keys("/mode ask\r");
    assert_eq!(scene.calls(), [("session.configure", json!({"mode": "ask"}))]);
}

#[test]
fn an_undo_takes_back_the_roots_time_and_calls() {
    let mut scene = Scene::prompted("Read");
    scene.call("read", "a.txt", json!({"output": ""}));
    scene.answer(0, "Done.");
    scene.idle();
    scene.keys(CTRL_T);
    scene.expect(&["2.0s", "1 tool call · last: read a.txt"]);
    scene.event("session.undone", json!({"prompt_seq": 1}));
    scene.expect(&["0 tool calls\n"]);
    assert!(!scene.shown().contains(".0s"));
}

#[test]
fn an_undo_that_is_refused_is_previewed_again_and_may_then_overwrite() {
    let mut scene = Scene::prompted("Mend it");
    scene.idle();
    scene.keys("/undo\r");
    scene.reply("session.prompts", json!({"prompts": [{"prompt_seq": 1, "text": "", "at": 0}]}));
    let undo = |changed: bool, diff: Option<&str>| {
        let file = json!({
            "path": "a", "action": "restore", "changed_since": changed, "is_kept": false, "diff": diff,
        });
        json!({
            "undone": false, "prompt_seq": 1, "prompt": "", "prompts": 1, "files": [file],
            "warnings": [],
        })
    };
    scene.keys("\r");
    scene.reply("session.undo", undo(false, Some(DIFF)));
    scene.keys("o");
    assert_eq!(scene.calls(), []);
    scene.keys("\r");
    scene.reply("session.undo", undo(true, None));
    scene.reply("session.undo", undo(true, Some(DIFF)));
    scene.expect(&["Nothing was undone", "refused   a", "{:02}"]);
    scene.keys("o");
    let overwrite =
        json!({"prompt_seq": 1, "preview": false, "on_changed": "overwrite", "keep": []});
    assert_eq!(scene.calls(), [("session.undo", overwrite)]);
}

#[test]
fn a_provider_that_may_need_no_key_is_still_asked_for_one() {
    let mut scene = Scene::new(Start { model: None, ..start() });
    let local = Provider { name: "local".into(), detail: "".into(), sign_in: SignIn::OptionalKey };
    scene.app.notice(Notice::Offer(Ok(Offer { providers: vec![local], models: Vec::new() })));
    scene.keys("\r");
    scene.expect(&["Paste your API key", "enter go on without a key"]);
    scene.keys("\r");
    scene.expect(&["Choose a model"]);
}

#[test]
fn servers_are_listed_their_prompts_complete_and_their_questions_reach_the_person() {
    let mut scene = Scene::delegating();
    scene.keys("/mcp\r");
    let servers = json!([
        {"name": "db", "status": "failed", "problem": "no such file", "tools": [], "prompts": []},
        {"name": "docs", "status": "ready", "tools": ["mcp__docs__find"], "prompts": ["docs:sum"]},
    ]);
    scene.reply("mcp.list", json!({"servers": servers}));
    scene.expect(&["failed: no such file", "ready: 1 tool, 1 prompt", "/docs:sum, find"]);

    scene.keys(ESC);
    scene.keys("/docs");
    let sum = json!({"name": "docs:sum", "description": "Sum it up", "argument_hint": "PAGE"});
    scene.reply("command.list", json!({"commands": [sum], "problems": []}));
    scene.expect(&["/docs:sum PAGE", "Sum it up"]);

    scene.keys("\x03");
    let request_id = musher_protocol::RequestId::from_random(1);
    let question = json!({"request_id": request_id, "text": "How many?", "tool": "mcp__docs__find", "subagent_id": child(2)});
    scene.event("question.request", question);
    scene.calls();
    scene.keys("\t3\r");
    assert_eq!(
        scene.calls(),
        [("question.respond", json!({"request_id": request_id, "text": "3"}))]
    );

    scene.event("question.resolved", json!({"request_id": request_id, "subagent_id": child(2)}));
    let request_id = musher_protocol::RequestId::from_random(2);
    scene.event("question.request", json!({"request_id": request_id, "text": "Which?", "tool": "mcp__docs__find", "subagent_id": child(2)}));
    scene.keys("red\r");
    let answer = json!({"request_id": request_id, "text": "red"});
    assert_eq!(scene.calls(), [("question.respond", answer)]);
}

#[test]
fn a_file_replaces_a_built_in_command_but_not_one_that_restrains_agents() {
    let mut scene = Scene::prompted("Hi");
    let file = |name: &str| musher_protocol::CommandView {
        name: name.into(),
        description: String::new(),
        argument_hint: String::new(),
        path: Some(format!("{name}.md").into()),
    };
    let files = ["cost", "git:ship", "mode"].map(file);
    scene.app.notice(Notice::Commands(files.into(), Vec::new()));
    scene.expect(&["is /musher:cost", "/custom:mode runs mode.md"]);
    for line in ["/cost x\r", "/custom:mode x\r", "/ship x\r"] {
        scene.keys(line);
        scene.reply("command.expand", json!({"text": "Expanded"}));
    }
    scene.keys("/musher:cost x\r");
    scene.expect(&["takes no arguments"]);
}
