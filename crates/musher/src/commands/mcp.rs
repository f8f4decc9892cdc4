//! `musher mcp`: agents as the tools of an MCP server.

use clap::Args;
use musher_serve::{
    gateway::Origin,
    mcp::{Folders, HttpListener, McpServer},
};

use crate::{
    admission::{admission, announce},
    args::Global,
    context::Context,
    exit::{Exit, Failure},
    signals::Signals,
};

#[derive(Debug, Args)]
pub(crate) struct Arguments {
    /// Serve streamable HTTP at this address instead of standard input and output
    #[arg(long, value_name = "HOST:PORT")]
    http: Option<String>,
    /// Accept HTTP requests from this origin; repeatable
    #[arg(long, value_name = "ORIGIN", requires = "http")]
    allow_origin: Vec<Origin>,
}

pub(crate) async fn execute(global: &Global, arguments: Arguments) -> Result<Exit, Failure> {
    let mut signals = Signals::listen()?;
    let context = Context::new(global)?;
    let folders = Folders {
        own: context.cwd.clone(),
        is_named: global.directory.is_some(),
        home: context.env.home_folder().map(Into::into),
    };
    let runtime = context.start_runtime()?;
    let served = async {
        let _control = context.bind_control_socket(&runtime).await;
        let listener = match &arguments.http {
            Some(place) => Some(listen(&context, place, arguments.allow_origin).await?),
            None => None,
        };
        let server = McpServer::new(runtime.clone(), folders);
        Ok(server.serve(listener, signals.next()).await.unwrap_or(Exit::Completed))
    };
    let outcome = served.await;
    runtime.shut_down().await;
    outcome
}

/// Binds the address, and says on standard error how to reach it.
async fn listen(
    context: &Context,
    place: &str,
    origins: Vec<Origin>,
) -> Result<HttpListener, Failure> {
    let bound = HttpListener::bind(place, admission(&context.env, origins).await?).await;
    let listener = bound.map_err(|error| {
        Failure::usage(format!("cannot listen at {place}: {error}; give --http a free HOST:PORT"))
    })?;
    announce(&listener, listener.is_exposed()).await;
    Ok(listener)
}
