//! The tools that are kernel transitions. They act on the tree, never on the world.

mod ask;
mod call_tool;
mod control;
mod delegate;
mod merge;
mod reading;
mod results;
mod todo;
mod tool;
mod wait;
mod workflow;

use musher_protocol::{AgentId, BuiltinTool, DELEGATE_TASK, ToolCall, parse_arguments};

use self::tool::Tool;
use crate::Kernel;

/// In the order that the model sees.
static TOOLS: &[Entry] = &[
    entry::<todo::Todo>(),
    entry::<ask::Ask>(),
    entry::<delegate::Task>(),
    entry::<wait::WaitFor>(),
    entry::<control::Steer>(),
    entry::<control::Interrupt>(),
    entry::<control::List>(),
    entry::<merge::Merge>(),
    entry::<workflow::RunWorkflow>(),
    entry::<call_tool::CallTool>(),
];

struct Entry {
    tool: BuiltinTool,
    run: fn(&mut Kernel, AgentId, usize, &str) -> Result<(), String>,
}

const fn entry<T: Tool>() -> Entry {
    Entry {
        tool: T::DECLARATION,
        run: |kernel, id, index, arguments| T::RUN(kernel, id, index, parse_arguments(arguments)?),
    }
}

/// The tools that the kernel runs itself.
pub fn builtin_tools() -> impl Iterator<Item = BuiltinTool> {
    TOOLS.iter().map(|entry| entry.tool)
}

/// The tools whose hooks the kernel runs. One that changes files goes on to the workspace, which
/// runs its hooks.
pub fn hooked_tools() -> impl Iterator<Item = &'static str> {
    builtin_tools().filter(|tool| !tool.kind.changes()).map(|tool| tool.name)
}

/// Whether the tool looks at or directs sub-agents that are already there.
pub(crate) fn acts_on_children(name: &str) -> bool {
    builtin_tools().any(|tool| tool.name == name && tool.companion_of == Some(DELEGATE_TASK))
}

impl Kernel {
    /// Gives `None` if the call is not for one of the kernel's tools.
    pub(crate) fn run_builtin(
        &mut self,
        id: AgentId,
        index: usize,
        call: &ToolCall,
    ) -> Option<Result<(), String>> {
        let entry = TOOLS.iter().find(|entry| entry.tool.name == call.name)?;
        Some((entry.run)(self, id, index, &call.arguments))
    }
}
