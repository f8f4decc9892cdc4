//! Deletes large folders beside other work, since on some disks that takes a minute.

use std::{fs, io, path::Path};

use musher_host::{Scratch, disk, task};
use musher_protocol::AgentId;

use crate::{layout::home::Home, shared::Shared, tree::about};

const PREFIX: &str = "discarded-";
/// With so many at work, whoever discards more must wait for the disk.
const MAX_CHORES: usize = 8;

/// Moves `folder` into `work`, for the next sweep.
pub(super) fn discard(folder: &Path, work: &Path) -> io::Result<()> {
    fs::rename(folder, Scratch::new_in(work, PREFIX)?.path().join("folder"))
}

/// Starts a sweep, for which as a rule only the session's end waits.
pub(super) async fn begin(shared: &Shared) {
    let work = shared.settings.layers_dir.clone();
    let sweep = move || sweep(&work);
    match shared.chores_at_work() {
        ..MAX_CHORES => shared.start_chore(sweep),
        _ => task::blocking(sweep).await,
    }
}

/// Deletes what has been discarded in `work`, also by a process that has crashed. It blocks.
pub(super) fn sweep(work: &Path) {
    Scratch::abandoned_in(work, PREFIX).for_each(|folder| folder.remove());
}

impl Home {
    /// Takes `agent`'s files away, for the next sweep. Its folder goes in one step: after a crash,
    /// half a worktree would pass for one in which the agent had deleted the other half.
    pub(super) fn discard_files(&self, agent: AgentId) -> Result<(), String> {
        let root = self.root(agent);
        let aside = root.with_extension("removed");
        let discard = |folder: &Path| match folder.symlink_metadata() {
            // It may be on another disk, or have lost its permissions.
            Ok(_) => discard(folder, &self.work).or_else(|_| disk::remove_all(folder)),
            Err(_) => Ok(()),
        };
        let steps = || {
            discard(&aside)?;
            disk::unless_gone(fs::rename(&root, &aside))?;
            discard(&aside).and_then(|()| discard(&self.side(agent)))
        };
        steps().map_err(about(&root))
    }
}
