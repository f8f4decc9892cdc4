//! The namespaces in which a workspace's programs run: the session's, or a worktree's own.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use futures_util::future::OptionFuture;
use musher_host::{Bind, Cover, Overlay, Program, Room, Scratch, View, door::Door, open, task};
use musher_protocol::{AgentId, lock};

use super::Shell;
use crate::{git::Repository, layout::Layout};

/// Variables by which whatever started Musher, such as a git hook, points git at its own files.
const GIT_LOCATION: [&str; 10] = [
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_DIR",
    "GIT_GRAFT_FILE",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_QUARANTINE_PATH",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
];

/// Lists of folders that may lead into the project.
const SEARCH_PATHS: [&str; 6] =
    ["PATH", "PYTHONPATH", "NODE_PATH", "VIRTUAL_ENV", "LD_LIBRARY_PATH", "RUBYLIB"];

/// What this system's sandbox can do for a worktree.
#[derive(Clone, Copy, Default)]
pub(crate) struct Mounts {
    /// Show it at the project's own path.
    pub(crate) has_mirror: bool,
    /// Give it the parent's dependencies without a copy.
    pub(crate) has_overlays: bool,
}

/// A worktree's room, and what is mounted in it.
pub(super) struct Annex {
    room: Room,
    overlays: Vec<Overlay>,
    _door: Option<Door>,
}

pub(super) struct Site {
    /// `None` where there is no sandbox.
    pub(super) room: Option<Room>,
    pub(super) view: View,
    workspace: PathBuf,
    /// The top of the project and of the worktree, if the workspace is in one.
    tops: Option<(PathBuf, PathBuf)>,
    /// The worktree's own.
    pub(super) repository: Option<Repository>,
}

impl Site {
    /// A workspace of the session's own needs no room unless it `is_sandboxed`.
    pub(super) async fn of(
        shell: &Arc<Shell>,
        workspace: &Path,
        is_sandboxed: bool,
    ) -> Result<Self, String> {
        let layout = Layout::of(&shell.settings, workspace);
        let mut site = Self {
            room: None,
            view: View::default(),
            workspace: workspace.into(),
            tops: None,
            repository: None,
        };
        if is_sandboxed || layout.is_some() {
            site.room = shell.room().await?.cloned();
        }
        let Some(layout) = layout else { return Ok(site) };
        let project = shell.project_top();
        match site.room.take() {
            Some(room) if room.loopback().is_some() => {
                site.room = Some(shell.annex(&room, &layout).await?);
                site.view.read_only.extend(layout.borrowed_objects());
                site.view.mirror = Some(Bind { from: layout.root.clone(), to: project.clone() });
            }
            room if layout.overlays().is_empty() && layout.cover().is_none() => site.room = room,
            _ => return Err("its worktree needs mounts, which the sandbox now lacks".into()),
        }
        site.repository = layout.repository();
        site.tops = Some((project, layout.root));
        Ok(site)
    }

    pub(super) fn is_worktree(&self) -> bool {
        self.tops.is_some()
    }

    /// `program` as it starts here in the sandbox, which must have this site's view.
    pub(super) fn inside(&self, program: Program) -> Program {
        let directory = self.view.mirrored(&self.workspace);
        self.apart(program).current_dir(directory.unwrap_or_else(|| self.workspace.clone()))
    }

    /// `program` as it starts here outside the sandbox. It starts at the worktree's own path, since
    /// a daemon that it tells of its directory sees no mirror.
    pub(super) fn outside(&self, program: Program) -> Program {
        let program = self.apart(program).current_dir(&self.workspace);
        match &self.room {
            Some(room) if self.view.mirror.is_some() => program.seeing(room, self.view.clone()),
            _ => program,
        }
    }

    /// Keeps the environment from leading to another's index, or to the parent's code.
    fn apart(&self, program: Program) -> Program {
        let mut program = GIT_LOCATION.iter().fold(program, Program::env_remove);
        let Some((project, root)) = &self.tops else { return program };
        for name in SEARCH_PATHS.into_iter().filter(|_| self.view.mirror.is_none()) {
            let Some(list) = env::var_os(name) else { continue };
            let own =
                |path: PathBuf| path.strip_prefix(project).map_or(path.clone(), |it| root.join(it));
            program = program
                .env(name, env::join_paths(env::split_paths(&list).map(own)).unwrap_or(list));
        }
        // In a shared folder, Cargo takes one worktree's build for another's.
        program.env_remove("CARGO_TARGET_DIR").env_remove("CARGO_BUILD_TARGET_DIR")
    }
}

impl Shell {
    /// The session's room, with the package caches mounted.
    pub(super) async fn room(&self) -> Result<Option<&Room>, String> {
        let room = self.sandbox.room().await.map_err(|error| error.to_string())?;
        if let Some(room) = room {
            self.caches(room).await?;
        }
        Ok(room)
    }

    pub(crate) async fn mounts(&self) -> Result<Mounts, String> {
        let find = async || {
            let Some(room) = self.room().await?.filter(|it| it.loopback().is_some()) else {
                return Ok(Mounts::default());
            };
            let trial = Scratch::temporary_in(&self.settings.layers_dir, "scratch-")
                .map_err(|it| it.to_string())?;
            let (place, store) = (trial.path().join("place"), trial.path().join("store"));
            let has_overlays = fs::create_dir(&place).is_ok()
                && room.can_mount(Overlay { lower: vec![place.clone()], place, store }).await;

            Ok(Mounts { has_mirror: true, has_overlays })
        };
        self.mounts.get_or_try_init(find).await.copied()
    }

    async fn annex(self: &Arc<Self>, room: &Room, layout: &Layout) -> Result<Room, String> {
        let cell = Arc::clone(lock(&self.annexes).entry(layout.agent).or_default());
        let open = async || {
            let annex = room.annex().await?;
            let door = OptionFuture::from(layout.cover().map(|it| annex.cover(it))).await;
            let (door, mut overlays) = (door.transpose()?, layout.overlays());
            for overlay in &overlays {
                open::create_directory(&overlay.place)?;
                annex.mount(overlay.clone()).await?;
            }
            if let Some(Cover(overlay)) = layout.cover() {
                overlays.push(overlay);
                // There may be more rules now than when the worktree was made.
                let (shell, layout) = (Arc::clone(self), layout.clone());
                let restricted =
                    move || shell.restricted(&shell.settings.workspace, &shell.project_top());
                task::blocking(move || layout.surface(restricted().map_err(io::Error::other)?))
                    .await?;
            }
            io::Result::Ok(Annex { room: annex, overlays, _door: door })
        };
        cell.get_or_try_init(open)
            .await
            .map(|it| it.room.clone())
            .map_err(|error| error.to_string())
    }

    /// The room of the worktree that holds `workspace`, if it has one, which is opened if need be.
    pub(crate) async fn room_of(
        self: &Arc<Self>,
        workspace: &Path,
    ) -> Result<Option<Room>, String> {
        Ok(Box::pin(Site::of(self, workspace, false)).await?.room)
    }

    /// Takes down the room of `agent`'s worktree. A later command there opens it again.
    pub(crate) async fn close_annex(&self, agent: AgentId) {
        let cell = lock(&self.annexes).remove(&agent);
        if let Some(Annex { room, overlays, .. }) = cell.as_ref().and_then(|cell| cell.get()) {
            room.close().await;
            overlays.iter().for_each(|overlay| _ = Overlay::tidy(&overlay.store));
        }
    }

    /// The folder at which a worktree's programs see it.
    pub(super) fn project_top(&self) -> PathBuf {
        self.repository()
            .map_or_else(|| self.settings.workspace.clone(), |repository| repository.root)
    }
}
