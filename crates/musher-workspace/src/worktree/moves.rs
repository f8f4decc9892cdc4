//! Finds the moves among a merge's changes. Git records neither those nor most permissions, and a
//! private file must not become public by getting a new name.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    ffi::OsStr,
    path::Path,
};

use musher_host::{disk, door};

use super::three_way::ThreeWay;
use crate::{git::Change, tree};

/// For each file that `changes` add, the removed one that it most likely was.
pub(super) fn origins(changes: &[Change]) -> HashMap<&Path, &Change> {
    let removed = || changes.iter().filter(|change| change.new.is_none());
    let by_ending = BTreeMap::from_iter(removed().map(|it| (backwards(&it.path), it)));
    let by_content: HashMap<_, _> =
        removed().filter_map(|it| Some((&it.old.as_ref()?.id, it))).collect();
    let origin = |added: &Change| {
        let ending = backwards(&added.path);
        // In this order, the path with the longest ending in common is a neighbour.
        let near =
            [by_ending.range(..ending.clone()).next_back(), by_ending.range(ending..).next()];
        let shared = |old: &&Change| shared_ending(&old.path, &added.path);
        let namesake = near.into_iter().flatten().map(|(_, old)| *old).max_by_key(shared);
        let id = &added.new.as_ref()?.id;
        let same_content = || by_content.get(id).copied().filter(|_| !id.is_empty());
        namesake.filter(|old| shared(old) > 0).or_else(same_content)
    };
    let added = changes.iter().filter(|change| change.old.is_none());
    added.filter_map(|change| Some((&*change.path, origin(change)?))).collect()
}

/// A warning of what renamed folders have left without a `.gitignore`, such as installed packages.
pub(super) async fn left_behind(merged: &ThreeWay<'_>, changes: &[Change]) -> Option<String> {
    let moved = origins(changes).into_values().filter(|old| old.path.ends_with(".gitignore"));
    let (root, mut left) = (&merged.parent.checkout.root, Vec::new());
    for folder in BTreeSet::from_iter(moved.filter_map(|old| old.path.parent())) {
        let in_work = format!("{}:{}", merged.work.tip, folder.display());
        if merged.git().resolve(&in_work).await.is_ok_and(|found| found.is_none()) {
            let names = disk::entries(door::through(&root.join(folder)).into_owned());
            left.extend(names.map(|it| folder.join(it.file_name()).display().to_string()));
        }
    }
    let warning = format!("These have lost their `.gitignore`: {}.", tree::list(&left));
    (!left.is_empty()).then(|| warning + " Move or remove them before you commit.")
}

fn backwards(path: &Path) -> Vec<&OsStr> {
    path.iter().rev().collect()
}

fn shared_ending(one: &Path, other: &Path) -> usize {
    one.iter().rev().zip(other.iter().rev()).take_while(|(a, b)| a == b).count()
}
