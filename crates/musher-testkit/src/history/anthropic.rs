//! Messages requests.

use std::cell::LazyCell;

use super::*;
use crate::signatures::{Binding, prefixes, thinking_in};

const MAX_CACHE_BREAKPOINTS: usize = 4;
const MIN_THINKING_TOKENS: u64 = 1024;
const BINDING_BETA: &str = "thinking-binding-controls-2026-08-01";

impl History {
    pub(super) fn read_anthropic(&mut self, headers: &[(String, String)], body: &Value) -> Checked {
        let has = |name, text| headers.iter().any(|it| it.0 == name && it.1.contains(text));
        require(has("anthropic-version", ""), "anthropic-version: header is required")?;
        let is_known =
            body["thinking"]["block_binding"].is_null() || has("anthropic-beta", BINDING_BETA);
        require(is_known, "block_binding: Extra inputs are not permitted")?;
        require(body["max_tokens"].as_u64().is_some_and(|cap| cap > 0), "no `max_tokens`")?;
        check_thinking(body)?;
        let (messages, tools) = (list(&body["messages"]), list(&body["tools"]));
        let blocks = messages.iter().flat_map(|message| list(&message["content"]));
        let blocks: Vec<_> = tools.iter().chain(list(&body["system"])).chain(blocks).collect();
        check_cache_marks(&blocks)?;
        check_signatures(body)?;
        blocks.into_iter().try_for_each(check_anthropic_block)?;

        self.system = text_of(&body["system"]);
        for tool in tools.iter().filter(|it| it["type"] != "web_search_20250305") {
            self.push_tool(Api::Anthropic, tool, &tool["input_schema"])?;
        }
        for message in messages {
            let content = &message["content"];
            let is_empty = list(content).is_empty() && text_of(content).trim().is_empty();
            require(!is_empty, "all messages must have non-empty content")?;
            match string(message, "role")? {
                "user" => self.read_anthropic_user(content)?,
                "assistant" => {
                    let ends_well = list(content).last().is_none_or(|it| it["type"] != "thinking");
                    require(
                        ends_well,
                        "The final block in an assistant message cannot be `thinking`.",
                    )?;
                    let calls = list(content).iter().filter(|block| block["type"] == "tool_use");
                    let calls = calls.map(anthropic_call).collect::<Checked<_>>()?;
                    self.messages.push(Message::Assistant { text: text_of(content), calls });
                }
                role => return Err(format!("unknown role `{role}`").into()),
            }
        }
        let ends_with_user = messages.last().is_none_or(|last| last["role"] == "user");
        require(ends_with_user, "the conversation must end with a user message")
    }

    fn read_anthropic_user(&mut self, content: &Value) -> Checked {
        self.messages.extend(content.as_str().map(|text| Message::User(text.into())));
        for block in list(content) {
            match string(block, "type")? {
                "text" => self.messages.push(Message::User(string(block, "text")?.into())),
                "image" | "document" => self.read_anthropic_media(block)?,
                "tool_result" => {
                    let mut media =
                        list(&block["content"]).iter().filter(|it| it["type"] != "text");
                    media.try_for_each(|block| self.read_anthropic_media(block))?;
                    let (text, is_error) = (text_of(&block["content"]), block["is_error"] == true);
                    require(!(is_error && text.is_empty()), "a failed result needs content")?;
                    self.push_result(string(block, "tool_use_id")?, text, is_error);
                }
                kind => return Err(format!("a user message cannot hold `{kind}`").into()),
            }
        }
        Ok(())
    }

    fn read_anthropic_media(&mut self, block: &Value) -> Checked {
        let media_type = string(&block["source"], "media_type")?;
        let expected = match media_type {
            "image/png" | "image/jpeg" | "image/gif" | "image/webp" => "image",
            "application/pdf" => "document",
            other => return Err(format!("`{other}` is not a supported media type").into()),
        };
        require(block["type"] == expected, "the block does not suit its media type")?;
        self.push_media(media_type, string(&block["source"], "data")?)
    }
}

fn check_thinking(body: &Value) -> Checked {
    let thinking = &body["thinking"];
    if let Some(budget) = thinking["budget_tokens"].as_u64() {
        let allowed = MIN_THINKING_TOKENS..body["max_tokens"].as_u64().unwrap_or(0);
        require(allowed.contains(&budget), "`budget_tokens` is out of range")?;
    }
    let thinks = thinking["type"] == "enabled" || thinking["type"] == "adaptive";
    let samples = !(body["temperature"].is_null() && body["top_k"].is_null());
    require(!(thinks && samples), "thinking cannot be combined with sampling")
}

fn check_cache_marks(blocks: &[&Value]) -> Checked {
    let marks = Vec::from_iter(blocks.iter().filter_map(|block| block.get("cache_control")));
    require(marks.len() <= MAX_CACHE_BREAKPOINTS, "too many `cache_control` blocks")?;
    let is_ordered = marks.is_sorted_by_key(|mark| mark["ttl"] != "1h");
    require(is_ordered, "a ttl='1h' cache_control block must not come after a ttl='5m' one")
}

/// Thinking may be left out from the start or the end of a history, but not from its middle.
fn check_signatures(body: &Value) -> Checked {
    let drops = body["thinking"]["block_binding"]["prefix_mismatch_behavior"] == "drop_block";
    let (messages, mut previous) = (list(&body["messages"]), None);
    let prefix = LazyCell::new(|| Vec::from_iter(prefixes(body)));
    for (index, block) in thinking_in(messages) {
        let invalid =
            format!("messages.{index}.content.0: Invalid `signature` in `thinking` block");
        let (signature, text) = (string(block, "signature")?, string(block, "thinking")?);
        let found = Binding::new(text, prefix[index], previous.unwrap_or_default());
        let signed =
            Binding::parse(signature).filter(|it| it.text == found.text).ok_or(&invalid)?;
        let is_in_place = signed.prefix == found.prefix && (previous.is_none() || signed == found);
        let moved = format!("{invalid}. The block is bound to a different conversation.");
        require(is_in_place || drops, &moved)?;
        previous = Some(signature);
    }
    Ok(())
}

fn check_anthropic_block(block: &Value) -> Checked {
    match block["type"].as_str() {
        Some("text") => require(!string(block, "text")?.trim().is_empty(), "a blank text block"),
        Some("thinking") => {
            require(block["cache_control"].is_null(), "thinking cannot have `cache_control`")
        }
        _ => Ok(()),
    }
}

fn anthropic_call(block: &Value) -> Checked<Call> {
    require(block["input"].is_object(), "`input` must be an object")?;
    let (id, name) = (identifier(block, "id")?, identifier(block, "name")?);
    Ok(Call { id, name, arguments: block["input"].clone() })
}
