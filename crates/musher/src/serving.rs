//! What every front end that serves other programs starts from.

use musher_runtime::{AccessKey, Runtime};
use musher_serve::{
    http::{Admission, HttpListener, Origin},
    until_stopped,
};

use crate::{
    args::Global,
    context::Context,
    exit::{Exit, Failure},
    output,
    signals::Signals,
};

/// Runs a front end on a runtime that `musher ps` can reach, until it returns or a signal comes.
/// Either way, unfinished work is suspended.
pub(crate) async fn serve(
    global: &Global,
    front_end: impl AsyncFnOnce(&Context, &Runtime) -> Result<(), Failure>,
) -> Result<Exit, Failure> {
    let mut signals = Signals::listen()?;
    let context = Context::new(global)?;
    let runtime = context.start_reachable_runtime().await?;
    let serving = Box::pin(front_end(&context, &runtime));
    let outcome = until_stopped(&runtime, serving, signals.next()).await;
    runtime.shut_down().await;
    outcome.map_or_else(Ok, |served| served.map(|()| Exit::Completed))
}

/// Listens at `HOST:PORT`, as `flag` asked. It admits clients with `MUSHER_TOKEN`, or else with a
/// new token, which is printed.
pub(crate) async fn listen(
    context: &Context,
    (flag, place): (&str, &str),
    origins: Vec<Origin>,
) -> Result<HttpListener, Failure> {
    let token = match context.env.get("MUSHER_TOKEN") {
        Some(token) => token.into(),
        None => {
            let token = AccessKey::generate().map_err(Failure::failed)?;
            output::tell(format!("token: {}", token.reveal())).await;
            token
        }
    };
    let listener = HttpListener::bind(place, Admission { token, origins }).await;
    let listener = listener.map_err(|error| cannot_listen(flag, place, &error))?;
    warn_if_exposed(listener.address).await;
    Ok(listener)
}

pub(crate) async fn warn_if_exposed(address: std::net::SocketAddr) {
    if !address.ip().is_loopback() {
        let risk = "other machines can connect, and nothing is encrypted, not even the token";
        output::warn(&[risk.into()]).await;
    }
}

pub(crate) fn cannot_listen(flag: &str, place: &str, error: &std::io::Error) -> Failure {
    Failure::usage(format!("cannot listen at {place}: {error}; give {flag} another address"))
}
