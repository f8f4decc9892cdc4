//! A `[tools.NAME]` table.

use musher_protocol::{CustomTool, MCP_PREFIX, WEB_SEARCH};
use serde_json::{Value, json};

use super::variables::Scope;
use crate::keys::{ToolCommand, ToolTable};

/// The shortest limit among the vendors.
const MAX_NAME_BYTES: usize = 64;

/// The characters that every vendor allows in a tool's name.
pub(super) fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

pub(super) fn build(
    name: &str,
    table: &ToolTable,
    scope: &Scope,
    builtin: &[&str],
) -> Result<CustomTool, String> {
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphabetic());
    if !starts_well || name.len() > MAX_NAME_BYTES || !name.chars().all(is_name_character) {
        return Err(format!(
            "a name is a letter, then letters, digits, `_` and `-`, {MAX_NAME_BYTES} at most; \
             rename it"
        ));
    }
    let lowercase = name.to_ascii_lowercase();
    // The user's own search takes the place of Musher's.
    let is_taken = builtin.contains(&&*lowercase) && lowercase != WEB_SEARCH;
    if is_taken || lowercase.starts_with(MCP_PREFIX) {
        return Err("Musher uses that name; rename it".into());
    }
    let table = table.clone();
    let command = match table.command.ok_or("it has no command; add one")? {
        ToolCommand::Shell(line) => vec!["/bin/sh".into(), "-c".into(), line],
        ToolCommand::Words(mut words) => {
            if let Some(program) = words.first_mut() {
                *program = scope.program(program)?;
            }
            words
        }
    };
    Ok(CustomTool {
        name: name.into(),
        description: table.description.ok_or("it has no description; say when to use it")?,
        command,
        parameters: schema_of(table.parameters.unwrap_or(json!({})))?,
        is_read_only: table.read_only,
        timeout_s: table.timeout_s,
    })
}

/// Vendors refuse a whole request for one tool whose schema does not describe an object.
fn schema_of(parameters: Value) -> Result<Value, String> {
    let mut schema = match parameters {
        Value::String(text) => serde_json::from_str(&text)
            .map_err(|error| format!("its parameters are not valid JSON: {error} of that text"))?,
        table => table,
    };
    let is_an_objects = schema.as_object_mut().is_some_and(|schema| {
        // Without this, `{ path = { type = "string" } }` would pass for a schema of no arguments.
        let is_bare = !schema.is_empty() && !schema.contains_key("properties");
        let has_type = schema.contains_key("type");
        (has_type || !is_bare)
            && *schema.entry("type").or_insert("object".into()) == "object"
            && schema.entry("properties").or_insert(json!({})).is_object()
    });
    is_an_objects.then_some(schema).ok_or_else(|| {
        "its parameters must be a JSON Schema with type = \"object\" and the arguments under \
         `properties`"
            .into()
    })
}
