//! Definitions, skills and prompts, tested through the public interface on real files.

#![cfg(test)]

mod commands;
mod formats;
mod instructions;
mod library;
mod plugins;
mod prompts;
mod rights;
mod templates;

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use musher_agents::*;
use musher_protocol::Mode;
use musher_runtime::builtin_tools;
use tempfile::TempDir;

/// A user whose home is `home` and whose settings are in `config`, at work in `repo/src`.
struct World(TempDir);

impl World {
    fn new() -> Self {
        let world = Self(TempDir::new().unwrap());
        world.write("repo/.git/config", "");
        world.write("repo/src/main.rs", "");
        world
    }

    fn path(&self, path: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(path)
    }

    fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let file = self.path(path);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(&file, content).unwrap();
    }

    /// Writes a file with this frontmatter and a short body.
    fn define(&self, path: &str, header: &str) {
        self.write(path, format!("---\n{header}\n---\nBody.\n"));
    }

    fn places(&self) -> Places {
        Places {
            project_root: self.path("repo"),
            cwd: self.path("repo/src"),
            user_home: Some(self.path("home")),
            config_dir: self.path("config"),
            memory_file: self.path("data/MEMORY.md"),
            ..Places::default()
        }
    }

    /// The agents, with nothing trusted.
    fn load(&self) -> Arc<Agents> {
        Library::new(self.places(), builtin_tools()).current(&|_| false)
    }
}

/// The agent `a`, from a file with this frontmatter in the project's `.FOLDER/agents`.
fn defined(folder: &str, header: &str) -> (Result<Definition, String>, String) {
    let world = World::new();
    world.define(&format!("repo/.{folder}/agents/a.md"), header);
    let agents = world.load();
    (agents.get("a").cloned(), messages(&agents.problems()))
}

fn messages(problems: &[Problem]) -> String {
    problems.iter().map(Problem::to_string).collect::<Vec<_>>().join("\n")
}

/// The prompt of `name` as the root, after `change`.
fn prompt_of<'a>(
    agents: &'a Agents,
    name: &str,
    change: impl FnOnce(&mut PromptParts<'a>),
) -> Result<String, String> {
    let mut parts = PromptParts {
        definition: agents.get(name).unwrap(),
        agents,
        instructions: Box::leak(Box::default()),
        models: &[],
        is_root: true,
        can_delegate: true,
        workspace: Some(Path::new("/users/ada/projects/analytical-engine")),
        mode: Mode::Auto,
        attachments: &[],
        // The middle of June 2026, in every time zone.
        now: SystemTime::UNIX_EPOCH + Duration::from_secs(1_781_524_800),
    };
    change(&mut parts);
    system_prompt(&parts)
}

#[track_caller]
fn assert_says(text: impl AsRef<str>, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.as_ref().contains(phrase), "{phrase:?} is not in {:?}", text.as_ref());
    }
}
