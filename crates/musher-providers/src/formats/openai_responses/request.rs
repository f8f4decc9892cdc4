//! The body of a Responses request.

use musher_protocol::{Effort, Endpoint, MediaKind, ModelRequest, Role, ToolSpec};
use serde_json::{Value, json};

use super::stream::{ITEM, LABEL};
use crate::{
    cache,
    format::Format,
    formats::json::{fields, list, marked_system, result_content},
    history::{self, Part, Turn},
    media::Attachment,
    tuning,
};

/// The lowest cap that the API takes.
const MIN_OUTPUT_TOKENS: u64 = 16;

pub(super) fn body(format: &dyn Format, endpoint: &Endpoint, request: &ModelRequest) -> Value {
    let tool = |ToolSpec { name, description, parameters, .. }: &ToolSpec| {
        json!({
            "type": "function", "name": name, "description": description, "parameters": parameters,
            // It is on by default, and makes every optional argument required.
            "strict": false,
        })
    };
    let mut instructions = Some(&*request.profile.system).filter(|text| !text.is_empty());
    let mut input = Vec::new();
    // The server marks the end of a request itself. Siblings need a mark where their requests
    // diverge, and only a message can carry one.
    if instructions.take_if(|_| format.needs_breakpoints(endpoint)).is_some() {
        let (key, mark) = ("prompt_cache_breakpoint", json!({"mode": "explicit"}));
        let content = marked_system(&request.profile, "input_text", key, mark);
        input.push(json!({"type": "message", "role": "developer", "content": content}));
    }
    for Turn { role, parts } in history::mend(&request.messages, format, endpoint) {
        match role {
            Role::Assistant => add_reply(parts, &mut input),
            Role::User | Role::Tool => add_input(parts, &mut input),
        }
    }
    let mut body = settings(format, endpoint, request);
    body["instructions"] = instructions.into();
    body["tools"] = list(request.profile.tools.iter().map(tool));
    body["input"] = input.into();
    fields(body)
}

fn settings(format: &dyn Format, endpoint: &Endpoint, request: &ModelRequest) -> Value {
    let sampling = tuning::settle(format, endpoint, &request.profile);
    let effort = sampling.reasoning_effort;
    // OpenAI now encrypts reasoning unasked, and has refused to be asked of other models.
    let reasons = effort.is_some() || endpoint.abilities.reasons == Some(true);
    let summary = (effort != Some(Effort::None)).then_some("auto");
    let reasoning = reasons.then(|| fields(json!({"effort": effort, "summary": summary})));
    json!({
        "model": endpoint.model,
        "stream": true,
        "store": false,
        "include": reasons.then_some(["reasoning.encrypted_content"]),
        "reasoning": reasoning,
        "max_output_tokens": sampling.max_output_tokens.map(|cap| cap.max(MIN_OUTPUT_TOKENS)),
        "temperature": sampling.temperature,
        "top_p": sampling.top_p,
        "top_k": sampling.top_k,
        "prompt_cache_key": cache::key(endpoint, &request.profile),
    })
}

fn add_input(parts: Vec<Part<'_>>, input: &mut Vec<Value>) {
    let mut content = Vec::new();
    for part in parts {
        match part {
            Part::Text(text) => content.push(text_piece(&text)),
            Part::Media(attachment) => content.push(media_piece(attachment)),
            Part::Result { id, text, media, .. } => {
                let output = result_content(&text, media, text_piece, media_piece);
                input
                    .push(json!({"type": "function_call_output", "call_id": id, "output": output}));
            }
            Part::Reasoning(_) | Part::Call { .. } => {}
        }
    }
    if !content.is_empty() {
        input.push(json!({"type": "message", "role": "user", "content": content}));
    }
}

fn text_piece(text: &str) -> Value {
    json!({"type": "input_text", "text": text})
}

fn media_piece(attachment: Attachment<'_>) -> Value {
    let url = attachment.data_url();
    match attachment.media.kind {
        MediaKind::Image => json!({"type": "input_image", "image_url": url, "detail": "auto"}),
        MediaKind::Audio => json!({"type": "input_audio", "audio_url": url}),
        MediaKind::Pdf | MediaKind::Video => {
            json!({"type": "input_file", "filename": attachment.media.name, "file_data": url})
        }
    }
}

/// The server pairs a reasoning item with the item after it by their ids, and refuses either one
/// alone. So reasoning goes back only with what followed it, and ids only with their reasoning.
fn add_reply(parts: Vec<Part<'_>>, input: &mut Vec<Value>) {
    let (mut thoughts, mut label, mut is_paired) = (Vec::new(), None::<&Value>, false);
    for part in parts {
        let kind = match &part {
            Part::Reasoning(reasoning) => {
                // A label that is still here has lost its item.
                if label.take().is_some() {
                    (thoughts, is_paired) = (Vec::new(), false);
                }
                thoughts.extend(reasoning.opaque.get(ITEM));
                label = reasoning.opaque.get(LABEL);
                continue;
            }
            Part::Call { .. } => "function_call",
            Part::Text(_) | Part::Media(_) | Part::Result { .. } => "message",
        };
        let label = label.take().filter(|label| label["type"] == kind);
        if !thoughts.is_empty() {
            is_paired = label.is_some() && thoughts.iter().copied().all(stands_alone);
            input.extend(thoughts.drain(..).filter(|_| is_paired).cloned());
        }
        let field = |name: &str| label?[name].as_str();
        let id = field("id").filter(|_| is_paired);
        input.push(fields(match part {
            Part::Text(text) => json!({
                "type": kind, "role": "assistant", "status": "completed", "id": id,
                "phase": field("phase"),
                "content": [{"type": "output_text", "text": text, "annotations": []}],
            }),
            Part::Call { id: call_id, name, arguments } => json!({
                "type": kind, "id": id, "call_id": call_id, "name": name, "arguments": arguments.text,
            }),
            Part::Reasoning(_) | Part::Media(_) | Part::Result { .. } => continue,
        }));
    }
}

/// An item with no content refers to one that the server was told not to store.
fn stands_alone(item: &Value) -> bool {
    let has = |value: &Value| value.as_str().is_some_and(|text| !text.is_empty());
    has(&item["encrypted_content"]) || has(&item["content"][0]["text"])
}
