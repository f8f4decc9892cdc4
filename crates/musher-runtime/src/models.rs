//! Where replies come from: the providers, or a script.

use std::{sync::Arc, time::Duration};

use musher_auth::Credentials;
use musher_config::{ConfigError, Settings};
use musher_protocol::{
    Cost, Delta, Endpoint, Finish, Message, ModelError, ModelRequest, Reply, Secret, Tokens,
    limits::duration,
};
use musher_providers::{Deadlines, Providers};

use crate::keys::Keys;

/// Stands in for every model. It may depend only on the request.
pub type Script = Arc<dyn Fn(&ModelRequest) -> ScriptedReply + Send + Sync>;

/// What a [`Script`] answers.
#[derive(Debug, Clone)]
pub struct ScriptedReply {
    /// How long it takes, so that a person can follow.
    pub delay: Duration,
    /// The assistant message.
    pub message: Message,
}

pub(crate) enum Models {
    Real(Providers, Keys),
    Scripted(Script),
}

impl Models {
    pub(crate) fn new(script: Option<Script>, credentials: Credentials) -> Self {
        let real = || Self::Real(Providers::default(), Keys::new(credentials));
        script.map_or_else(real, Self::Scripted)
    }

    /// The `PROVIDER/MODEL` that a name or alias stands for, and whether it has a price.
    pub(crate) fn find(&self, settings: &Settings, name: &str) -> Result<(String, bool), String> {
        match self {
            Self::Real(..) => {
                let endpoint = settings.endpoint(name).map_err(|error| error.to_string())?;
                Ok((endpoint.name(), endpoint.price.is_some()))
            }
            Self::Scripted(_) => Ok((name.to_owned(), false)),
        }
    }

    pub(crate) fn fetched_keys(&self) -> Vec<Secret> {
        if let Self::Real(_, keys) = self { keys.fetched() } else { Vec::new() }
    }

    pub(crate) async fn probe(&self, endpoint: &Endpoint) -> Result<bool, ModelError> {
        let Self::Real(providers, keys) = self else { return Ok(true) };
        let key = keys.get(endpoint, None).await?;
        match providers.probe(endpoint, key.as_ref()).await {
            Err(error) => {
                providers.probe(endpoint, keys.renew(endpoint, key, error).await?.as_ref()).await
            }
            outcome => outcome,
        }
    }

    /// What the provider of `model` says of it, if it answers.
    pub(crate) async fn describe(&self, settings: &Settings, model: &str) -> Option<Vec<u8>> {
        let Self::Real(providers, keys) = self else { return None };
        let endpoint = settings.endpoint(model).ok()?;
        providers.describe(&endpoint, keys.get(&endpoint, None).await.ok()?.as_ref()).await
    }

    /// Makes one attempt at a request, and a second if a refused key can be renewed.
    pub(crate) async fn complete(
        &self,
        settings: &Settings,
        model: &str,
        request: &ModelRequest,
        on_delta: impl FnMut(Delta<'_>) + Send,
    ) -> Result<Reply, ModelError> {
        self.complete_at(settings, settings.endpoint(model), request, on_delta).await
    }

    /// As [`Models::complete`]. A script needs no `endpoint`.
    pub(crate) async fn complete_at(
        &self,
        settings: &Settings,
        endpoint: Result<Endpoint, ConfigError>,
        request: &ModelRequest,
        mut on_delta: impl FnMut(Delta<'_>) + Send,
    ) -> Result<Reply, ModelError> {
        let (providers, keys) = match self {
            Self::Real(providers, keys) => (providers, keys),
            Self::Scripted(script) => {
                let ScriptedReply { delay, message } = script(request);
                tokio::time::sleep(delay).await;
                on_delta(Delta::Text(&message.text()));
                let (finish, tokens) = (Finish::Complete, Tokens::default());
                return Ok(Reply {
                    message,
                    finish,
                    reason: String::new(),
                    tokens,
                    cost: Cost::UNKNOWN,
                });
            }
        };
        // It could be reached when the agent began, so its key or its provider has gone since.
        let endpoint = endpoint.map_err(|it| ModelError::of_account(it.to_string()))?;
        let key = keys.get(&endpoint, None).await?;
        let deadlines = Deadlines {
            idle: duration(settings.limits.stream_idle_s),
            progress: duration(settings.limits.stream_progress_s),
        };
        match providers.complete(&endpoint, key.as_ref(), request, deadlines, &mut on_delta).await {
            Err(error) => {
                let renewed = keys.renew(&endpoint, key, error).await?;
                on_delta(Delta::Repeated);
                providers.complete(&endpoint, renewed.as_ref(), request, deadlines, on_delta).await
            }
            outcome => outcome,
        }
    }
}
