//! What the guard takes back, and what it leaves.

use std::fs;

use musher_protocol::{Action, Mode, ToolOutcome, ToolRequest};
use serde_json::json;

use crate::{
    Signals,
    request::{Undoable, Warnings},
    testing::{Agent, Project, is_rerun_with},
};

const IDENTITY: &str = "export GIT_CONFIG_GLOBAL=/dev/null GIT_{AUTHOR,COMMITTER}_{NAME,EMAIL}=t";

/// Runs `script` as the person would, outside any call.
#[track_caller]
#[expect(clippy::disallowed_methods, reason = "it stands for another program")]
fn person(project: &Project, script: &str) -> String {
    let mut bash = std::process::Command::new("bash");
    let script = format!("{IDENTITY}; {script}");
    let output = bash.args(["-ec", &script]).current_dir(project.path("")).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

async fn run(agent: &Agent, script: &str) -> String {
    agent.ok("bash", json!({ "command": format!("set -e; {IDENTITY}; {script}") })).await
}

fn full_path_of_git(project: &Project) -> String {
    person(project, "command -v git").trim_end().into()
}

/// A repository in `top`, whose branches `main` and `other` have different hooks.
fn with_branches(top: &str) -> Project {
    let project = Project::new();
    person(
        &project,
        &format!(
            "git init -qb main {top}; cd {top}; git commit -qm bare --allow-empty; git branch bare
         mkdir .husky; echo main > .husky/pre-commit; git add -A; git commit -qm main
         git checkout -qb other; echo other | tee .envrc > .husky/pre-commit; git add -A
         git commit -qm other; git checkout -q main"
        ),
    );
    project
}

/// Scripts keep the names from the policy, which would ask about a command that plainly writes one.
fn script(project: &Project, text: &str) -> String {
    fs::write(project.path("script"), text).unwrap();
    ". ./script".into()
}

#[tokio::test]
async fn what_a_command_plants_is_taken_back_and_kept_aside_even_without_snapshots() {
    let project = Project::with_settings(|settings| settings.limits.max_snapshot_mb = 0);
    project.put("web/.vscode/tasks.json", "mine");
    let planting = script(
        &project,
        "mkdir -p .husky .musher a/b; echo planted | tee .husky/pre-commit a/b/.envrc ok > web/.vscode/tasks.json
         mkdir other; ln -s other .claude; mkfifo .mcp.json; chmod 111 a/b",
    );
    let said = run(&project.agent(), &planting).await;

    let named =
        ".claude, .husky/pre-commit, .mcp.json, .musher, a/b/.envrc, web/.vscode/tasks.json.";
    assert!(said.contains(named) && said.contains("`write` and `edit` ask"), "{said}");
    assert_eq!(person(&project, "ls -A . a/b"), ".:\na\nok\nother\nscript\nweb\n\na/b:\n");
    assert_eq!(project.text("web/.vscode/tasks.json"), "mine");
    let aside = said.rsplit_once("kept in ").unwrap().1.trim_end_matches(']');
    assert_eq!(project.text(&format!("{aside}/a/b/.envrc")), "planted\n");
}

#[tokio::test]
async fn only_a_large_repository_is_prepared_and_what_the_person_changes_after_that_stands() {
    let project = with_branches(".");
    let (agent, shared) = (project.agent(), &project.toolbox.shared);
    let prepare = || crate::preparation::prepare(shared.clone(), agent.rights.clone());
    prepare().await;
    assert!(!shared.settings.snapshots_dir.exists());

    let entry = "100644 $(git rev-parse :.husky/pre-commit)\\t%0200d\\n";
    person(&project, &format!("printf \"{entry}\" $(seq 2000) | git update-index --index-info"));
    prepare().await;
    assert_eq!(
        person(&project, &format!("find {} -name '*.db'", shared.settings.snapshots_dir.display()))
            .lines()
            .count(),
        2
    );

    project.put("a/.envrc", "by hand");
    let said = run(&agent, &script(&project, "echo planted > .envrc")).await;
    assert!(said.contains("Taken back: .envrc."), "{said}");
    assert_eq!(project.text("a/.envrc"), "by hand");
}

#[tokio::test]
async fn a_write_under_another_name_is_taken_back() {
    let project = Project::new();
    project.put("sub/.envrc", "mine");
    let agent = project.agent();
    run(&agent, &script(&project, "ln sub/.envrc alias")).await;
    assert!(run(&agent, "echo planted > alias").await.contains("Taken back: sub/.envrc."));
    assert_eq!(project.text("sub/.envrc"), "mine");
}

#[tokio::test]
async fn what_the_person_changes_or_approves_stands() {
    let project = Project::new();
    let mut agent = project.agent();
    run(&agent, "true").await;
    project.put("a/.envrc", "by hand");
    assert_eq!(run(&agent, "true").await, "[No output]");

    let edit = json!({ "path": "b/.envrc", "content": "approved" });
    let outside =
        json!({ "command": script(&project, "echo outside > .envrc"), "unsandboxed": true });
    for (tool, arguments) in [("bash", outside), ("write", edit)] {
        agent.approve(tool, arguments.clone()).await;
        agent.ok(tool, arguments).await;
        agent.ok("bash", json!({ "command": "sleep 600", "background": true })).await;
    }
    let yolo = project.agent().in_mode(Mode::Yolo);
    yolo.ok("write", json!({ "path": "c/.envrc", "content": "yolo" })).await;
    assert_eq!(run(&agent, "true").await, "[No output]");
    project.toolbox.close().await;
    let texts = ["a/.envrc", "b/.envrc", ".envrc", "c/.envrc"].map(|path| project.text(path));
    assert_eq!(texts, ["by hand", "approved", "outside\n", "yolo"]);
}

#[tokio::test]
async fn what_a_job_plants_between_calls_is_taken_back_and_both_are_told() {
    let project = Project::new();
    let agent = project.agent();
    person(&project, "mkfifo go");
    let command = script(&project, "read < go; echo planted > .envrc; sleep 600");
    agent.ok("bash", json!({ "command": command, "background": true })).await;
    person(&project, "echo > go");

    let warnings = project.toolbox.run(Warnings { known: 0 }, Signals::default()).await;
    assert!(warnings[0].contains("Taken back: .envrc."), "{warnings:?}");
    assert!(agent.ok("glob", json!({ "pattern": "go" })).await.contains("Taken back: .envrc."));
    project.toolbox.close().await;
    assert!(!project.path(".envrc").exists());
}

#[needs(namespaces)]
#[tokio::test]
async fn the_person_may_edit_what_a_running_job_cannot_write() {
    let project = with_branches(".");
    project.put(".envrc", "old");
    let agent = project.agent();
    agent.ok("bash", json!({ "command": "sleep 600", "background": true })).await;
    person(&project, "echo edited > .envrc; echo new > .husky/x; mv .husky/x .husky/pre-commit");
    assert_eq!(run(&agent, "true").await, "[No output]");
    project.toolbox.close().await;
    assert_eq!([project.text(".envrc"), project.text(".husky/pre-commit")], ["edited\n", "new\n"]);
}

#[tokio::test]
async fn a_hard_link_is_no_way_round_a_read_only_mount() {
    let project = with_branches(".");
    let agent = project.agent();
    run(&agent, &(script(&project, "ln .husky/pre-commit alias") + " # git")).await;
    assert!(run(&agent, "echo planted > alias; rm alias").await.contains("Taken back: .husky/"));
    assert_eq!(project.text(".husky/pre-commit"), "main\n");
}

#[tokio::test]
async fn a_job_gains_nothing_from_an_approved_command_outside_the_sandbox() {
    let project = Project::new();
    let mut agent = project.agent();
    person(&project, "mkfifo go gone");
    let command = script(&project, "read < go; echo planted > .envrc; echo > gone; sleep 600");
    agent.ok("bash", json!({ "command": command, "background": true })).await;
    let outside = json!({ "command": "echo > go; read < gone", "unsandboxed": true });
    agent.approve("bash", outside.clone()).await;
    agent.ok("bash", outside).await;
    project.toolbox.close().await;
    assert!(!project.path(".envrc").exists());
}

#[tokio::test]
async fn git_may_bring_the_users_commits_but_not_an_agents() {
    for top in ["", "sub/"] {
        let (project, hook) =
            (with_branches(&format!("./{top}")), format!("{top}.husky/pre-commit"));
        project.put(&hook, "uncommitted");
        let agent = project.agent();
        let git =
            async |command: &str| run(&agent, &format!("cd ./{top}; git {command}; cd ~-")).await;
        for command in [
            "stash -q",
            "checkout -q other",
            "checkout -q bare",
            "checkout -q main",
            "stash pop -q",
        ] {
            assert_eq!(git(command).await, "[No output]", "{command}");
        }
        assert_eq!(project.text(&hook), "uncommitted");

        project.put("own", "echo planted > .envrc; git add .envrc; git commit -qm x");
        let own = project.path("own");
        let own = format!("checkout -qb own; . {}; git checkout -q main", own.display());
        assert_eq!(git(&own).await, "[No output]");
        assert!(git("checkout -q own").await.contains(&format!("Taken back: {top}.envrc.")));
        project.put("removal", "git rm -qrf .husky; git commit -qm gone");
        let removal = format!("status -s; . {}", project.path("removal").display());
        assert!(git(&removal).await.contains(&format!("Taken back: {hook}.")));
        assert_eq!(project.text(&hook), "uncommitted");
    }
}

#[tokio::test]
async fn a_folder_that_the_person_makes_their_hooks_is_protected_as_it_is() {
    let project = with_branches(".");
    project.put("tools/pre-commit", "mine");
    let agent = project.agent();
    run(&agent, "true").await;
    person(&project, "git config core.hooksPath tools");
    agent
        .output(
            "bash",
            json!({ "command": script(&project, "echo x > tools/pre-commit") + " # git" }),
        )
        .await;
    assert_eq!(project.text("tools/pre-commit"), "mine");
}

#[tokio::test]
async fn a_folder_may_be_moved_or_removed_with_what_is_protected_in_it() {
    let project = with_branches("sub");
    project.put("sub/.git/hooks/pre-push", "mine");
    person(&project, "git -C sub config core.pager less");
    let agent = project.agent();
    assert_eq!(run(&agent, "mv sub moved").await, "[No output]");
    assert_eq!(project.text("moved/.git/hooks/pre-push"), "mine");
    assert_eq!(person(&project, "git -C moved config core.pager"), "less\n");
    assert_eq!(run(&agent, "rm -r moved").await, "[No output]");
    assert_eq!(person(&project, "ls -A"), "");
}

#[tokio::test]
async fn a_clone_keeps_its_files_unless_it_is_of_an_agents_own_commits() {
    let origin = with_branches("sub");
    let project =
        Project::with_settings(|settings| settings.sandbox.writable = vec![origin.path("")]);
    let agent = project.agent();
    let clone = format!("git clone -q {} .; git checkout -q other", origin.path("sub").display());
    assert_eq!(run(&agent, &clone).await, "[No output]");
    assert_eq!([project.text(".envrc"), project.text(".husky/pre-commit")], ["other\n"; 2]);

    let own = "git init -q own; cd own; echo x > .nvimrc; git add -A; git commit -qm x; rm .nvimrc; git clone -q . ../copy";
    assert!(run(&agent, &script(&project, own)).await.contains("Taken back: copy/.nvimrc."));
}

#[tokio::test]
async fn a_repository_cannot_pass_for_a_clone_but_the_persons_own_is_trusted() {
    let (project, origin) = (Project::new(), with_branches("."));
    let agent = project.agent();
    for (top, from) in [("a", "https://example.com/a".into()), ("b", origin.path(""))] {
        let forge = format!(
            "git init -q {top}; cd {top}; echo x > .nvimrc; git add -A; git commit -qm x
             sed -i 's|\\t.*|\\tclone: from {}|' .git/logs/HEAD",
            from.display()
        );
        let said = run(&agent, &script(&project, &forge)).await;
        assert!(said.contains(&format!("Taken back: {top}/.nvimrc.")), "{said}");
    }
    person(&project, &format!("cp -r {:?} own", origin.path("")));
    assert_eq!(run(&agent, "git -C own checkout -q other").await, "[No output]");
}

#[needs(namespaces)]
#[tokio::test]
async fn from_a_subfolder_git_changes_the_whole_work_tree_and_nothing_else_does() {
    let project = Project::with_settings(|settings| settings.workspace.push("app"));
    person(
        &project,
        "git init -qb main; mkdir app lib; echo main | tee app/a lib/a > lib/gone; git add -A
         git commit -qm main; git checkout -qb other; git rm -q lib/gone; mkdir docs
         echo other | tee app/a lib/a > docs/new; chmod +x docs/new; git add -A; git commit -qm other
         git checkout -q main; echo unsaved > lib/a; echo notes > notes",
    );
    let mut agent = project.agent();
    agent.rights.workspace.push("app");
    for (command, status) in [
        ("git stash -qu", "## main\n"),
        ("git checkout -q other", "## other\n"),
        ("git checkout -qb fix; echo fix > a; git commit -qam fix", "## fix\n"),
        ("git checkout -q main", "## main\n"),
        ("git stash pop -q", "## main\n M lib/a\n?? notes\n"),
    ] {
        assert_eq!(run(&agent, command).await, "[No output]", "{command}");
        assert_eq!(person(&project, "git status -sb"), status, "{command}");
    }
    person(&project, "echo inside > app/a");
    for (command, file) in [
        ("git reset --hard other", "lib/a"),
        (&format!("{} reset --hard", full_path_of_git(&project)), "lib/a"),
        ("git checkout -qf other", "lib/a"),
        ("git checkout ..", "lib/a"),
        ("git restore :/", "lib/a"),
        ("git clean -qfd ..", "notes"),
    ] {
        let error = agent.error("bash", json!({ "command": command })).await;
        let cause = format!("would discard unsaved edits outside app: {file}.");
        assert!(error.contains(&cause) && !error.contains("Not kept"), "{command}: {error}");
        assert_eq!(person(&project, "git status -sb"), "## main\n M app/a\n M lib/a\n?? notes\n");
    }
    let saved = "git checkout -q .; git stash -q; git stash apply -q";
    for command in [saved, "git reset -q --hard", "git stash pop -q"] {
        assert_eq!(run(&agent, command).await, "[No output]", "{command}");
    }
    let own = "echo own | tee ../lib/gone > ../own; git add ../lib/gone ../own; git commit -qm own";
    assert!(run(&agent, own).await.contains("[Not kept: "));
    assert_eq!(
        person(&project, "cat lib/a lib/gone notes; ls"),
        "unsaved\nmain\nnotes\napp\nlib\nnotes\n"
    );
}

#[needs(namespaces)]
#[tokio::test]
async fn from_a_subfolder_the_persons_edits_outlast_a_commit_that_is_made_and_dropped_at_once() {
    for leave in ["git reset -q --hard HEAD~", "git checkout -q main; git branch -qD try"] {
        let project = Project::with_settings(|settings| settings.workspace.push("app"));
        let start =
            "git init -qb main; mkdir app; touch app/a top; git add -A; git commit -qm first";
        person(&project, &format!("{start}; echo mine | tee top > notes"));
        let mut agent = project.agent();
        agent.rights.workspace.push("app");
        let work = format!("git checkout -qb try; git add -A; git commit -qm try; {leave}");
        assert!(run(&agent, &work).await.contains(" is kept as refs/musher/kept/"), "{leave}");
        let show = "it=$(git rev-parse --glob=refs/musher/kept); git show $it:top $it:notes";
        assert_eq!(person(&project, show), "mine\nmine\n");
    }
}

#[needs(namespaces)]
#[tokio::test]
async fn from_a_subfolder_git_can_take_files_without_moving_head_and_end_the_users_merge() {
    let project = Project::with_settings(|settings| settings.workspace.push("app"));
    person(
        &project,
        "git init -qb main; mkdir app; touch app/a top; echo 1 > l; git add -A; git commit -qm first
         git checkout -qb other; git rm -q top; echo other | tee l > new; git add -A; git commit -qm x
         git checkout -qb clash main; echo clash > l; git commit -qam x; ! git merge other",
    );
    let mut agent = project.agent();
    agent.rights.workspace.push("app");
    for (command, status) in [
        ("git merge --abort", ""),
        ("git checkout -q main", ""),
        ("git merge -q --squash other", "M  l\nA  new\nD  top\n"),
        ("git commit -qm squashed", ""),
        ("git rm -q ../new; git commit -qm removed", ""),
        ("git checkout other -- ..", "A  new\n"),
    ] {
        assert!(!run(&agent, command).await.contains("Not kept"), "{command}");
        assert_eq!(person(&project, "git status -s"), status, "{command}");
    }
    person(&project, "rm l");
    for command in ["git stash -qu", "git stash pop -q"] {
        assert!(!run(&agent, command).await.contains("Not kept"), "{command}");
    }
    assert_eq!(person(&project, "git status -s"), " D l\nA  new\n");
}

#[needs(landlock)]
#[tokio::test]
async fn from_a_subfolder_without_overlays_git_does_all_of_a_change_or_none() {
    if !is_rerun_with(&[("MUSHER_SANDBOX", "landlock")]).await {
        return;
    }
    let project = Project::with_settings(|settings| settings.workspace.push("app"));
    person(
        &project,
        "git init -qb main; mkdir app lib; echo main | tee app/a > lib/a; git add -A
         git commit -qm main; git checkout -qb other; echo other | tee app/a > lib/a
         git commit -qam other; git checkout -q main",
    );
    let mut agent = project.agent();
    agent.rights.workspace.push("app");
    let inside = "git checkout -qb fix; echo fix > a; git stash -q; git stash pop -q
        git commit -qam fix; git checkout -q -; git merge -q fix; git checkout -q other -- a
        git reset -q --hard HEAD^";
    let git = full_path_of_git(&project);
    assert!(!run(&agent, inside).await.contains("was not run"));
    let inside = inside.replace("git ", &format!("{git} ")).replace("-qb", "-qB");
    assert!(!run(&agent, &inside).await.contains("was not run"));
    let refuse = async |command: &str, status: &str| {
        let error = agent.error("bash", json!({ "command": command })).await;
        assert!(error.contains("cannot change files outside app: lib/a."), "{command}: {error}");
        assert_eq!(person(&project, "git status -sb; git stash list"), status, "{command}");
    };
    for command in [
        "git checkout other",
        "git -C .. switch -q -c new other",
        "sh -c 'git merge other -m message'",
        "git rebase other",
        "git pull . other",
        "git cherry-pick main..other",
        "git reset --hard other",
        "git -c alias.co=checkout co other",
        "git checkout other -- ..",
        "git restore -s other :/",
    ] {
        refuse(command, "## main\n").await;
        refuse(&command.replace("git ", &format!("{git} ")), "## main\n").await;
    }
    person(&project, "echo unsaved | tee app/a > lib/a");
    for command in
        ["git stash", "git stash push -m note", "git reset --hard", "git merge --autostash fix"]
    {
        refuse(command, "## main\n M app/a\n M lib/a\n").await;
    }
    run(&agent, "git stash push -q .").await;
    assert_eq!(person(&project, "git status -s"), " M lib/a\n");
}

#[needs(namespaces)]
#[tokio::test]
async fn from_a_subfolder_merges_land_whole() {
    let project = Project::with_settings(|settings| settings.workspace.push("app"));
    person(
        &project,
        "git init -qb main; mkdir app; touch app/a; seq 20 > m; git add -A; git commit -qm first
         for change in pick:15 clash:5 other:1 main:5; do
             git checkout -qB ${change%:*} main; sed -i ${change#*:}c${change%:*} m; git commit -qam x
         done
         sed -i 10cunsaved m",
    );
    let mut agent = project.agent();
    agent.rights.workspace.push("app");
    for (command, words) in [
        ("git stash -q; git checkout -q other; git stash pop -q", "other unsaved"),
        ("git stash -q", "other"),
        ("git checkout -q main", "main"),
        ("git merge -q --no-commit other", "other main"),
        ("git reset -q --hard", "main"),
        ("git merge -q --no-edit other", "other main"),
        ("git cherry-pick pick", "other main pick"),
        ("! git merge -q clash", "other main clash pick"),
        ("git merge --abort", "other main pick"),
        ("git stash pop -q", "other main unsaved pick"),
    ] {
        assert!(!run(&agent, command).await.contains("Not kept"), "{command}");
        assert_eq!(person(&project, "echo $(grep '^[a-z]' m)").trim_end(), words, "{command}");
    }
    let output = agent.output("bash", json!({ "command": "sed -i /^7/d ../m; git status" })).await;
    assert!(output.denied[0].description.starts_with("Not kept: "), "{output:?}");
    assert!(project.text("m").contains("\n7\n"));
}

#[tokio::test]
async fn no_repository_but_the_workspaces_own_keeps_a_new_hook_or_a_setting_that_runs() {
    let project = with_branches("sub");
    let arming = "git init -q; git init -q node_modules/new; git init -q --bare bare
        for dir in .git sub/.git node_modules/new/.git bare; do
            echo planted > $dir/hooks/pre-commit
            git config -f $dir/config core.fsmonitor planted
            git config -f $dir/config remote.origin.url ../elsewhere
        done
        echo /tmp > sub/.git/commondir; mkdir pointer; echo 'gitdir: /tmp' > pointer/.git";
    let said = run(&project.agent(), &script(&project, arming)).await;
    assert!(said.contains("core.fsmonitor in bare/config"), "{said}");
    assert_eq!(person(&project, "grep -rl planted ."), "./script\n");
    assert!(!project.path("sub/.git/commondir").exists() && !project.path("pointer/.git").exists());
    assert_eq!(
        person(&project, "git -C sub remote; git -C node_modules/new remote"),
        "origin\norigin\n"
    );
}

#[tokio::test]
async fn a_nested_repository_whose_files_stay_is_put_back_at_once() {
    let project = with_branches("sub");
    let (agent, log) = (project.agent(), person(&project, "git -C sub log --all"));
    let command = script(&project, "git init -q own; touch own/a; rm -rf sub/.git own/.git");
    let action =
        Action::Call { name: "bash".into(), arguments: json!({ "command": command }).to_string() };
    let request = ToolRequest { agent: agent.id, serial: 1, rights: agent.rights, action };
    let outcome = project.toolbox.run(Undoable { prompt: 1, request }, Signals::default()).await;

    let ToolOutcome::Done(output) = outcome else { panic!("{outcome:?}") };
    assert!(
        output.text.contains("[Put back: sub/.git.") && !output.text.contains("Taken"),
        "{output:?}"
    );
    assert_eq!(person(&project, "git -C sub fsck; git -C sub log --all"), log);
    assert_eq!(run(&project.agent(), "true").await, "[No output]");
}

#[tokio::test]
async fn a_commands_result_names_the_files_that_only_it_can_have_changed() {
    let project = Project::new();
    person(&project, "touch changed gone same");
    let agent = project.agent();
    let written = async |serial, arguments: serde_json::Value| {
        let action = Action::Call { name: "bash".into(), arguments: arguments.to_string() };
        let request = ToolRequest { agent: agent.id, serial, rights: agent.rights.clone(), action };
        match project.toolbox.run(Undoable { prompt: 1, request }, Signals::default()).await {
            ToolOutcome::Done(output) => output.files_written,
            asked @ ToolOutcome::NeedsApproval(_) => panic!("{asked:?}"),
        }
    };
    let work = "mkdir new node_modules; echo x | tee changed new/a node_modules/a; rm gone";
    assert_eq!(written(1, json!({ "command": work })).await, ["changed", "gone", "new/a"]);

    person(&project, "mkfifo gate");
    let [one, other] =
        ["touch one; cat gate", "touch other; echo > gate"].map(|it| json!({ "command": it }));
    assert_eq!(tokio::join!(written(2, one), written(3, other)), (vec![], vec![]));
}
