//! Other programs' names for Musher's tools.

use musher_protocol::{BuiltinTool, MCP_PREFIX, mcp_server_name, mcp_tool_name};

use crate::{Format, names::is_misspelling};

/// Copilot's groups, whose members are written `GROUP/TOOL`.
const COPILOT_GROUPS: [&str; 9] =
    ["read", "edit", "search", "execute", "web", "agent", "vscode", "runcommands", "runtasks"];

/// Musher's tools for a name in lower case. Empty if the name is not known.
pub(crate) fn builtin(tools: &[BuiltinTool], name: &str, format: Format) -> Vec<&'static str> {
    let name = name
        .split_once('/')
        .filter(|(group, _)| COPILOT_GROUPS.contains(group))
        .map_or(name, |(group, member)| if member == "*" { group } else { member });
    let includes_write = name == "edit" && matches!(format, Format::Copilot | Format::Opencode);
    let name = if includes_write { "editfiles" } else { name };
    tools.iter().filter(|tool| tool.is_called(name)).map(|tool| tool.name).collect()
}

/// The known name of which `name`, itself unknown, is a misspelling.
pub(crate) fn misspelt(tools: &[BuiltinTool], name: &str) -> Option<&'static str> {
    /// The aliases that are common enough for a near miss to mean them.
    const OTHERS: [&str; 9] = [
        "webfetch",
        "multiedit",
        "task",
        "agent",
        "shell",
        "read_file",
        "write_file",
        "editfiles",
        "run_shell_command",
    ];
    let mut known = tools.iter().map(|tool| tool.name).chain(OTHERS);
    known.find(|known| {
        builtin(tools, name, Format::Musher).is_empty() && is_misspelling(name, known)
    })
}

/// The pattern for a name in lower case that can only mean an MCP server's tools.
pub(crate) fn mcp(name: &str) -> Option<String> {
    let (server, tool) = match name.strip_prefix(MCP_PREFIX) {
        Some(rest) => rest.split_once("__").unwrap_or((rest, "*")),
        None => name.rsplit_once('/').filter(|(group, _)| !COPILOT_GROUPS.contains(group))?,
    };
    let server = if server.contains('*') { server.into() } else { mcp_server_name(server) };
    Some(mcp_tool_name(&server, tool))
}

/// The MCP tools that a name in lower case means in `format` if it is no custom tool's.
pub(crate) fn possible_mcp(name: &str, format: Format) -> Option<String> {
    let (server, tool) = match format {
        Format::Opencode => name.split_once('_')?,
        Format::Gemini => match name.strip_prefix("mcp_") {
            Some(rest) => rest.split_once('_').unwrap_or((rest, "*")),
            None => name.split_once("__")?,
        },
        Format::Copilot if !name.contains('/') => (name, "*"),
        _ => return None,
    };
    mcp(&mcp_tool_name(server, tool))
}
