//! Worktrees whose agents have ended, and the removal of their folders after a long rest.
//!
//! The ref stays, and is what a merge applies and what a resumed agent's folder is made from.

use std::{
    fs,
    path::PathBuf,
    sync::Arc,
    time::{Duration, SystemTime},
};

use musher_host::{disk, task::blocking};
use musher_protocol::{AgentId, SessionId};
use tokio_util::sync::CancellationToken;

use super::{Branch, series};
use crate::{
    WorkspaceSettings,
    layout::home::{Home, Turn},
    shared::Shared,
    tree::about,
};

/// After this long, no process is still at work in a draft that it does not lock.
const DRAFT_LIFE: Duration = Duration::from_secs(86_400);

/// The file that names the session of a resting worktree. Its time is when the rest began.
fn mark_of(home: &Home, agent: AgentId) -> PathBuf {
    home.side(agent).join("resting")
}

fn mark(home: &Home, session: SessionId, agent: AgentId) {
    // Without the mark, the folder only stays.
    _ = fs::write(mark_of(home, agent), session.to_string());
}

/// Notes that `agent` has ended, and that its work is committed.
pub(crate) fn begin(settings: &WorkspaceSettings, agent: AgentId) {
    Home::find(settings).inspect(|home| mark(home, settings.session, agent));
}

/// Notes that `agent` is to work again.
pub(crate) fn end(settings: &WorkspaceSettings, agent: AgentId) -> Result<(), String> {
    let Some(path) = Home::find(settings).map(|home| mark_of(&home, agent)) else { return Ok(()) };
    disk::remove_all(&path).map_err(about(&path))
}

/// The agents that have a worktree's note, which was last changed `before` that time.
fn agents(home: &Home, before: SystemTime) -> impl Iterator<Item = AgentId> {
    home.agents().filter(move |agent| disk::is_older(&home.note_path(*agent), before))
}

/// Those that have rested since `before`. It blocks.
pub(crate) fn find(settings: &WorkspaceSettings, before: SystemTime) -> Vec<(SessionId, AgentId)> {
    let Some(home) = Home::find(settings) else { return Vec::new() };
    let resting = |agent| {
        let mark = Some(mark_of(&home, agent)).filter(|it| disk::is_older(it, before))?;
        Some((fs::read_to_string(mark).ok()?.parse().ok()?, agent))
    };
    agents(&home, before).filter_map(resting).collect()
}

/// Removes the folder of a resting worktree, unless it holds anything that its ref does not, or
/// somebody has changed it. One that stays begins its rest anew.
pub(crate) async fn retire(
    shared: &Arc<Shared>,
    session: SessionId,
    agent: AgentId,
) -> Result<(), String> {
    let Some(home) = Home::find(&shared.settings) else { return Ok(()) };
    // It may have been resumed since it was found.
    if !mark_of(&home, agent).exists() {
        return Ok(());
    }
    mark(&home, session, agent);
    let Some(mut branch) = open(shared, &home, agent).await? else { return Ok(()) };
    let (Some(base), Some(tip)) = (branch.checkout.note.base.clone(), branch.tip().await?) else {
        return Ok(());
    };
    let work = branch.commit_work(&base, &[]).await?;
    let is_all_in_ref = work.remarks().is_empty() && branch.checkout.unresolved().is_empty();
    if work.tip == tip && tip != base && is_all_in_ref {
        branch.mark_filled(false)?;
        branch.remove_files().await?;
    }
    Ok(())
}

/// `None` if its project has moved, since it would then be taken for one of this session's project.
async fn open(shared: &Arc<Shared>, home: &Home, agent: AgentId) -> Result<Option<Branch>, String> {
    if !home.note(agent)?.is_some_and(|note| note.has_own_git && note.repository.exists()) {
        return Ok(None);
    }
    Branch::of(shared, agent, &CancellationToken::new()).await.map(Some)
}

/// One that no agent was ever given, such as that of a merge's check, goes with its ref and its note.
async fn remove_half_made(shared: &Arc<Shared>, home: &Home, agent: AgentId) -> Result<(), String> {
    let Some(note) = home.note(agent)? else { return Ok(()) };
    let was_never_given = note.has_own_git && note.base.is_none();
    match open(shared, home, agent).await? {
        Some(mut branch) if was_never_given => branch.remove().await,
        Some(mut branch) => branch.remove_files().await,
        None if was_never_given => {
            let (home, turn) =
                (home.clone(), home.lock(&note, Turn::Frozen, &CancellationToken::new()).await?);
            blocking(move || {
                let thawed = home.thaw(agent).map_err(about(&home.folder));
                drop(turn);
                thawed
                    .and_then(|()| home.discard_files(agent))
                    .and_then(|()| home.remove_note(agent))
            })
            .await
        }
        None => Ok(()),
    }
}

/// Removes the drafts and half-made worktrees that crashes have left, and the underlays that no
/// worktree has needed since `before`.
pub(crate) async fn clear_litter(shared: &Arc<Shared>, before: SystemTime) {
    let Some(home) = Home::find(&shared.settings) else { return };
    let listed = home.clone();
    let half_made = blocking(move || {
        for entry in disk::entries(&listed.folder) {
            let name = entry.file_name().to_string_lossy().into_owned();
            // The first are those of release 38f08bc.
            let is_draft = name.starts_with(".scratch-")
                || name.starts_with(".tmp")
                || name.ends_with(".removed");
            if is_draft && disk::is_older(&entry.path(), SystemTime::now() - DRAFT_LIFE) {
                _ = disk::remove_all(&entry.path());
            }
        }
        let is_half_made = |agent: &AgentId| {
            listed.note(*agent).is_ok_and(|note| note.is_some_and(|it| !it.is_filled))
                && listed.root(*agent).exists()
        };
        let before = before.max(SystemTime::now() - DRAFT_LIFE);
        Vec::from_iter(agents(&listed, before).filter(is_half_made))
    });
    for agent in half_made.await {
        _ = remove_half_made(shared, &home, agent).await;
    }
    _ = series::remove_unused(home, before).await;
}
