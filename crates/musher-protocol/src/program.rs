//! Other programs that work as sub-agents.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{Details, text::shell_word};

/// A program that speaks the Agent Client Protocol on its standard input and output.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct AgentProgram {
    /// What is shown in place of a model.
    pub label: String,
    /// Its path, or its name on `PATH`.
    pub command: String,
    /// Its arguments.
    pub args: Vec<String>,
    /// The variables that it gets although they hold provider keys.
    pub pass_env: Vec<String>,
}

impl AgentProgram {
    /// `command` with `args`, given no provider key.
    pub fn new(command: String, args: Vec<String>) -> Self {
        let label = format!("acp:{}", command.rsplit('/').next().unwrap_or_default());
        Self { label, command, args, pass_env: Vec::new() }
    }

    /// How a shell would be told to run it.
    pub fn command_line(&self) -> String {
        let words = [&self.command].into_iter().chain(&self.args);
        words.map(|word| shell_word(word)).collect::<Vec<_>>().join(" ")
    }
}

/// What such a program asks permission for, by its own account.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Deed {
    /// The name under which the call is shown.
    pub tool: String,
    /// The whole command, diff or other input, for the person.
    pub subject: Details,
    /// What the rules can judge of it.
    pub kind: DeedKind,
}

/// The kinds of [`Deed`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum DeedKind {
    /// Reading or searching these paths.
    Read(Vec<PathBuf>),
    /// Changing, moving or deleting these, of which there may be none known.
    Change(Vec<PathBuf>),
    /// Running this shell command.
    Run(String),
    /// Running a command that is known only by this title, which often is the command.
    RunTitled(String),
    /// Fetching this URL.
    Fetch(String),
    /// Anything else.
    Other,
}
