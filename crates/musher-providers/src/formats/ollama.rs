//! Ollama's own chat API. Only here can a request set the context window and forbid truncation:
//! the compatible endpoints silently drop the messages that do not fit.

use std::borrow::Cow;

use musher_protocol::{Dialect, Effort, Endpoint, MediaKind, ModelRequest, Role, Sampling, Tokens};
use serde_json::{Value, json};

use super::json::{FunctionTool, arguments_of, count, fields, items, list, prose, shaped, text};
use crate::{
    dialect,
    draft::{Draft, Slot},
    failure::Failure,
    format::{Body, Decoder, Format},
    history::{self, Part, Turn},
    tuning,
};

pub(super) struct Ollama;

impl Format for Ollama {
    fn path(&self, _: &str) -> Vec<String> {
        vec!["api".into(), "chat".into()]
    }

    fn body(&self, endpoint: &Endpoint, request: &ModelRequest) -> Body {
        let tools = FunctionTool::all(&request.profile, |schema| Cow::Borrowed(schema));
        let system = Some(&request.profile.system).filter(|system| !system.is_empty());
        let mut messages =
            Vec::from_iter(system.map(|it| json!({"role": "system", "content": it})));
        for turn in history::mend(&request.messages, self, endpoint) {
            add_turn(turn, &mut messages);
        }
        let sampling = tuning::settle(self, endpoint, &request.profile);
        let think = |effort| if effort == Effort::None { json!(false) } else { json!(effort) };
        let fields = fields(json!({
            "model": endpoint.model,
            "truncate": false,
            "shift": false,
            "think": sampling.reasoning_effort.map(think),
            "options": fields(json!({
                "num_ctx": endpoint.abilities.context_window,
                "num_predict": sampling.max_output_tokens,
                "temperature": sampling.temperature,
                "top_p": sampling.top_p,
                "top_k": sampling.top_k,
            })),
        }));
        Body::new(fields, &tools, &messages)
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<Stream>::default()
    }

    fn has_an_event_per_line(&self) -> bool {
        true
    }

    fn accepts_call_id(&self, id: &str) -> bool {
        !id.is_empty()
    }

    fn has_place_for(&self, kind: MediaKind, _: Dialect) -> bool {
        kind == MediaKind::Image
    }

    fn efforts(&self, endpoint: &Endpoint) -> &'static [Effort] {
        dialect::efforts(Dialect::Ollama, &endpoint.model)
    }

    fn accepted_sampling(&self, _: &Endpoint, wanted: Sampling) -> Sampling {
        wanted
    }
}

fn add_turn(Turn { role, parts }: Turn<'_>, messages: &mut Vec<Value>) {
    let (mut texts, mut images, mut calls, mut thinking) = (vec![], vec![], vec![], None);
    for part in parts {
        match part {
            Part::Text(text) => texts.push(text),
            Part::Media(image) => images.push(image.base64().into()),
            Part::Reasoning(reasoning) => thinking = Some(&reasoning.text),
            Part::Call { id, name, arguments } => {
                let function = json!({"name": name, "arguments": arguments.object});
                calls.push(json!({"id": id, "function": function}));
            }
            Part::Result { id, name, text, .. } => messages.push(
                json!({"role": "tool", "tool_call_id": id, "tool_name": name, "content": text}),
            ),
        }
    }
    if role != Role::Tool {
        messages.push(fields(json!({
            "role": role,
            "thinking": thinking,
            "content": texts.join("\n\n"),
            "images": list(images),
            "tool_calls": list(calls),
        })));
    }
}

#[derive(Default)]
struct Stream {
    reasoning: Option<Slot>,
    text: Option<Slot>,
}

impl Decoder for Stream {
    fn event(&mut self, chunk: &Value, draft: &mut Draft<'_>) -> Result<(), Failure> {
        let message = shaped(&chunk["message"])?;
        let (thinking, content) = (prose(&message["thinking"])?, prose(&message["content"])?);
        if !thinking.is_empty() {
            let slot = self.reasoning.map_or_else(|| draft.open_reasoning(), Ok)?;
            draft.append(*self.reasoning.insert(slot), &thinking)?;
        }
        if !content.is_empty() {
            let slot = self.text.map_or_else(|| draft.open_text(), Ok)?;
            draft.append(*self.text.insert(slot), &content)?;
        }
        for call in items(&message["tool_calls"])? {
            let slot = draft.open_call(text(&call["id"])?, text(&call["function"]["name"])?)?;
            draft.append(slot, &arguments_of(&call["function"]["arguments"]))?;
        }
        if chunk["done"] == true {
            let (input, output) = (count(&chunk["prompt_eval_count"]), count(&chunk["eval_count"]));
            (draft.tokens, draft.has_ended) = (Tokens { input, output }, true);
            draft.finish_because(chunk["done_reason"].as_str().unwrap_or("stop"), &Value::Null)?;
        }
        Ok(())
    }
}
