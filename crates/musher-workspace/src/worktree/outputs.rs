//! The files that an agent made or changed, and that git does not hold.

use std::{
    collections::{BTreeSet, HashMap},
    ffi::OsString,
    fs, io,
    path::{Path, PathBuf},
};

use musher_host::{Overlay, disk, open};
use musher_protocol::AgentId;

use super::extras::{self, INSTALLED, LITTER};
use crate::{
    layout::{
        home::{Home, Note},
        manifest::{Manifest, Version},
    },
    secrets, tree,
};

/// Endings of files that compilers leave beside the source.
const BY_PRODUCTS: [&str; 3] = ["pyc", "tsbuildinfo", "egg-info"];

pub(super) struct Output {
    /// From the top of the worktree.
    pub(super) path: PathBuf,
    /// Where its content is. `None` if the agent removed it.
    pub(super) file: Option<PathBuf>,
    /// The parent's file at the start, if it had one.
    pub(super) earlier: Option<Version>,
    /// Whether it is plainly meant for the parent: written with a tool, moved with its folder,
    /// filtered, or in another repository.
    pub(super) is_meant: bool,
}

impl Output {
    pub(super) fn name(&self) -> String {
        self.path.display().to_string()
    }
}

/// What has changed under the `ignored` paths and in the `nested` repositories and the filtered or
/// restyled files of a worktree.
pub(super) fn find(
    home: &Home,
    agent: AgentId,
    note: &Note,
    ignored: &[PathBuf],
    nested: &BTreeSet<PathBuf>,
) -> Vec<Output> {
    let (root, manifest, mut outputs) = (home.root(agent), home.manifest(agent), Vec::new());
    let is_nested = |path: &Path| path.ancestors().any(|step| nested.contains(step));
    let mut add = |path: PathBuf, file, earlier| {
        let is_history = path.iter().any(|name| name == ".git");
        let is_meant = note.written.contains(&path) || (is_nested(&path) && !is_history);
        outputs.push(Output { path, file, earlier, is_meant });
    };
    for top in &disk::outermost(ignored.iter().chain(nested).chain(&note.copied).cloned()) {
        for (path, version) in files_in(&root, top) {
            let earlier = manifest.get(&*path.to_string_lossy()).copied();
            if earlier != Some(version) {
                add(path.clone(), Some(root.join(path)), earlier);
            }
        }
    }
    for layer in note.layers.iter().filter(|layer| !layer.is_made) {
        let changes = Overlay::changes_in(&home.store(agent, layer));
        for (inside, _) in files_in(&changes, Path::new("")) {
            let frozen = layer.lower.iter().find_map(|it| it.join(&inside).metadata().ok());
            let earlier = frozen.as_ref().map(Version::of);
            add(layer.path.join(&inside), Some(changes.join(inside)), earlier);
        }
    }
    for (path, version) in manifest.iter().map(|(name, version)| (Path::new(name), *version)) {
        let is_source = is_nested(path) && !path.iter().any(|it| is_litter(it.as_ref()));
        if is_source && root.join(path).symlink_metadata().is_err() {
            add(path.into(), None, Some(version));
        }
    }
    follow_moves(&mut outputs, &root, &manifest);
    outputs
}

/// Makes the ignored files of a renamed folder go with it, as they do in the worktree. Were they left
/// behind, they might have lost the `.gitignore` that kept them out of commits.
fn follow_moves(outputs: &mut Vec<Output>, root: &Path, manifest: &Manifest) {
    // A file of secrets is followed even if it was edited on the way.
    let key = |path: &Path, version| {
        (path.file_name().map(OsString::from), (!secrets::is_wanted(path)).then_some(version))
    };
    let mut originals = HashMap::<_, Vec<_>>::new();
    for (path, version) in manifest.iter().map(|(name, version)| (Path::new(name), *version)) {
        originals.entry(key(path, version)).or_default().push((path, version));
    }
    let has_no_files = |folder: &Path| {
        // A link to the new name may stand in its place.
        open::directory(&root.join(folder)).is_err()
            || disk::entries(root.join(folder))
                .all(|it| it.file_type().is_ok_and(|it| !it.is_file()))
    };
    let mut accounted = BTreeSet::from_iter(outputs.iter().map(|it| it.path.clone()));
    let mut removals = Vec::new();
    for output in outputs.iter_mut().filter(|it| it.earlier.is_none()) {
        let Some(Ok(found)) = output.file.as_ref().map(fs::symlink_metadata) else { continue };
        let version = Version::of(&found);
        let alike = originals.get(&key(&output.path, version)).into_iter().flatten();
        let gone = alike
            .filter(|(old, _)| !accounted.contains(*old) && old.parent().is_some_and(has_no_files));
        if let Some(&(old, earlier)) = gone.min_by_key(|(_, earlier)| *earlier != version) {
            output.is_meant = true;
            accounted.insert(old.into());
            removals.push(Output {
                path: old.into(),
                file: None,
                earlier: Some(earlier),
                is_meant: true,
            });
        }
    }
    outputs.extend(removals);
}

/// Counts `paths` as part of what the worktree began with, as they are now in `root`.
pub(super) fn absorb<'a>(
    manifest: &mut Manifest,
    root: &Path,
    paths: impl IntoIterator<Item = &'a PathBuf>,
) {
    for path in paths {
        let name = path.to_string_lossy().into_owned();
        match root.join(path).symlink_metadata() {
            Ok(found) => manifest.insert(name, Version::of(&found)),
            Err(_) => manifest.remove(&name),
        };
    }
}

/// Copies `outputs` to `folder`, where they outlast their worktree.
pub(super) fn set_aside(outputs: &[&Output], folder: &Path) -> io::Result<()> {
    for output in outputs {
        let (Some(file), target) = (&output.file, folder.join(&output.path)) else { continue };
        musher_host::remove_all(&target)?;
        tree::make_parent(&target)?;
        fs::rename(file, target)?;
    }
    Ok(())
}

/// The plain files at or under `top` in `root`, but for what tools would make again.
fn files_in(root: &Path, top: &Path) -> Vec<(PathBuf, Version)> {
    let start = root.join(top);
    let is_wanted = |path: &Path| !is_litter(path) && !extras::is_made(path);
    // The agent may have swapped a folder on the way for a link.
    let is_reached = start.parent().is_some_and(|it| open::directory(it).is_ok());
    let Some(found) = start.symlink_metadata().ok().filter(|_| is_reached && is_wanted(&start))
    else {
        return Vec::new();
    };
    let inner = tree::walk_where(&start, is_wanted).map(|(path, found)| (top.join(path), found));
    let files = inner.chain([(top.to_owned(), found)]).filter(|(_, found)| found.is_file());
    files.map(|(path, found)| (path, Version::of(&found))).collect()
}

fn is_litter(path: &Path) -> bool {
    extras::is_named(path, &LITTER)
        || extras::is_named(path, &INSTALLED)
        || path.extension().is_some_and(|ending| BY_PRODUCTS.iter().any(|it| ending == *it))
}
