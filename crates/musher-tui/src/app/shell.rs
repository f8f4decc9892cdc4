//! `!COMMAND`: the person's own shell commands.

use musher_protocol::{
    AgentId,
    api::{Command, ShellRun},
};

use super::{App, Call, exchange::Draft};

/// Commands and prompts that wait for one command.
const MAX_WAITING: usize = 64;
pub(super) const STILL_RUNNING: &str = "Your command is still running. Esc stops it.";

/// The command that is running.
pub(super) struct Running {
    pub(super) command: String,
    /// What the person has sent since, which may depend on it.
    pub(super) waiting: Vec<Call>,
}

impl App {
    /// Whether the editor holds a command. A long paste is somebody else's text, and never is one.
    pub(super) fn is_writing_command(&self) -> bool {
        self.editor.field.text().starts_with('!')
    }

    /// Runs `line`, less its `!`.
    pub(super) fn run_in_shell(&mut self, line: String) {
        let command = line[1..].trim().to_owned();
        self.view(AgentId::ROOT);
        let draft = Draft { text: line, ..Draft::default() };
        self.call_after_command(Call::new(ShellRun { command }).keeping(draft));
    }

    pub(super) fn call_after_command(&mut self, call: Call) {
        match (&mut self.shell, &call.request.command) {
            (Some(running), _) if running.waiting.len() == MAX_WAITING => {
                self.give_back(call.draft, STILL_RUNNING);
            }
            (Some(running), _) => running.waiting.push(call),
            (None, Command::ShellRun(ShellRun { command })) => {
                self.shell = Some(Running { command: command.clone(), waiting: Vec::new() });
                self.call(call);
            }
            (None, _) => self.call(call),
        }
    }

    pub(super) fn end_command(&mut self) {
        for call in self.shell.take().into_iter().flat_map(|ended| ended.waiting) {
            self.call_after_command(call);
        }
    }
}
