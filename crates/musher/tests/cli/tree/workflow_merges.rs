//! The merge queue: work is checked on the merged files, and only what passes lands.

use super::{workflows::returned, *};

/// Fails if the numbers in the `*.n` files add up to more than 10.
const CHECK: &str = "test $(($(cat *.n | paste -sd+))) -le 10";

fn write(path: &str, content: &str) -> Response {
    Response::call("write", json!({ "path": path, "content": content }))
}

fn in_repository(script: impl FnMut(&Request) -> Response + Send + 'static) -> Scene {
    let scene = Scene::new(script).with("mode = 'yolo'");
    scene.project.write("base.n", "1\n").write("list", "start\n").git_init();
    scene
}

#[track_caller]
fn assert_worktrees(scene: &Scene, count: usize) {
    let refs = scene.project.git(&["for-each-ref", "refs/musher/sa-*"]);
    let folders = std::fs::read_dir(scene.project.musher_home().join("worktrees"))
        .expect("a folder")
        .flatten();
    let notes = folders.filter(|it| it.path().extension() == Some("json".as_ref()));
    assert_eq!((refs.lines().count(), notes.count()), (count, count), "{refs}");
}

#[test]
fn work_that_passes_alone_but_not_together_is_not_applied() {
    let scene = in_repository(|request| match step(request) {
        ("root", 0) => delegate(
            json!({ "isolation": "worktree", "verify": CHECK, "tasks": [{ "goal": "a" }, { "goal": "b" }] }),
        ),
        ("root", turn @ (1 | 2)) => {
            let verify = format!("touch litter; {CHECK}");
            Response::call(
                "merge_subagent",
                json!({ "subagent_id": child(request, turn - 1), "verify": verify }),
            )
        }
        (goal @ ("a" | "b"), 0) => write(&format!("{goal}.n"), "6\n"),
        _ => Response::text("done"),
    });
    scene.run(0);
    let request = scene.last_request("root");
    let merges = Value::from_iter(request.results()[1..].iter().map(|result| result.json()));
    assert_eq!(each(&merges, "status"), json!(["merged", "verify_failed"]));
    assert_eq!(merges[1]["verify"]["exit_code"], 1);
    assert_eq!(scene.project.git(&["status", "--short"]).trim(), "?? a.n");
    assert_worktrees(&scene, 1);
}

#[test]
fn with_retries_a_conflict_or_a_failed_check_goes_back_to_the_child_on_the_new_base() {
    let scene = in_repository(|request| {
        let is_told = |text| request.user_texts().last().is_some_and(|it| it.contains(text));
        match step(request) {
            ("idle", _) => Response::text("nothing to do"),
            ("large", 0) => write("large.n", "99\n"),
            ("large", 2) if request.heard("fails a check") => bash("echo 2 > large.n"),
            ("hopeless", 0) => write("hopeless.n", "99\n"),
            ("large" | "hopeless", _) => Response::text("done"),
            (goal, 0) => bash(&format!("echo {goal} >> list")),
            (_, 2) if is_told("in conflict") => bash("sed -i '/^[<=>]/d' list"),
            _ => Response::text("done"),
        }
    });
    let script = format!(
        "const goals = ['a', 'b', 'c', 'large', 'hopeless', 'idle']
        const children = await Promise.all(goals.map((it) => task(it, {{ isolation: 'worktree' }})))
        const merges = children.map((it) => merge(it, {{ verify: '{CHECK}', retries: 1 }}))
        return (await Promise.all(merges)).map((it) => it.status)"
    );
    let report = scene.start_script(&script, &[]).finish().expect_code(0).json();
    let statuses = json!(["merged", "merged", "merged", "merged", "verify_failed", "merged"]);
    assert_eq!(returned(&report), statuses, "{report}");
    assert_eq!(
        [scene.project.read("list"), scene.project.read("large.n")],
        ["start\na\nb\nc\n", "2\n"]
    );
    assert_eq!(each(&report["failures"], "subject"), json!(["hopeless"]));
    assert_eq!(report["failures"][0]["subagent_id"], report["agents"][4]["subagent_id"]);
    assert_worktrees(&scene, 1);
}

#[test]
fn a_merge_that_a_crash_cuts_off_is_checked_and_made_after_the_resume() {
    let scene = in_repository(|request| match request.turn() {
        0 => write("a.n", "1\n"),
        _ => Response::text("done"),
    });
    let (fifo, once) = (scene.project.root().join("fifo"), scene.project.root().join("once"));
    Running::spawn(scene.project.command("mkfifo").arg(&fifo)).finish().expect_code(0);
    let (fifo, once) = (fifo.display().to_string(), once.display());
    let script = format!(
        "const verify = 'test -e {once} || (touch {once}; echo > {fifo}; sleep 999)'
        return merge(await task('a', {{ isolation: 'worktree' }}), {{ verify }})"
    );
    let run = scene.start_script(&script, &[]);
    Running::spawn(scene.project.command("cat").arg(&fifo)).finish().expect_code(0);
    run.signal(musher_testkit::Signal::KILL);
    run.finish();
    assert!(!scene.project.exists("a.n"));

    let report = scene.resume().finish().expect_code(0).json();
    assert_eq!(returned(&report)["applied"], json!(["a.n"]));
    assert_worktrees(&scene, 0);
}

#[test]
fn a_check_is_made_again_if_the_files_change_under_it_and_what_is_merged_stays_merged() {
    let scene = in_repository(|request| match request.turn() {
        0 => write(&format!("{}.n", who(request)), "4\n"),
        _ => Response::text("done"),
    });
    let script = format!(
        "const [a, b] = await Promise.all(['a', 'b'].map((it) => task(it, {{ isolation: 'worktree' }})))
        const first = await merge(a, {{ verify: 'true' }})
        const [second] = await Promise.all([
            merge(b, {{ verify: 'test -e late.n || {{ echo > {fifo}; cat {fifo}; }}; {CHECK}' }}),
            sh('cat {fifo}; echo 4 > late.n; echo > {fifo}'),
        ])
        return [first.status, second.status]",
        fifo = scene.project.root().join("fifo").display(),
    );
    Running::spawn(scene.project.command("mkfifo").arg("../fifo")).finish().expect_code(0);
    let report = scene.start_script(&script, &[]).finish().expect_code(0).json();
    assert_eq!(returned(&report), json!(["merged", "verify_failed"]));

    scene.project.write(scene.script_file(), script.replace("'true'", "':'"));
    assert_eq!(returned(&scene.resume().finish().expect_code(0).json())[0], "merged");
}

#[test]
fn sweep_changes_each_file_in_a_worktree_and_names_the_one_that_failed() {
    let scene = in_repository(|request| {
        match (request.task().split_once("Your file is "), request.turn()) {
            (Some((_, rest)), 0) => bash(&format!(
                "echo {} > {}",
                if rest.starts_with("bad") { 99 } else { 2 },
                &rest[..5]
            )),
            _ => Response::text("done"),
        }
    });
    scene.project.write("one.n", "1\n").write("bad.n", "1\n").git(&["add", "."]);
    let args =
        json!({ "goal": "Double it", "files": "???.n", "verify": CHECK, "retries": 0 }).to_string();
    let value = scene.musher(&["workflow", "run", "sweep", "--args", &args]).expect_code(0).json();
    assert_eq!(
        (&value["merged"], each(&value["not_merged"], "file")),
        (&json!(1), json!(["bad.n"]))
    );
    assert_eq!([scene.project.read("one.n"), scene.project.read("bad.n")], ["2\n", "1\n"]);
}

#[test]
fn best_of_merges_the_judges_choice_among_the_attempts_that_pass() {
    let scene = in_repository(|request| match step(request) {
        ("Pick a number", 0) => write("pick.n", &format!("{}\n", request.model)),
        ("Pick a number", _) => Response::text("done"),
        _ => Response::text(r#"{"best": 2, "why": "larger"}"#),
    });
    let provider =
        scene.musher(&["workflow", "run", "--json", "until", "--args", r#""true""#]).json();
    let provider = text(&provider["model"]).split('/').next().unwrap().to_owned();
    let models = ["3", "99", "5"].map(|number| format!("{provider}/{number}"));
    let args = json!({ "goal": "Pick a number", "verify": CHECK, "models": models }).to_string();
    let value =
        scene.musher(&["workflow", "run", "best-of", "--args", &args]).expect_code(0).json();
    assert_eq!((&value["passed"], &value["model"]), (&json!(2), &json!(models[2])));
    assert_eq!(scene.project.read("pick.n"), "5\n");
    assert_worktrees(&scene, 0);
}
