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
    /// The latest, which is `None` until the script has first had to wait.
    progress: Option<Progress>,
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
        // If there is no thread, the channel closes, and `play` says so.
        _ = musher_host::task::thread("workflow", play);
        Self { results, strides, allowed, is_abandoned, progress: None }
    }

    /// Hands the script these results, one at a time, and tells all that it has done since the last call.
    pub async fn play(&mut self, results: Vec<(String, StepResult)>) -> Stride {
        let progress = self.progress.clone().unwrap_or_default();
        let mut whole = Stride { progress, ..Stride::default() };
        if self.progress.is_none() {
            self.add_next(&mut whole).await;
        }
        for result in results {
            if whole.end.is_some() {
                break;
            }
            _ = self.results.send(result);
            self.add_next(&mut whole).await;
        }
        self.progress = Some(whole.progress.clone());
        whole
    }

    async fn add_next(&mut self, whole: &mut Stride) {
        let next = match timeout(self.allowed + GRACE, self.strides.recv()).await {
            Ok(Some(next)) => next,
            Ok(None) => Err("the script's thread has ended, or could not start".into()),
            Err(_) => Err(overran(self.allowed)),
        };
        match next {
            Ok(Stride { steps, notes, progress, end }) => {
                whole.steps.extend(steps);
                whole.notes.extend(notes);
                (whole.progress, whole.end) = (progress, end);
            }
            Err(error) => whole.end = Some(Err(error)),
        }
    }
}

impl Drop for Player {
    fn drop(&mut self) {
        self.is_abandoned.store(true, Ordering::Relaxed);
    }
}
