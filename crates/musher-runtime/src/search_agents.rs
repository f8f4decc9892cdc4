//! `search_agents`: finds the definitions that the system prompt had no room to list.

use musher_agents::Agents;
use musher_protocol::{
    BuiltinTool, DELEGATE_TASK, ToolKind, ToolOutput, parse_arguments, text::headline,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

const MAX_FOUND: usize = 15;
const MAX_DESCRIPTION_CHARS: usize = 400;

/// Find specialist agents for delegate_task by keywords.
#[derive(Deserialize, JsonSchema)]
struct Arguments {
    query: String,
}

pub(crate) const TOOL: BuiltinTool =
    BuiltinTool::new::<Arguments>("search_agents", ToolKind::Other)
        .subject("query")
        .companion_of(DELEGATE_TASK);

pub(crate) fn run(agents: &Agents, arguments: &str) -> ToolOutput {
    parse_arguments(arguments).map_or_else(ToolOutput::error, |Arguments { query }| {
        let found = agents.search(&query, MAX_FOUND).into_iter().map(|agent| {
            let description = headline(&agent.description, MAX_DESCRIPTION_CHARS);
            json!({ "name": agent.name, "description": description })
        });
        ToolOutput::text(json!({ "agents": found.collect::<Vec<_>>() }).to_string())
    })
}
