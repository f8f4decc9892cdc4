#![expect(clippy::disallowed_methods, reason = "the tests play the user, who runs git directly")]

mod building;
mod creating;
mod keeping;
mod merging;
mod resolving;
mod thin;

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
};

use musher_protocol::{
    Action, AgentId, Mode, Rights, ToolOutcome, ToolOutput, ToolRequest, Worktree,
};
use serde_json::Value;
use tempfile::TempDir;

use crate::{Signals, Workspace, WorkspaceSettings, request::Isolate};

/// Runs `script` as the user would, in `folder`, and returns what it printed.
#[track_caller]
fn sh(folder: &Path, script: &str) -> String {
    let mut bash = Command::new("bash");
    bash.args(["-euc", script]).current_dir(folder).env("GIT_CONFIG_GLOBAL", "/dev/null");
    for role in ["AUTHOR", "COMMITTER"] {
        bash.env(format!("GIT_{role}_NAME"), "User")
            .env(format!("GIT_{role}_EMAIL"), "user@example.com");
    }
    let output = bash.env("LC_ALL", "C").output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim_end().to_owned()
}

/// Every file and folder but `.git`, with its permissions and content.
fn contents(folder: &Path) -> String {
    let each = r#"for f; do ls -ld "$f" | cut -c1-10; echo "$f"; readlink "$f" || [ -d "$f" ] || cksum < "$f"; done"#;
    sh(
        folder,
        &format!(
            "find . -mindepth 1 -name .git -prune -o -print0 | sort -z | xargs -0 sh -c '{each}' sh"
        ),
    )
}

/// A repository, and a toolbox for a session in it.
struct Repo {
    scratch: TempDir,
    root: PathBuf,
    rights: Rights,
    toolbox: Arc<Workspace>,
}

impl Repo {
    /// A repository with one commit, of whatever `script` makes.
    fn new(script: &str) -> Self {
        Self::with(script, |_| {})
    }

    fn with(script: &str, adjust: impl FnOnce(&mut WorkspaceSettings)) -> Self {
        Self::made_by(&format!("git init -q\n{script}\ngit add -A; git commit -qm first"), adjust)
    }

    fn made_by(script: &str, adjust: impl FnOnce(&mut WorkspaceSettings)) -> Self {
        let scratch = TempDir::new().unwrap();
        let root = scratch.path().canonicalize().unwrap().join("repo");
        fs::create_dir(&root).unwrap();
        sh(&root, script);
        let worktrees_dir = root.with_file_name("trees");
        let mut settings = WorkspaceSettings {
            workspace: root.clone(),
            worktrees_dir,
            ..WorkspaceSettings::kept_in(root.parent().unwrap())
        };
        adjust(&mut settings);
        let rights = Rights::new(Mode::Auto, &settings.workspace);
        Self { scratch, root, rights, toolbox: Arc::new(Workspace::new(settings).unwrap()) }
    }

    #[track_caller]
    fn sh(&self, script: &str) -> String {
        sh(&self.root, script)
    }

    async fn try_create(&self, number: u64) -> Result<Worktree, String> {
        let (agent, rights) = (AgentId::from_random(number), self.rights.clone());
        let created =
            self.toolbox.run(Isolate { agent, rights, worktree: None }, Signals::default());
        created.await.map(|isolation| isolation.worktree)
    }

    async fn create(&self, number: u64) -> Worktree {
        self.try_create(number).await.unwrap()
    }

    async fn create_in(&self, parent: &Worktree, number: u64) -> Worktree {
        let (agent, rights) = (AgentId::from_random(number), Rights::new(Mode::Auto, &parent.path));

        self.toolbox
            .run(Isolate { agent, rights, worktree: None }, Signals::default())
            .await
            .unwrap()
            .worktree
    }

    /// What a tool tells the child that works in `worktree`. It must succeed.
    async fn call(&self, worktree: &Worktree, name: &str, arguments: Value) -> String {
        let rights = Rights::new(self.rights.mode, &worktree.path);
        match self
            .run(&rights, Action::Call { name: name.into(), arguments: arguments.to_string() })
            .await
        {
            ToolOutcome::Done(output) if !output.is_error => output.text,
            other => panic!("{arguments}: {other:?}"),
        }
    }

    async fn bash(&self, worktree: &Worktree, command: &str) -> String {
        self.call(worktree, "bash", serde_json::json!({"command": command})).await
    }

    /// The worktree as the kernel then keeps it.
    async fn commit(&self, worktree: &Worktree) -> Option<Worktree> {
        let committed = self.toolbox.commit_worktree(worktree, &[]).await.unwrap();
        committed.map(|it| Worktree { files: Vec::new(), ..it })
    }

    /// The committed worktree of a child that ran `script`.
    async fn child(&self, number: u64, script: &str) -> Worktree {
        let worktree = self.create(number).await;
        sh(&worktree.path, script);
        self.commit(&worktree).await.unwrap()
    }

    async fn run(&self, rights: &Rights, action: Action) -> ToolOutcome {
        let request = ToolRequest {
            agent: AgentId::ROOT,
            serial: crate::testing::unique(),
            rights: rights.clone(),
            action,
        };
        self.toolbox.run(request, Signals::default()).await
    }

    async fn merge_as(&self, rights: &Rights, worktree: &Worktree) -> ToolOutput {
        match self
            .run(rights, Action::Merge(worktree.clone(), Default::default(), Default::default()))
            .await
        {
            ToolOutcome::Done(output) => output,
            asked @ ToolOutcome::NeedsApproval(_) => panic!("{asked:?}"),
        }
    }

    /// The report of a merge that went through or met a conflict.
    async fn merge(&self, worktree: &Worktree) -> Value {
        let output = self.merge_as(&self.rights, worktree).await;
        let report: Value = serde_json::from_str(&output.text).expect(&output.text);
        assert_eq!(output.is_error, report["status"] == "conflict");
        assert_eq!(output.files_written.len(), report["applied"].as_array().map_or(0, Vec::len));
        report
    }

    /// What Musher must leave as it is.
    fn users_state(&self) -> String {
        self.sh("git rev-parse HEAD; git stash list; cd .git; cat HEAD config; cksum index")
    }

    #[track_caller]
    fn assert_nothing_is_left(&self) {
        let branches =
            "git for-each-ref refs/heads/musher refs/musher/sa-*; git worktree list | tail -n +2";
        assert_eq!(self.sh(&format!("{branches}; ls -A ../trees | grep -v '.lock$' || true")), "");
    }
}
