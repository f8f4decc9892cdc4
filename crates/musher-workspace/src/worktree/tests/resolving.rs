//! Judging a child's work, and resolving its conflicts.

use musher_protocol::{Action, AgentId, Isolation, Merging, ToolOutcome, ToolOutput, Worktree};
use serde_json::json;

use super::{Repo, sh};
use crate::{Signals, request::Isolate, testing::is_rerun_with};

impl Repo {
    pub(super) async fn resume(&self, earlier: &Worktree) -> Isolation {
        let agent = AgentId::from_random(1);
        self.toolbox
            .run(
                Isolate { agent, rights: self.rights.clone(), worktree: Some(earlier.clone()) },
                Signals::default(),
            )
            .await
            .unwrap()
    }

    async fn decide(&self, worktree: &Worktree, merging: Merging) -> ToolOutput {
        match self
            .run(&self.rights, Action::Merge(worktree.clone(), merging, Default::default()))
            .await
        {
            ToolOutcome::Done(output) => output,
            asked @ ToolOutcome::NeedsApproval(_) => panic!("{asked:?}"),
        }
    }
}

#[tokio::test]
async fn a_resumed_child_finds_the_conflict_marked_and_its_second_merge_lands() {
    let repo = Repo::new("echo 0 | tee both own theirs");
    let worktree = repo.child(1, "echo child | tee both own").await;
    repo.sh("echo parent | tee both theirs new");
    let report = repo.merge(&worktree).await;
    let sides = report["sides"].as_str().unwrap();
    assert!(
        sides.ends_with("+<<<<<<< parent\n parent\n+=======\n+child\n+>>>>>>> sub-agent\n"),
        "{sides}"
    );

    let Isolation { worktree, briefing } = repo.resume(&worktree).await;
    assert!(briefing.unwrap().contains("in conflict: both."));
    assert_eq!(
        sh(&worktree.path, "cat own theirs new; head -1 both"),
        "child\nparent\nparent\n<<<<<<< parent"
    );
    let unresolved = repo.commit(&worktree).await.unwrap();
    assert_eq!(repo.merge(&unresolved).await["conflicts"], json!(["both"]));

    let worktree = repo.resume(&unresolved).await.worktree;
    sh(&worktree.path, "echo parent and child > both");
    let worktree = repo.commit(&worktree).await.unwrap();
    repo.sh("echo again >> theirs");
    assert_eq!(repo.merge(&worktree).await["applied"], json!(["both", "own"]));
    assert_eq!(repo.sh("cat both own theirs"), "parent and child\nchild\nparent\nagain");
    repo.assert_nothing_is_left();
}

#[tokio::test]
async fn a_conflict_of_any_kind_stays_one_until_the_child_has_dealt_with_it() {
    let repo = Repo::new(
        "git config filter.x.clean cat; echo '*.key filter=x' > .gitattributes
        echo 0 | tee deleted text; printf '\\0' | tee binary binary.key",
    );
    let mut worktree = repo.child(1, "echo child | tee -a binary binary.key deleted text").await;
    repo.sh("echo parent | tee -a binary binary.key text; rm deleted");
    for _ in 0..3 {
        let report = repo.merge(&worktree).await;
        let mut conflicts = report["conflicts"].as_array().unwrap().clone();
        conflicts.sort_by_key(ToString::to_string);
        assert_eq!(conflicts, ["binary", "binary.key", "deleted", "text"]);
        let resumed = repo.resume(&worktree).await;
        assert!(resumed.briefing.unwrap().contains("`touch` it"));
        worktree = repo.commit(&resumed.worktree).await.unwrap();
    }

    sh(&worktree.path, "echo both | tee binary text; touch binary.key; rm deleted");
    let worktree = repo.commit(&worktree).await.unwrap();
    assert_eq!(repo.merge(&worktree).await["status"], "merged");
    assert_eq!(repo.sh("cat binary binary.key text; test ! -e deleted"), "both\n\0child\nboth");
}

#[tokio::test]
async fn work_that_is_all_in_a_conflict_without_markers_is_described_and_kept() {
    for (childs, parents, story) in [
        ("echo a >> file", "echo b >> file", "file: both of you changed it"),
        ("rm file", "echo b >> file", "file: you changed it, and the sub-agent deleted it"),
        ("echo a >> file", "rm file", "file: you deleted it"),
    ] {
        let repo = Repo::new("printf '\\0' > file");
        let worktree = repo.child(1, childs).await;
        repo.sh(parents);
        let report = repo.merge(&worktree).await;
        assert!(report["sides"].as_str().unwrap().starts_with(story), "{report}");
        let worktree = repo.commit(&repo.resume(&worktree).await.worktree).await.unwrap();
        assert!(worktree.diffstat.contains("still in conflict: file"));
        assert_eq!(repo.merge(&worktree).await["status"], "conflict");
    }
}

#[tokio::test]
async fn an_untracked_file_of_secrets_reaches_the_child_and_comes_back_through_no_ref() {
    let repo = Repo::new("touch a");
    repo.sh("echo TOKEN=made-up-4242 > .env");
    let worktree = repo.child(1, "grep -c TOKEN .env > a; echo PORT=1 >> .env").await;
    assert!(!repo.sh("git log --all --patch").contains("made-up"));
    assert_eq!(repo.merge(&worktree).await["status"], "merged");
    assert_eq!(repo.sh("cat a .env"), "1\nTOKEN=made-up-4242\nPORT=1");
}

#[tokio::test]
async fn a_parent_can_see_the_work_take_some_of_it_and_drop_the_rest() {
    let repo = Repo::new("mkdir src; touch a src/b");
    let worktree = repo.child(1, "echo one > a; echo two > src/b; echo three > src/c").await;
    let preview = repo.decide(&worktree, Merging::Preview).await.text;
    assert!(["+one", "+two", "+three"].iter().all(|line| preview.contains(line)), "{preview}");

    let only = |path: &str| Merging::Paths(vec![path.into()]);
    let slip = repo.decide(&worktree, only("scr")).await;
    assert!(slip.is_error && slip.text.contains("only a, src/b, src/c"), "{slip:?}");
    assert_eq!(repo.decide(&worktree, only("./src/")).await.files_written, ["src/b", "src/c"]);
    assert!(!repo.decide(&worktree, Merging::Discard).await.is_error);
    assert_eq!(repo.sh("cat a src/*"), "two\nthree");
    repo.assert_nothing_is_left();
}

#[tokio::test]
async fn an_ignored_file_that_a_command_made_is_kept_and_named() {
    let repo = Repo::new("printf 'out/\\n*.db\\n' > .gitignore; echo parent > dev.db");
    let litter = "mkdir __pycache__; touch __pycache__/a.pyc .coverage";
    let worktree = repo.create(1).await;
    sh(&worktree.path, litter);
    assert_eq!(repo.commit(&worktree).await, None);

    let report = "mkdir out; echo findings > out/report";
    let worktree = repo.child(1, &format!("{litter}; {report}")).await;
    assert_eq!(worktree.diffstat, " not in git: out/report");
    assert_eq!(repo.merge(&worktree).await["applied"], json!(["out/report"]));

    let worktree = repo.child(2, "echo child > dev.db; touch source").await;
    let report = repo.merge(&worktree).await;
    assert!(report["warning"].as_str().unwrap().ends_with(".kept: dev.db."), "{report}");
    assert_eq!(repo.sh("cat out/report dev.db ../trees/*.kept/dev.db"), "findings\nparent\nchild");
}

#[tokio::test]
async fn a_submodule_has_its_files_and_changes_to_them_are_merged() {
    let repo = Repo::new(
        "git init -q sub; cd sub; echo 0 | tee a b gone; git add .; git commit -qm a; cd ..",
    );
    let worktree = repo.child(1, "cd sub; echo child | tee -a a b new; rm gone").await;
    repo.sh("echo parent >> sub/b");
    assert_eq!(repo.merge(&worktree).await["conflicts"], json!(["sub/b"]));

    let Isolation { worktree, briefing } = repo.resume(&worktree).await;
    assert!(briefing.unwrap().contains("in conflict: sub/b."));
    sh(&worktree.path, "echo both > sub/b");
    assert_eq!(repo.merge(&worktree).await["status"], "merged");
    assert_eq!(repo.sh("cd sub; git status -s; cat b"), " M a\n M b\n D gone\n?? new\nboth");
    repo.assert_nothing_is_left();
}

#[tokio::test]
async fn a_child_that_checks_out_another_commit_does_not_remove_its_parents_uncommitted_work() {
    for leave in ["git checkout -qb fix trunk", "git reset -q --hard HEAD~"] {
        let repo = Repo::new("git checkout -qb trunk; echo old > changed");
        repo.sh("echo new | tee changed untracked");
        let worktree = repo.child(1, &format!("{leave}; touch work")).await;
        assert_eq!(repo.merge(&worktree).await["applied"], json!(["work"]), "{leave}");
        assert_eq!(repo.sh("cat changed untracked"), "new\nnew");
    }
}

#[tokio::test]
async fn updating_submodules_in_a_worktree_keeps_their_files() {
    let repo = Repo::new(
        "git init -q ../sub; (cd ../sub; echo kept > a; git add a; git commit -qm a)
        git -c protocol.file.allow=always submodule -q add ../sub",
    );
    assert_eq!(sh(&repo.create(1).await.path, "git submodule -q update --init; cat sub/a"), "kept");
}

#[tokio::test]
async fn the_plain_text_of_an_encrypted_file_never_enters_the_repository() {
    let repo = Repo::new(
        "git config filter.x.clean 'tr a-z A-Z'; echo '*.key filter=x' > .gitattributes
        echo secret | tee both.key own.key theirs.key gone.key",
    );
    repo.sh("echo secret unsaved | tee -a own.key > untracked.key");
    let work = "echo secret child | tee -a both.key own.key new.key; rm gone.key";
    let worktree = repo.child(1, work).await;
    repo.sh(
        "echo secret parent | tee -a both.key theirs.key; git commit -qm later both.key theirs.key",
    );
    let report = repo.merge(&worktree).await;
    assert_eq!(report["conflicts"], json!(["both.key"]));
    assert!(report["sides"].as_str().unwrap().contains("secret parent\n======="), "{report}");
    assert!(repo.decide(&worktree, Merging::Preview).await.text.contains("secret child"));

    let Isolation { worktree, briefing } = repo.resume(&worktree).await;
    assert!(briefing.unwrap().contains("in conflict: both.key"));
    assert_eq!(
        sh(&worktree.path, "tail -qn1 *.key | cut -d' ' -f2 | xargs"),
        "sub-agent child child parent unsaved"
    );
    let unresolved = repo.commit(&worktree).await.unwrap();
    assert_eq!(repo.merge(&unresolved).await["conflicts"], json!(["both.key"]));
    let worktree = repo.resume(&unresolved).await.worktree;
    sh(&worktree.path, "echo secret combined > both.key");
    let worktree = repo.commit(&worktree).await.unwrap();
    let applied = json!(["both.key", "new.key", "own.key", "gone.key"]);
    assert_eq!(repo.merge(&worktree).await["applied"], applied);
    assert_eq!(
        repo.sh("cat both.key own.key; ls gone.key || git cat-file --batch-all-objects --batch | grep -ac secret || true"),
        "secret combined\nsecret\nsecret unsaved\nsecret child\n0"
    );
}

#[tokio::test]
async fn an_encrypted_file_stays_out_of_the_repository_when_it_moves_or_loses_its_filter() {
    for (work, after) in [
        ("mv keys moved", "moved/a moved/untracked"),
        (": > .gitattributes; echo secret >> keys/a", "keys/a keys/untracked"),
        ("rm keys/untracked; chmod +x keys/a", "keys/a*"),
    ] {
        let repo = Repo::new(
            "git config filter.x.clean 'tr a-z A-Z'; echo 'keys/* filter=x' > .gitattributes
            mkdir keys; echo secret > keys/a",
        );
        repo.sh("echo secret > keys/untracked");
        let worktree = repo.child(1, work).await;
        assert_eq!(repo.merge(&worktree).await["status"], "merged");
        assert_eq!(repo.sh("ls -F */* | xargs"), after);
        assert!(!repo.sh("git cat-file --batch-all-objects --batch").contains("secret"), "{work}");
    }
}

#[tokio::test]
async fn after_a_conflict_a_child_gets_its_parents_ignored_files_and_keeps_its_own() {
    is_rerun_with(&[("MUSHER_SANDBOX", "landlock")]).await;
    let repo = Repo::new(
        "printf '%s\\n' node_modules '*.local' > .gitignore; mkdir node_modules
        echo old | tee both {a,b,gone}.local node_modules/a",
    );
    let worktree = repo.create(1).await;
    repo.bash(&worktree, "echo child | tee both b.local own.local").await;
    let worktree = repo.commit(&worktree).await.unwrap();
    repo.sh("rm gone.local node_modules/a; echo parent | tee both {a,b,new}.local node_modules/b");
    assert_eq!(repo.merge(&worktree).await["status"], "conflict");

    let worktree = repo.resume(&worktree).await.worktree;
    assert_eq!(
        repo.bash(&worktree, "echo resolved > both; echo $(grep . *.local node_modules/*)").await,
        "a.local:parent b.local:child new.local:parent own.local:child node_modules/b:parent"
    );
    let worktree = repo.commit(&worktree).await.unwrap();
    assert!(worktree.diffstat.ends_with("not in git: b.local, own.local"), "{worktree:?}");
    assert_eq!(repo.merge(&worktree).await["applied"], json!(["both"]));
}

#[needs(namespaces)]
#[tokio::test]
async fn a_child_that_keeps_its_own_packages_is_told_that_it_lacks_the_parents() {
    let repo =
        Repo::new("echo node_modules > .gitignore; mkdir node_modules; touch both node_modules/a");
    let worktree = repo.create(1).await;
    repo.bash(&worktree, "echo child | tee both node_modules/b").await;
    let worktree = repo.commit(&worktree).await.unwrap();
    repo.sh("echo parent | tee both node_modules/c");
    assert_eq!(repo.merge(&worktree).await["status"], "conflict");
    assert!(repo.resume(&worktree).await.briefing.unwrap().contains("your own node_modules"));
}
