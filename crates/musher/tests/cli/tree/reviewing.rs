//! A reviewer in another child's worktree.

use super::*;

#[test]
fn a_reviewer_sees_the_unmerged_work_and_cannot_change_it() {
    let write = |content| json!({ "path": "a.txt", "content": content });
    let scene = Scene::new(move |request| match step(request) {
        ("root", 0) => delegate(json!({ "goal": "child", "isolation": "worktree" })),
        ("root", 1) => {
            let (host, files) = (child(request, 0), ["a.txt"]);
            delegate(json!({ "goal": "review", "worktree_of": host, "files": files }))
        }
        ("root", 2) => {
            Response::call("merge_subagent", json!({ "subagent_id": child(request, 0) }))
        }
        ("child", 0) => Response::call("write", write("the work")),
        ("review", 0) => {
            Response::call("read", json!({ "path": "a.txt" })).and_call("write", write("spoilt"))
        }
        _ => Response::text("done"),
    });
    scene.project.write("old.txt", "").git_init();

    let report = scene.run(0);

    assert_mentions(&scene.last_request("review").last_results()[0].text, &["the work"]);
    assert_mentions(scene.last_request("review").task(), &["the work"]);
    assert_mentions(text(&report["agents"][1]["denied"][0]["description"]), &["read-only"]);
    assert_eq!(scene.project.read("a.txt"), "the work");
}
