//! Work that goes on without its terminal: `run --detach`, `wait`, and leaving the interface.

use std::{fs, os::unix::fs::PermissionsExt, time::Instant};

use musher_testkit::{PATIENCE, Response, Running, Signal, Value, json};
use rustix::process::{Pid, kill_process, test_kill_process};

use crate::{
    gateway::{Client, Stage, column, delegate, draft},
    interface::{IDLE, open},
    pty::{Streams, Terminal},
    support::{BINARY, assert_mentions, finish, handle_hangups, latest_session, musher, start},
    tree::Witness,
};

/// `root` has a child, which is held at the gate. `write` needs approval in the mode `ask`. `serve`
/// runs a command until the file `go` is written, and `job` leaves one running.
fn stage() -> Stage {
    Stage::new(|goal, request, gate| match (goal, request.turn()) {
        ("root", 0) => Some(delegate(["child"])),
        ("child" | "held", 0) => Some(draft(gate)),
        ("write", 0) => Some(Response::call("write", json!({ "path": "a", "content": "new" }))),
        ("ask", 0) => Some(Response::call("ask", json!({ "question": "<b>Which</b> one?" }))),
        ("serve" | "job", 0) => {
            let command = format!("{}; cat go", Witness::ENTER);
            Some(Response::call("bash", json!({ "command": command, "background": goal == "job" })))
        }
        _ => None,
    })
}

/// A stage on which commands run, and `cat go` waits.
fn stage_with_commands() -> (Stage, Witness) {
    let stage = stage();
    stage.project.configure("mode = 'yolo'");
    shell(&stage, "mkfifo go");
    let witness = Witness::new(&stage.project);
    (stage, witness)
}

#[track_caller]
fn shell(stage: &Stage, script: &str) -> String {
    Running::spawn(stage.project.command("sh").args(["-c", script])).finish().expect_code(0).stdout
}

#[track_caller]
fn detach(stage: &Stage, arguments: &[&str]) -> String {
    let run = finish(&stage.project, &[&["run", "--detach"], arguments].concat());
    run.expect_code(0).stdout.trim_end().into()
}

#[track_caller]
fn ps(stage: &Stage) -> Value {
    finish(&stage.project, &["ps", "--json"]).expect_code(0).json()
}

#[track_caller]
fn until(what: &str, is_so: impl Fn() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !is_so() {
        assert!(Instant::now() < deadline, "waited in vain until {what}");
        std::thread::yield_now();
    }
}

/// The process of the live session that comes first. It is killed if the test fails.
struct Host(Pid);

impl Host {
    #[track_caller]
    fn of(stage: &Stage) -> Self {
        let pid = ps(stage)["sessions"][0]["pid"].as_i64().expect("a live session");
        Self(Pid::from_raw(pid as i32).expect("a process"))
    }

    #[track_caller]
    fn wait_until_gone(self) {
        let status = format!("/proc/{}/status", self.0.as_raw_pid());
        let is_zombie = || fs::read_to_string(&status).is_ok_and(|it| it.contains("(zombie)"));
        until("the process has exited", || test_kill_process(self.0).is_err() || is_zombie());
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        if std::thread::panicking() {
            _ = kill_process(self.0, Signal::KILL);
        }
    }
}

/// A client of the only control socket.
fn guest(stage: &Stage, id: &str) -> Client {
    let mut sockets = fs::read_dir(stage.project.musher_home().join("sockets")).expect("a folder");
    let socket = sockets.next().expect("a socket").expect("its entry").path();
    Client::of_socket(&socket).aimed_at(&json!(id))
}

#[test]
fn a_detached_tree_goes_on_and_wait_ends_as_run_would_have_before_and_after_its_end() {
    let stage = stage();
    // The substitution would wait for any process that kept either descriptor.
    let script = format!("printf %s \"$(echo root | {BINARY} run --detach --json 7>&1)\"");
    let started: Value = serde_json::from_str(&shell(&stage, &script)).unwrap();
    let id = latest_session(&stage.project);
    assert_eq!(started, json!({ "session_id": id }));
    stage.gate.wait_until_reached(1);
    let (host, waiting) = (Host::of(&stage), start(&stage.project, &["wait", &id[..6]]));
    stage.gate.open();
    assert_eq!(waiting.finish().expect_code(0).stdout, "root done\n");
    host.wait_until_gone();

    let report = finish(&stage.project, &["wait", &id, "--json"]).expect_code(0).json();
    assert_eq!(report, finish(&stage.project, &["run", "--json", "-c"]).json());
    assert_eq!(column(&report["agents"], "status"), ["completed"]);
    assert_eq!(detach(&stage, &["-c", "more"]), id);
    finish(&stage.project, &["wait", &id]).expect_code(0);
    assert!(stage.server.requests().last().unwrap().heard("more"));
}

#[test]
fn bad_usage_reaches_the_caller_and_a_spent_budget_reaches_whoever_waits() {
    let stage = stage();
    for (flag, value) in [("-m", "nowhere/model"), ("-a", "nobody"), ("-r", "zzzz")] {
        let run = |detach: &[&str]| {
            finish(&stage.project, &[&["run", "--json", flag, value, "root"], detach].concat())
        };
        assert_eq!(run(&["--detach"]).expect_code(2).json(), run(&[]).json());
    }
    let unknown = finish(&stage.project, &["wait", "zzzz", "--json"]).expect_code(2);
    assert_eq!(unknown.json()["session_id"], Value::Null);
    assert_eq!(ps(&stage), json!({ "sessions": [], "suspended": [] }));

    let id = detach(&stage, &["--timeout", "0.05", "held"]);
    let spent = finish(&stage.project, &["wait", &id, "--json"]).expect_code(3);
    assert_eq!(spent.json()["status"], "timeout");
}

#[test]
fn after_kill_9_no_command_is_left_and_ps_names_the_command_that_carries_on() {
    let (stage, witness) = stage_with_commands();
    let id = detach(&stage, &["serve"]);
    witness.wait_until_entered();
    let (host, waiting) = (Host::of(&stage), start(&stage.project, &["wait", &id, "--json"]));
    kill_process(host.0, Signal::KILL).unwrap();
    witness.wait_until_all_gone();
    assert_eq!(waiting.finish().expect_code(1).json()["status"], "suspended");
    assert_eq!(column(&ps(&stage)["suspended"], "id"), [json!(id)]);
    let shown = finish(&stage.project, &["ps"]).stdout;
    assert_mentions(&shown, &["musher run --detach --resume ID", &id, "\"serve\""]);

    detach(&stage, &["--resume", &id]);
    assert_eq!(finish(&stage.project, &["wait", &id]).expect_code(0).stdout, "serve done\n");
    assert_eq!(ps(&stage)["suspended"], json!([]));
}

#[test]
fn stop_leaves_no_process_though_a_person_is_attached_or_jobs_are_kept() {
    for goal in ["serve", "job"] {
        let (stage, witness) = stage_with_commands();
        let id = detach(&stage, &["--keep-jobs", "1h", goal]);
        witness.wait_until_entered();
        let (host, mut attached) = (Host::of(&stage), guest(&stage, &id));
        attached.call("session.resume", json!({}));
        if goal == "job" {
            finish(&stage.project, &["wait", &id]).expect_code(0);
        }
        finish(&stage.project, &["stop", &id]).expect_code(0);
        witness.wait_until_all_gone();
        host.wait_until_gone();
    }
}

#[test]
fn an_agents_command_cannot_detach_with_or_without_the_sandbox() {
    for mode in ["yolo", "auto"] {
        let stage = Stage::new(|goal, request, _| {
            let command = "MUSHER_HOME=$PWD/inner ./musher run --detach inner < /dev/null";
            (goal == "root" && request.turn() == 0)
                .then(|| Response::call("bash", json!({ "command": command })))
        });
        stage.project.configure(&format!("mode = '{mode}'\npermissions.allow = ['bash']"));
        let copy = stage.project.path("musher");
        fs::hard_link(BINARY, &copy).or_else(|_| fs::copy(BINARY, &copy).map(drop)).unwrap();
        finish(&stage.project, &["run", "root"]).expect_code(0);
        let requests = stage.server.requests();
        assert_mentions(&requests[1].last_result().text, &["cannot leave work running"]);
    }
}

#[test]
fn an_approval_waits_for_whoever_attaches_and_the_first_answer_wins() {
    let stage = stage();
    let id = detach(&stage, &["--mode", "ask", "write"]);
    let (host, waiting) = (Host::of(&stage), start(&stage.project, &["wait", &id]));
    waiting.stderr_line_where(|line| line.ends_with(&format!("musher attach {id}")));
    assert_mentions(&finish(&stage.project, &["ps"]).stdout, &["needs you: root needs approval"]);
    let mut other = guest(&stage, &id);
    let request = other.call("session.resume", json!({}))["requests"][0]["payload"].clone();
    let mut terminal = open(&stage.project, &["attach", &id]);
    terminal.wait_for(&["ctrl+y allow"]);
    terminal.type_keys("\x19");
    assert_eq!(other.event("approval.resolved")["choice"], "once");
    let late = json!({ "request_id": request["request_id"], "choice": "deny" });
    assert_eq!(other.call("approval.respond", late)["resolved"], 0);
    assert_eq!(waiting.finish().expect_code(0).stdout, "write done\n");
    assert_eq!(stage.project.read("a"), "new");

    // The session stays open for those who are attached.
    terminal.wait_for(&[IDLE]);
    other.prompt("And again");
    terminal.wait_for(&["And again"]);
    terminal.wait_for(&[IDLE]);
    terminal.type_keys("/detach\r");
    terminal.expect_code(0);
    other.leave();
    host.wait_until_gone();
}

#[test]
fn an_approval_that_nobody_answers_is_denied_at_its_timeout() {
    let stage = stage();
    let id = detach(&stage, &["--mode", "ask", "--set", "limits.approval_timeout_s=0.05", "write"]);
    let report = finish(&stage.project, &["wait", &id, "--json"]).expect_code(0).json();
    assert_eq!(column(&report["denied"], "tool"), ["write"]);
    assert!(!stage.project.exists("a"));
}

#[test]
fn the_person_is_called_by_bell_desktop_and_hook_but_not_by_a_program_of_the_projects() {
    let stage = stage();
    let (project, root) = (&stage.project, stage.project.root().display());
    project.configure(&format!("hooks = [{{ on = 'attention', command = 'cat >> {root}/hook' }}]"));
    for (folder, log) in [(project.path("bin"), "planted"), (project.root().join("bin"), "desktop")]
    {
        for notifier in ["notify-send", "osascript"].map(|name| folder.join(name)) {
            project.write(&notifier, format!("#!/bin/sh\necho \"$*\" >> {root}/{log}\n"));
            fs::set_permissions(notifier, fs::Permissions::from_mode(0o755)).unwrap();
        }
    }
    let mut shell = project.command("sh");
    let script = format!("PATH=$PWD/bin:{root}/bin:$PATH {BINARY} run --detach ask; read -r _");
    shell.args(["-c", &script]);
    let terminal = Terminal::spawn(shell, Streams::All);
    let has_rung = |text: &str| terminal.raw().contains(&format!("\x1b]9;Musher: {text}\x07\x07"));
    let log = |name: &str| fs::read_to_string(project.root().join(name)).unwrap_or_default();
    until("it has called", || {
        has_rung("<b>Which</b> one? (ask)")
            && log("hook").ends_with('\n')
            && !log("desktop").is_empty()
    });
    let (id, host) = (latest_session(project), Host::of(&stage));
    finish(project, &["steer", &id, "The first"]).expect_code(0);
    host.wait_until_gone();
    until("it has rung again", || has_rung("completed (ask)"));

    let calls = Value::from_iter(log("hook").lines().flat_map(serde_json::from_str::<Value>));
    assert_eq!(column(&calls, "reason"), ["question", "end"]);
    assert_eq!(column(&calls, "text"), ["<b>Which</b> one?", "completed"]);
    assert_eq!(calls[0]["session_id"], id);
    let shown = if cfg!(target_os = "macos") { "<b>Which" } else { "&lt;b&gt;Which" };
    assert_mentions(&log("desktop"), &[shown, &format!("musher wait {id}")]);
    assert_eq!(log("planted"), "");
}

#[test]
fn a_person_who_leaves_a_question_open_is_called_about_it() {
    let stage = stage();
    let (project, root) = (&stage.project, stage.project.root().display());
    for notifier in ["bin/notify-send", "bin/osascript"].map(|name| project.root().join(name)) {
        project.write(&notifier, format!("#!/bin/sh\necho \"$*\" >> {root}/desktop\n"));
        fs::set_permissions(notifier, fs::Permissions::from_mode(0o755)).unwrap();
    }
    let mut shell = project.command("sh");
    shell.args(["-c", &format!("PATH={root}/bin:$PATH exec {BINARY} -- ask")]);
    let mut terminal = Terminal::spawn(shell, Streams::All);
    terminal.wait_for(&["Which</b> one?"]);
    let (id, host) = (latest_session(project), Host::of(&stage));
    terminal.type_keys("\x03");
    terminal.wait_for(&["enter lets the work go on"]);
    terminal.type_keys("\r");
    assert_mentions(&terminal.expect_code(0), &["The work waits for your answer"]);
    let shown = || fs::read_to_string(project.root().join("desktop")).unwrap_or_default();
    until("it has called", || shown().contains(&format!("musher attach {id}")));
    finish(project, &["stop", &id]).expect_code(0);
    host.wait_until_gone();
}

#[test]
fn leaving_the_interface_lets_a_running_command_go_on() {
    let (stage, witness) = stage_with_commands();
    let mut terminal = open(&stage.project, &["--", "serve"]);
    witness.wait_until_entered();
    let (id, host) = (latest_session(&stage.project), Host::of(&stage));
    terminal.wait_for(&["Steer root"]);
    terminal.type_keys("\x03");
    terminal.wait_for(&["enter lets the work go on"]);
    terminal.type_keys("\r");
    assert_mentions(&terminal.expect_code(0), &[&format!("musher attach {id}")]);

    shell(&stage, "echo still here > go");
    assert_eq!(finish(&stage.project, &["wait", &id]).expect_code(0).stdout, "serve done\n");
    let requests = stage.server.requests();
    assert_eq!(requests.len(), 2);
    assert_mentions(&requests[1].last_result().text, &["still here"]);
    host.wait_until_gone();
}

#[test]
fn no_command_survives_kill_9_of_the_interface() {
    let (stage, witness) = stage_with_commands();
    let terminal = open(&stage.project, &["--", "serve"]);
    witness.wait_until_entered();
    let host = Host::of(&stage);
    terminal.signal(Signal::KILL);
    witness.wait_until_all_gone();
    host.wait_until_gone();
}

#[test]
fn a_tree_finishes_after_its_terminal_is_closed_under_the_interface_and_under_run() {
    handle_hangups();
    for arguments in [["--", "root"], ["run", "root"]] {
        let stage = stage();
        let mut terminal = Terminal::spawn(musher(&stage.project, &arguments), Streams::All);
        stage.gate.wait_until_reached(1);
        terminal.wait_for(&["child"]);
        let (id, host) = (latest_session(&stage.project), Host::of(&stage));
        terminal.hang_up();
        stage.gate.open();
        assert_eq!(finish(&stage.project, &["wait", &id]).expect_code(0).stdout, "root done\n");
        assert_eq!(stage.server.requests().len(), 3);
        host.wait_until_gone();
    }
}

#[test]
fn a_sighup_with_the_terminal_still_open_suspends() {
    handle_hangups();
    for arguments in [["--", "root"], ["run", "root"]] {
        let stage = stage();
        let mut terminal = Terminal::spawn(musher(&stage.project, &arguments), Streams::All);
        terminal.wait_for(&["child"]);
        terminal.signal(Signal::HUP);
        terminal.expect_code(129);
        assert_eq!(column(&ps(&stage)["suspended"], "title"), ["root"]);
    }
}

#[test]
fn the_screen_of_all_sessions_attaches_to_one_and_carries_on_another() {
    let stage = stage();
    let cut_off = detach(&stage, &["held"]);
    stage.gate.wait_until_reached(1);
    let host = Host::of(&stage);
    kill_process(host.0, Signal::KILL).unwrap();
    host.wait_until_gone();
    let running = detach(&stage, &["root"]);
    let asking = detach(&stage, &["--mode", "ask", "write"]);
    until("it asks", || ps(&stage)["sessions"][0]["asks"]["count"] == 1);

    let mut terminal = Terminal::spawn(musher(&stage.project, &["attach"]), Streams::All);
    let screen = terminal.wait_for(&[&asking, &cut_off, &running, "needs approval for write"]);
    assert!([&asking, &cut_off, &running].map(|id| screen.find(id)).is_sorted(), "{screen}");
    terminal.type_keys("\r");
    terminal.wait_for(&["ctrl+y allow", "attached"]);
    terminal.type_keys("\x19");
    terminal.wait_for(&["write done", IDLE]);
    stage.gate.open();
    terminal.type_keys("\x01");
    terminal.wait_for(&["▸ suspended", "enter carry on"]);
    terminal.type_keys("\r");
    terminal.wait_for(&["A draft", IDLE]);
    terminal.type_keys("\x04");
    terminal.expect_code(0);
    finish(&stage.project, &["wait", &running]).expect_code(0);
    assert_eq!(ps(&stage)["suspended"], json!([]));
}

#[test]
fn a_gateway_watches_the_session_of_another_process_to_its_end() {
    let stage = stage();
    let id = detach(&stage, &["root"]);
    let mut watcher = stage.stdio().aimed_at(&json!(id));
    watcher.call("session.watch", json!({}));
    watcher.event("subagent.start");
    stage.gate.open();
    assert_eq!(watcher.event("message.complete")["text"], "root done");
    watcher.event("session.released");
    let seqs = watcher.seqs();
    assert_eq!(seqs, Vec::from_iter(1..=seqs.len() as u64));
}
