//! What commands and file tools need to know of a worktree.

pub(crate) mod home;
pub(crate) mod manifest;

use std::{
    fs, io,
    os::unix::fs::FileTypeExt,
    path::{Path, PathBuf},
};

use home::{Home, Layer, Note};
use musher_host::{Bind, Cover, Overlay, disk, door, open};
use musher_policy::follow_links;
use musher_protocol::AgentId;

use crate::{WorkspaceSettings, git::Repository, tree};

/// The folder in `.git` at which a command finds the project's objects, since the worktree itself
/// covers the project's path.
pub(crate) const BORROWED_OBJECTS: &str = "borrowed-objects";

/// The folder in an underlay that holds its files.
pub(crate) const UNDERLAY_FILES: &str = "files";

#[derive(Clone)]
pub(crate) struct Layout {
    pub(crate) agent: AgentId,
    /// The top of the worktree.
    pub(crate) root: PathBuf,
    home: Home,
    note: Note,
}

impl Layout {
    /// Of the worktree that holds `workspace`, if one does.
    pub(crate) fn of(settings: &WorkspaceSettings, workspace: &Path) -> Option<Self> {
        let home = (workspace != settings.workspace).then(|| Home::find(settings))??;
        let agent = home.owner(workspace)?;
        Some(Self { agent, root: home.root(agent), note: home.note(agent).ok()??, home })
    }

    /// Whether it was stored in an older format, or its project has moved since.
    pub(crate) fn is_stale(&self) -> bool {
        !self.note.has_own_git || !self.note.repository.exists()
    }

    /// What puts the underlay beneath a thin worktree.
    pub(crate) fn cover(&self) -> Option<Cover> {
        let lower = vec![self.note.underlay.as_ref()?.join(UNDERLAY_FILES)];
        Some(Cover(Overlay { place: self.root.clone(), lower, store: self.home.side(self.agent) }))
    }

    /// If `path` leads to a directory that only the underlay has, makes that in the worktree's folder,
    /// where rules and searches look for it.
    pub(crate) fn surface_folder(&self, path: &Path) {
        if self.note.underlay.is_some()
            && let Some(end) = follow_links(path, |name| fs::read_link(name).ok())
            && end.starts_with(&self.root)
            && door::inspect(&end).is_ok_and(|found| found.is_dir())
        {
            _ = open::surface(&end);
        }
    }

    /// Has a thin worktree's folder hold all that is under `tops`. Its door must be open. It blocks.
    pub(crate) fn surface(&self, tops: impl IntoIterator<Item = PathBuf>) -> io::Result<()> {
        let is_own = |path: &Path| {
            self.layer_of(&door::beyond(path)).is_none() && !path.ends_with(Cover::SPARED)
        };
        for top in tops.into_iter().map(|top| self.root.join(top)) {
            let start = door::through(&top);
            let inner = tree::walk_where(&start, is_own).map(|(name, _)| top.join(name));
            inner.chain([top.clone()]).try_for_each(|it| disk::unless_gone(open::surface(&it)))?;
        }
        Ok(())
    }

    pub(crate) fn overlays(&self) -> Vec<Overlay> {
        let overlay = |layer: &Layer| Overlay {
            place: self.root.join(&layer.path),
            lower: layer.lower.clone(),
            store: self.home.store(self.agent, layer),
        };
        self.note.layers.iter().map(overlay).collect()
    }

    pub(crate) fn repository(&self) -> Option<Repository> {
        Repository::at(&self.root).filter(Repository::is_plain)
    }

    pub(crate) fn borrowed_objects(&self) -> Option<Bind> {
        let to = self.root.join(".git").join(BORROWED_OBJECTS);
        let is_there = open::directory(&to).is_ok();
        is_there.then(|| Bind { from: self.note.repository.join("objects"), to })
    }

    /// The dependency or build folder that `path` is in, from the top.
    pub(crate) fn layer_of(&self, path: &Path) -> Option<&Path> {
        let inside = path.strip_prefix(&self.root).ok()?;
        self.note.layers.iter().map(|layer| &*layer.path).find(|layer| inside.starts_with(layer))
    }

    /// Where the content that commands see at `path` is kept.
    pub(crate) fn content_of(&self, path: &Path) -> PathBuf {
        let end = follow_links(path, |name| fs::read_link(self.in_layer(name)?).ok());
        let end = end.unwrap_or_else(|| path.into());
        self.in_layer(&end).unwrap_or(end)
    }

    /// Each folder that [`Layout::content_of`] may lead into, and the path that it stands for.
    pub(crate) fn aliases(&self) -> impl Iterator<Item = (PathBuf, PathBuf)> {
        self.overlays().into_iter().flat_map(|Overlay { place, lower, store }| {
            let folders = lower.into_iter().chain([Overlay::changes_in(&store)]);
            folders.map(move |folder| (folder, place.clone()))
        })
    }

    fn in_layer(&self, path: &Path) -> Option<PathBuf> {
        let Overlay { place, lower, store } =
            self.overlays().into_iter().find(|overlay| path.starts_with(&overlay.place))?;
        let (inside, changes) = (path.strip_prefix(&place).ok()?, Overlay::changes_in(&store));
        let found = [&changes].into_iter().chain(&lower).filter_map(|folder| {
            let candidate = folder.join(inside);
            Some((candidate.symlink_metadata().ok()?.file_type(), candidate))
        });
        let found: Vec<_> = found.collect();
        match found.first()? {
            (kind, _) if kind.is_char_device() => None,
            // Of a folder that several layers have, the lowest has the most.
            (kind, _) if kind.is_dir() => {
                found.into_iter().rfind(|(kind, _)| kind.is_dir()).map(|it| it.1)
            }
            (_, topmost) => Some(topmost.clone()),
        }
    }
}
