//! Tells which files a thin worktree has from its underlay, and so lacks in its own folder.

use std::{
    collections::{HashMap, HashSet},
    fs,
    path::Path,
};

use musher_host::Cover;

use crate::{
    git, overlay,
    tree::{self, about},
};

/// The paths of an underlay's files. Each worktree has it too, so that its work can be committed
/// whatever becomes of the underlay.
pub(super) const NAMES: &str = "underlaid";

/// Takes out of `paths`, as git prints them, the files that the thin worktree at `root` shows as its underlay has them.
/// Git cannot see those. `names` is its copy of [`NAMES`].
pub(super) fn forget(paths: &mut HashSet<&[u8]>, root: &Path, names: &Path) -> Result<(), String> {
    let own = tree::walk_where(root, |path| !path.ends_with(Cover::SPARED));
    let hides_all_below = HashMap::<_, _>::from_iter(own.map(|(path, found)| {
        let hides = !found.is_dir() || overlay::is_opaque(&root.join(&path));
        (path.into_os_string().into_encoded_bytes(), hides)
    }));
    for path in git::fields(&fs::read(names).map_err(about(names))?) {
        let mut folders = memchr::memchr_iter(b'/', path).map(|slash| &path[..slash]);
        let is_hidden = folders.any(|folder| hides_all_below.get(folder) == Some(&true));
        if !is_hidden && !hides_all_below.contains_key(path) {
            paths.remove(path);
        }
    }
    Ok(())
}
