//! Large results by reference: a model gets a short index, and reads the parts that it needs.

use musher_protocol::{
    AgentId, AgentResult, RESULT_PATH, Status, StepFailure, ToolCall, WorkflowReport,
    text::{headline, shorten},
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::Kernel;

/// What a workflow's caller gets unasked: of the returned value, or else of its index.
const MAX_OUTPUT_BYTES: usize = 8 << 10;
const INDEX_BYTES: usize = 2 << 10;
/// And of what went wrong.
const MAX_ERROR_BYTES: usize = 2000;
const MAX_FAILURES: usize = 10;
const MAX_FAILURE_BYTES: usize = 200;

/// What one `read` gives.
const PAGE_BYTES: usize = 16 << 10;
/// A page shows at least this much of each of its entries.
const MIN_ENTRIES_PER_PAGE: usize = 20;
/// A longer line of text counts as several.
const MAX_LINE_BYTES: usize = 2000;

#[derive(Deserialize)]
struct Reading {
    path: String,
    offset: Option<usize>,
    limit: Option<usize>,
}

impl Kernel {
    /// Gives `None` unless the call is a `read` of a descendant's result.
    pub(crate) fn read_result(
        &mut self,
        id: AgentId,
        index: usize,
        call: &ToolCall,
    ) -> Option<Result<(), String>> {
        let reading: Reading =
            (call.name == "read").then(|| serde_json::from_str(&call.arguments).ok())??;
        let place = reading.path.trim().trim_end_matches('/').strip_prefix(RESULT_PATH)?;
        let (named, pointer) = place.split_at(place.find('/').unwrap_or(place.len()));
        let text = self.descendant(id, named).and_then(|child| {
            let whole = whole(&self.result_of(child));
            let part = whole.pointer(pointer).ok_or_else(|| {
                format!("That result has no such part. Read {RESULT_PATH}{child} for its parts.")
            })?;
            read(part, &reading)
        });
        Some(text.map(|text| self.answer_call(id, index, text)))
    }
}

pub(super) fn path_of(result: &AgentResult) -> String {
    format!("{RESULT_PATH}{}", result.subagent_id)
}

/// All that there is to read of a result.
fn whole(result: &AgentResult) -> Value {
    let Some(WorkflowReport { agents, cost, failures, unmerged, kept_steps }) = &result.workflow
    else {
        return json!(result);
    };
    let mut whole = json!({
        "status": result.status, "output": result.output, "failures": failures, "agents": agents,
        "cost_usd": cost.usd.map(|usd| (usd * 1e6).round() / 1e6), "subagent_id": result.subagent_id,
    });
    if !unmerged.is_empty() {
        whole["unmerged"] = json!(unmerged);
    }
    if *kept_steps > 0 {
        whole["reused"] = format!(
            "up to {kept_steps} steps of its earlier runs, with the results that they had then"
        )
        .into();
    }
    for (name, text) in [("error", &result.error), ("missed_steer", &result.missed_steer)] {
        text.as_ref().inspect(|text| whole[name] = shorten(text, MAX_ERROR_BYTES).into());
    }
    whole
}

/// A workflow's result, in a few kilobytes however much it did.
pub(super) fn workflow_for_model(result: &AgentResult, report: &WorkflowReport) -> Value {
    let (mut shown, path) = (whole(result), path_of(result));
    let bytes = shown["output"].to_string().len();
    if bytes > MAX_OUTPUT_BYTES {
        let entries = entries(&shown["output"], INDEX_BYTES);
        shown["output"] = json!({
            "too_large": format!("{bytes} bytes in {} entries. Read {path}/output", entries.len()),
            "index": fitting(&entries, INDEX_BYTES),
        });
    }
    let brief = |failure: &StepFailure| StepFailure {
        subject: headline(&failure.subject, MAX_FAILURE_BYTES / 2),
        error: shorten(&failure.error, MAX_FAILURE_BYTES).into_owned(),
        ..failure.clone()
    };
    let failures = Vec::from_iter(report.failures.iter().take(MAX_FAILURES).map(brief));
    if failures != report.failures {
        let count = report.failures.len();
        shown["all_failures"] = format!("{count} in all. Read {path}/failures").into();
    }
    shown["failures"] = json!(failures);
    if let count @ MAX_FAILURES.. = report.unmerged.len() {
        shown["unmerged"] = format!("the work of {count} agents. Read {path}/unmerged").into();
    }
    if result.status.has_ended() && result.status != Status::Completed {
        shown["hint"] = "If it should go on, call run_workflow with its subagent_id as `resume`, \
                         and a mended `script` if need be. Finished steps are not made again."
            .into();
    }
    shown
}

fn read(part: &Value, Reading { path, offset, limit }: &Reading) -> Result<String, String> {
    let text = part.as_str().map_or_else(|| part.to_string(), String::from);
    if text.len() <= PAGE_BYTES && offset.is_none() && limit.is_none() {
        return Ok(text);
    }
    let entries = entries(part, PAGE_BYTES);
    let skipped = offset.unwrap_or(1).saturating_sub(1);
    let rest = entries.get(skipped..).filter(|rest| !rest.is_empty());
    let rest = rest.ok_or(format!("`offset` is past its last line, {}.", entries.len()))?;
    let count = limit.filter(|&limit| limit > 0).unwrap_or(usize::MAX).min(rest.len());
    let page = fitting(&rest[..count], PAGE_BYTES);
    let mut text = page.join("\n");
    if !part.is_string() {
        text +=
            &format!("\n[For one entry whole, read {}/NAME]", path.trim().trim_end_matches('/'));
    }
    if page.len() < rest.len() {
        let (next, all) = (skipped + page.len() + 1, entries.len());
        text += &format!("\n[More follows, to line {all}: read with offset={next}.]");
    }
    Ok(text)
}

/// One line for each part of `value`, cut so that many fit in a page of `page_bytes`.
fn entries(value: &Value, page_bytes: usize) -> Vec<String> {
    let parts: Vec<(String, &Value)> = match value {
        Value::Array(items) => (0..).map(|at: usize| at.to_string()).zip(items).collect(),
        Value::Object(fields) => {
            let name = |name: &str| name.replace('~', "~0").replace('/', "~1");
            fields.iter().map(|(key, field)| (name(key), field)).collect()
        }
        Value::String(text) => return text.lines().flat_map(pieces).collect(),
        other => return vec![other.to_string()],
    };
    let room = page_bytes / parts.len().clamp(1, MIN_ENTRIES_PER_PAGE);
    let line = |(name, part): &(String, &Value)| {
        let line = format!("{name}: {part}");
        match line.floor_char_boundary(room) {
            cut if cut < line.len() => format!("{}… ({} bytes)", &line[..cut], line.len()),
            _ => line,
        }
    };
    parts.iter().map(line).collect()
}

fn pieces(mut line: &str) -> Vec<String> {
    let mut pieces = Vec::new();
    loop {
        let (piece, rest) = line.split_at(line.floor_char_boundary(MAX_LINE_BYTES));
        pieces.push(piece.to_owned());
        if rest.is_empty() {
            return pieces;
        }
        line = rest;
    }
}

/// The first of `lines`, and as many more as fit in `bytes`.
fn fitting(lines: &[String], bytes: usize) -> &[String] {
    let mut used = 0;
    let fits = lines.iter().take_while(|line| {
        used += line.len() + 1;
        used <= bytes
    });
    &lines[..fits.count().max(1).min(lines.len())]
}
