//! Claude Code's settings: its permission rules, hooks and plugins, as Musher's own.
//!
//! The files are another program's, so nothing in them is an error, and a mistake in one place
//! costs nothing in another. What only narrows holds anywhere; the rest of a project's file waits
//! for trust. Nothing here touches the sandbox's settings or the mode.

mod file;
mod hooks;
mod plugins;
mod rules;

use std::{collections::BTreeMap, path::Path};

use musher_protocol::{BuiltinTool, ClaudeHook, Permissions, Plugin, mcp_server_name, path};
use serde_json::Value;

pub(crate) use file::user_folder;

use self::{file::SettingsFile, hooks::Owner};
use crate::{
    Env, Trust,
    layer::Setting,
    unused::{Findings, NO_COUNTERPART},
};

/// Hooks of all files and plugins together.
const MAX_HOOKS: usize = 256;
const OUT_OF_BOUNDS: &str = "only config.toml can widen the sandbox, under [sandbox]";

/// All that Musher takes from those files.
#[derive(Debug, Default)]
pub(crate) struct Imported {
    pub(crate) permissions: Vec<Permissions>,
    pub(crate) hooks: Vec<ClaudeHook>,
    pub(crate) plugins: Vec<Plugin>,
    /// The plugins' MCP servers.
    pub(crate) servers: Vec<Setting>,
    /// The servers of `.mcp.json` that the files turn off.
    disabled_servers: Vec<String>,
    /// What the project's files ask `musher trust` for.
    pub(crate) claims: Vec<String>,
    pub(crate) findings: Findings,
}

impl Imported {
    /// Whether `setting` is of a server in `.mcp.json` that the files turn off.
    pub(crate) fn turns_off(&self, setting: &Setting) -> bool {
        let is_named = |[_, name]: &[String; 2]| {
            self.disabled_servers.iter().any(|it| mcp_server_name(it) == *name)
        };
        setting.origin.file.as_ref().is_some_and(|file| file.ends_with(".mcp.json"))
            && setting.entry().is_some_and(is_named)
    }
}

/// What reading a file depends on.
struct Context<'a> {
    cwd: &'a Path,
    tools: &'a [BuiltinTool],
}

/// Reads the user's files, and those from the repository's root down to `cwd`.
pub(crate) fn import(env: &Env, cwd: &Path, trust: &Trust, tools: &[BuiltinTool]) -> Imported {
    let cwd = path::real(cwd);
    let (context, mut all) = (Context { cwd: &cwd, tools }, Imported::default());
    let (mut switches, mut runs_hooks) = (BTreeMap::new(), true);
    for file in SettingsFile::all(env, &cwd, &mut all.findings) {
        all.permissions.extend(rules::restrictions(&file, &context, &mut all.findings));
        all.disabled_servers.extend(file::strings(&file.json["disabledMcpjsonServers"]));
        name_other_keys(&file, &mut all.findings);

        let allow = rules::allowed(&file, &context, &mut all.findings);
        let owner = Owner { file: &file.path, project: &file.base, variables: &[] };
        let hooks = hooks::read(&file.json["hooks"], &owner, &context, &mut all.findings);
        let plugins = plugins::switches(&file, &mut all.findings);
        let hooks_off = file.json["disableAllHooks"].as_bool();
        if file.is_projects {
            // Turning a plugin or all hooks off could take one of the user's guards away.
            let asked = (allow.iter().map(|rule| format!("allow {rule:?}")))
                .chain(hooks.iter().map(hooks::describe))
                .chain(plugins.iter().map(|(id, is_on)| format!("enabledPlugins.{id} = {is_on}")))
                .chain(hooks_off.map(|is_off| format!("disableAllHooks = {is_off}")));
            let claims = file.claims(asked.collect(), &trust.root);
            let is_trusted = claims.iter().all(|claim| trust.trusts(claim));
            all.claims.extend(claims);
            if !is_trusted {
                let parts = [
                    ("allow rules", allow.is_empty()),
                    ("hooks", hooks.is_empty() && hooks_off.is_none()),
                    ("plugins", plugins.is_empty()),
                ];
                let parts = parts.iter().filter(|(_, is_empty)| !is_empty).map(|(part, _)| *part);
                all.findings.warnings.push(format!(
                    "{} is not trusted as it is now, so these are ignored: {}. Run `musher trust` \
                     to review and allow them.",
                    file.path.display(),
                    Vec::from_iter(parts).join(", "),
                ));
                continue;
            }
        }
        all.permissions.push(Permissions { allow, is_imported: true, ..Permissions::default() });
        all.hooks.extend(hooks);
        switches.extend(plugins.into_iter().map(|(id, is_on)| (id, (is_on, file.path.clone()))));
        runs_hooks = hooks_off.map_or(runs_hooks, |is_off| !is_off);
    }
    if let Some(folder) = user_folder(env) {
        let enabled = switches.into_iter().filter(|(_, (is_on, _))| *is_on);
        let enabled = enabled.map(|(id, (_, file))| (id, file)).collect();
        plugins::load(&folder.join("plugins"), enabled, &context, &mut all);
    }
    if !runs_hooks {
        all.hooks.clear();
    } else if all.hooks.len() > MAX_HOOKS {
        all.hooks.truncate(MAX_HOOKS);
        let warning = format!("only the first {MAX_HOOKS} of Claude Code's hooks run; remove some");
        all.findings.warnings.push(warning);
    }
    all.permissions.retain(|it| [&it.allow, &it.ask, &it.deny].iter().any(|it| !it.is_empty()));
    all
}

/// Names each key that nothing here reads.
fn name_other_keys(file: &SettingsFile, findings: &mut Findings) {
    let keys = |object: &Value| {
        Vec::from_iter(object.as_object().into_iter().flat_map(|it| it.keys().cloned()))
    };
    let inner = keys(&file.json["permissions"]).into_iter().map(|key| format!("permissions.{key}"));
    for key in keys(&file.json).into_iter().chain(inner) {
        let reason = match key.as_str() {
            "$schema"
            | "permissions"
            | "permissions.allow"
            | "permissions.ask"
            | "permissions.deny"
            | "hooks"
            | "disableAllHooks"
            | "enabledPlugins"
            | "disabledMcpjsonServers" => continue,
            "sandbox" | "permissions.additionalDirectories" => OUT_OF_BOUNDS,
            "permissions.defaultMode" => "set `mode` in config.toml",
            "env" => "export the variables before you start Musher",
            "model" | "effortLevel" => "set `model` and `effort` in config.toml",
            "apiKeyHelper" => "set the provider's `api_key_command` in config.toml",
            "enableAllProjectMcpServers" | "enabledMcpjsonServers" => {
                "`musher trust` turns a project's servers on"
            }
            "extraKnownMarketplaces" => "install plugins with Claude Code",
            _ => NO_COUNTERPART,
        };
        findings.unused(&file.path, key, reason);
    }
}
