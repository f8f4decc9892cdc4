use musher_protocol::{AgentId, Choice, Event, RequestId, SessionId, Status};
use serde_json::{Value, json};
use unicode_width::UnicodeWidthStr;

use super::{Inline, Reply};
use crate::text::{Row, ansi};

const WINDOW: (usize, usize) = (79, 24);

/// A view that is fed events in their wire form.
#[derive(Default)]
struct Scene {
    state: Inline,
    now_s: f64,
}

fn text(rows: &[Row]) -> String {
    rows.iter().map(|row| ansi(&row.line.spans, false) + "\n").collect()
}

impl Scene {
    fn prompted() -> Self {
        let mut scene = Self::default();
        let created = json!({"agent": "default", "model": "a/b", "mode": "auto", "cwd": "/"});
        scene.send("session.created", created).send("message.start", json!({}));
        scene.send("message.stored", json!({"role": "user", "text": "Fix it", "source": "task"}));
        scene
    }

    fn send(&mut self, kind: &str, payload: Value) -> &mut Self {
        let session = SessionId::from_random(1).to_string();
        let event = musher_testkit::event(kind, payload, &session, 1, self.now_s);
        let event: Event = serde_json::from_value(event).unwrap();
        self.state.apply(&event, true);
        self
    }

    fn queue(&mut self, number: u64, parent: AgentId, goal: &str) -> AgentId {
        let id = AgentId::from_random(number << 40);
        let snapshot = json!({
            "subagent_id": id, "parent_id": parent, "depth": 1, "agent": "worker", "goal": goal,
            "model": "a/b", "status": "queued", "started_at": 0, "tool_count": 0,
            "tokens": {"input": 0, "output": 0},
        });
        self.send("subagent.start", snapshot);
        id
    }

    fn start(&mut self, number: u64, parent: AgentId, goal: &str) -> AgentId {
        let id = self.queue(number, parent, goal);
        self.send("subagent.running", json!({"subagent_id": id}));
        id
    }

    fn call(&mut self, id: AgentId, name: &str, subject: &str) -> &mut Self {
        let id = id.as_subagent();
        self.send(
            "tool.start",
            json!({"subagent_id": id, "tool_id": "1", "name": name, "subject": subject}),
        )
    }

    fn ask_approval(&mut self, id: AgentId, description: &str) {
        let request = json!({
            "request_id": RequestId::from_random(7), "subagent_id": id.as_subagent(),
            "agent": "worker", "tool": "bash", "description": description, "grants": ["bash(ls)"],
            "reason": description,
        });
        self.send("approval.request", request);
    }

    /// What is written for two frames, of which the second invites a reply.
    fn draw(&mut self, window: (usize, usize)) -> [String; 2] {
        let first = self.state.draw(window, self.now_s);
        self.state.listen();
        [first, self.state.draw(window, self.now_s)]
    }

    fn frame(&self, (columns, rows): (usize, usize)) -> String {
        text(&self.state.frame(None, columns, rows, self.now_s))
    }
}

/// The result of `todo`, from each item's text and status and how often it is repeated.
fn checklist(items: &[(&str, &str, usize)]) -> Value {
    let items = items.iter().flat_map(|&(content, status, count)| {
        vec![json!({"content": content, "status": status}); count]
    });
    let todo = Value::from_iter(items);
    json!({"tool_id": "1", "name": "todo", "output": "", "is_error": false, "todo": todo})
}

#[test]
fn the_totals_count_a_compaction_and_keep_their_cost_after_a_stopped_reply() {
    let mut scene = Scene::prompted();
    let tokens = json!({"input": 1000, "output": 200});
    let compaction = json!({"kind": "compaction", "text": "", "tokens": tokens, "cost_usd": 0.25});
    let stopped = json!({
        "role": "assistant", "text": "Half", "tokens": {"input": 0, "output": 0}, "is_stopped": true,
    });
    scene.send("status.update", compaction).send("message.stored", stopped);
    assert!(scene.frame(WINDOW).contains("1.2k tokens · $0.25"));
    assert_eq!(scene.state.view.root().spend, scene.state.view.spend);
}

#[test]
fn each_agent_is_drawn_under_its_parent_with_its_work_and_figures() {
    let mut scene = Scene::prompted();
    scene.call(AgentId::ROOT, "delegate_task", "");
    let first = scene.start(1, AgentId::ROOT, "Mend the parser");
    scene.queue(2, AgentId::ROOT, "Mend the lexer");
    scene.now_s = 2.0;
    let nested = scene.start(3, first, "Find its tests");
    let reply = json!({
        "subagent_id": first, "role": "assistant", "text": "",
        "tokens": {"input": 1000, "output": 200}, "cost_usd": 0.25,
    });
    scene.send("message.stored", reply).call(first, "bash", "cargo test");
    scene.send("status.update", json!({"subagent_id": nested, "kind": "retry", "text": "retry 1"}));
    scene.now_s = 12.0;
    assert_eq!(
        format!("\n{}", scene.frame((82, 24))),
        "
 ◆ root Fix it                           waits for 2 agents      12s
 ├─ ⠋ worker sa-0001 Mend the parser     bash cargo test         12s   1.2k  $0.25
 │  └─ ⠋ worker sa-0003 Find its tests   retry 1                 10s
 └─ ○ worker sa-0002 Mend the lexer      queued

  0 requests · 1.2k tokens · $0.25 · Ctrl-C suspends
"
    );
}

#[test]
fn a_narrow_window_keeps_what_an_agent_is_doing() {
    let mut scene = Scene::prompted();
    let reply = json!({"role": "assistant", "text": "", "tokens": {"input": 900, "output": 1}});
    scene.send("message.stored", reply).call(AgentId::ROOT, "bash", "cargo test");
    let frame = scene.frame((34, 24));
    assert!(frame.starts_with(" ⠋ root Fi… bash cargo test   0.0s\n"), "{frame}");
}

#[test]
fn a_frame_fits_any_window_whatever_there_is_to_show() {
    let mut scene = Scene::prompted();
    for number in 1..200 {
        let parent =
            if number % 3 == 1 { AgentId::ROOT } else { AgentId::from_random((number - 1) << 40) };
        scene.start(number, parent, &"長い goal\t\x1b[2J ".repeat(20));
    }
    let todo = checklist(&[("step", "pending", 50)]);
    scene.send("tool.complete", todo).send("message.delta", json!({"text": "wörd ".repeat(9000)}));
    scene.ask_approval(AgentId::from_random(150 << 40), &"x".repeat(500));
    for (columns, rows) in [(1, 1), (2, 2), (9, 3), (20, 8), (79, 24), (300, 90)] {
        let mut dialog = super::Dialog::default();
        let (view, request) = (&scene.state.view, &scene.state.view.requests[0]);
        for dialog in [None, Some(dialog.draw(view, request, columns, rows, &mut Vec::new()))] {
            let frame = text(&scene.state.frame(dialog, columns, rows, 0.0));
            assert!(frame.lines().count() < rows, "{frame}");
            assert!(frame.lines().all(|line| line.width() <= columns), "{columns}: {frame}");
            assert!(!frame.contains('\x1b'));
        }
    }
}

#[test]
fn in_a_crowd_the_agent_that_asks_is_shown_with_its_parent_and_the_rest_are_counted() {
    let mut scene = Scene::prompted();
    for number in 1..=50 {
        scene.queue(number, AgentId::ROOT, "wait");
    }
    let parent = scene.start(51, AgentId::ROOT, "the parent");
    let asker = scene.start(52, parent, "the asker");
    scene.ask_approval(asker, "ls");
    let frame = scene.frame((79, 8));
    for part in ["the parent", "waits for approval", "… and 49 more: 49 queued"] {
        assert!(frame.contains(part), "{frame}");
    }
}

#[test]
fn a_long_todo_list_shows_the_item_in_hand() {
    let mut scene = Scene::prompted();
    let list = [("done", "completed", 30), ("in hand", "in_progress", 1), ("later", "pending", 30)];
    scene.send("tool.complete", checklist(&list));
    assert!(scene.frame(WINDOW).contains(" ☑ done\n ▶ in hand  31 of 61\n ☐ later\n"));
}

#[test]
fn text_of_a_request_that_failed_is_taken_back() {
    let mut scene = Scene::prompted();
    scene.send("message.delta", json!({"text": "Half a"}));
    assert!(scene.frame(WINDOW).contains("Half a"));
    scene.send("status.update", json!({"kind": "retry", "text": "retry 1 in 0.5 s: overloaded"}));
    assert!(!scene.frame(WINDOW).contains("Half a"));
}

#[test]
fn the_roots_words_are_progress_only_once_it_goes_on() {
    let mut scene = Scene::prompted();
    let said =
        |text| json!({"role": "assistant", "text": text, "tokens": {"input": 1, "output": 1}});
    scene.send("message.stored", said("I'll look.")).call(AgentId::ROOT, "read", "a.txt");
    scene.send("request.start", json!({})).send("message.stored", said("The answer."));
    scene.send("tree.idle", json!({"status": "completed"}));
    let banner = format!("session {} · a/b · auto\n", SessionId::from_random(1));
    assert_eq!(scene.state.take_plain(), banner + "[root] I'll look.\n[root] read a.txt\n");
}

#[test]
fn time_away_after_a_crash_is_not_counted_and_a_new_prompt_starts_afresh() {
    let mut scene = Scene::prompted();
    scene.now_s = 5.0;
    scene.start(1, AgentId::ROOT, "goal");
    scene.now_s = 9000.0;
    scene.send("session.reopened", json!({}));
    assert_eq!(scene.state.view.root().task.worked_s(9001.0), 6.0);
    assert_eq!(scene.state.view.agents()[1].status, Status::Running);

    scene.send("tree.idle", json!({"status": "failed"})).send("message.start", json!({}));
    assert_eq!(
        (scene.state.view.root().task.worked_s(9001.0), scene.state.view.recent().count()),
        (1.0, 0)
    );
}

#[test]
fn an_approval_takes_only_its_own_words_and_only_with_enter() {
    let mut scene = Scene::prompted();
    scene.ask_approval(AgentId::ROOT, "ls");
    scene.draw(WINDOW);
    for keys in ["y", "arn test\n", "\n", "also\r", "\x1b[A\n"] {
        assert_eq!(scene.state.take_keys(keys.as_bytes()), None, "{keys:?}");
    }
    assert!(scene.draw(WINDOW)[0].contains("Still waiting. Type one letter"));
    let choices = [
        ("Y\n", Choice::Once),
        ("é\x7fs\r", Choice::Session),
        ("no\x15always\n", Choice::Always),
        ("yes please\x17\x17n\n", Choice::Deny),
        ("\x04", Choice::Deny),
    ];
    for (keys, choice) in choices {
        assert_eq!(scene.state.take_keys(keys.as_bytes()), Some(Reply::Choice(choice)), "{keys:?}");
    }
}

#[test]
fn a_pasted_answer_keeps_its_lines() {
    let mut scene = Scene::prompted();
    scene.send(
        "question.request",
        json!({"request_id": RequestId::from_random(7), "text": "Which?"}),
    );
    scene.draw(WINDOW);
    let reply = scene.state.take_keys("one\ntwö\n".as_bytes());
    assert_eq!(reply, Some(Reply::Answer("one\ntwö".into())));
}

#[test]
fn a_request_too_tall_for_the_window_goes_whole_to_the_scrollback_once() {
    let mut scene = Scene::prompted();
    let diff: String = (0..100).map(|number| format!("+line {number}\n")).collect();
    scene.ask_approval(AgentId::ROOT, &diff);
    let [first, second] = scene.draw(WINDOW);
    assert_eq!([&first, &second].map(|it| it.matches("+line").count()), [100, 0]);
    assert_eq!([&first, &second].map(|it| it.contains("[y] once")), [false, true]);
}

#[test]
fn the_banner_shows_the_mode_that_the_roots_definition_leaves() {
    let mut scene = Scene::default();
    let created = json!({"agent": "explore", "model": "a/b", "mode": "auto", "ceiling": "read-only", "cwd": "/"});
    scene.send("session.created", created).send("message.start", json!({}));
    assert!(scene.state.take_plain().ends_with(" · a/b · read-only\n"));
}

#[test]
fn only_our_own_escape_sequences_reach_the_terminal() {
    let line = [crate::span("a\x1b[2J\nb\r", crate::theme::BOLD)];
    assert_eq!(ansi(&line, true), "\x1b[1ma\\u{1b}[2J b\\r\x1b[0m");
    assert_eq!(ansi(&line, false), "a\\u{1b}[2J b\\r");
}

#[test]
fn a_narrow_window_still_names_the_tool_that_needs_approval() {
    let mut scene = Scene::prompted();
    scene.ask_approval(AgentId::ROOT, "+line\n");
    assert!(scene.draw((24, 20))[0].contains(" for root"));
}

#[test]
fn a_denial_can_carry_a_reason() {
    let mut scene = Scene::prompted();
    scene.ask_approval(AgentId::ROOT, "ls");
    scene.draw(WINDOW);
    assert_eq!(scene.state.take_keys(b"npm test\n"), None);
    assert_eq!(scene.state.take_keys(b"No, use Make\n"), Some(Reply::Denial("use Make".into())));
}

#[test]
fn a_failed_test_and_a_conflict_show_on_a_terminal_and_in_a_log() {
    let failed = json!({
        "tool_id": "1", "name": "bash", "is_error": true,
        "output": "collected 3 items\n1 failed, 2 passed\n[Exit code 1]",
        "command": {"command": "pytest", "exit_code": 1},
    });
    let conflict = json!({
        "tool_id": "1", "name": "merge_subagent", "is_error": true, "output": "{}",
        "details": {"type": "merge", "applied": [], "conflicts": ["a.py"]},
    });
    for is_terminal in [true, false] {
        let mut scene = Scene::prompted();
        scene.call(AgentId::ROOT, "bash", "pytest").send("tool.complete", failed.clone());
        scene.call(AgentId::ROOT, "merge_subagent", "sa-1").send("tool.complete", conflict.clone());
        let shown = if is_terminal { scene.state.erase(79) } else { scene.state.take_plain() };
        for outcome in ["pytest failed: exit code 1: 1 failed, 2 passed", "conflicts in a.py"] {
            assert!(shown.contains(outcome), "{shown}");
        }
    }
}
