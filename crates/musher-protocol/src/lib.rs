//! The types that Musher's crates share: ids, messages, journal records, events and limits.
//! Small helpers that several crates need are here too, in [`bytes`], [`path`] and [`text`].
//!
//! Internal to Musher; no stable API. The *serialised* forms are another matter: [`Record`] is
//! stored on users' disks, and [`Event`], [`AgentResult`] and [`Snapshot`] are public output.

mod agent;
mod announce;
pub mod api;
mod builtin;
pub mod bytes;
mod claude_hook;
mod command;
pub mod commands;
mod details;
mod event;
mod extension;
mod habits;
mod id;
pub mod keys;
pub mod limits;
mod machine;
mod mcp;
mod mcp_names;
mod mcp_scope;
mod media;
mod message;
mod model;
pub mod path;
mod program;
mod record;
mod references;
mod report;
mod rights;
pub mod search;
mod secret;
mod settings;
mod spend;
mod surroundings;
pub mod text;
mod todo;
mod tool;
mod tool_filter;
mod transcript;
mod undo;
pub mod unseen;
mod web;
mod workflow;
mod worktree;

pub use agent::*;
pub use builtin::*;
pub use claude_hook::*;
pub use command::*;
pub use details::*;
pub use event::*;
pub use extension::*;
pub use habits::*;
pub use id::*;
pub use machine::*;
pub use mcp::*;
pub use mcp_names::*;
pub use mcp_scope::*;
pub use media::*;
pub use message::*;
pub use model::*;
pub use program::*;
pub use record::*;
pub use references::*;
pub use report::*;
pub use rights::*;
pub use secret::*;
pub use settings::*;
pub use spend::*;
pub use surroundings::*;
pub use todo::*;
pub use tool::*;
pub use tool_filter::*;
pub use transcript::*;
pub use undo::*;
pub use web::*;
pub use workflow::*;
pub use worktree::*;

/// Locks a mutex whose data no panic can leave half changed.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
