//! What an agent is told of the place where it works.

use serde::{Deserialize, Serialize};

/// Opens the last part of a system prompt, which alone differs from day to day and edit to edit.
pub const SURROUNDINGS: &str = "<surroundings>\n";

/// A session's working directory and sandbox, at one moment.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Surroundings {
    /// What is checked out, in a git repository.
    pub head: Option<Head>,
    /// `None` where the system has no sandbox.
    pub sandbox: Option<Openings>,
    /// The entries of the working directory, if they could be read in time.
    pub top: Option<Excerpt>,
    /// The lines of `git status --short`, if it answered in time.
    pub changed: Option<Excerpt>,
}

/// What a repository has checked out.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Head {
    /// The branch of this name.
    Branch(String),
    /// A commit.
    Detached,
    /// Only git can tell.
    Unknown,
}

/// What the user's settings add to the sandbox.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Openings {
    /// The whole network.
    pub has_network: bool,
    /// Hosts that need no approval.
    pub hosts: Excerpt,
    /// Paths that commands may write.
    pub writable: Excerpt,
}

/// The start of a list.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Excerpt {
    /// Its first items.
    pub shown: Vec<String>,
    /// Whether others follow.
    pub has_more: bool,
}

impl Excerpt {
    /// As many of `items` as fit in `max_bytes` of JSON. It takes only one more than that.
    pub fn of(items: impl IntoIterator<Item = String>, max_bytes: usize) -> Self {
        let (mut shown, mut bytes) = (Vec::new(), 0);
        for item in items {
            bytes += serde_json::json!(item).to_string().len() + 1;
            if bytes > max_bytes {
                return Self { shown, has_more: true };
            }
            shown.push(item);
        }
        Self { shown, has_more: false }
    }

    /// Whether the whole list is empty.
    pub fn is_empty(&self) -> bool {
        self.shown.is_empty() && !self.has_more
    }
}
