//! The listener for WebSocket and MCP clients, and who is let in there.

use std::{io, net::SocketAddr, str::FromStr, sync::Arc, time::Duration};

use axum::{
    Router,
    extract::Request,
    http::{
        StatusCode,
        header::{AUTHORIZATION, CONTENT_TYPE, ORIGIN, WWW_AUTHENTICATE},
    },
    middleware::{Next, from_fn},
    response::{AppendHeaders, IntoResponse, Response},
    routing::MethodRouter,
};
use musher_host::listen::serve_http;
use musher_protocol::api::{Failure, Reason};
use musher_runtime::AccessKey;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use url::{Url, form_urlencoded};

/// What a client must show.
#[derive(Debug)]
pub struct Admission {
    /// Sent as a bearer header or as `?token=`.
    pub token: AccessKey,
    /// The web pages that may connect. A client that is no page sends no `Origin`.
    pub origins: Vec<Origin>,
}

/// The scheme, host and port of a web page.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Origin(String);

impl FromStr for Origin {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let origin = Url::parse(text).ok().and_then(|url| {
            let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
            Some(Self(format!("{}://{}{port}", url.scheme(), url.host()?)))
        });
        origin.ok_or("write an origin such as http://localhost:5173")
    }
}

impl Origin {
    /// The listener's own address, which some libraries send. The `Host` header is no guide to it:
    /// a foreign page can point its own name at this machine.
    fn own(place: &str, bound: SocketAddr) -> impl Iterator<Item = Self> {
        let named = place.rsplit_once(':').map_or(place, |(host, _)| host);
        let hosts = [named, "localhost", "127.0.0.1", "[::1]"].into_iter();
        hosts.filter_map(move |host| format!("http://{host}:{}", bound.port()).parse().ok())
    }
}

impl Admission {
    fn check(&self, request: &Request) -> Result<(), Failure> {
        // A value that is not text is empty, and so matches nothing.
        let values = |name| {
            let values = request.headers().get_all(name).into_iter();
            values.map(|value| str::from_utf8(value.as_bytes()).unwrap_or_default())
        };
        if !values(ORIGIN).all(|it| it.parse().is_ok_and(|it| self.origins.contains(&it))) {
            let cause = "this Origin may not connect; start Musher with --allow-origin for it";
            return Err(Reason::Forbidden.because(cause));
        }
        let in_header = (values(AUTHORIZATION).filter_map(|value| value.split_once(' '))).any(
            |(scheme, it)| scheme.eq_ignore_ascii_case("bearer") && self.token.matches(it.trim()),
        );
        let in_query = form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes())
            .any(|(name, token)| name == "token" && self.token.matches(&token));
        let cause = "the token is missing or wrong; send it as a bearer header or as ?token=";
        if in_header || in_query { Ok(()) } else { Err(Reason::Unauthorized.because(cause)) }
    }
}

/// A TCP port at which only admitted clients are served.
#[derive(Debug)]
pub struct HttpListener {
    /// Where it listens.
    pub address: SocketAddr,
    listener: TcpListener,
    admission: Admission,
}

/// What an [`HttpListener`] serves.
pub(crate) struct Endpoint {
    pub(crate) path: &'static str,
    pub(crate) handler: MethodRouter,
    /// How long a connection may go without sending a request's head.
    pub(crate) idle_limit: Duration,
    /// Writes a refusal as the protocol's JSON.
    pub(crate) describe: fn(Failure) -> String,
}

impl HttpListener {
    /// Listens at `HOST:PORT`.
    pub async fn bind(place: &str, mut admission: Admission) -> io::Result<Self> {
        let listener = TcpListener::bind(place).await?;
        let address = listener.local_addr()?;
        admission.origins.extend(Origin::own(place, address));
        Ok(Self { address, listener, admission })
    }

    pub(crate) async fn serve(self, endpoint: Endpoint, closing: &CancellationToken) {
        let idle_limit = endpoint.idle_limit;
        serve_http(self.listener, router(endpoint, self.admission), idle_limit, closing).await;
    }
}

fn router(Endpoint { path, handler, describe, .. }: Endpoint, admission: Admission) -> Router {
    let admission = Arc::new(admission);
    let guard = move |request: Request, next: Next| {
        let verdict = admission.check(&request);
        async move {
            let Err(failure) = verdict else { return next.run(request).await };
            let status = match failure.reason() {
                Reason::Unauthorized => StatusCode::UNAUTHORIZED,
                _ => StatusCode::FORBIDDEN,
            };
            refusal(status, describe(failure))
        }
    };
    let not_found = move || async move {
        let failure = Reason::InvalidRequest.because(format!("the server is at {path}"));
        refusal(StatusCode::NOT_FOUND, describe(failure))
    };
    Router::new().route(path, handler).route_layer(from_fn(guard)).fallback(not_found)
}

pub(crate) fn refusal(status: StatusCode, json: String) -> Response {
    let challenge = (status == StatusCode::UNAUTHORIZED).then_some((WWW_AUTHENTICATE, "Bearer"));
    (status, [(CONTENT_TYPE, "application/json")], AppendHeaders(challenge), json).into_response()
}

#[cfg(test)]
mod tests {
    use axum::{body::Body, routing::any};
    use tower_service::Service;

    use super::*;

    async fn status_of(target: &str, (name, value): (&str, &str)) -> u16 {
        let own = Origin::own("box.test:7", "127.0.0.1:7".parse().unwrap());
        let origins = own.chain("https://App.test:443/".parse()).collect();
        let endpoint = Endpoint {
            path: "/api/ws",
            handler: any(async || "let in"),
            idle_limit: Duration::ZERO,
            describe: |failure| failure.message,
        };
        let request =
            Request::builder().uri(target).header("Host", "other.test:7").header(name, value);
        let mut router = router(endpoint, Admission { token: "a&b c".into(), origins });
        router.call(request.body(Body::empty()).unwrap()).await.unwrap().status().as_u16()
    }

    #[tokio::test]
    async fn the_whole_token_is_needed_in_a_bearer_header_or_the_query() {
        for (target, header, status) in [
            ("/api/ws", ("authorization", "BEARER a&b c"), 200),
            ("/api/ws?x=1&token=a%26b+c", ("X", "y"), 200),
            ("/api/ws", ("X", "y"), 401),
            ("/api/ws?token=", ("Authorization", "Bearer "), 401),
            ("/api/ws?token=a&b", ("Authorization", "Basic a&b c"), 401),
            ("/api/ws/?token=a%26b+c", ("X", "y"), 404),
        ] {
            assert_eq!(status_of(target, header).await, status, "{target} {header:?}");
        }
    }

    #[tokio::test]
    async fn only_the_listeners_own_origin_and_those_that_were_named_are_let_in() {
        let status = |origin| status_of("/api/ws?token=a%26b+c", ("Origin", origin));
        for origin in ["http://localhost:7", "http://box.test:7", "https://app.test"] {
            assert_eq!(status(origin).await, 200, "{origin}");
        }
        let foreign =
            ["", "null", "http://localhost:8", "http://other.test:7", "http://localhost.a.test:7"];
        for origin in foreign.into_iter().chain(["http://app.test", "https://app.test@a.test"]) {
            assert_eq!(status(origin).await, 403, "{origin}");
        }
    }
}
