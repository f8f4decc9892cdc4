//! Worktrees for sub-agents: making one, keeping its work under a ref, and merging that back.
//!
//! Of the user's repository, only the object store and `refs/musher` are ever written.

mod apply;
mod branch;
mod checkout;
mod conflicts;
mod create;
mod extras;
mod fill;
mod frozen;
mod journal;
mod line_ends;
mod merge;
mod mirror;
mod moves;
mod original;
mod outputs;
mod own_git;
mod parent;
mod python;
mod renew;
mod report;
pub(crate) mod resting;
mod series;
mod sweeping;
#[cfg(test)]
mod tests;
mod three_way;
mod trial;
mod underlay;
mod untouched;
mod upgrade;

use std::{path::Path, sync::Arc};

use branch::Branch;
pub use create::check_git_version;
pub(crate) use create::create;
pub(crate) use merge::{TOOL as MERGE_TOOL, merge};
pub(crate) use mirror::{conclude_setup, never_work};
use musher_host::Scratch;
use musher_protocol::{AgentId, Worktree, limits::MAX_LISTED_EFFECTS};
use tokio_util::sync::CancellationToken;

use crate::{
    Workspace,
    git::OWN_REFS,
    layout::{Layout, home},
    shared::Shared,
};

pub(crate) const BRANCH_PREFIX: &str = "musher/";

/// Takes back the merges that a crash cut off, and says so. It blocks.
pub(crate) fn recover(work: &Path) -> Vec<String> {
    Scratch::abandoned_in(work, home::SCRATCH).for_each(|left| left.remove());
    journal::Journal::recover(work)
}

/// The work committed in `worktree`, as a unified diff.
pub(crate) async fn diff(shared: &Arc<Shared>, worktree: &Worktree) -> Result<String, String> {
    let branch = Branch::open(shared, worktree, &CancellationToken::new()).await?;
    branch.tip().await?.ok_or("it was merged or deleted")?;
    branch.diff(&worktree.base, &["--patch"]).await
}

impl Workspace {
    /// Ends the language servers of `worktree`, and commits its files to its ref. `None` if it
    /// was untouched, and is removed.
    pub(crate) async fn commit_worktree(
        &self,
        worktree: &Worktree,
        files_written: &[String],
    ) -> Result<Option<Worktree>, String> {
        self.shared.language_servers.end_in(&worktree.path).await;
        let commit = async {
            let mut branch =
                Branch::open(&self.shared, worktree, &CancellationToken::new()).await?;
            self.shared.shell.close_annex(branch.agent).await;
            let base = branch.base(&worktree.base).await?;
            let work = branch.commit_work(&base, files_written).await?;
            let mut remarks = work.remarks();
            // The agent's own version may now be only in its ref's history.
            let unresolved = branch.checkout.unresolved().into_iter();
            remarks.extend(unresolved.map(|path| format!("still in conflict: {}", path.display())));
            let changes = branch.checkout.git.changes(&base, &work.tip).await?;
            if remarks.is_empty() && changes.is_empty() {
                return branch.remove().await.map(|()| None);
            }
            let outputs = work.outputs.iter().map(|it| &it.path);
            let paths = changes.iter().map(|it| &it.path).chain(outputs);
            let names = paths.filter_map(|it| it.strip_prefix(&branch.checkout.note.prefix).ok());
            let files = names.take(MAX_LISTED_EFFECTS).map(|it| it.display().to_string()).collect();
            Ok(Some(Worktree { files, ..branch.describe(&base, &remarks).await? }))
        };
        let path = worktree.path.display();
        commit.await.map_err(|cause: String| {
            format!("Cannot commit the work in {path}, which stays there: {cause}")
        })
    }
}

/// Readies the worktree that holds `workspace`, if one does, for a tool or a program.
pub(crate) async fn enter(shared: &Arc<Shared>, workspace: &Path) -> Result<(), String> {
    let Some(layout) = Layout::of(&shared.settings, workspace) else { return Ok(()) };
    if layout.is_stale() {
        Box::pin(Branch::of(shared, layout.agent, &CancellationToken::new())).await?;
    }
    if layout.cover().is_some() {
        shared.shell.room_of(workspace).await?;
    }
    Ok(())
}

/// The name by which git finds `agent`'s ref, and of its branch in its own repository.
fn name(agent: AgentId) -> String {
    format!("{BRANCH_PREFIX}{agent}")
}

/// The same in full, which no tag can be mistaken for.
fn reference(agent: AgentId) -> String {
    format!("{OWN_REFS}/{agent}")
}
