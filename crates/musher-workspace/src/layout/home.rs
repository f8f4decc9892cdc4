//! The folder that holds the worktrees, and the notes kept there about each.
//!
//! A worktree's own `.git` is within its agent's reach. Where the project's repository is
//! comes from a note beside the worktree, which is not.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use musher_host::{Scratch, disk};
use musher_protocol::{
    AgentId,
    limits::{MAX_CHECK_S, MAX_TOOL_WAIT_S},
};
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::manifest::{Manifest, Version};
use crate::{
    WorkspaceSettings,
    tree::{self, about},
};

/// How the names of [`Home::scratch`] folders begin.
pub(crate) const SCRATCH: &str = "scratch-";
/// How long to wait for [`Home::lock`].
const LOCK_LIMIT: Duration = Duration::from_secs(MAX_TOOL_WAIT_S as u64);
/// The same in the merge queue, where a turn lasts as long as its check.
const QUEUE_LIMIT: Duration = Duration::from_secs(MAX_CHECK_S as u64);
/// The pause between attempts at it doubles up to this.
const MAX_LOCK_PAUSE: Duration = Duration::from_millis(50);

/// Work on a repository that must not overlap with other work on it, in any process.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Turn {
    /// Removing a ref, for which git locks them all and gives up after a second.
    Removal,
    /// Making or removing frozen folders or underlays, of any repository.
    Frozen,
    /// Working out a merge, checking it and applying it, in this agent's worktree or in the project.
    Queue(Option<AgentId>),
    /// Applying a merge, of which nobody must see half.
    Merge,
    /// Taking a parent's files, which waits only for a merge.
    Snapshot,
}

#[derive(Debug, Clone)]
pub(crate) struct Home {
    pub(crate) folder: PathBuf,
    /// Where work in progress is kept.
    pub(crate) work: PathBuf,
    /// The variables that git must not see.
    pub(crate) withheld: Vec<String>,
}

/// What Musher knows of one worktree. Its paths in the worktree are relative to the top.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Note {
    /// The folder that holds the project's objects and refs.
    pub(crate) repository: PathBuf,
    /// The agent's working directory.
    pub(crate) prefix: PathBuf,
    /// The other machine on which its agent works, and its work is checked.
    pub(crate) machine: Option<String>,
    /// Unset until the worktree has been handed to its agent.
    pub(crate) base: Option<String>,
    /// Whether its files are all there. Those of half a checkout must not be taken for work.
    pub(crate) is_filled: bool,
    /// What came from the parent, and is never committed.
    pub(crate) copied: BTreeSet<PathBuf>,
    /// The files in those that the agent has written with a tool.
    pub(crate) written: BTreeSet<PathBuf>,
    /// The folders among those that are other repositories in the parent.
    pub(crate) nested: Vec<PathBuf>,
    /// The filtered files that came from the parent. They stay out of commits whatever the agent
    /// does to the attributes.
    pub(crate) filtered: BTreeSet<PathBuf>,
    /// The files whose line ends the agent has changed, where git does not see that.
    pub(crate) restyled: BTreeSet<PathBuf>,
    pub(crate) layers: Vec<Layer>,
    /// The shared copy of the files that its own folder lacks, if it is thin.
    pub(crate) underlay: Option<PathBuf>,
    /// Whether the last merge met a conflict or failed its check, which the agent's next task is to mend.
    pub(crate) has_conflict: bool,
    /// The files that were given conflict markers for that.
    pub(crate) marked: Vec<PathBuf>,
    /// The files in conflict that can hold no markers, as the agent was given them.
    pub(crate) unmarked: BTreeMap<PathBuf, Version>,
    /// Format 1 has neither: it checked files out as git stores them, in a linked worktree.
    pub(crate) has_parents_bytes: bool,
    pub(crate) has_own_git: bool,
}

/// A folder that commands see as an overlay on the parent's.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Layer {
    pub(crate) path: PathBuf,
    /// Frozen folders, topmost first.
    pub(crate) lower: Vec<PathBuf>,
    /// Whether it holds only dependencies or a build.
    pub(crate) is_made: bool,
}

impl Note {
    pub(crate) fn is_copied(&self, path: &Path) -> bool {
        !self.copied.is_empty() && path.ancestors().any(|step| self.copied.contains(step))
    }
}

impl Home {
    pub(crate) fn open(settings: &WorkspaceSettings) -> Result<Self, String> {
        let folder = &settings.worktrees_dir;
        disk::create_private(folder).map_err(about(folder))?;
        Self::find(settings).ok_or_else(|| format!("{} cannot be reached", folder.display()))
    }

    /// `None` if there has never been a worktree.
    pub(crate) fn find(settings: &WorkspaceSettings) -> Option<Self> {
        let folder = settings.worktrees_dir.canonicalize().ok()?;
        let withheld = settings.guarded.variables.clone();
        Some(Self { folder, work: settings.layers_dir.clone(), withheld })
    }

    /// The folder beside `agent`'s worktree, with Musher's index of it and the like.
    pub(crate) fn side(&self, agent: AgentId) -> PathBuf {
        self.root(agent).with_extension("d")
    }

    /// Where `agent`'s changes to `layer` are kept.
    pub(crate) fn store(&self, agent: AgentId, layer: &Layer) -> PathBuf {
        self.side(agent).join(tree::name_for(&layer.path))
    }

    pub(crate) fn manifest(&self, agent: AgentId) -> Manifest {
        let text = fs::read(self.side(agent).join("manifest.json")).unwrap_or_default();
        serde_json::from_slice(&text).unwrap_or_default()
    }

    pub(crate) fn write_manifest(&self, agent: AgentId, manifest: &Manifest) -> Result<(), String> {
        write(&self.side(agent).join("manifest.json"), manifest)
    }

    /// The top of `agent`'s worktree.
    pub(crate) fn root(&self, agent: AgentId) -> PathBuf {
        self.folder.join(agent.to_string())
    }

    /// The agent in whose worktree the resolved `path` lies.
    pub(crate) fn owner(&self, path: &Path) -> Option<AgentId> {
        path.strip_prefix(&self.folder).ok()?.iter().next()?.to_str()?.parse().ok()
    }

    /// The agents that have a note.
    pub(crate) fn agents(&self) -> impl Iterator<Item = AgentId> {
        let names = disk::entries(&self.folder).map(|entry| entry.file_name());
        names.filter_map(|name| name.to_str()?.strip_suffix(".json")?.parse().ok())
    }

    pub(crate) fn note_path(&self, agent: AgentId) -> PathBuf {
        self.root(agent).with_extension("json")
    }

    pub(crate) fn note(&self, agent: AgentId) -> Result<Option<Note>, String> {
        let path = self.note_path(agent);
        match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            read => {
                read.and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)).map_err(about(&path))
            }
        }
    }

    pub(crate) fn write_note(&self, agent: AgentId, note: &Note) -> Result<(), String> {
        write(&self.note_path(agent), note)
    }

    pub(crate) fn remove_note(&self, agent: AgentId) -> Result<(), String> {
        let path = self.note_path(agent);
        musher_host::remove_all(&path).map_err(about(&path))
    }

    pub(crate) fn scratch(&self) -> Result<Scratch, String> {
        Scratch::temporary_in(&self.work, SCRATCH).map_err(|error| error.to_string())
    }

    /// Waits for a `turn` at the repository in `note`. It lasts until the file is dropped.
    pub(crate) async fn lock(
        &self,
        note: &Note,
        turn: Turn,
        cancel: &CancellationToken,
    ) -> Result<File, String> {
        let (name, try_lock): (_, fn(&File) -> _) = match turn {
            Turn::Removal => ("removal", File::try_lock),
            Turn::Frozen => ("frozen", File::try_lock),
            Turn::Queue(_) => ("queue", File::try_lock),
            Turn::Merge => ("merge", File::try_lock),
            Turn::Snapshot => ("merge", File::try_lock_shared),
        };
        let subject = if let Turn::Frozen = turn { &self.folder } else { &note.repository };
        let path = match turn {
            Turn::Queue(Some(owner)) => self.side(owner).join("queue.lock"),
            _ => self.folder.join(format!(".{name}-{}.lock", tree::name_for(subject))),
        };
        // Over NFS a shared lock needs the right to read, and a sole one the right to write.
        let file = File::options().read(true).append(true).create(true).open(&path);
        let file = file.map_err(about(&path))?;
        // Where the file system has no locks, going on is all that can be done.
        let wait = async {
            let mut pause = Duration::from_millis(2);
            while let Err(TryLockError::WouldBlock) = try_lock(&file) {
                sleep(pause).await;
                pause = MAX_LOCK_PAUSE.min(pause * 2);
            }
        };
        let limit = if let Turn::Queue(_) = turn { QUEUE_LIMIT } else { LOCK_LIMIT };
        match cancel.run_until_cancelled(timeout(limit, wait)).await {
            Some(Ok(())) => Ok(file),
            Some(Err(_)) => Err(format!("{} stayed locked for {limit:?}", path.display())),
            None => Err("it was interrupted".into()),
        }
    }
}

fn write(path: &Path, value: &impl Serialize) -> Result<(), String> {
    let write = || disk::write_whole(path, &serde_json::to_vec(value)?);
    write().map_err(about(path))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn snapshots_overlap_and_a_merge_waits_only_for_those_of_its_repository() {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::open(&WorkspaceSettings::kept_in(folder.path())).unwrap();
        let never = CancellationToken::new();
        let lock = async |repository: &str, turn| {
            let note = Note { repository: repository.into(), ..Note::default() };
            home.lock(&note, turn, &never).await
        };
        let _first = lock("/a", Turn::Snapshot).await.unwrap();
        let _second = lock("/a", Turn::Snapshot).await.unwrap();
        let _merge = lock("/b", Turn::Merge).await.unwrap();
        assert!(lock("/a", Turn::Merge).await.is_err());
        assert!(lock("/b", Turn::Snapshot).await.is_err());
    }
}
