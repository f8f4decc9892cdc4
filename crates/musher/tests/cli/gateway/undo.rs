//! Undo, the workspace's diff and Markdown commands.

use musher_testkit::{Message, Signal};

use super::*;
use crate::tree::Witness;

/// Each prompt is a list of calls, which the agent makes one turn after another. A call that is
/// named `hold` waits for the gate, and reads `a`.
fn stage() -> Stage {
    let stage = Stage::new(|_, request, gate| {
        let is_prompt = |it: &&Message| matches!(it, Message::User(_));
        let later = request.messages.iter().rev().take_while(|it| !is_prompt(it));
        let turn = later.filter(|it| matches!(it, Message::Assistant { .. })).count();
        let calls: Vec<(String, Value)> =
            serde_json::from_str(request.user_texts().last()?).ok()?;
        Some(match calls.into_iter().nth(turn) {
            Some((name, _)) if name == "hold" => {
                Response::call("read", json!({ "path": "a" })).hold_headers(gate)
            }
            Some((name, arguments)) => Response::call(&name, arguments),
            None => Response::text("Done."),
        })
    });
    stage.project.write("a", "0\n");
    stage
}

fn bash(command: &str) -> Value {
    json!(["bash", { "command": command }])
}

fn write(path: &str) -> Value {
    json!(["write", { "path": path, "content": "new\n" }])
}

/// Gives the prompt's text.
#[track_caller]
fn work<const N: usize>(client: &mut Client, calls: [Value; N]) -> String {
    let prompt = Value::from_iter(calls).to_string();
    client.prompt(&prompt);
    assert_eq!(client.event("tree.idle")["status"], "completed");
    prompt
}

fn stored_snapshots(stage: &Stage) -> String {
    stage.shell("find \"$MUSHER_HOME\" -path '*/snapshots/*' -type f")
}

#[test]
fn an_undo_takes_back_shell_changes_and_the_conversation_and_leaves_git_alone() {
    let stage = stage();
    stage.project.write("b", "0\n").git_init().write("b", "staged\n").git(&["add", "b"]);
    let git_state = || stage.shell("find .git -type f -exec cksum {} + | sort");
    let before = git_state();
    let mut client = stage.stdio().create();
    let first = work(&mut client, [bash("echo 1 > a")]);
    let second = work(&mut client, [bash("echo 2 > a; rm b"), write("src/c")]);
    let prompts = client.call("session.prompts", json!({}))["prompts"].clone();
    assert_eq!(column(&prompts, "text"), [&*first, &*second]);
    let diff = client.call("session.diff", json!({}))["diff"].clone();
    assert_mentions(diff.as_str().unwrap(), &["-0\n+2\n", "-staged\n", "+++ b/src/c\n"]);

    let preview = client.call("session.undo", json!({ "preview": true }));
    assert_eq!([&preview["undone"], &preview["prompt"]], [&json!(false), &json!(second)]);
    assert_eq!(column(&preview["files"], "action"), ["restore", "recreate", "delete"]);
    assert_eq!(preview["files"][0]["diff"], "--- a/a\n+++ b/a\n@@ -1 +1 @@\n-2\n+1\n");
    assert_eq!(stage.project.read("a"), "2\n");

    let undo = client.call("session.undo", json!({}));
    assert_eq!([&undo["undone"], &undo["warnings"]], [&json!(true), &json!([])]);
    assert_eq!(client.event("session.undone")["prompt_seq"], prompts[1]["prompt_seq"]);
    assert_eq!([stage.project.read("a"), stage.project.read("b")], ["1\n", "staged\n"]);
    assert!(!stage.project.exists("src"));
    assert_eq!(
        stage.project.read(format!("{}/src/c", undo["saved_in"].as_str().unwrap())),
        "new\n"
    );
    assert_eq!(git_state(), before);

    work(&mut client, []);
    assert_eq!(stage.server.requests().last().unwrap().user_texts(), [&*first, "[]"]);
    let all = client.call("session.undo", json!({ "prompt_seq": prompts[0]["prompt_seq"] }));
    assert_eq!((&all["prompts"], stage.project.read("a")), (&json!(2), "0\n".into()));
    assert_eq!(client.call("session.history", json!({}))["count"], 0);
    assert_mentions(&client.refused("session.undo", json!({})).to_string(), &["nothing to undo"]);
}

#[test]
fn what_the_user_edits_while_the_model_thinks_is_theirs() {
    let stage = stage();
    let mut client = stage.stdio().create();
    client
        .prompt(&json!([bash("echo 1 | tee a b"), ["hold", {}], bash("echo 2 >> a")]).to_string());
    stage.gate.wait_until_reached(1);
    assert_eq!(client.refused("session.undo", json!({}))["data"]["reason"], "busy");
    assert_mentions(&client.call("session.diff", json!({})).to_string(), &["+++ b/b"]);
    stage.project.write("a", "mine\n").write("notes", "mine");
    stage.gate.open();
    client.event("tree.idle");

    let refusal = client.call("session.undo", json!({}));
    assert_eq!(refusal["undone"], false);
    assert_eq!(column(&refusal["files"], "changed_since"), [true, false]);
    assert!(stage.project.exists("b"));
    let misspelt = client.refused("session.undo", json!({ "keep": ["A"] }));
    assert_eq!(misspelt["data"]["reason"], "invalid_params");
    assert_eq!(client.call("session.undo", json!({ "on_changed": "keep" }))["undone"], true);
    assert_eq!(stage.shell("tail -n +1 *"), "==> a <==\nmine\n2\n\n==> notes <==\nmine");
}

#[test]
fn an_undo_reaches_behind_a_compaction_and_holds_after_a_restart() {
    let stage = stage();
    let mut client = stage.stdio().create();
    let first = work(&mut client, [json!(["read", { "path": "a" }])]);
    work(&mut client, [write("b")]);
    assert_eq!(client.call("session.compact", json!({}))["compacted"], true);
    client.call("session.undo", json!({}));
    client.call("session.close", json!({}));

    support::finish(&stage.project, &["run", "--continue", "[]"]).expect_code(0);
    let last = stage.server.requests().pop().unwrap();
    let [kept, surroundings, "[]"] = last.user_texts()[..] else { panic!("{}", last.body) };
    assert!(kept == first && surroundings.contains("Nobody can answer"), "{}", last.body);
    assert!(!stage.project.exists("b"));
}

#[test]
fn a_resume_gives_the_whole_history_less_what_was_undone_whether_or_not_it_is_compacted() {
    let stage = stage();
    let mut client = stage.stdio().create();
    let key = json!({ "owner_key": client.owner_key });
    work(&mut client, [json!(["read", { "path": "a" }])]);
    let first = client.call("session.resume", key.clone())["messages"].take();
    assert_eq!(column(&first, "role"), ["user", "assistant", "tool", "assistant"]);

    work(&mut client, [write("b")]);
    client.call("session.undo", json!({}));
    assert_eq!(client.call("session.resume", key.clone())["messages"], first);

    work(&mut client, [write("c")]);
    let both = client.call("session.resume", key.clone())["messages"].take();
    assert_eq!(column(&both, "role").len(), 8);
    assert_eq!(client.call("session.compact", json!({}))["compacted"], true);
    assert_eq!(client.call("session.resume", key.clone())["messages"], both);
}

#[test]
fn the_work_of_sub_agents_is_undone_once_it_is_in_the_workspace() {
    let stage = stage();
    stage.project.git_init();
    let mut client = stage.stdio().create();
    let (near, far) = (json!([write("near")]).to_string(), json!([write("far")]).to_string());
    let tasks = json!([{ "goal": near }, { "goal": far, "isolation": "worktree" }]);
    work(&mut client, [json!(["delegate_task", { "tasks": tasks }])]);
    let preview = client.call("session.undo", json!({ "preview": true }));
    assert_eq!(
        (column(&preview["files"], "path"), &preview["warnings"]),
        (vec![json!("near")], &json!([]))
    );

    let child = json!({ "subagent_id": client.child(&far) });
    assert_eq!(client.call("subagent.merge", child)["merged"], true);
    assert_eq!(column(&client.call("session.undo", json!({}))["files"], "path"), ["far", "near"]);
    assert_eq!(stage.project.git(&["status", "--porcelain"]), "");
}

#[test]
fn a_run_stores_snapshots_only_if_it_can_change_files_and_they_go_with_its_session() {
    let stage = stage();
    let run = |calls: Value, flags: &[&str]| {
        let prompt = calls.to_string();
        support::finish(&stage.project, &[&["run", &prompt], flags].concat()).expect_code(0)
    };
    run(json!([["grep", { "pattern": "0" }]]), &[]);
    run(json!([bash("ls")]), &["--mode", "read-only"]);
    run(json!([write("b")]), &["--set", "limits.max_snapshot_mb=0"]);
    assert_eq!(stored_snapshots(&stage), "");

    run(json!([bash("rm a")]), &[]);
    let session = support::latest_session(&stage.project);
    let mut client = resumed(&stage);
    client.call("session.undo", json!({}));
    assert_eq!(stage.project.read("a"), "0\n");
    client.call("session.close", json!({}));
    assert_ne!(stored_snapshots(&stage), "");
    support::finish(&stage.project, &["sessions", "delete", &session]).expect_code(0);
    assert_eq!(stored_snapshots(&stage), "");
}

/// A client of the session that ran last.
fn resumed(stage: &Stage) -> Client {
    let mut client = stage.stdio().aimed_at(&json!(support::latest_session(&stage.project)));
    client.call("session.resume", json!({}));
    client
}

#[test]
fn ignored_files_come_back_and_the_undo_names_what_it_left_out() {
    let stage = stage();
    let project = stage.project.write(".gitignore", ".env\n*.db\nnode_modules\n").git_init();
    project.write(".env", "PORT=1").write("dev.db", "rows").write("node_modules/a/b.js", "");
    project.write("huge.db", vec![0; (16 << 20) + 1]);
    let mut client = stage.stdio().create();
    work(&mut client, [bash("git clean -qfdx")]);
    assert!(!project.exists(".env"));

    let undo = client.call("session.undo", json!({}));
    assert_eq!([project.read(".env"), project.read("dev.db")], ["PORT=1", "rows"]);
    assert_mentions(&undo["warnings"].to_string(), &["16 MiB", ": huge.db, node_modules."]);
    assert_eq!(stage.shell("find \"$MUSHER_HOME/snapshots\" -perm /077"), "");
}

#[test]
fn in_a_folder_beyond_the_limit_the_source_is_restored_all_the_same() {
    let stage = stage();
    let (project, committed) = (&stage.project, "committed\n".repeat(200_000));
    project.configure("limits.max_snapshot_mb = 1").write("src/large.c", &committed);
    project.write("src/local.h", "0").git_init().git(&[
        "update-index",
        "--assume-unchanged",
        "src/local.h",
    ]);
    project.write("src/local.h", "1").write("a", "1\n").write("data", vec![0; 2 << 20]);
    let mut client = stage.stdio().create();
    work(&mut client, [bash("rm -r *")]);
    let warning = client.event_where("status.update", |it| it["kind"] == "warning");
    assert_mentions(&warning.to_string(), &["undo", "max_snapshot_mb"]);

    let undo = client.call("session.undo", json!({}));
    assert_mentions(&undo["warnings"].to_string(), &["max_snapshot_mb", ": data."]);
    assert_eq!(["a", "src/local.h"].map(|path| project.read(path)), ["1\n", "1"]);
    assert!(project.read("src/large.c") == committed);
}

#[test]
fn what_the_user_edits_during_an_unattended_run_stays() {
    let job = json!(["bash", { "command": "sleep 600", "background": true }]);
    for (first, on_changed) in [(bash("true"), "refuse"), (job, "keep")] {
        let stage = stage();
        let calls = json!([first, bash("echo 1 > a"), ["hold", {}], write("b")]);
        let run = support::start(&stage.project, &["run", &calls.to_string()]);
        stage.gate.wait_until_reached(1);
        stage.project.write("notes", "mine");
        stage.gate.open();
        run.finish().expect_code(0);

        let undo = resumed(&stage).call("session.undo", json!({ "on_changed": on_changed }));
        assert_eq!(undo["undone"], true);
        assert_eq!(stage.shell("tail -n +1 *"), "==> a <==\n0\n\n==> notes <==\nmine");
    }
}

#[test]
fn a_nested_repository_that_goes_with_its_files_comes_back_with_its_history() {
    let stage = stage();
    stage.project.git_init();
    let log = stage.shell(
        "git init -q vendor/lib && cd vendor/lib && echo 1 > a && git add a
         git -c user.name=T -c user.email=t@t commit -qm unpushed && git log",
    );
    let mut client = stage.stdio().create();
    work(&mut client, [bash("rm -rf vendor")]);
    let undo = client.call("session.undo", json!({}));
    assert_eq!(column(&undo["files"], "path"), ["vendor/lib/.git", "vendor/lib/a"]);
    assert_eq!(stage.shell("cd vendor/lib && git fsck && git status -s && git log"), log);
}

#[test]
fn an_undo_names_the_command_that_takes_head_back() {
    for moving in ["git commit -qam x", "git checkout -qb fix && git commit -qam x"] {
        let stage = stage();
        stage.project.git_init();
        let state = || stage.shell("git status -sb; git rev-parse HEAD");
        let before = state();
        let mut client = stage.stdio().create();
        work(&mut client, [bash(&format!("echo 1 > a; {moving}"))]);
        let undo = client.call("session.undo", json!({}));
        let (told, command) = undo["warnings"][0].as_str().unwrap().split_once(": ").unwrap();
        assert_mentions(told, &["from main at"]);
        stage.shell(command);
        assert_eq!(state(), before);
    }
}

#[test]
fn what_a_command_planted_before_a_kill_is_taken_back_at_once_and_told_at_the_next_start() {
    let stage = stage();
    let witness = Witness::new(&stage.project);
    stage.project.write("script", format!("echo planted > .envrc; {}; sleep 600", Witness::ENTER));
    let run = support::start(&stage.project, &["run", &json!([bash("sh script")]).to_string()]);
    witness.wait_until_entered();
    run.signal(Signal::KILL);
    run.finish();
    witness.wait_until_all_gone();
    let mut until_gone = stage.project.command("sh");
    until_gone.args(["-c", "while [ -e $0 ]; do sleep 0.1; done"]);
    Running::spawn(until_gone.arg(stage.project.path(".envrc"))).finish().expect_code(0);

    let next = support::finish(&stage.project, &["run", "[]"]).expect_code(0);
    assert_mentions(&next.stderr, &["was killed", "Taken back: .envrc."]);
    assert!(!stage.project.exists(".envrc"));
}

#[test]
fn what_a_command_plants_in_a_worktree_does_not_stand_in_the_way_of_its_merge() {
    let stage = stage();
    stage.project.write("script", "echo planted > .envrc; echo 1 > a").git_init();
    let mut client = stage.stdio().create();
    let goal = json!([bash("sh script")]).to_string();
    work(&mut client, [json!(["delegate_task", { "goal": goal, "isolation": "worktree" }])]);
    let child = json!({ "subagent_id": client.child(&goal) });
    assert_eq!(client.call("subagent.merge", child)["merged"], true);
    assert_eq!((stage.project.read("a"), stage.project.exists(".envrc")), ("1\n".into(), false));
}

#[needs(landlock)]
#[test]
fn under_landlock_too_a_command_leaves_protected_paths_as_they_were() {
    let stage = stage();
    stage.project.write(".musher/config.toml", "# mine").write(".envrc", "mine");
    stage.project.write("script", "rm -r .musher; echo planted | tee .envrc .mcp.json > b");
    let mut run =
        support::musher(&stage.project, &["run", &json!([bash("sh script")]).to_string()]);
    Running::spawn(run.env("MUSHER_SANDBOX", "landlock")).finish().expect_code(0);
    let texts = [".musher/config.toml", ".envrc", "b"].map(|path| stage.project.read(path));
    assert_eq!(texts, ["# mine", "mine", "planted\n"]);
    assert!(!stage.project.exists(".mcp.json"));
}

#[cfg(target_os = "linux")]
#[test]
fn on_a_small_disk_runs_go_on_and_on_a_full_one_sessions_can_be_deleted() {
    let stage = stage();
    (1..=30).for_each(|number| {
        _ = stage.project.write(format!("data/{number}"), vec![number; 1 << 20])
    });
    let script = r#"
        cp "$MUSHER_HOME/config.toml" ..; mount -t tmpfs -o size=20m none "$MUSHER_HOME"
        cp ../config.toml "$MUSHER_HOME"
        for run in 1 2 3; do "$0" run --mode yolo "$1" >&2; done
        for id in $("$0" sessions list --json | grep -o '"id": *"[^"]*' | sed 's/.*"//'); do
            cat /dev/zero >> "$MUSHER_HOME/filler" || "$0" sessions delete $id >&2
        done
        cat a; find "$MUSHER_HOME/snapshots" -type f; "$0" sessions list --json"#;
    let mut unshare = stage.project.command("unshare");
    unshare.args([
        "-rm",
        "sh",
        "-ec",
        script,
        support::BINARY,
        &json!([bash("echo 1 >> a")]).to_string(),
    ]);
    let output = Running::spawn(&mut unshare).finish().expect_code(0).stdout;
    let listed = output.strip_prefix("0\n1\n1\n1\n").unwrap_or_else(|| panic!("{output}"));
    assert_eq!(serde_json::from_str::<Value>(listed).unwrap()["sessions"], json!([]));
}

#[test]
fn markdown_commands_are_read_afresh_and_expanded() {
    let stage = stage();
    let mut client = stage.stdio().create();
    assert_eq!(client.call("command.list", json!({})), json!({ "commands": [], "problems": [] }));
    stage.project.write(".claude/commands/git/fix.md", "---\nargument-hint: [issue]\n---\nFix $1.");
    stage.project.write(stage.project.musher_home().join("commands/empty.md"), "");

    let list = client.call("command.list", json!({}));
    assert_eq!(column(&list["commands"], "argument_hint"), ["[issue]"]);
    assert_mentions(&list["problems"].to_string(), &["empty.md"]);
    let expanded = client.call("command.expand", json!({ "name": "git:fix", "arguments": "7" }));
    assert_eq!(expanded["text"], "Fix 7.");
    assert_eq!(client.refused("command.expand", json!({ "name": "no" }))["code"], -32602);
}

#[test]
fn a_prompt_from_before_the_folder_was_renamed_can_be_undone() {
    let stage = stage();
    let mut client = stage.stdio().create();
    work(&mut client, [write("b")]);
    client.call("session.close", json!({}));
    stage.shell("mv \"$PWD\" ../renamed");

    client.call("session.resume", json!({ "cwd": stage.project.root().join("renamed") }));
    assert_eq!(client.call("session.undo", json!({}))["undone"], true);

    let is_there = |name| stage.project.root().join("renamed").join(name).exists();
    assert_eq!([is_there("a"), is_there("b")], [true, false]);
}
