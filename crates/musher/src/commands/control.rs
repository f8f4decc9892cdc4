//! `musher ps`, `steer` and `stop`, which reach the sessions of other Musher processes.

use std::path::PathBuf;

use clap::Args;
use musher_protocol::{
    Activity, SessionSummary, Snapshot,
    api::{LiveSession, Target},
    text::{headline, printable},
};
use musher_serve::control::{self, ControlError};
use musher_view::{outline, units};

use serde::Serialize;
use serde_json::json;

use crate::{args::Global, context::Context, exit::Failure, output};

/// Characters of a goal that `ps` shows.
const MAX_GOAL_CHARS: usize = 50;
/// Suspended sessions that `ps` shows, unless it prints JSON.
const MAX_SHOWN_SUSPENDED: usize = 10;

#[derive(Debug, Args)]
pub(crate) struct PsArguments {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Debug, Args)]
pub(crate) struct SteerArguments {
    /// A running session or sub-agent, by its id or a unique prefix
    id: String,
    /// The message
    #[arg(value_parser = crate::args::text)]
    text: String,
    /// Deliver it at once: cancel the model request, and move a running command to the background
    #[arg(long)]
    now: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Debug, Args)]
pub(crate) struct StopArguments {
    /// A running session or sub-agent, by its id or a unique prefix
    id: String,
}

/// What `steer --json` prints.
#[derive(Serialize)]
#[serde(tag = "status", rename_all = "snake_case")]
enum Receipt {
    Queued {
        #[serde(flatten)]
        target: Target,
        steer_id: String,
        text: String,
    },
    Rejected {
        reason: String,
    },
    Unconfirmed {
        reason: String,
    },
}

pub(crate) async fn ps(global: &Global, arguments: PsArguments) -> Result<(), Failure> {
    let context = Context::new(global)?;
    let listing = control::list(&context.home.sockets_dir()).await.map_err(Failure::failed)?;
    for cause in &listing.unanswered {
        output::tell(format!("warning: {cause}")).await;
    }
    let suspended = match suspended(&context).await {
        Ok(suspended) => suspended,
        Err(Failure { message, .. }) => {
            output::warn(&[message]).await;
            Vec::new()
        }
    };
    if arguments.json {
        let sessions = listing.sessions;
        return output::print_json(&json!({ "sessions": sessions, "suspended": suspended })).await;
    }
    if listing.sessions.is_empty() {
        output::tell("No session is live. `musher sessions list` shows the stored ones.").await;
    }
    let unfinished = (!suspended.is_empty()).then(|| unfinished(&suspended));
    let parts = Vec::from_iter(listing.sessions.iter().map(tree).chain(unfinished));
    output::print(parts.join("\n")).await
}

async fn suspended(context: &Context) -> Result<Vec<SessionSummary>, Failure> {
    let runtime = context.start_reader()?;
    let suspended = runtime.suspended_sessions().await;
    runtime.shut_down().await;
    Ok(suspended?)
}

fn unfinished(suspended: &[SessionSummary]) -> String {
    let mut text =
        String::from("Cut off or suspended. To carry one on: musher run --detach --resume ID\n");
    for SessionSummary { id, title, cwd, .. } in suspended.iter().take(MAX_SHOWN_SUSPENDED) {
        let (cwd, title) = (cwd.display(), headline(title, MAX_GOAL_CHARS));
        text += &one_line(&format!("{id}  suspended  {cwd}  \"{title}\""));
    }
    if let more @ 1.. = suspended.len().saturating_sub(MAX_SHOWN_SUSPENDED) {
        text += &format!("and {more} more, which `musher sessions list` shows\n");
    }
    text
}

pub(crate) async fn steer(global: &Global, arguments: SteerArguments) -> Result<(), Failure> {
    let SteerArguments { id, text, now, json } = arguments;
    let folder = sockets_dir(global)?;
    let steered: Result<_, ControlError> = async {
        let mut found = control::find(&folder, &id).await?;
        Ok((found.target, found.steer(text.clone(), now).await?))
    }
    .await;
    if json {
        let receipt = match &steered {
            Ok((target, steer_id)) => {
                Receipt::Queued { target: *target, steer_id: steer_id.clone(), text }
            }
            Err(error @ ControlError::Unconfirmed(_)) => {
                Receipt::Unconfirmed { reason: error.to_string() }
            }
            Err(error) => Receipt::Rejected { reason: error.to_string() },
        };
        output::print_json(&receipt).await?;
    }
    let (target, _) = steered.map_err(Failure::failed)?;
    if json { Ok(()) } else { output::print(format!("queued for {target}\n")).await }
}

pub(crate) async fn stop(global: &Global, arguments: StopArguments) -> Result<(), Failure> {
    let found = control::find(&sockets_dir(global)?, &arguments.id).await;
    let mut found = found.map_err(Failure::failed)?;
    let status = found.stop().await.map_err(Failure::failed)?;
    output::print(format!("{} ended: {status}\n", found.target)).await
}

fn sockets_dir(global: &Global) -> Result<PathBuf, Failure> {
    Ok(Context::new(global)?.home.sockets_dir())
}

fn tree(session: &LiveSession) -> String {
    let LiveSession {
        session_id,
        status,
        cwd,
        pid,
        agent,
        model,
        usage,
        waiting_on,
        subagents,
        ..
    } = session;
    let status = match status {
        Activity::Idle => "idle",
        Activity::Running => "running",
        Activity::Waiting => "waiting",
    };
    let (cwd, usage) = (cwd.display(), units::usage(*usage));
    let mut text = one_line(&format!("{session_id}  {status}  {cwd}  pid {pid}  {usage}"));
    if let Some(asks) = &session.asks {
        text += &one_line(&format!("needs you: {}  (musher attach {session_id})", asks.text));
    }
    text += &one_line(&format!("root  {agent}  {model}{}", waiting(waiting_on.as_deref())));
    for (guides, child) in outline(subagents, |it| (it.subagent_id, it.parent_id)) {
        let Snapshot { subagent_id, agent, status, goal, waiting_on, .. } = child;
        let (goal, waiting) = (headline(goal, MAX_GOAL_CHARS), waiting(waiting_on.as_deref()));
        text += &guides;
        text += &one_line(&format!("{subagent_id}  {agent}  {status}  \"{goal}\"{waiting}"));
    }
    text
}

fn waiting(on: Option<&str>) -> String {
    on.map(|what| format!("  waits for {what}")).unwrap_or_default()
}

/// Names and goals come from models and repositories, and must not pass for further lines.
fn one_line(text: &str) -> String {
    printable(text).replace('\n', "\\n") + "\n"
}
