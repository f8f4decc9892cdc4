//! Gets a command to a session, wherever that is.
//!
//! No agent runs in the page's own process, so ending `musher web` ends no work. A session that no
//! process has open is given a background process, which exits when it has nothing left to do.

use std::{path::PathBuf, time::Duration};

use musher_protocol::{AgentId, Mode, Seq, SessionId, Status, api::*};
use musher_runtime::{Overrides, Prompt, Reopening, Runtime, Work, api::Client};
use musher_serve::{
    background::{self, Order, Process},
    control::{self, ControlError},
};
use tokio::time::{sleep, timeout};

/// How long a process has to answer, except about a merge, a diff or a stop.
const CALL_LIMIT: Duration = Duration::from_secs(30);
const SLOW_CALL_LIMIT: Duration = Duration::from_secs(600);
/// Tries at a session whose process is on its way out, and the pause between them.
const MAX_TRIES: usize = 25;
const TRY_AFTER: Duration = Duration::from_millis(200);
const NOT_RUNNING: &str = "The session is not running any more.";

/// How the page's server gets at the user's sessions.
pub struct Reach {
    /// For reading the store.
    pub runtime: Runtime,
    /// The folder of the control sockets.
    pub sockets: PathBuf,
    /// Where new sessions work by default.
    pub cwd: PathBuf,
    /// What `~` stands for.
    pub home: Option<PathBuf>,
    /// The command line's settings, for the sessions that the page starts or opens.
    pub overrides: Overrides,
}

fn text(cause: impl ToString) -> String {
    cause.to_string()
}

async fn call<P: Params>(
    client: &mut Client,
    id: SessionId,
    params: P,
) -> Result<P::Result, Failure> {
    let slow = [&SubagentMerge::METHOD, &SubagentDiff::METHOD, &AgentStop::METHOD];
    let is_slow = slow.iter().any(|method| method.name == P::METHOD.name);
    let answer =
        timeout(if is_slow { SLOW_CALL_LIMIT } else { CALL_LIMIT }, client.call(Some(id), params));
    let silent = "The session's process has not answered. That may yet take effect.";
    answer.await.unwrap_or_else(|_| Err(Reason::Busy.because(silent)))
}

fn resume_after(seq: Seq) -> SessionResume {
    SessionResume { after_seq: Some(seq), ..SessionResume::default() }
}

impl Reach {
    /// Joins the session as the person, if a process has it open. Its events after `seq` follow.
    pub(crate) async fn attach(
        &self,
        id: SessionId,
        seq: Seq,
    ) -> Result<Option<(Client, Resumed)>, String> {
        let mut client = match control::find(&self.sockets, &id.to_string()).await {
            Ok(found) => found.client,
            Err(ControlError::NotFound(_)) => return Ok(None),
            // The process that is stuck may be another session's.
            Err(_) if !self.runtime.is_held(id).map_err(text)? => return Ok(None),
            Err(error) => return Err(text(error)),
        };
        match call(&mut client, id, resume_after(seq)).await {
            Ok(joined) => Ok(Some((client, joined))),
            Err(it) if matches!(it.reason(), Reason::Forbidden | Reason::SessionClosed) => Ok(None),
            Err(failure) => Err(failure.message),
        }
    }

    /// Joins the session, or gives `None` once no process holds it.
    async fn find(&self, id: SessionId) -> Result<Option<Client>, String> {
        for _ in 0..MAX_TRIES {
            if !self.runtime.is_held(id).map_err(text)? {
                return Ok(None);
            }
            if let Some((client, _)) = self.attach(id, Seq::MAX).await? {
                return Ok(Some(client));
            }
            sleep(TRY_AFTER).await;
        }
        Err("The process that has this session cannot be reached. See `musher ps`.".into())
    }

    /// Calls a session that is open.
    pub(crate) async fn call<P: Params>(
        &self,
        id: SessionId,
        params: P,
    ) -> Result<P::Result, String> {
        call(&mut self.find(id).await?.ok_or(NOT_RUNNING)?, id, params).await.map_err(text)
    }

    /// Calls a session, which is opened for that if it has ended.
    pub(crate) async fn call_opening<P: Params>(
        &self,
        id: SessionId,
        params: P,
    ) -> Result<P::Result, String> {
        let mut client = match self.find(id).await? {
            Some(client) => client,
            None => self.open(id).await?,
        };
        call(&mut client, id, params).await.map_err(text)
    }

    async fn open(&self, id: SessionId) -> Result<Client, String> {
        // Opening it would set all its agents going.
        if self.runtime.summary(id).await.map_err(text)?.status == Status::Suspended {
            return Err("The session is suspended. Resume or stop it first.".into());
        }
        let (process, mut client, _) = Process::start(&self.order()).await.map_err(text)?;
        match call(&mut client, id, resume_after(Seq::MAX)).await {
            Ok(_) => process.let_go().await.map(|()| client).map_err(text),
            Err(failure) => {
                process.suspend().await;
                Err(failure.message)
            }
        }
    }

    fn order(&self) -> Order {
        Order::new(self.cwd.clone(), self.overrides.clone())
    }

    pub(crate) async fn start(
        &self,
        prompt: String,
        cwd: &str,
        mode: Option<Mode>,
        model: Option<String>,
    ) -> Result<SessionId, String> {
        let mut order = self.order();
        order.cwd = match (PathBuf::from(cwd).strip_prefix("~"), &self.home) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => self.cwd.join(cwd),
        };
        order.overrides.mode = mode.or(order.overrides.mode);
        order.overrides.model = model.or(order.overrides.model);
        let work =
            Work { prompt: Some(Prompt { text: prompt, ..Prompt::default() }), ..Work::default() };
        Ok(background::start(order, work).await.map_err(text)?.session_id)
    }

    /// Carries on a stored session's work, with a prompt if there is one.
    pub(crate) async fn resume(&self, id: SessionId, prompt: Option<String>) -> Result<(), String> {
        let prompt = prompt.map(|text| Prompt { text, ..Prompt::default() });
        let work = Work { session: Some(id), prompt, ..Work::default() };
        background::start(self.order(), work).await.map(drop).map_err(text)
    }

    /// Gives the root a prompt, or an ended sub-agent a further task.
    pub(crate) async fn give_task(
        &self,
        id: SessionId,
        agent: AgentId,
        task: String,
    ) -> Result<(), String> {
        if !agent.is_root() {
            let resumed =
                self.call_opening(id, SubagentResume { subagent_id: agent.into(), text: task });
            return resumed.await?.reason.map_or(Ok(()), Err);
        }
        let Some(mut client) = self.find(id).await? else {
            return self.resume(id, Some(task)).await;
        };
        let prompt = PromptSubmit { text: task, ..PromptSubmit::default() };
        call(&mut client, id, prompt).await.map(drop).map_err(text)
    }

    /// Stops an agent with its descendants. A suspended session ends without taking another step.
    pub(crate) async fn stop(&self, id: SessionId, agent: AgentId) -> Result<Status, String> {
        if let Some(mut client) = self.find(id).await? {
            let stop = AgentStop { subagent_id: agent.as_subagent().map(Into::into) };
            return Ok(call(&mut client, id, stop).await.map_err(text)?.status);
        }
        if !agent.is_root() {
            return Err(NOT_RUNNING.into());
        }
        let reopening = Reopening { stopped: Some(agent), ..Reopening::default() };
        let session = self.runtime.open(id, reopening).await.map_err(text)?;
        session.until_idle().await.map_err(text)?;
        Ok(session.close().await.map_err(text)?.status)
    }

    /// The unmerged work of a sub-agent.
    pub(crate) async fn diff(&self, id: SessionId, agent: AgentId) -> Result<String, String> {
        let Some(mut client) = self.find(id).await? else {
            return self.runtime.diff(id, agent).await.map_err(text);
        };
        let wanted = SubagentDiff { subagent_id: agent.into() };
        Ok(call(&mut client, id, wanted).await.map_err(text)?.diff)
    }
}
