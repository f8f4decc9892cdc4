//! A `bash` call that starts with `apply_patch`.

use musher_protocol::{APPLY_PATCH, Action, Rights, ToolOutcome, ToolOutput};
use serde_json::Value;

use crate::{Workspace, files::patch::typed::TypedPatch, shell, tool::Call};

impl Workspace {
    /// Makes it a call of `apply_patch`, and then one of `bash` for any commands that follow.
    pub(crate) async fn patch_and_run(&self, call: Call, typed: TypedPatch) -> ToolOutcome {
        if call.rights.lacks_editing {
            let reason = "A patch takes the tools `edit` and `write`, and you do not have both.";
            return ToolOutcome::Done(ToolOutput::denial(APPLY_PATCH, reason));
        }
        let action = |name: &str, arguments: Value| Action::Call {
            name: name.into(),
            arguments: arguments.to_string(),
        };
        let outcome = self.act(&call, &action(APPLY_PATCH, typed.patch)).await;
        let (mut patched, rest) = match (outcome, typed.rest) {
            (ToolOutcome::Done(patched), Some(rest)) => (patched, rest),
            (outcome, _) => return outcome,
        };
        if patched.is_error {
            patched.text += "\n[The commands after the patch did not run.]";
            return ToolOutcome::Done(patched);
        }
        let call = Call { rights: Rights { approved: Vec::new(), ..call.rights }, ..call };
        // A question would have this call made again, and the patch applied twice.
        let ToolOutcome::Done(ran) = self.act(&call, &action(shell::NAME, rest)).await else {
            let key = (call.agent, call.serial);
            self.shared.shell.jobs.end(key..=key).await;
            patched.text += "\n[The commands after the patch need approval, and did not finish. \
                             Run them in a call of their own.]";
            return ToolOutcome::Done(patched);
        };
        patched.text.extend(["\n", &ran.text]);
        patched.denied.extend(ran.denied);
        let ToolOutput { is_error, command, directory, .. } = ran;
        ToolOutcome::Done(ToolOutput { is_error, command, directory, ..patched })
    }
}
