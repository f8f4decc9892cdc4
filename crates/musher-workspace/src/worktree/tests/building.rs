//! A child's commands and file tools in its worktree.

use musher_host::Level;
use serde_json::json;

use super::{Repo, sh};
use crate::testing::is_rerun_with;

const IDENTITY: &str = "git config user.name a; git config user.email a@b";
/// A package that is imported from its own folder, as `pip install -e .` leaves it.
const EDITABLE: &str = r#"mkdir src; echo 'ANSWER = "parent"' > src/pkg.py; echo .venv > .gitignore
    python3 -m venv --without-pip .venv; echo "$PWD/src" > "$(echo .venv/lib/*/site-packages)/pkg.pth""#;

async fn has_mounts() -> bool {
    Level::available().await.unwrap() == Some(Level::Namespaces)
}

#[needs(landlock)]
#[tokio::test]
async fn a_child_has_its_parents_dependencies_and_changes_only_its_own() {
    is_rerun_with(&[("MUSHER_SANDBOX", "landlock")]).await;
    let repo = Repo::new(
        "printf 'node_modules/\\n.env\\n' > .gitignore; mkdir -p node_modules/dep lib; echo A=1 > .env
        echo dep > node_modules/dep/index.js; echo parent > lib/own.js; ln -s ../lib node_modules/own",
    );
    let worktree = repo.create(1).await;
    repo.sh("rm node_modules/dep/index.js; echo later > node_modules/dep/index.js");
    let work = "echo child > lib/own.js; echo more >> node_modules/dep/index.js
        cat .env node_modules/*/*.js";
    assert_eq!(repo.bash(&worktree, work).await, "A=1\ndep\nmore\nchild");
    for (path, text) in
        [("node_modules/dep/index.js", "more"), ("node_modules/own/own.js", "child")]
    {
        assert!(repo.call(&worktree, "read", json!({"path": path})).await.contains(text));
    }
    let found =
        repo.call(&worktree, "grep", json!({"pattern": "dep", "path": "node_modules"})).await;
    assert!(found.starts_with("node_modules/dep/index.js"), "{found}");
    assert_eq!(repo.sh("cat node_modules/*/*.js"), "later\nparent");

    let worktree = repo.commit(&worktree).await.unwrap();
    assert_eq!(repo.merge(&worktree).await, json!({"status": "merged", "applied": ["lib/own.js"]}));
    repo.assert_nothing_is_left();
}

#[tokio::test]
async fn a_grandchild_has_what_its_parent_installed_and_removed() {
    let repo =
        Repo::new("echo node_modules > .gitignore; mkdir node_modules; touch node_modules/{a,b}");
    let parent = repo.create(1).await;
    repo.bash(&parent, "cd node_modules; rm a; touch c").await;
    let child = repo.create_in(&parent, 2).await;
    assert_eq!(repo.commit(&parent).await, None);
    assert_eq!(repo.bash(&child, "echo node_modules/*").await, "node_modules/b node_modules/c");
    assert_eq!(repo.commit(&child).await, None);
    repo.assert_nothing_is_left();
}

#[needs(landlock, namespaces)]
#[tokio::test]
async fn an_editable_install_imports_the_childs_code_or_else_the_task_is_refused() {
    is_rerun_with(&[("MUSHER_SANDBOX", "landlock")]).await;
    let mut repo = Repo::new(EDITABLE);
    if !has_mounts().await {
        let error = repo.try_create(1).await.unwrap_err();
        assert!(error.contains("pkg.pth") && error.contains("parent's code"), "{error}");
        return repo.assert_nothing_is_left();
    }
    for mode in [musher_protocol::Mode::Auto, musher_protocol::Mode::Yolo] {
        repo.rights.mode = mode;
        let worktree = repo.create(mode as u64).await;
        let absolute = repo.root.join("src/pkg.py");
        let edit = json!({"path": absolute, "old_string": "parent", "new_string": "child"});
        repo.call(&worktree, "edit", edit).await;
        let import =
            format!("{:?} -Bc 'import pkg; print(pkg.ANSWER)'", repo.root.join(".venv/bin/python"));
        assert_eq!(repo.bash(&worktree, &import).await, "child");
        assert_eq!(repo.sh(&import), "parent");
    }
}

#[needs(namespaces)]
#[tokio::test]
async fn a_build_starts_warm_and_is_not_taken_for_one_that_the_parent_makes_later() {
    let repo = Repo::new(
        "mkdir target; touch target/CACHEDIR.TAG; echo target > .gitignore; echo old > source
        echo '[ source -nt target/built ] && cp source target/built && echo rebuilt; cat target/built' > make
        touch -t 200001010000 source; cp source target/built",
    );
    let worktree = repo.create(1).await;
    assert_eq!(repo.bash(&worktree, "sh make").await, "old");
    let untouched = repo.create(2).await;
    repo.bash(&untouched, "echo child > source; touch -d '1 hour' source").await;
    repo.sh("echo parent > target/built; touch -d '2 hours' target/built");
    assert_eq!(repo.bash(&untouched, "sh make").await, "rebuilt\nchild");
    assert_eq!(repo.sh("ls ../trees/.frozen | wc -l"), "1");
}

#[needs(landlock)]
#[tokio::test]
async fn a_childs_branches_and_stash_are_its_own_and_none_of_its_commits_is_lost() {
    is_rerun_with(&[("MUSHER_SANDBOX", "landlock")]).await;
    let repo = Repo::new(&format!("{IDENTITY}; echo 0 > a"));
    repo.sh("git tag v1; echo theirs > a; git stash -q; echo untracked > private");
    let state = format!("{}\n{}", repo.users_state(), repo.sh("git rev-list --branches"));
    let worktree = repo.create(1).await;
    for script in [
        "git describe --tags | grep -q v1 && git checkout -qb fix && echo 1 > a && git commit -qam one",
        "echo 2 > a && git stash -q && grep -q 1 a",
        "git stash pop -q && git commit -qam two && git checkout -qb aside && touch aside",
        "git add aside && git commit -qm aside && git checkout -q fix",
    ] {
        assert_eq!(repo.bash(&worktree, script).await, "[No output]", "{script}");
    }
    let worktree = repo.commit(&worktree).await.unwrap();
    assert_eq!(format!("{}\n{}", repo.users_state(), repo.sh("git rev-list --branches")), state);
    let (_, kept) = worktree.diffstat.split_once("its refs/heads/aside is kept as ").unwrap();
    assert_eq!(repo.merge(&worktree).await["applied"], json!(["a"]));
    assert_eq!(
        repo.sh(&format!("git gc -q --prune=now; git log -1 --format=%s {kept}; cat a")),
        "aside\n2"
    );
}

#[needs(namespaces)]
#[tokio::test]
async fn siblings_do_not_meet_each_others_servers() {
    let repo = Repo::new("touch a");
    let serve = "perl -MIO::Socket -e '$s = IO::Socket::INET->new(LocalAddr => q(127.0.0.1:8123), \
                 Listen => 1) or die; fork and exit; sleep'";
    for number in 1..=2 {
        assert!(repo.bash(&repo.create(number).await, serve).await.contains("left processes"));
    }
    repo.toolbox.close().await;
}

#[tokio::test]
async fn a_link_to_the_parents_dependencies_is_not_merged() {
    let repo = Repo::new(
        "printf 'node_modules/\\ndeps/\\n' > .gitignore; mkdir node_modules deps; touch {deps,node_modules}/a",
    );
    let link =
        "for it in node_modules deps; do rm -r $it; ln -s ../../repo/$it $it; done; touch work";
    let worktree = repo.child(1, link).await;
    assert_eq!(repo.merge(&worktree).await, json!({"status": "merged", "applied": ["work"]}));
    assert_eq!(repo.sh("ls -d {deps,node_modules}/a | wc -l"), "2");
}

#[tokio::test]
async fn a_sparse_checkout_stays_sparse() {
    let repo = Repo::new("mkdir in out; touch in/a out/b");
    repo.sh("git sparse-checkout set in");
    let worktree = repo.child(1, "[ ! -e out ]; [ -z \"$(git status -s)\" ]; echo 1 > in/a").await;
    assert_eq!(repo.merge(&worktree).await["applied"], json!(["in/a"]));
    assert_eq!(sh(&repo.root, "git status -s"), " M in/a");
}

#[tokio::test]
async fn what_a_child_staged_amended_or_rebased_away_never_reaches_the_project() {
    let repo = Repo::new(&format!("{IDENTITY}; echo .env > .gitignore"));
    let worktree = repo.create(1).await;
    for script in [
        "echo secret-1 > .env; git add -f .env; git checkout -qb fix; git commit -qm slip",
        "git rm -qf .env; echo work > a; git add a; git commit -q --amend -m work",
        "git checkout -qb base HEAD~; git commit -q --allow-empty -m base; git rebase -q base fix",
        "echo draft > a; git stash -q",
    ] {
        repo.bash(&worktree, script).await;
    }
    let worktree = repo.commit(&worktree).await.unwrap();
    let kept = Vec::from_iter(worktree.diffstat.lines().filter(|it| it.contains("is kept as")));
    assert!(matches!(kept[..], [line] if line.contains("refs/stash")), "{worktree:?}");
    let objects = repo.sh("git fsck --no-dangling; git cat-file --batch-all-objects --batch");
    assert!(objects.contains("draft") && !objects.contains("secret-1"));
}
