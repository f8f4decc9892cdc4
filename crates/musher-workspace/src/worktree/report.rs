//! What a merge tells the model, a script and the screen.

use musher_protocol::{CommandRun, Details, ToolOutput, text::shorten};
use serde_json::{Value, json};

use super::{Branch, branch::Work, name};

/// Bytes of the conflicts' two sides that are shown.
const MAX_SIDES_BYTES: usize = 16 << 10;

pub(super) fn merged(applied: Vec<String>, warning: Option<String>) -> ToolOutput {
    let mut report = json!({"status": "merged", "applied": applied});
    warning.as_ref().inspect(|warning| report["warning"] = warning.as_str().into());
    ToolOutput {
        files_written: applied.clone(),
        details: Some(Details::Merge { applied, conflicts: vec![], warning, failed_verify: None }),
        ..ToolOutput::text(report.to_string())
    }
}

pub(super) fn discarded(work: Work) -> ToolOutput {
    let mut report = json!({"status": "discarded", "commit": work.tip});
    if !work.history.is_empty() {
        report["warning"] = work.history.join("; ").into();
    }
    ToolOutput::text(report.to_string())
}

pub(super) fn conflict(branch: &Branch, conflicts: Vec<String>, sides: &str) -> ToolOutput {
    let sides = shorten(sides, MAX_SIDES_BYTES);
    let report = json!({"status": "conflict", "conflicts": conflicts, "sides": sides});
    let details = Details::Merge { applied: vec![], conflicts, warning: None, failed_verify: None };
    refused(branch, report, details, "with the conflicts marked, and resolves them")
}

pub(super) fn verify_failed(branch: &Branch, output: ToolOutput) -> ToolOutput {
    let (command, exit_code) =
        output.command.map(|CommandRun { command, exit_code }| (command, exit_code)).unzip();
    let verify = json!({"command": command, "exit_code": exit_code, "output": output.text});
    let report = json!({"status": "verify_failed", "verify": verify});
    let details = Details::Merge {
        applied: vec![],
        conflicts: vec![],
        warning: None,
        failed_verify: command,
    };
    let mut remedy = "under its work, and mends the failure that you tell it of".to_owned();
    remedy.extend(branch.own_packages().map(|folders| {
        format!(
            ". But what it installed in {folders} is not merged: if the check lacks a package, \
             install that yourself, or begin `verify` with the command that does"
        )
    }));
    ToolOutput { denied: output.denied, ..refused(branch, report, details, &remedy) }
}

fn refused(branch: &Branch, mut report: Value, details: Details, remedy: &str) -> ToolOutput {
    report["branch"] = name(branch.agent).into();
    report["worktree"] = branch.checkout.workspace().to_string_lossy().into();
    report["hint"] = format!(
        "Nothing was applied. Resume the sub-agent with delegate_task: it gets your present files \
         {remedy}. Then merge again."
    )
    .into();
    ToolOutput { details: Some(details), ..ToolOutput::error(report.to_string()) }
}
