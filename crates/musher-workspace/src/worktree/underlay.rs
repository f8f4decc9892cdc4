//! The copy of a large project's files that its worktrees share.
//!
//! Such a worktree is thin: its folder is the upper layer of an overlay, and holds only what differs
//! from the underlay and what [`Sieve`] keeps out of it. An underlay never changes, since an overlay
//! on the parent's own folder would show the parent's later work. It outlasts the session. Once the
//! project has drifted too far a new one is made, from the old one's files if no worktree has those.

use std::{
    collections::BTreeSet,
    fs::{self, Metadata},
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

use musher_host::{disk, door, remove_all, task};
use musher_policy::has_protected_name;
use musher_snapshots::GIT_DIR_SIGNS;

use super::{
    Branch,
    checkout::Snapshot,
    original::Original,
    parent::Parent,
    series::{INDEX, Series, Unsynced},
    sweeping,
    untouched::NAMES,
};
use crate::{
    git::{self, IndexEntry, IndexWriter, Kind},
    layout::{UNDERLAY_FILES, home::Turn},
    overlay, secrets,
    tree::{self, about},
};

/// One file in this many may differ before a new underlay is made.
const DRIFT_RATIO: usize = 20;

/// Tells which files a worktree's folder must hold itself: all that the sandbox, the guard of
/// protected paths, the search for secrets and Musher's own git look for there.
struct Sieve {
    tops: BTreeSet<PathBuf>,
}

impl Sieve {
    /// The file at `path`, if an underlay may hold it. A sparse checkout lacks some.
    fn admitted(&self, original: &Original, path: &Path, mode: &str) -> Option<Metadata> {
        (!self.keeps_out(path, mode)).then(|| door::inspect(&original.root.join(path)).ok())?
    }

    fn keeps_out(&self, path: &Path, mode: &str) -> bool {
        !matches!(Kind::of_mode(mode), Some(Kind::File | Kind::Executable))
            || path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
            || has_protected_name(path)
            || secrets::is_wanted(path)
            || path.iter().any(|name| GIT_DIR_SIGNS.iter().any(|sign| name == *sign))
            || !self.tops.is_empty() && path.ancestors().any(|step| self.tops.contains(step))
    }
}

/// Which of an underlay's files a worktree shows. The default is that of a worktree without one.
#[derive(Default)]
pub(super) struct Sharing {
    folder: PathBuf,
    index: Vec<u8>,
    id_digits: usize,
    /// For each entry of the index.
    is_shared: Vec<bool>,
    /// The files that must be copied or else hidden, whichever are more.
    drift: usize,
    /// The top of the parent's checkout.
    parent: PathBuf,
}

/// Gives `child` an underlay, if the project is large and the system has overlays.
pub(super) async fn share(
    parent: &Parent<'_>,
    snapshot: &Snapshot,
    original: &Arc<Original>,
    child: &mut Branch,
) -> Result<Sharing, String> {
    let (shell, files) = (&parent.shared.shell, git::fields(&original.listing).count());
    if files <= parent.shared.settings.worktree.max_copied_files as usize
        || parent.rights.machine.is_some()
        || !shell.mounts().await?.has_overlays
    {
        return Ok(Sharing::default());
    }
    let (shell, workspace, top) =
        (Arc::clone(shell), parent.rights.workspace.clone(), original.root.clone());
    let restricted = task::blocking(move || shell.restricted(&workspace, &top)).await?;
    let tops = restricted.into_iter().chain(parent.named()?).chain(snapshot.filtered.clone());
    let sieve = Sieve { tops: tops.collect() };

    let (agent, home) = (child.agent, child.checkout.home.clone());
    let turn = home.lock(&child.checkout.note, Turn::Frozen, parent.cancel).await?;
    let (mut note, original) = (child.checkout.note.clone(), Arc::clone(original));
    let shared = Arc::clone(parent.shared);
    let adopt = move || {
        let series = Series::of(&home, &shared.settings.workspace);
        let open = |folder| Sharing::open(folder, &original, &sieve);
        let sharing = match series.latest().map(open).transpose()? {
            Some(latest) if latest.drift * DRIFT_RATIO <= files => latest,
            worn => {
                let spare = worn.filter(|it| home.is_spare(&it.folder)).unwrap_or_default();
                let folder = series.next();
                let made = make(&folder, &spare, &original, &sieve);
                let unsynced = made.inspect_err(|_| _ = remove_all(&folder))?;
                shared.start_chore(move || unsynced.sync());
                open(folder)?
            }
        };
        note.underlay = Some(sharing.folder.clone());
        home.write_note(agent, &note)?;
        home.discard_replaced_underlays();
        drop(turn);
        sharing.lend_to(&home.side(agent)).map_err(about(&sharing.folder))?;
        Ok::<_, String>((sharing, note))
    };
    let sharing;
    (sharing, child.checkout.note) = task::blocking(adopt).await?;
    sweeping::begin(parent.shared).await;
    Ok(sharing)
}

/// Makes an underlay in `folder`, of what is still good in a `spare` one and copies of the rest.
fn make(
    folder: &Path,
    spare: &Sharing,
    original: &Original,
    sieve: &Sieve,
) -> Result<Unsynced, String> {
    let files = folder.join(UNDERLAY_FILES);
    spare.strip_into(folder).and_then(|()| disk::create_private(&files)).map_err(about(folder))?;
    let copy = |part: &[u8]| {
        let (mut index, mut names) = (IndexWriter::default(), Vec::<u8>::new());
        let (mut good, mut copier) = (spare.entries().peekable(), original.copier(&files));
        for ([mode, id, _stage], path) in git::records(part) {
            let name = path.as_os_str().as_encoded_bytes();
            while good.next_if(|it| it.name < name).is_some() {}
            if let Some(entry) = good.next_if(|it| it.name == name) {
                index.keep(entry);
            } else if sieve.admitted(original, &path, mode).is_none() {
                continue;
            } else {
                let copy = copier.copy(&path)?;
                // One that changed meanwhile is there all the same, and must be hidden.
                if copy.is_none() && files.join(&path).symlink_metadata().is_err() {
                    continue;
                }
                index.add(&path, [mode, id], copy.as_ref());
            }
            names.extend(name.iter().chain(b"\0"));
        }
        Ok::<_, String>((index, names))
    };
    let (mut index, mut names) = (IndexWriter::default(), Vec::new());
    for part in original.in_parts(copy) {
        let (entries, more_names) = part?;
        index.append(entries);
        names.extend(more_names);
    }
    let finish = || {
        let unsynced = Unsynced::mark(folder)?;
        fs::write(folder.join(NAMES), names)?;
        disk::write_whole(&folder.join(INDEX), &index.finish(original.id_digits))?;
        Ok(unsynced)
    };
    finish().map_err(about(folder))
}

impl Sharing {
    fn open(folder: PathBuf, original: &Original, sieve: &Sieve) -> Result<Self, String> {
        let index = fs::read(folder.join(INDEX)).map_err(about(&folder))?;
        let entries = Vec::from_iter(IndexEntry::all(&index, original.id_digits));
        // For each file that an underlay could hold, the entry that does.
        let compare = |part: &[u8]| {
            let mut rest = entries.iter().enumerate().peekable();
            Vec::from_iter(git::records(part).filter_map(|([mode, id, _stage], path)| {
                let found = sieve.admitted(original, &path, mode)?;
                let name = path.as_os_str().as_encoded_bytes();
                while rest.next_if(|(_, it)| it.name < name).is_some() {}
                let holds = |it: &IndexEntry| it.name == name && it.is_copy_of(&found, [mode, id]);
                Some(rest.next_if(|(_, it)| holds(it)).map(|(at, _)| at))
            }))
        };
        let (matches, mut is_shared) =
            (original.in_parts(compare).concat(), vec![false; entries.len()]);
        matches.iter().flatten().for_each(|&at| is_shared[at] = true);
        let drift = matches.len().max(entries.len()) - matches.iter().flatten().count();
        let (id_digits, parent) = (original.id_digits, original.root.clone());
        Ok(Self { folder, index, id_digits, is_shared, drift, parent })
    }

    /// Notes its use by the worktree that has this `side` folder.
    fn lend_to(&self, side: &Path) -> io::Result<()> {
        fs::File::open(self.folder.join(INDEX))?.set_modified(SystemTime::now())?;
        let (names, copy) = (self.folder.join(NAMES), side.join(NAMES));
        remove_all(&copy).and_then(|()| tree::make_parent(&copy))?;
        tree::link_entry(&names, &copy, &names.metadata()?)
    }

    /// Takes the underlay apart, and leaves only the shared files, in the new underlay `folder`.
    fn strip_into(&self, folder: &Path) -> io::Result<()> {
        if self.entries().next().is_none() {
            return Ok(());
        }
        let files = folder.join(UNDERLAY_FILES);
        fs::remove_file(self.folder.join(INDEX))?;
        disk::create_private(folder)?;
        fs::rename(self.folder.join(UNDERLAY_FILES), &files)?;
        for path in self.select(false).map(|entry| files.join(git::path(entry.name))) {
            remove_all(&path)?;
            // It stops at the first that still holds a file.
            _ = path.ancestors().skip(1).try_for_each(fs::remove_dir);
        }
        Ok(())
    }

    fn select(&self, is_shared: bool) -> impl Iterator<Item = IndexEntry<'_>> {
        let all = IndexEntry::all(&self.index, self.id_digits).zip(&self.is_shared);
        all.filter(move |it| *it.1 == is_shared).map(|(entry, _)| entry)
    }

    /// The shared files, in git's order.
    pub(super) fn entries(&self) -> impl Iterator<Item = IndexEntry<'_>> {
        self.select(true)
    }

    /// Hides the others from the worktree at `root`, with any directories that its parent lacks.
    pub(super) fn hide_the_rest(&self, root: &Path) -> io::Result<()> {
        let is_folder = |path: &Path| door::inspect(path).is_ok_and(|it| it.is_dir());
        for path in self.select(false).map(|entry| git::path(entry.name)) {
            let gone = path.ancestors().skip(1).filter(|it| !is_folder(&self.parent.join(it)));
            overlay::hide(root, gone.last().unwrap_or(&path))?;
        }
        Ok(())
    }
}
