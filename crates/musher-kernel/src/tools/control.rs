//! `steer_subagent`, `interrupt_subagent` and `list_subagents`.

use musher_protocol::{AgentId, BuiltinTool, DELEGATE_TASK, Slot, Status, ToolKind, Until, Wait};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::tool::{Handler, Tool};
use crate::{Kernel, Refusal};

/// Sub-agents that one listing shows. The oldest of those that have ended are left out first.
const MAX_LISTED_SUBAGENTS: usize = 200;

/// Correct a running sub-agent, or answer its question. `now` cuts into its current step.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Steer {
    subagent_id: String,
    text: String,
    now: Option<bool>,
}

impl Tool for Steer {
    const DECLARATION: BuiltinTool = BuiltinTool::new::<Self>("steer_subagent", ToolKind::Other)
        .subject("subagent_id")
        .companion_of(DELEGATE_TASK);
    const RUN: Handler<Self> = Kernel::steer_subagent;
}

/// Stop a sub-agent and get its partial work.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Interrupt {
    subagent_id: String,
}

impl Tool for Interrupt {
    const DECLARATION: BuiltinTool =
        BuiltinTool::new::<Self>("interrupt_subagent", ToolKind::Other)
            .subject("subagent_id")
            .companion_of(DELEGATE_TASK);
    const RUN: Handler<Self> = Kernel::interrupt_subagent;
}

/// List your sub-agents.
#[derive(Deserialize, JsonSchema)]
pub(super) struct List {}

impl Tool for List {
    const DECLARATION: BuiltinTool =
        BuiltinTool::new::<Self>("list_subagents", ToolKind::Other).companion_of(DELEGATE_TASK);
    const RUN: Handler<Self> = Kernel::list_subagents;
}

impl Kernel {
    fn steer_subagent(
        &mut self,
        id: AgentId,
        index: usize,
        arguments: Steer,
    ) -> Result<(), String> {
        let Steer { subagent_id, text, now } = arguments;
        let steered = self.descendant(id, &subagent_id).and_then(|child| {
            self.steer_descendant(child, text, now.unwrap_or(false)).map_err(
                |refusal| match refusal {
                    Refusal::Ended(_) => format!(
                        "{refusal}. To give it more work, call delegate_task with \
                     resume: \"{child}\" and your text as the goal."
                    ),
                    _ => refusal.to_string(),
                },
            )
        });
        let answer = match steered {
            Ok(_) => json!({ "status": "queued", "subagent_id": subagent_id }),
            Err(why) => json!({ "status": "rejected", "subagent_id": subagent_id, "reason": why }),
        };
        self.answer_call(id, index, answer.to_string());
        Ok(())
    }

    fn interrupt_subagent(
        &mut self,
        id: AgentId,
        index: usize,
        arguments: Interrupt,
    ) -> Result<(), String> {
        let Interrupt { subagent_id } = arguments;
        let child = self.descendant(id, &subagent_id)?;
        self.stop(child, Status::Interrupted, Some(format!("stopped by its ancestor {id}")));
        let wait = Wait { slots: vec![Slot::Agent(child)], until: Until::Stopped, deadline: None };
        self.begin_wait(id, index, wait);
        Ok(())
    }

    fn list_subagents(&mut self, id: AgentId, index: usize, _: List) -> Result<(), String> {
        let mut listed = self.state.descendants(id);
        let left_out = listed.len().saturating_sub(MAX_LISTED_SUBAGENTS);
        if left_out > 0 {
            listed.sort_by_key(|&child| self.is_live(child));
            listed.drain(..left_out);
        }
        let snapshots: Vec<_> = listed.into_iter().map(|child| self.snapshot_of(child)).collect();
        let mut answer = json!({ "subagents": snapshots });
        if left_out > 0 {
            answer["left_out"] = left_out.into();
        }
        self.answer_call(id, index, answer.to_string());
        Ok(())
    }
}
