//! The copy of a large project's files that its worktrees share.
//!
//! Such a worktree is thin: its folder is the upper layer of an overlay, and holds only what differs
//! from the underlay and what [`Sieve`] keeps out of it. An underlay never changes, since an overlay
//! on the parent's own folder would show the parent's later work. It outlasts the session, and a new
//! one is made once the project has drifted too far.

use std::{
    collections::{BTreeSet, HashSet},
    fs::{self, Metadata},
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

use musher_host::{Scratch, disk, door, remove_all, task};
use musher_policy::has_protected_name;
use musher_snapshots::GIT_DIR_SIGNS;
use tokio_util::sync::CancellationToken;

use super::{
    Branch, checkout::Snapshot, original::Original, parent::Parent, sweeping, untouched::NAMES,
};
use crate::{
    git::{self, IndexEntry, IndexWriter, Kind},
    layout::{
        UNDERLAY_FILES,
        home::{Home, Note, Turn},
    },
    overlay, secrets,
    shared::Shared,
    tree::{self, about},
};

/// An index of those files. It is written last, and its time is that of the underlay's last use.
const INDEX: &str = "index";
/// How the name of a [`Scratch`] in an underlay begins, which is there until the files have reached
/// the disk. If it is abandoned, a power cut may have emptied them.
const UNSYNCED: &str = "unsynced-";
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
    let sieve = Arc::new(Sieve { tops: tops.collect() });

    let sharing = adopt(child, original, &sieve, parent.cancel).await?;
    if sharing.drift * DRIFT_RATIO <= files {
        return Ok(sharing);
    }
    let sharing = adopt(child, original, &sieve, parent.cancel).await;
    sweeping::begin(parent.shared);
    sharing
}

/// Gives `child` the project's latest underlay, which is made first unless it is new to `child`.
async fn adopt(
    child: &mut Branch,
    original: &Arc<Original>,
    sieve: &Arc<Sieve>,
    cancel: &CancellationToken,
) -> Result<Sharing, String> {
    let (agent, home) = (child.agent, child.checkout.home.clone());
    let turn = home.lock(&child.checkout.note, Turn::Frozen, cancel).await?;
    let series = home.underlays().join(tree::name_for(&child.shared.settings.workspace));
    let (mut note, original, sieve) =
        (child.checkout.note.clone(), Arc::clone(original), Arc::clone(sieve));
    let shared = Arc::clone(&child.shared);
    let adopt = move || {
        let folder = match latest(&series).filter(|it| Some(it) != note.underlay.as_ref()) {
            Some(folder) => folder,
            None => make(&shared, &series, &original, &sieve)?,
        };
        let had_another = note.underlay.replace(folder.clone()).is_some();
        home.write_note(agent, &note)?;
        if had_another {
            home.discard_replaced_underlays();
        }
        drop(turn);
        let (index, names) = (folder.join(INDEX), home.side(agent).join(NAMES));
        let read = || {
            fs::File::open(&index)?.set_modified(SystemTime::now())?;
            remove_all(&names).and_then(|()| tree::make_parent(&names))?;
            tree::link_entry(&folder.join(NAMES), &names, &folder.join(NAMES).metadata()?)?;
            fs::read(&index)
        };
        Ok::<_, String>((Sharing::of(read().map_err(about(&folder))?, &original, &sieve), note))
    };
    let sharing;
    (sharing, child.checkout.note) = task::blocking(adopt).await?;
    Ok(sharing)
}

/// A project's underlays are numbered folders in one `series`.
fn numbered(series: &Path) -> impl Iterator<Item = (u64, PathBuf)> {
    disk::entries(series).filter_map(|it| Some((it.file_name().to_str()?.parse().ok()?, it.path())))
}

fn latest(series: &Path) -> Option<PathBuf> {
    let is_sound =
        |it: &Path| it.join(INDEX).exists() && Scratch::abandoned_in(it, UNSYNCED).next().is_none();
    Some(numbered(series).filter(|(_, folder)| is_sound(folder)).max()?.1)
}

fn make(
    shared: &Shared,
    series: &Path,
    original: &Original,
    sieve: &Sieve,
) -> Result<PathBuf, String> {
    // No number comes twice, so no worktree can find other files beneath it than it began with.
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64;
    let number = numbered(series).map(|(number, _)| number + 1).fold(now, u64::max);
    let folder = series.join(number.to_string());
    disk::create_private(&folder.join(UNDERLAY_FILES)).map_err(about(&folder))?;
    let files = folder.join(UNDERLAY_FILES);
    let copy = |part: &[u8]| {
        let (mut index, mut names) = (IndexWriter::default(), Vec::<u8>::new());
        let mut copier = original.copier(&files);
        for ([mode, id, _stage], path) in git::records(part) {
            if sieve.admitted(original, &path, mode).is_none() {
                continue;
            }
            let copy = copier.copy(&path)?;
            // One that changed meanwhile is there all the same, and must be hidden.
            if copy.is_some() || files.join(&path).symlink_metadata().is_ok() {
                index.add(&path, [mode, id], copy.as_ref());
                names.extend(path.as_os_str().as_encoded_bytes().iter().chain(b"\0"));
            }
        }
        Ok::<_, String>((index, names))
    };
    let fill = || {
        let (mut index, mut names) = (IndexWriter::default(), Vec::<u8>::new());
        for part in original.in_parts(copy) {
            let (entries, more_names) = part?;
            index.append(entries);
            names.extend(more_names);
        }
        let unsynced = Scratch::new_in(&folder, UNSYNCED).map_err(about(&folder))?;
        fs::write(folder.join(NAMES), names)
            .and_then(|()| {
                disk::write_whole(&folder.join(INDEX), &index.finish(original.id_digits))
            })
            .map(|()| unsynced)
            .map_err(about(&folder))
    };
    let unsynced = fill().inspect_err(|_| _ = remove_all(&folder))?;
    shared.start_chore(move || _ = sync(unsynced.path()).map(|()| unsynced.remove()));
    Ok(folder)
}

fn sync(folder: &Path) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    rustix::fs::syncfs(fs::File::open(folder)?)?;
    Ok(())
}

impl Sharing {
    fn of(index: Vec<u8>, original: &Original, sieve: &Sieve) -> Self {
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
        Self {
            id_digits: original.id_digits,
            is_shared,
            drift,
            parent: original.root.clone(),
            index,
        }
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

    /// Those that no worktree has. Hold [`Turn::Frozen`], and [sweep](sweeping) afterwards.
    pub(super) fn discard_replaced_underlays(&self) {
        if disk::entries(self.underlays()).any(|series| numbered(&series.path()).count() > 1) {
            self.discard_underlays(SystemTime::UNIX_EPOCH);
        }
    }

    /// Those that [`remove_unused`] names. Hold [`Turn::Frozen`].
    fn discard_underlays(&self, before: SystemTime) {
        let agents = self.agents().filter(|agent| self.root(*agent).exists());
        let Ok(notes) = agents.map(|agent| self.note(agent)).collect::<Result<Vec<_>, _>>() else {
            return;
        };
        let used = HashSet::<_>::from_iter(notes.into_iter().filter_map(|note| note?.underlay));
        for series in disk::entries(self.underlays()).map(|entry| entry.path()) {
            let kept = latest(&series).filter(|it| !disk::is_older(&it.join(INDEX), before));
            for (_, folder) in numbered(&series) {
                if !used.contains(&folder) && Some(&folder) != kept.as_ref() {
                    _ = sweeping::discard(&folder, &self.work);
                }
            }
            _ = fs::remove_dir(series);
        }
    }
}
