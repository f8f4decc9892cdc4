//! The configuration, tested through its public interface on real files.

#![cfg(test)]

mod access;
mod catalogue;
mod claude;
mod claude_plugins;
mod extensions;
mod language_servers;
mod layers;
mod mcp_json;
mod models;
mod search;
mod server_file;
mod trust;

use std::{fs, path::PathBuf};

use musher_config::{ConfigError, Env, Home, Overrides, Settings, Trust};
use musher_runtime::builtin_tools;
use tempfile::TempDir;

const USER_FILE: &str = "home/config.toml";
const PROJECT_FILE: &str = "repo/.musher/config.toml";

/// A user with a MUSHER_HOME, who works in `repo/src`.
struct World {
    folder: TempDir,
    variables: Vec<(String, String)>,
}

impl World {
    fn new() -> Self {
        let world = Self { folder: TempDir::new().unwrap(), variables: Vec::new() };
        world.write("repo/.git/config", "");
        fs::create_dir(world.cwd()).unwrap();
        let home = world.path("home");
        world.with("HOME", "/users/ada").with("MUSHER_HOME", home.to_str().unwrap())
    }

    fn with(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    fn path(&self, path: &str) -> PathBuf {
        self.folder.path().canonicalize().unwrap().join(path)
    }

    fn cwd(&self) -> PathBuf {
        self.path("repo/src")
    }

    fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    fn env(&self) -> Env {
        self.variables.iter().cloned().collect()
    }

    fn home(&self) -> Home {
        Home::locate(&self.env()).unwrap()
    }

    fn inspect(&self) -> Trust {
        Trust::inspect(&self.home(), &self.cwd()).unwrap()
    }

    fn trust(&self) {
        self.inspect().grant(&[]).unwrap();
    }

    /// Trusts what the project's Claude Code settings ask for.
    fn trust_claude(&self) {
        self.inspect().grant(&self.load().claude_claims).unwrap();
    }

    /// Makes `ada` the user's home folder.
    fn at_home(self) -> Self {
        let home = self.path("ada");
        self.with("HOME", home.to_str().unwrap())
    }

    /// What `doctor` names, a line for each file and reason.
    fn unused(&self) -> String {
        self.load().unused(&self.cwd()).iter().map(|it| format!("{it}\n")).collect()
    }

    fn log_in(&self, provider: &str) {
        let providers = serde_json::json!({ provider: { "key": "sk-stored" } });
        self.write("home/credentials.json", format!(r#"{{"version":1,"providers":{providers}}}"#));
    }

    fn set(&self, flags: &[&str]) -> Result<Settings, ConfigError> {
        let set = flags.iter().map(|&flag| flag.into()).collect();
        self.load_with(&Overrides { set, ..Overrides::default() })
    }

    fn load_with(&self, overrides: &Overrides) -> Result<Settings, ConfigError> {
        Settings::load(&self.home(), &self.env(), &self.cwd(), overrides, builtin_tools())
    }

    fn load(&self) -> Settings {
        self.set(&[]).unwrap()
    }
}

#[track_caller]
fn assert_says(message: impl ToString, phrase: &str) {
    let message = message.to_string();
    assert!(message.contains(phrase), "{phrase:?} is not in {message:?}");
}

#[track_caller]
fn only<T: std::fmt::Debug>(items: &[T]) -> &T {
    let [item] = items else { panic!("not exactly one: {items:?}") };
    item
}

fn utf16(text: &str, order: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(order).collect()
}
