//! Where the user's programs keep their files.

use std::{
    collections::HashMap,
    ffi::OsString,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use crate::absence::Absences;

/// The folders that a variable may move. Programs differ on whether they follow it.
const MOVABLE: [(&str, &str); 4] = [
    ("~/.cache/", "XDG_CACHE_HOME"),
    ("~/.config/", "XDG_CONFIG_HOME"),
    ("~/.local/share/", "XDG_DATA_HOME"),
    ("~/.local/state/", "XDG_STATE_HOME"),
];

/// The environment, as far as it names places.
#[derive(Debug, Clone, Default)]
pub(crate) struct Home {
    variables: HashMap<OsString, OsString>,
    /// The lists that every call needs, each resolved on first use.
    pub(crate) credentials: OnceLock<Vec<PathBuf>>,
    pub(crate) settings: OnceLock<Vec<PathBuf>>,
    pub(crate) protected: OnceLock<Vec<PathBuf>>,
    /// Among `credentials`, and among `settings`.
    pub(crate) absences: [Absences; 2],
}

impl Home {
    pub(crate) fn new(variables: impl IntoIterator<Item = (OsString, OsString)>) -> Self {
        let is_place = |(_, value): &(_, OsString)| Path::new(value).is_absolute();
        Self { variables: variables.into_iter().filter(is_place).collect(), ..Self::default() }
    }

    /// The absolute paths that `places` stand for. Each starts with `~/` or `$VARIABLE`.
    pub(crate) fn resolve(&self, places: &[&str]) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        for place in places {
            let (start, rest) = place.split_once('/').unwrap_or((place, ""));
            let moved = MOVABLE
                .iter()
                .filter_map(|(usual, variable)| Some((*variable, place.strip_prefix(usual)?)));
            for (variable, rest) in moved.chain([(start.strip_prefix('$').unwrap_or("HOME"), rest)])
            {
                let folders = self.variables.get(&OsString::from(variable)).into_iter();
                // As `KUBECONFIG` does, a variable may hold a list.
                let folders = folders.flat_map(std::env::split_paths).filter(|it| it.is_absolute());
                paths.extend(folders.map(|folder| folder.join(rest).components().collect()));
            }
        }
        paths.sort_unstable();
        paths.dedup();
        paths
    }
}
