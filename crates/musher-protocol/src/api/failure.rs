//! The errors that a request can get.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A JSON-RPC error.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    code: i32,
    /// The cause and the fix, for a person.
    pub message: String,
    data: FailureData,
}

impl Failure {
    /// The cause, for a program.
    pub fn reason(&self) -> Reason {
        self.data.reason
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
struct FailureData {
    reason: Reason,
}

/// The cause of an error, for a program. Several share a code.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "the manual lists them")]
pub enum Reason {
    SubagentIdMissing,
    TextBlank,
    SessionIdMissing,
    SessionNotOwned,
    SessionNotFound,
    SessionInUse,
    NotJson,
    InvalidRequest,
    FrameTooLarge,
    MethodNotFound,
    InvalidParams,
    Internal,
    InboxFull,
    TextTooLong,
    ModelFailed,
    Busy,
    SnapshotFailed,
    SessionClosed,
    TooManySessions,
    TooManyConnections,
    Unauthorized,
    Forbidden,
}

impl Reason {
    /// A failure with this reason.
    pub fn because(self, message: impl ToString) -> Failure {
        let data = FailureData { reason: self };
        Failure { code: self.code(), message: message.to_string(), data }
    }

    fn code(self) -> i32 {
        match self {
            Self::SubagentIdMissing => 4000,
            Self::SessionIdMissing | Self::SessionNotOwned => 4001,
            Self::TextBlank => 4002,
            Self::TextTooLong => 4013,
            Self::InboxFull => 4029,
            Self::SessionNotFound => 4007,
            Self::SessionInUse => 4009,
            Self::NotJson => -32700,
            Self::InvalidRequest | Self::FrameTooLarge => -32600,
            Self::MethodNotFound => -32601,
            Self::InvalidParams => -32602,
            Self::Internal => -32603,
            Self::ModelFailed
            | Self::Busy
            | Self::SnapshotFailed
            | Self::SessionClosed
            | Self::TooManySessions
            | Self::TooManyConnections
            | Self::Unauthorized
            | Self::Forbidden => -32000,
        }
    }
}
