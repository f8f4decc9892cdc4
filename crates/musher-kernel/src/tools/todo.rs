//! `todo`: a checklist. Its latest result is the list, which a compaction carries over.

use musher_protocol::{AgentId, BuiltinTool, TodoItem, ToolKind, ToolOutput};
use schemars::JsonSchema;
use serde::Deserialize;

use super::tool::{Handler, Tool};
use crate::Kernel;

/// Replace your checklist, which the user sees. Use it for work of three or more steps, and update
/// it in the same turn as other calls.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Todo {
    items: Vec<TodoItem>,
}

impl Tool for Todo {
    const DECLARATION: BuiltinTool = BuiltinTool::new::<Self>("todo", ToolKind::Other)
        .aliases(&["todowrite", "todoread", "todos", "write_todos"])
        .habits(|call| _ = call.rename("items", &["todos", "plan"]));
    const RUN: Handler<Self> = Kernel::todo;
}

impl Kernel {
    fn todo(&mut self, id: AgentId, index: usize, arguments: Todo) -> Result<(), String> {
        self.finish_call(id, index, ToolOutput::checklist(arguments.items), Vec::new());
        Ok(())
    }
}
