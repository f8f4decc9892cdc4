//! What an agent is, and the terms on which it works.

use std::{path::PathBuf, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;

use crate::{AgentId, AgentProgram, McpScope, Mode, SURROUNDINGS, Sampling, Seq, ToolSpec};

/// A system prompt and tool list. Stored once per session and never changed, because prompt
/// caches and signed reasoning depend on a fixed prefix.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    /// The system prompt.
    pub system: String,
    /// The tools on offer.
    pub tools: Vec<ToolSpec>,
    /// The agent's own settings for its replies.
    #[serde(default)]
    pub sampling: Sampling,
    /// The MCP tools that it may call besides `tools`.
    #[serde(default, skip_serializing_if = "McpScope::is_empty")]
    pub mcp: Arc<McpScope>,
}

impl Profile {
    /// The system prompt up to its [`SURROUNDINGS`], and the rest. A cache can hold the first alone.
    pub fn system_parts(&self) -> (&str, &str) {
        self.system.split_at(self.system.rfind(SURROUNDINGS).unwrap_or(self.system.len()))
    }

    /// The tool called `name`, if it is on offer.
    pub fn tool(&self, name: &str) -> Option<&ToolSpec> {
        self.tools.iter().find(|tool| tool.name == name)
    }

    /// Whether a call of `name` may change something. An MCP tool that is not listed may.
    pub fn changes(&self, name: &str) -> bool {
        self.tool(name).map_or_else(|| self.mcp.allows(name), |tool| tool.changes)
    }
}

/// What produces an agent's replies.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Backend {
    /// The model `PROVIDER/MODEL`.
    Model(String),
    /// Another program, which runs its own model and tools.
    Program(Box<AgentProgram>),
}

impl Backend {
    /// The name shown as the agent's `model`.
    pub fn name(&self) -> &str {
        match self {
            Self::Model(name) => name,
            Self::Program(program) => &program.label,
        }
    }

    /// The program, if it is one.
    pub fn program(&self) -> Option<&AgentProgram> {
        match self {
            Self::Model(_) => None,
            Self::Program(program) => Some(program),
        }
    }
}

/// An agent's identity.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AgentSpec {
    /// The name of its definition.
    pub name: String,
    /// What produces its replies.
    pub backend: Backend,
    /// The record that holds its [`Profile`].
    pub profile: Seq,
    /// The widest mode that it and its descendants can ever have.
    pub ceiling: Mode,
    /// Its working directory, until it gets a worktree.
    pub workspace: PathBuf,
}

/// The bounds and checks on one task. What is unset falls back to [`Limits`](crate::Limits).
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Terms {
    /// Replies that the agent may get.
    pub max_turns: Option<u32>,
    /// Tokens for the agent and its descendants.
    pub max_total_tokens: Option<u64>,
    /// Cost for the agent and its descendants.
    pub max_cost_usd: Option<f64>,
    /// Working time.
    pub timeout_s: Option<f64>,
    /// A command that must pass before the task counts as completed.
    pub verify: Option<String>,
    /// A JSON Schema that the final answer must match.
    pub output_schema: Option<Value>,
}

impl Terms {
    /// These terms, with what they leave unset taken from `fallback`.
    #[must_use]
    pub fn or(self, fallback: &Self) -> Self {
        Self {
            max_turns: self.max_turns.or(fallback.max_turns),
            max_total_tokens: self.max_total_tokens.or(fallback.max_total_tokens),
            max_cost_usd: self.max_cost_usd.or(fallback.max_cost_usd),
            timeout_s: self.timeout_s.or(fallback.timeout_s),
            verify: self.verify.or_else(|| fallback.verify.clone()),
            output_schema: self.output_schema.or_else(|| fallback.output_schema.clone()),
        }
    }
}

/// A task given to a sub-agent, new or resumed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Assignment {
    /// Who gets the result.
    pub parent: AgentId,
    /// One more than the parent's.
    pub depth: u32,
    /// The task's place in the call that gave it.
    pub task_index: usize,
    /// The goal, shortened for display.
    pub goal: String,
    /// Who does it.
    pub spec: AgentSpec,
    /// Its bounds and checks.
    pub terms: Terms,
    /// Whether the agent works in a git worktree of its own.
    pub isolated: bool,
    /// The machine that the worktree is on, if not this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub machine: Option<String>,
    /// Whether the worktree that it already has is first brought up to date with its parent's files.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub renews_worktree: bool,
    /// The ended agent in whose worktree it works, read-only.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worktree_of: Option<AgentId>,
    /// For a fork: the agent's history starts with the parent's records before this one.
    pub forked_at: Option<Seq>,
    /// Whose records those are instead, if the parent is a workflow and so has no conversation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub forked_from: Option<AgentId>,
    /// Whether the agent is a workflow, which counts towards no limit on agents.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_workflow: bool,
}

impl Assignment {
    /// For a fork: whose history it starts with, and the record before which that ends.
    pub fn fork(&self) -> Option<(AgentId, Seq)> {
        Some((self.forked_from.unwrap_or(self.parent), self.forked_at?))
    }
}
