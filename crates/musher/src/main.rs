//! The `musher` binary: arguments, wiring and what a terminal shows. Internal to Musher; no stable
//! API but the command line itself.

mod args;
mod clock;
mod commands;
mod context;
mod exit;
mod export;
mod interface;
mod log;
mod mentions;
mod observing;
mod output;
mod progress;
mod serving;
mod signals;
mod table;
mod terminal;

use std::process::ExitCode;

use clap::Parser;

use crate::{commands::Cli, exit::Failure, output::Stream};

fn main() -> ExitCode {
    musher_host::run_keeper_if_asked();
    musher_host::settle_if_detached();
    musher_host::raise_open_file_limit();

    let runtime = match tokio::runtime::Builder::new_current_thread().enable_all().build() {
        Ok(runtime) => runtime,
        Err(error) => {
            let failure = Failure::failed(format!("cannot start: {error}"));
            _ = Stream::Stderr.write_blocking(&failure.line());
            return failure.exit.into();
        }
    };
    let exit = runtime.block_on(log::write_during(Box::pin(commands::carry_out(
        Cli::try_parse_from(args::words()),
    ))));
    // A read of standard input or a write to a full pipe may never return, so none is waited for.
    runtime.shutdown_background();
    exit.into()
}
