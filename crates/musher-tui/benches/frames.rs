//! The time from an event or a key to the bytes of its frame, in a very large session.

#![expect(clippy::print_stdout, reason = "the figures are its output")]

use std::time::{Duration, Instant};

use musher_protocol::{
    AgentId, Mode, SessionId,
    api::{Created, Reply},
};
use musher_tui::{App, Effect, Input, Key, Notice, Screen, Start};
use serde_json::{Value, json};

const AGENTS: u64 = 1000;
const MESSAGES: u64 = 10_000;
const FRAMES: u64 = 300;
const SIZE: (u16, u16) = (160, 50);

struct Bench {
    app: App,
    screen: Screen,
    session: SessionId,
    seq: u64,
}

fn main() {
    let began = Instant::now();
    let mut bench = Bench::new();
    bench.fill();
    println!("{AGENTS} agents and {MESSAGES} messages, at {} by {}", SIZE.0, SIZE.1);
    println!("{} events made and folded in {:.0?}", bench.seq, began.elapsed());
    let began = Instant::now();
    bench.paint(SIZE.0);
    println!("first frame: {:.1?}", began.elapsed());
    let began = Instant::now();
    for effect in bench.app.take_effects() {
        if let Effect::Load(grammar) = effect {
            bench.app.notice(Notice::Loaded(grammar.load()));
        }
    }
    println!("loading a grammar, which Musher does on another thread: {:.1?}\n", began.elapsed());

    println!("{:<28}{:>10}{:>10}{:>10}", "frame after", "median", "p99", "max");
    bench.measure("a piece of a reply", |bench, frame| {
        let text = if frame % 10 == 9 { "and so it ends.\n\n" } else { "some **more** words " };
        bench.event("message.delta", json!({ "text": text }));
    });
    bench.measure("a typed letter", |bench, _| bench.press(Key::Char('x')));
    bench.measure("a page up", |bench, _| bench.press(Key::PageUp));
    bench.measure("a resize and back (2 frames)", |bench, _| bench.paint(SIZE.0 - 1));
    bench.press(Key::Ctrl('t'));
    bench.measure("a page of the tree", Bench::leaf_through);
    bench.press(Key::Char('t'));
    bench.press(Key::Home);
    bench.measure("a page of the timeline", Bench::leaf_through);
}

impl Bench {
    fn new() -> Self {
        let session = SessionId::from_random(1);
        let mut app = App::new(Start {
            cwd: "/project".into(),
            home: None,
            model: Some("acme/large".into()),
            mode: Mode::Auto,
            session: Some(session),
            agent: AgentId::ROOT,
            is_attached: false,
            history: Vec::new(),
        });
        if let Some(Effect::Call(resume)) = app.take_effects().pop() {
            let created = Created { session_id: session, owner_key: String::new() };
            app.notice(Notice::Reply(resume, Ok(Reply::SessionCreate(created))));
        }
        assert_eq!(app.session(), Some(session));
        Self { app, screen: Screen::new(true), session, seq: 0 }
    }

    fn fill(&mut self) {
        self.event("message.start", json!({}));
        for number in 1..=AGENTS {
            let id = AgentId::from_random(number);
            let parent =
                if number > 10 { AgentId::from_random(number / 10) } else { AgentId::ROOT };
            let snapshot = json!({
                "subagent_id": id, "parent_id": parent, "depth": 1, "agent": "worker",
                "goal": format!("Mend part {number}"), "model": "acme/small", "status": "queued",
                "started_at": 0, "tool_count": 0, "tokens": {"input": 0, "output": 0},
            });
            self.event("subagent.start", snapshot);
            self.event("subagent.running", json!({ "subagent_id": id }));
        }
        for number in 0..MESSAGES / 2 {
            let text = format!(
                "Step {number} changes **`parse`**, which dropped the last field of a long row.\n\n\
                 - one\n- two\n\n```rust\nfn step_{number}(row: &str) -> usize {{\n    row.len()\n}}\n```"
            );
            let tokens = json!({"input": 1000, "output": 50});
            self.event(
                "message.stored",
                json!({"role": "assistant", "text": text, "tokens": tokens}),
            );
            let call = json!({
                "tool_id": "a", "name": "bash", "subject": "cargo test",
                "output": "test parse ... ok\n".repeat(20), "is_error": false,
            });
            self.event("tool.start", call.clone());
            self.event("tool.complete", call);
        }
    }

    fn event(&mut self, kind: &str, payload: Value) {
        self.seq += 1;
        let session = self.session.to_string();
        let event = musher_testkit::event(kind, payload, &session, self.seq, self.seq as f64);
        self.app.notice(Notice::Event(serde_json::from_value(event).expect("a valid event")));
    }

    fn press(&mut self, key: Key) {
        self.app.input(Input::Key(key));
    }

    fn leaf_through(&mut self, frame: u64) {
        self.press(if (frame / 20).is_multiple_of(2) { Key::PageDown } else { Key::PageUp });
    }

    fn paint(&mut self, columns: u16) {
        let bytes = self.screen.paint(&mut self.app, columns, SIZE.1, self.seq as f64);
        assert!(!bytes.is_empty(), "a frame that changes nothing measures nothing");
    }

    fn measure(&mut self, name: &str, change: impl Fn(&mut Self, u64)) {
        let frame = |frame| {
            let began = Instant::now();
            change(self, frame);
            self.paint(SIZE.0);
            began.elapsed()
        };
        let mut times: Vec<Duration> = (0..FRAMES).map(frame).collect();
        times.sort_unstable();
        let [median, p99, max] = [50, 99, 100].map(|share| times[(times.len() - 1) * share / 100]);
        println!("{name:<28}{median:>10.2?}{p99:>10.2?}{max:>10.2?}");
    }
}
