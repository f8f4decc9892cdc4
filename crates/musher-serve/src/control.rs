//! How `musher ps`, `steer`, `stop` and `attach` reach every running Musher, with no daemon between.
//!
//! Each process that has sessions serves the gateway to guests, on a socket of its own in one
//! private folder.

use std::{
    fs::{self, DirBuilder, Permissions},
    io,
    os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    time::Duration,
};

use futures_util::{Stream, StreamExt, stream};
use musher_protocol::{
    Status,
    api::{
        AgentFind, AgentSteer, AgentStop, Failure, LiveSession, Params, Reason, Request,
        SessionLive, SessionStatus, Target,
    },
};
use musher_runtime::{
    Runtime,
    api::{Client, Role},
};
use rustix::process::{Pid, test_kill_process};
use tokio::time::timeout;

use crate::{
    ending::until_farewell,
    gateway::{self, Gateway},
    socket::{self, PrivateSocket},
};

/// The extension of a socket that is ready for use.
const EXTENSION: &str = "sock";
/// How long a process has to say what it runs. All are asked at once.
const SURVEY_LIMIT: Duration = Duration::from_secs(3);
/// How long a process has to store a steer or a stop.
const COMMAND_LIMIT: Duration = Duration::from_secs(15);
/// Processes that are asked at once.
const MAX_PARALLEL_CALLS: usize = 128;

/// Serves guests at a new socket in `folder`, which is made if need be, until the runtime's work
/// is suspended.
pub fn listen(folder: &Path, runtime: &Runtime) -> io::Result<()> {
    make_private(folder)?;
    // Processes in different containers can share a folder and a process id.
    let random = getrandom::u32().map_err(io::Error::other)?;
    let path = folder.join(format!("{}-{random:08x}", std::process::id()));
    // Until it listens a socket looks stale, so it gets its real name only then.
    let mut socket = PrivateSocket::bind(&path)?;
    socket.rename(&path.with_extension(EXTENSION))?;
    let gateway = Gateway::new(runtime.clone(), PathBuf::new(), Role::Guest);
    runtime.observe(until_farewell(runtime.clone(), gateway::serve_unix(gateway, socket)));
    runtime.observe(remove_stale(folder.into()));
    Ok(())
}

/// Tries the sockets whose processes seem to have gone, which removes those that a crash left.
async fn remove_stale(folder: PathBuf) {
    for entry in musher_host::disk::entries(folder) {
        let name = entry.file_name().to_string_lossy().into_owned();
        let pid = name.split('-').next().and_then(|it| Pid::from_raw(it.parse::<u32>().ok()? as _));
        if name.ends_with(EXTENSION) && pid.is_some_and(|it| test_kill_process(it).is_err()) {
            _ = socket::connect(&entry.path()).await;
        }
    }
}

fn make_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let found = fs::metadata(folder)?;
    if found.uid() != rustix::process::geteuid().as_raw() {
        return Err(io::Error::other(format!("{} belongs to another user", folder.display())));
    }
    if found.mode() & 0o077 != 0 {
        fs::set_permissions(folder, Permissions::from_mode(0o700))?;
    }
    Ok(())
}

/// Why a command did not reach its agent.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each variant's message covers it")]
pub enum ControlError {
    #[error("cannot read {}: {cause}", .folder.display())]
    Folder { folder: PathBuf, cause: io::Error },
    #[error("no live session or sub-agent matches {0:?}; `musher ps` shows their ids")]
    NotFound(String),
    #[error("{0:?} matches several agents, such as {1} and {2}; give more of the id")]
    Ambiguous(String, Target, Target),
    #[error(transparent)]
    Refused(#[from] Failure),
    #[error("process {0} does not answer; if it is stopped, let it go on with `kill -CONT {0}`")]
    Silent(String),
    #[error("process {pid} cannot be reached: {cause}")]
    Unreachable { pid: String, cause: String },
    #[error("process {0} did not confirm the command, which may yet take effect; see `musher ps`")]
    Unconfirmed(String),
}

/// What [`list`] learnt.
#[derive(Debug, Default)]
pub struct Listing {
    /// The sessions of every process that answered.
    pub sessions: Vec<LiveSession>,
    /// Why each of the others did not.
    pub unanswered: Vec<ControlError>,
}

/// An agent, and a connection to the process that runs it.
#[derive(Debug)]
pub struct Found {
    /// The agent.
    pub target: Target,
    /// `session.resume` on it attaches to the agent's session.
    pub client: Client,
    pid: String,
}

/// The live sessions of every process that listens in `folder`, with those that need the person first.
pub async fn list(folder: &Path) -> Result<Listing, ControlError> {
    let mut listing = Listing::default();
    let mut answers = survey(folder, &SessionLive {})?;
    while let Some(answer) = answers.next().await {
        match answer {
            Ok(answer) => listing.sessions.extend(answer.result.sessions),
            Err(refusal @ ControlError::Refused(_)) => return Err(refusal),
            Err(error) => listing.unanswered.push(error),
        }
    }
    listing.sessions.sort_by_key(LiveSession::urgency);
    Ok(listing)
}

/// The one session or sub-agent whose id starts with `prefix`.
pub async fn find(folder: &Path, prefix: &str) -> Result<Found, ControlError> {
    let prefix = prefix.trim().to_ascii_lowercase();
    let request = AgentFind { prefix: prefix.clone() };
    let (mut targets, mut found, mut trouble) = (Vec::new(), None, None);
    let mut answers = survey(folder, &request)?;
    while let Some(answer) = answers.next().await {
        match answer {
            Ok(Answer { result, client, pid }) => {
                // A whole id need not wait for a process that is stuck.
                if let Some(&target) = result.agents.iter().find(|it| it.is_exactly(&prefix)) {
                    return Ok(Found { target, client, pid });
                }
                found =
                    result.agents.first().map(|&target| Found { target, client, pid }).or(found);
                targets.extend(result.agents);
            }
            Err(error) => trouble = Some(error),
        }
    }
    if let [one, other, ..] = targets[..] {
        return Err(ControlError::Ambiguous(prefix, one, other));
    }
    found.ok_or(trouble.unwrap_or(ControlError::NotFound(prefix)))
}

impl Found {
    /// Steers the agent. Gives the steer's id once it is stored.
    pub async fn steer(&mut self, text: String, now: bool) -> Result<String, ControlError> {
        let subagent_id = self.target.subagent_id.map(Into::into);
        Ok(self.call(AgentSteer { subagent_id, text, now: Some(now) }).await??.steer_id)
    }

    /// Interrupts the agent and its descendants, and gives its status once it has ended.
    pub async fn stop(&mut self) -> Result<Status, ControlError> {
        let Target { session_id, subagent_id } = self.target;
        let command = AgentStop { subagent_id: subagent_id.map(Into::into) }.into();
        let stop = self.client.send(Request { session_id: Some(session_id), command });
        // The process limits the wait, for as long as it answers at all.
        loop {
            _ = self.call(SessionStatus {}).await?;
            if let Ok(ended) = timeout(SURVEY_LIMIT, self.client.result_of::<AgentStop>(stop)).await
            {
                return Ok(ended?.status);
            }
        }
    }

    async fn call<P: Params>(
        &mut self,
        params: P,
    ) -> Result<Result<P::Result, Failure>, ControlError> {
        let call = self.client.call(Some(self.target.session_id), params);
        timeout(COMMAND_LIMIT, call).await.map_err(|_| ControlError::Unconfirmed(self.pid.clone()))
    }
}

struct Answer<T> {
    result: T,
    client: Client,
    pid: String,
}

/// Asks every process, and gives the answers as they come. A process that has exited gives none.
fn survey<P: Params + Clone>(
    folder: &Path,
    params: &P,
) -> Result<impl Stream<Item = Result<Answer<P::Result>, ControlError>>, ControlError> {
    let paths: Vec<_> = match fs::read_dir(folder) {
        Ok(entries) => entries.flatten().map(|entry| entry.path()).collect(),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        Err(cause) => return Err(ControlError::Folder { folder: folder.into(), cause }),
    };
    let sockets = paths.into_iter().filter(|path| path.extension() == Some(EXTENSION.as_ref()));
    let answers = stream::iter(sockets).map(|socket| ask(socket, params.clone()));
    Ok(answers.buffer_unordered(MAX_PARALLEL_CALLS).flat_map(|it| stream::iter(it.transpose())))
}

async fn ask<P: Params>(
    path: PathBuf,
    params: P,
) -> Result<Option<Answer<P::Result>>, ControlError> {
    let name = path.file_stem().unwrap_or_default().to_string_lossy();
    let pid = name.split('-').next().unwrap_or_default().to_owned();
    let unreachable = |cause| ControlError::Unreachable { pid: pid.clone(), cause };
    let asking = async {
        let socket = socket::connect(&path).await.map_err(|it| unreachable(it.to_string()))?;
        let Some(mut client) = socket.map(gateway::connect) else { return Ok(None) };
        match client.call(None, params).await {
            Ok(result) => Ok(Some(Answer { result, client, pid: pid.clone() })),
            Err(failure) if failure.reason() == Reason::SessionClosed => Ok(None),
            Err(failure) if failure.reason() == Reason::Forbidden => Err(failure.into()),
            Err(failure) => Err(unreachable(failure.message)),
        }
    };
    timeout(SURVEY_LIMIT, asking).await.unwrap_or_else(|_| Err(ControlError::Silent(pid.clone())))
}
