//! Finds Ollama's own API behind a compatible one, since only its own never drops part of a prompt.

use std::time::Duration;

use musher_protocol::{Api, Delta, Endpoint, limits::OLLAMA_WINDOW};
use serde_json::Value;
use tokio::time::timeout;

use crate::{Providers, address, fetch::body_of};

/// How long Ollama has to give its version.
const VERSION_TIME_LIMIT: Duration = Duration::from_secs(5);
const MAX_VERSION_BYTES: usize = 4096;

impl Providers {
    /// Turns `endpoint` to Ollama's own API, if it is Ollama and no proxy hides that.
    pub(crate) async fn avoid_truncation(
        &self,
        endpoint: &mut Endpoint,
        key: Option<&str>,
        on_delta: &mut (dyn FnMut(Delta<'_>) + Send),
    ) {
        let provider = self.transport.provider(endpoint);
        if endpoint.api == Api::Ollama || !provider.truncation.is_ollama(endpoint) {
            return;
        }
        let own = Endpoint { api: Api::Ollama, ..endpoint.clone() };
        let version = async {
            let url = address::completion_url(&own).ok()?.join("version").ok()?;
            let get = self.transport.client(&url, false).ok()?.get(url);
            let body = body_of(get.headers(address::headers(&own, key).ok()?), MAX_VERSION_BYTES);
            let body = timeout(VERSION_TIME_LIMIT, body).await.ok()?.ok()?;
            serde_json::from_slice::<Value>(&body).ok()?["version"].as_str().map(drop)
        };
        // A server that is down says nothing about its API, so only an answer is remembered.
        let has_own_api = &provider.truncation.has_own_api;
        if has_own_api.get_or_try_init(|| async { version.await.ok_or(()) }).await.is_ok() {
            endpoint.api = Api::Ollama;
            endpoint.abilities.context_window.get_or_insert(OLLAMA_WINDOW);
        } else if endpoint.abilities.context_window.is_none() {
            on_delta(Delta::Warning(
                "is served by Ollama, which drops what does not fit its context; let requests reach \
                 its /api, or set the model's context_window to the server's OLLAMA_CONTEXT_LENGTH",
            ));
        }
    }
}
