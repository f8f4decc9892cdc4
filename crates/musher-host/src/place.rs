//! Changing the entries of a folder without following a link on the way there.

use std::{
    ffi::OsString,
    fs::File,
    hash::{BuildHasher, RandomState},
    io,
    os::fd::OwnedFd,
    path::Path,
    sync::LazyLock,
};

use rustix::{
    fs::{self, AtFlags, Mode, OFlags},
    io::Errno,
};

use crate::open;

/// How the names of this process's drafts begin.
pub(crate) static DRAFT_START: LazyLock<String> =
    LazyLock::new(|| format!(".musher-{:08x}", RandomState::new().hash_one(()) as u32));

/// A name in an open folder, so that a running program cannot swap the folder for a link.
#[derive(Debug)]
pub struct Place {
    /// The folder.
    pub folder: OwnedFd,
    /// The name, which need not exist.
    pub name: OsString,
}

impl Place {
    /// The place of an absolute, resolved path.
    pub fn find(path: &Path) -> io::Result<Self> {
        let (folder, name) = path.parent().zip(path.file_name()).ok_or(Errno::ISDIR)?;
        Ok(Self { folder: open::directory(folder)?, name: name.into() })
    }

    /// As [`Place::find`], creating the folders that are missing.
    pub fn make(path: &Path) -> io::Result<Self> {
        path.parent().map(open::create_directory).transpose()?;
        Self::find(path)
    }

    /// Opens the file here. One that is created gets `mode`.
    pub fn open(&self, flags: OFlags, mode: u32) -> io::Result<File> {
        let mode = Mode::from_bits_truncate(mode as _);
        Ok(fs::openat(&self.folder, &self.name, flags | open::CAREFULLY, mode)?.into())
    }

    /// Creates a file, unless the name is taken.
    pub fn create_file(&self, mode: u32) -> io::Result<File> {
        self.open(OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL, mode)
    }

    /// Creates a link to `target`, unless the name is taken.
    pub fn create_link(&self, target: &[u8]) -> io::Result<()> {
        Ok(fs::symlinkat(target, &self.folder, &self.name)?)
    }

    /// Creates a folder, unless something has the name.
    pub fn create_folder(&self, mode: u32) -> io::Result<()> {
        match fs::mkdirat(&self.folder, &self.name, Mode::from_bits_truncate(mode as _)) {
            Err(Errno::EXIST) => Ok(()),
            made => Ok(made?),
        }
    }

    /// Removes a file or link.
    pub fn remove_file(&self) -> io::Result<()> {
        Ok(fs::unlinkat(&self.folder, &self.name, AtFlags::empty())?)
    }

    /// Removes an empty folder.
    pub fn remove_folder(&self) -> io::Result<()> {
        Ok(fs::unlinkat(&self.folder, &self.name, AtFlags::REMOVEDIR)?)
    }

    /// Moves what is here to `other`, replacing any file there.
    pub fn rename(&self, other: &Self) -> io::Result<()> {
        Ok(fs::renameat(&self.folder, &self.name, &other.folder, &other.name)?)
    }

    /// Gives `work` an unused name in the same folder, and removes the file there if it fails.
    pub fn with_draft(&self, work: impl FnOnce(&Self) -> io::Result<()>) -> io::Result<()> {
        // No command can guess the name and take it first.
        let name = format!("{}{:x}.tmp", *DRAFT_START, RandomState::new().hash_one(&self.name));
        let draft = Self { folder: self.folder.try_clone()?, name: name.into() };
        work(&draft).inspect_err(|_| _ = draft.remove_file())
    }
}
