//! The APIs of SearXNG, Brave and Tavily.

use std::time::Duration;

use musher_auth::http::root_cause;
use musher_protocol::{Found, Page, SearchApi, SearchService, text::headline};
use reqwest::{
    RequestBuilder, StatusCode, Url,
    header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER},
};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::{list, page};
use crate::{Providers, address, fetch::read};

/// How long a search may take, waits included.
const TIME_LIMIT: Duration = Duration::from_secs(40);
/// Repeats after a rate limit. Brave's smallest plan takes one query a second, and models send several.
const MAX_REPEATS: usize = 8;
/// The longest wait before one of those.
const MAX_WAIT_S: u64 = 5;
const MAX_REPLY_BYTES: usize = 4 << 20;
const MAX_QUOTED_CHARS: usize = 300;
/// Results that are asked for.
const RESULTS: u32 = 10;

impl Providers {
    /// Asks `service`. No redirect is followed, and an error never holds the key.
    pub async fn search(&self, service: &SearchService, query: &str) -> Result<Found, String> {
        let too_slow = |_| format!("the service gave no answer in {} s", TIME_LIMIT.as_secs());
        let asked = timeout(TIME_LIMIT, self.ask(service, query)).await;
        let (status, mut body) = asked.map_err(too_slow)??;
        if !status.is_success() {
            if let Some((_, key)) = &service.key {
                body = body.replace(key.expose(), "[key]");
            }
            return Err(refusal(service, status, &body));
        }
        Ok(Found { pages: pages(service.api, &body)?, ..Found::default() })
    }

    async fn ask(
        &self,
        service: &SearchService,
        query: &str,
    ) -> Result<(StatusCode, String), String> {
        let mut repeats = 0;
        loop {
            let response = self.query(service, query)?.send().await.map_err(|error| {
                format!("cannot reach the service ({}); check search.base_url", root_cause(&error))
            })?;
            let (status, named) = (response.status(), response.headers().get(RETRY_AFTER));
            let wait_s = named.and_then(|it| it.to_str().ok()?.parse().ok()).unwrap_or(1);
            if status != StatusCode::TOO_MANY_REQUESTS
                || wait_s > MAX_WAIT_S
                || repeats == MAX_REPEATS
            {
                let body = read(response, MAX_REPLY_BYTES).await;
                let body = body.map_err(|cause| format!("cannot read the reply: {cause}"))?;
                return Ok((status, String::from_utf8_lossy(&body).into()));
            }
            repeats += 1;
            sleep(Duration::from_secs(wait_s)).await;
        }
    }

    fn query(&self, service: &SearchService, query: &str) -> Result<RequestBuilder, String> {
        let mut url = url(service).ok_or("search.base_url is not an http:// or https:// URL")?;
        let client = self.transport.client(&url, true);
        let client = client.map_err(|_| "cannot set up HTTPS; set SSL_CERT_FILE")?;
        let request = match service.api {
            SearchApi::Searxng => {
                url.query_pairs_mut()
                    .extend_pairs([("q", &*without_bangs(query)), ("format", "json")]);
                client.get(url)
            }
            SearchApi::Brave => {
                let count = RESULTS.to_string();
                let pairs = [("q", query), ("count", &count), ("text_decorations", "false")];
                url.query_pairs_mut().extend_pairs(pairs);
                client.get(url)
            }
            SearchApi::Tavily => {
                let body = json!({"query": query, "max_results": RESULTS});
                client.post(url).header(CONTENT_TYPE, "application/json").body(body.to_string())
            }
        };
        let request = request.header(ACCEPT, "application/json");
        Ok(match (&service.key, service.api) {
            (None, _) => request,
            (Some((_, key)), SearchApi::Brave) => {
                request.header("x-subscription-token", key.expose())
            }
            (Some((_, key)), _) => request.bearer_auth(key.expose()),
        })
    }
}

/// The base URL, and as much of the API's path as it does not end with already.
fn url(service: &SearchService) -> Option<Url> {
    let path = if service.api == SearchApi::Brave { "/res/v1/web/search" } else { "/search" };
    let mut url = address::parse(&service.base_url)?;
    let base = url.path().trim_end_matches('/');
    let given = (0..=path.len()).rfind(|&end| base.ends_with(&path[..end]))?;
    url.set_path(&format!("{base}{}", &path[given..]));
    Some(url)
}

/// To SearXNG, a word such as `!important` names an engine to send the query to.
fn without_bangs(query: &str) -> String {
    let plain =
        |word: &str| if word.starts_with('!') { format!("\"{word}\"") } else { word.into() };
    Vec::from_iter(query.split_whitespace().map(plain)).join(" ")
}

fn pages(api: SearchApi, body: &str) -> Result<Vec<Page>, String> {
    let reply: Value = serde_json::from_str(body).unwrap_or_default();
    let (results, failed) = (list(&reply["results"]), &reply["unresponsive_engines"]);
    match api {
        // It leaves `web` out if nothing was found.
        SearchApi::Brave if reply["type"] == "search" || reply["web"].is_object() => {
            let pages = list(&reply["web"]["results"]).iter().map(|it| page(it, "description"));
            Ok(pages.map(|it| Page { excerpt: unescaped(&it.excerpt), ..it }).collect())
        }
        SearchApi::Searxng if results.is_empty() && !list(failed).is_empty() => Err(format!(
            "nothing was found, and these engines failed: {}",
            headline(&failed.to_string(), MAX_QUOTED_CHARS)
        )),
        SearchApi::Searxng | SearchApi::Tavily if reply["results"].is_array() => {
            Ok(results.iter().map(|it| page(it, "content")).collect())
        }
        _ => Err("the reply is not a list of results; check search.api and search.base_url".into()),
    }
}

/// Brave's descriptions are escaped for HTML even without decorations.
fn unescaped(html: &str) -> String {
    let entities =
        [("&lt;", "<"), ("&gt;", ">"), ("&quot;", "\""), ("&#x27;", "'"), ("&amp;", "&")];
    entities.iter().fold(html.into(), |text: String, (entity, plain)| text.replace(entity, plain))
}

fn refusal(service: &SearchService, status: StatusCode, body: &str) -> String {
    let is_about_key = matches!(status.as_u16(), 401 | 403) || body.contains("TOKEN_INVALID");
    let fix = match (status.as_u16(), &service.key) {
        (403, _) if service.api == SearchApi::Searxng => {
            "; add json to search.formats in SearXNG's settings.yml".into()
        }
        (_, Some((variable, _))) if is_about_key => format!("; check the key in {variable}"),
        (_, None) if is_about_key => "; set search.api_key_env".into(),
        (300..400 | 404 | 405, _) => "; check search.base_url".into(),
        _ => String::new(),
    };
    let said = headline(&Vec::from_iter(body.split_whitespace()).join(" "), MAX_QUOTED_CHARS);
    format!("the service answered HTTP {} ({said}){fix}", status.as_u16()).replacen(" ()", "", 1)
}
