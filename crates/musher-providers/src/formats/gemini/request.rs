//! The body of a `streamGenerateContent` request.

use std::borrow::Cow;

use musher_protocol::{Effort, Endpoint, ModelRequest, Profile, Role, ToolSpec};
use serde::Serialize;
use serde_json::{Value, json, value::RawValue};

use super::{schema, stream::SIGNATURE};
use crate::{
    dialect,
    format::Format,
    formats::json::fields,
    history::{self, Part, Turn},
    media::Encoded,
    tuning,
};

/// What Gemini takes in place of a signature, for calls that another model made.
pub(crate) const NO_SIGNATURE: &str = "skip_thought_signature_validator";

#[derive(Serialize)]
pub(super) struct Body<'a> {
    #[serde(flatten)]
    settings: Value,
    contents: Vec<Content<'a>>,
}

#[derive(Serialize)]
struct Content<'a> {
    role: &'static str,
    parts: Vec<Piece<'a>>,
}

#[derive(Serialize)]
struct Piece<'a> {
    #[serde(flatten)]
    data: Payload<'a>,
    #[serde(rename = "thoughtSignature", skip_serializing_if = "Option::is_none")]
    signature: Option<&'a str>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Payload<'a> {
    Text(Cow<'a, str>),
    InlineData { mime_type: &'a str, data: Encoded<'a> },
    FunctionCall(Call<'a>),
    FunctionResponse { id: Cow<'a, str>, name: &'a str, response: Outcome<'a> },
}

#[derive(Serialize)]
struct Call<'a> {
    id: Cow<'a, str>,
    name: &'a str,
    args: Cow<'a, RawValue>,
}

/// Always a string: in an object, the server would read `$ref` as a reference.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
enum Outcome<'a> {
    Output(Cow<'a, str>),
    Error(Cow<'a, str>),
}

impl<'a> Body<'a> {
    pub(super) fn new(
        format: &dyn Format,
        endpoint: &'a Endpoint,
        request: &'a ModelRequest,
    ) -> Self {
        let mut contents = Vec::<Content<'_>>::new();
        for Turn { role, parts } in history::mend(&request.messages, format, endpoint) {
            let role = if role == Role::Assistant { "model" } else { "user" };
            let parts = pieces(parts);
            match contents.last_mut() {
                // A turn with calls must follow one of the user's. Results stay in their own turn.
                Some(last) if last.role == "model" && role == "model" => last.parts.extend(parts),
                _ => contents.push(Content { role, parts }),
            }
        }
        Self { settings: settings(format, endpoint, &request.profile), contents }
    }
}

fn settings(format: &dyn Format, endpoint: &Endpoint, profile: &Profile) -> Value {
    let declaration = |ToolSpec { name, description, parameters, .. }: &ToolSpec| {
        let schema = schema::narrow(parameters);
        json!({"name": name, "description": description, "parametersJsonSchema": schema})
    };
    let declarations: Vec<_> = profile.tools.iter().map(declaration).collect();
    let tools = (!declarations.is_empty()).then(|| json!([{"functionDeclarations": declarations}]));
    let system = (!profile.system.is_empty()).then(|| json!({"parts": [{"text": profile.system}]}));
    let sampling = tuning::settle(format, endpoint, profile);
    let generation = fields(json!({
        "maxOutputTokens": sampling.max_output_tokens,
        "temperature": sampling.temperature,
        "topP": sampling.top_p,
        "topK": sampling.top_k,
        "thinkingConfig": thinking(endpoint, sampling.reasoning_effort),
    }));
    fields(json!({"generationConfig": generation, "systemInstruction": system, "tools": tools}))
}

fn thinking(endpoint: &Endpoint, effort: Option<Effort>) -> Option<Value> {
    let takes_budget = dialect::version(&endpoint.model, "gemini").is_some_and(|it| it < (3, 0));
    match effort {
        Some(effort) if takes_budget => Some(json!({
            "includeThoughts": effort != Effort::None,
            "thinkingBudget": tuning::thinking_budget(effort),
        })),
        Some(effort) => Some(json!({"includeThoughts": true, "thinkingLevel": effort})),
        None => {
            (endpoint.abilities.reasons == Some(true)).then(|| json!({"includeThoughts": true}))
        }
    }
}

/// Summaries of thoughts stay out: the signatures stand for them.
fn pieces(parts: Vec<Part<'_>>) -> Vec<Piece<'_>> {
    let (mut pieces, mut signature) = (Vec::new(), None);
    for part in parts {
        let data = match part {
            Part::Reasoning(reasoning) => {
                signature = reasoning.opaque[SIGNATURE].as_str().or(signature);
                continue;
            }
            Part::Text(text) => Payload::Text(text),
            Part::Media(attachment) => Payload::InlineData {
                mime_type: &attachment.media.media_type,
                data: attachment.base64(),
            },
            Part::Call { id, name, arguments } => {
                Payload::FunctionCall(Call { id, name, args: arguments })
            }
            Part::Result { id, name, text, is_error, .. } => {
                let response = if is_error { Outcome::Error(text) } else { Outcome::Output(text) };
                Payload::FunctionResponse { id, name, response }
            }
        };
        pieces.push(Piece { data, signature: signature.take() });
    }
    if let Some(last) = pieces.last_mut() {
        last.signature = last.signature.or(signature);
    }
    if let Some(first) = pieces.iter_mut().find(|it| matches!(it.data, Payload::FunctionCall(_))) {
        first.signature.get_or_insert(NO_SIGNATURE);
    }
    pieces
}
