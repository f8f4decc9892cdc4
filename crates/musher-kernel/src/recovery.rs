//! Putting a session down and taking it up again, after a signal or a crash.

use musher_protocol::{AgentId, Entry, Purpose, Record};

use crate::{
    Configuration, Inconsistent, Kernel, Settings,
    kernel::{Duty, Power},
    state::{Need, Stage},
};

impl Kernel {
    /// Folds a journal. The kernel can be looked at, and does nothing until [`Kernel::reopen`].
    pub fn restore<'a>(
        settings: Settings,
        entries: impl IntoIterator<Item = &'a Entry>,
    ) -> Result<Self, Inconsistent> {
        let mut kernel = Self::empty(settings);
        entries.into_iter().try_for_each(|entry| kernel.state.apply(entry))?;
        if !kernel.state.agents.contains_key(&AgentId::ROOT) {
            return Err(Inconsistent(kernel.state.seq));
        }
        kernel.now = kernel.state.at;
        // An outcome meant for an earlier kernel of this session must name nothing in this one.
        kernel.next_op = kernel.state.seq << 32;
        Ok(kernel)
    }

    /// Carries on whatever a restored session had not finished, under the changed configuration.
    pub fn reopen(&mut self, change: Configuration) {
        self.reopen_stopping(change, None);
    }

    /// As [`Kernel::reopen`], but interrupts `stopped` before it or a descendant can start anything.
    pub fn reopen_stopping(&mut self, change: Configuration, stopped: Option<AgentId>) {
        if self.power != Power::Off {
            return;
        }
        self.power = Power::On;
        self.runs.clear();
        if self.is_live(AgentId::ROOT) {
            self.record(AgentId::ROOT, Record::Reopened);
        }
        if self.state.is_paused {
            // Whoever paused is gone, and the new owner may have no way to lift the pause.
            self.record(AgentId::ROOT, Record::Paused(false));
        }
        self.configure(change).expect("the power is on");
        if let Some(id) = stopped {
            self.interrupt(id).expect("the power is on");
        }
        for id in self.state.live_subtree(AgentId::ROOT) {
            if self.state.task(id).turns > 0 {
                self.note_answering(id);
            }
            if self.state.task(id).is_working() {
                self.recover_calls(id);
            }
        }
        self.wake(AgentId::ROOT);
        self.wake_all();
    }

    fn recover_calls(&mut self, id: AgentId) {
        // The person is asked afresh: it may be another person, or nobody.
        let mut never_ran = Vec::new();
        let mut still_asking = Vec::new();
        for request in self.request_ids(id) {
            match self.state.requests[&request].kind {
                Need::Answer { index, .. } if !id.is_root() => still_asking.push(index),
                Need::Answer { .. } => self.record_question_closed(id, request),
                Need::Approval { purpose, .. } => {
                    self.close_approval(request, None);
                    if let Purpose::Call(index) = purpose {
                        never_ran.push(index);
                    }
                }
            }
        }
        for index in self.calls_where(id, |stage| *stage == Stage::Started) {
            let call = self.call(id, index);
            let may_have_changed = call.answers.has_begun
                || (!self.is_repeatable(id, call) && !never_ran.contains(&index));
            if may_have_changed || !self.state.task(id).goes_on() {
                self.cut_off_call(id, index, "Musher's process ended while it ran");
            } else if !still_asking.contains(&index) {
                self.dispatch(id, index);
            }
        }
    }

    /// Cancels all work in flight and starts no more. Agents keep their tasks and their mail.
    /// Keep settling and stepping until [`Kernel::is_suspended`].
    pub fn suspend(&mut self) {
        if self.power != Power::On {
            return;
        }
        self.power = Power::Suspending;
        for id in self.state.live_subtree(AgentId::ROOT) {
            // A clean-up is brief, and saves the agent's work.
            self.cancel(id, |duty| duty != Duty::CleanUp);
        }
        self.wake_all();
    }

    pub(crate) fn finish_suspending(&mut self) {
        if self.power == Power::Suspending
            && self.ops.is_empty()
            && self.merging.is_empty()
            && !self.is_undoing
        {
            self.power = Power::Off;
            if self.is_live(AgentId::ROOT) {
                self.record(AgentId::ROOT, Record::Suspended);
            }
        }
    }

    /// Whether nothing is in flight and nothing will start.
    pub fn is_suspended(&self) -> bool {
        self.power == Power::Off
    }
}
