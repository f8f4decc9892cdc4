//! Adds to a call's result the instructions that it has reached.

use std::sync::Arc;

use musher_agents::{Gate, Instructions, Places, Survey};
use musher_host::task::blocking;
use musher_protocol::{Action, Rights, ToolOutput};

use crate::{catalog::gated, services::Services};

/// Every import from outside the project that `musher trust` can allow. It blocks.
pub fn import_claims(places: &Places) -> impl Iterator<Item = String> + use<> {
    // Nothing that is read here is shown, and an import's own imports are claims too.
    let gate = Gate { trusts: &|_| true, may_show: &|_| true };
    Instructions::load(places, gate).survey(gate).claims.into_iter()
}

impl Services {
    /// The kernel drops what the agent has had already.
    pub(crate) async fn guide(
        self: &Arc<Self>,
        rights: Rights,
        action: Action,
        output: &mut ToolOutput,
    ) {
        let Action::Call { name, arguments } = action else { return };
        let has_run = !output.is_error || output.command.is_some();
        if !has_run || musher_workspace::builtin_tools().all(|tool| tool.name != name) {
            return;
        }
        let (services, written) = (Arc::clone(self), output.files_written.clone());
        let (guidance, problems) = blocking(move || {
            let Self { catalog, workspace, .. } = &*services;
            let (folder, places) =
                (&rights.workspace, workspace.places_of(&rights, &arguments, &written));
            if places.is_empty() {
                return Default::default();
            }
            gated(&catalog.settings, workspace, folder, |gate| {
                catalog.instructions.reached(folder, &places, gate)
            })
        })
        .await;
        output.guidance.extend(guidance);
        problems.into_iter().for_each(|problem| self.warn(problem.message));
    }

    /// It blocks.
    pub(crate) fn survey_instructions(&self) -> Survey {
        let Self { catalog, workspace, cwd, .. } = self;
        gated(&catalog.settings, workspace, cwd, |gate| catalog.instructions.survey(gate))
    }
}
