//! Streamable HTTP.

use std::{sync::Arc, time::Duration};

use axum::{
    body::Body,
    extract::{Request, State},
    http::{Method, StatusCode},
    response::Response,
    routing::any,
};
use http_body_util::BodyExt;
use musher_protocol::api::Failure;
use rmcp::{
    ErrorData,
    transport::streamable_http_server::{
        StreamableHttpServerConfig, StreamableHttpService, session::local::LocalSessionManager,
    },
};
use serde_json::json;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{
    call::HungUp,
    server::{Client, McpServer},
};
use crate::{
    http::{Endpoint, HttpListener},
    lines::MAX_FRAME_BYTES,
};

/// The path at which MCP is served over HTTP.
pub const PATH: &str = "/mcp";
/// How long a connection may go without sending a request's headers.
const IDLE_CONNECTION_LIMIT: Duration = Duration::from_secs(120);
/// How long a client that made a handshake is remembered while it has no request or stream open.
const IDLE_CLIENT_LIMIT: Duration = Duration::from_secs(12 * 3600);

/// What all connections share.
struct Shared {
    service: StreamableHttpService<Client, LocalSessionManager>,
    /// Has a receiver for each reply that is still being sent.
    replies: watch::Sender<()>,
}

/// Serves until the work is suspended and the last replies are sent.
pub async fn serve_http(server: McpServer, listener: HttpListener) {
    let mut sessions = LocalSessionManager::default();
    sessions.session_config.keep_alive = Some(IDLE_CLIENT_LIMIT);
    // The token and the Origin check keep foreign pages out, under any host name.
    let config = StreamableHttpServerConfig::default()
        .disable_allowed_hosts()
        .with_max_request_body_bytes(MAX_FRAME_BYTES);
    let (suspended, closing) = (server.runtime.suspended(), config.cancellation_token.clone());
    let server = Arc::new(server);
    let new_client = move || Ok(Client::new(Arc::clone(&server)));
    let service = StreamableHttpService::new(new_client, Arc::new(sessions), config);
    let shared = Arc::new(Shared { service, replies: watch::Sender::new(()) });

    let handler = any(respond).with_state(Arc::clone(&shared));
    let endpoint = Endpoint { path: PATH, handler, idle_limit: IDLE_CONNECTION_LIMIT, describe };
    let ending_streams = async {
        suspended.cancelled().await;
        shared.replies.closed().await;
        closing.cancel();
    };
    tokio::join!(listener.serve(endpoint, &suspended), ending_streams);
}

async fn respond(State(shared): State<Arc<Shared>>, mut request: Request) -> Response {
    let hung_up = CancellationToken::new();
    request.extensions_mut().insert(HungUp(hung_up.clone()));
    let reply = (request.method() == Method::POST).then(|| shared.replies.subscribe());
    let guards = (hung_up.drop_guard(), reply);
    let keep_guards = move |frame| {
        let _kept_while_the_body_lives = &guards;
        frame
    };
    let is_delete = request.method() == Method::DELETE;
    let mut response = shared.service.handle(request).await;
    // The session has ended by now, and the Python SDK reports the library's 202 as a failure.
    if is_delete && response.status() == StatusCode::ACCEPTED {
        *response.status_mut() = StatusCode::NO_CONTENT;
    }
    response.map(|body| Body::new(body.map_frame(keep_guards)))
}

fn describe(failure: Failure) -> String {
    let error = ErrorData::invalid_request(failure.message, None);
    json!({ "jsonrpc": "2.0", "error": error }).to_string()
}
