//! One frame a line: standard input and output, and Unix sockets.

use std::{io, time::Duration};

use futures_util::TryStreamExt;
use musher_host::listen::{MAX_CONNECTIONS, serve_each};
use musher_protocol::api::Reason;
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufWriter},
    net::UnixStream,
    sync::mpsc,
    time::timeout,
};

use super::{
    rpc::{self, Outgoing},
    server::{Gateway, Parting},
};
use crate::{
    lines::{TooLong, lines},
    socket::{PrivateSocket, admit},
};

/// How long a client that is being turned away may go on sending.
const LINGER_LIMIT: Duration = Duration::from_secs(5);
/// The most that is gathered for one write, which on standard output is a trip to another thread.
const WRITE_BYTES: usize = 64 << 10;

/// Serves the one client on standard input and output. When it leaves, the work is suspended.
pub async fn serve_standard(gateway: Gateway) {
    serve(&gateway, Parting::SuspendsWork, tokio::io::stdin(), tokio::io::stdout()).await;
}

/// Serves the socket's clients until the work is suspended.
pub async fn serve_unix(gateway: Gateway, socket: PrivateSocket) {
    let serve = |client| serve_socket(gateway.clone(), client);
    serve_each(|| socket.listener.accept(), serve, MAX_CONNECTIONS, &gateway.runtime.suspended())
        .await;
}

/// Serves the process at the other end of a pair of sockets, which has no name to be found by.
pub(crate) async fn serve_pair(gateway: &Gateway, mut socket: UnixStream) {
    let (input, output) = socket.split();
    serve(gateway, Parting::WorkGoesOn, input, output).await;
}

async fn serve_socket(gateway: Gateway, mut socket: UnixStream) {
    match admit(&socket).await {
        Ok(()) => {
            let (input, output) = socket.split();
            serve(&gateway, Parting::WorkGoesOn, input, output).await;
        }
        Err(reason) => {
            let refusal = rpc::refusal(Reason::Forbidden.because(reason)) + "\n";
            _ = socket.write_all(refusal.as_bytes()).await;
        }
    }
    hang_up(&gateway, socket).await;
}

/// Closes a socket once the client has. Closing with input unread would reset the connection, and
/// could cost the client the refusal that it has yet to read.
pub(super) async fn hang_up(gateway: &Gateway, mut socket: impl AsyncRead + AsyncWrite + Unpin) {
    _ = socket.shutdown().await;
    let mut nowhere = tokio::io::sink();
    let lingering = timeout(LINGER_LIMIT, tokio::io::copy(&mut socket, &mut nowhere));
    gateway.runtime.suspended().run_until_cancelled(lingering).await;
}

async fn serve(
    gateway: &Gateway,
    parting: Parting,
    input: impl AsyncRead + Unpin,
    output: impl AsyncWrite + Unpin,
) {
    let frames = lines(input).map_err(|TooLong| rpc::too_large());
    gateway.serve(parting, frames, |queue| write(queue, output)).await;
}

async fn write(
    mut queue: mpsc::Receiver<Outgoing>,
    output: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    let mut output = BufWriter::with_capacity(WRITE_BYTES, output);
    while let Some(message) = queue.recv().await {
        output.write_all((rpc::encode(message) + "\n").as_bytes()).await?;
        if queue.is_empty() {
            output.flush().await?;
        }
    }
    Ok(())
}
