//! `merge_subagent`: the kernel reserves the worktree, and the workspace does the rest.

use musher_protocol::{
    Action, AgentId, BuiltinTool, DELEGATE_TASK, Landing, MERGE_SUBAGENT, Merging, Status, ToolKind,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::tool::{Handler, Tool, given};
use crate::{
    Kernel,
    kernel::Duty,
    state::{Flow, Phase},
};

/// Apply an ended sub-agent's worktree to your files, or `preview` or `discard` it. A conflict, or a
/// `verify` command that fails on the merged files, applies nothing.
#[derive(Deserialize, JsonSchema)]
// A misspelt `preview` must not merge.
#[serde(deny_unknown_fields)]
pub(super) struct Merge {
    subagent_id: String,
    paths: Option<Vec<String>>,
    verify: Option<String>,
    preview: Option<bool>,
    discard: Option<bool>,
}

impl Tool for Merge {
    const DECLARATION: BuiltinTool = BuiltinTool::new::<Self>(MERGE_SUBAGENT, ToolKind::Edit)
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
        let Merge { subagent_id, paths, verify, preview, discard } = arguments;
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
        // A script merges every child alike, even one that changed nothing, or that an earlier
        // version of the script has merged.
        let has_nothing_left = |flow: &Flow| {
            self.has_changed_nothing(child)
                || (flow.merged.contains(&child) && self.worktree(child).is_err())
        };
        if self.state.flow(id).is_some_and(has_nothing_left) {
            let report = match merging {
                Merging::Preview => String::new(),
                Merging::Discard => json!({ "status": "discarded" }).to_string(),
                _ => json!({ "status": "merged", "applied": [] }).to_string(),
            };
            self.answer_call(id, index, report);
            return Ok(());
        }
        let worktree = self
            .reserve_worktree(child, &merging)
            .map_err(|refusal| format!("Cannot {verb} {child}: {refusal}."))?;
        let duty = Duty::Merge { index, child, removes_worktree: merging.removes_worktree() };
        let landing =
            Landing { verify: given(verify), is_repeat: self.call(id, index).is_carried_over };
        self.start_tool(id, index, duty, Action::Merge(worktree, merging, landing));
        Ok(())
    }

    fn has_changed_nothing(&self, child: AgentId) -> bool {
        let agent = self.state.agent(child);
        let Phase::Ended { result, .. } = &agent.task.phase else { return false };
        agent.is_isolated && result.status == Status::Completed && result.worktree.is_none()
    }
}
