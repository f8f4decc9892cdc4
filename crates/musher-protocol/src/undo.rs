//! What taking a session back to before a prompt does.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Seq;

/// A prompt that can be undone.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PromptView {
    /// The `seq` of its `message.start`.
    pub prompt_seq: Seq,
    /// Its text.
    pub text: String,
    /// When the root began on it, in seconds since the Unix epoch.
    pub at: f64,
}

/// An undo that is asked for.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct UndoRequest {
    /// The `seq` of the prompt's `message.start`. The latest prompt if unset.
    pub prompt_seq: Option<Seq>,
    /// Only tell what would be done.
    #[serde(default)]
    pub preview: bool,
    /// What to do if a file has changed since the agents left it.
    #[serde(default)]
    pub on_changed: OnChanged,
    /// Paths to leave as they are.
    #[serde(default)]
    pub keep: Vec<String>,
}

/// What an undo does about files that have changed since the agents left them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnChanged {
    /// Undo nothing.
    #[default]
    Refuse,
    /// Leave those files, and undo the rest.
    Keep,
    /// Restore them too. What they held is saved.
    Overwrite,
}

/// An undo, done or not.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Undo {
    /// False for a preview, and where a file that has changed since stands in the way.
    pub undone: bool,
    /// The first prompt that it takes back.
    pub prompt_seq: Seq,
    /// That prompt's text.
    pub prompt: String,
    /// How many prompts it takes back.
    pub prompts: usize,
    /// The files that those prompts changed, by path.
    pub files: Vec<UndoFile>,
    /// What cannot be restored, and why.
    pub warnings: Vec<String>,
    /// The folder that holds a copy of each file that was replaced or deleted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub saved_in: Option<PathBuf>,
}

/// One file of an [`Undo`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct UndoFile {
    /// Relative to the session's folder.
    pub path: String,
    /// What undoing it takes.
    pub action: UndoAction,
    /// Whether anybody but the session's agents may have changed it since.
    pub changed_since: bool,
    /// Whether the request leaves it as it is.
    pub is_kept: bool,
    /// In a preview, from what it holds now to what it will hold, unless it is binary or large.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
}

/// What an undo does to a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum UndoAction {
    /// It gets its earlier content and permissions.
    Restore,
    /// It was deleted, and comes back.
    Recreate,
    /// It did not exist.
    Delete,
}
