//! Has protected files put back as soon as Musher is killed, since the person may open the folder in an
//! editor or a shell long before Musher next starts. That next start tells them what was done.

use std::{
    path::{Path, PathBuf},
    sync::Mutex,
    time::Duration,
};

use musher_host::{Program, Scratch, disk};
use musher_protocol::lock;
use tokio::{
    sync::OnceCell,
    time::{Instant, sleep},
};

use crate::{WorkspaceSettings, janitor::Janitor};

/// The command of Musher's that serves [`Rescue`](crate::request::Rescue) in its working directory.
pub const RESCUE_COMMAND: &str = "rescue-protected-files";
/// Names the binary, so that `pkill -f musher` spares the janitor.
const BINARY_VARIABLE: &str = "RESCUER";
const REPORT_PREFIX: &str = "rescue-";
/// How long a start waits for a rescue that is under way, and how often it looks.
const PATIENCE: Duration = Duration::from_secs(10);
const PERIOD: Duration = Duration::from_millis(20);

/// Stands by from a session's first sandboxed command until its end.
pub(crate) struct Rescuer {
    binary: Option<PathBuf>,
    folder: PathBuf,
    withheld: Vec<String>,
    janitor: OnceCell<Mutex<Option<Janitor>>>,
}

impl Rescuer {
    pub(crate) fn new(settings: &WorkspaceSettings) -> Self {
        Self {
            binary: settings.rescuer.clone(),
            folder: settings.workspace.clone(),
            withheld: settings.guarded.variables.clone(),
            janitor: OnceCell::new(),
        }
    }

    pub(crate) async fn stand_by(&self) {
        let Some(binary) = &self.binary else { return };
        // What fails is left to the next start.
        let script = format!("\"${BINARY_VARIABLE}\" {RESCUE_COMMAND} || true");
        let program = |words: Vec<String>| {
            let program = Program::new(&words[0]).args(&words[1..]).current_dir(&self.folder);
            program.withhold(&self.withheld).env(BINARY_VARIABLE, binary)
        };
        let hire = async || {
            let janitor = Janitor::hire(vec!["/bin/sh".into(), "-c".into(), script], program);
            Box::pin(janitor).await.map(|janitor| Mutex::new(Some(janitor)))
        };
        _ = self.janitor.get_or_try_init(hire).await;
    }

    pub(crate) async fn stand_down(&self) {
        if let Some(janitor) = self.janitor.get().and_then(|janitor| lock(janitor).take()) {
            janitor.dismiss().await;
        }
    }
}

/// Does `work`, and leaves its news in `home`.
pub(crate) async fn reporting(home: &Path, work: impl Future<Output = Vec<String>>) {
    let Ok(report) = Scratch::new_in(home, REPORT_PREFIX) else { return };
    let news = work.await;
    if news.is_empty() || report.write_note(&news).is_err() {
        report.remove();
    }
}

/// The news that rescues have left in `home`, once those that are under way have ended.
pub(crate) async fn take_news(home: &Path) -> Vec<String> {
    let (deadline, mut news) = (Instant::now() + PATIENCE, Vec::new());
    let is_report = |name: &[u8]| name.starts_with(REPORT_PREFIX.as_bytes());
    while disk::entries(home).any(|it| is_report(it.file_name().as_encoded_bytes()))
        && Instant::now() < deadline
    {
        for report in Scratch::abandoned_in(home, REPORT_PREFIX) {
            news.extend(report.note::<Vec<String>>().unwrap_or_default());
            report.remove();
        }
        sleep(PERIOD).await;
    }
    news
}
