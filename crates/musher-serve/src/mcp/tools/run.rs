//! `call_agent` and `wait_agent`.

use std::{fs, path::Path};

use musher_protocol::SessionId;
use musher_runtime::{Error, Hold, NewSession, Prompt, Refusal};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

use super::{Arguments, Outcome, given, run_id};
use crate::mcp::{
    call::{Call, Found, Halt, Retry},
    outcome,
    waiting::Wait,
    workspace,
};

/// Under the minute after which most clients give a call up.
fn default_wait_s() -> f64 {
    50.0
}

/// Models also write a number as text.
fn seconds<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    let seconds = match Value::deserialize(deserializer)? {
        Value::String(text) => text.trim().parse().ok(),
        other => other.as_f64(),
    };
    seconds
        .filter(|it| it.is_finite())
        .ok_or_else(|| de::Error::custom("expected a number of seconds"))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct CallAgent {
    /// A name from list_agents. Empty is `default`, or the agent of `run_id`.
    #[serde(default)]
    agent_name: String,
    /// The whole task. The agent sees nothing else of your conversation.
    message: String,
    /// Files to attach, absolute or relative to the workspace: a list, or text separated by `|`.
    #[serde(default)]
    files: List,
    /// Web pages to attach: a list, or text separated by `|`.
    #[serde(default)]
    urls: List,
    /// Continues this run, which remembers its conversation. Empty starts a new one.
    #[serde(default)]
    run_id: String,
    /// PROVIDER/MODEL or an alias, in place of the agent's own.
    #[serde(default)]
    model: String,
    /// The absolute path of the folder to work in, if it is not the client's project.
    #[serde(default)]
    cwd: String,
    /// Seconds to wait before returning `running`.
    #[serde(default = "default_wait_s", deserialize_with = "seconds")]
    wait_s: f64,
    /// Adds the agent's model, folder and transcript to the result.
    #[serde(default)]
    debug: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a list of texts, or one text separated by `|`")]
enum List {
    Items(Vec<String>),
    Joined(String),
}

impl Default for List {
    fn default() -> Self {
        Self::Items(Vec::new())
    }
}

impl List {
    fn items(&self) -> Vec<String> {
        match self {
            Self::Items(items) => items.iter().filter(|it| !it.is_empty()).cloned().collect(),
            // Some clients send a list as the text of its JSON.
            Self::Joined(text) => match serde_json::from_str(text) {
                Ok(items) => Self::Items(items).items(),
                Err(_) => text.split('|').filter_map(given).collect(),
            },
        }
    }
}

impl Arguments for CallAgent {
    async fn run(self, call: &Call<'_>) -> Outcome {
        let mut wait = Wait::of(self.wait_s);
        (wait.is_new, wait.is_debugged) = (given(&self.run_id).is_none(), self.debug);
        if let Some(Retry::Run(id, _)) = call.retry {
            return collect(call, id, wait).await;
        }
        if self.message.trim().is_empty() {
            return Err(Error::from(Refusal::Blank).into());
        }
        let run = if wait.is_new {
            self.start(call).await?
        } else {
            self.go_on(call, &mut wait.notes).await?
        };
        wait.on(call, &run).await
    }
}

impl CallAgent {
    fn prompt(&self) -> Prompt {
        let (files, urls) = (self.files.items(), self.urls.items());
        Prompt { files, urls, is_from_model: true, ..self.message.clone().into() }
    }

    async fn start(&self, call: &Call<'_>) -> Result<Hold, Halt> {
        let cwd = workspace::find(call, &self.cwd).await?.ok_or_else(|| {
            Halt::Refused(
                "no project is known, and an agent does not work in the home folder or above it \
                 unless that is named; give `cwd`, the project's absolute path"
                    .into(),
            )
        })?;
        let new = NewSession {
            cwd,
            agent: given(&self.agent_name),
            model: given(&self.model),
            prompt: Some(self.prompt()),
            is_attended: call.can_elicit(),
            ..NewSession::default()
        };
        Ok(call.server.runtime.create(new).await?)
    }

    async fn go_on(&self, call: &Call<'_>, notes: &mut Vec<String>) -> Result<Hold, Halt> {
        let run = call.open(run_id(&self.run_id)?, None).await?;
        let overview = run.overview().await?;
        let is_other_agent =
            given(&self.agent_name).is_some_and(|it| !it.eq_ignore_ascii_case(&overview.agent));
        let is_other_folder = Path::new(&self.cwd).is_absolute()
            && !fs::canonicalize(&self.cwd).is_ok_and(|it| it == overview.cwd);
        if is_other_agent || is_other_folder {
            notes.push(format!(
                "This run keeps its agent, {}, and its folder, {}. For others, leave run_id empty.",
                overview.agent,
                overview.cwd.display()
            ));
        }
        if let Some(model) = given(&self.model) {
            run.configure(Some(model), None).await?;
        }
        run.prompt(self.prompt(), false).await?;
        Ok(run)
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct WaitAgent {
    /// From call_agent.
    run_id: String,
    /// Seconds to wait before returning `running` again.
    #[serde(default = "default_wait_s", deserialize_with = "seconds")]
    wait_s: f64,
}

impl Arguments for WaitAgent {
    async fn run(self, call: &Call<'_>) -> Outcome {
        collect(call, run_id(&self.run_id)?, Wait::of(self.wait_s)).await
    }
}

async fn collect(call: &Call<'_>, id: SessionId, wait: Wait) -> Outcome {
    match call.find(id).await? {
        Found::Open(run) => wait.on(call, &run).await,
        Found::Ended(report) => {
            call.client.remember(id);
            Ok(outcome::result(&report, Vec::new()).into())
        }
    }
}
