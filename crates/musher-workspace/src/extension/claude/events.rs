//! What each event tells its hooks, and what comes of their replies.

use std::{
    mem,
    sync::{Arc, Mutex},
};

use musher_protocol::{
    AgentId, Approval, ClaudeEvent, Mode, Rights, Seq, ToolOutcome, ToolOutput,
    limits::MAX_STOP_BLOCKS, lock,
};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{
    call::{self, ClaudeCall},
    reply::Reply,
    run::Occasion,
};
use crate::{Workspace, extension::question_subject, tool::CUT_OFF};

const ASKS: &str = "A hook wants you to decide.";

/// Whether a hook asked for `approval`, so that other hooks may not have seen the call yet.
pub(crate) fn is_hooks_question(approval: &Approval) -> bool {
    approval.reason.starts_with(ASKS)
}

impl Occasion<'_> {
    /// Runs the hooks on `event` whose matcher takes one of `names`.
    async fn announce(&self, event: ClaudeEvent, names: &[&str], fields: Value) -> Reply {
        let hooks = self.shared.claude_hooks.on(event).filter(|it| it.name_in(names).is_some());
        self.run(hooks.map(|it| (&it.hook, fields.clone())).collect()).await
    }

    /// Runs the hooks on `event` that are for this call. `fields` gives what the event adds.
    async fn announce_call(
        &self,
        event: ClaudeEvent,
        tool: &str,
        arguments: &Value,
        fields: impl Fn(&ClaudeCall) -> Value,
    ) -> Reply {
        let mut reply = Reply::default();
        for call in call::calls(tool, arguments, self.cwd) {
            let mut chosen = Vec::new();
            for filtered in self.shared.claude_hooks.on(event) {
                let condition = filtered.condition.as_ref();
                if let Some(name) = filtered.name_in(&call.names)
                    && condition.is_none_or(|it| it.may_hold(tool, &call.subject, self.cwd))
                {
                    let mut fields = fields(&call);
                    (fields["tool_name"], fields["tool_input"]) = (name.into(), call.input.clone());
                    chosen.push((&filtered.hook, fields));
                }
            }
            reply.add(self.run(chosen).await);
        }
        reply
    }
}

impl Workspace {
    /// Whether any hook in Claude Code's format runs on `event`.
    pub fn has_claude_hook(&self, event: ClaudeEvent) -> bool {
        self.shared.claude_hooks.on(event).next().is_some()
    }

    pub(crate) fn has_claude_hook_for(&self, event: ClaudeEvent, tool: &str) -> bool {
        let notebook = matches!(tool, "edit" | "write").then_some(call::NOTEBOOK_EDIT);
        self.shared
            .claude_hooks
            .is_on(event, &[&call::names(tool)[..], notebook.as_slice()].concat())
    }

    /// `Ok` if the call may go on to the permission rules.
    pub(crate) async fn pre_tool_use(
        &self,
        agent: AgentId,
        rights: &Rights,
        tool: &str,
        arguments: &Value,
        cancel: &CancellationToken,
    ) -> Result<(), ToolOutcome> {
        let occasion = Occasion::new(&self.shared, agent, rights, cancel).await;
        let reply =
            occasion.announce_call(ClaudeEvent::PreToolUse, tool, arguments, |_| json!({})).await;
        if cancel.is_cancelled() {
            return Err(ToolOutcome::Done(ToolOutput::error(CUT_OFF)));
        }
        if let Some(reason) = reply.refusal() {
            let refusal = format!("The user's hook refused the call, which did not run:\n{reason}");
            let halt = self.halt(&reply.halts);
            return Err(ToolOutcome::Done(ToolOutput {
                halt,
                ..ToolOutput::denial(tool, &refusal)
            }));
        }
        // Its reason may differ each time, and an answer would then settle nothing.
        let secrets = self.secrets();
        let command = arguments["command"].as_str().filter(|_| tool == "bash").map(String::from);
        let subject = command.unwrap_or_else(|| question_subject(tool, arguments));
        let details = Some(secrets.masked_details(subject.into()));
        let reason = secrets.masked(format!("{ASKS}\n{}", reply.questions.join("\n")));
        let approval = Approval::new(tool, &reason, details);
        let is_answer = |it: &Approval| is_hooks_question(it) && it.details == approval.details;
        if !reply.questions.is_empty()
            && rights.mode != Mode::Yolo
            && !rights.approved.iter().any(is_answer)
        {
            return Err(ToolOutcome::NeedsApproval(approval));
        }
        self.shared.claude_hooks.note(agent, reply.context);
        Ok(())
    }

    /// Tells the hooks of a call that was not refused.
    pub(crate) async fn post_tool_use(
        &self,
        agent: AgentId,
        rights: &Rights,
        tool: &str,
        arguments: &Value,
        cancel: &CancellationToken,
        output: &mut ToolOutput,
    ) {
        let event = match &*output {
            ToolOutput { is_error: false, .. } => ClaudeEvent::PostToolUse,
            ToolOutput { command: None, denied, .. } if !denied.is_empty() => return,
            ToolOutput { .. } => ClaudeEvent::PostToolUseFailure,
        };
        if !self.has_claude_hook_for(event, tool) || cancel.is_cancelled() {
            return;
        }
        let text = self.secrets().masked(output.text.clone());
        let fields = |call: &ClaudeCall| match output.is_error {
            true => json!({"error": text, "is_interrupt": false}),
            false => json!({"tool_response": call.response(output, &text)}),
        };
        let occasion = Occasion::new(&self.shared, agent, rights, cancel).await;
        let Reply { objections, halts, context, .. } =
            occasion.announce_call(event, tool, arguments, fields).await;
        output.halt = self.halt(&halts);
        self.shared.claude_hooks.note(agent, objections.into_iter().chain(halts).chain(context));
    }

    fn halt(&self, reasons: &[String]) -> Option<String> {
        let reason = format!("the user's hook stopped it: {}", reasons.join("; "));
        (!reasons.is_empty()).then(|| self.secrets().masked(reason))
    }

    /// Runs the hooks on a prompt, and before the first also those on the session's start. Gives
    /// what they add for the root, or why the prompt is refused.
    pub async fn before_prompt(
        &self,
        rights: &Rights,
        prompt: &str,
        is_resumed: bool,
        cancel: &CancellationToken,
    ) -> Result<Vec<String>, String> {
        let hooks = &self.shared.claude_hooks;
        *lock(&hooks.root) = Some(Arc::new(rights.clone()));
        let occasion = Occasion::new(&self.shared, AgentId::ROOT, rights, cancel).await;
        let source = if is_resumed { "resume" } else { "startup" };
        let start = async || {
            let (event, fields) = (ClaudeEvent::SessionStart, json!({"source": source}));
            let reply = occasion.announce(event, &[source], fields).await;
            reply.refusal().inspect(|it| occasion.warn(format!("a {event} hook says: {it}")));
            Mutex::new(reply.context)
        };
        let opening = hooks.opening.get_or_init(start).await;
        let fields = json!({"prompt": prompt});
        let reply = occasion.announce(ClaudeEvent::UserPromptSubmit, &[""], fields).await;
        let masked = |text| self.secrets().masked(text);
        if let Some(reason) = reply.refusal() {
            return Err(masked(format!("a hook refused the prompt: {reason}")));
        }
        let context = mem::take(&mut *lock(opening)).into_iter().chain(reply.context);
        Ok(context.map(|text| masked(format!("The user's hook adds:\n{text}"))).collect())
    }

    /// Asks the hooks whether `agent` may stop with `answer`, having been sent back `blocks` times.
    /// An undo of `prompt` takes back what they change.
    pub async fn before_stop(
        &self,
        agent: AgentId,
        rights: &Rights,
        (definition, answer, blocks): (&str, &str, u32),
        prompt: Option<Seq>,
        cancel: &CancellationToken,
    ) -> Result<(), String> {
        self.shared.machines.find(&rights.workspace).inspect(|site| site.mirror.touch());
        let mut fields = json!({"stop_hook_active": blocks > 0, "last_assistant_message": answer});
        let names = call::agent_names(definition);
        let event = if agent.is_root() { ClaudeEvent::Stop } else { ClaudeEvent::SubagentStop };
        if !agent.is_root() {
            fields["agent_type"] = names[0].into();
        }
        let spans = &self.shared.undo.spans;
        let permit = prompt.map(|prompt| spans.of_call(prompt));
        cancel.run_until_cancelled(spans.book().catch_up()).await;
        let occasion = Occasion::new(&self.shared, agent, rights, cancel).await;
        let Reply { objections, halts, .. } = occasion.announce(event, &names, fields).await;
        drop(permit);
        cancel.run_until_cancelled(spans.book().catch_up()).await;
        if objections.is_empty() || !halts.is_empty() {
            return Ok(());
        }
        let objection = objections.join("\n");
        if blocks >= MAX_STOP_BLOCKS {
            occasion.warn(format!(
                "{agent} stops although a {event} hook, which has sent it back {blocks} times, \
                 still says: {objection}"
            ));
        }
        Err(objection)
    }

    /// Runs the hooks on the session's end, if it was prompted.
    pub(crate) async fn session_end(&self) {
        let Some(rights) = lock(&self.shared.claude_hooks.root).take() else { return };
        let never = CancellationToken::new();
        let occasion = Occasion::new(&self.shared, AgentId::ROOT, &rights, &never).await;
        occasion.announce(ClaudeEvent::SessionEnd, &["other"], json!({"reason": "other"})).await;
    }
}
