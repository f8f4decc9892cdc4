//! The checks between an agent's saying that it is done and its being `completed`.

use musher_protocol::{
    Action, AgentId, Check, Purpose, Record, Source, ToolOutput, ToolRequest, Verification,
    limits::{MAX_OUTPUT_CORRECTIONS, MAX_VERIFY_CORRECTIONS},
    text::shorten,
};
use serde_json::Value;

use crate::{Kernel, Work, kernel::Duty, state::Turn};

/// Bytes of open items that a reminder repeats.
const MAX_REMINDED_BYTES: usize = 4000;

impl Kernel {
    /// Starts the first check that the answer has not passed. Tells whether there was one.
    pub(crate) fn start_next_check(&mut self, id: AgentId) -> bool {
        if self.remind_of_todos(id) {
            return true;
        }
        let task = self.state.task(id);
        if let (Some(schema), Turn::Answered { output: None, .. }) =
            (&task.terms.output_schema, &task.turn)
        {
            let (schema, answer) = (schema.clone(), task.notes.last().to_owned());
            self.start(id, Duty::CheckOutput, Work::CheckOutput { schema, answer });
        } else if let (Some(_), Turn::Answered { is_verified: false, .. }) =
            (&task.terms.verify, &task.turn)
        {
            self.start_verify(id);
        } else {
            return self.start_stop_hooks(id);
        }
        true
    }

    pub(crate) fn start_verify(&mut self, id: AgentId) {
        let task = self.state.task(id);
        let Some(command) = task.terms.verify.clone() else { return };
        let rights = self.rights_with(id, &task.verify_answers);
        let request =
            ToolRequest { agent: id, serial: task.reply, rights, action: Action::Verify(command) };
        self.start(id, Duty::Verify { serial: request.serial }, Work::Tool(request));
    }

    /// Sends a sub-agent back to its open items, once, if it may take another turn.
    fn remind_of_todos(&mut self, id: AgentId) -> bool {
        let agent = self.state.agent(id);
        let open = agent.open_todos();
        if id.is_root()
            || open.is_empty()
            || agent.task.is_reminded
            || self.budget_spent(id).is_some()
        {
            return false;
        }
        let reminder = format!(
            "[musher] Your todo list has open items: {}\nFinish them and update the list, or say \
             why not. Then give your whole final answer again.",
            shorten(&Value::from(open).to_string(), MAX_REMINDED_BYTES),
        );
        self.tell(id, Source::Reminder, reminder, Vec::new());
        true
    }

    /// Drops the checks in flight, because their verdict would be out of date.
    pub(crate) fn cancel_checks(&mut self, id: AgentId) {
        self.cancel(id, |duty| {
            matches!(duty, Duty::Verify { .. } | Duty::CheckOutput | Duty::StopHooks)
        });
        self.withdraw_moot_approval(id, Purpose::Verify);
    }

    pub(crate) fn take_output_check(&mut self, id: AgentId, checked: Result<Value, String>) {
        self.record(id, Record::Checked(Check::Output(checked.clone())));
        let Err(problem) = checked else { return };
        if self.state.task(id).output_failures > MAX_OUTPUT_CORRECTIONS {
            return self.fail(id, format!("the answer does not match output_schema: {problem}"));
        }
        let correction = format!(
            "[musher] Your answer does not match the required JSON Schema: {problem}\n\
             Answer again with the corrected JSON and nothing else."
        );
        self.tell(id, Source::Correction, correction, Vec::new());
    }

    pub(crate) fn take_verification(&mut self, id: AgentId, output: ToolOutput) {
        for denial in output.denied {
            self.record(id, Record::Denied(denial));
        }
        let exit_code = output.command.as_ref().and_then(|run| run.exit_code);
        let passed = exit_code == Some(0);
        let verification = Verification { passed, exit_code, output: output.text.clone() };
        self.record(id, Record::Checked(Check::Verify(verification)));
        let failures = self.state.task(id).verify_failures;
        match output.command {
            _ if passed => {}
            // The agent cannot mend a refusal.
            None => self.fail(id, format!("verify could not run: {}", output.text)),
            Some(run) if failures > MAX_VERIFY_CORRECTIONS => {
                self.fail(id, format!("verify (`{}`) failed {failures} times", run.command));
            }
            Some(run) => {
                // As JSON, so that nothing the command printed can pass for a message.
                let failure = serde_json::json!({
                    "command": run.command, "exit_code": exit_code, "output": output.text,
                });
                let correction = format!(
                    "[musher] The task is not done: its verify command failed. Mend the cause, \
                     then answer again.\n{failure}"
                );
                self.tell(id, Source::Correction, correction, Vec::new());
            }
        }
    }
}
