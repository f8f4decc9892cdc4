//! Where a project's [underlays](super::underlay) are kept, which is the latest, and when they go.

use std::{
    collections::HashSet,
    fs, io,
    path::{Path, PathBuf},
    time::SystemTime,
};

use musher_host::{Scratch, disk, task};
use tokio_util::sync::CancellationToken;

use super::sweeping;
use crate::{
    layout::home::{Home, Note, Turn},
    tree,
};

/// An index of an underlay's files. It is written last, and its time is that of the last use.
pub(super) const INDEX: &str = "index";
/// How the name of an [`Unsynced`] begins.
const UNSYNCED: &str = "unsynced-";

/// The folder in which one project's underlays are numbered. Hold [`Turn::Frozen`].
pub(super) struct Series(PathBuf);

impl Series {
    pub(super) fn of(home: &Home, workspace: &Path) -> Self {
        Self(home.underlays().join(tree::name_for(workspace)))
    }

    pub(super) fn latest(&self) -> Option<PathBuf> {
        let is_sound = |it: &Path| {
            it.join(INDEX).exists() && Scratch::abandoned_in(it, UNSYNCED).next().is_none()
        };
        Some(self.numbered().filter(|(_, folder)| is_sound(folder)).max()?.1)
    }

    /// No number comes twice, so no worktree can find other files beneath it than it began with.
    pub(super) fn next(&self) -> PathBuf {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64;
        self.0.join(self.numbered().map(|(number, _)| number + 1).fold(now, u64::max).to_string())
    }

    fn numbered(&self) -> impl Iterator<Item = (u64, PathBuf)> {
        let entries = disk::entries(&self.0);
        entries.filter_map(|it| Some((it.file_name().to_str()?.parse().ok()?, it.path())))
    }
}

/// Marks an underlay whose files may not have reached the disk. It serves while this lives, but not
/// once the mark is abandoned, since a power cut may then have emptied them.
pub(super) struct Unsynced(Scratch);

impl Unsynced {
    pub(super) fn mark(underlay: &Path) -> io::Result<Self> {
        Scratch::new_in(underlay, UNSYNCED).map(Self)
    }

    /// Waits for the disk, and removes the mark.
    pub(super) fn sync(self) {
        #[cfg(target_os = "linux")]
        if fs::File::open(self.0.path()).and_then(|it| Ok(rustix::fs::syncfs(it)?)).is_err() {
            return;
        }
        self.0.remove();
    }
}

/// Removes the underlays that no worktree has, but for each project's latest if it was used since
/// `before`.
pub(super) async fn remove_unused(home: Home, before: SystemTime) -> Result<(), String> {
    let turn = home.lock(&Note::default(), Turn::Frozen, &CancellationToken::new()).await?;
    task::blocking(move || {
        home.discard_underlays(before);
        drop(turn);
        sweeping::sweep(&home.work);
    })
    .await;
    Ok(())
}

impl Home {
    /// No agent can read there, so a later rule need not reach the copies.
    fn underlays(&self) -> PathBuf {
        musher_protocol::path::real(&self.work).join("underlays")
    }

    fn all_series(&self) -> impl Iterator<Item = Series> {
        disk::entries(self.underlays()).map(|entry| Series(entry.path()))
    }

    /// `None` if a note cannot be read.
    fn used_underlays(&self) -> Option<HashSet<PathBuf>> {
        let agents = self.agents().filter(|agent| self.root(*agent).exists());
        let notes = agents.map(|agent| self.note(agent).ok()).collect::<Option<Vec<_>>>()?;
        Some(notes.into_iter().filter_map(|note| note?.underlay).collect())
    }

    /// Whether no worktree has `underlay`. Hold [`Turn::Frozen`].
    pub(super) fn is_spare(&self, underlay: &Path) -> bool {
        self.used_underlays().is_some_and(|used| !used.contains(underlay))
    }

    /// Those that no worktree has. Hold [`Turn::Frozen`], and [sweep](sweeping) afterwards.
    pub(super) fn discard_replaced_underlays(&self) {
        if self.all_series().any(|series| series.numbered().count() > 1) {
            self.discard_underlays(SystemTime::UNIX_EPOCH);
        }
    }

    /// Those that [`remove_unused`] names. Hold [`Turn::Frozen`].
    fn discard_underlays(&self, before: SystemTime) {
        let Some(used) = self.used_underlays() else { return };
        for series in self.all_series() {
            let kept = series.latest().filter(|it| !disk::is_older(&it.join(INDEX), before));
            for (_, folder) in series.numbered() {
                if !used.contains(&folder) && Some(&folder) != kept.as_ref() {
                    _ = sweeping::discard(&folder, &self.work);
                }
            }
            _ = fs::remove_dir(series.0);
        }
    }
}
