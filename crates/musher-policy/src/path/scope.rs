//! The path rules as they stand for one agent at one moment.

use std::path::{Path, PathBuf};

use musher_protocol::{Mode, Rights};

use super::places::{Place, places};
use crate::{
    Policy,
    path_pattern::{Anchor, PathPattern, below},
    resolve::{Access, Resolver, real},
    rules::Rule,
};

/// Links can change between calls, so a scope serves one judgement or one walk.
#[derive(Debug, Clone)]
pub(crate) struct Scope {
    pub(super) policy: Policy,
    pub(crate) rights: Rights,
    /// Where the agent's workspace really is.
    pub(crate) workspace: PathBuf,
    /// The agent's workspace and the session's, as named and as resolved.
    pub(super) roots: Vec<PathBuf>,
    pub(super) worktrees: Option<PathBuf>,
    guarded: Vec<PathBuf>,
    pub(super) hidden: Vec<Place>,
    pub(super) lists: Vec<List>,
}

/// What a list of rules does to the paths that it matches.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Effect {
    Deny,
    Ask,
}

/// One layer's deny or ask rules for one kind of access.
#[derive(Debug, Clone)]
pub(super) struct List {
    pub(super) effect: Effect,
    pub(super) access: Access,
    layer: usize,
    /// For each rule, the absolute places at which its pattern starts.
    pub(super) bases: Vec<Vec<PathBuf>>,
}

/// A rule, and the path or the folder above it that the rule matched.
pub(super) struct Hit<'a> {
    pub(super) rule: &'a str,
    pub(super) path: &'a Path,
}

impl Scope {
    /// Without the rules that bind only the file tools.
    pub(crate) fn of_commands(policy: &Policy, rights: &Rights) -> Self {
        let mut scope = Self::new(policy, rights);
        scope.lists.retain(|list| !policy.0.deny.paths[list.layer].spares_commands);
        scope
    }

    pub(crate) fn new(policy: &Policy, rights: &Rights) -> Self {
        let session = &policy.0;
        let mut resolver = Resolver::default();
        let workspace = resolver.real(&rights.workspace);
        let mut scope = Self {
            policy: policy.clone(),
            rights: rights.clone(),
            hidden: places(&session.home, &workspace, rights.mode),
            workspace,
            roots: resolver.with_real_forms([rights.workspace.clone(), session.workspace.clone()]),
            worktrees: session.worktrees.as_deref().map(|it| resolver.real(it)),
            guarded: resolver.with_real_forms(session.guarded.iter().cloned()),
            lists: Vec::new(),
        };
        let effects = match rights.mode {
            Mode::ReadOnly | Mode::Ask | Mode::Auto => [Effect::Deny, Effect::Ask].as_slice(),
            Mode::Yolo => &[Effect::Deny],
        };
        for &effect in effects {
            for access in [Access::Read, Access::Write] {
                for layer in 0..session.deny.paths.len() {
                    let mut list = List { effect, access, layer, bases: Vec::new() };
                    let rules = scope.rules(&list).iter();
                    list.bases =
                        rules.map(|rule| scope.bases(&rule.pattern, &mut resolver)).collect();
                    scope.lists.extend((!list.bases.is_empty()).then_some(list));
                }
            }
        }
        scope
    }

    pub(super) fn rules(&self, list: &List) -> &[Rule<PathPattern>] {
        let rules = match list.effect {
            Effect::Deny => &self.policy.0.deny.paths[list.layer],
            Effect::Ask => &self.policy.0.ask.paths[list.layer],
        };
        match list.access {
            Access::Read => &rules.reads,
            Access::Write => &rules.writes,
        }
    }

    fn bases(&self, pattern: &PathPattern, resolver: &mut Resolver) -> Vec<PathBuf> {
        let in_roots = self.roots.iter().map(|root| root.join(relative_base(pattern)));
        match pattern.anchor {
            Anchor::Anywhere => Vec::new(),
            Anchor::Workspace => resolver.with_real_forms(in_roots),
            Anchor::Absolute => resolver.with_real_forms([pattern.base.clone()]),
            Anchor::Slash => resolver.with_real_forms(in_roots.chain([pattern.base.clone()])),
        }
    }

    /// Whether `path` is Musher's own, or shows a process's environment, where the keys are.
    pub(super) fn is_guarded(&self, path: &Path) -> bool {
        self.guarded.iter().any(|guarded| below(guarded, path).is_some())
            || (path.starts_with("/proc") && (path.ends_with("environ") || path.ends_with("mem")))
    }

    /// The rule of `list` that matches `path` or a folder above it. As in gitignore, an exception
    /// cannot take a file back out of a folder that is matched.
    pub(super) fn hit<'a>(
        &'a self,
        list: &List,
        path: &'a Path,
        is_folder: bool,
    ) -> Option<Hit<'a>> {
        let hit_at = |above| self.hit_at(list, above, is_folder || above != path);
        path.ancestors().filter_map(hit_at).last()
    }

    /// The rule of `list` that matches `path` itself.
    pub(super) fn hit_at<'a>(
        &'a self,
        list: &List,
        path: &'a Path,
        is_folder: bool,
    ) -> Option<Hit<'a>> {
        let twins = self.twins_of_workspace(path);
        let floor = self.floor(path, &twins);
        let (rule, _) = self.rules(list).iter().zip(&list.bases).rev().find(|(rule, bases)| {
            let pattern = &rule.pattern;
            let matches = |base: &Path| pattern.matches(base, path, is_folder);
            let in_twin = |twin: &PathBuf| matches(&twin.join(relative_base(pattern)));
            match pattern.anchor {
                Anchor::Anywhere => matches(floor),
                Anchor::Absolute => bases.iter().any(|base| matches(base)),
                Anchor::Workspace | Anchor::Slash => {
                    bases.iter().any(|base| matches(base)) || twins.iter().any(in_twin)
                }
            }
        })?;
        (!rule.pattern.is_exception).then_some(Hit { rule: &rule.text, path })
    }

    /// The places that may stand for the session's workspace in the worktree that holds `path`.
    fn twins_of_workspace(&self, path: &Path) -> Vec<PathBuf> {
        let worktree = self.worktrees.as_ref().and_then(|folder| {
            Some(folder.join(path.strip_prefix(folder).ok()?.components().next()?))
        });
        let Some(worktree) = worktree else { return Vec::new() };
        self.places_in(&worktree).filter(|twin| path.starts_with(twin)).collect()
    }

    /// Where the workspace could be in `worktree`. It may be a subfolder of its repository, at a
    /// depth that only git knows, so every ending of its path counts.
    pub(super) fn places_in(&self, worktree: &Path) -> impl Iterator<Item = PathBuf> {
        let endings = self
            .roots
            .iter()
            .flat_map(|root| root.ancestors().filter_map(move |top| root.strip_prefix(top).ok()));
        endings.map(move |ending| worktree.join(ending))
    }

    /// The folder below which a pattern with no anchor applies to `path`. The names of a
    /// workspace and of the folders above it never count: `read(build)` is not about `~/build/app`.
    fn floor<'a>(&self, path: &'a Path, twins: &[PathBuf]) -> &'a Path {
        let is_shared =
            |above: &&Path| self.roots.iter().chain(twins).any(|root| root.starts_with(above));
        path.ancestors().find(is_shared).unwrap_or(path)
    }

    /// Whether an allow rule covers writing the resolved `path`. Relative patterns reach only into
    /// the agent's own workspace, and a link there, which the agent could have made, widens none.
    pub(super) fn allows_writing(&self, path: &Path) -> bool {
        let allow = &self.policy.0.allow;
        let base = |pattern: &PathPattern| match pattern.anchor {
            Anchor::Anywhere | Anchor::Workspace => self.workspace.join(&pattern.base),
            Anchor::Absolute | Anchor::Slash => {
                let inside = self
                    .roots
                    .iter()
                    .find_map(|root| Some(real(root).join(pattern.base.strip_prefix(root).ok()?)));
                inside.unwrap_or_else(|| real(&pattern.base))
            }
        };
        let rules = allow.paths.iter().flat_map(|layer| &layer.writes);
        let last_match = rules.rev().map(|rule| &rule.pattern).find(|pattern| {
            let base = base(pattern);
            path.ancestors().any(|above| pattern.matches(&base, above, above != path))
        });
        match last_match {
            Some(pattern) => !pattern.is_exception,
            None => allow.naming("edit").is_some() && path.starts_with(&self.workspace),
        }
    }

    /// `path` as people and grants name it: the same in every worktree.
    pub(super) fn show(&self, path: &Path) -> String {
        match path.strip_prefix(&self.workspace) {
            Ok(inside) => format!("./{}", inside.display()),
            Err(_) => path.display().to_string(),
        }
    }
}

fn relative_base(pattern: &PathPattern) -> &Path {
    pattern.base.strip_prefix("/").unwrap_or(&pattern.base)
}
