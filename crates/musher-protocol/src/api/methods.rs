//! Every method: who may call it, its name, its params and its result.
//!
//! [`Command`], [`Reply`], the JSON form and the schema all derive from this list. After adding a
//! method, the compiler asks for its [`Handle`] in the runtime.

#![expect(
    missing_docs,
    reason = "comments become the schema's descriptions, so they say only what names do not"
)]

use std::{path::PathBuf, sync::Arc};

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Acceptance, Failure, LiveSession, Named, Submitted, Target,
    declare::{methods, wire_struct},
};
use crate::{
    Activity, AgentId, AgentResult, Choice, CommandView, Event, McpServerView, MessageView, Mode,
    PersonsCommand, PromptView, RequestId, Seq, SessionId, SessionSummary, Snapshot, Status, Undo,
    UndoRequest,
};

/// What a method needs of its caller.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// Nothing. It takes no `session_id`.
    Global,
    /// A `session_id`. The method itself decides what a stranger to that session learns.
    Anyone,
    /// The `session_id` of a session that the caller may control.
    Owner,
}

/// What is known of a method at run time.
#[derive(Debug)]
pub struct Method {
    pub name: &'static str,
    pub access: Access,
    /// Unknown params are ignored.
    pub read_params: fn(Value) -> Result<Command, serde_path_to_error::Error<serde_json::Error>>,
    pub read_result: fn(&str) -> serde_json::Result<Reply>,
    /// It leaves out `session_id`.
    pub params_schema: fn(&mut SchemaGenerator) -> Schema,
    pub result_schema: fn(&mut SchemaGenerator) -> Schema,
}

/// The params of one method.
pub trait Params: Into<Command> {
    type Result;
    const METHOD: Method;

    /// The result, unless the reply is another method's.
    fn result_in(reply: Reply) -> Option<Self::Result>;
}

/// Carries out one method.
pub trait Handle<P: Params> {
    fn handle(&self, params: P) -> impl Future<Output = Result<P::Result, Failure>> + Send;
}

methods! {
    /// Begins a session that belongs to this connection.
    #[derive(Default)]
    Global "session.create" SessionCreate {
        /// Where it works; relative to the gateway's folder, which is the default.
        cwd: Option<PathBuf>,
        /// The root's definition.
        agent: Option<String>,
        /// The root's model or alias.
        model: Option<String>,
        /// Taken from the first prompt if unset.
        title: Option<String>,
    } -> Created {
        session_id: SessionId,
        /// The secret with which `session.resume` moves the whole session to another connection.
        owner_key: String,
    };

    /// Opens a session on this connection, and carries on any suspended work.
    #[derive(Default)]
    Anyone "session.resume" SessionResume {
        /// Without it, a session whose owner is connected is refused, and running children are withheld.
        owner_key: Option<String>,
        /// Have every stored event after this one follow the reply, in place of `messages`.
        after_seq: Option<Seq>,
        /// Where a stored session goes on if its own folder is gone.
        cwd: Option<PathBuf>,
    } -> Resumed {
        session_id: SessionId,
        /// The root's history up to `last_seq`.
        messages: Vec<MessageView>,
        /// Whether any agent has a task.
        running: bool,
        /// Every event after this one follows the reply.
        last_seq: Seq,
        /// The `approval.request` and `question.request` events up to `last_seq` that are still open.
        requests: Vec<Arc<Event>>,
        /// A new key, for a caller that took the session from the store without a key that works.
        #[serde(skip_serializing_if = "Option::is_none")]
        owner_key: Option<String>,
    };

    /// Follows a session, whichever process runs it, with no right to it and no effect on it.
    #[derive(Default)]
    Anyone "session.watch" SessionWatch {
        /// Every stored event after this one follows the reply; all of them if unset.
        after_seq: Option<Seq>,
    } -> Watched {
        session_id: SessionId,
        /// The session's latest. Events up to here are a replay.
        last_seq: Seq,
    };

    /// Stored sessions, newest first.
    Global "session.list" SessionList { limit: Option<usize> }
        -> Sessions { sessions: Vec<SessionSummary> };

    /// The sessions that this process has open, with those that need the person first. Only on the
    /// control socket.
    Global "session.live" SessionLive {} -> LiveSessions { sessions: Vec<LiveSession> };

    /// Whether anything is going on.
    Owner "session.status" SessionStatus {} -> Doing { status: Activity };

    /// What a status line or a choice of model needs.
    Owner "session.info" SessionInfo {
        /// The root's if unset.
        model: Option<String>,
    } -> Info {
        model: String,
        /// In tokens; null if it is not known.
        context_window: Option<u64>,
        /// The models and aliases that the configuration names.
        models: Vec<String>,
    };

    /// What the root's next request holds, in tokens. The parts are estimates.
    Owner "session.context" SessionContext {} -> ContextUse {
        /// The system prompt, with the instruction files.
        system: u64,
        /// The tools' descriptions.
        tools: u64,
        /// Prompts, attachments, notices and any summary.
        prompts: u64,
        replies: u64,
        tool_results: u64,
        /// The whole, going by the server's latest count; null before a reply or after a compaction.
        counted: Option<u64>,
        /// Null if it is not known.
        context_window: Option<u64>,
    };

    /// The stored history of the root or of a sub-agent.
    Owner "session.history" SessionHistory {
        /// One that is unknown or withheld has no messages.
        subagent_id: Option<Named<AgentId>>,
    } -> History { count: usize, messages: Vec<MessageView> };

    /// Stored events, for catching up.
    Owner "session.events" SessionEvents { after_seq: Seq, limit: Option<usize> } -> Events {
        events: Vec<Event>,
        /// The session's latest, which is past the last of `events` if there are more.
        last_seq: Seq,
    };

    /// Changes the root's model or the session's mode. The result has only what changed.
    Owner "session.configure" SessionConfigure { model: Option<String>, mode: Option<Mode> }
    -> Configured {
        #[serde(skip_serializing_if = "Option::is_none")]
        model: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        mode: Option<Mode>,
    };

    /// Replaces the older part of an idle root's history with a summary.
    Owner "session.compact" SessionCompact {} -> Compacted {
        /// False if there was nothing to summarise.
        compacted: bool,
        /// The length of the root's history before.
        #[serde(skip_serializing_if = "Option::is_none")]
        messages_before: Option<usize>,
        /// Its length now, with the summary.
        #[serde(skip_serializing_if = "Option::is_none")]
        messages_after: Option<usize>,
    };

    /// The prompts that can be undone, oldest first.
    Owner "session.prompts" SessionPrompts {} -> Prompts { prompts: Vec<PromptView> };

    Owner "session.undo" UndoRequest -> Undo;

    /// What the session's agents have done to the files in its folder.
    Owner "session.diff" SessionDiff {
        /// Only from this prompt on.
        prompt_seq: Option<Seq>,
    } -> WorkspaceDiff {
        /// A unified diff; empty if nothing has changed.
        diff: String,
        /// What it lacks, and why.
        warnings: Vec<String>,
    };

    /// Steers the root.
    Owner "session.steer" SessionSteer {
        text: String,
        /// Drop the request in flight, and send a running command to the background.
        now: Option<bool>,
        /// A repeat gets the first answer again, and is delivered once.
        steer_id: Option<String>,
    } -> RootSteered { status: Acceptance, text: String };

    /// Stops the whole tree, and answers `interrupted` once it has ended.
    Owner "session.interrupt" SessionInterrupt {} -> Stopped { status: Status };

    /// Stops the whole tree, waits for it, and closes the session, which stays stored.
    Owner "session.close" SessionClose {} -> Closed { closed: bool };

    /// Gives the root a prompt.
    #[derive(Default)]
    Owner "prompt.submit" PromptSubmit {
        text: String,
        /// Files to attach, absolute or relative to the session's folder.
        files: Option<Vec<String>>,
        /// Pages to attach.
        urls: Option<Vec<String>>,
        /// If the root is working, wait for its answer instead of steering it.
        queue: Option<bool>,
    } -> Submission { status: Submitted };

    /// Makes the session read-only, and has the root answer prompts with a plan. Any other mode
    /// ends that.
    Owner "plan.begin" PlanBegin {} -> ModeInForce { mode: Mode };

    /// Ends the planning of an idle root, and has it carry out a plan.
    Owner "plan.approve" PlanApprove {
        /// The plan, as the person wants it.
        text: String,
        /// The mode from before `plan.begin` if unset.
        mode: Option<Mode>,
    } -> ModeInForce;

    /// Ends the planning, and goes back to the mode from before it.
    Owner "plan.cancel" PlanCancel {} -> ModeInForce;

    /// Runs the person's own command, outside the sandbox and the rules, and answers once it has
    /// ended. The root hears of it before its next request.
    Owner "shell.run" ShellRun { command: String } -> PersonsCommand;

    /// Stops what `shell.run` is running.
    Owner "shell.stop" ShellStop {} -> ShellStopped {};

    /// The Markdown commands and saved workflows, as their files are now, and the prompts of the root's MCP servers.
    #[derive(Default)]
    Owner "command.list" CommandList {
        /// List the built-in workflows too.
        built_in: Option<bool>,
    } -> Commands {
        /// By name.
        commands: Vec<CommandView>,
        /// What is wrong with their files.
        problems: Vec<String>,
    };

    /// The prompt that a command stands for. It is not submitted.
    Owner "command.expand" CommandExpand {
        name: String,
        /// The rest of the line, as it was typed.
        #[serde(default)]
        arguments: String,
    } -> Expansion {
        text: String,
        /// Whether the command is a workflow. The text asks the root to run it; `workflow.run` needs no model for that.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_workflow: bool,
    };

    /// Starts a saved or built-in workflow below the root, which then hears its result.
    Owner "workflow.run" WorkflowRun {
        name: String,
        /// Its `args`: a JSON object or array, or else text.
        #[serde(default)]
        arguments: String,
    } -> WorkflowStarted { status: Submitted };

    /// The session's MCP servers, by name. It starts none.
    Owner "mcp.list" McpList {} -> McpServers { servers: Vec<McpServerView> };

    /// The agents of this process's open sessions whose ids start with `prefix`, those that have
    /// ended included. Only on the control socket.
    Global "agent.find" AgentFind { prefix: String } -> Matches { agents: Vec<Target> };

    /// Steers the root or a sub-agent. If it cannot take the steer, the error says why.
    Owner "agent.steer" AgentSteer {
        /// The root if unset.
        subagent_id: Option<Named<AgentId>>,
        text: String,
        /// Drop the request in flight, and send a running command to the background.
        now: Option<bool>,
    } -> SteerQueued { steer_id: String };

    /// Takes back a steer or a queued prompt that the person sent without `now`.
    Owner "steer.withdraw" SteerWithdraw {
        /// The root if unset.
        subagent_id: Option<Named<AgentId>>,
        /// As in its `steer.queued` event.
        steer_id: String,
    } -> Withdrawal {
        /// False if the agent has heard it, or has ended.
        withdrawn: bool,
    };

    /// Stops the root or a sub-agent with its descendants, and answers once it has ended.
    Owner "agent.stop" AgentStop {
        /// The root if unset.
        subagent_id: Option<Named<AgentId>>,
    } -> Stopped;

    /// Ends one agent's present turn. Its children run on.
    Owner "agent.interrupt_turn" AgentInterruptTurn {
        /// The root if unset.
        subagent_id: Option<Named<AgentId>>,
    } -> TurnInterrupted {
        /// Whether it had a turn under way.
        interrupted: bool,
    };

    /// The sub-agents that have not ended, oldest first.
    Anyone "subagent.list" SubagentList {} -> Subagents { subagents: Vec<Snapshot> };

    /// Steers a sub-agent.
    Anyone "subagent.steer" SubagentSteer {
        subagent_id: Named<AgentId>,
        text: String,
        /// Drop the request in flight, and send a running command to the background.
        now: Option<bool>,
        /// A repeat gets the first answer again, and is delivered once.
        steer_id: Option<String>,
    } -> ChildSteered { status: Acceptance, subagent_id: Named<AgentId>, text: String };

    /// Tells a sub-agent and its descendants to stop. `subagent.complete` follows.
    Anyone "subagent.interrupt" SubagentInterrupt { subagent_id: Named<AgentId> }
    -> ChildInterrupted {
        /// Whether it had a task.
        found: bool,
        subagent_id: Named<AgentId>,
    };

    /// The end of a sub-agent's transcript, with the reply that it is writing.
    Anyone "subagent.tail" SubagentTail { subagent_id: Named<AgentId> } -> ChildTail {
        subagent_id: Named<AgentId>,
        available: bool,
        text: String,
        /// Whether earlier text was left out.
        truncated: bool,
    };

    /// Gives an ended sub-agent a further task. It goes on with its history, model and tools.
    Anyone "subagent.resume" SubagentResume { subagent_id: Named<AgentId>, text: String }
    -> ChildResumed {
        status: Acceptance,
        subagent_id: Named<AgentId>,
        /// Its result so far, as from a background `delegate_task`; empty if rejected.
        results: Vec<Arc<AgentResult>>,
        /// Why it was rejected.
        #[serde(skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
    };

    /// The unmerged work in a sub-agent's worktree.
    Anyone "subagent.diff" SubagentDiff { subagent_id: Named<AgentId> } -> ChildDiff {
        found: bool,
        subagent_id: Named<AgentId>,
        /// A unified diff; empty if it has no worktree.
        diff: String,
    };

    /// Applies an ended sub-agent's work, or none of it if there is a conflict.
    Anyone "subagent.merge" SubagentMerge {
        subagent_id: Named<AgentId>,
        /// Applies only the changes at or under these paths, and keeps the worktree.
        paths: Option<Vec<String>>,
        /// Applies nothing, and removes the worktree.
        #[serde(default)]
        discard: bool,
    } -> ChildMerged {
        found: bool,
        subagent_id: Named<AgentId>,
        merged: bool,
        discarded: bool,
        /// What `merge_subagent` says: what was applied, or the conflicts, or why it was not tried.
        text: String,
        /// The typed form of `text`, if the merge was tried.
        details: Option<crate::Details>,
    };

    /// Answers a `question.request`. Of several clients' answers, the first counts.
    Owner "question.respond" QuestionRespond { request_id: Named<RequestId>, text: String }
    -> Answered {
        /// Whether the question was open.
        resolved: bool,
    };

    /// Answers an `approval.request`. Of several clients' answers, the first counts.
    Owner "approval.respond" ApprovalRespond {
        request_id: Named<RequestId>,
        choice: Choice,
        /// With `deny`: why, or what to do instead. The agent gets it as a steer.
        reason: Option<String>,
    } -> Settled {
        /// How many open approvals the answer settled.
        resolved: usize,
    };

    /// The session's sub-agents and its limits on them.
    Owner "delegation.status" DelegationStatus {} -> Delegation {
        /// As `subagent.list` gives them.
        active: Vec<Snapshot>,
        paused: bool,
        max_spawn_depth: u32,
        max_concurrent_children: u32,
    };

    /// Holds new children in the queue, or lets them start.
    Owner "delegation.pause" DelegationPause { paused: bool } -> Delegation;
}
