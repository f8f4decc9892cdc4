//! `delegate_task`: the driver resolves what the tasks name, then each gets an agent.

use std::sync::Arc;

use musher_protocol::{
    AgentId, AgentSpec, Assignment, BuiltinTool, Content, DELEGATE_TASK, Effort, Mode, Record, Seq,
    Slot, Source, Terms, ToolKind, Until, Wait, Worktree, keys::variants, parse_arguments,
    text::headline,
};
use schemars::{JsonSchema, Schema};
use serde::Deserialize;
use serde_json::{Value, json};

use super::tool::{Handler, Tool, given};
use crate::{Kernel, Lineage, Setup, Wanted, Work, kernel::Duty, state::Phase};

const MAX_GOAL_CHARS: usize = 400;

/// What the schema declares beside `tasks`. The call takes every other field of a task too.
const DECLARED_FOR_THE_CALL: [&str; 4] = ["goal", "context", "agent", "background"];

/// Hand a `goal`, or parallel `tasks`, to sub-agents. Returns when all have ended, or early if one
/// asks a question or you get a message.
// Each of `tasks` has this type too. Fields beside `tasks` are their defaults.
#[derive(Deserialize, JsonSchema, Default, Clone)]
#[serde(deny_unknown_fields)]
#[schemars(transform = declare_tasks)]
pub(super) struct Task {
    goal: Option<String>,
    /// Given to every task
    context: Option<String>,
    /// Shown in place of the goal. It is for scripts.
    #[schemars(skip)]
    label: Option<String>,
    agent: Option<String>,
    model: Option<String>,
    // As text, so that a wrong one refuses only its own task.
    #[schemars(with = "Option<Effort>")]
    effort: Option<String>,
    files: Option<Vec<String>>,
    fork: Option<bool>,
    resume: Option<String>,
    isolation: Option<Isolation>,
    machine: Option<String>,
    worktree_of: Option<String>,
    verify: Option<String>,
    #[schemars(extend("type" = "object"))]
    output_schema: Option<Value>,
    max_turns: Option<u32>,
    max_total_tokens: Option<u64>,
    max_cost_usd: Option<f64>,
    timeout_s: Option<f64>,
    #[schemars(skip)]
    tasks: Option<Vec<Task>>,
    /// Return now; results come as messages
    background: Option<bool>,
}

#[derive(Deserialize, JsonSchema, Clone, Copy, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Isolation {
    Worktree,
    #[schemars(skip)]
    None,
}

/// A task's fields are declared inside `tasks`, because Gemini writes only those that are declared,
/// and only there, because every request carries them.
fn declare_tasks(schema: &mut Schema) {
    let Some(Value::Object(fields)) = schema.get_mut("properties") else { return };
    let mut own = fields.clone();
    own.shift_remove("background");
    fields.retain(|name, _| DECLARED_FOR_THE_CALL.contains(&name.as_str()));
    let task = json!({ "type": "object", "properties": own, "required": ["goal"] });
    let description = "`files` are attached. `fork` copies your history. `resume` gives an ended \
        child's id more work; `worktree_of` reviews its worktree. `verify` is a command that must pass";
    fields.insert(
        "tasks".into(),
        json!({ "type": "array", "items": task, "description": description }),
    );
}

impl Tool for Task {
    const DECLARATION: BuiltinTool = BuiltinTool::new::<Self>(DELEGATE_TASK, ToolKind::Delegate)
        .subject("goal")
        .habits(|call| {
            call.rename("goal", &["prompt", "message"])
                .rename("background", &["run_in_background"]);
            call.rename("agent", &["subagent_type", "agent_type"])
                .rename("fork", &["fork_context"]);
            // Beside a goal, it is only a title.
            if call.get("goal").is_some() {
                call.ignore(&["description"]);
            }
        })
        .aliases(&["agent", "task", "agent_caller", "runsubagent", "custom-agent"]);
    const RUN: Handler<Self> = Kernel::delegate_task;
}

/// The tasks of a call, and whether it returns at once.
fn split(mut shared: Task) -> Result<(Vec<Task>, bool), String> {
    let tasks = match shared.tasks.take().filter(|tasks| !tasks.is_empty()) {
        Some(_) if given(shared.goal.clone()).is_some() => {
            return Err("Give either `goal` or `tasks`, not both.".into());
        }
        Some(tasks) => tasks,
        None => vec![Task::default()],
    };
    if tasks.iter().any(|task| task.tasks.is_some() || task.background.is_some()) {
        return Err("`tasks` and `background` belong to the call, not to one of its tasks.".into());
    }
    let tasks: Vec<_> = tasks.into_iter().map(|task| task.or(&shared)).collect();
    if let Some(index) = tasks.iter().position(|task| task.goal.is_none()) {
        return Err(format!("Task {index} has no `goal`. Say what the sub-agent should do."));
    }
    Ok((tasks, shared.background == Some(true)))
}

impl Task {
    fn or(self, shared: &Self) -> Self {
        let shared = shared.clone();
        let text = |own, shared| given(own).or_else(|| given(shared));
        Self {
            goal: text(self.goal, shared.goal),
            context: match (given(shared.context), given(self.context)) {
                (Some(shared), Some(own)) => Some(format!("{shared}\n\n{own}")),
                (shared, own) => own.or(shared),
            },
            label: text(self.label, shared.label),
            agent: text(self.agent, shared.agent),
            model: text(self.model, shared.model),
            effort: text(self.effort, shared.effort),
            files: Some(shared.files.into_iter().chain(self.files).flatten().collect()),
            fork: self.fork.or(shared.fork),
            resume: text(self.resume, shared.resume),
            isolation: self.isolation.or(shared.isolation),
            machine: text(self.machine, shared.machine),
            worktree_of: text(self.worktree_of, shared.worktree_of),
            verify: text(self.verify, shared.verify),
            output_schema: self.output_schema.or(shared.output_schema),
            max_turns: self.max_turns.or(shared.max_turns),
            max_total_tokens: self.max_total_tokens.or(shared.max_total_tokens),
            max_cost_usd: self.max_cost_usd.or(shared.max_cost_usd),
            timeout_s: self.timeout_s.or(shared.timeout_s),
            tasks: None,
            background: None,
        }
    }

    fn effort(&self) -> Result<Option<Effort>, String> {
        let level = self.effort.as_ref().map(|level| json!(level.trim().to_lowercase()));
        level.map(serde_json::from_value).transpose().map_err(|_| {
            let levels = variants::<Effort>().join(", ");
            format!("`effort` must be one of {levels}. Leave it out for the default.")
        })
    }

    fn isolated(&self) -> Option<bool> {
        let asked = self.isolation.map(|isolation| isolation == Isolation::Worktree);
        let asked = self.machine.is_some().then_some(true).or(asked);
        asked.or(self.worktree_of.is_some().then_some(false))
    }

    /// The child's first message.
    fn brief(&self, terms: &Terms, visited: Option<&Worktree>, attached: Content) -> Content {
        let mut brief = self.goal.clone().unwrap_or_default();
        if let Some(context) = &self.context {
            brief += &format!("\n\nContext:\n{context}");
        }
        if self.fork == Some(true) {
            brief += "\n\nThe conversation above is your parent's. You are its sub-agent, and \
                      this is your only task.";
        }
        if let Some(Worktree { base, .. }) = visited {
            brief += &format!(
                "\n\nYou work read-only in another agent's worktree. `git diff {base}` shows its \
                 changes."
            );
        }
        if let Some(command) = &terms.verify {
            brief += &format!("\n\nWhen you answer, this command is run and must pass: {command}");
        }
        if let Some(schema) = &terms.output_schema {
            brief += &format!("\n\nYour final answer must be only JSON that matches: {schema}");
        }
        Content { text: brief + &attached.text, media: attached.media }
    }
}

impl Kernel {
    fn delegate_task(&mut self, id: AgentId, index: usize, arguments: Task) -> Result<(), String> {
        let (tasks, _) = split(arguments)?;
        let parent = self.state.agent(id);
        let lineage = Lineage {
            model: parent.spec.backend.name().to_owned(),
            depth: self.state.level_of(id) + 1,
            rights: self.rights_with(id, &self.call(id, index).answers),
            is_in_worktree: self.state.worktree_around(id).is_some()
                || tasks.iter().any(|task| task.worktree_of.is_some()),
            is_attended: self.is_attended(),
        };
        let wanted = tasks.into_iter().map(|task| self.wanted(id, task)).collect();
        self.start(id, Duty::Call(index), Work::Resolve(lineage, wanted));
        Ok(())
    }

    fn wanted(&self, parent: AgentId, task: Task) -> Wanted {
        let resumed = task.resume.as_ref().and_then(|named| self.descendant(parent, named).ok());
        let host = self.host(parent, &task, resumed).ok().flatten();
        let resumed = resumed.map(|child| &self.state.agent(child).spec);
        Wanted {
            reviewed: host
                .and_then(|it| Some(self.state.agent(it).worktree.as_ref()?.path.clone())),
            isolated: task.isolated(),
            machine: task.machine,
            has_cost_limit: task.max_cost_usd.is_some() || self.has_cost_limit(parent),
            agent: resumed.map(|spec| spec.name.clone()).or(task.agent),
            model: resumed.map(|spec| spec.backend.name().into()).or(task.model),
            files: task.files.unwrap_or_default(),
            output_schema: task.output_schema,
        }
    }

    pub(crate) fn assign_tasks(
        &mut self,
        id: AgentId,
        index: usize,
        setups: Vec<Result<Setup, String>>,
    ) {
        let (tasks, is_background) =
            match parse_arguments(&self.meant(id, index).arguments).and_then(split) {
                Ok(parsed) => parsed,
                Err(error) => return self.fail_call(id, index, error),
            };
        let slots: Vec<_> = (tasks.iter().zip(setups).enumerate())
            .map(|(task_index, (task, setup))| self.assign(id, task_index, task, setup))
            .map(|assigned| assigned.map_or_else(Slot::Refused, Slot::Agent))
            .collect();
        self.admit_children(id);
        if is_background {
            self.report_slots(id, index, &slots);
        } else {
            self.begin_wait(id, index, Wait { slots, until: Until::All, deadline: None });
        }
    }

    fn assign(
        &mut self,
        parent: AgentId,
        task_index: usize,
        task: &Task,
        setup: Result<Setup, String>,
    ) -> Result<AgentId, String> {
        self.check_room(parent)?;
        let resumed =
            task.resume.as_ref().map(|it| self.resumable(parent, it, task)).transpose()?;
        let mut setup = setup?;
        let fork = (task.fork == Some(true)).then(|| self.fork_point(parent)).transpose()?;
        // Work that had to pass a check still has to.
        let verify = resumed.and_then(|child| self.state.task(child).terms.verify.clone());
        let terms = self.terms_of(task, &Terms { verify, ..Terms::default() }.or(&setup.terms))?;
        let worktree_of = self.host(parent, task, resumed)?;
        let visited = worktree_of.and_then(|host| self.state.agent(host).worktree.as_ref());
        let brief = task.brief(&terms, visited, std::mem::take(&mut setup.attached));
        if let Some(child) = resumed {
            setup.profile = Arc::clone(self.state.profile_of(child));
        }
        if let Some(effort) = task.effort()? {
            Arc::make_mut(&mut setup.profile).sampling.reasoning_effort = Some(effort);
        }
        let machine = match resumed {
            Some(child) => self.state.agent(child).machine.clone(),
            None => setup.machine.take(),
        };
        let (id, mut spec, isolated) = if let Some(child) = resumed {
            let profile = self.store_profile(setup.profile);
            let agent = self.state.agent(child);
            (child, AgentSpec { profile, ..agent.spec.clone() }, agent.is_isolated)
        } else {
            let workspace = self.state.workspace_of(parent).to_owned();
            let isolated = setup.isolated;
            (self.new_agent_id(), self.spec(setup, workspace), isolated)
        };
        let widest =
            if worktree_of.is_some() { Mode::ReadOnly } else { self.state.mode_of(parent) };
        spec.ceiling = spec.ceiling.min(widest);
        let shown = task.label.as_deref().or(task.goal.as_deref());
        let goal = headline(shown.unwrap_or_default(), MAX_GOAL_CHARS);
        let depth = self.state.agent(parent).depth + 1;
        let renews_worktree = resumed.is_some() && isolated;
        let given = Assignment {
            parent,
            depth,
            task_index,
            goal,
            spec,
            terms,
            isolated,
            machine,
            renews_worktree,
            worktree_of,
            forked_at: fork.map(|(_, at)| at),
            forked_from: fork.map(|(origin, _)| origin).filter(|&origin| origin != parent),
            is_workflow: false,
        };
        let heard_up_to = resumed.map_or(0, |child| match self.state.task(child).phase {
            Phase::Ended { mail, .. } => mail,
            _ => 0,
        });
        self.give(id, given, Some(brief));
        self.pass_on_messages(parent, id, heard_up_to);
        Ok(id)
    }

    /// Gives an ended sub-agent a task for the person, on its last terms. Without a brief it only
    /// waits for its children.
    pub(crate) fn reassign(&mut self, id: AgentId, brief: Option<String>) {
        let agent = self.state.agent(id);
        let goal = brief.as_deref().unwrap_or(&agent.task.goal);
        let given = Assignment {
            parent: agent.parent.unwrap_or(AgentId::ROOT),
            depth: agent.depth,
            task_index: agent.task.index,
            goal: headline(goal, MAX_GOAL_CHARS),
            spec: agent.spec.clone(),
            terms: agent.task.terms.clone(),
            isolated: agent.is_isolated,
            machine: agent.machine.clone(),
            renews_worktree: agent.is_isolated,
            worktree_of: self.host_of(id),
            forked_at: None,
            forked_from: None,
            is_workflow: agent.flow.is_some(),
        };
        self.give(id, given, brief.map(Content::from));
    }

    pub(crate) fn give(&mut self, id: AgentId, assignment: Assignment, brief: Option<Content>) {
        self.record(id, Record::Assigned(Box::new(assignment)));
        if let Some(brief) = brief {
            self.deliver_news_of_children(id);
            self.tell(id, Source::Task, brief, Vec::new());
        }
    }

    pub(crate) fn is_too_deep(&self, id: AgentId) -> bool {
        self.state.level_of(id) >= self.settings.limits.max_depth
    }

    /// Whose history a fork starts with, and where that ends. A workflow lends its caller's.
    fn fork_point(&self, parent: AgentId) -> Result<(AgentId, Seq), String> {
        let origin = self.state.lineage(parent).find(|&it| !self.is_workflow(it));
        let origin =
            origin.ok_or("This workflow has no caller whose history `fork` could copy.")?;
        match self.state.task(origin).reply {
            0 => Ok((origin, self.state.seq + 1)),
            reply => Ok((origin, reply)),
        }
    }

    fn check_room(&self, parent: AgentId) -> Result<(), String> {
        let (limits, prompt) = (&self.settings.limits, &self.state.prompt);
        let (started, max) = match self.settings.max_workflow_agents {
            None => (prompt.agents_started + prompt.workflow_agents_started, limits.max_agents),
            Some(_) if self.state.workflows_around(parent) == 0 => {
                (prompt.agents_started, limits.max_agents)
            }
            Some(max) => (prompt.workflow_agents_started, max),
        };
        let limit = if self.is_too_deep(parent) {
            format!("max_depth ({}) allows you no sub-agents", limits.max_depth)
        } else if started >= max {
            format!("max_agents ({max}) is used up for this prompt")
        } else {
            return Ok(());
        };
        Err(if self.is_workflow(parent) {
            limit
        } else {
            format!("{limit}. Do this task yourself.")
        })
    }

    /// A task can narrow the user's limits and never widen them.
    fn terms_of(&self, task: &Task, usual: &Terms) -> Result<Terms, String> {
        let bounds = [
            ("max_turns", task.max_turns.map(f64::from)),
            ("max_total_tokens", task.max_total_tokens.map(|tokens| tokens as f64)),
            ("max_cost_usd", task.max_cost_usd),
            ("timeout_s", task.timeout_s),
        ];
        if let Some((name, _)) = bounds.iter().find(|(_, it)| it.is_some_and(|it| it <= 0.0)) {
            return Err(format!("`{name}` must be above 0. Leave it out for the default."));
        }
        let limits = &self.settings.limits;
        let terms = Terms {
            max_turns: task.max_turns,
            max_total_tokens: task.max_total_tokens,
            max_cost_usd: task.max_cost_usd,
            timeout_s: task.timeout_s,
            verify: task.verify.clone(),
            output_schema: task.output_schema.clone(),
        }
        .or(usual);
        Ok(Terms {
            max_turns: Some(terms.max_turns.unwrap_or(u32::MAX).min(limits.max_turns)),
            timeout_s: Some(terms.timeout_s.unwrap_or(f64::MAX).min(limits.agent_timeout_s)),
            ..terms
        })
    }

    fn resumable(&self, parent: AgentId, named: &str, task: &Task) -> Result<AgentId, String> {
        let child = self.descendant(parent, named)?;
        let agent = self.state.agent(child);
        if agent.parent != Some(parent) {
            return Err(format!("{child} is not your own child. Resume its parent instead."));
        }
        if agent.flow.is_some() {
            return Err(format!("{child} is a workflow. run_workflow resumes it."));
        }
        if self.check_ended(child).is_err() {
            return Err(format!("{child} has not ended. Use steer_subagent to reach it."));
        }
        let is_moved = (task.isolated() == Some(true) && !agent.is_isolated)
            || (task.machine.is_some() && task.machine != agent.machine);
        if task.fork == Some(true) || is_moved {
            return Err("A resumed child keeps its history and workspace. Leave out `fork`, \
                        `isolation` and `machine`, or start a new child."
                .into());
        }
        self.check_workspace_free(child)
            .map_err(|refusal| format!("Cannot resume {child}: {refusal}."))?;
        Ok(child)
    }

    /// The agent in whose worktree the task is to be done, if that is another's.
    fn host(
        &self,
        parent: AgentId,
        task: &Task,
        resumed: Option<AgentId>,
    ) -> Result<Option<AgentId>, String> {
        let Some(named) = &task.worktree_of else {
            return Ok(resumed.and_then(|child| self.host_of(child)));
        };
        let host = self.descendant(parent, named)?;
        if task.isolated() == Some(true) {
            return Err("With `worktree_of`, leave out `isolation` and `machine`.".into());
        }
        if resumed.is_some_and(|child| self.host_of(child) != Some(host)) {
            return Err(
                "A resumed child keeps its workspace. Leave out `worktree_of`, or start a \
                        new child."
                    .into(),
            );
        }
        self.idle_worktree(host)
            .map_err(|refusal| format!("Cannot use the worktree of {host}: {refusal}."))?;
        Ok(Some(host))
    }

    pub(crate) fn new_agent_id(&mut self) -> AgentId {
        loop {
            let id = AgentId::from_random(self.rng.u64(..));
            if !self.state.agents.contains_key(&id) {
                return id;
            }
        }
    }
}
