//! The accepted state of a workspace's protected paths, and taking back changes to it.
//!
//! It is a shelf whose latest versions are the accepted ones, in a folder of its own that its
//! process holds a lock on. So after a crash, any session can finish the review that was due.

use std::{
    collections::{BTreeMap, HashSet},
    fs::{self, File},
    ops::RangeInclusive,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use musher_host::{
    Place,
    disk::{self, changed_at, outermost},
};
use musher_protocol::path::real;

use crate::{
    Error, GitPart, MAX_TIME, Protection, Snapshots,
    item::{Item, Stamp, digest, is_folder, stamp},
    protected::{Protected, is_git_dir, possible_git_dir},
    restore,
    scan::Scan,
    shelf::{self, Shelf, Version},
    take::Take,
    watch::Watcher,
};

const SHELF: &str = "baseline.db";
/// The file that exists while commands run, and is touched to show for how long they did.
const PULSE: &str = "running";
/// How long after the last [`Baseline::pulse`] a dead process's commands may still have run.
const MAX_AFTERLIFE: Duration = Duration::from_secs(5);
/// The most that one review copies.
const MAX_BYTES: u64 = 256 << 20;

/// What differs from the baseline at one path.
#[derive(Debug)]
pub struct Change {
    /// From the workspace.
    pub path: PathBuf,
    /// `None` for a path that is protected in its own right.
    pub part: Option<GitPart>,
    /// What was accepted.
    pub before: Option<Content>,
    /// What is there.
    pub after: Option<Content>,
    /// Whether the file has ever had a hard link, through which it could be written.
    pub has_other_names: bool,
}

/// What is at a path.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Content {
    /// A file with these bytes.
    File(Vec<u8>),
    /// A link to this path.
    Link(Vec<u8>),
    /// A folder, in which nothing has changed.
    Folder,
    /// A file that is special, too large or unreadable.
    Unknown,
}

/// What becomes of a [`Change`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verdict {
    /// It stays.
    Accept,
    /// What was there comes back.
    Reject,
    /// The file gets this content.
    Rewrite(Vec<u8>),
}

/// One session's baseline of one workspace or worktree.
pub struct Baseline {
    /// Those of the session that it was made for.
    pub snapshots: Snapshots,
    shelf: Shelf,
    seen: Seen,
    /// If its process has died, the time in which its commands can have changed anything.
    lifetime: Option<RangeInclusive<SystemTime>>,
}

/// What is known besides the shelf.
struct Seen {
    protection: Arc<dyn Protection>,
    watcher: Watcher,
    /// Every file in the baseline. A write under another name of one is reported to nobody.
    files: BTreeMap<PathBuf, Option<Stamp>>,
    /// Those that have had another name.
    linked: HashSet<PathBuf>,
    unseen: HashSet<PathBuf>,
}

impl Snapshots {
    fn baseline_dir(&self) -> PathBuf {
        self.session_dir().join(shelf::name_for(&self.workspace))
    }

    fn remove_baseline(&self) {
        _ = fs::remove_dir_all(self.baseline_dir());
        _ = fs::remove_dir(self.baseline_index().join(self.session.to_string()));
        _ = fs::remove_dir(self.baseline_index());
    }

    /// Holds an empty folder for each session that has a baseline of the workspace.
    fn baseline_index(&self) -> PathBuf {
        self.home.join("guarded").join(shelf::name_for(&self.workspace))
    }
}

impl Baseline {
    /// Accepts the protected paths as they are. One that was cancelled is fit only to be removed.
    pub fn take(
        snapshots: Snapshots,
        protection: Arc<dyn Protection>,
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<Self, Error> {
        let (folder, index) = (snapshots.baseline_dir(), snapshots.baseline_index());
        shelf::remove_all(&folder)?;
        let shelf = Shelf::open(&folder.join(SHELF))?;
        shelf::create_private_folder(&index.join(snapshots.session.to_string()))?;
        let mut baseline = Self::on(shelf, snapshots, protection, None)?;
        // The workspace's own repository has its own guard.
        let own = Path::new(".git");
        if baseline.snapshots.workspace.join(own).is_dir() {
            baseline.seen.unseen.insert(own.into());
        }
        let deadline = Instant::now() + MAX_TIME;
        baseline.look(false, &|| Instant::now() > deadline || is_cancelled(), |_, _| Ok(()))?;
        Ok(baseline)
    }

    /// The workspace's baselines whose process died while commands ran. Review and remove each.
    pub fn abandoned<P: Protection + 'static>(
        snapshots: &Snapshots,
        protection: impl Fn() -> Arc<P>,
    ) -> Vec<Self> {
        let open = |entry: fs::DirEntry| {
            let session = entry.file_name().to_str()?.parse().ok()?;
            let snapshots = Snapshots { session, ..snapshots.clone() };
            let folder = snapshots.baseline_dir();
            let lock =
                File::open(&folder).inspect_err(|_| _ = fs::remove_dir(entry.path())).ok()?;
            lock.try_lock().ok()?;
            let modified = |path: PathBuf| path.metadata().and_then(|it| it.modified()).ok();
            let Some((began, pulse)) = modified(entry.path()).zip(modified(folder.join(PULSE)))
            else {
                snapshots.remove_baseline();
                return None;
            };
            let shelf = Shelf::open_under(lock, &folder.join(SHELF)).ok()?;
            Self::on(shelf, snapshots, protection(), Some(began..=pulse + MAX_AFTERLIFE)).ok()
        };
        disk::entries(snapshots.baseline_index()).filter_map(open).collect()
    }

    fn on(
        shelf: Shelf,
        snapshots: Snapshots,
        protection: Arc<dyn Protection>,
        lifetime: Option<RangeInclusive<SystemTime>>,
    ) -> Result<Self, Error> {
        let watcher = Watcher::new(&snapshots.workspace);
        let (files, linked, unseen) = Default::default();
        let mut seen = Seen { protection, watcher, files, linked, unseen };
        seen.learn(&shelf, &snapshots.workspace)?;
        Ok(Self { snapshots, shelf, seen, lifetime })
    }

    /// Deletes the baseline.
    pub fn remove(self) {
        self.snapshots.remove_baseline();
    }

    /// Notes whether commands may change files now. While they may, call it about once a second.
    pub fn pulse(&self, is_running: bool) -> Result<(), Error> {
        let path = self.shelf.path.with_file_name(PULSE);
        let noted = match is_running {
            true => File::create(&path).and_then(|it| it.set_modified(SystemTime::now())),
            false => disk::unless_gone(fs::remove_file(&path)),
        };
        noted.map_err(Error::at(&path))
    }

    /// The tops of the nested repositories, by path from the workspace.
    pub fn work_trees(&self) -> impl Iterator<Item = &Path> {
        let git_dirs = self.seen.files.keys().filter_map(|path| match path.ends_with("HEAD") {
            true => path.parent(),
            false => Some(path),
        });
        git_dirs.filter(|it| it.ends_with(".git")).filter_map(Path::parent)
    }

    /// Accepts every change since the last call, and what is at `paths`, whose protection has changed.
    pub fn accept(&mut self, paths: Vec<PathBuf>) -> Result<(), Error> {
        paths.into_iter().for_each(|path| self.seen.watcher.mark(path));
        self.look(false, &|| false, |_, _| Ok(()))
    }

    /// Has `judge` give a verdict on each change since the last call, and carries those out. What
    /// makes way is kept in the folder that `judge` is told of.
    pub fn review(
        &mut self,
        judge: impl FnOnce(&[Change], &Path) -> Vec<Verdict>,
    ) -> Result<(), Error> {
        let (workspace, lifetime) = (self.snapshots.workspace.clone(), self.lifetime.clone());
        let all_rejected = self.snapshots.session_dir().join("rejected");
        self.look(true, &|| false, |shelf, mut found| {
            found.retain(|it| {
                lifetime
                    .as_ref()
                    .is_none_or(|time| time.contains(&last_change(&workspace, &it.0.path)))
            });
            let (changes, items): (Vec<_>, Vec<_>) = found.into_iter().unzip();
            let aside = restore::unused_folder(&all_rejected);
            let verdicts = if changes.is_empty() { Vec::new() } else { judge(&changes, &aside) };
            let mut failures = Vec::new();
            // What a folder holds goes before the folder.
            for ((change, items), verdict) in changes.iter().zip(items).zip(verdicts).rev() {
                let path = &change.path;
                failures.extend(enforce(shelf, &workspace, path, items, verdict, &aside).err());
            }
            failures.into_iter().next().map_or(Ok(()), Err)
        })
    }

    /// Takes a snapshot and hands `work` the changes, in one transaction.
    fn look(
        &mut self,
        is_forceful: bool,
        is_over: &dyn Fn() -> bool,
        work: impl FnOnce(&Shelf, Vec<(Change, [Option<Item>; 2])>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let Self { snapshots, shelf, seen, .. } = self;
        let looked = shelf.change(|shelf| {
            let accepted = shelf.last_snapshot()?;
            let snapshot = seen.take(shelf, snapshots, is_forceful, is_over)?;
            if snapshot == accepted {
                return Ok(());
            }
            let changes = if is_forceful { shelf.changes(accepted, snapshot)? } else { [].into() };
            work(shelf, seen.describe(shelf, &snapshots.workspace, &changes))?;
            shelf.drop_history()?;
            seen.learn(shelf, &snapshots.workspace)
        });
        looked.inspect_err(|_| seen.watcher.mark(""))
    }
}

impl Seen {
    fn learn(&mut self, shelf: &Shelf, workspace: &Path) -> Result<(), Error> {
        self.files.clear();
        for (path, Version { item, stamp }) in shelf.latest_from(Path::new(""))? {
            match item {
                Item::Folder { .. } => {}
                Item::Ignored if workspace.join(&path).is_dir() => {
                    _ = self.unseen.insert(path.into())
                }
                _ => _ = self.files.insert(path.into(), stamp),
            }
        }
        Ok(())
    }

    fn take(
        &mut self,
        shelf: &Shelf,
        snapshots: &Snapshots,
        is_forceful: bool,
        is_over: &dyn Fn() -> bool,
    ) -> Result<shelf::Snapshot, Error> {
        let (began, workspace) = (SystemTime::now(), &*snapshots.workspace);
        let mut marks = self.watcher.take_marks();
        let git_dirs = marks.iter().filter_map(|path| possible_git_dir(path));
        let is_or_was = |it: &&Path| {
            self.files.contains_key(&it.join("HEAD")) || is_git_dir(&workspace.join(it))
        };
        marks.extend(git_dirs.filter(is_or_was).map(PathBuf::from).collect::<Vec<_>>());
        for (path, then) in &self.files {
            let found = workspace.join(path).symlink_metadata().ok();
            self.linked
                .extend(found.as_ref().is_some_and(|it| it.nlink() > 1).then(|| path.clone()));
            marks.extend(found.is_none_or(|it| Some(stamp(&it)) != *then).then(|| path.clone()));
        }
        let tops = outermost(marks);
        // A folder that has been moved keeps its watch, and a link may have taken its place.
        let is_reachable = |folder: &Path| {
            folder.ancestors().all(|it| is_folder(&workspace.join(it)) && !self.unseen.contains(it))
        };
        let siblings = tops.chunk_by(|one, next| one.parent() == next.parent());
        let tops = siblings.filter(|it| it[0].parent().is_none_or(is_reachable)).flatten();
        let tops: Vec<_> = tops.cloned().collect();
        if tops.is_empty() {
            return shelf.last_snapshot();
        }

        let (protection, unseen) = (&*self.protection, &self.unseen);
        let scan = Scan {
            workspace,
            excluded: &snapshots.own_files(),
            watcher: &mut self.watcher,
            selection: &mut Protected { workspace, protection, unseen, is_forceful },
            is_over,
        };
        let (lender, room_bytes, is_retrying, is_over) = (None, MAX_BYTES, false, &|| false);
        let take =
            Take { workspace, shelf, lender, blobs: None, room_bytes, is_retrying, began, is_over };
        Ok(take.run(&tops, scan.list(&tops))?.0)
    }

    fn describe(
        &self,
        shelf: &Shelf,
        workspace: &Path,
        changes: &shelf::Changes,
    ) -> Vec<(Change, [Option<Item>; 2])> {
        let (protection, unseen) = (&*self.protection, &self.unseen);
        let selection = Protected { workspace, protection, unseen, is_forceful: false };
        let is_left_out = |path: &Path| {
            changes.get(path).is_some_and(|it| it[1] == Some(Item::Ignored))
                && is_folder(&workspace.join(path))
        };
        let is_told = |&(path, items): &(&PathBuf, &[Option<Item>; 2])| match items {
            _ if path.ancestors().any(is_left_out) || unseen.contains(path) => false,
            [None, Some(Item::Folder { .. })] => changes
                .range::<PathBuf, _>(path..)
                .nth(1)
                .is_none_or(|(next, _)| !next.starts_with(path)),
            [Some(Item::Folder { .. }), None | Some(Item::Folder { .. })] => false,
            _ => true,
        };
        let describe = |(path, items): (&PathBuf, &[Option<Item>; 2])| {
            let [before, after] = items.map(|item| Some(content(shelf, path, item?)));
            let (part, has_other_names) = (selection.part(path), self.linked.contains(path));
            (Change { path: path.clone(), part, before, after, has_other_names }, *items)
        };
        changes.iter().filter(is_told).map(describe).collect()
    }
}

fn content(shelf: &Shelf, path: &Path, item: Item) -> Content {
    match (item, item.digest().and_then(|digest| shelf.content(path, digest).ok())) {
        (Item::File { .. }, Some(bytes)) => Content::File(bytes),
        (Item::Link(_), Some(target)) => Content::Link(target),
        (Item::Folder { .. }, _) => Content::Folder,
        _ => Content::Unknown,
    }
}

/// When `path`, or else the nearest folder above it, last changed. No command can set that time.
fn last_change(workspace: &Path, path: &Path) -> SystemTime {
    let nearest = path.ancestors().find_map(|it| workspace.join(it).symlink_metadata().ok());
    nearest.map_or(SystemTime::UNIX_EPOCH, |metadata| changed_at(&metadata))
}

/// Carries out `verdict`. It records what it wrote without reading it back, since a job may
/// already have changed the file again.
fn enforce(
    shelf: &Shelf,
    workspace: &Path,
    path: &Path,
    [before, after]: [Option<Item>; 2],
    verdict: Verdict,
    aside: &Path,
) -> Result<(), Error> {
    let target = match verdict {
        Verdict::Accept => return Ok(()),
        Verdict::Reject => before.filter(|it| it.is_folder() || it.digest().is_some()),
        Verdict::Rewrite(content) => {
            shelf.add_content(digest(&content), &content)?;
            let mode = if let Some(Item::File { mode, .. }) = after { mode } else { 0o644 };
            Some(Item::File { digest: digest(&content), mode })
        }
    };
    // A copy that cannot be made is no reason to let the change stand.
    _ = after.map(|_| restore::save(workspace, path, aside));
    restore::clear(workspace, path, after, target)?;
    match target {
        Some(item) => restore::put(shelf, workspace, path, item)?,
        None => remove_emptied_folders(workspace, path),
    }
    let version = target.map(|item| Version { item, stamp: None });
    shelf.replace(path.as_os_str(), shelf.next_snapshot()?, version)
}

/// Those with a hidden name, such as `.husky`, which were made only to hold `path`.
fn remove_emptied_folders(workspace: &Path, path: &Path) {
    let is_hidden =
        |folder: &&Path| folder.iter().any(|name| name.as_encoded_bytes().starts_with(b"."));
    let folders = path.ancestors().skip(1).take_while(is_hidden);
    let mut folders = folders.take_while(|it| crate::nested::git_dir_of(it).is_none());
    let find = |folder| Place::find(&real(workspace).join(folder));
    _ = folders.try_for_each(|folder| restore::change(find(folder), Place::remove_folder));
}
