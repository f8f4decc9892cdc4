//! How every front end ends: the work is suspended, and clients get a moment to hear of it.

use std::{pin::pin, time::Duration};

use musher_runtime::Runtime;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

/// How long clients have to take their last messages, once the work is suspended.
const FAREWELL_LIMIT: Duration = Duration::from_secs(2);

/// Gives what `serving` gives. If `stop` comes first, this suspends the work and gives that instead.
pub async fn until_stopped<T, Stop>(
    runtime: &Runtime,
    serving: impl Future<Output = T>,
    stop: impl Future<Output = Stop>,
) -> Result<T, Stop> {
    let mut serving = pin!(serving);
    let stopped = tokio::select! {
        served = &mut serving => return Ok(served),
        stopped = stop => stopped,
    };
    tokio::join!(runtime.suspend_all(), until_farewell(runtime.clone(), serving));
    Err(stopped)
}

/// Serves a client whose leaving, which `has_left` tells of, suspends the work.
pub(crate) async fn until_left(
    runtime: &Runtime,
    serving: impl Future,
    has_left: &CancellationToken,
) {
    let serving = async {
        until_farewell(runtime.clone(), serving).await;
        has_left.cancel();
    };
    let suspending = async {
        has_left.cancelled().await;
        runtime.suspend_all().await;
    };
    tokio::join!(serving, suspending);
}

/// Runs `serving` until it is done, or the work has been suspended for [`FAREWELL_LIMIT`].
pub(crate) async fn until_farewell(runtime: Runtime, serving: impl Future) {
    until_after(&runtime.suspended(), FAREWELL_LIMIT, serving).await;
}

/// Runs `work` until it is done, or `limit` after `start` is cancelled.
pub(crate) async fn until_after(start: &CancellationToken, limit: Duration, work: impl Future) {
    let expiry = async {
        start.cancelled().await;
        sleep(limit).await;
    };
    tokio::select! {
        _ = work => {}
        () = expiry => {}
    }
}
