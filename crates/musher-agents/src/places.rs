//! The folders in which definitions, skills and commands are looked for.

use std::{path::PathBuf, sync::Arc};

use musher_protocol::path;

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
const SKILL_FOLDERS: [&str; 3] = [".musher/skills", ".agents/skills", ".claude/skills"];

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
}

/// What a folder holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Content {
    Agents(Format),
    Skills,
    Commands,
}

/// A folder that is read recursively.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Source {
    pub(crate) folder: PathBuf,
    pub(crate) content: Content,
    /// The project's canonical root, or `None` if the folder is the user's own.
    pub(crate) project: Option<PathBuf>,
    /// What `${workspaceFolder}` stands for: that root, also in the user's own files.
    pub(crate) workspace: PathBuf,
}

impl Places {
    /// The project's file for a new agent called `name`.
    pub fn new_agent_file(&self, name: &str) -> Result<PathBuf, String> {
        match names::agent(name).as_str() {
            "" => Err(format!("{name:?} cannot name an agent; use letters, digits and `-`")),
            name => Ok(self.project_root.join(format!(".musher/agents/{name}.md"))),
        }
    }

    /// The folders of definitions and skills, of which the earlier wins a clash of names.
    pub(crate) fn sources(&self) -> Vec<Arc<Source>> {
        self.all_sources().into_iter().filter(|it| it.content != Content::Commands).collect()
    }

    /// The folders of commands, likewise.
    pub(crate) fn command_sources(&self) -> Vec<Arc<Source>> {
        self.all_sources().into_iter().filter(|it| it.content == Content::Commands).collect()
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
                }));
            }
        };
        add(root.join(".musher/agents"), Content::Agents(Format::Musher), project);
        add(config.join("agents"), Content::Agents(Format::Musher), None);
        add(root.join(SKILL_FOLDERS[0]), Content::Skills, project);
        add(config.join("skills"), Content::Skills, None);
        add(root.join(".musher/commands"), Content::Commands, project);
        add(config.join("commands"), Content::Commands, None);
        let bases = [project.map(|root| (root, project)), home.as_ref().map(|home| (home, None))];
        for (base, project) in bases.into_iter().flatten() {
            for (folder, format, is_only_at_home) in OTHERS {
                if project.is_none() || !is_only_at_home {
                    add(base.join(folder), Content::Agents(format), project);
                }
            }
            if base.join("snippets").is_dir() {
                add(base.join("agents"), Content::Agents(Format::Oneshot), project);
            }
            for folder in [".musher/commands", ".claude/commands"] {
                add(base.join(folder), Content::Commands, project);
            }
            for folder in SKILL_FOLDERS {
                add(base.join(folder), Content::Skills, project);
            }
        }
        sources
    }
}
