//! What each method does.

mod agent;
mod context;
mod opening;
mod plan;
mod prompt;
mod session;
mod shell;
mod subagent;
