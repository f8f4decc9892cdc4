//! Checks a merge before it is applied, in a worktree with the parent's present files and the change.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use futures_util::future::BoxFuture;
use musher_host::{Place, door, remove_all, task};
use musher_protocol::{Action, AgentId, Rights, ToolOutcome, ToolOutput};
use sha2::{Digest, Sha256};

use super::{Branch, apply::Plan, enter, parent::Parent};
use crate::{
    Workspace,
    tool::{CUT_OFF, Call, Halt, ToolResult},
    tree::{self, about},
};

/// Runs `command` on the files as `plan` would leave them, on `machine` or else where the caller
/// works. Gives its output, if it fails.
pub(super) async fn check(
    call: &Call,
    machine: Option<String>,
    child: AgentId,
    plan: &Plan,
    command: &str,
) -> ToolResult<Option<ToolOutput>> {
    let rights = Rights { machine: machine.or(call.rights.machine.clone()), ..call.rights.clone() };
    let parent = Parent::open(&call.shared, &rights, &call.signals.cancel).await?;
    let mut trial = parent.new_branch(stand_in_for(child)).await?;
    let checked = async {
        parent.furnish(&mut trial).await?;
        enter(&call.shared, &trial.checkout.workspace()).await?;
        let paths = Vec::from_iter(plan.changes.iter().map(|change| change.path.clone()));
        let (new, root) = (plan.new.clone(), trial.checkout.root.clone());
        let workspace = trial.checkout.workspace();
        let apply = move || lay_over(&paths, &new, &root, &workspace);
        task::blocking(apply.clone()).await?;
        if parent.run_setup(&trial).await? {
            // The setup needs the change, and may have written over it.
            task::blocking(apply).await?;
        }
        let rights = Rights { workspace: trial.checkout.workspace(), ..rights.clone() };
        if rights.machine.is_some() {
            call.shared.machines.add(&rights, &call.rights.workspace, false).await?;
        }
        verify(Call { agent: trial.agent, rights, ..call.clone() }, command).await
    };
    let checked: ToolResult = checked.await;
    trial.remove().await?;
    match checked? {
        _ if call.signals.cancel.is_cancelled() => Err(CUT_OFF.into()),
        // A rule or a hook has refused it, which the child cannot mend.
        refusal @ ToolOutput { command: None, .. } => Err(Halt::Denied(Box::new(refusal))),
        output => Ok(Some(output).filter(|it| it.is_error)),
    }
}

/// Removes the trial of `child`'s work that a killed process has left, if there is one.
pub(super) async fn clear(child: &Branch) -> Result<(), String> {
    let trial = stand_in_for(child.agent);
    if child.checkout.home.note(trial)?.is_none() {
        return Ok(());
    }
    Branch::of(&child.shared, trial, &Default::default()).await?.remove().await
}

/// Who owns the trial's worktree. It is the same each time, so that [`clear`] finds it.
fn stand_in_for(child: AgentId) -> AgentId {
    let digest = Sha256::digest(format!("trial of {child}"));
    AgentId::from_random(digest.iter().take(8).fold(0, |bits, &byte| bits << 8 | u64::from(byte)))
}

/// The command goes through the rules, hooks and sandbox of any other. The box ends the recursion.
fn verify(call: Call, command: &str) -> BoxFuture<'static, ToolResult> {
    let action = Action::Verify(command.into());
    Box::pin(async move {
        let workspace = Workspace { shared: Arc::clone(&call.shared) };
        let outcome = workspace.act(&call, &action).await;
        workspace.release(call.agent).await;
        match outcome {
            ToolOutcome::Done(output) => Ok(output),
            question @ ToolOutcome::NeedsApproval(_) => Err(question.into()),
        }
    })
}

/// Makes `paths` under `root` what they are under `new`, which lacks those that are deleted.
fn lay_over(paths: &[PathBuf], new: &Path, root: &Path, workspace: &Path) -> Result<(), String> {
    // All removals come first, as they may free a name.
    for path in paths {
        let target = root.join(path);
        if Place::find(&target).is_ok() {
            remove_all(&door::through(&target)).map_err(about(&target))?;
        }
        // As in the merge, a folder goes with its last file.
        if new.join(path).symlink_metadata().is_err() {
            let mut folders =
                target.ancestors().skip(1).take_while(|it| !workspace.starts_with(it));
            _ = folders.try_for_each(|folder| Place::find(folder)?.remove_folder());
        }
    }
    for path in
        paths.iter().filter(|it| new.join(it).symlink_metadata().is_ok_and(|it| !it.is_dir()))
    {
        let target = root.join(path);
        let copied = Place::make(&target).and_then(|_| tree::copy_all(&new.join(path), &target));
        copied.map_err(about(&target))?;
    }
    Ok(())
}
