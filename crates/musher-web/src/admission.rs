//! Who is let in.
//!
//! The token never travels as a cookie, which a browser would also send to an agent's dev server
//! on another port. The page reads it from its URL's fragment, and shows it to open its socket.

use std::net::IpAddr;

use axum::http::{
    HeaderMap, StatusCode, Uri,
    header::{HOST, ORIGIN},
    uri::Authority,
};
use musher_runtime::AccessKey;
use url::form_urlencoded;

/// A status, and the cause and the fix in words.
pub(crate) type Refusal = (StatusCode, &'static str);

pub(crate) const FROM_AGENT: Refusal =
    (StatusCode::FORBIDDEN, "Agents and their commands may not use this page.");
const WRONG_HOST: Refusal = (
    StatusCode::FORBIDDEN,
    "This page is not served under that name. Start `musher web` with --allow-host for it.",
);
const WRONG_ORIGIN: Refusal = (StatusCode::FORBIDDEN, "Other pages may not use this one.");
const WRONG_TOKEN: Refusal = (
    StatusCode::UNAUTHORIZED,
    "The token is missing or wrong. Open the URL that `musher web` printed when it last started.",
);

#[derive(Debug)]
pub(crate) struct Admission {
    pub(crate) token: AccessKey,
    /// The names that the page is served under, besides `localhost` and any IP address.
    pub(crate) names: Vec<String>,
}

impl Admission {
    /// A foreign page can point a name of its own at this machine, but not an IP address. The port
    /// may be any, since a tunnel changes it.
    pub(crate) fn check_site(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        let [host] = Vec::from_iter(headers.get_all(HOST))[..] else { return Err(WRONG_HOST) };
        let host = Authority::try_from(host.as_bytes()).map_err(|_| WRONG_HOST)?;
        let mut names = self.names.iter().map(String::as_str).chain(["localhost"]);
        let is_address = host.host().trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
        if !is_address && !names.any(|name| name.eq_ignore_ascii_case(host.host())) {
            return Err(WRONG_HOST);
        }
        let own = ["http", "https"].map(|scheme| format!("{scheme}://{host}"));
        let is_own = |origin| own.iter().any(|own| origin == own);
        if headers.get_all(ORIGIN).iter().all(is_own) { Ok(()) } else { Err(WRONG_ORIGIN) }
    }

    pub(crate) fn check_token(&self, uri: &Uri) -> Result<(), Refusal> {
        let mut query = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
        let is_right = query.any(|(name, token)| name == "token" && self.token.matches(&token));
        if is_right { Ok(()) } else { Err(WRONG_TOKEN) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn site(host: &str, origin: Option<&str>) -> Result<(), Refusal> {
        let headers = [(HOST, host)].into_iter().chain(origin.map(|origin| (ORIGIN, origin)));
        let headers = headers.map(|(name, value)| (name, value.parse().unwrap())).collect();
        Admission { token: "t".into(), names: vec!["box.test".into()] }.check_site(&headers)
    }

    #[test]
    fn only_addresses_and_the_names_that_were_given_are_served() {
        for host in ["127.0.0.1:7", "[::1]:7", "192.0.2.1:8", "localhost:9", "Box.test"] {
            assert_eq!(site(host, None), Ok(()), "{host}");
        }
        for host in ["", "a.test:7", "localhost.a.test", "127.0.0.1.a.test", "localhost@a.test"] {
            assert_eq!(site(host, None), Err(WRONG_HOST), "{host}");
        }
    }

    #[test]
    fn a_page_on_another_port_is_foreign() {
        assert_eq!(site("localhost:7", Some("http://localhost:7")), Ok(()));
        assert_eq!(site("box.test", Some("https://box.test")), Ok(()));
        for origin in ["", "null", "http://localhost:5173", "http://localhost", "http://a.test:7"] {
            assert_eq!(site("localhost:7", Some(origin)), Err(WRONG_ORIGIN), "{origin}");
        }
    }
}
