//! How an agent ends: after its operations and children, with every call answered and every
//! steer accounted for.

use std::sync::Arc;

use musher_protocol::{
    AgentId, AgentResult, Record, Seq, Status, Timing, Worktree, limits::MAX_LISTED_EFFECTS,
    text::shorten,
};

use crate::{
    Kernel, Work,
    kernel::Duty,
    state::{Phase, Stage},
};

/// Children whose work an agent that is cut off passes on, and the bytes of each.
const MAX_PASSED_ON: usize = 20;
const MAX_PASSED_ON_BYTES: usize = 2000;

impl Kernel {
    /// Decides how the agent ends, and interrupts its descendants in the same step, so that none
    /// of them makes another request. An agent that is already ending keeps its first cause.
    pub(crate) fn stop(&mut self, id: AgentId, status: Status, error: Option<String>) {
        for agent in self.state.live_subtree(id) {
            if self.state.task(agent).is_ending() {
                continue;
            }
            let (status, error) = if agent == id {
                (status, error.clone())
            } else {
                (Status::Interrupted, Some(format!("its ancestor {id} ended as {status}")))
            };
            self.record(agent, Record::Ending { status, error });
            self.cancel(agent, |_| true);
            self.withdraw_requests(agent, "the agent was stopped");
        }
    }

    /// A prompt that came while the root was stopping outlives that stop, but not a further one.
    pub(crate) fn drop_prompts_queued_while_ending(&mut self, id: AgentId) {
        let agent = self.state.agent(id);
        if let Phase::Ending { status, ref error, .. } = agent.task.phase
            && agent.inbox.queued_prompt().is_some()
        {
            self.record(id, Record::Ending { status, error: error.clone() });
        }
    }

    pub(crate) fn fail(&mut self, id: AgentId, error: impl Into<String>) {
        self.stop(id, Status::Failed, Some(error.into()));
    }

    pub(crate) fn wind_down(&mut self, id: AgentId) {
        if self.has_ops(id) || self.state.agent(id).has_live_children() {
            return;
        }
        // Its waits report the children's partial work, so that a later task can build on it.
        for index in self.calls_where(id, |stage| matches!(stage, Stage::Waiting(_))) {
            self.finish_wait(id, index);
        }
        self.skip_pending_calls(id, "the agent was stopped");
        for index in self.calls_where(id, |stage| *stage == Stage::Started) {
            self.cut_off_call(id, index, "the agent was stopped");
        }
        if id.is_root() {
            // The root's jobs last as long as the session's process.
            self.end(id, None, Vec::new());
        } else {
            let agent = self.state.agent(id);
            let work = Work::CleanUp(agent.worktree.clone(), agent.task.files_written.clone());
            self.start(id, Duty::CleanUp, work);
        }
    }

    pub(crate) fn take_cleanup(
        &mut self,
        id: AgentId,
        mut cleaned: Result<Option<Worktree>, String>,
    ) {
        let worktree = cleaned.as_mut().ok().and_then(Option::as_mut);
        let mut changed = worktree.map(|it| std::mem::take(&mut it.files)).unwrap_or_default();
        changed.retain(|path| !self.state.task(id).files_written.contains(path));
        let trouble = match cleaned {
            Ok(worktree) if worktree == self.state.agent(id).worktree => None,
            Ok(worktree) => {
                self.record(id, Record::Isolated(worktree));
                None
            }
            Err(error) => Some(error),
        };
        self.end(id, trouble, changed);
    }

    /// Steers are accepted up to this step and rejected after it. `changed` has the files in the
    /// agent's worktree that no call has named.
    fn end(&mut self, id: AgentId, trouble: Option<String>, changed: Vec<String>) {
        let agent = self.state.agent(id);
        let Phase::Ending { status, ref error, since } = agent.task.phase else { return };
        let (status, error) = match trouble {
            None => (status, error.clone()),
            Some(trouble) => (
                if status == Status::Completed { Status::Failed } else { status },
                Some(error.iter().fold(trouble, |trouble, first| format!("{first}; {trouble}"))),
            ),
        };
        let mut result = self.result_so_far(id, status);
        result.error = error;
        result.files_written.extend(changed);
        result.files_written.truncate(MAX_LISTED_EFFECTS);
        if status != Status::Completed && !self.is_workflow(id) {
            result.summary = (result.summary + &self.unread_work(id)).trim_start().to_owned();
        }

        // A prompt that came while the root was stopping is meant for afterwards.
        let missed: Vec<_> = (agent.inbox.steers.iter())
            .filter(|&(&seq, steer)| steer.timing != Timing::AfterAnswer || seq < since)
            .map(|(_, steer)| steer.clone())
            .collect();
        if !missed.is_empty() {
            let text = missed.iter().map(|steer| &*steer.text).collect::<Vec<_>>().join("\n");
            let gap = if result.summary.is_empty() { "" } else { "\n\n" };
            result.summary += &format!("{gap}{}", missed_line(&text));
            result.missed_steer = Some(text);
        }
        for steer in missed {
            self.record(id, Record::SteerMissed(steer));
        }
        if id.is_root() && status != Status::Completed {
            self.announce_answer(status);
        }
        self.runs.remove(&id);
        self.record(id, Record::Ended(Arc::new(result)));
    }

    /// The work of the children that the agent was cut off before it could report on.
    fn unread_work(&self, id: AgentId) -> String {
        let agent = self.state.agent(id);
        let is_unread =
            |mail: &Seq| *mail > agent.read_up_to || agent.inbox.results.contains_key(mail);
        let unread =
            agent.children.iter().filter_map(|&child| match &self.state.task(child).phase {
                Phase::Ended { result, mail } if is_unread(mail) => Some(result),
                _ => None,
            });
        let mut with_work =
            unread.filter(|it| !(it.summary.is_empty() && it.files_written.is_empty()));
        let reports = with_work.by_ref().take(MAX_PASSED_ON).map(|it| {
            let files = shorten(&it.files_written.join(", "), MAX_PASSED_ON_BYTES).into_owned();
            let wrote = if files.is_empty() { files } else { format!(", wrote {files}") };
            let summary = shorten(quotable(it), MAX_PASSED_ON_BYTES);
            format!("\n\n[its sub-agent {}: {}{wrote}]\n{summary}", it.subagent_id, it.status)
        });
        let reports: String = reports.collect();
        match with_work.count() {
            0 => reports,
            more => format!("{reports}\n\n[and the work of {more} more sub-agents]"),
        }
    }

    pub(crate) fn announce_answer(&mut self, status: Status) {
        let task = self.state.task(AgentId::ROOT);
        // What has to match a schema is the answer alone.
        let is_prose = task.has_answered() && task.terms.output_schema.is_none();
        let text = if is_prose { task.notes.answer() } else { task.notes.last().to_owned() };
        self.record(
            AgentId::ROOT,
            Record::Answered { text, status, usage: self.state.spend.into() },
        );
    }
}

/// A child's summary without its line on missed steers, which in its parent's summary would say that
/// the parent had missed them.
pub(crate) fn quotable(result: &AgentResult) -> &str {
    let line = result.missed_steer.as_deref().map(missed_line).unwrap_or_default();
    result.summary.strip_suffix(&line).unwrap_or(&result.summary).trim_end()
}

fn missed_line(text: &str) -> String {
    format!("[steer did not land: {text}]")
}
