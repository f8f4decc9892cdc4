//! The JSON Schema of the protocol, made from the types that the gateway reads and writes.

use musher_protocol::{
    Event,
    api::{Access, Failure, METHODS, Method, Notice},
};
use schemars::SchemaGenerator;
use serde_json::{Map, Value, json};

/// A schema for any frame. `$defs` has `METHOD.params` and `METHOD.result` for each method.
pub fn schema() -> Value {
    let mut generator = SchemaGenerator::default();
    let mut definitions = Map::new();
    let (mut calls, mut results) = (Vec::new(), Vec::new());
    for method in METHODS {
        let params = params_schema(method, &mut generator);
        let result = (method.result_schema)(&mut generator);
        let mut define = |part: &str, schema| {
            definitions.insert(format!("{}.{part}", method.name), schema);
            json!({ "$ref": format!("#/$defs/{}.{part}", method.name) })
        };
        let params = define("params", params);
        results.push(define("result", result.to_value()));
        calls.push(
            json!({ "properties": { "method": { "const": method.name }, "params": params } }),
        );
    }
    let id = json!({ "type": ["string", "number"] });
    let mut request = frame("Request", json!({ "id": id, "method": { "type": "string" } }));
    request["oneOf"] = calls.into();
    let events = [generator.subschema_for::<Event>(), generator.subschema_for::<Notice>()];
    let error = generator.subschema_for::<Failure>();
    let frames = [
        request,
        frame("Reply", json!({ "id": id, "result": { "anyOf": results } })),
        frame("Error", json!({ "id": { "type": ["string", "number", "null"] }, "error": error })),
        frame("Event", json!({ "method": { "const": "event" }, "params": { "oneOf": events } })),
    ];
    definitions.extend(generator.take_definitions(true));
    json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Musher gateway frame",
        "oneOf": frames,
        "$defs": definitions,
    })
}

fn frame(title: &str, mut properties: Value) -> Value {
    properties["jsonrpc"] = json!({ "const": "2.0" });
    let required: Vec<_> = properties.as_object().into_iter().flat_map(Map::keys).collect();
    json!({ "title": title, "type": "object", "required": required, "properties": properties })
}

/// The schema of a method's params, with `session_id` if it takes one.
pub(super) fn params_schema(method: &Method, generator: &mut SchemaGenerator) -> Value {
    let mut params = (method.params_schema)(generator).to_value();
    if method.access != Access::Global {
        params["properties"]["session_id"] = json!({ "type": "string" });
        match params["required"].as_array_mut() {
            Some(required) => required.push("session_id".into()),
            None => params["required"] = json!(["session_id"]),
        }
    }
    params
}
