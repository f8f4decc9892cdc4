//! What is said when a run has ended.

use musher_protocol::{RunReport, SessionId, Status, StepFailure, StepKind, text::shorten};

use super::Format;
use crate::{
    exit::{Exit, Failure},
    output,
};

/// Bytes of a failed `verify` command's output that are repeated.
const MAX_VERIFY_OUTPUT_BYTES: usize = 2000;

/// The report of a run that failed before or outside its session.
pub(crate) fn report_of_failure(session_id: Option<SessionId>, failure: &Failure) -> RunReport {
    let is_signal = matches!(failure.exit, Exit::Signal(_));
    let status = if is_signal { Status::Interrupted } else { Status::Failed };
    RunReport { session_id, status, error: Some(failure.message.clone()), ..RunReport::default() }
}

/// Gives `failure` back, having printed it if the caller expects JSON.
pub(crate) async fn give_up(failure: Failure, format: Format) -> Failure {
    if format != Format::Json {
        return failure;
    }
    output::print_json(&report_of_failure(None, &failure)).await.err().unwrap_or(failure)
}

/// Writes the result to standard output, then what the person still has to know to standard error.
pub(super) async fn announce(
    report: &RunReport,
    format: Format,
    is_resumable: bool,
) -> Result<(), Failure> {
    let answer = &report.output;
    let printed = match format {
        Format::Json => output::print_json(report).await,
        Format::Answer if report.status.has_ended() && !answer.is_empty() => {
            output::print(format!("{answer}{}", if answer.ends_with('\n') { "" } else { "\n" }))
                .await
        }
        Format::Answer | Format::Events => Ok(()),
    };
    let resumable = report.session_id.filter(|_| is_resumable);
    let warnings = report.loose_ends().into_iter().map(|it| format!("warning: {it}"));
    let remarks = Vec::from_iter(warnings.chain(verdict(report, resumable)));
    if !remarks.is_empty() {
        output::tell(remarks.join("\n")).await;
    }
    printed
}

/// Why the run did not complete, and how to go on.
fn verdict(report: &RunReport, resumable: Option<SessionId>) -> Vec<String> {
    let advice = match report.status {
        Status::Completed => {
            let advice =
                |id| format!("To try again what did not get to its end: musher run --resume {id}");
            let is_cut_short = |it: &StepFailure| matches!(it.step, StepKind::Task | StepKind::Sh);
            let is_due = report.failures.iter().flatten().any(is_cut_short);
            return Vec::from_iter(resumable.filter(|_| is_due).map(advice));
        }
        Status::Queued | Status::Running | Status::Asking | Status::Suspended => {
            let advice = |id| format!("Suspended. To carry on: musher run --resume {id}");
            let outage = report.error.iter().map(|cause| format!("error: {cause}"));
            return outage.chain(resumable.map(advice)).collect();
        }
        Status::Timeout => "To go on, with a longer --timeout if need be",
        Status::BudgetExhausted => "To go on, with a higher limit if need be",
        Status::Failed | Status::Interrupted => "To go on",
    };
    let failed_check = report.verify.as_ref().filter(|run| !run.passed && run.exit_code.is_some());
    let output = failed_check.map(|run| shorten(run.output.trim_end(), MAX_VERIFY_OUTPUT_BYTES));
    let cause = report.error.as_deref().unwrap_or(report.status.name());
    // A workflow needs no telling.
    let prompt = if report.failures.is_some() { "" } else { " \"go on\"" };
    let next = resumable.map(|id| format!("{advice}: musher run --resume {id}{prompt}"));
    output.map(String::from).into_iter().chain([format!("error: {cause}")]).chain(next).collect()
}
