//! What people bring from other agent programs: a bare prompt, `!`, `@`, and planning first.

use musher_testkit::{Api, Gate, Project, Response, Server, json};

use crate::{
    interface::{IDLE, open},
    pty::{Streams, Terminal},
    support::{assert_mentions, finish, musher},
};

fn noting() -> (Server, Project) {
    let server = Server::start(|_| Response::text("Noted."));
    let project = Project::new(&server, Api::OpenaiChat);
    (server, project)
}

fn last_heard(server: &Server) -> String {
    server.requests().last().expect("a request").user_texts().join("\n")
}

#[test]
fn a_mistyped_command_is_never_a_prompt() {
    let (server, project) = noting();
    let cases: [(&[&str], &str); 8] = [
        (&["doctr"], "`musher doctor`"),
        (&["sesions", "list"], "`musher sessions`"),
        (&["runn", "fix it"], "`musher run`"),
        (&["modles", "--json"], "`musher models`"),
        (&["sessions list"], "not a command"),
        (&["fix", "it"], "musher -- fix it"),
        (&["."], "musher -C ."),
        (&["run", "--resume"], "musher sessions list"),
    ];
    for (arguments, advice) in cases {
        assert_mentions(&finish(&project, arguments).expect_code(2).stderr, &[advice]);
    }
    assert!(server.requests().is_empty());
}

#[test]
fn print_and_a_prompt_without_a_terminal_are_a_run() {
    let (server, project) = noting();
    let cases: [(&[&str], &str); 6] = [
        (&["-p", "hi"], "hi"),
        (&["fix it", "--print"], "fix it"),
        (&["run the tests", "--mode", "ask"], "run the tests"),
        (&["直して"], "直して"),
        (&["--", "doctor"], "doctor"),
        (&["-c", "-p", "more"], "more"),
    ];
    for (arguments, prompt) in cases {
        assert_eq!(finish(&project, arguments).expect_code(0).stdout, "Noted.\n");
        assert!(last_heard(&server).ends_with(prompt), "{arguments:?}");
    }
    assert!(last_heard(&server).contains("doctor"));
    assert_eq!(finish(&project, &["-p", "--json", "hi"]).json()["status"], "completed");
}

#[test]
fn a_prompt_opens_the_interface_and_a_bare_resume_offers_that_session() {
    let (_server, project) = noting();
    let mut terminal = open(&project, &["fix it"]);
    terminal.wait_for(&["fix it", "Noted.", IDLE]);
    terminal.type_keys("/context\r");
    terminal.wait_for(&["Tool descriptions"]);
    terminal.type_keys("q/exit\r");
    terminal.expect_code(0);

    let terminal = Terminal::spawn(musher(&project, &["--resume"]), Streams::All);
    terminal.wait_for(&["Sessions", "▸ fix it"]);
    terminal.type_keys("\r");
    terminal.wait_for(&["Noted.", IDLE]);
}

#[test]
fn mentions_attach_a_listing_or_lines_or_say_that_they_attach_nothing() {
    let (server, project) = noting();
    let lines = String::from_iter((1..=12).map(|number| format!("line {number}\r\n")));
    project.write("a.py", format!("\u{feff}{lines}")).write("src/inner.rs", "unread");
    let prompt = "See @src/, @a.py#L1-9 and @missing.";
    let check = |shown: &str| {
        assert_mentions(shown, &["Not attached: @missing (no such file)"]);
        let heard = last_heard(&server);
        assert_mentions(&heard, &["inner.rs", "```\nline 1", "line 9"]);
        assert!(!heard.contains("line 10") && !heard.contains("unread"), "{heard}");
    };
    check(&finish(&project, &["-p", prompt]).expect_code(0).stderr);
    let terminal = open(&project, &[prompt]);
    check(&terminal.wait_for(&["Noted.", IDLE]));
    terminal.type_keys("@a.py#L40\r");
    terminal.wait_for(&["within its 12 lines", "› @a.py#L40"]);
}

#[test]
fn the_persons_command_runs_in_any_mode_and_the_model_sees_its_output_masked() {
    let (server, project) = noting();
    project.write(".env", "API_KEY=made-up-dotenv");
    let terminal = open(&project, &["--mode", "read-only"]);
    terminal.type_keys("!cat .env; touch made\r");
    terminal.wait_for(&["│ API_KEY=[secret:API_KEY]"]);
    assert!(project.exists("made") && server.requests().is_empty());

    terminal.type_keys("!echo $((6 * 7)); touch begun; sleep 600\rWhat was that?\r");
    terminal.wait_until(|screen| screen.contains("then 1 more") && project.exists("begun"));
    terminal.type_keys("\x1b");
    terminal.wait_for(&["cut off", "Noted."]);
    let heard = last_heard(&server);
    assert_mentions(&heard, &["cat .env", "[secret:API_KEY]", "42", "What was that?"]);
    assert!(!heard.contains("made-up-dotenv"));
}

#[test]
fn a_queued_prompt_is_replaced_by_its_edit() {
    let gate = Gate::new();
    let server = Server::replying([Response::text("One.").and_hold(&gate), Response::text("Two.")]);
    let project = Project::new(&server, Api::OpenaiChat);
    let terminal = open(&project, &["Count up"]);
    terminal.wait_for(&["One."]);
    terminal.type_keys("Then stop\x11");
    terminal.wait_for(&["queued  Then stop"]);
    terminal.type_keys("\x1b[A");
    terminal.wait_for(&["› Then stop"]);
    terminal.type_keys("\x17go on\r");
    terminal.wait_for(&["queued  Then go on"]);
    gate.open();
    terminal.wait_for(&["Two.", IDLE]);
    assert!(
        last_heard(&server).ends_with("Then go on") && !last_heard(&server).contains("Then stop")
    );
}

#[test]
fn a_plan_is_edited_and_approved_after_a_restart_and_the_work_asks_as_it_did_before() {
    let write = || Response::call("write", json!({"path": "a.txt", "content": "new"}));
    let server = Server::replying([
        write(),
        Response::text("# Plan\n1. Write a.txt"),
        write(),
        Response::text("As you wish."),
    ]);
    let project = Project::new(&server, Api::OpenaiChat);
    let mut terminal = open(&project, &["--mode", "ask", "/plan Write it"]);
    terminal.wait_for(&["ctrl+p opens the plan"]);
    terminal.type_keys("/exit\r");
    terminal.expect_code(0);

    let terminal = open(&project, &["-c"]);
    terminal.wait_for(&["ctrl+p opens the plan"]);
    terminal.type_keys("\x10e\x1b[1;5F in capitals\x03");
    terminal.wait_for(&["Plan, edited", "ctrl+y approve"]);
    terminal.type_keys("\x19");
    terminal.wait_for(&["needs approval for write", "ctrl+n deny"]);
    terminal.type_keys("Not in lower case\x0e");
    terminal.wait_for(&["As you wish.", IDLE]);
    assert_mentions(&last_heard(&server), &["1. Write a.txt in capitals", ": Not in lower case"]);
    assert!(!project.exists("a.txt"));
}
