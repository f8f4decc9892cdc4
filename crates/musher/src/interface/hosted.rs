//! The process that runs the interface's own sessions, so that their work can go on without it.

use musher_host::task::Task;
use musher_runtime::api::Client;
use musher_serve::background::{Order, Process};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader},
    process::ChildStderr,
    sync::mpsc,
};

use crate::{
    context::Context,
    exit::Failure,
    output::{self, Stream::Stderr},
};

/// Lines of its standard error that are kept while the interface has the terminal.
const MAX_HELD_LINES: usize = 64;
/// A longer line is taken as several.
const MAX_LINE_BYTES: u64 = 1 << 20;

/// Dropping it ends the process and its commands at once.
pub(crate) struct Hosted {
    process: Process,
    held: mpsc::Receiver<String>,
    relay: Task<()>,
}

impl Hosted {
    pub(crate) async fn start(context: &Context) -> Result<(Self, Client), Failure> {
        let order = Order::new(context.cwd.clone(), context.overrides.clone());
        // A log on the same terminal would tear the screen.
        let order = Order { is_logged: context.is_logged && !Stderr.is_terminal(), ..order };
        let (process, client, errors) = Process::start(&order).await.map_err(|error| {
            Failure::failed(format!("cannot start the process that runs the agents: {error}"))
        })?;
        let (sender, held) = mpsc::channel(MAX_HELD_LINES);
        Ok((Self { process, held, relay: Task::spawn(relay(errors, sender)) }, client))
    }

    /// Lets the work go on, and tells whether the process was there to hear it.
    pub(crate) async fn let_go(self) -> bool {
        tell_held(self.held).await;
        self.process.let_go().await.is_ok()
    }

    /// Suspends the work, and returns once its processes are gone.
    pub(crate) async fn suspend(self) {
        self.process.suspend().await;
        _ = tokio::time::timeout(std::time::Duration::from_secs(1), self.relay).await;
        tell_held(self.held).await;
    }
}

async fn tell_held(mut held: mpsc::Receiver<String>) {
    while let Ok(line) = held.try_recv() {
        output::tell(line).await;
    }
}

async fn relay(errors: Option<ChildStderr>, held: mpsc::Sender<String>) {
    let Some(mut errors) = errors.map(BufReader::new) else { return };
    let mut line = Vec::new();
    while let Ok(1..) = (&mut errors).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).await {
        let text = String::from_utf8_lossy(&std::mem::take(&mut line)).into_owned();
        if Stderr.is_terminal() {
            _ = held.try_send(text);
        } else {
            _ = Stderr.write(text).await;
        }
    }
}
