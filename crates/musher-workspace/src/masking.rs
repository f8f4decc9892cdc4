//! What is done about secrets before and after every call of a tool.

use std::{path::PathBuf, sync::Arc};

use musher_host::task::blocking;
use musher_policy::expand_home;
use musher_protocol::{Action, BuiltinTool, Denial, Mode, ToolKind, ToolOutcome, ToolOutput};
use serde_json::Value;

use crate::{
    secrets::{Effort, is_wanted, variables},
    shell,
    tool::{Call, Halt},
};

/// Files that are looked at because one call or output names them.
const MAX_NAMED_FILES: usize = 64;

impl Call {
    /// Awaits `work`, which carries out `action`, and gives its outcome with no secret in it.
    pub(crate) async fn masking(
        &self,
        action: &Action,
        declared: Option<BuiltinTool>,
        work: impl Future<Output = ToolOutcome>,
    ) -> ToolOutcome {
        let (tool, arguments) = match action {
            Action::Call { name, arguments } => (name.as_str(), arguments.as_str()),
            Action::Verify(command) | Action::Shell(command) => (shell::NAME, command.as_str()),
            Action::Merge(..) => ("", ""),
        };
        let mut named = self.files_named_in(arguments);
        self.signals.cancel.run_until_cancelled(self.look(Effort::Known, named.clone())).await;
        // A tool that edits turns a placeholder back into its secret, or refuses it itself.
        let edits = declared.is_some_and(|it| it.kind == ToolKind::Edit);
        if !edits && let Some(placeholder) = self.shared.secrets.placeholder_in(arguments) {
            return Halt::Failed(format!(
                "The call did not run: `{placeholder}` stands for a secret. Have the program \
                 read the variable or file that holds it. To change that file, use edit."
            ))
            .into();
        }

        let mut outcome = work.await;
        let ToolOutcome::Done(output) = &mut outcome else { return outcome };
        named.extend(self.files_named_in(&output.text));
        // Only a program can create a file that neither the call nor its result names.
        let is_command = declared.is_some_and(|it| it.comes_with(shell::NAME));
        match (declared.is_some() && !is_command, named.is_empty()) {
            (true, true) => {}
            (true, false) => self.look(Effort::Known, named).await,
            (false, true) => self.look(Effort::Routine, named).await,
            // After a `cd`, a name alone does not say where the file is.
            (false, false) => self.look(Effort::Thorough, named).await,
        }
        self.shared.secrets.mask_output(output);
        let is_custom = self.shared.settings.is_custom(tool);
        let has_left = |arguments: Value| arguments["unsandboxed"] == true;
        if output.is_error
            && (is_command || is_custom)
            && self.rights.mode != Mode::Yolo
            && !serde_json::from_str(arguments).is_ok_and(has_left)
        {
            self.explain(tool, arguments, output).await;
        }
        outcome
    }

    /// Learns the secrets that this agent could come upon, and those in the `named` files.
    pub(crate) async fn look(&self, effort: Effort, named: Vec<PathBuf>) {
        let (shared, folder) = (Arc::clone(&self.shared), self.rights.workspace.clone());
        blocking(move || shared.secrets.look_from(&folder, effort, &named)).await;
    }

    /// The words of `text` that would be paths of `.env` and its like.
    pub(crate) fn files_named_in(&self, text: &str) -> Vec<PathBuf> {
        let words = text.split(|c: char| c.is_whitespace() || "\"'`\\:;,=|&<>(){}*".contains(c));
        let paths = words.chain([text]).map(AsRef::as_ref).filter(|path| is_wanted(path));
        let place = |path| Some(self.rights.workspace.join(expand_home(path)?));
        paths.take(MAX_NAMED_FILES).filter_map(place).collect()
    }

    /// Adds a line for the variables, and one for the hidden places, that a failure mentions.
    async fn explain(&self, tool: &str, command: &str, output: &mut ToolOutput) {
        let (call, command, printed) = (self.clone(), command.to_owned(), output.text.clone());
        let lines = blocking(move || {
            let mut names = variables::secret(&call.shared.settings);
            names.retain(|name| is_missed(name, &command, &printed));
            let said = format!("{command}\n{printed}");
            let places = call.shared.policy.hidden_places(&call.rights);
            let places = places.iter().map(|place| place.display().to_string());
            let rules = places.filter(|it| said.contains(it)).map(|it| format!("`read({it})`"));
            let table = call.rights.machine.as_ref().map(|name| format!("machines.{name}"));
            let pass_env = table.unwrap_or("sandbox".into()) + ".pass_env";
            let lists = [
                (names, "Commands get no secret variables", &*pass_env),
                (rules.collect(), "Commands cannot read credentials", "permissions.allow"),
            ];
            let lists = lists.into_iter().filter(|(items, ..)| !items.is_empty());
            Vec::from_iter(lists.map(|(items, cause, setting)| {
                format!("{cause}. The user can add {} to {setting}.", items.join(", "))
            }))
        });
        for line in lines.await {
            output.text += &format!("\n[{line}]");
            output.denied.push(Denial::new(tool, &line));
        }
    }
}

/// Whether `command` reads the variable `name`, or `printed` names it other than to show a value.
fn is_missed(name: &str, command: &str, printed: &str) -> bool {
    let is_in_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let mentions = |text: &str, is_meant: fn(&str, &str) -> bool| {
        let mut around =
            text.match_indices(name).map(|(at, _)| (&text[..at], &text[at + name.len()..]));
        around.any(|(before, after)| {
            !before.ends_with(is_in_word)
                && !after.starts_with(is_in_word)
                && is_meant(before, after)
        })
    };
    mentions(command, |before, _| ["$", "${", "printenv "].iter().any(|it| before.ends_with(it)))
        || mentions(printed, |before, after| {
            !after.starts_with('=') && !before.ends_with("[secret:")
        })
}

#[cfg(test)]
mod tests {
    use super::is_missed;

    #[test]
    fn a_variable_is_missed_only_where_something_wanted_its_value() {
        assert!(is_missed("DB", "psql ${DB}", "") && is_missed("DB", "make", "KeyError: 'DB'"));
        assert!(!is_missed("DB", "grep DB .env; echo $DB_HOST", "DB=[secret:DB]"));
    }
}
