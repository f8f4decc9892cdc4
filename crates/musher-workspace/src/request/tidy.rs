//! Removing what old sessions have left.

use std::{sync::Arc, time::SystemTime};

use musher_host::task::blocking;
use musher_protocol::{AgentId, SessionId};
use serde::{Deserialize, Serialize};

use super::Request;
use crate::{Signals, Workspace, shell, worktree::resting};

/// Remove what holds nobody's work: package caches, and the remains of crashes.
#[derive(Debug, Serialize, Deserialize)]
pub struct ClearLitter {
    /// What has been used since then stays.
    pub before: SystemTime,
}

impl Request for ClearLitter {
    type Outcome = ();

    async fn serve(self, workspace: &Workspace, _: Signals) {
        resting::clear_litter(&workspace.shared, self.before).await;
        let caches = workspace.shared.settings.caches_dir.clone();
        blocking(move || shell::remove_unused_caches(&caches, self.before)).await;
    }
}

/// List the worktrees of all sessions whose agents ended some time ago.
#[derive(Debug, Serialize, Deserialize)]
pub struct FindResting {
    /// That time.
    pub before: SystemTime,
}

impl Request for FindResting {
    type Outcome = Vec<(SessionId, AgentId)>;

    async fn serve(self, workspace: &Workspace, _: Signals) -> Self::Outcome {
        let shared = Arc::clone(&workspace.shared);
        blocking(move || resting::find(&shared.settings, self.before)).await
    }
}

/// Remove the folder of such a worktree, if its ref holds all of its work.
#[derive(Debug, Serialize, Deserialize)]
pub struct Retire {
    /// No process may have it open.
    pub session: SessionId,
    /// The worktree's owner.
    pub agent: AgentId,
}

impl Request for Retire {
    type Outcome = Result<(), String>;

    async fn serve(self, workspace: &Workspace, _: Signals) -> Self::Outcome {
        resting::retire(&workspace.shared, self.session, self.agent).await
    }
}
