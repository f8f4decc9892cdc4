//! Where one session's snapshots are kept.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use musher_protocol::SessionId;

use crate::{
    Error,
    shelf::{self, Shelf},
};

/// The folder that holds each [`session_dir`].
pub(crate) const UNDONE: &str = "undone";

/// One session's snapshots.
#[derive(Debug, Clone)]
pub struct Snapshots {
    /// Where the snapshots of all workspaces are kept.
    pub home: PathBuf,
    /// The session.
    pub session: SessionId,
    /// Its working directory, with links resolved.
    pub workspace: PathBuf,
    /// Musher's own files, which are left out should they lie in the workspace.
    pub excluded: Vec<PathBuf>,
    /// The most that one snapshot copies.
    pub max_bytes: u64,
}

impl Snapshots {
    /// The folder for the session's own files, which goes when the session is forgotten.
    pub fn session_dir(&self) -> PathBuf {
        session_dir(&self.home, self.session)
    }

    /// Those of Musher's own files that lie in the workspace, by path from there.
    pub(crate) fn own_files(&self) -> Vec<PathBuf> {
        // They share a few folders.
        let mut folders = HashMap::new();
        let paths = self.excluded.iter().chain([&self.home]).filter_map(|path| {
            let folder = path.parent()?;
            let real = folders.entry(folder).or_insert_with(|| folder.canonicalize().ok());
            Some(real.as_ref()?.join(path.file_name()?))
        });
        paths.filter_map(|path| Some(path.strip_prefix(&self.workspace).ok()?.into())).collect()
    }

    pub(crate) fn shelf(&self) -> Result<Shelf, Error> {
        Shelf::open(&self.shelf_path())
    }

    pub(crate) fn shelf_path(&self) -> PathBuf {
        shelf::path_for(&self.home, &self.workspace)
    }
}

/// Where a session's own files are kept, such as those that its undos have replaced.
pub(crate) fn session_dir(home: &Path, session: SessionId) -> PathBuf {
    home.join(UNDONE).join(session.to_string())
}
