//! Where a request goes, and how it carries its key.

use musher_protocol::{Dialect, Endpoint, KeySource, Secret};
use reqwest::{
    Url,
    header::{CONTENT_TYPE, HeaderMap, HeaderValue},
};

use crate::{failure::Failure, formats};

/// A key from a file or a command often ends in a newline.
pub(crate) fn usable(key: Option<&Secret>) -> Option<&str> {
    key.map(|key| key.expose().trim()).filter(|key| !key.is_empty())
}

pub(crate) fn completion_url(endpoint: &Endpoint) -> Result<Url, Failure> {
    let format = formats::of(endpoint.api);
    let mut url = url(endpoint, &format.path(&endpoint.model))?;
    if let Some((name, value)) = format.query() {
        url.query_pairs_mut().append_pair(name, value);
    }
    Ok(url)
}

/// Something that needs the key and costs nothing.
pub(crate) fn probe_url(endpoint: &Endpoint) -> Result<Url, Failure> {
    // OpenRouter lists its models to anyone.
    url(endpoint, &[if endpoint.dialect == Dialect::Openrouter { "key" } else { "models" }])
}

pub(crate) fn parse(url: &str) -> Option<Url> {
    Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

/// A query in the base URL is kept. Where a vendor publishes its URL without the version, that is
/// added.
fn url(endpoint: &Endpoint, path: &[impl AsRef<str>]) -> Result<Url, Failure> {
    let mut url = parse(&endpoint.base_url).ok_or(Failure::BadUrl)?;
    let version = formats::of(endpoint.api).version(&url, endpoint.dialect);
    url.set_path(&format!("{}{version}", url.path().trim_end_matches('/')));
    url.path_segments_mut().map_err(|()| Failure::BadUrl)?.extend(path);
    Ok(url)
}

pub(crate) fn headers(endpoint: &Endpoint, key: Option<&str>) -> Result<HeaderMap, Failure> {
    let format = formats::of(endpoint.api);
    let mut headers = HeaderMap::new();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    for &(name, value) in format.headers(endpoint) {
        headers.insert(name, HeaderValue::from_static(value));
    }
    let Some(key) = key else { return Ok(headers) };
    let is_token = matches!(endpoint.key, KeySource::OAuth(_));
    let own_header = format.key_header(endpoint.dialect).filter(|_| !is_token);
    let (name, scheme) = own_header.map_or(("authorization", "Bearer "), |name| (name, ""));
    let mut value = HeaderValue::try_from(format!("{scheme}{key}")).map_err(|_| Failure::BadKey)?;
    value.set_sensitive(true);
    headers.insert(name, value);
    Ok(headers)
}
