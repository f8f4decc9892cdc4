//! Lets this process work in a folder that a room has [covered](crate::Room::cover).
//!
//! The mount exists only in the room, and the folder itself holds only the changes. While its door is
//! open, [`open`](crate::open) and [`Place`](crate::Place) go by the room's view, through `/proc`. So
//! they find every file, and the room's programs see at once what they change. The standard library
//! needs the path from [`through`] for that.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    fs::Metadata,
    io,
    ops::Bound,
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
};

use crate::walls::Cover;

/// By folder, the room's root directory as this process can name it.
static DOORS: Mutex<BTreeMap<PathBuf, PathBuf>> = Mutex::new(BTreeMap::new());

fn doors() -> MutexGuard<'static, BTreeMap<PathBuf, PathBuf>> {
    DOORS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// It is open until it is dropped.
#[derive(Debug)]
pub struct Door {
    folder: PathBuf,
    root: PathBuf,
}

impl Door {
    pub(crate) fn open(folder: PathBuf, keeper: u32) -> Self {
        let root = PathBuf::from(format!("/proc/{keeper}/root"));
        doors().insert(folder.clone(), root.clone());
        Self { folder, root }
    }
}

impl Drop for Door {
    fn drop(&mut self) {
        let mut doors = doors();
        // Another room may have covered the folder since.
        if doors.get(&self.folder) == Some(&self.root) {
            doors.remove(&self.folder);
        }
    }
}

/// If `path` is behind a door: the room's root directory, and the way from there.
pub(crate) fn split(path: &Path) -> Option<(PathBuf, &Path)> {
    let doors = doors();
    let mut earlier = doors.range::<Path, _>((Bound::Unbounded, Bound::Included(path)));
    let (folder, root) = earlier.next_back()?;
    let is_covered = !path.strip_prefix(folder).ok()?.starts_with(Cover::SPARED);
    Some((is_covered.then(|| root.clone())?, path.strip_prefix("/").ok()?))
}

/// The name under which the standard library finds what is at the absolute `path`.
pub fn through(path: &Path) -> Cow<'_, Path> {
    split(path).map_or(path.into(), |(root, way)| root.join(way).into())
}

/// The reverse of [`through`]. Any other path stays as it is.
pub fn beyond(path: &Path) -> Cow<'_, Path> {
    if !path.starts_with("/proc") {
        return path.into();
    }
    let plain = Path::new("/").join(PathBuf::from_iter(path.iter().skip(4)));
    if through(&plain) == path { plain.into() } else { path.into() }
}

/// What is at the absolute `path`, which is not followed if it is a link.
pub fn inspect(path: &Path) -> io::Result<Metadata> {
    through(path).symlink_metadata()
}
