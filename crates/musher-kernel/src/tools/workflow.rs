//! `run_workflow`: the driver loads the script, then an agent runs it.

use std::collections::BTreeSet;

use musher_protocol::{
    AgentId, BuiltinTool, DELEGATE_TASK, RUN_WORKFLOW, Slot, Status, ToolKind, ToolOutput, Until,
    Wait, Workflow, parse_arguments,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::tool::{Handler, Tool, given};
use crate::{Kernel, Origin, Work, kernel::Duty};

/// Workflows, one within another.
const MAX_NESTING: usize = 3;

/// For many sub-agents, or several rounds: JavaScript that may `await` and `return`. You get only its
/// value and what failed. `task(goal, {fields of a delegate_task task})` gives {status: "completed" or
/// not, summary, output, error}; `sh(command)` gives {exit_code, output}; `merge(result, {verify,
/// retries})` applies the work of a task with `isolation: "worktree"` and gives {status: "merged" or
/// not}; `retries` sends a conflict or failed check back to the child. Also `phase(title)`,
/// `log(text)`, `quote(word)`, `args`; no files, clock or randomness. Fan out with Promise.all.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct RunWorkflow {
    script: Option<String>,
    /// Or a saved one, or: sweep {goal, files, verify}, best-of {goal, verify, n, models}, review
    /// {branch}, until {command}
    name: Option<String>,
    #[schemars(extend("type" = "object", "additionalProperties" = true))]
    args: Option<Value>,
    background: Option<bool>,
    /// The id of a workflow whose finished steps to reuse, or `none`. Default: the one that you are mending
    resume: Option<String>,
}

impl Tool for RunWorkflow {
    const DECLARATION: BuiltinTool = BuiltinTool::new::<Self>(RUN_WORKFLOW, ToolKind::Delegate)
        .subject("name")
        .companion_of(DELEGATE_TASK)
        .habits(|call| {
            call.rename("resume", &["resumeFromRunId"]).ignore(&["title", "description"]);
        })
        .aliases(&["workflow"]);
    const RUN: Handler<Self> = Kernel::run_workflow;
}

impl Kernel {
    fn run_workflow(&mut self, id: AgentId, index: usize, call: RunWorkflow) -> Result<(), String> {
        if self.state.workflows_around(id) >= MAX_NESTING {
            return Err(format!("Workflows nest at most {MAX_NESTING} deep."));
        }
        let earlier = self.named_run(id, call.resume)?.and_then(|it| self.state.flow(it));
        let origin = match (given(call.script), given(call.name), earlier) {
            (Some(source), ..) => Origin::Written(source),
            (None, Some(name), _) => Origin::Named(name),
            (None, None, Some(flow)) => {
                let mut workflow = Workflow::clone(&flow.workflow);
                workflow.args = call.args.map(|args| args.to_string()).or(workflow.args);
                self.take_workflow(id, index, Ok(workflow));
                return Ok(());
            }
            (None, None, None) => return Err("Give a `script`, or the `name` of one.".into()),
        };
        self.start(id, Duty::Call(index), Work::Load(origin, call.args));
        Ok(())
    }

    pub(crate) fn take_workflow(
        &mut self,
        id: AgentId,
        index: usize,
        loaded: Result<Workflow, String>,
    ) {
        let begun = loaded.and_then(|workflow| {
            let call: RunWorkflow = parse_arguments(&self.meant(id, index).arguments)?;
            let earlier = match given(call.resume) {
                None => self.failed_run(id, &workflow),
                named => self.named_run(id, named)?,
            };
            let is_background = call.background == Some(true) && !self.is_workflow(id);
            Ok((self.start_workflow(id, earlier, workflow), is_background))
        });
        match begun {
            Ok((child, true)) => self.report_slots(id, index, &[Slot::Agent(child)]),
            Ok((child, false)) => {
                let slots = vec![Slot::Agent(child)];
                self.begin_wait(id, index, Wait { slots, until: Until::All, deadline: None });
            }
            Err(error) => {
                let report = json!({
                    "status": Status::Failed, "output": null, "failures": [], "agents": 0,
                    "cost_usd": 0, "error": error,
                });
                self.finish_call(id, index, ToolOutput::error(report.to_string()), Vec::new());
            }
        }
    }

    fn named_run(&self, id: AgentId, named: Option<String>) -> Result<Option<AgentId>, String> {
        let Some(named) = given(named).filter(|it| it != "none") else { return Ok(None) };
        let child = self.descendant(id, &named)?;
        if !self.is_workflow(child) || self.state.agent(child).parent != Some(id) {
            return Err(format!("{child} is not a workflow that you started."));
        }
        self.check_ended(child).map_err(|refusal| format!("Cannot resume {child}: {refusal}."))?;
        Ok(Some(child))
    }

    /// The caller's latest workflow, if this is another try at it, and the caller has done nothing
    /// since that could give its steps other results.
    fn failed_run(&self, id: AgentId, workflow: &Workflow) -> Option<AgentId> {
        let caller = Some(self.state.agent(id)).filter(|it| it.flow.is_none())?;
        let latest = *caller.children.iter().rfind(|&&child| self.is_workflow(child))?;
        let flow = self.state.flow(latest)?;
        let is_retry = is_edit(&flow.workflow.source, &workflow.source)
            && self.state.task(latest).assigned_at >= caller.task.assigned_at
            && caller.task.acted_at < flow.began
            && self.check_ended(latest).is_ok()
            && self.status(latest) != Status::Completed;
        is_retry.then_some(latest)
    }
}

/// Whether at least half of the words of the script `old` are in `new`.
fn is_edit(old: &str, new: &str) -> bool {
    let words = |source| {
        let all = str::split(source, |c: char| !c.is_alphanumeric());
        BTreeSet::from_iter(all.filter(|word| !word.is_empty()))
    };
    let (old, new) = (words(old), words(new));
    2 * old.intersection(&new).count() >= old.len()
}
