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
mod head_start;
mod janitor;
mod layout;
mod lsp;
mod machine;
mod masking;
mod media;
mod memory;
mod network;
mod overlay;
mod preparation;
mod program;
mod reach;
mod remote;
pub mod request;
mod rescue;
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
mod worker;
mod workspace;
mod worktree;

pub use attach::{Attacher, attachment};
pub use machine::{Facts, MachineTrial};
pub use memory::REMEMBER;
pub use musher_peers::mcp::{Changes, FailedStarts};
pub use request::Request;
pub use rescue::RESCUE_COMMAND;
pub use secrets::{Effort, Secrets};
pub use settings::{Buffers, NetworkSettings, Searcher, WorkerSettings, WorkspaceSettings};
pub use shared::Workspace;
pub use tool::Signals;
pub use tools::builtin_tools;
pub use worker::serve_workspace;
pub use worktree::check_git_version;

#[cfg(test)]
musher_host::keeper_for_tests!();
