//! Small operations on paths. To decide what an agent may reach, ask `musher-policy` instead: it
//! also follows links to files that do not exist yet.

use std::{
    io,
    ops::RangeInclusive,
    path::{Component, Path, PathBuf},
};

/// `path` with its links resolved, or unchanged if it does not exist.
pub fn real(path: impl AsRef<Path>) -> PathBuf {
    path.as_ref().canonicalize().unwrap_or_else(|_| path.as_ref().into())
}

/// `path` without `.` and `..`, going by its text alone.
pub fn tidy(path: &Path) -> PathBuf {
    let mut tidied = PathBuf::new();
    path.components().for_each(|component| step(&mut tidied, component));
    tidied
}

/// Moves `path` on by one component, going up at `..`.
pub fn step(path: &mut PathBuf, component: Component<'_>) {
    match component {
        Component::CurDir => {}
        Component::ParentDir => _ = path.pop(),
        Component::Prefix(_) | Component::RootDir | Component::Normal(_) => path.push(component),
    }
}

/// The folders from `cwd` up to the root of its repository. Outside a repository there is only
/// `cwd`: the folders above it, such as `/tmp`, may be anybody's.
pub fn folders_upward(cwd: &Path) -> Vec<&Path> {
    let root = cwd.ancestors().position(|folder| folder.join(".git").exists());
    cwd.ancestors().take(root.unwrap_or(0) + 1).collect()
}

/// The path and the lines that `a.py#L1-9`, `a.py#L1-L9` or `a.py#L5` names.
pub fn with_lines(name: &str) -> Option<(&str, RangeInclusive<usize>)> {
    let (path, lines) = name.rsplit_once('#')?;
    let number = |text: &str| text.strip_prefix(['L', 'l']).unwrap_or(text).parse().ok();
    let (first, last) = lines.split_once('-').unwrap_or((lines, lines));
    Some((path, number(first)?..=number(last)?))
}

/// Whether `error` says that there is no such file.
pub fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}
