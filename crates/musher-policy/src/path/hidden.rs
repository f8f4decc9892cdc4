//! Judging reads of the places that hold credentials. Outside `yolo` they are treated as an `ask`
//! rule would treat them, except that an `allow` rule for one lifts it.

use std::{
    fs,
    path::{Path, PathBuf},
};

use musher_protocol::Rights;

use super::{
    Scope,
    places::{Place, lists},
};
use crate::{
    Policy, Verdict,
    path_pattern::{PathPattern, below},
    resolve::Access,
};

/// Files and folders that one partly allowed place may be taken apart into.
const MAX_PARTS: usize = 256;

impl Policy {
    /// The hidden places that `rights` do not open, by the names that the user knows them by.
    pub fn hidden_places(&self, rights: &Rights) -> Vec<PathBuf> {
        let scope = Scope::new(self, rights);
        let closed = scope.hidden.iter().filter(|it| !scope.is_opened(it, &it.real));
        closed.map(|place| place.named.clone()).collect()
    }

    /// A cheap test of whether `command` could name a hidden place.
    pub(crate) fn mentions_hidden(&self, command: &str) -> bool {
        let places = lists(&self.0.home).into_iter().flatten();
        let mut names = places.filter_map(|place| place.file_name()?.to_str());
        names.any(|name| command.contains(name))
    }
}

impl Scope {
    /// The question before the absolute `path` is read, if it is hidden.
    pub(super) fn by_hiding(&self, path: &Path) -> Verdict {
        let Some(place) = self.place_hiding(path) else { return Verdict::Allow };
        let name = place.named.display();
        let reason = format!(
            "{name} holds credentials, so it is hidden unless permissions.allow has `read({name})`."
        );
        Verdict::ask(reason, vec![self.grant(Access::Read, &place.named)], &self.rights)
    }

    /// Whether the absolute `path` is hidden from an action that cannot stop to ask.
    pub(super) fn hides(&self, path: &Path) -> bool {
        self.place_hiding(path).is_some_and(|it| !self.is_agreed(Access::Read, &it.named))
    }

    /// What the sandbox must cover: each place whole, unless a rule allows a part of it.
    pub(super) fn hidden_parts(&self) -> Vec<PathBuf> {
        let mut parts = Vec::new();
        for place in &self.hidden {
            let (mut open, mut closed) = (vec![place.real.clone()], Vec::new());
            for _ in 0..MAX_PARTS {
                let Some(path) = open.pop() else { break };
                let reaches_in = |(base, _): (PathBuf, _)| base.starts_with(&path);
                if self.is_opened(place, &path) {
                } else if self.rules_for(place).any(reaches_in)
                    && let Ok(entries) = fs::read_dir(&path)
                {
                    let entries = entries.flatten().filter(|it| !it.path().is_symlink());
                    open.extend(entries.map(|entry| entry.path()));
                } else {
                    closed.push(path);
                }
            }
            parts.extend(if open.is_empty() { closed } else { vec![place.real.clone()] });
        }
        parts
    }

    fn place_hiding(&self, path: &Path) -> Option<&Place> {
        self.hidden.iter().find(|place| {
            let rest = below(&place.real, path).or_else(|| below(&place.named, path));
            rest.is_some_and(|rest| !self.is_allowed(place, &place.real.join(rest)))
        })
    }

    fn is_opened(&self, place: &Place, path: &Path) -> bool {
        self.is_agreed(Access::Read, &place.named) || self.is_allowed(place, path)
    }

    fn is_allowed(&self, place: &Place, path: &Path) -> bool {
        let matches = |(base, pattern): &(PathBuf, &PathPattern)| {
            (pattern.is_whole() && path == base)
                || path.ancestors().any(|above| pattern.matches(base, above, above.is_dir()))
        };
        self.rules_for(place).filter(matches).last().is_some_and(|(_, it)| !it.is_exception)
    }

    /// The allow rules that name `place` or a part of it, each with its resolved start. One as wide
    /// as `read(~/**)` was not written with credentials in mind.
    fn rules_for(&self, place: &Place) -> impl Iterator<Item = (PathBuf, &PathPattern)> {
        let session = &self.policy.0;
        session.own_allow.paths.iter().flat_map(|layer| &layer.reads).filter_map(|rule| {
            let base = session.workspace.join(&rule.pattern.base);
            let rest = below(&place.real, &base).or_else(|| below(&place.named, &base))?;
            Some((place.real.join(rest), &rule.pattern))
        })
    }
}
