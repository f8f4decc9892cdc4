//! The events of a Responses stream.

use musher_protocol::{CachedTokens, Finish, Tokens};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use crate::{
    complaint::Complaint,
    draft::{Draft, Slot},
    failure::Failure,
    format::Decoder,
    formats::json::{InputDetails, Text, field, fields, or_empty, parse},
};

/// Keys of a reasoning block's opaque part: a reasoning item as it came,
pub(super) const ITEM: &str = "item";
/// or the `type`, `id` and `phase` of the message or call in the block after.
pub(super) const LABEL: &str = "label";

/// The fields stay unread until the type is known, because a new type may give them new shapes.
#[derive(Deserialize)]
struct Event<'a> {
    #[serde(rename = "type", borrow)]
    kind: Option<Text<'a>>,
    /// llama.cpp leaves it out.
    output_index: Option<u64>,
    item: Option<&'a RawValue>,
    delta: Option<&'a RawValue>,
    response: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
    item_id: Option<Text<'a>>,
}

#[derive(Deserialize, Default)]
struct Response<'a> {
    #[serde(borrow)]
    status: Option<Text<'a>>,
    output: Option<Vec<&'a RawValue>>,
    usage: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
    incomplete_details: Option<Value>,
}

#[derive(Deserialize)]
struct Usage {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    input_tokens_details: Option<InputDetails>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    Message,
    Reasoning,
    Call,
}

#[derive(Default)]
pub(super) struct Stream {
    items: Vec<OpenItem>,
    has_refused: bool,
    has_half_call: bool,
}

struct OpenItem {
    kind: Kind,
    index: Option<u64>,
    id: String,
    slot: Slot,
    /// The block that holds what has to go back. For reasoning it is the same.
    opaque_slot: Slot,
    has_text: bool,
    is_done: bool,
}

impl Decoder for Stream {
    fn event(&mut self, data: &str, draft: &mut Draft<'_>) -> Result<(), Failure> {
        let event: Event<'_> = parse(data)?;
        let kind = or_empty(&event.kind);
        match kind.strip_prefix("response.").unwrap_or(kind) {
            "output_item.added" => {
                let item: Value = field(event.item)?;
                if let Some(kind) = kind_of(&item) {
                    self.open(kind, event.output_index, id_of(&item), draft)?;
                    self.label(self.items.len() - 1, &item, draft)?;
                }
                Ok(())
            }
            "output_item.done" => self.finish_item(event.output_index, event.item, draft),
            "output_text.delta" => self.extend(Kind::Message, &event, draft),
            "refusal.delta" => {
                self.has_refused = true;
                self.extend(Kind::Message, &event, draft)
            }
            "reasoning_summary_text.delta" | "reasoning_text.delta" => {
                self.extend(Kind::Reasoning, &event, draft)
            }
            "reasoning_summary_part.added" => {
                let at = self.find(Kind::Reasoning, event.output_index, or_empty(&event.item_id));
                let item = at.map(|at| &self.items[at]).filter(|item| item.has_text);
                item.map_or(Ok(()), |item| draft.append(item.slot, "\n\n"))
            }
            "function_call_arguments.delta" => self.extend(Kind::Call, &event, draft),
            status @ ("completed" | "incomplete" | "failed") => {
                self.finish(status, field(event.response)?, draft)
            }
            kind if kind == "error" || event.error.is_some() => {
                Err(Complaint::from_event(data).into())
            }
            _ => Ok(()),
        }
    }
}

impl Stream {
    fn open(
        &mut self,
        kind: Kind,
        index: Option<u64>,
        id: &str,
        draft: &mut Draft<'_>,
    ) -> Result<usize, Failure> {
        draft.count(id.len())?;
        let opaque_slot = draft.open_reasoning()?;
        let slot = match kind {
            Kind::Reasoning => opaque_slot,
            Kind::Message => draft.open_text()?,
            Kind::Call => draft.open_call("", "")?,
        };
        let id = id.into();
        let item = OpenItem { kind, index, id, slot, opaque_slot, has_text: false, is_done: false };
        self.items.push(item);
        Ok(self.items.len() - 1)
    }

    /// Some gateways change an item's id in every event, so the last resort is the latest item.
    fn find(&self, kind: Kind, index: Option<u64>, id: &str) -> Option<usize> {
        let latest = |is_meant: &dyn Fn(&OpenItem) -> bool| {
            self.items.iter().rposition(|it| it.kind == kind && !it.is_done && is_meant(it))
        };
        latest(&|item| item.id == id && !id.is_empty())
            .or_else(|| latest(&|item| index.is_none() || item.index == index))
    }

    fn find_or_open(
        &mut self,
        kind: Kind,
        index: Option<u64>,
        id: &str,
        draft: &mut Draft<'_>,
    ) -> Result<usize, Failure> {
        self.find(kind, index, id).map_or_else(|| self.open(kind, index, id, draft), Ok)
    }

    fn extend(
        &mut self,
        kind: Kind,
        event: &Event<'_>,
        draft: &mut Draft<'_>,
    ) -> Result<(), Failure> {
        let delta: Option<Text<'_>> = field(event.delta)?;
        let at = self.find_or_open(kind, event.output_index, or_empty(&event.item_id), draft)?;
        self.items[at].has_text |= !or_empty(&delta).is_empty();
        draft.append(self.items[at].slot, or_empty(&delta))
    }

    /// Takes what a message or a call says of itself, at its start and again at its end.
    fn label(&self, at: usize, item: &Value, draft: &mut Draft<'_>) -> Result<(), Failure> {
        let open = &self.items[at];
        if let Some(call) = draft.call(open.slot) {
            for (known, name) in [(&mut call.id, "call_id"), (&mut call.name, "name")] {
                if let Some(text) = item[name].as_str() {
                    *known = text.into();
                }
            }
            let bytes = call.id.len() + call.name.len();
            draft.count(bytes)?;
        }
        let follows_reasoning = self.items[..at].iter().any(|it| it.kind == Kind::Reasoning);
        if open.kind != Kind::Reasoning && (follows_reasoning || item["phase"].is_string()) {
            let label = json!({"type": item["type"], "id": item["id"], "phase": item["phase"]});
            draft.keep(open.opaque_slot, json!({LABEL: fields(label)}))?;
        }
        Ok(())
    }

    fn finish_item(
        &mut self,
        index: Option<u64>,
        item: Option<&RawValue>,
        draft: &mut Draft<'_>,
    ) -> Result<(), Failure> {
        let mut item: Value = field(item)?;
        let Some(kind) = kind_of(&item) else { return Ok(()) };
        let at = self.find_or_open(kind, index, id_of(&item), draft)?;
        self.label(at, &item, draft)?;
        let open = &mut self.items[at];
        open.is_done = true;
        self.has_half_call |= kind == Kind::Call && item["status"] == "incomplete";
        if !open.has_text {
            let pieces = ["summary", "content"].into_iter().filter_map(|it| item[it].as_array());
            for piece in pieces.flatten() {
                self.has_refused |= piece["type"] == "refusal";
                let text = piece["text"].as_str().or(piece["refusal"].as_str());
                draft.append(open.slot, text.unwrap_or_default())?;
            }
            draft.append(open.slot, item["arguments"].as_str().unwrap_or_default())?;
        }
        if kind == Kind::Reasoning {
            // Only now is the encrypted content whole. The status is for output alone.
            item["status"] = Value::Null;
            draft.keep(open.opaque_slot, json!({ITEM: fields(item)}))?;
        }
        Ok(())
    }

    fn finish(
        &mut self,
        status: &str,
        response: Response<'_>,
        draft: &mut Draft<'_>,
    ) -> Result<(), Failure> {
        if let Some(error) = response.error {
            return Err(Complaint::from_event(error.get()).into());
        }
        if self.items.is_empty() {
            for item in response.output.into_iter().flatten() {
                self.finish_item(None, Some(item), draft)?;
            }
        }
        if let Some(Usage { input_tokens, output_tokens, input_tokens_details }) =
            draft.read_usage(response.usage)
        {
            let (input, output) = (input_tokens.unwrap_or(0), output_tokens.unwrap_or(0));
            draft.tokens = Tokens { input, output };
            draft.cached = input_tokens_details.map(CachedTokens::from).unwrap_or_default();
        }
        let is_filtered =
            response.incomplete_details.is_some_and(|it| it["reason"] == "content_filter");
        // llama.cpp calls a reply completed even when the cap has cut it off.
        let is_capped = draft.max_output_tokens.is_some_and(|cap| draft.tokens.output >= cap);
        draft.finish = Some(match response.status.as_deref().unwrap_or(status) {
            "completed" | "incomplete" if is_filtered || self.has_refused => Finish::Refused,
            "completed" if !self.has_half_call && !is_capped => Finish::Complete,
            "completed" | "incomplete" => Finish::Truncated,
            other => return Err(Failure::GaveUp(other.into())),
        });
        draft.has_ended = true;
        Ok(())
    }
}

fn kind_of(item: &Value) -> Option<Kind> {
    match item["type"].as_str()? {
        "message" => Some(Kind::Message),
        "reasoning" => Some(Kind::Reasoning),
        "function_call" => Some(Kind::Call),
        _ => None,
    }
}

/// llama.cpp gives a call no id but that of its result.
fn id_of(item: &Value) -> &str {
    item["id"].as_str().or(item["call_id"].as_str()).unwrap_or_default()
}
