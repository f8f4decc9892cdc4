//! What an agent's sandboxed commands may reach.

use std::{
    collections::BTreeSet,
    env,
    path::{Path, PathBuf},
};

use musher_host::Access;
use musher_policy::Masks;
use musher_protocol::{Mode, Rights, lock, path};

use super::Shell;
use crate::{git::Repository, settings::NEEDED};

/// The access of one command, but for its network, caches and git directory. One that `uses_git`
/// may have to check out protected paths; what else it puts there is taken back afterwards.
///
/// It looks at the file system, so it blocks.
pub(super) fn of(
    shell: &Shell,
    rights: &Rights,
    repository: Option<&Repository>,
    uses_git: bool,
) -> Result<Access, String> {
    let settings = &shell.settings;
    let Masks { mut hidden, read_only: mut protected } = shell.masks(rights)?;
    hidden.extend(settings.guarded.paths.iter().cloned());
    protected.extend(shell.policy.scripts());
    if rights.workspace == settings.workspace {
        protected.push(settings.worktrees_dir.clone());
    }
    let mut visible = needed(shell);
    visible.push(rights.workspace.clone());

    let mut tops = vec![&rights.workspace];
    if let Some(repository @ Repository { root, common, .. }) = repository {
        tops.extend((*root != rights.workspace).then_some(root));
        visible.extend([root.clone(), common.clone()]);
        protected.extend(repository.pointers());
    }
    let is_checked_out = |path: &Path| repository.is_some_and(|it| path == it.common || uses_git);
    let paths = tops.into_iter().flat_map(|top| shell.policy.protected_paths(top));
    protected.extend(paths.filter(|path| !is_checked_out(path)));

    let mut writable = Vec::new();
    if rights.mode != Mode::ReadOnly {
        // An agent could swap a path in the workspace for a link, for a child in a worktree to use.
        writable.extend(granted(shell).filter(|path| !path.starts_with(&settings.workspace)));
        writable.push(rights.workspace.clone());
    }
    // A token refresh replaces the credentials while commands run.
    let frozen = settings.guarded.paths.iter().filter_map(|path| path.parent().map(From::from));
    let frozen = Vec::from_iter(BTreeSet::from_iter(frozen));
    let scratches = shell.scratches.folders();
    let rest = Access { spares_stores: !writable.is_empty(), ..Access::default() };
    Ok(Access { writable, visible, protected, hidden, frozen, scratches, ..rest })
}

/// What every command must find, even where it lies under the `/tmp` that the sandbox replaces.
pub(super) fn needed(shell: &Shell) -> Vec<PathBuf> {
    let settings = &shell.settings;
    let named = NEEDED.into_iter().filter_map(env::var_os);
    let mut paths: Vec<_> =
        named.flat_map(|paths| env::split_paths(&paths).collect::<Vec<_>>()).collect();
    let tools_words = settings.extensions.tools.iter().flat_map(|tool| &tool.command);
    let servers_words = settings.extensions.language_servers.iter().flat_map(|it| &it.command);
    paths.extend(tools_words.chain(servers_words).map(PathBuf::from).filter(|path| path.is_file()));
    paths.extend(settings.extensions.plugins.iter().map(|plugin| plugin.root.clone()));
    paths.extend(lock(&shell.skills).iter().map(|skill| skill.folder.clone()));
    paths.extend_from_slice(&lock(&shell.shown));
    paths
        .extend(granted(shell).chain([settings.workspace.clone(), settings.worktrees_dir.clone()]));
    paths.retain(|path| path.is_absolute());
    paths
}

fn granted(shell: &Shell) -> impl Iterator<Item = PathBuf> {
    let settings = &shell.settings;
    // A path inside the workspace must stay recognisable, wherever an agent has pointed it.
    settings.sandbox.writable.iter().map(|path| path::tidy(&settings.workspace.join(path)))
}
