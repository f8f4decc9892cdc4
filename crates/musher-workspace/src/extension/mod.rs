//! What users add: MCP servers, custom tools, hooks and skills.

mod attention;
pub(crate) mod claude;
pub(crate) mod custom;
pub(crate) mod find_tools;
pub(crate) mod hooks;
pub(crate) mod mcp;
pub(crate) mod skill;
#[cfg(test)]
mod tests;

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use futures_util::future::join_all;
use musher_host::Output;
use musher_peers::mcp::Servers;
use musher_protocol::{McpOffers, McpServer, Rights, ToolSpec, bytes::output_text, path, text};
use serde_json::Value;

use crate::{Workspace, shared::Shared};

/// Bytes that are kept of each output stream of a custom tool or a hook.
const MAX_KEPT_BYTES: usize = 1 << 20;

impl Workspace {
    /// The custom tools; what the configured servers that `uses_server` picks and the `inline` ones
    /// offer, once they have started; and a warning for each that is left out.
    pub async fn extension_specs(
        &self,
        uses_server: impl Fn(&str) -> bool,
        inline: &[McpServer],
    ) -> (Vec<ToolSpec>, McpOffers, Vec<String>) {
        let Shared { settings, mcp_servers, .. } = &*self.shared;
        let configured = settings.extensions.mcp_servers.iter().map(|server| server.name.as_str());
        let mut chosen: BTreeSet<_> = configured.filter(|name| uses_server(name)).collect();
        let mut warnings = Vec::new();
        for server in inline {
            match self.add_mcp_server(server) {
                Ok(()) => _ = chosen.insert(&server.name),
                Err(warning) => warnings.push(warning),
            }
        }
        let started = join_all(chosen.iter().map(|server| mcp_servers.offer(server))).await;
        let specs = settings.extensions.tools.iter().map(custom::spec);
        let specs =
            specs.filter_map(|it| it.map_err(|warning| warnings.push(warning)).ok()).collect();
        let offers =
            started.into_iter().map(|it| it.map_err(|warning| warnings.push(warning)).ok());
        (specs, chosen.into_iter().map(String::from).zip(offers).collect(), warnings)
    }

    /// The session's MCP servers, for their states and prompts.
    pub fn mcp_servers(&self) -> &Servers {
        &self.shared.mcp_servers
    }

    /// Keeps agents from changing the scripts of a server that an agent's definition holds.
    pub fn protect_mcp_server(&self, server: &McpServer) {
        self.shared.policy.protect(server);
    }

    /// Makes a server that an agent's definition holds callable without starting it, as a resumed
    /// agent needs. It fails if a different server has that name.
    pub fn add_mcp_server(&self, server: &McpServer) -> Result<(), String> {
        self.shared.mcp_servers.add(server.clone())
    }
}

/// A call as the person is asked about it.
fn question_subject(name: &str, arguments: &Value) -> String {
    format!("{name} {arguments:#}")
}

/// What a program printed, standard output first, in about `max_bytes`.
fn printed(output: &Output, max_bytes: usize) -> String {
    let streams = [&output.stdout, &output.stderr].map(|bytes| output_text(bytes));
    let parts: Vec<_> = streams.iter().map(|s| s.trim_end()).filter(|s| !s.is_empty()).collect();
    let mut text = text::shorten(&parts.join("\n"), max_bytes).into_owned();
    if output.is_truncated {
        text += &format!("\n[Only the first {} MiB of output was kept]", MAX_KEPT_BYTES >> 20);
    }
    text
}

/// Only the first word: the rest of a command may hold a secret, and this reaches the model.
fn label(command: &str) -> String {
    text::headline(
        command.split_whitespace().find(|word| !word.contains('=')).unwrap_or_default(),
        60,
    )
}

/// Where a command with these `arguments` starts, for an agent that works in `top`.
fn shell_directory(top: &Path, rights: &Rights, arguments: &Value) -> PathBuf {
    let workdir = arguments["workdir"].as_str().filter(|it| !it.is_empty());
    path::tidy(&top.join(workdir.map_or(&*rights.directory, Path::new)))
}
