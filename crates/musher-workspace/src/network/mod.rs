//! The sandbox's network: a proxy for each command that allows by host, the package managers' hosts,
//! and the forwarding of background jobs' ports.

pub(crate) mod address;
mod exit;
mod gate;
mod listener;
mod managers;
mod ports;
mod proxy;
mod registries;
#[cfg(test)]
pub(crate) mod site;
mod survey;
#[cfg(test)]
mod tests;
mod tokens;
mod upstream;

use std::{
    collections::HashSet,
    io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

pub(crate) use exit::Exit;
pub(crate) use gate::Gate;
pub(crate) use listener::Side;
use musher_host::Program;
use musher_policy::Policy;
use musher_protocol::{Rights, lock, path};
pub(crate) use ports::Ports;
use survey::{Hosts, Survey};
pub(crate) use tokens::is_about_token;
use tokio_util::sync::CancellationToken;
pub(crate) use upstream::Route;
use upstream::Upstream;
use url::Url;

use crate::WorkspaceSettings;

/// Hosts that a session remembers its commands to have reached.
const MAX_REACHED: usize = 1024;

/// What a session's commands and `fetch` share.
pub(crate) struct Network {
    policy: Policy,
    settings: Arc<WorkspaceSettings>,
    /// Every place in which an agent may have written.
    agents_places: Vec<PathBuf>,
    pub(crate) upstream: Arc<Upstream>,
    bridges: exit::Bridges,
    probes: registries::Probes,
    /// The managers whose downloads were turned away while their settings were hidden.
    rejected: Mutex<HashSet<&'static str>>,
    /// The hosts, registries apart, to which the user has let commands connect. `None` if they can
    /// reach any.
    reached: Option<Mutex<Hosts>>,
}

impl Network {
    pub(crate) fn new(settings: &Arc<WorkspaceSettings>, policy: Policy) -> Arc<Self> {
        let places = [&settings.workspace, &settings.project, &settings.worktrees_dir];
        let places = places.into_iter().chain(&settings.sandbox.writable);
        Arc::new(Self {
            upstream: Arc::new(Upstream::new(&settings.network.environment)),
            agents_places: places.map(|path| settings.workspace.join(path)).collect(),

            bridges: exit::Bridges::default(),
            probes: registries::Probes::default(),
            rejected: Mutex::default(),
            reached: (!settings.sandbox.network).then(Mutex::default),
            policy,
            settings: Arc::clone(settings),
        })
    }

    /// Gives `program` its way out, if it needs one. `user` is the tool that runs it, and what the
    /// person knows it as. Keep the [`Exit`] until its processes have gone.
    pub(crate) async fn connect(
        self: &Arc<Self>,
        program: Program,
        user: (&str, &str),
        rights: &Rights,
        cancel: &CancellationToken,
    ) -> io::Result<(Program, Arc<Gate>, Exit)> {
        let gate = |hosts| Arc::new(Gate::new(Arc::clone(self), user, rights.clone(), hosts));
        if !program.is_offline() {
            return Ok((program, gate(Hosts::new()), Exit::new()));
        }
        // No proxy hears of a mirror on the loopback, so that one is learned beforehand.
        let is_local = |it: &Survey| {
            it.named.iter().any(|host| self.on_loopback(host).is_some())
                && it.manager.is_named_in(user.1)
        };
        let learned = cancel.run_until_cancelled(Box::pin(self.learn(is_local, None))).await;
        let (surveys, mut hosts) =
            learned.ok_or_else(|| io::Error::other("the call was cut off"))?;
        let gate = gate(hosts.clone());
        hosts.extend(self.settings.sandbox.hosts.iter().cloned());
        let (program, exit) = self.lay_exit(program, &gate, &surveys, &hosts).await?;
        Ok((program, gate, exit))
    }

    /// Whether a sandboxed command may have talked to the server at `url`.
    pub(crate) fn has_reached(&self, url: &str) -> bool {
        let host = Url::parse(url).map(|url| host_and_port(&url));
        self.reached.as_ref().is_none_or(|hosts| host.is_ok_and(|it| lock(hosts).contains(&it)))
    }

    fn note_reached(&self, url: &Url) {
        if let Some(mut hosts) = self.reached.as_ref().map(lock).filter(|it| it.len() < MAX_REACHED)
        {
            hosts.insert(host_and_port(url));
        }
    }

    /// Whether an agent may have written what `path` leads to. It blocks.
    pub(crate) fn is_agents(&self, path: &Path) -> bool {
        let target = path::real(path);
        self.agents_places
            .iter()
            .any(|it| path.starts_with(it) || target.starts_with(path::real(it)))
    }
}

fn host_and_port(url: &Url) -> String {
    let host = url.host_str().unwrap_or_default().trim_end_matches('.');
    format!("{host}:{}", url.port_or_known_default().unwrap_or_default())
}
