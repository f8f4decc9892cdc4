//! Takes back what sandboxed commands do to protected paths and to nested repositories' hooks.
//!
//! Each workspace or worktree in which one has run has a baseline. It is reviewed after each such
//! command and while jobs run. What changes while none runs is accepted.

mod history;
mod outside;
mod protection;
mod review;
mod shield;
mod verdicts;

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use futures_util::future::join_all;
use musher_host::task::{Task, blocking};
use musher_policy::Policy;
use musher_protocol::{AgentId, Mode, Rights, Seq, ToolOutcome, lock};
use tokio_util::sync::CancellationToken;

pub(crate) use outside::Outside;
pub(crate) use review::Command;
use review::{Guard, Role};

use super::{Context, spans::Book};
use crate::network::Network;

/// Stands for the call of an undo. No record has it.
const UNDO: Seq = Seq::MAX;

pub(crate) struct Guards {
    means: Arc<Means>,
    by_root: Mutex<HashMap<PathBuf, Post>>,
}

/// What all of a session's guards use.
struct Means {
    context: Arc<Context>,
    policy: Policy,
    network: Arc<Network>,
    book: Arc<Book>,
    outside: outside::Memory,
}

struct Post {
    guard: Arc<Guard>,
    /// Those who have made a call there, and have not been released.
    agents: HashSet<AgentId>,
    _patrol: Task<()>,
}

/// What a call has to do with protected paths, other than by starting a command.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Concern {
    None,
    /// It writes the files that its result names.
    Edit,
    /// It reports on a job.
    Job,
}

impl Guards {
    pub(super) fn new(book: Arc<Book>, policy: Policy, network: Arc<Network>) -> Self {
        let (context, outside) = (Arc::clone(&book.context), Default::default());
        let means = Arc::new(Means { context, policy, network, book, outside });
        Self { means, by_root: Mutex::default() }
    }

    fn of(&self, root: &Path, agent: AgentId) -> Arc<Guard> {
        let mut by_root = lock(&self.by_root);
        let post = by_root.entry(root.into()).or_insert_with(|| {
            let guard = Arc::new(Guard::new(&self.means, root));
            Post {
                _patrol: Task::spawn(Arc::clone(&guard).patrol()),
                guard,
                agents: HashSet::new(),
            }
        });
        post.agents.insert(agent);
        Arc::clone(&post.guard)
    }

    /// Does the `work` of the call `serial`, and adds to its result what was taken back from `agent`.
    pub(crate) async fn around(
        &self,
        agent: AgentId,
        serial: Seq,
        rights: &Rights,
        concern: Concern,
        cancel: &CancellationToken,
        work: impl Future<Output = ToolOutcome>,
    ) -> ToolOutcome {
        let guard = self.of(&rights.workspace, agent);
        let _visit = guard.visit(serial);
        // Without one of these, the policy lets no tool write a protected path.
        let is_allowed = rights.mode == Mode::Yolo || !rights.approved.is_empty();
        if concern == Concern::Edit && is_allowed {
            guard.begin(serial, Role::Editing).await;
        }
        let mut outcome = work.await;
        if let ToolOutcome::Done(output) = &mut outcome {
            if guard.end(serial, &output.files_written) || concern == Concern::Job {
                cancel.run_until_cancelled(guard.catch_up()).await;
            }
            guard.take_notes(agent).iter().for_each(|note| output.text += &format!("\n[{note}]"));
        }
        outcome
    }

    /// Readies the guard for a sandboxed command of `agent` that is about to start in `root`, for
    /// the call `serial`. Mounts keep it from changing the paths `read_only`.
    pub(crate) async fn admit(
        &self,
        root: &Path,
        agent: AgentId,
        serial: Option<Seq>,
        read_only: Vec<PathBuf>,
    ) -> Result<Command, String> {
        self.of(root, agent).admit(agent, serial, read_only).await.map_err(|cause| {
            format!("The command did not start, since protected paths cannot be guarded: {cause}.")
        })
    }

    /// Takes the baseline of the session's folder ahead of the first command.
    pub(crate) async fn prepare(&self, cancel: CancellationToken) {
        self.of(&self.means.context.snapshots.workspace, AgentId::ROOT).prepare(cancel).await;
    }

    /// Reviews the sandboxed commands so far, so that later changes are not taken for theirs.
    pub(crate) async fn catch_up(&self, root: &Path, agent: AgentId) {
        self.of(root, agent).catch_up().await;
    }

    /// Does `work` for the user, and accepts all that it changes in the session's folder.
    pub(crate) async fn excuse<T>(&self, work: impl Future<Output = T>) -> T {
        let guard = self.of(&self.means.context.snapshots.workspace, AgentId::ROOT);
        let _visit = guard.visit(UNDO);
        guard.begin(UNDO, Role::Undoing).await;
        let outcome = work.await;
        guard.end(UNDO, &[]);
        guard.catch_up().await;
        outcome
    }

    /// Finishes the reviews of the session's folder that crashed processes left undone.
    pub(crate) async fn recover(&self) {
        let means = Arc::clone(&self.means);
        blocking(move || review::recover(&means, &means.context.snapshots.workspace)).await;
    }

    pub(crate) async fn release(&self, agent: AgentId) {
        let mut left = Vec::new();
        lock(&self.by_root).retain(|root, post| {
            let was_there = post.agents.remove(&agent);
            let is_last = post.agents.is_empty() && *root != self.means.context.snapshots.workspace;
            left.extend(was_there.then(|| (Arc::clone(&post.guard), is_last)));
            !is_last
        });
        for (guard, is_last) in left {
            if is_last {
                guard.close().await
            } else {
                guard.catch_up().await
            }
            guard.take_notes(agent);
        }
    }

    pub(super) async fn close(&self) {
        let guards: Vec<_> = lock(&self.by_root).drain().map(|(_, post)| post.guard).collect();
        join_all(guards.iter().map(Guard::close)).await;
    }
}
