//! Chooses the machine for a sub-agent, and tells the kernel of waits for a place there.

use musher_kernel::{Lineage, OpId, Outcome, Wanted};
use musher_protocol::Backend;
use serde_json::Value;
use tokio::sync::{mpsc, watch};

use crate::services::Services;

/// An operation, and the place that it waits for now.
pub(crate) type Queueing = (OpId, Option<String>);

impl Services {
    /// The other machine on which a new agent has its own worktree.
    pub(crate) fn machine_for(
        &self,
        lineage: &Lineage,
        wanted: &Wanted,
        is_isolated: bool,
        backend: &Backend,
    ) -> Result<Option<String>, String> {
        let (settings, parents) = (&self.catalog.settings, &lineage.rights.machine);
        if backend.program().is_some() {
            return match wanted.machine.is_some() || (parents.is_some() && !is_isolated) {
                true => Err("another program works only on the user's own machine; give it \
                             `isolation: \"worktree\"` and no `machine`"
                    .into()),
                false => Ok(None),
            };
        }
        let named = wanted.machine.as_ref().or(parents.as_ref()).or(settings.machine.as_ref());
        let Some(name) = named.filter(|_| is_isolated) else { return Ok(None) };
        settings.check_machine(name).map_err(|error| error.to_string())?;
        Ok(Some(name.clone()))
    }

    /// The part of a system prompt that names the machines, if there are any.
    pub(crate) fn list_machines(&self) -> Option<String> {
        let settings = &self.catalog.settings;
        let names = Vec::from_iter(settings.extensions.machines.iter().map(|it| it.name.as_str()));
        let usual = settings.machine.as_deref().map(Value::from);
        let usual = usual.map(|name| format!(" Worktrees go to {name} by default."));
        (!names.is_empty()).then(|| {
            format!(
                "\n\nA task's `machine` gives it a worktree on one of these, for heavy builds and \
                 tests: {}.{}",
                Value::from(names),
                usual.unwrap_or_default()
            )
        })
    }
}

/// Awaits `operation`, and passes on each `place` that it waits for.
pub(crate) async fn report_queueing(
    op: OpId,
    mut place: watch::Receiver<Option<String>>,
    reports: mpsc::Sender<Queueing>,
    operation: impl Future<Output = Outcome>,
) -> Outcome {
    let report = async {
        while place.changed().await.is_ok() {
            let place = place.borrow_and_update().clone();
            _ = reports.send((op, place)).await;
        }
        std::future::pending().await
    };
    tokio::select! { outcome = operation => outcome, never = report => never }
}
