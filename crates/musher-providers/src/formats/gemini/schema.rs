//! Rewrites a JSON Schema into the subset that Gemini takes. One keyword that it does not know, in
//! any tool, fails the whole request. Leaving a constraint out is safe: tools check their arguments.

use serde_json::{Map, Value, json};

/// References that one schema may have written out. Nested ones multiply.
const MAX_EXPANSIONS: usize = 256;
/// How deep a schema may be once its references are written out.
const MAX_DEPTH: usize = 32;

const KEPT: &[&str] = &[
    "type",
    "title",
    "description",
    "default",
    "enum",
    "required",
    "minimum",
    "maximum",
    "minItems",
    "maxItems",
    "minLength",
    "maxLength",
    "pattern",
];

pub(in crate::formats) fn narrow(schema: &Value) -> Value {
    Narrowing { root: schema, open: vec!["#"], expansions: 0 }.schema(schema, 0)
}

struct Narrowing<'a> {
    root: &'a Value,
    /// The references that are being written out. One that comes again is a cycle.
    open: Vec<&'a str>,
    expansions: usize,
}

impl<'a> Narrowing<'a> {
    fn schema(&mut self, schema: &'a Value, depth: usize) -> Value {
        let mut narrow = Map::new();
        self.merge(schema, &mut narrow, depth);
        if narrow.get("type").is_some_and(|kind| kind == "array") {
            narrow.entry("items").or_insert(json!({}));
        }
        if let Some(Value::Array(mut required)) = narrow.shift_remove("required") {
            let is_defined = |name: &str| narrow.get("properties")?.get(name);
            required.retain(|name| name.as_str().and_then(is_defined).is_some());
            narrow.extend((!required.is_empty()).then(|| ("required".into(), required.into())));
        }
        narrow.into()
    }

    fn merge(&mut self, schema: &'a Value, into: &mut Map<String, Value>, depth: usize) {
        let Some(schema) = schema.as_object().filter(|_| depth < MAX_DEPTH) else { return };
        if let Some(reference) = schema.get("$ref").and_then(Value::as_str) {
            self.expand(reference, into, depth);
        }
        for part in schema.get("allOf").and_then(Value::as_array).into_iter().flatten() {
            self.merge(part, into, depth + 1);
        }
        for (keyword, value) in schema {
            let (keyword, value) = match (keyword.as_str(), value) {
                ("const", Value::String(_)) => ("enum", json!([value])),
                ("anyOf" | "oneOf", Value::Array(choices)) => {
                    ("anyOf", choices.iter().map(|it| self.schema(it, depth + 1)).collect())
                }
                ("properties", Value::Object(properties)) => {
                    let narrow =
                        |(name, it): (&String, _)| (name.clone(), self.schema(it, depth + 1));
                    ("properties", Value::Object(properties.iter().map(narrow).collect()))
                }
                (keyword @ ("items" | "additionalProperties"), Value::Object(_)) => {
                    (keyword, self.schema(value, depth + 1))
                }
                (keyword, _) if KEPT.contains(&keyword) => (keyword, value.clone()),
                _ => continue,
            };
            match (keyword, into.get_mut(keyword), value) {
                ("properties", Some(Value::Object(all)), Value::Object(more)) => all.extend(more),
                ("required", Some(Value::Array(all)), Value::Array(more)) => all.extend(more),
                (_, _, value) => _ = into.insert(keyword.into(), value),
            }
        }
    }

    fn expand(&mut self, reference: &'a str, into: &mut Map<String, Value>, depth: usize) {
        let target = reference.strip_prefix('#').and_then(|pointer| self.root.pointer(pointer));
        let may_expand = self.expansions < MAX_EXPANSIONS && !self.open.contains(&reference);
        if let Some(target) = target.filter(|_| may_expand) {
            self.expansions += 1;
            self.open.push(reference);
            self.merge(target, into, depth + 1);
            self.open.pop();
        } else {
            into.entry("type").or_insert("object".into());
        }
    }
}
