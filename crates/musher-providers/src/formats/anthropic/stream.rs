//! The events of a Messages stream.

use musher_protocol::CachedTokens;
use serde::Deserialize;
use serde_json::{json, value::RawValue};

use crate::{
    complaint::Complaint,
    draft::{Draft, Slot},
    failure::Failure,
    format::Decoder,
    formats::json::{Text, field, or_empty, parse},
};

/// The keys of a reasoning block's opaque part. It has one of them, or it cannot be sent back.
pub(super) const SIGNATURE: &str = "signature";
pub(super) const REDACTED: &str = "redacted";

/// The fields stay unread until the type is known, because a new type may give them new shapes.
#[derive(Deserialize)]
struct Event<'a> {
    #[serde(rename = "type", borrow)]
    kind: Option<Text<'a>>,
    index: Option<u64>,
    message: Option<&'a RawValue>,
    content_block: Option<&'a RawValue>,
    delta: Option<&'a RawValue>,
    usage: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
}

#[derive(Deserialize, Default)]
struct Start {
    #[serde(default, deserialize_with = "crate::formats::json::counts")]
    usage: Option<Usage>,
}

/// The start of a block, a delta to one, or a delta to the message.
#[derive(Deserialize, Default)]
struct Piece<'a> {
    #[serde(rename = "type", borrow)]
    kind: Option<Text<'a>>,
    text: Option<Text<'a>>,
    thinking: Option<Text<'a>>,
    signature: Option<Text<'a>>,
    data: Option<Text<'a>>,
    id: Option<Text<'a>>,
    name: Option<Text<'a>>,
    input: Option<&'a RawValue>,
    partial_json: Option<Text<'a>>,
    stop_reason: Option<Text<'a>>,
}

/// Running totals. An event gives only those that it knows.
#[derive(Deserialize, Default)]
struct Usage {
    input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    output_tokens: Option<u64>,
}

#[derive(Default)]
pub(super) struct Stream {
    blocks: Vec<OpenBlock>,
    /// Fresh, written to the cache, and read from it.
    input_tokens: [u64; 3],
}

struct OpenBlock {
    index: Option<u64>,
    slot: Slot,
    signature: Option<String>,
    /// A call's arguments as its start gave them. They count only if no deltas follow.
    input: Option<String>,
}

impl Decoder for Stream {
    fn event(&mut self, data: &str, draft: &mut Draft<'_>) -> Result<(), Failure> {
        let event: Event<'_> = parse(data)?;
        match or_empty(&event.kind) {
            "message_start" => {
                let usage = field::<Start>(event.message)?.usage.unwrap_or_default();
                self.count_input(&usage, draft);
            }
            "content_block_start" => {
                self.start(event.index, &field(event.content_block)?, draft)?
            }
            "content_block_delta" => self.extend(event.index, &field(event.delta)?, draft)?,
            "message_delta" => {
                let usage: Usage = draft.read_usage(event.usage).unwrap_or_default();
                self.count_input(&usage, draft);
                draft.tokens.output = usage.output_tokens.unwrap_or(draft.tokens.output);
                draft.finish_because(or_empty(&field::<Piece<'_>>(event.delta)?.stop_reason))?;
            }
            "message_stop" => draft.has_ended = true,
            kind if kind == "error" || event.error.is_some() => {
                return Err(Complaint::from_event(data).into());
            }
            _ => {}
        }
        Ok(())
    }

    fn close(&mut self, draft: &mut Draft<'_>) {
        for OpenBlock { slot, signature, input, .. } in self.blocks.drain(..) {
            if let Some(signature) = signature {
                draft.set_opaque(slot, json!({SIGNATURE: signature}));
            }
            if let Some(call) = draft.call(slot).filter(|call| call.arguments.is_empty()) {
                call.arguments = input.unwrap_or_default();
            }
        }
    }
}

impl Stream {
    fn start(
        &mut self,
        index: Option<u64>,
        block: &Piece<'_>,
        draft: &mut Draft<'_>,
    ) -> Result<(), Failure> {
        let slot = match or_empty(&block.kind) {
            "text" => draft.open_text()?,
            "thinking" | "redacted_thinking" => draft.open_reasoning()?,
            "tool_use" => draft.open_call(or_empty(&block.id), or_empty(&block.name))?,
            _ => return Ok(()),
        };
        draft.append(slot, or_empty(&block.text))?;
        draft.append(slot, or_empty(&block.thinking))?;
        let (signature, redacted) = (or_empty(&block.signature), or_empty(&block.data));
        let input = block.input.map(RawValue::get);
        draft.count(signature.len() + redacted.len() + input.map_or(0, str::len))?;
        if !redacted.is_empty() {
            draft.set_opaque(slot, json!({REDACTED: redacted}));
        }
        let signature = (!signature.is_empty()).then(|| signature.into());
        self.blocks.push(OpenBlock { index, slot, signature, input: input.map(Into::into) });
        Ok(())
    }

    fn extend(
        &mut self,
        index: Option<u64>,
        delta: &Piece<'_>,
        draft: &mut Draft<'_>,
    ) -> Result<(), Failure> {
        let is_meant = |block: &&mut OpenBlock| index.is_none() || block.index == index;
        let Some(block) = self.blocks.iter_mut().rfind(is_meant) else {
            // Text is kept even if its block never started. Other blocks are of unknown types.
            if or_empty(&delta.kind) == "text_delta" {
                let text = delta.text.as_deref().map(|text| Text(text.into()));
                let start = Piece { kind: Some(Text("text".into())), text, ..Piece::default() };
                self.start(index, &start, draft)?;
            }
            return Ok(());
        };
        match or_empty(&delta.kind) {
            "text_delta" => draft.append(block.slot, or_empty(&delta.text)),
            "thinking_delta" => draft.append(block.slot, or_empty(&delta.thinking)),
            "input_json_delta" => draft.append(block.slot, or_empty(&delta.partial_json)),
            "signature_delta" => {
                let signature = or_empty(&delta.signature);
                block.signature = Some(signature.into());
                draft.count(signature.len())
            }
            _ => Ok(()),
        }
    }

    fn count_input(&mut self, usage: &Usage, draft: &mut Draft<'_>) {
        let counts =
            [usage.input_tokens, usage.cache_creation_input_tokens, usage.cache_read_input_tokens];
        for (total, count) in self.input_tokens.iter_mut().zip(counts) {
            *total = count.filter(|&count| count > 0).unwrap_or(*total);
        }
        draft.tokens.input = self.input_tokens.into_iter().fold(0, u64::saturating_add);
        let [_, written, read] = self.input_tokens;
        draft.cached = CachedTokens { read, written };
    }
}
