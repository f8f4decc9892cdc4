//! `musher gateway`: sessions over JSON-RPC.

use clap::Args;
use musher_runtime::api::Role;
use musher_serve::{
    PrivateSocket,
    gateway::{self, Address, Gateway, PATH, schema},
    http::Origin,
};

use crate::{
    args::Global,
    exit::{Exit, Failure},
    output,
    serving::{cannot_listen, listen, serve},
};

#[derive(Debug, Args)]
pub(crate) struct Arguments {
    /// Serve at unix:PATH or ws://HOST:PORT instead of standard input and output
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<Address>,
    /// Let a web page at this origin connect over WebSocket; repeatable
    #[arg(long, value_name = "ORIGIN", requires = "listen")]
    allow_origin: Vec<Origin>,
    /// Print the protocol's JSON Schema and exit
    #[arg(long, conflicts_with = "listen")]
    schema: bool,
}

pub(crate) async fn execute(global: &Global, arguments: Arguments) -> Result<Exit, Failure> {
    if arguments.schema {
        return output::print(format!("{:#}\n", schema())).await.map(|()| Exit::Completed);
    }
    serve(global, async |context, runtime| {
        let gateway = Gateway::new(runtime.clone(), context.cwd.clone(), Role::Program);
        match arguments.listen {
            None => gateway::serve_standard(gateway).await,
            Some(Address::Unix(path)) => {
                let socket = (PrivateSocket::at(&path).await)
                    .map_err(|error| cannot_listen("--listen", &path.to_string_lossy(), &error))?;
                output::tell(format!("listening on unix:{}", socket.path().display())).await;
                gateway::serve_unix(gateway, socket).await;
            }
            Some(Address::WebSocket(place)) => {
                let listener =
                    listen(context, ("--listen", &place), arguments.allow_origin).await?;
                output::tell(format!("listening on ws://{}{PATH}", listener.address)).await;
                gateway::serve_websocket(gateway, listener).await;
            }
        }
        Ok(())
    })
    .await
}
