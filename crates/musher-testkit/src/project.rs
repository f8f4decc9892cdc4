//! A scratch installation and workspace for black-box tests.

use std::{
    env,
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use tempfile::TempDir;
use toml::{Table, Value};

use crate::{Api, Running, Server, running::must};

/// A `MUSHER_HOME`, a workspace and a home folder, all removed when this is dropped.
#[derive(Debug)]
pub struct Project {
    /// Free of links, so that it equals what a program reports as its directory.
    root: PathBuf,
    _folder: TempDir,
}

impl Project {
    /// The model that [`Project::new`] configures.
    pub const MODEL: &str = "mock/scripted";
    /// The variable that its provider reads the key from.
    pub const KEY_VARIABLE: &str = "MOCK_API_KEY";
    /// The value that [`Project::command`] gives that variable.
    pub const KEY: &str = "sk-mock-0123456789";

    /// A project whose provider `mock` is `server`, spoken to in `api`. It uses no language
    /// server, so that tests do not depend on which are installed.
    pub fn new(server: &Server, api: Api) -> Self {
        let project = Self::unconfigured();
        project.configure(&format!(
            "model = '{}'\nlsp = false\n\
             [providers.mock]\napi = '{}'\nbase_url = '{}'\napi_key_env = '{}'",
            Self::MODEL,
            api.name(),
            server.base_url(),
            Self::KEY_VARIABLE,
        ));
        project
    }

    /// A project with no `config.toml`.
    pub fn unconfigured() -> Self {
        let folder = TempDir::with_prefix("musher-").expect("a temporary folder");
        let root = must("resolve", folder.path(), folder.path().canonicalize());
        for path in ["musher", "workspace", "home", "tmp"].map(|name| root.join(name)) {
            must("create", &path, fs::create_dir(&path));
        }
        Self { root, _folder: folder }
    }

    /// Merges `toml` into the user's `config.toml`. Its keys replace those already there.
    #[track_caller]
    pub fn configure(&self, toml: &str) -> &Self {
        let path = self.musher_home().join("config.toml");
        let present = fs::read_to_string(&path).unwrap_or_default();
        let mut config = present.parse().expect("valid TOML in config.toml");
        merge(&mut config, toml.parse().expect("valid TOML to merge"));
        self.write(path, config.to_string())
    }

    /// The folder around all the others: a place for files outside the workspace.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// `MUSHER_HOME`.
    pub fn musher_home(&self) -> PathBuf {
        self.root.join("musher")
    }

    /// The directory that commands start in.
    pub fn workspace(&self) -> PathBuf {
        self.root.join("workspace")
    }

    /// `path` in the workspace. Here and in the other file helpers, an absolute path stays as it is.
    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.workspace().join(path)
    }

    /// Writes a file, and makes the folders above it.
    #[track_caller]
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> &Self {
        let path = self.path(path);
        let made = path.parent().map_or(Ok(()), fs::create_dir_all);
        must("write", &path, made.and_then(|()| fs::write(&path, content)));
        self
    }

    /// Reads a text file.
    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        let path = self.path(path);
        must("read", &path, fs::read_to_string(&path))
    }

    /// Whether a file or folder exists.
    pub fn exists(&self, path: impl AsRef<Path>) -> bool {
        self.path(path).exists()
    }

    /// Makes the workspace a repository, with its present files committed on `main`.
    #[track_caller]
    pub fn git_init(&self) -> &Self {
        self.git(&["init", "--quiet", "--initial-branch=main"]);
        self.git(&["config", "user.name", "Test"]);
        self.git(&["config", "user.email", "test@example.invalid"]);
        self.git(&["add", "--all"]);
        self.git(&["commit", "--quiet", "--allow-empty", "--message=Start"]);
        self
    }

    /// Runs git in the workspace, which must succeed, and returns its output.
    #[track_caller]
    pub fn git(&self, arguments: &[&str]) -> String {
        Running::spawn(self.command("git").args(arguments)).finish().expect_code(0).stdout
    }

    /// A command that starts in the workspace with no input, and inherits only `PATH`.
    pub fn command(&self, binary: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(binary);
        command
            .current_dir(self.workspace())
            .stdin(Stdio::null())
            .env_clear()
            .envs(env::var_os("PATH").map(|path| ("PATH", path)))
            .env("MUSHER_HOME", self.musher_home())
            .env("HOME", self.root.join("home"))
            .env("TMPDIR", self.root.join("tmp"))
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .env(Self::KEY_VARIABLE, Self::KEY);
        command
    }
}

fn merge(config: &mut Table, extra: Table) {
    for (key, value) in extra {
        match (config.get_mut(&key), value) {
            (Some(Value::Table(present)), Value::Table(extra)) => merge(present, extra),
            (_, value) => drop(config.insert(key, value)),
        }
    }
}
