//! Package and build caches. Commands find the user's content there, and change only a layer that
//! Musher keeps for the project.

use std::{
    env,
    ffi::OsString,
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

use musher_host::{Bind, Overlay, Room, Scratch, disk, open, task};
use musher_protocol::{Mode, Rights, path};

use super::{Shell, hook_files::HookFiles, pnpm};
use crate::{WorkspaceSettings, tree};

const SLOT_PREFIX: &str = "slot-";
const CACHE_HOME: &str = if cfg!(target_os = "macos") { "Library/Caches" } else { ".cache" };

struct Cache {
    /// The program that fills it. While that is not installed, a missing folder is not made.
    program: &'static str,
    /// The variable that moves it.
    variable: &'static str,
    /// Its place in the home folder otherwise, if it has one of its own.
    usual: Option<&'static str>,
    /// What a private folder must start with, where there is no overlay.
    seeds: &'static [&'static str],
}

const fn cache(program: &'static str, variable: &'static str, usual: &'static str) -> Cache {
    Cache { program, variable, usual: Some(usual), seeds: &[] }
}

const fn moved(variable: &'static str) -> Cache {
    Cache { program: "sh", variable, usual: None, seeds: &[] }
}

/// Maven has no variable for its folder, only this one for options.
const MAVEN: &str = "MAVEN_OPTS";

const CACHES: &[Cache] = &[
    cache("sh", "XDG_CACHE_HOME", CACHE_HOME),
    Cache {
        seeds: &["config.toml", "config", "registry/index", "registry/cache", "git/db"],
        ..cache("cargo", "CARGO_HOME", ".cargo")
    },
    cache("npm", "npm_config_cache", ".npm"),
    cache("pnpm", pnpm::HOME_VARIABLE, ".local/share/pnpm"),
    cache("yarn", "YARN_GLOBAL_FOLDER", ".yarn/berry"),
    cache("bun", "BUN_INSTALL_CACHE_DIR", ".bun/install/cache"),
    cache("go", "GOPATH", "go"),
    Cache { seeds: &["gradle.properties"], ..cache("gradle", "GRADLE_USER_HOME", ".gradle") },
    cache("mvn", MAVEN, ".m2/repository"),
    cache("dotnet", "NUGET_PACKAGES", ".nuget/packages"),
    moved("CARGO_TARGET_DIR"),
    moved("GOCACHE"),
    moved("GOMODCACHE"),
    moved("PIP_CACHE_DIR"),
    moved("UV_CACHE_DIR"),
    moved(ENVIRONMENTS[0]),
    moved(ENVIRONMENTS[1]),
];

/// They name an active Python environment. No other folder can stand in for one, and what is
/// installed into it lasts one session, so that it never hides what the user installs later.
const ENVIRONMENTS: [&str; 2] = ["VIRTUAL_ENV", "CONDA_PREFIX"];

/// The caches as one session's commands get them.
pub(super) struct Caches {
    /// Overlays in the session's room, and where commands see them.
    pub(super) binds: Vec<Bind>,
    /// The same for `~/.claude`, where hooks keep their logs.
    pub(super) for_hooks: Option<Arc<HookFiles>>,
    /// Folders that stand in for the caches that have no overlay.
    pub(super) private: Vec<PathBuf>,
    /// The variables that name those.
    pub(super) variables: Vec<(&'static str, OsString)>,
    /// Set if pnpm's folder is among them.
    pub(super) pnpm: Option<Arc<pnpm::Homes>>,
    /// Two overlays cannot share their changes, so sessions that run at once each have a slot.
    slot: Scratch,
}

impl Caches {
    pub(super) async fn open(shell: &Shell, room: &Room) -> io::Result<Self> {
        let settings = &shell.settings;
        let readable = shell.policy.walk_filter(&Rights::new(Mode::Auto, &settings.workspace));
        let slots = settings.caches_dir.join(tree::name_for(&settings.project));
        let free = Scratch::abandoned_in(&slots, SLOT_PREFIX).next();
        let slot = free.map_or_else(|| Scratch::new_in(&slots, SLOT_PREFIX), Ok)?;
        _ = slot.touch();
        let (mut binds, mut private, mut variables) = (Vec::<Bind>::new(), Vec::new(), Vec::new());
        let layer = async |folder: PathBuf, is_fresh: bool| {
            let name = tree::name_for(&folder);
            let place = settings.layers_dir.join("mounts").join(&name);
            fs::create_dir_all(&place)?;
            let (from, store) = (place.canonicalize()?, slot.path().join(&name));
            if is_fresh {
                musher_host::remove_all(&store)?;
            }
            let overlay = Overlay { place: from.clone(), lower: vec![folder.clone()], store };
            io::Result::Ok(room.mount(overlay).await.ok().map(|_| Bind { from, to: folder }))
        };
        let claudes = env::home_dir().and_then(|home| home.join(".claude").canonicalize().ok());
        let for_hooks = match claudes.filter(|it| !it.starts_with(&settings.workspace)) {
            Some(folder) if !settings.extensions.claude_hooks.is_empty() => {
                let store = slot.path().canonicalize()?.join(tree::name_for(&folder));
                let bind = layer(folder, true).await?;
                bind.map(|bind| Arc::new(HookFiles::new(bind, Overlay::changes_in(&store))))
            }
            _ => None,
        };
        let mut pnpm = None;
        for cache in CACHES {
            let Some(folder) = cache.folder(settings) else { continue };
            if binds.iter().any(|bind| folder.starts_with(&bind.to)) {
                continue;
            }
            let is_environment = ENVIRONMENTS.contains(&cache.variable);
            if let Some(bind) = layer(folder.clone(), is_environment).await? {
                binds.push(bind);
                continue;
            } else if is_environment {
                continue;
            }
            let (own, mut seeds) = (slot.path().join(cache.variable), cache.seeds.to_vec());
            // Settings that hold a token are hidden, and so must their copy be.
            seeds.retain(|seed| readable.allows_file(&folder.join(seed)));
            variables.push((cache.variable, cache.value_for(&own)));
            if cache.variable == pnpm::HOME_VARIABLE {
                pnpm = Some(pnpm::Homes::new(folder.clone(), own.clone()));
            }
            private.push(task::blocking(move || seed(&folder, &own, &seeds).map(|()| own)).await?);
        }
        if pnpm.is_some() {
            // Where it finds another store noted, pnpm must install afresh, and would wait for a yes.
            let names = ["npm_config_confirm_modules_purge", "pnpm_config_confirm_modules_purge"];
            variables.extend(names.map(|name| (name, "false".into())));
        }
        Ok(Self { binds, for_hooks, private, variables, pnpm, slot })
    }

    /// Where Musher can put programs for this session's commands.
    pub(super) fn programs(&self) -> PathBuf {
        self.slot.path().join("bin")
    }

    /// Call it once the room has closed.
    pub(super) fn close(&self) {
        let stores = fs::read_dir(self.slot.path()).into_iter().flatten().flatten();
        stores.for_each(|store| _ = Overlay::tidy(&store.path()));
    }
}

impl Cache {
    /// The user's folder, made if its program would make it.
    fn folder(&self, settings: &WorkspaceSettings) -> Option<PathBuf> {
        let named = env::var_os(self.variable).map(PathBuf::from).filter(|path| path.is_absolute());
        // An agent could swap a folder of the project for a link.
        let is_projects = |path: &PathBuf| {
            path.starts_with(&settings.workspace) || path.starts_with(&settings.project)
        };
        if named
            .as_ref()
            .is_some_and(|it| is_projects(it) || it.canonicalize().is_ok_and(|it| is_projects(&it)))
        {
            return None;
        }
        let folder = named.or_else(|| Some(env::home_dir()?.join(self.usual?)))?;
        let path = env::var_os("PATH").unwrap_or_default();
        let has_wrapper = settings.project.join(format!("{}w", self.program)).exists();
        if has_wrapper || env::split_paths(&path).any(|folder| folder.join(self.program).exists()) {
            let _ = fs::create_dir_all(&folder);
        }
        let folder = folder.canonicalize().ok()?;
        let is_granted = settings.sandbox.writable.iter().any(|path| folder.starts_with(path));
        (!is_granted && !settings.caches_dir.starts_with(&folder)).then_some(folder)
    }

    fn value_for(&self, folder: &Path) -> OsString {
        if self.variable != MAVEN {
            return folder.into();
        }
        let options = env::var_os(MAVEN).unwrap_or_default();
        OsString::from_iter([&*options, " -Dmaven.repo.local=".as_ref(), folder.as_ref()])
    }
}

/// Removes every project's slots in `caches` that no session has taken since `before`. It blocks.
pub(crate) fn remove_unused(caches: &Path, before: SystemTime) {
    for project in disk::entries(caches).map(|entry| entry.path()) {
        let slots = disk::entries(&project).map(|entry| entry.path());
        for slot in slots.filter(|it| disk::is_older(it, before)).filter_map(Scratch::hold) {
            // Half of it must not pass for a slot.
            let aside = project.join("removed");
            let renamed = disk::remove_all(&aside).and_then(|()| fs::rename(slot.path(), &aside));
            _ = renamed
                .and_then(|()| disk::remove_all(&aside))
                .and_then(|()| fs::remove_dir(&project));
        }
    }
}

/// Copies what `own` lacks of `seeds`, and the settings among them each time.
fn seed(users: &Path, own: &Path, seeds: &[&str]) -> io::Result<()> {
    fs::create_dir_all(own)?;
    for (source, target) in seeds.iter().map(|seed| (users.join(seed), own.join(seed))) {
        if source.is_file() {
            musher_host::remove_all(&target)?;
        }
        // A command may have put a link on the way there.
        let parent = target.parent().unwrap_or(own);
        if open::create_directory(parent).is_ok() && target.symlink_metadata().is_err() {
            tree::copy_all(&path::real(source), &target)?;
        }
    }
    Ok(())
}
