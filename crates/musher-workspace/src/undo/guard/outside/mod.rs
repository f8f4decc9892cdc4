//! Lets git change the rest of the repository, where the session's folder is only a part of it.
//!
//! A checkout or a stash rewrites files all over the work tree. So a command that uses git gets an
//! overlay on all of it. Of its changes outside the session's folder, those last that git made from
//! commits and stashes, in the place of content that git still holds. A protected path can get only
//! the user's own content.

mod content;
mod trees;

use std::{
    collections::HashSet,
    fs, io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use content::Content;
use musher_host::{Overlay, Room, Scratch, task::blocking};
use musher_policy::Verdict;
use musher_protocol::{Mode, Rights, lock};
use tokio::sync::OnceCell;
use trees::{Before, Trees};

use super::{Guards, Means, history::History};
use crate::{
    git::{NOT_KEPT, Tips},
    overlay::{self, Handled},
    tree::list,
};

const PREFIX: &str = "outside-";
/// Contents that a session remembers.
const MAX_KNOWN: usize = 100_000;

/// Files that a command has written, and as `None` those that it has removed.
type Changes = Vec<(PathBuf, Option<fs::Metadata>)>;

/// What one session's commands share.
#[derive(Default)]
pub(super) struct Memory {
    can_mount: OnceCell<bool>,
    /// What they have replaced, and may bring back; and the conflicts that they have marked, and may
    /// replace.
    known: Mutex<HashSet<[u8; 32]>>,
}

/// One command's overlay on the work tree.
pub(crate) struct Outside {
    means: Arc<Means>,
    top: PathBuf,
    scratch: Scratch,
    judged: Mutex<Handled>,
}

impl Guards {
    /// An overlay on the work tree at `top`, kept in `home`. `None` if `room` cannot mount it.
    pub(crate) async fn outside(
        &self,
        top: &Path,
        home: &Path,
        room: &Room,
    ) -> Option<Arc<Outside>> {
        let (means, scratch) = (Arc::clone(&self.means), Scratch::temporary_in(home, PREFIX).ok()?);
        let outside = Outside { means, top: top.into(), scratch, judged: Mutex::default() };
        let first_trial = async || {
            Scratch::abandoned_in(home, PREFIX).for_each(|left| left.remove());
            room.can_mount(outside.overlay()).await
        };
        self.means.outside.can_mount.get_or_init(first_trial).await.then(|| Arc::new(outside))
    }
}

impl Outside {
    pub(crate) fn overlay(&self) -> Overlay {
        let (place, store) = (self.top.clone(), self.scratch.path().into());
        Overlay { lower: vec![place.clone()], place, store }
    }

    /// Awaits `carry`, which brings git's refs up to date, and applies the changes that may last.
    /// It adds a note on the others.
    pub(crate) async fn settle(
        self: &Arc<Self>,
        carry: impl Future<Output = Vec<String>>,
    ) -> Vec<String> {
        let this = Arc::clone(self);
        let changes = blocking(move || this.changes()).await;
        if changes.is_empty() {
            return carry.await;
        }
        let (this, git) = (Arc::clone(self), self.means.context.git_in(&self.top));
        let (before, git) = blocking(move || (Before::read(&git), git)).await;
        let mut notes = carry.await;
        // It may be all that holds the person's edits, which are about to be replaced.
        notes.extend(Tips::keep_previous(&git).await.map(|kept| {
            format!("[The commit that HEAD has left, with files outside the working directory, is kept as {kept}.]")
        }));
        let apply = move || {
            let trusted = History::stored(&this.means.context.snapshots).above();
            this.apply(changes, &Trees::read(git, &trusted, before))
        };
        let refused = blocking(apply).await;
        notes.extend((!refused.is_empty()).then(|| {
            format!(
                "[{NOT_KEPT}: {}. Outside the working directory, a sandboxed command can only have \
                 git check out, merge and stash. Start Musher in {}, or use `unsandboxed: true`.]",
                list(&refused),
                self.top.display()
            )
        }));
        notes
    }

    /// Lets the command see the files that others have changed since it did, once the overlay has
    /// been refreshed.
    pub(crate) async fn uncover(self: &Arc<Self>) {
        let this = Arc::clone(self);
        blocking(move || lock(&this.judged).uncover(&this.upper(), &this.top)).await;
    }

    fn upper(&self) -> PathBuf {
        Overlay::changes_in(self.scratch.path())
    }

    /// What has yet to be judged.
    fn changes(&self) -> Changes {
        let changes = overlay::changes(&self.upper(), &self.top, |_| false);
        lock(&self.judged).rest_of(changes)
    }

    /// Gives the paths that it refuses.
    fn apply(&self, changes: Changes, trees: &Trees) -> Vec<String> {
        let mut refused = Vec::new();
        for (path, found) in changes {
            if !self.apply_one(&path, trees).unwrap_or(false) {
                refused.push(self.top.join(&path).display().to_string());
            }
            lock(&self.judged).insert(path, found.as_ref(), &self.top);
        }
        refused
    }

    fn apply_one(&self, path: &Path, trees: &Trees) -> io::Result<bool> {
        let real = self.top.join(path);
        let (old, new) = (Content::at(&real)?, Content::at(&self.upper().join(path))?);
        if old == new {
            return Ok(true);
        }
        let Means { policy, outside, .. } = &*self.means;
        let mut known = lock(&outside.known);
        let is_known = |content: &Content| known.contains(&content.digest(path));
        let is_held = |old: &Content| {
            trees.hold(path, old)
                || old.has_conflict() && is_known(old)
                || new.as_ref().is_some_and(|new| trees.is_carried_over(path, old, new))
        };
        let is_ordinary = || {
            let by_rules = policy.write(&real, &Rights::new(Mode::Yolo, &self.top)).verdict;
            by_rules == Verdict::Allow && !policy.is_protected(&real)
        };
        let may_last = old.as_ref().is_none_or(is_held)
            && (trees.is_users(path, new.as_ref())
                || new.as_ref().is_some_and(is_known)
                || is_ordinary() && trees.is_gits(path, old.as_ref(), new.as_ref()));
        if !may_last {
            return Ok(false);
        }
        if known.len() < MAX_KNOWN {
            let conflict = new.iter().filter(|it| it.has_conflict());
            known.extend(old.iter().chain(conflict).map(|it| it.digest(path)));
        }
        old.map(|_| fs::remove_file(&real)).transpose()?;
        match new {
            Some(new) => new.create(&real)?,
            None => _ = real.ancestors().skip(1).try_for_each(fs::remove_dir),
        }
        Ok(true)
    }
}
