//! Which of a sandboxed command's changes to a baseline may stay, and what the model is told.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    path::{Path, PathBuf},
};

use musher_host::disk;
use musher_snapshots::{Change, Content, GitPart, Verdict};

use super::{
    Means,
    history::{History, ids_of},
};
use crate::{
    git::{self, Repository, Sifted},
    tree::list,
    undo::turns::wait_for,
};

/// Earlier contents that are remembered.
const MAX_EARLIER: usize = 1024;
/// What narrows an agent's rights, so that removing it widens them, even if it is not committed.
const SETTINGS: [&str; 3] = [".musher", ".claude/settings.json", ".claude/settings.local.json"];

/// What one review leaves to the next.
#[derive(Default)]
pub(super) struct Memory {
    pub(super) history: History,
    /// What commands have been allowed to replace, and may bring back, as `git stash pop` does.
    pub(super) earlier: HashSet<(PathBuf, Content)>,
}

pub(super) struct Judge<'a> {
    pub(super) means: &'a Means,
    pub(super) root: &'a Path,
    /// What tools have written with the person's approval, and what no command could write.
    pub(super) edited: BTreeSet<PathBuf>,
    pub(super) memory: &'a mut Memory,
    pub(super) notes: &'a mut Vec<String>,
}

impl Judge<'_> {
    /// One verdict for each change. It blocks.
    pub(super) fn decide(mut self, changes: &[Change], aside: &Path) -> Vec<Verdict> {
        let revived = self.revive(changes);
        let committed = self.committed(changes);
        let (mut verdicts, mut refused) = (Vec::new(), Vec::new());
        for change in changes {
            let Change { path, part, before, after, .. } = change;
            let mut named = vec![path.display().to_string()];
            let origin = self.origin(change, changes);
            let is_known = |after: &Content| {
                origin == Some(after)
                    || self.memory.earlier.contains(&(path.clone(), after.clone()))
            };
            let verdict = match (part, after) {
                _ if self.edited.contains(path) => Verdict::Accept,
                (_, None) if revived.iter().any(|git_dir| path.starts_with(git_dir)) => {
                    named.clear();
                    Verdict::Reject
                }
                (None, _) if committed.contains(&**path) => Verdict::Accept,
                (Some(_), None) | (Some(GitPart::Head), _) => Verdict::Accept,
                (Some(GitPart::Config), Some(Content::File(_))) => {
                    self.disarm(change, origin, &mut named)
                }
                (Some(GitPart::Commondir | GitPart::Pointer), Some(after))
                    if self.leads_to_guarded(path, after) =>
                {
                    Verdict::Accept
                }
                (None | Some(GitPart::Hook), Some(after)) if is_known(after) => Verdict::Accept,
                _ => Verdict::Reject,
            };
            if verdict != Verdict::Accept {
                refused.extend(named);
            } else if self.memory.earlier.len() < MAX_EARLIER && part.is_none() {
                self.memory.earlier.extend(before.clone().map(|before| (path.clone(), before)));
            }
            verdicts.push(verdict);
        }
        if !refused.is_empty() {
            self.notes.push(format!(
                "Taken back: {}. A sandboxed command cannot change what could run outside the \
                 sandbox; `write` and `edit` ask the user. Any new content is kept in {}",
                list(&refused),
                aside.display()
            ));
        }
        verdicts
    }

    fn is_sessions_folder(&self) -> bool {
        self.root == self.means.context.snapshots.workspace
    }

    /// Puts back the user's nested repositories that have gone from work trees that stay.
    fn revive<'c>(&mut self, changes: &'c [Change]) -> Vec<&'c Path> {
        let gone = changes.iter().filter(|it| it.part == Some(GitPart::Head) && it.after.is_none());
        let stays = |top: &Path| {
            let mut names = disk::entries(self.root.join(top));
            self.memory.history.knows(top) && names.any(|it| it.file_name() != ".git")
        };
        let revived: Vec<_> = (gone.filter_map(|change| change.path.parent()))
            .filter(|it| {
                self.is_sessions_folder() && it.ends_with(".git") && it.parent().is_some_and(stays)
            })
            .filter(|git_dir| self.means.book.revive(git_dir))
            .collect();
        if !revived.is_empty() {
            self.notes.push(format!(
                "Put back: {}. It holds a repository's history, which may be nowhere else. To remove \
                 it, `unsandboxed: true` asks the user.",
                list(&Vec::from_iter(revived.iter().map(|it| it.to_string_lossy())))
            ));
        }
        revived
    }

    /// The protected paths whose change git could have made, with commits that no agent made.
    fn committed<'c>(&self, changes: &'c [Change]) -> HashSet<&'c Path> {
        let (mut committed, mut by_top) = (HashSet::new(), BTreeMap::<_, Vec<_>>::new());
        for change in
            changes.iter().filter(|it| it.part.is_none() && !self.edited.contains(&it.path))
        {
            if change.after.is_none() && !self.is_missed(&change.path) {
                committed.insert(&*change.path);
                continue;
            }
            let mut above = change.path.ancestors().skip(1);
            let top =
                above.find(|it| self.root.join(it).join(".git").exists()).unwrap_or(Path::new(""));
            by_top
                .entry(top)
                .or_default()
                .push((change.path.strip_prefix(top).unwrap_or(top), change));
        }
        for (top, changes) in by_top {
            let commits = self.memory.history.commits(self.means, self.root, top);
            let paths: Vec<_> = changes.iter().map(|(path, _)| *path).collect();
            let blobs = commits.as_ref().map(|it| it.blobs(&paths)).unwrap_or_default();
            let has_removals = changes.iter().any(|(_, change)| change.after.is_none());
            let checked_out = commits
                .filter(|_| has_removals)
                .map(|it| it.checked_out(&paths))
                .unwrap_or_default();
            let is_held = |content: &Option<Content>| {
                let Some(Content::File(bytes) | Content::Link(bytes)) = content else {
                    return false;
                };
                ids_of(bytes).iter().any(|id| blobs.contains(id))
            };
            for (path, Change { path: whole, before, after, .. }) in changes {
                let is_setting = SETTINGS.iter().any(|it| whole.starts_with(it));
                let is_gits = match after {
                    Some(_) => is_held(after),
                    None => !checked_out.contains(path) && (!is_setting || is_held(before)),
                };
                committed.extend(is_gits.then_some(&**whole));
            }
        }
        committed
    }

    /// Whether the folder that a removed protected path was for is still there. A worktree's
    /// removals are judged when it is merged.
    fn is_missed(&self, path: &Path) -> bool {
        let is_plain =
            |folder: &&Path| !folder.iter().any(|it| it.as_encoded_bytes().starts_with(b"."));
        let owner = path.ancestors().skip(1).find(is_plain);
        self.is_sessions_folder() && owner.is_some_and(|owner| self.root.join(owner).is_dir())
    }

    /// What a new path held under its old name, if it has only moved with its folder.
    fn origin<'c>(&self, new: &Change, changes: &'c [Change]) -> Option<&'c Content> {
        let is_origin = |old: &&Change| {
            let shared =
                old.path.iter().rev().zip(new.path.iter().rev()).take_while(|(a, b)| a == b);
            let moved = old.path.ancestors().nth(shared.count()).filter(|it| *it != old.path);
            old.part == new.part && moved.is_some_and(|it| !self.root.join(it).is_dir())
        };
        let gone = changes.iter().filter(|old| new.before.is_none() && old.after.is_none());
        let origins = gone.filter(is_origin).filter_map(|old| old.before.as_ref());
        origins.max_by_key(|old| Some(*old) == new.after.as_ref())
    }

    /// Whether a `.git` file or a `commondir` names a git directory that has a guard too.
    fn leads_to_guarded(&self, path: &Path, content: &Content) -> bool {
        let (Content::File(target) | Content::Link(target)) = content else { return false };
        let target = git::path(target.strip_prefix(b"gitdir: ").unwrap_or(target).trim_ascii_end());
        let Ok(target) = self.root.join(path).with_file_name(target).canonicalize() else {
            return false;
        };
        let own = Repository::around(self.root).map(|it| it.common);
        let is_guarded = match own.as_ref().and_then(|own| target.strip_prefix(own).ok()) {
            Some(inside) => inside.starts_with("modules") || inside.starts_with("worktrees"),
            None => target.starts_with(self.root),
        };
        is_guarded && target.join("HEAD").is_file()
    }

    /// Keeps the harmless changes to a `config`, and has `named` hold the others.
    fn disarm(
        &self,
        change: &Change,
        origin: Option<&Content>,
        named: &mut Vec<String>,
    ) -> Verdict {
        let [earlier, later] =
            [change.before.as_ref().or(origin), change.after.as_ref()].map(|it| match it {
                Some(Content::File(config)) => Some(&**config),
                _ => None,
            });
        let (git, file) = (self.means.context.git_in(self.root), self.root.join(&change.path));
        match wait_for(git::sift(&git, file.parent().unwrap_or(&file), earlier, later)) {
            Ok(Sifted { refused, identity, .. }) if refused.is_empty() && identity.is_empty() => {
                Verdict::Accept
            }
            Ok(Sifted { kept, refused, identity }) => {
                let refused = refused.iter().chain(identity.keys());
                *named = refused.map(|it| format!("{it} in {}", change.path.display())).collect();
                Verdict::Rewrite(kept)
            }
            Err(_) => Verdict::Reject,
        }
    }
}
