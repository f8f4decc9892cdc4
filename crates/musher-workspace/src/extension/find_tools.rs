//! `find_tools`: searches the agent's MCP tools as they are now.

use futures_util::future::join_all;
use musher_policy::Verdict;
use musher_protocol::{
    BuiltinTool, CALL_TOOL, FIND_TOOLS, ToolKind, ToolOutput, ToolSpec, search::ranked,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::tool::{CUT_OFF, Call, Tool, ToolResult};

/// Tools that are shown whole, and the bytes after which no further one is.
const MAX_SHOWN: usize = 5;
const MAX_SHOWN_BYTES: usize = 16 << 10;
/// Further matches that are named.
const MAX_NAMED: usize = 40;

/// Search the MCP tools that are not in this list, by keywords or full names. Shows their
/// arguments, for call_tool.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct FindTools {
    query: String,
}

impl Tool for FindTools {
    const DECLARATION: BuiltinTool =
        BuiltinTool::new::<Self>(FIND_TOOLS, ToolKind::Other).subject("query");

    async fn run(self, call: Call) -> ToolResult {
        let (scope, servers) = (&call.rights.mcp, &call.shared.mcp_servers);
        let offers = join_all(scope.servers.keys().map(|server| servers.offer(server)));
        let offers = call.signals.cancel.run_until_cancelled(offers).await.ok_or(CUT_OFF)?;
        let tools = offers.iter().flatten().flat_map(|offer| &offer.tools);
        let verdict =
            |it: &ToolSpec| call.shared.policy.mcp_tool(&it.name, it.changes, &call.rights);
        let tools =
            tools.filter(|it| scope.allows(&it.name) && !matches!(verdict(it), Verdict::Deny(_)));

        let words = || self.query.split(|c: char| !c.is_alphanumeric() && !"_-".contains(c));
        let mut found =
            Vec::from_iter(tools.clone().filter(|it| words().any(|word| word == it.name)));
        if found.is_empty() {
            found = ranked(&self.query, tools, |tool| (&tool.name, &tool.description));
        }
        let problems = offers.iter().filter_map(|offer| offer.as_ref().err());
        Ok(ToolOutput::text(problems.fold(listing(&found), |text, it| format!("{text}\n{it}"))))
    }
}

fn listing(found: &[&ToolSpec]) -> String {
    if found.is_empty() {
        return "No tool matches. Try other words; an empty query matches all.".into();
    }
    let (mut text, mut rest) = (format!("Call these with {CALL_TOOL}:"), found.iter());
    for ToolSpec { name, description, parameters, .. } in rest.by_ref().take(MAX_SHOWN) {
        text += &format!(
            "\n{}",
            json!({"name": name, "description": description, "parameters": parameters})
        );
        if text.len() > MAX_SHOWN_BYTES {
            break;
        }
    }
    if let count @ 1.. = rest.len() {
        let names = Vec::from_iter(rest.take(MAX_NAMED).map(|tool| tool.name.as_str()));
        text += &format!("\n{count} more match, starting with: {}", names.join(", "));
    }
    text
}
