//! Asks a provider about a model that the catalogue lacks, once in a session.

use std::{sync::Arc, time::Duration};

use musher_protocol::Transcript;
use tokio::time::timeout;

use crate::{clearing, lock, services::Services};

/// How long the answer can hold up a reply.
const TIME_LIMIT: Duration = Duration::from_secs(5);

impl Services {
    /// A request does not wait for the answer, unless an assumed window would cut its `history`.
    pub(crate) async fn look_up_if_pressing(&self, model: &str, history: &Transcript) {
        if clearing::is_filling(history, self.catalog.settings.assumed_window(model)) {
            self.look_up(model).await;
        }
    }

    /// The window to keep `history` within. A longer request that was served refutes an assumed one.
    pub(crate) fn window_for(&self, model: &str, history: &Transcript) -> Option<u64> {
        let assumed = self.catalog.settings.assumed_window(model);
        self.context_window(model).filter(|_| assumed.is_none() || history.tokens() <= assumed)
    }

    /// Without an answer, the cautious values stay.
    pub(crate) async fn look_up(&self, model: &str) {
        let (settings, models) = (&self.catalog.settings, &self.catalog.models);
        let asked = Arc::clone(lock(&self.looked_up).entry(model.into()).or_default());
        let ask = async || {
            if !settings.is_unlisted(model) {
                return;
            }
            if let Ok(Some(answer)) = timeout(TIME_LIMIT, models.describe(settings, model)).await {
                settings.learn(model, &answer);
            }
            if let Some(tokens) = settings.assumed_window(model) {
                self.warn(format!(
                    "the context window of {model} is unknown, so {tokens} tokens are assumed; run \
                     `musher models --refresh`, or set its context_window in config.toml"
                ));
            }
        };
        asked.get_or_init(|| Box::pin(ask())).await;
    }
}
