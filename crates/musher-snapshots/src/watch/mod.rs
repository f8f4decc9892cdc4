//! Which paths of a workspace may have changed, so that only those are looked at.

#[cfg(target_os = "linux")]
mod inotify;

use std::{
    collections::BTreeSet,
    mem,
    path::{Path, PathBuf},
};

#[cfg(target_os = "linux")]
use inotify::Subscription;

/// Paths that wait to be looked at. With more, looking at everything is as quick.
const MAX_MARKED_PATHS: usize = 50_000;

/// Paths from the workspace, each of which stands for all that it holds too.
#[derive(Default)]
struct Marks(BTreeSet<PathBuf>);

impl Marks {
    fn add(&mut self, path: PathBuf) {
        if self.0.len() < MAX_MARKED_PATHS {
            self.0.insert(path);
        } else {
            self.0 = [PathBuf::new()].into();
        }
    }
}

/// Where the system reports no changes, every folder is marked again as it is listed.
pub struct Watcher {
    subscription: Option<Subscription>,
    marks: Marks,
}

impl Watcher {
    /// At first, everything may have changed.
    pub fn new(workspace: &Path) -> Self {
        Self { subscription: Subscription::to(workspace), marks: Marks([PathBuf::new()].into()) }
    }

    #[cfg(test)]
    pub(crate) fn unsubscribe(&mut self) {
        self.subscription = None;
    }

    /// Call it before listing `folder`. Tells whether changes to its entries will be reported.
    pub fn watch(&self, folder: &Path) -> bool {
        self.subscription.as_ref().is_some_and(|it| it.add(folder))
    }

    pub(crate) fn mark(&mut self, path: impl Into<PathBuf>) {
        self.marks.add(path.into());
    }

    /// What may have changed since the last call. The system reports a change before the call that
    /// made it returns, so there is nothing to wait for.
    pub fn take_marks(&mut self) -> BTreeSet<PathBuf> {
        let mut marks = mem::take(&mut self.marks).0;
        marks.extend(self.subscription.iter().flat_map(|it| it.take_marks().0));
        marks
    }
}

#[cfg(not(target_os = "linux"))]
enum Subscription {}

#[cfg(not(target_os = "linux"))]
impl Subscription {
    fn to(_: &Path) -> Option<Self> {
        None
    }

    fn add(&self, _: &Path) -> bool {
        match *self {}
    }

    fn take_marks(&self) -> Marks {
        match *self {}
    }
}
