//! `musher web`: all this user's sessions in a browser.

use clap::Args;
use musher_serve::until_stopped;
use musher_web::{Reach, Server};

use crate::{
    args::Global,
    context::Context,
    exit::{Exit, Failure},
    output,
    serving::{cannot_listen, warn_if_exposed},
    signals::Signals,
};

#[derive(Debug, Args)]
pub(crate) struct Arguments {
    /// Serve at this address; port 0 picks a free port
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:0")]
    listen: String,
    /// Also serve browsers that use this host name, as through a proxy; repeatable
    #[arg(long, value_name = "NAME")]
    allow_host: Vec<String>,
}

pub(crate) async fn execute(global: &Global, arguments: Arguments) -> Result<Exit, Failure> {
    if musher_host::is_kept(std::process::id()) {
        return Err(Failure::failed(
            "a command that an agent runs cannot serve your sessions; use your own terminal",
        ));
    }
    let mut signals = Signals::listen()?;
    let (context, Arguments { listen, allow_host }) = (Context::new(global)?, arguments);
    let server = Server::bind(&listen, allow_host).await;
    let server = server.map_err(|error| cannot_listen("--listen", &listen, &error))?;
    warn_if_exposed(server.address).await;
    let runtime = context.start_runtime()?;
    let reach = Reach {
        runtime: runtime.clone(),
        sockets: context.home.sockets_dir(),
        cwd: context.cwd,
        home: std::env::home_dir(),
        overrides: context.overrides,
    };
    let serving = async {
        output::print(server.url() + "\n").await?;
        Box::pin(server.serve(reach)).await;
        Ok(Exit::Completed)
    };
    let outcome = until_stopped(&runtime, serving, signals.next()).await;
    runtime.shut_down().await;
    outcome.unwrap_or_else(Ok)
}
