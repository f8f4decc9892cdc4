//! A worktree that mirrors a workspace on another machine.

use std::sync::Arc;

use musher_protocol::Worktree;
use tokio_util::sync::CancellationToken;

use super::{
    Branch,
    extras::{INSTALLED, LITTER},
};
use crate::shared::Shared;

/// The names of what is no part of anybody's work, whether git ignores it or not.
pub(crate) fn never_work() -> Vec<&'static str> {
    INSTALLED.into_iter().chain(LITTER).collect()
}

/// Makes what the setup changed there part of what a new `worktree` begins with, or removes the
/// worktree unless its workspace `is_ready`.
pub(crate) async fn conclude_setup(
    shared: &Arc<Shared>,
    worktree: &mut Worktree,
    is_ready: bool,
) -> Result<(), String> {
    if is_ready && shared.settings.worktree.setup.is_none() {
        return Ok(());
    }
    let mut branch = Branch::open(shared, worktree, &CancellationToken::new()).await?;
    if !is_ready {
        return branch.remove().await;
    }
    worktree.base = branch.absorb_setup(&worktree.base).await?;
    branch.checkout.note.base = Some(worktree.base.clone());
    branch.save_note()
}
