//! The declarations of all built-in tools, from the crates that run them.

use std::sync::LazyLock;

use musher_protocol::BuiltinTool;

use crate::search_agents;

/// Every built-in tool, in the order that the model sees.
pub fn builtin_tools() -> &'static [BuiltinTool] {
    static TOOLS: LazyLock<Vec<BuiltinTool>> = LazyLock::new(|| {
        let tools = musher_workspace::builtin_tools().chain(musher_kernel::builtin_tools());
        tools.chain([search_agents::TOOL]).collect()
    });
    &TOOLS
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    /// Whether every value has one plain type, which all providers accept.
    fn is_typed(schema: &Value) -> bool {
        let properties = schema["properties"].as_object().into_iter().flat_map(|all| all.values());
        schema["type"].is_string() && properties.chain(schema.get("items")).all(is_typed)
    }

    #[test]
    fn every_declaration_is_complete_and_names_only_what_exists() {
        let named = |name| builtin_tools().iter().filter(|tool| tool.name == name).count();
        for tool in builtin_tools() {
            let (name, spec) = (tool.name, tool.spec());
            assert!(named(name) == 1 && !spec.description.is_empty(), "{name}");
            assert!(is_typed(&spec.parameters), "{name}: {}", spec.parameters);
            let is_text = |argument| spec.parameters["properties"][argument]["type"] == "string";
            assert!(tool.subject.is_none_or(is_text), "{name}");
            assert!(tool.companion_of.is_none_or(|other| named(other) == 1), "{name}");
            assert!(tool.aliases.iter().all(|it| named(it) == 0 && *it == it.to_lowercase()));
        }
    }
}
