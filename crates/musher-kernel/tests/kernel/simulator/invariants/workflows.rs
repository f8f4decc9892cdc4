//! A finished step is never made again, and a replay sees what the first time saw.

use std::collections::BTreeMap;

use musher_kernel::Cue;
use musher_protocol::{
    AgentId, DELEGATE_TASK, MERGE_SUBAGENT, Note, ToolCall, ToolOutput, Wait, Workflow,
};
use serde_json::Value;

use super::{Ledger, Phase, Tally, calls::Call};

#[derive(Default)]
pub(super) struct Flow {
    source: String,
    /// The text of each step's latest result, and whether the step ran to its end.
    results: BTreeMap<String, (String, bool)>,
    /// The results that any process has handed to this run, and how many of them the present one has.
    handed: Vec<String>,
    replayed: usize,
    lines: usize,
    /// The latest step to end, if it is a command that failed.
    failed_last: Option<String>,
}

impl Ledger {
    pub(super) fn is_workflow(&self, id: AgentId) -> bool {
        self.agents[&id].flow.is_some()
    }

    pub(super) fn set_script(&mut self, id: AgentId, workflow: &Workflow, tally: &mut Tally) {
        let flow = self.agent_mut(id).flow.get_or_insert_default();
        if !flow.source.is_empty() && flow.source != workflow.source {
            tally.note("script edited");
        }
        flow.source.clone_from(&workflow.source);
        self.begin_run(id);
    }

    pub(super) fn begin_run(&mut self, id: AgentId) {
        if let Some(flow) = &mut self.agent_mut(id).flow {
            flow.results.retain(|_, (_, is_finished)| *is_finished);
            (flow.handed, flow.lines) = Default::default();
        }
    }

    pub(super) fn start_step(
        &mut self,
        id: AgentId,
        index: usize,
        call: ToolCall,
        tally: &mut Tally,
    ) {
        assert!(self.is_free_to_work(id), "no step starts after a stop");
        let task = self.task(id);
        let is_open = task.open_calls().any(|open| open.call.id == call.id);
        assert!(!is_open && !self.flow(id).results.contains_key(&call.id), "a step is made once");
        let beside = task.open_calls().filter(|open| open.call.name == call.name).count();
        let places = self.settings.limits.max_concurrent_children as usize;
        match &*call.name {
            MERGE_SUBAGENT => assert_eq!(beside, 0, "merges go one at a time"),
            DELEGATE_TASK => {
                assert!(!self.is_out_of_budget(id), "no task begins without a budget");
                assert!(self.has_free_place(id), "a task begins only when it has a place");
            }
            _ => assert!(beside < places, "commands are bounded too"),
        }
        if call.arguments.contains("You were stopped") {
            tally.note("unfinished step goes on");
        }
        // A merge applies whole or not at all, so it may be made again.
        let may_change = call.name == "bash";
        let step = Call { serial: Some(self.seq), may_change, ..Call::new(&call) };
        match self.task_mut(id).calls.get_mut(index) {
            Some(earlier) => {
                assert!(std::mem::replace(earlier, step).is_finished, "a place is free")
            }
            None => self.task_mut(id).calls.push(step),
        }
    }

    pub(super) fn end_step(&mut self, id: AgentId, key: &str, output: &ToolOutput) {
        let Some(flow) = &mut self.agent_mut(id).flow else { return };
        let exit_code = output.command.as_ref().and_then(|run| run.exit_code);
        flow.failed_last = exit_code.is_some_and(|code| code != 0).then(|| key.into());
        let has_exited = exit_code.is_some();
        let result: Value = output.text.parse().unwrap_or_default();
        assert!(result["status"] != "completed" || !output.is_error, "finished work is kept");
        assert!(result["status"] != "running", "a task's step ends with its agent");
        flow.results.insert(key.into(), (output.text.clone(), has_exited || !output.is_error));
    }

    /// A command that failed just before the script threw may be run again.
    pub(super) fn blame_command(&mut self, id: AgentId) {
        if let Some(Flow { results, failed_last: Some(key), .. }) = &mut self.agent_mut(id).flow {
            results.entry(key.clone()).and_modify(|(_, is_finished)| *is_finished = false);
        }
    }

    pub(super) fn check_play(&mut self, id: AgentId, cue: &Cue, tally: &mut Tally) {
        let flow = self.agent_mut(id).flow.as_mut().expect("only a workflow has a script");
        if let Cue::Start { workflow, .. } = cue {
            assert_eq!(workflow.source, flow.source, "the latest script runs");
            flow.replayed = 0;
        }
        if let Cue::Result { key, result } = cue {
            assert_eq!(*flow.results[key].0, *result.output, "a script gets what was stored");
            match flow.handed.get(flow.replayed) {
                Some(first_time) => {
                    assert_eq!(first_time, key, "a replay has the results in their first order");
                    tally.note("result replayed");
                }
                None => flow.handed.push(key.clone()),
            }
            flow.replayed += 1;
        }
    }

    pub(super) fn take_note(&mut self, id: AgentId, note: &Note) {
        let flow = self.agent_mut(id).flow.as_mut().expect("only a workflow has a script");
        flow.lines += 1;
        assert_eq!(*note, Note::Log(flow.lines.to_string()), "each line is logged once");
    }

    pub(super) fn check_workflow_at_rest(&self, id: AgentId) {
        let agent = &self.agents[&id];
        let has_ended = |wait: &Wait| {
            wait.slots.iter().filter_map(|it| it.agent()).all(|it| !self.agents[&it].is_live())
        };
        let is_overdue = agent.task.open_calls().filter_map(|it| it.wait.as_ref()).any(has_ended);
        assert!(!is_overdue || self.is_out_of_budget(id), "a task's step ends with its agent");
        let has_hearer =
            self.live_children(id).any(|task| !matches!(task.phase, Phase::Ending(..)));
        assert!(!(has_hearer && agent.due_steers().next().is_some()), "a steer is passed on");
    }

    fn flow(&self, id: AgentId) -> &Flow {
        self.agents[&id].flow.as_ref().expect("the agent is a workflow")
    }
}
