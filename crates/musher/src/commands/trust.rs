//! `musher trust`: shows a project's own configuration, and marks it as trusted.

use std::io::{self, BufRead, Read};

use clap::Args;
use musher_agents::Library;
use musher_config::{Trust, TrustState};
use musher_host::task::blocking;
use musher_runtime::{builtin_tools, import_claims, places};
use rustix::{
    stdio::stdin,
    termios::{QueueSelector, isatty, tcflush},
};

use crate::{
    args::Global,
    context::Context,
    exit::Failure,
    output::{self, Stream},
};

/// Bytes of the reply to the question that are read.
const MAX_REPLY_BYTES: u64 = 256;

#[derive(Debug, Args)]
pub(crate) struct Arguments {
    /// Remove the trust and all `always` approvals of this project
    #[arg(long)]
    revoke: bool,
}

pub(crate) async fn execute(global: &Global, arguments: Arguments) -> Result<(), Failure> {
    if musher_host::is_kept(std::process::id()) {
        return Err(Failure::failed(
            "a command that an agent runs cannot change what is trusted; run `musher trust` in \
             your own terminal",
        ));
    }
    let context = Context::new(global)?;
    let Context { home, cwd, .. } = &context;
    let verdict = if arguments.revoke {
        match Trust::revoke(home, cwd).map_err(Failure::failed)? {
            true => "This project is no longer trusted, and its approvals are forgotten.",
            false => "This project had no trust and no approvals to forget.",
        }
    } else {
        let trust = Trust::inspect(home, cwd).map_err(Failure::usage)?;
        let settings = context.settings()?;
        let places = places(home, &settings, cwd);
        let mut claims = Library::new(places.clone(), builtin_tools()).current(&|_| false).claims();
        claims.extend(import_claims(&places));
        claims.extend(settings.language_server_claim());
        claims.extend(settings.claude_claims);
        review(&trust, &claims).await?
    };
    output::print(format!("{verdict}\n")).await
}

async fn review(trust: &Trust, claims: &[String]) -> Result<&'static str, Failure> {
    output::warn(&trust.problems).await;
    let settings: String =
        trust.lines().iter().chain(claims).map(|it| format!("  {it}\n")).collect();
    if settings.is_empty() {
        return Ok("There is nothing to trust: this project has no settings that need it.");
    }
    let preamble = match trust.state {
        TrustState::Untrusted | TrustState::Trusted => "sets",
        TrustState::Changed => "has changed since it was trusted, and now sets",
    };
    let listing = format!("{} {preamble}:\n\n{settings}\n", trust.root.display());
    let is_asked = isatty(stdin()) && Stream::Stderr.is_terminal();
    if is_asked && !Stream::Stdout.is_terminal() {
        // Nobody should be asked about what they cannot see.
        output::tell(&listing).await;
    }
    output::print(listing).await?;

    if trust.covers(claims) {
        return Ok("These settings are already trusted.");
    }
    if is_asked && !blocking(ask).await.map_err(Failure::failed)? {
        return Err(Failure::failed("the answer was not yes, so nothing was trusted"));
    }
    trust.grant(claims).map_err(Failure::failed)?;
    Ok("Trusted until these settings change. `musher trust --revoke` undoes it.")
}

fn ask() -> io::Result<bool> {
    tcflush(stdin(), QueueSelector::IFlush)?;
    Stream::Stderr.write_blocking("Such settings can run commands as you. Trust them? [y/N] ")?;
    let mut reply = Vec::new();
    io::stdin().lock().take(MAX_REPLY_BYTES).read_until(b'\n', &mut reply)?;
    Ok(matches!(&*reply.trim_ascii().to_ascii_lowercase(), b"y" | b"yes"))
}
