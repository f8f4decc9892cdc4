use std::time::Duration;

use super::World;

#[tokio::test]
async fn a_server_that_breaks_is_named_for_it_and_leaves_no_process() {
    for (habit, timeout_s, text, cause) in [
        ("huge", 600.0, "x", "over 32 MiB"),
        ("garbled", 600.0, "x", "broke the protocol"),
        ("push", 600.0, "CRASH", "exited with code 7\nIts last output:\nout of cheese"),
        ("hang-at-start", 0.2, "x", "did not answer `initialize`"),
        ("flood", 0.5, "x", "did not answer `initialize`"),
        ("push", 3.0, "HANG", "did not answer `textDocument/"),
    ] {
        let world = World::new(habit).with_timeout(timeout_s);
        let error = world.edit("", text).await.unwrap_err();
        assert!(error.contains(cause), "{habit}: {error}");
        assert!(!world.has_processes(), "{habit}");
    }
}

#[tokio::test]
async fn a_missing_program_is_an_error() {
    let mut world = World::new("push");
    world.settings.command[0] = "/no/such/server".into();
    let error = world.edit("", "x").await.unwrap_err();
    assert!(error.contains("did not start") && error.contains("/no/such/server"), "{error}");
}

#[tokio::test]
async fn a_hung_server_is_waited_for_once() {
    let world = World::new("push");
    assert!(world.edit("", "x").await.unwrap().is_empty());
    assert!(world.edit_within(Duration::ZERO, "x", "HANG").await.unwrap_err().contains("busy"));
    assert!(world.edit("HANG", "y").await.unwrap_err().contains("busy"));
    assert!(world.has_processes());
    world.servers.close().await;
    assert!(!world.has_processes());
}

#[tokio::test]
async fn a_server_that_died_is_started_again_but_not_for_ever() {
    let world = World::new("push");
    for _ in 0..3 {
        assert_eq!(world.edit("", "BAD a").await.unwrap(), ["1: a at 1"]);
        assert!(world.edit("", "CRASH").await.unwrap_err().starts_with("exited"));
    }
    let error = world.edit("", "BAD a").await.unwrap_err();
    assert!(error.contains("failed 3 times") && error.contains("out of cheese"), "{error}");
}
