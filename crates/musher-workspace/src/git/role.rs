//! What each file in a git directory is for.

use std::path::{Path, PathBuf};

use super::{OWN_REFS, Repository};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// One object, named after its content.
    Object,
    Pack,
    /// Data that is added, and never replaced or removed.
    Addition,
    /// `HEAD`, refs, and the list of stashes.
    Ref,
    /// A ref's log, which may only grow.
    Log,
    Index,
    /// What a merge, a rebase or the like needs to go on.
    State,
    /// The steps that are left of a rebase, which may name commands.
    Steps,
    Settings,
    /// A lock, which may be removed but never left behind.
    Lock,
    /// What git makes again by itself.
    Litter,
    /// Anything else. It could make git run a command, or use another repository.
    Refused,
}

/// The words that begin a harmless line of a [`Role::Steps`] file.
const STEPS: [&str; 23] = [
    "b",
    "break",
    "d",
    "drop",
    "e",
    "edit",
    "f",
    "fixup",
    "l",
    "label",
    "m",
    "merge",
    "noop",
    "p",
    "pick",
    "r",
    "reset",
    "revert",
    "reword",
    "s",
    "squash",
    "t",
    "update-ref",
];

/// A file of `repository`'s common git directory, or of a submodule's inside it.
pub(super) struct Place {
    /// The git directory that it belongs to, relative to the common one.
    pub(super) git_dir: PathBuf,
    pub(super) role: Role,
}

impl Place {
    /// `is_git_dir` is asked about folders under `modules`, since a submodule's name may have
    /// several parts.
    pub(super) fn of(
        path: &Path,
        repository: &Repository,
        is_git_dir: impl Fn(&Path) -> bool,
    ) -> Self {
        let own = repository.own.strip_prefix(&repository.common).unwrap_or(Path::new(""));
        let (mut git_dir, mut inside) = (PathBuf::new(), path.strip_prefix(own).unwrap_or(path));
        while inside.starts_with("modules") {
            let steps: Vec<_> = path.ancestors().take(inside.iter().count() - 1).skip(1).collect();
            let Some(module) = steps.into_iter().rfind(|step| is_git_dir(step)) else { break };
            (git_dir, inside) = (module.into(), path.strip_prefix(module).unwrap_or(path));
        }
        Self { git_dir, role: Role::of(inside) }
    }
}

impl Role {
    pub(super) fn is_history(self) -> bool {
        matches!(self, Self::Object | Self::Pack)
    }

    /// Whether a command's file takes the place of the real one.
    pub(super) fn is_replaced(self) -> bool {
        matches!(
            self,
            Self::Ref | Self::Log | Self::Index | Self::State | Self::Steps | Self::Settings
        )
    }

    pub(super) fn of(path: &Path) -> Self {
        let Some(text) = path.to_str() else { return Self::Refused };
        let is_hex = |name: &str| name.bytes().all(|byte| byte.is_ascii_hexdigit());
        match text.split('/').collect::<Vec<_>>()[..] {
            _ if text.ends_with(".lock") => Self::Lock,
            ["objects", "info", "alternates" | "http-alternates"] => Self::Refused,
            ["objects", "pack", name] if name.starts_with("pack-") && name.ends_with(".pack") => {
                Self::Pack
            }
            ["objects", "pack", name] if name.ends_with(".promisor") => Self::Addition,
            ["objects", start, rest] if start.len() == 2 && is_hex(start) && is_hex(rest) => {
                Self::Object
            }
            ["lfs", "objects", _, ..] => Self::Addition,
            [name] if name.starts_with("sharedindex.") => Self::Addition,
            ["objects" | "lfs" | "branches", ..] | ["info", "refs"] => Self::Litter,
            ["gc.log" | "gc.pid" | "description" | "gitk.cache"] => Self::Litter,
            ["hooks", name] if name.ends_with(".sample") => Self::Litter,

            ["refs", "replace", ..] => Self::Refused,
            _ if path.starts_with(OWN_REFS) => Self::Litter,
            ["HEAD" | "packed-refs"] | ["refs" | "reftable", _, ..] => Self::Ref,
            ["logs", "refs", "stash"] => Self::Ref,
            ["logs", _, ..] => Self::Log,
            ["index"] => Self::Index,
            ["config"] => Self::Settings,

            ["rebase-merge", "git-rebase-todo"] | ["sequencer", "todo"] => Self::Steps,
            // These can name a program, or options for one.
            ["rebase-merge" | "rebase-apply", "strategy" | "gpg_sign_opt"] => Self::Refused,
            ["rebase-apply", "apply-opt"] | ["sequencer", "opts"] => Self::Litter,
            ["rebase-merge" | "rebase-apply" | "sequencer" | "rr-cache", _, ..] => Self::State,
            ["shallow"] | ["info", "exclude" | "sparse-checkout"] => Self::State,
            [name] if name.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_') => {
                Self::State
            }
            _ => Self::Refused,
        }
    }
}

/// A list of steps without those that run a command, and whether it had any.
pub(super) fn harmless_steps(list: &[u8]) -> (Vec<u8>, bool) {
    let is_harmless = |line: &&[u8]| {
        let word = line.split(u8::is_ascii_whitespace).find(|word| !word.is_empty());
        word.is_none_or(|word| word[0] == b'#' || STEPS.iter().any(|step| step.as_bytes() == word))
    };
    let kept: Vec<_> = list.split_inclusive(|&byte| byte == b'\n').filter(is_harmless).collect();
    let kept = kept.concat();
    let had_commands = kept.len() < list.len();
    (kept, had_commands)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_has_the_same_role_in_a_linked_worktree_and_in_a_submodule() {
        let (common, own) = ("/r/.git".into(), "/r/.git/worktrees/own".into());
        let repository = Repository { common, own, ..Repository::default() };
        for (path, git_dir, role) in [
            ("worktrees/own/index", "", Role::Index),
            ("worktrees/own/commondir", "", Role::Refused),
            ("worktrees/other/index", "", Role::Refused),
            ("modules/a/b/refs/heads/x", "modules/a/b", Role::Ref),
            ("modules/a/b/hooks/post-commit", "modules/a/b", Role::Refused),
            ("modules/a/b/modules/c/config", "modules/a/b/modules/c", Role::Settings),
            ("modules/a/config", "", Role::Refused),
        ] {
            let is_git_dir = |folder: &Path| folder.ends_with("b") || folder.ends_with("c");
            let place = Place::of(Path::new(path), &repository, is_git_dir);
            assert_eq!((place.git_dir, place.role), (git_dir.into(), role), "{path}");
        }
    }
}
