//! Runs the calls of one reply: those that only look run together, those that change run alone.

use musher_protocol::{
    Action, AgentId, BuiltinTool, CommandRun, DELEGATE_TASK, Denial, MERGE_SUBAGENT, RUN_WORKFLOW,
    Record, Seq, Status, ToolCall, ToolOutput, ToolRequest,
    limits::MAX_PARALLEL_CALLS,
    text::{headline, suggest},
};
use serde_json::Value;

use crate::{
    Effect, Kernel, Work,
    kernel::Duty,
    state::{Answers, Batch, Call, Stage},
    tools::acts_on_children,
};

const MAX_SUBJECT_CHARS: usize = 120;
/// JSON parsers limit nesting, and an event wraps a call's arguments in further objects.
const MAX_ARGUMENT_DEPTH: usize = 32;

impl Kernel {
    pub(crate) fn advance_calls(&mut self, id: AgentId) {
        self.answer_question_by_steer(id);
        while let Some(index) = self.next_call(id) {
            self.start_call(id, index, self.meant(id, index));
        }
        self.advance_waits(id);
    }

    pub(crate) fn start_call(&mut self, id: AgentId, index: usize, call: ToolCall) {
        let ToolCall { id: call_id, name, arguments } = call;
        let arguments = typed(&arguments);
        let subject = subject(self.declaration(&name), &arguments);
        self.record(id, Record::CallStarted { index, id: call_id, name, subject, arguments });
        self.dispatch(id, index);
    }

    fn declaration(&self, name: &str) -> Option<&BuiltinTool> {
        self.settings.tools.iter().find(|tool| tool.name == name)
    }

    /// The call as tools, hooks and events get it: with the arguments under its tool's own names.
    pub(crate) fn meant(&self, id: AgentId, index: usize) -> ToolCall {
        let mut call = self.call(id, index).call.clone();
        let tool = self.declaration(&call.name).filter(|_| !self.is_program(id));
        if let Some(arguments) = tool.and_then(|tool| tool.restate(&call.arguments)) {
            call.arguments = arguments;
        }
        call
    }

    /// The first pending call, if the open calls before it let it start.
    fn next_call(&self, id: AgentId) -> Option<usize> {
        let calls = &self.state.task(id).batch()?.calls;
        let index = calls.iter().position(|call| call.stage == Stage::Pending)?;
        let (next, before) = (&calls[index], &calls[..index]);
        let mut open = before.iter().filter(|call| call.stage != Stage::Finished);
        // A hook must not let a later call overtake the one that it is judging.
        let may_start = if self.awaits_hook(id) {
            false
        } else if self.may_change(id, next) {
            open.next().is_none()
        } else {
            !open.any(|call| self.may_change(id, call) || awaits_assignment(next, call))
                && before.iter().filter(|call| call.stage == Stage::Started).count()
                    < MAX_PARALLEL_CALLS
        };
        may_start.then_some(index)
    }

    pub(crate) fn awaits_hook(&self, id: AgentId) -> bool {
        self.ops_of(id).any(|(_, op)| matches!(op.duty, Duty::Hook(_)))
    }

    /// Takes up a call that has been recorded as started.
    pub(crate) fn dispatch(&mut self, id: AgentId, index: usize) {
        if self.is_program(id) {
            return self.follow(id, index);
        }
        let call = &self.call(id, index).call;
        let profile = self.state.profile_of(id);
        // An agent too deep to be offered `delegate_task` is better told so than told of no such tool.
        let is_too_deep = call.name == DELEGATE_TASK && self.is_too_deep(id);
        if profile.tool(&call.name).is_none() && !profile.mcp.allows(&call.name) && !is_too_deep {
            let names: Vec<_> = profile.tools.iter().map(|tool| tool.name.as_str()).collect();
            let (name, hint) = (headline(&call.name, 64), suggest(&call.name, &names));
            return self.refuse_call(id, index, format!("You have no tool named `{name}`. {hint}"));
        }
        if self.settings.hooked_before.contains(&call.name) {
            let rights = self.rights_with(id, &self.call(id, index).answers);
            self.start(id, Duty::Hook(index), Work::BeforeCall(rights, self.meant(id, index)));
        } else {
            self.carry_out(id, index);
        }
    }

    pub(crate) fn carry_out(&mut self, id: AgentId, index: usize) {
        let call = self.meant(id, index);
        match self.run_builtin(id, index, &call).or_else(|| self.read_result(id, index, &call)) {
            Some(Ok(())) => {}
            Some(Err(error)) => self.fail_call(id, index, error),
            None => {
                let action = match self.is_workflow(id) {
                    true => Action::Shell(command_of(&call).unwrap_or_default()),
                    false => Action::Call { name: call.name, arguments: call.arguments },
                };
                self.start_tool(id, index, Duty::Call(index), action);
            }
        }
    }

    pub(crate) fn start_tool(&mut self, id: AgentId, index: usize, duty: Duty, action: Action) {
        let call = self.call(id, index);
        let rights = self.rights_with(id, &call.answers);
        let request = ToolRequest { agent: id, serial: call.serial, rights, action };
        self.start(id, duty, Work::Tool(request));
    }

    pub(crate) fn finish_call(
        &mut self,
        id: AgentId,
        index: usize,
        output: ToolOutput,
        mail: Vec<Seq>,
    ) {
        let call = &self.call(id, index).call;
        if self.settings.hooked_after.contains(&call.name) && !self.is_program(id) {
            self.effect(Effect::AfterCall(
                id,
                self.rights_of(id),
                self.meant(id, index),
                output.clone().into(),
            ));
        }
        self.record_result(id, index, output, mail);
    }

    /// Finishes a call that was not carried out, and of which no hook is therefore told.
    pub(crate) fn refuse_call(&mut self, id: AgentId, index: usize, error: impl Into<String>) {
        self.record_result(id, index, ToolOutput::error(error), Vec::new());
    }

    /// As [`Kernel::refuse_call`], for a call that was not allowed.
    pub(crate) fn deny_call(&mut self, id: AgentId, index: usize, error: String, denial: Denial) {
        let output = ToolOutput { denied: vec![denial], ..ToolOutput::error(error) };
        self.record_result(id, index, output, Vec::new());
    }

    fn record_result(&mut self, id: AgentId, index: usize, mut output: ToolOutput, mail: Vec<Seq>) {
        self.state.agent(id).guided.drop_known(&mut output.guidance);
        let call = &self.call(id, index).call;
        let (call_id, name) = (call.id.clone(), call.name.clone());
        let (halt, output) = (output.halt.take(), output.into());
        self.record(id, Record::CallFinished { index, id: call_id.clone(), name, output, mail });
        self.queue_for_script(id, call_id);
        if halt.is_some() {
            self.stop(id, Status::Interrupted, halt);
        }
    }

    pub(crate) fn answer_call(&mut self, id: AgentId, index: usize, text: impl Into<String>) {
        self.finish_call(id, index, ToolOutput::text(text), Vec::new());
    }

    pub(crate) fn fail_call(&mut self, id: AgentId, index: usize, error: impl Into<String>) {
        self.finish_call(id, index, ToolOutput::error(error), Vec::new());
    }

    /// Gives up a call whose operation is gone. It is never run again, and neither are the calls
    /// after it, which may have counted on it.
    pub(crate) fn cut_off_call(&mut self, id: AgentId, index: usize, cause: &str) {
        let error = cut_off(cause);
        if let Call { answers: Answers { has_begun: true, .. }, serial, .. } = *self.call(id, index)
        {
            self.effect(Effect::EndCommand(id, serial));
        }
        let command = command_of(&self.meant(id, index));
        let command = command.map(|command| CommandRun { command, exit_code: None });
        self.finish_call(id, index, ToolOutput { command, ..ToolOutput::error(error) }, Vec::new());
        self.skip_pending_calls(id, "an earlier call was cut off");
    }

    pub(crate) fn skip_pending_calls(&mut self, id: AgentId, reason: &str) {
        for index in self.calls_where(id, |stage| *stage == Stage::Pending) {
            // A program does not wait for Musher before it runs a call.
            let error =
                if self.is_program(id) { cut_off(reason) } else { format!("Not run: {reason}.") };
            self.refuse_call(id, index, error);
        }
    }

    pub(crate) fn calls_where(&self, id: AgentId, test: impl Fn(&Stage) -> bool) -> Vec<usize> {
        self.state.task(id).batch().map(|batch| batch.indexes(test)).unwrap_or_default()
    }

    pub(crate) fn may_change(&self, id: AgentId, call: &Call) -> bool {
        self.is_program(id) || self.state.profile_of(id).changes(&call.call.name)
    }

    /// Whether the call is simply made again if it is cut off. A merge applies whole or not at all,
    /// and a script could not look into one as a model can.
    pub(crate) fn is_repeatable(&self, id: AgentId, call: &Call) -> bool {
        !self.may_change(id, call) || (self.is_workflow(id) && call.call.name == MERGE_SUBAGENT)
    }

    /// The batch of an agent that is known to have an open call.
    pub(crate) fn batch(&self, id: AgentId) -> &Batch {
        self.state.task(id).batch().expect("a batch stays open until its last call finishes")
    }

    pub(crate) fn call(&self, id: AgentId, index: usize) -> &Call {
        &self.batch(id).calls[index]
    }
}

fn cut_off(cause: &str) -> String {
    format!("This call was cut off: {cause}. It may have had effects, so look before repeating it.")
}

fn command_of(call: &ToolCall) -> Option<String> {
    let arguments: Value = serde_json::from_str(&call.arguments).ok()?;
    arguments["command"].as_str().filter(|_| call.name == "bash").map(String::from)
}

/// A call that looks at the children must find those that an earlier call is about to start.
fn awaits_assignment(next: &Call, earlier: &Call) -> bool {
    let is_assigning = [DELEGATE_TASK, RUN_WORKFLOW].contains(&&*earlier.call.name)
        && earlier.stage == Stage::Started;
    is_assigning && acts_on_children(&next.call.name)
}

/// JSON text as a record or an event can carry it.
pub(crate) fn typed(arguments: &str) -> Value {
    let parsed = serde_json::from_str(arguments).ok();
    parsed.filter(|it| depth(it) <= MAX_ARGUMENT_DEPTH).unwrap_or_else(|| arguments.into())
}

fn depth(value: &Value) -> usize {
    let items = value.as_array().into_iter().flatten();
    let fields = value.as_object().into_iter().flat_map(|fields| fields.values());
    1 + items.chain(fields).map(depth).max().unwrap_or(0)
}

/// What a call is about: the argument that its tool declares, or else a likely one, as for an MCP
/// tool.
fn subject(tool: Option<&BuiltinTool>, arguments: &Value) -> String {
    if let Some(summary) = tool.and_then(|tool| (tool.summary)(arguments)) {
        return headline(&summary, MAX_SUBJECT_CHARS);
    }
    let declared = tool.and_then(|tool| tool.subject);
    let likely = ["command", "pattern", "path", "url", "goal", "question", "name", "query"];
    let text = declared.into_iter().chain(likely).find_map(|name| arguments[name].as_str());
    headline(text.unwrap_or_default(), MAX_SUBJECT_CHARS)
}
