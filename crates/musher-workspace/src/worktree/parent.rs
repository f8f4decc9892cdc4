//! The agent from whose files a worktree is made, and into whose files it is merged.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use musher_policy::WalkFilter;
use musher_protocol::Rights;
use tokio_util::sync::CancellationToken;

use super::{
    checkout::{Checkout, Snapshot},
    extras,
};
use crate::{layout::home::Home, secrets::is_wanted, shared::Shared};

pub(super) struct Parent<'a> {
    pub(super) shared: &'a Arc<Shared>,
    pub(super) rights: &'a Rights,
    pub(super) cancel: &'a CancellationToken,
    pub(super) checkout: Checkout,
    pub(super) readable: WalkFilter,
}

impl<'a> Parent<'a> {
    pub(super) async fn open(
        shared: &'a Arc<Shared>,
        rights: &'a Rights,
        cancel: &'a CancellationToken,
    ) -> Result<Self, String> {
        Box::pin(super::enter(shared, &rights.workspace)).await?;
        let checkout =
            Checkout::around(&rights.workspace, &Home::open(&shared.settings)?, cancel).await?;
        Ok(Self { shared, rights, cancel, checkout, readable: shared.policy.walk_filter(rights) })
    }

    /// The paths of `[worktree] copy` and of the machine's `copy`, from the top of the checkout.
    pub(super) fn named(&self) -> Result<Vec<PathBuf>, String> {
        let Checkout { root, note, .. } = &self.checkout;
        let settings = &self.shared.settings;
        let mut machines = settings.extensions.machines.iter();
        let machine = machines.find(|it| Some(&it.name) == self.rights.machine.as_ref());
        let named = [&settings.worktree.copy[..], machine.map_or(&[], |it| &it.copy)].concat();
        extras::named(&named, root, &note.prefix)
    }

    /// Stores its files, with the `forced` ones even if ignored. It leaves out those that are copied
    /// instead, as an untracked `.env` is, and those that it may not read:
    /// once in the repository, `git show` would print them.
    pub(super) async fn snapshot(&self, mut forced: BTreeSet<PathBuf>) -> Result<Snapshot, String> {
        let (copied, readable, root) =
            (self.named()?, self.readable.clone(), self.checkout.root.clone());
        forced.retain(|path| readable.allows_file(&root.join(path)));
        let skip = move |path: &Path, is_tracked: bool| {
            (!is_tracked && (is_wanted(path) || copied.iter().any(|it| path.starts_with(it))))
                || !readable.allows_file(&root.join(path))
        };
        self.checkout.snapshot(forced, skip).await
    }

    /// A commit of `tree` on top of its own, for a sub-agent to start from.
    pub(super) async fn commit(&self, tree: &str) -> Result<String, String> {
        let Checkout { git, head, .. } = &self.checkout;
        let message = "Keep the uncommitted changes that a sub-agent starts from";
        git.commit(tree, git.resolve(head).await?.as_deref(), message).await
    }
}
