//! When the workspace is snapshotted: before anything may change it, and again once nothing can.
//!
//! Calls that overlap share a span. While only background jobs run, the span is shared with the
//! person, since nothing tells their changes from a job's.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock},
};

use musher_host::task::Task;
use musher_protocol::{AgentId, Seq, lock};
use musher_snapshots::{Recorder, Span};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::{Context, head, lender::GitLender, turns::Turns};

pub(crate) struct Spans {
    book: Arc<Book>,
    /// A program may change files at any time, so it counts as one long call.
    programs: Mutex<HashMap<AgentId, Permit>>,
    /// Closes the spans whose last permit was dropped with nobody waiting.
    closer: OnceLock<Task<()>>,
}

/// What the permits and the blocking work share.
pub(crate) struct Book {
    pub(super) context: Arc<Context>,
    activity: Mutex<Activity>,
    ledger: Turns<Ledger>,
    has_news: Notify,
}

#[derive(Default)]
struct Activity {
    /// That of the latest call, until the session closes.
    prompt: Option<Seq>,
    calls: usize,
    commands: usize,
    /// How many calls have begun.
    begun: u64,
    is_span_open: bool,
    /// The files that changed in the latest span that was closed.
    changed: Vec<PathBuf>,
}

#[derive(Default)]
struct Ledger {
    recorder: Option<Recorder>,
    open: Option<Span>,
    /// The latest prompt that has had a span, and where HEAD was then.
    head: Option<(Seq, Option<String>)>,
}

/// Held by work that may change the workspace, for as long as it may.
pub(crate) struct Permit {
    book: Arc<Book>,
    count: fn(&mut Activity) -> &mut usize,
}

impl Drop for Permit {
    fn drop(&mut self) {
        let activity = &mut *lock(&self.book.activity);
        *(self.count)(activity) -= 1;
        if activity.calls == 0 {
            self.book.has_news.notify_one();
        }
    }
}

impl Spans {
    pub(crate) fn new(context: &Arc<Context>) -> Self {
        let book = Arc::new(Book {
            context: Arc::clone(context),
            activity: Mutex::default(),
            ledger: Turns::new(Ledger::default()),
            has_news: Notify::new(),
        });
        Self { book, programs: Mutex::default(), closer: OnceLock::new() }
    }

    pub(crate) fn book(&self) -> Arc<Book> {
        Arc::clone(&self.book)
    }

    /// The work may begin after [`Book::catch_up`].
    pub(crate) fn of_call(&self, prompt: Seq) -> Permit {
        let book = self.book();
        self.closer.get_or_init(|| {
            Task::spawn(async move {
                loop {
                    book.has_news.notified().await;
                    book.catch_up().await;
                }
            })
        });
        {
            let activity = &mut *lock(&self.book.activity);
            (activity.prompt, activity.begun) = (Some(prompt), activity.begun + 1);
        }
        self.permit(|activity| &mut activity.calls)
    }

    /// Gives the files that changed during the call which is about to begin, once it is over and
    /// the book has caught up. It gives none if any other work could have changed them.
    pub(crate) fn changes_of_next_call(&self) -> impl FnOnce() -> Vec<PathBuf> {
        let activity = lock(&self.book.activity);
        let is_quiet = activity.calls + activity.commands == 0 && !activity.is_span_open;
        let own = is_quiet.then_some(activity.begun + 1);
        move || {
            let mut activity = lock(&self.book.activity);
            if own == Some(activity.begun) {
                std::mem::take(&mut activity.changed)
            } else {
                Vec::new()
            }
        }
    }

    /// Keeps a span open after the call that starts the command.
    pub(crate) fn of_command(&self) -> Permit {
        self.permit(|activity| &mut activity.commands)
    }

    pub(crate) fn add_program(&self, agent: AgentId, prompt: Seq) {
        lock(&self.programs).insert(agent, self.of_call(prompt));
    }

    fn permit(&self, count: fn(&mut Activity) -> &mut usize) -> Permit {
        *count(&mut lock(&self.book.activity)) += 1;
        Permit { book: self.book(), count }
    }

    pub(crate) async fn release(&self, agent: AgentId) {
        if lock(&self.programs).remove(&agent).is_some() {
            self.book.catch_up().await;
        }
    }

    pub(crate) async fn close(&self) {
        lock(&self.programs).clear();
        lock(&self.book.activity).prompt = None;
        let book = self.book();
        let close = move |ledger: &mut Ledger| book.update(ledger).map(|()| ledger.recorder = None);
        _ = self.book.ledger.try_run(close).await;
    }
}

impl Book {
    pub(crate) fn is_on(&self) -> bool {
        self.context.snapshots.max_bytes > 0
    }

    /// Takes the first snapshot ahead of the first span.
    pub(crate) async fn prepare(self: Arc<Self>, cancel: CancellationToken) {
        let book = Arc::clone(&self);
        let prepare = move |ledger: &mut Ledger| {
            Ok(book.recorder(ledger).prepare(&|| cancel.is_cancelled())?)
        };
        if self.is_on() {
            _ = self.ledger.try_run(prepare).await;
        }
    }

    /// Opens and closes spans as the permits require. The agents go on whatever comes of it.
    pub(crate) async fn catch_up(self: &Arc<Self>) {
        let book = Arc::clone(self);
        if self.is_on()
            && let Err(cause) = self.ledger.try_run(move |ledger| book.update(ledger)).await
        {
            self.context.warn(format!("undo may not be able to restore files: {cause}"));
        }
    }

    /// Hands `work` the recorder, once the spans are as the permits require.
    pub(crate) async fn read<R: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&mut Recorder) -> R + Send + 'static,
    ) -> R {
        self.catch_up().await;
        let book = Arc::clone(self);
        self.ledger.run(move |ledger| work(book.recorder(ledger))).await
    }

    /// Puts a nested repository's `git_dir` back as it was when the span began. It blocks.
    pub(crate) fn revive(&self, git_dir: &Path) -> bool {
        self.ledger.lock().recorder.as_mut().is_some_and(|it| it.revive(git_dir).unwrap_or(false))
    }

    fn recorder<'a>(&self, ledger: &'a mut Ledger) -> &'a mut Recorder {
        let lender = || {
            Arc::new(GitLender {
                context: Arc::clone(&self.context),
                runtime: tokio::runtime::Handle::current(),
            })
        };
        ledger
            .recorder
            .get_or_insert_with(|| Recorder::new(self.context.snapshots.clone(), lender()))
    }

    fn update(&self, ledger: &mut Ledger) -> Result<(), String> {
        let Activity { prompt, calls, commands, .. } = *lock(&self.activity);
        let wanted = prompt.filter(|_| calls + commands > 0 && self.is_on()).map(|prompt| {
            let known = ledger.head.take().filter(|(of, _)| *of == prompt);
            let known = known.unwrap_or_else(|| (prompt, head::find(&self.context)));
            Span { prompt, is_shared: calls == 0, head: ledger.head.insert(known).1.clone() }
        });
        if wanted == ledger.open {
            return Ok(());
        }
        ledger.open.clone_from(&wanted);
        // A session that closes need not wait for a span in which nothing will run.
        let is_needless = || wanted.is_some() && lock(&self.activity).prompt.is_none();
        let recorder = self.recorder(ledger);
        let turned = recorder.turn(wanted.as_ref(), &is_needless);
        let activity = &mut *lock(&self.activity);
        (activity.is_span_open, activity.changed) = (wanted.is_some(), recorder.take_changed());
        match turned {
            Ok(0) => Ok(()),
            Ok(_) => Err("the snapshot ran out of space or time; free disk space or raise \
                          limits.max_snapshot_mb"
                .into()),
            Err(error) => Err(error.to_string()),
        }
    }
}
