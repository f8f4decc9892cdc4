//! What an agent may do, and how it asks for more.

use std::{path::PathBuf, str::FromStr, sync::Arc};

use derive_more::Display;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Details, McpScope, text::shorten};

/// Bytes of a [`Denial`]'s description. A longer one loses its middle.
const MAX_DENIAL_BYTES: usize = 1000;

/// How much an agent may do without approval. Ordered from fewest rights to most.
#[derive(
    Debug,
    Default,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Mode {
    /// Changes nothing.
    ReadOnly,
    /// Asks before each edit and command.
    Ask,
    /// Edits the workspace and runs sandboxed commands; asks for the rest.
    #[default]
    Auto,
    /// No sandbox and no questions. Deny rules still hold.
    Yolo,
}

impl Mode {
    /// Every mode.
    pub const ALL: [Self; 4] = [Self::ReadOnly, Self::Ask, Self::Auto, Self::Yolo];

    /// The name that users write.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl FromStr for Mode {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let known =
            Self::ALL.into_iter().find(|mode| mode.name().eq_ignore_ascii_case(text.trim()));
        known.ok_or_else(|| format!("unknown mode {text:?}; use read-only, ask, auto or yolo"))
    }
}

/// The rights under which one action runs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rights {
    /// The narrowest mode among the agent and its ancestors.
    pub mode: Mode,
    /// The agent's working directory: the session's, or the matching one in its worktree.
    pub workspace: PathBuf,
    /// The machine on which its tools run, if not this one. `workspace` is then a mirror.
    #[serde(default)]
    pub machine: Option<String>,
    /// Where its next `bash` call starts, relative to `workspace`.
    #[serde(default)]
    pub directory: PathBuf,
    /// Whether it lacks `edit` or `write`, and so may not have a command apply a patch.
    #[serde(default)]
    pub lacks_editing: bool,
    /// The [`Approval::grants`] that the person gave for the session or for always.
    pub grants: Vec<String>,
    /// The URLs in the person's prompts and steers.
    #[serde(default)]
    pub urls: Vec<String>,
    /// The URLs that searches have lately found.
    #[serde(default)]
    pub found_urls: Arc<Vec<String>>,
    /// The agent's `PROVIDER/MODEL`, whose provider may search for it.
    #[serde(default)]
    pub model: String,
    /// The bytes of one result that its context window has room for, if that is known.
    #[serde(default)]
    pub room_bytes: Option<usize>,
    /// What the person approved for this one action.
    pub approved: Vec<Approval>,
    /// The [midway](Approval::is_midway) approvals that this action did not get. Its command goes
    /// on without them, and the tool reports each in [`ToolOutput::denied`](crate::ToolOutput).
    #[serde(default)]
    pub refused: Vec<Approval>,
    /// The person's answer to the [question](Approval::is_question) that this action last put.
    #[serde(default)]
    pub answer: Option<String>,
    /// The MCP tools that the agent may find.
    #[serde(default)]
    pub mcp: Arc<McpScope>,
}

impl Rights {
    /// The rights of `mode` in `workspace`, with nothing approved.
    pub fn new(mode: Mode, workspace: impl Into<PathBuf>) -> Self {
        let (grants, urls, approved, refused, answer, mcp) = Default::default();
        let (directory, lacks_editing, found_urls, model) = Default::default();
        Self {
            mode,
            workspace: workspace.into(),
            machine: None,
            directory,
            lacks_editing,
            grants,
            urls,
            found_urls,
            model,
            room_bytes: None,
            approved,
            refused,
            answer,
            mcp,
        }
    }

    /// Whether the person has already agreed to `approval`.
    pub fn covers(&self, approval: &Approval) -> bool {
        self.approved.contains(approval) || approval.is_granted_by(&self.grants)
    }
}

/// Something that only the person can allow.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Approval {
    /// The tool that wants it.
    pub tool: String,
    /// `reason` and `details` as one text.
    pub description: String,
    /// Why it is asked. Empty in records from before `details`.
    #[serde(default)]
    pub reason: String,
    /// The command, diff or other input that it is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub details: Option<Box<Details>>,
    /// What an answer of `session` or `always` remembers, compared as exact text. With none,
    /// every answer counts once.
    pub grants: Vec<String>,
    /// Whether a running command waits for the answer. The request is then made again with the
    /// same serial whatever the answer is, so that the tool can go back to that command. After
    /// [`MAX_APPROVALS_PER_CALL`](crate::limits::MAX_APPROVALS_PER_CALL) answers the tool must
    /// refuse by itself, or the call is cut off.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_midway: bool,
    /// Whether `description` is a question from an MCP server, to be answered in words. It is put
    /// midway. The answer comes as [`Rights::answer`], and is not stored.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_question: bool,
}

impl Approval {
    /// A request that grants nothing lasting and comes before its action begins.
    pub fn new(tool: &str, reason: &str, details: Option<Details>) -> Self {
        // An empty line ends the reason in `description`, and a reason may quote a path.
        let reason = Vec::from_iter(reason.split('\n').filter(|line| !line.is_empty())).join("\n");
        let description = details.iter().fold(reason.clone(), |text, it| format!("{text}\n\n{it}"));
        let details = details.map(Box::new);
        Self { tool: tool.into(), description, reason, details, ..Self::default() }
    }

    /// A question that a running call of `tool` has for the person.
    pub fn question(tool: &str, text: String) -> Self {
        let tool = tool.into();
        Self { tool, description: text, is_midway: true, is_question: true, ..Self::default() }
    }

    /// The change that it is about, as a unified diff. Format 1 stored that only in `description`.
    pub fn diff(&self) -> Option<String> {
        if let Some(details) = &self.details {
            return details.diff();
        }
        let is_change = matches!(&*self.tool, "write" | "edit");
        let gap = self.description.find("\n\n--- ").filter(|_| is_change)?;
        Some(self.description[gap + 2..].into())
    }

    /// Whether `given` holds everything that this approval would grant.
    pub fn is_granted_by(&self, given: &[String]) -> bool {
        !self.grants.is_empty() && self.grants.iter().all(|grant| given.contains(grant))
    }
}

/// Something that an agent was not allowed to do.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[display("denied {tool}: {description}")]
pub struct Denial {
    /// The tool that wanted it.
    pub tool: String,
    /// One line with the cause, and what would allow it.
    pub description: String,
}

impl Denial {
    /// A denial whose description is put on one line of bounded length.
    pub fn new(tool: &str, description: &str) -> Self {
        let description = shorten(description, MAX_DENIAL_BYTES);
        let lines = description.lines().map(str::trim).filter(|line| !line.is_empty());
        Self { tool: tool.into(), description: Vec::from_iter(lines).join(" ") }
    }
}

/// The person's answer to an [`Approval`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Choice {
    /// Allow this action.
    Once,
    /// Allow it and similar actions for the rest of the session.
    Session,
    /// Allow it and similar actions in this project from now on.
    Always,
    /// Refuse.
    Deny,
}

/// The places and names that no agent may reach, whatever the rules say.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Guarded {
    /// Musher's own files and folders: settings, store, credentials, trust and control sockets.
    /// No workspace lies under any of them.
    pub paths: Vec<PathBuf>,
    /// Environment variables that hold provider keys or Musher's token.
    pub variables: Vec<String>,
    /// The providers' headers that hold a credential.
    pub headers: Vec<crate::Header>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_approval_stored_in_format_1_keeps_its_diff() {
        let stored = r#"{"tool": "edit", "description": "Why.\n\n--- a\n+++ a\n+b", "grants": []}"#;
        let approval: Approval = serde_json::from_str(stored).unwrap();
        assert_eq!(approval.diff().as_deref(), Some("--- a\n+++ a\n+b"));
        assert_eq!(Approval { tool: "bash".into(), ..approval }.diff(), None);
    }
}
