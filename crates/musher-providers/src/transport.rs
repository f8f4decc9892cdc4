//! Pooled connections, and the limit on each provider's requests.

use std::{
    collections::{HashMap, hash_map::Entry},
    net::IpAddr,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use musher_protocol::{Delta, Endpoint, ModelError, lock};
use reqwest::{
    Client, Url,
    header::{HeaderMap, SERVER},
    redirect,
};
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::{
    backoff::{Backoff, Patience},
    cache::Prefixes,
    failure::Failure,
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
    providers: Mutex<Vec<Arc<Provider>>>,
}

/// What a client has to know before it is built.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
struct Route {
    is_https: bool,
    is_local: bool,
    is_pooled: bool,
}

/// Sessions in one process may give the same name to different servers, so a name is not enough.
#[derive(Debug)]
pub(crate) struct Provider {
    name: String,
    base_url: String,
    limit: usize,
    slots: Semaphore,
    hangs_up: AtomicBool,
    pub(crate) backoff: Backoff,
    pub(crate) prefixes: Prefixes,
}

impl Transport {
    pub(crate) fn provider(&self, endpoint: &Endpoint) -> Arc<Provider> {
        let Endpoint { provider: name, base_url, .. } = endpoint;
        let limit = endpoint.max_concurrent_requests.clamp(1, Semaphore::MAX_PERMITS);
        let mut providers = lock(&self.providers);
        let wanted = (name, base_url, limit);
        if let Some(known) =
            providers.iter().find(|it| (&it.name, &it.base_url, it.limit) == wanted)
        {
            return Arc::clone(known);
        }
        let provider = Arc::new(Provider {
            name: name.clone(),
            base_url: base_url.clone(),
            limit,
            slots: Semaphore::new(limit),
            hangs_up: AtomicBool::new(false),
            backoff: Backoff::default(),
            prefixes: Prefixes::default(),
        });
        providers.push(Arc::clone(&provider));
        provider
    }

    pub(crate) fn client(&self, url: &Url, is_pooled: bool) -> Result<Client, Failure> {
        let route =
            Route { is_https: url.scheme() == "https", is_local: is_loopback(url), is_pooled };
        match lock(&self.clients).entry(route) {
            Entry::Occupied(known) => Ok(known.get().clone()),
            Entry::Vacant(new) => {
                Ok(new.insert(build_client(route).map_err(Failure::Client)?).clone())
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

fn build_client(route: Route) -> reqwest::Result<Client> {
    // This fails only if a provider is installed already, and that one serves as well.
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but is far lighter")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let mut builder = Client::builder()
        .user_agent(concat!("musher/", env!("CARGO_PKG_VERSION")))
        // A redirect would carry the key and the conversation to a server that nobody configured.
        .redirect(redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
        .http2_keep_alive_interval(PING_PERIOD);
    if !route.is_https {
        // Loading the platform's roots takes several milliseconds.
        builder = builder.tls_certs_only([]);
    }
    if route.is_local {
        // To a proxy, loopback is another machine.
        builder = builder.no_proxy();
    }
    if !route.is_pooled {
        builder = builder.pool_max_idle_per_host(0);
    }
    builder.build()
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}
