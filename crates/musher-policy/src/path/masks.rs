//! Finding the files that the sandbox must restrict: hidden places, and what path rules match.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fs::{self, FileType},
    mem,
    path::{Path, PathBuf},
};

use musher_protocol::Rights;

use super::{
    Scope,
    protected::is_tool_made,
    scope::{Hit, List},
    searches::{Findings, Searches},
};
use crate::{
    Policy,
    path_pattern::Anchor,
    resolve::{Access, real},
};

/// Directory entries looked at for one command.
const MAX_ENTRIES: usize = 1_000_000;
/// Paths restricted for one command. Each is a mount.
const MAX_MASKS: usize = 4096;

/// Folders that hold what tools made or fetched. Searching them before each command would take
/// longer than most commands do, so only a pattern that starts inside one reaches into it.
const UNSEARCHED_NAMES: [&str; 2] = [".git", "node_modules"];

/// The existing paths that the sandbox must restrict, resolved and sorted.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Masks {
    /// Files and folders that must not be read or written.
    pub hidden: Vec<PathBuf>,
    /// Files and folders that must not be written.
    pub read_only: Vec<PathBuf>,
}

impl Policy {
    /// What the sandbox must restrict for one command, besides the guarded and protected paths.
    /// Only path rules make it search. On an error, which is written for the model, do not run it.
    pub fn masks(&self, rights: &Rights, searches: &Searches) -> Result<Masks, String> {
        let scope = Scope::of_commands(self, rights);
        let hidden = scope.hidden_parts().into_iter().collect();
        let mut search = Search { scope: &scope, hidden, read_only: BTreeSet::new(), entries: 0 };
        for (start, depth) in search.starts() {
            searches.update(&scope, &start, depth, |it| search.explore(&start, depth, it))?;
        }
        search.mirror_in_worktrees();
        let hidden = outermost(&search.hidden, &BTreeSet::new());
        let read_only = outermost(&search.read_only, &search.hidden);
        if hidden.len() + read_only.len() > MAX_MASKS {
            return Err(too_wide(&format!("match more than {MAX_MASKS} files")));
        }
        Ok(Masks { hidden, read_only })
    }
}

struct Search<'a> {
    scope: &'a Scope,
    hidden: BTreeSet<PathBuf>,
    read_only: BTreeSet<PathBuf>,
    entries: usize,
}

impl Search<'_> {
    /// Where to look, and how deep. A folder whose whole content is matched is noted at once, so
    /// that files made in it later are covered too.
    fn starts(&mut self) -> BTreeMap<PathBuf, usize> {
        let scope = self.scope;
        let mut starts = BTreeMap::new();
        for list in &scope.lists {
            let rules = scope.rules(list);
            let has_exceptions = rules.iter().any(|rule| rule.pattern.is_exception);
            for (rule, bases) in rules.iter().zip(&list.bases) {
                let is_whole = !has_exceptions && rule.pattern.is_whole();
                let bases =
                    if rule.pattern.anchor == Anchor::Anywhere { &scope.roots } else { bases };
                for base in bases {
                    if is_whole && !self.is_partly_agreed(list) {
                        self.note(list, &Hit { rule: &rule.text, path: base });
                    } else {
                        let depth = starts.entry(base.clone()).or_default();
                        *depth = rule.pattern.depth().max(*depth);
                    }
                }
            }
        }
        starts
    }

    /// Whether the person may have agreed to single files that `list` matches.
    fn is_partly_agreed(&self, list: &List) -> bool {
        let rights = &self.scope.rights;
        list.effect == super::Effect::Ask
            && !(rights.approved.is_empty() && rights.grants.is_empty())
    }

    /// Notes what the rules match down to `depth` below `start`, and lists only what has changed.
    fn explore(&mut self, start: &Path, depth: usize, found: &mut Findings) -> Result<(), String> {
        let scope = self.scope;
        for list in &scope.lists {
            if let Some(hit) = scope.hit(list, start, start.is_dir()) {
                self.note(list, &hit);
            }
        }
        let mut due = mem::take(&mut found.unwatched);
        due.extend(found.watch.iter_mut().flat_map(|watch| watch.take_changes()));
        let due = outermost(&self.within_reach(start, &due), &BTreeSet::new());
        let is_due = |name: &Path| due.binary_search_by(|it| it.as_path().cmp(name)).is_ok();
        for name in mem::take(&mut found.matched) {
            if !name.ancestors().any(is_due) {
                self.revisit(start, name, found);
            }
        }

        let mut folders = Vec::new();
        for name in due.into_iter().filter(|name| name.iter().count() <= depth) {
            let is_start = name.as_os_str().is_empty();
            if is_start || self.revisit(start, name.clone(), found).is_some_and(|it| it.is_dir()) {
                folders.push(name);
            }
        }
        while let Some(name) = folders.pop() {
            if name.iter().count() == depth || is_never_searched(&name) {
                continue;
            }
            let folder = start.join(&name);
            let is_open = !self.is_passed_over(start, &name);
            let is_watched = is_open && found.watch.as_ref().is_some_and(|it| it.watch(&name));
            // What Musher cannot list, the command cannot either.
            let entries = is_open.then(|| fs::read_dir(&folder).ok()).flatten();
            if !is_watched || entries.is_none() {
                found.unwatched.insert(name.clone());
            }
            for entry in entries.into_iter().flatten().flatten() {
                self.entries += 1;
                if self.entries > MAX_ENTRIES {
                    return Err(too_wide(&format!("need a search of over {MAX_ENTRIES} files")));
                }
                let Ok(kind) = entry.file_type() else { continue };
                let inner = || name.join(entry.file_name());
                found.matched.extend(self.visit(&entry.path(), kind).then(inner));
                folders.extend(kind.is_dir().then(inner));
            }
        }
        Ok(())
    }

    /// Each of `names`, or else the outermost folder above it that a search would not enter. A
    /// folder keeps its watch when it is moved, hidden or marked as a cache.
    fn within_reach(&self, start: &Path, names: &BTreeSet<PathBuf>) -> BTreeSet<PathBuf> {
        let mut verdicts = HashMap::new();
        let is_closed = |folder: &Path| {
            !start.join(folder).symlink_metadata().is_ok_and(|it| it.is_dir())
                || is_never_searched(folder)
                || self.is_passed_over(start, folder)
        };
        let mut reached = BTreeSet::new();
        for name in names {
            let above = name.ancestors().skip(1);
            let closed = above.filter(|it| *verdicts.entry(*it).or_insert_with(|| is_closed(it)));
            reached.insert(closed.last().unwrap_or(name).to_owned());
        }
        reached
    }

    /// Whether the folder `name` needs no search, for a reason that may pass.
    fn is_passed_over(&self, start: &Path, name: &Path) -> bool {
        let folder = start.join(name);
        self.hidden.contains(&folder) || !name.as_os_str().is_empty() && is_tool_made(&folder)
    }

    /// As [`Search::visit`], for a path that no listing has given. Gives its kind, if it exists.
    fn revisit(&mut self, start: &Path, name: PathBuf, found: &mut Findings) -> Option<FileType> {
        let path = start.join(&name);
        let kind = path.symlink_metadata().ok()?.file_type();
        found.matched.extend(self.visit(&path, kind).then_some(name));
        Some(kind)
    }

    /// Notes the rules that match `path`. Tells whether any does, or would if it is a link and came
    /// to lead elsewhere.
    fn visit(&mut self, path: &Path, kind: FileType) -> bool {
        let (scope, mut is_matched) = (self.scope, false);
        let is_folder = kind.is_dir() || (kind.is_symlink() && path.is_dir());
        for list in &scope.lists {
            let hit = scope.hit_at(list, path, is_folder).inspect(|hit| self.note(list, hit));
            is_matched |= hit.is_some()
                || kind.is_symlink() && scope.hit_at(list, path, !is_folder).is_some();
        }
        is_matched
    }

    fn note(&mut self, list: &List, hit: &Hit<'_>) {
        if self.scope.binds(list, hit) && hit.path.exists() {
            match list.access {
                Access::Read => self.hidden.insert(real(hit.path)),
                Access::Write => self.read_only.insert(real(hit.path)),
            };
        }
    }

    /// Hides the copies of hidden files that other agents' worktrees hold, without a search of each.
    fn mirror_in_worktrees(&mut self) {
        let scope = self.scope;
        let inside = |path: &PathBuf| {
            scope.roots.iter().find_map(|root| Some(path.strip_prefix(root).ok()?.to_owned()))
        };
        let names: BTreeSet<_> = self.hidden.iter().filter_map(inside).collect();
        let Some(folder) = scope.worktrees.as_ref().filter(|_| !names.is_empty()) else { return };
        for worktree in fs::read_dir(folder).into_iter().flatten().flatten() {
            let worktree = worktree.path();
            let places: BTreeSet<_> = scope.places_in(&worktree).collect();
            for place in places.iter().filter(|place| place.is_dir()) {
                let copies = names.iter().map(|name| place.join(name));
                // Another agent could point a link at anything.
                self.hidden.extend(copies.filter(|copy| copy.exists() && real(copy) == *copy));
            }
        }
    }
}

fn is_never_searched(folder: &Path) -> bool {
    UNSEARCHED_NAMES.iter().any(|name| folder.ends_with(name))
}

/// The `paths` that lie neither inside one another nor in `covered`.
fn outermost(paths: &BTreeSet<PathBuf>, covered: &BTreeSet<PathBuf>) -> Vec<PathBuf> {
    let is_needed = |path: &&PathBuf| {
        !path.ancestors().any(|above| covered.contains(above))
            && !path.ancestors().skip(1).any(|above| paths.contains(above))
    };
    paths.iter().filter(is_needed).cloned().collect()
}

fn too_wide(problem: &str) -> String {
    format!(
        "The command was not run: the path rules in [permissions] {problem}, which is more than the \
         sandbox can enforce. Tell the user to name folders in them, as in `read(config/secrets/)`."
    )
}
