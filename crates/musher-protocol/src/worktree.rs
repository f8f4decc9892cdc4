//! A sub-agent's own checkout.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A git worktree in which one sub-agent works.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Worktree {
    /// The agent's working directory in it.
    pub path: PathBuf,
    /// The branch that holds the agent's work.
    pub branch: String,
    /// The commit that holds the parent's files as they were at the start.
    pub base: String,
    /// A summary of the work committed since.
    pub diffstat: String,
    /// The files that this work changed, on their way to the result's `files_written`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(skip)]
    pub files: Vec<String>,
}

/// A worktree that is ready for its agent's next task.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Isolation {
    /// The worktree.
    pub worktree: Worktree,
    /// What the agent must be told before it starts, such as the files that have conflict markers.
    pub briefing: Option<String>,
}
