//! What earlier searches for restricted files found, so that the next looks only at what has changed.

use std::{
    collections::{BTreeSet, HashMap},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Mutex,
};

use musher_protocol::lock;

use super::Scope;

/// Searches that are remembered. Each worktree has its own.
const MAX_SEARCHES: usize = 1024;

/// Reports the changes below one folder. Paths are from that folder.
pub trait Watch: Send {
    /// Called before `folder` is listed. Tells whether changes to its entries will be reported.
    fn watch(&self, folder: &Path) -> bool;

    /// What may have changed since the last call, each with all that it holds.
    fn take_changes(&mut self) -> BTreeSet<PathBuf>;
}

/// One session's searches. The default watches nothing, and so searches everything each time.
#[derive(Default)]
pub struct Searches {
    watch: Option<StartWatch>,
    known: Mutex<HashMap<Terms, Findings>>,
}

type StartWatch = Box<dyn Fn(&Path) -> Box<dyn Watch> + Send + Sync>;

/// All that a search's findings depend on, other than the files.
#[derive(PartialEq, Eq, Hash)]
struct Terms {
    start: PathBuf,
    /// Nothing reports that a folder above `start` has been replaced.
    inode: Option<u64>,
    depth: usize,
    roots: Vec<PathBuf>,
    bases: Vec<Vec<Vec<PathBuf>>>,
}

/// Paths are from the search's start.
pub(super) struct Findings {
    pub(super) watch: Option<Box<dyn Watch>>,
    /// What a rule matches, whether or not that binds the agent.
    pub(super) matched: BTreeSet<PathBuf>,
    /// Folders that were not entered or are not watched, and so are due again.
    pub(super) unwatched: BTreeSet<PathBuf>,
}

impl Searches {
    /// `watch` starts to watch a folder.
    pub fn with(watch: impl Fn(&Path) -> Box<dyn Watch> + Send + Sync + 'static) -> Self {
        Self { watch: Some(Box::new(watch)), known: Mutex::default() }
    }

    /// Lets `search` bring the findings below `start` up to date. If it fails, they are forgotten.
    pub(super) fn update(
        &self,
        scope: &Scope,
        start: &Path,
        depth: usize,
        search: impl FnOnce(&mut Findings) -> Result<(), String>,
    ) -> Result<(), String> {
        let terms = Terms {
            start: start.into(),
            inode: start.metadata().ok().map(|it| it.ino()),
            depth,
            roots: scope.roots.clone(),
            bases: scope.lists.iter().map(|list| list.bases.clone()).collect(),
        };
        let mut known = lock(&self.known);
        let mut findings = known.remove(&terms).unwrap_or_else(|| {
            known.retain(|terms, _| terms.roots.iter().all(|root| root.exists()));
            // A user gets few watches, and a home folder could use them all up.
            let is_wanted = depth > 0 && scope.roots.iter().any(|root| start.starts_with(root));
            let watch = self.watch.as_ref().filter(|_| is_wanted).map(|watch| watch(start));
            Findings { watch, matched: BTreeSet::new(), unwatched: [PathBuf::new()].into() }
        });
        search(&mut findings)?;
        if findings.watch.is_some() && known.len() < MAX_SEARCHES {
            known.insert(terms, findings);
        }
        Ok(())
    }
}
