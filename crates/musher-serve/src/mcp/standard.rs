//! One client on standard input and output.

use std::{io, sync::Arc};

use rmcp::{
    RoleServer, ServiceExt,
    model::{ClientJsonRpcMessage, ServerJsonRpcMessage},
    transport::{Transport, async_rw::AsyncRwTransport},
};
use tokio::io::{Stdin, Stdout, stdin, stdout};
use tokio_util::sync::CancellationToken;

use super::server::{Client, McpServer};
use crate::{ending::until_left, lines::MAX_FRAME_BYTES};

/// Serves until the input ends, which suspends the work.
pub async fn serve_standard(server: McpServer) {
    let lines = AsyncRwTransport::new(stdin(), stdout()).with_max_line_length(MAX_FRAME_BYTES);
    let (runtime, ended) = (server.runtime.clone(), CancellationToken::new());
    let transport = Watched { lines, ended: ended.clone() };
    let starting = Client::new(Arc::new(server)).serve_with_ct(transport, runtime.suspended());
    let serving = async {
        // Either step fails only if the client has gone or was told that it does not speak MCP.
        if let Ok(service) = starting.await {
            _ = service.waiting().await;
        }
    };
    // Each wrapper copies the future that it is given, and this one is large.
    until_left(&runtime, Box::pin(serving), &ended).await;
}

/// Tells of the input's end at once. The library would first give calls some seconds to finish,
/// and a client that has closed the input does not wait that long before it kills.
struct Watched {
    lines: AsyncRwTransport<RoleServer, Stdin, Stdout>,
    ended: CancellationToken,
}

impl Transport<RoleServer> for Watched {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        self.lines.send(message)
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        let message = self.lines.receive().await;
        if message.is_none() {
            self.ended.cancel();
        }
        message
    }

    async fn close(&mut self) -> io::Result<()> {
        self.lines.close().await
    }
}
