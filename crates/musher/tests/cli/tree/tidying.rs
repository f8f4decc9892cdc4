//! The removal of what old sessions leave.

use std::{fs, path::Path};

use musher_testkit::Signal;

use super::*;

/// Makes everything in Musher's home look decades old.
fn age(scene: &Scene) {
    let mut find = scene.project.command("find");
    find.arg(scene.project.musher_home());
    // The kernel keeps users out of an overlay's work folder.
    find.args(["-path", "*/overlay-work/work", "-prune", "-o"]);
    let touch = ["-exec", "touch", "-h", "-t", "200001010000", "{}", "+"];
    Running::spawn(find.args(touch)).finish().expect_code(0);
}

fn tidy(scene: &Scene) {
    age(scene);
    scene.start(&["another"]).finish().expect_code(0);
}

#[test]
fn an_old_worktree_loses_its_folder_only_if_no_work_goes_with_it() {
    let scene = Scene::new(|request| match step(request) {
        ("root", 0) => {
            let tasks = ["merged", "resumed", "ignored", "edited"].map(|it| json!({ "goal": it }));
            delegate(json!({ "isolation": "worktree", "tasks": tasks }))
        }
        ("root", 1) => bash(&format!("{}; sleep 600", Witness::ENTER)),
        ("root", 2) => {
            delegate(json!({ "tasks": [{ "goal": "more", "resume": child(request, 1) }] }))
        }
        ("root", 3) => Response::calls(
            (0..4).map(|it| ("merge_subagent", json!({ "subagent_id": child(request, it) }))),
        ),
        ("ignored", 0) => bash("touch ignored; echo work > a.log"),
        (name @ ("merged" | "resumed" | "edited"), 0) => bash(&format!("echo work > {name}")),
        ("resumed", 2) => bash("echo more >> resumed"),
        _ => Response::text("done"),
    });
    scene.project.write(".gitignore", "*.log\nwitness\n").git_init();
    let witness = Witness::new(&scene.project);
    let run = scene.start(&["root"]);
    witness.wait_until_entered();
    let (session, results) = (scene.session(), results(&scene.last_request("root")));
    let folders = [0, 1, 2, 3].map(|it| Path::new(text(&results[it]["worktree"]["path"])));
    fs::write(folders[3].join("edited"), "the user's\n").unwrap();

    tidy(&scene);
    assert_eq!(folders.map(Path::exists), [true; 4], "their session is open");
    run.signal(Signal::KILL);
    run.finish();
    witness.wait_until_all_gone();
    tidy(&scene);
    assert_eq!(folders.map(Path::exists), [false, false, true, true]);

    scene.start(&["--resume", &session]).finish().expect_code(0);
    let merged = ["merged", "resumed", "edited"].map(|it| scene.project.read(it));
    assert_eq!(merged, ["work\n", "work\nmore\n", "the user's\n"]);
}

#[test]
fn old_litter_caches_and_surplus_copies_go_once_a_day() {
    let scene = Scene::new(|_| Response::text("done"));
    let home = scene.project.musher_home();
    let make = |path: String| {
        let path = home.join(path);
        fs::create_dir_all(&path).map(|()| path).unwrap()
    };
    scene.run(0);
    let session = scene.session();
    let litter = ["worktrees/.scratch-a", "worktrees/sa-a.removed", "caches/project/slot-a"];
    let litter = litter.map(|it| make(it.into()));
    let copies = (1..=101).flat_map(|it| {
        [format!("worktrees/{it}.kept"), format!("snapshots/undone/{session}/{it}")].map(make)
    });
    let copies = Vec::from_iter(copies);
    let left = || [&litter[..], &copies].map(|all| all.iter().filter(|it| it.exists()).count());

    age(&scene);
    fs::write(home.join("layers/tidied"), "today").unwrap();
    scene.run(0);
    assert_eq!(left(), [3, 202]);
    tidy(&scene);
    assert_eq!(left(), [0, 200]);
}
