//! A prompt that the person calls up with a slash.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A Markdown command, a workflow or an MCP server's prompt, as lists show it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct CommandView {
    /// What follows the slash, such as `review` or `git:commit`.
    pub name: String,
    /// One line on what it does.
    pub description: String,
    /// The arguments that it expects, or nothing.
    pub argument_hint: String,
    /// Its file; null for a built-in workflow or a server's prompt.
    pub path: Option<PathBuf>,
}
