//! A hooked call does nothing until it is cleared, and hooks are told of just the calls that ran.

use musher_protocol::{AgentId, Rights, ToolCall, ToolOutput};

use super::{Ledger, Tally, calls::Call};
use crate::fixtures::REFUSAL;

impl Ledger {
    pub(crate) fn set_cleared(&mut self, id: AgentId, judged: &ToolCall, is_cleared: bool) {
        let call =
            self.task_mut(id).calls.iter_mut().find(|it| it.call == *judged && !it.is_finished);
        call.expect("a hook judges a call of the latest reply").is_cleared = is_cleared;
    }

    pub(crate) fn check_after_call(&mut self, id: AgentId, rights: &Rights, call: &ToolCall) {
        assert!(rights.approved.is_empty(), "only the person approves, and only what was asked");
        let untold = &mut self.agent_mut(id).untold_calls;
        assert_eq!(untold.first(), Some(&call.id), "hooks are told once, of calls that ran");
        untold.remove(0);
    }

    pub(super) fn awaits_hook(&self, call: &Call) -> bool {
        self.settings.hooked_before.contains(&call.call.name) && !call.is_cleared
    }

    pub(super) fn check_cleared(&self, id: AgentId, index: usize) {
        assert!(!self.awaits_hook(&self.task(id).calls[index]), "only a cleared call has effects");
    }

    pub(super) fn check_hooked_result(
        &mut self,
        id: AgentId,
        index: usize,
        output: &ToolOutput,
        tally: &mut Tally,
    ) {
        let call = &self.task(id).calls[index];
        let mut steers = self.agents.values().flat_map(|agent| agent.steer_texts.values());
        if !output.is_error || steers.any(|text| call.call.arguments.contains(text.trim())) {
            self.check_cleared(id, index);
        }
        if output.text == REFUSAL {
            tally.note("call refused by a hook");
        } else if !output.text.starts_with("Not run")
            && self.settings.hooked_after.contains(&call.call.name)
        {
            let call_id = call.call.id.clone();
            self.agent_mut(id).untold_calls.push(call_id);
        }
    }
}
