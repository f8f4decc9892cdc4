//! When a step that a script has asked for begins.
//!
//! A task gets its agent only once there is a place for it. So a stop, an edit or a spent budget
//! finds a few agents at work, not thousands in a queue.

use musher_protocol::{AgentId, Slot, Status, Step, ToolCall};
use serde_json::{Value, json};

use crate::{Kernel, script_run::Lane, state::Stage};

/// With more merges waiting, no task begins. Its worktree would only grow stale, and fill the disk.
const MAX_WAITING_MERGES: usize = 32;

impl Kernel {
    pub(super) fn start_steps(&mut self, id: AgentId) {
        for lane in Lane::ALL {
            while self.has_room_in(id, lane)
                && (lane != Lane::Tasks || self.clear_fan_out(id))
                && let Some(run) = self.runs.get_mut(&id)
                && let Some(step) = run.lanes[lane as usize].pop_front()
            {
                self.start_step(id, step);
            }
        }
    }

    fn has_room_in(&self, id: AgentId, lane: Lane) -> bool {
        let agent = self.state.agent(id);
        if !agent.task.is_working() || self.awaits_hook(id) {
            return false;
        }
        let mut open = self.batch(id).open().filter(|it| Lane::of(&it.call.name) == lane);
        match lane {
            Lane::Merges => open.next().is_none(),
            Lane::Commands => {
                open.count() < self.settings.limits.max_concurrent_children.max(1) as usize
            }
            Lane::Tasks => {
                open.all(|call| call.stage != Stage::Started)
                    && self.has_free_place(id)
                    && self.runs[&id].lanes[Lane::Merges as usize].len() < MAX_WAITING_MERGES
                    && self.budget_spent(id).is_none()
            }
        }
    }

    fn start_step(&mut self, id: AgentId, Step { key, tool, mut arguments, .. }: Step) {
        if let Some(&agent) = self.flow(id).unfinished.get(&key) {
            go_on_with(agent, &mut arguments);
        }
        let call = ToolCall { id: key, name: tool, arguments: arguments.to_string() };
        self.start_call(id, self.batch(id).free_index(), call);
    }

    /// Stops the agents that were at work when the script was edited, and that it no longer asks for.
    pub(super) fn stop_unwanted_steps(&mut self, id: AgentId) {
        let (batch, awaited) = (self.batch(id), &self.runs[&id].awaited);
        let unwanted = batch.waits().filter(|&(at, _)| !awaited.contains(&batch.calls[at].call.id));
        let agents = unwanted.flat_map(|(_, wait)| wait.slots.iter().filter_map(Slot::agent));
        for agent in Vec::from_iter(agents) {
            let cause = "the workflow's script no longer asks for this task";
            self.stop(agent, Status::Interrupted, Some(cause.into()));
        }
    }

    /// Whether the script is to get this child's result. It does not get that of one who ran out of
    /// the workflow's own budget: the workflow ends instead, and a later run goes on with the child.
    pub(crate) fn has_ended_step(&self, id: AgentId, child: AgentId) -> bool {
        !self.is_live(child)
            && (self.status(child) != Status::BudgetExhausted || self.budget_spent(id).is_none())
    }

    pub(crate) fn has_tasks_to_start(&self, id: AgentId) -> bool {
        self.runs.get(&id).is_some_and(|run| !run.lanes[Lane::Tasks as usize].is_empty())
    }
}

/// Changes a step's arguments so that they resume the agent that had begun on it.
fn go_on_with(agent: AgentId, arguments: &mut Value) {
    let Some(fields) = arguments.as_object_mut() else { return };
    if let Some(Value::String(goal)) = fields.get("goal").cloned() {
        fields.entry("label").or_insert(goal.as_str().into());
        let goal =
            format!("[musher] You were stopped before you had finished. Go on with:\n{goal}");
        fields.insert("goal".into(), goal.into());
    }
    fields.retain(|name, _| !["fork", "files", "context"].contains(&name.as_str()));
    fields.insert("resume".into(), json!(agent));
}
