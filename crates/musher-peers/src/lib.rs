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

/// Bytes in one message from a peer: room for the largest piece of media in base 64, or for a diff
/// that holds a large file twice.
const MAX_MESSAGE_BYTES: usize = 32 << 20;

#[cfg(test)]
musher_host::keeper_for_tests!();
