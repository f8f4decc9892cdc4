//! How the protocol names files and lines.

use std::path::{Path, PathBuf};

use async_lsp::lsp_types::Url;
use serde_json::Value;

/// The URI of an absolute path.
pub(crate) fn uri(path: &Path) -> String {
    Url::from_file_path(path).map(String::from).unwrap_or_default()
}

/// Servers differ in what they escape, so files are compared by path.
pub(crate) fn path_of(uri: &Value) -> Option<PathBuf> {
    Url::parse(uri.as_str()?).ok().filter(|url| url.scheme() == "file")?.to_file_path().ok()
}

/// The line on which a range starts, counted from 1.
pub(crate) fn line_of(range: &Value) -> Option<usize> {
    usize::try_from(range["start"]["line"].as_u64()?).ok()?.checked_add(1)
}
