//! `session.watch`: following a session with no right to it.

use musher_protocol::api::{Access, METHODS};

use super::*;

#[test]
fn a_watcher_sees_what_the_owner_sees_and_can_change_nothing() {
    let stage = Stage::with_child();
    let _gateway = stage.listen();
    let mut owner = stage.connect().begin();
    let child = owner.child("child");
    let mut watcher = stage.connect().aimed_at(&owner.session);
    watcher.call("session.watch", json!({}));

    for method in METHODS.iter().filter(|method| method.access == Access::Owner) {
        let refusal = watcher.refused(method.name, json!({ "text": "Mine", "subagent_id": child }));
        assert_mentions(&refusal.to_string(), &["4001"]);
    }
    assert_eq!(watcher.steer(&child, "Mine"), "rejected");
    assert_eq!(watcher.call("subagent.interrupt", json!({ "subagent_id": child }))["found"], false);
    assert_mentions(&watcher.refused("session.resume", json!({})).to_string(), &["4009"]);
    assert_mentions(&owner.refused("session.watch", json!({})).to_string(), &["-32602"]);

    stage.gate.open();
    assert_eq!(watcher.event("tree.idle"), owner.event("tree.idle"));
    assert_eq!(watcher.seqs(), owner.seqs());
    // Nor does it keep the session open.
    owner.leave();
    watcher.event("session.released");
}

#[test]
fn watching_a_suspended_session_replays_it_and_carries_nothing_on() {
    let stage = Stage::with_child();
    let owner = stage.stdio().begin();
    stage.gate.wait_until_reached(1);
    let session = owner.session.clone();
    owner.into_process().finish().expect_code(0);

    let mut watcher = stage.stdio().aimed_at(&session);
    let last_seq = watcher.call("session.watch", json!({ "after_seq": 2 }))["last_seq"].clone();
    watcher.event("session.released");
    assert_eq!(watcher.seqs(), Vec::from_iter(3..=last_seq.as_u64().unwrap()));
    assert_eq!(stage.request_count("child"), 1);
    let unknown = watcher.aimed_at(&json!("zzzzzzzzzzzz")).refused("session.watch", json!({}));
    assert_mentions(&unknown.to_string(), &["4007"]);
}
