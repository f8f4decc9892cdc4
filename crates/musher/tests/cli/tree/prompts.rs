//! What every request begins with: its size, the surroundings, and that it stays the same.

use super::*;

fn surroundings(request: &Request) -> &str {
    request.system.rsplit_once("<surroundings>").expect("the prompt has them").1
}

#[test]
fn the_first_request_is_under_16_kb_also_in_a_crowded_repository() {
    for api in Api::ALL {
        let scene = Scene::speaking(api, |_| Response::text("done"));
        scene.project.git_init();
        for number in 0..200 {
            scene.project.write(format!("a file with a long name {number}.txt"), "");
        }
        // OpenAI's models are offered the most tools.
        let model = if api == Api::OpenaiResponses { "mock/gpt-5" } else { "mock/scripted" };
        scene.start(&["-m", model, "root"]).finish().expect_code(0);
        let request = scene.last_request("root");
        assert_mentions(surroundings(&request), &["?? a file with", "and more"]);
        assert!(request.body.len() < 16_000, "{api:?}: {} bytes", request.body.len());
    }
}

#[test]
fn each_agent_is_told_the_surroundings_that_hold_for_it() {
    let scene = Scene::new(|request| match step(request) {
        ("root", 0) => delegate(json!({ "tasks": [
            { "goal": "reader", "agent": "explore" }, { "goal": "apart", "isolation": "worktree" },
        ] })),
        _ => Response::text("done"),
    });
    scene.project.write("src/lib.rs", "old").git_init().write("src/lib.rs", "newer");
    scene.run(0);
    let [root, reader, apart] = ["root", "reader", "apart"].map(|goal| scene.last_request(goal));
    let shared = ["Today is", r#"branch is "main""#, r#"["src/"]"#, r#"["M src/lib.rs"]"#];
    assert_mentions(surroundings(&root), &shared);
    assert_mentions(surroundings(&root), &["Nobody can answer", "You may edit"]);
    assert_mentions(surroundings(&reader), &shared);
    assert_mentions(surroundings(&reader), &["approval is denied", "You are read-only"]);
    assert!(!surroundings(&apart).contains("main") && !surroundings(&apart).contains("lib.rs"));
}

#[test]
fn the_prefix_is_the_same_between_turns_and_siblings_while_files_change() {
    for api in Api::ALL {
        let scene = Scene::speaking(api, |request| match step(request) {
            ("root", 0) => delegate_all(&["a", "b"]),
            ("root", 1) => delegate_all(&["c"]),
            (goal, 0) => Response::call("write", json!({ "path": goal, "content": "" })),
            _ => Response::text("done"),
        });
        scene.project.git_init();
        scene.run(0);
        let requests = scene.server.requests();
        let (roots, children): (Vec<_>, Vec<_>) = requests.iter().partition(|it| who(it) == "root");
        assert_eq!((roots.len(), children.len()), (3, 6));
        for pair in roots.windows(2).chain(children.windows(2)) {
            assert_eq!((&pair[1].system, &pair[1].tools), (&pair[0].system, &pair[0].tools));
        }
        assert!(roots.windows(2).all(|pair| pair[1].messages.starts_with(&pair[0].messages)));
    }
}

#[test]
fn another_session_shares_all_before_the_surroundings_and_a_resumed_one_hears_what_changed() {
    let scene = Scene::speaking(Api::Anthropic, |_| Response::text("done"));
    scene.project.git_init();
    let run = |arguments: &[&str]| {
        scene.start(arguments).finish().expect_code(0);
        scene.server.requests().pop().expect("it made a request")
    };
    let first = run(&["root"]);
    scene.project.write("new.txt", "");
    assert_eq!(run(&["-c", "again"]).user_texts(), ["root", "again"]);

    scene.project.git(&["checkout", "--quiet", "-b", "topic"]);
    let resumed = run(&["-c", "--mode", "read-only", "once more"]);
    assert_eq!(resumed.system, first.system);
    assert!(resumed.heard(r#"branch is "topic""#) && resumed.heard("You are read-only"));

    let [before, after] = [first, run(&["root"])].map(|request| request.json()["system"].clone());
    assert!(before[0] == after[0] && before[0]["cache_control"].is_object());
    assert_ne!(before[1], after[1]);
}
