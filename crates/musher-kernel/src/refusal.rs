//! Why a command may be refused.

use std::fmt;

use musher_protocol::{AgentId, Status, limits::MAX_PENDING_STEERS};

/// Why a command was not carried out. Nothing was changed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Refusal {
    /// The text is empty or only white space.
    Blank,
    /// The text is longer than this.
    TooLong {
        /// The most that is accepted.
        limit_bytes: usize,
    },
    /// The agent holds too many undelivered steers.
    InboxFull,
    /// There is no such agent here.
    UnknownAgent,
    /// The root has no task.
    Idle,
    /// The sub-agent has ended, with this status.
    Ended(Status),
    /// The sub-agent has not ended, or it or an ancestor is in the middle of something.
    Busy,
    /// The sub-agent has no work in a worktree.
    NoWorktree,
    /// This other agent is working in the sub-agent's worktree.
    WorktreeInUse(AgentId),
    /// The root is not planning.
    NotPlanning,
    /// The root is a workflow, and not running.
    IsWorkflow,
    /// The session is being suspended.
    Suspended,
}

impl Refusal {
    pub(crate) fn check_text(text: &str, limit_bytes: usize) -> Result<(), Self> {
        match text.len() {
            _ if text.trim().is_empty() => Err(Self::Blank),
            length if length > limit_bytes => Err(Self::TooLong { limit_bytes }),
            _ => Ok(()),
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Blank => f.write_str("the text is blank; say what the agent should do"),
            Self::TooLong { limit_bytes } => write!(
                f,
                "the text is over {limit_bytes} bytes; put it in a file and name the file"
            ),
            Self::InboxFull => write!(
                f,
                "the agent already holds {MAX_PENDING_STEERS} undelivered steers; wait until it \
                 has read them"
            ),
            Self::UnknownAgent => f.write_str("there is no such sub-agent"),
            Self::Idle => f.write_str("the session is idle; send a prompt instead"),
            Self::Ended(status) => write!(f, "the agent has already ended ({status})"),
            Self::Busy => f.write_str("the agent is still busy; wait for it to end, or stop it"),
            Self::NoWorktree => f.write_str("the agent has no unmerged work in a worktree"),
            Self::WorktreeInUse(guest) => {
                write!(f, "{guest} is working in the agent's worktree; wait for it, or stop it")
            }
            Self::NotPlanning => f.write_str("the session is not planning"),
            Self::IsWorkflow => f.write_str(
                "this session is a workflow, which takes no prompt; `musher run --resume ID` carries it on",
            ),
            Self::Suspended => f.write_str("the session is being suspended; resume it first"),
        }
    }
}

impl std::error::Error for Refusal {}
