//! A worktree is up to date before its owner works in it, and stands still while others read it.

use std::path::Path;

use musher_protocol::{AgentId, Assignment, Mode, Rights, Worktree};

use super::{Ledger, Tally};
use crate::fixtures::WORKSPACE;

impl Ledger {
    pub(super) fn set_worktree(
        &mut self,
        id: AgentId,
        worktree: Option<&Worktree>,
        tally: &mut Tally,
    ) {
        assert!(!self.has_guest(id), "a worktree stands still while another agent reads it");
        let agent = self.agent_mut(id);
        if agent.worktree.is_some() && worktree.is_some() && !agent.task.has_fresh_worktree {
            tally.note("worktree renewed");
        }
        agent.worktree = worktree.map(|it| it.path.clone());
        agent.task.has_fresh_worktree = true;
    }

    /// `id` is about to get a task, in the worktree of `host` if there is one.
    pub(super) fn check_guests(&mut self, id: AgentId, host: Option<AgentId>, tally: &mut Tally) {
        assert!(!self.has_guest(id), "a worktree stands still while another agent reads it");
        let Some(host) = host else { return };
        let is_below_parent =
            self.lineage(host).skip(1).any(|it| Some(it) == self.agents[&id].parent);
        let host = &self.agents[&host];
        let is_free = !host.is_live() && host.worktree.is_some();
        assert!(is_free && is_below_parent, "only an ended descendant's worktree is lent");
        self.agent_mut(id).ceiling = Some(Mode::ReadOnly);
        tally.note("guest in a worktree");
    }

    pub(super) fn check_isolate(&self, id: AgentId, rights: &Rights, worktree: Option<&Worktree>) {
        let agent = &self.agents[&id];
        assert_eq!(worktree.map(|it| &it.path), agent.worktree.as_ref(), "earlier work is kept");
        self.check_machine(id, rights);
        assert!(Some(rights.mode) <= self.mode_of(id, self.widest_mode), "rights only narrow");
        self.check_workspace(agent.parent.expect("only a sub-agent is isolated"), rights);
    }

    pub(super) fn check_workspace(&self, id: AgentId, rights: &Rights) {
        let is_ready = |it| !self.agents[&it].is_isolated || self.task(it).has_fresh_worktree;
        assert!(self.lineage(id).all(is_ready), "each task starts from the parent's present files");
        let mut owners = self.lineage(id).map(|id| self.task(id).worktree_of.unwrap_or(id));
        let worktree = owners.find_map(|id| self.agents[&id].worktree.as_deref());
        let workspace = worktree.unwrap_or(Path::new(WORKSPACE));
        assert_eq!(rights.workspace, workspace, "an agent stays in its workspace");
    }

    pub(super) fn assign_on_machine(&mut self, id: AgentId, given: &Assignment, tally: &mut Tally) {
        let is_kept = self.agents.get(&id).is_none_or(|agent| agent.machine == given.machine);
        assert!(is_kept, "a resumed agent stays on its machine");
        if given.machine.is_some() {
            assert!(given.isolated, "only a worktree is put on a machine");
            tally.note("machine");
        }
        self.assign(id, given, tally);
        self.agent_mut(id).machine.clone_from(&given.machine);
    }

    pub(super) fn check_machine(&self, id: AgentId, rights: &Rights) {
        let below_guests = self.lineage(id).take_while(|&id| self.task(id).worktree_of.is_none());
        let owner = below_guests.map(|id| &self.agents[&id]).find(|agent| agent.is_isolated);
        let machine = owner.and_then(|owner| owner.machine.as_ref());
        assert_eq!(rights.machine.as_ref(), machine, "tools run where the worktree is");
    }

    pub(super) fn queue(&mut self, id: AgentId, is_queueing: bool, tally: &mut Tally) {
        self.task_mut(id).is_queueing = is_queueing;
        tally.note("machine's queue");
    }

    fn has_guest(&self, id: AgentId) -> bool {
        self.agents.values().any(|it| it.is_live() && it.task.worktree_of == Some(id))
    }
}
