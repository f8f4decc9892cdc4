//! When the workspace is surveyed, and who is told of it.

use std::{sync::Arc, time::SystemTime};

use musher_agents::{Situation, Today};
use musher_host::task::blocking;
use musher_kernel::Kernel;
use musher_protocol::Surroundings;
use musher_workspace::{Signals, request::Survey};

use crate::{lock, services::Services};

impl Services {
    /// The last part of a new agent's system prompt.
    pub(crate) async fn surroundings(&self, situation: Situation) -> String {
        situation.describe(&self.surveyed().await)
    }

    /// What was found for the present prompt.
    pub(crate) async fn surveyed(&self) -> Surroundings {
        let surveyed = Arc::clone(&lock(&self.surveyed));
        surveyed.get_or_init(|| self.survey(true)).await.clone()
    }

    /// For a new prompt: the command that tells the root, if it finds itself in another situation.
    pub(crate) async fn survey_again(self: &Arc<Self>) -> impl FnOnce(&mut Kernel) + Send + use<> {
        *lock(&self.surveyed) = Arc::default();
        let (services, found) = (Arc::clone(self), self.survey(false).await);
        let today = blocking(|| Today::at(SystemTime::now())).await;
        move |kernel| {
            kernel.survey(|mode, is_attended| {
                let root =
                    Situation { today, mode, is_attended, is_root: true, is_in_worktree: false };
                services.masked(root.conditions(&found))
            });
        }
    }

    async fn survey(&self, lists_files: bool) -> Surroundings {
        Box::pin(self.workspace.run(Survey { lists_files }, Signals::default())).await
    }
}
