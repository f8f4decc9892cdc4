//! The chunks of a Chat Completions stream.

use musher_protocol::{Finish, ToolCall};
use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::{Map, Value, json};

use crate::{
    complaint::Complaint,
    draft::{BLOCK_OVERHEAD_BYTES, Draft, Slot},
    failure::Failure,
    format::Decoder,
    formats::json::{
        arguments_of, cached_tokens, count, items, malformed, prose, shaped, text, wrapped,
    },
};

/// Keys of a reasoning block's opaque part: the field that the text came in and goes back in,
pub(super) const FIELD: &str = "field";
/// OpenRouter's `reasoning_details`,
pub(super) const DETAILS: &str = "details";
/// and for each call its `extra_content`, where Gemini puts a signature.
pub(super) const CALL_EXTRAS: &str = "call_extras";

/// One of OpenRouter's `reasoning_details`. It streams in pieces and must go back whole.
#[derive(Deserialize, Serialize)]
struct Detail {
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    summary: Option<String>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Default)]
pub(super) struct Stream {
    text: Option<Slot>,
    reasoning: Option<Slot>,
    reasoning_field: Option<&'static str>,
    details: Vec<Detail>,
    calls: Vec<OpenCall>,
    /// A refusal still ends with the reason `stop`.
    has_refused: bool,
}

struct OpenCall {
    index: Option<i64>,
    slot: Slot,
    extra: Value,
}

impl Decoder for Stream {
    fn event(&mut self, chunk: &Value, draft: &mut Draft<'_>) -> Result<(), Failure> {
        if draft.stops_for_ollama && chunk["system_fingerprint"] == "fp_ollama" {
            return Err(Failure::Ollama);
        }
        if let usage @ Value::Object(_) = &chunk["usage"] {
            draft.note_charge(usage);
            draft.tokens.input = count(&usage["prompt_tokens"]);
            // Some servers count reasoning only in the total.
            let rest = count(&usage["total_tokens"]).saturating_sub(draft.tokens.input);
            draft.tokens.output = count(&usage["completion_tokens"]).max(rest);
            draft.cached = cached_tokens(&usage["prompt_tokens_details"]);
            // DeepSeek's name for cached tokens.
            draft.cached.read =
                usage["prompt_cache_hit_tokens"].as_u64().unwrap_or(draft.cached.read);
        }
        let Some(choice) = items(&chunk["choices"])?.first() else { return Ok(()) };
        if !choice["error"].is_null() {
            return Err(Complaint::from_event(&choice["error"].to_string()).into());
        }
        let delta = &*wrapped(&shaped(choice)?["delta"], "content")?;
        self.take_reasoning(delta, draft)?;
        self.take_text(delta, draft)?;
        for fragment in items(&delta["tool_calls"])? {
            self.take_fragment(fragment, draft)?;
        }
        draft.finish_because(text(&choice["finish_reason"])?, &choice["native_finish_reason"])
    }

    fn close(&mut self, draft: &mut Draft<'_>) {
        if self.has_refused {
            draft.finish = draft.finish.and(Some(Finish::Refused));
        }
        let Some(slot) = self.reasoning else { return };
        let mut opaque = json!({FIELD: self.reasoning_field});
        if !self.details.is_empty() {
            opaque[DETAILS] = json!(self.details);
        }
        if self.calls.iter().any(|call| !call.extra.is_null()) {
            opaque[CALL_EXTRAS] = self.calls.drain(..).map(|call| call.extra).collect();
        }
        draft.set_opaque(slot, opaque);
    }
}

impl Stream {
    fn take_text(&mut self, delta: &Value, draft: &mut Draft<'_>) -> Result<(), Failure> {
        match &delta["content"] {
            Value::Array(parts) => {
                for part in parts {
                    let part = wrapped(part, "text")?;
                    for thought in items(&part["thinking"])? {
                        self.reasoning_field = Some("content");
                        self.add_reasoning(text(&thought["text"])?, draft)?;
                    }
                    self.add_text(&prose(&part["text"])?, draft)?;
                }
            }
            content => self.add_text(&prose(content)?, draft)?,
        }
        let refusal = text(&delta["refusal"])?;
        self.has_refused |= !refusal.is_empty();
        self.add_text(refusal, draft)
    }

    fn add_text(&mut self, text: &str, draft: &mut Draft<'_>) -> Result<(), Failure> {
        if text.is_empty() {
            return Ok(());
        }
        let slot = self.text.map_or_else(|| draft.open_text(), Ok)?;
        draft.append(*self.text.insert(slot), text)
    }

    /// Makes the block even for no text: it also carries what has to go back with the calls.
    fn add_reasoning(&mut self, text: &str, draft: &mut Draft<'_>) -> Result<(), Failure> {
        let slot = self.reasoning.map_or_else(|| draft.open_reasoning(), Ok)?;
        draft.append(*self.reasoning.insert(slot), text)
    }

    fn take_reasoning(&mut self, delta: &Value, draft: &mut Draft<'_>) -> Result<(), Failure> {
        // A server that is renaming the field sends the same text in both.
        let field =
            if prose(&delta["reasoning"])?.is_empty() { "reasoning_content" } else { "reasoning" };
        if !delta[field].is_null() {
            let text = prose(&delta[field])?;
            if !text.is_empty() || self.reasoning_field.is_none() {
                self.reasoning_field = Some(field);
            }
            self.add_reasoning(&text, draft)?;
        }
        for raw in items(&delta["reasoning_details"])? {
            self.add_reasoning("", draft)?;
            let detail = Detail::deserialize(raw).map_err(|_| malformed(raw))?;
            match self.details.last_mut().filter(|last| last.goes_on_in(&detail)) {
                Some(last) => draft.count(last.absorb(detail))?,
                None => {
                    draft.count(raw.to_string().len() + BLOCK_OVERHEAD_BYTES)?;
                    self.details.push(detail);
                }
            }
        }
        Ok(())
    }

    /// Takes a piece of a tool call.
    fn take_fragment(&mut self, fragment: &Value, draft: &mut Draft<'_>) -> Result<(), Failure> {
        let function = shaped(&shaped(fragment)?["function"])?;
        let (index, id, name) =
            (fragment["index"].as_i64(), text(&fragment["id"])?, text(&function["name"])?);
        let arguments = arguments_of(&function["arguments"]);
        let latest = self.calls.iter().rposition(|open| match index {
            Some(_) => open.index == index,
            None => id.is_empty() || draft.call(open.slot).is_some_and(|call| call.id == id),
        });
        let continued = latest.filter(|&at| {
            let call = draft.call(self.calls[at].slot);
            call.is_some_and(|call| !starts_another(call, id, name, &arguments))
        });
        if continued.is_none() {
            // Some servers pad a stream with empty fragments.
            if id.is_empty() && name.is_empty() && arguments.is_empty() {
                return Ok(());
            }
            let slot = draft.open_call(id, name)?;
            self.calls.push(OpenCall { index, slot, extra: Value::Null });
        }
        let at = continued.unwrap_or(self.calls.len() - 1);
        let slot = self.calls[at].slot;
        if let Some(call) = draft.call(slot).filter(|call| call.name.is_empty()) {
            call.name = name.into();
            draft.count(name.len())?;
        }
        if let Some(extra) = fragment.get("extra_content").filter(|extra| !extra.is_null()) {
            draft.count(extra.to_string().len())?;
            self.calls[at].extra = extra.clone();
            self.add_reasoning("", draft)?;
        }
        draft.append(slot, &arguments)
    }
}

/// Whether a fragment in the place of `call` is the start of another. Some servers give every call
/// the same index or id, and others repeat the name, or change the id, in every fragment.
fn starts_another(call: &ToolCall, id: &str, name: &str, arguments: &str) -> bool {
    if name.is_empty() || call.name.is_empty() {
        return false;
    }
    let has_other_id = !id.is_empty() && !call.id.is_empty() && id != call.id;
    let is_whole = || serde_json::from_str::<IgnoredAny>(&call.arguments).is_ok();
    name != call.name || has_other_id || (arguments.starts_with('{') && is_whole())
}

impl Detail {
    fn goes_on_in(&self, next: &Self) -> bool {
        let is_same = |field| self.rest.get(field) == next.rest.get(field);
        let is_signed = self.rest.get("signature").is_some_and(|it| !it.is_null() && it != "");
        (self.text.is_some() || self.summary.is_some())
            && !is_signed
            && is_same("type")
            && is_same("index")
    }

    /// Returns the bytes gained.
    fn absorb(&mut self, next: Self) -> usize {
        let mut bytes = 0;
        for (whole, piece) in [(&mut self.text, next.text), (&mut self.summary, next.summary)] {
            if let Some(piece) = piece {
                bytes += piece.len();
                whole.get_or_insert_default().push_str(&piece);
            }
        }
        for (field, value) in next.rest {
            if !value.is_null() && self.rest.get(&field) != Some(&value) {
                bytes += field.len() + value.to_string().len();
                self.rest.insert(field, value);
            }
        }
        bytes
    }
}
