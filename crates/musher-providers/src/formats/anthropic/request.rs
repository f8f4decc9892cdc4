//! The body of a Messages request.

use std::borrow::Cow;

use musher_protocol::{Effort, Endpoint, MediaKind, ModelRequest, Profile, Role, ToolSpec};
use serde::Serialize;
use serde_json::{Value, json, value::RawValue};

use super::stream::{REDACTED, SIGNATURE};
use crate::{
    dialect,
    format::Format,
    formats::json::{CacheControl, Content, fields},
    history::{self, Part, Turn},
    media::{Attachment, Encoded},
    tuning,
};

/// The API demands a cap. This one leaves room for thinking and a large file, and every model
/// since Claude 3.7 takes it.
const DEFAULT_MAX_TOKENS: u64 = 32_000;
/// The smallest thinking budget that the API takes.
const MIN_THINKING_TOKENS: u64 = 1024;

#[derive(Serialize)]
pub(super) struct Body<'a> {
    #[serde(flatten)]
    settings: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    system: Option<[Block<'a>; 1]>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    messages: Vec<Message<'a>>,
}

#[derive(Serialize)]
struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    input_schema: &'a Value,
}

#[derive(Serialize)]
struct Message<'a> {
    role: Role,
    content: Vec<Block<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block<'a> {
    Text {
        text: Cow<'a, str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        cache_control: Option<CacheControl>,
    },
    Image(File<'a>),
    Document(File<'a>),
    Thinking {
        thinking: &'a str,
        signature: &'a str,
    },
    RedactedThinking {
        data: &'a str,
    },
    ToolUse {
        id: Cow<'a, str>,
        name: &'a str,
        input: Cow<'a, RawValue>,
    },
    ToolResult {
        tool_use_id: Cow<'a, str>,
        content: Content<'a, Block<'a>>,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        is_error: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        cache_control: Option<CacheControl>,
    },
}

#[derive(Serialize)]
struct File<'a> {
    source: Source<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_control: Option<CacheControl>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "base64")]
struct Source<'a> {
    media_type: &'a str,
    data: Encoded<'a>,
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
            input_schema: parameters,
        };
        // This breakpoint covers the tools too, and is the one that sibling agents share.
        let system = Some(&request.profile.system)
            .filter(|text| !text.trim_start().is_empty())
            .map(|text| Block::Text {
                text: text.into(),
                cache_control: Some(CacheControl::Ephemeral),
            });
        let mut messages = alternate(history::mend(&request.messages, format, endpoint));
        mark_breakpoints(&mut messages);
        Self {
            settings: settings(format, endpoint, &request.profile),
            system: system.map(|block| [block]),
            tools: request.profile.tools.iter().map(tool).collect(),
            messages,
        }
    }
}

fn settings(format: &dyn Format, endpoint: &Endpoint, profile: &Profile) -> Value {
    let (sampling, abilities) = (tuning::settle(format, endpoint, profile), &endpoint.abilities);
    // The cap counts against the window, so a small window must keep room for the history.
    let bounds = [abilities.output_limit, abilities.context_window.map(|window| window / 4)];
    let default_cap = bounds.into_iter().flatten().fold(DEFAULT_MAX_TOKENS, u64::min).max(1);
    let cap = sampling.max_output_tokens.unwrap_or(default_cap);
    let is_adaptive = dialect::version(&endpoint.model, "claude") >= Some((4, 6));
    let (thinking, output_config) = match sampling.reasoning_effort {
        None => (None, None),
        Some(Effort::None) => (Some(json!({"type": "disabled"})), None),
        Some(effort) if is_adaptive => {
            let thinking = json!({"type": "adaptive", "display": "summarized"});
            (Some(thinking), Some(json!({"effort": effort})))
        }
        Some(effort) => {
            // Thinking counts against the cap, and the answer needs some of it.
            let budget = tuning::thinking_budget(effort).min(cap - cap.div_ceil(4));
            let thinking = json!({"type": "enabled", "budget_tokens": budget});
            ((budget >= MIN_THINKING_TOKENS).then_some(thinking), None)
        }
    };
    fields(json!({
        "model": endpoint.model,
        "max_tokens": cap,
        "stream": true,
        "thinking": thinking,
        "output_config": output_config,
        "temperature": sampling.temperature,
        "top_p": sampling.top_p,
        "top_k": sampling.top_k,
    }))
}

/// Joins neighbours of the same role, such as tool results and the steers after them.
fn alternate(turns: Vec<Turn<'_>>) -> Vec<Message<'_>> {
    let mut messages = Vec::<Message<'_>>::with_capacity(turns.len());
    for Turn { role, parts } in turns {
        let role = if role == Role::Tool { Role::User } else { role };
        let blocks = parts.into_iter().filter_map(block);
        match messages.last_mut() {
            Some(last) if last.role == role => last.content.extend(blocks),
            _ => messages.push(Message { role, content: blocks.collect() }),
        }
    }
    messages
}

fn block(part: Part<'_>) -> Option<Block<'_>> {
    Some(match part {
        Part::Text(text) => text_block(text),
        Part::Media(attachment) => media_block(attachment),
        Part::Reasoning(reasoning) => match reasoning.opaque[SIGNATURE].as_str() {
            Some(signature) => Block::Thinking { thinking: &reasoning.text, signature },
            None => Block::RedactedThinking { data: reasoning.opaque[REDACTED].as_str()? },
        },
        Part::Call { id, name, arguments } => Block::ToolUse { id, name, input: arguments },
        Part::Result { id, text, media, is_error, .. } => {
            let content = Content::of(text, media, text_block, media_block);
            Block::ToolResult { tool_use_id: id, content, is_error, cache_control: None }
        }
    })
}

fn text_block(text: Cow<'_, str>) -> Block<'_> {
    Block::Text { text, cache_control: None }
}

fn media_block(attachment: Attachment<'_>) -> Block<'_> {
    let source = Source { media_type: &attachment.media.media_type, data: attachment.base64() };
    let file = File { source, cache_control: None };
    if attachment.media.kind == MediaKind::Image {
        Block::Image(file)
    } else {
        Block::Document(file)
    }
}

/// Marks the end of this request, to be written to the cache, and the end of the one before, to be
/// read. The server looks only some twenty blocks back from a mark, and a batch can be longer.
fn mark_breakpoints(messages: &mut [Message<'_>]) {
    for message in messages.iter_mut().rev().filter(|message| message.role == Role::User).take(2) {
        if let Some(
            Block::Text { cache_control, .. }
            | Block::ToolResult { cache_control, .. }
            | Block::Image(File { cache_control, .. })
            | Block::Document(File { cache_control, .. }),
        ) = message.content.last_mut()
        {
            *cache_control = Some(CacheControl::Ephemeral);
        }
    }
}
