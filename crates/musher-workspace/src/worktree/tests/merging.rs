use std::sync::Arc;

use musher_protocol::{Action, Mode, Rights, ToolOutcome};
use serde_json::json;
use tokio::task::JoinSet;

use super::{Repo, contents, sh};

#[tokio::test]
async fn every_kind_of_change_is_merged_and_the_index_stays() {
    let repo = Repo::new(
        "printf '\\0\\1' > binary; touch run plain gone was-file to-link; chmod +x plain; ln -s a link; ln -s a was-link
        mkdir -p empties/deep was-dir; touch empties/deep/a was-dir/a; seq 50 > old-name",
    );
    let script = "printf '\\0\\2\\r\\n' > binary; chmod +x run; chmod -x plain; rm -r gone empties was-file was-dir was-link
        ln -sf b link; ln -sf binary to-link; echo a > was-link; mkdir -p was-file new/deep; touch was-file/a was-dir
        mv old-name new/deep/name; echo a > $'odd\\n\\xff'";
    let worktree = repo.child(1, script).await;
    let (files, state) = (contents(&worktree.path), repo.users_state());

    assert_eq!(repo.merge(&worktree).await["applied"].as_array().unwrap().len(), 15);
    assert_eq!(contents(&repo.root), files);
    assert_eq!(repo.users_state(), state);
    repo.assert_nothing_is_left();
}

#[tokio::test]
async fn changes_on_both_sides_meet_across_renames_and_commits() {
    let repo = Repo::new("seq 20 > a; seq 100 120 > b; seq 200 220 > c; chmod 600 a");
    let worktree = repo.child(1, "echo child >> a; mv b b2; echo child >> c").await;
    repo.sh("for f in a b; do { echo parent; cat $f; } > new; cat new > $f; done; rm new; git commit -qam second; mv c c2");
    assert_eq!(repo.merge(&worktree).await["applied"], json!(["a", "b", "b2", "c2"]));
    let ends = repo
        .sh("for f in a b2 c2; do echo $(head -1 $f) $(tail -1 $f); done; ls -l a | cut -c1-10");
    assert_eq!(ends, "parent child\nparent 120\n200 child\n-rw-------");
}

#[tokio::test]
async fn line_ends_stay_as_the_parent_has_them_however_git_is_set() {
    let settings = [
        "true",
        "git config core.autocrlf true",
        "git config core.autocrlf input",
        "echo '* text=auto' > .gitattributes",
        "echo 'a text eol=crlf' > .gitattributes",
    ];
    for setting in settings {
        let repo = Repo::new(&format!("{setting}; printf 'a\\r\\nb\\r\\nc\\r\\nd\\r\\ne' > a"));
        let worktree = repo.child(1, "tr a A < a > b; mv b a").await;
        repo.sh("tr d D < a > b; mv b a");
        assert_eq!(repo.merge(&worktree).await["status"], "merged", "{setting}");
        assert_eq!(repo.sh("cat a"), "A\r\nb\r\nc\r\nD\r\ne", "{setting}");
    }
}

#[tokio::test]
async fn a_conflict_applies_nothing_and_keeps_the_work() {
    let repo = Repo::new("echo 0 | tee text deleted clean; printf '\\0' > binary");
    let worktree =
        repo.child(1, "echo 1 | tee -a text deleted clean binary added ignored folder").await;
    repo.sh("echo ignored > .git/info/exclude; mkdir folder; echo 2 | tee -a text binary added ignored folder/a; rm deleted");
    let files = contents(&repo.root);

    let report = repo.merge(&worktree).await;
    assert_eq!(
        report["conflicts"],
        json!(["added", "binary", "deleted", "folder", "ignored", "text"])
    );
    assert!(report["hint"].as_str().unwrap().contains("Resume"));
    assert_eq!(contents(&repo.root), files);

    repo.sh("git checkout -q .; git clean -qfdx");
    assert_eq!(repo.merge(&worktree).await["status"], "merged");
}

#[tokio::test]
async fn a_write_that_fails_takes_back_the_others() {
    let repo = Repo::new("mkdir old; echo 0 | tee a old/b");
    let worktree = repo.child(1, "echo 1 > a; rm -r old; mkdir new z; touch new/c z/a").await;
    // Git sees no conflict here, so the trouble shows only at the last rename.
    repo.sh("echo z > .git/info/exclude; touch z");
    let files = contents(&repo.root);

    let output = repo.merge_as(&repo.rights, &worktree).await;
    assert!(
        output.is_error
            && output.text.contains("repo/z")
            && output.text.contains("Nothing was applied"),
        "{output:?}"
    );
    assert_eq!(contents(&repo.root), files);
    assert_eq!(sh(&worktree.path, "cat a"), "1");
}

#[tokio::test]
async fn a_merge_never_writes_through_a_link() {
    let repo = Repo::new("touch a; mkdir ../outside");
    let worktree = repo.child(1, "mkdir out; touch out/a").await;
    repo.sh("echo out > .git/info/exclude; ln -s ../outside out");
    assert!(repo.merge_as(&Rights::new(Mode::Yolo, &repo.root), &worktree).await.is_error);
    assert_eq!(repo.sh("ls ../outside"), "");
}

#[tokio::test]
async fn a_merge_is_judged_as_a_write_of_every_path() {
    let repo = Repo::with("touch a", |settings| {
        settings.permissions[0].deny = vec!["edit(locked)".into()]
    });
    let files = contents(&repo.root);
    let denied = repo.child(1, "echo 1 | tee a locked").await;
    assert!(repo.merge_as(&repo.rights, &denied).await.text.contains("edit(locked)"));
    let protected = repo.child(2, "echo 1 | tee a .mcp.json").await;
    assert!(matches!(
        repo.run(&repo.rights, Action::Merge(protected, Default::default(), Default::default()))
            .await,
        ToolOutcome::NeedsApproval(_)
    ));

    let worktree = repo.child(3, "echo one > a; echo two > b").await;
    assert!(
        repo.merge_as(&Rights::new(Mode::ReadOnly, &repo.root), &worktree)
            .await
            .text
            .contains("read-only")
    );
    let mut rights = Rights::new(Mode::Ask, &repo.root);
    let ToolOutcome::NeedsApproval(approval) = repo
        .run(&rights, Action::Merge(worktree.clone(), Default::default(), Default::default()))
        .await
    else {
        panic!()
    };
    assert!(
        approval.description.contains("+one") && approval.description.contains("+two"),
        "{approval:?}"
    );
    assert_eq!(contents(&repo.root), files);

    repo.sh("touch unrelated");
    rights.approved.push(approval);
    assert_eq!(repo.merge_as(&rights, &worktree).await.files_written, ["a", "b"]);
}

#[tokio::test]
async fn a_file_that_an_edit_has_claimed_is_not_overwritten() {
    let repo = Repo::new("touch a b");
    let worktree = repo.child(1, "echo 1 | tee a b").await;
    let path = repo.root.join("b");
    let claim = crate::files::Claim::reserve(&path).unwrap();
    assert_eq!(repo.merge(&worktree).await["conflicts"], json!(["b"]));
    assert_eq!(repo.sh("cat a b"), "");
    drop(claim);
    assert_eq!(repo.merge(&worktree).await["status"], "merged");
}

#[tokio::test]
async fn eight_children_start_work_and_merge_at_once_beside_edits_and_nothing_is_lost() {
    let repo = Arc::new(Repo::new(
        "for n in $(seq 16); do printf 'slot %s.\\n\\n\\n' $n; done > shared; echo 0 > contested",
    ));
    let mut children = JoinSet::new();
    for number in 1..=8 {
        let repo = Arc::clone(&repo);
        let contest =
            if number <= 2 { format!("echo {number} > contested") } else { String::new() };
        let script =
            format!("sed 's/slot {number}\\./done/' shared > new; mv new shared; {contest}");
        children.spawn(async move { repo.child(number, &script).await });
    }
    let mut merges = JoinSet::new();
    for worktree in children.join_all().await {
        let repo = Arc::clone(&repo);
        merges.spawn(async move { repo.merge(&worktree).await });
    }
    let mut reports = Vec::new();
    for number in 9..=16 {
        let arguments = json!({"path": "shared", "old_string": format!("slot {number}."), "new_string": "done"});
        let edit = repo
            .run(
                &repo.rights,
                Action::Call { name: "edit".into(), arguments: arguments.to_string() },
            )
            .await;
        assert!(matches!(&edit, ToolOutcome::Done(output) if !output.is_error), "{edit:?}");
        reports.push(merges.join_next().await.unwrap().unwrap());
    }

    reports.retain(|report| report["status"] != "merged");
    let [conflict] = &reports[..] else { panic!("{reports:?}") };
    assert_eq!(conflict["conflicts"], json!(["contested"]));
    assert_eq!(repo.sh("grep -c done shared"), "15");
    assert_eq!(
        repo.sh("git for-each-ref refs/musher --format='%(refname:short)'; git fsck --no-dangling"),
        conflict["branch"]
    );
}

#[tokio::test]
async fn a_filtered_file_has_its_parents_bytes_and_is_never_merged_with_its_stored_form() {
    let repo = Repo::new(
        "git config filter.x.clean 'tr a-z A-Z'; echo '[ab] filter=x' > .gitattributes
        echo text | tee a b; touch -t 200001010000 a b",
    );
    let [first, second] =
        [repo.child(1, "echo one >> a").await, repo.child(2, "echo two >> a").await];
    assert_eq!(sh(&first.path, "cat b"), "text");
    assert_eq!(repo.merge(&first).await["applied"], json!(["a"]));
    assert_eq!(repo.merge(&second).await["conflicts"], json!(["a"]));
    assert_eq!(repo.sh("cat a"), "text\none");
}

#[tokio::test]
async fn work_that_only_git_holds_is_written_as_the_attributes_of_every_folder_say() {
    let repo = Repo::new(
        "mkdir -p $'a\\nb/c' d/.gitattributes; touch d/.gitattributes/x
        echo '*.bat text eol=crlf' > .gitattributes; echo '*.cmd text eol=crlf' > $'a\\nb/.gitattributes'",
    );
    let script =
        "mkdir -p $'a\\nb/c'; for it in {d,a?b/c}; do seq 1 | tee \"$it\"/{x.bat,x.cmd}; done";
    let worktree = repo.child(1, script).await;
    std::fs::remove_dir_all(&worktree.path).unwrap();
    repo.merge(&worktree).await;
    assert_eq!(repo.sh("cat -A {d,a?b/c}/{x.bat,x.cmd}"), "1^M$\n1$\n1^M$\n1^M$");
}

#[tokio::test]
async fn the_childs_line_ends_are_merged_even_where_git_does_not_see_them() {
    for rule in ["* text=auto", "* text eol=lf", "* text eol=crlf"] {
        let repo = Repo::new(&format!(
            "echo '{rule}' > .gitattributes; printf 'a\\r\\n' | tee edited to-lf touched $'z\\nz'; echo a > to-crlf"
        ));
        let script =
            r"echo b > edited; echo a | tee to-lf z?z; printf 'a\r\n' | tee touched to-crlf new";
        let worktree = repo.child(1, script).await;
        let files = contents(&worktree.path);
        let applied = ["edited", "new", "to-crlf", "to-lf", "z\nz"];
        assert_eq!(repo.merge(&worktree).await["applied"], json!(applied), "{rule}");
        assert_eq!(contents(&repo.root), files, "{rule}");
    }
}

#[tokio::test]
async fn a_change_of_line_ends_alone_is_in_conflict_with_the_parents_edit() {
    let repo = Repo::new(r"echo '* text=auto' > .gitattributes; printf 'a\r\n' > a");
    let worktree = repo.child(1, "echo a > a").await;
    repo.sh("echo later >> a");
    assert_eq!(repo.merge(&worktree).await["conflicts"], json!(["a"]));
}

#[tokio::test]
async fn what_the_child_made_private_stays_so() {
    let repo = Repo::new("touch edited shared; chmod 666 shared");
    let script = "mkdir -m 700 keys; echo 1 | tee key keys/a edited shared; chmod 600 key edited";
    repo.merge(&repo.child(1, script).await).await;
    assert_eq!(repo.sh("stat -c %a key keys edited shared | xargs"), "600 700 600 666");
}

#[tokio::test]
async fn a_folder_becomes_a_link_once_its_ignored_files_are_out_of_the_way() {
    let repo = Repo::new("echo '*.log' > .gitignore; mkdir -p a/__pycache__; touch a/{b,c.log}");
    let worktree = repo.child(1, "mv a z; ln -s z a").await;
    let refusal = repo.merge_as(&repo.rights, &worktree).await.text;
    assert!(refusal.contains("holds what git does not: a/__pycache__."), "{refusal}");
    repo.sh("rmdir a/__pycache__");
    assert_eq!(repo.merge(&worktree).await["status"], "merged");
    assert_eq!(repo.sh("readlink a; ls z | xargs"), "z\nb c.log");
}
