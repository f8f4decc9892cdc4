//! Masks secrets in all that the kernel is told, so that no request, record or event holds one.
//!
//! A model's own reply is left as it is: it knows only what it was told or made up, and its calls
//! must run as written.

use std::{path::Path, sync::Arc};

use musher_config::Settings;
use musher_host::task::blocking;
use musher_kernel::{Outcome, Setup};
use musher_protocol::{Block, Entry, Profile, ToolOutcome};
use musher_workspace::{Effort, Secrets};
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    Error, Runtime, StoredSession,
    services::{Services, Shared},
};

impl Services {
    /// `text` from the person, with placeholders.
    pub(crate) fn masked(&self, text: String) -> String {
        self.workspace.secrets().masked(text)
    }

    /// Learns the secrets that anyone has written to files since the last scan.
    pub(crate) async fn look_for_secrets(self: &Arc<Self>, effort: Effort) {
        let services = Arc::clone(self);
        blocking(move || services.workspace.secrets().look(effort)).await;
    }

    /// Awaits an operation, and masks its outcome. Another program reads files by itself, so what
    /// it says is masked too.
    pub(crate) async fn masking(
        self: Arc<Self>,
        is_program: bool,
        operation: impl Future<Output = Outcome>,
    ) -> Outcome {
        let (mut outcome, secrets) = (operation.await, self.workspace.secrets());
        if is_program {
            self.look_for_secrets(Effort::Known).await;
            self.look_for_secrets(Effort::Routine).await;
        }
        self.catalog
            .models
            .fetched_keys()
            .iter()
            .for_each(|key| secrets.learn("api_key", key.expose()));
        let mask = |text: &mut String| secrets.mask(text);
        let result = match &mut outcome {
            Outcome::Lightened(_, result) => &mut **result,
            result => result,
        };
        match result {
            Outcome::Tool(ToolOutcome::Done(output)) => secrets.mask_output(output),
            Outcome::Replied(reply) if is_program => {
                for block in &mut reply.message.blocks {
                    match block {
                        Block::Text(text) => mask(text),
                        Block::Reasoning(reasoning) => mask(&mut reasoning.text),
                        Block::Call(call) => mask(&mut call.arguments),
                        Block::Result(_) | Block::Media(_) => {}
                    }
                }
            }
            Outcome::Faltered(reply, _) => mask(&mut reply.reason),
            Outcome::Failed { error, partial, .. } => {
                [&mut error.message, partial].into_iter().for_each(mask);
            }
            Outcome::Resolved(setups) => {
                setups.iter_mut().filter_map(|setup| setup.as_mut().err()).for_each(mask);
            }
            Outcome::Isolated(Ok(isolation)) => isolation.briefing.iter_mut().for_each(mask),
            Outcome::Cleared(Err(text))
            | Outcome::Loaded(Err(text))
            | Outcome::Isolated(Err(text))
            | Outcome::CleanedUp(Err(text))
            | Outcome::Dropped(text) => mask(text),
            // A question is masked where it is put, since its answer must match it word for word.
            _ => {}
        }
        outcome
    }

    /// `setup` with placeholders in its instructions, tools and attachments.
    pub(crate) fn masked_setup(&self, mut setup: Setup) -> Setup {
        let secrets = self.workspace.secrets();
        let Profile { system, tools, .. } = Arc::make_mut(&mut setup.profile);
        secrets.mask(system);
        secrets.mask(&mut setup.attached.text);
        for tool in tools {
            secrets.mask(&mut tool.description);
            secrets.mask_json(&mut tool.parameters);
        }
        setup
    }
}

impl Runtime {
    /// A stored session and its journal with every secret masked that is known now. The journal can
    /// hold one that was not known as a secret when it was stored.
    pub async fn without_secrets(
        &self,
        stored: StoredSession,
    ) -> Result<(StoredSession, Vec<Entry>), Error> {
        let (shared, journal) = (Arc::clone(&self.shared), self.journal(stored.summary.id).await?);
        blocking(move || {
            let StoredSession { summary, report, subagents } = stored;
            let cwd = &summary.cwd;
            // The session's folder may have gone, or its settings be broken by now.
            let (Shared { home, env, overrides, .. }, tools) = (&*shared, crate::builtin_tools());
            let load = |folder| Settings::load(home, env, folder, overrides, tools);
            let settings = load(cwd).or_else(|_| load("/".as_ref())).map_err(Error::usage)?;
            let secrets = secrets_in(&settings, cwd, Effort::Thorough);
            let (summary, report, subagents) = masked(&secrets, (summary, report, subagents))?;
            let journal = journal.into_iter().map(|entry| masked(&secrets, entry));
            Ok((StoredSession { summary, report, subagents }, journal.collect::<Result<_, _>>()?))
        })
        .await
    }
}

/// A prompt as a session in `cwd` would store it. It blocks.
pub fn masked_prompt(settings: &Settings, cwd: &Path, prompt: String) -> String {
    secrets_in(settings, cwd, Effort::Routine).masked(prompt)
}

fn secrets_in(settings: &Settings, cwd: &Path, effort: Effort) -> Secrets {
    let secrets = Secrets::new(&settings.guarded(), &settings.extensions, cwd, &settings.project);
    secrets.look(effort);
    secrets
}

fn masked<T: Serialize + DeserializeOwned>(secrets: &Secrets, data: T) -> Result<T, Error> {
    let mut json = serde_json::to_value(data).map_err(Error::usage)?;
    secrets.mask_json(&mut json);
    serde_json::from_value(json).map_err(Error::usage)
}
