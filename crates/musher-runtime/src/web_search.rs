//! Takes each query of `web_search` to whoever the user has chosen.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use musher_config::{Search, Settings};
use musher_protocol::{AgentId, Delta, Endpoint, Extra, Found};
use musher_providers::VendorSearch;
use musher_workspace::Searcher;

use crate::{extras::Extras, models::Models};

pub(crate) struct WebSearch {
    pub(crate) settings: Arc<Settings>,
    pub(crate) models: Arc<Models>,
    pub(crate) extras: Arc<Extras>,
}

/// Whether an agent on `model` has anyone to ask.
pub(crate) fn is_available(settings: &Settings, model: &str) -> bool {
    matches!(settings.search, Search::Service(_)) || searching_endpoint(settings, model).is_some()
}

fn searching_endpoint(settings: &Settings, model: &str) -> Option<Endpoint> {
    let mut endpoint = settings.endpoint(model).ok().filter(VendorSearch::is_offered_by)?;
    endpoint.access.searches = true;
    (settings.search == Search::Provider).then_some(endpoint)
}

impl Searcher for WebSearch {
    fn search<'a>(
        &'a self,
        agent: AgentId,
        model: &'a str,
        query: &'a str,
    ) -> BoxFuture<'a, Result<Found, String>> {
        Box::pin(async move {
            let found = match (&self.settings.search, &*self.models) {
                (Search::Service(service), Models::Real(providers, _)) => {
                    return providers.search(service, query).await;
                }
                _ => self.ask_provider(agent, model, query).await,
            };
            found.map_err(|cause| {
                let cause = cause.trim_end_matches('.');
                format!("{cause}. The user can name a search service under [search] in config.toml")
            })
        })
    }
}

impl WebSearch {
    async fn ask_provider(
        &self,
        agent: AgentId,
        model: &str,
        query: &str,
    ) -> Result<Found, String> {
        let endpoint = searching_endpoint(&self.settings, model);
        let endpoint = endpoint.ok_or_else(|| format!("{model} cannot search"))?;
        let (request, mut search) = (VendorSearch::request(query), VendorSearch::default());
        self.extras.note(agent, Extra::REQUEST);
        let on_delta = |delta: Delta<'_>| match delta {
            Delta::Event(event) => search.note(event),
            Delta::Repeated => self.extras.note(agent, Extra::REQUEST),
            _ => {}
        };
        let reply = self.models.complete_at(&self.settings, Ok(endpoint), &request, on_delta).await;
        let reply = reply.map_err(|error| error.message)?;
        self.extras.note(agent, Extra::reply(reply.tokens, search.cost(&reply)));
        search.finish(&reply)
    }
}
