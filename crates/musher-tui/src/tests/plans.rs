//! Asking for a plan, editing it and approving it.

use insta::assert_snapshot;
use serde_json::{Value, json};

use super::{ALLOW, ESC, RIGHT, Scene};
use crate::{Effect, Notice};

const OPEN: &str = "\x10";
const PLAN: &str = "# Plan\n1. Rename `total`\n2. Run the tests";

fn read_only() -> Scene {
    let mut scene = Scene::prompted("Hello");
    scene.event("session.configured", json!({"model": "acme/large", "mode": "read-only"}));
    scene.idle();
    scene
}

fn respond(scene: &mut Scene, text: &str) {
    scene.event("message.start", json!({}));
    scene.answer(0, text);
    let usage = json!({"requests": 1, "input_tokens": 1, "output_tokens": 1});
    scene.event("message.complete", json!({"text": text, "usage": usage, "status": "complete"}));
    scene.idle();
}

fn planned(mode_before: &str) -> Scene {
    let mut scene = read_only();
    scene.keys("/plan Rename it\r");
    let [("plan.begin", _), ("prompt.submit", prompt)] = &scene.calls()[..] else { panic!() };
    assert_eq!(prompt["text"], "Rename it");
    scene.event("session.planning", json!({"mode_before": mode_before}));
    respond(&mut scene, PLAN);
    scene
}

#[track_caller]
fn approve(scene: &mut Scene) -> Value {
    scene.look();
    scene.keys(ALLOW);
    let [("plan.approve", params)] = &scene.calls()[..] else { panic!("one approval") };
    params.clone()
}

#[test]
fn the_edited_text_is_approved_with_the_mode_from_before() {
    for mode in ["read-only", "ask", "auto", "yolo"] {
        let mut scene = planned(mode);
        scene.keys(&format!("{OPEN}e\x1b[1;5F\r3. Commit{ALLOW}{ESC}"));
        let text = format!("{PLAN}\n3. Commit");
        assert_eq!(approve(&mut scene), json!({"text": text, "mode": mode}));
    }
}

#[test]
fn more_rights_are_picked_in_plain_sight_and_never_reach_yolo() {
    let mut scene = planned("ask");
    scene.keys(&format!("{OPEN}{RIGHT}{ESC}{OPEN}"));
    scene.look();
    assert_snapshot!("plan", scene.shown());
    scene.keys(&RIGHT.repeat(3));
    scene.expect(&["in auto, which is more than ask before"]);
    assert_eq!(approve(&mut scene)["mode"], "auto");
}

#[test]
fn nothing_typed_ahead_and_no_ordinary_answer_approves() {
    let mut scene = planned("auto");
    scene.look();
    scene.keys(&[ALLOW, ALLOW, OPEN, ALLOW, "\r", "y"].concat());
    scene.shown();
    scene.keys(ALLOW);
    assert_eq!(scene.calls(), []);

    let mut scene = read_only();
    respond(&mut scene, PLAN);
    for keys in [ALLOW, OPEN, ALLOW] {
        scene.look();
        scene.keys(keys);
    }
    assert_eq!(scene.calls(), []);
    assert!(!scene.shown().contains("approve"));
}

#[test]
fn the_root_hears_of_edits_and_only_a_new_plan_replaces_them() {
    let mut scene = planned("auto");
    scene.keys(&format!("{OPEN}\x07"));
    scene.collect();
    assert!(scene.effects.iter().any(|it| matches!(it, Effect::Edit(text) if text == PLAN)));
    scene.app.notice(Notice::Edited(Ok("1. Only this\n".into())));
    scene.keys(&format!("{ESC}Why?\r"));
    let [("prompt.submit", prompt)] = &scene.calls()[..] else { panic!("one prompt") };
    assert!(prompt["text"].as_str().unwrap().contains("1. Only this"));

    for (answer, shown) in [("Because.", "Only this"), ("## Revised plan\nAnew", "Anew")] {
        respond(&mut scene, answer);
        scene.keys(OPEN);
        scene.expect(&[shown]);
        scene.keys(ESC);
    }
}

#[test]
fn leaving_the_planning_takes_a_second_key() {
    let mut scene = planned("yolo");
    scene.keys("\x1b[Z");
    assert_eq!(scene.calls(), []);
    scene.expect(&["stop planning and switch to yolo"]);
    scene.keys("\x1b[Z");
    assert_eq!(scene.calls(), [("plan.cancel", json!({}))]);
}

#[test]
fn the_page_survives_every_size() {
    let mut scene = planned("auto");
    for keys in [OPEN, "e"] {
        scene.keys(keys);
        for (columns, rows) in [(0, 0), (1, 1), (3, 5), (9, 8)] {
            assert!(scene.app.draw(columns, rows, 0.0).rows.len() <= rows);
        }
    }
}
