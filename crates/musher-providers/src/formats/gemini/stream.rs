//! The chunks of a `streamGenerateContent` stream. It has no last event, and calls come whole.

use musher_protocol::{Finish, Tokens};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{json, value::RawValue};

use crate::{
    complaint::Complaint,
    draft::{Draft, Slot},
    failure::Failure,
    format::Decoder,
    formats::json::{Text, arguments_of, or_empty, parse},
};

/// The key of a reasoning block's opaque part. It belongs to the text or call in the block after,
/// or at the end of a reply to the one before.
pub(super) const SIGNATURE: &str = "thought_signature";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Chunk<'a> {
    #[serde(borrow)]
    candidates: Option<Vec<Candidate<'a>>>,
    #[serde(default, deserialize_with = "crate::formats::json::counts")]
    usage_metadata: Option<Usage>,
    prompt_feedback: Option<Feedback>,
    error: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Candidate<'a> {
    #[serde(borrow)]
    content: Option<Content<'a>>,
    finish_reason: Option<Text<'a>>,
}

#[derive(Deserialize)]
struct Content<'a> {
    #[serde(borrow)]
    parts: Option<Vec<Part<'a>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Part<'a> {
    #[serde(borrow)]
    text: Option<Text<'a>>,
    thought: Option<bool>,
    thought_signature: Option<Text<'a>>,
    function_call: Option<Call<'a>>,
}

#[derive(Deserialize)]
struct Call<'a> {
    #[serde(borrow)]
    id: Option<Text<'a>>,
    name: Option<Text<'a>>,
    args: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Feedback {
    block_reason: Option<IgnoredAny>,
}

/// Running totals.
#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct Usage {
    prompt_token_count: u64,
    cached_content_token_count: u64,
    candidates_token_count: u64,
    thoughts_token_count: u64,
}

#[derive(Default)]
pub(super) struct Stream {
    /// The block that more text would go on, and whether it is a thought.
    open: Option<(Slot, bool)>,
}

impl Decoder for Stream {
    fn event(&mut self, data: &str, draft: &mut Draft<'_>) -> Result<(), Failure> {
        let chunk: Chunk<'_> = parse(data)?;
        if chunk.error.is_some() {
            return Err(Complaint::from_event(data).into());
        }
        if let Some(usage) = chunk.usage_metadata.filter(|usage| usage.prompt_token_count > 0) {
            let output = usage.candidates_token_count.saturating_add(usage.thoughts_token_count);
            draft.tokens = Tokens { input: usage.prompt_token_count, output };
            draft.cached.read = usage.cached_content_token_count;
        }
        if chunk.prompt_feedback.is_some_and(|feedback| feedback.block_reason.is_some()) {
            draft.finish = Some(Finish::Refused);
        }
        let Some(candidate) = chunk.candidates.into_iter().flatten().next() else { return Ok(()) };
        for part in candidate.content.and_then(|content| content.parts).into_iter().flatten() {
            self.take(&part, draft)?;
        }
        draft.finish_because(or_empty(&candidate.finish_reason))
    }
}

impl Stream {
    fn take(&mut self, part: &Part<'_>, draft: &mut Draft<'_>) -> Result<(), Failure> {
        if let Some(signature) = part.thought_signature.as_deref().filter(|it| !it.is_empty()) {
            let slot = draft.open_reasoning()?;
            draft.keep(slot, json!({SIGNATURE: signature}))?;
            self.open = None;
        }
        let (text, is_thought) = (or_empty(&part.text), part.thought == Some(true));
        if !text.is_empty() {
            let slot = match self.open {
                Some((slot, was_thought)) if was_thought == is_thought => slot,
                _ if is_thought => draft.open_reasoning()?,
                _ => draft.open_text()?,
            };
            self.open = Some((slot, is_thought));
            draft.append(slot, text)?;
        }
        if let Some(call) = &part.function_call {
            let slot = draft.open_call(or_empty(&call.id), or_empty(&call.name))?;
            draft.append(slot, &arguments_of(call.args)?)?;
            self.open = None;
        }
        Ok(())
    }
}
