//! Clients for the other programs that Musher calls: MCP servers, ACP agents and language servers.
//!
//! Each protocol has a module. They share `child`, which runs a peer's process and explains how it
//! ended, and `backoff`, which limits restarts.
//!
//! Internal to Musher; no stable API.

#[cfg(test)]
#[macro_use]
extern crate musher_test_needs;

pub mod acp;
mod backoff;
mod child;
pub mod lsp;
pub mod mcp;

#[cfg(test)]
musher_host::keeper_for_tests!();
