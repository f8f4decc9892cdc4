//! The command line as it was typed. Each command's own arguments stand beside its code.

use std::{
    convert::Infallible,
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStrExt,
    path::PathBuf,
};

use clap::{
    Args, Parser, Subcommand, ValueHint,
    builder::{PathBufValueParser, PossibleValuesParser, TypedValueParser},
};
use musher_protocol::Mode;

use crate::commands;

const EXAMPLES: &str = "\
Start here:
  musher                              Open the terminal interface here
  musher demo                         Watch a demo; needs no API key or network
  musher run \"fix the failing test\"   Run one task in this directory
  git diff | musher run \"review this\"";

/// A coding agent and sub-agent runtime.
#[derive(Debug, Parser)]
#[command(name = "musher", version, after_help = EXAMPLES)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Option<Command>,
    #[command(flatten)]
    pub(crate) interface: commands::interface::Arguments,
    #[command(flatten)]
    pub(crate) global: Global,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Run one task; print the answer on standard output and progress on standard error
    Run(commands::run::Arguments),
    /// Watch sub-agents fix a scratch project, with a scripted model
    Demo(commands::demo::Arguments),
    /// Show the running sessions, and what each agent is waiting for
    Ps(commands::control::PsArguments),
    /// Open the terminal interface on a session that is running in another process
    Attach(commands::interface::AttachArguments),
    /// Send a message to a running agent
    Steer(commands::control::SteerArguments),
    /// Stop an agent and its sub-agents
    Stop(commands::control::StopArguments),
    /// Serve sessions to other programs over JSON-RPC
    Gateway(commands::gateway::Arguments),
    /// Serve the agents to MCP clients
    Mcp(commands::mcp::Arguments),
    /// Serve an editor over the Agent Client Protocol
    Acp,
    /// List, show, check or create agent definitions
    Agents(commands::agents::Arguments),
    /// List the tools that an agent can use
    Tools(commands::tools::Arguments),
    /// List models with their context windows and prices
    Models(commands::models::Arguments),
    /// Store an API key, or sign in with OAuth
    Login(commands::login::Arguments),
    /// Remove a stored API key or sign-in
    Logout(commands::login::Arguments),
    /// Check the configuration, the model's server and the sandbox
    Doctor(commands::doctor::Arguments),
    /// List, show, export or delete stored sessions
    Sessions(commands::sessions::Arguments),
    /// Allow this project's settings and agent files to run commands and add permissions
    Trust(commands::trust::Arguments),
    /// Print a shell completion script
    Completions(commands::reference::CompletionsArguments),
    /// Print the man page
    Man(commands::reference::ManArguments),
    /// Print the JSON Schema of config.toml
    Schema,
    /// Write the generated pages of the manual
    #[command(hide = true)]
    Reference(commands::reference::ReferenceArguments),
}

/// No real argument can start with this.
const TEXT_MARK: &str = "\0";

/// The process's arguments, with those that start like a Markdown list marked as text, not flags.
pub(crate) fn words() -> impl Iterator<Item = OsString> {
    std::env::args_os().map(|word| match word.as_encoded_bytes().starts_with(b"- ") {
        true => OsString::from_iter([TEXT_MARK.as_ref(), word.as_os_str()]),
        false => word,
    })
}

/// Parses an argument that is free text.
pub(crate) fn text(word: &str) -> Result<String, Infallible> {
    Ok(word.strip_prefix(TEXT_MARK).unwrap_or(word).to_owned())
}

/// Parses an argument that is a path, which may start like a Markdown list too.
pub(crate) fn path() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().map(|path| {
        let bytes = path.as_os_str().as_bytes();
        PathBuf::from(OsStr::from_bytes(bytes.strip_prefix(TEXT_MARK.as_bytes()).unwrap_or(bytes)))
    })
}

fn mode() -> impl TypedValueParser<Value = Mode> {
    PossibleValuesParser::new(Mode::ALL.map(Mode::name))
        .try_map(|name| name.to_lowercase().parse::<Mode>())
}

/// The flags that every command takes.
#[derive(Debug, Args)]
#[command(next_help_heading = "Global options")]
pub(crate) struct Global {
    /// Work in this directory
    #[arg(short = 'C', global = true, value_name = "DIR", value_parser = path())]
    #[arg(value_hint = ValueHint::DirPath)]
    pub(crate) directory: Option<PathBuf>,
    /// The model, or its alias
    #[arg(short, long, global = true, value_name = "PROVIDER/MODEL")]
    pub(crate) model: Option<String>,
    /// How much agents may do without approval
    #[arg(long, global = true, ignore_case = true, value_parser = mode())]
    pub(crate) mode: Option<Mode>,
    /// Override a config key, such as limits.max_depth=1; repeatable
    #[arg(long, global = true, value_name = "KEY=VALUE")]
    pub(crate) set: Vec<String>,
    /// Log every stored event on standard error
    #[arg(long, global = true)]
    pub(crate) debug: bool,
}
