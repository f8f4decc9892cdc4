//! The files that something outside the sandbox runs or obeys without being asked to.
//!
//! The lists are closed. Manifests, source and tests never belong here: the person runs those on
//! purpose, and changing them is the work.

use std::{
    collections::HashSet,
    ffi::{OsStr, OsString},
    fs,
    path::{Path, PathBuf},
    sync::{Arc, LazyLock},
};

use musher_protocol::lock;

use super::git;
use crate::{
    Policy,
    path_pattern::below,
    resolve::{Resolver, real},
};

/// Names that are protected in any folder. Outside `yolo`, changing one is asked each time,
/// whatever the allow rules say.
#[rustfmt::skip]
pub const PROTECTED_PATHS: &[&str] = &[
    ".git", ".musher",
    // Git hook managers, and other version control
    ".cargo-husky", ".githooks", ".git-hooks", ".husky", ".huskyrc", ".huskyrc.js", ".huskyrc.json",
    "husky.config.js", ".lefthook", ".lefthook-local", ".lefthook.yml", ".lefthook.yaml",
    ".lefthook-local.yml", "lefthook.yml", "lefthook.yaml", "lefthook.toml", "lefthook.json",
    "lefthook-local.yml", ".config/lefthook.yml", ".overcommit.yml", ".pre-commit-config.yaml",
    ".pre-commit-config.yml", "prek.toml", ".simple-git-hooks.js", ".simple-git-hooks.cjs",
    ".simple-git-hooks.json", ".hg/hgrc", ".jj/repo/config.toml",
    // What a shell runs on entering a folder
    ".autoenv.zsh", ".direnv", ".envrc", ".envrc.local", ".mise.toml", ".mise.local.toml",
    "mise.toml", "mise.local.toml", ".config/mise.toml", ".config/mise/config.toml", ".rvmrc",
    // Editors and debuggers
    ".dir-locals.el", ".exrc", ".gdbinit", ".helix", ".idea/runConfigurations", ".idea/tools",
    ".idea/watcherTasks.xml", ".idea/workspace.xml", ".lazy.lua", ".lldbinit", ".lvimrc",
    ".nvim.lua", ".nvimrc", ".vimrc", ".vscode/launch.json", ".vscode/mcp.json",
    ".vscode/settings.json", ".vscode/tasks.json", ".zed",
    // Dev containers
    ".devcontainer", ".devcontainer.json",
    // Agent programs
    ".mcp.json", ".agents/skills", ".aider.conf.yml", ".amazonq/mcp.json", ".claude/agents",
    ".claude/commands", ".claude/hooks", ".claude/settings.json", ".claude/settings.local.json",
    ".claude/skills", ".claude/workflows", ".clinerules/hooks", ".codex/agents",
    ".codex/config.toml", ".codex/hooks", ".codex/hooks.json", ".codex/rules",
    ".config/opencode/agent", ".config/opencode/agents", ".continue/mcpServers", ".copilot/agents",
    ".cursor/agents", ".cursor/cli.json", ".cursor/environment.json", ".cursor/hooks",
    ".cursor/hooks.json", ".cursor/mcp.json", ".gemini/agents", ".gemini/commands", ".gemini/hooks",
    ".gemini/settings.json", ".github/agents", ".github/hooks", ".kiro/hooks", ".kiro/settings",
    ".opencode", "opencode.json", "opencode.jsonc", ".pi/extensions", ".pi/settings.json",
    ".qwen/settings.json", ".roo/mcp.json", ".windsurf/hooks.json",
];

/// What is protected in the home folder only, as [`Home::resolve`](super::Home::resolve) reads it.
#[rustfmt::skip]
const IN_HOME: &[&str] = &[
    // Shells, and the programs that they find first
    "~/.bash_aliases", "~/.bash_completion", "~/.bash_login", "~/.bash_logout", "~/.bash_profile",
    "~/.bashrc", "~/.bashrc.d", "~/.cshrc", "~/.inputrc", "~/.kshrc", "~/.login", "~/.profile",
    "~/.tcshrc", "~/.zlogin", "~/.zlogout", "~/.zprofile", "~/.zshenv", "~/.zshrc", "~/.oh-my-zsh",
    "$ZDOTDIR/.zlogin", "$ZDOTDIR/.zprofile", "$ZDOTDIR/.zshenv", "$ZDOTDIR/.zshrc",
    "~/.config/direnv", "~/.config/fish", "~/.config/mise", "~/.config/nushell",
    "~/.config/powershell", "~/.config/tmux", "~/.tmux.conf", "~/.local/share/bash-completion",
    "~/.local/share/direnv", "~/.local/bin", "~/bin", "~/.cargo/bin", "~/.cargo/env",
    // The desktop and the session
    "~/.config/autostart", "~/.config/environment.d", "~/.config/hypr", "~/.config/i3",
    "~/.config/plasma-workspace", "~/.config/sway", "~/.config/systemd",
    "~/.local/share/applications", "~/.local/share/dbus-1", "~/.local/share/systemd",
    "~/.pam_environment", "~/.xinitrc", "~/.xprofile", "~/.xsession", "~/.xsessionrc",
    "~/Library/LaunchAgents",
    // Tools that take commands from their settings in every project
    "~/.cargo/config", "~/.cargo/config.toml", "~/.config/git", "~/.gitconfig", "~/.gradle/init.d",
    "~/.gradle/init.gradle", "~/.hgrc", "~/.npmrc", "~/.ssh", "~/.config/husky",
    // Editors and agent programs
    "~/.config/Code/User", "~/.config/emacs", "~/.config/helix", "~/.config/nvim", "~/.config/zed",
    "~/.emacs", "~/.emacs.d", "~/.vim", "~/.vscode/extensions", "~/.claude.json",
    "~/.claude/plugins", "~/.config/opencode", "~/Library/Application Support/Code/User",
];

/// An editor's workspace file holds tasks, under any name.
const PROTECTED_ENDING: &str = "code-workspace";

/// Packages ship such files, and nobody opens a shell or an editor in these folders.
#[rustfmt::skip]
const DEPENDENCY_FOLDERS: &[&str] = &[
    ".terraform", ".tox", ".venv", "Pods", "_deps", "bower_components", "dist-packages",
    "node_modules", "site-packages", "target", "vendor",
];

impl Policy {
    /// Whether the absolute `path` is, or lies in, a protected path. It touches no file, but knows
    /// links and settings as [`Policy::protected_paths`] or the judging of a write last found them.
    pub fn is_protected(&self, path: &Path) -> bool {
        let session = &self.0;
        let in_worktree = session.worktrees.as_ref().and_then(|folder| {
            let mut names = path.strip_prefix(folder).ok()?.iter();
            names.next().map(|_| names.as_path())
        });
        // The names of a workspace and of the folders above it never count.
        let roots = [&session.workspace, &session.project];
        let inside = in_worktree.or_else(|| roots.iter().find_map(|it| path.strip_prefix(it).ok()));
        let twin = in_worktree.map(|name| session.project.join(name));
        has_protected_name(inside.unwrap_or(path))
            || self.is_found_protected(path)
            || twin.is_some_and(|twin| self.is_found_protected(&twin))
    }

    pub(super) fn is_found_protected(&self, path: &Path) -> bool {
        self.found_protected().iter().any(|place| below(place, path).is_some())
    }

    /// The paths that are protected for another reason than their name, as they were last found.
    pub fn found_protected(&self) -> Arc<[PathBuf]> {
        let known = lock(&self.0.found).clone();
        known.unwrap_or_else(|| self.find_protected())
    }

    /// The protected paths at the top of `root`, and those that a setting, a link or the home
    /// folder puts anywhere in it. Only the second kind may be missing.
    pub fn protected_paths(&self, root: &Path) -> Vec<PathBuf> {
        let (found, real_root) = (self.find_protected(), real(root));
        let found = found.iter().filter(|it| it.starts_with(root) || it.starts_with(&real_root));
        named_in(root).chain(found.cloned()).collect()
    }

    /// Looks afresh for the paths that are protected for another reason than their name.
    pub(super) fn find_protected(&self) -> Arc<[PathBuf]> {
        let session = &self.0;
        let mut found = git::hooks_and_includes(&session.workspace, &session.home);
        found.extend_from_slice(
            session.home.protected.get_or_init(|| session.home.resolve(IN_HOME)),
        );
        // A protected name may be a link to a file with a harmless one.
        let mut resolver = Resolver::default();
        let workspace = resolver.real(&session.workspace);
        let named = named_in(&workspace);
        let target = |name: PathBuf| Some(resolver.real(&name)).filter(|end| *end != name);
        found.extend(Vec::from_iter(named.chain(found.iter().cloned()).filter_map(target)));
        // A user who starts Musher in `~/.config/nvim` means to change it.
        found.retain(|path| !workspace.starts_with(path) && !session.workspace.starts_with(path));
        found.extend(self.scripts());
        Arc::clone(lock(&session.found).insert(found.into()))
    }

    /// A cheap test of whether `command` could name a protected path.
    pub(crate) fn mentions_protected(&self, command: &str) -> bool {
        let in_home = IN_HOME.iter().filter_map(|place| place.split('/').nth(1));
        let anywhere = PROTECTED_PATHS.iter().filter_map(|name| name.split('/').next());
        let mut names = anywhere.chain(in_home).chain([PROTECTED_ENDING, "hooks"]);
        names.any(|name| command.contains(name)) || self.mentions_script(command)
    }
}

/// The protected paths whose first name is at the top of `root`.
fn named_in(root: &Path) -> impl Iterator<Item = PathBuf> {
    let names =
        |entries: fs::ReadDir| entries.flatten().map(|it| it.file_name().to_ascii_lowercase());
    // A command can make the folder unlistable.
    let present = fs::read_dir(root).ok().map(|entries| HashSet::<_>::from_iter(names(entries)));
    let is_present = move |name: &&&str| {
        let first = OsStr::new(name.split('/').next().unwrap_or_default());
        present.as_ref().is_none_or(|present| present.contains(first))
    };
    PROTECTED_PATHS.iter().filter(is_present).map(move |name| root.join(name))
}

/// Whether a folder called `name` holds what a package manager or a build put there.
pub fn is_dependency_folder(name: &OsStr) -> bool {
    DEPENDENCY_FOLDERS.iter().any(|folder| name == *folder)
}

/// Whether `folder` is marked as a cache, as Cargo's `target` is, or as a Python environment.
pub fn is_tool_made(folder: &Path) -> bool {
    ["CACHEDIR.TAG", "pyvenv.cfg"].iter().any(|marker| folder.join(marker).exists())
}

/// Whether `path`, from a workspace, is protected by its name or that of a folder above it.
pub fn has_protected_name(path: &Path) -> bool {
    // It is asked of every file in a workspace, and few names can begin a protected path.
    static FIRST_NAMES: LazyLock<HashSet<OsString>> = LazyLock::new(|| {
        PROTECTED_PATHS.iter().filter_map(|it| it.split('/').next()).map(Into::into).collect()
    });
    let mut rest = path.iter();
    let mut is_in_dependency = false;
    loop {
        let onward = rest.as_path();
        let Some(name) = rest.next() else { return false };
        let starts_here = |protected: &&str| {
            let mut found = onward.iter();
            protected.split('/').all(|it| found.next().is_some_and(|f| f.eq_ignore_ascii_case(it)))
        };
        let is_protected = match is_in_dependency {
            // Git in the project runs a nested repository's settings, wherever that lies.
            true => starts_here(&".git"),
            false => {
                FIRST_NAMES.contains(&name.to_ascii_lowercase())
                    && PROTECTED_PATHS.iter().any(starts_here)
                    || Path::new(name).extension() == Some(OsStr::new(PROTECTED_ENDING))
            }
        };
        if is_protected {
            return true;
        }
        is_in_dependency |= is_dependency_folder(name);
    }
}
