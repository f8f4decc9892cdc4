//! A server's life, from its start to the end of its last process.

use std::{path::PathBuf, sync::Arc, time::Duration};

use async_lsp::Error;
use musher_host::Program;
use musher_protocol::{LanguageServer, text::headline};
use tokio::{
    io::duplex,
    sync::{Notify, watch},
    time::{Instant, timeout},
};
use tokio_util::{
    compat::{TokioAsyncReadCompatExt, TokioAsyncWriteCompatExt},
    sync::CancellationToken,
};

use super::{client::Client, framing::sift};
use crate::{MAX_MESSAGE_BYTES, child::Child};

/// A server that nobody has used for this long gives its memory back.
const MAX_IDLE_TIME: Duration = Duration::from_secs(30 * 60);
/// From TERM to KILL. A server has nothing to save.
const TERM_GRACE: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub(crate) enum Phase {
    Starting,
    Ready(Arc<Client>),
    /// Its processes are gone. `None` if it was stopped or idle.
    Ended(Option<Failure>),
}

#[derive(Clone)]
pub(crate) struct Failure {
    /// The rest of a sentence that starts with the server's name.
    pub(crate) cause: String,
    pub(crate) at: Instant,
}

/// What a server's handle and its task share.
pub(crate) struct Supervisor {
    pub(crate) settings: LanguageServer,
    pub(crate) root: PathBuf,
    pub(crate) phase: watch::Sender<Phase>,
    pub(crate) used: Notify,
    pub(crate) stop: CancellationToken,
}

impl Supervisor {
    pub(crate) async fn run(&self, program: impl Future<Output = Result<Program, String>>) {
        let outcome = match self.stop.run_until_cancelled(program).await {
            Some(Ok(program)) => self.keep(program).await,
            Some(Err(cause)) => Err(format!("did not start: {cause}")),
            None => Ok(()),
        };
        let failure = outcome.err().map(|cause| Failure { cause, at: Instant::now() });
        self.phase.send_replace(Phase::Ended(failure));
    }

    async fn keep(&self, program: Program) -> Result<(), String> {
        let (mut child, stdin, stdout) =
            Child::start(program).await.map_err(|error| format!("did not start: {error}"))?;
        let (client, main_loop) = Client::new(&self.settings, &self.root);
        let (client, tail) = (Arc::new(client), child.tail.clone());
        // The loop reads nothing while it writes, and a server may do the same. With room for a
        // whole message in between, the two do not wait for each other.
        let (sifted, messages) = duplex(MAX_MESSAGE_BYTES);
        let outcome = tokio::select! {
            biased;
            () = self.stop.cancelled() => Ok(()),
            // Time limits come first, or a flood of output would use up the task's turn.
            cause = hang(&client) => Err(Some(cause)),
            outcome = self.serve(&client) => outcome.map_err(Some),
            ended = sift(stdout, sifted, &tail) => Err(ended.err().map(garbled)),
            ended = main_loop.run_buffered(messages.compat(), stdin.compat_write()) => {
                Err(ended.err().filter(|error| !matches!(error, Error::Io(_))).map(garbled))
            }
            () = child.exited() => Err(None),
        };
        let outcome = match outcome {
            Ok(()) => Ok(()),
            Err(Some(cause)) => Err(cause),
            Err(None) => Err(child.ending().await),
        };
        child.stop(TERM_GRACE).await;
        outcome.map_err(|cause| cause + &child.last_output())
    }

    /// Returns once the server has been idle for long.
    async fn serve(&self, client: &Arc<Client>) -> Result<(), String> {
        let handshake = timeout(client.time_limit, client.initialize(&self.settings, &self.root));
        handshake.await.map_err(|_| unanswered("initialize", client))??;
        self.phase.send_replace(Phase::Ready(Arc::clone(client)));
        while timeout(MAX_IDLE_TIME, self.used.notified()).await.is_ok() {}
        Ok(())
    }
}

async fn hang(client: &Client) -> String {
    client.until(|state| state.hung_on.is_some()).await;
    unanswered(client.state.borrow().hung_on.unwrap_or_default(), client)
}

fn unanswered(method: &str, client: &Client) -> String {
    format!("did not answer `{method}` within {:?}, and was stopped", client.time_limit)
}

fn garbled(error: impl ToString) -> String {
    format!("broke the protocol: {}", headline(&error.to_string(), 200))
}
