//! `musher wait`: the end of a run that another process carries out, or has carried out.

use clap::Args;
use musher_protocol::{EventBody, RunReport, SessionId, Status};
use musher_runtime::Runtime;
use musher_tui::{Inline, notification};

use super::{Format, outcome};
use crate::{
    args::Global,
    context::Context,
    exit::{Exit, Failure},
    output::{self, Stream::Stderr},
    terminal,
};

#[derive(Debug, Args)]
pub(crate) struct Arguments {
    /// A session, by its id or a unique prefix
    id: String,
    /// Print one JSON object instead of the answer, as `run` does
    #[arg(long)]
    json: bool,
}

pub(crate) async fn execute(global: &Global, arguments: Arguments) -> Result<Exit, Failure> {
    let format = if arguments.json { Format::Json } else { Format::Answer };
    let waited = async {
        let runtime = Context::new(global)?.start_reader()?;
        let report = async { ending(&runtime, runtime.resolve(&arguments.id).await?).await }.await;
        runtime.shut_down().await;
        report
    };
    match waited.await {
        Ok(report) => outcome::announce(&report, format, true).await.map(|()| report.status.into()),
        Err(failure) => Err(outcome::give_up(failure, format).await),
    }
}

/// Shows the session's progress until its tree is idle, or no process runs it any more.
async fn ending(runtime: &Runtime, id: SessionId) -> Result<RunReport, Failure> {
    // Before the status is read, so that an ending cannot come between the two.
    let (joined_at, mut events) = runtime.watch(id, 0).await?;
    let mut stored = runtime.inspect(id).await?;
    if stored.summary.status == Status::Queued {
        return Err(Failure::usage(format!("session {id} has had no prompt to wait for")));
    }
    let mut inline = Inline::new(false);
    let is_asking = |inline: &Inline| inline.view.requests.iter().any(|it| it.is_for_person());
    while stored.summary.status == Status::Running {
        let Some(event) = events.next().await? else {
            // Another process may have taken it up since.
            stored = runtime.inspect(id).await?;
            continue;
        };
        let is_news = event.seq > Some(joined_at);
        let was_asking = is_asking(&inline);
        inline.apply(&event, is_news);
        _ = Stderr.write(inline.take_plain()).await;
        if let (EventBody::TreeIdle { .. }, Some(seq), true) = (&event.body, event.seq, is_news) {
            return Ok(runtime.report_at(id, seq).await?);
        }
        let is_first = if is_news { !was_asking } else { event.seq == Some(joined_at) };
        if is_first && is_asking(&inline) {
            let text = format!("The session waits for you: musher attach {id}");
            output::tell(&text).await;
            if terminal::can_draw(Stderr) {
                _ = Stderr.write(notification(&text)).await;
            }
        }
    }
    Ok(stored.report)
}
