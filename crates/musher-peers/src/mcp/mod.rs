//! A client for MCP servers, over standard input and output and over streamable HTTP.
//!
//! Each server that is used gets one task, its supervisor, which starts, watches and ends it.
//! Callers ask the supervisor for a link and then talk to the server themselves, concurrently.

mod catalog;
mod content;
mod http;
mod link;
mod pause;
mod servers;
mod stdio;
mod supervisor;
#[cfg(test)]
mod tests;

pub use catalog::Effect;
pub use pause::FailedStarts;
pub use servers::Servers;
