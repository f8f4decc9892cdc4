//! The places in which runs happen side by side, each out of the others' sight.

use std::{
    cell::RefCell,
    env, fs,
    path::{Path, PathBuf},
};

use futures_util::future::join_all;
use musher_host::{Level, Scratch, disk, task::blocking};
use musher_protocol::Verification;
use musher_runtime::eval::{RunScript, copy, make_repository};
use tokio_util::sync::CancellationToken;

use super::task::{CHECK, SOLUTION, Task};
use crate::{context::Context, exit::Failure};

const SCRATCH_PREFIX: &str = "musher-eval-";
const APPLY_SOLUTION: &str = r#"git apply --whitespace=nowarn "$(dirname "$0")/solution.patch""#;

/// A temporary folder of benches, which is removed when this is dropped.
pub(super) struct Workshop {
    benches: Vec<Bench>,
    cancel: CancellationToken,
    _scratch: Scratch,
}

/// A place for one run at a time.
pub(super) struct Bench {
    /// Holds all that the present run has written, and is removed after it.
    folder: PathBuf,
    /// With a home in `folder`, from which the tasks and the other benches cannot be reached.
    pub(super) context: Context,
    pub(super) cancel: CancellationToken,
    check_limit_s: f64,
}

impl Workshop {
    /// No agent or check on its `count` benches can reach the `hidden` paths.
    pub(super) async fn open(
        context: &Context,
        count: usize,
        hidden: &[PathBuf],
        check_limit_s: f64,
        cancel: &CancellationToken,
    ) -> Result<Self, Failure> {
        if Level::available().await.map_err(Failure::usage)?.is_none() {
            return Err(Failure::usage(
                "there is no sandbox here to hide the checks from agents; `musher doctor` says why",
            ));
        }
        let unwritable = |error| Failure::failed(format!("{error}; set TMPDIR to another place"));
        blocking(|| {
            Scratch::abandoned_in(&env::temp_dir(), SCRATCH_PREFIX).for_each(|it| it.remove())
        })
        .await;
        let scratch =
            Scratch::temporary_in(&env::temp_dir(), SCRATCH_PREFIX).map_err(unwritable)?;
        if let Some(path) = hidden.iter().find(|path| scratch.path().starts_with(path)) {
            return Err(Failure::usage(format!(
                "agents must not see {}, which holds the temporary directory; set TMPDIR to \
                 another place",
                path.display()
            )));
        }

        let places = Vec::from_iter((1..=count).map(|n| scratch.path().join(format!("bench-{n}"))));
        places.iter().try_for_each(fs::create_dir).map_err(unwritable)?;
        let bench = |place: &PathBuf| {
            let (folder, others) = (place.join("run"), places.iter().filter(|it| *it != place));
            let home = context.home.apart(folder.join("home"), others.chain(hidden).cloned());
            let context = Context { home, ..context.clone() };
            Bench { folder, context, cancel: cancel.clone(), check_limit_s }
        };
        Ok(Self {
            benches: places.iter().map(bench).collect(),
            cancel: cancel.clone(),
            _scratch: scratch,
        })
    }

    /// Does `work` on each item, on the next free bench. Gives the results in the items' order,
    /// without those that had not finished when the work was cancelled.
    pub(super) async fn each<Item, Done>(
        &self,
        items: impl Iterator<Item = Item>,
        work: impl AsyncFn(&Bench, Item) -> Done,
    ) -> Vec<Done> {
        let (queue, results) = (RefCell::new(items.enumerate()), RefCell::new(Vec::new()));
        let next = || queue.borrow_mut().next().filter(|_| !self.cancel.is_cancelled());
        join_all(self.benches.iter().map(async |bench| {
            while let Some((index, item)) = next() {
                let done = Box::pin(work(bench, item)).await;
                if !self.cancel.is_cancelled() {
                    results.borrow_mut().push((index, done));
                }
                // What stays is reported when the bench is next used.
                _ = bench.clear().await;
            }
        }))
        .await;
        let mut results = results.into_inner();
        results.sort_by_key(|(index, _)| *index);
        results.into_iter().map(|(_, done)| done).collect()
    }
}

impl Bench {
    async fn clear(&self) -> Result<(), String> {
        let folder = self.folder.clone();
        blocking(move || disk::remove_all(&folder))
            .await
            .map_err(|error| format!("cannot remove {}: {error}", self.folder.display()))
    }

    /// Clears the bench, and gives an empty directory on it to work in.
    pub(super) async fn empty_workspace(&self) -> Result<PathBuf, String> {
        self.clear().await?;
        let workspace = self.folder.join("repo");
        disk::create_private(&workspace)
            .map_err(|error| format!("cannot make {}: {error}", workspace.display()))?;
        Ok(workspace)
    }

    /// Clears the bench, and gives a fresh copy of the task's repository on it.
    pub(super) async fn lay_out(&self, task: &Task) -> Result<PathBuf, String> {
        let workspace = self.empty_workspace().await?;
        let lay_out = async {
            copy(&task.repository(), &workspace).await?;
            make_repository(&workspace, &self.cancel).await
        };
        lay_out.await.map_err(|cause| format!("cannot copy the repository: {cause}"))?;
        Ok(workspace)
    }

    /// Brings the task's check to the bench and runs it. No agent may be at work there.
    pub(super) async fn check(
        &self,
        task: &Task,
        workspace: &Path,
    ) -> Result<Verification, String> {
        let checked = self.run_script(CHECK, &task.check, &task.check_files, workspace).await;
        checked.map_err(|cause| format!("cannot run the check: {cause}"))
    }

    pub(super) async fn apply_solution(&self, task: &Task, workspace: &Path) -> Result<(), String> {
        let patch = [task.folder.join(SOLUTION)];
        let applied = self.run_script("apply.sh", APPLY_SOLUTION, &patch, workspace).await?;
        let failure = || format!("{SOLUTION} does not apply:\n{}", applied.output);
        applied.passed.then_some(()).ok_or_else(failure)
    }

    /// Runs `text` as the script `name`, with copies of `files` beside it.
    async fn run_script(
        &self,
        name: &str,
        text: &str,
        files: &[PathBuf],
        workspace: &Path,
    ) -> Result<Verification, String> {
        let folder = Scratch::temporary_in(&self.folder, "check-").map_err(|it| it.to_string())?;
        for file in files {
            copy(file, &folder.path().join(file.file_name().unwrap_or_default())).await?;
        }
        let script = folder.path().join(name);
        fs::write(&script, text).map_err(|error| error.to_string())?;
        let runtime = self.context.start_runtime().map_err(|failure| failure.message)?;
        let request = RunScript { script, time_limit_s: self.check_limit_s };
        let outcome = runtime.run_script(workspace, request, &self.cancel).await;
        runtime.shut_down().await;
        outcome.map_err(|error| error.to_string())
    }
}
