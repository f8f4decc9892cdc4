//! Pooled connections, and the limit on each provider's requests.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use musher_auth::http::{client_for, is_loopback};
use musher_protocol::{Delta, Endpoint, ModelError, lock};
use reqwest::{
    Client, Url,
    header::{HeaderMap, SERVER},
};
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::{
    backoff::{Backoff, Patience},
    cache::Prefixes,
    failure::Failure,
    omissions::Memory,
    truncation::Truncation,
};

/// How long a connection may take to open, TLS included.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// How often a silent HTTP/2 connection is pinged. Requests share it, so without pings every retry
/// after a change of network would go down the same dead connection.
const PING_PERIOD: Duration = Duration::from_secs(30);

#[derive(Debug, Default)]
pub(crate) struct Transport {
    /// Each is built on first use, and most runs use one.
    clients: Mutex<HashMap<Route, Client>>,
    /// By name, base URL and limit: sessions may give the same name to different servers.
    providers: Mutex<HashMap<ProviderKey, Arc<Provider>>>,
}

/// What a client has to know before it is built.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
struct Route {
    is_https: bool,
    is_local: bool,
    is_pooled: bool,
}

type ProviderKey = (String, String, usize);

#[derive(Debug)]
pub(crate) struct Provider {
    slots: Semaphore,
    hangs_up: AtomicBool,
    pub(crate) backoff: Backoff,
    pub(crate) prefixes: Prefixes,
    pub(crate) omissions: Memory,
    pub(crate) truncation: Truncation,
}

impl Transport {
    pub(crate) fn provider(&self, endpoint: &Endpoint) -> Arc<Provider> {
        let limit = endpoint.max_concurrent_requests.clamp(1, Semaphore::MAX_PERMITS);
        let key = (endpoint.provider.clone(), endpoint.base_url.clone(), limit);
        let (hangs_up, backoff, prefixes, omissions, truncation) = Default::default();
        let new = || {
            Provider {
                slots: Semaphore::new(limit),
                hangs_up,
                backoff,
                prefixes,
                omissions,
                truncation,
            }
            .into()
        };
        Arc::clone(lock(&self.providers).entry(key).or_insert_with(new))
    }

    pub(crate) fn client(&self, url: &Url, is_pooled: bool) -> Result<Client, Failure> {
        let route =
            Route { is_https: url.scheme() == "https", is_local: is_loopback(url), is_pooled };
        match lock(&self.clients).entry(route) {
            Entry::Occupied(known) => Ok(known.get().clone()),
            Entry::Vacant(new) => {
                Ok(new.insert(build_client(url, is_pooled).map_err(Failure::Client)?).clone())
            }
        }
    }
}

impl Provider {
    /// Waits for the right to make one request. A request that is held back holds no slot.
    pub(crate) async fn admit(
        &self,
        model: &str,
        on_delta: &mut (dyn FnMut(Delta<'_>) + Send),
    ) -> Result<SemaphorePermit<'_>, ModelError> {
        let mut patience = Patience::default();
        loop {
            self.backoff.sit_out(model, &mut patience, on_delta).await?;
            let slot = self.slots.acquire().await.expect("provider slots are never closed");
            if !self.backoff.holds(model) {
                return Ok(slot);
            }
        }
    }

    pub(crate) fn keeps_connections(&self) -> bool {
        !self.hangs_up.load(Ordering::Relaxed)
    }

    /// llama.cpp offers to keep a connection and then closes it at the end of each stream, so a
    /// request that follows at once on the same connection is lost.
    pub(crate) fn learn_from(&self, headers: &HeaderMap) {
        if headers.get(SERVER).is_some_and(|server| server == "llama.cpp") {
            self.hangs_up.store(true, Ordering::Relaxed);
        }
    }
}

fn build_client(url: &Url, is_pooled: bool) -> reqwest::Result<Client> {
    let builder =
        client_for(url).connect_timeout(CONNECT_TIMEOUT).http2_keep_alive_interval(PING_PERIOD);
    if is_pooled { builder } else { builder.pool_max_idle_per_host(0) }.build()
}
