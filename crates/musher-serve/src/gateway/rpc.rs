//! The frames of JSON-RPC 2.0, as the server reads and writes them.

use std::{collections::HashMap, sync::LazyLock};

use musher_protocol::{
    api::{Failure, Incoming, METHODS, Method, Reason},
    text::{headline, suggest},
};
use musher_runtime::api::Parsed;
use schemars::SchemaGenerator;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::schema::params_schema;
use crate::lines::MAX_FRAME_BYTES;

/// Characters of an unknown method's name that the error repeats.
const MAX_ECHOED_CHARS: usize = 80;

/// The params whose absence has an error code of its own, in the order in which they are checked.
const CHECKED_PARAMS: [(&str, Reason, &str); 3] = [
    ("subagent_id", Reason::SubagentIdMissing, "`subagent_id` is missing or blank"),
    ("text", Reason::TextBlank, "the text is blank; say what the agent should hear"),
    ("session_id", Reason::SessionIdMissing, "`session_id` is missing or blank"),
];

/// Each method by its name, with the names of the params that it requires.
static REQUIRED: LazyLock<HashMap<&str, (&Method, Vec<String>)>> = LazyLock::new(|| {
    let mut generator = SchemaGenerator::default();
    let mut required = |method| params_schema(method, &mut generator)["required"].take();
    let entry = |it: &'static Method| {
        (it.name, (it, serde_json::from_value(required(it)).unwrap_or_default()))
    };
    METHODS.iter().map(entry).collect()
});

/// What the server sends. A reply has its request's `id`, or null.
pub(super) type Outgoing = Incoming<Value>;

/// Reads a frame. Gives the request's id, or null where it has none.
pub(super) fn parse(frame: &[u8]) -> (Value, Result<Parsed, Failure>) {
    let failure = match serde_json::from_slice(frame) {
        Ok(Value::Object(mut request)) => match request.remove("id") {
            Some(id @ (Value::String(_) | Value::Number(_))) => return (id, read(request)),
            _ => invalid(
                "notifications are not carried out; give the request a string or number `id`",
            ),
        },
        Ok(Value::Array(_)) => invalid("batches are not served; send one request a frame"),
        Ok(_) => invalid("a request is a JSON object"),
        Err(error) => Reason::NotJson.because(format!("the frame is not UTF-8 JSON: {error}")),
    };
    (Value::Null, Err(failure))
}

fn read(mut request: Map<String, Value>) -> Result<Parsed, Failure> {
    if request.get("jsonrpc").and_then(Value::as_str) != Some("2.0") {
        return Err(invalid("`jsonrpc` must be \"2.0\""));
    }
    let Some(Value::String(name)) = request.remove("method") else {
        return Err(invalid("`method` must be a string"));
    };
    let params = match request.remove("params") {
        Some(params @ Value::Object(_)) => params,
        None | Some(Value::Null) => json!({}),
        Some(_) => return Err(Reason::InvalidParams.because("`params` must be an object")),
    };
    let (method, required) = REQUIRED.get(&*name).ok_or_else(|| not_found(&name))?;
    for (name, reason, message) in CHECKED_PARAMS {
        let value = &params[name];
        let is_blank = value.is_null() || value.as_str().is_some_and(|it| it.trim().is_empty());
        if is_blank && required.iter().any(|it| it == name) {
            return Err(reason.because(message));
        }
    }
    let session_id = params["session_id"].as_str().and_then(|id| id.parse().ok());
    let command = (method.read_params)(params)
        .map_err(|error| Reason::InvalidParams.because(format!("invalid params: {error}")));
    Ok(Parsed { session_id, access: method.access, command })
}

fn invalid(cause: &str) -> Failure {
    Reason::InvalidRequest.because(cause)
}

fn not_found(name: &str) -> Failure {
    let advice = suggest(name, &Vec::from_iter(METHODS.iter().map(|method| method.name)));
    let name = headline(name, MAX_ECHOED_CHARS);
    Reason::MethodNotFound.because(format!("there is no method `{name}`. {advice}"))
}

pub(super) fn too_large() -> Failure {
    Reason::FrameTooLarge.because(format!(
        "the frame is over {MAX_FRAME_BYTES} bytes; put long text in a file and name the file"
    ))
}

pub(super) fn encode(message: Outgoing) -> String {
    let notification =
        |params| format!(r#"{{"jsonrpc":"2.0","method":"event","params":{params}}}"#);
    match message {
        Incoming::Event(event) => to_json(&event).map_or_else(refusal, notification),
        Incoming::Notice(notice) => to_json(&notice).map_or_else(refusal, notification),
        Incoming::Reply(id, outcome) => match outcome.and_then(|reply| to_json(&reply)) {
            Ok(result) => format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#),
            Err(failure) => json!({ "jsonrpc": "2.0", "id": id, "error": failure }).to_string(),
        },
    }
}

/// An error that answers no particular request.
pub(super) fn refusal(failure: Failure) -> String {
    encode(Incoming::Reply(Value::Null, Err(failure)))
}

pub(super) fn to_json(value: &impl Serialize) -> Result<String, Failure> {
    serde_json::to_string(value).map_err(|error| Reason::Internal.because(error))
}
