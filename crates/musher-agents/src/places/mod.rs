//! The folders in which definitions, skills and commands are looked for.

mod plugin;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use musher_protocol::{Plugin, path};

use crate::{Format, names};

/// Other programs' folders, in order of precedence, and whether only a home has them.
const OTHERS: [(&str, Format, bool); 9] = [
    (".claude/agents", Format::Claude, false),
    (".opencode/agents", Format::Opencode, false),
    (".opencode/agent", Format::Opencode, false),
    (".config/opencode/agents", Format::Opencode, true),
    (".config/opencode/agent", Format::Opencode, true),
    (".gemini/agents", Format::Gemini, false),
    (".github/agents", Format::Copilot, false),
    (".copilot/agents", Format::Copilot, true),
    (".codex/agents", Format::Codex, false),
];
/// The folders of skills, commands and workflows, in order of precedence.
const RECIPES: [(&str, Content); 7] = [
    (".musher/skills", Content::Skills),
    (".musher/commands", Content::Commands),
    (".musher/workflows", Content::Workflows),
    (".agents/skills", Content::Skills),
    (".claude/skills", Content::Skills),
    (".claude/commands", Content::Commands),
    (".claude/workflows", Content::Workflows),
];

/// Where one session's files are.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Places {
    /// The folder to which trust is given.
    pub project_root: PathBuf,
    /// The session's working directory.
    pub cwd: PathBuf,
    /// The user's home folder.
    pub user_home: Option<PathBuf>,
    /// The folder of the user's `config.toml`.
    pub config_dir: PathBuf,
    /// What `CLAUDE_CONFIG_DIR` puts in the place of `~/.claude`.
    pub claude_dir: Option<PathBuf>,
    /// What `CODEX_HOME` puts in the place of `~/.codex`.
    pub codex_dir: Option<PathBuf>,
    /// The project's memory.
    pub memory_file: PathBuf,
    /// The plugins that are in use.
    pub plugins: Vec<Plugin>,
}

/// What a folder holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Content {
    Agents(Format),
    Skills,
    Commands,
    Workflows,
    Rules,
}

/// A folder that is read recursively, or one file of a plugin.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Source {
    pub(crate) folder: PathBuf,
    pub(crate) content: Content,
    /// The project's canonical root, or `None` if the folder is the user's own.
    pub(crate) project: Option<PathBuf>,
    /// What `${workspaceFolder}` stands for: that root, also in the user's own files.
    pub(crate) workspace: PathBuf,
    /// The plugin that it belongs to, with its canonical root.
    pub(crate) plugin: Option<Plugin>,
}

impl Source {
    /// One of the user's own, which has yet to be given its folder.
    pub(crate) fn own(content: Content) -> Self {
        let (folder, workspace) = Default::default();
        Self { folder, content, project: None, workspace, plugin: None }
    }

    /// The name of one of its files, after that of its plugin if it has one.
    pub(crate) fn qualified(&self, written: &str) -> String {
        let name = names::path(written);
        match self.plugin.as_ref().map(|plugin| names::agent(&plugin.name) + ":") {
            Some(prefix) if !name.is_empty() && !name.starts_with(&prefix) => prefix + &name,
            _ => name,
        }
    }

    /// `text` with the folders that Claude Code's variables stand for.
    pub(crate) fn with_variables(&self, text: &str) -> String {
        let text = text.replace("${CLAUDE_PROJECT_DIR}", &self.workspace.to_string_lossy());
        match &self.plugin {
            Some(plugin) => text.replace("${CLAUDE_PLUGIN_ROOT}", &plugin.root.to_string_lossy()),
            None => text,
        }
    }
}

impl Places {
    /// The project's file for a new agent called `name`.
    pub fn new_agent_file(&self, name: &str) -> Result<PathBuf, String> {
        match names::agent(name).as_str() {
            "" => Err(format!("{name:?} cannot name an agent; use letters, digits and `-`")),
            name => Ok(self.project_root.join(format!(".musher/agents/{name}.md"))),
        }
    }

    pub(crate) fn instructions_file(&self) -> PathBuf {
        self.config_dir.join("AGENTS.md")
    }

    pub(crate) fn claude_dir(&self) -> Option<PathBuf> {
        self.claude_dir.clone().or_else(|| Some(self.user_home.as_ref()?.join(".claude")))
    }

    pub(crate) fn codex_dir(&self) -> Option<PathBuf> {
        self.codex_dir.clone().or_else(|| Some(self.user_home.as_ref()?.join(".codex")))
    }

    /// `folder` in the user's `home`, or where its program has been told to keep it.
    fn at_home(&self, home: &Path, folder: &str) -> PathBuf {
        let moved = [(".claude/", &self.claude_dir), (".codex/", &self.codex_dir)];
        let moved = moved
            .into_iter()
            .find_map(|(usual, place)| Some(place.as_ref()?.join(folder.strip_prefix(usual)?)));
        moved.unwrap_or_else(|| home.join(folder))
    }

    /// The folders of definitions and skills, of which the earlier wins a clash of names.
    pub(crate) fn sources(&self) -> Vec<Arc<Source>> {
        let sources = self.all_sources().into_iter();
        sources.filter(|it| matches!(it.content, Content::Agents(_) | Content::Skills)).collect()
    }

    /// The folders of commands and skills, likewise.
    pub(crate) fn command_sources(&self) -> Vec<Arc<Source>> {
        let sources = self.all_sources().into_iter();
        sources.filter(|it| matches!(it.content, Content::Commands | Content::Skills)).collect()
    }

    /// The folders of workflows, likewise.
    pub(crate) fn workflow_sources(&self) -> Vec<Arc<Source>> {
        self.all_sources().into_iter().filter(|it| it.content == Content::Workflows).collect()
    }

    fn all_sources(&self) -> Vec<Arc<Source>> {
        let (root, config) = (path::real(&self.project_root), path::real(&self.config_dir));
        let home = self.user_home.as_deref().map(path::real);
        // Whoever works in their home folder has no project: those files are their own.
        let project = (home.as_ref() != Some(&root)).then_some(&root);
        let mut sources: Vec<Arc<Source>> = Vec::new();
        let mut add = |folder: PathBuf, content, project: Option<&PathBuf>| {
            let project = project.filter(|_| folder.parent() != Some(&config)).cloned();
            if sources.iter().all(|source| source.folder != folder) {
                sources.push(Arc::new(Source {
                    folder,
                    content,
                    project,
                    workspace: root.clone(),
                    plugin: None,
                }));
            }
        };
        add(root.join(".musher/agents"), Content::Agents(Format::Musher), project);
        add(config.join("agents"), Content::Agents(Format::Musher), None);
        add(root.join(".musher/skills"), Content::Skills, project);
        add(root.join(".musher/commands"), Content::Commands, project);
        add(root.join(".musher/workflows"), Content::Workflows, project);
        add(config.join("workflows"), Content::Workflows, None);
        add(config.join("skills"), Content::Skills, None);
        add(config.join("commands"), Content::Commands, None);
        let cwd = path::real(&self.cwd);
        for base in cwd.ancestors().take_while(|it| it.starts_with(&root) && *it != root) {
            for (folder, content) in RECIPES {
                add(base.join(folder), content, Some(&root));
            }
        }
        let bases = [project.map(|root| (root, project)), home.as_ref().map(|home| (home, None))];
        for (base, project) in bases.into_iter().flatten() {
            let at = |it| if project.is_some() { base.join(it) } else { self.at_home(base, it) };
            for (folder, format, is_only_at_home) in OTHERS {
                if project.is_none() || !is_only_at_home {
                    add(at(folder), Content::Agents(format), project);
                }
            }
            if base.join("snippets").is_dir() {
                add(base.join("agents"), Content::Agents(Format::Oneshot), project);
            }
            for (folder, content) in RECIPES {
                add(at(folder), content, project);
            }
        }
        if let Some(codex) = self.codex_dir() {
            add(codex.join("skills"), Content::Skills, None);
            add(codex.join("prompts"), Content::Commands, None);
        }
        for Plugin { name, root: named } in &self.plugins {
            let plugin = Plugin { name: name.clone(), root: path::real(named) };
            sources.extend(plugin::contents(&plugin).into_iter().map(|(folder, content)| {
                let (workspace, plugin) = (root.clone(), Some(plugin.clone()));
                Arc::new(Source { folder, content, project: None, workspace, plugin })
            }));
        }
        sources
    }
}
