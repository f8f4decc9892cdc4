//! Repositories within a workspace. Each one's `.git` is restored as a whole or not at all.

use std::path::Path;

/// The outermost `.git` that `path` is or lies in.
pub(crate) fn git_dir_of(path: &Path) -> Option<&Path> {
    path.ancestors().filter(|it| it.ends_with(".git")).last()
}
