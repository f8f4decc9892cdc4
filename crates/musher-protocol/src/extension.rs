//! What users add to Musher: MCP servers, custom tools, hooks and skills.
//!
//! Whatever is here came from the user's own files or from a project that they trust.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{ClaudeHook, Machine, Media, OAuthSettings, Secret};

/// An MCP server whose tools agents can call as `mcp__NAME__TOOL`.
#[derive(Debug, Clone, PartialEq)]
pub struct McpServer {
    /// Letters, digits, `-` and single `_`.
    pub name: String,
    /// How to reach it.
    pub transport: McpTransport,
    /// How long it has to start, and to answer one call.
    pub timeout_s: f64,
}

impl McpServer {
    /// Its `timeout_s` if none is set.
    pub const DEFAULT_TIMEOUT_S: f64 = 120.0;
}

/// How an [`McpServer`] is reached.
#[derive(Debug, Clone, PartialEq)]
#[expect(missing_docs, reason = "each variant's comment covers its fields")]
pub enum McpTransport {
    /// A program that speaks on its standard input and output, with further variables.
    Stdio { command: String, args: Vec<String>, env: Vec<(String, Secret)> },
    /// Streamable HTTP, with further headers and perhaps a sign-in.
    Http { url: String, headers: Vec<(String, Secret)>, oauth: Option<McpOAuth> },
}

/// An MCP server's `oauth` table. What it leaves open is discovered.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct McpOAuth {
    /// The id under which the user registered Musher.
    pub client_id: Option<String>,
    /// The secret that came with it.
    pub client_secret: Option<Secret>,
    /// The loopback URL that was registered with it.
    pub redirect_uri: Option<String>,
    /// The scopes to ask for, in place of those that the server names.
    pub scopes: Vec<String>,
    /// The endpoints, if the table names them. Nothing is discovered then.
    pub endpoints: Option<Box<OAuthSettings>>,
}

/// A program that agents can call as a tool, with the arguments as JSON on its standard input.
#[derive(Debug, Clone, PartialEq)]
pub struct CustomTool {
    /// The name that the model calls. It is no built-in tool's.
    pub name: String,
    /// What it does and when to use it.
    pub description: String,
    /// The program and its arguments. Never empty.
    pub command: Vec<String>,
    /// A JSON Schema for the arguments.
    pub parameters: Value,
    /// Whether the user says that it changes nothing.
    pub is_read_only: bool,
    /// How long it may run.
    pub timeout_s: f64,
}

/// A shell command that runs at a point in every agent's work.
#[derive(Debug, Clone, PartialEq)]
pub struct Hook {
    /// When it runs.
    pub point: HookPoint,
    /// The tools that it is for, with `*` as a wildcard; all if empty.
    pub tools: Vec<String>,
    /// The command.
    pub command: String,
    /// How long it may run.
    pub timeout_s: f64,
}

/// When a [`Hook`] runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HookPoint {
    /// Before a tool call, which it can refuse.
    BeforeTool,
    /// After one, to whose result it can add.
    AfterTool,
    /// When an agent's task ends.
    AgentEnd,
    /// When a session in the background needs the person, or its work has ended.
    Attention,
}

/// A folder of instructions that an agent loads when it needs them.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Skill {
    /// What the `skill` tool takes.
    pub name: String,
    /// When to use it.
    pub description: String,
    /// The folder that holds `SKILL.md` and the files that it refers to.
    pub folder: PathBuf,
    /// `SKILL.md` without its frontmatter.
    pub instructions: String,
}

/// A language server that is installed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LanguageServer {
    /// Its preset's name, or its key under `[lsp_servers]`.
    pub name: String,
    /// The program's absolute path, and its arguments.
    pub command: Vec<String>,
    /// Added to its environment.
    #[serde(skip)]
    pub env: Vec<(String, Secret)>,
    /// The endings of the files that it serves, without the dot.
    pub extensions: Vec<String>,
    /// Its `initializationOptions`, or null.
    pub options: Value,
    /// What it gets when it asks for its configuration, or null.
    pub settings: Value,
    /// Whether a project's files can make it run code, as build scripts and plugins do.
    pub runs_project_code: bool,
    /// Whether it must not start before `musher trust`.
    pub needs_trust: bool,
    /// Time to start, and to answer one request.
    pub timeout_s: f64,
    /// The longest that an edit's result waits for its errors.
    pub edit_wait_s: f64,
}

impl LanguageServer {
    /// Whether it takes files with such a name.
    pub fn serves(&self, path: &Path) -> bool {
        path.extension().is_some_and(|ending| self.extensions.iter().any(|it| ending == &**it))
    }
}

/// A Claude Code plugin that is installed and enabled, by the user or by a project that they trust.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Plugin {
    /// What the names of its commands, skills and agents start with.
    pub name: String,
    /// Its folder, which `${CLAUDE_PLUGIN_ROOT}` stands for.
    pub root: PathBuf,
}

/// Everything of the kind that one session has.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Extensions {
    /// In order of name.
    pub mcp_servers: Vec<McpServer>,
    /// In order of name.
    pub tools: Vec<CustomTool>,
    /// In the order in which they run.
    pub hooks: Vec<Hook>,
    /// The hooks of Claude Code's settings and plugins.
    pub claude_hooks: Vec<ClaudeHook>,
    /// In order of name.
    pub plugins: Vec<Plugin>,
    /// In order of preference.
    pub language_servers: Vec<LanguageServer>,
    /// In order of name.
    pub machines: Vec<Machine>,
}

/// A file or page that was given as context for a task.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Attachment {
    /// Text.
    Text {
        /// The path or URL, as it was given.
        name: String,
        /// Its content.
        text: String,
    },
    /// Anything else that a model can take.
    Media(Media),
}
