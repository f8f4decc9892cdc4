//! The list of the built-in tools that act on files, processes and the network.

use futures_util::future::BoxFuture;
use musher_protocol::{Action, BuiltinTool, MCP_PREFIX, ToolSpec, parse_arguments, text};

use crate::{
    Workspace, commands,
    extension::{custom, find_tools, mcp, skill},
    fetch, files, lsp, memory, search,
    shared::Shared,
    tool::{Call, Tool, ToolResult},
    web_search,
};

/// In the order that the model sees.
static TOOLS: &[Entry] = &[
    entry::<files::read::ReadFile>(),
    entry::<files::write::WriteFile>(),
    entry::<files::edit::EditFile>(),
    entry::<files::patch::ApplyPatch>(),
    entry::<search::glob::Glob>(),
    entry::<search::grep::Grep>(),
    entry::<commands::bash::Bash>(),
    entry::<commands::job_output::JobOutput>(),
    entry::<commands::job_input::JobInput>(),
    entry::<commands::job_kill::JobKill>(),
    entry::<fetch::Fetch>(),
    entry::<web_search::WebSearch>(),
    entry::<lsp::tool::Lsp>(),
    entry::<skill::LoadSkill>(),
    entry::<memory::Remember>(),
    entry::<find_tools::FindTools>(),
];

struct Entry {
    tool: BuiltinTool,
    is_offered: fn(&Shared) -> bool,
    run: fn(Call, String) -> BoxFuture<'static, ToolResult>,
}

const fn entry<T: Tool>() -> Entry {
    Entry {
        tool: T::DECLARATION,
        is_offered: T::is_offered,
        run: |call, arguments| {
            Box::pin(async move { parse_arguments::<T>(&arguments)?.run(call).await })
        },
    }
}

/// The tools that the workspace runs. Permission rules can name them.
pub fn builtin_tools() -> impl Iterator<Item = BuiltinTool> {
    TOOLS.iter().map(|entry| entry.tool)
}

impl Workspace {
    /// The built-in tools that are on offer in this session.
    pub fn specs(&self) -> Vec<ToolSpec> {
        offered(&self.shared).map(BuiltinTool::spec).collect()
    }
}

/// The built-in tool that `action` uses. A task's `verify` command counts as a call of `bash`.
pub(crate) fn declaration(shared: &Shared, action: &Action) -> Option<BuiltinTool> {
    match action {
        Action::Call { name, .. } if shared.settings.is_custom(name) => None,
        Action::Call { name, .. } => builtin_tools().find(|tool| tool.name == name),
        Action::Verify(_) | Action::Shell(_) => Some(commands::bash::Bash::DECLARATION),
        Action::Merge(..) => None,
    }
}

fn offered(shared: &Shared) -> impl Iterator<Item = &'static BuiltinTool> {
    TOOLS.iter().filter(|entry| (entry.is_offered)(shared)).map(|entry| &entry.tool)
}

/// Runs a built-in, MCP or custom tool.
pub(crate) async fn call(call: Call, name: &str, arguments: String) -> ToolResult {
    let Some(entry) =
        TOOLS.iter().find(|entry| entry.tool.name == name && !call.shared.settings.is_custom(name))
    else {
        if name.starts_with(MCP_PREFIX) {
            return Box::pin(mcp::run(&call, name, arguments)).await;
        }
        let custom_tools = &call.shared.settings.extensions.tools;
        if let Some(tool) = custom_tools.iter().find(|tool| tool.name == name) {
            return Box::pin(custom::run(&call, tool, arguments)).await;
        }
        let custom_names = custom_tools.iter().map(|tool| tool.name.as_str());
        let names: Vec<_> =
            offered(&call.shared).map(|tool| tool.name).chain(custom_names).collect();
        let hint = text::suggest(name, &names);
        return Err(format!("There is no tool `{}`. {hint}", text::headline(name, 100)).into());
    };
    let verdict = call.shared.policy.tool(name, &call.rights);
    call.enforce(verdict, name, || arguments.clone())?;
    (entry.run)(call, arguments).await
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::Project;

    /// Those that every session has.
    fn specs() -> Vec<ToolSpec> {
        let usual = builtin_tools().filter(|tool| {
            !matches!(tool.name, "lsp" | "skill" | "remember" | "find_tools" | "web_search")
        });
        usual.map(|tool| tool.spec()).collect()
    }

    #[test]
    fn the_specs_stay_small_because_every_request_carries_them() {
        let size = |spec: &ToolSpec| {
            let ToolSpec { name, description, parameters, .. } = spec;
            json!({"name": name, "description": description, "parameters": parameters})
                .to_string()
                .len()
        };
        let is_shell = |spec: &&ToolSpec| spec.name == "bash" || spec.name.starts_with("job_");
        assert!(specs().iter().filter(|spec| !is_shell(spec)).map(size).sum::<usize>() <= 3650);
        assert!(specs().iter().map(size).sum::<usize>() < 5500);
    }

    #[tokio::test]
    async fn a_wrong_tool_or_argument_is_named() {
        let project = Project::new();
        let agent = project.agent();
        assert!(agent.error("raed", json!({})).await.contains("Did you mean `read`?"));
        for spec in specs() {
            let error = agent.error(&spec.name, json!({"filename": "a"})).await;
            assert!(error.starts_with("Invalid arguments"), "{error}");
        }
        let error = agent.error("read", json!({"filename": "a"})).await;
        assert!(error.contains("`filename`") && error.contains("`path`"), "{error}");
        let error = agent.error("read", json!({"path": "a", "limit": "ten"})).await;
        assert!(error.contains("at `limit`"), "{error}");
    }

    #[tokio::test]
    async fn a_rule_with_a_bare_name_turns_a_tool_off() {
        let project = Project::with_rules(&[], &["grep"]);
        project.put("a", "text");
        assert!(project.agent().error("grep", json!({"pattern": "t"})).await.contains("grep"));
    }
}
