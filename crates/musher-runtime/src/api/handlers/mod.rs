//! What each method does.

mod agent;
mod opening;
mod prompt;
mod session;
mod subagent;
