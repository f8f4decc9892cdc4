//! Judging reads and writes.

mod git;
mod hidden;
mod masks;
mod places;
mod protected;
mod scope;
mod searches;

use std::{
    fs::FileType,
    path::{Path, PathBuf},
};

pub use git::read_settings;
pub use masks::Masks;
use musher_protocol::{Mode, Rights, text};
pub use places::is_named_like_credentials;
pub use protected::{PROTECTED_PATHS, has_protected_name, is_dependency_folder, is_tool_made};
pub(crate) use scope::Scope;
use scope::{Effect, Hit, List};
pub use searches::{Searches, Watch};

use crate::{
    Policy, Verdict,
    resolve::{Access, Route},
};

/// A verdict on a path, and where the path leads.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct JudgedPath {
    /// Absolute, with no link or `..` in it. It need not exist. Open this, not the name given.
    pub path: PathBuf,
    /// Whether it may be used.
    pub verdict: Verdict,
}

/// Says which entries of a directory walk an agent may see.
#[derive(Debug, Clone)]
pub struct WalkFilter(Scope);

/// Judges many changes quickly, by the links and settings that were last found.
#[derive(Debug, Clone)]
pub struct ChangeFilter(Scope);

impl ChangeFilter {
    /// The verdict on a change to the absolute `path`.
    pub fn judge(&self, path: &Path) -> Verdict {
        let scope = &self.0;
        let route = match Route::follow(path, &scope.workspace) {
            Ok(route) => route,
            Err(problem) => return Verdict::Deny(format!("The path {problem}.")),
        };
        let verdict = scope.by_rules(&route, Access::Write).and(scope.by_mode(&route.end));
        let is_protected = route.names().any(|name| scope.policy.is_protected(name));
        if is_protected { verdict.and(scope.by_protection(&route)) } else { verdict }
    }
}

impl Policy {
    /// Judges reading or searching `path`: absolute, relative to the agent's workspace, or `~/…`.
    pub fn read(&self, path: &Path, rights: &Rights) -> JudgedPath {
        self.judge_path(path, rights, Scope::on_reading)
    }

    /// Judges creating, changing or deleting `path`.
    pub fn write(&self, path: &Path, rights: &Rights) -> JudgedPath {
        self.judge_path(path, rights, Scope::on_writing)
    }

    /// The judge of changes that any tool or command may have made.
    pub fn change_filter(&self, rights: &Rights) -> ChangeFilter {
        ChangeFilter(Scope::new(self, rights))
    }

    /// The filter for one directory walk.
    pub fn walk_filter(&self, rights: &Rights) -> WalkFilter {
        WalkFilter(Scope::new(self, rights))
    }

    fn judge_path(
        &self,
        path: &Path,
        rights: &Rights,
        judge: fn(&Scope, &Route) -> Verdict,
    ) -> JudgedPath {
        match Route::follow(path, &rights.workspace) {
            Ok(route) => {
                let verdict = judge(&Scope::new(self, rights), &route);
                JudgedPath { path: route.end, verdict }
            }
            Err(problem) => {
                let name = text::headline(&path.to_string_lossy(), 200);
                let verdict = Verdict::Deny(format!("The path {name:?} {problem}. Use another."));
                JudgedPath { path: rights.workspace.join(path), verdict }
            }
        }
    }
}

impl WalkFilter {
    /// Whether to show, search or enter `path`, found by a walk that began at a
    /// [`JudgedPath::path`], follows no links and enters no folder that this refuses.
    pub fn allows(&self, path: &Path, kind: FileType) -> bool {
        let scope = &self.0;
        if kind.is_symlink() {
            let route = Route::follow(path, &scope.workspace);
            return route.is_ok_and(|route| scope.by_rules(&route, Access::Read) == Verdict::Allow);
        }
        scope.shows(path, |list| scope.hit_at(list, path, kind.is_dir()))
    }

    /// Whether the absolute `path`, met outside a walk, may be shown without a question.
    pub fn allows_file(&self, path: &Path) -> bool {
        self.0.shows(path, |list| self.0.hit(list, path, false))
    }
}

impl Scope {
    /// Whether `path` may be shown without a question. `hit` finds the rule of a list that matches it.
    fn shows<'a>(&self, path: &Path, hit: impl Fn(&List) -> Option<Hit<'a>>) -> bool {
        let mut lists = self.lists.iter().filter(|list| list.access == Access::Read);
        !self.is_guarded(path)
            && !self.hides(path)
            && !lists.any(|list| hit(list).is_some_and(|hit| self.binds(list, &hit)))
    }

    fn on_reading(&self, route: &Route) -> Verdict {
        self.by_rules(route, Access::Read).and(self.policy.by_name("read", &self.rights))
    }

    fn on_writing(&self, route: &Route) -> Verdict {
        let by_name = self.policy.by_name("edit", &self.rights);
        let by_rules = self.by_rules(route, Access::Write).and(by_name);
        by_rules.and(self.by_mode(&route.end)).and(self.by_protection(route))
    }

    /// What the guards, the hidden places and the deny and ask rules say of every name on `route`.
    pub(crate) fn by_rules(&self, route: &Route, access: Access) -> Verdict {
        let is_folder = !self.lists.is_empty() && route.end.is_dir();
        let mut verdict = Verdict::Allow;
        for name in route.names() {
            if self.is_guarded(name) {
                return Verdict::Deny(format!(
                    "{} holds Musher's own settings, keys or sessions, which no agent may reach. \
                     Go on without it.",
                    name.display()
                ));
            }
            verdict = verdict.and(self.by_hiding(name));
            // An edit shows and tests what a file holds, so the rules on reading bind it too.
            let lists =
                self.lists.iter().filter(|list| list.access == access || access == Access::Write);
            for list in lists {
                if let Some(hit) = self.hit(list, name, is_folder) {
                    verdict = verdict.and(self.on_hit(list, &hit, access));
                }
            }
        }
        verdict
    }

    fn on_hit(&self, list: &List, hit: &Hit<'_>, access: Access) -> Verdict {
        let doing = match access {
            Access::Read => "reading",
            Access::Write => "changing",
        };
        let action = format!("{doing} {}", self.show(hit.path));
        match list.effect {
            Effect::Deny => Verdict::forbidden(&action, hit.rule),
            Effect::Ask => {
                Verdict::ruled(&action, hit.rule, self.grant(list.access, hit.path), &self.rights)
            }
        }
    }

    /// Whether `hit` restricts an action that cannot stop to ask.
    fn binds(&self, list: &List, hit: &Hit<'_>) -> bool {
        list.effect == Effect::Deny || !self.is_agreed(list.access, hit.path)
    }

    fn is_agreed(&self, access: Access, path: &Path) -> bool {
        let approved = self.rights.approved.iter().flat_map(|approval| &approval.grants);
        let grant = self.grant(access, path);
        approved.chain(&self.rights.grants).any(|given| *given == grant)
    }

    fn grant(&self, access: Access, path: &Path) -> String {
        match access {
            Access::Read => format!("read {}", self.show(path)),
            Access::Write => format!("edit {}", self.show(path)),
        }
    }

    fn by_mode(&self, path: &Path) -> Verdict {
        let is_inside = path.starts_with(&self.workspace);
        let (reason, grant) = match self.rights.mode {
            Mode::ReadOnly => return Verdict::read_only(&format!("changing {}", self.show(path))),
            Mode::Yolo => return Verdict::Allow,
            Mode::Auto if is_inside => return Verdict::Allow,
            Mode::Ask | Mode::Auto if self.allows_writing(path) => return Verdict::Allow,
            Mode::Ask if is_inside => (
                "The mode `ask` asks before each edit.".into(),
                "edit files in the workspace".into(),
            ),
            Mode::Ask | Mode::Auto => (
                format!("{} is outside the workspace.", path.display()),
                self.grant(Access::Write, path),
            ),
        };
        Verdict::ask(reason, vec![grant], &self.rights)
    }

    /// The question before a change to a protected path.
    pub(crate) fn by_protection(&self, route: &Route) -> Verdict {
        if !matches!(self.rights.mode, Mode::Ask | Mode::Auto) {
            return Verdict::Allow;
        }
        self.policy.find_protected();
        // The workspace may have been reached through a link.
        let as_named = |name: &Path| match name.strip_prefix(&self.workspace) {
            Ok(inside) => self.rights.workspace.join(inside),
            Err(_) => name.to_owned(),
        };
        let is_found = |name| self.policy.is_found_protected(name);
        if !route.names().any(|name| is_found(name) || self.policy.is_protected(&as_named(name))) {
            return Verdict::Allow;
        }
        let path = self.show(&route.end);
        let reason =
            format!("Changing {path} could run a command, widen rights or redirect a key.");
        Verdict::ask(reason, Vec::new(), &self.rights)
    }
}
