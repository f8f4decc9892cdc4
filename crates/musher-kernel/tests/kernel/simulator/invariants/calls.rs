//! Calls start in order and get one result each; questions and approvals open and close once.

use musher_protocol::{
    AgentId, Approval, Choice, Purpose, Record, RequestId, Seq, Slot, ToolCall, ToolOutput, Wait,
    limits::MAX_PARALLEL_CALLS,
};

use super::{Ledger, Phase, Request, Tally, Task};
use crate::fixtures::may_change;

pub(super) struct Call {
    pub(super) call: ToolCall,
    /// Its hooks have let it go on.
    pub(super) is_cleared: bool,
    pub(super) may_change: bool,
    /// The record that started it.
    pub(super) serial: Option<Seq>,
    pub(super) wait: Option<Wait>,
    pub(super) approved: Vec<Approval>,
    pub(super) is_finished: bool,
}

impl Call {
    pub(super) fn new(call: &ToolCall) -> Self {
        Self {
            call: call.clone(),
            is_cleared: false,
            may_change: may_change(&call.name),
            serial: None,
            wait: None,
            approved: Vec::new(),
            is_finished: false,
        }
    }
}

impl Task {
    pub(super) fn open_calls(&self) -> impl Iterator<Item = &Call> {
        self.calls.iter().filter(|call| !call.is_finished)
    }
}

impl Ledger {
    pub(super) fn start_call(&mut self, id: AgentId, index: usize) {
        assert!(self.is_free_to_work(id), "no call starts after a stop");
        assert!(self.task(id).halted_at.is_none(), "no call starts in a halted turn");
        let is_overtaking =
            self.task(id).open_calls().any(|it| it.serial.is_some() && self.awaits_hook(it));
        assert!(!is_overtaking, "no call overtakes one that a hook is judging");
        let seq = self.seq;
        let (before, rest) = self.task_mut(id).calls.split_at_mut(index);
        let call = &mut rest[0];
        assert!(call.serial.is_none() && !call.is_finished, "a call starts once");
        let open = || before.iter().filter(|earlier| !earlier.is_finished);
        let is_clear = |earlier: &Call| earlier.serial.is_some() && !earlier.may_change;
        assert!(
            open().all(|it| is_clear(it) && !call.may_change),
            "changes run alone and in order"
        );
        let running = open().filter(|earlier| earlier.wait.is_none()).count();
        assert!(running < MAX_PARALLEL_CALLS, "the limit on parallel calls holds");
        call.serial = Some(seq);
    }

    pub(super) fn check_control(&mut self, id: AgentId, record: &Record) {
        if let Some(controller) = self.controller.take() {
            let is_own = self.lineage(id).any(|above| above == controller);
            assert!(is_own, "an agent controls only its descendants");
        }
        if let Record::CallStarted { name, .. } = record {
            let acts_now = !self.settings.hooked_before.contains(name);
            let controls = matches!(&**name, "steer_subagent" | "interrupt_subagent");
            self.controller = (acts_now && controls).then_some(id);
        }
    }

    pub(super) fn begin_wait(&mut self, id: AgentId, index: usize, wait: &Wait) {
        self.check_cleared(id, index);
        let is_descendant = |other| self.lineage(other).skip(1).any(|above| above == id);
        let mut awaited = wait.slots.iter().filter_map(Slot::agent);
        assert!(awaited.all(is_descendant), "an agent waits only on its descendants");
        self.task_mut(id).calls[index].wait = Some(wait.clone());
    }

    pub(super) fn finish_call(
        &mut self,
        id: AgentId,
        index: usize,
        call_id: &str,
        output: &ToolOutput,
        tally: &mut Tally,
    ) {
        let call = &mut self.task_mut(id).calls[index];
        assert!(!call.is_finished && call.call.id == call_id, "each call has one result");
        call.is_finished = true;
        let has_run = call.serial.is_some_and(|serial| self.runs.contains(&serial));
        let denies_running =
            output.text.starts_with("Not run") || output.text.starts_with("Denied");
        assert!(!(has_run && denies_running), "a call that may have had effects says so");
        self.task_mut(id).denied.extend(output.denied.iter().cloned());
        if output.text.starts_with("This call was cut off") {
            tally.note("call cut off");
        }
        if self.agents[&id].program.is_none() {
            self.check_hooked_result(id, index, output, tally);
        }
        if self.task(id).calls[index].call.name == "todo" && !output.is_error {
            self.agent_mut(id).todo.clone_from(&output.text);
        }
    }

    pub(super) fn open_request(
        &mut self,
        id: AgentId,
        request: RequestId,
        approval: Option<(Purpose, Approval)>,
        tally: &mut Tally,
    ) {
        assert_eq!(self.task(id).phase, Phase::Working, "only a working agent asks");
        let open = Request { agent: id, asked_at: self.at, approval };
        if open.is_for_person() {
            assert!(self.settings.is_attended, "nothing waits for a person who is not there");
        } else if let Some(parent) = self.agents[&id].parent {
            let seq = self.seq;
            self.agent_mut(parent).questions.insert(seq, (id, request));
            tally.note("question");
        }
        assert!(self.requests.insert(request, open).is_none(), "a request's id is never reused");
    }

    pub(super) fn close_request(
        &mut self,
        request: RequestId,
        choice: Option<Choice>,
        tally: &mut Tally,
    ) {
        let Request { agent: id, approval, .. } =
            self.requests.remove(&request).expect("a request is closed once");
        let Some((purpose, approval)) = approval else { return };
        if matches!(choice, Some(Choice::Session | Choice::Always)) {
            self.grants.extend(approval.grants.iter().cloned());
        }
        match (choice, purpose) {
            (None, _) => tally.note("approval withdrawn or timed out"),
            (Some(Choice::Deny), _) => self.is_spending_refused |= purpose == Purpose::Spend,
            (Some(_), Purpose::Spend) => {
                self.confirmed_usd = self.task(AgentId::ROOT).cost_usd;
                tally.note("spending confirmed");
            }
            (Some(_), Purpose::FanOut(usd)) => {
                self.confirmed_usd =
                    self.confirmed_usd.max(self.task(AgentId::ROOT).cost_usd + usd);
                tally.note("fan-out agreed");
            }
            (Some(_), Purpose::Verify) => self.task_mut(id).verify_approvals.push(approval),
            (Some(_), Purpose::Launch) => {
                self.task_mut(id).launch_approvals.push(approval);
                tally.note("program approved");
            }
            (Some(_), Purpose::Call(index)) => {
                self.task_mut(id).calls[index].approved.push(approval);
                tally.note("approval given");
            }
        }
    }
}
