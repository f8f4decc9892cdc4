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

/// Whether a `PROVIDER/MODEL` is one of OpenAI's, which are trained on `apply_patch`.
pub(crate) fn knows_patches(model: &str) -> bool {
    let name = model.rsplit('/').next().unwrap_or(model).to_ascii_lowercase();
    let is_o_series =
        matches!(name.as_bytes(), [b'o', b'1'..=b'9'] | [b'o', b'1'..=b'9', b'-', ..]);
    is_o_series || name.contains("gpt-") || name.contains("codex")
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
    fn patches_are_for_openais_models_whoever_serves_them() {
        for model in ["openai/gpt-5", "azure/o3", "openrouter/openai/o4-mini", "x/openai.gpt-oss"] {
            assert!(knows_patches(model), "{model}");
        }
        for model in ["anthropic/claude-opus-4-5", "gpt-proxy/qwen3", "ollama/olmo2", ""] {
            assert!(!knows_patches(model), "{model}");
        }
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
            // In an agent file, this one stands for the tools whose work it does.
            let is_free = |alias| named(alias) == 0 || alias == musher_protocol::APPLY_PATCH;
            assert!(tool.aliases.iter().all(|it| is_free(it) && *it == it.to_lowercase()));
        }
    }
}
