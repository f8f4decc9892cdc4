//! A scratch workspace, and agents that call tools in it.

use std::{
    fs,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use musher_auth::Credentials;
use musher_protocol::{
    Action, AgentId, Approval, Guarded, Mode, Permissions, Rights, SessionId, ToolOutcome,
    ToolOutput, ToolRequest,
};
use serde_json::Value;
use tempfile::TempDir;

use crate::{Signals, Workspace, WorkspaceSettings};

impl Default for WorkspaceSettings {
    fn default() -> Self {
        Self {
            session: SessionId::from_random(1),
            limits: Default::default(),
            permissions: vec![Permissions::default()],
            sandbox: Default::default(),
            network: crate::NetworkSettings {
                environment: Default::default(),
                learned_dir: Default::default(),
                announce: Arc::new(drop),
            },
            worktree: Default::default(),
            guarded: Default::default(),
            workspace: Default::default(),
            project: std::env::temp_dir(),
            worktrees_dir: Default::default(),
            snapshots_dir: Default::default(),
            memory_file: Default::default(),
            layers_dir: Default::default(),
            caches_dir: Default::default(),
            extensions: Default::default(),
            credentials: Credentials::at(PathBuf::new()),
            failed_starts: Default::default(),
            rescuer: None,
            searcher: None,
            buffers: None,
            worker: None,
        }
    }
}

impl WorkspaceSettings {
    /// Settings under which Musher's own folders are in `root`.
    pub(crate) fn kept_in(root: &std::path::Path) -> Self {
        let [worktrees_dir, layers_dir, caches_dir, snapshots_dir] =
            ["worktrees", "layers", "caches", "snapshots"].map(|name| root.join(name));
        let memory_file = root.join("memories/MEMORY.md");
        Self {
            worktrees_dir,
            layers_dir,
            caches_dir,
            snapshots_dir,
            memory_file,
            ..Self::default()
        }
    }
}

/// A workspace, with a folder outside it and a guarded one beside it.
pub(crate) struct Project {
    _scratch: TempDir,
    root: PathBuf,
    pub(crate) toolbox: Arc<Workspace>,
}

impl Project {
    pub(crate) fn new() -> Self {
        Self::with_rules(&[], &[])
    }

    pub(crate) fn with_rules(ask: &[&str], deny: &[&str]) -> Self {
        let owned = |rules: &[&str]| rules.iter().map(ToString::to_string).collect();
        let permissions =
            Permissions { ask: owned(ask), deny: owned(deny), ..Permissions::default() };
        Self::with_settings(|settings| settings.permissions = vec![permissions])
    }

    pub(crate) fn with_settings(adjust: impl FnOnce(&mut WorkspaceSettings)) -> Self {
        let scratch = TempDir::new().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        for folder in ["workspace", "outside", "guarded"] {
            fs::create_dir(root.join(folder)).unwrap();
        }
        let mut settings = WorkspaceSettings {
            guarded: Guarded { paths: vec![root.join("guarded")], ..Guarded::default() },
            workspace: root.join("workspace"),
            project: root.join("workspace"),
            ..WorkspaceSettings::kept_in(&root)
        };
        adjust(&mut settings);
        Self { _scratch: scratch, root, toolbox: Arc::new(Workspace::new(settings).unwrap()) }
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.root.join("workspace").join(name)
    }

    pub(crate) fn outside(&self, name: &str) -> PathBuf {
        self.root.join("outside").join(name)
    }

    pub(crate) fn put(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub(crate) fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// A new agent in `auto` mode.
    pub(crate) fn agent(&self) -> Agent {
        Agent::new(Arc::clone(&self.toolbox), self.root.join("workspace"))
    }
}

#[derive(Clone)]
pub(crate) struct Agent {
    toolbox: Arc<Workspace>,
    pub(crate) id: AgentId,
    pub(crate) rights: Rights,
    pub(crate) signals: Signals,
}

pub(crate) fn unique() -> u64 {
    static COUNT: AtomicU64 = AtomicU64::new(1);
    COUNT.fetch_add(1, Ordering::Relaxed)
}

impl Agent {
    fn new(toolbox: Arc<Workspace>, workspace: PathBuf) -> Self {
        let (id, rights) = (AgentId::from_random(unique()), Rights::new(Mode::Auto, workspace));
        Self { toolbox, id, rights, signals: Signals::default() }
    }

    /// An agent of another session.
    pub(crate) fn with_own_toolbox(workspace: PathBuf) -> Self {
        let settings = WorkspaceSettings {
            workspace: workspace.clone(),
            project: workspace.clone(),
            ..WorkspaceSettings::kept_in(workspace.parent().unwrap())
        };
        Self::new(Arc::new(Workspace::new(settings).unwrap()), workspace)
    }

    /// Ends its session.
    pub(crate) async fn close(self) {
        self.toolbox.close().await;
    }

    pub(crate) fn in_mode(mut self, mode: Mode) -> Self {
        self.rights.mode = mode;
        self
    }

    pub(crate) async fn call(&self, name: &str, arguments: Value) -> ToolOutcome {
        // As the kernel does.
        let (tool, given) =
            (crate::builtin_tools().find(|it| it.name == name), arguments.to_string());
        let arguments = tool.and_then(|tool| tool.restate(&given)).unwrap_or(given);
        self.act(Action::Call { name: name.into(), arguments }).await
    }

    pub(crate) async fn act(&self, action: Action) -> ToolOutcome {
        let request =
            ToolRequest { agent: self.id, serial: unique(), rights: self.rights.clone(), action };
        self.toolbox.run(request, self.signals.clone()).await
    }

    pub(crate) async fn output(&self, name: &str, arguments: Value) -> ToolOutput {
        match self.call(name, arguments).await {
            ToolOutcome::Done(output) => output,
            asked @ ToolOutcome::NeedsApproval(_) => panic!("{asked:?}"),
        }
    }

    pub(crate) async fn ok(&self, name: &str, arguments: Value) -> String {
        let output = self.output(name, arguments).await;
        assert!(!output.is_error, "{output:?}");
        output.text
    }

    pub(crate) async fn error(&self, name: &str, arguments: Value) -> String {
        let output = self.output(name, arguments).await;
        assert!(output.is_error && output.files_written.is_empty(), "{output:?}");
        output.text
    }

    /// Expects the call to need approval, and gives it for the next one.
    pub(crate) async fn approve(&mut self, name: &str, arguments: Value) -> Approval {
        match self.call(name, arguments).await {
            ToolOutcome::NeedsApproval(approval) => {
                self.rights.approved.push(approval.clone());
                approval
            }
            done @ ToolOutcome::Done(_) => panic!("{done:?}"),
        }
    }
}

/// `text` as UTF-16 with a byte order mark.
pub(crate) fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(unit).collect()
}

#[cfg(target_os = "linux")]
pub(crate) fn make_fifo(path: PathBuf) {
    rustix::fs::mkfifoat(rustix::fs::CWD, path, rustix::fs::Mode::RWXU).unwrap();
}

/// Runs the current test again in a process that has `variables`. True in that process.
pub(crate) async fn is_rerun_with(variables: &[(&str, &str)]) -> bool {
    if std::env::var_os("IS_RERUN").is_some() {
        return true;
    }
    let (binary, test) = (std::env::current_exe().unwrap(), std::thread::current());
    let again = musher_host::Program::new(binary).args(["--exact", test.name().unwrap()]);
    let again =
        variables.iter().fold(again.env("IS_RERUN", "1"), |it, (name, value)| it.env(name, value));
    let output =
        again.output(std::time::Duration::from_secs(600), 1 << 20, &Default::default()).await;
    let text = String::from_utf8(output.unwrap().stdout).unwrap();
    assert!(text.contains("1 passed"), "with {variables:?}: {text}");
    false
}
