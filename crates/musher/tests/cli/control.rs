//! `musher ps`, `steer` and `stop`.

use std::{
    fs,
    io::Write,
    os::unix::{fs::PermissionsExt, net::UnixListener},
};

use musher_testkit::{Finished, Response, Running, Signal, Value, json};

use crate::{
    gateway::{Stage, column, delegate, draft, fields},
    support::{self, BINARY, assert_mentions, finish},
};

/// Starts `musher run`, and waits until `held` replies in all are at the gate.
fn run(stage: &Stage, held: usize) -> Running {
    let run = support::start(&stage.project, &["run", "--json", "root"]);
    stage.gate.wait_until_reached(held);
    run
}

#[track_caller]
fn sessions(stage: &Stage) -> Value {
    finish(&stage.project, &["ps", "--json"]).expect_code(0).json()["sessions"].clone()
}

/// The id of the only live session, and those of its sub-agents, oldest first.
#[track_caller]
fn ids<const N: usize>(stage: &Stage) -> [String; N] {
    let session = &sessions(stage)[0];
    let ids = [vec![session["session_id"].clone()], column(&session["subagents"], "subagent_id")];
    serde_json::from_value::<Vec<_>>(json!(ids.concat())).expect("ids").try_into().expect("N ids")
}

fn socket_count(stage: &Stage) -> usize {
    fs::read_dir(stage.project.musher_home().join("sockets")).expect("the folder").count()
}

#[track_caller]
fn assert_refused(finished: Finished, reason: &str) {
    assert_mentions(&finished.expect_code(1).stderr, &[reason]);
}

#[test]
fn ps_shows_the_sessions_of_every_process_and_none_once_they_have_ended() {
    let stage = Stage::with_child();
    assert_eq!(sessions(&stage), json!([]));
    let (run, gateway) = (run(&stage, 1), stage.stdio().create());
    let listed = sessions(&stage);
    let of = |status| listed.as_array().unwrap().iter().find(|it| it["status"] == status).unwrap();
    assert_eq!(of("idle")["session_id"], gateway.session);
    let running = of("running");
    assert_eq!(
        fields(running),
        "session_id status cwd pid agent model usage waiting_on subagents title asks"
    );
    assert_eq!(running["cwd"], json!(stage.project.workspace()));
    assert_eq!(column(&running["subagents"], "goal"), ["child"]);
    let folder = fs::metadata(stage.project.musher_home().join("sockets")).unwrap();
    assert_eq!(folder.permissions().mode() & 0o777, 0o700);

    stage.gate.open();
    run.finish().expect_code(0);
    gateway.into_process().finish().expect_code(0);
    assert_eq!(socket_count(&stage), 0);
    assert_mentions(&finish(&stage.project, &["ps"]).expect_code(0).stderr, &["No session"]);
}

#[test]
fn ps_draws_a_tree_that_says_what_each_agent_waits_on_and_is_harmless_on_a_terminal() {
    let stage = Stage::new(|goal, _, gate| match goal {
        "root" => Some(delegate(["middle", "aunt\x1b[2J"])),
        "middle" => Some(delegate(["leaf"])),
        _ => Some(draft(gate)),
    });
    let _run = run(&stage, 2);
    let [session, middle, aunt, leaf] = ids(&stage);
    let shown = finish(&stage.project, &["ps"]).expect_code(0).stdout;
    let starts = [
        format!("{session}  running  {}", stage.project.workspace().display()),
        "root  default  mock/scripted  waits for 2 sub-agents".into(),
        format!("├─ {middle}  default  running  \"middle\"  waits for 1 sub-agent"),
        format!("│  └─ {leaf}  default  running  \"leaf\"  waits for the model (at most"),
        format!("└─ {aunt}  default  running  \"aunt\\u{{1b}}[2J\"  waits for the model"),
    ];
    assert_eq!(shown.lines().count(), starts.len(), "{shown}");
    assert!(shown.lines().zip(&starts).all(|(line, start)| line.starts_with(start)), "{shown}");
}

#[test]
fn steer_reaches_a_root_or_a_child_by_the_start_of_its_id() {
    let stage = Stage::with_child();
    let run = run(&stage, 1);
    let [session, child] = ids(&stage);
    let steer = |arguments: &[&str]| finish(&stage.project, &[&["steer"], arguments].concat());
    assert_eq!(steer(&[&child[..9], "one"]).expect_code(0).stdout, format!("queued for {child}\n"));
    let receipt = steer(&[&session[..6], "for the root", "--json"]).expect_code(0).json();
    assert_eq!(fields(&receipt), "status session_id subagent_id steer_id text");
    assert_eq!([&receipt["status"], &receipt["session_id"]], ["queued", &session]);
    stage.server.wait_for(|request| request.task() == "root" && request.heard("for the root"));

    steer(&[&child[3..9].to_uppercase(), "two", "--now"]).expect_code(0);
    run.finish().expect_code(0);
    assert_eq!(stage.server.requests_for("child")[1].user_texts(), ["child", "one", "two"]);
}

#[test]
fn a_steer_or_a_stop_that_cannot_be_carried_out_exits_1_with_the_reason() {
    // Two of 33 ids start with the same character.
    let stage = Stage::new(|goal, request, _| {
        (goal == "root" && request.turn() == 0).then(|| delegate(["child"; 33]))
    });
    let mut gateway = stage.stdio().begin();
    let children = [(); 33].map(|()| gateway.child("child").as_str().unwrap().to_owned());
    gateway.event("tree.idle");
    let is_shared = |start: &&str| children.iter().filter(|id| id.starts_with(start)).count() > 1;
    let shared = children.iter().map(|id| &id[..4]).find(is_shared).unwrap();
    let session = gateway.session.as_str().unwrap();

    for (id, reason) in [
        (&*children[0], "already ended (completed)"),
        (session, "the session is idle"),
        (shared, "give more of the id"),
        ("sa-000000000001", "`musher ps` shows their ids"),
        ("", "no live session or sub-agent"),
    ] {
        assert_refused(finish(&stage.project, &["stop", id]), reason);
        let refused = finish(&stage.project, &["steer", id, "text", "--json"]);
        assert_eq!(refused.json()["status"], "rejected");
        assert_refused(refused, reason);
    }
    assert_refused(finish(&stage.project, &["steer", session, " "]), "the text is blank");
}

#[test]
fn stop_returns_once_the_agent_and_its_descendants_have_ended() {
    let stage = Stage::with_three_levels();
    let run = run(&stage, 2);
    let [session, middle, aunt, _leaf] = ids(&stage);
    let stopped = finish(&stage.project, &["stop", &middle]).expect_code(0);
    assert_eq!(stopped.stdout, format!("{middle} ended: interrupted\n"));
    assert_eq!(ids(&stage), [session.clone(), aunt]);

    finish(&stage.project, &["stop", &session]).expect_code(0);
    assert_eq!(run.finish().expect_code(1).json()["status"], "interrupted");
}

#[test]
fn a_command_that_an_agent_runs_is_refused_even_in_yolo_mode_and_as_an_orphan() {
    let stage = Stage::new(|goal, request, _| {
        let musher = format!("MUSHER_HOME=../musher '{BINARY}'");
        let command = format!(
            "{musher} ps; {musher} stop {goal}; ({musher} steer {goal} intruding 2>&1 &) | cat"
        );
        (request.turn() == 0).then(|| Response::call("bash", json!({ "command": command })))
    });
    stage.project.configure("mode = 'yolo'");
    let mut gateway = stage.stdio().create();
    let session = gateway.session.as_str().unwrap().to_owned();
    gateway.prompt(&session);
    let output = gateway.event("tool.complete")["output"].to_string();
    assert_eq!(output.matches("commands that an agent runs may not").count(), 3, "{output}");
    assert_eq!(gateway.event("tree.idle")["status"], "completed");
    assert_eq!(gateway.count("steer.queued"), 0);
}

#[test]
fn a_crashed_process_is_forgotten_and_a_stopped_one_hides_only_itself() {
    let stage = Stage::with_child();
    let [crashed, stopped, working] = [1, 2, 3].map(|held| run(&stage, held));
    crashed.signal(Signal::KILL);
    crashed.finish();
    stopped.signal(Signal::STOP);
    assert_eq!(socket_count(&stage), 3);

    let listed = finish(&stage.project, &["ps", "--json"]).expect_code(0);
    let sessions = &listed.json()["sessions"];
    assert_eq!(column(sessions, "pid"), [working.id()]);
    assert_mentions(&listed.stderr, &[&format!("process {} does not answer", stopped.id())]);
    assert_eq!(socket_count(&stage), 2);
    finish(&stage.project, &["stop", sessions[0]["session_id"].as_str().unwrap()]).expect_code(0);
}

#[test]
fn a_process_that_speaks_another_protocol_is_named_in_a_warning() {
    let stage = Stage::with_child();
    let folder = stage.project.musher_home().join("sockets");
    fs::create_dir_all(&folder).unwrap();
    let other = UnixListener::bind(folder.join("7-0.sock")).unwrap();
    let ps = support::start(&stage.project, &["ps"]);
    let (mut connection, _) = other.accept().unwrap();
    connection.write_all(b"{\"refused\":\"not understood\"}\n").unwrap();
    assert_mentions(&ps.finish().expect_code(0).stderr, &["process 7", "another version"]);
}

#[test]
fn a_home_whose_path_is_too_long_for_a_socket_address_works() {
    let stage = Stage::with_child();
    let home = stage.project.root().join("long".repeat(40));
    fs::rename(stage.project.musher_home(), &home).unwrap();
    let start = |arguments| {
        Running::spawn(support::musher(&stage.project, arguments).env("MUSHER_HOME", &home))
    };
    let run = start(&["run", "root"]);
    stage.gate.wait_until_reached(1);
    let listed = start(&["ps", "--json"]).finish().json();
    assert_eq!(column(&listed["sessions"], "pid"), [run.id()]);
}

#[test]
fn a_socket_that_cannot_be_made_is_only_a_warning() {
    let stage = Stage::new(|_, _, _| None);
    stage.project.write(stage.project.musher_home().join("sockets"), "in the way");
    let mut gateway = stage.stdio().begin();
    assert_eq!(gateway.event("tree.idle")["status"], "completed");
    let finished = gateway.into_process().finish().expect_code(0);
    assert_mentions(&finished.stderr, &["warning", "musher ps"]);
}
