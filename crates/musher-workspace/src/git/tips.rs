//! Keeps every commit that a ref has named within reach, whatever becomes of the ref.

use std::{
    collections::{BTreeMap, HashSet},
    fs,
    path::Path,
};

use super::{Git, Notes, OWN_REFS};

/// What a repository's refs and stashes name: for each object, one of its names.
#[derive(Clone, Default)]
pub(crate) struct Tips(pub(super) BTreeMap<String, String>);

const STASH: &str = "refs/stash";

impl Tips {
    /// It fails if a ref names nothing.
    pub(crate) async fn read(git: &Git, common: &Path) -> Result<Self, String> {
        let (_, refs) = git.args(["show-ref", "--head", "--dereference"]).answer().await?;
        let refs = String::from_utf8_lossy(&refs);
        let stashes = fs::read(common.join("logs").join(STASH)).unwrap_or_default();
        let stashes = String::from_utf8_lossy(&stashes);
        let stashes = stashes.lines().filter_map(|line| Some((line.split(' ').nth(1)?, STASH)));
        let named = refs.lines().filter_map(|line| line.split_once(' ')).chain(stashes);
        Ok(Self(named.map(|(id, name)| (id.into(), name.into())).collect()))
    }

    /// Leaves out what was kept when an agent itself dropped it.
    pub(crate) fn forget_kept(&mut self) {
        self.0.retain(|_, name| !name.starts_with(OWN_REFS));
    }

    /// Leaves out what `git`'s `HEAD` or the `known` lead to. If any remain, gives their history
    /// without the known, as input for `git rev-list`.
    pub(crate) async fn retain_apart(
        &mut self,
        git: &Git,
        known: &Self,
    ) -> Result<Option<String>, String> {
        self.0.retain(|id, _| !known.0.contains_key(id));
        let excluded: String = known.0.keys().flat_map(|id| ["^", id, "\n"]).collect();
        let revisions =
            |tips: &Self| String::from_iter(tips.0.keys().flat_map(|id| [id, "\n"])) + &excluded;
        let list = git.args(["rev-list", "--ignore-missing", "--stdin", "--not", "HEAD"]);
        let apart = list.input(revisions(self)).text().await?;
        let apart = HashSet::<_>::from_iter(apart.lines());
        self.0.retain(|id, _| apart.contains(&**id));
        Ok((!self.0.is_empty()).then(|| revisions(self)))
    }

    /// Gives a ref to the commit that `HEAD` was at before its last move, if it has none. Returns that.
    pub(crate) async fn keep_previous(git: &Git) -> Option<String> {
        let previous = Self([(git.resolve("HEAD@{1}").await.ok()??, String::new())].into());
        Some(previous.keep_unreachable(git).await.ok()?.pop()?.1)
    }

    /// Gives a ref to each of these that is no longer within reach of the refs `now`.
    pub(super) async fn keep_lost(
        mut self,
        git: &Git,
        now: &Self,
        notes: &mut Notes,
    ) -> Result<(), String> {
        self.0.retain(|id, _| !now.0.contains_key(id));
        for (name, kept) in self.keep_unreachable(git).await? {
            // A stash that was popped is no news.
            if name != STASH {
                notes.lines.push(format!("The commit that {name} named is kept as {kept}."));
            }
        }
        Ok(())
    }

    /// Gives a ref to each commit that none of `git`'s refs leads to. Returns its
    /// old name and its new.
    pub(crate) async fn keep_unreachable(&self, git: &Git) -> Result<Vec<(&str, String)>, String> {
        if self.0.is_empty() {
            return Ok(Vec::new());
        }
        let ids: String = self.0.keys().flat_map(|id| [id, "\n"]).collect();
        let list = git.args(["rev-list", "--ignore-missing", "--stdin", "--not", "--all"]);
        let unreachable = list.input(ids).text().await?;
        let (mut orders, mut kept) = (String::new(), Vec::new());
        for (id, name) in unreachable.lines().filter_map(|id| self.0.get_key_value(id)) {
            let reference = format!("{OWN_REFS}/kept/{id:.12}");
            orders += &format!("update {reference} {id}\n");
            kept.push((name.as_str(), reference));
        }
        if !kept.is_empty() {
            git.args(["update-ref", "--stdin"]).input(orders).bytes().await?;
        }
        Ok(kept)
    }
}
