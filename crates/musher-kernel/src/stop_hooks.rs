//! The last check of an answer: hooks that may send the agent back to work, but only so often.

use musher_protocol::{AgentId, Check, Record, Source, limits::MAX_STOP_BLOCKS};

use crate::{Kernel, Stopping, Work, kernel::Duty};

impl Kernel {
    /// Asks the hooks about an answer that they have not passed. Tells whether it did.
    pub(crate) fn start_stop_hooks(&mut self, id: AgentId) -> bool {
        let agent = self.state.agent(id);
        let settings = &self.settings;
        let is_hooked = if id.is_root() { settings.hooks_stop } else { settings.hooks_child_stop };
        if !is_hooked || agent.task.cleared_reply == agent.task.reply {
            return false;
        }
        let stopping = Stopping {
            rights: self.rights_of(id),
            definition: agent.spec.name.clone(),
            answer: agent.task.notes.last().to_owned(),
            blocks: agent.task.stop_blocks,
        };
        self.start(id, Duty::StopHooks, Work::BeforeStop(stopping));
        true
    }

    pub(crate) fn take_stop_verdict(&mut self, id: AgentId, verdict: Result<(), String>) {
        let may_block = self.state.task(id).stop_blocks < MAX_STOP_BLOCKS;
        let objection = verdict.err().filter(|_| may_block);
        self.record(id, Record::Checked(Check::Hooks { passed: objection.is_none() }));
        if let Some(objection) = objection {
            let correction = format!(
                "[musher] The user's hook does not let you stop yet. Do what it asks, then give \
                 your whole final answer again.\n{objection}"
            );
            self.tell(id, Source::Correction, correction, Vec::new());
        }
    }
}
