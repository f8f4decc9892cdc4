//! The plugins that Claude Code has installed, with their hooks and MCP servers.

use std::path::{Path, PathBuf};

use musher_protocol::{Plugin, path};
use serde_json::Value;

use super::{
    Context, Imported,
    file::{SettingsFile, items, read_json},
    hooks::{self, Owner},
};
use crate::{
    mcp_json,
    unused::{Findings, NO_COUNTERPART},
};

const MANIFEST: &str = ".claude-plugin/plugin.json";
/// Plugins that one session loads.
const MAX_PLUGINS: usize = 200;
/// What else a plugin can bring: its key in the manifest, and its usual place.
const OTHER_PARTS: [(&str, &str, &str); 6] = [
    ("lspServers", ".lsp.json", "add the server to config.toml, under [lsp_servers]"),
    ("outputStyles", "output-styles", NO_COUNTERPART),
    ("monitors", "monitors", NO_COUNTERPART),
    ("settings", "settings.json", NO_COUNTERPART),
    ("userConfig", "", NO_COUNTERPART),
    ("", "bin", "add the folder to your PATH"),
];

/// The file's `enabledPlugins`: each `NAME@MARKETPLACE`, and whether it is on.
pub(super) fn switches(file: &SettingsFile, findings: &mut Findings) -> Vec<(String, bool)> {
    let written = &file.json["enabledPlugins"];
    if !written.is_null() && !written.is_object() {
        findings.unused(&file.path, "enabledPlugins", r#"write {"NAME@MARKETPLACE": true}"#);
    }
    // A list stands for the versions that will do.
    let switch = |(id, value): (&String, &Value)| (id.clone(), *value == true || value.is_array());
    written.as_object().into_iter().flatten().map(switch).collect()
}

/// Adds the `enabled` plugins, each given with the file that enables it, from their `store`.
pub(super) fn load(
    store: &Path,
    enabled: Vec<(String, PathBuf)>,
    context: &Context,
    all: &mut Imported,
) {
    if enabled.is_empty() {
        return;
    }
    let installed = read_json(&store.join("installed_plugins.json"), &mut all.findings.warnings);
    for (id, file) in enabled {
        let found = match root_of(&installed["plugins"][&id], context.cwd) {
            _ if all.plugins.len() == MAX_PLUGINS => Err(format!("only {MAX_PLUGINS} are loaded")),
            Some(root) => add(&id, root, store, context, all),
            None => Err("it is not installed here; install it with Claude Code".into()),
        };
        found.unwrap_or_else(|cause| all.findings.unused(&file, format!("the plugin {id}"), cause));
    }
    all.plugins.sort_by(|a, b| a.name.cmp(&b.name));
}

/// The copy that was installed for this project, else the user's, else any.
fn root_of(installations: &Value, cwd: &Path) -> Option<PathBuf> {
    let rank = |it: &&Value| match it["projectPath"].as_str() {
        Some(project) if cwd.starts_with(path::real(project)) => 0,
        None => 1,
        Some(_) => 2,
    };
    let mut ranked = Vec::from_iter(items(installations));
    ranked.sort_by_key(rank);
    let mut roots = ranked.into_iter().filter_map(|it| it["installPath"].as_str()).map(Path::new);
    roots.find(|root| root.is_absolute() && root.is_dir()).map(path::real)
}

fn add(
    id: &str,
    root: PathBuf,
    store: &Path,
    context: &Context,
    all: &mut Imported,
) -> Result<(), String> {
    let manifest = read_json(&root.join(MANIFEST), &mut all.findings.warnings);
    let name = manifest["name"].as_str().or(id.split('@').next()).unwrap_or(id).trim();
    if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || "-_. ".contains(c)) {
        return Err("its name must be letters, digits and `-`".into());
    }
    if all.plugins.iter().any(|plugin| plugin.name == name) {
        return Err(format!("another plugin is called {name}"));
    }
    let data = id.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-");
    let variables = [
        ("CLAUDE_PLUGIN_ROOT", root.clone()),
        ("CLAUDE_PLUGIN_DATA", store.join("data").join(data)),
    ];

    for (file, json) in parts(&root, "hooks/hooks.json", &manifest["hooks"], &mut all.findings) {
        let owner = Owner { file: &file, project: context.cwd, variables: &variables };
        let events = json.get("hooks").unwrap_or(&json);
        all.hooks.extend(hooks::read(events, &owner, context, &mut all.findings));
    }
    for (file, json) in parts(&root, ".mcp.json", &manifest["mcpServers"], &mut all.findings) {
        for (server, entry) in
            json.get("mcpServers").unwrap_or(&json).as_object().into_iter().flatten()
        {
            let entry = with_folders(entry, &variables);
            let layer = mcp_json::read_entry(&file, &format!("plugin_{name}_{server}"), &entry);
            all.servers.extend(layer.settings);
            all.findings.warnings.extend(layer.warnings);
        }
    }
    for (key, place, reason) in OTHER_PARTS {
        if !place.is_empty() && root.join(place).exists() {
            all.findings.unused(&root, place, reason);
        } else if !manifest[key].is_null() {
            all.findings.unused(&root.join(MANIFEST), key, reason);
        }
    }
    all.plugins.push(Plugin { name: name.into(), root });
    Ok(())
}

/// The JSON at the `usual` place, and that which the manifest holds or names, each with its file.
fn parts(
    root: &Path,
    usual: &str,
    named: &Value,
    findings: &mut Findings,
) -> Vec<(PathBuf, Value)> {
    let (usual, manifest) = (root.join(usual), root.join(MANIFEST));
    let mut parts = vec![(usual.clone(), read_json(&usual, &mut findings.warnings))];
    for item in items(named) {
        let Some(name) = item.as_str() else {
            parts.push((manifest.clone(), item.clone()));
            continue;
        };
        let file = path::tidy(&root.join(name));
        if !file.starts_with(root) || !file.is_file() || file.extension() != Some("json".as_ref()) {
            findings.unused(&manifest, name, "it is no JSON file inside the plugin");
        } else if parts.iter().all(|(known, _)| *known != file) {
            let json = read_json(&file, &mut findings.warnings);
            parts.push((file, json));
        }
    }
    parts
}

/// A server's entry with the plugin's folders filled in, and in a program's environment.
fn with_folders(entry: &Value, variables: &[(&str, PathBuf)]) -> Value {
    let mut entry = entry.clone();
    for (name, folder) in variables {
        // The text is expanded once more, as any server's is.
        let folder = folder.to_string_lossy().replace("${", "$${");
        fill(&mut entry, &format!("${{{name}}}"), &folder);
        if entry["command"].is_string() && (entry["env"].is_null() || entry["env"].is_object()) {
            entry["env"][name] = folder.into();
        }
    }
    entry
}

fn fill(value: &mut Value, placeholder: &str, with: &str) {
    match value {
        Value::String(text) => *text = text.replace(placeholder, with),
        Value::Array(items) => items.iter_mut().for_each(|it| fill(it, placeholder, with)),
        Value::Object(fields) => fields.values_mut().for_each(|it| fill(it, placeholder, with)),
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}
