//! The `deny` and `ask` rules in Claude Code's settings, as Musher's own.
//!
//! They only narrow, so they need no trust. The files are another program's, so nothing in them is
//! an error, and a mistake in one place costs no rule in another.

use std::path::{Path, PathBuf};

use musher_policy::{check_rule, is_dependency_folder};
use musher_protocol::{
    BuiltinTool, DELEGATE_TASK, MCP_PREFIX, Permissions, ToolKind, path,
    text::{headline, matches_wildcard},
};
use serde::de::IgnoredAny;

use crate::{
    Env,
    files::{Lines, read_text},
    json::{plain_json, tokens},
};

const FILES: [&str; 2] = ["settings.json", "settings.local.json"];
/// Rules of one file that are reported one by one.
const MAX_REPORTED: usize = 10;

/// Claude Code's tools that Musher lacks, so that a rule against one has nothing to stop.
const ABSENT_TOOLS: [&str; 6] =
    ["notebookedit", "notebookread", "powershell", "slashcommand", "enterplanmode", "exitplanmode"];
/// What builds and package managers keep, besides dependency folders. People deny these to spare the
/// model's context, and expect their commands to go on working.
const GENERATED: [&str; 12] = [
    "build",
    "dist",
    "out",
    "coverage",
    "venv",
    "__pycache__",
    ".next",
    ".gradle",
    "*.lock",
    "*-lock.json",
    "*-lock.yaml",
    "go.sum",
];

/// The rules of the user's files and of those from `cwd` up to the repository's root.
pub(crate) fn rules(
    env: &Env,
    cwd: &Path,
    tools: &[BuiltinTool],
    warnings: &mut Vec<String>,
) -> Vec<Permissions> {
    let cwd = path::real(cwd);
    let own = env.path("CLAUDE_CONFIG_DIR").map(PathBuf::from);
    let own = own.or_else(|| Some(env.home_folder()?.join(".claude")));
    let projects = path::folders_upward(&cwd).into_iter().map(|folder| folder.join(".claude"));
    let mut folders = Vec::from_iter(projects.zip(0..));
    let own = own.filter(|own| folders.iter().all(|(folder, _)| folder != own));
    folders.extend(own.map(|folder| (folder, 0)));

    let mut layers = Vec::new();
    for (folder, levels_up) in folders {
        for name in FILES {
            layers.extend(read(&folder.join(name), levels_up, &cwd, tools, warnings));
        }
    }
    layers.retain(|layer| !layer.deny.is_empty() || !layer.ask.is_empty());
    layers
}

/// A file's rules, and apart from them those about generated files.
fn read(
    path: &Path,
    levels_up: usize,
    cwd: &Path,
    tools: &[BuiltinTool],
    warnings: &mut Vec<String>,
) -> [Permissions; 2] {
    let mut layers = [false, true]
        .map(|spares_commands| Permissions { spares_commands, ..Permissions::default() });
    let text = read_text(path).inspect_err(|error| warnings.push(error.to_string()));
    let Some(text) = text.ok().flatten().filter(|text| !text.trim().is_empty()) else {
        return layers;
    };
    let (text, file) = (plain_json(&text), path.display());
    if let Err(error) = serde_json::from_str::<IgnoredAny>(&text) {
        let line = error.line();
        warnings.push(format!("{file}:{line}: rules may be missed; correct the JSON: {error}"));
    }
    let (lines, mut left_out) = (Lines::of(&text), Vec::new());
    for (is_denial, offset, quoted) in listed(&text) {
        let written =
            serde_json::from_str::<String>(quoted).map_err(|_| "it is not valid JSON.".into());
        let translated =
            written.and_then(|written| translate(written.trim(), levels_up, cwd, tools));
        match translated {
            Ok(rules) => {
                for rule in rules {
                    let layer = &mut layers[usize::from(is_about_generated_files(&rule))];
                    if is_denial { &mut layer.deny } else { &mut layer.ask }.push(rule);
                }
            }
            Err(cause) => {
                let (line, rule) = (lines.at(offset), headline(quoted, 100));
                left_out.push(format!(
                    "{file}:{line}: the rule {rule} does not hold in Musher: {cause}"
                ));
            }
        }
    }
    let unreported = left_out.len().saturating_sub(MAX_REPORTED);
    warnings.extend(left_out.into_iter().take(MAX_REPORTED));
    warnings.extend((unreported > 0).then(|| format!("{file}: nor do {unreported} more rules")));
    layers
}

/// The strings under each `deny` or `ask` key: whether it is `deny`, and the offset and JSON of the
/// string. A parser would give none of them for one missing comma.
fn listed(text: &str) -> Vec<(bool, usize, &str)> {
    let tokens: Vec<_> = tokens(text).collect();
    let is_key = |at: usize| tokens.get(at + 1).is_some_and(|(_, next)| *next == ":");
    let mut found = Vec::new();
    for (at, (_, key)) in tokens.iter().enumerate().filter(|(at, _)| is_key(*at)) {
        let is_denial = key.eq_ignore_ascii_case("\"deny\"");
        if is_denial || key.eq_ignore_ascii_case("\"ask\"") {
            let values = tokens.iter().enumerate().skip(at + 2).filter(|(_, (_, it))| *it != "[");
            let strings = values.take_while(|(at, (_, it))| it.starts_with('"') && !is_key(*at));
            found.extend(strings.map(|(_, &(offset, quoted))| (is_denial, offset, quoted)));
        }
    }
    found
}

/// The rules that stand for one of a file that is `levels_up` from the working directory.
fn translate(
    written: &str,
    levels_up: usize,
    cwd: &Path,
    tools: &[BuiltinTool],
) -> Result<Vec<String>, String> {
    if written.contains(char::REPLACEMENT_CHARACTER) {
        return Err("it is not valid text; save the file as UTF-8.".into());
    }
    let (name, pattern) = match written.split_once('(') {
        Some((name, rest)) => {
            (name.trim_end(), rest.rsplit_once(')').map_or(rest, |it| it.0).trim())
        }
        None => (written, ""),
    };
    let lowercase = name.to_lowercase();
    // Rules do not reach the tools that act on the agent tree.
    let mut nameable =
        tools.iter().filter(|it| it.kind != ToolKind::Other && !it.comes_with(DELEGATE_TASK));
    let tool = match nameable.find(|tool| tool.is_called(&lowercase)).map(|tool| tool.name) {
        Some("write") => "edit",
        Some(ours) => ours,
        None if name.starts_with(MCP_PREFIX) => name,
        None if ABSENT_TOOLS.contains(&lowercase.as_str()) => return Ok(Vec::new()),
        None => return Err(format!("no rule here can name `{}`.", headline(name, 60))),
    };
    let rules = match (tool, pattern) {
        (_, "" | "*" | "domain:*") => vec![tool.to_owned()],
        ("read" | "glob" | "grep" | "edit", _) => {
            let tool = if tool == "edit" { tool } else { "read" };
            paths(pattern, levels_up).iter().map(|path| format!("{tool}({path})")).collect()
        }
        _ => vec![format!("{tool}({pattern})")],
    };
    let names: Vec<_> = tools.iter().map(|tool| tool.name).collect();
    rules.iter().try_for_each(|rule| check_rule(rule, &names, cwd))?;
    Ok(rules)
}

/// In Claude Code `//a` is absolute, `/a` starts at the project, and `./a` or `a/b` wherever it was
/// started, which for a project's file is usually that project.
fn paths(pattern: &str, levels_up: usize) -> Vec<String> {
    let (not, pattern) = pattern.split_at(usize::from(pattern.starts_with('!')));
    if pattern.starts_with("//") {
        return vec![format!("{not}{}", &pattern[1..])];
    }
    let is_anchored = pattern.trim_end_matches('/').contains('/') && !pattern.starts_with('~');
    let inside = pattern.strip_prefix("./").unwrap_or(pattern).trim_start_matches('/');
    let from_project = format!("{not}{}{inside}", "../".repeat(levels_up));
    let from_project = (is_anchored && levels_up > 0).then_some(from_project);
    [format!("{not}{pattern}")].into_iter().chain(from_project).collect()
}

fn is_about_generated_files(rule: &str) -> bool {
    let path = rule.strip_prefix("read(").or(rule.strip_prefix("edit(")).unwrap_or_default();
    let mut names = path.trim_end_matches([')', '*', '/']).rsplit('/');
    let last = names.next().unwrap_or_default();
    is_dependency_folder(last.as_ref())
        || GENERATED.iter().any(|name| matches_wildcard(name, last))
        || names.chain([last]).any(|name| name == ".git")
}
