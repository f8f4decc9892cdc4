//! Looks through the files of Claude Code and Codex that no session reads, for `musher doctor`.

use std::path::{Path, PathBuf};

use musher_protocol::path;
use serde_json::Value;

use crate::{
    Settings, Unused, claude,
    files::{read_text, read_text_within},
    unused::{Findings, NO_COUNTERPART},
};

/// Bytes of `~/.claude.json`, in which Claude Code also keeps its history.
const MAX_STATE_BYTES: usize = 64 << 20;
const ADD_SERVER: &str = "add it with `musher mcp add`";
const MANAGED: [&str; 5] = [
    "/etc/claude-code/managed-settings.json",
    "/etc/claude-code/managed-mcp.json",
    "/Library/Application Support/ClaudeCode/managed-settings.json",
    "/etc/codex/config.toml",
    "/etc/codex/requirements.toml",
];
/// Files and folders in a `.claude`, and in a `.codex`.
const IN_CLAUDE: [(&str, &str); 4] = [
    ("output-styles", "put the text in AGENTS.md or an agent's file"),
    ("keybindings.json", NO_COUNTERPART),
    ("agent-memory", "Musher keeps its own memory"),
    ("workflows", NO_COUNTERPART),
];
const IN_CODEX: [(&str, &str); 3] = [
    ("rules", "write them as `bash(...)` rules in config.toml, under [permissions]"),
    ("hooks.json", "move its `hooks` into .claude/settings.json"),
    ("plugins", "only Claude Code's plugins are loaded"),
];

impl Settings {
    /// All that Musher finds of Claude Code's and Codex's set-up for `cwd`, and does not use. It blocks.
    pub fn unused(&self, cwd: &Path) -> Vec<Unused> {
        let mut findings = Findings { unused: self.unused.clone(), ..Findings::default() };
        let (env, cwd) = (&self.env, path::real(cwd));
        let folders = |own: Option<PathBuf>, name| {
            let projects = path::folders_upward(&cwd).into_iter().map(|it| it.join(name));
            Vec::from_iter(own.into_iter().chain(projects))
        };
        for folder in folders(claude::user_folder(env), ".claude") {
            name_present(&folder, &IN_CLAUDE, &mut findings);
        }
        if let Some(folder) = env.path("CLAUDE_CONFIG_DIR").or(env.home_folder()) {
            self.claude_servers(&folder.join(".claude.json"), &cwd, &mut findings);
        }
        let codex = env.path("CODEX_HOME").map(PathBuf::from);
        for folder in folders(codex.or_else(|| Some(env.home_folder()?.join(".codex"))), ".codex") {
            name_present(&folder, &IN_CODEX, &mut findings);
            self.codex_keys(&folder.join("config.toml"), &mut findings);
        }
        for file in MANAGED.map(Path::new).into_iter().filter(|file| file.exists()) {
            findings.unused(file, "all of it", "an administrator's settings are not read");
        }
        findings.unused
    }

    fn name_servers<'a>(
        &self,
        file: &Path,
        names: impl Iterator<Item = &'a String>,
        findings: &mut Findings,
    ) {
        for name in names.filter(|name| self.server_entries.iter().all(|it| it.name != **name)) {
            findings.unused(file, format!("the MCP server {name}"), ADD_SERVER);
        }
    }

    fn claude_servers(&self, file: &Path, cwd: &Path, findings: &mut Findings) {
        let text = read_text_within(file, MAX_STATE_BYTES);
        let Some(text) = text.transpose() else { return };
        let Some(state) = text.ok().and_then(|it| serde_json::from_str::<Value>(&it).ok()) else {
            return findings.unused(file, "all of it", "it cannot be read as JSON");
        };
        let folders = path::folders_upward(cwd).into_iter().filter_map(Path::to_str);
        for scope in folders.map(|folder| &state["projects"][folder]).chain([&state]) {
            let names = scope["mcpServers"].as_object().into_iter().flat_map(|it| it.keys());
            self.name_servers(file, names, findings);
        }
    }

    fn codex_keys(&self, file: &Path, findings: &mut Findings) {
        let Some(text) = read_text(file).transpose() else { return };
        let Some(table) = text.ok().and_then(|it| it.parse::<toml::Table>().ok()) else {
            return findings.unused(file, "all of it", "it cannot be read as TOML");
        };
        for (key, value) in &table {
            let reason = match key.as_str() {
                "mcp_servers" => {
                    let names = value.as_table().into_iter().flat_map(|it| it.keys());
                    self.name_servers(file, names, findings);
                    continue;
                }
                "model" | "model_reasoning_effort" => "set `model` and `effort` in config.toml",
                "model_provider" | "model_providers" => "add a [providers] table to config.toml",
                "approval_policy" | "sandbox_mode" => "set `mode` in config.toml",
                "sandbox_workspace_write" | "shell_environment_policy" | "permissions" => {
                    "see [sandbox] in config.toml"
                }
                "projects" => "run `musher trust` in each",
                "notify" | "hooks" => "add a [[hooks]] table to config.toml",
                "developer_instructions" | "model_instructions_file" => "put the text in AGENTS.md",
                _ => NO_COUNTERPART,
            };
            findings.unused(file, key, reason);
        }
    }
}

fn name_present(folder: &Path, parts: &[(&str, &str)], findings: &mut Findings) {
    for (name, reason) in parts.iter().filter(|(name, _)| folder.join(name).exists()) {
        findings.unused(folder, name, *reason);
    }
}
