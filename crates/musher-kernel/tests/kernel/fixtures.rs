//! Stand-ins for what the driver supplies: definitions, replies and tool outcomes.

use std::sync::{Arc, LazyLock};

use musher_kernel::{Outcome, Setup, Wanted};
use musher_protocol::{
    AgentProgram, Approval, Backend, Block, CommandRun, Compaction, Content, Cost, Finish, Message,
    Millis, Mode, ModelError, Profile, Reply, Retry, Role, Seq, Terms, Tokens, ToolCall,
    ToolOutcome, ToolOutput, ToolSpec,
};
use serde_json::Value;

pub(crate) const WORKSPACE: &str = "/project";
/// What a hook that refuses a call says.
pub(crate) const REFUSAL: &str = "A hook refused this call.";
/// The definition that is another program.
pub(crate) const PROGRAM: &str = "guest";
pub(crate) const START: Millis = 1_700_000_000_000;

/// The kernel's own tools, one that only looks and one that changes things.
static PROFILE: LazyLock<Arc<Profile>> = LazyLock::new(|| {
    let tool = |name: &str, changes| ToolSpec {
        name: name.into(),
        description: String::new(),
        parameters: Value::Null,
        changes,
    };
    let mut tools: Vec<_> = musher_kernel::builtin_tools().map(|tool| tool.spec()).collect();
    tools.extend([tool("read", false), tool("bash", true)]);
    Arc::new(Profile { system: "You are under test.".into(), tools, ..Profile::default() })
});

pub(crate) fn may_change(tool: &str) -> bool {
    matches!(tool, "bash" | "merge_subagent")
}

/// The widest mode that a definition allows, if there is such a definition.
pub(crate) fn ceiling_of(definition: &str) -> Option<Mode> {
    match definition {
        "default" | "builder" | "workflow:script" | PROGRAM => Some(Mode::Yolo),
        "careful" => Some(Mode::Ask),
        "explore" => Some(Mode::ReadOnly),
        _ => None,
    }
}

pub(crate) fn resolve(wanted: &Wanted) -> Result<Setup, String> {
    let name = wanted.agent.as_deref().unwrap_or("default");
    Ok(Setup {
        name: name.into(),
        backend: match name {
            PROGRAM => Backend::Program(Box::new(AgentProgram::new(name.into(), Vec::new()))),
            _ => Backend::Model(wanted.model.as_deref().unwrap_or("test/model").into()),
        },
        profile: Arc::clone(&PROFILE),
        ceiling: ceiling_of(name).ok_or("no such definition")?,
        terms: Terms { verify: (name == "builder").then(|| "make".into()), ..Terms::default() },
        isolated: wanted.isolated.unwrap_or(name == "builder"),
        machine: wanted.machine.clone(),
        attached: Content::from(wanted.files.concat()),
    })
}

pub(crate) fn root() -> Setup {
    resolve(&Wanted::default()).expect("the default definition exists")
}

/// A complete reply with this text and these calls, each a name and its arguments.
pub(crate) fn reply(text: &str, calls: Vec<(&str, String)>) -> Reply {
    let calls = calls.into_iter().enumerate().map(|(index, (name, arguments))| {
        Block::Call(ToolCall { id: format!("call-{index}"), name: name.into(), arguments })
    });
    let text = (!text.is_empty()).then(|| Block::Text(text.into()));
    Reply {
        reason: String::new(),
        message: Message { role: Role::Assistant, blocks: text.into_iter().chain(calls).collect() },
        finish: Finish::Complete,
        tokens: Tokens { input: 90, output: 10 },
        cost: Cost::exact(0.25),
    }
}

/// A failed request, for which two other models may stand in.
pub(crate) fn failed(retry: Retry) -> Outcome {
    let fallbacks = ["test/model", "test/second", "test/third"].map(String::from);
    let error = ModelError { message: "overloaded".into(), retry };
    Outcome::Failed { error, fallbacks: fallbacks.into(), partial: String::new() }
}

pub(crate) fn compaction(kept_from: Seq) -> Compaction {
    let tokens = Tokens { input: 40, output: 10 };
    let (summary, cost) = ("So far, so good.".into(), Cost::exact(0.25));
    Compaction { summary, kept_from, tokens, cost, unseen: Vec::new(), room_bytes: 1 << 30 }
}

pub(crate) fn done(output: ToolOutput) -> Outcome {
    Outcome::Tool(ToolOutcome::Done(output))
}

pub(crate) fn exited(exit_code: i32) -> Outcome {
    let command = Some(CommandRun { command: "make".into(), exit_code: Some(exit_code) });
    done(ToolOutput { command, ..ToolOutput::text(format!("exit {exit_code}")) })
}

pub(crate) fn approval(description: &str, grants: &[&str]) -> Approval {
    let grants = grants.iter().map(|&grant| grant.into()).collect();
    Approval { grants, ..Approval::new("bash", description, None) }
}

/// A running command's wish to connect to `host`.
pub(crate) fn midway(host: &str) -> Approval {
    Approval { is_midway: true, ..approval(&format!("connect to {host}"), &[host]) }
}
