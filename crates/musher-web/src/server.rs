//! The listener and its routes.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use axum::{
    Router,
    body::Body,
    extract::{Request, State},
    http::{StatusCode, header::CONTENT_TYPE},
    middleware::{Next, from_fn_with_state},
    response::{Html, IntoResponse, Response},
    routing::get,
};
use hyper::upgrade;
use musher_host::{
    listen::{Ends, serve_http},
    task::blocking,
};
use musher_runtime::AccessKey;
use tokio::{net::TcpListener, sync::Semaphore};
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;

use crate::{
    admission::{Admission, FROM_AGENT, Refusal},
    board::Board,
    connection, draw,
    ledger::Ledger,
    reach::Reach,
    survey::survey,
};

/// Browser tabs that are connected at once.
const MAX_TABS: usize = 64;
/// How long a connection may go without sending a request's head.
const IDLE_LIMIT: Duration = Duration::from_secs(10);
const SCRIPT: &str = include_str!("../assets/page.js");
const ICON: &str = include_str!("../assets/icon.svg");
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
                      connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
const HEADERS: [(&str, &str); 6] = [
    ("content-security-policy", POLICY),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "no-referrer"),
    ("x-content-type-options", "nosniff"),
    ("cache-control", "no-store"),
];

/// A port at which the page is about to be served.
#[derive(Debug)]
pub struct Server {
    /// Where it listens.
    pub address: SocketAddr,
    listener: TcpListener,
    admission: Admission,
}

struct Site {
    admission: Admission,
    board: Arc<Board>,
    ledger: Arc<Ledger>,
    tabs: Arc<Semaphore>,
}

impl Server {
    /// Listens at `HOST:PORT`, for browsers that call it by that host, an address or one of `names`.
    /// The token is new, and is kept nowhere but in memory.
    pub async fn bind(place: &str, mut names: Vec<String>) -> io::Result<Self> {
        let listener = TcpListener::bind(place).await?;
        names.extend(place.rsplit_once(':').map(|(host, _)| host.to_owned()));
        let admission = Admission { token: AccessKey::generate()?, names };
        Ok(Self { address: listener.local_addr()?, listener, admission })
    }

    /// What the person opens. A browser sends no server the fragment.
    pub fn url(&self) -> String {
        let mut address = self.address;
        if address.ip().is_unspecified() {
            address.set_ip([127, 0, 0, 1].into());
        }
        format!("http://{address}/#token={}", self.admission.token.reveal())
    }

    /// Serves until the runtime is suspended.
    pub async fn serve(self, reach: Reach) {
        let closing = reach.runtime.suspended();
        let board = Arc::new(Board::new(reach));
        let site = Arc::new(Site {
            admission: self.admission,
            board: Arc::clone(&board),
            ledger: Arc::default(),
            tabs: Arc::new(Semaphore::new(MAX_TABS)),
        });
        let file = |kind: &'static str, text: &'static str| {
            get(async move || ([(CONTENT_TYPE, kind)], text))
        };
        let router = Router::new()
            .route("/", get(async || Html(draw::shell().0)))
            .route("/page.js", file("text/javascript; charset=utf-8", SCRIPT))
            .route("/page.css", file("text/css; charset=utf-8", draw::STYLE))
            .route("/icon.svg", file("image/svg+xml", ICON))
            .route("/socket", get(accept))
            .layer(from_fn_with_state(Arc::clone(&site), guard))
            .with_state(site);
        tokio::select! {
            () = serve_http(self.listener, router, IDLE_LIMIT, &closing) => {}
            () = survey(&board) => {}
        }
    }
}

async fn guard(State(site): State<Arc<Site>>, request: Request, next: Next) -> Response {
    let ends = request.extensions().get::<Ends>().copied();
    let response = match site.admission.check_site(request.headers()) {
        Err(refusal) => refusal.into_response(),
        Ok(()) if blocking(move || ends.is_none_or(Ends::is_from_agent)).await => {
            FROM_AGENT.into_response()
        }
        Ok(()) => next.run(request).await,
    };
    (HEADERS, response).into_response()
}

/// A browser does not tell a page why its socket was refused, so the page asks again without an
/// upgrade, and gets either the refusal or no content.
async fn accept(State(site): State<Arc<Site>>, request: Request) -> Result<Response, Refusal> {
    site.admission.check_token(request.uri())?;
    let too_many = (StatusCode::TOO_MANY_REQUESTS, "Too many tabs are open. Close one.");
    let permit = Arc::clone(&site.tabs).try_acquire_owned().map_err(|_| too_many)?;
    let Ok(response) = create_response_with_body(&request, Body::empty) else {
        return Ok(StatusCode::NO_CONTENT.into_response());
    };
    let (board, ledger) = (Arc::clone(&site.board), Arc::clone(&site.ledger));
    let (runtime, upgrade) = (&site.board.reach.runtime, upgrade::on(request));
    let closing = runtime.suspended();
    runtime.observe(async move {
        closing.run_until_cancelled(connection::converse(board, ledger, upgrade)).await;
        drop(permit);
    });
    Ok(response)
}
