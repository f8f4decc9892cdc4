//! Hooks in Claude Code's format, from its settings and its plugins.

use std::path::PathBuf;

/// A command that gets Claude Code's JSON, and runs in the sandbox of the agent that it is about.
#[derive(Debug, Clone, PartialEq)]
pub struct ClaudeHook {
    /// When it runs.
    pub event: ClaudeEvent,
    /// The tools, agents or kinds of start that it is for, as written.
    pub matcher: String,
    /// Permission rules, of which a call must match one. With none, every call does.
    pub condition: Vec<String>,
    /// A line for `bash`.
    pub command: String,
    /// How long it may run.
    pub timeout_s: f64,
    /// Its `$CLAUDE_PROJECT_DIR`: the session's directory, or a folder above that.
    pub project: PathBuf,
    /// The variables that name its plugin's folders.
    pub variables: Vec<(&'static str, PathBuf)>,
}

/// The events of Claude Code's that Musher has too.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(ascii_case_insensitive)]
pub enum ClaudeEvent {
    /// Before the first prompt since the session was opened.
    SessionStart,
    /// Before each prompt.
    UserPromptSubmit,
    /// Before a tool call.
    PreToolUse,
    /// After a call that succeeded.
    PostToolUse,
    /// After a call that failed.
    PostToolUseFailure,
    /// The root has answered.
    Stop,
    /// A sub-agent has answered.
    SubagentStop,
    /// A session that was prompted closes.
    SessionEnd,
}

impl ClaudeEvent {
    /// Whether it is about one tool call.
    pub fn is_about_a_call(self) -> bool {
        matches!(self, Self::PreToolUse | Self::PostToolUse | Self::PostToolUseFailure)
    }
}
