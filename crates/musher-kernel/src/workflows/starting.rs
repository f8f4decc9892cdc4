//! The ways in which a run begins: as a session's root, or below an agent.

use std::sync::Arc;

use musher_protocol::{
    AgentId, AgentSpec, Assignment, Backend, Content, Record, Status, Terms, Workflow,
    api::Submitted, limits::MAX_PROMPT_BYTES, text::headline,
};

use crate::{Kernel, Refusal};

/// Characters of `args` that say what a run is about.
const MAX_SHOWN_ARGS_CHARS: usize = 200;

impl Kernel {
    /// The root's script, if the root is a workflow.
    pub fn root_workflow(&self) -> Option<&Workflow> {
        Some(&self.state.flow(AgentId::ROOT)?.workflow)
    }

    /// Has the root run `workflow`, which may be an edited form of its own. That does nothing if it is
    /// running just that, or has nothing of it left to do.
    pub fn run_as_root(&mut self, workflow: Workflow) -> Result<(), Refusal> {
        self.check_free()?;
        let (root, flow) = (AgentId::ROOT, self.state.flow(AgentId::ROOT));
        let same = flow.filter(|flow| *flow.workflow == workflow);
        let task = self.state.task(root);
        if task.is_ending() {
            return Ok(());
        }
        let is_needless = same.is_some_and(|flow| match task.is_live() {
            true => task.batch().is_some(),
            false => self.status(root) == Status::Completed && !flow.has_unfinished_steps(),
        });
        if is_needless {
            return Ok(());
        }
        if !task.is_live() {
            self.begin_on(brief(&workflow).into());
        }
        self.record(root, Record::Scripted(Arc::new(workflow)));
        Ok(())
    }

    /// The person has called a workflow up by its name. It runs below the root, which hears its
    /// result, and is not asked for a reply before that.
    pub(crate) fn prompt_with_workflow(
        &mut self,
        typed: Content,
        workflow: Workflow,
    ) -> Result<Submitted, Refusal> {
        Refusal::check_text(&typed.text, MAX_PROMPT_BYTES)?;
        self.check_free()?;
        let (root, name) = (AgentId::ROOT, workflow.name.clone());
        if self.is_workflow(root) || self.state.task(root).is_ending() {
            return Err(Refusal::Busy);
        }
        if self.awaits_prompt() {
            self.begin_on(typed);
            let child = self.start_workflow(root, None, workflow);
            self.say(root, format!("The workflow {name} is running as {child}."));
            return Ok(Submitted::Streaming);
        }
        self.cancel_checks(root);
        let child = self.start_workflow(root, None, workflow);
        let notice = format!("The user has started the workflow {name} as {child}.");
        self.record(root, Record::Notified(notice));
        Ok(Submitted::Steered)
    }

    /// Starts a run below `parent`, with its model, tools and rights. The steps of the `earlier`
    /// workflow are reused.
    pub(crate) fn start_workflow(
        &mut self,
        parent: AgentId,
        earlier: Option<AgentId>,
        workflow: Workflow,
    ) -> AgentId {
        let id = earlier.unwrap_or_else(|| self.new_agent_id());
        let caller = self.state.agent(parent);
        let ceiling = earlier.map(|it| self.state.agent(it).spec.ceiling);
        let spec = AgentSpec {
            name: workflow.agent_name(),
            backend: Backend::Model(caller.spec.backend.name().into()),
            profile: caller.spec.profile,
            ceiling: ceiling.into_iter().fold(self.state.mode_of(parent), Ord::min),
            workspace: self.state.workspace_of(parent).into(),
        };
        let given = Assignment {
            parent,
            depth: caller.depth + 1,
            task_index: 0,
            goal: brief(&workflow),
            spec,
            terms: Terms::default(),
            isolated: false,
            machine: None,
            renews_worktree: false,
            worktree_of: None,
            forked_at: None,
            forked_from: None,
            is_workflow: true,
        };
        self.give(id, given, Some(brief(&workflow).into()));
        self.record(id, Record::Scripted(Arc::new(workflow)));
        if earlier.is_none() {
            self.pass_on_messages(parent, id, 0);
        }
        self.admit_children(parent);
        id
    }
}

fn brief(Workflow { name, args, .. }: &Workflow) -> String {
    let args = args.as_ref().map(|args| format!(" {}", headline(args, MAX_SHOWN_ARGS_CHARS)));
    format!("Run the workflow {name}{}", args.unwrap_or_default())
}
