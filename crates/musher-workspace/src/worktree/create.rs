//! Making a worktree from a parent's present files.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use futures_util::future::join;
use musher_host::{open, task};
use musher_protocol::{AgentId, Isolation, Mode, Rights, Worktree};
use tokio_util::sync::CancellationToken;

use super::{
    Branch,
    checkout::{Checkout, Snapshot},
    extras::{Brought, Extras, Reason},
    fill, name, outputs,
    parent::Parent,
    python,
    three_way::ThreeWay,
};
use crate::{
    layout::home::{Note, Turn},
    shared::Shared,
    shell,
    tree::{self, about},
};

/// Refuses a git that could not merge a worktree's work. `version` is what `git version` printed.
pub fn check_git_version(version: &str) -> Result<(), String> {
    let numbers = version.strip_prefix("git version ").unwrap_or_default().split('.');
    match numbers.map_while(|number| number.parse::<u32>().ok()).collect::<Vec<_>>()[..] {
        [major, minor, ..] if (major, minor) < (2, 38) => Err(format!(
            "worktrees need git 2.38 or later, and this is {major}.{minor}; upgrade git, or work without isolation"
        )),
        _ => Ok(()),
    }
}

/// Gives `agent` a worktree, or readies the one that it has. `earlier` is what its last task left.
pub(crate) async fn create(
    shared: &Arc<Shared>,
    agent: AgentId,
    rights: &Rights,
    earlier: Option<&Worktree>,
    cancel: &CancellationToken,
) -> Result<Isolation, String> {
    let parent = Parent::open(shared, rights, cancel).await?;
    if earlier.is_none() && parent.checkout.home.note(agent)?.is_none() {
        return parent.start(agent).await;
    }
    let mut branch = Branch::of(shared, agent, cancel).await?;
    let base = branch.checkout.note.base.clone().or(earlier.map(|it| it.base.clone()));
    if let (Some(base), Some(underlay)) = (&base, &branch.checkout.note.underlay)
        && !underlay.exists()
        && branch.commit_work(base, &[]).await?.outputs.is_empty()
    {
        // Somebody has deleted it, and the ref has all that the folder does.
        branch.mark_filled(false)?;
    }
    let base = match (base, branch.tip().await?) {
        (Some(base), _) if branch.checkout.exists() => base,
        (Some(base), Some(tip)) if tip != base => {
            branch.checkout.note.base = Some(base.clone());
            if let Err(error) = parent.restore(&mut branch, &tip).await {
                return branch.remove_files().await.and(Err(error));
            }
            base
        }
        // It was never handed over, or holds no work.
        _ => {
            branch.remove().await?;
            return parent.start(agent).await;
        }
    };
    let (base, briefing) = match branch.checkout.note.has_conflict {
        true => {
            let work = branch.commit_work(&base, &[]).await?;
            let three_way = ThreeWay { parent: &parent, base: &base, work: &work };
            let (base, mut briefing) = three_way.catch_up(&mut branch).await?;
            parent.renew_ignored(&mut branch).await?;
            briefing.extend(branch.own_packages().map(|folders| {
                format!(
                    " You keep your own {folders}, so install any package that others have added."
                )
            }));
            (base, Some(briefing))
        }
        false => (base, None),
    };
    Ok(Isolation { worktree: branch.describe(&base, &[]).await?, briefing })
}

impl Parent<'_> {
    /// The branch of an agent that has none yet.
    pub(super) async fn new_branch(&self, agent: AgentId) -> Result<Branch, String> {
        let Checkout { git, root, note, home, .. } = &self.checkout;
        check_git_version(&git.args(["version"]).text().await?)?;
        // The agent's work there would be ignored too, and so be lost.
        if !note.prefix.as_os_str().is_empty() {
            let check = git.at(root).args(["check-ignore", "--quiet", "--"]);
            if check.args([Path::new(".").join(&note.prefix)]).answer().await?.0 {
                return Err(format!("the repository at {} ignores the workspace", root.display()));
            }
        }
        let (repository, prefix) = (note.repository.clone(), note.prefix.clone());
        let machine = self.rights.machine.clone();
        let note = Note { repository, prefix, machine, has_own_git: true, ..Note::default() };
        let checkout = Checkout::of_agent(agent, note, home, self.cancel).await?;
        let branch = Branch { shared: Arc::clone(self.shared), agent, checkout };
        if branch.tip().await?.is_some() || branch.checkout.root.symlink_metadata().is_ok() {
            let name = name(agent);
            return Err(format!(
                "{name} or its folder is left from earlier work; merge or delete it"
            ));
        }
        Ok(branch)
    }

    /// Gives a new branch its files, its ref and its repository. Returns what [`Parent::fill`] does.
    pub(super) async fn furnish(
        &self,
        branch: &mut Branch,
    ) -> Result<(String, Option<String>), String> {
        let (start, briefing) = self.fill(branch).await?;
        branch.set_tip(&start, None).await?;
        branch.make_own_git(&start).await?;
        Ok((start, briefing))
    }

    async fn start(&self, agent: AgentId) -> Result<Isolation, String> {
        let mut branch = self.new_branch(agent).await?;
        let ready = async {
            let (start, briefing) = self.furnish(&mut branch).await?;
            let base = self.set_up(&mut branch, &start).await?;
            branch.checkout.note.base = Some(base.clone());
            branch.mark_filled(true)?;
            let (path, (diffstat, files)) = (branch.checkout.workspace(), Default::default());
            Ok(Isolation {
                worktree: Worktree { path, branch: name(agent), base, diffstat, files },
                briefing,
            })
        };
        let ready: Result<_, String> = ready.await;
        let Err(error) = ready else { return ready };
        branch.remove().await.map_err(|also| format!("{error}\nClearing up failed too: {also}"))?;
        Err(error)
    }

    /// Makes the folder again for the work at `tip`.
    async fn restore(&self, branch: &mut Branch, tip: &str) -> Result<(), String> {
        self.fill(branch).await?;
        branch.switch_files(tip).await?;
        branch.make_own_git(tip).await?;
        if self.run_setup(branch).await? {
            // It may have written over the agent's work.
            branch.switch_files(tip).await?;
        }
        branch.mark_filled(true)
    }

    /// Makes the folder, with the parent's present files. Returns a commit of those that git can
    /// hold, and what the agent must be told.
    async fn fill(&self, branch: &mut Branch) -> Result<(String, Option<String>), String> {
        let Checkout { note, home, .. } = &self.checkout;
        branch.mark_filled(false)?;
        branch.remove_files().await?;
        let workspace = branch.checkout.workspace();
        open::create_directory(&workspace).map_err(about(&workspace))?;

        let _no_merge = home.lock(note, Turn::Snapshot, self.cancel).await?;
        // Another machine makes its own builds.
        let is_here = self.rights.machine.is_none();
        let ignored =
            async { if is_here { self.checkout.ignored().await } else { Ok(Vec::new()) } };
        let (ignored, snapshot) = Box::pin(join(ignored, self.snapshot(BTreeSet::new()))).await;
        // Builds are copied before the source, so that none passes for that of a later change.
        let brought =
            self.bring_extras(branch, ignored?, Reason::Ignored, Brought::default()).await?;
        let snapshot = snapshot?;
        Box::pin(fill::copy_snapshot(self, &snapshot, branch)).await?;
        let briefing = self.finish_extras(branch, &snapshot, brought).await?;
        Ok((self.commit(&snapshot.tree).await?, briefing))
    }

    /// Brings other repositories and what `[worktree] copy` names, and notes all that was brought.
    async fn finish_extras(
        &self,
        branch: &mut Branch,
        snapshot: &Snapshot,
        brought: Brought,
    ) -> Result<Option<String>, String> {
        let Checkout { root, note, home, .. } = &self.checkout;
        let nested = snapshot.nested.iter().chain(&note.nested).filter(|it| it.to_str().is_some());
        let nested: Vec<_> = nested.cloned().collect();
        let tops = [nested.clone(), self.named()?].concat();
        let brought = self.bring_extras(branch, tops, Reason::Nested, brought).await?;

        if self.rights.machine.is_none() && !self.shared.shell.mounts().await?.has_mirror {
            // A setup command can install the project afresh in the copies.
            let has_setup = self.shared.settings.worktree.setup.is_some();
            let own = if has_setup { &[][..] } else { &brought.environments };
            if let Some(pointer) = python::editable_install(root, own) {
                return Err(format!(
                    "{} makes Python import the project from its own folder, and this system's \
                     sandbox cannot show a worktree there, so the child's tests would run the \
                     parent's code. Allow user namespaces, or have worktree.setup make an \
                     environment and start Musher with none active.",
                    pointer.display()
                ));
            }
            for environment in brought.environments.iter().filter(|_| has_setup) {
                let copy =
                    branch.checkout.root.join(environment.strip_prefix(root).unwrap_or(root));
                musher_host::remove_all(&copy).map_err(about(&copy))?;
            }
        }
        home.write_manifest(branch.agent, &brought.manifest)?;
        branch.take_filtered(self, snapshot.filtered.clone()).await?;
        let Checkout { root: own, note, .. } = &mut branch.checkout;
        note.filtered =
            snapshot.filtered.iter().filter(|it| own.join(it).exists()).cloned().collect();
        branch.checkout.note.nested = nested;
        branch.checkout.note.has_parents_bytes = true;
        branch.save_note()?;
        let left_out = tree::list(&brought.left_out);
        Ok((!left_out.is_empty()).then(|| {
            format!("These ignored files were too large to copy, unless worktree.copy names them: {left_out}.")
        }))
    }

    pub(super) async fn bring_extras(
        &self,
        branch: &mut Branch,
        mut tops: Vec<PathBuf>,
        reason: Reason,
        brought: Brought,
    ) -> Result<Brought, String> {
        let Checkout { root, note, home, .. } = &self.checkout;
        let mounts = self.shared.shell.mounts().await?;
        let inherited = home.owner(root).filter(|_| reason == Reason::Ignored).map(|parent| {
            let own = &branch.checkout.note.layers;
            let new = note.layers.iter().filter(|layer| own.iter().all(|it| it.path != layer.path));
            new.map(|layer| (layer.clone(), home.store(parent, layer))).collect()
        });
        let extras = Extras {
            reason,
            agent: branch.agent,
            home: home.clone(),
            from: root.clone(),
            inherited: inherited.unwrap_or_default(),
            named: self.named()?,
            mounts,
            readable: self.readable.clone(),
            cancel: self.cancel.clone(),
        };
        let own = &mut branch.checkout.note;
        let is_layered = |top: &Path| own.layers.iter().any(|layer| top.starts_with(&layer.path));
        // The note is text.
        tops.retain(|top| top.to_str().is_some() && !is_layered(top));
        if tops.is_empty() && extras.inherited.is_empty() {
            return Ok(brought);
        }
        let whole = match reason {
            Reason::Ignored => self.checkout.wholly_ignored(&tops).await?,
            Reason::Nested => {
                tops.iter().filter(|it| !extras.named.contains(it)).cloned().collect()
            }
        };
        let turn = home.lock(own, Turn::Frozen, self.cancel).await?;

        let mut brought =
            task::blocking(move || (extras.bring(tops, brought), drop(turn)).0).await?;
        own.copied.extend(whole);
        let files = brought.manifest.keys().map(PathBuf::from);
        for path in files.chain(brought.layers.iter().map(|layer| layer.path.clone())) {
            if !own.is_copied(&path) {
                own.copied.insert(path);
            }
        }
        own.layers.append(&mut brought.layers);
        Ok(brought)
    }

    /// Runs the setup, if there is one. Returns the commit that the agent starts from.
    async fn set_up(&self, branch: &mut Branch, start: &str) -> Result<String, String> {
        if !self.run_setup(branch).await? {
            return Ok(start.into());
        }
        branch.absorb_setup(start).await
    }

    /// Tells whether there was one to run on this machine.
    pub(super) async fn run_setup(&self, branch: &Branch) -> Result<bool, String> {
        // A read-only agent could not build on what the setup made, and must cause no change.
        let command = self.shared.settings.worktree.setup.as_ref();
        let command = command.filter(|_| self.rights.machine.is_none());
        let Some(command) = command.filter(|_| self.rights.mode != Mode::ReadOnly) else {
            return Ok(false);
        };
        let rights = Rights { workspace: branch.checkout.workspace(), ..self.rights.clone() };
        let result =
            shell::set_up(&self.shared.shell, branch.agent, command, &rights, self.cancel).await;
        result
            .map(|()| true)
            .map_err(|cause| format!("worktree.setup (`{command}`) failed: {cause}"))
    }
}

impl Branch {
    /// Commits what the setup changed since `start`, which is not the agent's work and is not to be
    /// merged. Returns the commit that the agent starts from.
    pub(super) async fn absorb_setup(&mut self, start: &str) -> Result<String, String> {
        self.checkout.note.is_filled = true;
        let work = self.commit(start, "Set up the worktree", BTreeSet::new()).await?;
        let Checkout { home, root, .. } = &self.checkout;
        let mut manifest = home.manifest(self.agent);
        outputs::absorb(&mut manifest, root, work.outputs.iter().map(|it| &it.path));
        home.write_manifest(self.agent, &manifest)?;
        self.make_own_git(&work.tip).await?;
        Ok(work.tip)
    }
}
