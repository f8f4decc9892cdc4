//! What `musher run` prints, and how it exits.

use std::{
    io::{self, Read},
    process::Stdio,
};

use musher_testkit::{Api, Gate, Project, Response, Server, Signal, Value, json};

use crate::support::{assert_mentions, finish, latest_session, musher, start};

/// Answers with how many replies came before.
fn counting() -> Server {
    Server::start(|request| Response::text(format!("Reply {}", request.turn())))
}

#[test]
fn standard_output_has_exactly_the_final_answer_and_progress_is_plain_text() {
    for api in Api::ALL {
        let server = Server::replying([
            Response::text("Looking\x1b[2J.").and_call("read", json!({"path": "a\x1b.txt"})),
            Response::text("  It\x1b[1m is\r\n").and_text("gone.\n"),
        ]);
        let run = finish(&Project::new(&server, api), &["run", "Look"]).expect_code(0);
        assert_eq!(run.stdout, "  It\x1b[1m is\r\ngone.\n");
        assert_mentions(&run.stderr, &["[root] Looking\\u{1b}[2J.", "[root] read a", "2 requests"]);
        assert!(!run.stderr.contains('\x1b') && !run.stderr.contains("gone"), "{run}");
    }
}

#[test]
fn json_is_one_object_for_the_whole_tree() {
    for api in Api::ALL {
        let server = Server::replying([
            Response::call("delegate_task", json!({"goal": "Count"})),
            Response::text("Three."),
            Response::text("There are three."),
        ]);
        let project = Project::new(&server, api);
        let report = finish(&project, &["run", "--json", "How many?"]).expect_code(0).json();
        assert_eq!(report["session_id"], latest_session(&project));
        assert_eq!(
            (&report["status"], &report["output"]),
            (&json!("completed"), &json!("There are three."))
        );
        let usage =
            json!({"requests": 3, "input_tokens": 300, "output_tokens": 30, "cost_usd": null});
        assert_eq!(report["usage"], usage);
        assert_eq!(report["agents"][0]["summary"], "Three.");
    }
}

#[test]
fn events_are_one_a_line_with_no_gap_also_across_a_resumption() {
    let server = counting();
    let project = Project::new(&server, Api::OpenaiChat);
    let first = finish(&project, &["run", "--events", "One"]).expect_code(0).json_lines();
    let second = finish(&project, &["run", "--events", "-c", "Two"]).expect_code(0).json_lines();
    for events in [&first, &second] {
        assert_eq!(events.last().unwrap()["type"], "tree.idle");
        assert!(events.iter().any(|event| event["type"] == "message.delta"));
    }
    let seqs: Vec<_> = first.iter().chain(&second).filter_map(|it| it["seq"].as_u64()).collect();
    assert_eq!(seqs, Vec::from_iter(1..=seqs.len() as u64));
}

#[test]
fn a_session_goes_on_by_a_prefix_of_its_id_or_as_the_latest_in_its_folder() {
    for api in Api::ALL {
        let server = counting();
        let project = Project::new(&server, api);
        let answer = |arguments: &[&str]| finish(&project, arguments).expect_code(0).stdout;
        assert_eq!(answer(&["run", "One"]), "Reply 0\n");
        let id = latest_session(&project);
        assert_eq!(answer(&["run", "--resume", &id[..6], "Two"]), "Reply 1\n");

        project.write("other/file", "");
        assert_eq!(answer(&["-C", "other", "run", "Elsewhere"]), "Reply 0\n");
        assert_eq!(answer(&["run", "-c", "Three"]), "Reply 2\n");
        assert_eq!(answer(&["run", "--resume", &id]), "Reply 2\n");
        assert_eq!(server.requests().len(), 4);
    }
}

#[test]
fn the_flags_choose_the_agent_the_model_and_the_settings() {
    let server = counting();
    let project = Project::new(&server, Api::OpenaiChat);
    finish(&project, &["run", "-a", "explore", "-m", "mock/other/one", "Look"]).expect_code(0);
    finish(&project, &["--set", "limits.max_depth=0", "run", "Work", "alone"]).expect_code(0);
    let requests = server.requests();
    assert_eq!((&*requests[0].model, requests[0].offers("edit")), ("other/one", false));
    assert_eq!((requests[1].task(), requests[1].offers("delegate_task")), ("Work alone", false));
}

#[test]
fn max_turns_binds_sub_agents_too_and_a_spent_budget_exits_with_3() {
    let server = Server::start(|request| match request.task() {
        "Lead" => Response::call("delegate_task", json!({"goal": "Search"})),
        _ => Response::call("glob", json!({"pattern": format!("{}*", request.turn())})),
    });
    let project = Project::new(&server, Api::OpenaiChat);
    let run = finish(&project, &["run", "--max-turns", "1", "Lead"]).expect_code(3);
    assert_mentions(&run.stderr, &["error: max_turns (1) is used up", "musher run --resume"]);
    assert_eq!(server.requests().len(), 2);
}

#[test]
fn a_verify_that_keeps_failing_exits_with_1_and_shows_its_output() {
    let server = counting();
    let project = Project::new(&server, Api::OpenaiChat);
    let verified = |command| finish(&project, &["--mode=yolo", "run", "--verify", command, "Fix"]);
    assert_mentions(&verified("true").expect_code(0).stderr, &["verify passed"]);
    let run = verified("echo $((6 * 7)) broken; false").expect_code(1);
    assert_mentions(&run.stderr, &["42 broken", "failed 3 times"]);
}

#[test]
fn an_approval_that_nobody_can_give_shows_in_the_progress() {
    let server = Server::replying([
        Response::call("bash", json!({"command": "touch made"})),
        Response::text("I could not."),
    ]);
    let project = Project::new(&server, Api::OpenaiChat);
    let run = finish(&project, &["--mode", "ask", "run", "Touch"]).expect_code(0);
    assert_mentions(&run.stderr, &["[root] denied bash: touch made:", "Nobody could approve it"]);
    assert!(!project.exists("made"));
}

#[test]
fn a_steer_that_did_not_land_is_named() {
    let gate = Gate::new();
    let server = Server::replying([Response::text("Done.").hold_headers(&gate)]);
    let project = Project::new(&server, Api::OpenaiChat);
    let run = start(&project, &["run", "--max-turns", "1", "Work"]);
    gate.wait_until_reached(1);
    finish(&project, &["steer", &latest_session(&project), "Mind the gap"]).expect_code(0);
    gate.open();
    assert_mentions(&run.finish().expect_code(0).stderr, &["steer did not land: Mind the gap"]);
}

#[test]
fn work_left_in_a_worktree_is_named_by_the_run_and_by_its_deletion() {
    let server = Server::replying([
        Response::call("delegate_task", json!({"goal": "Write", "isolation": "worktree"})),
        Response::call("write", json!({"path": "new.txt", "content": "new"})),
        Response::text("Written."),
        Response::text("Left there."),
    ]);
    let project = Project::new(&server, Api::OpenaiChat);
    project.git_init();
    let run = finish(&project, &["run", "--json", "Lead"]).expect_code(0);
    let report = run.json();
    let branch = report["agents"][0]["worktree"]["branch"].as_str().unwrap();
    assert_mentions(&run.stderr, &["is not merged", branch]);
    let deleted = finish(&project, &["sessions", "delete", &latest_session(&project)]);
    assert_mentions(&deleted.expect_code(0).stderr, &["unmerged work stays", branch]);
}

#[test]
fn deleting_a_killed_session_keeps_its_childs_worktree_only_if_that_holds_work() {
    let write = Response::call("write", json!({"path": "new.txt", "content": "new"}));
    for (call, refs) in [(write, 1), (Response::call("read", json!({"path": "."})), 0)] {
        let gate = Gate::new();
        let server = Server::replying([
            Response::call("delegate_task", json!({"goal": "Work", "isolation": "worktree"})),
            call,
            Response::text("Cut off.").hold_headers(&gate),
        ]);
        let project = Project::new(&server, Api::OpenaiChat);
        project.git_init();
        let run = start(&project, &["run", "Lead"]);
        gate.wait_until_reached(1);
        run.signal(Signal::KILL);
        run.finish();
        let deleted = finish(&project, &["sessions", "delete", &latest_session(&project)]);
        assert_eq!(deleted.expect_code(0).stderr.matches("unmerged work stays").count(), refs);
        let kept = std::fs::read_dir(project.path(".git/refs/musher"));
        assert_eq!(kept.into_iter().flatten().count(), refs);
    }
}

#[test]
fn debug_adds_the_stored_events_to_standard_error_only() {
    let server = counting();
    let run = finish(&Project::new(&server, Api::OpenaiChat), &["run", "--debug", "Hello"]);
    assert_mentions(&run.stderr, &["debug: {\"type\":\"request.start\""]);
    assert_eq!(run.expect_code(0).stdout, "Reply 0\n");
}

#[test]
fn debug_shows_a_failed_request_and_its_reply_but_no_secret() {
    const TOKEN: &str = "correct-horse-battery";
    let server = Server::start(|_| {
        Response::status(400, format!("no such field; you sent {} and {TOKEN}", Project::KEY))
    });
    for api in Api::ALL {
        let project = Project::new(&server, api);
        project.write(".env", format!("DEPLOY_TOKEN={TOKEN}\n"));
        let run = finish(&project, &["run", "--debug", &format!("Deploy with {TOKEN}")]);
        let run = run.expect_code(1);
        assert!(
            !run.stderr.contains(Project::KEY) && !run.stderr.contains(TOKEN),
            "{}",
            run.stderr
        );

        let logged = run.stderr.lines().filter_map(|line| line.strip_prefix("debug: "));
        let mut logged = logged.map(|json| serde_json::from_str::<Value>(json).unwrap());
        let failure = logged.find(|it| it["type"] == "debug.request_failed").unwrap();
        assert_eq!(failure["request"]["body"], server.requests().last().unwrap().json());
        assert_eq!(failure["reply"]["status"], 400);
        assert_mentions(&failure["reply"]["body"].to_string(), &["no such field; you sent [key]"]);
    }
}

#[test]
fn readers_that_have_left_fail_nothing() {
    let server = counting();
    let project = Project::new(&server, Api::OpenaiChat);
    let lines: [&[&str]; 4] =
        [&["run", "Hi"], &["run", "--events", "Hi"], &["sessions", "list"], &["-h"]];
    for arguments in lines {
        let closed = || Stdio::from(io::pipe().unwrap().1);
        let status = musher(&project, arguments).stdout(closed()).stderr(closed()).status();
        assert_eq!(status.unwrap().code(), Some(0), "{arguments:?}");
    }
}

#[test]
fn readers_that_do_not_read_stall_neither_the_tree_nor_the_control_socket() {
    let gate = Gate::new();
    let held = gate.clone();
    let server = Server::start(move |request| match request.turn() {
        turn @ 0..4 => Response::text("chatter\n".repeat(20_000))
            .and_call("glob", json!({"pattern": format!("{turn}*")})),
        _ => Response::text("Done.").hold_headers(&held),
    });
    let project = Project::new(&server, Api::OpenaiChat);
    let (mut reader, writer) = io::pipe().unwrap();
    let mut run = musher(&project, &["run", "--events", "--debug", "Talk"])
        .stdout(writer.try_clone().unwrap())
        .stderr(writer)
        .spawn()
        .unwrap();
    gate.wait_until_reached(1);
    finish(&project, &["stop", &latest_session(&project)]).expect_code(0);

    let mut output = String::new();
    reader.read_to_string(&mut output).unwrap();
    assert!(output.contains("error: stopped by the user"));
    assert_eq!(run.wait().unwrap().code(), Some(1));
}
