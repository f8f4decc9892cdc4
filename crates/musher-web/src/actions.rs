//! What the person does on the page. Each action is one form's fields.

use std::sync::Arc;

use musher_protocol::{AgentId, Choice, Details, RequestId, SessionId, api::*, lock};
use musher_view::units;
use serde::Deserialize;
use serde_json::Value;

use crate::{board::Board, place::Screen};

const ALREADY_ANSWERED: &str = "That was answered elsewhere, or is no longer asked.";

/// What to tell the person, or why nothing was done.
pub(crate) type Outcome = Result<Done, String>;

#[derive(Debug, Clone, Default)]
pub(crate) struct Done {
    /// Empty where the page shows it anyway.
    pub(crate) text: String,
    /// The link that the tab is to follow.
    pub(crate) go: Option<String>,
}

#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "snake_case")]
enum Action {
    Start {
        text: String,
        cwd: String,
        mode: String,
        model: String,
    },
    Resume {
        session: SessionId,
    },
    /// The root's next prompt, or an ended sub-agent's further task.
    Prompt(Words),
    Steer(Words),
    SteerNow(Words),
    Withdraw {
        session: SessionId,
        agent: AgentId,
        steer: String,
    },
    Stop {
        session: SessionId,
        agent: AgentId,
    },
    Approve {
        session: SessionId,
        request: RequestId,
        choice: Choice,
        text: String,
    },
    Answer {
        session: SessionId,
        request: RequestId,
        text: String,
    },
    Merge(Work),
    Drop(Work),
}

#[derive(Deserialize)]
struct Words {
    session: SessionId,
    agent: AgentId,
    text: String,
}

/// The work that the person saw.
#[derive(Deserialize)]
struct Work {
    session: SessionId,
    agent: AgentId,
    /// The `seq` that began the agent's latest task.
    task: String,
}

pub(crate) async fn carry_out(board: Arc<Board>, action: Value) -> Outcome {
    let action = Action::deserialize(action).map_err(|it| format!("That cannot be read: {it}"))?;
    let outcome = Box::pin(act(&board, action)).await;
    board.hurry();
    outcome
}

fn named(agent: AgentId) -> Option<Named<AgentId>> {
    agent.as_subagent().map(Into::into)
}

fn told(text: impl Into<String>) -> Done {
    Done { text: text.into(), go: None }
}

fn done_if(is_done: bool, or_else: &str) -> Outcome {
    if is_done { Ok(Done::default()) } else { Err(or_else.into()) }
}

async fn act(board: &Board, action: Action) -> Outcome {
    let (reach, is_now) = (&board.reach, matches!(action, Action::SteerNow(_)));
    match action {
        Action::Start { text, cwd, mode, model } => {
            let mode = (!mode.is_empty()).then(|| mode.parse().map_err(|_| "No such mode."));
            let model = Some(model.trim().to_owned()).filter(|model| !model.is_empty());
            let session = reach.start(text, cwd.trim(), mode.transpose()?, model).await?;
            Ok(Done { go: Some(Screen::Agents.link(Some(session), None)), ..Done::default() })
        }
        Action::Resume { session } => reach.resume(session, None).await.map(|()| told("Resumed.")),
        Action::Prompt(Words { session, agent, text }) => {
            reach.give_task(session, agent, text).await?;
            Ok(told(if agent.is_root() { "" } else { "It has gone back to work." }))
        }
        Action::Steer(Words { session, agent, text })
        | Action::SteerNow(Words { session, agent, text }) => {
            let steer = AgentSteer { subagent_id: named(agent), text, now: Some(is_now) };
            reach.call(session, steer).await.map(|_| Done::default())
        }
        Action::Withdraw { session, agent, steer } => {
            let withdrawal = SteerWithdraw { subagent_id: named(agent), steer_id: steer };
            done_if(reach.call(session, withdrawal).await?.withdrawn, "It has been heard already.")
        }
        Action::Stop { session, agent } => {
            let status = reach.stop(session, agent).await?;
            Ok(told(format!("It has ended: {}.", units::status(status))))
        }
        Action::Approve { session, request, choice, text } => {
            let reason = Some(text).filter(|text| !text.trim().is_empty());
            let answer = ApprovalRespond { request_id: request.into(), choice, reason };
            done_if(reach.call(session, answer).await?.resolved > 0, ALREADY_ANSWERED)
        }
        Action::Answer { session, request, text } => {
            let answer = QuestionRespond { request_id: request.into(), text };
            done_if(reach.call(session, answer).await?.resolved, ALREADY_ANSWERED)
        }
        Action::Merge(work) => merge(board, work, false).await,
        Action::Drop(work) => merge(board, work, true).await,
    }
}

async fn merge(board: &Board, Work { session, agent, task }: Work, discard: bool) -> Outcome {
    let latest =
        lock(&board.state).session(session).and_then(|it| Some(it.view.find(agent)?.task.seq));
    if latest != task.parse().ok() || latest.is_none() {
        return Err("It has worked on since you saw this. Look at its diff again.".into());
    }
    let merge = SubagentMerge { subagent_id: agent.into(), paths: None, discard };
    let ChildMerged { merged, discarded, text, details, .. } =
        board.reach.call_opening(session, merge).await?;
    match details {
        _ if discarded => Ok(told("Dropped.")),
        Some(Details::Merge { applied, warning, .. }) if merged => {
            let files = units::counted(applied.len() as u64, "file");
            Ok(told(format!("Merged {files}. {}", warning.unwrap_or_default()).trim_end()))
        }
        Some(Details::Merge { conflicts, .. }) if !conflicts.is_empty() => Err(format!(
            "Nothing was merged, because these conflict: {}. Send it back to resolve them.",
            conflicts.join(", ")
        )),
        _ if merged => Ok(told("Merged.")),
        _ => Err(text),
    }
}
