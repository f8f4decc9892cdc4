//! Finds the files that git's settings tell it to run or obey, without running git.

use std::{
    fs,
    path::{Path, PathBuf},
};

use musher_protocol::path::tidy;

use crate::home::Home;

/// Larger files are not settings, whatever their name.
const MAX_FILE_BYTES: u64 = 1 << 20;
/// Files of settings read for one repository.
const MAX_FILES: usize = 32;

const USERS_SETTINGS: &[&str] = &["~/.gitconfig", "~/.config/git/config", "$GIT_CONFIG_GLOBAL"];

/// Each `core.hooksPath` and included file of the user and of the repository around `workspace`,
/// and what their hooks link to.
pub(super) fn hooks_and_includes(workspace: &Path, home: &Home) -> Vec<PathBuf> {
    let root = workspace.ancestors().find(|folder| folder.join(".git").exists());
    let mut files = home.resolve(USERS_SETTINGS);
    let mut hook_folders = Vec::new();
    if let Some(root) = root {
        let link = read_settings(&root.join(".git"));
        let own = root.join(link.strip_prefix("gitdir:").map_or(".git", str::trim));
        let common = own.join(read_settings(&own.join("commondir")).trim());
        hook_folders.push(common.join("hooks"));
        files.extend([common.join("config"), own.join("config.worktree")]);
    }
    let place = |value: &str, base: &Path| match value.starts_with("~/") {
        true => home.resolve(&[value]).pop(),
        false => Some(tidy(&base.join(value))),
    };
    let mut found = Vec::new();
    for _ in 0..MAX_FILES {
        let Some(file) = files.pop() else { break };
        let (settings, folder) = (read_settings(&file), file.parent().unwrap_or(&file));
        let hooks = values(&settings, "core", "hookspath");
        found.extend(hooks.filter_map(|value| place(value, root.unwrap_or(workspace))));
        for included in values(&settings, "include", "path").filter_map(|it| place(it, folder)) {
            if !found.contains(&included) {
                found.push(included.clone());
                files.push(included);
            }
        }
    }
    // A hook is often a link to a script of the project.
    let folders = hook_folders.iter().chain(&found);
    let hooks = folders.flat_map(|folder| fs::read_dir(folder).into_iter().flatten().flatten());
    let links = hooks.filter(|hook| hook.file_type().is_ok_and(|kind| kind.is_symlink()));
    let scripts: Vec<_> = links.map(|link| crate::resolve::real(&link.path())).collect();
    [found, scripts].concat()
}

/// The text of a small settings file, or nothing if it is missing, large, or special like a FIFO.
pub fn read_settings(path: &Path) -> String {
    let is_plain = path.metadata().is_ok_and(|file| file.is_file() && file.len() <= MAX_FILE_BYTES);
    let bytes = is_plain.then(|| fs::read(path).ok()).flatten().unwrap_or_default();
    String::from_utf8_lossy(&bytes).into_owned()
}

/// The values of `key` in the sections whose names start with `section`.
fn values<'a>(settings: &'a str, section: &'a str, key: &'a str) -> impl Iterator<Item = &'a str> {
    let mut is_in_section = false;
    settings.lines().map(str::trim).filter_map(move |mut line| {
        if let Some((name, rest)) = line.strip_prefix('[').and_then(|it| it.rsplit_once(']')) {
            is_in_section = name.to_ascii_lowercase().starts_with(section);
            line = rest;
        }
        let (name, value) = line.split_once('=')?;
        let value = match value.trim().strip_prefix('"') {
            Some(quoted) => quoted.split('"').next()?,
            None => value.split(['#', ';']).next()?.trim(),
        };
        (is_in_section && name.trim().eq_ignore_ascii_case(key) && !value.is_empty())
            .then_some(value)
    })
}
