//! The commits that a command's changes outside the session's folder are compared with.

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
};

use super::content::Content;
use crate::{
    git::{self, Blob, Git},
    undo::{
        guard::history::bases,
        turns::{lines_of, wait_for},
    },
};

/// Commits of the user's on which `HEAD` builds, and stashes, that are looked at.
const MAX_COMMITS: usize = 8;
/// Branches that a command may have taken files from without moving `HEAD`.
const MAX_BRANCHES: usize = 16;
/// The commits that git is in the middle of applying.
const INCOMING: [&str; 3] = ["MERGE_HEAD", "CHERRY_PICK_HEAD", "REBASE_HEAD"];
/// The commits into which a command may just have put a file's content.
const HOLDING: [&str; 3] = ["HEAD@{1}", "refs/stash", "refs/stash^3"];

/// A commit's files, by their path from the top of the repository.
type Tree = HashMap<PathBuf, Blob>;

/// The repository before a command's git work reaches it.
pub(super) struct Before {
    /// `HEAD`, what git was in the middle of applying, and the latest branches.
    tips: Vec<String>,
    is_merging: bool,
    stashes: Vec<String>,
    /// The length of `HEAD`'s log.
    moves: usize,
}

pub(super) struct Trees {
    git: Git,
    /// Those that no agent made.
    users: Vec<Tree>,
    /// Those from which git may just have taken a file, or a side of a merge.
    sources: Vec<Tree>,
    holding: Vec<Tree>,
    /// Whether a merge or the like was under way before the command.
    was_merging: bool,
    head: Option<Tree>,
    /// The paths in git's index.
    indexed: Option<HashSet<PathBuf>>,
    /// The latest stash before the command.
    stashed: Option<Tree>,
    /// The paths whose changes the command itself committed.
    authored: HashSet<PathBuf>,
}

impl Before {
    /// It blocks.
    pub(super) fn read(git: &Git) -> Self {
        let limit = format!("--max-count={MAX_COMMITS}");
        let resolve = |name| lines_of(git.args(["rev-parse", "--quiet", "--verify", name]));
        let branches =
            git.args(["for-each-ref", "--sort=-committerdate", "--format=%(objectname)"]);
        let branches =
            branches.args([&format!("--count={MAX_BRANCHES}"), "refs/heads", "refs/remotes"]);
        let incoming = Vec::from_iter(INCOMING.into_iter().flat_map(resolve));
        // Git may leave `REBASE_HEAD` behind, but is on no branch while it rebases.
        let is_on_branch = || !lines_of(git.args(["symbolic-ref", "--quiet", "HEAD"])).is_empty();
        Self {
            is_merging: !incoming.is_empty()
                && (incoming != resolve("REBASE_HEAD") || !is_on_branch()),
            tips: [incoming, resolve("HEAD"), lines_of(branches)].concat(),
            stashes: lines_of(git.args(["rev-list", "--walk-reflogs", &limit, "refs/stash"])),
            moves: moves(git).len(),
        }
    }
}

impl Trees {
    /// No agent made the `trusted` commits. It blocks.
    pub(super) fn read(git: Git, trusted: &[String], before: Before) -> Self {
        let read = |commit: &str| {
            let listing = wait_for(git.args(["ls-tree", "-r", "-z", commit]).bytes()).ok()?;
            let blob = |([mode, _, id], path): ([&str; 3], _)| Some((path, Blob::new(mode, id)?));
            Some(git::records(&listing).filter_map(blob).collect())
        };
        let read_all =
            |commits: Vec<String>| Vec::from_iter(commits.iter().filter_map(|it| read(it)));
        let with_untracked = |stash: &String| [stash.clone(), format!("{stash}^3")];
        let mut users = Vec::from_iter(bases(&git, trusted).into_iter().take(MAX_COMMITS));
        users.extend(
            before.stashes.iter().filter(|it| trusted.contains(it)).flat_map(with_untracked),
        );
        let stashes = before.stashes.iter().flat_map(with_untracked);
        let sources = stashes.chain(before.tips.clone()).chain(INCOMING.map(Into::into)).collect();
        let indexed = wait_for(git.args(["ls-files", "-z"]).bytes()).ok();

        let moves = moves(&git);
        let own = moves[..moves.len().saturating_sub(before.moves)].iter().filter_map(|line| {
            let (commit, how) = line.split_once(' ')?;
            let is_plain = how.starts_with("commit") && !how.starts_with("commit (merge)");
            is_plain.then(|| wait_for(git.changes(&format!("{commit}^"), commit)).ok())?
        });
        Self {
            authored: own.flatten().map(|change| change.path).collect(),
            users: read_all(users),
            sources: read_all(sources),
            holding: read_all(HOLDING.map(Into::into).into()),
            was_merging: before.is_merging,
            head: read("HEAD"),
            indexed: indexed.map(|names| git::fields(&names).map(git::path).collect()),
            stashed: before.stashes.first().and_then(|it| read(it)),
            git,
        }
    }

    /// Whether git can bring `content` back to `path`.
    pub(super) fn hold(&self, path: &Path, content: &Content) -> bool {
        let mut trees = self.users.iter().chain(&self.sources).chain(&self.holding);
        trees.any(|tree| has(tree, path, Some(content)))
            || (self.was_merging || content.has_conflict())
                && content.is_merge_of(&self.versions(path))
    }

    /// Whether one of the user's commits has `content`, or nothing, at `path`.
    pub(super) fn is_users(&self, path: &Path, content: Option<&Content>) -> bool {
        self.users.iter().any(|tree| has(tree, path, content))
    }

    /// Whether it is git, and not the command's own writing, that has made `new` of `old`.
    pub(super) fn is_gits(
        &self,
        path: &Path,
        old: Option<&Content>,
        new: Option<&Content>,
    ) -> bool {
        let Some(content) = new else {
            return self.indexed.iter().any(|paths| !paths.contains(path))
                || self.stashed.iter().any(|tree| has(tree, path, None));
        };
        self.committed(path).any(|blob| content.is(blob)) || {
            let mut versions = self.versions(path);
            versions.extend(old.map(|it| it.bytes.clone()));
            content.is_merge_of(&versions)
        }
    }

    /// Whether `new` is a merge that keeps the unsaved lines of `old`, as when one command stashes
    /// them, switches branches and pops them.
    pub(super) fn is_carried_over(&self, path: &Path, old: &Content, new: &Content) -> bool {
        !self.committed(path).any(|blob| new.is(blob)) && new.keeps(old, &self.versions(path))
    }

    fn committed(&self, path: &Path) -> impl Iterator<Item = &Blob> {
        let head = self.head.as_ref().filter(|_| !self.authored.contains(path));
        self.users.iter().chain(&self.sources).chain(head).filter_map(move |tree| tree.get(path))
    }

    fn versions(&self, path: &Path) -> HashSet<Vec<u8>> {
        let ids = HashSet::<_>::from_iter(self.committed(path).map(|blob| &blob.id));
        let read = |id: &String| wait_for(self.git.args(["cat-file", "blob", id]).bytes()).ok();
        ids.into_iter().filter_map(read).collect()
    }
}

fn has(tree: &Tree, path: &Path, content: Option<&Content>) -> bool {
    match (tree.get(path), content) {
        (Some(blob), Some(content)) => content.is(blob),
        (blob, content) => blob.is_none() && content.is_none(),
    }
}

/// Each commit that `HEAD` has moved to and how, the latest first.
fn moves(git: &Git) -> Vec<String> {
    lines_of(git.args(["log", "--walk-reflogs", "--no-show-signature", "--format=%H %gs", "HEAD"]))
}
