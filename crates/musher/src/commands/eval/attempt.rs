//! One model's attempt at one task.

use std::{fs, path::Path, time::Instant};

use musher_protocol::{Record, SessionId, Status, Terms, Usage, Verification, text::shorten};
use musher_runtime::{NewSession, Runtime};
use serde::Serialize;

use super::{bench::Bench, task::Task};
use crate::{
    exit::Failure,
    export::{self, Format},
};

/// Bytes of a check's output that a run keeps.
const MAX_OUTPUT_BYTES: usize = 4000;
const LOGS: [(Format, &str); 2] = [(Format::Html, "html"), (Format::Atif, "json")];

pub(super) struct Attempt<'a> {
    pub(super) task: &'a Task,
    /// `PROVIDER/MODEL`.
    pub(super) model: &'a str,
    /// From 1.
    pub(super) repeat: u32,
    pub(super) terms: &'a Terms,
    /// Where its session is exported.
    pub(super) logs: Option<&'a Path>,
}

/// What came of an attempt. The JSON form is this, as it stands.
#[derive(Default, Serialize)]
pub(super) struct Run {
    pub(super) task: String,
    pub(super) model: String,
    pub(super) repeat: u32,
    pub(super) solved: bool,
    /// How the root agent ended, if it began.
    pub(super) status: Option<Status>,
    /// Why it did not complete.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) reason: Option<String>,
    /// What went wrong that is not the model's doing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) error: Option<String>,
    pub(super) check: Option<Verification>,
    /// The replies of all agents together.
    pub(super) turns: u64,
    pub(super) usage: Usage,
    /// Without the copy and the check.
    pub(super) seconds: f64,
}

/// The `PROVIDER/MODEL` that `name` or the default stands for, if a session can start on it, and
/// the warnings that every such session has.
pub(super) async fn try_model(
    bench: &Bench,
    name: Option<&str>,
    terms: &Terms,
) -> Result<(String, Vec<String>), Failure> {
    let cwd = bench.empty_workspace().await.map_err(Failure::failed)?;
    let runtime = bench.context.start_runtime()?;
    let (model, terms) = (name.map(From::from), terms.clone());
    let open = async {
        let session =
            runtime.create(NewSession { cwd, model, terms, ..Default::default() }).await?;
        Ok((session.overview().await?.model, session.warnings()))
    };
    let opened = open.await;
    runtime.shut_down().await;
    opened
}

impl Attempt<'_> {
    pub(super) async fn make(&self, bench: &Bench) -> Run {
        let (task, model) = (self.task.name.clone(), self.model.into());
        let mut run = Run { task, model, repeat: self.repeat, ..Run::default() };
        run.error = self.carry_out(bench, &mut run).await.err();
        run
    }

    async fn carry_out(&self, bench: &Bench, run: &mut Run) -> Result<(), String> {
        let workspace = bench.lay_out(self.task).await?;
        let mut context = bench.context.clone();
        // A fallback's work would be counted as this model's.
        let (provider, model) = self.model.split_once('/').unwrap_or_default();
        let own = format!("providers.{provider:?}.models.{model:?}.fallback=[]");
        context.overrides.set.push(own);
        let runtime = context.start_runtime().map_err(|failure| failure.message)?;
        let logged = match self.work(bench, &runtime, &workspace, run).await {
            Ok(id) => Ok(self.log(&runtime, id).await),
            Err(failure) => Err(failure.message),
        };
        runtime.shut_down().await;
        let logged = logged?;

        let is_unanswered = run.status == Some(Status::Failed) && run.turns == 0;
        if is_unanswered || run.status == Some(Status::Suspended) {
            return Err(run.reason.take().unwrap_or_else(|| "the session was suspended".into()));
        }
        let check = bench.check(self.task, &workspace).await?;
        run.solved = check.passed;
        let output = shorten(&check.output, MAX_OUTPUT_BYTES).into();
        run.check = Some(Verification { output, ..check });
        logged.map_err(|failure| failure.message)
    }

    /// Has the agent work until it ends. On return its processes are gone.
    async fn work(
        &self,
        bench: &Bench,
        runtime: &Runtime,
        workspace: &Path,
        run: &mut Run,
    ) -> Result<SessionId, Failure> {
        let started = Instant::now();
        let creating = runtime.create(NewSession {
            cwd: workspace.into(),
            model: Some(self.model.into()),
            prompt: Some(self.task.prompt.clone().into()),
            terms: self.terms.clone(),
            ..NewSession::default()
        });
        let created = bench.cancel.run_until_cancelled(creating).await;
        let session = created.ok_or_else(|| Failure::failed("it was stopped"))??;
        // If this fails, the session has closed, and `close` tells why.
        _ = bench.cancel.run_until_cancelled(session.until_idle()).await;
        run.seconds = started.elapsed().as_secs_f64();
        let report = session.close().await?;
        (run.status, run.reason, run.usage) = (Some(report.status), report.error, report.usage);
        let journal = runtime.journal(session.id()).await?;
        let replies = journal.iter().filter(|entry| matches!(entry.record, Record::Replied(_)));
        run.turns = replies.count() as u64;
        Ok(session.id())
    }

    async fn log(&self, runtime: &Runtime, id: SessionId) -> Result<(), Failure> {
        let Some(logs) = self.logs else { return Ok(()) };
        // A model's name may have any number of slashes, even two in a row.
        let parts = self.model.split('/').filter(|part| !["", ".", ".."].contains(part));
        let folder = parts.fold(logs.to_owned(), |folder, part| folder.join(part));
        let (stored, journal) = runtime.without_secrets(runtime.inspect(id).await?).await?;
        for (format, extension) in LOGS {
            let file = folder.join(format!("{}-{}.{extension}", self.task.name, self.repeat));
            let text = export::render(stored.clone(), journal.clone(), format)?;
            fs::create_dir_all(&folder).and_then(|()| export::save(&file, &text)).map_err(
                |error| Failure::failed(format!("cannot write {}: {error}", file.display())),
            )?;
        }
        Ok(())
    }
}
