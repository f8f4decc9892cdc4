//! The body of a Chat Completions request.

use std::borrow::Cow;

use musher_protocol::{
    Dialect, Effort, Endpoint, Media, MediaKind, ModelRequest, Profile, Reasoning, Role,
};
use serde::Serialize;
use serde_json::{Value, json};

use super::stream::{CALL_EXTRAS, DETAILS, FIELD};
use crate::{
    cache,
    dialect::is_recent_qwen,
    format::{Body, Format},
    formats::gemini::{request::NO_SIGNATURE, schema::narrow},
    formats::json::{FunctionTool, cache_mark, fields, list, marked_system},
    history::{self, NO_REPLY, Part, Turn},
    media::Attachment,
    tuning,
};

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "snake_case")]
enum Message<'a> {
    System { content: Value },
    User { content: Value },
    Assistant(Reply<'a>),
    Tool { tool_call_id: Cow<'a, str>, content: Cow<'a, str> },
}

#[derive(Default, Serialize)]
struct Reply<'a> {
    content: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_details: Option<&'a Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_content: Option<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<Call<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Call<'a> {
    id: Cow<'a, str>,
    function: Function<'a>,
    #[serde(skip_serializing_if = "Value::is_null")]
    extra_content: Value,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    arguments: Cow<'a, str>,
}

pub(super) fn body(format: &dyn Format, endpoint: &Endpoint, request: &ModelRequest) -> Body {
    let (dialect, system) = (endpoint.dialect, &request.profile.system);
    let tools = FunctionTool::all(&request.profile, |schema| match dialect {
        Dialect::Gemini => Cow::Owned(narrow(schema)),
        _ => Cow::Borrowed(schema),
    });
    let mut messages = Vec::new();
    if !system.is_empty() {
        // The mark on the whole request serves the next turn, and this one serves siblings.
        let content = match format.needs_breakpoints(endpoint) {
            true => {
                let mark = cache_mark(format, endpoint, request);
                marked_system(&request.profile, "text", "cache_control", mark)
            }
            false => json!(system),
        };
        messages.push(Message::System { content });
    }
    for turn in history::mend(&request.messages, format, endpoint) {
        add_turn(turn, dialect, &mut messages);
    }
    let mut body = settings(format, endpoint, &request.profile);
    body["cache_control"] =
        format.needs_breakpoints(endpoint).then(|| cache_mark(format, endpoint, request)).into();
    Body::new(fields(body), &tools, &messages)
}

/// The fields that each server names in its own way.
fn settings(format: &dyn Format, endpoint: &Endpoint, profile: &Profile) -> Value {
    let (dialect, sampling) = (endpoint.dialect, tuning::settle(format, endpoint, profile));
    let cap_name = match dialect {
        Dialect::Openai | Dialect::Azure | Dialect::Groq => "max_completion_tokens",
        _ => "max_tokens",
    };
    let mut settings = json!({
        "model": endpoint.model,
        "stream": true,
        // Mistral refuses fields that it does not know, and counts tokens unasked.
        "stream_options": (dialect != Dialect::Mistral).then(|| json!({"include_usage": true})),
        // Or a long call comes only once it is whole, which can outlast the deadline for progress.
        "tool_stream": (dialect == Dialect::Qwen && is_recent_qwen(&endpoint.model)).then_some(true),
        cap_name: sampling.max_output_tokens,
        "temperature": sampling.temperature,
        "top_p": sampling.top_p,
        "top_k": sampling.top_k,
        "prompt_cache_key": cache::key(endpoint, profile),
    });
    if let Some(effort) = sampling.reasoning_effort {
        add_effort(&mut settings, dialect, effort);
    }
    settings
}

fn add_effort(settings: &mut Value, dialect: Dialect, effort: Effort) {
    let thinks = effort != Effort::None;
    let switch = if thinks { "enabled" } else { "disabled" };
    match dialect {
        Dialect::Openrouter => settings["reasoning"] = json!({"effort": effort}),
        Dialect::Zai => settings["thinking"] = json!({"type": switch, "clear_thinking": false}),
        Dialect::Deepseek => {
            settings["thinking"] = json!({"type": switch});
            settings["reasoning_effort"] = json!(thinks.then_some(effort));
        }
        Dialect::Qwen => {
            settings["enable_thinking"] = json!(thinks);
            settings["reasoning_effort"] = json!(thinks.then_some(effort));
        }
        // A model's own template decides which of the two it heeds.
        Dialect::Llamacpp | Dialect::Vllm => {
            settings["chat_template_kwargs"] = json!({"enable_thinking": thinks});
            settings["reasoning_effort"] = json!(thinks.then_some(effort));
        }
        _ => settings["reasoning_effort"] = json!(effort),
    }
}

fn add_turn<'a>(Turn { role, parts }: Turn<'a>, dialect: Dialect, messages: &mut Vec<Message<'a>>) {
    let (mut pieces, mut calls, mut reasoning) = (Vec::<Value>::new(), Vec::new(), None);
    for part in parts {
        match part {
            Part::Text(more) => match pieces.last_mut().and_then(|last| last.get_mut("text")) {
                Some(Value::String(text)) => text.extend(["\n\n", &more]),
                _ => pieces.push(json!({"type": "text", "text": more})),
            },
            Part::Media(attachment) => pieces.push(media_piece(attachment, dialect)),
            Part::Reasoning(own) => reasoning = Some(own),
            Part::Call { id, name, arguments } => {
                let function = Function { name, arguments: arguments.text };
                calls.push(Call { id, function, extra_content: Value::Null });
            }
            Part::Result { id, text, .. } => {
                messages.push(Message::Tool { tool_call_id: id, content: text });
            }
        }
    }
    if let Some(reasoning) = reasoning.filter(|it| it.opaque[FIELD] == "content") {
        let thinking = [json!({"type": "text", "text": reasoning.text})];
        pieces.insert(0, json!({"type": "thinking", "thinking": thinking}));
    }
    // A plain string where that is enough, because some servers take nothing else.
    let content = match &mut pieces[..] {
        [only] if only["type"] == "text" => only["text"].take(),
        _ => list(pieces),
    };
    if role == Role::Assistant {
        let reply = Reply { content, tool_calls: calls, ..Reply::default() };
        messages.push(Message::Assistant(reply.completed(reasoning, dialect)));
    } else if !content.is_null() {
        // Mistral refuses a user message straight after a result.
        if dialect == Dialect::Mistral && matches!(messages.last(), Some(Message::Tool { .. })) {
            messages
                .push(Message::Assistant(Reply { content: NO_REPLY.into(), ..Reply::default() }));
        }
        messages.push(Message::User { content });
    }
}

fn media_piece(attachment: Attachment<'_>, dialect: Dialect) -> Value {
    let (media, url, data) = (attachment.media, || attachment.data_url(), || attachment.base64());
    let (kind, content) = match (media.kind, dialect) {
        (MediaKind::Image, _) => ("image_url", json!({"url": url()})),
        (MediaKind::Video, _) => ("video_url", json!({"url": url()})),
        (MediaKind::Pdf, Dialect::Mistral) => ("document_url", url().into()),
        (MediaKind::Pdf, _) => ("file", json!({"filename": media.name, "file_data": url()})),
        (MediaKind::Audio, Dialect::Mistral) => ("input_audio", data().into()),
        (MediaKind::Audio, _) => {
            ("input_audio", json!({"data": data(), "format": audio_format(media)}))
        }
    };
    json!({"type": kind, kind: content})
}

impl<'a> Reply<'a> {
    /// Puts reasoning back where it came from, and fills the gaps that a server would refuse.
    fn completed(mut self, reasoning: Option<&'a Reasoning>, dialect: Dialect) -> Self {
        if let Some(Reasoning { text, opaque, .. }) = reasoning {
            match (opaque.get(DETAILS), opaque[FIELD].as_str()) {
                (Some(details), _) => self.reasoning_details = Some(details),
                (None, Some("reasoning")) => self.reasoning = Some(text),
                (None, Some("reasoning_content")) => self.reasoning_content = Some(text),
                (None, _) => {}
            }
            let extras = opaque[CALL_EXTRAS].as_array().into_iter().flatten();
            for (call, extra) in self.tool_calls.iter_mut().zip(extras) {
                call.extra_content = extra.clone();
            }
        }
        match (dialect, self.tool_calls.first_mut()) {
            (Dialect::Deepseek | Dialect::Kimi, _) => _ = self.reasoning_content.get_or_insert(""),
            (Dialect::Gemini, Some(first)) if first.extra_content.is_null() => {
                first.extra_content = json!({"google": {"thought_signature": NO_SIGNATURE}});
            }
            _ => {}
        }
        self
    }
}

/// The name that Chat Completions has for a type of audio.
pub(super) fn audio_format(media: &Media) -> Option<&'static str> {
    match &*media.media_type {
        "audio/wav" | "audio/x-wav" => Some("wav"),
        "audio/mpeg" | "audio/mp3" => Some("mp3"),
        _ => None,
    }
}
