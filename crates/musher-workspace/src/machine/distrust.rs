//! Takes from a worker's outcome only what a tool could have returned, within bounds.

use std::path::Component;

use base64::prelude::{BASE64_STANDARD, Engine};
use musher_protocol::{
    Action, Approval, CommandRun, Denial, Details, Media, MediaFormat, Rights, ToolOutcome,
    ToolOutput,
    limits::MAX_LISTED_EFFECTS,
    text::{headline, shorten},
};
use serde::Serialize;

const MAX_TEXT_BYTES: usize = 1 << 20;
/// A workflow gets up to 8 MiB of a command's output.
const MAX_SCRIPTS_TEXT_BYTES: usize = 9 << 20;
/// A diff or a question, as JSON.
const MAX_DETAILS_BYTES: usize = 4 << 20;
const MAX_NAME_BYTES: usize = 4096;
const MAX_DENIALS: usize = 100;
const MAX_MEDIA: usize = 4;

/// `rights` as a worker on `machine` gets them.
pub(super) fn rights_for(machine: &str, rights: &Rights) -> Rights {
    let as_asked = |approvals: &[Approval]| {
        let mut approvals = approvals.to_vec();
        for Approval { reason, description, .. } in &mut approvals {
            for text in [reason, description] {
                *text = text.strip_prefix(&heading(machine)).unwrap_or(text).into();
            }
        }
        approvals
    };
    Rights {
        directory: rights.directory.clone(),
        lacks_editing: rights.lacks_editing,
        grants: rights.grants.clone(),
        room_bytes: rights.room_bytes,
        approved: as_asked(&rights.approved),
        refused: as_asked(&rights.refused),
        ..Rights::new(rights.mode, "")
    }
}

/// `media` is the content of the outcome's, in base64.
pub(super) fn outcome_from(
    machine: &str,
    action: &Action,
    outcome: ToolOutcome,
    media: Vec<String>,
) -> ToolOutcome {
    match outcome {
        ToolOutcome::Done(output) => ToolOutcome::Done(output_from(action, output, media)),
        ToolOutcome::NeedsApproval(approval) if fits(&approval) => {
            let [reason, description] =
                [&approval.reason, &approval.description].map(|text| heading(machine) + text);
            ToolOutcome::NeedsApproval(Approval {
                reason,
                description,
                is_question: false,
                ..approval
            })
        }
        ToolOutcome::NeedsApproval(_) => ToolOutcome::Done(ToolOutput::error(
            "The call needs approval, and is too large to ask about. Make it in smaller pieces.",
        )),
    }
}

fn output_from(action: &Action, output: ToolOutput, contents: Vec<String>) -> ToolOutput {
    let max_bytes =
        if let Action::Shell(_) = action { MAX_SCRIPTS_TEXT_BYTES } else { MAX_TEXT_BYTES };
    let is_short = |name: &str| name.len() <= MAX_NAME_BYTES;
    let load = |(media, content): (Media, String)| {
        let content = BASE64_STANDARD.decode(content).ok()?;
        MediaFormat::sniff(&content)?.load(headline(&media.name, MAX_NAME_BYTES), &content[..]).ok()
    };
    let written = output.files_written.into_iter().filter(|name| is_short(name));
    let denied = output.denied.iter().take(MAX_DENIALS);
    ToolOutput {
        is_error: output.is_error,
        media: output.media.into_iter().zip(contents).take(MAX_MEDIA).filter_map(load).collect(),
        files_written: written.take(MAX_LISTED_EFFECTS).collect(),
        command: output
            .command
            .map(|run| CommandRun { command: shorten(&run.command, MAX_TEXT_BYTES).into(), ..run }),
        directory: output.directory.filter(|path| {
            is_short(&path.to_string_lossy())
                && path.components().all(|part| matches!(part, Component::Normal(_)))
        }),
        details: output.details.filter(|it| matches!(it, Details::Diff { .. }) && fits(it)),
        denied: denied.map(|it| Denial::new(&headline(&it.tool, 100), &it.description)).collect(),
        ..ToolOutput::text(shorten(&output.text, max_bytes))
    }
}

/// The first line of every question from `machine`.
fn heading(machine: &str) -> String {
    format!("This is on the machine {machine}.\n")
}

fn fits(details: &impl Serialize) -> bool {
    serde_json::to_vec(details).is_ok_and(|json| json.len() <= MAX_DETAILS_BYTES)
}
