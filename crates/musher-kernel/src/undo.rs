//! The person takes an idle session back to before a prompt. The journal keeps what is undone.

use std::mem;

use musher_protocol::{Action, AgentId, Merging, Mode, Record, Seq, ToolRequest};

use crate::{Kernel, Refusal};

impl Kernel {
    /// The records at which the prompts that have not been undone began, oldest first.
    pub fn prompts(&self) -> impl DoubleEndedIterator<Item = Seq> {
        self.state.prompts.keys().copied()
    }

    /// Whether an undo needs a snapshot from before this request.
    pub fn may_change_files(&self, request: &ToolRequest) -> bool {
        request.rights.mode != Mode::ReadOnly
            && match &request.action {
                Action::Call { name, .. } => self.state.profile_of(request.agent).changes(name),
                Action::Merge(_, merging, _) => *merging != Merging::Preview,
                Action::Verify(_) | Action::Shell(_) => true,
            }
    }

    /// Keeps the session idle until [`Kernel::end_undo`], so that its files can be restored.
    pub fn begin_undo(&mut self) -> Result<(), Refusal> {
        self.check_free()?;
        if self.is_live(AgentId::ROOT) || !self.merging.is_empty() {
            return Err(Refusal::Busy);
        }
        self.is_undoing = true;
        Ok(())
    }

    /// Lets the session go on, from before `prompt` if that is one of [`Kernel::prompts`].
    pub fn end_undo(&mut self, prompt: Option<Seq>) {
        if mem::take(&mut self.is_undoing)
            && let Some(prompt) = prompt.filter(|it| self.state.prompts.contains_key(it))
        {
            self.record(AgentId::ROOT, Record::Undone { prompt });
        }
    }

    /// Checks that work may begin.
    pub(crate) fn check_free(&self) -> Result<(), Refusal> {
        self.check_power()?;
        if self.is_undoing { Err(Refusal::Busy) } else { Ok(()) }
    }
}
