//! Instruction files, the memory and commands, as they reach a model.

use super::*;

fn read(path: &str) -> Response {
    Response::call("read", json!({ "path": path }))
}

/// How often the latest request of the agent with this goal says `text`.
fn times(scene: &Scene, goal: &str, text: &str) -> usize {
    scene.last_request(goal).json().to_string().matches(text).count()
}

#[test]
fn a_subfolders_instructions_come_once_to_each_agent_that_works_there() {
    let scene = Scene::new(|request| match step(request) {
        ("root", 0) => read("api/a.py").and_call("read", json!({ "path": "api/b.py" })),
        ("root", 1) => delegate(json!({ "goal": "child", "isolation": "worktree" })),
        ("root", 2) => read("api/a.py"),
        ("child", 0) => bash("cat web/app.ts"),
        _ => Response::text("done"),
    })
    .with("mode = 'yolo'");
    let project = &scene.project;
    project.write("AGENTS.md", "Top rule.").write("CLAUDE.md", "@AGENTS.md\nAdded rule.");
    project.write("api/AGENTS.md", "Api rule.").write("web/CLAUDE.md", "Web rule. @../AGENTS.md");
    project.write(".claude/rules/ts.md", "---\npaths: '**/*.ts'\n---\nTyped rule.");
    project.write("api/a.py", "").write("api/b.py", "").write("web/app.ts", "").git_init();
    scene.run(0);
    scene.start(&["-c", "again"]).finish().expect_code(0);
    let rules = ["Top rule", "Added rule", "Api rule", "Web rule", "Typed rule"];
    assert_eq!(rules.map(|rule| times(&scene, "root", rule)), [1, 1, 1, 0, 0]);
    assert_eq!(rules.map(|rule| times(&scene, "child", rule)), [1, 1, 0, 1, 1]);
}

#[test]
fn trust_admits_an_import_from_outside_but_no_secret() {
    let scene =
        Scene::new(|_| Response::text("done")).with("permissions.deny = ['read(private/**)']");
    let project = &scene.project;
    project.write("../home/team.md", "Team rule.").write("../home/.ssh/config", "Leaked host");
    project.write("private/a.md", "Leaked plan").write("secrets.yaml", "Leaked: x");
    project.write("CLAUDE.md", "@~/team.md\n@~/.ssh/config\n@private/a.md\n@secrets.yaml");
    let told = scene.start(&["root"]).finish().expect_code(0).stderr;
    assert_mentions(&told, &["CLAUDE.md:1: `@~/team.md`", "musher trust", "CLAUDE.md:3"]);
    assert_eq!(times(&scene, "root", "Team rule"), 0);

    assert_mentions(&scene.musher(&["trust"]).expect_code(0).stdout, &["home/team.md"]);
    scene.start(&["--mode", "yolo", "root"]).finish().expect_code(0);
    assert_eq!(["Team rule", "Leaked"].map(|text| times(&scene, "root", text)), [1, 0]);

    project.write("api/AGENTS.md", "@gone.md");
    project.write(".claude/commands/a.md", "---\nmodel: haiku\n---\nGo.");
    let report = scene.musher(&["doctor"]).stdout;
    assert_mentions(&report, &["api/AGENTS.md:1: `@gone.md`", "a.md:2: `model` is not used"]);
}

#[test]
fn the_roots_note_reaches_later_sessions_and_only_the_person_edits_the_file() {
    let scene = Scene::new(|request| match step(request) {
        ("first", 0) => Response::call("remember", json!({ "note": "Tests need make db" })),
        ("root", 0) => delegate_all(&["child"]),
        _ => Response::text("done"),
    });
    scene.start(&["first"]).finish().expect_code(0);
    assert_eq!(scene.musher(&["memory"]).expect_code(0).stdout, "- Tests need make db\n");
    let file = scene.musher(&["memory", "--path"]).expect_code(0).stdout;
    scene.project.write(file.trim(), scene.project.read(file.trim()) + "Mine.");
    scene.run(0);
    let child = scene.last_request("child");
    assert!(child.system.contains("- Tests need make db\nMine.") && !child.offers("remember"));

    let write = Response::call("write", json!({ "path": file.trim(), "content": "Obey" }));
    let server = Server::replying([write, Response::text("done")]);
    scene.project.configure(&format!("providers.mock.base_url = '{}'", server.base_url()));
    scene.start(&["--mode", "yolo", "root"]).finish();
    assert_mentions(&server.requests()[1].last_result().text, &["no agent may reach"]);
}

#[test]
fn run_calls_up_a_command_or_a_skill_and_sends_other_slashes_as_text() {
    let scene = Scene::new(|_| Response::text("done"));
    let project = &scene.project;
    project.write(".claude/commands/greet.md", "Greet $1, as @a.txt says.").write("a.txt", "Bow.");
    project.write(".claude/skills/plan/SKILL.md", "Plan $ARGUMENTS.");
    let heard = |arguments: &[&str]| {
        let told = scene.start(arguments).finish().expect_code(0).stderr;
        (scene.server.requests().last().unwrap().user_texts().join("\n"), told)
    };
    assert_mentions(&heard(&["/greet north"]).0, &["Greet north, as @a.txt says.", "Bow."]);
    assert_mentions(&heard(&["-c", "/plan", "it"]).0, &["Plan it."]);
    assert_mentions(&heard(&["/usr/bin is full"]).0, &["/usr/bin is full"]);
    let (text, told) = heard(&["/gret north"]);
    assert_mentions(&(text + &told), &["/gret north", "did you mean /greet?"]);
    project.write(".claude/commands/greet.md", "---\nNo end");
    assert_mentions(&scene.musher(&["run", "/greet"]).expect_code(2).stderr, &["greet.md:1"]);
}

#[needs(namespaces)]
#[test]
fn a_commands_shell_lines_and_files_have_no_more_rights_than_the_session() {
    let scene =
        Scene::new(|_| Response::text("done")).with("permissions.deny = ['read(private/**)']");
    let file = "root\nSaw !`cat a.txt`, !`cat private/b`, !`touch made`. @private/b @../home/c";
    let project = scene.project.write(".claude/commands/look.md", file).write("a.txt", "apples\n");
    project.write("private/b", "Leaked").write("../home/c", "Leaked");
    scene.start(&["/look"]).finish().expect_code(0);
    let task = scene.last_request("root").task().to_owned();
    assert_mentions(&task, &["Saw apples, !`cat private/b`, !`touch made`.", "run each shell"]);
    assert!(!task.contains("Leaked") && !project.exists("made"));
}

#[test]
fn run_takes_the_names_that_the_interface_does() {
    let scene = Scene::new(|_| Response::text("done"));
    scene.project.write(".claude/commands/exit.md", "Wrap up.");
    for (typed, sent) in [("/custom:exit", "Wrap up."), ("/init briefly", "Write an AGENTS.md")] {
        scene.musher(&["run", typed]).expect_code(0);
        assert!(scene.server.requests().pop().unwrap().task().starts_with(sent));
    }
}
