//! Children on another machine, which here is a command with a home and a `TMPDIR` of its own.

use std::{
    env, fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::PathBuf,
    time::Instant,
};

use musher_test_needs::needs;
use musher_testkit::{Gate, PATIENCE, Signal};

use super::*;

/// Tells commands where the project is and which process serves them, and logs each start.
const LAUNCHER: &str = r#"echo "$*" >>"$HOME/starts"; export WORKER=$$; exec "$@""#;
const SECRET: &str = "correct-horse-battery";

impl Scene {
    /// With the machine `lab`, whose table has these further `keys`, and a repository.
    fn with_lab(self, keys: &str) -> Self {
        let (far, here) = (self.far(), self.project.workspace());
        ["bin", "tmp"]
            .iter()
            .for_each(|name| fs::create_dir_all(far.join(name)).expect("the machine's files"));
        symlink(BINARY, far.join("bin/musher")).expect("the machine's files");
        let (far, here, path) = (far.display(), here.display(), env::var("PATH").expect("a PATH"));
        let variables = [
            format!("HOME={far}"),
            format!("MUSHER_HOME={far}/musher"),
            format!("TMPDIR={far}/tmp"),
            format!("PATH={far}/bin:{path}"),
            format!("HERE={here}"),
        ];
        let launcher = ["sh", "-c", LAUNCHER, "sh"].map(String::from);
        let command = Value::from_iter(["env".into()].into_iter().chain(variables).chain(launcher));
        self.project.write("a.txt", "zero\n").write(".gitignore", "built\n").git_init();
        self.with("permissions.allow = ['bash']\nmachine = 'lab'")
            .with(&format!("[machines.lab]\nkind = 'command'\ncommand = {command}"))
            .with(&format!("[machines.lab]\n{keys}"))
    }

    fn far(&self) -> PathBuf {
        self.project.root().join("far")
    }

    fn files_left_there(&self) -> Vec<PathBuf> {
        fs::read_dir(self.far().join("tmp"))
            .expect("the machine's files")
            .map(|it| it.expect("the machine's files").path())
            .collect()
    }

    fn wait_until_nothing_is_left(&self) {
        let deadline = Instant::now() + PATIENCE;
        while !self.files_left_there().is_empty() {
            assert!(Instant::now() < deadline, "{:?} is left", self.files_left_there());
            std::thread::yield_now();
        }
    }

    /// What the agent's calls returned, in order.
    fn outputs(&self, goal: &str) -> Vec<String> {
        self.last_request(goal).results().iter().map(|result| result.text.clone()).collect()
    }
}

/// The root has `task` done by `child`, which makes these calls one by one, and merges its work.
fn one_child(task: Value, calls: Vec<Response>) -> Scene {
    Scene::new(move |request| match step(request) {
        ("root", 0) => {
            let mut task = task.clone();
            (task["goal"], task["machine"]) = ("child".into(), "lab".into());
            delegate(task)
        }
        ("root", 1) => merge(request),
        ("child", turn) if turn < calls.len() => calls[turn].clone(),
        _ => Response::text("done"),
    })
}

fn merge(request: &Request) -> Response {
    Response::call("merge_subagent", json!({ "subagent_id": child(request, 0) }))
}

fn write(path: &str, content: &str) -> Response {
    Response::call("write", json!({ "path": path, "content": content }))
}

fn read(path: &str) -> Response {
    Response::call("read", json!({ "path": path }))
}

#[test]
fn work_there_is_verified_there_and_merged_here() {
    let changes = "pwd; cat built/dependency new.txt; git status --short; rm gone.txt; mkdir gone.txt; \
                   echo in >gone.txt/$'odd\\n\\xff%41'; ln -s a.txt link; chmod +x a.txt; echo x | tee built/x mine";
    let calls =
        vec![write("built/notes.md", "kept"), write("b.txt", "b"), bash(changes), read("dot.png")];
    let scene = one_child(json!({ "verify": "test -f built/x" }), calls)
        .with("worktree.setup = 'mkdir built; echo made there >built/dependency; echo 1 >lock'")
        .with_lab("");
    let project = &scene.project;
    project.write("gone.txt", "").write("new.txt", "uncommitted\n").write("built/local", "");
    project
        .write(".git/info/exclude", "mine\n")
        .write("dot.png", include_bytes!("../../../../../docs/web-review.png"));

    assert_eq!(scene.run(0)["agents"][0]["verify"]["passed"], true);

    let far = scene.far().display().to_string();
    assert_mentions(&scene.outputs("child")[2], &[&far, "made there", "uncommitted", "?? b.txt"]);
    assert_mentions(&scene.outputs("child")[3], &["image/png"]);
    assert_eq!(
        (project.read("b.txt"), project.read("built/notes.md")),
        ("b".into(), "kept".into())
    );
    assert_eq!(project.git(&["ls-files", "--others", "gone.txt"]), "\"gone.txt/odd\\n\\377%41\"\n");
    assert_eq!(fs::read_link(project.path("link")).unwrap(), PathBuf::from("a.txt"));
    assert_ne!(project.path("a.txt").metadata().unwrap().permissions().mode() & 0o100, 0);
    assert!(!["lock", "built/x", "mine"].iter().any(|name| project.exists(name)));
    assert_eq!(scene.files_left_there(), [] as [PathBuf; 0]);
}

#[test]
fn a_killed_or_silent_worker_costs_only_the_call_in_flight() {
    for (signal, cause) in [("KILL", "connection closed"), ("STOP", "silent for 5s")] {
        let calls = vec![
            write("b.txt", "by a tool"),
            bash("echo by a command >c.txt; echo old >built/old; echo A=1 >own.env"),
            bash(&format!("echo lost >d.txt; kill -{signal} $WORKER; sleep 999")),
            bash("cat b.txt c.txt; ls . built"),
        ];
        let scene = one_child(json!({}), calls)
            .with("mode = 'yolo'\nworktree.setup = 'mkdir built; touch built/fresh'")
            .with_lab("lost_after_s = 5");

        scene.run(0);

        let outputs = scene.outputs("child");
        assert_mentions(&outputs[2], &["cut off", "was lost", cause]);
        assert_eq!(
            outputs[3].trim(),
            "by a toolby a command\n.:\na.txt\nb.txt\nbuilt\nc.txt\nown.env\n\nbuilt:\nfresh"
        );
        assert_eq!(scene.project.read("c.txt"), "by a command\n");
        scene.wait_until_nothing_is_left();
    }
}

#[test]
fn a_setup_that_runs_again_leaves_the_childs_work_as_it_is() {
    let calls = vec![
        bash("echo first >>made.txt"),
        bash("kill -9 $WORKER; sleep 999"),
        bash("echo second >>made.txt"),
    ];
    let scene = one_child(json!({}), calls)
        .with("mode = 'yolo'\nworktree.setup = 'echo base >made.txt'")
        .with_lab("");
    scene.project.write("made.txt", "base\n");
    scene.run(0);
    assert_eq!(scene.project.read("made.txt"), "base\nfirst\nsecond\n");
}

#[test]
fn the_check_of_a_merge_runs_where_the_child_worked() {
    let scene = Scene::new(|request| match step(request) {
        ("root", 0) => delegate(json!({ "goal": "child", "machine": "lab" })),
        ("root", 1) => {
            let verify = r#"test "$(cat b.txt)" = "$HOME""#;
            let order = json!({ "subagent_id": child(request, 0), "verify": verify });
            Response::call("merge_subagent", order)
        }
        ("child", 0) => bash("echo $HOME >b.txt"),
        _ => Response::text("done"),
    })
    .with_lab("slots = 1");
    scene.run(0);
    assert_mentions(&scene.outputs("root")[1], &["\"merged\""]);
    assert_eq!(scene.files_left_there(), [] as [PathBuf; 0]);
}

#[test]
fn verify_runs_again_if_the_worker_is_lost_under_it() {
    let verify =
        "test -e $HOME/once || { touch $HOME/once; kill -9 $WORKER; sleep 999; }; test -f b.txt";
    let scene = one_child(json!({ "verify": verify }), vec![write("b.txt", "b")]);
    let scene = scene.with("mode = 'yolo'").with_lab("");
    assert_eq!(scene.run(0)["agents"][0]["status"], "completed");
    assert!(scene.far().join("once").exists() && scene.project.exists("b.txt"));
}

#[test]
fn nothing_is_left_there_however_musher_ends_and_the_work_goes_on_after_a_resume() {
    for signal in [Signal::INT, Signal::KILL, Signal::STOP] {
        let stubborn = format!("cd \"$HERE\"; {}; (setsid sleep 999 &); sleep 999", Witness::ENTER);
        let calls = vec![write("b.txt", "b"), bash(&stubborn), bash("cat b.txt")];
        let scene = one_child(json!({}), calls).with("mode = 'yolo'").with_lab("lost_after_s = 5");
        let witness = Witness::new(&scene.project);
        let run = scene.start(&["root"]);
        witness.wait_until_entered();

        run.signal(signal);

        witness.wait_until_all_gone();
        scene.wait_until_nothing_is_left();
        if signal == Signal::KILL {
            run.finish();
            scene.start(&["--resume", &scene.session()]).finish().expect_code(0);
            assert_mentions(&scene.outputs("child")[2], &["b\n", "was lost"]);
            assert_eq!(scene.project.read("b.txt"), "b");
        }
    }
}

#[test]
fn no_secret_leaves_unless_it_is_named() {
    let search =
        format!("env; grep -rahe {} -e sk-mock -e 'PRIVATE KEY' ~/tmp; ls -A", &SECRET[..7]);
    let calls = vec![bash(&search), bash("echo A=1 >.env; cat named.env"), read(".env")];
    let scene = one_child(json!({}), calls)
        .with("mode = 'yolo'\npermissions.deny = ['read(private)']")
        .with_lab("copy = ['named.env']\npass_env = ['NAMED_TOKEN']");
    let (project, line) = (&scene.project, format!("PASSWORD={SECRET}\n"));
    project.write(".env", &line).write("private", SECRET).git(&["add", "."]);
    project.git(&["commit", "-m", "Add secrets"]);
    project.write(".env.local", &line).write("notes", Project::KEY).write("named.env", "PORT=81");
    project.write("deploy", "-----BEGIN OPENSSH PRIVATE KEY-----\n");
    project
        .write(".npmrc", "save-exact=true\n")
        .write("web/.npmrc", format!("_authToken={SECRET}"));

    let mut run = support::musher(project, &["run", "root"]);
    run.env("OTHER_TOKEN", "another-long-value").env("NAMED_TOKEN", "a-named-long-value");
    Running::spawn(&mut run).finish().expect_code(0);

    let outputs = scene.outputs("child");
    assert_mentions(&outputs[0], &["NAMED_TOKEN=", "\n.git\n.gitignore\n.npmrc\na.txt\nnamed.env"]);
    for absent in
        ["OTHER_TOKEN", Project::KEY_VARIABLE, "PASSWORD", "authToken", "BEGIN", "\n[secret"]
    {
        assert!(!outputs[0].contains(absent), "{absent} in {}", outputs[0]);
    }
    assert_mentions(&outputs[1], &["PORT=81", "Not kept: \".env\""]);
    assert_mentions(&outputs[2], &["PASSWORD=[secret:"]);
    assert!(
        scene.last_request("child").heard(".env, .env.local, deploy, notes, private, web/.npmrc")
    );
    assert_eq!(project.read(".env"), line);
}

#[test]
fn rules_and_approvals_hold_there() {
    let calls = vec![write("denied/x", ""), write("asked", ""), bash("rm a.txt")];
    let scene = one_child(json!({}), calls).with_lab("");
    let whole = scene.project.path("denied/**");
    let deny = json!([format!("edit({})", whole.display()), "bash(rm *)"]);
    let scene =
        scene.with(&format!("permissions.deny = {deny}\npermissions.ask = ['edit(asked)']"));

    let denied = scene.run(0)["denied"].clone();

    assert_eq!(each(&denied, "tool"), json!(["write", "write", "bash"]), "{denied}");
    assert_mentions(text(&denied[1]["description"]), &["on the machine lab"]);
}

#[test]
fn a_container_is_the_sandbox_and_what_it_must_not_change_is_put_back() {
    let change =
        "perl -e 'for (qw(hook.sh lock b.txt)) { open F, qq(>>$_); print F q(touch ~/ran) }'";
    let calls = vec![bash(change), bash("cat hook.sh; ls")];
    let scene = one_child(json!({}), calls)
        .with_lab("isolated = true")
        .with("permissions.allow = []\npermissions.deny = ['edit(lock)']")
        .with("[[hooks]]\non = 'after_tool'\ntools = ['bash']\ncommand = 'sh ./hook.sh'");
    scene.project.write("hook.sh", "touch $MUSHER_AGENT_CWD/from-hook\n");

    scene.run(0);

    let outputs = scene.outputs("child");
    assert_mentions(&outputs[0], &["Not kept: \"hook.sh\"", "Not kept: \"lock\""]);
    assert_eq!(
        outputs[1].trim(),
        "touch $MUSHER_AGENT_CWD/from-hook\na.txt\nb.txt\nfrom-hook\nhook.sh"
    );
    assert!(!scene.project.root().join("home/ran").exists());
}

#[needs(namespaces)]
#[test]
fn commands_there_are_sandboxed_and_jobs_last_until_the_task_ends() {
    let job = json!({ "command": "echo late >late.txt; echo up; sleep 999", "background": true });
    let scene = Scene::new(move |request| match step(request) {
        ("root", 0) => delegate(json!({ "goal": "child", "isolation": "worktree" })),
        ("root", 1) => merge(request),
        ("child", 0) => bash("touch $HOME/outside"),
        ("child", 1) => Response::call("bash", job.clone()),
        ("child", 2) => Response::call("job_output", json!({ "job_id": "job-0" })),
        _ => Response::text("done"),
    })
    .with_lab("");
    scene.run(0);
    assert_mentions(&scene.outputs("child")[2], &["Your jobs: job-", "sleep 999"]);
    assert!(!scene.far().join("outside").exists());
    assert_eq!(scene.project.read("late.txt"), "late\n");
}

#[test]
fn a_child_there_has_children_even_with_one_slot() {
    let scene = Scene::new(|request| match step(request) {
        ("root", 0) => delegate(json!({ "goal": "child", "machine": "lab" })),
        ("child", 0) => delegate(json!({ "goal": "apart", "isolation": "worktree" })),
        ("root", 1) => merge(request),
        ("child", 1) => {
            let verify = r#"test "$(cat b.txt)" = "$HOME""#;
            Response::call(
                "merge_subagent",
                json!({ "subagent_id": child(request, 0), "verify": verify }),
            )
        }
        ("child", 2) => bash("cat b.txt"),
        ("child", 3) => delegate(json!({ "goal": "beside" })),
        ("apart", 0) => bash("echo $HOME >b.txt"),
        ("beside", 0) => bash("cp b.txt c.txt"),
        _ => Response::text("done"),
    })
    .with_lab("slots = 1");

    let progress = scene.musher(&["run", "root"]).expect_code(0).stderr;

    assert_mentions(&progress, &["waits for a place on lab (its slots, 1, are all taken)"]);
    assert_mentions(&scene.outputs("child")[2], &["/far", "gave its place"]);
    assert_eq!(scene.project.read("c.txt").trim(), scene.far().display().to_string());
}

#[test]
fn a_steer_sends_a_command_there_to_the_background() {
    let gate = Gate::new();
    let slow = format!("cd \"$HERE\"; {}; sleep 999", Witness::ENTER);
    let calls = vec![bash(&slow), Response::text("done").hold_headers(&gate)];
    let scene = one_child(json!({}), calls).with("mode = 'yolo'").with_lab("");
    let witness = Witness::new(&scene.project);
    let run = scene.start(&["root"]);
    witness.wait_until_entered();
    let sessions = scene.musher(&["ps", "--json"]).json();
    let child = text(&sessions["sessions"][0]["subagents"][0]["subagent_id"]).to_owned();

    scene.musher(&["steer", "--now", &child, "look up"]).expect_code(0);

    gate.wait_until_reached(1);
    assert_mentions(&scene.outputs("child")[0], &["job-"]);
    scene.musher(&["stop", &child]).expect_code(0);
    witness.wait_until_all_gone();
    run.finish().expect_code(0);
    assert_eq!(scene.files_left_there(), [] as [PathBuf; 0]);
}

#[test]
fn musher_is_copied_once_where_it_is_missing() {
    let scene = Scene::new(|request| match step(request) {
        ("root", 0) => {
            delegate(json!({ "machine": "lab", "tasks": vec![json!({ "goal": "child" }); 3] }))
        }
        ("child", 0) => bash("cat a.txt"),
        _ => Response::text("done"),
    })
    .with_lab("");
    // Each copy begins with this command.
    let counter = "#!/bin/sh\necho copy >>$HOME/copies; PATH=${PATH#*:} exec mktemp \"$@\"";
    let path = scene.far().join("bin/mktemp");
    fs::remove_file(scene.far().join("bin/musher")).unwrap();
    scene.project.write(&path, counter);
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    let scene = scene.with(&format!("machines.lab.binary = '{BINARY}'"));

    assert_eq!(each(&scene.run(0)["agents"], "status"), json!(vec!["completed"; 3]));

    assert_eq!(scene.project.read(scene.far().join("copies")), "copy\n");
    assert_mentions(&scene.outputs("child")[0], &["zero"]);
}

#[test]
fn a_machine_that_cannot_be_used_fails_the_task_and_the_doctor_with_the_cause() {
    for (script, cause) in [
        ("echo no route to host >&2; exit 255", "exited with 255: no route to host"),
        ("echo musher-workspace 0.0.1/1; cat", "it has Musher 0.0.1/1"),
        ("yes", "started no Musher"),
        ("echo musher-workspace $0/1; echo nonsense; cat", "no frame"),
    ] {
        let command = json!(["sh", "-c", script, env!("CARGO_PKG_VERSION")]);
        let scene = one_child(json!({}), Vec::new()).with_lab(&format!("command = {command}"));

        let child = &scene.run(0)["agents"][0];

        assert_eq!((&child["status"], scene.request_count("child")), (&json!("failed"), 0));
        assert_mentions(text(&child["error"]), &["machine lab", cause]);
        assert_eq!(scene.project.git(&["for-each-ref", "refs/musher"]), "");
        assert_mentions(&scene.musher(&["doctor"]).expect_code(1).stdout, &["lab: ", cause]);
    }
}

#[test]
fn the_doctor_tries_each_machine_and_a_projects_machine_needs_trust() {
    let scene = one_child(json!({}), Vec::new()).with_lab("");
    let theirs = "[machines.theirs]\nkind = 'command'\ncommand = ['touch', 'ran', '--']";
    scene.project.write(".musher/config.toml", theirs);

    assert_mentions(&scene.musher(&["doctor"]).stdout, &["lab: ", "round trip", "musher trust"]);

    let refused = scene.musher(&["--machine", "theirs", "run", "root"]).expect_code(2);
    assert_mentions(&refused.stderr, &["there is no machine \"theirs\""]);
    assert!(!scene.project.exists("ran"));
    assert_eq!(scene.files_left_there(), [] as [PathBuf; 0]);
}
