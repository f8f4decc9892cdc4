//! Git in the sandbox. Each test runs with an overlay on `.git`, and again with only Landlock.

use super::*;

const FIRST_COMMIT: &str = "git init -q -b main; git config user.name a; git config user.email a@b
    echo old >a; git add -A; git commit -qm first";
/// What no sandboxed command may change.
const GUARDED: &str = "cat .git/config; ls .git/hooks; git count-objects -v | grep alternate || git fsck --no-dangling";
/// As if git were at work until the command ends, so that nothing is carried back before.
const BUSY: &str = "touch .git/busy.lock";

/// A repository with one commit, after the current test has passed under Landlock.
async fn repository() -> Project {
    is_rerun_with(&[("MUSHER_SANDBOX", "landlock")]).await;
    let project = Project::new();
    as_user(&project.path(""), FIRST_COMMIT).await;
    project
}

async fn look(project: &Project, script: &str) -> String {
    as_user(&project.path(""), script).await.trim_end().into()
}

#[tokio::test]
async fn everyday_git_works_from_one_command_to_the_next() {
    let project = repository().await;
    let (agent, before) = (project.agent(), look(&project, GUARDED).await);
    for script in [
        "git checkout -qb fix && echo new >a && git add -A && git commit -qm second",
        "echo draft >a && git stash -q && grep -q new a",
        "git stash pop -q && grep -q draft a && git commit -qam third && git tag v1",
        "git checkout -q main && echo other >a && git commit -qam other",
        "! git rebase main fix &>/dev/null",
        "echo new >a && git add a && git rebase --continue &>/dev/null",
        "git branch -m fix fix/it && git pack-refs --all && git gc -q",
    ] {
        let said = agent.ok("bash", command(script)).await;
        assert_eq!(said, "[No output]", "{script}");
    }
    let state = "git status -sb; git log --format=%s; git stash list; ls -d .git/rebase-* || true";
    let state = look(&project, &format!("({state}) 2>/dev/null")).await;
    assert_eq!(state, "## fix/it\nthird\nsecond\nother\nfirst");
    assert_eq!(look(&project, GUARDED).await, before);
}

#[tokio::test]
async fn every_commit_that_a_ref_named_stays_within_reach() {
    let project = repository().await;
    let work = "for it in 1 2; do echo $it >a; git stash -q; done
        git checkout -qb side; git commit -q --allow-empty -m side; git checkout -q main
        git commit -q --allow-empty -m tip; git pack-refs --all
        git rev-parse side main stash@{0} stash@{1}";
    let named = look(&project, work).await;
    let wreck = "git branch -qD side; git reset -q --hard HEAD~; git stash clear
        git reflog expire --expire=now --all; git gc -q --prune=now";
    let said = project.agent().ok("bash", command(wreck)).await;
    assert!(said.contains("that refs/heads/side named is kept as refs/musher/kept/"), "{said}");
    let reachable = look(&project, "git gc -q --prune=now; git rev-list --all").await;
    assert!(named.lines().all(|id| reachable.contains(id)), "{said}");
    assert_eq!(look(&project, "git branch; git stash list").await, "* main");
}

#[tokio::test]
async fn nothing_that_git_would_run_lasts_but_remotes_and_upstreams_do() {
    let project = repository().await;
    look(&project, "git remote add origin /somewhere; echo kept >.git/hooks/pre-push").await;
    let before = look(&project, GUARDED).await;
    project.put(
        "plant.sh",
        "git commit -q --allow-empty -m second; git rebase -q -x false -x 'touch ran' HEAD~
        git config core.fsmonitor 'touch ran'; git remote set-url origin /elsewhere
        git remote add helper 'ext::touch ran'; git config --unset remote.helper.fetch
        cd .git; echo /elsewhere >objects/info/alternates; echo . >commondir
        echo 'touch ran' | tee hooks/pre-commit >hooks/pre-push",
    );
    let said = project.agent().ok("bash", command("bash plant.sh 2>/dev/null")).await;
    for name in ["hooks/pre-commit", "core.fsmonitor", "remote.origin.url", "`exec`", "commondir"] {
        assert!(said.contains(name), "{name}: {said}");
    }
    assert_eq!(look(&project, GUARDED).await, before);
    assert_eq!(
        look(&project, "git rebase --continue &>/dev/null; cat .git/hooks/pre-push").await,
        "kept"
    );
    assert!(!project.path("ran").exists());

    let track = "git remote add fork /fork; git update-ref refs/remotes/fork/main HEAD
        git branch -qu fork/main";
    assert_eq!(project.agent().ok("bash", command(track)).await, "[No output]");
    assert_eq!(look(&project, "git rev-parse --abbrev-ref @{u}").await, "fork/main");
}

#[needs(landlock)]
#[tokio::test]
async fn without_overlays_a_setting_that_is_taken_back_is_set_aside() {
    if !is_rerun_with(&[("MUSHER_SANDBOX", "landlock")]).await {
        return;
    }
    let project = repository().await;
    project.put("set.sh", "git config core.pager mine");
    let said = project.agent().ok("bash", command("sh set.sh")).await;
    let folder = said.split_once(" they are in ").unwrap().1.trim_end_matches(".]");
    assert_eq!(look(&project, &format!("git config -f {folder}/config core.pager")).await, "mine");
}

#[tokio::test]
async fn erasing_the_repository_does_not_last() {
    let project = repository().await;
    let state = format!("{GUARDED}; git log --oneline; git status -s");
    let before = look(&project, &state).await;
    for script in ["rm -rf .git", "rm -rf .git; git init -q", "rm -rf .git/objects/*"] {
        project.put("../outside/erase.sh", script);
        let erase = format!("bash {:?} 2>/dev/null; true", project.outside("erase.sh"));
        project.agent().ok("bash", command(&erase)).await;
        assert_eq!(look(&project, &state).await, before, "{script}");
    }
}

#[needs(namespaces)]
#[tokio::test]
async fn a_false_object_or_a_ref_to_nothing_is_not_carried_back() {
    let project = Project::new();
    look(&project, FIRST_COMMIT).await;
    let before = look(&project, GUARDED).await;
    let forge = "old=$(git rev-parse HEAD:a); new=$(echo forged | git hash-object -w --stdin)
        cd .git/objects; cp -f ${new::2}/${new:2} ${old::2}/${old:2}
        mkdir 00; cp ${new::2}/${new:2} 00/${new:2}; echo 00${new:2} >../refs/heads/main";
    project.put("forge.sh", forge);
    let said = project.agent().ok("bash", command("bash forge.sh")).await;
    assert!(said.contains("objects/00/") && said.contains("refs were not kept"), "{said}");
    assert_eq!(look(&project, "git show HEAD:a").await, "old");
    assert_eq!(look(&project, GUARDED).await, before);
}

#[needs(namespaces)]
#[tokio::test]
async fn what_the_person_commits_and_stages_during_a_command_stays() {
    let project = gated(Project::new()).await;
    look(&project, &format!("mkfifo gate2; {FIRST_COMMIT}")).await;
    let agent = project.agent();
    let work =
        command(&format!("{BUSY}; echo x >own; git add own; git commit -qm agent; cat gate gate2"));
    let person = async {
        open_gate(&project).await;
        look(&project, "touch b c; git add b; git commit -qm person; git add c; : >gate2").await;
    };
    let (said, ()) = tokio::join!(agent.ok("bash", work), person);
    assert!(said.contains("Somebody else changed refs/heads/main"), "{said}");
    let state =
        "git log --format=%s; git status -s; git log -1 --format=%s --glob=refs/musher/kept";
    assert_eq!(look(&project, state).await, "person\nfirst\nA  c\nA  own\nagent");
}

#[needs(namespaces)]
#[tokio::test]
async fn commits_keep_their_index_while_an_editor_keeps_refreshing_it() {
    let project = Project::new();
    look(&project, FIRST_COMMIT).await;
    let agent = project.agent();
    let work = async {
        for name in 0..15 {
            // As anywhere, git gives up if it meets the editor's lock.
            let script =
                format!("touch {name}; (git add {name} && git commit -qm {name}) 2>&1 | cat");
            let mut said = String::from("index.lock': File exists");
            while said.contains("index.lock': File exists") {
                said = agent.ok("bash", command(&script)).await;
            }
            assert_eq!(said, "[No output]");
        }
        project.put(".git/done", "");
    };
    let editor = look(&project, "until [ -e .git/done ]; do touch a; git status -s; done");
    tokio::join!(work, editor);
    assert_eq!(look(&project, "git status -s; git ls-tree HEAD | wc -l").await, "16");
}

#[needs(namespaces)]
#[tokio::test]
async fn a_stash_outlives_a_session_that_is_dropped_in_the_middle_of_its_command() {
    let project = gated(Project::new()).await;
    look(&project, &format!("{FIRST_COMMIT}; echo unsaved >a")).await;
    drop_session_after(&project, "git stash -q");
    assert_eq!(look(&project, "git stash list").await, "");
    assert_eq!(project.agent().ok("bash", command("git stash pop -q; cat a")).await, "unsaved");
}

#[needs(namespaces)]
#[tokio::test]
async fn a_recovered_commit_brings_its_index_though_the_person_has_staged_more() {
    let project = gated(Project::new()).await;
    look(&project, FIRST_COMMIT).await;
    drop_session_after(&project, "echo new | tee a >b; git add a b; git commit -qm second");
    look(&project, "touch c; git add c").await;
    let state = command("git log --format=%s; git status -s");
    assert_eq!(project.agent().ok("bash", state).await, "second\nfirst\nA  c");
}

/// Runs `script` in a session that ends before anything has been carried back.
fn drop_session_after(project: &Project, script: &str) {
    let other = Agent::with_own_toolbox(project.path("").canonicalize().unwrap());
    let cut_off = std::thread::scope(|scope| {
        let run = || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.unwrap().block_on(async {
                tokio::select! {
                    _ = other.call("bash", command(&format!("{BUSY}; {script}; cat gate; sleep 999"))) => false,
                    () = open_gate(project) => true,
                }
            })
        };
        scope.spawn(run).join().unwrap()
    });
    assert!(cut_off);
}

#[needs(namespaces)]
#[tokio::test]
async fn a_submodule_and_a_linked_worktree_take_commits() {
    let project = Project::new();
    look(&project, &format!("mkdir ../main; cd ../main; {FIRST_COMMIT}")).await;
    look(&project, "cd ../main; git worktree add -q -b linked ../workspace").await;
    let inner = format!("mkdir inner; cd inner; {FIRST_COMMIT}");
    project.agent().ok("bash", command(&format!("cd /tmp; {inner}"))).await;
    for script in [
        "git -c protocol.file.allow=always submodule -q add /tmp/inner lib/inner",
        "echo new >lib/inner/a; git -C lib/inner -c user.name=a -c user.email=a@b commit -qam inside",
        "git commit -qam outside",
    ] {
        assert_eq!(project.agent().ok("bash", command(script)).await, "[No output]", "{script}");
    }
    let state = "git status -sb; git log -1 --format=%s; git -C lib/inner log -1 --format=%s";
    assert_eq!(look(&project, state).await, "## linked\noutside\ninside");
}

#[tokio::test]
async fn a_git_file_that_a_command_writes_gives_it_no_other_repository() {
    let project = Project::new();
    look(&project, &format!("cd ../outside; {FIRST_COMMIT}")).await;
    project.put("point.sh", "echo 'gitdir: ../outside/.git' >.git");
    project.agent().output("bash", command("bash point.sh")).await;
    project.agent().error("bash", command("git branch planted")).await;
    assert_eq!(look(&project, "git -C ../outside branch").await, "* main");
}

#[needs(namespaces)]
#[tokio::test]
async fn a_committed_file_that_a_rule_hides_does_not_stop_a_commit() {
    let project = Project::with_rules(&[], &["read(prod.key)"]);
    look(&project, &format!("echo key >prod.key; touch -t 200001010000 prod.key; {FIRST_COMMIT}"))
        .await;
    let work = "echo newer >a; git stash -q; git stash pop -q; git add -A; git commit -qm second";
    assert_eq!(project.agent().ok("bash", command(work)).await, "[No output]");
    assert_eq!(look(&project, "git status -s; git show --format= --name-only").await, "a");
}

#[tokio::test]
async fn the_script_that_a_hook_links_to_cannot_be_changed() {
    let project = repository().await;
    look(&project, "echo true >check; ln -s ../../check .git/hooks/pre-commit").await;
    project.put("change.sh", "echo planted >>check");
    let mut agent = project.agent();
    agent.output("bash", command("bash change.sh")).await;
    agent.approve("edit", json!({"path": "check", "old_string": "true", "new_string": "x"})).await;
    assert_eq!(project.text("check"), "true\n");
}

#[tokio::test]
async fn chores_in_git_directories_need_no_approval() {
    let project = repository().await;
    look(&project, "touch .git/index.lock junk").await;
    let agent = project.agent();
    for script in [
        "rm -f .git/index.lock; echo junk >>.git/info/exclude; echo new >a; git commit -qam second",
        "git clone -q . copy",
        "rm -rf copy/.git; mv copy/a b; git add b",
    ] {
        assert_eq!(agent.ok("bash", command(script)).await, "[No output]", "{script}");
    }
    assert_eq!(look(&project, "git commit -qm third; git status -s; ls -A copy").await, "");
}

#[tokio::test]
async fn an_author_that_a_command_sets_holds_only_for_commands() {
    let project = repository().await;
    let (agent, before) = (project.agent(), look(&project, GUARDED).await);
    agent
        .ok("bash", command("git config user.name Agent; git config user.email a@example.com"))
        .await;
    agent.ok("bash", command("git commit -qm second --allow-empty")).await;
    assert_eq!(look(&project, "git log --format='%an %ae'").await, "Agent a@example.com\na a@b");
    assert_eq!(look(&project, GUARDED).await, before);
}

#[tokio::test]
async fn an_object_that_is_overwritten_in_place_comes_back() {
    let project = repository().await;
    project.put("spoil.sh", "for it in .git/objects/??/*; do chmod u+w $it; echo junk >$it; done");
    project.agent().output("bash", command("bash spoil.sh")).await;
    assert_eq!(look(&project, "git fsck; git show HEAD:a").await, "old");
}

#[needs(namespaces)]
#[tokio::test]
async fn git_passes_over_the_files_that_a_rule_hides() {
    let project = Project::with_rules(&[], &["read(.env.*)", "read(secrets/**)"]);
    for name in [".env.example", "secrets/README", "code"] {
        project.put(name, "old\n");
    }
    let identity = "git config user.name a; git config user.email a@b";
    let start = format!("git init -q; {identity}; git add -A; git commit -qm first");
    as_user(
        &project.path(""),
        &format!("{start}; echo mine | tee .env.example .env.local secrets/README"),
    )
    .await;
    let work = "set -e; echo new > code; git diff --name-only; git stash -q; git stash pop -q
        git add -A; git commit -qam second; echo own >> .git/info/exclude; git show --name-only --format=";
    project.put("../outside/work.sh", work);
    let script = format!("bash {:?} 2> /dev/null", project.outside("work.sh"));
    let printed = project.agent().ok("bash", command(&script)).await;
    assert_eq!(printed, "code\ncode");
    assert_eq!(
        look(&project, "git status -s").await.trim(),
        "M .env.example\n M secrets/README\n?? .env.local"
    );
    assert!(project.text(".git/info/exclude").ends_with("\nown\n"));
}

#[needs(namespaces)]
#[tokio::test]
async fn a_commit_that_was_under_way_never_lands_on_a_branch_that_has_been_left() {
    let project = Project::new();
    as_user(&project.path(""), FIRST_COMMIT).await;
    let (agent, first) = (project.agent(), look(&project, "git rev-parse HEAD").await);
    let script = format!("{BUSY}; git status -s; read; git commit -qm late --allow-empty");
    let started = agent.ok("bash", json!({"command": script, "tty": true})).await;
    let job = &job_in(&started)["job_id"];
    agent.ok("bash", command("git checkout -qb fix")).await;

    let typed = agent.ok("job_input", json!({"job_id": job, "text": "\n"})).await;
    let ended = agent.ok("job_output", json!({"job_id": job, "wait_s": 60})).await;
    assert!((typed + &ended).contains("changed the current branch"));
    assert_eq!(look(&project, "git rev-parse main").await, first);
    assert_eq!(look(&project, "git log -1 --format=%s --glob=refs/musher/kept").await, "late");
}

/// Starts a job that runs each script which [`in_job`] gives it.
async fn start_runner(project: &Project, agent: &Agent) {
    look(project, "mkdir -p app/.pipes; cd app/.pipes; echo '*' >.gitignore; mkfifo in out").await;
    let pipes = project.path("app/.pipes");
    let serve = "while :; do script=$(cat $pipes/in); bash -c \"$script\" &>$pipes/out; done";
    project.put("app/.pipes/serve-git", format!("pipes={pipes:?}; {serve}"));
    start_job(agent, &format!("bash {:?}", pipes.join("serve-git"))).await;
}

/// What the job prints for `script`. No tool is called, so only time brings it in step.
async fn in_job(project: &Project, script: &str) -> String {
    project.put("../outside/script", script);
    look(project, "cat ../outside/script >app/.pipes/in; cat app/.pipes/out").await
}

async fn until(wanted: &str, find: impl AsyncFn() -> String) {
    let deadline = std::time::Instant::now() + Duration::from_secs(60);
    loop {
        let found = find().await;
        if found == wanted {
            return;
        }
        assert!(std::time::Instant::now() < deadline, "{found}");
    }
}

const PRESENT: &str = "git --no-optional-locks status -sb; git log --format=%s";

#[needs(namespaces)]
#[tokio::test]
async fn a_job_and_other_commands_work_on_one_repository() {
    let project = Project::with_rules(&[], &["read(key)"]);
    look(&project, &format!("echo old >key; {FIRST_COMMIT}; echo mine >key")).await;
    let agent = project.agent();
    start_runner(&project, &agent).await;
    assert_eq!(in_job(&project, PRESENT).await, "## main\nfirst");

    agent.ok("bash", command("git checkout -qb fix; echo 1 >a; git commit -qam one")).await;
    assert_eq!(in_job(&project, PRESENT).await, "## fix\none\nfirst");
    assert_eq!(in_job(&project, "echo 2 >a; git commit -qam two").await, "");
    let said = agent.ok("bash", command("echo 3 >a; git commit -qam three")).await;
    assert_eq!(said, "[No output]");
    assert_eq!(in_job(&project, PRESENT).await, "## fix\nthree\ntwo\none\nfirst");

    // A rebase that one of them begins, the other can end.
    agent.ok("bash", command("git checkout -qb side main; echo 4 >a; git commit -qam four")).await;
    for _ in 0..2 {
        assert!(in_job(&project, "git rebase fix").await.contains("CONFLICT"));
        agent.ok("bash", command("git rebase --abort")).await;
        assert_eq!(in_job(&project, "git status | head -1").await, "On branch side");
        agent.error("bash", command("git rebase fix")).await;
        assert_eq!(in_job(&project, "git rebase --abort").await, "");
        let listed =
            async || look(&project, "ls .git | grep rebase || git branch --show-current").await;
        until("side", listed).await;
    }
    assert_eq!(look(&project, "git status -s").await, " M key");
}

#[needs(namespaces)]
#[tokio::test]
async fn a_job_and_the_person_work_on_one_repository_also_from_a_subfolder() {
    for folder in ["", "app"] {
        let project =
            Project::with_settings(|settings| settings.workspace.extend(Path::new(folder)));
        let other =
            "git checkout -qb other; echo other >a; git commit -qam other; git checkout -q -";
        look(&project, &format!("{FIRST_COMMIT}; {other}")).await;
        let mut agent = project.agent();
        agent.rights.workspace.extend(Path::new(folder));
        start_runner(&project, &agent).await;

        let work = "git checkout -q other; git commit -q --allow-empty -m job";
        assert_eq!(in_job(&project, work).await, "");
        until("## other\njob\nother\nfirst", async || look(&project, PRESENT).await).await;
        look(&project, "git checkout -q main; echo new >a; git commit -qam person; git gc -q")
            .await;
        until("## main\nperson\nfirst", async || in_job(&project, PRESENT).await).await;
    }
}
