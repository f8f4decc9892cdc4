//! The fields of a Chat Completions request that each server names in its own way.

use musher_protocol::{Dialect, Effort, Endpoint, Profile};
use serde_json::{Value, json};

use crate::{
    cache,
    format::Format,
    formats::json::{CacheControl, fields},
    tuning,
};

pub(super) fn of(format: &dyn Format, endpoint: &Endpoint, profile: &Profile) -> Value {
    let (dialect, sampling) = (endpoint.dialect, tuning::settle(format, endpoint, profile));
    let cap_name = match dialect {
        Dialect::Openai | Dialect::Azure | Dialect::Groq => "max_completion_tokens",
        _ => "max_tokens",
    };
    let mut settings = json!({
        "model": endpoint.model,
        "stream": true,
        // Mistral refuses fields that it does not know, and counts tokens unasked.
        "stream_options": (dialect != Dialect::Mistral).then(|| json!({"include_usage": true})),
        cap_name: sampling.max_output_tokens,
        "temperature": sampling.temperature,
        "top_p": sampling.top_p,
        "top_k": sampling.top_k,
        "prompt_cache_key": cache::key(endpoint, profile),
        "cache_control": format.needs_breakpoints(endpoint).then_some(CacheControl::Ephemeral),
    });
    if let Some(effort) = sampling.reasoning_effort {
        add_effort(&mut settings, dialect, effort);
    }
    fields(settings)
}

fn add_effort(settings: &mut Value, dialect: Dialect, effort: Effort) {
    let thinks = effort != Effort::None;
    let switch = if thinks { "enabled" } else { "disabled" };
    match dialect {
        Dialect::Openrouter => settings["reasoning"] = json!({"effort": effort}),
        Dialect::Zai => settings["thinking"] = json!({"type": switch, "clear_thinking": false}),
        Dialect::Deepseek => {
            settings["thinking"] = json!({"type": switch});
            settings["reasoning_effort"] = json!(thinks.then_some(effort));
        }
        // A model's own template decides which of the two it heeds.
        Dialect::Llamacpp | Dialect::Vllm => {
            settings["chat_template_kwargs"] = json!({"enable_thinking": thinks});
            settings["reasoning_effort"] = json!(thinks.then_some(effort));
        }
        _ => settings["reasoning_effort"] = json!(effort),
    }
}
