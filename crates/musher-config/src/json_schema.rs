//! The configuration's keys as a JSON Schema, for editors. Musher itself never reads it.

use musher_protocol::keys::{Key, Shape};
use serde_json::{Map, Value, json};

use crate::shape::{ROOT, keys_of};

/// The schema of `config.toml`. It admits a little more than Musher does, such as any rule's text.
pub fn json_schema() -> Value {
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Musher's config.toml",
        "type": "object",
        "additionalProperties": false,
        "properties": of(ROOT)["properties"],
    })
}

fn property(key: &Key) -> (String, Value) {
    let (mut schema, default) = (of(key.shape), (key.default)());
    schema["description"] = key.doc.into();
    if !default.is_null() {
        schema["default"] = default;
    }
    (key.name.into(), schema)
}

fn of(shape: Shape) -> Value {
    let text = |pattern: &str| json!({ "type": "string", "pattern": pattern });
    match shape {
        Shape::Table(_) => {
            let keys: Map<_, _> = keys_of(shape).into_iter().map(property).collect();
            json!({ "type": "object", "additionalProperties": false, "properties": keys })
        }
        Shape::Flattened(_) | Shape::Internal => false.into(),
        Shape::Entries(keys) => {
            json!({ "type": "object", "additionalProperties": of(Shape::Table(keys)) })
        }
        Shape::Named(&each) => json!({ "type": "object", "additionalProperties": of(each) }),
        Shape::Records(keys, required) => {
            let mut each = of(Shape::Table(keys));
            each["required"] = json!(required);
            json!({ "type": "array", "items": each })
        }
        Shape::List(&each) => json!({ "type": "array", "items": of(each) }),
        Shape::Flag => json!({ "type": "boolean" }),
        Shape::Whole(least, most) => {
            json!({ "type": "integer", "minimum": least, "maximum": most })
        }
        Shape::Between(least, most) => {
            json!({ "type": "number", "minimum": least, "maximum": most })
        }
        Shape::Positive => json!({ "type": "number", "exclusiveMinimum": 0 }),
        Shape::ZeroOrMore => json!({ "type": "number", "minimum": 0 }),
        Shape::Text => text(r"\S"),
        Shape::Word => json!({ "type": ["string", "integer", "boolean"] }),
        Shape::Command => {
            json!({ "type": ["string", "array"], "items": { "type": "string" }, "minItems": 1 })
        }
        Shape::Json => json!({ "type": ["object", "string"] }),
        Shape::OneOf(names) => json!({ "enum": names() }),
        Shape::Url => text(r"^https?://[^/\s]\S*$"),
        Shape::Host => text(r"^[^/@\s]+$"),
        Shape::VariableName => text("^[A-Za-z_][A-Za-z0-9_]*$"),
        Shape::PathInRepository => text("^[^/]"),
    }
}
