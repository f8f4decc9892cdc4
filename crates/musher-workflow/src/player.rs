//! A script on a thread of its own, so that nothing else waits while it computes.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
        mpsc,
    },
    time::Duration,
};

use musher_protocol::{Progress, StepResult, Stride, Workflow};
use tokio::{sync::mpsc as replies, time::timeout};

use crate::{engine::Engine, limits::Guard, sandbox::sandboxed, thrown::overran};

/// How long past its limit a script is waited for. A few built-in functions cannot be interrupted.
const GRACE: Duration = Duration::from_secs(5);

/// A running script. Dropping it stops the script.
#[derive(Debug)]
pub struct Player {
    /// Each channel holds one message at most, since every result waits for its stride.
    results: mpsc::Sender<(String, StepResult)>,
    strides: replies::Receiver<Result<Stride, String>>,
    allowed: Duration,
    is_abandoned: Arc<AtomicBool>,
    /// The latest, for a stride that fails.
    progress: Progress,
}

impl Player {
    /// Starts a script that has a budget of `max_tokens`, and may compute for `allowed` at a time.
    pub fn start(workflow: Arc<Workflow>, max_tokens: Option<u64>, allowed: Duration) -> Self {
        let (results, inbox) = mpsc::channel::<(String, StepResult)>();
        let (outbox, strides) = replies::channel(1);
        let is_abandoned = Arc::<AtomicBool>::default();
        let flag = Arc::clone(&is_abandoned);
        let play = move || {
            let guard = Guard::until(allowed, flag);
            let played = sandboxed(&guard, |ctx, rejections| {
                let mut engine =
                    Engine::start(ctx, guard.clone(), rejections.clone(), &workflow, max_tokens)?;
                _ = outbox.blocking_send(Ok(engine.stride()?));
                for (key, result) in inbox {
                    _ = outbox.blocking_send(Ok(engine.deliver(&key, &result)?));
                }
                Ok(())
            });
            played.and_then(|it| it).unwrap_or_else(|error| _ = outbox.blocking_send(Err(error)));
        };
        // If there is no thread, the channel closes, and the first stride says so.
        _ = musher_host::task::thread("workflow", play);
        Self { results, strides, allowed, is_abandoned, progress: Progress::default() }
    }

    /// Gives the script the result of the step `key`.
    pub fn hand(&self, key: String, result: StepResult) {
        // If the thread has ended, the next stride says so.
        _ = self.results.send((key, result));
    }

    /// What the script did with its start, or with the result that it was last handed.
    pub async fn stride(&mut self) -> Stride {
        let next = match timeout(self.allowed + GRACE, self.strides.recv()).await {
            Ok(Some(next)) => next,
            Ok(None) => Err("the script's thread has ended, or could not start".into()),
            Err(_) => Err(overran(self.allowed)),
        };
        match next {
            Ok(stride) => {
                self.progress.clone_from(&stride.progress);
                stride
            }
            Err(error) => Stride {
                progress: self.progress.clone(),
                end: Some(Err(error)),
                ..Stride::default()
            },
        }
    }
}

impl Drop for Player {
    fn drop(&mut self) {
        self.is_abandoned.store(true, Ordering::Relaxed);
    }
}
