//! Finding and reading Claude Code's files of settings.

use std::path::{Path, PathBuf};

use musher_protocol::{bytes::digest, path, text::printable};
use serde_json::Value;

use crate::{Env, files::read_text, json::plain_json, unused::Findings};

const NAMES: [&str; 2] = ["settings.json", "settings.local.json"];
/// Characters of the digest by which a claim names the rest of its file.
const DIGEST_CHARS: usize = 32;

pub(super) struct SettingsFile {
    pub(super) path: PathBuf,
    pub(super) is_projects: bool,
    /// Where Claude Code would have been started: the project's folder, or else the session's.
    pub(super) base: PathBuf,
    /// Without comments.
    pub(super) text: String,
    /// Null if the text is not valid.
    pub(super) json: Value,
}

/// `~/.claude`, or what stands in its place.
pub(crate) fn user_folder(env: &Env) -> Option<PathBuf> {
    let moved = env.path("CLAUDE_CONFIG_DIR").and_then(|folder| env.expand(folder).ok());
    // A relative one would make a cloned repository's files the user's.
    let moved = moved.filter(|folder| folder.is_absolute());
    moved.or_else(|| Some(env.home_folder()?.join(".claude"))).map(path::real)
}

impl SettingsFile {
    /// Those that hold anything, the one that wins last.
    pub(super) fn all(env: &Env, cwd: &Path, findings: &mut Findings) -> Vec<Self> {
        let own = user_folder(env);
        let projects = path::folders_upward(cwd).into_iter().rev();
        let projects = projects.map(|base| (base.join(".claude"), true, base));
        let projects = projects.filter(|(folder, ..)| Some(path::real(folder)) != own);
        let mut files = Vec::new();
        for (folder, is_projects, base) in
            own.clone().map(|it| (it, false, cwd)).into_iter().chain(projects)
        {
            for path in NAMES.map(|name| folder.join(name)) {
                let Some(text) = text_of(&path, &mut findings.warnings) else { continue };
                let loss = "rules may be missed, and its hooks and plugins are left out";
                let json = parse(&path, &text, loss, &mut findings.warnings);
                files.push(Self { path, is_projects, base: base.into(), text, json });
            }
        }
        files
    }

    /// What is `asked`, as lines for `musher trust`. One more stands for all its rules and hooks, since
    /// taking a deny rule away widens rights too.
    pub(super) fn claims(&self, asked: Vec<String>, project: &Path) -> Vec<String> {
        let file = self.path.strip_prefix(project).unwrap_or(&self.path).display();
        let keys = ["permissions", "hooks", "enabledPlugins", "disableAllHooks"];
        let mut content = Value::from_iter(keys.map(|key| self.json[key].clone()));
        content.sort_all_objects();
        let version = digest(content.to_string());
        let version = (!asked.is_empty()).then(|| format!("version {version:.DIGEST_CHARS$}"));
        let claim = |text| printable(&format!("{file}: {text}")).replace('\n', "\\n");
        asked.into_iter().chain(version).map(claim).collect()
    }
}

/// Null if there is no such file, or with a warning if it cannot be used.
pub(super) fn read_json(path: &Path, warnings: &mut Vec<String>) -> Value {
    let text = text_of(path, warnings);
    text.map(|text| parse(path, &text, "it is left out", warnings)).unwrap_or_default()
}

/// The strings of a list, or a single one.
pub(super) fn strings(value: &Value) -> Vec<String> {
    items(value).iter().filter_map(Value::as_str).map(String::from).collect()
}

/// The items of a list, or what stands in the place of one.
pub(super) fn items(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(items) => items,
        single => std::slice::from_ref(single),
    }
}

fn text_of(path: &Path, warnings: &mut Vec<String>) -> Option<String> {
    let text = read_text(path).inspect_err(|error| warnings.push(error.to_string())).ok()??;
    Some(plain_json(&text)).filter(|text| !text.trim().is_empty())
}

fn parse(path: &Path, text: &str, loss: &str, warnings: &mut Vec<String>) -> Value {
    let (line, cause) = match serde_json::from_str(text) {
        Ok(object @ Value::Object(_)) => return object,
        Ok(_) => (1, "it must be an object in { }".to_owned()),
        Err(error) => (error.line(), error.to_string()),
    };
    warnings.push(format!("{}:{line}: {loss}; correct the JSON: {cause}", path.display()));
    Value::Null
}
