//! Who searches the web.

use musher_protocol::{SearchApi, SearchService, Secret};

use crate::{Env, keys::SearchTable};

/// Where the queries of `web_search` go.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Search {
    /// To the provider of the agent's model, if it has a search.
    Provider,
    /// To the service in `[search]`.
    Service(SearchService),
    /// Nowhere: `[search]` cannot be used, and no other service stands in for the user's choice.
    Off,
}

impl Search {
    pub(crate) fn new(table: Option<SearchTable>, env: &Env, warnings: &mut Vec<String>) -> Self {
        match table.map(|table| table.service(env)) {
            None => Self::Provider,
            Some(Ok(service)) => Self::Service(service),
            Some(Err(cause)) => {
                warnings.push(format!("web_search is off: {cause}"));
                Self::Off
            }
        }
    }

    pub(crate) fn key_variable(&self) -> Option<String> {
        let Self::Service(service) = self else { return None };
        service.key.as_ref().map(|(variable, _)| variable.clone())
    }
}

impl SearchTable {
    fn service(self, env: &Env) -> Result<SearchService, String> {
        let api = self.api.ok_or("set search.api to searxng, brave or tavily")?;
        let (usual_url, usual_variables): (_, &[_]) = match api {
            SearchApi::Searxng => (None, &[]),
            SearchApi::Brave => {
                (Some("https://api.search.brave.com"), &["BRAVE_API_KEY", "BRAVE_SEARCH_API_KEY"])
            }
            SearchApi::Tavily => (Some("https://api.tavily.com"), &["TAVILY_API_KEY"]),
        };
        let base_url = self.base_url.as_deref().or(usual_url);
        let base_url = base_url.ok_or("set search.base_url to your SearXNG server")?.into();
        let variables = self.api_key_env.as_deref().map_or(usual_variables.into(), |it| vec![it]);
        let key_in = |&name: &&str| Some((name.to_owned(), Secret::new(env.get(name)?.trim())));
        let key = variables.iter().find_map(key_in);
        // A proxy may add the key itself.
        let needs_key = self.api_key_env.is_some() || self.base_url.is_none();
        match variables.first() {
            Some(variable) if needs_key && key.is_none() => {
                Err(format!("{variable} is not set; export the search service's key in it"))
            }
            _ => Ok(SearchService { api, base_url, key }),
        }
    }
}
