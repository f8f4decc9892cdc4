//! What a platform or a gateway changes in the body of a wire format's request.

use musher_protocol::{Api, Endpoint, Platform};
use serde_json::{Map, Value, json};

/// Searches that Claude may make for one query.
const MAX_USES: u32 = 3;
/// The fields that a ChatGPT plan refuses, of those that Musher may send.
const NOT_ON_A_PLAN: [&str; 5] =
    ["max_output_tokens", "temperature", "top_p", "prompt_cache_retention", "prompt_cache_options"];

pub(crate) fn adapt(endpoint: &Endpoint, mut body: Value) -> Value {
    let Value::Object(fields) = &mut body else { return body };
    match (endpoint.access.platform, endpoint.api) {
        (Some(Platform::Chatgpt), Api::OpenaiResponses) => fit_to_plan(fields),
        (Some(Platform::Vertex), Api::Anthropic) => {
            // The URL names the model.
            fields.shift_remove("model");
            fields.insert("anthropic_version".into(), "vertex-2023-10-16".into());
        }
        (Some(Platform::Vertex), Api::Gemini) => remove_call_ids(fields),
        _ => {}
    }
    merge(fields, &endpoint.access.extra_body);
    if endpoint.access.searches {
        add_search_tool(endpoint.api, fields);
    }
    body
}

fn fit_to_plan(body: &mut Map<String, Value>) {
    body.retain(|name, _| !NOT_ON_A_PLAN.contains(&name.as_str()));
    // A plan takes no plain list of functions.
    if let Some(tools) = body.shift_remove("tools")
        && let Some(Value::Array(input)) = body.get_mut("input")
    {
        input.insert(0, json!({"type": "additional_tools", "role": "developer", "tools": tools}));
    }
}

/// Vertex AI refuses them, and pairs calls with results by their order.
fn remove_call_ids(body: &mut Map<String, Value>) {
    let turns = body.get_mut("contents").and_then(Value::as_array_mut).into_iter().flatten();
    for part in turns.filter_map(|turn| turn.get_mut("parts")?.as_array_mut()).flatten() {
        for kind in ["functionCall", "functionResponse"] {
            part.get_mut(kind).and_then(Value::as_object_mut).map(|it| it.shift_remove("id"));
        }
    }
}

/// Objects merge, `null` removes a field, and anything else replaces it.
fn merge(fields: &mut Map<String, Value>, patch: &Map<String, Value>) {
    for (name, value) in patch {
        match (fields.get_mut(name), value) {
            (Some(Value::Object(inner)), Value::Object(patch)) => merge(inner, patch),
            (_, Value::Null) => drop(fields.shift_remove(name)),
            _ => drop(fields.insert(name.clone(), value.clone())),
        }
    }
}

/// Adds the vendor's search tool to a request's body.
fn add_search_tool(api: Api, body: &mut Map<String, Value>) {
    let tool = match api {
        Api::Anthropic => {
            json!({"type": "web_search_20250305", "name": "web_search", "max_uses": MAX_USES})
        }
        Api::OpenaiResponses => {
            body.insert("include".into(), json!(["web_search_call.action.sources"]));
            // With live access the model would open any URL in the query, and so carry data out.
            json!({"type": "web_search", "external_web_access": false})
        }
        Api::Gemini => json!({"googleSearch": {}}),
        Api::OpenaiChat | Api::Ollama => return,
    };
    body.insert("tools".into(), json!([tool]));
}
