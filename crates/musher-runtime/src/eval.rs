//! What `musher eval` needs besides sessions.

use std::path::Path;

use musher_protocol::{SessionId, Verification};
use musher_workspace::Signals;
pub use musher_workspace::eval::{RunScript, copy, make_repository, places_of};
use tokio_util::sync::CancellationToken;

use crate::{Editor, Error, Runtime, runtime::workspace};

impl Runtime {
    /// Runs a script in `cwd`, in a sandbox of its own such as a session there would have. Nothing
    /// that it started is running on return.
    pub async fn run_script(
        &self,
        cwd: &Path,
        request: RunScript,
        cancel: &CancellationToken,
    ) -> Result<Verification, Error> {
        let id = SessionId::from_random(0);
        let services = self.services(id, workspace(cwd)?, &[], Editor::default()).await?;
        let signals = Signals { cancel: cancel.clone(), ..Signals::default() };
        let outcome = Box::pin(services.workspace.run(request, signals)).await;
        services.workspace.close().await;
        outcome.map_err(Error::Usage)
    }
}
