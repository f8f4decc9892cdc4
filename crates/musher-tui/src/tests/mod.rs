//! The interface as a terminal emulator shows it, with events and replies written by the test.

mod approvals;
mod bad_input;
mod behaviour;
mod habits;
mod leaving;
mod plans;
mod screens;

use musher_protocol::{
    AgentId, Mode, RequestId, SessionId,
    api::{Command, Reply},
};
use serde_json::{Value, json};

use crate::{App, Call, Decoder, Effect, Notice, Screen, Start};

const START_S: f64 = 1_800_000_000.0;
const CTRL_T: &str = "\x14";
const ALLOW: &str = "\x19";
const DENY: &str = "\x0e";
const RIGHT: &str = "\x1b[C";
const UP: &str = "\x1b[A";
const DOWN: &str = "\x1b[B";
const ESC: &str = "\x1b[27u";
const DIFF: &str = "--- a/src/money.rs\n+++ b/src/money.rs\n@@ -7,3 +7,3 @@\n fn format(cents: u64) {\n\
                    -    print(\"{}.{}\")\n+    print(\"{}.{:02}\")\n }\n";

struct Scene {
    app: App,
    screen: Screen,
    terminal: vt100::Parser,
    /// All that the terminal was sent.
    written: String,
    effects: Vec<Effect>,
    seq: u64,
    now_s: f64,
}

fn session() -> SessionId {
    SessionId::from_random(7)
}

/// Number 0 is the root, which events leave unnamed.
fn child(number: u64) -> Option<AgentId> {
    (number > 0).then(|| AgentId::from_random(number))
}

fn start() -> Start {
    Start {
        cwd: "/home/ada/invoice".into(),
        home: Some("/home/ada".into()),
        model: Some("acme/large".into()),
        mode: Mode::Auto,
        session: None,
        agent: AgentId::ROOT,
        is_attached: false,
        history: Vec::new(),
    }
}

/// A reply with these fields. Any other that it needs repeats the command, or is empty.
fn reply_to(command: &Command, fields: &Value) -> Reply {
    let mut reply = json!({
        "owner_key": "", "messages": [], "running": false, "requests": [], "models": [],
        "found": true, "discarded": false, "subagent_id": json!(command)["subagent_id"], "text": "",
    });
    reply.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    (command.method().read_result)(&reply.to_string()).unwrap()
}

impl Scene {
    fn new(start: Start) -> Self {
        Self {
            app: App::new(start),
            screen: Screen::new(true),
            terminal: vt100::Parser::new(24, 80, 0),
            written: String::new(),
            effects: Vec::new(),
            seq: 0,
            now_s: START_S,
        }
    }

    /// A session whose root is at work on `prompt`.
    fn prompted(prompt: &str) -> Self {
        let mut scene = Self::new(Start { session: Some(session()), ..start() });
        scene.reply("session.resume", json!({"session_id": session(), "last_seq": 0}));
        scene.event("message.start", json!({}));
        scene.reply("session.info", json!({"model": "acme/large", "context_window": 100_000}));
        scene.hear(0, "task", prompt);
        scene
    }

    /// The root waits for 1 and 2, of which 1 has ended; 2 waits for 3, which runs a command.
    fn delegating() -> Self {
        let mut scene = Self::prompted("Make the failing tests pass");
        scene.answer(0, "Two suites fail: one worker each.");
        scene.begin_call(0, "delegate_task", "");
        scene.spawn(1, 0, "worker", "Fix the money tests");
        scene.spawn(2, 0, "worker", "Fix the dates tests");
        scene.answer(2, "I need the rule first.");
        scene.begin_call(2, "delegate_task", "");
        scene.spawn(3, 2, "explore", "Find the leap year rule");
        scene.answer(1, "Cents keep their leading zero.");
        scene.end(1, "completed", "Cents keep their leading zero.");
        scene.answer(3, "Searching.");
        scene.begin_call(3, "bash", "rg leap_year");
        scene.now_s += 4.0;
        scene
    }

    fn event(&mut self, kind: &str, payload: Value) {
        self.seq += u64::from(!kind.ends_with(".delta"));
        let event =
            musher_testkit::event(kind, payload, &session().to_string(), self.seq, self.now_s);
        self.app.notice(Notice::Event(serde_json::from_value(event).unwrap()));
    }

    fn hear(&mut self, agent: u64, source: &str, text: &str) {
        let id = child(agent);
        self.event(
            "message.stored",
            json!({"subagent_id": id, "role": "user", "text": text, "source": source}),
        );
        self.event("request.start", json!({"subagent_id": id}));
    }

    fn answer(&mut self, agent: u64, text: &str) {
        self.now_s += 2.0;
        let reply = json!({
            "subagent_id": child(agent), "role": "assistant", "text": text,
            "tokens": {"input": 12_000, "output": 300}, "cost_usd": 0.05,
        });
        self.event("message.stored", reply);
    }

    fn begin_call(&mut self, agent: u64, name: &str, subject: &str) {
        let call =
            json!({"subagent_id": child(agent), "tool_id": name, "name": name, "subject": subject});
        self.event("tool.start", call);
    }

    /// A whole call of the root's. `result` holds `output` and whatever else there is.
    fn call(&mut self, name: &str, subject: &str, mut result: Value) {
        self.begin_call(0, name, subject);
        (result["tool_id"], result["name"]) = (json!(name), json!(name));
        result["is_error"] = json!(result["is_error"] == true);
        self.event("tool.complete", result);
    }

    fn spawn(&mut self, agent: u64, parent: u64, name: &str, goal: &str) {
        let snapshot = json!({
            "subagent_id": child(agent), "parent_id": child(parent).unwrap_or(AgentId::ROOT),
            "depth": 1, "agent": name, "goal": goal, "model": "acme/small", "status": "queued",
            "started_at": self.now_s, "tool_count": 0, "tokens": {"input": 0, "output": 0},
        });
        self.event("subagent.start", snapshot);
        self.event("subagent.running", json!({"subagent_id": child(agent)}));
        self.hear(agent, "task", goal);
    }

    fn end(&mut self, agent: u64, status: &str, summary: &str) {
        let result = json!({
            "task_index": 0, "subagent_id": child(agent), "parent_id": "root", "depth": 1,
            "agent": "worker", "model": "acme/small", "status": status, "summary": summary,
            "api_calls": 1, "duration_seconds": 1, "tokens": {"input": 0, "output": 0},
            "files_written": [], "commands": [],
        });
        self.event("subagent.complete", result);
    }

    fn idle(&mut self) {
        self.event("tree.idle", json!({"status": "completed"}));
    }

    fn steer(&mut self, agent: u64, stage: &str, text: &str) {
        let receipt = json!({"steer_id": text, "subagent_id": child(agent), "text": text});
        self.event(&format!("steer.{stage}"), receipt);
    }

    fn ask_approval(&mut self, agent: u64, number: u64, command: &str) {
        let request = json!({
            "request_id": RequestId::from_random(number), "subagent_id": child(agent),
            "agent": "explore", "tool": "bash", "grants": [format!("bash({command})")],
            "description": format!("The command needs the network.\n\n{command}"),
            "reason": "The command needs the network.", "details": {"type": "text", "text": command},
        });
        self.event("approval.request", request);
    }

    fn keys(&mut self, keys: &str) {
        Decoder::default().feed(keys.as_bytes()).into_iter().for_each(|it| self.app.input(it));
    }

    /// Tells whether a grammar was loaded.
    fn collect(&mut self) -> bool {
        let mut has_loaded = false;
        for effect in self.app.take_effects() {
            match effect {
                Effect::Write(sequence) => self.written += &sequence,
                Effect::Load(grammar) => {
                    self.app.notice(Notice::Loaded(grammar.load()));
                    has_loaded = true;
                }
                other => self.effects.push(other),
            }
        }
        has_loaded
    }

    /// Takes the calls that were made, other than those for the status line and the menu.
    fn calls(&mut self) -> Vec<(&'static str, Value)> {
        self.collect();
        let calls = self.effects.drain(..).filter_map(|effect| match effect {
            Effect::Call(Call { request, .. })
                if !["session.info", "command.list"].contains(&request.command.method().name) =>
            {
                let mut params = json!(request.command);
                params.as_object_mut()?.retain(|_, value| !value.is_null());
                Some((request.command.method().name, params))
            }
            _ => None,
        });
        calls.collect()
    }

    #[track_caller]
    fn settle(&mut self, method: &str, result: Result<Value, String>) {
        self.collect();
        let is_it = |effect: &Effect| matches!(effect, Effect::Call(it) if it.request.command.method().name == method);
        let place = self.effects.iter().position(is_it).expect("such a call");
        if let Effect::Call(call) = self.effects.remove(place) {
            let result = result.map(|fields| reply_to(&call.request.command, &fields));
            self.app.notice(Notice::Reply(call, result));
        }
    }

    #[track_caller]
    fn reply(&mut self, method: &str, result: Value) {
        self.settle(method, Ok(result));
    }

    fn resize(&mut self, rows: u16, columns: u16) {
        self.terminal.screen_mut().set_size(rows, columns);
    }

    /// The screen's text, once it has come to rest.
    fn shown(&mut self) -> String {
        self.collect();
        let (rows, columns) = self.terminal.screen().size();
        loop {
            let bytes = self.screen.paint(&mut self.app, columns, rows, self.now_s);
            self.terminal.process(bytes.as_bytes());
            self.written += &bytes;
            if !self.collect() && self.app.next_frame_in().is_none_or(|wait| !wait.is_zero()) {
                let rows = self.terminal.screen().rows(0, columns);
                return rows.map(|row| format!("{}\n", row.trim_end())).collect();
            }
        }
    }

    /// Leaves the screen as it is for long enough to be read.
    fn look(&mut self) {
        self.shown();
        self.now_s += 0.5;
        self.shown();
    }

    #[track_caller]
    fn expect(&mut self, parts: &[&str]) {
        let shown = self.shown();
        parts.iter().for_each(|part| assert!(shown.contains(part), "no {part:?} in:\n{shown}"));
    }

    /// The column and row, from 0, at which `text` shows in a row of narrow characters.
    #[track_caller]
    fn find(&mut self, text: &str) -> (u16, u16) {
        let shown = self.shown();
        let place = |(y, row): (usize, &str)| {
            Some((row[..row.find(text)?].chars().count() as u16, y as u16))
        };
        shown.lines().enumerate().find_map(place).expect("that text")
    }
}
