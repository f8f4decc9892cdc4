//! Taking a snapshot, which reads only the files that have changed since the last.

use std::{
    collections::HashMap,
    ffi::OsString,
    fs::{self, Metadata},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use musher_host::disk::changed_at;

use crate::{
    Blob, Error, Lender,
    item::{self, Item, MAX_FILE_BYTES, stamp},
    scan::{Entry, Way},
    shelf::{Shelf, Snapshot, Version, create_private_folder},
};

/// What snapshots leave of a disk, for the sessions themselves. They take half of the rest at most.
const RESERVED_BYTES: u64 = 16 << 20;
/// About what a path's row takes.
const ROW_BYTES: u64 = 256;
/// What reading a file costs in time, however small it is, as so many bytes.
const FILE_COST_BYTES: u64 = 16 << 10;
/// With fewer files and bytes to read, copies are cheap, and outlast the repository.
const MIN_LENT_FILES: usize = 5000;
const MIN_LENT_BYTES: u64 = 32 << 20;

pub(crate) struct Take<'a> {
    pub(crate) workspace: &'a Path,
    pub(crate) shelf: &'a Shelf,
    pub(crate) lender: Option<&'a dyn Lender>,
    /// What it has, if it has been asked already.
    pub(crate) blobs: Option<HashMap<PathBuf, Blob>>,
    /// The most that the listed files' copies may take, with those that the shelf has.
    pub(crate) room_bytes: u64,
    /// Whether files that found no room before get another chance. In the middle of a span, that
    /// would look like a change.
    pub(crate) is_retrying: bool,
    /// When the listing began.
    pub(crate) began: SystemTime,
    pub(crate) is_over: &'a dyn Fn() -> bool,
}

/// A path that may differ from what the shelf has.
struct Due {
    entry: Entry,
    known: Option<Version>,
}

impl Take<'_> {
    /// Stores `entries`, which list `tops` and all that they hold.
    /// Gives the snapshot, and the number of files that found no room or time in it.
    pub(crate) fn run(
        mut self,
        tops: &[PathBuf],
        entries: Vec<Entry>,
    ) -> Result<(Snapshot, usize), Error> {
        if tops.is_empty() {
            return Ok((self.shelf.last_snapshot()?, 0));
        }
        let (mut known, mut due) = (HashMap::new(), Vec::new());
        for top in tops {
            known.extend(self.shelf.latest_from(top)?);
        }
        for entry in entries {
            match (known.remove(entry.path.as_os_str()), &entry.metadata) {
                (Some(known), Some(metadata)) if self.is_current(known, metadata) => {
                    let copied_bytes = known.item.digest().map_or(0, |_| metadata.len());
                    self.room_bytes = self.room_bytes.saturating_sub(copied_bytes);
                }
                (Some(known), None) if known.item == Item::Ignored => {}
                (known, _) => due.push(Due { entry, known }),
            }
        }
        self.fit_on_disk(due.len() + known.len())?;
        let (blobs, mut crowded_out) = (self.blobs(&due), 0);
        let mut changed: Vec<_> = known.into_keys().map(|path| (path, true, None)).collect();
        for Due { entry: Entry { path, metadata, .. }, known } in most_wanted_first(due) {
            let version = match metadata {
                None => Version { item: Item::Ignored, stamp: None },
                Some(metadata) => {
                    self.keep(&path, &metadata, blobs.get(&path))?.unwrap_or_else(|| {
                        crowded_out += 1;
                        Version { item: Item::Unread(stamp(&metadata)), stamp: None }
                    })
                }
            };
            match known {
                Some(known) if known == version => {}
                Some(known) if known.item == version.item => {
                    self.shelf.restamp(path.as_os_str(), version.stamp)?;
                }
                _ => changed.push((path.into(), known.is_some(), Some(version))),
            }
        }
        if changed.is_empty() {
            return Ok((self.shelf.last_snapshot()?, crowded_out));
        }
        // The database does better with neighbours together.
        changed.sort_unstable_by(|(one, ..), (other, ..)| one.cmp(other));
        let snapshot = self.shelf.next_snapshot()?;
        for (path, is_known, version) in changed {
            match version {
                Some(version) if !is_known => self.shelf.add(&path, snapshot, version)?,
                _ => self.shelf.replace(&path, snapshot, version)?,
            }
        }
        Ok((snapshot, crowded_out))
    }

    fn is_current(&self, known: Version, metadata: &Metadata) -> bool {
        match known.item {
            Item::Unread(then) => then == stamp(metadata) && !self.is_retrying,
            _ => known.stamp == Some(stamp(metadata)),
        }
    }

    fn fit_on_disk(&mut self, rows: usize) -> Result<(), Error> {
        let Ok(disk) = rustix::fs::statvfs(&self.shelf.path) else { return Ok(()) };
        let free_bytes = disk.f_bavail.saturating_mul(disk.f_frsize);
        // Where little is free, a few small files still matter more than the reserve.
        let spare_bytes = (free_bytes.saturating_sub(RESERVED_BYTES) / 2).max(free_bytes / 16);
        let left_bytes = spare_bytes.checked_sub(rows as u64 * ROW_BYTES).ok_or(Error::NoRoom)?;
        self.room_bytes = self.room_bytes.min(left_bytes);
        Ok(())
    }

    fn blobs(&mut self, due: &[Due]) -> HashMap<PathBuf, Blob> {
        let total_bytes: u64 = due.iter().map(Due::copied_bytes).sum();
        let is_large =
            due.len() >= MIN_LENT_FILES || total_bytes >= MIN_LENT_BYTES.min(self.room_bytes + 1);
        let ask = |lender: &dyn Lender| self.blobs.take().unwrap_or_else(|| lender.blobs());
        self.lender.filter(|_| is_large).map(ask).unwrap_or_default()
    }

    /// `None` if there is no room or time for it.
    fn keep(
        &mut self,
        path: &Path,
        metadata: &Metadata,
        blob: Option<&Blob>,
    ) -> Result<Option<Version>, Error> {
        let (whole, size_bytes) = (self.workspace.join(path), metadata.len());
        let stamp = has_settled(metadata, self.began).then(|| stamp(metadata));
        let is_copied = is_copied(&whole, metadata);
        if let Some(blob) = blob.filter(|it| is_copied && it.size_bytes == size_bytes)
            && stamp.is_some()
        {
            let item = Item::Lent { id: blob.padded_id(), mode: item::mode(metadata) };
            return Ok(Some(Version { item, stamp }));
        }
        if is_copied && !self.make_room(size_bytes) {
            return Ok(None);
        }
        let (item, content) = Item::read(&whole, metadata);
        if let (Some(digest), Some(content)) = (item.digest(), &content) {
            self.shelf.add_content(digest, content)?;
        } else if let Item::Pack { digest, .. } = item
            && !self.keep_pack(&whole, &self.shelf.pack_path(digest), size_bytes)?
        {
            return Ok(None);
        }
        Ok(Some(Version { item, stamp: stamp.filter(|_| content.is_some()) }))
    }

    fn keep_pack(&mut self, pack: &Path, kept: &Path, size_bytes: u64) -> Result<bool, Error> {
        create_private_folder(kept.parent().unwrap_or(kept))?;
        let draft = kept.with_extension("draft");
        let copy = || fs::copy(pack, &draft).and_then(|_| fs::rename(&draft, kept));
        Ok(kept.exists()
            || fs::hard_link(pack, kept).is_ok()
            || self.make_room(size_bytes)
                && copy().inspect_err(|_| _ = fs::remove_file(&draft)).is_ok())
    }

    fn make_room(&mut self, size_bytes: u64) -> bool {
        let left_bytes = self.room_bytes.checked_sub(size_bytes).filter(|_| !(self.is_over)());
        left_bytes.inspect(|left_bytes| self.room_bytes = *left_bytes).is_some()
    }
}

impl Due {
    fn copied_bytes(&self) -> u64 {
        let Entry { path, metadata, .. } = &self.entry;
        metadata.as_ref().filter(|it| is_copied(path, it)).map_or(0, Metadata::len)
    }
}

fn is_copied(path: &Path, metadata: &Metadata) -> bool {
    metadata.is_file() && metadata.len() <= MAX_FILE_BYTES && !item::is_pack(path, metadata)
}

/// Source is small files in small folders, and data is large ones or very many. So a file ranks by
/// the bytes of those in its folder that are no larger, and ignored folders come last.
fn most_wanted_first(mut due: Vec<Due>) -> Vec<Due> {
    due.sort_by_cached_key(Due::copied_bytes);
    let mut bytes_in = HashMap::<Option<OsString>, u64>::new();
    let rank = |due: Due| {
        let total_bytes = bytes_in.entry(due.entry.path.parent().map(Into::into)).or_default();
        *total_bytes += due.copied_bytes() + FILE_COST_BYTES;
        ((due.entry.way > Way::Enter, *total_bytes), due)
    };
    let mut ranked: Vec<_> = due.into_iter().map(rank).collect();
    ranked.sort_by_cached_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, due)| due).collect()
}

/// A file system's clock moves in ticks, and a second change within one leaves the same stamp.
pub(crate) fn has_settled(metadata: &Metadata, now: SystemTime) -> bool {
    let tick = Duration::from_millis(if metadata.ctime_nsec() == 0 { 2000 } else { 20 });
    changed_at(metadata).checked_add(tick).is_some_and(|settled| settled < now)
}
