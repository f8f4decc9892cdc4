//! Brings what git does not hold into a new worktree: ignored files, dependencies, builds and the
//! files of other repositories.

use std::{
    fs::{self, Metadata},
    io::{
        self,
        ErrorKind::{NotFound, PermissionDenied},
    },
    os::unix::fs::symlink,
    path::{Component, Path, PathBuf},
};

use musher_host::{Overlay, disk, open};
use musher_policy::{WalkFilter, is_tool_made};
use musher_protocol::AgentId;
use tokio_util::sync::CancellationToken;

use super::frozen;
use crate::{
    layout::{
        home::{Home, Layer},
        manifest::{Manifest, Version},
    },
    shell::Mounts,
    tree::{self, about},
};

/// An ignored folder with more than this gets an overlay, where it can, instead of a copy.
const MAX_COPIED_ENTRIES: usize = 2000;
const MAX_COPIED_BYTES: u64 = 32 << 20;
/// A larger ignored file is copied only if `[worktree] copy` names it.
const MAX_FILE_BYTES: u64 = 256 << 20;

/// Folders that package managers fill. They are no part of anybody's work, ignored or not.
pub(super) const INSTALLED: [&str; 5] =
    [".tox", ".venv", "Pods", "bower_components", "node_modules"];
/// What tools leave behind and make again at no cost.
pub(super) const LITTER: [&str; 9] = [
    ".DS_Store",
    ".coverage",
    ".eslintcache",
    ".hypothesis",
    ".mypy_cache",
    ".nyc_output",
    ".pytest_cache",
    ".ruff_cache",
    "__pycache__",
];

/// What [`Extras::bring`] did.
#[derive(Default)]
pub(super) struct Brought {
    pub(super) manifest: Manifest,
    pub(super) layers: Vec<Layer>,
    /// Files that were too large.
    pub(super) left_out: Vec<String>,
    pub(super) environments: Vec<PathBuf>,
}

pub(super) struct Extras {
    pub(super) agent: AgentId,
    pub(super) home: Home,
    /// The top of the parent's checkout.
    pub(super) from: PathBuf,
    /// If that is a worktree: its layers, and where each keeps its changes.
    pub(super) inherited: Vec<(Layer, PathBuf)>,
    /// The paths of `[worktree] copy`.
    pub(super) named: Vec<PathBuf>,
    pub(super) reason: Reason,
    pub(super) mounts: Mounts,
    pub(super) readable: WalkFilter,
    pub(super) cancel: CancellationToken,
}

/// Why a path is brought.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reason {
    Ignored,
    /// It is another repository, whose files an agent may well edit.
    Nested,
}

impl Extras {
    /// Brings the paths `pending` and all that they hold, and adds them to `brought`.
    pub(super) fn bring(
        &self,
        mut pending: Vec<PathBuf>,
        mut brought: Brought,
    ) -> Result<Brought, String> {
        let to = self.home.root(self.agent);
        for (layer, store) in &self.inherited {
            let mut share = || {
                layer.lower.iter().try_for_each(|files| frozen::share(self.agent, files))?;
                self.layer(&layer.path, &Overlay::changes_in(store), &layer.lower, &mut brought)
            };
            share().map_err(about(&layer.path))?;
        }
        while let Some(path) = pending.pop() {
            if self.cancel.is_cancelled() {
                return Err("it was interrupted".into());
            }
            let (source, target) = (self.from.join(&path), to.join(&path));
            let is_layer = brought.layers.iter().any(|layer| layer.path == path);
            let is_skipped = is_layer || is_named(&path, &LITTER) || path.ends_with(".git");
            let Ok(found) = source.symlink_metadata() else { continue };
            if is_skipped || !self.is_wanted(&source, &target) {
                continue;
            }
            match self.bring_entry(&path, &found, &mut brought) {
                Ok(true) => {
                    pending.extend(disk::entries(&source).map(|it| path.join(it.file_name())))
                }
                // A build is at work in the parent's folder, or the user cannot read it either.
                Err(error) if matches!(error.kind(), NotFound | PermissionDenied) => {}
                done => _ = done.map_err(about(&source))?,
            }
        }
        Ok(brought)
    }

    /// Tells whether it is a folder whose entries are still to be brought.
    fn bring_entry(
        &self,
        path: &Path,
        found: &Metadata,
        brought: &mut Brought,
    ) -> io::Result<bool> {
        let root = self.home.root(self.agent);
        let (source, target) = (self.from.join(path), root.join(path));
        open::create_directory(target.parent().unwrap_or(&root))?;
        let is_named = self.named.iter().any(|named| path.starts_with(named));
        if found.is_dir() {
            brought.environments.extend(source.join("pyvenv.cfg").exists().then(|| source.clone()));
            let is_layered = self.mounts.has_overlays
                && disk::entries(&target).next().is_none()
                && !self.named.iter().any(|named| named.starts_with(path) || is_named)
                && (is_made(&source) || (self.reason == Reason::Ignored && is_large(&source)));
            if is_layered {
                return self.layer(path, &source, &[], brought).map(|()| false);
            }
            return open::create_directory(&target).map(|_| true);
        }
        let name = path.to_string_lossy().into_owned();
        if target.symlink_metadata().is_ok() {
        } else if found.len() > MAX_FILE_BYTES && !is_named {
            brought.left_out.push(name);
        } else if let Some(inside) =
            self.link_into_parent(&source).filter(|_| !self.mounts.has_mirror)
        {
            symlink(root.join(inside), target)?;
        } else {
            tree::copy_entry(&source, &target, found)?;
            brought.manifest.insert(name, Version::of(found));
        }
        Ok(false)
    }

    fn layer(
        &self,
        path: &Path,
        source: &Path,
        below: &[PathBuf],
        brought: &mut Brought,
    ) -> io::Result<()> {
        let (place, original) = (self.home.root(self.agent).join(path), self.from.join(path));
        let inherited = self.inherited.iter().find(|(layer, _)| layer.path == path);
        let is_made = inherited.map_or_else(|| is_made(source), |(layer, _)| layer.is_made);
        let is_wanted = |file: &Path| {
            let inside = file.strip_prefix(source).unwrap_or(file);
            is_made || self.is_wanted(&original.join(inside), &place.join(inside))
        };
        let files = self.home.freeze(self.agent, source, is_installed(&original), is_wanted)?;
        open::create_directory(&place)?;
        let lower = [&[files], below].concat();
        brought.layers.push(Layer { path: path.into(), lower, is_made });
        Ok(())
    }

    /// A rule that holds in the worktree too goes on protecting the copy.
    fn is_wanted(&self, source: &Path, target: &Path) -> bool {
        let is_own =
            source.starts_with(&self.home.folder) && !self.from.starts_with(&self.home.folder);
        !is_own && (self.readable.allows_file(source) || !self.readable.allows_file(target))
    }

    /// Where in the parent's checkout `link` leads by an absolute path, if it does.
    fn link_into_parent(&self, link: &Path) -> Option<PathBuf> {
        Some(fs::read_link(link).ok()?.strip_prefix(&self.from).ok()?.to_owned())
    }
}

/// The entries of `[worktree] copy`, relative to the top of the repository at `root`.
pub(super) fn named(
    entries: &[PathBuf],
    root: &Path,
    prefix: &Path,
) -> Result<Vec<PathBuf>, String> {
    let place = |entry: &PathBuf| {
        let parts: Vec<_> = entry.components().filter(|part| *part != Component::CurDir).collect();
        let is_plain =
            |part: &Component<'_>| matches!(part, Component::Normal(name) if *name != ".git");
        if parts.is_empty() || !parts.iter().all(is_plain) {
            return Err(format!(
                "worktree.copy holds {entry:?}; it takes paths inside the workspace, such as \"data\""
            ));
        }
        let path: PathBuf = prefix.components().chain(parts).collect();
        if path.ancestors().skip(1).any(|folder| root.join(folder).is_symlink()) {
            return Err(format!("worktree.copy does not follow links; name the link in {entry:?}"));
        }
        Ok(path)
    };
    entries.iter().map(place).collect()
}

pub(super) fn is_named(path: &Path, names: &[&str]) -> bool {
    names.iter().any(|name| path.ends_with(name))
}

fn is_installed(folder: &Path) -> bool {
    is_named(folder, &INSTALLED) || folder.join("pyvenv.cfg").exists()
}

/// Whether a package manager or a build made all that `folder` holds, and can make it again.
pub(super) fn is_made(folder: &Path) -> bool {
    is_installed(folder) || is_tool_made(folder)
}

fn is_large(folder: &Path) -> bool {
    let mut bytes = 0;
    tree::walk(folder).enumerate().any(|(count, (_, found))| {
        bytes += found.len();
        count >= MAX_COPIED_ENTRIES || bytes > MAX_COPIED_BYTES
    })
}
