//! Plain GET requests, which spend no tokens.

use std::time::Duration;

use musher_auth::http::root_cause;
use musher_protocol::{Endpoint, ModelError, Secret};
use reqwest::{Method, RequestBuilder, Response};
use tokio::time::timeout;

use crate::{
    Providers, address,
    complaint::{Cause, Complaint},
    exchange,
    failure::Failure,
    recording::Recording,
};

/// How long a provider has to answer a probe.
const PROBE_TIME_LIMIT: Duration = Duration::from_secs(10);
/// Bytes in a provider's list of models.
const MAX_LISTING_BYTES: usize = 16 << 20;

impl Providers {
    /// Asks the provider for its list of models, to see that it is there and takes the key.
    /// Tells whether it gave one: many servers that work have none.
    pub async fn probe(
        &self,
        endpoint: &Endpoint,
        key: Option<&Secret>,
    ) -> Result<bool, ModelError> {
        let key = address::usable(key);
        let probe = async {
            let (url, headers) = (address::probe_url(endpoint)?, address::headers(endpoint, key)?);
            let signature = address::signature(endpoint, key, (&Method::GET, &url, ""))?;
            let get = self.transport.client(&url, false)?.get(url);
            let get = get.headers(headers).headers(signature);
            let response = get.send().await.map_err(Failure::Send)?;
            match exchange::accepted(response, PROBE_TIME_LIMIT, &mut Recording::default()).await {
                Err(Failure::Complaint(complaint)) if is_about_the_list(&complaint) => Ok(false),
                outcome => outcome.map(|_| true),
            }
        };
        let outcome = timeout(PROBE_TIME_LIMIT, probe).await;
        let outcome = outcome.unwrap_or(Err(Failure::NoAnswer(PROBE_TIME_LIMIT)));
        outcome.map_err(|failure| failure.explain(endpoint, key))
    }

    /// What the provider says of the endpoint's model, alone or in a list, if it says anything.
    pub async fn describe(&self, endpoint: &Endpoint, key: Option<&Secret>) -> Option<Vec<u8>> {
        // Plans and clouds state no limits there.
        let url = address::description_url(endpoint)
            .ok()
            .filter(|_| endpoint.access.platform.is_none())?;
        let headers = address::headers(endpoint, address::usable(key)).ok()?;
        let get = self.transport.client(&url, false).ok()?.get(url).headers(headers);
        body_of(get, MAX_LISTING_BYTES).await.ok()
    }

    /// The body at `url`. No key is sent and no redirect is followed. An error gives only the
    /// cause: the caller knows what the URL was for.
    pub async fn download(
        &self,
        url: &str,
        max_bytes: usize,
        time_limit: Duration,
    ) -> Result<Vec<u8>, String> {
        let download = async {
            let url = address::parse(url).ok_or("it is not an http:// or https:// URL")?;
            let client = self.transport.client(&url, false);
            let client = client.map_err(|_| "cannot set up HTTPS; set SSL_CERT_FILE")?;
            body_of(client.get(url), max_bytes).await
        };
        let too_slow = |_| format!("it took more than {} s", time_limit.as_secs_f64());
        timeout(time_limit, download).await.map_err(too_slow)?
    }
}

/// Whether the server lacks the list, or keeps it from a key that may do other things.
fn is_about_the_list(complaint: &Complaint) -> bool {
    matches!(complaint.cause, Cause::NotFound | Cause::Rejected)
        || complaint.status == Some(501)
        || complaint.message.contains("api.model.read")
}

pub(crate) async fn body_of(get: RequestBuilder, max_bytes: usize) -> Result<Vec<u8>, String> {
    let response = get.send().await.map_err(|it| root_cause(&it))?;
    if !response.status().is_success() {
        return Err(format!("the server answered HTTP {}", response.status()));
    }
    read(response, max_bytes).await
}

pub(crate) async fn read(mut response: Response, max_bytes: usize) -> Result<Vec<u8>, String> {
    let mut body = Vec::new();
    while let Some(bytes) = response.chunk().await.map_err(|it| root_cause(&it))? {
        if bytes.len() > max_bytes - body.len() {
            return Err(format!("it is larger than {max_bytes} bytes"));
        }
        body.extend_from_slice(&bytes);
    }
    Ok(body)
}
