//! The files and processes of `musher eval`: a task's fresh copy, and its scripts.

use std::path::{Path, PathBuf};

use musher_host::{disk, task::blocking};
use musher_protocol::{Mode, Rights, Verification, limits::duration, path::real};
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use crate::{
    Request, Signals, Workspace,
    git::{Git, Repository},
    shell, tree,
};

/// Copies a file or folder, with the links inside it as links.
pub async fn copy(source: &Path, target: &Path) -> Result<(), String> {
    let (source, target) = (real(source), target.to_owned());
    blocking(move || tree::copy_all(&source, &target).map_err(tree::about(&source))).await
}

/// Gives `folder` a repository with its files in one commit, unless it has its own already.
pub async fn make_repository(folder: &Path, cancel: &CancellationToken) -> Result<(), String> {
    if Repository::at(folder).is_some_and(|it| it.is_plain()) {
        return Ok(());
    }
    // The copy of a submodule or a linked worktree points at the original's history.
    let pointer = folder.join(".git");
    disk::remove_all(&pointer).map_err(tree::about(&pointer))?;
    let git = Git::searching_from(folder, &[], cancel);
    git.args(["init", "--quiet", "--template=", "--initial-branch=main"]).run().await?;
    let git = git.in_repository(&pointer).await?;
    git.args(["add", "--all"]).run().await?;
    git.args(["commit", "--quiet", "--allow-empty", "--no-gpg-sign", "--message=Start"]).run().await
}

/// `path`, and the git directories whose history may hold its content. None has a link in it.
pub fn places_of(path: &Path) -> Vec<PathBuf> {
    let path = real(path);
    let histories = path.ancestors().filter_map(Repository::at).map(|it| it.common);
    histories.chain([path.clone()]).collect()
}

/// Run a bash script in the workspace, in the sandbox. The error says why it did not start.
#[derive(Debug, Serialize, Deserialize)]
pub struct RunScript {
    /// Its absolute path. It can read the folder that it is in, but not change it.
    pub script: PathBuf,
    /// The seconds after which it is killed.
    pub time_limit_s: f64,
}

impl Request for RunScript {
    type Outcome = Result<Verification, String>;

    async fn serve(self, workspace: &Workspace, signals: Signals) -> Self::Outcome {
        let (shared, limit) = (&workspace.shared, duration(self.time_limit_s));
        let rights = Rights::new(Mode::Auto, &shared.settings.workspace);
        let output =
            shell::run_script(&shared.shell, &self.script, rights, limit, &signals.cancel).await?;
        let exit_code = output.command.and_then(|run| run.exit_code);
        Ok(Verification { passed: exit_code == Some(0), exit_code, output: output.text })
    }
}
