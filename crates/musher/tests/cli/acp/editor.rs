//! An editor that shares no code with the agent's library.

use std::path::PathBuf;

use super::*;
use crate::gateway::Client;

pub(super) struct Editor {
    /// Fails on any line that is not JSON.
    pub(super) wire: Client,
    /// Added to the params of every request that does not name its own.
    pub(super) session: Value,
    pub(super) cwd: PathBuf,
}

impl Editor {
    /// An editor with no capabilities and a new session.
    #[track_caller]
    pub(super) fn of(stage: &Stage) -> Self {
        Self::start(stage, json!({})).create(json!({}))
    }

    #[track_caller]
    pub(super) fn start(stage: &Stage, capabilities: Value) -> Self {
        let wire = Client::of_process(&mut support::musher(&stage.project, &["acp"]));
        let mut editor = Self { wire, session: Value::Null, cwd: stage.project.workspace() };
        let hello = json!({ "protocolVersion": 1, "clientCapabilities": capabilities });
        assert_eq!(editor.call("initialize", hello)["protocolVersion"], 1);
        editor
    }

    #[track_caller]
    pub(super) fn create(mut self, params: Value) -> Self {
        self.session = self.call("session/new", params)["sessionId"].clone();
        self
    }

    /// Closes the input, and starts another agent for the same session, which is not yet loaded.
    #[track_caller]
    pub(super) fn restart(self, stage: &Stage) -> Self {
        let mut agent = self.wire.into_process();
        agent.close_input();
        agent.finish().expect_code(0);
        Self { session: self.session, ..Self::start(stage, json!({})) }
    }

    fn write(&mut self, mut message: Value) {
        message["jsonrpc"] = json!("2.0");
        self.wire.send_raw(message.to_string().as_bytes());
    }

    pub(super) fn send(&mut self, method: &str, mut params: Value) -> u64 {
        let defaults = [
            ("sessionId", self.session.clone()),
            ("cwd", json!(self.cwd)),
            ("mcpServers", json!([])),
        ];
        for (name, value) in defaults {
            if params.get(name).is_none() {
                params[name] = value;
            }
        }
        self.wire.send(method, params)
    }

    #[track_caller]
    pub(super) fn reply_to(&mut self, id: u64) -> Value {
        self.wire.frame_where(|frame| frame["id"] == id && frame["method"].is_null())
    }

    #[track_caller]
    pub(super) fn result_of(&mut self, id: u64) -> Value {
        let reply = self.reply_to(id);
        assert!(reply["error"].is_null(), "{reply}");
        reply["result"].clone()
    }

    #[track_caller]
    pub(super) fn call(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        self.result_of(id)
    }

    /// The error that a request must get, as text.
    #[track_caller]
    pub(super) fn refused(&mut self, method: &str, params: Value) -> String {
        let id = self.send(method, params);
        let reply = self.reply_to(id);
        assert!(reply.get("result").is_none(), "{method} gave {reply}");
        reply["error"].to_string()
    }

    /// Sends a prompt without waiting.
    pub(super) fn begin(&mut self, text: &str) -> u64 {
        self.send("session/prompt", json!({ "prompt": [{ "type": "text", "text": text }] }))
    }

    #[track_caller]
    pub(super) fn expect_stop(&mut self, turn: u64, reason: &str) {
        assert_eq!(self.result_of(turn)["stopReason"], reason);
    }

    #[track_caller]
    pub(super) fn prompt(&mut self, text: &str) {
        let turn = self.begin(text);
        self.expect_stop(turn, "end_turn");
    }

    pub(super) fn cancel(&mut self) {
        self.write(json!({ "method": "session/cancel", "params": { "sessionId": self.session } }));
    }

    /// The next request or notification of this kind from the agent.
    #[track_caller]
    pub(super) fn received(&mut self, method: &str) -> Value {
        self.wire.frame_where(|frame| frame["method"] == method)
    }

    /// Gives the next request of this kind `reply`, and returns its params.
    #[track_caller]
    pub(super) fn answer(&mut self, method: &str, mut reply: Value) -> Value {
        let request = self.received(method);
        reply["id"] = request["id"].clone();
        self.write(reply);
        request["params"].clone()
    }

    #[track_caller]
    pub(super) fn choose(&mut self, option: &str) -> Value {
        let outcome = json!({ "outcome": "selected", "optionId": option });
        self.answer("session/request_permission", json!({ "result": { "outcome": outcome } }))
    }

    /// The next update of this kind.
    #[track_caller]
    pub(super) fn update(&mut self, kind: &str) -> Value {
        let is_wanted = |frame: &Value| frame["params"]["update"]["sessionUpdate"] == kind;
        self.wire.frame_where(is_wanted)["params"]["update"].clone()
    }

    pub(super) fn updates(&self) -> impl Iterator<Item = &Value> {
        self.wire.frames.iter().map(|frame| &frame["params"]["update"])
    }

    /// The chunks of this kind that have been read so far, joined.
    pub(super) fn text(&self, kind: &str) -> String {
        let chunks = self.updates().filter(|update| update["sessionUpdate"] == kind);
        chunks.filter_map(|chunk| chunk["content"]["text"].as_str()).collect()
    }

    /// The tool calls as they stand after the updates read so far.
    pub(super) fn cards(&self) -> Value {
        let mut cards: Vec<Value> = Vec::new();
        for update in self.updates().filter(|update| update["toolCallId"].is_string()) {
            let known = cards.iter_mut().find(|card| card["toolCallId"] == update["toolCallId"]);
            match (update["sessionUpdate"].as_str(), known) {
                (Some("tool_call"), None) => cards.push(update.clone()),
                (Some("tool_call_update"), Some(card)) => {
                    for (name, value) in update.as_object().into_iter().flatten() {
                        card[name] = value.clone();
                    }
                }
                _ => panic!("a call must be made once, before it is updated: {update}"),
            }
        }
        cards.into()
    }
}
