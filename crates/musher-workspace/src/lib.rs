//! The one seam to the world's files and processes. Internal to Musher; no stable API.
//!
//! A session has one [`Workspace`]: a [`Request`] goes in and its outcome comes out. A tool is one
//! file that implements `Tool`, and one line in `tools.rs`.

#[cfg(test)]
#[macro_use]
extern crate musher_test_needs;

mod asking;
mod attach;
mod claude_hooks;
mod commands;
mod encoding;
pub mod eval;
mod extension;
mod fetch;
mod files;
mod git;
mod layout;
mod lsp;
mod masking;
mod media;
mod memory;
mod network;
mod overlay;
mod program;
mod reach;
pub mod request;
mod search;
mod secrets;
mod seen;
mod settings;
mod shared;
mod shell;
mod target;
#[cfg(test)]
mod testing;
mod tool;
mod tools;
mod tree;
mod undo;
mod watch;
mod web_search;
mod workspace;
mod worktree;

pub use attach::{Attacher, attachment};
pub use memory::REMEMBER;
pub use musher_peers::mcp::{Changes, FailedStarts};
pub use request::Request;
pub use secrets::{Effort, Secrets};
pub use settings::{Buffers, NetworkSettings, Searcher, WorkspaceSettings};
pub use shared::Workspace;
pub use tool::Signals;
pub use tools::builtin_tools;
pub use worktree::check_git_version;

#[cfg(test)]
musher_host::keeper_for_tests!();
