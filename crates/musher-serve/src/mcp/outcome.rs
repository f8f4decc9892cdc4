//! A run's state as a tool's result.

use musher_protocol::{AgentId, RunReport, Status};
use musher_runtime::{Error, Session};
use musher_view::units;
use rmcp::model::{CallToolResult, ContentBlock};
use serde_json::{Value, json};

/// Some clients show their model only the text and others only the structure, so each has it all.
pub(super) fn result(report: &RunReport, mut notes: Vec<String>) -> CallToolResult {
    let status = match report.status {
        Status::Queued | Status::Asking => Status::Running,
        status => status,
    };
    let warnings = report.loose_ends().into_iter().map(|it| format!("Warning: {it}"));
    notes.splice(0..0, advice(status).map(String::from).into_iter().chain(warnings));
    let run_id = report.session_id.map(|id| id.to_string()).unwrap_or_default();
    let error = report.error.as_ref().map(|error| format!("Error: {error}"));
    let footer =
        format!("status: {status}\nrun_id: {run_id}\nusage: {}", units::exact_usage(report.usage));
    let parts = [report.output.trim_end()].into_iter().chain(error.as_deref());
    let parts = parts.chain(notes.iter().map(String::as_str)).chain([&*footer]);
    let text = parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n");

    let mut fields = json!({ "run_id": run_id, "status": status, "output": report.output, "usage": report.usage });
    if let Some(error) = &report.error {
        fields["error"] = json!(error);
    }
    if !notes.is_empty() {
        fields["notes"] = json!(notes);
    }
    let mut result = described(text, fields);
    result.is_error = Some(status.has_ended() && status != Status::Completed);
    result
}

pub(super) fn described(text: String, fields: Value) -> CallToolResult {
    let mut result = CallToolResult::success(vec![ContentBlock::text(text)]);
    result.structured_content = Some(fields);
    result
}

/// What `debug` adds.
pub(super) async fn transcript(session: &Session) -> Result<String, Error> {
    let (overview, tail) = (session.overview().await?, session.tail(AgentId::ROOT).await?);
    Ok(format!(
        "Debug: agent {}, model {}, mode {}, in {}. The {}transcript:\n{}",
        overview.agent,
        overview.model,
        overview.mode,
        overview.cwd.display(),
        if tail.is_truncated { "end of the " } else { "" },
        tail.text.trim_end(),
    ))
}

fn advice(status: Status) -> Option<&'static str> {
    match status {
        Status::Queued | Status::Running | Status::Asking => {
            Some("The agent is still working. Call wait_agent with this run_id for its answer.")
        }
        Status::Suspended => {
            Some("The server is shutting down. Once it is back, wait_agent carries this run on.")
        }
        Status::Completed => None,
        Status::Failed | Status::Interrupted | Status::Timeout | Status::BudgetExhausted => {
            Some("The agent did not finish. call_agent with this run_id lets it go on.")
        }
    }
}
