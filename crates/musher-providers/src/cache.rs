//! What prompt caches need besides a stable prefix: a key, and one request to fill them.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use musher_protocol::{Dialect, Endpoint, ModelRequest, Profile, bytes::digest, lock};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, timeout},
};

use crate::{dialect::version, format::Format};

/// How long a request waits for a sibling to fill the cache.
pub(crate) const MAX_SIBLING_WAIT: Duration = Duration::from_secs(10);
/// How long an entry outlives its last use, at the vendor where that is shortest.
const ENTRY_LIFETIME: Duration = Duration::from_secs(300);

/// Routes requests with the same system prompt and tools to the same cache, where the server takes
/// such a key. It is the same in every process, so a resumed session finds its entries.
pub(crate) fn key(endpoint: &Endpoint, profile: &Profile) -> Option<String> {
    matches!(endpoint.dialect, Dialect::Openai | Dialect::Azure | Dialect::Mistral)
        .then(|| format!("musher-{:.16}", fingerprint(&endpoint.model, profile)))
}

/// What Anthropic charges to cache input for an hour, as a multiple of the price of input.
pub(crate) const HOUR_WRITE_FACTOR: f64 = 2.0;

/// Whether the request buys an hour in place of five minutes. Only Claude's cache is sold that way.
pub(crate) fn is_kept_an_hour(
    format: &dyn Format,
    endpoint: &Endpoint,
    request: &ModelRequest,
) -> bool {
    request.keeps_cache
        && format.needs_breakpoints(endpoint)
        && version(&endpoint.model, "claude") >= Some((4, 5))
}

fn fingerprint(model: &str, profile: &Profile) -> String {
    let tools = profile.tools.iter().flat_map(|tool| [&*tool.name, &tool.description]);
    let texts = [model, profile.system_parts().0].into_iter().chain(tools);
    digest(texts.flat_map(|text| [text, "\0"]).collect::<String>())
}

/// The prefixes that one provider is caching. An entry is readable only once the response that
/// writes it has started, so siblings that start together would each pay to write it.
#[derive(Debug, Default)]
pub(crate) struct Prefixes(Mutex<HashMap<String, Arc<Prefix>>>);

#[derive(Debug)]
struct Prefix {
    first: Arc<Semaphore>,
    last_used: Mutex<Option<Instant>>,
}

/// One request's part in a prefix. If it went first and is dropped, the next sibling goes first.
pub(crate) struct Turn {
    prefix: Arc<Prefix>,
    _first: Option<OwnedSemaphorePermit>,
}

impl Prefixes {
    /// Waits, if a sibling is writing the entry that this request could read.
    pub(crate) async fn await_turn(
        &self,
        format: &dyn Format,
        endpoint: &Endpoint,
        profile: &Profile,
    ) -> Option<Turn> {
        if !format.needs_breakpoints(endpoint) {
            return None;
        }
        let prefix = self.prefix(fingerprint(&endpoint.model, profile));
        let first = timeout(MAX_SIBLING_WAIT, Arc::clone(&prefix.first).acquire_owned());
        let first = if prefix.is_cached() { None } else { first.await.ok().and_then(Result::ok) };
        Some(Turn { _first: first.filter(|_| !prefix.is_cached()), prefix })
    }

    fn prefix(&self, fingerprint: String) -> Arc<Prefix> {
        let mut prefixes = lock(&self.0);
        prefixes.retain(|_, prefix| Arc::strong_count(prefix) > 1 || prefix.is_cached());
        let new = || Prefix { first: Semaphore::new(1).into(), last_used: Mutex::default() };
        Arc::clone(prefixes.entry(fingerprint).or_insert_with(|| new().into()))
    }
}

impl Prefix {
    fn is_cached(&self) -> bool {
        lock(&self.last_used).is_some_and(|used| used.elapsed() < ENTRY_LIFETIME)
    }
}

impl Turn {
    /// The response has started.
    pub(crate) fn note_cached(self) {
        *lock(&self.prefix.last_used) = Some(Instant::now());
    }
}
