//! Why the runtime did not do what it was asked.

use musher_kernel::{Inconsistent, Refusal};
use musher_protocol::{
    ModelError, SessionId,
    api::{Failure, Reason},
};
use musher_store::StoreError;
use musher_workspace::request::UndoFailure;

/// Each message names the cause and, where there is one, the fix.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Error {
    /// The configuration, or something that the caller named, cannot be used.
    #[error("{0}")]
    Usage(String),
    /// The session refused the command, and nothing changed.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// The store failed, or has no such session, or another process holds it.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The stored session makes no sense.
    #[error("session {0} is damaged ({1}); `musher sessions delete {0}` removes it")]
    Damaged(SessionId, Inconsistent),
    /// A git operation on a worktree failed.
    #[error("{0}")]
    Worktree(String),
    /// Snapshots could not be read, restored or removed.
    #[error("{0}")]
    Snapshots(String),
    /// A model request that the person asked for failed.
    #[error(transparent)]
    Model(#[from] ModelError),
    /// This many sessions are open, which is the limit.
    #[error("{0} sessions are open; close one, or wait for one to end")]
    TooManySessions(usize),
    /// The session is no longer open in this process.
    #[error("the session is closed")]
    Closed,
    /// The session's driver panicked. What was stored is whole.
    #[error("the session stopped on a bug in Musher; resume it to carry on")]
    Crashed,
}

impl Error {
    pub(crate) fn usage(cause: impl ToString) -> Self {
        Self::Usage(cause.to_string())
    }

    pub(crate) fn no_randomness(cause: impl std::fmt::Display) -> Self {
        Self::Usage(format!("the system has no randomness: {cause}"))
    }
}

impl From<UndoFailure> for Error {
    fn from(failure: UndoFailure) -> Self {
        match failure {
            UndoFailure::Usage(cause) => Self::Usage(cause),
            UndoFailure::Snapshots(cause) => Self::Snapshots(cause),
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let reason = match &error {
            Error::Usage(_) => Reason::InvalidParams,
            Error::Refused(refusal) => match refusal {
                Refusal::Blank => Reason::TextBlank,
                Refusal::InboxFull => Reason::InboxFull,
                Refusal::Busy | Refusal::WorktreeInUse(_) => Reason::Busy,
                Refusal::Suspended => Reason::SessionClosed,
                Refusal::TooLong { .. } => Reason::TextTooLong,
                Refusal::UnknownAgent
                | Refusal::Idle
                | Refusal::Ended(_)
                | Refusal::NoWorktree
                | Refusal::IsWorkflow
                | Refusal::NotPlanning => Reason::InvalidParams,
            },
            Error::Store(StoreError::NotFound(_)) => Reason::SessionNotFound,
            Error::Store(StoreError::InUse { .. }) => Reason::SessionInUse,
            Error::Model(_) => Reason::ModelFailed,
            Error::Snapshots(_) => Reason::SnapshotFailed,
            Error::TooManySessions(_) => Reason::TooManySessions,
            Error::Closed => Reason::SessionClosed,
            Error::Store(_) | Error::Damaged(..) | Error::Worktree(_) | Error::Crashed => {
                Reason::Internal
            }
        };
        reason.because(error)
    }
}
