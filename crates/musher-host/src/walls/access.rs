//! What a sandboxed program may reach.

use std::{
    collections::BTreeSet,
    io::ErrorKind,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{View, raw_path};
use crate::disk::outermost;

/// What a sandboxed program may reach. All paths are absolute, and need not exist.
///
/// Beyond this it can read the whole system and write only the session's temporary folder.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Access {
    /// Files and folders that it may change.
    #[serde(with = "raw_path::list")]
    pub writable: Vec<PathBuf>,
    /// Paths that it must be able to read even if they lie under `/tmp`, which is replaced.
    #[serde(with = "raw_path::list")]
    pub visible: Vec<PathBuf>,
    /// Paths that it may not change, rename or remove, even inside a writable folder.
    #[serde(with = "raw_path::list")]
    pub protected: Vec<PathBuf>,
    /// Paths that it may neither read nor change.
    #[serde(with = "raw_path::list")]
    pub hidden: Vec<PathBuf>,
    /// Folders in which it finds only what was there, and not hidden, at its start. A hidden file
    /// there stays hidden when somebody else creates or replaces it.
    #[serde(with = "raw_path::list")]
    pub frozen: Vec<PathBuf>,
    /// Folders, free of links, in which it can make new entries that nobody else sees. Needs
    /// namespaces.
    #[serde(with = "raw_path::list")]
    pub scratches: Vec<PathBuf>,
    /// Whether it may use the host's network.
    pub has_network: bool,
    /// The host's loopback ports that it may connect to, where it has no loopback of its own.
    pub host_ports: Vec<u16>,
    /// Whether an installed file that is a hard link to a package manager's store is replaced by a
    /// copy before the program writes to it. Linux only; on macOS the managers clone instead.
    pub spares_stores: bool,
    /// Its own mounts, which need namespaces.
    pub view: View,
}

impl Access {
    /// The same access in terms of real paths, sorted so that a folder comes before its contents.
    pub(crate) fn resolve(mut self) -> Self {
        let existing =
            |paths: &[PathBuf]| Vec::from_iter(paths.iter().filter_map(|path| real(path)));
        // A program could swap a writable path inside another for a link to anywhere.
        self.writable = outermost(existing(&outermost(self.writable)));
        self.visible = outermost(links_to(&self.visible).chain(existing(&self.visible)));
        let frozen = existing(&self.frozen).into_iter().filter(|path| !self.can_write(path));
        self.frozen = Vec::from_iter(BTreeSet::from_iter(frozen));

        let hidden = Vec::from_iter(self.hidden.iter().map(|path| (path, real(path))));
        // What does not exist cannot be masked, so it must not be created.
        let missing = hidden.iter().filter(|(_, real)| real.is_none());
        let folders = BTreeSet::from_iter(missing.filter_map(|(path, _)| path.parent()));
        let homes = folders.into_iter().filter_map(|folder| folder.ancestors().find_map(real));
        let mut protected = std::mem::take(&mut self.protected);
        protected.extend(homes.filter(|home| self.is_inside_writable(home)));
        let links = links_to(protected.iter().chain(&self.hidden));
        let overlaid = self.view.overlays.iter().map(|overlay| &overlay.place);
        let open = Vec::from_iter(self.writable.iter().chain(overlaid));
        self.protected = outermost(existing(&protected).into_iter().chain(links).filter(|path| {
            open.iter().any(|folder| path.starts_with(folder) || folder.starts_with(path))
        }));
        self.hidden = outermost(hidden.into_iter().filter_map(|(_, real)| real));
        self
    }

    /// Whether `path` is, or is inside, a writable path.
    pub(crate) fn can_write(&self, path: &Path) -> bool {
        self.writable.iter().any(|folder| path.starts_with(folder))
    }

    fn is_inside_writable(&self, path: &Path) -> bool {
        path.parent().is_some_and(|parent| self.can_write(parent))
    }

    /// The paths that were asked for by name.
    pub(crate) fn shown(&self) -> impl Iterator<Item = &PathBuf> {
        let mirrored = self.view.mirror.iter().flat_map(|bind| [&bind.from, &bind.to]);
        self.writable.iter().chain(&self.visible).chain(self.view.writable_places()).chain(mirrored)
    }

    /// The folders whose renaming would carry a restricted path away from its name, parents first.
    pub(crate) fn folders_to_pin(&self) -> Vec<&Path> {
        let restricted = self.protected.iter().chain(&self.hidden);
        let above = restricted.flat_map(|path| path.ancestors().skip(1));
        let mut folders: Vec<_> = above.filter(|path| self.is_inside_writable(path)).collect();
        folders.sort_unstable();
        folders.dedup();
        folders
    }
}

/// Where `path` leads, if it exists.
fn real(path: &Path) -> Option<PathBuf> {
    // Most are missing, which one system call tells, where resolving takes one for each name.
    match path.metadata().and_then(|_| path.canonicalize()) {
        Ok(real) => Some(real),
        // A program can lock a folder to hide what is in it from us, and unlock it next time.
        Err(error) if error.kind() == ErrorKind::PermissionDenied => beside_real_parent(path),
        Err(_) => None,
    }
}

fn beside_real_parent(path: &Path) -> Option<PathBuf> {
    Some(real(path.parent()?)?.join(path.file_name()?))
}

/// The links among `paths` and their ancestors.
fn links_to<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> impl Iterator<Item = PathBuf> {
    let steps: BTreeSet<_> = paths.into_iter().flat_map(|path| path.ancestors()).collect();
    steps.into_iter().filter(|step| step.is_symlink()).filter_map(beside_real_parent)
}
