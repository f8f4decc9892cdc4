//! The patterns of `fetch(…)` rules and of `sandbox.hosts`.

use musher_protocol::text::matches_wildcard;
use url::{Host, Url};

/// `[SCHEME://]HOST[:PORT][/PATH]`. The parts are matched one by one, so that a `*` in the host
/// cannot reach into the path.
#[derive(Debug, Clone)]
pub(crate) struct UrlPattern {
    scheme: Option<String>,
    pub(crate) host: String,
    port: Option<u16>,
    target: Option<String>,
}

impl UrlPattern {
    pub(crate) fn parse(pattern: &str) -> Result<Self, String> {
        let pattern = pattern.strip_prefix("domain:").unwrap_or(pattern);
        let (scheme, rest) = match pattern.split_once("://") {
            None => (None, pattern),
            Some(("*", rest)) => (None, rest),
            Some((scheme @ ("http" | "https"), rest)) => (Some(scheme.to_owned()), rest),
            Some(_) => return Err("only `http://` and `https://` can be fetched.".into()),
        };
        let (authority, target) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let (host, port) = match authority.rsplit_once(':').filter(|_| !authority.ends_with(']')) {
            None => (authority, None),
            Some((host, "*")) => (host, None),
            Some((host, port)) => {
                (host, Some(port.parse().map_err(|_| "its port is not a number.")?))
            }
        };
        let host = Host::parse(host.trim_end_matches('.')).map_err(|_| {
            "write a domain such as `example.com`, or a URL such as `https://example.com/docs/*`."
        })?;
        let target = (target.len() > 1).then(|| target.to_owned());
        Ok(Self { scheme, host: host.to_string(), port, target })
    }

    pub(crate) fn matches(&self, url: &Url, target: &str) -> bool {
        let path = target.split('?').next().unwrap_or_default();
        let fits = |pattern| matches_wildcard(pattern, target) || matches_wildcard(pattern, path);
        self.is_on(url) && self.target.as_deref().is_none_or(fits)
    }

    /// Whether it matches some URL with the scheme, host and port of `url`.
    pub(crate) fn is_on(&self, url: &Url) -> bool {
        let host = host_of(url);
        let is_subdomain = || host.strip_suffix(&self.host).is_some_and(|sub| sub.ends_with('.'));
        let is_domain_rule = self.scheme.is_none() && self.target.is_none();
        self.scheme.as_ref().is_none_or(|scheme| scheme == url.scheme())
            && (matches_wildcard(&self.host, host) || (is_domain_rule && is_subdomain()))
            && self.has_port(url)
    }

    /// Whether it matches every path there.
    pub(crate) fn covers_host_of(&self, url: &Url) -> bool {
        self.target.as_deref().is_none_or(|target| target == "/*") && self.is_on(url)
    }

    pub(crate) fn has_port(&self, url: &Url) -> bool {
        self.port.is_none_or(|port| url.port_or_known_default() == Some(port))
    }
}

pub(crate) fn host_of(url: &Url) -> &str {
    url.host_str().unwrap_or_default().trim_end_matches('.')
}
