//! A snapshot of each screen, at 80 by 24.

use insta::assert_snapshot;
use musher_protocol::{CommandView, RequestId};
use serde_json::json;

use super::{CTRL_T, DIFF, DOWN, START_S, Scene, child, session, start};
use crate::{Notice, Offer, Provider, SignIn, Start};

const MARKDOWN: &str = "## Cause\n`format` drops a **leading zero**; see [the rule](https://x.test).\n\n\
                        1. Pad the cents\n   - and test it\n\n```rust\nlet text = format!(\"{:02}\", 5);\n```\n\n\
                        | Suite | Failed |\n|---|--:|\n| money | 2 |\n\n> Nothing else changes.";

#[test]
fn welcome() {
    assert_snapshot!(Scene::new(start()).shown());
}

#[test]
fn streamed_markdown() {
    let mut scene = Scene::prompted("Why do the tests fail?");
    MARKDOWN.split_inclusive(' ').for_each(|it| scene.event("message.delta", json!({"text": it})));
    assert_snapshot!(scene.shown());
    let (x, y) = scene.find("let text");
    assert_eq!(scene.terminal.screen().cell(y, x).unwrap().fgcolor(), vt100::Color::Idx(5));
}

#[test]
fn tool_calls_and_the_checklist() {
    let mut scene = Scene::prompted("Mend it");
    scene.event("reasoning.delta", json!({"text": "The tests come first.\nThen the code."}));
    let todo = json!([
        {"content": "See what fails", "status": "completed"},
        {"content": "Mend the format", "status": "in_progress"},
    ]);
    scene.call(
        "todo",
        "",
        json!({"output": "[x] See what fails\n[>] Mend the format", "todo": todo}),
    );
    let output: String = (1..=6).map(|number| format!("test {number} ok\n")).collect();
    let command = json!({"command": "cargo test", "exit_code": 101});
    scene.call("bash", "cargo test", json!({"output": output, "command": command}));
    scene.call("read", "src/money.rs", json!({"output": "one\ntwo\n"}));
    scene.call("edit", "src/money.rs", json!({"output": "Edited.", "diff": DIFF}));
    scene.resize(26, 80);
    assert_snapshot!(scene.shown());
    scene.keys("\x0f");
    scene.resize(34, 80);
    assert_snapshot!("unfolded", scene.shown());
}

#[test]
fn delegation() {
    assert_snapshot!(Scene::delegating().shown());
}

#[test]
fn tree_and_timeline() {
    let mut scene = Scene::delegating();
    scene.keys(&format!("{CTRL_T}{DOWN}{DOWN}{DOWN}"));
    assert_snapshot!("tree", scene.shown());
    scene.resize(16, 140);
    assert_snapshot!("wide_tree", scene.shown());
    scene.resize(24, 80);
    scene.keys("t");
    assert_snapshot!("timeline", scene.shown());
}

#[test]
fn a_child_with_steers() {
    let mut scene = Scene::delegating();
    scene.keys(&format!("{CTRL_T}{DOWN}{DOWN}{DOWN}\r"));
    scene.steer(3, "queued", "Look in lib/");
    scene.hear(3, "steer", "Look in lib/");
    scene.steer(3, "delivered", "Look in lib/");
    scene.steer(3, "queued", "And be brief");
    assert_snapshot!("steered", scene.shown());
    scene.steer(3, "missed", "And be brief");
    scene.end(3, "interrupted", "");
    assert_snapshot!("missed", scene.shown());
}

#[test]
fn the_queue() {
    let mut scene = Scene::delegating();
    scene.keys("half a thought ");
    scene.ask_approval(3, 1, "curl example.com");
    let line = |kind, text| json!({"kind": kind, "text": text});
    let first = [
        line("context", "fn format() {\n"),
        line("removed", "-- gone\n"),
        line("added", "    pad()\n"),
    ];
    let hunks = json!([{"lines": first}, {"lines": [line("added", "}\n")]}]);
    let file = json!({"path": "money.rs", "is_new": false, "hunks": hunks, "is_truncated": false});
    let edit = json!({
        "request_id": RequestId::from_random(2), "subagent_id": child(2), "agent": "worker",
        "tool": "edit", "description": "", "details": {"type": "diff", "files": [file]},
        "reason": "The mode is ask.",
        "grants": [],
    });
    scene.event("approval.request", edit);
    let question = json!({"request_id": RequestId::from_random(3), "text": "Which currency?"});
    scene.event("question.request", question);
    scene.look();
    assert_snapshot!("request_waiting", scene.shown());
    scene.keys("\t");
    assert_snapshot!("command_approval", scene.shown());
    scene.keys("\t");
    scene.look();
    assert_snapshot!("edit_approval", scene.shown());
    scene.keys("\teuros");
    assert_snapshot!("question", scene.shown());
}

#[test]
fn completion() {
    let mut scene = Scene::new(start());
    let added = CommandView {
        name: "commit".into(),
        description: "Commit what is staged".into(),
        argument_hint: "[why]".into(),
        path: Some("commit.md".into()),
    };
    scene.app.notice(Notice::Commands(vec![added], Vec::new()));
    scene.keys("/co");
    assert_snapshot!("commands", scene.shown());
    scene.keys("\x03/attach shot.png\rOne line\nand @mon");
    let files = ["README.md", "src/", "src/money.rs", "tests/common.rs"];
    scene.app.notice(Notice::Files(files.map(String::from).into()));
    assert_snapshot!("files", scene.shown());
}

#[test]
fn search() {
    let mut scene = Scene::prompted("Read it");
    scene.call("read", "notes.txt", json!({"output": "one\nthe Needle\nthree"}));
    (0..30).for_each(|number| scene.answer(0, &format!("Remark {number}")));
    scene.shown();
    scene.keys("\x06needle");
    assert_snapshot!(scene.shown());
    let (x, y) = scene.find("Needle");
    assert!(scene.terminal.screen().cell(y, x).unwrap().inverse());
}

#[test]
fn pages() {
    let mut scene = Scene::delegating();
    scene.keys("/help\r");
    assert_snapshot!("help", scene.shown());
    scene.keys("q/cost\r");
    assert_snapshot!("cost", scene.shown());
    scene.keys("q/diff\r");
    scene.reply("session.diff", json!({"diff": DIFF, "warnings": ["big.bin is too large."]}));
    assert_snapshot!("diff", scene.shown());
    scene.keys("q/mode\r");
    assert_snapshot!("modes", scene.shown());
}

#[test]
fn sessions_and_undo() {
    let mut scene = Scene::prompted("Mend it");
    scene.idle();
    scene.shown();
    scene.keys("/sessions\r");
    let stored = |title, cwd, age_s: f64| {
        json!({
            "id": session(), "title": title, "status": "completed", "cwd": cwd,
            "started_at": START_S - age_s,
        })
    };
    let mut unprompted = stored("", "/home/ada/invoice", 5.0);
    unprompted["status"] = json!("queued");
    let sessions = [
        unprompted,
        stored("Draft the post", "/home/ada/blog", 90.0),
        stored("Mend it", "/home/ada/invoice", 7200.0),
    ];
    scene.reply("session.list", json!({"sessions": sessions}));
    assert_snapshot!("sessions", scene.shown());

    scene.keys("\x03/undo\r");
    let prompt = json!({"prompt_seq": 1, "text": "Mend it", "at": START_S});
    scene.reply("session.prompts", json!({"prompts": [prompt]}));
    assert_snapshot!("prompts", scene.shown());
    scene.keys("\r");
    let file = |path, action, changed: bool| json!({"path": path, "action": action, "changed_since": changed, "is_kept": false, "diff": DIFF});
    let files = [file("src/money.rs", "restore", false), file("notes.md", "delete", true)];
    let preview = json!({
        "undone": false, "prompt_seq": 1, "prompt": "Mend it", "prompts": 1, "files": files,
        "warnings": [],
    });
    scene.reply("session.undo", preview);
    assert_snapshot!("undo", scene.shown());
    scene.keys("\r");
    assert_eq!(scene.calls(), []);
    scene.keys("k");
    let keep =
        json!({"prompt_seq": 1, "preview": false, "on_changed": "refuse", "keep": ["notes.md"]});
    assert_eq!(scene.calls(), [("session.undo", keep)]);
}

#[test]
fn first_start() {
    let mut scene = Scene::new(Start { model: None, ..start() });
    let provider = |name: &str, detail: &str, sign_in| Provider {
        name: name.into(),
        detail: detail.into(),
        sign_in,
    };
    let offer = Offer {
        providers: vec![
            provider("acme", "API key", SignIn::Key),
            provider("local", "http://127.0.0.1:8080/v1", SignIn::None),
        ],
        models: vec![("acme/large".into(), "200k context".into()), ("other/x".into(), "".into())],
    };
    scene.app.notice(Notice::Offer(Ok(offer.clone())));
    assert_snapshot!("providers", scene.shown());
    scene.keys("\rsk-secret");
    assert_snapshot!("key", scene.shown());
    scene.keys("\r");
    scene.app.notice(Notice::SignedIn(Ok(())));
    scene.app.notice(Notice::Offer(Ok(offer)));
    assert_snapshot!("models", scene.shown());
    assert!(!scene.written.contains("secret"));
}
