//! The types inside params and results that only the API uses.

use std::{fmt, path::PathBuf};

use derive_more::From;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Activity, AgentId, SessionId, Snapshot, Usage};

/// An id as a client wrote it. Text that is not a valid id is answered as an unknown id is.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema, From)]
#[serde(untagged, expecting = "expected an id, which is a string")]
#[schemars(inline, with = "String", description = "")]
pub enum Named<Id> {
    /// A valid id, which may still be unknown.
    #[from]
    Id(Id),
    /// Any other text.
    Invalid(String),
}

impl<Id: Copy> Named<Id> {
    /// The id, if it is valid.
    pub fn id(&self) -> Option<Id> {
        if let Self::Id(id) = self { Some(*id) } else { None }
    }
}

/// What became of a prompt.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Submitted {
    /// The root has begun on it.
    Streaming,
    /// The root was working, and hears it before its next request.
    Steered,
    /// The root begins on it after its present answer.
    Queued,
}

/// What became of text for an agent.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Acceptance {
    /// It is stored.
    Queued,
    /// Nothing was changed.
    Rejected,
}

/// A session that a running process has open.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LiveSession {
    /// The session.
    pub session_id: SessionId,
    /// Whether anything is going on.
    pub status: Activity,
    /// The root's working directory.
    pub cwd: PathBuf,
    /// The process that has it open.
    pub pid: u32,
    /// The name of the root's definition.
    pub agent: String,
    /// The root's `PROVIDER/MODEL`, or the one that it has fallen back to.
    pub model: String,
    /// The whole session's spend.
    pub usage: Usage,
    /// What the root waits on.
    pub waiting_on: Option<String>,
    /// The sub-agents that have not ended, oldest first.
    pub subagents: Vec<Snapshot>,
    /// Empty before the first prompt.
    #[serde(default)]
    pub title: String,
    /// What it needs of the person; null if nothing.
    pub asks: Option<Asks>,
}

impl LiveSession {
    /// Sorts sessions by who needs the person: those that wait for an answer, the longest wait
    /// first, then those that wait for a prompt, then those at work.
    pub fn urgency(&self) -> impl Ord + use<> {
        let rank = match self.status {
            Activity::Waiting => 0,
            Activity::Idle => 1,
            Activity::Running => 2,
        };
        let since_ms = self.asks.as_ref().map(|asks| (asks.since * 1000.0) as u64);
        (rank, since_ms, self.pid, self.session_id)
    }
}

/// A session's open approvals and questions.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Asks {
    /// How many there are.
    pub count: usize,
    /// The oldest, in one line.
    pub text: String,
    /// When that was asked, in seconds since the Unix epoch.
    pub since: f64,
}

/// One agent of one session. It displays as the id that people type: the session's for a root.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Target {
    /// The session.
    pub session_id: SessionId,
    /// Null for the root.
    pub subagent_id: Option<AgentId>,
}

impl Target {
    /// Whether a person who types `prefix` may mean this agent.
    pub fn starts_with(self, prefix: &str) -> bool {
        match self.subagent_id {
            _ if matches!(prefix, "" | "sa-") => false,
            Some(id) => id.starts_with(prefix),
            None => self.session_id.to_string().starts_with(prefix),
        }
    }

    /// Whether `text` is its whole id, with or without `sa-`.
    pub fn is_exactly(self, text: &str) -> bool {
        self.to_string().trim_start_matches("sa-") == text.trim_start_matches("sa-")
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.subagent_id {
            Some(id) => id.fmt(f),
            None => self.session_id.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_names_a_session_or_a_subagent_with_or_without_its_mark() {
        let root = Target { session_id: "sa0123456789".parse().unwrap(), subagent_id: None };
        let child = Target { subagent_id: "sa-abcdefghjkmn".parse().ok(), ..root };
        let named = |prefix| [root, child].map(|target| target.starts_with(prefix));
        assert_eq!(named("sa0"), [true, false]);
        assert_eq!(named("sa-ab"), [false, true]);
        assert_eq!(named("ab"), [false, true]);
        for nothing in ["", "sa-", "root", "sa-sa0", "bc"] {
            assert_eq!(named(nothing), [false, false], "{nothing}");
        }
    }
}
