//! A `bash` call that starts with `apply_patch`.

use musher_policy::expand_home;
use musher_protocol::{APPLY_PATCH, Action, Rights, ToolOutcome, ToolOutput, path};
use serde_json::Value;

use super::bash::is_folder;
use crate::{
    Workspace,
    files::patch::typed::TypedPatch,
    shell::{self, directory},
    tool::Call,
};

impl Workspace {
    /// Makes it a call of `apply_patch`, and then one of `bash` for any commands that follow.
    pub(crate) async fn patch_and_run(&self, call: Call, typed: TypedPatch) -> ToolOutcome {
        if call.rights.lacks_editing {
            let reason = "A patch takes the tools `edit` and `write`, and you do not have both.";
            return ToolOutcome::Done(ToolOutput::denial(APPLY_PATCH, reason));
        }
        let entered = typed.entered.as_deref().and_then(expand_home);
        let entered = entered.map(|it| path::tidy(&call.rights.workspace.join(it)));
        if let Some(folder) = &entered
            && !is_folder(&call, folder).await
        {
            let error =
                format!("cd: {}: No such directory. Nothing was changed.", folder.display());
            return ToolOutcome::Done(ToolOutput::error(error));
        }
        let action = |name: &str, arguments: Value| Action::Call {
            name: name.into(),
            arguments: arguments.to_string(),
        };
        let outcome = self.act(&call, &action(APPLY_PATCH, typed.patch)).await;
        let (mut patched, rest) = match (outcome, typed.rest) {
            (ToolOutcome::Done(patched), Some(rest)) => (patched, rest),
            (ToolOutcome::Done(mut patched), None) => {
                let inside =
                    entered.as_ref().and_then(|it| it.strip_prefix(&call.rights.workspace).ok());
                if let Some(end) = inside.filter(|it| *it != call.rights.directory) {
                    let note = directory::enter(&mut patched, end.into());
                    patched.text += &format!("\n[{note}]");
                }
                return ToolOutcome::Done(patched);
            }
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
            self.shared.machines.end_command(call.agent, call.serial).await;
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
