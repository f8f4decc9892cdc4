//! What is started is valid, runs once and has no more rights than were given.

use std::sync::Arc;

use musher_kernel::Work;
use musher_protocol::{Action, AgentId, Approval, Message, Mode, Rights, Role, Seq, ToolRequest};

use super::{Flight, Ledger, Phase, Tally};

impl Ledger {
    pub(crate) fn check_start(
        &mut self,
        id: AgentId,
        work: &Work,
        flights: &[Flight],
        tally: &mut Tally,
    ) {
        let mut beside = flights.iter().filter(|it| it.op.agent == id && it.due().is_some());
        let runs_alone = match work {
            _ if self.is_workflow(id) => false,
            Work::Tool(ToolRequest { action: Action::Call { name, .. }, .. }) => name != "read",
            Work::Resolve(..) | Work::Load(..) | Work::BeforeCall(..) => false,
            _ => true,
        };
        assert!(!runs_alone || beside.next().is_none(), "changes and requests run alone");
        let is_programs = matches!(work, Work::Listen(_) | Work::Follow(_));
        let is_models = matches!(work, Work::Request(_) | Work::Resolve(..) | Work::BeforeCall(..));
        let is_misplaced = if self.agents[&id].program.is_some() { is_models } else { is_programs };
        assert!(!is_misplaced, "an agent is either a model or a program");
        match work {
            Work::Request(ask) => {
                assert!(!self.is_workflow(id), "a workflow asks no model");
                self.check_history(id);
                self.check_ask(id, ask);
            }
            Work::Listen(listen) => self.check_listen(id, listen),
            Work::Follow(rights) => self.check_follow(id, rights),
            Work::BeforeCall(rights, call) => {
                self.check_rights(id, rights, &[]);
                self.set_cleared(id, call, false);
            }
            Work::BeforeStop(stopping) => self.check_rights(id, &stopping.rights, &[]),
            Work::Tool(request) => self.check_tool(request),
            Work::Isolate(rights, worktree) => self.check_isolate(id, rights, worktree.as_ref()),
            Work::CleanUp(worktree, _) => {
                let agent = self.agent_mut(id);
                let path = worktree.as_ref().map(|worktree| &worktree.path);
                assert_eq!(path, agent.worktree.as_ref(), "an agent's work is committed");
                assert!(matches!(agent.task.phase, Phase::Ending(..)), "clean-up comes last");
                agent.task.is_cleaned_up = true;
            }
            Work::Play(cue, _) => self.check_play(id, cue, tally),
            Work::Resolve(..) | Work::Load(..) | Work::CheckOutput { .. } => {}
        }
    }

    /// The action changed nothing, because it only asked for approval.
    pub(crate) fn forget_run(&mut self, serial: Seq) {
        self.runs.remove(&serial);
    }

    /// The command has asked midway, and runs on.
    pub(crate) fn hold_command(&mut self, id: AgentId, serial: Seq) {
        self.held.insert((id, serial));
    }

    pub(crate) fn end_command(&mut self, id: AgentId, serial: Seq, tally: &mut Tally) {
        if self.held.remove(&(id, serial)) {
            tally.note("held command ended");
        }
    }

    pub(crate) fn save_grants(&mut self, grants: Vec<String>) {
        assert!(grants.iter().all(|it| self.grants.contains(it)), "only what was given is saved");
        self.settings.grants.extend(grants);
    }

    /// The least of `session` and every ceiling at or above the agent.
    pub(super) fn mode_of(&self, id: AgentId, session: Option<Mode>) -> Option<Mode> {
        self.lineage(id).map(|id| self.agents[&id].ceiling).fold(session, Ord::min)
    }

    fn check_history(&mut self, id: AgentId) {
        let agent = self.agent_mut(id);
        assert!(agent.unsent_requests > 0, "a request is stored before it is made");
        agent.unsent_requests -= 1;
        assert!(agent.notices.is_empty(), "a notice comes before the next request");
        let history = agent.transcript.messages();
        assert!(
            history.starts_with(&agent.last_sent),
            "a history is append-only between compactions"
        );
        assert!(is_valid(&history), "a history is valid: {history:#?}");
        agent.last_sent = history;
    }

    fn check_tool(&mut self, request: &ToolRequest) {
        let &ToolRequest { agent: id, serial, ref rights, ref action } = request;
        assert_eq!(*self.serials.entry(serial).or_insert(id), id, "a serial names one action");
        let goes_back = self.held.remove(&(id, serial));
        let task = self.task(id);
        assert!(!task.is_cleaned_up, "clean-up comes last");
        let call = task.open_calls().find(|call| call.serial == Some(serial));
        if let Action::Verify(_) = action {
            let superseded = if id.is_root() { &self.superseded_approvals[..] } else { &[] };
            return self.check_rights(id, rights, &[&task.verify_approvals, superseded].concat());
        }
        let call = call.expect("a call is stored as started before it runs");
        self.check_rights(id, rights, &call.approved);
        let is_first = !call.may_change || self.runs.insert(serial);
        assert!(is_first || goes_back, "a changing call never runs twice");
    }

    pub(super) fn check_rights(&self, id: AgentId, rights: &Rights, approved: &[Approval]) {
        assert!(Some(rights.mode) <= self.mode_of(id, self.widest_mode), "rights only narrow");
        let is_given = rights.approved.iter().all(|it| approved.contains(it))
            && rights.grants.iter().all(|it| self.grants.contains(it));
        assert!(is_given, "only the person approves, and only what was asked");
        self.check_workspace(id, rights);
        self.check_machine(id, rights);
    }
}

/// It begins with the user, ends with something to reply to, and pairs each call with a result.
fn is_valid(history: &[Arc<Message>]) -> bool {
    let is_paired = |pair: &[Arc<Message>]| {
        let calls = pair[0].calls().map(|call| &call.id);
        calls.eq(pair[1].results().map(|result| &result.call_id))
            && (pair[0].role, pair[1].role) != (Role::Assistant, Role::Assistant)
    };
    history.first().is_some_and(|first| first.role == Role::User)
        && history.last().is_some_and(|last| last.role != Role::Assistant)
        && history.windows(2).all(is_paired)
}
