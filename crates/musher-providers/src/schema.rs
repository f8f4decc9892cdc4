//! Repairs tools' schemas, which come from anywhere: one that a vendor refuses fails the whole
//! request. Leaving a constraint out is safe, because tools check their arguments.

use std::sync::{Arc, Mutex, Weak};

use musher_protocol::{Block, Message, Profile, bytes::digest, lock};
use serde_json::{Map, Value, json};

const TYPES: [&str; 7] = ["object", "array", "string", "number", "integer", "boolean", "null"];
const CHOICES: [&str; 3] = ["allOf", "anyOf", "oneOf"];
/// Anthropic's limit on the name of an argument.
const MAX_NAME_BYTES: usize = 64;

/// The repairs of the profiles that are in use. Siblings share one, and it serves all their requests.
#[derive(Debug, Default)]
pub(crate) struct Repairs(Mutex<Vec<Repair>>);

#[derive(Debug)]
struct Repair {
    original: Weak<Profile>,
    /// `None` if it needed none.
    repaired: Option<Arc<Profile>>,
}

impl Repairs {
    /// `profile` with a schema for each tool that every vendor takes.
    pub(crate) fn of(&self, profile: &Arc<Profile>) -> Arc<Profile> {
        let (mut repairs, original) = (lock(&self.0), Arc::downgrade(profile));
        if let Some(known) = repairs.iter().find(|it| it.original.ptr_eq(&original)) {
            return Arc::clone(known.repaired.as_ref().unwrap_or(profile));
        }
        let mut sent = Arc::clone(profile);
        repair(&mut sent);
        let repaired = (!Arc::ptr_eq(&sent, profile)).then(|| Arc::clone(&sent));
        repairs.retain(|it| it.original.strong_count() > 0);
        repairs.push(Repair { original, repaired });
        sent
    }
}

fn repair(profile: &mut Arc<Profile>) {
    for index in 0..profile.tools.len() {
        let mut schema = flattened(&profile.tools[index].parameters);
        rename_arguments(&mut schema);
        let root = schema.clone();
        repair_keywords(&mut schema, &root);
        if schema != profile.tools[index].parameters {
            Arc::make_mut(profile).tools[index].parameters = schema;
        }
    }
}

/// Gives the arguments in `reply` the names that their tools know, which `profile` has.
pub(crate) fn restore_names(reply: &mut Message, profile: &Profile) {
    for block in &mut reply.blocks {
        let Block::Call(call) = block else { continue };
        let Some(tool) = profile.tool(&call.name) else { continue };
        let schema = flattened(&tool.parameters);
        for (name, alias) in aliases(&schema) {
            if let Ok(mut arguments) = serde_json::from_str::<Map<_, _>>(&call.arguments)
                && let Some(value) = arguments.shift_remove(&alias)
            {
                arguments.insert(name, value);
                call.arguments = Value::from(arguments).to_string();
            }
        }
    }
}

/// A plain object. The properties of alternatives are offered side by side.
fn flattened(original: &Value) -> Value {
    let mut schema = original.as_object().cloned().unwrap_or_default();
    schema.retain(|keyword, _| {
        !CHOICES.contains(&&**keyword) && !["$ref", "enum", "const", "not"].contains(&&**keyword)
    });
    let mut properties = original["properties"].as_object().cloned().unwrap_or_default();
    let choices = CHOICES.iter().filter_map(|keyword| original[keyword].as_array()).flatten();
    for branch in choices.chain(original.get("$ref").and(Some(original))) {
        let branch = target(&branch["$ref"], original).unwrap_or(branch);
        for (name, property) in branch["properties"].as_object().into_iter().flatten() {
            let known = properties.entry(name).or_insert_with(|| property.clone());
            if known != property {
                *known = json!({"anyOf": [known.take(), property]});
            }
        }
    }
    schema.extend([("type".into(), "object".into()), ("properties".into(), properties.into())]);
    schema.into()
}

fn target<'a>(reference: &Value, root: &'a Value) -> Option<&'a Value> {
    root.pointer(reference.as_str()?.strip_prefix('#')?)
}

/// Each argument whose name would be refused, such as `$filter`, and the name that it is sent under.
fn aliases(schema: &Value) -> Vec<(String, String)> {
    let is_odd = |c: char| !c.is_ascii_alphanumeric() && !"_.-".contains(c);
    let is_valid =
        |name: &str| (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.contains(is_odd);
    let names = || schema["properties"].as_object().into_iter().flat_map(Map::keys);
    let alias = |name: &String| {
        let plain = name.replace(is_odd, "_");
        let is_unique = names().filter(|other| other.replace(is_odd, "_") == plain).count() == 1;
        match is_unique && is_valid(&plain) {
            true => plain,
            false => format!("{plain:.55}_{:.8}", digest(name)),
        }
    };
    names().filter(|name| !is_valid(name)).map(|name| (name.clone(), alias(name))).collect()
}

fn rename_arguments(schema: &mut Value) {
    for (name, alias) in aliases(schema) {
        let required = schema.get_mut("required").and_then(Value::as_array_mut).into_iter();
        required.flatten().filter(|it| **it == name).for_each(|it| *it = alias.clone().into());
        if let Some(properties) = schema["properties"].as_object_mut() {
            let property = properties.shift_remove(&name);
            properties.insert(alias, property.into());
        }
    }
}

/// Keeps what is valid in JSON Schema 2020-12, and gives every array its `items`.
fn repair_keywords(schema: &mut Value, root: &Value) {
    let Value::Object(keywords) = schema else { return *schema = json!({}) };
    let is_type = |name: &Value| name.as_str().is_some_and(|name| TYPES.contains(&name));
    keywords.retain(|keyword, value| match &**keyword {
        "$schema" | "$id" | "id" => false,
        "$ref" => target(value, root).is_some(),
        "type" => value.as_array().map_or(is_type(value), |names| names.iter().all(is_type)),
        "required" => value.as_array().is_some_and(|names| names.iter().all(Value::is_string)),
        "properties" | "$defs" | "definitions" => value.is_object(),
        "description" | "title" | "format" | "pattern" => value.is_string(),
        "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" => value.is_number(),
        "minLength" | "maxLength" | "minItems" | "maxItems" => value.is_u64(),
        "enum" | "examples" | "prefixItems" | "allOf" | "anyOf" | "oneOf" => {
            value.as_array().is_some_and(|values| !values.is_empty())
        }
        _ => true,
    });
    let kind = keywords.get("type").unwrap_or(&Value::Null);
    if kind == "array" || kind.as_array().is_some_and(|kinds| kinds.contains(&"array".into())) {
        keywords.entry("items").or_insert(json!({}));
    }
    for (keyword, value) in keywords {
        match (&**keyword, value) {
            ("properties" | "$defs" | "definitions", Value::Object(named)) => {
                named.values_mut().for_each(|schema| repair_keywords(schema, root));
            }
            ("prefixItems" | "allOf" | "anyOf" | "oneOf", Value::Array(choices)) => {
                choices.iter_mut().for_each(|schema| repair_keywords(schema, root));
            }
            // A tuple, as older drafts wrote it.
            ("items", tuple @ Value::Array(_)) => {
                *tuple = json!({"anyOf": tuple.take()});
                repair_keywords(tuple, root);
            }
            ("items", schema) | ("additionalProperties", schema @ Value::Object(_)) => {
                repair_keywords(schema, root);
            }
            _ => {}
        }
    }
}
