//! The body of a Responses request.

use std::borrow::Cow;

use musher_protocol::{Effort, Endpoint, MediaKind, ModelRequest, Role, ToolSpec};
use serde::Serialize;
use serde_json::{Value, json, value::RawValue};

use super::stream::{ITEM, LABEL};
use crate::{
    cache,
    format::Format,
    formats::json::{Content, as_string, fields},
    history::{self, Part, Turn},
    media::{Attachment, Encoded},
    tuning,
};

/// The lowest cap that the API takes.
const MIN_OUTPUT_TOKENS: u64 = 16;

#[derive(Serialize)]
pub(super) struct Body<'a> {
    #[serde(flatten)]
    settings: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    instructions: Option<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    input: Vec<Item<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    parameters: &'a Value,
    /// Left unsaid, it is on, and makes every optional argument required.
    strict: bool,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Item<'a> {
    Message {
        role: &'static str,
        content: Vec<Piece<'a>>,
    },
    #[serde(rename = "message")]
    Reply {
        role: Role,
        status: &'static str,
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<&'a str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        phase: Option<&'a str>,
        content: [Piece<'a>; 1],
    },
    FunctionCall {
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<&'a str>,
        call_id: Cow<'a, str>,
        name: &'a str,
        #[serde(serialize_with = "as_string")]
        arguments: Cow<'a, RawValue>,
    },
    FunctionCallOutput {
        call_id: Cow<'a, str>,
        output: Content<'a, Piece<'a>>,
    },
    #[serde(untagged)]
    Reasoning(&'a Value),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Piece<'a> {
    InputText {
        text: Cow<'a, str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        prompt_cache_breakpoint: Option<Value>,
    },
    InputImage {
        image_url: Encoded<'a>,
        detail: &'static str,
    },
    InputFile {
        filename: &'a str,
        file_data: Encoded<'a>,
    },
    InputAudio {
        audio_url: Encoded<'a>,
    },
    OutputText {
        text: Cow<'a, str>,
        annotations: [(); 0],
    },
}

impl<'a> Body<'a> {
    pub(super) fn new(
        format: &dyn Format,
        endpoint: &'a Endpoint,
        request: &'a ModelRequest,
    ) -> Self {
        let tool = |ToolSpec { name, description, parameters, .. }: &'a ToolSpec| Tool {
            name,
            description,
            parameters,
            strict: false,
        };
        let mut instructions = Some(&*request.profile.system).filter(|text| !text.is_empty());
        let mut input = Vec::new();
        // The server marks the end of a request itself. Siblings need a mark where they part, and
        // only a message can bear one.
        if let Some(text) = instructions.take_if(|_| format.needs_breakpoints(endpoint)) {
            let prompt_cache_breakpoint = Some(json!({"mode": "explicit"}));
            let content = vec![Piece::InputText { text: text.into(), prompt_cache_breakpoint }];
            input.push(Item::Message { role: "developer", content });
        }
        for Turn { role, parts } in history::mend(&request.messages, format, endpoint) {
            match role {
                Role::Assistant => add_reply(parts, &mut input),
                Role::User | Role::Tool => add_input(parts, &mut input),
            }
        }
        let tools = request.profile.tools.iter().map(tool).collect();
        Self { settings: settings(format, endpoint, request), instructions, tools, input }
    }
}

fn settings(format: &dyn Format, endpoint: &Endpoint, request: &ModelRequest) -> Value {
    let sampling = tuning::settle(format, endpoint, &request.profile);
    let reasoning = sampling.reasoning_effort.map(|effort| {
        fields(json!({"effort": effort, "summary": (effort != Effort::None).then_some("auto")}))
    });
    // OpenAI now encrypts reasoning unasked, and has refused to be asked of other models.
    let reasons = reasoning.is_some() || endpoint.abilities.reasons == Some(true);
    fields(json!({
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
    }))
}

fn add_input<'a>(parts: Vec<Part<'a>>, input: &mut Vec<Item<'a>>) {
    let text_piece = |text| Piece::InputText { text, prompt_cache_breakpoint: None };
    let mut content = Vec::new();
    for part in parts {
        match part {
            Part::Text(text) => content.push(text_piece(text)),
            Part::Media(attachment) => content.push(media_piece(attachment)),
            Part::Result { id, text, media, .. } => {
                let output = Content::of(text, media, text_piece, media_piece);
                input.push(Item::FunctionCallOutput { call_id: id, output });
            }
            Part::Reasoning(_) | Part::Call { .. } => {}
        }
    }
    if !content.is_empty() {
        input.push(Item::Message { role: "user", content });
    }
}

fn media_piece(attachment: Attachment<'_>) -> Piece<'_> {
    let url = attachment.data_url();
    match attachment.media.kind {
        MediaKind::Image => Piece::InputImage { image_url: url, detail: "auto" },
        MediaKind::Audio => Piece::InputAudio { audio_url: url },
        MediaKind::Pdf | MediaKind::Video => {
            Piece::InputFile { filename: &attachment.media.name, file_data: url }
        }
    }
}

/// The server pairs a reasoning item with the item after it by their ids, and refuses either one
/// alone. So reasoning goes back only with what followed it, and ids only with their reasoning.
fn add_reply<'a>(parts: Vec<Part<'a>>, input: &mut Vec<Item<'a>>) {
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
            input.extend(thoughts.drain(..).filter(|_| is_paired).map(Item::Reasoning));
        }
        let field = |name: &str| label?[name].as_str();
        let id = field("id").filter(|_| is_paired);
        input.push(match part {
            Part::Text(text) => Item::Reply {
                role: Role::Assistant,
                status: "completed",
                id,
                phase: field("phase"),
                content: [Piece::OutputText { text, annotations: [] }],
            },
            Part::Call { id: call_id, name, arguments } => {
                Item::FunctionCall { id, call_id, name, arguments }
            }
            Part::Reasoning(_) | Part::Media(_) | Part::Result { .. } => continue,
        });
    }
}

/// An item with no content refers to one that the server was told not to store.
fn stands_alone(item: &Value) -> bool {
    let has = |value: &Value| value.as_str().is_some_and(|text| !text.is_empty());
    has(&item["encrypted_content"]) || has(&item["content"][0]["text"])
}
