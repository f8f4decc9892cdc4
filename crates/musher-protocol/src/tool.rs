//! The contract between the kernel and the tools.

use std::path::PathBuf;

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;
use serde_with::skip_serializing_none;

use crate::{
    AgentId, Approval, CommandRun, Denial, Details, Media, Rights, Seq, TodoItem, Worktree,
};

/// A tool as the model is told of it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    /// The name that the model calls.
    pub name: String,
    /// What it does and when to use it.
    pub description: String,
    /// A JSON Schema for the arguments.
    pub parameters: Value,
    /// Whether a call may change something. Such a call runs alone, in call order, and is never
    /// repeated after a crash.
    pub changes: bool,
}

impl ToolSpec {
    /// About what it adds to a request.
    pub fn bytes(&self) -> usize {
        self.name.len() + self.description.len() + self.parameters.to_string().len()
    }
}

/// One thing for the tools to do on an agent's behalf.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolRequest {
    /// Who it is for.
    pub agent: AgentId,
    /// A number that no other action in the session has or will have. It names a background job.
    pub serial: Seq,
    /// What the agent may do.
    pub rights: Rights,
    /// What to do.
    pub action: Action,
}

/// The kinds of [`ToolRequest`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Action {
    /// A call by the model.
    Call {
        /// The tool.
        name: String,
        /// The arguments as the model wrote them.
        arguments: String,
    },
    /// Run a task's `verify` command to its end.
    Verify(String),
    /// Run a workflow's command to its end, and give its output as it is.
    Shell(String),
    /// Deal with the work in a child's worktree.
    Merge(Worktree, Merging, Landing),
}

/// How a merge is to be made.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Landing {
    /// A command that must pass on the merged files before they are applied.
    pub verify: Option<String>,
    /// Whether an earlier process began this merge, and may have got to its end.
    pub is_repeat: bool,
}

/// What to do with the work in a worktree.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Merging {
    /// Apply it to the agent's workspace, wholly or not at all, and remove the worktree.
    #[default]
    All,
    /// Apply only the changes at or under these paths. The worktree stays.
    Paths(Vec<String>),
    /// Show it as a diff.
    Preview,
    /// Remove the worktree and apply nothing.
    Discard,
}

impl Merging {
    /// Whether the worktree is gone once this has succeeded.
    pub fn removes_worktree(&self) -> bool {
        matches!(self, Self::All | Self::Discard)
    }
}

/// How a [`ToolRequest`] settled.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "nearly every outcome is the large one")]
pub enum ToolOutcome {
    /// It ran, failed or was refused.
    Done(ToolOutput),
    /// If the person agrees, the request is made again with the approval among its rights.
    /// Nothing was changed, unless the approval [is midway](Approval::is_midway).
    NeedsApproval(Approval),
}

/// What a tool did.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolOutput {
    /// What the model reads.
    pub text: String,
    /// Whether the action failed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_error: bool,
    /// What the model sees or hears beside the text.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub media: Vec<Media>,
    /// The files that it wrote, relative to the workspace where they are inside it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files_written: Vec<String>,
    /// The addresses that a search found, which may be fetched unasked.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub found_urls: Vec<String>,
    /// The command that it ran.
    pub command: Option<CommandRun>,
    /// Why the agent must stop after this call.
    pub halt: Option<String>,
    /// The agent's new [`Rights::directory`].
    pub directory: Option<PathBuf>,
    /// The change that it made to a file, or the checklist that it set. The model does not see it.
    pub details: Option<Details>,
    /// The change as text. Only records from before `details` have it.
    pub diff: Option<String>,
    /// What it refused or the sandbox blocked, for the run's report. `text` tells the model.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub denied: Vec<Denial>,
    /// Whether `text` is an instruction, such as a skill or the person's answer. It is never cleared,
    /// and a compaction repeats it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_to_follow: bool,
    /// The instructions that the call has reached. The kernel drops those that the agent has, and the
    /// rest follow the results as a user message, which is kept in the same way.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub guidance: Vec<Guidance>,
}

/// Instructions that arrive in the middle of the work, such as a subfolder's `AGENTS.md`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Guidance {
    /// Where they are from, as the model is to see it.
    pub source: String,
    /// What they say.
    pub text: String,
}

impl ToolOutput {
    /// A success.
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// A failure. The text should tell the model what to correct.
    pub fn error(text: impl Into<String>) -> Self {
        Self { is_error: true, ..Self::text(text) }
    }

    /// A success whose text [is to be followed](Self::is_to_follow).
    pub fn instruction(text: impl Into<String>) -> Self {
        Self { is_to_follow: true, ..Self::text(text) }
    }

    /// The result of `todo`, which set this checklist.
    pub fn checklist(mut items: Vec<TodoItem>) -> Self {
        items.iter_mut().for_each(|item| item.content = item.content.replace('\n', " "));
        let list = TodoItem::write_all(&items);
        let text = Self::text(if items.is_empty() { "The list is empty." } else { &list });
        Self { details: Some(Details::Todo { items }), ..text }
    }

    /// The checklist that this result of `tool` set, if any.
    pub fn todo(&self, tool: &str) -> Option<Vec<TodoItem>> {
        match &self.details {
            Some(Details::Todo { items }) => Some(items.clone()),
            _ => (tool == "todo" && !self.is_error).then(|| TodoItem::read_all(&self.text)),
        }
    }

    /// A refusal by `tool`, in the same words for the model and for the run's report.
    pub fn denial(tool: &str, reason: &str) -> Self {
        Self { denied: vec![Denial::new(tool, reason)], ..Self::error(reason) }
    }
}

/// Reads a call's arguments. The error tells the model what to correct.
pub fn parse_arguments<T: DeserializeOwned>(arguments: &str) -> Result<T, String> {
    let arguments = match arguments.trim() {
        "" | "null" => "{}",
        arguments => arguments,
    };
    let value: Value = serde_json::from_str(arguments).map_err(|error| {
        format!("The arguments are not valid JSON ({error}). Call again with one JSON object.")
    })?;
    if !value.is_object() {
        return Err("The arguments must be one JSON object. Call again with one.".into());
    }
    serde_path_to_error::deserialize(value).map_err(|error| {
        let (path, cause) = (error.path().to_string(), error.inner());
        let place = if path == "." { String::new() } else { format!(" at `{path}`") };
        format!("Invalid arguments{place}: {cause}. Correct them and call again.")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, Deserialize, PartialEq)]
    struct Arguments {
        limit: Option<u32>,
    }

    #[test]
    fn missing_arguments_are_an_empty_object() {
        for text in ["", " ", "null", "{}"] {
            assert_eq!(parse_arguments(text), Ok(Arguments { limit: None }));
        }
    }

    #[test]
    fn bad_arguments_name_what_to_correct() {
        let error = |text| parse_arguments::<Arguments>(text).unwrap_err();
        assert!(error("{\"limit\": ").contains("not valid JSON"));
        assert!(error("[3]").contains("one JSON object"));
        assert!(error("{\"limit\": \"ten\"}").contains("at `limit`"));
    }
}
