//! The configuration that holds in one folder.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use musher_protocol::{
    BuiltinTool, Effort, Extensions, Guarded, Limits, McpServer, McpTransport, Mode, Permissions,
    SandboxSettings, WorktreeSettings,
    limits::MAX_WORKFLOW_AGENTS,
    mcp_server_name,
    text::{headline, printable, suggest},
};
use toml::Value;

use crate::{
    ConfigError, Env, Home, Search, Trust, Unused,
    catalogue::{Catalogue, Facts},
    claude,
    cloud_files::CloudFiles,
    extensions::{self, ServerEntry, Sources, language_servers},
    keys::ProviderTable,
    layer::{Setting, dotted},
    logins,
    merged::Merged,
    presets::{self, PRESETS},
    reader,
};

/// Variables besides provider keys that may hold a credential of Musher's.
const OWN_SECRETS: [&str; 3] =
    ["MUSHER_TOKEN", "OTEL_EXPORTER_OTLP_HEADERS", "OTEL_EXPORTER_OTLP_TRACES_HEADERS"];

/// What the command line sets.
#[derive(Debug, Clone, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Overrides {
    /// `--model`.
    pub model: Option<String>,
    /// `--mode`.
    pub mode: Option<Mode>,
    /// Each `--set KEY=VALUE`, in order.
    pub set: Vec<String>,
}

/// The user's file, the project's, the environment and the flags, merged.
#[derive(Debug, Clone)]
pub struct Settings {
    /// How much agents may do without approval.
    pub mode: Mode,
    /// The effort that the command line gave. It overrides the models' and the root's own.
    pub flagged_effort: Option<Effort>,
    /// The `[limits]` table.
    pub limits: Limits,
    /// Whether agents outwait a provider that stops answering, as they do unless `max_retries` is set.
    pub waits_out_outages: bool,
    /// The agents that a prompt's workflows may start, unless `limits.max_agents` is set.
    pub max_workflow_agents: Option<u32>,
    /// Whether a background session may use the terminal's bell and the desktop.
    pub notifications: bool,
    /// The rules of each layer: the user's, the project's and the command line's, then those
    /// of Claude Code's settings.
    pub permissions: Vec<Permissions>,
    /// The `ask` and `deny` rules among them that the command line gave.
    pub restrictions: Permissions,
    /// The `[sandbox]` table, with absolute paths.
    pub sandbox: SandboxSettings,
    /// The `[worktree]` table.
    pub worktree: WorktreeSettings,
    /// The machine for worktrees, unless a task names another.
    pub machine: Option<String>,
    /// Who searches the web.
    pub search: Search,
    /// MCP servers, custom tools and hooks.
    pub extensions: Extensions,
    /// The MCP servers as they are written, with those that are off or left out.
    pub server_entries: Vec<ServerEntry>,
    /// What `musher models --refresh` downloads.
    pub catalogue_url: String,
    /// The project's root, under which its trust and grants are kept.
    pub project: PathBuf,
    /// The providers that the user has named or signed in to. A key or a base URL in the
    /// environment may be another program's, and does not count.
    pub chosen_providers: BTreeSet<String>,
    /// What was ignored and why, safe to print.
    pub warnings: Vec<String>,
    pub(crate) model: Option<String>,
    pub(crate) effort: Option<Effort>,
    pub(crate) fallback: Vec<String>,
    pub(crate) aliases: BTreeMap<String, String>,
    /// With a table, if only an empty one, for every preset.
    pub(crate) provider_tables: BTreeMap<String, ProviderTable>,
    pub(crate) logins: BTreeSet<String>,
    pub(crate) catalogue: Catalogue,
    pub(crate) cloud_files: CloudFiles,
    /// By provider and model, what providers have said of models that the catalogue lacks.
    pub(crate) learned: Arc<Mutex<BTreeMap<(String, String), Facts>>>,
    pub(crate) env: Env,
    /// What `musher trust` has to allow for the rest of the project's Claude Code settings to hold.
    pub claude_claims: Vec<String>,
    pub(crate) unused: Vec<Unused>,
    server_secrets: Vec<String>,
    trust: Trust,
    home: Home,
}

impl Settings {
    /// Reads the settings for `cwd`. Models and keys are checked only when they are asked for.
    /// Hooks may name the `builtin_tools`, and custom tools may not take their names.
    pub fn load(
        home: &Home,
        env: &Env,
        cwd: &Path,
        overrides: &Overrides,
        builtin_tools: &[BuiltinTool],
    ) -> Result<Self, ConfigError> {
        let trust = Trust::inspect(home, cwd)?;
        let project = trust.root.clone();
        let mut user = reader::read_file(&home.config_file())?;
        let base_urls = Vec::from_iter(presets::base_urls_in(env));
        let mut invocation = from_environment_and_flags(env, overrides)?;
        let mut admitted = trust.admit(&Merged::of(&[&user.settings, &invocation]));
        let imported = claude::import(env, cwd, &trust, builtin_tools);
        admitted.settings.retain(|setting| !imported.turns_off(setting));
        expand_paths(&mut user.settings, env, &project)?;
        expand_paths(&mut admitted.settings, env, &project)?;
        expand_paths(&mut invocation, env, cwd)?;

        let layers = [&user.settings[..], &admitted.settings, &invocation];
        let merged = Merged::of(&[&imported.servers, layers[0], layers[1], &base_urls, layers[2]]);
        let mut config = merged.config()?;
        let mut warnings = [user.warnings, admitted.warnings].concat();
        let settings: Vec<_> = layers.into_iter().flatten().collect();
        let sources = Sources {
            merged: &merged,
            env,
            home,
            cwd,
            trust: &trust,
            imported: &imported,
            builtin_tools,
        };
        let extensions = extensions::build(&config, &settings, &sources, &mut warnings)?;
        let mut server_secrets = extensions::disguised_secrets(&config, env, &project);
        server_secrets.retain(|name| !config.sandbox.pass_env.contains(name));
        let server_entries = extensions::server_entries(&config, &merged);

        for preset in PRESETS {
            config.providers.entry(preset.name.into()).or_default();
        }
        let mut warn = |error: &ConfigError| warnings.push(error.to_string());
        let logins = logins::read(home).inspect_err(&mut warn).unwrap_or_default();
        let catalogue = Catalogue::read(home).inspect_err(&mut warn).unwrap_or_default();
        // A layer's rules stay apart from the others', so that its exceptions cannot reach them.
        let permissions = |layer| Merged::of(&[layer]).config().map(|config| config.permissions);
        let mut rules: Vec<_> = layers.into_iter().map(permissions).collect::<Result<_, _>>()?;
        rules.extend(imported.permissions);
        warnings.extend(imported.findings.warnings);
        let is_unset = |limit| settings.iter().all(|it| it.key != ["limits", limit]);
        let mut loaded = Self {
            mode: config.mode,
            flagged_effort: Merged::of(&[&invocation]).config()?.effort,
            limits: config.limits,
            waits_out_outages: is_unset("max_retries"),
            max_workflow_agents: is_unset("max_agents").then_some(MAX_WORKFLOW_AGENTS),
            notifications: config.notifications,
            permissions: rules,
            restrictions: Permissions { allow: Vec::new(), ..permissions(&invocation)? },
            sandbox: config.sandbox,
            worktree: config.worktree,
            machine: config.machine,
            search: Search::new(config.search, env, &mut warnings),
            extensions,
            claude_claims: imported.claims,
            unused: imported.findings.unused,
            server_secrets,
            server_entries,
            catalogue_url: config.catalogue_url,
            project,
            chosen_providers: BTreeSet::new(),
            warnings: Vec::new(),
            model: config.model,
            effort: config.effort,
            fallback: config.fallback,
            aliases: config.aliases,
            provider_tables: config.providers,
            logins,
            catalogue,
            cloud_files: CloudFiles::read(env),
            learned: Arc::default(),
            env: env.clone(),
            trust,
            home: home.clone(),
        };
        loaded.chosen_providers = loaded.providers_chosen_in(&settings);
        warnings.extend(loaded.fallback_warnings());
        loaded.warnings = warnings.iter().map(|warning| printable(warning).into()).collect();
        loaded.machine.iter().try_for_each(|name| loaded.check_machine(name))?;
        Ok(loaded)
    }

    /// `Ok` if a machine has this name. The error says why a table of that name does not count.
    pub fn check_machine(&self, name: &str) -> Result<(), ConfigError> {
        let names = Vec::from_iter(self.extensions.machines.iter().map(|it| it.name.as_str()));
        if names.contains(&name) {
            return Ok(());
        }
        let table = dotted(&["machines", name]);
        let cause = match self.warnings.iter().find(|warning| warning.contains(&table)) {
            Some(warning) => warning.clone(),
            None if names.is_empty() => format!("The configuration has no [{table}]."),
            None => suggest(name, &names),
        };
        Err(ConfigError::new(format!("there is no machine {:?}. {cause}", headline(name, 100))))
    }

    /// Adds a server of the client's, under the nearest name that its tools can carry. A configured
    /// server of that name stays.
    pub fn add_mcp_server(&mut self, name: &str, transport: McpTransport) {
        let name = mcp_server_name(name);
        let name = if name.is_empty() { "editor".into() } else { name };
        let known = &mut self.extensions.mcp_servers;
        match known.binary_search_by(|server| server.name.cmp(&name)) {
            Ok(index) if known[index].transport == transport => {}
            Ok(_) => self.warnings.push(format!(
                "the editor's MCP server {name} is left out: another has that name; rename one"
            )),
            Err(index) => {
                let timeout_s = McpServer::DEFAULT_TIMEOUT_S;
                known.insert(index, McpServer { name, transport, timeout_s });
            }
        }
    }

    /// Whether `musher trust` had allowed exactly this claim when the settings were read.
    pub fn trusts(&self, claim: &str) -> bool {
        self.trust.trusts(claim)
    }

    /// What `musher trust` has to allow for the installed language servers to start.
    pub fn language_server_claim(&self) -> Option<String> {
        let servers = &self.extensions.language_servers;
        servers
            .iter()
            .any(|server| server.runs_project_code)
            .then(|| language_servers::CLAIM.into())
    }

    /// The user's home folder, if `HOME` is an absolute path.
    pub fn home_folder(&self) -> Option<&Path> {
        self.env.home_folder()
    }

    /// The folder that a variable names, if that is an absolute path.
    pub fn folder_named_by(&self, variable: &str) -> Option<PathBuf> {
        self.env.expand(self.env.path(variable)?).ok().filter(|path| path.is_absolute())
    }

    /// Whether a file, a variable or a flag names the model, be it one that exists or not.
    pub fn names_a_model(&self) -> bool {
        self.model.is_some()
    }

    /// What no agent may reach. Some of the paths may not exist.
    pub fn guarded(&self) -> Guarded {
        let variables = self.key_variables().into_iter().chain(OWN_SECRETS.map(From::from));
        let variables = variables.chain(self.server_secrets.iter().cloned());
        let variables = variables.chain(self.search.key_variable());
        let headers = self.each_provider().flat_map(|it| Vec::from_iter(it.secret_headers()));
        let headers = headers.map(|(header, _)| header).collect();
        Guarded { paths: self.home.guarded_paths(), variables: variables.collect(), headers }
    }
}

fn from_environment_and_flags(env: &Env, flags: &Overrides) -> Result<Vec<Setting>, ConfigError> {
    let model = |name: &str| Setting::new(&["model"], name);
    let mut settings = Vec::from_iter(env.get("MUSHER_MODEL").map(model));
    for flag in &flags.set {
        settings.extend(reader::read_flag(flag)?);
    }
    settings.extend(flags.model.as_deref().map(model));
    settings.extend(flags.mode.map(|mode| Setting::new(&["mode"], mode.name())));
    Ok(settings)
}

/// Makes the paths in `sandbox.writable` absolute.
fn expand_paths(layer: &mut [Setting], env: &Env, base: &Path) -> Result<(), ConfigError> {
    let writable = layer.iter_mut().filter(|setting| setting.key == ["sandbox", "writable"]);
    for item in writable.filter_map(|setting| setting.value.as_array_mut()).flatten() {
        let Value::String(path) = item else { continue };
        let absolute = env.expand(path.as_ref()).and_then(|expanded| {
            let absolute = std::path::absolute(base.join(expanded)).map_err(|e| e.to_string())?;
            absolute
                .into_os_string()
                .into_string()
                .map_err(|_| format!("`{path}` is not in a UTF-8 folder"))
        });
        *path = absolute.map_err(|cause| ConfigError::new(format!("sandbox.writable: {cause}")))?;
    }
    Ok(())
}
