//! The chunks of a Chat Completions stream.

use musher_protocol::{CachedTokens, Finish, ToolCall};
use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::{Map, Value, json, value::RawValue};

use crate::{
    complaint::Complaint,
    draft::{BLOCK_OVERHEAD_BYTES, Draft, Slot},
    failure::Failure,
    format::Decoder,
    formats::json::{InputDetails, Text, arguments_of, or_empty, parse},
};

/// Keys of a reasoning block's opaque part: the field that the text came in and goes back in,
pub(super) const FIELD: &str = "field";
/// OpenRouter's `reasoning_details`,
pub(super) const DETAILS: &str = "details";
/// and for each call its `extra_content`, where Gemini puts a signature.
pub(super) const CALL_EXTRAS: &str = "call_extras";

#[derive(Deserialize)]
struct Chunk<'a> {
    #[serde(borrow)]
    choices: Option<Vec<Choice<'a>>>,
    usage: Option<&'a RawValue>,
    object: Option<Text<'a>>,
    error: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Choice<'a> {
    #[serde(borrow)]
    delta: Option<Delta<'a>>,
    finish_reason: Option<Text<'a>>,
    error: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Delta<'a> {
    /// A string, or a list of [`ContentPart`].
    #[serde(borrow)]
    content: Option<&'a RawValue>,
    refusal: Option<Text<'a>>,
    reasoning: Option<Text<'a>>,
    reasoning_content: Option<Text<'a>>,
    reasoning_details: Option<Vec<&'a RawValue>>,
    tool_calls: Option<Vec<Fragment<'a>>>,
}

#[derive(Deserialize)]
struct ContentPart<'a> {
    #[serde(borrow)]
    text: Option<Text<'a>>,
    thinking: Option<Vec<ContentPart<'a>>>,
}

/// A piece of a tool call.
#[derive(Deserialize)]
struct Fragment<'a> {
    index: Option<i64>,
    #[serde(borrow)]
    id: Option<Text<'a>>,
    function: Option<Function<'a>>,
    extra_content: Option<&'a RawValue>,
}

#[derive(Deserialize, Default)]
struct Function<'a> {
    #[serde(borrow)]
    name: Option<Text<'a>>,
    /// A string, or the object itself.
    arguments: Option<&'a RawValue>,
}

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

#[derive(Deserialize)]
struct Usage {
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    total_tokens: Option<u64>,
    prompt_tokens_details: Option<InputDetails>,
    /// DeepSeek's name for cached tokens.
    prompt_cache_hit_tokens: Option<u64>,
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
    fn event(&mut self, data: &str, draft: &mut Draft<'_>) -> Result<(), Failure> {
        let chunk: Chunk<'_> = parse(data)?;
        if chunk.error.is_some() || or_empty(&chunk.object) == "error" {
            return Err(Complaint::from_event(data).into());
        }
        if let Some(usage) = draft.read_usage::<Usage>(chunk.usage) {
            let input = usage.prompt_tokens.unwrap_or(0);
            // Some servers count reasoning only in the total.
            let rest = usage.total_tokens.unwrap_or(0).saturating_sub(input);
            draft.tokens.input = input;
            draft.tokens.output = usage.completion_tokens.unwrap_or(0).max(rest);
            draft.cached = usage.prompt_tokens_details.map(CachedTokens::from).unwrap_or_default();
            draft.cached.read = usage.prompt_cache_hit_tokens.unwrap_or(draft.cached.read);
        }
        let Some(choice) = chunk.choices.into_iter().flatten().next() else { return Ok(()) };
        if let Some(error) = choice.error {
            return Err(Complaint::from_event(error.get()).into());
        }
        if let Some(delta) = choice.delta {
            self.take_reasoning(&delta, draft)?;
            self.take_text(&delta, draft)?;
            for fragment in delta.tool_calls.into_iter().flatten() {
                self.take_fragment(fragment, draft)?;
            }
        }
        draft.finish_because(or_empty(&choice.finish_reason))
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
    fn take_text(&mut self, delta: &Delta<'_>, draft: &mut Draft<'_>) -> Result<(), Failure> {
        match delta.content.map(RawValue::get) {
            Some(parts) if parts.starts_with('[') => {
                for part in parse::<Vec<ContentPart<'_>>>(parts)? {
                    for thought in part.thinking.iter().flatten() {
                        self.reasoning_field = Some("content");
                        self.add_reasoning(or_empty(&thought.text), draft)?;
                    }
                    self.add_text(or_empty(&part.text), draft)?;
                }
            }
            Some(text) => self.add_text(&parse::<Text<'_>>(text)?, draft)?,
            None => {}
        }
        let refusal = or_empty(&delta.refusal);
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

    fn take_reasoning(&mut self, delta: &Delta<'_>, draft: &mut Draft<'_>) -> Result<(), Failure> {
        // A server that is renaming the field sends the same text in both.
        let sent = match (delta.reasoning.as_deref(), delta.reasoning_content.as_deref()) {
            (Some(text), _) if !text.is_empty() => Some(("reasoning", text)),
            (_, text) => text.map(|text| ("reasoning_content", text)),
        };
        if let Some((field, text)) = sent {
            if !text.is_empty() || self.reasoning_field.is_none() {
                self.reasoning_field = Some(field);
            }
            self.add_reasoning(text, draft)?;
        }
        for raw in delta.reasoning_details.iter().flatten() {
            self.add_reasoning("", draft)?;
            let detail: Detail = parse(raw.get())?;
            match self.details.last_mut().filter(|last| last.goes_on_in(&detail)) {
                Some(last) => draft.count(last.absorb(detail))?,
                None => {
                    draft.count(raw.get().len() + BLOCK_OVERHEAD_BYTES)?;
                    self.details.push(detail);
                }
            }
        }
        Ok(())
    }

    fn take_fragment(
        &mut self,
        fragment: Fragment<'_>,
        draft: &mut Draft<'_>,
    ) -> Result<(), Failure> {
        let function = fragment.function.unwrap_or_default();
        let (index, id, name) = (fragment.index, or_empty(&fragment.id), or_empty(&function.name));
        let arguments = arguments_of(function.arguments)?;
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
        if let Some(extra) = fragment.extra_content {
            draft.count(extra.get().len())?;
            self.calls[at].extra = parse(extra.get())?;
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
