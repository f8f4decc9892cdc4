//! Where a plugin keeps its commands, skills and agents.

use std::path::PathBuf;

use musher_protocol::{
    Plugin,
    bytes::{Strays, read_file},
    path,
};
use serde_json::Value;

use super::Content;
use crate::{Format, files::MAX_FILE_BYTES};

/// Folders and single files. A manifest's paths add to `skills`, and replace the other two.
pub(super) fn contents(Plugin { root, .. }: &Plugin) -> Vec<(PathBuf, Content)> {
    // Whoever found the plugin has reported a manifest that cannot be read.
    let text = read_file(&root.join(".claude-plugin/plugin.json"), MAX_FILE_BYTES, Strays::Marked);
    let manifest = text.ok().flatten().and_then(|text| serde_json::from_str(&text.content).ok());
    let manifest: Value = manifest.unwrap_or_default();
    let mut contents = Vec::new();
    for (key, content) in [
        ("skills", Content::Skills),
        ("commands", Content::Commands),
        ("agents", Content::Agents(Format::Claude)),
    ] {
        let mut names: Vec<_> = match &manifest[key] {
            Value::Array(items) => items.iter().filter_map(Value::as_str).collect(),
            one => one.as_str().into_iter().collect(),
        };
        if content == Content::Skills {
            names.extend([key, "SKILL.md"]);
        } else if names.is_empty() {
            names.push(key);
        }
        contents.extend(names.into_iter().map(|name| (path::tidy(&root.join(name)), content)));
    }
    contents
}
