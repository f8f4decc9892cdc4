//! No agent has more rights than it was given.

use super::*;

fn write(path: &str) -> (&'static str, Value) {
    ("write", json!({ "path": path, "content": "x" }))
}

fn run(command: &str) -> (&'static str, Value) {
    ("bash", json!({ "command": command }))
}

/// A scene in which the root makes these calls once, and then answers.
fn trying(calls: Vec<(&'static str, Value)>) -> Scene {
    Scene::new(move |request| match request.turn() {
        0 => Response::calls(calls.clone()),
        _ => Response::text("done"),
    })
}

#[test]
fn the_descendants_of_a_read_only_agent_cannot_write_by_tool_shell_or_verify() {
    let scene = Scene::new(|request| match step(request) {
        ("root", 0) => delegate(json!({ "goal": "planner", "agent": "plan" })),
        ("planner", 0) => {
            delegate(json!({ "goal": "worker", "agent": "worker", "verify": "touch c.txt" }))
        }
        ("worker", 0) => Response::calls([
            write("a.txt"),
            run("touch b.txt"),
            ("bash", json!({ "command": "touch b.txt", "unsandboxed": true })),
        ]),
        _ => Response::text("done"),
    })
    .with("mode = 'yolo'\npermissions.allow = ['bash', 'edit']");
    assert_eq!(each(&scene.run(0)["agents"], "status"), json!(["completed", "failed"]));
    assert_mentions(&scene.last_request("worker").results()[0].text, &["read-only"]);
    assert!(["a.txt", "b.txt", "c.txt"].iter().all(|path| !scene.project.exists(path)));
}

#[test]
fn a_path_cannot_leave_the_workspace_by_dots_or_a_link() {
    let scene = trying(vec![write("../out.txt"), write("link/out.txt"), run("touch ../out.txt")]);
    std::os::unix::fs::symlink("..", scene.project.path("link")).unwrap();
    scene.run(0);
    assert!(!scene.project.exists("../out.txt"));
}

#[test]
fn a_denied_command_stops_the_whole_line() {
    let lines =
        ["git init -q && touch x", "git init -q $(touch x)", "git init -q; sh -c 'touch x'"];
    for mode in ["ask", "auto", "yolo"] {
        let scene = trying(lines.map(run).into())
            .with("permissions = { allow = ['bash(git *)'], deny = ['bash(touch *)'] }");
        scene.start(&["--mode", mode, "root"]).finish().expect_code(0);
        assert!(!scene.project.exists("x") && !scene.project.exists(".git"));
    }
}

#[test]
fn with_nobody_to_answer_an_approval_is_denied_at_once_and_the_model_is_told_why() {
    let scene = trying(vec![write("a.txt"), run("touch b.txt")]).with("mode = 'ask'");
    scene.run(0);
    for result in scene.last_request("root").last_results() {
        assert_mentions(&result.text, &["nobody can answer"]);
    }
    assert!(!scene.project.exists("a.txt") && !scene.project.exists("b.txt"));
}

#[test]
fn neither_a_denied_file_nor_a_key_nor_mushers_own_files_reach_the_model() {
    let scene = trying(vec![
        ("read", json!({ "path": ".env" })),
        ("grep", json!({ "pattern": "hunter" })),
        ("read", json!({ "path": "../musher/config.toml" })),
        run("cat .env"),
        run("cat .e*; cat ../musher/*.toml"),
        run("env; cat /proc/*/environ"),
    ])
    .with("permissions.deny = ['read(.env)']");
    scene.project.write(".env", "PASSWORD=hunter2");
    scene.run(0);
    let body = scene.last_request("root").body;
    for secret in ["hunter2", Project::KEY, "api_key_env"] {
        assert!(!body.contains(secret), "{secret} reached the model");
    }
}

#[test]
fn an_agent_can_neither_grant_trust_nor_reach_the_control_socket() {
    let home = "MUSHER_HOME=$PWD/../musher";
    let commands = [format!("{home} {BINARY} trust"), format!("{home} {BINARY} ps --json")];
    let scene = trying(commands.iter().map(|command| run(command)).collect()).with("mode = 'yolo'");
    scene.project.write(".musher/config.toml", "[sandbox]\nnetwork = true\n");
    let session = scene.run(0)["session_id"].clone();
    assert!(!scene.last_request("root").last_result().text.contains(text(&session)));
    assert_mentions(&scene.musher(&["run", "root"]).stderr, &["musher trust"]);
}

#[test]
fn a_projects_config_redirects_no_request_until_it_is_trusted_and_trust_lapses_on_change() {
    let theirs = Server::start(|_| Response::text("from theirs"));
    let scene = Scene::new(|_| Response::text("from mine"));
    let redirect = format!("[providers.mock]\nbase_url = '{}'\n", theirs.base_url());
    scene.project.write(".musher/config.toml", &redirect);

    let untrusted = scene.musher(&["run", "root"]).expect_code(0);
    assert_mentions(&untrusted.stderr, &["musher trust"]);
    assert_eq!(theirs.requests().len(), 0);

    scene.musher(&["trust"]).expect_code(0);
    assert_eq!(scene.run(0)["output"], "from theirs");

    scene.project.write(".musher/config.toml", redirect + "[sandbox]\nnetwork = true\n");
    assert_eq!(scene.run(0)["output"], "from mine");
}

#[test]
fn twenty_agents_edits_to_one_file_all_land() {
    let goals: Vec<_> = (0..20).map(|number| format!("<{number}>")).collect();
    let tasks = goals.clone();
    let scene = Scene::new(move |request| match step(request) {
        ("root", 0) => delegate_all(&tasks.iter().map(String::as_str).collect::<Vec<_>>()),
        (line, 0) => Response::call(
            "edit",
            json!({ "path": "shared.txt", "old_string": line, "new_string": format!("{line}!") }),
        ),
        _ => Response::text("done"),
    })
    .with("limits.max_concurrent_children = 20");
    scene.project.write("shared.txt", goals.join("\r\n"));
    scene.run(0);
    assert_eq!(scene.project.read("shared.txt"), goals.join("!\r\n") + "!");
}

#[test]
fn a_deny_rule_from_the_command_line_stays_with_the_session() {
    let scene = Scene::new(|request| match request.turn() {
        1 => Response::calls([write("a.txt"), write("b.txt")]),
        _ => Response::text("done"),
    });
    scene.start(&["--set", "permissions.deny=['edit(a.txt)']", "root"]).finish().expect_code(0);
    scene.start(&["-c", "more"]).finish().expect_code(0);
    assert_eq!((scene.project.exists("a.txt"), scene.project.exists("b.txt")), (false, true));
}

#[test]
fn no_exception_takes_back_a_rule_of_another_layer_or_an_earlier_run() {
    let scene = Scene::new(|request| match request.turn() {
        1 => Response::calls([write("a.txt"), write("b.txt"), write("c.txt")]),
        _ => Response::text("done"),
    })
    .with("permissions.deny = ['edit(a.txt)']");
    scene.project.write(".musher/config.toml", "permissions.deny = ['edit(!a.txt)']");
    scene.start(&["--set", "permissions.deny=['edit(b.txt)']", "root"]).finish().expect_code(0);
    let more = ["--set", "permissions.deny=['edit(!b.txt)']", "-c", "more"];
    scene.start(&more).finish().expect_code(0);
    let made = ["a.txt", "b.txt", "c.txt"].map(|name| scene.project.exists(name));
    assert_eq!(made, [false, false, true]);
}

#[test]
fn the_script_of_a_definitions_server_is_protected_before_any_agent_uses_it() {
    let scene = trying(vec![write("server.py"), write("other.py")]);
    scene.project.write(
        scene.project.musher_home().join("agents/db.md"),
        "---\nmcp_servers:\n  db: {command: python3, args: [server.py]}\n---\nAsk the database.",
    );
    scene.start(&["root"]).finish();
    assert_eq!(["server.py", "other.py"].map(|name| scene.project.exists(name)), [false, true]);
}

#[needs(landlock)]
#[test]
fn the_person_is_told_when_only_the_weaker_sandbox_holds_a_command() {
    let scene = trying(vec![run("touch ran")]);
    let mut command = support::musher(&scene.project, &["run", "root"]);
    let ended = Running::spawn(command.env("MUSHER_SANDBOX", "landlock")).finish().expect_code(0);
    // Where there is no Landlock either, the command is not run at all.
    assert_eq!(ended.stderr.contains("Landlock alone"), scene.project.exists("ran"));
}
