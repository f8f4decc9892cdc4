//! Workspaces on other machines.
//!
//! An agent there still has a worktree here, its [`mirror`]. Each request carries what has changed
//! in the mirror, and each reply what has changed there. So review, merge and resume need no
//! machine, and a workspace that is lost is made again from the mirror.

mod bootstrap;
mod call;
mod distrust;
mod host;
mod job;
mod kubernetes;
pub(crate) mod ledger;
mod link;
mod mirror;
pub(crate) mod object;
mod secrets;
mod site;
mod terms;
#[cfg(test)]
mod tests;
mod trial;
pub(crate) mod wire;

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use futures_util::future::join_all;
use musher_policy::Policy;
use musher_protocol::{AgentId, Rights, Seq, lock};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use self::{host::Host, mirror::Mirror, wire::Request};
pub(crate) use self::{link::Controls, site::Site};
pub use self::{trial::MachineTrial, wire::Facts};
use crate::WorkspaceSettings;

/// One session's workspaces on other machines.
pub(crate) struct Machines {
    settings: Arc<WorkspaceSettings>,
    policy: Policy,
    hosts: Vec<Arc<Host>>,
    /// By the working directory in the mirror.
    sites: Mutex<HashMap<PathBuf, Arc<Site>>>,
}

impl Machines {
    pub(crate) fn new(settings: &Arc<WorkspaceSettings>, policy: &Policy) -> Self {
        let machines = settings.extensions.machines.iter();
        Self {
            hosts: machines.map(|machine| Arc::new(Host::new(machine, settings))).collect(),
            settings: Arc::clone(settings),
            policy: policy.clone(),
            sites: Mutex::default(),
        }
    }

    /// Makes the workspace for a task in the mirror `rights.workspace`, which came from `parent`.
    /// Gives what the agent must be told. The setup's changes are kept if the mirror `is_new`.
    pub(crate) async fn open(
        &self,
        rights: &Rights,
        parent: &Path,
        is_new: bool,
        cancel: &CancellationToken,
        queueing: &watch::Sender<Option<String>>,
    ) -> Result<String, String> {
        let site = self.add(rights, parent, is_new).await?;
        let ready = cancel.run_until_cancelled(site.ready(queueing)).await;
        ready.ok_or("it was interrupted")?.map_err(|cause| site.unavailable(&cause))?;
        let name = &site.host.machine.name;
        let mut briefing = format!(
            "Your files and commands are on the machine {name}. Git there has one commit and no \
             history, and what it ignores does not come back."
        );
        let withheld = site.mirror.withheld();
        if !withheld.is_empty() {
            briefing += &format!(
                " Commands there lack these secret or very large files: {withheld}. The user can \
                 send a secret one with machines.{name}.copy."
            );
        }
        Ok(briefing)
    }

    /// As [`Machines::open`], but the workspace is made for its first call.
    pub(crate) async fn add(
        &self,
        rights: &Rights,
        parent: &Path,
        is_new: bool,
    ) -> Result<Arc<Site>, String> {
        let site = Arc::new(self.make_site(rights, self.find(parent), is_new).await?);
        lock(&self.sites).insert(rights.workspace.clone(), Arc::clone(&site));
        Ok(site)
    }

    /// The workspace of an agent with `rights`, which a resumed session has yet to make again.
    pub(crate) async fn site(&self, rights: &Rights) -> Result<Arc<Site>, String> {
        if let Some(site) = self.find(&rights.workspace) {
            return Ok(site);
        }
        let site = Arc::new(self.make_site(rights, None, false).await?);
        site.note_loss("the session was closed".into());
        Ok(Arc::clone(lock(&self.sites).entry(rights.workspace.clone()).or_insert(site)))
    }

    pub(crate) fn find(&self, workspace: &Path) -> Option<Arc<Site>> {
        lock(&self.sites).get(workspace).cloned()
    }

    pub(crate) fn running_jobs(&self, agent: AgentId) -> Vec<String> {
        lock(&self.sites).values().filter_map(|site| site.jobs(agent)).flatten().collect()
    }

    pub(crate) async fn end_command(&self, agent: AgentId, serial: Seq) {
        for site in self.used_by(agent) {
            site.tell(Request::EndCommand(agent, serial)).await;
        }
    }

    /// Ends `agent`'s jobs, and the workspace if it is its own. The mirror then has all its work.
    pub(crate) async fn release(&self, agent: AgentId) {
        let own = Vec::from_iter(lock(&self.sites).extract_if(|_, it| it.mirror.owner == agent));
        for (_, site) in own {
            site.close().await;
        }
        for site in self.used_by(agent) {
            site.tell(Request::Release(agent)).await;
        }
    }

    pub(crate) async fn close(&self) {
        let sites = Vec::from_iter(lock(&self.sites).drain());
        join_all(sites.iter().map(|(_, site)| site.close())).await;
    }

    pub(crate) async fn try_one(&self, name: &str) -> Result<MachineTrial, String> {
        trial::run(self.host(name)?, &self.settings).await
    }

    fn used_by(&self, agent: AgentId) -> Vec<Arc<Site>> {
        lock(&self.sites).values().filter(|site| site.jobs(agent).is_some()).cloned().collect()
    }

    fn host(&self, name: &str) -> Result<&Arc<Host>, String> {
        let host = self.hosts.iter().find(|host| host.machine.name == name);
        host.ok_or_else(|| format!("the configuration no longer has the machine {name}"))
    }

    async fn make_site(
        &self,
        rights: &Rights,
        parent: Option<Arc<Site>>,
        is_new: bool,
    ) -> Result<Site, String> {
        let host = Arc::clone(self.host(rights.machine.as_deref().unwrap_or_default())?);
        let mirror = Mirror::open(&self.settings, &self.policy, &host.machine, rights).await?;
        Ok(Site::new(Arc::clone(&self.settings), host, mirror, rights, parent, is_new))
    }
}
