//! The body of a Chat Completions request.

use std::{borrow::Cow, sync::LazyLock};

use musher_protocol::{
    Dialect, Endpoint, Media, MediaKind, ModelRequest, Reasoning, Role, ToolSpec,
};
use serde::Serialize;
use serde_json::{Value, json, value::RawValue};

use super::{
    settings,
    stream::{CALL_EXTRAS, DETAILS, FIELD},
};
use crate::{
    format::Format,
    formats::gemini,
    formats::json::{CacheControl, Content, as_string},
    history::{self, NO_REPLY, Part, Turn},
    media::{Attachment, Encoded},
};

static UNSIGNED: LazyLock<Value> =
    LazyLock::new(|| json!({"google": {"thought_signature": gemini::request::NO_SIGNATURE}}));

#[derive(Serialize)]
pub(super) struct Body<'a> {
    #[serde(flatten)]
    settings: Value,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    messages: Vec<Message<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", content = "function", rename_all = "snake_case")]
enum Tool<'a> {
    Function { name: &'a str, description: &'a str, parameters: Cow<'a, Value> },
}

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "snake_case")]
enum Message<'a> {
    System { content: Content<'a, Piece<'a>> },
    User { content: Content<'a, Piece<'a>> },
    Assistant(Assistant<'a>),
    Tool { tool_call_id: Cow<'a, str>, content: Cow<'a, str> },
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Piece<'a> {
    Text {
        text: Cow<'a, str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        cache_control: Option<CacheControl>,
    },
    ImageUrl {
        image_url: Link<'a>,
    },
    VideoUrl {
        video_url: Link<'a>,
    },
    File {
        file: File<'a>,
    },
    InputAudio {
        input_audio: Audio<'a>,
    },
    // The rest are Mistral's.
    DocumentUrl {
        document_url: Encoded<'a>,
    },
    #[serde(rename = "input_audio")]
    BareAudio {
        input_audio: Encoded<'a>,
    },
    Thinking {
        thinking: Vec<Piece<'a>>,
    },
}

#[derive(Serialize)]
struct Link<'a> {
    url: Encoded<'a>,
}

#[derive(Serialize)]
struct File<'a> {
    filename: &'a str,
    file_data: Encoded<'a>,
}

#[derive(Serialize)]
struct Audio<'a> {
    data: Encoded<'a>,
    format: Option<&'static str>,
}

#[derive(Serialize, Default)]
struct Assistant<'a> {
    content: Option<Content<'a, Piece<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_content: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_details: Option<&'a Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<Call<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Call<'a> {
    id: Cow<'a, str>,
    function: Function<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<&'a Value>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    #[serde(serialize_with = "as_string")]
    arguments: Cow<'a, RawValue>,
}

impl<'a> Body<'a> {
    pub(super) fn new(
        format: &dyn Format,
        endpoint: &'a Endpoint,
        request: &'a ModelRequest,
    ) -> Self {
        let tool = |ToolSpec { name, description, parameters, .. }: &'a ToolSpec| {
            let parameters = match endpoint.dialect {
                Dialect::Gemini => Cow::Owned(gemini::schema::narrow(parameters)),
                _ => Cow::Borrowed(parameters),
            };
            Tool::Function { name, description, parameters }
        };
        let mut messages = Vec::with_capacity(request.messages.len() + 1);
        let text = Cow::from(&request.profile.system);
        if !text.is_empty() {
            // The mark on the whole request serves the next turn, and this one serves siblings.
            let content = if format.needs_breakpoints(endpoint) {
                let cache_control = Some(CacheControl::Ephemeral);
                Content::Pieces(vec![Piece::Text { text, cache_control }])
            } else {
                Content::Text(text)
            };
            messages.push(Message::System { content });
        }
        for turn in history::mend(&request.messages, format, endpoint) {
            add_turn(turn, endpoint.dialect, &mut messages);
        }
        let tools = request.profile.tools.iter().map(tool).collect();
        Self { settings: settings::of(format, endpoint, &request.profile), tools, messages }
    }
}

fn add_turn<'a>(Turn { role, parts }: Turn<'a>, dialect: Dialect, messages: &mut Vec<Message<'a>>) {
    let (mut pieces, mut tool_calls, mut reasoning) = (Vec::new(), Vec::new(), None);
    for part in parts {
        match part {
            Part::Text(more) => match pieces.last_mut() {
                Some(Piece::Text { text, .. }) => text.to_mut().extend(["\n\n", &more]),
                _ => pieces.push(text_piece(more)),
            },
            Part::Media(attachment) => pieces.push(media_piece(attachment, dialect)),
            Part::Reasoning(own) => reasoning = Some(own),
            Part::Call { id, name, arguments } => {
                let function = Function { name, arguments };
                tool_calls.push(Call { id, function, extra_content: None });
            }
            Part::Result { id, text, .. } => {
                messages.push(Message::Tool { tool_call_id: id, content: text });
            }
        }
    }
    if let Some(reasoning) = reasoning.filter(|it| it.opaque[FIELD] == "content") {
        let thinking = vec![text_piece(Cow::from(&reasoning.text))];
        pieces.insert(0, Piece::Thinking { thinking });
    }
    let content = match &mut pieces[..] {
        [] => None,
        [Piece::Text { text, .. }] => Some(Content::Text(std::mem::take(text))),
        _ => Some(Content::Pieces(pieces)),
    };
    if role == Role::Assistant {
        let assistant = Assistant { content, tool_calls, ..Assistant::default() };
        messages.push(Message::Assistant(assistant.with_reasoning(reasoning, dialect)));
    } else if let Some(content) = content {
        // Mistral refuses a user message straight after a result.
        if dialect == Dialect::Mistral && matches!(messages.last(), Some(Message::Tool { .. })) {
            let content = Some(Content::Text(NO_REPLY.into()));
            messages.push(Message::Assistant(Assistant { content, ..Assistant::default() }));
        }
        messages.push(Message::User { content });
    }
}

fn text_piece(text: Cow<'_, str>) -> Piece<'_> {
    Piece::Text { text, cache_control: None }
}

fn media_piece(attachment: Attachment<'_>, dialect: Dialect) -> Piece<'_> {
    let (media, url, data) = (attachment.media, attachment.data_url(), attachment.base64());
    match (media.kind, dialect) {
        (MediaKind::Image, _) => Piece::ImageUrl { image_url: Link { url } },
        (MediaKind::Video, _) => Piece::VideoUrl { video_url: Link { url } },
        (MediaKind::Pdf, Dialect::Mistral) => Piece::DocumentUrl { document_url: url },
        (MediaKind::Pdf, _) => Piece::File { file: File { filename: &media.name, file_data: url } },
        (MediaKind::Audio, Dialect::Mistral) => Piece::BareAudio { input_audio: data },
        (MediaKind::Audio, _) => {
            Piece::InputAudio { input_audio: Audio { data, format: audio_format(media) } }
        }
    }
}

impl<'a> Assistant<'a> {
    /// Puts reasoning back where it came from, and fills the gaps that a server would refuse.
    fn with_reasoning(mut self, reasoning: Option<&'a Reasoning>, dialect: Dialect) -> Self {
        if let Some(Reasoning { text, opaque, .. }) = reasoning {
            match (opaque.get(DETAILS), opaque[FIELD].as_str()) {
                (Some(details), _) => self.reasoning_details = Some(details),
                (None, Some("reasoning")) => self.reasoning = Some(text),
                (None, Some("reasoning_content")) => self.reasoning_content = Some(text),
                (None, _) => {}
            }
            for (index, call) in self.tool_calls.iter_mut().enumerate() {
                call.extra_content = opaque[CALL_EXTRAS].get(index).filter(|it| !it.is_null());
            }
        }
        match (dialect, self.tool_calls.first_mut()) {
            (Dialect::Deepseek, _) => _ = self.reasoning_content.get_or_insert(""),
            (Dialect::Gemini, Some(first)) => _ = first.extra_content.get_or_insert(&UNSIGNED),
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
