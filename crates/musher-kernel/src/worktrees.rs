//! Who may use a sub-agent's worktree, and when: its owner, a merge, or agents that only read it.

use musher_protocol::{
    AgentId, Isolation, Merging, Record, Rights, ToolOutput, Worktree, text::shorten,
};

use crate::{Kernel, Refusal, Work, kernel::Duty};

/// Bytes of the list of files in the notice of the person's merge.
const MAX_NOTICED_BYTES: usize = 2000;

impl Kernel {
    /// Reserves an ended child's worktree for the person, until [`Kernel::end_merge`]. Gives it with
    /// the rights of the nearest ancestor that is at work in its workspace, or else the root's.
    pub fn begin_merge(
        &mut self,
        id: AgentId,
        merging: &Merging,
    ) -> Result<(Worktree, Rights), Refusal> {
        let worktree = self.reserve_worktree(id, merging)?;
        let target = self.state.lineage(id).find(|&it| self.state.agent(it).is_at_work());
        Ok((worktree, self.rights_of(target.unwrap_or(AgentId::ROOT))))
    }

    /// Ends the reservation. If `output` is a success, the child's ancestors are told of it.
    pub fn end_merge(&mut self, id: AgentId, merging: &Merging, output: &ToolOutput) {
        let is_done = self.merging.contains(&id) && !output.is_error;
        self.release_worktree(id, is_done && merging.removes_worktree());
        let files = serde_json::json!(output.files_written).to_string();
        let files = shorten(&files, MAX_NOTICED_BYTES);
        let notice = match merging {
            _ if !is_done => return,
            Merging::Preview => return,
            Merging::All => format!("The user merged the work of {id}. It changed {files}."),
            Merging::Paths(_) => format!("The user merged part of the work of {id}: {files}."),
            Merging::Discard => format!("The user discarded the work of {id}."),
        };
        for ancestor in Vec::from_iter(self.state.lineage(id).skip(1)) {
            self.record(ancestor, Record::Notified(notice.clone()));
        }
    }

    pub(crate) fn reserve_worktree(
        &mut self,
        id: AgentId,
        merging: &Merging,
    ) -> Result<Worktree, Refusal> {
        self.check_free()?;
        let worktree = self.idle_worktree(id)?;
        if *merging != Merging::Preview {
            self.check_no_guest(id)?;
        }
        self.merging.insert(id);
        Ok(worktree)
    }

    pub(crate) fn release_worktree(&mut self, id: AgentId, is_gone: bool) {
        if self.merging.remove(&id) && is_gone {
            self.record(id, Record::Isolated(None));
        }
    }

    /// The agent's worktree, if neither the agent nor a merge is using it.
    pub(crate) fn idle_worktree(&self, id: AgentId) -> Result<Worktree, Refusal> {
        self.check_ended(id)?;
        self.worktree(id)
    }

    /// Checks that nothing stands between an ended agent and the files of its last task.
    pub(crate) fn check_workspace_free(&self, id: AgentId) -> Result<(), Refusal> {
        match self.host_of(id) {
            Some(host) => self.check_ended(host).map_err(|_| Refusal::WorktreeInUse(host)),
            None => self.check_no_guest(id),
        }
    }

    /// The agent in whose worktree this one last worked, while that worktree is there.
    pub(crate) fn host_of(&self, id: AgentId) -> Option<AgentId> {
        self.state.task(id).worktree_of.filter(|&host| self.state.agent(host).worktree.is_some())
    }

    fn check_no_guest(&self, id: AgentId) -> Result<(), Refusal> {
        if self.state.agent(id).worktree.is_none() {
            return Ok(());
        }
        let mut live = self.state.live_subtree(AgentId::ROOT).into_iter();
        let guest = live.find(|&it| self.state.task(it).worktree_of == Some(id));
        guest.map_or(Ok(()), |guest| Err(Refusal::WorktreeInUse(guest)))
    }

    /// Asks for a worktree with the parent's present files, under the agent's own rights.
    pub(crate) fn isolate(&mut self, id: AgentId) {
        let agent = self.state.agent(id);
        let workspace = self.state.workspace_of(agent.parent.unwrap_or(AgentId::ROOT)).into();
        let rights = Rights { workspace, ..self.rights_of(id) };
        self.start(id, Duty::Isolate, Work::Isolate(rights, agent.worktree.clone()));
    }

    pub(crate) fn take_isolation(&mut self, id: AgentId, isolation: Isolation) {
        self.record(id, Record::Isolated(Some(isolation.worktree)));
        if let Some(briefing) = isolation.briefing {
            self.record(id, Record::Instructed(briefing));
        }
    }

    /// An agent that has a worktree goes on in it as it is.
    pub(crate) fn take_isolation_error(&mut self, id: AgentId, error: String) {
        let Some(worktree) = self.state.agent(id).worktree.clone() else {
            return self.fail(id, error);
        };
        let briefing = format!(
            "Your worktree is as you left it. It could not be brought up to date with your \
             parent's files: {error}"
        );
        self.take_isolation(id, Isolation { worktree, briefing: Some(briefing) });
    }
}
