//! A model that uses every tool, well and badly.

use musher_protocol::{AgentId, Finish, Reply, limits::MAX_PARALLEL_CALLS};
use serde_json::{Value, json};

use super::{
    dice::Dice,
    invariants::{Agent, Ledger},
    script,
};
use crate::fixtures;

/// Makes the same call for ever.
const STUCK_MODEL: &str = "test/stuck";

const TOOLS: [(&str, u32); 12] = [
    ("delegate_task", 6),
    ("read", 4),
    ("bash", 6),
    ("ask", 3),
    ("wait_subagents", 4),
    ("steer_subagent", 4),
    ("interrupt_subagent", 2),
    ("merge_subagent", 1),
    ("list_subagents", 1),
    ("run_workflow", 2),
    ("todo", 1),
    ("no_such_tool", 1),
];

const BAD_ARGUMENTS: [&str; 8] = [
    "",
    "{\"goal\": ",
    "[1]",
    r#"{"goal": 7, "subagent_id": 7, "question": 7, "items": 7}"#,
    r#"{"goal": " ", "question": " ", "subagent_id": "root", "text": ""}"#,
    r#"{"goal": "one", "tasks": [{"goal": "two"}]}"#,
    r#"{"goal": "one", "max_turns": 0, "timeout_s": -1}"#,
    r#"{"timeout_s": 1e300}"#,
];

pub(super) struct Model<'a> {
    pub(super) dice: &'a mut Dice,
    pub(super) ledger: &'a Ledger,
    pub(super) agent: AgentId,
}

impl Model<'_> {
    pub(super) fn reply(&mut self, model: &str) -> Reply {
        if model == STUCK_MODEL {
            return fixtures::reply("", vec![("read", "{}".into())]);
        }
        let is_answer = self.dice.one_in(if self.agent.is_root() { 6 } else { 3 });
        let calls = if is_answer {
            Vec::new()
        } else if self.dice.happens("wide batch", 1) && self.dice.one_in(4) {
            vec![("read", "{}".into()); MAX_PARALLEL_CALLS + 2]
        } else {
            (0..self.dice.pick(&[1, 1, 2, 4])).map(|_| self.call()).collect()
        };
        let is_silent = self.dice.happens("silence", if is_answer { 8 } else { 40 });
        let text = if is_silent { String::new() } else { self.dice.text() };
        let mut reply = fixtures::reply(&text, calls);
        if self.dice.happens("truncation", 6) {
            reply.finish = Finish::Truncated;
        } else if self.dice.happens("refusal", 1) {
            reply.finish = Finish::Refused;
        }
        if self.dice.happens("no price", 2) {
            reply.cost.usd = None;
        }
        reply
    }

    fn call(&mut self) -> (&'static str, String) {
        let has_work =
            |it: &Agent| it.parent == Some(self.agent) && !it.is_live() && it.worktree.is_some();
        if self.dice.one_in(3)
            && let Some(child) = self.ledger.ids_where(has_work).first()
        {
            let (tool, mut arguments) = match self.dice.rng.u8(..8) {
                0 => ("merge_subagent", json!({ "preview": true })),
                1 => ("merge_subagent", json!({ "discard": true })),
                2 => ("merge_subagent", json!({ "paths": ["a.rs"] })),
                3 => ("delegate_task", json!({ "resume": child })),
                4 | 5 => ("delegate_task", json!({ "worktree_of": child, "background": true })),
                _ => ("merge_subagent", json!({})),
            };
            match tool {
                "delegate_task" => arguments["goal"] = self.dice.text().into(),
                _ => arguments["subagent_id"] = json!(child),
            }
            return (tool, arguments.to_string());
        }
        let tool = if self.dice.one_in(6) { "delegate_task" } else { self.dice.kind(&TOOLS) };
        if self.dice.happens("bad arguments", 5) {
            return (tool, self.dice.pick(&BAD_ARGUMENTS).into());
        }
        let arguments = match tool {
            "delegate_task" => self.delegation(),
            "ask" => json!({ "question": self.dice.text() }),
            "wait_subagents" => {
                let ids = Vec::from_iter((0..self.dice.pick(&[0, 0, 1, 2])).map(|_| self.target()));
                let timeout_s = self.dice.pick(&[None, None, Some(0.0), Some(5.0)]);
                json!({ "subagent_ids": ids, "any": self.dice.one_in(3), "timeout_s": timeout_s })
            }
            "steer_subagent" => json!({
                "subagent_id": self.target(), "text": self.dice.text(), "now": self.dice.one_in(3),
            }),
            "interrupt_subagent" | "merge_subagent" => json!({ "subagent_id": self.target() }),
            "run_workflow" => json!({
                "script": script::workflow(self.dice, None).source,
                "background": self.dice.one_in(3), "resume": self.dice.one_in(4).then(|| self.target()),
            }),
            "todo" => json!({ "items": [{ "content": self.dice.text() }] }),
            _ => json!({ "path": self.dice.text() }),
        };
        (tool, arguments.to_string())
    }

    fn delegation(&mut self) -> Value {
        let mut arguments = match self.dice.pick(&[1, 1, 2, 3]) {
            1 => self.task(),
            count => json!({ "tasks": Vec::from_iter((0..count).map(|_| self.task())) }),
        };
        arguments["background"] = self.dice.happens("background", 35).into();
        arguments
    }

    fn task(&mut self) -> Value {
        let mut task = json!({ "goal": self.dice.text() });
        if self.dice.happens("program", 20) {
            task["agent"] = fixtures::PROGRAM.into();
        }
        for (field, percent) in [
            ("agent", 25),
            ("model", 4),
            ("fork", 12),
            ("resume", 12),
            ("isolation", 20),
            ("machine", 10),
            ("worktree_of", 4),
            ("verify", 15),
            ("output_schema", 12),
            ("max_turns", 15),
            ("max_total_tokens", 8),
            ("max_cost_usd", 8),
            ("timeout_s", 10),
        ] {
            if self.dice.happens(field, percent) {
                task[field] = self.field(field);
            }
        }
        task
    }

    fn field(&mut self, field: &str) -> Value {
        match field {
            "agent" => {
                self.dice.pick(&["careful", "builder", "explore", "explore", "unknown"]).into()
            }
            "model" => STUCK_MODEL.into(),
            "fork" => true.into(),
            "resume" | "worktree_of" => self.target().into(),
            "isolation" => "worktree".into(),
            "machine" => self.dice.pick(&["lab", "cloud"]).into(),
            "verify" => "make".into(),
            "output_schema" => json!({ "type": "object" }),
            "max_turns" => self.dice.pick(&[1, 2, 1000]).into(),
            "max_total_tokens" => self.dice.pick(&[100, 450]).into(),
            "max_cost_usd" => self.dice.pick(&[0.25, 1.0]).into(),
            _ => self.dice.pick(&[0.5, 5.0, 1e9]).into(),
        }
    }

    /// Mostly one of its children, and sometimes anyone at all.
    fn target(&mut self) -> String {
        let is_loose = self.dice.one_in(4);
        let known = self.ledger.ids_where(|agent| is_loose || agent.parent == Some(self.agent));
        self.dice.rng.choice(known).map_or_else(|| "sa-nobody".into(), |id| id.to_string())
    }
}
