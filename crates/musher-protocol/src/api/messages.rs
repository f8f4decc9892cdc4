//! What travels on a connection, in each direction.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Command, Failure, Reply};
use crate::{Event, SessionId};

/// What a client sends.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Request {
    /// The session that it is about, if its method takes one.
    pub session_id: Option<SessionId>,
    /// What to do.
    #[serde(flatten)]
    pub command: Command,
}

/// What a client receives.
#[derive(Debug, Clone, PartialEq)]
pub enum Incoming<Id = u64> {
    /// The outcome of the request that was sent with this id.
    Reply(Id, Result<Reply, Failure>),
    /// Something happened in a session.
    Event(Arc<Event>),
    /// Something happened to the connection.
    Notice(Notice),
}

/// An event that is about one connection. It is not stored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Notice {
    /// Its type and payload.
    #[serde(flatten)]
    pub body: NoticeBody,
    /// Null in `gateway.ready`.
    pub session_id: Option<SessionId>,
}

/// The types of [`Notice`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", content = "payload")]
#[expect(missing_docs, reason = "each variant's comment covers its fields")]
pub enum NoticeBody {
    /// The first frame of every connection.
    #[serde(rename = "gateway.ready")]
    Ready { version: String, max_frame_bytes: usize },
    /// Something in the session's configuration was ignored.
    #[serde(rename = "session.warning")]
    Warning { text: String },
    /// The session is no longer open on this connection, and no more of its events follow.
    #[serde(rename = "session.released")]
    Released { reason: Release },
}

/// Why a connection no longer has a session.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Release {
    /// It was closed or suspended, or could not go on.
    Closed,
    /// Another connection resumed it.
    Transferred,
}
