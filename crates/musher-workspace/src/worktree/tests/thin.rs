//! Worktrees that share an underlay.

use std::{fs, sync::Arc};

use musher_protocol::{Action, Landing, Mode, Rights, ToolOutcome, Worktree};
use serde_json::{Value, json};

use super::{Repo, sh};
use crate::{Signals, Workspace, WorkspaceSettings};

/// Enough files that the tests' changes call for no new underlay.
const FILES: &str = "git config user.name a; git config user.email a@b; mkdir -p bulk a/b c
    touch bulk/{1..400}; for it in {.,a,a/b,c}/{x,y}; do echo $it > $it; done";
/// Each file and directory as a command sees it.
const LISTING: &str = "find . -name .git -prune -o -path ./bulk -prune -o -type d -print \
    -o -printf '%p %m %l ' -exec sh -c '[ -h $0 ] && echo || cksum < $0' {} ';' | LC_ALL=C sort";

fn thin(settings: &mut WorkspaceSettings) {
    settings.worktree.max_copied_files = 0;
}

impl Repo {
    fn underlays(&self) -> usize {
        self.sh("ls -d ../layers/underlays/*/* || true").lines().count()
    }

    /// What a tool says in `worktree`, whether or not it succeeds.
    async fn attempt(&self, worktree: &Worktree, name: &str, arguments: Value) -> String {
        let action = Action::Call { name: name.into(), arguments: arguments.to_string() };
        match self.run(&Rights::new(self.rights.mode, &worktree.path), action).await {
            ToolOutcome::Done(output) => output.text,
            ToolOutcome::NeedsApproval(_) => "asked".into(),
        }
    }
}

fn random_path(random: &mut fastrand::Rng) -> String {
    let folder = random.choice(["", "a/", "a/b/", "c/", "new/"]).unwrap();
    format!("{folder}{}", random.choice(["x", "y", "z", "b"]).unwrap())
}

fn random_script(random: &mut fastrand::Rng) -> String {
    let (one, other, number) = (random_path(random), random_path(random), random.u16(..));
    let step = match random.u8(..7) {
        0 => format!("echo {number} >> {one}"),
        1 => format!("rm -rf {one}"),
        2 => format!("rm -rf {}", random.choice(["a", "a/b", "c"]).unwrap()),
        3 => format!("mv -T {one} {other}"),
        4 => format!("rm -rf {one}; mkdir -p {one}; echo {number} > {one}/x"),
        5 => format!("chmod +x {one}"),
        _ => format!("rm -rf {one}; ln -s nowhere {one}"),
    };
    format!("({step}) 2>/dev/null; find a c new -depth -type d -empty -delete 2>/dev/null || true")
}

fn random_call(random: &mut fastrand::Rng) -> (&'static str, Value) {
    let (path, folder) = (random_path(random), random.choice([".", "a", "a/b", "c"]).unwrap());
    match random.u8(..10) {
        0 => ("read", json!({"path": path})),
        1 => ("read", json!({"path": folder})),
        2 => ("glob", json!({"pattern": "[xyz]", "path": folder})),
        3 => ("grep", json!({"pattern": "[xy0-9]$", "path": folder})),
        4 => ("write", json!({"path": path, "content": "written\n"})),
        5 => ("edit", json!({"path": path, "old_string": "/", "new_string": "-"})),
        6 => {
            let patch = format!("*** Begin Patch\n*** Delete File: {path}\n*** End Patch");
            ("apply_patch", json!({ "input": patch }))
        }
        _ => ("bash", json!({"command": random_script(random)})),
    }
}

#[needs(namespaces)]
#[tokio::test]
async fn a_thin_worktree_behaves_as_a_copy_does() {
    let mut transcripts = Vec::new();
    for repo in [Repo::with(FILES, thin), Repo::new(FILES)] {
        let (random, mut seen) = (&mut fastrand::Rng::with_seed(7), Vec::new());
        for round in 1..=6 {
            repo.sh(&format!("set +e; git checkout -q .; {}", random_script(random)));
            let worktree = repo.create(round).await;
            assert_eq!(repo.bash(&worktree, "git status -s").await, "[No output]");
            seen.push(repo.bash(&worktree, LISTING).await);
            repo.sh(&format!("echo {round} >> bulk/1"));
            for (tool, arguments) in Vec::from_iter((0..14).map(|_| random_call(random))) {
                let result = repo.attempt(&worktree, tool, arguments.clone()).await;
                seen.push(format!("{tool} {arguments}: {result}"));
            }
            let last = format!("echo work > bulk/2; cat bulk/1; git status -s; {LISTING}");
            seen.push(repo.bash(&worktree, &last).await);
            let worktree = repo.commit(&worktree).await.unwrap();
            seen.extend([repo.merge(&worktree).await.to_string(), repo.sh(LISTING)]);
        }
        repo.assert_nothing_is_left();
        transcripts.push((repo.underlays(), seen));
    }
    let [(1, thin), (0, copied)] = &transcripts[..] else { panic!("{transcripts:#?}") };
    thin.iter().zip(copied).for_each(|(thin, copied)| assert_eq!(thin, copied));
}

#[needs(namespaces)]
#[tokio::test]
async fn its_folder_holds_only_what_differs_until_a_daemon_may_need_the_rest() {
    let mut repo = Repo::with(&format!("{FILES}; touch a/.hidden"), thin);
    let first = repo.create(1).await;
    repo.sh("echo later > c/x; touch -d 2001-01-01 c/y");
    let second = repo.create(2).await;
    repo.bash(&second, "echo own > a/x; [ $(date -r c/y +%Y) = 2001 ]").await;
    let files = "find . -name .git -prune -o -type f -print | sort | xargs";
    assert_eq!(sh(&second.path, files), "./a/.hidden ./a/x ./c/x ./c/y");
    assert_eq!(repo.bash(&first, "cat a/x c/x").await, "a/x\nc/x");

    repo.bash(&first, "rm c/y; : docker run").await;
    assert!(!first.path.join("bulk").exists(), "no daemon is in a sandbox's reach");
    repo.rights.mode = Mode::Yolo;
    repo.bash(&first, ": docker run").await;
    assert_eq!(sh(&first.path, "cat a/b/y; ls bulk | wc -l"), "a/b/y\n400");
    let first = repo.commit(&first).await.unwrap();
    assert_eq!(repo.merge(&first).await["applied"], json!(["c/y"]));
}

#[needs(namespaces)]
#[tokio::test]
async fn a_directory_is_renamed_in_one_step_with_or_without_a_sandbox() {
    for mode in [Mode::Auto, Mode::Yolo] {
        let mut repo = Repo::with(&format!("{FILES}; ln -s x a/b/link; chmod +x a/y"), thin);
        repo.rights.mode = mode;
        let worktree = repo.create(1).await;
        let before = repo.bash(&worktree, &format!("chmod 550 a/b; (cd a; {LISTING})")).await;
        // Perl's `rename` is the system call, where `mv` would copy.
        let refused = repo.bash(&worktree, "perl -e 'rename \"a\", \"c\" or print $!'").await;
        assert_eq!(refused, "Directory not empty");
        repo.bash(&worktree, "git mv a/ moved; git mv c moved/").await;
        let after = "git mv moved/c d; ls -A | xargs; stat -c %a moved/b; chmod 750 moved/b";
        assert_eq!(repo.bash(&worktree, after).await, ".git bulk d moved x y\n550");
        assert_eq!(repo.bash(&worktree, &format!("(cd moved; {LISTING})")).await, before);

        let worktree = repo.commit(&worktree).await.unwrap();
        assert_eq!(repo.merge(&worktree).await["status"], "merged");
        assert_eq!(repo.sh("ls | xargs; cat moved/b/link d/y"), "bulk d moved x y\na/b/x\nc/y");
    }
}

#[needs(namespaces)]
#[tokio::test]
async fn a_renamed_folder_is_merged_with_its_ignored_files_and_its_permissions() {
    let private = "printf '.env\\n*.pyc\\n' > a/.gitignore; echo KEY=1 > a/.env; touch a/x.pyc
        echo use > a/.envrc; chmod 600 a/.env a/b/x c/x; chmod 700 a/b";
    let files = format!("{FILES}; {private}");
    for mut repo in [Repo::with(&files, thin), Repo::new(&files)] {
        let worktree = repo.create(1).await;
        let said = repo.bash(&worktree, "git mv a web; git mv c/x c/z; echo more >> web/b/x").await;
        assert_eq!(said, "[No output]");
        let worktree = repo.commit(&worktree).await.unwrap();
        // Moving `.envrc` needs the person otherwise.
        repo.rights.mode = Mode::Yolo;
        let warning = repo.merge(&worktree).await["warning"].to_string();
        assert!(warning.contains("lost their `.gitignore`: a/x.pyc."), "{warning}");
        let seen = "rm a/x.pyc; rmdir a; git add -A; git ls-files '*.env*'; cat web/.env
            stat -c %a web/.env web/b web/b/x c/z | xargs";
        assert_eq!(repo.sh(seen), "web/.envrc\nKEY=1\n600 700 600 600");
    }
}

#[needs(namespaces)]
#[tokio::test]
async fn a_directory_that_holds_a_dependency_folder_is_left_whole_by_a_rename() {
    let installed =
        "echo node_modules > .gitignore; mkdir a/b/node_modules; touch a/b/node_modules/z";
    let repo = Repo::with(&format!("{FILES}; {installed}"), thin);
    let worktree = repo.create(1).await;
    let said = repo.bash(&worktree, "git mv a moved; ls -A . a a/b | xargs").await;
    let whole = ".: .git .gitignore a bulk c x y a: b x y a/b: node_modules x y\n";
    assert!(said.contains(whole) && said.contains("Use `mv`"), "{said}");
}

#[needs(namespaces)]
#[tokio::test]
async fn a_running_job_sees_what_the_file_tools_change() {
    let repo = Repo::with(FILES, thin);
    let worktree = repo.create(1).await;
    let job =
        "mkfifo /tmp/go /tmp/out; cd a/b; exec 3<x; ls z; (read </tmp/go; cat x z >/tmp/out) &";
    repo.bash(&worktree, job).await;
    let edit = json!({"path": "a/b/x", "old_string": "x", "new_string": "edited"});
    repo.call(&worktree, "edit", edit).await;
    repo.call(&worktree, "write", json!({"path": "a/b/z", "content": "new"})).await;
    assert_eq!(repo.bash(&worktree, "echo >/tmp/go; cat /tmp/out").await, "a/b/edited\nnew");
    repo.toolbox.close().await;
}

#[needs(namespaces)]
#[tokio::test]
async fn rules_and_protection_hold_even_if_they_come_after_the_worktree() {
    let files = format!("{FILES}; echo keep > c/.envrc; ln -s ../c/y a/key; echo y > a/.gitignore");
    let deny = |rules: &'static [&str]| {
        move |settings: &mut WorkspaceSettings| {
            settings.permissions[0].deny = rules.iter().map(ToString::to_string).collect();
            thin(settings);
        }
    };
    let mut repo = Repo::with(&files, deny(&["read(key)"]));
    let worktree = repo.create(1).await;
    let hold = "e=env; echo evil | tee c/.${e}rc > a/b/.${e}rc; cat c/[y] || echo hidden";
    let said = repo.bash(&worktree, hold).await;
    assert!(said.contains("hidden") && said.contains("Taken back"), "{said}");
    assert_eq!(repo.bash(&worktree, "cat c/.envrc; ls -A a/b; touch a/b/y").await, "keep\nx\ny");
    assert_eq!(repo.call(&worktree, "glob", json!({"pattern": "a/b/*"})).await, "a/b/x");
    repo.toolbox.close().await;

    let mut settings = WorkspaceSettings::clone(&repo.toolbox.shared.settings);
    deny(&["read(a/b/)", "edit(c/x)"])(&mut settings);
    repo.toolbox = Arc::new(Workspace::new(settings).unwrap());
    let said = repo.bash(&worktree, "b=b; cat a/$b/x; echo more >> c/$(echo x); cat c/x").await;
    assert!(!said.contains("a/b/x\n") && !said.contains("more"), "{said}");
    let found = repo.call(&worktree, "grep", json!({"pattern": "x$"})).await;
    assert_eq!(found, "a/x:1:a/x\nc/x:1:c/x\nx:1:./x");
    repo.toolbox.close().await;
}

#[needs(namespaces)]
#[tokio::test]
async fn a_thin_worktree_can_be_a_parent_be_checked_and_resolve_a_conflict() {
    let repo = Repo::with(FILES, thin);
    let parent = repo.create(1).await;
    repo.bash(&parent, "echo parent > a/x; rm a/y").await;
    let child = repo.create_in(&parent, 2).await;
    repo.bash(&child, "[ ! -e a/y ] && echo child >> a/x && echo child > c/x && rm -r a/b").await;
    let child = repo.commit(&child).await.unwrap();
    let verify = Some("[ ! -e a/b -a ! -e a/y -a -e c/y ] && grep child c/x".into());
    let merge = Action::Merge(child, Default::default(), Landing { verify, ..Landing::default() });
    let outcome = repo.run(&Rights::new(repo.rights.mode, &parent.path), merge).await;
    assert!(matches!(&outcome, ToolOutcome::Done(it) if !it.is_error), "{outcome:?}");
    assert_eq!(repo.bash(&parent, "ls -A a; cat a/x c/x").await, "x\nparent\nchild\nchild");

    let parent = repo.commit(&parent).await.unwrap();
    repo.sh("echo user | tee c/x > x; rm y");
    assert_eq!(repo.merge(&parent).await["conflicts"], json!(["c/x"]));
    let parent = repo.resume(&parent).await.worktree;
    let resolve = "grep -c '<<<' c/x; echo both > c/x; cat x; git status -s";
    let status = "1\nuser\n D a/b/x\n D a/b/y\n M a/x\n D a/y\n M c/x";
    repo.bash(&parent, "git reset -q").await;
    assert_eq!(repo.bash(&parent, resolve).await, status);
    assert!(!parent.path.join("bulk").exists());

    let parent = repo.commit(&parent).await.unwrap();
    let underlays = repo.root.with_file_name("layers").join("underlays");
    fs::remove_dir_all(&underlays).unwrap();
    let parent = repo.resume(&parent).await.worktree;
    assert_eq!(repo.bash(&parent, "cat c/?; ls a").await, "both\nc/y\nx");
    let parent = repo.commit(&parent).await.unwrap();
    fs::remove_dir_all(&underlays).unwrap();
    assert_eq!(repo.merge(&parent).await["status"], "merged");
    assert_eq!(repo.sh("ls | xargs; cat c/x; ls bulk | wc -l"), "a bulk c x\nboth\n400");
    repo.assert_nothing_is_left();
}

#[needs(namespaces)]
#[tokio::test]
async fn an_underlay_is_replaced_once_the_project_has_drifted_and_goes_when_nobody_has_it() {
    let repo = Repo::with(FILES, thin);
    let early = repo.create(1).await;
    repo.sh("for it in bulk/1??; do echo later > $it; done");
    let late = repo.create(2).await;
    assert_eq!((repo.underlays(), late.path.join("bulk").exists()), (2, false));
    assert_eq!(repo.bash(&early, "cat bulk/100").await, "[No output]");
    assert_eq!(repo.bash(&late, "cat bulk/100").await, "later");

    let tidy = async |before| {
        repo.toolbox.run(crate::request::ClearLitter { before }, Signals::default()).await;
        repo.underlays()
    };
    let (long_ago, now) = (std::time::UNIX_EPOCH, std::time::SystemTime::now());
    assert_eq!(tidy(now).await, 2);
    assert_eq!([repo.commit(&early).await, repo.commit(&late).await], [None, None]);
    assert_eq!(repo.underlays(), 1);
    assert_eq!([tidy(long_ago).await, tidy(now).await], [1, 0]);
    repo.toolbox.close().await;
    assert_eq!(repo.sh("find ../layers -name bulk"), "");
}

#[needs(namespaces)]
#[tokio::test]
async fn an_underlay_that_never_reached_the_disk_is_not_used_again() {
    let repo = Repo::with(FILES, thin);
    repo.commit(&repo.create(1).await).await;
    let chores = std::mem::take(&mut *musher_protocol::lock(&repo.toolbox.shared.chores));
    chores.join_all().await;
    repo.sh("cd ../layers/underlays/*/*; [ ! -e unsynced-* ]; mkdir unsynced-1; : > files/c/x");
    assert_eq!(repo.bash(&repo.create(2).await, "cat c/x").await.trim(), "c/x");
}

#[needs(namespaces)]
#[tokio::test]
async fn after_a_drift_only_what_differs_is_copied_unless_a_worktree_has_the_underlay() {
    let repo = Repo::with(FILES, thin);
    let good_file = || repo.sh("stat -c '%i %z' ../layers/underlays/*/*/files/bulk/400");
    repo.commit(&repo.create(1).await).await;
    let before = good_file();
    repo.sh("for it in bulk/1??; do echo later > $it; done; rm -r a/b c x; mkdir x; touch c x/y");
    let worktree = repo.create(2).await;
    assert_eq!((good_file(), worktree.path.join("bulk").exists()), (before, false));
    let look = format!("{LISTING}; cat bulk/* | wc -l");
    assert_eq!(repo.bash(&worktree, &look).await, repo.sh(&look));
    assert_eq!(repo.bash(&worktree, "git status -s").await, "[No output]");
    assert_eq!(repo.commit(&worktree).await, None);
}
