//! The global flags and the environment, resolved into what every command starts from.

use std::path::PathBuf;

use musher_auth::Credentials;
use musher_config::{Env, Home, Overrides, Settings};
use musher_runtime::{Inventory, Observer, Runtime, RuntimeOptions, Script, builtin_tools};
use musher_serve::control;
use serde_json::json;

use crate::{args::Global, exit::Failure, observing::observer, output};

#[derive(Clone)]
pub(crate) struct Context {
    pub(crate) home: Home,
    pub(crate) env: Env,
    pub(crate) overrides: Overrides,
    /// `-C`, or else the process's own directory; absolute and free of links.
    pub(crate) cwd: PathBuf,
    /// Whether `-C` was given.
    pub(crate) is_cwd_named: bool,
    /// Whether the runtime logs its events.
    pub(crate) is_logged: bool,
    /// What stands in for the model, in the demo.
    pub(crate) script: Option<Script>,
}

impl Context {
    pub(crate) fn new(global: &Global) -> Result<Self, Failure> {
        Self::at(global, global.directory.clone().unwrap_or_else(|| ".".into()))
    }

    /// With `directory` in place of the process's own or that of `-C`.
    pub(crate) fn at(global: &Global, directory: PathBuf) -> Result<Self, Failure> {
        let env = Env::from_process();
        let home = Home::locate(&env).map_err(Failure::usage)?;
        let Global { directory: named, model, effort, mode, machine, set, debug } = global;
        let set = set.iter().cloned().chain(effort.iter().map(|level| format!("effort={level}")));
        let set = set.chain(machine.iter().map(|name| format!("machine={}", json!(name))));
        let overrides = Overrides { model: model.clone(), mode: *mode, set: set.collect() };

        let is_cwd_named = named.is_some();
        let unusable = |cause: &dyn std::fmt::Display| {
            let directory = directory.display();
            Failure::usage(format!("cannot work in {directory}: {cause}; name a folder with -C"))
        };
        let cwd = directory.canonicalize().map_err(|error| unusable(&error))?;
        if !cwd.is_dir() {
            return Err(unusable(&"it is not a folder"));
        }
        Ok(Self { home, env, overrides, cwd, is_cwd_named, is_logged: *debug, script: None })
    }

    /// Opens the store. End with [`Runtime::shut_down`].
    pub(crate) fn start_runtime(&self) -> Result<Runtime, Failure> {
        self.start_with(observer(&self.env, self.is_logged))
    }

    /// As [`Context::start_runtime`], for a process that opens no session itself.
    pub(crate) fn start_reader(&self) -> Result<Runtime, Failure> {
        self.start_with(None)
    }

    fn start_with(&self, observer: Option<Observer>) -> Result<Runtime, Failure> {
        Ok(Runtime::start(RuntimeOptions {
            home: self.home.clone(),
            env: self.env.clone(),
            overrides: self.overrides.clone(),
            script: self.script.clone(),
            observer,
            rescuer: std::env::current_exe().ok(),
        })?)
    }

    pub(crate) fn settings(&self) -> Result<Settings, Failure> {
        Settings::load(&self.home, &self.env, &self.cwd, &self.overrides, builtin_tools())
            .map_err(Failure::usage)
    }

    /// The stored keys and sign-ins, for changing them.
    pub(crate) fn credentials(&self) -> Result<Credentials, Failure> {
        if musher_host::is_kept(std::process::id()) {
            return Err(Failure::failed(
                "a command that an agent runs cannot change credentials; use your own terminal",
            ));
        }
        Ok(Credentials::at(self.home.credentials_file()))
    }

    /// The agents and tools of this folder. Says what is wrong with its configuration.
    pub(crate) async fn inventory(&self) -> Result<Inventory, Failure> {
        let runtime = self.start_runtime()?;
        let inventory = runtime.inventory(&self.cwd).await;
        runtime.shut_down().await;
        let inventory = inventory?;
        output::warn(&inventory.warnings()).await;
        Ok(inventory)
    }

    /// Starts a runtime that `musher ps`, `steer` and `stop` can reach. Work can go on without them.
    pub(crate) async fn start_reachable_runtime(&self) -> Result<Runtime, Failure> {
        let runtime = self.start_runtime()?;
        let folder = self.home.sockets_dir();
        if let Err(error) = control::listen(&folder, &runtime) {
            output::tell(format!(
                "warning: cannot listen in {}, so `musher ps`, `steer` and `stop` will not reach \
                 this process: {error}",
                folder.display()
            ))
            .await;
        }
        Ok(runtime)
    }
}
