//! Fills a new worktree with its parent's files.
//!
//! They are copied, not checked out. So they are byte for byte the parent's, whatever filters and
//! line ends git is set to use, and with their times they find the parent's build fresh.

use std::{
    fs::Metadata,
    panic::resume_unwind,
    path::{Path, PathBuf},
    sync::Arc,
    thread,
    time::SystemTime,
};

use musher_host::{disk, door, open, task};
use musher_policy::WalkFilter;
use tokio_util::sync::CancellationToken;

use super::{
    Branch,
    checkout::Snapshot,
    parent::Parent,
    underlay::{self, Sharing},
};
use crate::{
    git::{self, IndexWriter, Kind},
    tree::{self, about},
};

/// Threads that go through one large project's files.
const MAX_THREADS: usize = 8;

/// Puts the files of `snapshot`, which is of `parent`, in `child`, and writes its index.
pub(super) async fn copy_snapshot(
    parent: &Parent<'_>,
    snapshot: &Snapshot,
    child: &mut Branch,
) -> Result<(), String> {
    let git = parent.checkout.git.with_index(&snapshot.index());
    let original = Arc::new(Original {
        root: parent.checkout.root.clone(),
        listing: git.args(["ls-files", "-z", "--stage"]).bytes().await?,
        id_digits: snapshot.tree.len(),
        began: snapshot.began,
        readable: parent.readable.clone(),
        cancel: parent.cancel.clone(),
    });
    let sharing = underlay::share(parent, snapshot, &original, child).await?;
    let child = &child.checkout;
    let (root, index) = (child.root.clone(), child.index.clone());
    let fill = move || original.fill(&root, &index, &sharing).map(|rest| (rest, sharing));
    let ([from_git, absent], sharing) = task::blocking(fill).await?;

    let git = child.git.at(&child.root).with_index(&child.index);
    git.args(["update-index", "--skip-worktree"]).on_paths(absent).await?;
    git.args(["checkout-index", "--force", "--index"]).on_paths(from_git).await?;
    let root = child.root.clone();
    task::blocking(move || sharing.hide_the_rest(&root).map_err(about(&root))).await
}

/// A parent's files, as a snapshot has them.
pub(super) struct Original {
    pub(super) root: PathBuf,
    /// As `git ls-files --stage` prints it.
    pub(super) listing: Vec<u8>,
    pub(super) id_digits: usize,
    began: SystemTime,
    readable: WalkFilter,
    cancel: CancellationToken,
}

impl Original {
    /// Copies to `top` the files that are not shared. Gives those that git must write, as they may
    /// not be read or have changed since the snapshot, and those that a sparse checkout leaves out.
    fn fill(
        &self,
        top: &Path,
        index: &Path,
        sharing: &Sharing,
    ) -> Result<[Vec<PathBuf>; 2], String> {
        let (mut writer, mut from_git, mut absent) = (IndexWriter::default(), vec![], vec![]);
        let mut shared = sharing.entries().peekable();
        for ([mode, id, _stage], path) in git::records(&self.listing) {
            if let Some(entry) = shared.next_if(|it| it.name == path.as_os_str().as_encoded_bytes())
            {
                writer.keep(entry);
                continue;
            }
            let source = self.root.join(&path);
            if door::inspect(&source).is_err() && !self.has_changed(&source) {
                writer.add(&path, [mode, id], None);
                absent.push(path);
            } else if Kind::of_mode(mode) == Some(Kind::Submodule) {
                open::create_directory(&top.join(&path)).map_err(about(&path))?;
                writer.add(&path, [mode, id], None);
            } else {
                let copy = self.copy(&path, top)?;
                writer.add(&path, [mode, id], copy.as_ref());
                from_git.extend(copy.is_none().then_some(path));
            }
        }
        disk::write_whole(index, &writer.finish(self.id_digits)).map_err(about(index))?;
        Ok([from_git, absent])
    }

    /// Does `work` on consecutive parts of the listing, all at once.
    pub(super) fn in_parts<T: Send>(&self, work: impl Fn(&[u8]) -> T + Sync) -> Vec<T> {
        let count = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        let (mut rest, mut parts) = (&self.listing[..], Vec::new());
        for left in (1..=count).rev() {
            let least = rest.len() / left;
            let end = memchr::memchr(0, &rest[least..]).map_or(rest.len(), |at| least + at);
            parts.extend(rest.split_off(..end));
        }
        thread::scope(|scope| {
            let threads = Vec::from_iter(parts.into_iter().map(|part| scope.spawn(|| work(part))));
            threads.into_iter().map(|it| it.join().unwrap_or_else(|it| resume_unwind(it))).collect()
        })
    }

    /// Copies the file at `path` to the same under `top`. `None` unless the copy holds its blob.
    pub(super) fn copy(&self, path: &Path, top: &Path) -> Result<Option<Metadata>, String> {
        if self.cancel.is_cancelled() {
            return Err("it was interrupted".into());
        }
        let (source, target) = (self.root.join(path), top.join(path));
        let folder = target.parent().unwrap_or(top);
        open::create_directory(folder).map_err(about(folder))?;
        let is_copied = self.readable.allows_file(&source)
            && target.symlink_metadata().is_err()
            && door::inspect(&source)
                .and_then(|it| tree::copy_entry(&source, &target, &it))
                .is_ok()
            && !self.has_changed(&source);
        Ok(target.symlink_metadata().ok().filter(|_| is_copied))
    }

    /// Whether `path`, or where it is missing its folder, has changed since the snapshot began.
    fn has_changed(&self, path: &Path) -> bool {
        let nearest = path.ancestors().find_map(|it| door::inspect(it).ok());
        nearest.is_some_and(|found| disk::changed_at(&found) > self.began)
    }
}
