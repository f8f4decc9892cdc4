//! Where Musher keeps its files.

use std::path::{self, Path, PathBuf};

use musher_protocol::{bytes::digest, path::real};

use crate::{ConfigError, Env};

/// The places of one user's files. Finding them creates nothing.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Home {
    config: PathBuf,
    data: PathBuf,
    state: PathBuf,
    /// Where the user's sign-ins are, which is `data` unless this home is [apart](Self::apart).
    lasting: PathBuf,
    /// Further paths that no agent may reach.
    hidden: Vec<PathBuf>,
}

impl Home {
    /// Everything under `MUSHER_HOME` if that is set, else in the XDG base directories.
    pub fn locate(env: &Env) -> Result<Self, ConfigError> {
        if let Some(folder) = env.path("MUSHER_HOME") {
            let folder = env
                .expand(folder)
                .and_then(|folder| path::absolute(folder).map_err(|error| error.to_string()))
                .map_err(|cause| ConfigError::new(format!("MUSHER_HOME: {cause}")))?;
            return Ok(Self::at(folder.clone(), folder.clone(), folder));
        }
        let absolute = |name| env.path(name).filter(|path| path.is_absolute());
        let user = env.home_folder().ok_or_else(|| {
            ConfigError::new("HOME is not an absolute path; set it, or set MUSHER_HOME to a folder")
        })?;
        let base =
            |name, usual| absolute(name).map_or(user.join(usual), Path::to_owned).join("musher");
        Ok(Self::at(
            base("XDG_CONFIG_HOME", ".config"),
            base("XDG_DATA_HOME", ".local/share"),
            // A terminal, ssh, cron and an editor often differ in their XDG variables, and their
            // processes must still find each other's sockets.
            user.join(".local/state/musher"),
        ))
    }

    fn at(config: PathBuf, data: PathBuf, state: PathBuf) -> Self {
        Self { config, lasting: data.clone(), data, state, hidden: Vec::new() }
    }

    /// A home with the same settings and sign-ins, whose sessions leave their files in `data`. Its
    /// agents can reach neither this home's files nor the `hidden` ones.
    #[must_use]
    pub fn apart(&self, data: PathBuf, hidden: impl IntoIterator<Item = PathBuf>) -> Self {
        let hidden = self.guarded_paths().into_iter().chain(hidden).collect();
        Self { data, hidden, ..self.clone() }
    }

    /// The folder of the user's settings, agents and skills.
    pub fn config_dir(&self) -> PathBuf {
        self.config.clone()
    }

    /// The keys and tokens that `musher login` stores.
    pub fn credentials_file(&self) -> PathBuf {
        self.lasting.join("credentials.json")
    }

    /// The model catalogue as it was last refreshed.
    pub fn catalogue_file(&self) -> PathBuf {
        self.lasting.join("catalogue.txt")
    }

    /// The user's settings.
    pub fn config_file(&self) -> PathBuf {
        self.config.join("config.toml")
    }

    /// The user's own instructions.
    pub fn instructions_file(&self) -> PathBuf {
        self.config.join("AGENTS.md")
    }

    /// The session store.
    pub fn database(&self) -> PathBuf {
        self.data.join("musher.db")
    }

    /// The leases on the store's sessions.
    pub fn locks_dir(&self) -> PathBuf {
        self.data.join("locks")
    }

    /// The control sockets of live processes.
    pub fn sockets_dir(&self) -> PathBuf {
        self.state.join("sockets")
    }

    /// The snapshots of workspaces from which undo restores files.
    pub fn snapshots_dir(&self) -> PathBuf {
        self.data.join("snapshots")
    }

    /// Sub-agents' git worktrees.
    pub fn worktrees_dir(&self) -> PathBuf {
        self.data.join("worktrees")
    }

    /// The hosts that the user's package managers were seen to use.
    pub fn registries_dir(&self) -> PathBuf {
        self.lasting.join("registries")
    }

    /// The sandbox's own files.
    pub fn layers_dir(&self) -> PathBuf {
        self.data.join("layers")
    }

    /// What each project's sandboxed commands have added to package caches.
    pub fn caches_dir(&self) -> PathBuf {
        self.data.join("caches")
    }

    /// The notes that agents keep on the project at `root`.
    pub fn memory_file(&self, root: &Path) -> PathBuf {
        let root = real(root);
        let name = root.file_name().unwrap_or_default().to_string_lossy();
        let id = digest(root.as_os_str().as_encoded_bytes());
        self.memories_dir().join(format!("{name:.40}-{id:.16}/MEMORY.md"))
    }

    fn memories_dir(&self) -> PathBuf {
        self.data.join("memories")
    }

    /// What the user has trusted and granted in the project at `root`.
    pub(crate) fn project_dir(&self, root: &Path) -> PathBuf {
        let root = real(root);
        self.projects_dir().join(digest(root.as_os_str().as_encoded_bytes()))
    }

    fn projects_dir(&self) -> PathBuf {
        self.data.join("projects")
    }

    /// Everything but the worktrees and caches, in which agents work.
    pub fn guarded_paths(&self) -> Vec<PathBuf> {
        let mut paths = vec![
            self.config_file(),
            self.instructions_file(),
            self.config.join("agents"),
            self.config.join("commands"),
            self.credentials_file(),
            self.credentials_file().with_added_extension("lock"),
            self.catalogue_file(),
            self.database(),
            self.locks_dir(),
            self.sockets_dir(),
            self.snapshots_dir(),
            self.projects_dir(),
            self.memories_dir(),
            self.registries_dir(),
            self.layers_dir(),
        ];
        let companions = ["db-wal", "db-shm", "db-journal"];
        paths.extend(companions.map(|extension| self.database().with_extension(extension)));
        paths.extend_from_slice(&self.hidden);
        paths
    }
}
