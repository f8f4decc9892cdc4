//! Changing a file so that no concurrent change is lost and no half-written file is left.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{File, Metadata, TryLockError},
    io::{self, Write},
    os::unix::fs::{FileExt, MetadataExt, fchown},
    path::{Path, PathBuf},
    sync::Mutex,
};

use musher_host::{Place, door, open};
use musher_policy::is_dependency_folder;
use musher_protocol::lock;
use rustix::{
    fs::{
        OFlags, RenameFlags, XattrFlags, fgetxattr, flistxattr, fremovexattr, fsetxattr,
        renameat_with,
    },
    io::Errno,
};

use super::journal::Journal;

/// The largest file that `edit` and `write` load or produce.
pub(super) const MAX_FILE_BYTES: usize = 64 << 20;
/// Linux's own limit on an extended attribute, and on the list of their names.
const MAX_ATTRIBUTE_BYTES: usize = 64 << 10;

/// The error that means "somebody else is changing this file: start again".
pub(super) const CONTENDED: io::ErrorKind = io::ErrorKind::WouldBlock;

/// The paths that this process is changing. File locks alone would do, but some network file
/// systems have none.
static CLAIMED: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

/// The sole right to change one path, until it is dropped.
pub(crate) struct Claim<'a> {
    path: &'a Path,
    /// The file that is there, locked against other processes.
    existing: Option<Existing>,
}

pub(super) struct Existing {
    file: File,
    metadata: Metadata,
    bytes: Vec<u8>,
}

impl<'a> Claim<'a> {
    /// Claims an absolute, resolved path, whatever is there. It never waits: see [`CONTENDED`].
    pub(crate) fn reserve(path: &'a Path) -> io::Result<Self> {
        if !lock(&CLAIMED).insert(path.to_owned()) {
            return Err(CONTENDED.into());
        }
        Ok(Self { path, existing: None })
    }

    /// As [`reserve`](Self::reserve), and loads the file.
    pub(super) fn take(path: &'a Path) -> io::Result<Self> {
        let mut claim = Self::reserve(path)?;
        match door::inspect(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            // Merely opening a device can have effects, so its kind is checked first.
            found => {
                open::require_regular(found?.file_type())?;
                claim.existing = Some(claim.lock_and_load()?);
            }
        }
        Ok(claim)
    }

    /// The file's present content, if there is a file.
    pub(super) fn bytes(&self) -> Option<&[u8]> {
        self.existing.as_ref().map(|existing| &existing.bytes[..])
    }

    pub(super) fn path(&self) -> &'a Path {
        self.path
    }

    /// Fails with [`CONTENDED`] if the file has changed or appeared since it was claimed.
    pub(super) fn require_current(&self) -> io::Result<()> {
        match &self.existing {
            Some(existing) => self.require_unchanged(&existing.metadata),
            None if door::inspect(self.path).is_ok() => Err(CONTENDED.into()),
            None => Ok(()),
        }
    }

    /// Makes `bytes` the file's content. What [`recover`](super::recover) needs is noted in `home`.
    pub(super) fn save(&self, bytes: &[u8], home: &Path) -> io::Result<()> {
        require_size(bytes.len() as u64)?;
        let Some(existing) = &self.existing else {
            return self.create(bytes, home);
        };
        // Package managers link such a file from a store that every project shares.
        if existing.metadata.nlink() == 1 || self.path.iter().any(is_dependency_folder) {
            match self.replace(existing, bytes, home) {
                // Only the file itself is writable, it is a mount point, or a copy cannot be given
                // its owner or attributes.
                Err(error) if is_refusal(&error) => {}
                replaced => return replaced,
            }
        }
        self.overwrite(existing, bytes, home)
    }

    /// Removes the file.
    pub(super) fn remove(&self) -> io::Result<()> {
        self.require_current()?;
        Place::find(self.path)?.remove_file()
    }

    /// The file that was there, even if it has been replaced or removed since.
    pub(super) fn existing(&self) -> Option<&Existing> {
        self.existing.as_ref()
    }

    /// Ends the claim, and keeps what is known of the file that was there.
    pub(super) fn give_up(mut self) -> Option<Existing> {
        self.existing.take().inspect(|existing| _ = existing.file.unlock())
    }

    fn lock_and_load(&self) -> io::Result<Existing> {
        let file = Place::find(self.path)?.open(OFlags::RDWR, 0)?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => return Err(CONTENDED.into()),
            Ok(()) | Err(TryLockError::Error(_)) => {}
        }
        let metadata = file.metadata()?;
        require_size(metadata.len())?;
        // The last holder of the lock may have put a new file in this one's place.
        self.require_unchanged(&metadata)?;
        let bytes = open::read_all(&file, MAX_FILE_BYTES as u64)?;
        Ok(Existing { file, metadata, bytes })
    }

    /// Catches programs that take no lock, such as the person's editor.
    fn require_unchanged(&self, loaded: &Metadata) -> io::Result<()> {
        let stamp = |of: &Metadata| (of.dev(), of.ino(), of.len(), of.mtime(), of.mtime_nsec());
        let is_same = door::inspect(self.path).is_ok_and(|now| stamp(&now) == stamp(loaded));
        if is_same { Ok(()) } else { Err(CONTENDED.into()) }
    }

    fn create(&self, bytes: &[u8], home: &Path) -> io::Result<()> {
        let place = Place::make(self.path)?;
        self.with_draft(&place, home, |draft| {
            draft.create_file(0o666)?.write_all(bytes)?;
            let Place { folder, name } = &place;
            match renameat_with(folder, &draft.name, folder, name, RenameFlags::NOREPLACE) {
                Ok(()) => Ok(()),
                // Not every file system knows the flag.
                Err(_) => self.require_current().and_then(|()| draft.rename(&place)),
            }
        })
    }

    fn replace(&self, existing: &Existing, bytes: &[u8], home: &Path) -> io::Result<()> {
        let place = Place::find(self.path)?;
        self.with_draft(&place, home, |draft| {
            let mut file = draft.create_file(0o600)?;
            file.write_all(bytes)?;
            // In this order, because a new owner clears set-id bits and capabilities.
            fchown(&file, Some(existing.metadata.uid()), Some(existing.metadata.gid()))?;
            copy_attributes(&existing.file, &file)?;
            file.set_permissions(existing.metadata.permissions())?;
            // Otherwise a power cut could leave the new name with no content behind it.
            file.sync_data()?;
            self.require_unchanged(&existing.metadata)?;
            draft.rename(&place)
        })
    }

    fn with_draft(
        &self,
        place: &Place,
        home: &Path,
        work: impl FnOnce(&Place) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut journal = None;
        let outcome = place.with_draft(|draft| {
            // A stray draft is no reason to refuse the change.
            journal = Journal::of_draft(home, &self.path.with_file_name(&draft.name)).ok();
            work(draft)
        });
        journal.into_iter().for_each(Journal::end);
        outcome
    }

    /// Writes in place, which keeps hard links and every property but is not atomic.
    fn overwrite(&self, existing: &Existing, bytes: &[u8], home: &Path) -> io::Result<()> {
        let journal = Journal::of_overwrite(home, self.path, &existing.bytes, bytes)?;
        let mut outcome = self.require_unchanged(&existing.metadata);
        if outcome.is_ok() {
            outcome = existing.write(bytes);
            if let Err(error) = &outcome
                && existing.write(&existing.bytes).is_err()
            {
                let rest = "and it may be partly written until Musher next starts";
                return Err(io::Error::other(format!("{error}, {rest}")));
            }
        }
        journal.end();
        outcome
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.existing = None;
        lock(&CLAIMED).remove(self.path);
    }
}

impl Existing {
    pub(super) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub(super) fn mode(&self) -> u32 {
        self.metadata.mode()
    }

    /// Gives the file at `path` this one's owner, attributes and permissions, as far as it may.
    pub(super) fn lend_properties(&self, path: &Path) {
        let Ok(file) = open::for_reading(path) else { return };
        _ = fchown(&file, Some(self.metadata.uid()), Some(self.metadata.gid()));
        _ = copy_attributes(&self.file, &file);
        _ = file.set_permissions(self.metadata.permissions());
    }

    pub(super) fn write(&self, bytes: &[u8]) -> io::Result<()> {
        let Self { file, metadata, bytes: old } = self;
        let (overlap, growth) = bytes.split_at(bytes.len().min(old.len()));
        // The growth goes first, so that a full disk strikes while the old content is whole.
        file.write_all_at(growth, overlap.len() as u64)?;
        file.write_all_at(overlap, 0)?;
        file.set_len(bytes.len() as u64)?;
        // Writing clears set-id bits. Only the owner can put them back.
        let _ = file.set_permissions(metadata.permissions());
        file.sync_data()
    }
}

fn require_size(size_bytes: u64) -> io::Result<()> {
    if size_bytes <= MAX_FILE_BYTES as u64 {
        return Ok(());
    }
    let limit = MAX_FILE_BYTES >> 20;
    Err(io::Error::other(format!("it is larger than {limit} MiB; change it with a command")))
}

fn is_refusal(error: &io::Error) -> bool {
    let refusals =
        [Errno::ACCESS, Errno::PERM, Errno::BUSY, Errno::ROFS, Errno::INVAL, Errno::NOTSUP];
    Errno::from_io_error(error).is_some_and(|errno| refusals.contains(&errno))
}

/// Extended attributes hold access control lists and security labels.
pub(crate) fn copy_attributes(from: &File, to: &File) -> io::Result<()> {
    let (wanted, inherited) = (attributes(from)?, attributes(to)?);
    for name in inherited.keys().filter(|name| !wanted.contains_key(*name)) {
        fremovexattr(to, &name[..])?;
    }
    for (name, value) in wanted.iter().filter(|(name, value)| inherited.get(*name) != Some(value)) {
        fsetxattr(to, &name[..], value, XattrFlags::empty())?;
    }
    Ok(())
}

fn attributes(file: &File) -> io::Result<BTreeMap<Vec<u8>, Vec<u8>>> {
    let mut buffer = vec![0; MAX_ATTRIBUTE_BYTES];
    let names = match flistxattr(file, &mut buffer[..]) {
        Err(Errno::NOTSUP) => Vec::new(),
        length => buffer[..length?].to_vec(),
    };
    let read = |name: &[u8]| {
        let length = fgetxattr(file, name, &mut buffer[..])?;
        Ok((name.to_vec(), buffer[..length].to_vec()))
    };
    names.split(|&byte| byte == 0).filter(|name| !name.is_empty()).map(read).collect()
}
