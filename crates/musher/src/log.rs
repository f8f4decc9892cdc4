//! The `--debug` log: what Musher's crates report through `tracing`, a line each on standard error.
//!
//! Lines wait in a bounded queue, so a reader that is slow or absent never holds up an agent.

use std::{fmt, mem, sync::LazyLock, time::Duration};

use musher_host::task::Task;
use tokio::{sync::watch, time::timeout};
use tokio_util::sync::CancellationToken;
use tracing::{Event, Level, Subscriber, field::Field};
use tracing_subscriber::{Layer, filter::Targets, layer::Context, prelude::*};

use crate::output::{Stream, terminal_safe_json};

/// Bytes that wait to be written. Further lines are dropped and counted.
const MAX_QUEUED_BYTES: usize = 64 << 20;
/// How long a reader can hold up the end of the process.
const MAX_FLUSH_WAIT: Duration = Duration::from_secs(5);

static QUEUE: LazyLock<watch::Sender<Queue>> = LazyLock::new(watch::Sender::default);

#[derive(Default)]
struct Queue {
    text: String,
    dropped_lines: usize,
    is_diverted: bool,
}

impl Queue {
    fn push(&mut self, line: &str) {
        if self.text.len() + line.len() > MAX_QUEUED_BYTES {
            self.dropped_lines += 1;
        } else {
            self.text += line;
        }
    }

    fn is_empty(&self) -> bool {
        self.text.is_empty() && self.dropped_lines == 0
    }

    fn take(&mut self) -> String {
        let text = mem::take(&mut self.text);
        match mem::take(&mut self.dropped_lines) {
            0 => text,
            count => {
                format!("{text}warning: the log was read too slowly; lines dropped: {count}\n")
            }
        }
    }
}

struct ToQueue;

impl<S: Subscriber> Layer<S> for ToQueue {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        event.record(&mut |_: &Field, json: &dyn fmt::Debug| {
            let line = terminal_safe_json(format!("debug: {json:?}\n"));
            QUEUE.send_modify(|queue| queue.push(&line));
        });
    }
}

/// Turns the log on. Each message must be one line of JSON, with its secrets masked.
pub(crate) fn enable() {
    // Libraries are left out, because they log headers and bodies unmasked.
    let own = Targets::new().with_target("musher", Level::DEBUG);
    // This fails only if the log is on already.
    _ = tracing_subscriber::registry().with(ToQueue).with(own).try_init();
}

/// Writes the log to standard error while `work` runs.
pub(crate) async fn write_during<T>(work: impl Future<Output = T>) -> T {
    let done = CancellationToken::new();
    let until = done.clone();
    let writer = Task::spawn(async move {
        while let Some(text) = until.run_until_cancelled(next_lines(false)).await {
            _ = Stream::Stderr.write(text).await;
        }
        _ = Stream::Stderr.write(take()).await;
    });
    let result = work.await;
    done.cancel();
    _ = timeout(MAX_FLUSH_WAIT, writer).await;
    result
}

/// While this exists its owner shows the log, so that lines do not land inside its own output.
pub(crate) struct Diverted(());

impl Diverted {
    pub(crate) fn new() -> Self {
        QUEUE.send_modify(|queue| queue.is_diverted = true);
        Self(())
    }

    /// Waits for one or more lines. Cancel-safe.
    pub(crate) async fn lines(&self) -> String {
        next_lines(true).await
    }
}

impl Drop for Diverted {
    fn drop(&mut self) {
        QUEUE.send_modify(|queue| queue.is_diverted = false);
    }
}

async fn next_lines(is_diverted: bool) -> String {
    // This fails only without a sender, which is static.
    _ = QUEUE.subscribe().wait_for(|it| it.is_diverted == is_diverted && !it.is_empty()).await;
    take()
}

fn take() -> String {
    let mut text = String::new();
    QUEUE.send_modify(|queue| text = queue.take());
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_beyond_the_limit_are_dropped_and_counted() {
        let (mut queue, long) = (Queue::default(), "x".repeat(MAX_QUEUED_BYTES));
        ["first\n", &long, &long].into_iter().for_each(|line| queue.push(line));
        assert_eq!(queue.take(), "first\nwarning: the log was read too slowly; lines dropped: 2\n");
        assert!(queue.is_empty());
    }
}
