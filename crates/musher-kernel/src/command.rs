//! What a person or a program can ask of a session.

use std::path::PathBuf;

pub use musher_protocol::api::Submitted;
use musher_protocol::{
    AgentId, Backend, Content, Mode, Permissions, PersonsCommand, Record, Rights, Source, Status,
    Terms, Timing, Workflow, limits::MAX_PROMPT_BYTES,
};

use crate::{Kernel, Refusal, kernel::Power, state::Phase, steering::Author};

/// Changes to a session. What is unset stays.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Configuration {
    /// The root's `PROVIDER/MODEL`, from its next request.
    pub model: Option<String>,
    /// The session's mode. Children that exist never gain rights from it.
    pub mode: Option<Mode>,
    /// The root's terms.
    pub terms: Option<Terms>,
}

impl Kernel {
    /// Gives the root a prompt. If it is in the middle of one, this steers it, or with `queue`
    /// waits for its answer.
    pub fn prompt(&mut self, prompt: Content, queue: bool) -> Result<Submitted, Refusal> {
        Refusal::check_text(&prompt.text, MAX_PROMPT_BYTES)?;
        self.check_free()?;
        if self.is_workflow(AgentId::ROOT) && !self.is_running_script(AgentId::ROOT) {
            return Err(Refusal::IsWorkflow);
        }
        if self.awaits_prompt() {
            return Ok(self.begin_on(prompt));
        }
        let (timing, submitted) = match queue || self.state.task(AgentId::ROOT).is_ending() {
            true => (Timing::AfterAnswer, Submitted::Queued),
            false => (Timing::NextTurn, Submitted::Steered),
        };
        self.post_steer(AgentId::ROOT, prompt, timing, Author::Person(None)).map(|_| submitted)
    }

    /// Whether the root can begin on a prompt now.
    pub(crate) fn awaits_prompt(&self) -> bool {
        let root = self.state.agent(AgentId::ROOT);
        match root.task.phase {
            Phase::Unprompted | Phase::Ended { .. } => true,
            // Earlier text that is still in the inbox must not be overtaken.
            Phase::Working => {
                (root.task.has_answered() || self.is_resting(AgentId::ROOT))
                    && root.inbox.steers.is_empty()
            }
            Phase::Queued | Phase::Ending { .. } => false,
        }
    }

    /// As [`Kernel::prompt`], with the workflow that it calls up, if any, and what hooks have to add.
    /// That is not the person's text, so a URL in it is not approved.
    pub fn prompt_with(
        &mut self,
        prompt: Content,
        queue: bool,
        workflow: Option<Box<Workflow>>,
        context: Vec<String>,
    ) -> Result<Submitted, Refusal> {
        let submitted = match workflow {
            Some(workflow) => self.prompt_with_workflow(prompt, *workflow)?,
            None => self.prompt(prompt, queue)?,
        };
        for text in context {
            self.record(AgentId::ROOT, Record::Notified(text));
        }
        Ok(submitted)
    }

    /// The rights under which the hooks on a prompt run.
    pub fn root_rights(&self) -> Rights {
        self.rights_of(AgentId::ROOT)
    }

    pub(crate) fn begin_on(&mut self, prompt: Content) -> Submitted {
        self.begin_prompt();
        self.tell(AgentId::ROOT, Source::Task, prompt, Vec::new());
        Submitted::Streaming
    }

    pub(crate) fn begin_prompt(&mut self) {
        self.cancel_checks(AgentId::ROOT);
        self.withdraw_requests(AgentId::ROOT, "a new prompt came");
        self.record(AgentId::ROOT, Record::Prompted);
        self.deliver_notices(AgentId::ROOT);
        self.deliver_news_of_children(AgentId::ROOT);
        // Agents that had run out and were waiting for their children have a budget again.
        self.wake_all();
    }

    /// Stops an agent and its descendants. Tells whether it had a task.
    pub fn interrupt(&mut self, id: AgentId) -> Result<bool, Refusal> {
        self.check_power()?;
        let is_live = self.is_live(id);
        if is_live {
            self.drop_prompts_queued_while_ending(id);
            self.stop(id, Status::Interrupted, Some("stopped by the user".into()));
        }
        Ok(is_live)
    }

    /// Gives an ended sub-agent a further task. Its result needs a parent to go to, so ancestors
    /// that have ended wait for it too, and each reports in turn.
    pub fn resume(&mut self, id: AgentId, text: String) -> Result<(), Refusal> {
        Refusal::check_text(&text, MAX_PROMPT_BYTES)?;
        self.check_free()?;
        self.check_ended(id)?;
        let ancestors: Vec<_> = self.state.lineage(id).skip(1).collect();
        if ancestors.iter().any(|id| self.state.task(*id).is_ending() || self.merging.contains(id))
        {
            return Err(Refusal::Busy);
        }
        for ended in self.state.lineage(id).filter(|&it| !self.is_live(it)) {
            self.check_workspace_free(ended)?;
        }
        for ancestor in ancestors.into_iter().rev() {
            if self.is_live(ancestor) {
                self.cancel_checks(ancestor);
            } else if ancestor.is_root() {
                self.record(ancestor, Record::Started);
            } else {
                self.reassign(ancestor, None);
            }
        }
        self.reassign(id, Some(text));
        Ok(())
    }

    /// Holds new children in their queues, or lets them start.
    pub fn pause(&mut self, is_paused: bool) -> Result<(), Refusal> {
        self.check_power()?;
        if self.state.is_paused != is_paused {
            self.record(AgentId::ROOT, Record::Paused(is_paused));
            self.wake_all();
        }
        Ok(())
    }

    /// Changes the root's model or terms, or the session's mode.
    pub fn configure(&mut self, change: Configuration) -> Result<(), Refusal> {
        self.check_power()?;
        let state = &self.state;
        let before = (&state.agent(AgentId::ROOT).spec.backend, state.mode, &state.root_terms);
        let backend = change.model.map_or_else(|| before.0.clone(), Backend::Model);
        let mode = change.mode.unwrap_or(before.1);
        let terms = change.terms.unwrap_or_else(|| before.2.clone());
        if (&backend, mode, &terms) != before {
            if terms != *before.2 {
                self.cancel_checks(AgentId::ROOT);
            }
            self.record(AgentId::ROOT, Record::Configured { backend, mode, terms: terms.into() });
            self.wake_all();
        }
        if mode != Mode::ReadOnly {
            self.end_planning();
        }
        Ok(())
    }

    /// Tells the root of a command that the person ran.
    pub fn tell_of_command(&mut self, command: PersonsCommand) -> Result<(), Refusal> {
        self.check_power()?;
        self.record(AgentId::ROOT, Record::PersonRan(command));
        Ok(())
    }

    /// Has the session go on in another working directory.
    pub fn move_to(&mut self, cwd: PathBuf) {
        let old = &self.state.agent(AgentId::ROOT).spec.workspace;
        if *old == cwd {
            return;
        }
        let notice = format!(
            "The project has moved from {} to {}. Use the new path from now on.",
            old.display(),
            cwd.display()
        );
        self.record(AgentId::ROOT, Record::Moved(cwd));
        // Each has the old path in its system prompt, and may be resumed.
        for id in Vec::from_iter(self.state.agents.keys().copied()) {
            self.record(id, Record::Notified(notice.clone()));
        }
    }

    /// Tells the root what its surroundings are now, unless that is what it knows. `describe` is
    /// given its mode, and whether a person can answer.
    pub fn survey(&mut self, describe: impl FnOnce(Mode, bool) -> String) {
        let text = describe(self.state.mode_of(AgentId::ROOT), self.is_attended());
        let root = self.state.agent(AgentId::ROOT);
        let is_known = match &root.surveyed {
            // A compaction or an undo may have taken it out of the history.
            Some((seq, told)) => *told == text && *seq > root.compacted,
            None => self.state.profile_of(AgentId::ROOT).system_parts().1.contains(&text),
        };
        if !is_known && root.flow.is_none() && self.check_free().is_ok() {
            self.record(AgentId::ROOT, Record::Surveyed(text));
        }
    }

    /// Stores rules that the tools must go on applying when another process opens the session.
    pub fn restrict(&mut self, rules: Permissions) {
        if rules != Permissions::default() {
            self.record(AgentId::ROOT, Record::Restricted(rules));
        }
    }

    pub(crate) fn check_ended(&self, id: AgentId) -> Result<(), Refusal> {
        match self.state.agents.get(&id).filter(|_| !id.is_root()) {
            None => Err(Refusal::UnknownAgent),
            Some(agent) if agent.task.is_live() || self.merging.contains(&id) => Err(Refusal::Busy),
            Some(_) => Ok(()),
        }
    }

    pub(crate) fn check_power(&self) -> Result<(), Refusal> {
        if self.power == Power::On { Ok(()) } else { Err(Refusal::Suspended) }
    }
}
