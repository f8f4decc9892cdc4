//! `merge_subagent`: the kernel reserves the worktree, and the workspace does the rest.

use musher_protocol::{Action, AgentId, BuiltinTool, DELEGATE_TASK, Merging, ToolKind};
use schemars::JsonSchema;
use serde::Deserialize;

use super::tool::{Handler, Tool};
use crate::{Kernel, kernel::Duty};

/// Apply an ended sub-agent's worktree to your files, or `preview` or `discard` it. A conflict
/// applies nothing.
#[derive(Deserialize, JsonSchema)]
// A misspelt `preview` must not merge.
#[serde(deny_unknown_fields)]
pub(super) struct Merge {
    subagent_id: String,
    paths: Option<Vec<String>>,
    preview: Option<bool>,
    discard: Option<bool>,
}

impl Tool for Merge {
    const DECLARATION: BuiltinTool = BuiltinTool::new::<Self>("merge_subagent", ToolKind::Edit)
        .subject("subagent_id")
        .companion_of(DELEGATE_TASK);
    const RUN: Handler<Self> = Kernel::merge_subagent;
}

impl Kernel {
    fn merge_subagent(
        &mut self,
        id: AgentId,
        index: usize,
        arguments: Merge,
    ) -> Result<(), String> {
        let Merge { subagent_id, paths, preview, discard } = arguments;
        let child = self.descendant(id, &subagent_id)?;
        // Models often fill a field that they do not mean with an empty list.
        let paths = paths.filter(|paths| !paths.is_empty());
        let (merging, verb) = match (paths, preview == Some(true), discard == Some(true)) {
            (None, false, false) => (Merging::All, "merge"),
            (Some(paths), false, false) => (Merging::Paths(paths), "merge"),
            (None, true, false) => (Merging::Preview, "preview"),
            (None, false, true) => (Merging::Discard, "discard"),
            _ => return Err("Give at most one of `paths`, `preview` and `discard`.".into()),
        };
        let worktree = self
            .reserve_worktree(child, &merging)
            .map_err(|refusal| format!("Cannot {verb} {child}: {refusal}."))?;
        let duty = Duty::Merge { index, child, removes_worktree: merging.removes_worktree() };
        self.start_tool(id, index, duty, Action::Merge(worktree, merging));
        Ok(())
    }
}
