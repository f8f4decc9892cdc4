//! Responses requests.

use super::*;
use crate::signatures::sealed;

impl History {
    pub(super) fn read_responses(&mut self, body: &Value) -> Checked {
        require(body["store"] == false, "this server stores nothing")?;
        require(body["max_output_tokens"].as_u64().is_none_or(|cap| cap >= 16), "a cap below 16")?;
        self.system = text_of(&body["instructions"]);
        for tool in list(&body["tools"]).iter().filter(|it| it["type"] != "web_search") {
            require(tool["type"] == "function", "a tool needs a type")?;
            self.push_tool(Api::OpenaiResponses, tool, &tool["parameters"])?;
        }
        let items = list(&body["input"]);
        check_reasoning(items)?;
        items.iter().try_for_each(|item| self.read_item(item))
    }

    fn read_item(&mut self, item: &Value) -> Checked {
        match (item["type"].as_str().unwrap_or("message"), item["role"].as_str()) {
            ("reasoning", _) => {}
            ("message", Some("system" | "developer")) => self.system += &text_of(&item["content"]),
            ("message", Some("user")) => {
                let text = self.read_input(&item["content"])?;
                self.messages.push(Message::User(text));
            }
            ("message", Some("assistant")) => {
                let is_output = list(&item["content"]).iter().all(|it| it["type"] == "output_text");
                require(is_output, "an assistant message can hold only `output_text`")?;
                self.extend_reply(&text_of(&item["content"]), None);
            }
            ("function_call", _) => {
                self.extend_reply("", Some(openai_call(&identifier(item, "call_id")?, item)?));
            }
            ("function_call_output", _) => {
                let text = self.read_input(&item["output"])?;
                self.push_result(string(item, "call_id")?, text, false);
            }
            (kind, role) => {
                return Err(format!("unknown item `{kind}` with the role {role:?}").into());
            }
        }
        Ok(())
    }

    /// A reply is a run of items.
    fn extend_reply(&mut self, more: &str, call: Option<Call>) {
        if let Some(Message::Assistant { text, calls }) = self.messages.last_mut() {
            text.push_str(more);
            calls.extend(call);
        } else {
            self.messages
                .push(Message::Assistant { text: more.into(), calls: Vec::from_iter(call) });
        }
    }

    /// Takes the media, and returns the text.
    fn read_input(&mut self, content: &Value) -> Checked<String> {
        for part in list(content) {
            match string(part, "type")? {
                "input_text" => {}
                "input_image" => self.push_data_url(string(part, "image_url")?)?,
                "input_audio" => self.push_data_url(string(part, "audio_url")?)?,
                "input_file" => {
                    string(part, "filename")?;
                    self.push_data_url(string(part, "file_data")?)?;
                }
                kind => return Err(format!("input cannot hold `{kind}`").into()),
            }
        }
        Ok(text_of(content))
    }
}

/// The id of an item that followed reasoning ends in that reasoning's id, so no state is needed.
fn check_reasoning(items: &[Value]) -> Checked {
    let (mut before, mut ids) = (None, HashSet::new());
    for item in items.iter().chain([&Value::Null]) {
        let id = item["id"].as_str();
        require(id.is_none_or(|id| ids.insert(id)), "Duplicate item found")?;
        if id.and_then(|id| Some(id.split_once('-')?.1)) != before {
            return Err(Refusal::from(match before {
                Some(id) => format!(
                    "Item '{id}' of type 'reasoning' was provided without its required following item."
                ),
                None => format!(
                    "Item {} was provided without its required 'reasoning' item.",
                    item["id"]
                ),
            }));
        }
        before = (item["type"] == "reasoning").then(|| check_seal(item)).transpose()?;
    }
    Ok(())
}

/// Returns the reasoning item's id.
fn check_seal(item: &Value) -> Checked<&str> {
    require(item["summary"].is_array(), "a reasoning item needs a `summary`")?;
    let id = string(item, "id")?;
    match item["encrypted_content"].as_str() {
        Some(content) if content == sealed(id) => Ok(id),
        Some(_) => Err(Refusal {
            code: Some("invalid_encrypted_content"),
            ..format!("The encrypted content for item {id} could not be verified.").into()
        }),
        None => Err(Refusal {
            status: 404,
            ..format!("Item with id '{id}' not found. Items are not persisted when `store` is set to false.").into()
        }),
    }
}
