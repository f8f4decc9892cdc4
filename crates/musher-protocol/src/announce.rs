//! The one event that each journal entry is.

use crate::{
    AgentId, AnswerStatus, Assignment, CallView, Check, Cost, Details, Entry, Event, EventBody,
    Finish, Millis, Note, Purpose, Receipt, Record, Role, SessionId, Slot, Snapshot, Status, Steer,
    Tokens, UpdateKind, seconds,
};

impl Event {
    /// The event for a stored entry.
    pub fn stored(session_id: SessionId, entry: Entry) -> Self {
        let Entry { seq, at, agent, record } = entry;
        let (agent_status, body) = (record.status(), body(agent, at, record));
        Self {
            body,
            session_id,
            agent_id: agent,
            agent_status,
            seq: Some(seq),
            at: Some(seconds(at)),
        }
    }

    /// An event that is not stored.
    pub fn transient(session_id: SessionId, agent_id: AgentId, body: EventBody) -> Self {
        Self { body, session_id, agent_id, agent_status: None, seq: None, at: None }
    }
}

#[expect(clippy::too_many_lines, reason = "one table, with a row for each record")]
fn body(agent: AgentId, at: Millis, record: Record) -> EventBody {
    let subagent_id = agent.as_subagent();
    let receipt = |steer: Steer| Receipt {
        steer_id: steer.id,
        subagent_id,
        text: steer.text,
        is_from_ancestor: !steer.is_from_person && !agent.is_root(),
    };
    let update = |kind, text| EventBody::update(subagent_id, kind, text);
    match record {
        Record::Profiled(profile) => EventBody::ProfileStored {
            tools: profile.tools.iter().map(|tool| tool.name.clone()).collect(),
        },
        Record::Created { root, mode } => EventBody::SessionCreated {
            model: root.backend.name().to_owned(),
            agent: root.name,
            mode,
            ceiling: Some(root.ceiling).filter(|&it| it != crate::Mode::Yolo),
            cwd: root.workspace,
        },
        Record::Configured { backend, mode, .. } => {
            EventBody::SessionConfigured { model: backend.name().to_owned(), mode }
        }
        Record::Restricted(rules) => {
            EventBody::SessionRestricted { ask: rules.ask, deny: rules.deny }
        }
        Record::Moved(cwd) => EventBody::SessionMoved { cwd },
        Record::Paused(paused) => EventBody::DelegationPaused { paused },
        Record::Planning(mode_before) => EventBody::SessionPlanning { mode_before },
        Record::PlanApproved(_) => EventBody::PlanApproved {},
        Record::PersonRan(command) => EventBody::ShellComplete(command),
        Record::Suspended => EventBody::SessionSuspended {},
        Record::Reopened => EventBody::SessionReopened {},
        Record::Fault(message) | Record::Stranded(message) => {
            EventBody::Error { subagent_id, message }
        }
        Record::Undone { prompt } => EventBody::SessionUndone { prompt_seq: prompt },
        Record::Prompted => EventBody::MessageStart {},
        Record::Started if agent.is_root() => EventBody::MessageStart {},
        Record::Assigned(task) => EventBody::SubagentStart(Box::new(queued(agent, at, *task))),
        Record::Started => EventBody::SubagentRunning { subagent_id: agent },
        Record::Isolated(worktree) => EventBody::SubagentWorktree { subagent_id: agent, worktree },
        Record::Queueing(Some(place)) => update(UpdateKind::Queued, format!("waits for {place}")),
        Record::Queueing(None) => update(UpdateKind::Dequeued, "left the queue".into()),
        Record::Connected(id) => update(UpdateKind::Program, format!("opened its session {id}")),
        Record::Ending { status, .. } => EventBody::AgentEnding { subagent_id, status },
        Record::Ended(result) if agent.is_root() => {
            EventBody::TreeIdle { status: result.status, error: result.error.clone() }
        }
        Record::Ended(result) => EventBody::SubagentComplete(result),
        Record::Heard { source, text, media, .. } => EventBody::MessageStored {
            subagent_id,
            role: Role::User,
            text,
            reasoning: String::new(),
            source: Some(source),
            attachments: media.into_iter().map(|media| media.name).collect(),
            tool_calls: Vec::new(),
            is_stopped: false,
            tokens: None,
            cost: Cost::UNKNOWN,
        },
        Record::Halted => EventBody::AgentHalted { subagent_id },
        Record::Spent(extra) => EventBody::UsageExtra(extra),
        Record::Requested => EventBody::RequestStart { subagent_id },
        Record::Retrying { attempt, wait_ms, cause, .. } => update(
            UpdateKind::Retry,
            format!("retry {attempt} in {:.1} s: {cause}", seconds(wait_ms)),
        ),
        Record::Replied(reply) => EventBody::MessageStored {
            subagent_id,
            role: Role::Assistant,
            text: reply.message.text(),
            reasoning: reply.message.reasoning(),
            source: None,
            attachments: Vec::new(),
            tool_calls: reply.message.calls().map(CallView::from).collect(),
            is_stopped: reply.finish == Finish::Stopped,
            tokens: Some(reply.tokens),
            cost: reply.cost,
        },
        Record::Answered { text, status, usage } => {
            let status = match status {
                Status::Completed => AnswerStatus::Complete,
                Status::Interrupted => AnswerStatus::Interrupted,
                _ => AnswerStatus::Error,
            };
            EventBody::MessageComplete { text, usage, status }
        }
        Record::Overflowed { cause } => {
            update(UpdateKind::Overflow, format!("compacting the history: {cause}"))
        }
        Record::Stalled { model, wait_ms, cause, .. } => EventBody::StatusUpdate {
            subagent_id,
            kind: UpdateKind::Retry,
            text: format!("waiting for the provider; next try in {} s: {cause}", wait_ms / 1000),
            model: Some(model),
            tokens: None,
            cost: Cost::UNKNOWN,
        },
        Record::FellBack { model, cause, .. } => EventBody::StatusUpdate {
            subagent_id,
            kind: UpdateKind::Fallback,
            text: format!("falling back to {model}: {cause}"),
            model: Some(model),
            tokens: None,
            cost: Cost::UNKNOWN,
        },
        Record::Compacted(compaction) => EventBody::StatusUpdate {
            subagent_id,
            kind: UpdateKind::Compaction,
            text: "history compacted".into(),
            model: None,
            tokens: Some(compaction.tokens),
            cost: compaction.cost,
        },
        Record::Scripted(workflow) => {
            EventBody::WorkflowStart { subagent_id, name: workflow.name.clone() }
        }
        Record::Noted(Note::Phase(title)) => update(UpdateKind::Phase, format!("phase: {title}")),
        Record::Noted(Note::Log(text)) | Record::FanningOut(text) => update(UpdateKind::Log, text),
        Record::Noted(Note::Failed(failure)) => update(UpdateKind::Failure, failure.to_string()),
        Record::Noted(Note::Mended(step, id)) => {
            update(UpdateKind::Log, format!("{step} {id} has succeeded after all"))
        }
        Record::Progressed(progress) => EventBody::WorkflowProgress { subagent_id, progress },
        Record::CallStarted { index: call_index, id, name, subject, arguments } => {
            EventBody::ToolStart { subagent_id, tool_id: id, name, subject, call_index, arguments }
        }
        Record::CallWaiting { index, wait } => EventBody::ToolWaiting {
            subagent_id,
            call_index: index,
            subagent_ids: wait.slots.iter().filter_map(Slot::agent).collect(),
        },
        Record::CallFinished { id, name, output, .. } => EventBody::ToolComplete {
            subagent_id,
            todo: output.todo(&name),
            tool_id: id,
            name,
            output: output.guidance.iter().fold(output.text, |text, guidance| {
                text + &format!("\n[With the instructions from {}]", guidance.source)
            }),
            is_error: output.is_error,
            diff: output.details.as_ref().and_then(Details::diff).or(output.diff),
            details: output.details,
            command: output.command,
            files_written: output.files_written,
            denied: output.denied,
        },
        Record::Checked(check) => update(UpdateKind::Check, verdict(&check).into()),
        Record::OutputsCleared(outputs) => update(
            UpdateKind::Notice,
            format!("old tool outputs cleared from the model's context: {}", outputs.len()),
        ),
        Record::Notified(text) | Record::Instructed(text) => update(UpdateKind::Notice, text),
        Record::Surveyed(text) => update(UpdateKind::Surroundings, text.replace('\n', " ")),
        Record::Briefed { text, .. } | Record::Warned { text, .. } => {
            update(UpdateKind::Notice, text.lines().next().unwrap_or_default().into())
        }
        Record::SteerAccepted(steer) => EventBody::SteerQueued(receipt(steer)),
        Record::SteerDelivered(steer) => EventBody::SteerDelivered(receipt(steer)),
        Record::SteerMissed(steer) => EventBody::SteerMissed(receipt(steer)),
        Record::SteerWithdrawn(steer) => EventBody::SteerWithdrawn(receipt(steer)),
        Record::Asked { request, question, .. } if agent.is_root() => {
            EventBody::QuestionRequest { request_id: request, text: question, tool: None }
        }
        Record::Asked { request, question, .. } => {
            EventBody::SubagentQuestion { request_id: request, subagent_id: agent, text: question }
        }
        Record::QuestionClosed { request, .. } => {
            EventBody::QuestionResolved { request_id: request }
        }
        Record::ApprovalRequested { request, approval, .. } if approval.is_question => {
            let (text, tool) = (approval.description, Some(approval.tool));
            EventBody::QuestionRequest { request_id: request, text, tool }
        }
        Record::ApprovalRequested { request, asker, approval, purpose } => {
            EventBody::ApprovalRequest {
                request_id: request,
                subagent_id,
                agent: asker,
                diff: approval.diff(),
                details: approval.details.map(|details| *details),
                reason: match approval.reason.is_empty() {
                    true => approval.description.clone(),
                    false => approval.reason,
                },
                call_index: if let Purpose::Call(index) = purpose { Some(index) } else { None },
                tool: approval.tool,
                description: approval.description,
                grants: approval.grants,
            }
        }
        Record::ApprovalResolved { request, choice, .. } => {
            EventBody::ApprovalResolved { request_id: request, choice }
        }
        Record::Forgone { approval, .. } => {
            let reason = approval.description.lines().next().unwrap_or_default();
            let lack = if approval.is_question { "not answered" } else { "not approved" };
            update(UpdateKind::Denial, format!("{lack}: {reason}"))
        }
        Record::Denied(denial) => update(UpdateKind::Denial, denial.to_string()),
    }
}

fn queued(agent: AgentId, at: Millis, task: Assignment) -> Snapshot {
    Snapshot {
        subagent_id: agent,
        parent_id: task.parent,
        depth: task.depth,
        model: task.spec.backend.name().to_owned(),
        is_program: task.spec.backend.program().is_some(),
        is_fork: task.forked_at.is_some(),
        agent: task.spec.name,
        goal: task.goal,
        status: Status::Queued,
        waiting_on: Some("a place among its parent's running children".into()),
        started_at: seconds(at),
        api_calls: 0,
        tool_count: 0,
        last_tool: None,
        tokens: Tokens::default(),
        cost: Cost::UNKNOWN,
    }
}

fn verdict(check: &Check) -> &'static str {
    match check {
        Check::Output(Ok(_)) => "the answer matches output_schema",
        Check::Output(Err(_)) => "the answer does not match output_schema",
        Check::Verify(run) if run.passed => "verify passed",
        Check::Verify(_) => "verify failed",
        Check::Hooks { passed: true } => "the stop hooks are done",
        Check::Hooks { passed: false } => "a stop hook sent it back to work",
    }
}
