//! MCP servers, language servers, custom tools, hooks and machines, from their tables.

mod hooks;
pub(crate) mod language_servers;
mod machines;
mod servers;
mod sources;
mod tools;
mod variables;

use musher_protocol::Extensions;
pub use servers::ServerEntry;
pub(crate) use servers::{
    build as build_server, check_header, disguised_secrets, entries as server_entries,
};
pub(crate) use sources::Sources;
pub(crate) use variables::Scope;

use crate::{ConfigError, keys::Config, layer::Setting};

/// A server or tool that cannot be used is left out, with a warning. A hook is an error.
pub(crate) fn build(
    config: &Config,
    settings: &[&Setting],
    sources: &Sources,
    warnings: &mut Vec<String>,
) -> Result<Extensions, ConfigError> {
    let mcp_servers = config.mcp_servers.iter().filter(|(_, table)| table.enabled);
    let tools = config.tools.iter().filter(|(_, table)| table.enabled);
    let builtin: Vec<_> = sources.builtin_tools.iter().map(|tool| tool.name).collect();
    let tool = |name: &str, table: &_, scope: &Scope| tools::build(name, table, scope, &builtin);
    Ok(Extensions {
        mcp_servers: sources.entries("mcp_servers", mcp_servers, servers::build, warnings),
        tools: sources.entries("tools", tools, tool, warnings),
        hooks: hooks::build(config, settings, &builtin)?,
        claude_hooks: sources.imported.hooks.clone(),
        plugins: sources.imported.plugins.clone(),
        language_servers: language_servers::build(config, sources, warnings),
        machines: sources.entries("machines", config.machines.iter(), machines::build, warnings),
    })
}
