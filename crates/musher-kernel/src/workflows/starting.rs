//! The ways in which a run begins: as a session's root, or below an agent.

use std::sync::Arc;

use musher_protocol::{
    AgentId, AgentSpec, Assignment, Backend, Content, Record, Status, Terms, Workflow,
    api::Submitted, limits::MAX_PROMPT_BYTES, text::headline,
};

use crate::{Kernel, Refusal, state::Flow};

/// Characters of `args` that say what a run is about.
const MAX_SHOWN_ARGS_CHARS: usize = 200;

impl Kernel {
    /// The scripts that a resumed session goes on with: the root's, and those that were running.
    pub fn workflows(&self) -> Vec<(AgentId, Arc<Workflow>)> {
        let below = self.state.live_subtree(AgentId::ROOT).into_iter();
        let ids = below.filter(|&it| !it.is_root() && self.is_running_script(it));
        let with_script = |id| Some((id, Arc::clone(&self.state.flow(id)?.workflow)));
        ids.chain([AgentId::ROOT]).filter_map(with_script).collect()
    }

    /// Has a new root, or one of [`Kernel::workflows`], run `workflow`. That does nothing if it is
    /// running just that, or has nothing of it left to do.
    pub fn run_script(&mut self, id: AgentId, workflow: Workflow) -> Result<(), Refusal> {
        self.check_free()?;
        let same = self.state.flow(id).filter(|flow| *flow.workflow == workflow);
        let is_done =
            |flow: &Flow| self.status(id) == Status::Completed && !flow.has_unfinished_steps();
        if self.state.task(id).is_ending()
            || same.is_some_and(|flow| self.is_running_script(id) || is_done(flow))
        {
            return Ok(());
        }
        if !self.is_live(id) {
            self.begin_on(brief(&workflow).into());
        }
        self.record(id, Record::Scripted(Arc::new(workflow)));
        Ok(())
    }

    pub(crate) fn is_running_script(&self, id: AgentId) -> bool {
        let task = self.state.task(id);
        self.is_workflow(id) && task.is_live() && !task.is_ending() && task.batch().is_some()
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
        if self.is_workflow(root) {
            return Err(Refusal::IsWorkflow);
        }
        if self.state.task(root).is_ending() {
            return Err(Refusal::Busy);
        }
        if self.awaits_prompt() {
            self.begin_on(typed);
            let child = self.start_workflow(root, None, workflow);
            self.say(root, format!("Started the workflow {name} as {child}."));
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
