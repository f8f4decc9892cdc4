//! One frame a WebSocket text message.

use std::time::Duration;

use axum::{
    body::Body,
    extract::{Request, State},
    http::{StatusCode, header::SEC_WEBSOCKET_VERSION},
    response::{IntoResponse, Response},
    routing::any,
};
use futures_util::{Sink, SinkExt, StreamExt, future::ready};
use hyper::upgrade::{self, OnUpgrade};
use hyper_util::rt::TokioIo;
use musher_protocol::api::{Failure, Reason};
use tokio::{sync::mpsc, time::timeout};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{
        Error, Message,
        handshake::server::create_response_with_body,
        protocol::{CloseFrame, Role, WebSocketConfig, frame::coding::CloseCode},
    },
};

use super::{
    rpc::{self, Outgoing},
    server::{Gateway, Parting},
    stream::hang_up,
};
use crate::{
    ending::until_farewell,
    http::{Endpoint, HttpListener, refusal},
    lines::MAX_FRAME_BYTES,
};

/// The path at which the gateway takes WebSocket clients.
pub const PATH: &str = "/api/ws";
/// How long a client may take to send its opening request.
const HANDSHAKE_LIMIT: Duration = Duration::from_secs(10);
/// The silence after which a ping is sent, so that the system notices a peer that has vanished.
const PING_AFTER: Duration = Duration::from_secs(30);
/// How long a client has to take the closing frame.
const CLOSE_LIMIT: Duration = Duration::from_secs(5);
/// Bytes that wait to be sent: one reply, or the pongs for a client that pings and does not read.
const MAX_UNSENT_BYTES: usize = 256 << 20;
/// Bytes read from the socket at a time.
const READ_BYTES: usize = 8 << 10;

/// Serves the listener's clients until the work is suspended.
pub async fn serve_websocket(gateway: Gateway, listener: HttpListener) {
    let (suspended, handler) = (gateway.runtime.suspended(), any(accept).with_state(gateway));
    let endpoint =
        Endpoint { path: PATH, handler, idle_limit: HANDSHAKE_LIMIT, describe: rpc::refusal };
    listener.serve(endpoint, &suspended).await;
}

/// axum's own `WebSocketUpgrade` would detach the conversation's task, and keep the socket from
/// [`hang_up`].
async fn accept(State(gateway): State<Gateway>, request: Request) -> Response {
    let Ok(response) = create_response_with_body(&request, Body::empty) else {
        let cause = rpc::refusal(Reason::InvalidRequest.because("connect with a WebSocket client"));
        let version = [(SEC_WEBSOCKET_VERSION, "13")];
        return (version, refusal(StatusCode::UPGRADE_REQUIRED, cause)).into_response();
    };
    let runtime = gateway.runtime.clone();
    runtime.observe(until_farewell(runtime.clone(), converse(gateway, upgrade::on(request))));
    response
}

async fn converse(gateway: Gateway, upgrade: OnUpgrade) {
    let Ok(mut socket) = upgrade.await.map(TokioIo::new) else { return };
    let config = WebSocketConfig::default()
        .read_buffer_size(READ_BYTES)
        .max_frame_size(Some(MAX_FRAME_BYTES))
        .max_message_size(Some(MAX_FRAME_BYTES))
        .max_write_buffer_size(MAX_UNSENT_BYTES);
    let messages = WebSocketStream::from_raw_socket(&mut socket, Role::Server, Some(config));
    let (mut output, input) = messages.await.split();
    let mut code = CloseCode::Away;
    let frames = input.filter_map(|message| ready(read(message, &mut code)));
    gateway.serve(Parting::WorkGoesOn, frames, |queue| write(queue, &mut output)).await;
    let close = Message::Close(Some(CloseFrame { code, reason: "".into() }));
    _ = timeout(CLOSE_LIMIT, output.send(close)).await;
    drop(output);
    hang_up(&gateway, socket).await;
}

/// The frame in a message, if it holds one. An error ends the input, and sets the closing `code`.
fn read(message: Result<Message, Error>, code: &mut CloseCode) -> Option<Result<Vec<u8>, Failure>> {
    let failure;
    (*code, failure) = match message {
        Ok(Message::Text(text)) => return Some(Ok(text.as_bytes().to_vec())),
        Ok(Message::Binary(_)) => {
            return Some(Err(Reason::InvalidRequest.because("send requests as text frames")));
        }
        Ok(Message::Ping(_) | Message::Pong(_) | Message::Close(_) | Message::Frame(_)) => {
            return None;
        }
        Err(Error::Capacity(_)) => (CloseCode::Size, rpc::too_large()),
        Err(error @ Error::Utf8(_)) => (CloseCode::Invalid, Reason::NotJson.because(error)),
        Err(error) => (CloseCode::Protocol, Reason::InvalidRequest.because(error)),
    };
    Some(Err(failure))
}

async fn write(
    mut queue: mpsc::Receiver<Outgoing>,
    mut output: impl Sink<Message, Error = Error> + Unpin,
) -> Result<(), Error> {
    loop {
        match timeout(PING_AFTER, queue.recv()).await {
            Ok(Some(message)) => output.feed(Message::text(rpc::encode(message))).await?,
            Ok(None) => return Ok(()),
            Err(_) => output.feed(Message::Ping(Default::default())).await?,
        }
        if queue.is_empty() {
            output.flush().await?;
        }
    }
}
