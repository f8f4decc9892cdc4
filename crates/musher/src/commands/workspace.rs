//! `musher workspace --stdio`: the end of a connection from a Musher on another machine.

use std::io::IsTerminal;

use clap::Args;
use musher_config::{Env, Home};
use musher_runtime::serve_workspace;
use tokio::io::{stdin, stdout};

use crate::{args::Global, exit::Failure, signals::Signals};

#[derive(Debug, Args)]
pub(crate) struct Arguments {
    /// Speak on standard input and output
    #[arg(long, required = true)]
    stdio: bool,
}

pub(crate) async fn execute(_: &Global, _: Arguments) -> Result<(), Failure> {
    if std::io::stdin().is_terminal() {
        return Err(Failure::usage(
            "`workspace --stdio` needs pipes and got a terminal; remove -t from the machine's command",
        ));
    }
    let mut signals = Signals::listen()?;
    // The user may have a Musher of their own here, whose files no agent is to reach.
    let home = Home::locate(&Env::from_process());
    let guarded = home.map(|home| home.guarded_paths()).unwrap_or_default();
    let stop = async { _ = signals.next().await };
    Box::pin(serve_workspace(stdin(), stdout(), guarded, stop)).await.map_err(Failure::failed)
}
