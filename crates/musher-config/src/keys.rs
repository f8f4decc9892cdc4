//! The keys of `config.toml`. The tables that other crates read are in `musher-protocol`'s
//! `settings.rs`.
//!
//! To add a key, add it to its table and run `cargo run -- reference docs`.

use std::{collections::BTreeMap, path::PathBuf};

use musher_protocol::{
    Abilities, Api, Dialect, Effort, HookPoint, Limits, McpServer, Mode, Permissions, Platform,
    Sampling, SandboxSettings, SearchApi, WorktreeSettings,
    keys::{COUNT, Merge::*, Shape, Shape::*, Untrusted::*, variants},
    limits::{MAX_CHECK_S, MAX_QUEUE_S},
    table,
};
use serde::Deserialize;
use serde_json::Value;

const TIMEOUT: Shape = Between(0.001, MAX_CHECK_S);

table! {
    /// The whole file.
    pub(crate) struct Config {
        /// The default model: `PROVIDER/MODEL` or an alias. If unset, your API keys choose one.
        model: Option<String> => Text;
        /// How hard models think, unless a task, an agent or a model's table says.
        effort: Option<Effort> => OneOf(variants::<Effort>);
        /// How much agents may do without approval.
        mode: Mode = Mode::Auto => OneOf(variants::<Mode>), untrusted: Lower;
        /// Short names for models, such as `fast = "groq/openai/gpt-oss-120b"`.
        aliases: BTreeMap<String, String> => Named(&Text);
        /// Models to try, in order, when a model fails.
        fallback: Vec<String> => List(&Text);
        /// What `musher models --refresh` downloads.
        catalogue_url: String = "https://models.dev/api.json".into() => Url;
        /// The machine for each sub-agent that has a worktree, unless its task names another.
        machine: Option<String> => Text;
        /// Use the installed language servers.
        lsp: bool = true => Flag, untrusted: Off;
        /// Ring the terminal's bell and notify the desktop when a background session needs you or ends.
        notifications: bool = true => Flag;
        /// Limits on agents, cost and time. Names that end in `_s` are in seconds.
        limits: Limits => Table(Limits::KEYS);
        /// Rules such as `bash(cargo test *)` or `read(.env)`.
        permissions: Permissions => Table(Permissions::KEYS);
        /// What sandboxed commands can reach.
        sandbox: SandboxSettings => Table(SandboxSettings::KEYS);
        /// How a sub-agent's own copy of the project is prepared.
        worktree: WorktreeSettings => Table(WorktreeSettings::KEYS);
        /// Another machine or a cluster, on which sub-agents can work.
        machines: BTreeMap<String, MachineTable> => Entries(MachineTable::KEYS);
        /// A model server, or changes to a preset.
        providers: BTreeMap<String, ProviderTable> => Named(&Table(ProviderTable::KEYS));
        /// The service that `web_search` asks. Without one, the model's provider searches if it can.
        search: Option<SearchTable> => Table(SearchTable::KEYS);
        /// An MCP server. Agents call its tools as `mcp__NAME__TOOL`.
        mcp_servers: BTreeMap<String, McpServerTable> => Entries(McpServerTable::KEYS);
        /// A language server, or changes to a preset.
        lsp_servers: BTreeMap<String, LspServerTable> => Entries(LspServerTable::KEYS);
        /// A program that agents can call as a tool.
        tools: BTreeMap<String, ToolTable> => Entries(ToolTable::KEYS);
        /// A command that runs before or after tool calls, when an agent ends, or when a background session needs you.
        hooks: Vec<HookTable> => Records(HookTable::KEYS, &["on", "command"]), merge: Append;
    }
}

table! {
    /// A `[providers.NAME]` table.
    pub(crate) struct ProviderTable {
        /// The URL before the API's own path.
        base_url: Option<String> => Url;
        /// The wire format. Default: from the preset or the host, else `openai-chat`.
        api: Option<Api> => OneOf(variants::<Api>);
        /// Whose quirks and model catalogue apply. Default: from the host or the preset.
        dialect: Option<Dialect> => OneOf(variants::<Dialect>);
        /// The service that offers the models. Default: from the preset.
        platform: Option<Platform> => OneOf(variants::<Platform>);
        /// The region on Bedrock or Vertex AI. Default: from the cloud's own variables.
        region: Option<String> => Text;
        /// The Google Cloud project on Vertex AI. Default: `GOOGLE_CLOUD_PROJECT`.
        project: Option<String> => Text;
        /// The AWS profile on Bedrock.
        profile: Option<String> => Text, merge: Exclusive;
        /// The environment variable that holds the API key.
        api_key_env: Option<String> => VariableName, merge: Exclusive;
        /// A shell command that prints the API key.
        api_key_command: Option<String> => Text, merge: Exclusive;
        /// How `musher login NAME` signs in.
        oauth: Option<OAuthTable> => Table(OAuthTable::KEYS), merge: Exclusive;
        /// HTTP headers for every request. `${NAME}` stands for an environment variable.
        headers: BTreeMap<String, Value> => Named(&Word);
        /// Fields to merge into every request's body. In JSON, `null` removes a field.
        extra_body: Value => Json;
        /// Requests at once from one process. The rest wait in a queue.
        max_concurrent_requests: usize = 32 => COUNT;
        /// A model's settings, and facts that override the catalogue. Quote a name that has a dot
        /// or a slash.
        models: BTreeMap<String, ModelTable> => Named(&Table(ModelTable::KEYS));
    }
}

table! {
    /// An `oauth` table, which may be incomplete.
    pub(crate) struct OAuthTable {
        /// The id under which you registered Musher. Required.
        client_id: Option<String> => Text;
        /// The token endpoint. Required.
        token_url: Option<String> => Url;
        /// The endpoint for the device code flow.
        device_url: Option<String> => Url;
        /// The endpoint for the browser flow with PKCE. Required without `device_url`.
        authorize_url: Option<String> => Url;
        /// The scopes to ask for.
        scopes: Vec<String> => List(&Text);
    }
}

table! {
    /// A `[providers.NAME.models.NAME]` table.
    pub(crate) struct ModelTable {
        /// These override the catalogue.
        #[serde(flatten)]
        abilities: Abilities => Flattened(Abilities::KEYS);
        /// USD per million input tokens.
        input_price: Option<f64> => ZeroOrMore;
        /// USD per million output tokens.
        output_price: Option<f64> => ZeroOrMore;
        /// USD per million tokens read from the prompt cache. Default: `input_price`.
        cache_read_price: Option<f64> => ZeroOrMore;
        /// USD per million tokens written to the prompt cache. Default: `input_price`.
        cache_write_price: Option<f64> => ZeroOrMore;
        /// An agent's own settings override these.
        #[serde(flatten)]
        sampling: Sampling => Flattened(Sampling::KEYS);
        /// Replaces the top-level `fallback` for this model.
        fallback: Option<Vec<String>> => List(&Text);
    }
}

table! {
    /// The `[search]` table.
    pub(crate) struct SearchTable {
        /// The service. Required.
        api: Option<SearchApi> => OneOf(variants::<SearchApi>);
        /// The URL before the API's own path. Required for `searxng`.
        base_url: Option<String> => Url;
        /// The environment variable that holds the key. Default: `BRAVE_API_KEY` or `TAVILY_API_KEY`.
        api_key_env: Option<String> => VariableName;
    }
}

table! {
    /// An `[mcp_servers.NAME]` table.
    pub(crate) struct McpServerTable {
        /// A program that speaks MCP on standard input and output. It runs without a shell.
        command: Option<String> => Text, merge: Redefine;
        /// The program's arguments.
        args: Vec<Value> => List(&Word);
        /// Environment variables for the program.
        env: BTreeMap<String, Value> => Named(&Word);
        /// A streamable HTTP server, in place of `command`.
        // It is checked once its variables are filled in.
        url: Option<String> => Text, merge: Redefine;
        /// HTTP headers for `url`.
        headers: BTreeMap<String, Value> => Named(&Word);
        /// What `musher login NAME` cannot discover. Most servers need none of it.
        oauth: Option<McpOAuthTable> => Table(McpOAuthTable::KEYS);
        /// Time to answer one call.
        timeout_s: f64 = McpServer::DEFAULT_TIMEOUT_S => TIMEOUT;
        /// `false` turns the server off, even if a project defines it.
        enabled: bool = true => Flag, merge: Switch;
    }
}

table! {
    /// An `[mcp_servers.NAME.oauth]` table.
    pub(crate) struct McpOAuthTable {
        /// The id under which you registered Musher. Default: Musher registers itself.
        client_id: Option<String> => Text;
        /// The secret that came with `client_id`, such as `"${TRACKER_SECRET}"`.
        client_secret: Option<String> => Text;
        /// The loopback URL that you registered. Default: `http://127.0.0.1/callback` on a free port.
        redirect_uri: Option<String> => Url;
        /// The scopes to ask for. Default: those that the server names.
        scopes: Vec<String> => List(&Text);
        /// The token endpoint. It turns discovery off, and needs `client_id` and one of the next two.
        token_url: Option<String> => Url;
        /// The endpoint for the device code flow.
        device_url: Option<String> => Url;
        /// The endpoint for the browser flow with PKCE.
        authorize_url: Option<String> => Url;
    }
}

table! {
    /// An `[lsp_servers.NAME]` table.
    pub(crate) struct LspServerTable {
        /// A program that speaks LSP on standard input and output. It runs without a shell.
        command: Option<String> => Text, merge: Redefine;
        /// The program's arguments.
        args: Vec<Value> => List(&Word);
        /// Environment variables for the program.
        env: BTreeMap<String, Value> => Named(&Word);
        /// The file extensions that it serves, such as `["py"]`.
        extensions: Option<Vec<String>> => List(&Text);
        /// The server's `initializationOptions`.
        initialization_options: Option<Value> => Json;
        /// The server's configuration.
        settings: Value => Json;
        /// `false` lets the server start in an untrusted project, unless its program is inside it.
        runs_project_code: Option<bool> => Flag;
        /// Time to start, and to answer one request.
        timeout_s: f64 = 30.0 => Between(0.001, 240.0);
        /// How long an edit waits for new errors. 0 turns that check off.
        edit_wait_s: f64 = 5.0 => Between(0.0, 60.0);
        /// `false` turns the server off.
        enabled: bool = true => Flag, merge: Switch, untrusted: Off;
    }
}

table! {
    /// A `[tools.NAME]` table.
    pub(crate) struct ToolTable {
        /// A program and its arguments, or a line for `/bin/sh`. It reads the call's arguments as
        /// JSON from standard input. Required.
        command: Option<ToolCommand> => Command, merge: Redefine;
        /// What the model is told about the tool. Required.
        description: Option<String> => Text;
        /// A JSON Schema for the arguments.
        parameters: Option<Value> => Json;
        /// The tool changes nothing, so read-only agents may call it.
        read_only: bool = false => Flag;
        /// How long it may run.
        timeout_s: f64 = 120.0 => TIMEOUT;
        /// `false` turns the tool off.
        enabled: bool = true => Flag, merge: Switch;
    }
}

/// A custom tool's `command`.
#[derive(Debug, Clone, Deserialize)]
#[serde(untagged)]
pub(crate) enum ToolCommand {
    /// A line for the shell.
    Shell(String),
    /// A program and its arguments.
    Words(Vec<String>),
}

table! {
    /// A `[[hooks]]` table.
    pub(crate) struct HookTable {
        /// When the hook runs. Required.
        on: Option<HookPoint> => OneOf(variants::<HookPoint>);
        /// The tools that it runs for, with `*` as a wildcard. Default: all.
        tools: Vec<String> => List(&Text);
        /// A shell command. Required.
        command: String => Text;
        /// How long it may run.
        timeout_s: f64 = 60.0 => TIMEOUT;
    }
}

table! {
    /// A `[machines.NAME]` table.
    pub(crate) struct MachineTable {
        /// What starts a workspace there. Required.
        kind: Option<MachineKind> => OneOf(variants::<MachineKind>), merge: Redefine;
        /// The workspaces that one session has there at once. The rest wait in a queue.
        slots: usize = 16 => COUNT;
        /// Its container is the sandbox, so commands run there without another. Default: `true` for
        /// `kubernetes`.
        isolated: Option<bool> => Flag;
        /// For `command`: a program and its arguments, to which `musher workspace --stdio` is added.
        command: Vec<String> => List(&Text);
        /// For `ssh`: the destination. For `slurm`: the login node, unless `srun` is on this machine.
        host: Option<String> => Text;
        /// Options for `ssh`.
        ssh_args: Vec<String> => List(&Text);
        /// Options for `srun`, such as `"--cpus-per-task=4"`.
        srun_args: Vec<String> => List(&Text);
        /// For `kubernetes`: the container's image.
        image: Option<String> => Text;
        /// The context in your kubeconfig. Default: the current one.
        context: Option<String> => Text;
        /// The namespace. Default: the context's.
        namespace: Option<String> => Text;
        /// Each pod's requests and limits, such as `{ cpu = 4, memory = "8Gi" }`.
        resources: BTreeMap<String, Value> => Named(&Word);
        /// More fields of each pod's `spec`, such as `nodeSelector`.
        pod: Option<Value> => Json;
        /// The path here of a Musher binary to copy there and run, whatever is installed there.
        binary: Option<String> => Text;
        /// The directory there in which workspaces are made. Default: its temporary directory.
        directory: Option<String> => Text;
        /// Ignored or secret paths to send there, such as `".env"`.
        copy: Vec<PathBuf> => List(&PathInRepository);
        /// Environment variables to send there, for commands.
        pass_env: Vec<String> => List(&VariableName);
        /// How long a workspace waits in the engine's queue.
        queue_timeout_s: f64 = 14_400.0 => Between(0.001, MAX_QUEUE_S);
        /// The silence after which a connection counts as lost.
        lost_after_s: f64 = 60.0 => Between(1.0, 300.0);
    }
}

/// A machine's `kind`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum MachineKind {
    Command,
    Kubernetes,
    Slurm,
    Ssh,
}
