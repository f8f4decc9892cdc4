//! Leaving while agents work, and the screen of all sessions.

use musher_view::roster;

use super::*;
use crate::Parting;

fn working() -> Scene {
    let mut scene = Scene::prompted("Fix it");
    scene.app.enable_background();
    scene
}

fn parting(scene: &mut Scene) -> Option<Parting> {
    scene.collect();
    scene.effects.iter().any(|it| matches!(it, Effect::Quit)).then(|| scene.app.parting())
}

fn live(number: u64, title: &str, waited_s: Option<f64>) -> Value {
    let asks =
        waited_s.map(|it| json!({"count": 2, "text": "Which\x1b[2J?", "since": START_S - it}));
    json!({
        "session_id": SessionId::from_random(number), "title": title, "cwd": "/home/ada/invoice",
        "status": if asks.is_some() { "waiting" } else { "running" }, "asks": asks, "pid": 1,
        "agent": "default", "model": "acme/large", "subagents": [],
        "usage": {"requests": 1, "input_tokens": 1, "output_tokens": 1, "cost_usd": 0.5},
    })
}

fn stored(number: u64, title: &str, status: &str) -> Value {
    let id = SessionId::from_random(number);
    json!({"id": id, "title": title, "status": status, "started_at": START_S, "cwd": "/srv"})
}

fn list(scene: &mut Scene, live: Value, stored: Value) {
    let all =
        roster(serde_json::from_value(live).unwrap(), serde_json::from_value(stored).unwrap());
    scene.app.notice(Notice::Sessions(all, Vec::new()));
}

#[test]
fn leaving_offers_to_let_the_work_go_on() {
    for (keys, expected) in [
        ("\x03\r", Some(Parting::GoOn)),
        ("\x03\x03", Some(Parting::Suspend)),
        ("/quit\r", None),
        ("/quit\r\r", Some(Parting::GoOn)),
        ("/quit\r\x03", Some(Parting::Suspend)),
        ("/detach\r", Some(Parting::GoOn)),
        ("\x03no\r", None),
    ] {
        let mut scene = working();
        scene.keys(keys);
        assert_eq!(parting(&mut scene), expected, "{keys:?}");
    }
}

#[test]
fn all_sessions_are_sorted_by_who_needs_the_person() {
    let mut scene = working();
    scene.keys("\x01");
    let live = [live(7, "Busy", None), live(2, "Newer", Some(5.0)), live(3, "Older", Some(600.0))];
    let stored = [
        stored(4, "Done", "completed"),
        stored(5, "Cut", "suspended"),
        stored(7, "Busy", "running"),
    ];
    list(&mut scene, json!(live), json!(stored));
    assert!(["Older", "Newer", "Cut", "Busy", "Done"].map(|it| scene.find(it).1).is_sorted());
    scene.expect(&["2 waiting for you · 1 running", "Which\\u{1b}[2J?, and 1 more", "this window"]);
    assert_eq!(scene.shown().matches("Busy").count(), 1);
    for (rows, columns) in [(1, 1), (5, 12)] {
        scene.resize(rows, columns);
        scene.shown();
    }
}

#[test]
fn the_selection_follows_its_session_and_the_list_is_refreshed_only_while_it_shows() {
    let mut scene = working();
    scene.keys("/ps\r");
    list(&mut scene, json!([live(2, "Seen", None)]), json!([]));
    list(&mut scene, json!([live(2, "Seen", None), live(3, "New", Some(0.0))]), json!([]));
    scene.keys("\r");
    assert_eq!(parting(&mut scene), Some(Parting::Switch(SessionId::from_random(2))));

    scene.keys(ESC);
    list(&mut scene, json!([]), json!([]));
    scene.collect();
    assert_eq!(scene.effects.iter().filter(|it| matches!(it, Effect::ListSessions(_))).count(), 3);
}

#[test]
fn a_selection_that_nobody_made_returns_to_the_top_when_its_session_ends() {
    let mut scene = working();
    scene.keys("/ps\r");
    list(&mut scene, json!([live(2, "First", Some(0.0))]), json!([]));
    list(
        &mut scene,
        json!([live(3, "Waiting", Some(0.0))]),
        json!([stored(2, "First", "completed")]),
    );
    scene.keys("\r");
    assert_eq!(parting(&mut scene), Some(Parting::Switch(SessionId::from_random(3))));
}
