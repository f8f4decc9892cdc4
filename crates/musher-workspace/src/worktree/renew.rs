//! Brings the ignored files of a worktree up to date, along with the source that needs them.

use std::path::Path;

use musher_host::{Overlay, Place, disk, task};
use musher_protocol::AgentId;

use super::{
    Branch,
    checkout::Checkout,
    extras::{Brought, INSTALLED, Reason, is_named},
    parent::Parent,
};
use crate::{
    layout::{
        home::{Home, Layer, Note},
        manifest::{Manifest, Version},
    },
    tree,
};

/// What running a project leaves among its dependencies.
const CACHES: [&str; 4] = [".cache", ".vite", ".vite-temp", "__pycache__"];

impl Parent<'_> {
    /// Gives `branch` the present ignored files and dependencies, but for those that its agent changed.
    pub(super) async fn renew_ignored(&self, branch: &mut Branch) -> Result<(), String> {
        self.shared.shell.close_annex(branch.agent).await;
        let (agent, home) = (branch.agent, self.checkout.home.clone());
        let (from, mut note) = (self.checkout.root.clone(), branch.checkout.note.clone());
        let has_setup = self.shared.settings.worktree.setup.is_some();
        let is_here = self.rights.machine.is_none();
        let mut tops = if is_here { self.checkout.ignored().await? } else { self.named()? };
        let clear = move || {
            let (to, mut manifest) = (home.root(agent), home.manifest(agent));
            // What only the agent had at such a path is its work, and stays in its commits.
            tops.retain(|top| note.is_copied(top) || to.join(top).symlink_metadata().is_err());
            remove_outdated(&mut manifest, &note, [&from, &to], has_setup);
            note.layers.retain(|it| !from.join(&it.path).is_dir() || is_changed(&home, agent, it));
            (tops, note, manifest)
        };
        let (tops, note, manifest) = task::blocking(clear).await;
        branch.checkout.note = note;
        let brought = Brought { manifest, ..Brought::default() };
        let brought = self.bring_extras(branch, tops, Reason::Ignored, brought).await?;
        self.checkout.home.write_manifest(agent, &brought.manifest)?;
        branch.save_note()
    }
}

impl Branch {
    /// The folders in which the agent has installed packages, if any, as a list.
    pub(super) fn own_packages(&self) -> Option<String> {
        let Checkout { home, note, .. } = &self.checkout;
        let is_own =
            |it: &&Layer| is_named(&it.path, &INSTALLED) && is_changed(home, self.agent, it);
        let names = note.layers.iter().filter(is_own).map(|it| it.path.display().to_string());
        Some(tree::list(&Vec::from_iter(names))).filter(|list| !list.is_empty())
    }
}

/// Removes the untouched copies of the files that the parent has since changed. One that the parent
/// lacks may have been made by a setup command.
fn remove_outdated(manifest: &mut Manifest, note: &Note, [from, to]: [&Path; 2], has_setup: bool) {
    manifest.retain(|name, version| {
        let (path, copy) = (Path::new(name), to.join(name));
        let is_source =
            note.filtered.contains(path) || note.nested.iter().any(|it| path.starts_with(it));
        let Ok(own) = copy.symlink_metadata() else { return true };
        let is_outdated = from.join(name).symlink_metadata().map_or(!has_setup, |found| {
            Version::of(&found) != *version && disk::changed_at(&found) >= disk::changed_at(&own)
        });
        let is_untouched = Version::of(&own) == *version;
        is_source
            || !(is_outdated && is_untouched)
            || Place::find(&copy).and_then(|it| it.remove_file()).is_err()
    });
}

/// Whether the agent has installed, built or written anything in `layer`.
fn is_changed(home: &Home, agent: AgentId, layer: &Layer) -> bool {
    let changes = Overlay::changes_in(&home.store(agent, layer));
    let is_cache = |path: &Path| layer.is_made && CACHES.iter().any(|it| path.ends_with(it));
    tree::walk_where(&changes, |path| !is_cache(path)).any(|(_, found)| !found.is_dir())
}
