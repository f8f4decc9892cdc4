//! The jobs of a session, by owner.

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    ops::{RangeBounds, RangeInclusive},
    path::Path,
    sync::{Arc, Mutex},
};

use futures_util::future::join_all;
use musher_host::task::Task;
use musher_protocol::{AgentId, Seq, lock, text::headline};
use serde::Deserialize;
use url::Url;

use super::{
    background::Background,
    job::{Job, PREFIX, describe, name_of},
};
use crate::network::address;

/// Running jobs at which an agent may ask for no more.
pub(crate) const MAX_BACKGROUND_JOBS: usize = 16;
/// Running jobs at which it may start no command at all, since any can become a job.
const MAX_AGENT_JOBS: usize = 32;
/// Running commands in a session. Each holds up to 1 MiB of output.
const MAX_SESSION_JOBS: usize = 1024;
/// Ended jobs whose output is kept, per agent. The oldest goes first.
pub(crate) const MAX_ENDED_JOBS: usize = 16;
/// Characters of a command in the list that outlives a compaction.
const MAX_LISTED_COMMAND_CHARS: usize = 200;

/// A job's id as the model wrote it, which may be the bare number.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a job's id, such as \"job-12\"")]
pub(crate) enum JobName {
    Text(String),
    Number(Seq),
}

#[derive(Default)]
pub(crate) struct Jobs(Mutex<Table>);

type Key = (AgentId, Seq);
/// Each job with the task that follows it.
type Table = BTreeMap<Key, (Arc<Job>, Task<()>)>;

impl Jobs {
    /// Whether `agent` may start another command.
    pub(crate) fn check_room(&self, agent: AgentId, is_background: bool) -> Result<(), String> {
        let table = lock(&self.0);
        let running = owned_by(&table, agent).filter(|(_, job)| !job.has_ended());
        let running: Vec<_> = running.map(|(id, job)| describe(id, &job.command)).collect();
        if running.len() >= if is_background { MAX_BACKGROUND_JOBS } else { MAX_AGENT_JOBS } {
            let (count, list) = (running.len(), running.join(", "));
            return Err(format!("You have {count} jobs running. End one with job_kill: {list}."));
        }
        let all_running = table.values().filter(|(job, _)| !job.has_ended());
        if table.len() >= MAX_SESSION_JOBS && all_running.count() >= MAX_SESSION_JOBS {
            let fix = "Try again when some have ended.";
            return Err(format!("The session is running {MAX_SESSION_JOBS} commands. {fix}"));
        }
        Ok(())
    }

    /// The id and command of each job of `agent` that still runs.
    pub(crate) fn running(&self, agent: AgentId) -> Vec<String> {
        let line = |(id, job): (Seq, &Job)| {
            format!("{}: {}", name_of(id), headline(&job.command, MAX_LISTED_COMMAND_CHARS))
        };
        owned_by(&lock(&self.0), agent).filter(|(_, job)| !job.has_ended()).map(line).collect()
    }

    pub(crate) fn is_any_running(&self) -> bool {
        lock(&self.0).values().any(|(job, _)| !job.has_ended())
    }

    /// Waits until no command is running.
    pub(crate) async fn until_none_runs(&self) {
        let running = || lock(&self.0).values().map(|it| &it.0).find(|it| !it.has_ended()).cloned();
        while let Some(job) = running() {
            job.wait_for_all().await;
        }
    }

    /// Lets the background jobs in `workspace` and the next command there see each other's git work.
    pub(crate) async fn keep_up(&self, workspace: &Path) {
        let is_meant =
            |job: &&Arc<Job>| job.background().is_some() && job.link.workspace == workspace;
        let jobs = Vec::from_iter(lock(&self.0).values().map(|it| &it.0).filter(is_meant).cloned());
        join_all(jobs.iter().map(|job| job.keep_up())).await;
    }

    pub(crate) fn add(&self, agent: AgentId, id: Seq, job: Arc<Job>, work: Task<()>) {
        let mut table = lock(&self.0);
        let ended = owned_by(&table, agent).filter(|(_, job)| job.has_ended());
        let surplus: Vec<_> = ended.rev().skip(MAX_ENDED_JOBS).map(|(id, _)| id).collect();
        for id in surplus {
            table.remove(&(agent, id));
        }
        table.insert((agent, id), (job, work));
    }

    pub(crate) fn forget(&self, agent: AgentId, id: Seq) {
        lock(&self.0).remove(&(agent, id));
    }

    /// The command that `agent` started in the call `id`.
    pub(crate) fn get(&self, agent: AgentId, id: Seq) -> Option<Arc<Job>> {
        lock(&self.0).get(&(agent, id)).map(|(job, _)| Arc::clone(job))
    }

    pub(crate) fn find(&self, agent: AgentId, name: &JobName) -> Result<Arc<Job>, String> {
        let id = match name {
            JobName::Text(text) => text.trim().trim_start_matches(PREFIX).parse().ok(),
            JobName::Number(id) => Some(*id),
        };
        let table = lock(&self.0);
        if let Some((job, _)) = id.and_then(|id| table.get(&(agent, id))) {
            return Ok(Arc::clone(job));
        }
        let known: Vec<_> =
            owned_by(&table, agent).map(|(id, job)| describe(id, &job.command)).collect();
        let known = if known.is_empty() { "none".into() } else { known.join(", ") };
        Err(format!(
            "You have no such job. A job belongs to the agent that started it, and ends with that \
             agent or with Musher's process. Your jobs: {known}."
        ))
    }

    /// Stops the jobs with these `keys` all at once, and forgets them when they have gone.
    pub(crate) async fn end(&self, keys: impl RangeBounds<Key>) {
        // They stay listed meanwhile, so that a second caller waits for them too.
        let chosen: Vec<_> =
            (lock(&self.0).range(keys)).map(|(key, (job, _))| (*key, Arc::clone(job))).collect();
        let cut_short = chosen.iter().filter(|(_, job)| !job.is_stopping());
        cut_short
            .filter_map(|(_, job)| job.background())
            .for_each(Background::announce_end_with_owner);
        let stopping: Vec<_> = chosen.iter().map(|(key, job)| (key, job.stop())).collect();
        for (key, stopped) in stopping {
            stopped.await;
            lock(&self.0).remove(key);
        }
    }

    /// The host's address of the job's server that `url` names, for an agent in `workspace`.
    pub(crate) async fn server_at(&self, url: &Url, workspace: &Path) -> Option<SocketAddr> {
        address::loopback(url)?;
        let port = url.port_or_known_default()?;
        let jobs = Vec::from_iter(lock(&self.0).values().map(|(job, _)| Arc::clone(job)));
        for job in &jobs {
            let Some(Background { ports, .. }) = job.background() else { continue };
            let shares_loopback = job.link.workspace == workspace;
            if shares_loopback {
                ports.look().await;
            }
            if let Some(address) = ports.address_for(port, shares_loopback) {
                return Some(address);
            }
        }
        None
    }
}

pub(crate) fn keys_of(agent: AgentId) -> RangeInclusive<Key> {
    (agent, 0)..=(agent, Seq::MAX)
}

/// Oldest first.
fn owned_by(table: &Table, agent: AgentId) -> impl DoubleEndedIterator<Item = (Seq, &Job)> {
    table.range(keys_of(agent)).map(|((_, id), (job, _))| (*id, &**job))
}
