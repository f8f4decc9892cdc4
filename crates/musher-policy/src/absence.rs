//! Remembers which of a fixed list of paths are missing, so that most need no look.

use std::{
    collections::BTreeMap,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::{Duration, SystemTime},
};

use musher_protocol::lock;

/// A file system's clock moves in ticks, and a second change within one leaves the same time.
const MAX_TICK: Duration = Duration::from_millis(20);

/// A missing path stays missing until the nearest folder above it changes.
#[derive(Debug, Clone, Default)]
pub(crate) struct Absences(Arc<Mutex<Option<Arc<Survey>>>>);

#[derive(Debug, Default)]
struct Survey {
    rest: Arc<[PathBuf]>,
    witnesses: BTreeMap<PathBuf, Stamp>,
}

/// A folder's device, inode and time of change.
type Stamp = (u64, u64, Duration);

impl Absences {
    /// Those of `paths` that may exist. Give it the same ones each time.
    pub(crate) fn sift(&self, paths: &[PathBuf]) -> Arc<[PathBuf]> {
        let holds = |survey: &Arc<Survey>| {
            survey.witnesses.iter().all(|(folder, then)| stamp(folder) == Some(*then))
        };
        let known = lock(&self.0).clone();
        if let Some(survey) = known.filter(holds) {
            return Arc::clone(&survey.rest);
        }
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let (mut survey, mut rest, mut is_settled) = (Survey::default(), Vec::new(), true);
        for path in paths {
            let nearest = path
                .ancestors()
                .find(|it| survey.witnesses.contains_key(*it) || it.symlink_metadata().is_ok());
            let witness = nearest.filter(|it| *it != path.as_path()).and_then(|folder| {
                Some((folder, survey.witnesses.get(folder).copied().or_else(|| stamp(folder))?))
            });
            match witness {
                Some((folder, stamp)) => {
                    is_settled &= stamp.2 + MAX_TICK < now;
                    survey.witnesses.insert(folder.into(), stamp);
                }
                None => rest.push(path.clone()),
            }
        }
        survey.rest = rest.into();
        let rest = Arc::clone(&survey.rest);
        *lock(&self.0) = is_settled.then(|| Arc::new(survey));
        rest
    }
}

/// `None` also where times are in whole seconds.
fn stamp(folder: &Path) -> Option<Stamp> {
    let found = folder.metadata().ok().filter(|it| it.ctime_nsec() != 0)?;
    let time = Duration::new(found.ctime().try_into().ok()?, found.ctime_nsec().try_into().ok()?);
    Some((found.dev(), found.ino(), time))
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::fs::symlink};

    use super::*;

    #[test]
    fn a_path_that_appears_is_found_at_once() {
        let root = tempfile::tempdir().unwrap();
        let at = |name| root.path().join(name);
        fs::create_dir_all(at("home/config")).unwrap();
        symlink(at("later"), at("home/link")).unwrap();
        let paths = ["home/config/a", "home/config/deep/b", "home/link/c"].map(at);
        let absences = Absences::default();
        // Nothing is remembered of a folder that has only just changed.
        let settle = || {
            while lock(&absences.0).is_none() {
                absences.sift(&paths);
            }
        };
        settle();
        assert_eq!(*absences.sift(&paths), paths[2..]);
        for path in paths.iter().take(2) {
            settle();
            fs::create_dir_all(path).unwrap();
            assert!(absences.sift(&paths).contains(path));
        }
    }
}
