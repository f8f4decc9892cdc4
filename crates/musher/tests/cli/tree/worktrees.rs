//! Children that work in git worktrees of their own.

use std::time::Instant;

use musher_testkit::{PATIENCE, Signal};

use super::*;

fn edit(path: &str, old: &str, new: &str) -> Response {
    Response::call("edit", json!({ "path": path, "old_string": old, "new_string": new }))
}

fn isolated(goals: &[&str]) -> Response {
    let tasks: Value = goals.iter().map(|goal| json!({ "goal": goal })).collect();
    delegate(json!({ "isolation": "worktree", "tasks": tasks }))
}

fn merge(request: &Request, task_index: usize) -> (&'static str, Value) {
    ("merge_subagent", json!({ "subagent_id": child(request, task_index) }))
}

#[test]
fn work_is_merged_whole_or_not_at_all_and_a_conflict_loses_nothing() {
    let scene = Scene::new(|request| match step(request) {
        ("root", 0) => isolated(&["first", "second", "idle"]),
        ("root", 1) => Response::calls([merge(request, 0), merge(request, 1), merge(request, 2)]),
        ("first", 0) => edit("a.txt", "uncommitted", "first"),
        ("second", 0) => edit("a.txt", "uncommitted", "second")
            .and_call("write", json!({ "path": "b.txt", "content": "second" })),
        _ => Response::text("done"),
    });
    let project = &scene.project;
    project.write("a.txt", "committed\n").git_init().write("a.txt", "uncommitted\n");
    project.write("staged.txt", "").git(&["add", "staged.txt"]);
    let index = project.git(&["ls-files", "--stage"]);

    let agents = &scene.run(0)["agents"];

    assert_eq!(project.read("a.txt"), "first\n");
    assert!(!project.exists("b.txt"));
    assert_eq!(project.git(&["ls-files", "--stage"]), index);
    let root = scene.last_request("root");
    assert_eq!(root.last_results()[1].json()["conflicts"], json!(["a.txt"]));
    assert_mentions(&root.last_results()[2].text, &["no unmerged work"]);
    let kept = text(&agents[1]["worktree"]["branch"]);
    assert_eq!(project.git(&["show", &format!("{kept}:b.txt")]), "second");
    assert_eq!(project.git(&["branch", "--format=%(refname:short)"]), "main\n");
    assert_eq!((agents[0].get("worktree"), agents[2].get("worktree")), (None, None));
}

#[test]
fn a_merge_that_a_crash_cuts_off_is_whole_or_gone_after_the_next_start() {
    let scene = Scene::new(|request| match step(request) {
        ("root", 0) => isolated(&["child"]),
        ("root", 1) => Response::calls([merge(request, 0)]),
        ("child", 0) => bash("for it in f{1000..1999}; do echo $it >$it; done"),
        _ => Response::text("done"),
    });
    scene.project.write("a.txt", "").git_init();
    let (run, deadline) = (scene.start(&["root"]), Instant::now() + PATIENCE);
    while !scene.project.exists("f1000") {
        assert!(Instant::now() < deadline, "the merge did not begin");
        std::thread::yield_now();
    }
    run.signal(Signal::KILL);
    run.finish();

    let resumed = scene.start(&["--resume", &scene.session()]).finish().expect_code(0);
    match scene.project.git(&["status", "--short", "--ignored"]).lines().count() {
        0 => assert_mentions(&resumed.stderr, &["has been taken back", "is not merged"]),
        count => assert_eq!(count, 1000),
    }
}

#[test]
fn a_child_resumed_after_its_merge_gets_a_fresh_worktree() {
    let scene = Scene::new(|request| match step(request) {
        ("root", 0) => isolated(&["child"]),
        ("root", 1 | 3) => Response::calls([merge(request, 0)]),
        ("root", 2) => delegate(json!({ "goal": "more", "resume": child(request, 0) })),
        ("child", 0) => edit("a.txt", "zero", "one"),
        ("child", 2) => edit("a.txt", "one", "two"),
        _ => Response::text("done"),
    });
    scene.project.write("a.txt", "zero\n").git_init();
    scene.run(0);
    assert_eq!(scene.project.read("a.txt"), "two\n");
}

#[test]
fn the_work_of_a_child_that_is_cut_off_is_kept_on_its_branch() {
    let scene = Scene::new(|request| match step(request) {
        ("root", 0) => {
            delegate(json!({ "goal": "child", "isolation": "worktree", "max_turns": 1 }))
        }
        ("child", _) => edit("a.txt", "zero", "one"),
        _ => Response::text("done"),
    });
    scene.project.write("a.txt", "zero\n").git_init();
    let result = &scene.run(0)["agents"][0];
    assert_eq!(result["status"], "budget_exhausted");
    assert_mentions(text(&result["worktree"]["diffstat"]), &["1"]);
    let branch = text(&result["worktree"]["branch"]);
    assert_eq!(scene.project.git(&["show", &format!("{branch}:a.txt")]), "one\n");
    assert_eq!(scene.project.read("a.txt"), "zero\n");
}

#[test]
fn outside_a_repository_isolation_fails_rather_than_sharing_the_files() {
    let scene = Scene::new(|request| match step(request) {
        ("root", 0) => isolated(&["child"]),
        _ => Response::text("done"),
    });
    assert_mentions(text(&scene.run(0)["agents"][0]["error"]), &["repository"]);
    assert_eq!(scene.request_count("child"), 0);
}

#[test]
fn an_ignored_file_that_a_child_writes_is_part_of_its_work() {
    let scene = Scene::new(|request| match step(request) {
        ("root", 0) => isolated(&["child"]),
        ("root", 1) => Response::calls([merge(request, 0)]),
        ("child", 0) => bash("mkdir build; touch build/junk")
            .and_call("write", json!({ "path": "build/report.md", "content": "findings" })),
        _ => Response::text("done"),
    })
    .with("mode = 'yolo'");
    scene.project.write(".gitignore", "build/\n").git_init();
    scene.run(0);
    assert_eq!(scene.project.read("build/report.md"), "findings");
    assert!(!scene.project.exists("build/junk"));
}

#[test]
fn a_worktree_shares_no_build_that_could_pass_for_its_own() {
    let verify =
        json!({ "goal": "child", "isolation": "worktree", "verify": "test -z $CARGO_TARGET_DIR" });
    let scene = Scene::new(move |request| match step(request) {
        ("root", 0) => delegate(verify.clone()),
        _ => Response::text("done"),
    })
    .with("mode = 'yolo'");
    scene.project.git_init();
    let mut command = support::musher(&scene.project, &["run", "--json", "root"]);
    let report = Running::spawn(command.env("CARGO_TARGET_DIR", "shared")).finish().json();
    assert_eq!(report["agents"][0]["status"], "completed");
}

#[test]
fn started_by_a_git_hook_a_child_leaves_the_users_index_alone() {
    for mode in ["auto", "yolo"] {
        let scene = Scene::new(|request| match step(request) {
            ("root", 0) => isolated(&["child"]),
            ("child", 0) => bash("touch new && git add new && git commit -qm new"),
            _ => Response::text("done"),
        });
        let project = scene.project.write("a.txt", "").git_init();
        let mut command = support::musher(project, &["run", "--mode", mode, "root"]);
        command
            .env("GIT_INDEX_FILE", project.path(".git/index"))
            .env("GIT_DIR", project.path(".git"));
        Running::spawn(&mut command).finish().expect_code(0);
        assert!(!scene.last_request("child").last_result().is_error);
        assert_eq!(
            project.git(&["status", "--short"]) + &project.git(&["log", "--format=%s"]),
            "Start\n"
        );
    }
}

#[test]
fn a_worktree_follows_its_project_to_a_new_name() {
    let scene = Scene::new(|request| match step(request) {
        ("root", 0) => isolated(&["child"]),
        ("root", 2) => delegate(json!({ "goal": "more", "resume": child(request, 0) })),
        ("root", 3) => Response::calls([merge(request, 0)]),
        ("child", 0) => edit("a.txt", "zero", "one"),
        ("child", 2) => bash("git show HEAD:a.txt >> a.txt"),
        _ => Response::text("done"),
    });
    let project = scene.project.write("a.txt", "zero\n").git_init();
    scene.run(0);
    let (session, renamed) = (scene.session(), project.root().join("renamed"));
    std::fs::rename(project.workspace(), &renamed).unwrap();
    let mut command = support::musher(project, &["run", "--resume", &session, "-C", ".", "go on"]);
    Running::spawn(command.current_dir(&renamed)).finish().expect_code(0);
    assert_eq!(project.read(renamed.join("a.txt")), "one\nzero\n");
}

#[test]
fn with_a_git_too_old_to_merge_a_child_fails_before_it_does_any_work() {
    let scene = Scene::new(|request| match step(request) {
        ("root", 0) => isolated(&["child"]),
        _ => Response::text("done"),
    });
    let (project, path) = (&scene.project, std::env::var("PATH").unwrap());
    let old = project.git_init().root().join("old/git");
    let script =
        "case $* in *version) echo git version 2.34.1;; *) PATH=${PATH#*:} exec git \"$@\";; esac";
    project.write(&old, format!("#!/bin/sh\n{script}\n"));
    std::fs::set_permissions(&old, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let said = |arguments: &[&str]| {
        let mut command = support::musher(project, arguments);
        command.env("PATH", format!("{}:{path}", project.root().join("old").display()));
        Running::spawn(&mut command).finish().expect_code(0).stdout
    };
    let cause = "git 2.38 or later, and this is 2.34";
    said(&["run", "root"]);
    assert_mentions(&scene.last_request("root").last_result().text, &[cause]);
    assert_eq!(scene.request_count("child"), 0);
    assert_mentions(&said(&["doctor"]), &[cause]);
}

#[test]
fn a_childs_result_names_the_files_that_its_commands_changed() {
    for isolation in ["worktree", "none"] {
        let scene = Scene::new(move |request| match step(request) {
            ("root", 0) => delegate(json!({ "goal": "child", "isolation": isolation })),
            ("child", 0) => edit("a.txt", "zero", "one"),
            ("child", 1) => {
                Response::call("bash", json!({ "command": "echo two | tee a.txt b.txt" }))
            }
            _ => Response::text("done"),
        });
        scene.project.write("a.txt", "zero\n").git_init();
        let result = &scene.run(0)["agents"][0];
        assert_eq!(result["files_written"], json!(["a.txt", "b.txt"]), "{isolation}");
        assert!(result["worktree"]["files"].is_null());
    }
}
