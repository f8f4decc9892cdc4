//! Language servers: the `lsp` tool, and the new errors in the result of an edit.

pub(crate) mod edits;
mod launch;
mod listing;
#[cfg(test)]
mod tests;
pub(crate) mod tool;

use musher_protocol::LanguageServer;

const NAME: &str = "lsp";
/// The largest file that a server is given.
const MAX_SOURCE_BYTES: usize = 2 << 20;

/// Completes an error of [`musher_peers::lsp::Server`].
fn sentence(server: &LanguageServer, error: &str) -> String {
    let (cause, output) = error.split_at(error.find('\n').unwrap_or(error.len()));
    format!("The language server `{}` {}.{output}", server.name, cause.trim_end_matches('.'))
}
