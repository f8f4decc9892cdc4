//! Works out, among git's objects, what an agent's work and its parent's present files make together.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use musher_host::{door, open};

use super::{
    Branch,
    branch::{self, Work},
    checkout::{Checkout, Snapshot},
    conflicts::{MAX_MERGED_BYTES, SIDES},
    outputs::Output,
    parent::Parent,
};
use crate::{
    git::{self, Change, Git},
    layout::{home::Turn, manifest::Version},
    tree::{self, about},
};

pub(super) struct ThreeWay<'a> {
    pub(super) parent: &'a Parent<'a>,
    pub(super) base: &'a str,
    pub(super) work: &'a Work,
}

pub(super) struct Merged {
    /// The parent's present files.
    pub(super) present: String,
    /// The result. Where both sides changed a text, it has conflict markers.
    pub(super) tree: String,
    pub(super) conflicts: Vec<PathBuf>,
    /// The parent's filtered files.
    filtered: BTreeSet<PathBuf>,
    /// The commits that git names in those markers.
    labels: [String; 2],
}

impl ThreeWay<'_> {
    pub(super) fn git(&self) -> Git {
        self.parent.checkout.git.at(&self.parent.checkout.root)
    }

    /// The parent's files, with any ignored one that stands where `changes` add one.
    pub(super) async fn present(&self, changes: &[Change]) -> Result<Snapshot, String> {
        self.parent.snapshot(changes.iter().map(|it| it.path.clone()).collect()).await
    }

    /// Merges `changes`, which are only some of the agent's if it `is_partial`.
    pub(super) async fn merge(
        &self,
        changes: &[Change],
        is_partial: bool,
    ) -> Result<Merged, String> {
        let (git, base) = (self.git(), &[self.base]);
        let snapshot = self.present(changes).await?;
        let chosen = match is_partial {
            true => git.with_index(&snapshot.index()).tree_after(self.base, changes).await?,
            false => format!("{}^{{tree}}", self.work.tip),
        };

        // With both sides put straight on the base, git takes that for their common ancestor.
        let ours = git.new_commit(&snapshot.tree, base, "The parent's files").await?;
        let theirs = git.new_commit(&chosen, base, "The sub-agent's files").await?;
        let merge = git.args(["merge-tree", "--write-tree", "-z", "--name-only", "--no-messages"]);
        let (_, output) = merge.args([&ours, &theirs]).answer().await.map_err(|cause| {
            if cause.contains("usage:") { "merging needs git 2.38 or later".into() } else { cause }
        })?;
        let mut fields = git::fields(&output);
        let tree = String::from_utf8_lossy(fields.next().ok_or("git merge-tree gave no result")?);
        // Where a file and a folder want one name, git reports the file as `NAME~COMMIT`.
        let suffixes = [format!("~{ours}"), format!("~{theirs}")];
        let plain = |name: &[u8]| {
            let bare = suffixes.iter().find_map(|suffix| name.strip_suffix(suffix.as_bytes()));
            git::path(bare.unwrap_or(name))
        };
        Ok(Merged {
            present: snapshot.tree.clone(),
            tree: tree.into_owned(),
            conflicts: fields.map(plain).collect::<BTreeSet<_>>().into_iter().collect(),
            filtered: snapshot.filtered.clone(),
            labels: [ours, theirs],
        })
    }

    /// The parts of the files in conflict where the sides differ, each between markers.
    pub(super) async fn both_sides(&self, merged: &Merged) -> Result<String, String> {
        if merged.conflicts.is_empty() {
            return Ok(String::new());
        }
        let only = merged.conflicts.iter().map(|path| branch::pathspec("literal", path)).collect();
        let diff =
            branch::diff(&self.git(), [&merged.present, &merged.tree], &["--patch"], only).await?;
        let marked = String::from_utf8_lossy(&merged.relabel(diff.as_bytes())).into_owned();
        Ok(self.unmarked_sides(merged).await? + &marked)
    }

    /// A line for each conflict that markers cannot show.
    async fn unmarked_sides(&self, merged: &Merged) -> Result<String, String> {
        let git = self.git();
        let parents = git.changes(self.base, &merged.present).await?;
        let agents = git.changes(self.base, &self.work.tip).await?;
        let merges = git.changes(&merged.present, &merged.tree).await?;
        let line = |path: &PathBuf| {
            let deletes =
                |all: &[Change]| all.iter().any(|it| it.path == *path && it.new.is_none());
            let story = match (deletes(&parents), deletes(&agents)) {
                (true, false) => "you deleted it, and the sub-agent changed it",
                (false, true) => "you changed it, and the sub-agent deleted it",
                _ if merges.iter().any(|it| it.path == *path) => return None,
                _ => "both of you changed it, and it cannot be merged as text",
            };
            Some(format!("{}: {story}.\n", path.display()))
        };
        Ok(merged.conflicts.iter().filter_map(line).collect())
    }

    /// Whether the parent has changed a file that git does not hold, as the agent has too.
    pub(super) fn is_contested(&self, output: &Output) -> bool {
        let theirs = self.parent.checkout.root.join(&output.path);
        let content = |path: &Path| open::for_reading(path).and_then(std::io::read_to_string).ok();
        let is_alike = || {
            output.file.as_deref().and_then(content).is_some_and(|it| Some(it) == content(&theirs))
        };
        door::inspect(&theirs).ok().as_ref().map(Version::of) != output.earlier && !is_alike()
    }

    /// Puts the agent's work on top of the parent's present files, with the conflicts marked.
    /// Returns the new base, and what the agent must be told.
    pub(super) async fn catch_up(&self, branch: &mut Branch) -> Result<(String, String), String> {
        let (git, Checkout { home, note, .. }) = (self.git(), &self.parent.checkout);
        let _no_merge = home.lock(note, Turn::Snapshot, self.parent.cancel).await?;
        let merged = self.merge(&git.changes(self.base, &self.work.tip).await?, false).await?;
        let base = self.parent.commit(&merged.present).await?;
        let tip =
            git.new_commit(&merged.tree, &[&self.work.tip, &base], "Mark the conflicts").await?;

        let mut conflicts = branch.checkout.unresolved();
        conflicts.extend(merged.conflicts.iter().cloned());
        branch.switch_files(&tip).await?;
        let mut unchanged = merged.filtered.clone();
        self.work.outputs.iter().for_each(|output| _ = unchanged.remove(&output.path));
        branch.take_filtered(self.parent, unchanged).await?;
        for path in merged.conflicts.iter().map(|path| branch.checkout.root.join(path)) {
            if let Ok(text) = open::read(&path, MAX_MERGED_BYTES) {
                fs::write(&path, merged.relabel(&text)).map_err(about(&path))?;
            }
        }
        let by_hand = self.hand_over_contested(branch, &mut conflicts)?;
        branch.set_tip(&tip, Some(&self.work.tip)).await?;
        let own = &mut branch.checkout.note;
        (own.base, own.has_conflict) = (Some(base.clone()), false);
        branch.checkout.note_conflicts(&conflicts);
        branch.save_note()?;
        branch.make_own_git(&base).await?;

        let mut briefing = "Your work could not be merged, so it has been put on top of your \
                            parent's present files."
            .to_owned();
        if !conflicts.is_empty() {
            let names: Vec<_> = conflicts.iter().map(|it| it.display().to_string()).collect();
            briefing += &format!(
                " These are in conflict: {}. Combine the two sides between each `<<<<<<< {}` and \
                 `>>>>>>> {}`, and remove the markers.",
                tree::list(&names),
                SIDES[0],
                SIDES[1],
            );
        }
        if !branch.checkout.note.unmarked.is_empty() {
            briefing += " A file without markers stays in conflict until you change it, remove it, \
                         or `touch` it to keep it as it is.";
            // Another machine has no history.
            briefing.extend(self.parent.rights.machine.is_none().then(|| {
                format!(
                    " If git holds it, your earlier version is `git show {}:PATH`.",
                    self.work.tip
                )
            }));
        }
        Ok((base, briefing + &by_hand))
    }

    /// Marks the conflict in each file that git does not hold, and adds it to `conflicts`. Returns
    /// what the agent must be told of those that are not text on both sides.
    fn hand_over_contested(
        &self,
        branch: &Branch,
        conflicts: &mut BTreeSet<PathBuf>,
    ) -> Result<String, String> {
        let Checkout { home, root: own, .. } = &branch.checkout;
        let (mut manifest, mut told) = (home.manifest(branch.agent), String::new());
        let Parent { readable, checkout: Checkout { root, .. }, .. } = self.parent;
        let is_open = |it: &&Output| {
            it.is_meant && self.is_contested(it) && readable.allows_file(&root.join(&it.path))
        };
        for output in self.work.outputs.iter().filter(is_open) {
            let (name, theirs) = (output.name(), root.join(&output.path));
            if let (Some(file), Some(sides)) = (&output.file, self.sides_of(output)) {
                fs::write(file, sides).map_err(about(file))?;
            } else if output.file.is_none() {
                tree::copy_all(&theirs, &own.join(&output.path)).map_err(about(&theirs))?;
                told +=
                    &format!(" Your parent has changed {name}, which you deleted, so it is back.");
            } else {
                let copy = home.side(branch.agent).join("parent").join(&output.path);
                tree::copy_all(&theirs, &copy).map_err(about(&copy))?;
                let copy = copy.display();
                told += &format!(" Your parent has changed {name} too; combine yours with {copy}.");
            }
            conflicts.insert(output.path.clone());
            super::outputs::absorb(&mut manifest, root, [&output.path]);
        }
        home.write_manifest(branch.agent, &manifest).map(|()| told)
    }

    /// The parent's and the agent's version of `output` between conflict markers, if both are text.
    pub(super) fn sides_of(&self, output: &Output) -> Option<String> {
        let text = |path: &Path| {
            let text = String::from_utf8(open::read(path, MAX_MERGED_BYTES).ok()?).ok()?;
            Some(if text.ends_with('\n') { text } else { text + "\n" })
                .filter(|it| !it.contains('\0'))
        };
        let theirs = text(&self.parent.checkout.root.join(&output.path))?;
        let own = text(output.file.as_ref()?)?;
        Some(format!("<<<<<<< {}\n{theirs}=======\n{own}>>>>>>> {}\n", SIDES[0], SIDES[1]))
    }
}

impl Merged {
    /// `text` with the sides' names in its markers.
    fn relabel(&self, text: &[u8]) -> Vec<u8> {
        let relabel = |line: &[u8]| {
            let mut sides = self.labels.iter().zip(SIDES).zip(["<<<<<<< ", ">>>>>>> "]);
            let relabelled = sides.find_map(|((label, side), marker)| {
                let text = str::from_utf8(line).ok().filter(|it| it.contains(marker))?;
                text.contains(label).then(|| text.replacen(label, side, 1).into_bytes())
            });
            relabelled.unwrap_or_else(|| line.to_vec())
        };
        text.split_inclusive(|&byte| byte == b'\n').flat_map(relabel).collect()
    }
}
