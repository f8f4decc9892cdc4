//! The handle on one server, through which no wait is without end.

use std::{
    path::PathBuf,
    sync::{Arc, Mutex},
    time::Duration,
};

use musher_host::{Program, task::Task};
use musher_protocol::{LanguageServer, limits::duration, lock};
use tokio::{
    sync::{
        Notify,
        oneshot::{self, error::TryRecvError},
        watch,
    },
    task::JoinSet,
    time::{Instant, timeout, timeout_at},
};
use tokio_util::sync::CancellationToken;

use super::{
    Answer, Diagnostic, Question, Source,
    client::Client,
    supervisor::{Phase, Supervisor},
};

/// The longest that a check goes on in the background, as it does while a large project loads.
const MAX_CHECK_TIME: Duration = Duration::from_secs(10 * 60);
const BUSY: &str = "is still starting, loading or busy";

type Checked = Result<Vec<Diagnostic>, String>;

/// One run of a language server. Dropping this kills it.
///
/// An error is the rest of a sentence that starts with the server's name. Any lines after the first
/// hold what the server printed.
pub struct Server {
    supervisor: Arc<Supervisor>,
    checks: Mutex<Checks>,
    _task: Task<()>,
}

#[derive(Default)]
struct Checks {
    running: JoinSet<()>,
    /// The result of the last one that an edit gave up waiting for.
    overdue: Option<oneshot::Receiver<Checked>>,
}

impl Server {
    pub(crate) fn start(
        settings: LanguageServer,
        root: PathBuf,
        program: impl Future<Output = Result<Program, String>> + Send + 'static,
    ) -> Self {
        let supervisor = Arc::new(Supervisor {
            settings,
            root,
            phase: watch::Sender::new(Phase::Starting),
            used: Notify::new(),
            stop: CancellationToken::new(),
        });
        let own = Arc::clone(&supervisor);
        let task = Task::spawn(async move { Box::pin(own.run(program)).await });
        Self { supervisor, checks: Mutex::default(), _task: task }
    }

    /// Answers a question about `source`.
    pub async fn ask(&self, source: &Source, question: Question) -> Result<Answer, String> {
        // One time limit to start and one to answer, after which a hang is known for what it is.
        let limit = 2 * duration(self.supervisor.settings.timeout_s) + Duration::from_secs(1);
        let asking = |client: Arc<Client>| async move { client.ask(source, question).await };
        timeout(limit, while_alive(&self.supervisor, asking)).await.map_err(|_| BUSY)?
    }

    /// The errors that a file has now and did not have when its text was `before`.
    ///
    /// A check that misses its `deadline` goes on in the background. Until it ends, this fails at
    /// once, so a slow or hung server is waited for once and not at every edit.
    pub async fn new_errors(&self, before: Arc<str>, after: Source, deadline: Instant) -> Checked {
        let checks = || lock(&self.checks);
        let (sender, mut result) = oneshot::channel();
        {
            let Checks { running, overdue } = &mut *checks();
            if overdue.as_mut().is_some_and(|it| it.try_recv() == Err(TryRecvError::Empty)) {
                return Err(BUSY.into());
            }
            while running.try_join_next().is_some() {}
            let supervisor = Arc::clone(&self.supervisor);
            let check =
                |client: Arc<Client>| async move { client.new_errors(&before, &after).await };
            running.spawn(async move {
                if let Ok(checked) = timeout(MAX_CHECK_TIME, while_alive(&supervisor, check)).await
                {
                    let _ = sender.send(checked);
                }
            });
        }
        if let Ok(Ok(checked)) = timeout_at(deadline, &mut result).await {
            return checked;
        }
        checks().overdue = Some(result);
        Err(BUSY.into())
    }

    pub(crate) fn phase(&self) -> Phase {
        self.supervisor.phase.borrow().clone()
    }

    pub(crate) fn stop(&self) {
        self.supervisor.stop.cancel();
    }

    /// Waits until its processes are gone.
    pub(crate) async fn ended(&self) {
        end_of(&self.supervisor).await;
    }
}

/// Does `work` once the server is ready, unless it ends first.
async fn while_alive<T, Work: Future<Output = Result<T, String>>>(
    supervisor: &Supervisor,
    work: impl FnOnce(Arc<Client>) -> Work,
) -> Result<T, String> {
    supervisor.used.notify_one();
    let working = async {
        match next_phase(supervisor, |phase| !matches!(phase, Phase::Starting)).await {
            Phase::Ready(client) => work(client).await,
            Phase::Starting | Phase::Ended(_) => std::future::pending().await,
        }
    };
    tokio::select! {
        outcome = working => outcome,
        cause = end_of(supervisor) => Err(cause),
    }
}

async fn end_of(supervisor: &Supervisor) -> String {
    match next_phase(supervisor, |phase| matches!(phase, Phase::Ended(_))).await {
        Phase::Ended(Some(failure)) => failure.cause,
        Phase::Ended(None) | Phase::Starting | Phase::Ready(_) => "was stopped".into(),
    }
}

async fn next_phase(supervisor: &Supervisor, is_wanted: fn(&Phase) -> bool) -> Phase {
    let mut phases = supervisor.phase.subscribe();
    phases.wait_for(is_wanted).await.map_or(Phase::Ended(None), |phase| phase.clone())
}
