//! The other names of a file that has hard links. A change is reported under one name only.

use std::{
    collections::{BTreeSet, HashSet},
    fs::Metadata,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use crate::{
    nested,
    scan::{Entry, MAX_ENTRIES},
};

/// Each listed file's inode and path. One that is out of date costs only a needless look.
#[derive(Default)]
pub(crate) struct Names(BTreeSet<(u64, Box<Path>)>);

impl Names {
    /// Whether so many are out of date that it is time to start afresh.
    pub(crate) fn is_full(&self) -> bool {
        self.0.len() > 2 * MAX_ENTRIES
    }

    pub(crate) fn of(entries: &[Entry]) -> Self {
        Self(files(entries).map(|(path, file)| (file.ino(), path.into())).collect())
    }

    pub(crate) fn learn(&mut self, entries: &[Entry]) {
        self.0.extend(Self::of(entries).0);
    }

    /// The names of the files among `entries` that those lack.
    pub(crate) fn missing_from(&self, entries: &[Entry]) -> Vec<PathBuf> {
        // Git's objects never change.
        let linked = || {
            files(entries)
                .filter(|(path, file)| file.nlink() > 1 && nested::git_dir_of(path).is_none())
        };
        let listed: HashSet<_> = linked().map(|(path, _)| path).collect();
        let inodes: HashSet<_> = linked().map(|(_, file)| file.ino()).collect();
        let names = inodes.into_iter().flat_map(|inode| {
            let from = (inode, Box::<Path>::from(Path::new("")));
            self.0.range(from..).take_while(move |(of, _)| *of == inode)
        });
        names.filter(|(_, name)| !listed.contains(&**name)).map(|it| it.1.to_path_buf()).collect()
    }
}

fn files(entries: &[Entry]) -> impl Iterator<Item = (&Path, &Metadata)> {
    let found = entries.iter().filter_map(|it| Some((it.path.as_path(), it.metadata.as_ref()?)));
    found.filter(|(_, file)| file.is_file())
}
