//! The terminal interface, on a real pseudo-terminal.

use std::fs;

use musher_auth::testing::AuthServer;
use musher_testkit::{Api, Gate, Project, Response, Server, Value, json};
use rustix::process::Signal;

use crate::{
    pty::{Streams, Terminal},
    support::{assert_mentions, finish, latest_session, musher, start},
};

const CTRL_T: &str = "\x14";
const DOWN: &str = "\x1b[B";
pub(crate) const IDLE: &str = "Say what to do";

pub(crate) fn open(project: &Project, arguments: &[&str]) -> Terminal {
    let terminal = Terminal::spawn(musher(project, arguments), Streams::All);
    terminal.wait_for(&[Project::MODEL]);
    terminal
}

fn wait_for_row(terminal: &Terminal, parts: &[&str]) {
    terminal.wait_until(|screen| screen.lines().any(|row| parts.iter().all(|it| row.contains(it))));
}

fn assert_restored(terminal: &Terminal) {
    let raw = terminal.raw();
    assert!(terminal.has_echo() && raw.rfind(musher_tui::LEAVE) > raw.rfind(musher_tui::ENTER));
}

#[test]
fn a_person_steers_a_grandchild_answers_its_approval_and_stops_its_sibling() {
    let (gate, never) = (Gate::new(), Gate::new());
    let (held, stuck) = (gate.clone(), never.clone());
    let task = |goal: &str| json!({"goal": goal, "agent": "worker"});
    let server = Server::start(move |request| match (request.task(), request.turn()) {
        ("Lead", 0) => Response::call("delegate_task", task("Split")),
        ("Split", 0) => {
            Response::call("delegate_task", json!({"tasks": [task("Pen"), task("Nap")]}))
        }
        ("Pen", 0) => Response::text("Which name?").and_hold(&held),
        ("Pen", 1) if request.heard("Call it ode.txt") => {
            Response::call("write", json!({"path": "ode.txt", "content": "O tree\n"}))
        }
        ("Nap", _) => Response::text("Zzz").and_hold(&stuck),
        (goal, _) => Response::text(format!("{goal} is done.")),
    });
    let project = Project::new(&server, Api::Anthropic);
    let mut terminal = open(&project, &["--mode", "ask"]);

    terminal.type_keys("Lead\r");
    terminal.wait_for(&["worker Pen", "worker Nap"]);
    terminal.type_keys(&format!("{CTRL_T}{DOWN}{DOWN}\r"));
    terminal.wait_for(&["root › worker › worker  Pen", "Which name?"]);
    terminal.type_keys("Call it ode.txt\r");
    terminal.wait_for(&["queued  Call it ode.txt"]);
    gate.open();
    terminal.wait_for(&["steer delivered", "needs approval for write", "+ O tree"]);
    assert!(terminal.raw().contains("\x1b]9;Musher: worker needs approval"));
    assert!(!project.exists("ode.txt"));
    terminal.wait_for(&["ctrl+y allow"]);
    terminal.type_keys("\x19");
    terminal.wait_for(&["Pen is done.", "Continue worker"]);
    assert_eq!(project.read("ode.txt"), "O tree\n");

    terminal.type_keys(&format!("{CTRL_T}{DOWN}xx"));
    never.wait_until_hung_up(1);
    wait_for_row(&terminal, &["worker Nap", "interrupted"]);
    wait_for_row(&terminal, &["root Lead", "completed"]);
    terminal.type_keys("g\r");
    terminal.wait_for(&["Lead is done.", IDLE]);
    terminal.type_keys("\x04");
    assert_mentions(&terminal.expect_code(0), &["musher --resume", &latest_session(&project)]);
    assert_restored(&terminal);
}

#[test]
fn escape_ends_only_the_roots_turn_and_typing_goes_on_from_there() {
    let gate = Gate::new();
    let held = gate.clone();
    let server = Server::start(move |request| match (request.task(), request.turn()) {
        ("Lead", 0) => Response::call("delegate_task", json!({"goal": "Dig"})),
        ("Lead", turn) => Response::text(format!("Answer {turn}.")),
        _ => Response::text("Dug.").hold_headers(&held),
    });
    let project = Project::new(&server, Api::OpenaiChat);
    let terminal = open(&project, &[]);
    terminal.type_keys("Lead\r");
    gate.wait_until_reached(1);
    terminal.wait_for(&["esc interrupt"]);
    terminal.type_keys("\x1b");
    terminal.wait_for(&["Interrupted"]);
    terminal.type_keys("How is it going?\r");
    terminal.wait_for(&["Answer 1."]);
    gate.open();
    terminal.wait_for(&["Dug.", "Answer 2.", IDLE]);
}

#[test]
fn a_signal_restores_the_terminal_and_the_work_goes_on_when_the_session_is_opened_again() {
    let gate = Gate::new();
    let replies = [Response::text("Lost").hold_headers(&gate), Response::text("Found again.")];
    let server = Server::replying(replies);
    let project = Project::new(&server, Api::OpenaiChat);
    let mut terminal = open(&project, &[]);
    terminal.type_keys("Seek\r");
    gate.wait_until_reached(1);
    terminal.wait_for(&["thinking"]);
    terminal.signal(Signal::TERM);
    assert_mentions(&terminal.expect_code(143), &["The work is suspended."]);
    assert_restored(&terminal);
    open(&project, &["-c"]).wait_for(&["Seek", "Found again.", IDLE]);
}

#[test]
fn attach_shows_and_steers_the_run_of_another_process() {
    let gate = Gate::new();
    let server = Server::replying([Response::text("One.").and_hold(&gate), Response::text("Two.")]);
    let project = Project::new(&server, Api::OpenaiChat);
    let run = start(&project, &["run", "Count"]);
    gate.wait_until_reached(1);
    let mut terminal = open(&project, &["attach", &latest_session(&project)]);
    terminal.wait_for(&["Count", "attached", "Steer root"]);
    terminal.type_keys("Go on\r");
    terminal.wait_for(&["queued  Go on"]);
    gate.open();
    assert_eq!(run.finish().expect_code(0).stdout, "Two.\n");
    terminal.wait_for(&["musher --resume"]);
    terminal.type_keys("\x03\x03");
    terminal.expect_code(0);
}

#[test]
fn a_pasted_megabyte_and_a_mentioned_file_reach_the_model_but_no_file_from_outside() {
    let server = Server::replying([Response::text("Read it all.")]);
    let project = Project::new(&server, Api::OpenaiChat);
    project.write("notes/milk.txt", "two pints").write(project.root().join("far.txt"), "far away");
    let terminal = open(&project, &[]);
    let paste = "a line of logs\n".repeat(70_000);
    terminal
        .type_keys(&format!("\x1b[200~{}\x1b[201~ @../far.txt @mil", paste.replace('\n', "\r")));
    terminal.wait_for(&["[paste 1: 70000 lines, 1050 kB]", "▸ notes/milk.txt"]);
    terminal.resize(12, 40);
    terminal.type_keys("\t\r");
    terminal.wait_for(&["Read it all."]);
    let heard = server.requests()[0].user_texts().concat();
    assert!(heard.contains(&paste) && heard.contains("two pints") && !heard.contains("far away"));
}

#[test]
fn the_editor_gets_the_draft_and_the_next_start_has_it_in_its_history() {
    let server = Server::replying([Response::text("Noted.")]);
    let project = Project::new(&server, Api::OpenaiChat);
    let mut command = musher(&project, &[]);
    command.env("EDITOR", "echo More:; read -r more; echo \" $more\" >>").env("NO_COLOR", "1");
    let terminal = Terminal::spawn(command, Streams::All);
    terminal.wait_for(&[IDLE]);
    terminal.type_keys("A draft\x07");
    terminal.wait_for(&["More:"]);
    assert_restored(&terminal);
    terminal.type_keys("made longer\n");
    terminal.wait_for(&["› A draft made longer"]);
    terminal.type_keys("\r");
    terminal.wait_for(&["Noted."]);
    assert!(!terminal.raw().contains("38;5"));

    let next = open(&project, &[]);
    next.type_keys("\x1b[A");
    next.wait_for(&["› A draft made longer"]);
}

#[test]
fn a_first_start_leads_from_no_model_to_an_answer() {
    let server = Server::replying([Response::text("Hello.")]);
    let project = Project::unconfigured();
    let settings = project.musher_home().join("config.toml");
    let url = server.base_url();
    let own = format!("# Mine\n[providers.mock]\nbase_url = '{url}'\napi_key_env = 'UNSET'\n");
    project.write(&settings, &own);

    let terminal = Terminal::spawn(musher(&project, &[]), Streams::All);
    terminal.wait_for(&["Choose a provider", "anthropic", "mock"]);
    terminal.type_keys("mock\rsk-typed-key\r");
    terminal.wait_for(&["Choose a model"]);
    terminal.type_keys("scripted\rHi\r");
    terminal.wait_for(&["Hello.", Project::MODEL]);
    assert_eq!(server.requests()[0].header("authorization"), Some("Bearer sk-typed-key"));
    assert_eq!(fs::read_to_string(settings).unwrap(), format!("model = \"mock/scripted\"\n{own}"));
    assert!(!terminal.raw().contains("typed-key"));
}

#[test]
fn a_provider_that_is_signed_in_to_midway_serves_the_same_session() {
    let (server, issuer) =
        (Server::replying(["One.", "Two."].map(Response::text)), AuthServer::start());
    let (project, url) = (Project::new(&server, Api::OpenaiChat), server.base_url());
    let oauth = issuer.device_settings();
    project.configure(&format!(
        "[providers.keyed]\nbase_url = '{url}'\napi_key_env = 'UNSET'\n\
         [providers.browsed]\nbase_url = '{url}'\n\
         oauth = {{ client_id = '{}', token_url = '{}', device_url = '{}' }}",
        oauth.client_id,
        oauth.token_url,
        oauth.device_url.unwrap(),
    ));
    let terminal = open(&project, &[]);
    terminal.type_keys("Count\r");
    terminal.wait_for(&["One.", IDLE]);
    for (provider, keys) in [("browsed", ""), ("keyed", "sk-later\r")] {
        terminal.type_keys("/login\r");
        terminal.wait_for(&["Choose a provider", provider]);
        terminal.type_keys(&format!("{provider}\r{keys}"));
        terminal.wait_for(&["Choose a model"]);
        terminal.type_keys("big\r");
        terminal.wait_for(&["One.", &format!("{provider}/big")]);
    }
    terminal.type_keys("Go on\r");
    terminal.wait_for(&["One.", "Two."]);
    assert_eq!(server.requests()[1].header("authorization"), Some("Bearer sk-later"));
    assert!(terminal.raw().contains(musher_auth::testing::USER_CODE));
}

#[test]
fn a_markdown_command_changes_files_which_diff_shows_and_undo_takes_back() {
    let server = Server::start(|request| match request.turn() {
        0 => Response::call("bash", json!({"command": "echo new > a.txt; echo made > b.txt"})),
        _ => Response::text("Rewritten."),
    });
    let project = Project::new(&server, Api::OpenaiChat);
    project.write("a.txt", "old\n").write(".claude/commands/rewrite.md", "Rewrite $ARGUMENTS now");
    let terminal = open(&project, &["--mode", "yolo"]);
    terminal.type_keys("/rew");
    terminal.wait_for(&["▸ /rewrite"]);
    terminal.type_keys("\ta.txt\r");
    terminal.wait_for(&["Rewrite a.txt now", "Rewritten.", IDLE]);
    terminal.type_keys("/diff\r");
    terminal.wait_for(&["- old", "+ new", "+ made"]);

    project.write("b.txt", "mine\n");
    terminal.type_keys("q/undo\r");
    terminal.wait_for(&["▸ Rewrite a.txt now"]);
    terminal.type_keys("\r");
    terminal.wait_for(&["restore   a.txt", "refused   b.txt"]);
    terminal.type_keys("k");
    terminal.wait_for(&["Took back 1 prompt and 1 file.", "› Rewrite a.txt now"]);
    terminal.wait_until(|screen| !screen.contains("Rewritten."));
    assert_eq!([project.read("a.txt"), project.read("b.txt")], ["old\n", "mine\n"]);
}

#[test]
fn a_missing_file_is_not_attached_and_a_session_without_a_prompt_is_not_kept() {
    let server = Server::replying([Response::text("Unasked.")]);
    let project = Project::new(&server, Api::OpenaiChat);
    let mut terminal = open(&project, &[]);
    terminal.type_keys("/attach nope.txt\r");
    terminal.wait_for(&["nope.txt is not attached: it does not exist."]);
    terminal.type_keys("/pause\r");
    assert!(!terminal.wait_for(&["delegation paused"]).contains("[nope.txt]"));
    terminal.type_keys("/quit\r");
    assert!(!terminal.expect_code(0).contains("--resume"));
    let listed = finish(&project, &["sessions", "list", "--json"]).expect_code(0).json();
    assert_eq!(listed["sessions"], json!([]));
}

#[test]
fn an_export_has_a_continued_child_running_under_its_first_goal() {
    let gate = Gate::new();
    let held = gate.clone();
    let server = Server::start(move |request| match (request.task(), request.turn()) {
        ("Lead", 0) => Response::call("delegate_task", json!({"goal": "Dig"})),
        _ if request.heard("Again") => Response::text("Digging").and_hold(&held),
        (goal, _) => Response::text(format!("{goal} is done.")),
    });
    let project = Project::new(&server, Api::OpenaiChat);
    let terminal = open(&project, &[]);
    terminal.type_keys("Lead\r");
    terminal.wait_for(&["Lead is done.", IDLE]);
    terminal.type_keys(&format!("{CTRL_T}{DOWN}\rAgain\r"));
    terminal.wait_for(&["Digging", "Steer \"Dig\""]);
    let export = finish(&project, &["sessions", "export", "--json"]).expect_code(0).json();
    let child = &export["agents"][1];
    assert_eq!([&child["goal"], &child["status"]], ["Dig", "running"]);
    assert_eq!(export["result"]["status"], "running");
}

#[test]
fn every_front_end_agrees_after_a_fallback_and_a_failed_child() {
    let gate = Gate::new();
    let held = gate.clone();
    let server = Server::start(move |request| match (request.task(), &*request.model) {
        ("Fail", _) | (_, "scripted") => Response::status(500, "{}"),
        _ if request.turn() == 0 => {
            Response::call("delegate_task", json!({"goal": "Fail"})).usage(1000, 250)
        }
        _ => Response::text("Done.").usage(2000, 500).hold_headers(&held),
    });
    let project = Project::new(&server, Api::OpenaiChat);
    project.configure(
        "fallback = ['mock/spare']\nlimits.max_retries = 0\n\
         providers.mock.models.spare = { input_price = 1000, output_price = 1000 }",
    );
    let json = |arguments: &[&str]| finish(&project, arguments).expect_code(0).json();
    let usage = |requests: u64, input: u64, cost: f64| json!({"requests": requests, "input_tokens": input, "output_tokens": input / 4, "cost_usd": cost});
    let check_export = |status: &str, usage: &Value| {
        let export = json(&["sessions", "export", "--json"]);
        let [root, child] = [0, 1].map(|place| &export["agents"][place]);
        assert_eq!([&root["model"], &root["status"]], ["mock/spare", status]);
        assert_eq!([&child["model"], &child["status"]], ["mock/spare", "failed"]);
        assert_eq!([&root["usage"]["requests"], &child["usage"]["requests"]], [3, 2]);
        assert_eq!(
            (&root["usage"]["cost_usd"], &export["result"]["usage"]),
            (&usage["cost_usd"], usage)
        );
    };

    let run = start(&project, &["run", "--json", "Lead"]);
    gate.wait_until_reached(1);
    let live = &json(&["ps", "--json"])["sessions"][0];
    assert_eq!([&live["model"], &live["status"]], ["mock/spare", "running"]);
    assert_eq!(live["usage"], usage(5, 1000, 1.25));
    assert_mentions(&finish(&project, &["ps"]).stdout, &["mock/spare", "5 requests", "$1.25"]);
    check_export("running", &live["usage"]);

    gate.open();
    let run = run.finish().expect_code(0);
    let (report, child) = (run.json(), &run.json()["agents"][0]);
    assert_eq!([&report["model"], &report["status"]], ["mock/spare", "completed"]);
    assert_eq!([&child["model"], &child["status"]], ["mock/spare", "failed"]);
    assert_eq!((&report["usage"], &child["api_calls"]), (&usage(5, 3000, 3.75), &json!(2)));
    assert_mentions(&run.stderr, &["completed after", "5 requests · 3.8k tokens · $3.75"]);
    check_export("completed", &report["usage"]);

    let resumed = musher(&project, &["--resume", &latest_session(&project)]);
    let terminal = Terminal::spawn(resumed, Streams::All);
    terminal.wait_for(&["Done.", "mock/spare", "$3.75"]);
    terminal.type_keys("/cost\r");
    wait_for_row(&terminal, &["This session", " 5 ", "$3.75"]);
    wait_for_row(&terminal, &["mock/spare", " 3 ", "$3.75"]);
    terminal.type_keys(&format!("q{CTRL_T}"));
    wait_for_row(&terminal, &["root Lead", "completed", "$3.75"]);
    wait_for_row(&terminal, &["default Fail", "failed"]);
}

#[test]
fn escape_on_a_lone_root_is_noted_once() {
    let gate = Gate::new();
    let server = Server::replying([Response::text("Half").and_hold(&gate)]);
    let project = Project::new(&server, Api::OpenaiChat);
    let terminal = open(&project, &[]);
    terminal.type_keys("Go\r");
    terminal.wait_for(&["Half"]);
    terminal.type_keys("\x1b");
    let screen = terminal.wait_for(&["Interrupted", IDLE]);
    assert!(!screen.contains("stopped by the user"), "{screen}");
}

#[test]
fn the_demo_opens_the_interface_and_hears_a_steer() {
    let project = Project::unconfigured();
    let mut terminal = Terminal::spawn(musher(&project, &["demo"]), Streams::All);
    terminal.wait_for(&["This is a demo", "Steer root"]);
    terminal.type_keys("Hurry\x13");
    terminal.wait_for(&["steer delivered", "I heard \"Hurry\""]);
    terminal.type_keys("\x03\x03");
    terminal.expect_code(0);
    assert_eq!(fs::read_dir(project.root().join("tmp")).unwrap().count(), 0);
}

#[test]
fn without_a_terminal_attach_points_to_what_needs_none() {
    let attach = finish(&Project::unconfigured(), &["attach", "abc"]).expect_code(2);
    assert_mentions(&attach.stderr, &["needs a terminal", "musher steer"]);
}

#[test]
fn unmerged_work_shows_in_the_transcript_and_on_leaving_and_the_root_hears_of_its_merge() {
    let server = Server::start(|request| match (request.task(), request.turn()) {
        ("Lead", 0) => {
            Response::call("delegate_task", json!({"goal": "Pen", "isolation": "worktree"}))
        }
        ("Pen", 0) => Response::call("write", json!({"path": "ode.txt", "content": "O tree\n"})),
        _ if request.heard("The user merged") => Response::text("I know of the merge."),
        _ => Response::text("Finished."),
    });
    let project = Project::new(&server, Api::Anthropic);
    project.write("old.txt", "old").git_init();
    let mut terminal = open(&project, &[]);
    terminal.type_keys("Lead\r");
    terminal.wait_for(&["is not merged", IDLE]);
    terminal.type_keys("/quit\r");
    assert_mentions(&terminal.expect_code(0), &["warning: the work of sa-", "is not merged"]);

    let mut terminal = open(&project, &["-c"]);
    terminal.wait_for(&["is not merged"]);
    terminal.type_keys(&format!("{CTRL_T}{DOWN}d"));
    terminal.wait_for(&["O tree", "m merge"]);
    terminal.type_keys("m");
    terminal.wait_for(&["Merged the work"]);
    terminal.type_keys(CTRL_T);
    terminal.wait_for(&["The user merged"]);
    terminal.type_keys("Next\r");
    terminal.wait_for(&["I know of the merge.", IDLE]);
    terminal.type_keys("/quit\r");
    assert!(!terminal.expect_code(0).contains("warning: the work"));
    assert_eq!(project.read("ode.txt"), "O tree\n");
}

#[test]
fn a_deleted_sessions_prompts_leave_the_history() {
    let server = Server::start(|_| Response::text("Noted."));
    let project = Project::new(&server, Api::Anthropic);
    for prompt in ["An ordinary prompt", "A private prompt"] {
        let mut terminal = open(&project, &[]);
        terminal.type_keys(&format!("{prompt}\r"));
        terminal.wait_for(&["Noted.", IDLE]);
        terminal.signal(Signal::TERM);
        terminal.expect_code(143);
    }
    finish(&project, &["sessions", "delete", &latest_session(&project)]).expect_code(0);

    let terminal = open(&project, &[]);
    terminal.type_keys("\x1b[A");
    terminal.wait_for(&["An ordinary prompt"]);
}

#[test]
fn a_secret_in_a_prompt_stays_out_of_the_history() {
    let server = Server::start(|_| Response::text("Noted."));
    let project = Project::new(&server, Api::Anthropic);
    project.write(".env", "API_KEY=made-up-dotenv");
    let terminal = open(&project, &[]);
    terminal.type_keys("Try made-up-dotenv\r");
    terminal.wait_for(&["Noted."]);

    let next = open(&project, &[]);
    next.type_keys("\x1b[A");
    next.wait_for(&["Try [secret:API_KEY]"]);
}
