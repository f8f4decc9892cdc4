//! The commands and keys that people bring from other agent programs.

use insta::assert_snapshot;
use serde_json::json;

use super::{ESC, Scene, UP, session, start};
use crate::{Effect, Start};

const QUEUE: &str = "\x11";
const SEARCH: &str = "\x12";

fn idle() -> Scene {
    let mut scene = Scene::prompted("Hello");
    scene.idle();
    scene
}

/// The root is at work, and has a prompt with an attachment in its queue.
fn with_queued_prompt() -> Scene {
    let mut scene = Scene::prompted("Hello");
    scene.keys(&format!("/attach a.txt\rThen test{QUEUE}"));
    scene.steer(0, "queued", "Then test\n\nAttached, \"a.txt\":\n```\nIts text\n```");
    scene.calls();
    scene
}

#[test]
fn exit_clear_and_init_do_what_they_do_elsewhere() {
    let mut scene = idle();
    scene.keys("/init in German\r");
    let [("prompt.submit", prompt)] = &scene.calls()[..] else { panic!("one prompt") };
    let text = prompt["text"].as_str().unwrap();
    assert!(text.contains("AGENTS.md") && text.ends_with("in German"));
    scene.keys("/clear\r");
    assert_eq!(scene.calls(), [("session.close", json!({}))]);
    assert!(!scene.shown().contains("Hello"));
    scene.keys("/exit\r");
    scene.collect();
    assert!(matches!(scene.effects.last(), Some(Effect::Quit)));
}

#[test]
fn resume_offers_the_sessions_or_opens_one_by_its_id() {
    let stored = json!({
        "id": session(), "title": "Mend it", "status": "completed", "cwd": "/", "started_at": 0,
    });
    for (query, keys) in [("", "\r"), ("mend", "\r"), (&session().to_string()[..5], "")] {
        let mut scene = Scene::new(start());
        scene.keys(&format!("/resume {query}\r"));
        scene.reply("session.list", json!({"sessions": [stored]}));
        scene.keys(keys);
        assert_eq!(scene.calls(), [("session.resume", json!({"after_seq": 0}))], "{query}");
    }
}

#[test]
fn context() {
    let mut scene = idle();
    scene.keys("/context\r");
    let used = json!({
        "system": 2000, "tools": 3000, "prompts": 1000, "replies": 4000, "tool_results": 30_000,
        "counted": 30_000, "context_window": 100_000,
    });
    scene.reply("session.context", used);
    assert_snapshot!(scene.shown());
}

#[test]
fn a_prompt_waits_for_the_command_before_it_which_escape_stops() {
    let mut scene = idle();
    scene.keys("!make\r");
    scene.keys(&format!("Why?\r{ESC}"));
    scene.expect(&["! make  then 1 more"]);
    let ran = json!({"command": "make", "output": "no rule", "has_failed": true});
    scene.reply("shell.run", ran.clone());
    scene.event("shell.complete", ran);
    let methods = Vec::from_iter(scene.calls().into_iter().map(|(method, _)| method));
    assert_eq!(methods, ["shell.stop", "prompt.submit"]);
    scene.expect(&[" ! make\n   │ no rule"]);
}

#[test]
fn a_long_paste_and_a_first_prompt_are_never_a_command() {
    let mut scene = idle();
    scene.keys(&format!("\x1b[200~![logo](a.png){}\x1b[201~\r", "\n".repeat(20)));
    scene.app.prompt("!important");
    assert!(matches!(scene.calls()[..], [("prompt.submit", _), ("prompt.submit", _)]));
}

#[test]
fn the_history_is_searched_from_the_newest_and_nothing_is_sent() {
    let history = ["Fix the lexer", "Write docs", "Now\nfix the parser too"].map(String::from);
    let mut scene = Scene::new(Start { history: history.into(), ..start() });
    scene.keys(&format!("a draft{SEARCH}FIX"));
    scene.expect(&["▸ Now ⏎ fix the parser too\n   Fix the lexer\n\n"]);
    scene.keys(&format!("{SEARCH}\r"));
    scene.expect(&["› Fix the lexer"]);
    scene.keys(UP);
    scene.expect(&["› a draft"]);
    assert_eq!(scene.calls(), []);
}

#[test]
fn a_queued_prompt_that_is_recalled_leaves_the_queue_and_goes_back_changed() {
    for keys in [UP.to_owned(), UP.repeat(2), format!("{SEARCH}then\r")] {
        let mut scene = with_queued_prompt();
        scene.keys(&keys);
        scene.reply("steer.withdraw", json!({"withdrawn": true}));
        scene.keys(" and lint\r");
        let prompt =
            json!({"text": "Then test and lint", "files": ["a.txt"], "urls": [], "queue": true});
        assert_eq!(scene.calls(), [("prompt.submit", prompt)], "{keys:?}");
    }
}

#[test]
fn a_prompt_that_was_heard_meanwhile_does_not_come_back() {
    let mut scene = with_queued_prompt();
    scene.keys(UP);
    scene.reply("steer.withdraw", json!({"withdrawn": false}));
    scene.expect(&["Too late", "› Steer root"]);
}

#[test]
fn a_mention_in_an_urgent_steer_says_that_it_attaches_nothing() {
    let mut scene = Scene::prompted("Hello");
    scene.keys("See @a.py now\x13");
    scene.expect(&["That went as text"]);
}
