//! Events in their wire form, for tests of what draws them.

use serde_json::{Value, json};

/// An event with the agent and the status that the runtime would give it. The agent is the payload's
/// `subagent_id`, or else the root. Deltas get neither `seq` nor `at`.
pub fn event(kind: &str, payload: Value, session: &str, seq: u64, at: f64) -> Value {
    let status = match kind {
        "session.created" | "subagent.start" => json!("queued"),
        "approval.request" | "question.request" | "subagent.question" => json!("asking"),
        "message.start" | "subagent.running" | "agent.ending" => json!("running"),
        "approval.resolved" | "question.resolved" => json!("running"),
        "subagent.complete" | "tree.idle" => payload["status"].clone(),
        _ => Value::Null,
    };
    let is_stored = !kind.ends_with(".delta");
    json!({
        "type": kind, "session_id": session, "agent_status": status,
        "agent_id": payload["subagent_id"].as_str().unwrap_or("root"), "payload": payload,
        "seq": is_stored.then_some(seq), "at": is_stored.then_some(at),
    })
}
