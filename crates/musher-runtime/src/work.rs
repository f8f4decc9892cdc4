//! One run's work, as plain data that another process can be given.

use std::path::PathBuf;

use musher_protocol::{SessionId, Status, Terms, Workflow};
use serde::{Deserialize, Serialize};

use crate::{Error, Hold, NewSession, Prompt, Reopening, Runtime};

/// A prompt, a stored session's unfinished work, or both.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Work {
    /// The stored session to carry on; a new one if unset.
    pub session: Option<SessionId>,
    /// A new session's root; `default` if unset.
    pub agent: Option<String>,
    /// A new session's root, in place of an agent.
    pub workflow: Option<Workflow>,
    /// What the root is given.
    pub prompt: Option<Prompt>,
    /// The root's terms.
    pub terms: Terms,
    /// How long the session is held open after its answer, while jobs run.
    pub keeps_jobs_s: Option<f64>,
}

impl Runtime {
    /// Creates or opens the session of `work`, and sets it going. A new one works in `cwd`.
    pub async fn begin(&self, work: Work, cwd: PathBuf, is_attended: bool) -> Result<Hold, Error> {
        let Work { session, agent, workflow, prompt, terms, keeps_jobs_s } = work;
        let keeps_jobs = keeps_jobs_s.is_some();
        let Some(id) = session else {
            let new = NewSession { cwd, agent, workflow, prompt, terms, ..NewSession::default() };
            return self.create(NewSession { is_attended, keeps_jobs, ..new }).await;
        };
        let reopening = Reopening { prompt, terms, is_attended, keeps_jobs, ..Default::default() };
        let session = self.open(id, Reopening { reruns_scripts: true, ..reopening }).await?;
        if session.overview().await?.status == Status::Queued {
            return Err(Error::Usage(format!("session {id} has had no prompt yet; give it one")));
        }
        Ok(session)
    }
}
