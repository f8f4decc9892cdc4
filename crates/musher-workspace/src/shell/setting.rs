//! Decides where a program runs: in which sandbox, and with which view of the files.

use std::{env, path::PathBuf, sync::Arc};

use musher_host::{Access, Level, Program, task};
use musher_policy::Placement;
use musher_protocol::{Mode, Rights};
use tokio_util::sync::CancellationToken;

use super::{
    Shell, access, aftermath::Aftermath, hint::Surroundings, site::Site, stand_ins, subfolder_git,
};
use crate::{git, secrets::variables, tree::about};

/// A sandboxed git cannot remove objects, so its housekeeping would only double them.
const GIT_SETTINGS: [(&str, &str); 2] = [("gc.auto", "0"), ("maintenance.auto", "false")];

/// With these git takes a hidden file to be unchanged, instead of failing to read it.
const GIT_SETTINGS_FOR_COVERS: [(&str, &str); 2] =
    [("core.checkStat", "minimal"), ("core.trustCtime", "false")];

/// Where the caller would like a program to run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wish {
    /// In the sandbox as configured.
    Sandbox,
    /// In the sandbox, with the network.
    Network,
    /// In the sandbox for as long as the session lasts, and so with git's directory read-only.
    Server,
    /// In the sandbox, with a layer that takes what Claude Code's hooks write in its folder.
    Hook,
    /// Outside the sandbox.
    Outside,
}

/// A program, and where it will run.
pub(crate) struct Setting {
    pub(crate) program: Program,
    pub(crate) placement: Placement,
    pub(crate) surroundings: Option<Surroundings>,
    /// The paths in its writable folders that a mount keeps it from changing.
    pub(crate) read_only: Vec<PathBuf>,
    pub(crate) aftermath: Aftermath,
}

impl Setting {
    /// Puts `program` in the agent's workspace and the sandbox that `rights` call for, without
    /// secret variables.
    pub(crate) async fn place(
        shell: &Arc<Shell>,
        program: Program,
        rights: &Rights,
        wish: Wish,
        cancel: &CancellationToken,
    ) -> Result<Self, String> {
        let is_free = rights.mode == Mode::Yolo || wish == Wish::Outside;
        let program = variables::withhold(program, &shell.settings, is_free);
        let is_contained = shell.is_unconfined(rights);
        let find = Box::pin(async {
            if !is_free
                && !is_contained
                && let Some(setting) = Self::sandboxed(shell, &program, rights, wish).await?
            {
                return Ok::<_, String>(setting);
            }
            let placement = match (is_free, is_contained) {
                (true, _) => Placement::Outside,
                (false, true) => Placement::Sandboxed,
                (false, false) => Placement::NoSandbox,
            };
            let program = in_workspace(shell, program, rights).await?;
            let (surroundings, read_only, aftermath) = Default::default();
            Ok(Self { program, placement, surroundings, read_only, aftermath })
        });
        let setting = cancel.run_until_cancelled(find).await.ok_or(CUT_OFF)?;
        setting.map_err(|cause| format!("The command did not start: {cause}."))
    }

    /// `None` if this system has no sandbox that can enforce `rights`.
    async fn sandboxed(
        shell: &Arc<Shell>,
        program: &Program,
        rights: &Rights,
        wish: Wish,
    ) -> Result<Option<Self>, String> {
        let site = Site::of(shell, &rights.workspace, true).await?;
        let Some(room) = &site.room else { return Ok(None) };
        let (caches, uses_git) = (shell.caches(room).await?, program.mentions("git"));
        let (session, held) = (Arc::clone(shell), rights.clone());
        let own = site.is_worktree().then(|| site.repository.clone());
        let (view, has_mounts) = (site.view.clone(), room.level() == Level::Namespaces);
        let survey = move || {
            let repository = own.unwrap_or_else(|| session.repository());
            let mut access =
                Access { view, ..access::of(&session, &held, repository.as_ref(), uses_git)? };
            if has_mounts {
                stand_ins::add(&mut access, &session.settings.layers_dir);
            }
            Ok::<_, String>((access, repository))
        };
        let (access, repository) = task::blocking(survey).await?;

        let has_network = wish == Wish::Network || shell.settings.sandbox.network;
        let mut access = Access { has_network, ..access };
        let (mut variables, mut aftermath) = (Vec::new(), Aftermath::default());
        let mut settings = Vec::from(GIT_SETTINGS);
        if rights.mode == Mode::ReadOnly {
            access.view.read_only.extend_from_slice(&caches.binds);
        } else {
            access.view.writable.extend_from_slice(&caches.binds);
            access.writable.extend_from_slice(&caches.private);
            variables.extend_from_slice(&caches.variables);
            if let Some(homes) = caches.pnpm.clone().filter(|_| program.mentions("pnpm")) {
                let workspace = rights.workspace.clone();
                aftermath.pnpm = Some(task::blocking(move || homes.lend(workspace)).await.into());
            }
        }
        if let (Wish::Hook, Some(files)) = (wish, &caches.for_hooks) {
            access.view.writable.push(files.bind.clone());
            aftermath.hook_files = Some((Arc::clone(files), Arc::clone(shell)));
        }
        if let Some(repository) = repository {
            let common = repository.common.clone();
            if rights.mode == Mode::ReadOnly || wish == Wish::Server {
                access.protected.push(common);
            } else {
                let top = repository.root.clone();
                let guard = shell.guards.begin(repository, &access.hidden, room).await?;
                let guard = aftermath.guard.insert(guard);
                let is_in_subfolder =
                    !site.is_worktree() && !rights.workspace.join(".git").exists();
                if uses_git && is_in_subfolder && guard.overlay.is_some() {
                    aftermath.outside =
                        shell.undo.guards.outside(&top, &shell.settings.layers_dir, room).await;
                }
                if let Some(outside) = &aftermath.outside {
                    access.view.overlays.push(outside.overlay());
                    // The overlay above the workspace is a file system of its own.
                    variables.push(("GIT_DISCOVERY_ACROSS_FILESYSTEM", "1".into()));
                }
                if is_in_subfolder && !access.writable.iter().any(|it| top.starts_with(it)) {
                    let (folder, has_overlay) = (caches.programs(), aftermath.outside.is_some());
                    let installed =
                        subfolder_git::install(&folder, &top, &rights.workspace, has_overlay);
                    settings.push(subfolder_git::SETTING);
                    variables.extend(installed.map_err(about(&folder))?);
                    access.visible.push(folder);
                }
                match guard.overlay.clone() {
                    Some(overlay) => access.view.overlays.push(overlay),
                    None => access.writable.push(common),
                }
            }
        }

        let places = Vec::from_iter(access.view.overlays.iter().map(|it| it.place.clone()));
        aftermath.overlays = (!places.is_empty()).then(|| (room.clone(), places));

        let Some(confinement) = room.confine(access).await else {
            aftermath.settle(true).await;
            return Ok(None);
        };
        let surroundings =
            Some(Surroundings { level: room.level(), mode: rights.mode, has_network });
        let more = if confinement.covers_a_file() { &GIT_SETTINGS_FOR_COVERS[..] } else { &[] };
        let identity = shell.guards.identity();
        let identity = Vec::from_iter(identity.iter().map(|(key, value)| (&**key, &**value)));
        let read_only = confinement.read_only_paths().into();
        let mut program = site.inside(program.clone()).confined(confinement);
        for (name, value) in variables {
            program = program.env(name, value);
        }
        let inherited = env::var("GIT_CONFIG_COUNT").ok().and_then(|it| it.parse().ok());
        let settings = [&settings, more, &identity].concat();
        let program = git::with_settings(program, inherited.unwrap_or(0), &settings);
        let placement = Placement::Sandboxed;
        Ok(Some(Self { program, placement, surroundings, read_only, aftermath }))
    }
}

pub(crate) const CUT_OFF: &str = "The call was cut off before the command began.";

/// `program` as it starts in the agent's workspace, outside the sandbox.
pub(crate) async fn in_workspace(
    shell: &Arc<Shell>,
    program: Program,
    rights: &Rights,
) -> Result<Program, String> {
    Ok(Box::pin(Site::of(shell, &rights.workspace, false)).await?.outside(program))
}
