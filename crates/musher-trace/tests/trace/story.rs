//! Records, a millisecond apart, as the events that a trace sees. All their text is private.

use std::sync::Arc;

use musher_protocol::{
    AgentId, AgentSpec, Assignment, Backend, Block, Cost, Entry, Event, Finish, Message, Mode,
    Record, Reply, Role, SessionId, Status, Terms, Tokens, ToolOutput,
};
use musher_trace::Tracer;
use serde_json::json;

pub(crate) const ROOT: AgentId = AgentId::ROOT;
pub(crate) const PRIVATE: &str = "hunter2";

/// What comes before the first `Reopened` is from an earlier process.
pub(crate) fn tell(tracer: &Tracer, records: impl IntoIterator<Item = (AgentId, Record)>) {
    let (session, records) = (SessionId::from_random(1), Vec::from_iter(records));
    let after = records.iter().position(|(_, record)| *record == Record::Reopened).unwrap_or(0);
    let mut trace = tracer.session(session, after as u64);
    let created = Record::Created { root: spec("default", "gemini/pro"), mode: Mode::Auto };
    for ((agent, record), seq) in [(ROOT, created)].into_iter().chain(records).zip(0..) {
        trace.observe(&Event::stored(
            session,
            Entry { seq, at: 1_700_000_000_000 + seq, agent, record },
        ));
    }
    trace.finish();
}

fn spec(name: &str, model: &str) -> AgentSpec {
    let (name, backend) = (name.into(), Backend::Model(model.into()));
    AgentSpec { name, backend, profile: 1, ceiling: Mode::Auto, workspace: PRIVATE.into() }
}

pub(crate) fn assigned(parent: AgentId, name: &str) -> Record {
    let spec = spec(name, "openrouter/vendor/small");
    Record::Assigned(Box::new(Assignment {
        parent,
        depth: 1,
        task_index: 0,
        goal: PRIVATE.into(),
        spec,
        terms: Terms::default(),
        isolated: false,
        machine: None,
        renews_worktree: false,
        worktree_of: None,
        forked_at: None,
        forked_from: None,
        is_workflow: false,
    }))
}

pub(crate) fn ended(id: AgentId, parent: AgentId, status: Status) -> (AgentId, Record) {
    let result = json!({
        "task_index": 0, "subagent_id": id, "parent_id": parent, "depth": 1, "agent": "resumed",
        "model": "a/b", "status": status, "summary": PRIVATE, "error": PRIVATE, "api_calls": 1,
        "duration_seconds": 1, "tokens": Tokens::default(), "files_written": [PRIVATE],
        "commands": [],
    });
    (id, Record::Ended(Arc::new(serde_json::from_value(result).expect("it is a result"))))
}

pub(crate) fn replied() -> Record {
    Record::Replied(Reply {
        reason: String::new(),
        message: Message { role: Role::Assistant, blocks: vec![Block::Text(PRIVATE.into())] },
        finish: Finish::Complete,
        tokens: Tokens { input: 900, output: 10 },
        cost: Cost::exact(0.25),
    })
}

pub(crate) fn called(tool: &str) -> Record {
    Record::CallStarted {
        index: 0,
        id: "call-1".into(),
        name: tool.into(),
        subject: PRIVATE.into(),
        arguments: json!({ "path": PRIVATE }),
    }
}

pub(crate) fn returned(output: ToolOutput) -> Record {
    Record::CallFinished {
        index: 0,
        id: "call-1".into(),
        name: String::new(),
        output: output.into(),
        mail: Vec::new(),
    }
}

/// A child that fails in every way, and a grandchild.
pub(crate) fn tree() -> Vec<(AgentId, Record)> {
    let [child, grandchild] = [1, 2].map(AgentId::from_random);
    let cause = || PRIVATE.to_owned();
    vec![
        (ROOT, Record::Prompted),
        (ROOT, Record::Requested),
        (ROOT, replied()),
        (ROOT, called("delegate_task")),
        (child, assigned(ROOT, "builder")),
        (grandchild, assigned(child, "explore")),
        (grandchild, called("read")),
        (grandchild, returned(ToolOutput::error(PRIVATE))),
        ended(grandchild, child, Status::Completed),
        (child, Record::Requested),
        (child, Record::Retrying { attempt: 1, wait_ms: 1, cause: cause(), is_outage: false }),
        (child, Record::Requested),
        (child, Record::Overflowed { cause: cause() }),
        (child, Record::Requested),
        (
            child,
            Record::FellBack {
                asked_ms: 0,
                model: "ollama/qwen:7b".into(),
                cause: format!("a: {PRIVATE}"),
                is_outage: false,
            },
        ),
        (child, Record::Requested),
        (child, Record::Requested),
        (child, Record::Ending { status: Status::Timeout, error: Some(cause()) }),
        ended(child, ROOT, Status::Timeout),
        (ROOT, returned(ToolOutput::text(PRIVATE))),
        ended(ROOT, ROOT, Status::Completed),
    ]
}
