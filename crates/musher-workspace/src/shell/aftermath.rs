//! What of a sandboxed program's work Musher must bring to the real files, during and after its run.

use std::{path::PathBuf, sync::Arc};

use futures_util::future::OptionFuture;
use musher_host::{Family, Room, task};

use super::{Shell, hook_files::HookFiles, pnpm::Loan};
use crate::{git::Guard, undo::Outside};

/// What is to be done about a program's changes.
#[derive(Default)]
pub(crate) struct Aftermath {
    pub(super) guard: Option<Guard>,
    pub(super) outside: Option<Arc<Outside>>,
    /// The program's room and the places of its own overlays, if it has any.
    pub(super) overlays: Option<(Room, Vec<PathBuf>)>,
    pub(super) hook_files: Option<(Arc<HookFiles>, Arc<Shell>)>,
    /// pnpm reads its note as it starts, so a dev server need not keep this.
    pub(super) pnpm: Option<Arc<Loan>>,
}

impl Aftermath {
    /// Brings over what the program has done so far, and gives notes for the model. The last call
    /// has `is_over`, and comes once all of its processes have gone.
    pub(crate) async fn settle(&self, is_over: bool) -> Vec<String> {
        OptionFuture::from(self.pnpm.clone().map(|loan| task::blocking(move || loan.end()))).await;
        let mut notes = self.settle_git(is_over).await;
        if let Some((files, shell)) = self.hook_files.clone() {
            notes.extend(task::blocking(move || files.keep(&shell)).await);
        }
        notes
    }

    async fn settle_git(&self, is_over: bool) -> Vec<String> {
        let Some(guard) = &self.guard else { return Vec::new() };
        let carry = Box::pin(guard.settle(is_over));
        match &self.outside {
            Some(outside) => Box::pin(outside.settle(carry)).await,
            None => carry.await,
        }
    }

    /// Settles the git work that the running `program` has finished, and lets it see that of others.
    pub(super) async fn keep_up(&self, program: Family) -> Vec<String> {
        let (Some(guard), Some((room, places))) = (&self.guard, &self.overlays) else {
            return Vec::new();
        };
        let has_work = guard.has_finished_work(program).await;
        let notes = if has_work { self.settle_git(false).await } else { Vec::new() };
        let remount = async {
            OptionFuture::from(self.outside.as_ref().map(Outside::uncover)).await;
            room.refresh(program, places).await
        };
        Box::pin(guard.refresh(remount)).await;
        notes
    }
}
