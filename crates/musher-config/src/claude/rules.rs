//! The `allow`, `ask` and `deny` rules of a file, in Musher's words.

use std::path::Path;

use musher_policy::{check_rule, expand_home, is_dependency_folder};
use musher_protocol::{
    DELEGATE_TASK, MCP_PREFIX, Permissions, ToolKind, path,
    text::{headline, matches_wildcard},
};

use super::{
    Context, OUT_OF_BOUNDS,
    file::{SettingsFile, strings},
};
use crate::{files::Lines, json::tokens, unused::Findings};

/// Rules of one file that are reported one by one.
const MAX_REPORTED: usize = 10;

/// Claude Code's tools that Musher lacks, so that a rule against one has nothing to stop.
const ABSENT_TOOLS: [&str; 5] =
    ["websearch", "powershell", "slashcommand", "enterplanmode", "exitplanmode"];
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

/// A rule's tool, by Musher's name, and its pattern, which is empty for every call.
struct Parsed {
    tool: String,
    pattern: String,
}

/// The file's `deny` and `ask` rules, and apart from them those that bind only the file tools.
pub(super) fn restrictions(
    file: &SettingsFile,
    context: &Context,
    findings: &mut Findings,
) -> [Permissions; 2] {
    let mut layers = [false, true]
        .map(|spares_commands| Permissions { spares_commands, ..Permissions::default() });
    let (lines, name, mut left_out) = (Lines::of(&file.text), file.path.display(), Vec::new());
    for (is_denial, offset, quoted) in listed(&file.text) {
        let written =
            serde_json::from_str::<String>(quoted).map_err(|_| "it is not valid JSON.".into());
        match written.and_then(|written| restriction(&written, file, context)) {
            Ok(rules) => {
                for (rule, spares_commands) in rules {
                    let layer = &mut layers[usize::from(spares_commands)];
                    if is_denial { &mut layer.deny } else { &mut layer.ask }.push(rule);
                }
            }
            Err(cause) => {
                let (line, rule) = (lines.at(offset), headline(quoted, 100));
                left_out.push(format!(
                    "{name}:{line}: the rule {rule} does not hold in Musher: {cause}"
                ));
            }
        }
    }
    let unreported = left_out.len().saturating_sub(MAX_REPORTED);
    findings.warnings.extend(left_out.into_iter().take(MAX_REPORTED));
    findings
        .warnings
        .extend((unreported > 0).then(|| format!("{name}: nor do {unreported} more rules")));
    layers
}

/// The file's `allow` rules, but for those that reach outside the project.
pub(super) fn allowed(
    file: &SettingsFile,
    context: &Context,
    findings: &mut Findings,
) -> Vec<String> {
    let mut rules = Vec::new();
    for written in strings(&file.json["permissions"]["allow"]) {
        match allowance(&written, file, context) {
            Ok(rule) => rules.extend(rule),
            Err(cause) => {
                let cause = cause.trim_end_matches('.');
                findings.unused(&file.path, format!("allow {written}"), cause);
            }
        }
    }
    rules
}

/// The rules that stand for a hook's `if`, in a file of the project at `base`.
pub(super) fn condition(
    written: &str,
    base: &Path,
    context: &Context,
) -> Result<Vec<String>, String> {
    let rules = parse(written, context)?.map(|it| it.widely(base, context.cwd)).unwrap_or_default();
    rules.iter().try_for_each(|rule| context.check("deny", rule))?;
    Ok(rules)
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

/// The rules that stand for a `deny` or `ask` rule, and whether each binds only the file tools.
fn restriction(
    written: &str,
    file: &SettingsFile,
    context: &Context,
) -> Result<Vec<(String, bool)>, String> {
    let Some(parsed) = parse(written, context)? else { return Ok(Vec::new()) };
    let mut rules = parsed.widely(&file.base, context.cwd);
    let mut floating = None;
    if parsed.is_about_paths() {
        let (not, pattern) = parsed.exception_and_path();
        if !file.is_projects && pattern.starts_with('/') && !pattern.starts_with("//") {
            let folder = file.path.parent().unwrap_or(&file.path);
            rules.push(parsed.with(&format!("{not}{}{pattern}", folder.display())));
        }
        // There, `secrets/**` is any folder of that name, and a dependency may have one too.
        let name = pattern.strip_suffix("/**").filter(|it| !it.contains('/'));
        let name = name.filter(|it| !["", ".", "..", "~", "**"].contains(it));
        floating = name.map(|name| parsed.with(&format!("{not}./**/{name}/**")));
    }
    rules.iter().chain(&floating).try_for_each(|rule| context.check("deny", rule))?;
    // Commands are not what a rule on the notebook tools is about.
    let spares = |rule: &str| is_about_generated_files(rule) || written.starts_with("Notebook");
    let rules = rules.into_iter().map(|rule| (rule.clone(), spares(&rule)));
    let exception = parsed.pattern.starts_with('!').then(|| (parsed.with(&parsed.pattern), true));
    Ok(rules
        .chain(floating.map(|rule| (rule, true)))
        .chain(exception.filter(|_| parsed.is_about_paths()))
        .collect())
}

/// `None` where Musher would not have asked anyway.
fn allowance(
    written: &str,
    file: &SettingsFile,
    context: &Context,
) -> Result<Option<String>, String> {
    let is_needless = |name: &str| {
        context.tools.iter().any(|it| it.kind == ToolKind::Other && it.is_called(name))
    };
    if is_needless(&written.trim().to_lowercase()) {
        return Ok(None);
    }
    let parsed = parse(written, context)?.ok_or("Musher has no such tool")?;
    let rule = match parsed.tool.as_str() {
        "agent" | "skill" | "glob" | "grep" => return Ok(None),
        "read" if !parsed.is_about_paths() => return Ok(None),
        "read" | "edit" if parsed.is_about_paths() => {
            let (not, pattern) = parsed.exception_and_path();
            let full = match pattern.strip_prefix('/') {
                Some(absolute) if absolute.starts_with('/') => Some(absolute.into()),
                Some(inside) if file.is_projects => Some(file.base.join(inside)),
                Some(inside) => Some(file.path.with_file_name(inside)),
                None => expand_home(pattern.as_ref()).map(|it| file.base.join(it)),
            };
            let inside =
                full.and_then(|it| Some(path::tidy(&it).strip_prefix(&file.base).ok()?.to_owned()));
            match (inside, parsed.tool == "read") {
                (Some(_), true) => return Ok(None),
                (None, true) => {
                    return Err(
                        "reading needs no rule, and only config.toml can open credentials".into()
                    );
                }
                (None, false) => return Err(OUT_OF_BOUNDS.into()),
                (Some(_), false) if !is_anchored(pattern) => parsed.with(&parsed.pattern),
                (Some(inside), false) => {
                    let up = way_up(&file.base, context.cwd).unwrap_or_else(|| "./".into());
                    parsed.with(&format!("{not}{up}{}", inside.display()))
                }
            }
        }
        _ => parsed.with(&parsed.pattern),
    };
    context.check("allow", &rule)?;
    Ok(Some(rule))
}

/// `None` for a tool that Musher lacks.
fn parse(written: &str, context: &Context) -> Result<Option<Parsed>, String> {
    if written.contains(char::REPLACEMENT_CHARACTER) {
        return Err("it is not valid text; save the file as UTF-8.".into());
    }
    let (name, pattern) = match written.split_once('(') {
        Some((name, rest)) => (name.trim(), rest.rsplit_once(')').map_or(rest, |it| it.0).trim()),
        None => (written.trim(), ""),
    };
    let pattern = if matches!(pattern, "*" | "domain:*") { "" } else { pattern };
    let or = |default: &str| if pattern.is_empty() { default } else { pattern }.to_owned();
    let lowercase = name.to_lowercase();
    // Rules do not reach the other tools that act on the agent tree.
    let mut nameable = (context.tools.iter())
        .filter(|it| it.kind != ToolKind::Other && it.companion_of != Some(DELEGATE_TASK));
    let known = nameable.find(|tool| tool.is_called(&lowercase)).map(|tool| tool.name);
    let (tool, pattern) = match (lowercase.as_str(), known) {
        ("notebookedit", _) => ("edit", or("*.ipynb")),
        ("notebookread", _) => ("read", or("*.ipynb")),
        (_, Some(DELEGATE_TASK))
            if pattern.starts_with("model:") || pattern.starts_with("isolation:") =>
        {
            return Err("a rule here can name an agent, but not a task's arguments.".into());
        }
        (_, Some(DELEGATE_TASK)) => ("agent", or("*").replace("general-purpose", "default")),
        // What follows a skill's name are its arguments.
        (_, Some("skill")) => {
            ("skill", pattern.split(' ').next().unwrap_or_default().replace(":*", "*"))
        }
        (_, Some("write")) => ("edit", or("")),
        (_, Some("glob" | "grep")) if !pattern.is_empty() => ("read", or("")),
        (_, Some("bash")) => ("bash", pattern.replace("\\(", "(").replace("\\)", ")")),
        (_, Some(ours)) => (ours, or("")),
        _ if name.starts_with(MCP_PREFIX) => (name, or("")),
        _ if ABSENT_TOOLS.contains(&lowercase.as_str()) => return Ok(None),
        _ => return Err(format!("no rule here can name `{}`.", headline(name, 60))),
    };
    Ok(Some(Parsed { tool: tool.into(), pattern }))
}

impl Context<'_> {
    fn check(&self, list: &str, rule: &str) -> Result<(), String> {
        let names: Vec<_> = self.tools.iter().map(|tool| tool.name).collect();
        check_rule(list, rule, &names, self.cwd)
    }
}

impl Parsed {
    fn with(&self, pattern: &str) -> String {
        if pattern.is_empty() { self.tool.clone() } else { format!("{}({pattern})", self.tool) }
    }

    fn is_about_paths(&self) -> bool {
        matches!(&*self.tool, "read" | "edit") && !self.pattern.is_empty()
    }

    fn exception_and_path(&self) -> (&str, &str) {
        self.pattern.split_at(usize::from(self.pattern.starts_with('!')))
    }

    /// A rule for each thing that it may mean. In Claude Code `//a` is absolute, `/a` starts at the
    /// project, and `./a` or `a/b` wherever it was started, which is usually that project too.
    fn widely(&self, project: &Path, cwd: &Path) -> Vec<String> {
        let (not, pattern) = self.exception_and_path();
        if !self.is_about_paths() {
            return vec![self.with(&self.pattern)];
        }
        if pattern.starts_with("//") {
            return vec![self.with(&format!("{not}{}", &pattern[1..]))];
        }
        let inside = pattern.strip_prefix("./").unwrap_or(pattern).trim_start_matches('/');
        let up = way_up(project, cwd).filter(|_| is_anchored(pattern) && !pattern.starts_with('~'));
        let from_project = up.map(|up| self.with(&format!("{not}{up}{inside}")));
        [self.with(&self.pattern)].into_iter().chain(from_project).collect()
    }
}

fn is_anchored(pattern: &str) -> bool {
    pattern.trim_end_matches('/').contains('/')
}

/// The `../` that lead from `cwd` to `project`, unless they are the same.
fn way_up(project: &Path, cwd: &Path) -> Option<String> {
    let levels = cwd.strip_prefix(project).ok()?.components().count();
    (levels > 0).then(|| "../".repeat(levels))
}

fn is_about_generated_files(rule: &str) -> bool {
    let path = rule.strip_prefix("read(").or(rule.strip_prefix("edit(")).unwrap_or_default();
    let mut names = path.trim_end_matches([')', '*', '/']).rsplit('/');
    let last = names.next().unwrap_or_default();
    is_dependency_folder(last.as_ref())
        || GENERATED.iter().any(|name| matches_wildcard(name, last))
        || names.chain([last]).any(|name| name == ".git")
}
