//! The body of a Messages request.

use std::borrow::Cow;

use musher_protocol::{
    Dialect, Effort, Endpoint, MediaKind, ModelRequest, Profile, Reasoning, Role, ToolSpec,
};
use serde::Serialize;
use serde_json::{Value, json};

use super::stream::{REDACTED, SIGNATURE};
use crate::{
    dialect,
    format::{Body, Format},
    formats::json::{cache_mark, fields, marked_system, result_content},
    history::{self, Part, Turn},
    media::Attachment,
    tuning,
};

/// The API demands a cap, and thinking counts against it. This is what Anthropic advises for long
/// agentic turns,
const ADVISED_MAX_TOKENS: u64 = 128_000;
/// this is what every model since Claude 4.5 takes,
const RECENT_MAX_TOKENS: u64 = 64_000;
/// and this is for the others.
const SAFE_MAX_TOKENS: u64 = 32_000;
/// The smallest thinking budget that the API takes.
const MIN_THINKING_TOKENS: u64 = 1024;

#[derive(Serialize)]
struct Message<'a> {
    role: Role,
    content: Vec<Marked<'a>>,
}

#[derive(Serialize)]
struct Marked<'a> {
    #[serde(flatten)]
    block: Block<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_control: Option<Value>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block<'a> {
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
        input: Value,
    },
    ToolResult {
        tool_use_id: Cow<'a, str>,
        content: Value,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        is_error: bool,
    },
    /// Text or media, as a result holds them too.
    #[serde(untagged)]
    Piece(Value),
}

#[derive(Serialize)]
struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    input_schema: &'a Value,
}

pub(super) fn body(format: &dyn Format, endpoint: &Endpoint, request: &ModelRequest) -> Body {
    let Profile { system, tools, .. } = &*request.profile;
    let tools =
        Vec::from_iter(tools.iter().map(|ToolSpec { name, description, parameters, .. }| Tool {
            name,
            description,
            input_schema: parameters,
        }));
    let mut messages = alternate(history::mend(&request.messages, format, endpoint));
    let mark = cache_mark(format, endpoint, request);
    mark_breakpoints(&mut messages, &mark);
    let mut body = settings(format, endpoint, &request.profile);
    if !system.trim_start().is_empty() {
        // This breakpoint covers the tools too, and is the one that sibling agents share.
        body["system"] = marked_system(&request.profile, "text", "cache_control", mark);
    }
    Body::new(fields(body), &tools, &messages)
}

fn settings(format: &dyn Format, endpoint: &Endpoint, profile: &Profile) -> Value {
    let (sampling, abilities) = (tuning::settle(format, endpoint, profile), &endpoint.abilities);
    let version = dialect::version(&endpoint.model, "claude");
    let advised = match abilities.output_limit {
        _ if version < Some((4, 5)) => SAFE_MAX_TOKENS,
        Some(_) => ADVISED_MAX_TOKENS,
        None => RECENT_MAX_TOKENS,
    };
    // The cap counts against the window, so a small window must keep room for the history.
    let bounds = [abilities.output_limit, abilities.context_window.map(|window| window / 4)];
    let default_cap = bounds.into_iter().flatten().fold(advised, u64::min).max(1);
    let cap = sampling.max_output_tokens.unwrap_or(default_cap);
    let is_adaptive = version >= Some((4, 6));
    // Thinking rules out the sampling settings, so whoever has set one has chosen against it.
    let thinks_unasked = abilities.reasons != Some(false)
        && version >= Some((4, 5))
        && sampling == dialect::without_sampling(sampling);
    let (thinking, output_config) = match sampling.reasoning_effort {
        None if !thinks_unasked => (None, None),
        Some(Effort::None) => (Some(json!({"type": "disabled"})), None),
        effort if is_adaptive => {
            let thinking = json!({"type": "adaptive", "display": "summarized"});
            (Some(thinking), effort.map(|effort| json!({"effort": effort})))
        }
        effort => {
            let effort = effort.unwrap_or(Effort::Medium);
            // Thinking counts against the cap, and the answer needs some of it.
            let budget = tuning::thinking_budget(effort).min(cap - cap.div_ceil(4));
            let thinking = json!({"type": "enabled", "budget_tokens": budget});
            ((budget >= MIN_THINKING_TOKENS).then_some(thinking), None)
        }
    };
    // MiniMax has no levels, and does not think unless it is asked to.
    let is_minimax = endpoint.dialect == Dialect::Minimax;
    let is_off = sampling.reasoning_effort == Some(Effort::None);
    let thinking = if is_minimax && !is_off { Some(json!({"type": "adaptive"})) } else { thinking };
    json!({
        "model": endpoint.model,
        "max_tokens": cap,
        "stream": true,
        "thinking": thinking,
        "output_config": output_config,
        "temperature": sampling.temperature,
        "top_p": sampling.top_p,
        "top_k": sampling.top_k,
    })
}

/// Joins neighbours of the same role, such as tool results and the steers after them.
fn alternate(turns: Vec<Turn<'_>>) -> Vec<Message<'_>> {
    let mut messages = Vec::<Message>::new();
    for Turn { role, parts } in turns {
        let role = if role == Role::Tool { Role::User } else { role };
        let blocks =
            parts.into_iter().filter_map(block).map(|block| Marked { block, cache_control: None });
        match messages.last_mut() {
            Some(last) if last.role == role => last.content.extend(blocks),
            _ => messages.push(Message { role, content: blocks.collect() }),
        }
    }
    messages
}

fn block(part: Part<'_>) -> Option<Block<'_>> {
    Some(match part {
        Part::Text(text) => Block::Piece(text_block(&text)),
        Part::Media(attachment) => Block::Piece(media_block(attachment)),
        Part::Reasoning(Reasoning { text, opaque, .. }) => match opaque[SIGNATURE].as_str() {
            Some(signature) => Block::Thinking { thinking: text, signature },
            None => Block::RedactedThinking { data: opaque[REDACTED].as_str()? },
        },
        Part::Call { id, name, arguments } => Block::ToolUse { id, name, input: arguments.object },
        Part::Result { id, text, media, is_error, .. } => {
            let content = result_content(&text, media, text_block, media_block);
            Block::ToolResult { tool_use_id: id, content, is_error }
        }
    })
}

fn text_block(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn media_block(file: Attachment<'_>) -> Value {
    json!({
        "type": if file.media.kind == MediaKind::Image { "image" } else { "document" },
        "source": {"type": "base64", "media_type": file.media.media_type, "data": file.base64()},
    })
}

/// Marks the end of this request, to be written to the cache, and the end of the one before, to be
/// read. The server looks only some twenty blocks back from a mark, and a batch can be longer.
fn mark_breakpoints(messages: &mut [Message], mark: &Value) {
    let latest = messages.iter_mut().rev().filter(|it| it.role == Role::User).take(2);
    for block in latest.filter_map(|message| message.content.last_mut()) {
        block.cache_control = Some(mark.clone());
    }
}
