//! Drives the kernel: stores its records, then runs its effects.
//!
//! A process has one [`Runtime`]. Each open session is one task, which alone owns that session's
//! kernel. Any number of clients have a [`Hold`] on it. They call its [`Session`] handle, or send
//! the same commands as messages through the [`api`].
//!
//! Internal to Musher; no stable API.

mod access_key;
pub mod api;
mod attention;
mod briefing;
mod catalog;
mod chores;
mod clearing;
mod commands;
mod compaction;
mod driver;
mod editor;
mod error;
pub mod eval;
mod extras;
mod feed;
mod guidance;
mod histories;
mod hold;
mod inventory;
mod keys;
mod machines;
mod masking;
mod mcp;
mod models;
mod onlooking;
mod opening;
mod operations;
mod output_schema;
mod program_pool;
mod programs;
mod prompt;
mod removal;
mod requests;
mod runtime;
mod scripts;
mod search_agents;
mod services;
mod session;
mod setup;
mod spans;
mod stopping;
mod surroundings;
mod table;
mod tidying;
mod tools;
mod trial;
mod undo;
mod unlisted;
mod watch;
mod web_search;
mod work;
mod workflows;

#[cfg(test)]
musher_host::keeper_for_tests!();

pub use access_key::AccessKey;
pub use catalog::places;
pub use editor::Editor;
pub use error::Error;
pub use feed::Subscription;
pub use guidance::import_claims;
pub use hold::Hold;
pub use inventory::Inventory;
pub use masking::masked_prompt;
pub use models::{Script, ScriptedReply};
pub use musher_agents::{Agents, Definition, Problem};
pub use musher_config::Overrides;
pub use musher_kernel::{Overview, Refusal, Steered, Submitted};
use musher_protocol::lock;
pub use musher_store::StoreError;
pub use musher_workspace::{
    Buffers, MachineTrial, RESCUE_COMMAND, attachment, check_git_version, serve_workspace,
};
pub use opening::{NewSession, Reopening};
pub use prompt::Prompt;
pub use removal::Stale;
pub use runtime::{Observer, Runtime, RuntimeOptions, StoredSession};
pub use session::{Session, Tail};
pub use stopping::Stopping;
pub use tools::builtin_tools;
pub use trial::Trial;
pub use watch::Watch;
pub use work::Work;
pub use workflows::{Saved, Workflows};
