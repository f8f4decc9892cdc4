//! The JSON that several formats read or write alike.

use std::borrow::Cow;

use musher_protocol::{CachedTokens, Endpoint, ModelRequest, Profile, ToolSpec};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{cache, failure::Failure, format::Format, media::Attachment};

/// The longest call id that OpenAI takes.
pub(super) const MAX_OPENAI_ID_BYTES: usize = 40;

/// `object` without its null fields, which strict servers refuse.
pub(super) fn fields(mut object: Value) -> Value {
    if let Value::Object(fields) = &mut object {
        fields.retain(|_, value| !value.is_null());
    }
    object
}

/// `items`, or null if there are none.
pub(super) fn list(items: impl IntoIterator<Item = Value>) -> Value {
    Some(Vec::from_iter(items)).filter(|items| !items.is_empty()).into()
}

/// A tool, as Chat Completions and Ollama declare it.
#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
pub(super) struct FunctionTool<'a> {
    function: Declaration<'a>,
}

#[derive(Serialize)]
struct Declaration<'a> {
    name: &'a str,
    description: &'a str,
    parameters: Cow<'a, Value>,
}

impl<'a> FunctionTool<'a> {
    /// All of `profile`'s, each with what `schema` makes of its own.
    pub(super) fn all(profile: &'a Profile, schema: impl Fn(&Value) -> Cow<Value>) -> Vec<Self> {
        let declare = |ToolSpec { name, description, parameters, .. }: &'a ToolSpec| Self {
            function: Declaration { name, description, parameters: schema(parameters) },
        };
        profile.tools.iter().map(declare).collect()
    }
}

/// A tool's result. It is a plain string if it has no media, because some servers take nothing else.
pub(super) fn result_content(
    text: &str,
    media: Vec<Attachment<'_>>,
    text_piece: fn(&str) -> Value,
    media_piece: fn(Attachment<'_>) -> Value,
) -> Value {
    if media.is_empty() {
        return text.into();
    }
    [text_piece(text)].into_iter().chain(media.into_iter().map(media_piece)).collect()
}

/// A string field. Servers write "nothing" as a missing field, as null and as the empty string. Any
/// other type is an error, because skipping it would lose part of the reply.
pub(super) fn text(field: &Value) -> Result<&str, Failure> {
    field.as_str().or(field.is_null().then_some("")).ok_or_else(|| malformed(field))
}

/// A piece of what the model wrote. Some servers send a piece such as `42` as a number.
pub(super) fn prose(field: &Value) -> Result<Cow<'_, str>, Failure> {
    match field {
        Value::Number(_) | Value::Bool(_) => Ok(field.to_string().into()),
        _ => text(field).map(Cow::from),
    }
}

/// As [`text`], for an object.
pub(super) fn shaped(field: &Value) -> Result<&Value, Failure> {
    if field.is_object() || field.is_null() { Ok(field) } else { Err(malformed(field)) }
}

/// An object that has a piece of text in its field `name`, if `field` is just that piece.
pub(super) fn wrapped<'a>(field: &'a Value, name: &str) -> Result<Cow<'a, Value>, Failure> {
    shaped(field).map(Cow::Borrowed).or_else(|_| Ok(Cow::Owned(json!({name: prose(field)?}))))
}

/// As [`text`], for a list.
pub(super) fn items(field: &Value) -> Result<&[Value], Failure> {
    let items = field.as_array().map(Vec::as_slice);
    items.or(field.is_null().then_some(&[])).ok_or_else(|| malformed(field))
}

pub(super) fn malformed(field: &Value) -> Failure {
    Failure::Mistyped(field.to_string())
}

/// A count of tokens. One that is missing or makes no sense is 0, and is then estimated.
pub(super) fn count(field: &Value) -> u64 {
    field.as_u64().unwrap_or(0)
}

/// Whichever a format prescribes, some server sends arguments as a string and some as an object.
pub(super) fn arguments_of(field: &Value) -> String {
    text(field).map_or_else(|_| field.to_string(), String::from)
}

/// How both of OpenAI's formats break the input tokens down.
pub(super) fn cached_tokens(details: &Value) -> CachedTokens {
    let (read, written) = (count(&details["cached_tokens"]), count(&details["cache_write_tokens"]));
    CachedTokens { read, written }
}

/// The `cache_control` that asks for the request to be cached up to here.
pub(super) fn cache_mark(
    format: &dyn Format,
    endpoint: &Endpoint,
    request: &ModelRequest,
) -> Value {
    let ttl = cache::is_kept_an_hour(format, endpoint, request).then_some("1h");
    fields(json!({"type": "ephemeral", "ttl": ttl}))
}

/// A system prompt as blocks of type `kind`. The first has `mark` under `key`, and ends before the
/// surroundings, so that other days and sessions can read it from the cache.
pub(super) fn marked_system(profile: &Profile, kind: &str, key: &str, mark: Value) -> Value {
    let parts = <[_; 2]>::from(profile.system_parts()).into_iter();
    let parts = parts.filter(|text| !text.trim_start().is_empty());
    let mut blocks = Vec::from_iter(parts.map(|text| json!({"type": kind, "text": text})));
    if let Some(first) = blocks.first_mut() {
        first[key] = mark;
    }
    blocks.into()
}
