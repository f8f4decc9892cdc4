//! The `glob` tool.

use std::{fs, ops::ControlFlow, path::Path};

use musher_host::{door, open};
use musher_protocol::{BuiltinTool, ToolKind};
use schemars::JsonSchema;
use serde::Deserialize;

use super::walk::{Findings, compile_glob, walk};
use crate::{
    target::{self, Names},
    tool::{Call, Tool, ToolResult},
    watch::Watch,
};

/// Paths in one result.
const MAX_PATHS: usize = 1000;

const NAME: &str = "glob";

/// List files under `path` (default: workspace) that match a glob such as `src/**/*.{rs,md}`,
/// sorted. A pattern without `/` matches names at any depth. Skips .git and what .gitignore lists,
/// unless `path` is inside it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Glob {
    pattern: String,
    path: Option<String>,
}

impl Tool for Glob {
    const DECLARATION: BuiltinTool = BuiltinTool::new::<Self>(NAME, ToolKind::Search)
        .subject("pattern")
        .aliases(&[
            "ls",
            "list",
            "list_directory",
            "listdirectory",
            "filesearch",
            "search",
            "codebase",
        ])
        .habits(|call| {
            call.rename("pattern", &["glob", "glob_pattern"]);
            call.path().rename("path", &["dir_path", "directory", "target_directory"]);
        });

    async fn run(self, call: Call) -> ToolResult {
        Watch::run(call, move |call, watch| search(call, watch, &self)).await
    }
}

fn search(call: &Call, watch: &Watch, Glob { pattern, path }: &Glob) -> ToolResult {
    if pattern.is_empty() {
        return Err("`pattern` is empty. Use `*` for every file.".into());
    }
    // The walk starts in the pattern's own directory, which is then judged like any other path.
    let (directory, rest) = split_directory(pattern);
    let matcher = compile_glob(if rest.is_empty() { "**" } else { rest }, pattern.contains('/'))?;
    let base = path.as_deref().filter(|_| !directory.starts_with("~/")).unwrap_or_default();
    let start = Path::new(base).join(directory);
    let start = start.to_str().filter(|start| !start.is_empty()).unwrap_or(".");
    let root = target::readable(call, NAME, start)?;
    fs::read_dir(door::through(&root))
        .map_err(|error| target::failure(call, "search", &root, &error))?;

    let names = Names::new(call);
    let mut findings = Findings::new(MAX_PATHS);
    walk(call, watch, &root, &mut findings, |path, _, findings| {
        let is_match = path.strip_prefix(&root).is_ok_and(|relative| matcher.is_match(relative));
        // A directory that became a link during the walk must not give away what lies behind it.
        if is_match && path.parent().is_some_and(|parent| open::directory(parent).is_ok()) {
            return findings.push(&names.of(path));
        }
        ControlFlow::Continue(())
    });
    Ok(findings.finish())
}

/// Splits a pattern after its last leading directory that has no wildcard.
fn split_directory(pattern: &str) -> (&str, &str) {
    let literal = pattern.split(['*', '?', '[', '{', '\\']).next().unwrap_or_default();
    pattern.split_at(literal.rfind('/').map_or(0, |slash| slash + 1))
}
