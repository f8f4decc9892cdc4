//! Committing a child's work, and showing it.

use std::{
    fs,
    time::{Duration, SystemTime},
};

use serde_json::{Value, json};

use super::{Repo, sh};
use crate::{
    Signals,
    request::{ClearLitter, DiffWorktree},
};

#[tokio::test]
async fn a_resumed_child_adds_to_its_branch() {
    let repo = Repo::new("touch a");
    let first = repo.child(1, "echo one > a").await;
    assert!(first.diffstat.contains("1 file changed"), "{first:?}");
    assert_eq!(repo.commit(&first).await.as_ref(), Some(&first));

    assert_eq!(sh(&first.path, "git status --porcelain; echo two > b"), " M a");
    let second = repo.commit(&first).await.unwrap();
    assert!(second.diffstat.contains("2 files changed") && second.base == first.base, "{second:?}");
    let diff = repo.toolbox.run(DiffWorktree(second.clone()), Signals::default()).await.unwrap();
    assert!(diff.contains("+one") && diff.contains("+two"), "{diff}");
}

#[tokio::test]
async fn whatever_the_child_did_to_git_its_files_reach_its_branch_and_no_other() {
    let meddling = [
        "git add -A; git commit -qm mine; git checkout -qb elsewhere",
        "rm -r .git; git init -q ../../decoy; echo \"gitdir: $PWD/../../decoy/.git\" > .git",
        "rm -r .git; git init -q",
        "echo junk > .git/index; echo /none > .git/commondir",
        "ln -sf ../../../repo/.git/index .git/index",
    ];
    for script in meddling {
        let repo = Repo::new("echo '*.log' > .gitignore; touch kept.log; git add -f kept.log");
        let state = repo.users_state();
        let worktree = repo.child(1, &format!("echo work > a; {script}")).await;
        assert_eq!(repo.merge(&worktree).await["applied"], json!(["a"]), "{script}");
        assert_eq!(repo.users_state(), state);
        repo.assert_nothing_is_left();
    }
}

#[tokio::test]
async fn an_ignored_file_that_is_moved_and_then_edited_leaves_no_copy_for_git_to_take() {
    let repo = Repo::new("mkdir app; echo .env > app/.gitignore; echo KEY=1 > app/.env");
    let worktree = repo.child(1, "git mv app web; echo PORT=2 >> web/.env").await;
    let written = ["web/.env".into()];
    let worktree = repo.toolbox.commit_worktree(&worktree, &written).await.unwrap().unwrap();
    assert_eq!(
        repo.sh(&format!("git ls-tree -r --name-only {}", worktree.branch)),
        "web/.gitignore"
    );
    assert_eq!(repo.merge(&worktree).await["warning"], Value::Null);
    assert_eq!(repo.sh("ls; cat web/.env"), "web\nKEY=1\nPORT=2");
}

#[tokio::test]
async fn a_worktree_that_no_agent_was_given_is_cleared_whole_even_if_its_project_has_moved() {
    for has_moved in [false, true] {
        let repo = Repo::new("touch a");
        let worktree = repo.create(1).await;
        // As a crash leaves the worktree in which a merge is checked.
        let path = worktree.path.with_extension("json");
        let mut note: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        (note["base"], note["is_filled"]) = (Value::Null, false.into());
        if has_moved {
            note["repository"] = json!(repo.root.with_file_name("gone"));
            repo.sh(&format!("git update-ref -d refs/{}", worktree.branch));
        }
        fs::write(&path, note.to_string()).unwrap();
        let before = SystemTime::now() + Duration::from_secs(1);
        repo.toolbox.run(ClearLitter { before }, Signals::default()).await;
        repo.assert_nothing_is_left();
    }
}

#[tokio::test]
async fn a_repository_that_the_child_made_is_merged_as_files_and_its_history_is_kept() {
    let repo = Repo::new("touch a");
    let worktree = repo.child(1, "git init -q inner; echo work > inner/a").await;
    assert!(worktree.diffstat.starts_with(" not in git: inner/a"), "{worktree:?}");
    assert!(repo.merge(&worktree).await["warning"].as_str().unwrap().contains("inner/.git"));
    assert_eq!(repo.sh("ls -A inner; ls ../trees/*.kept/inner/.git/HEAD | wc -l"), "a\n1");
}

#[tokio::test]
async fn the_branch_can_be_merged_after_the_whole_folder_of_worktrees_was_deleted() {
    let repo = Repo::new("touch a");
    let worktree = repo.child(1, "echo work > a").await;
    repo.sh("rm -r ../trees");
    assert!(repo.try_create(1).await.unwrap_err().contains("left from earlier work"));
    assert_eq!(repo.commit(&worktree).await.as_ref(), Some(&worktree));
    assert_eq!(repo.merge(&worktree).await["status"], "merged");
    assert_eq!(repo.sh("cat a"), "work");
    assert!(repo.merge_as(&repo.rights, &worktree).await.text.contains("is gone"));
    repo.assert_nothing_is_left();
}

#[tokio::test]
async fn an_encrypted_file_that_a_rule_hides_is_neither_copied_nor_taken_for_work() {
    let script = "git config filter.x.clean 'tr a-z A-Z'; echo 'a.key filter=x' > .gitattributes
        echo secret > a.key";
    let repo = Repo::with(script, |settings| {
        settings.permissions[0].deny = vec!["read(*.key)".into()];
    });
    let worktree = repo.child(1, "grep -q SECRET a.key; echo fine > c").await;
    assert_eq!(repo.merge(&worktree).await["applied"], serde_json::json!(["c"]));
}

#[tokio::test]
async fn files_that_a_rule_denies_reading_reach_neither_a_diff_nor_the_repository() {
    let repo = Repo::with("echo secret-1 > a.key; echo secret-2 > b.key", |settings| {
        settings.permissions[0].deny = vec!["read(*.key)".into()];
    });
    repo.sh("echo secret-3 > new.key; echo secret-4 >> a.key");
    let worktree =
        repo.child(1, "[ ! -e new.key ]; echo more >> a.key; mv b.key moved; echo fine > c").await;
    let diff = repo.toolbox.run(DiffWorktree(worktree.clone()), Signals::default()).await.unwrap();
    assert!(
        diff.contains("+fine") && diff.contains("[a.key changed") && !diff.contains("secret"),
        "{diff}"
    );

    let refusal = repo.merge_as(&repo.rights, &worktree).await;
    assert!(refusal.is_error && refusal.text.contains("read(*.key)"), "{refusal:?}");
    let objects = repo.sh("[ ! -e c ]; git cat-file --batch-all-objects --batch");
    assert!(
        objects.contains("secret-1")
            && !objects.contains("secret-3")
            && !objects.contains("secret-4")
    );
}
