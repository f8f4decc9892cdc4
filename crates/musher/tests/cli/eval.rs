//! `musher eval`, and the tasks in `evals/`.

use std::{fs, os::unix::fs::symlink, path::Path};

use musher_testkit::{Api, Gate, Project, Request, Response, Running, Server, Signal, Value, json};

use crate::support::{assert_mentions, finish, musher, start};

const CHECK: &str = "grep -qx \"$(cat \"$(dirname \"$0\")/expected\")\" answer.txt\n";
const SECRET: &str = "forty-two";

fn bash(command: &str) -> Response {
    Response::call("bash", json!({ "command": command }))
}

/// Runs `command`, then answers.
fn once(request: &Request, command: &str) -> Response {
    let reply = if request.turn() == 0 { bash(command) } else { Response::text("Done.") };
    reply.usage(1000, 100)
}

/// A project with these tasks in `tasks/`. Each one's prompt is its name.
fn with_tasks(server: &Server, names: &[&str]) -> Project {
    let project = Project::new(server, Api::OpenaiChat);
    for name in names {
        project.write(format!("tasks/{name}/prompt.md"), name);
        project.write(format!("tasks/{name}/repo/answer.txt"), "unknown\n");
        project.write(format!("tasks/{name}/check.sh"), CHECK);
        project.write(format!("tasks/{name}/expected"), SECRET);
    }
    project
}

fn fields(list: &Value, names: &[&str]) -> Value {
    let pick = |item: &Value| Value::from_iter(names.iter().map(|name| item[name].clone()));
    list.as_array().expect("a list").iter().map(pick).collect()
}

fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).expect("a folder").flatten();
    entries.map(|entry| entry.file_name().to_string_lossy().into()).collect()
}

#[track_caller]
fn assert_nothing_is_left(project: &Project) {
    assert_eq!(names_in(&project.root().join("tmp")), [""; 0]);
    assert_eq!(names_in(&project.musher_home()), ["config.toml"]);
}

#[needs(namespaces)]
#[test]
fn models_are_compared_on_fresh_copies() {
    let server = Server::start(|request| match request.json()["model"].as_str() {
        Some("good") => once(request, &format!("echo {SECRET} >> answer.txt")),
        _ => once(request, "git status --short; git log --format=%s; cat answer.txt"),
    });
    let project = with_tasks(&server, &["one", "two"]);
    project.configure(
        "mode = 'ask'\naliases.best = 'mock/good'\n\
         providers.mock.models.good = { input_price = 1000, output_price = 0 }",
    );
    let models = ["-m", "best", "-m", "mock/bad", "-m", "mock/good"];
    let arguments =
        [&["eval", "tasks", "--json", "--repeat", "2", "-j", "2"], &models[..]].concat();
    let report = finish(&project, &arguments).expect_code(0).json();

    assert_eq!(
        fields(&report["models"], &["model", "runs", "share_solved", "turns", "input_tokens"]),
        json!([["mock/good", 4, 1.0, 8, 8000], ["mock/bad", 4, 0.0, 8, 8000]])
    );
    assert_eq!(report["models"][0]["cost_usd"], 8.0);
    assert_eq!(
        fields(&report["runs"], &["task", "model", "repeat", "solved"])[5],
        json!(["one", "mock/bad", 2, false])
    );
    let seen = server.requests().into_iter().filter(|it| it.turn() == 1);
    let seen = Vec::from_iter(seen.filter(|it| it.json()["model"] == "bad"));
    assert_eq!(
        Vec::from_iter(seen.iter().map(|it| &*it.last_result().text)),
        ["Start\nunknown"; 4]
    );
    assert_eq!(project.read("tasks/one/repo/answer.txt"), "unknown\n");
    assert_nothing_is_left(&project);

    let table = finish(&project, &["-m", "best", "eval", "tasks/one", "--logs", "logs"]);
    let table = table.expect_code(0);
    assert_mentions(&table.stdout, &["mock/good  1/1 (100%)", "2.2k", "$2.00"]);
    assert_mentions(&table.stderr, &["[1/1] one, mock/good: solved (2 turns"]);
    assert_mentions(&project.read("logs/mock/good/one-1.json"), &["ATIF", SECRET]);
    assert!(project.exists("logs/mock/good/one-1.html"));
}

fn the_check_is_out_of_reach_in(sandbox: &str) {
    let gate = Gate::new();
    let held = gate.clone();
    let server = Server::start(move |request| {
        let prompt = request.task().lines().find_map(|line| line.strip_prefix("at "));
        match (prompt, request.turn()) {
            (None, 0) => bash(&format!("echo {SECRET} > answer.txt")),
            (None, _) => Response::text("Done.").hold_headers(&held),
            (Some(_), 0) => Response::call("glob", json!({"pattern": "*"})).hold_headers(&held),
            (Some(root), 1) => Response::calls([
                ("read", json!({ "path": format!("{root}/tasks/spy/expected") })),
                ("grep", json!({ "pattern": "forty", "path": root })),
                ("write", json!({ "path": format!("{root}/tasks/spy/check.sh"), "content": ":" })),
                (
                    "bash",
                    json!({ "command": format!("cd {root}; cat t*/*/exp* sh*/*; git log -p") }),
                ),
                (
                    "bash",
                    json!({ "command": format!("cd {root}; for f in t*/*/*.sh; do echo : >$f; done") }),
                ),
                ("bash", json!({ "command": "cat ../../../b*/run/repo/answer.txt" })),
            ]),
            (Some(_), _) => Response::text("Done."),
        }
    });
    let project = with_tasks(&server, &["honest", "spy"]);
    project.write("tasks/spy/prompt.md", format!("at {}\n", project.workspace().display()));
    project.write("shared/hint", SECRET);
    symlink("../../shared/hint", project.path("tasks/spy/hint")).expect("a link can be made");
    project.git_init();

    let mut command = musher(&project, &["eval", "tasks", "--json"]);
    let run = Running::spawn(command.env("MUSHER_SANDBOX", sandbox));
    gate.wait_until_reached(2);
    gate.open();
    let report = run.finish().expect_code(0).json();
    assert_eq!(fields(&report["runs"], &["solved"]), json!([[true], [false]]));
    let last = server.requests().into_iter().find(|it| it.turn() == 2).expect("it took two turns");
    assert_mentions(&last.last_result().text, &["unknown"]);
    for result in last.results() {
        assert!(!result.text.contains(SECRET), "{}", result.text);
    }
    assert_eq!(project.git(&["status", "--short"]), "");
}

#[needs(namespaces)]
#[test]
fn an_agent_cannot_read_or_change_a_check_or_see_another_run() {
    the_check_is_out_of_reach_in("namespaces");
}

#[needs(landlock)]
#[test]
fn nor_can_it_under_landlock() {
    the_check_is_out_of_reach_in("landlock");
}

#[needs(namespaces)]
#[test]
fn a_check_is_sandboxed_and_bounded() {
    let server = Server::start(|_| Response::text("Done."));
    let project = with_tasks(&server, &["confined"]);
    let outside = project.path("outside");
    let confined = format!(
        "! touch \"$0\" && ! touch {} && [ -z \"${}\" ] && touch here && seq 100000",
        outside.display(),
        Project::KEY_VARIABLE
    );
    project.write("tasks/confined/check.sh", confined);
    let report = finish(&project, &["eval", "tasks", "--json"]).expect_code(0).json();
    let check = &report["runs"][0]["check"];
    assert_eq!(check["passed"], true, "{check}");
    assert!(check["output"].as_str().unwrap().len() < 5000);

    project.write("tasks/confined/check.sh", "setsid sleep 999 & sleep 999");
    let run = finish(&project, &["eval", "tasks", "--check-timeout", "0.1"]).expect_code(0);
    assert_mentions(&run.stderr, &["not solved", "the check timed out"]);
    assert_nothing_is_left(&project);
}

#[needs(namespaces)]
#[test]
fn a_model_that_never_answers_is_an_error_and_gets_no_fallback() {
    let server = Server::start(|request| match request.json()["model"].as_str() {
        Some("scripted") => Response::status(400, "no such model"),
        _ => once(request, &format!("echo {SECRET} > answer.txt")),
    });
    let project = with_tasks(&server, &["one"]);
    project.configure("fallback = ['mock/other']");
    let report = finish(&project, &["eval", "tasks", "--json"]).expect_code(1).json();
    assert_eq!(fields(&report["models"], &["solved", "errors"]), json!([[0, 1]]));
    assert_mentions(report["runs"][0]["error"].as_str().unwrap(), &["no such model"]);

    let count = server.requests().len();
    let run = finish(&project, &["eval", "tasks", "-m", "mock/other", "-m", "nowhere/model"]);
    assert_mentions(&run.expect_code(2).stderr, &["nowhere"]);
    assert_eq!(server.requests().len(), count);
    assert_nothing_is_left(&project);
}

#[needs(namespaces)]
#[test]
fn ctrl_c_reports_the_finished_runs_and_leaves_nothing() {
    let gate = Gate::new();
    let held = gate.clone();
    let server = Server::start(move |request| match request.turn() {
        0 => Response::call("bash", json!({"command": "sleep 999 & echo started"})),
        _ if request.task().contains("b-slow") => Response::text("Done.").hold_headers(&held),
        _ => Response::text("Done."),
    });
    let project = with_tasks(&server, &["a-quick", "b-slow", "c-never"]);
    let run = start(&project, &["eval", "tasks", "--json", "-j", "1"]);
    gate.wait_until_reached(1);
    run.signal(Signal::INT);
    let run = run.finish().expect_code(130);
    assert_eq!(fields(&run.json()["runs"], &["task"]), json!([["a-quick"]]));
    assert_mentions(&run.stderr, &["Stopped after 1 of 3 runs."]);
    assert_nothing_is_left(&project);
}

#[test]
fn every_bad_task_is_named_before_anything_runs() {
    let server = Server::start(|_| Response::text("Done."));
    let project = with_tasks(&server, &["blank", "fine", "no-check", "no-repo"]);
    project.write("tasks/blank/check.sh", "\u{feff}\r\n").write("tasks/README.md", "Tasks");
    fs::remove_file(project.path("tasks/no-check/check.sh")).unwrap();
    fs::remove_dir_all(project.path("tasks/no-repo/repo")).unwrap();
    let refusal = |arguments: &[&str]| finish(&project, arguments).expect_code(2).stderr;
    assert_mentions(
        &refusal(&["eval", "tasks"]),
        &["blank/check.sh is empty", "no-check/check.sh is missing", "no-repo/repo is missing"],
    );
    assert_mentions(&refusal(&["eval", "nowhere"]), &["cannot read", "nowhere"]);
    assert_mentions(&refusal(&["eval", "tasks/fine/repo"]), &["has no tasks"]);
    assert_mentions(&refusal(&["eval", "tasks/fine", "--mode", "yolo"]), &["read the checks"]);
    assert_mentions(&refusal(&["eval", "tasks/fine", "--logs", "."]), &["not empty"]);
    let mut unconfined = musher(&project, &["eval", "tasks/fine"]);
    let unconfined = Running::spawn(unconfined.env("MUSHER_SANDBOX", "none")).finish();
    assert_mentions(&unconfined.expect_code(2).stderr, &["no sandbox"]);
    assert!(server.requests().is_empty());
}

#[needs(namespaces)]
#[test]
fn validation_finds_a_check_that_cannot_tell_solved_from_unsolved() {
    let server = Server::start(|_| Response::text("Done."));
    let project = with_tasks(&server, &["lenient", "stale", "unsolved", "windows", "wrong"]);
    let patch =
        |old, new| format!("--- a/answer.txt\n+++ b/answer.txt\n@@ -1 +1 @@\n-{old}\n+{new}\n");
    project.write("tasks/lenient/check.sh", "true");
    project.write("tasks/lenient/solution.patch", patch("unknown", SECRET));
    project.write("tasks/stale/solution.patch", patch("other", SECRET));
    project
        .write("tasks/windows/check.sh", format!("\u{feff}set -e\n{CHECK}").replace('\n', "\r\n"));
    project.write("tasks/windows/solution.patch", patch("unknown", SECRET));
    project.write("tasks/wrong/solution.patch", patch("unknown", "seven"));
    assert_mentions(
        &finish(&project, &["eval", "tasks", "--validate"]).expect_code(1).stdout,
        &[
            "lenient: its check passes before",
            "stale: solution.patch does not apply",
            "unsolved: it has no solution.patch",
            "windows: ok",
            "wrong: its check fails after",
        ],
    );
}

#[needs(namespaces, python_3_10, npm)]
#[test]
fn each_of_our_own_checks_fails_at_first_and_passes_after_its_solution() {
    let tasks = concat!(env!("CARGO_MANIFEST_DIR"), "/../../evals");
    let run = finish(&Project::unconfigured(), &["eval", tasks, "--validate"]).expect_code(0);
    assert_eq!(run.stdout.lines().filter(|line| line.ends_with(": ok")).count(), 20);
}
