//! The daily removal of what old sessions have left, beside the work of a new one.
//!
//! Whatever fails is left for the next day.

use std::{
    cmp::Reverse,
    fs::File,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use musher_host::{disk, task::blocking};
use musher_protocol::SessionId;
use musher_workspace::{
    Signals,
    request::{ClearLitter, FindResting, Retire},
};
use tokio::time::Instant;

use crate::{driver::Driver, services::Services};

const INTERVAL: Duration = Duration::from_secs(86_400);
/// Nothing that has been used within this time is removed.
const AGE: Duration = Duration::from_secs(30 * 86_400);
/// After this long no further removal begins, since the session's end waits for it. The next
/// session goes on.
const TIME_LIMIT: Duration = Duration::from_secs(5);
/// The newest copies stay however old they are, up to this number and size.
const KEPT_COPIES: usize = 200;
const KEPT_BYTES: u64 = 256 << 20;

/// A folder of files that were saved for the person, as by an undo.
struct Copies {
    folder: PathBuf,
    session: Option<SessionId>,
    bytes: u64,
    changed: SystemTime,
}

impl Driver {
    pub(crate) fn tidy_if_due(&mut self) {
        let services = Arc::clone(&self.services);
        self.chores.spawn(async move {
            let path = services.home.layers_dir().join("tidied");
            if let Some(stamp) = blocking(move || claim(&path)).await
                && Box::pin(services.tidy()).await.is_some()
            {
                _ = stamp.set_modified(SystemTime::now());
            }
            None
        });
    }
}

/// The file whose time is that of the last tidying, locked, if the next is due.
fn claim(path: &Path) -> Option<File> {
    disk::create_private(path.parent()?).ok()?;
    let stamp = File::options().append(true).create(true).open(path).ok()?;
    stamp.try_lock().ok()?;
    let since = stamp.metadata().and_then(|it| it.modified()).ok()?.elapsed();
    since.map_or(true, |it| it >= INTERVAL).then_some(stamp)
}

impl Services {
    /// `None` if the time ran out.
    async fn tidy(&self) -> Option<()> {
        let (deadline, before) = (Instant::now() + TIME_LIMIT, SystemTime::now() - AGE);
        let in_time = || (Instant::now() < deadline).then_some(());
        self.workspace.run(ClearLitter { before }, Signals::default()).await;

        // A session's lease keeps every process from having it open.
        for (session, agent) in self.workspace.run(FindResting { before }, Signals::default()).await
        {
            if let Ok(_lease) = self.store.lease(session).await {
                _ = self.workspace.run(Retire { session, agent }, Signals::default()).await;
                in_time()?;
            }
        }

        let (snapshots, worktrees) = (self.home.snapshots_dir(), self.home.worktrees_dir());
        let find = move || {
            musher_snapshots::remove_surplus(&snapshots, before);
            surplus(all_copies(&snapshots, &worktrees), before)
        };
        for Copies { folder, session, .. } in blocking(find).await {
            let _lease = match session {
                Some(session) if let Ok(lease) = self.store.lease(session).await => Some(lease),
                Some(_) => continue,
                None => None,
            };
            _ = blocking(move || disk::remove_all(&folder)).await;
            in_time()?;
        }
        Some(())
    }
}

fn all_copies(snapshots: &Path, worktrees: &Path) -> Vec<Copies> {
    let kept = disk::entries(worktrees).map(|entry| entry.path());
    let kept = kept.filter(|path| path.extension().is_some_and(|it| it == "kept"));
    let kept = kept.map(|path| (path.file_stem().and_then(|it| it.to_str()?.parse().ok()), path));
    let undone = musher_snapshots::saved_copies(snapshots).map(|(id, path)| (Some(id), path));
    let measure = |(session, folder): (_, PathBuf)| {
        let (bytes, changed) = disk::extent(&folder);
        Copies { folder, session, bytes, changed }
    };
    kept.chain(undone).map(measure).collect()
}

/// Those that were made `before` that time, and are not among the newest that fit.
fn surplus(mut all: Vec<Copies>, before: SystemTime) -> Vec<Copies> {
    all.sort_by_key(|it| Reverse(it.changed));
    let (mut count, mut bytes) = (0, 0);
    all.retain(|it| {
        (count, bytes) = (count + 1, bytes + it.bytes);
        it.changed < before && (count > KEPT_COPIES || bytes > KEPT_BYTES)
    });
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copies_go_only_if_they_are_both_old_and_too_much() {
        let day = |number: u32| SystemTime::UNIX_EPOCH + INTERVAL * number;
        let removed = |count, bytes, before| {
            let made =
                |it| Copies { folder: PathBuf::new(), session: None, bytes, changed: day(it) };
            Vec::from_iter(
                surplus((0..count).map(made).collect(), day(before)).iter().map(|it| it.changed),
            )
        };
        assert_eq!(removed(200, 1, 999), []);
        assert_eq!(removed(202, 1, 999), [day(1), day(0)]);
        assert_eq!(removed(3, KEPT_BYTES / 2, 999), [day(0)]);
        assert_eq!(removed(300, KEPT_BYTES, 1), [day(0)]);
    }
}
