//! Reading what a command changed in an overlay, and letting it see what others changed below.

use std::{
    collections::{BTreeMap, HashMap},
    fs::Metadata,
    io,
    os::unix::fs::FileTypeExt,
    path::{Path, PathBuf},
};

use musher_host::{Place, open};

use crate::tree::{self, Stamp, stamp};

/// Marks a folder among an overlay's changes that replaces the one below.
pub(crate) const OPAQUE: &str = "user.overlay.opaque";

/// The files in an overlay's `upper` folder, and as `None` those of `lower` that it hides. The
/// hidden files in folders that `is_permanent` are not listed.
pub(crate) fn changes(
    upper: &Path,
    lower: &Path,
    is_permanent: impl Fn(&Path) -> bool,
) -> BTreeMap<PathBuf, Option<Metadata>> {
    let mut files = BTreeMap::new();
    for (path, found) in tree::walk(upper) {
        let real = lower.join(&path);
        if (!found.is_dir() || is_opaque(&upper.join(&path))) && !is_permanent(&path) {
            let hidden = tree::walk(&real).filter(|(_, found)| !found.is_dir());
            files.extend(hidden.map(|(inner, _)| (path.join(inner), None)));
        }
        let is_written = !found.is_dir() && !found.file_type().is_char_device();
        if is_written || real.symlink_metadata().is_ok_and(|real| !real.is_dir()) {
            files.insert(path, is_written.then_some(found));
        }
    }
    files
}

/// The changes in an overlay that have been dealt with.
#[derive(Default)]
pub(crate) struct Handled(HashMap<PathBuf, Moment>);

/// A file in both layers when its change was dealt with. `None` where there was no file.
struct Moment {
    upper: Option<Stamp>,
    lower: Option<Stamp>,
    /// Whether the lower one was already the one to go by.
    is_overtaken: bool,
}

impl Handled {
    /// Notes the change at `path`, once `lower` holds as much of it as it will.
    pub(crate) fn insert(&mut self, path: PathBuf, found: Option<&Metadata>, lower: &Path) {
        let (upper, lower) = (found.map(stamp), stamp_at(&lower.join(&path)));
        self.0.insert(path, Moment { upper, lower, is_overtaken: false });
    }

    /// Notes that the change at `path` has lost against the lower file.
    pub(crate) fn overtake(&mut self, path: &Path) {
        self.0.get_mut(path).into_iter().for_each(|moment| moment.is_overtaken = true);
    }

    /// Those of `changes` that are still to be dealt with. Removals come first, as they may free a name.
    pub(crate) fn rest_of(
        &self,
        mut changes: BTreeMap<PathBuf, Option<Metadata>>,
    ) -> Vec<(PathBuf, Option<Metadata>)> {
        self.0.keys().for_each(|path| _ = changes.entry(path.clone()).or_default());
        changes.retain(|path, found| {
            self.0.get(path).is_none_or(|then| then.upper != found.as_ref().map(stamp))
        });
        let mut changes = Vec::from_iter(changes);
        changes.sort_by_key(|(_, found)| found.is_some());
        changes
    }

    /// Takes out of `upper` what hides later changes in `lower`, and tells whether a file had any.
    ///
    /// All else stays, because the overlay must be refreshed after this, and until then the command
    /// cannot write what was taken out.
    pub(crate) fn uncover(&mut self, upper: &Path, lower: &Path) -> bool {
        let place = |path: &Path| Place::find(&upper.join(path));
        let is_gone = |path: &Path| lower.join(path).symlink_metadata().is_err();
        for (path, found) in tree::walk(upper) {
            let held_files = || self.0.keys().any(|it| it.starts_with(&path) && *it != path);
            if found.is_dir() && is_opaque(&upper.join(&path)) {
                _ = open::for_reading(&upper.join(&path))
                    .map(|folder| rustix::fs::fremovexattr(folder, OPAQUE));
            } else if found.file_type().is_char_device() && is_gone(&path) && held_files() {
                _ = place(&path).and_then(|it| it.remove_file());
            }
        }
        let is_outdated = |path: &PathBuf, then: &mut Moment| {
            (then.is_overtaken || then.lower != stamp_at(&lower.join(path)))
                && then.upper == stamp_at(&upper.join(path))
        };
        let outdated = Vec::from_iter(self.0.extract_if(is_outdated));
        for (path, _) in &outdated {
            _ = place(path).and_then(|it| it.remove_file());
            let mut folders = path.ancestors().skip(1).take_while(|folder| is_gone(folder));
            _ = folders.try_for_each(|folder| place(folder)?.remove_folder());
        }
        !outdated.is_empty()
    }
}

/// `None` for a folder, for nothing, and for the mark of a removed file.
pub(crate) fn stamp_at(path: &Path) -> Option<Stamp> {
    let found = path.symlink_metadata().ok()?;
    (!found.is_dir() && !found.file_type().is_char_device()).then(|| stamp(&found))
}

/// Whether a folder of an overlay replaces the real one, instead of adding to it.
pub(crate) fn is_opaque(folder: &Path) -> bool {
    let mut value = [0];
    rustix::fs::lgetxattr(folder, OPAQUE, &mut value).is_ok() && value == *b"y"
}

/// Marks `path` as removed in the `upper` folder of an overlay that is not mounted, unless something
/// there takes its place.
pub(crate) fn hide(upper: &Path, path: &Path) -> io::Result<()> {
    let is_taken = |step: &Path| {
        upper.join(step).symlink_metadata().is_ok_and(|it| !it.is_dir() || step == path)
    };
    if path.ancestors().any(is_taken) {
        return Ok(());
    }
    let Place { folder, name } = Place::make(&upper.join(path))?;
    #[cfg(target_os = "linux")]
    rustix::fs::mknodat(
        folder,
        name,
        rustix::fs::FileType::CharacterDevice,
        rustix::fs::Mode::empty(),
        0,
    )?;
    Ok(())
}
