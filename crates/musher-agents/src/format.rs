//! The programs whose agent files Musher reads.

use serde::Serialize;

/// The program for which a definition was written, as its folder shows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "the programs' names")]
pub enum Format {
    Musher,
    Claude,
    Opencode,
    Gemini,
    Copilot,
    Codex,
    Oneshot,
}
