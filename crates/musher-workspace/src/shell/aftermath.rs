//! Keeps a sandboxed program's git work and the real repository in step.

use std::{path::PathBuf, sync::Arc};

use futures_util::future::OptionFuture;
use musher_host::{Family, Room};

use crate::{git::Guard, undo::Outside};

/// What is to be done about a program's changes.
#[derive(Default)]
pub(crate) struct Aftermath {
    pub(super) guard: Option<Guard>,
    pub(super) outside: Option<Arc<Outside>>,
    /// The program's room and the places of its own overlays, if it has any.
    pub(super) overlays: Option<(Room, Vec<PathBuf>)>,
}

impl Aftermath {
    /// Makes the program's git work so far the repository's, and gives notes for the model. The
    /// last call has `is_over`, and comes once all of its processes have gone.
    pub(crate) async fn settle(&self, is_over: bool) -> Vec<String> {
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
        let notes = if has_work { self.settle(false).await } else { Vec::new() };
        let remount = async {
            OptionFuture::from(self.outside.as_ref().map(Outside::uncover)).await;
            room.refresh(program, places).await
        };
        Box::pin(guard.refresh(remount)).await;
        notes
    }
}
