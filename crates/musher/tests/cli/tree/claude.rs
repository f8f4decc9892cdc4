//! The rules and hooks in Claude Code's settings.

use std::{
    fs,
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use super::*;

/// The results of these calls under these `deny` rules, and standard error.
fn results_under(rules: &[&str], calls: &[(&'static str, Value)]) -> (Vec<String>, String) {
    let calls = calls.to_vec();
    let scene = Scene::new(move |request| match calls.get(request.turn()) {
        Some((tool, arguments)) => Response::call(tool, arguments.clone()),
        None => Response::text("done"),
    });
    let settings = json!({ "permissions": { "deny": rules } }).to_string();
    scene
        .project
        .write(".claude/settings.json", settings)
        .write("secrets/plan", "the made-up plan");
    scene.project.write("node_modules/a/run.sh", "echo it ran");
    let stderr = scene.musher(&["run", "root"]).expect_code(0).stderr;
    let last = scene.last_request("root");
    assert!(!last.body.contains("the made-up plan"));
    (last.results().iter().map(|result| result.text.clone()).collect(), stderr)
}

#[test]
fn denied_paths_and_commands_are_refused_and_other_work_goes_on() {
    let (results, stderr) = results_under(
        &["Read(./secrets/**)", "Bash(terraform apply:*)", "Agent(model:opus)"],
        &[
            ("read", json!({ "path": "secrets/plan" })),
            ("bash", json!({ "command": "cd . && terraform apply -auto-approve" })),
            ("bash", json!({ "command": "grep -r made-up .; echo it ran" })),
        ],
    );
    for (result, expected) in results.iter().zip(["denies reading", "denies", "it ran"]) {
        assert_mentions(result, &[expected]);
    }
    assert_mentions(&stderr, &["settings.json:1: ", "model:opus"]);
}

#[test]
fn a_rule_about_generated_files_binds_the_file_tools_and_lets_builds_run() {
    let (results, _) = results_under(
        &["Read(./node_modules/**)", "Edit(package-lock.json)"],
        &[
            ("read", json!({ "path": "node_modules/a/run.sh" })),
            ("write", json!({ "path": "package-lock.json", "content": "{}" })),
            (
                "bash",
                json!({ "command": "echo {} > package-lock.json && ${SH:-sh} node_modules/a/run.sh" }),
            ),
        ],
    );
    for (result, expected) in results.iter().zip(["denies reading", "denies changing", "it ran"]) {
        assert_mentions(result, &[expected]);
    }
}

fn trusting(scene: &Scene, settings: &Value) {
    scene.project.write(".claude/settings.json", settings.to_string());
    scene.musher(&["trust"]).expect_code(0);
}

fn hook(matcher: &str, command: &str) -> Value {
    json!([{ "matcher": matcher, "hooks": [{ "type": "command", "command": command }] }])
}

#[needs(namespaces)]
#[test]
fn hooks_run_through_a_whole_session_and_none_holds_it_for_ever() {
    let scene = Scene::new(|request| match step(request) {
        ("root", 0) => delegate(json!({ "goal": "child", "isolation": "worktree" })),
        ("child", 0) => Response::call("write", json!({ "path": "a", "content": "" })),
        _ => Response::text("done"),
    });
    scene.project.write("b", "").git_init();
    let is_inside = r#"grep -q "\"file_path\":\"$CLAUDE_PROJECT_DIR/a\"" && test -f a"#;
    let once = "grep -q 'active\":true' || { echo once more >&2; exit 2; }";
    let hooks = json!({
        "SessionStart": hook("startup", "echo on the main branch"),
        "UserPromptSubmit": hook("", "echo be brief"),
        "PostToolUse": hook("Write", &format!("{is_inside} && echo seen >&2; exit 2")),
        "SubagentStop": hook("general-purpose", once),
        "Stop": hook("", r#"echo '{"decision": "block", "reason": "never"}'"#),
        "SessionEnd": hook("", "touch ended"),
    });
    trusting(&scene, &json!({ "hooks": hooks }));
    let stderr = scene.musher(&["run", "root"]).expect_code(0).stderr;

    let (root, child) = (scene.last_request("root"), scene.last_request("child"));
    assert!(root.heard("on the main branch") && root.heard("be brief") && root.heard("never"));
    assert!(child.heard("once more") && child.results()[0].text.ends_with("seen"));
    assert_eq!((scene.request_count("root"), scene.request_count("child")), (10, 3));
    assert_mentions(&stderr, &["sent it back 8 times"]);
    assert!(scene.project.exists("ended"));
}

#[test]
fn a_hook_can_refuse_a_prompt_once_it_is_trusted() {
    let scene = Scene::new(|_| Response::text("done"));
    let settings = json!({ "hooks": { "UserPromptSubmit": hook("", "echo no >&2; exit 2") } });
    scene.project.write(".claude/settings.json", settings.to_string());
    let run = || scene.musher(&["run", "--mode", "yolo", "root"]);
    assert_mentions(&run().expect_code(0).stderr, &["ignored: hooks"]);
    trusting(&scene, &settings);
    assert_mentions(&run().expect_code(2).stderr, &["a hook refused the prompt: no"]);
    assert_eq!(scene.request_count("root"), 1);
}

#[test]
fn rules_on_agents_hold_for_each_task_of_a_batch() {
    let scene = Scene::new(|request| match step(request) {
        ("root", 0) => delegate(json!({ "agent": "explore", "tasks": [{ "goal": "denied" }] })),
        ("root", 1) => delegate(json!({ "agent": "plan", "goal": "asked" })),
        ("root", 2) => delegate(json!({ "goal": "free" })),
        _ => Response::text("done"),
    });
    let rules = json!({ "deny": ["Agent(Explore)"], "ask": ["Task(Plan)"] });
    scene.project.write(".claude/settings.json", json!({ "permissions": rules }).to_string());
    assert_eq!(each(&scene.run(0)["denied"], "tool"), json!(["delegate_task", "delegate_task"]));
    assert_eq!(["denied", "asked", "free"].map(|goal| scene.request_count(goal)), [0, 0, 1]);
}

#[needs(namespaces)]
#[test]
fn a_guard_that_keeps_a_log_in_the_users_folder_still_guards() {
    let scene = Scene::new(|request| match request.turn() {
        0 => {
            Response::calls(["touch made", "rm kept"].map(|it| ("bash", json!({ "command": it }))))
        }
        _ => Response::text("done"),
    });
    let log = scene.project.root().join("home/.claude/log");
    scene.project.write(&log, "old\n").write("kept", "");
    let guard =
        "set -e; tee -a ~/.claude/log > /tmp/input; ! grep -q 'rm kept' /tmp/input || exit 2";
    trusting(&scene, &json!({ "hooks": { "PreToolUse": hook("Bash", guard) } }));
    scene.run(0);
    assert!(scene.project.exists("made") && scene.project.exists("kept"));
    let log = scene.project.read(&log);
    assert!(log.starts_with("old\n") && log.lines().count() == 3, "{log}");
    assert_mentions(&log, &["touch made", "rm kept"]);
}

#[needs(namespaces)]
#[test]
fn a_hooks_data_joins_that_of_other_sessions_and_nothing_else_of_it_lasts() {
    let folder = Arc::new(OnceLock::<PathBuf>::new());
    let others = Arc::clone(&folder);
    let scene = Scene::new(move |request| {
        let log = others.get().unwrap().join("hooks/audit.log");
        fs::write(&log, fs::read_to_string(&log).unwrap() + "other\n").unwrap();
        match request.turn() {
            0..3 => Response::calls([(
                "bash",
                json!({ "command": format!("echo {}", request.turn()) }),
            )]),
            _ => Response::text("done"),
        }
    });
    let folder = folder.get_or_init(|| scene.project.root().join("home/.claude"));
    scene.project.write(folder.join("hooks/audit.log"), "old\n");
    let write = "cd ~/.claude; mkdir -p own projects; echo own >> hooks/audit.log
        grep -o 'echo [0-9]' | tee own/last.json CLAUDE.md hooks/run.sh projects/a.jsonl > /dev/null";
    trusting(&scene, &json!({ "hooks": { "PreToolUse": hook("Bash", write) } }));
    let run = scene.musher(&["run", "root"]).expect_code(0);
    let read = |name| scene.project.read(folder.join(name));
    assert_eq!(read("hooks/audit.log"), format!("old\n{}other\n", "other\nown\n".repeat(3)));
    assert_eq!(read("own/last.json"), "echo 2\n");
    for name in ["CLAUDE.md", "hooks/run.sh", "projects/a.jsonl"] {
        assert!(!folder.join(name).exists() && run.stderr.contains(name), "{}", run.stderr);
    }
}

#[needs(namespaces)]
#[test]
fn a_hook_can_stop_the_agent_and_the_person_hears_why() {
    let scene = Scene::new(|_| {
        Response::calls(["true", "touch after"].map(|it| ("bash", json!({ "command": it }))))
    });
    let halt = r#"echo '{"continue": false, "stopReason": "The build is red."}'"#;
    let exports = r#"echo 'export A=b' >> "$CLAUDE_ENV_FILE""#;
    let hooks = json!({ "PostToolUse": hook("Bash", halt), "SessionStart": hook("", exports) });
    trusting(&scene, &json!({ "hooks": hooks }));
    let run = scene.musher(&["run", "root"]).expect_code(1);
    assert_mentions(
        &run.stderr,
        &["The build is red.", "sets variables, which Musher does not use"],
    );
    assert!(!scene.project.exists("after") && scene.server.requests().len() == 1);
}
