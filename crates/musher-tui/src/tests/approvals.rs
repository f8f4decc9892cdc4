//! What answers an approval, and what must not.

use musher_protocol::RequestId;
use serde_json::json;

use super::{ALLOW, CTRL_T, DENY, DOWN, ESC, RIGHT, Scene, session, start};
use crate::Start;

#[test]
fn a_request_rings_and_takes_no_text() {
    let mut scene = Scene::delegating();
    scene.ask_approval(3, 1, "curl example.com");
    scene.keys("yes and no\r");
    let [("prompt.submit", params)] = &scene.calls()[..] else { panic!("one prompt") };
    assert_eq!(params["text"], "yes and no");
    assert!(scene.written.contains("\x1b]9;Musher: explore needs approval for bash\x07\x07"));
    scene.shown();
    scene.keys(&format!("\t{RIGHT}{ALLOW}"));
    let answer = json!({"request_id": RequestId::from_random(1), "choice": "session"});
    assert_eq!(scene.calls(), [("approval.respond", answer)]);
}

#[test]
fn one_key_allows_once_and_leaves_the_draft_alone() {
    let mut scene = Scene::delegating();
    scene.keys("half a thought");
    scene.ask_approval(3, 1, "ls");
    scene.look();
    scene.keys(&format!("{RIGHT}{ALLOW}"));
    let answer = json!({"request_id": RequestId::from_random(1), "choice": "once"});
    assert_eq!(scene.calls(), [("approval.respond", answer)]);
    scene.expect(&["› half a thought"]);
}

#[test]
fn no_key_from_before_a_request_could_be_read_answers_it() {
    for keys in [ALLOW, DENY, &format!("\t{ALLOW}")] {
        let mut scene = Scene::delegating();
        scene.keys(keys);
        scene.ask_approval(3, 1, "rm -r src");
        scene.keys(keys);
        scene.look();
        assert_eq!(scene.calls(), [], "{keys:?}");
    }
    // Time on another screen does not count.
    let mut scene = Scene::delegating();
    scene.keys(CTRL_T);
    scene.ask_approval(3, 1, "rm -r src");
    scene.look();
    scene.keys(ESC);
    scene.shown();
    scene.keys(ALLOW);
    assert_eq!(scene.calls(), []);
    scene.expect(&["too soon"]);
}

#[test]
fn a_key_that_is_held_down_answers_one_request() {
    let mut scene = Scene::delegating();
    (1..=2).for_each(|number| scene.ask_approval(3, number, "ls"));
    scene.look();
    scene.keys(ALLOW);
    scene.event("approval.resolved", json!({"request_id": RequestId::from_random(1)}));
    for _ in 0..30 {
        scene.now_s += 0.1;
        scene.shown();
        scene.keys(ALLOW);
    }
    assert_eq!(scene.calls().len(), 1);
}

#[test]
fn a_shells_paste_key_a_hidden_end_and_a_step_back_widen_nothing() {
    for (command, keys, shown) in [
        ("ls".into(), format!("one two\x17{ALLOW}"), "does not paste"),
        ("ls\n".repeat(12) + "rm -r src", ALLOW.repeat(2), "2 more lines"),
        ("ls".into(), "\x1b[Z".into(), "Press it again to switch to auto"),
    ] {
        let mut scene = Scene::prompted("Clean up");
        scene.event("session.configured", json!({"model": "acme/large", "mode": "ask"}));
        scene.ask_approval(0, 1, &command);
        scene.look();
        scene.keys(&keys);
        assert_eq!(scene.calls(), [], "{keys:?}");
        scene.expect(&[shown]);
    }
}

#[test]
fn a_denial_carries_what_was_typed_since_the_request_but_no_older_draft() {
    let denial = json!({"request_id": RequestId::from_random(1), "choice": "deny"});
    let mut with_reason = denial.clone();
    with_reason["reason"] = json!("keep src");
    for (draft, since, answer) in [
        ("", "keep src", &with_reason),
        ("a draft", "\x03keep src", &with_reason),
        ("a draft", " goes on", &denial),
    ] {
        let mut scene = Scene::delegating();
        scene.keys(draft);
        scene.ask_approval(3, 1, "rm -r src");
        scene.look();
        scene.keys(since);
        assert_eq!(scene.shown().contains("as the reason"), *answer == with_reason);
        scene.keys(DENY);
        assert_eq!(scene.calls(), [("approval.respond", answer.clone())]);
        assert_eq!(scene.shown().contains(&format!("› {draft}{since}")), *answer == denial);
    }
}

#[test]
fn a_key_for_a_request_that_was_withdrawn_does_not_answer_the_next() {
    let mut scene = Scene::delegating();
    scene.ask_approval(3, 1, "ls");
    scene.ask_approval(2, 2, "rm -r src");
    scene.look();
    scene.keys("\t");
    scene.event("approval.resolved", json!({"request_id": RequestId::from_random(1)}));
    scene.keys(ALLOW);
    assert_eq!(scene.calls(), []);
}

#[test]
fn no_typing_answers_an_approval() {
    let keys = ["\t", "\r", " ", "y", "n", "s", "a", "\x7f", RIGHT, "\x01", "\x13"];
    for start in ["", "\t", "a draft \t", "\x14\t"] {
        for number in 0..keys.len().pow(3) {
            let mut scene = Scene::prompted("Clean up");
            scene.ask_approval(0, 1, "rm -r src");
            scene.app.draw(80, 24, 0.0);
            scene.app.draw(80, 24, 1.0);
            let typed = [0, 1, 2].map(|place| keys[number / keys.len().pow(place) % keys.len()]);
            scene.keys(&(start.to_owned() + &typed.concat()));
            let is_answered = scene.calls().iter().any(|(method, _)| *method == "approval.respond");
            assert!(!is_answered, "{start:?} {typed:?}");
        }
    }
}

#[test]
fn a_tab_in_the_middle_of_writing_loses_no_letter() {
    let mut scene = Scene::delegating();
    scene.ask_approval(3, 1, "rm -r src");
    scene.keys("\tyes, read @none\ty \tand src/ma\t");
    scene.expect(&["type a space and then tab"]);
    scene.keys("and more");
    assert_eq!(scene.calls(), []);
    scene.expect(&["› yes, read @noney and src/maand more"]);
}

#[test]
fn typing_on_after_a_question_does_not_answer_the_approval_behind_it() {
    let mut scene = Scene::delegating();
    scene.event(
        "question.request",
        json!({"request_id": RequestId::from_random(9), "text": "Why?"}),
    );
    scene.expect(&["? waits for an answer"]);
    scene.ask_approval(3, 1, "rm -r src");
    scene.expect(&["waits for approval"]);
    scene.keys("\tBecause\rand so on");
    let [("question.respond", _)] = &scene.calls()[..] else { panic!("one answer") };
    scene.expect(&["› and so on"]);
}

#[test]
fn each_approval_starts_at_once_only() {
    let mut scene = Scene::delegating();
    (1..=3).for_each(|number| scene.ask_approval(3, number, "ls"));
    scene.keys(&format!("\t{}", RIGHT.repeat(3)));
    scene.look();
    scene.expect(&["ctrl+y allow always"]);
    for key in [ALLOW, ALLOW, DENY] {
        scene.look();
        scene.keys(key);
    }
    let choices = scene.calls().into_iter().map(|(_, params)| params["choice"].clone());
    assert_eq!(Vec::from_iter(choices), ["always", "once", "deny"]);
}

#[test]
fn a_child_of_the_default_kind_is_called_by_its_goal() {
    let mut scene = Scene::prompted("Lead");
    scene.spawn(1, 0, "default", "Count the files");
    scene.ask_approval(1, 1, "ls");
    scene.keys(&format!("{CTRL_T}{DOWN}\r"));
    scene.expect(&["root › \"Count the files\" needs approval", "Steer \"Count the files\":"]);
    assert!(scene.written.contains("Musher: \"Count the files\" needs approval"));
}

#[test]
fn a_replay_rings_no_bell() {
    let mut scene = Scene::new(Start { session: Some(session()), ..start() });
    scene.reply("session.resume", json!({"session_id": session(), "last_seq": 1}));
    scene.ask_approval(0, 1, "ls");
    scene.expect(&["needs approval"]);
    assert!(!scene.written.contains('\x07'));
}
