//! Accept loops whose connections have an owner and a limit.

use std::{io, net::SocketAddr, pin::pin, time::Duration};

use axum::Router;
use hyper::{Request, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::sleep,
};
use tokio_util::sync::CancellationToken;
use tower_service::Service;

/// The usual limit on the connections that one listener serves at a time.
pub const MAX_CONNECTIONS: usize = 512;
/// The rest after a failed `accept`, which mostly means that too many files are open.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// Bytes in the head of an HTTP request.
const MAX_HEAD_BYTES: usize = 32 << 10;

/// The two ends of a connection. [`serve_http`] puts them in each request's extensions.
#[derive(Debug, Clone, Copy)]
pub struct Ends {
    local: SocketAddr,
    peer: SocketAddr,
}

impl Ends {
    /// Whether the peer may be a command that an agent runs, or a Musher that connects for an agent,
    /// as its proxy and `fetch` do. It blocks, and cannot tell on macOS.
    pub fn is_from_agent(self) -> bool {
        crate::platform::is_from_agent(self.local, self.peer, crate::is_kept)
    }
}

/// Runs `serve` on every connection that `accept` gives until `closing` is cancelled, and then waits
/// for those that are open. Dropping the future ends them. Those beyond `max_connections` wait in
/// the system's queue.
pub async fn serve_each<Accepting, Serving, Stream, Address>(
    accept: impl Fn() -> Accepting,
    serve: impl Fn(Stream) -> Serving,
    max_connections: usize,
    closing: &CancellationToken,
) where
    Accepting: Future<Output = io::Result<(Stream, Address)>>,
    Serving: Future<Output = ()> + Send + 'static,
{
    let mut served = JoinSet::new();
    loop {
        tokio::select! {
            accepted = accept(), if served.len() < max_connections => match accepted {
                Ok((stream, _)) => _ = served.spawn(serve(stream)),
                Err(_) => sleep(ACCEPT_PAUSE).await,
            },
            Some(_) = served.join_next() => {}
            () = closing.cancelled() => break,
        }
    }
    while served.join_next().await.is_some() {}
}

/// Serves `router` until `closing` is cancelled and the responses under way are sent. A connection
/// that takes longer than `idle_limit` to send a request's head is closed.
///
/// `axum::serve` would detach its connections, and limit neither their number nor their silence.
pub async fn serve_http(
    listener: TcpListener,
    router: Router,
    idle_limit: Duration,
    closing: &CancellationToken,
) {
    let serve = |socket: TcpStream| {
        // A reply is small and must not wait for the next. Without this it is only slower.
        _ = socket.set_nodelay(true);
        let (router, closing) = (router.clone(), closing.clone());
        let ends = socket
            .local_addr()
            .and_then(|local| Ok(Ends { local, peer: socket.peer_addr()? }))
            .ok();
        let call = move |mut request: Request<_>| {
            ends.map(|ends| request.extensions_mut().insert(ends));
            router.clone().call(request)
        };
        let connection = (http1::Builder::new().timer(TokioTimer::new()))
            .header_read_timeout(idle_limit)
            .max_header_size(MAX_HEAD_BYTES)
            .serve_connection(TokioIo::new(socket), service_fn(call));
        async move {
            let mut connection = pin!(connection.with_upgrades());
            if closing.run_until_cancelled(&mut connection).await.is_none() {
                connection.as_mut().graceful_shutdown();
                _ = connection.await;
            }
        }
    };
    serve_each(|| listener.accept(), serve, MAX_CONNECTIONS, closing).await;
}
