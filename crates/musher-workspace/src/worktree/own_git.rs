//! A worktree's own repository. It borrows the project's objects, so that its branches, stash and
//! settings can be the agent's alone. Musher's own work never goes by it.

use std::{
    fs, io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use musher_host::{Place, disk, open, remove_all, task};
use musher_protocol::path;

use super::{Branch, name};
use crate::{
    git::{Tips, adopt_objects},
    layout::BORROWED_OBJECTS,
    tree::{self, about},
};

/// What makes git behave there as it does in the project.
const INHERITED: [&str; 7] = [
    "config",
    "git-crypt",
    "hooks",
    "info/attributes",
    "info/exclude",
    "info/sparse-checkout",
    "shallow",
];
/// Settings that describe the project's own git directory.
const NOT_INHERITED: [&str; 5] = [
    "core.bare",
    "core.splitindex",
    "core.worktree",
    "extensions.refstorage",
    "extensions.worktreeconfig",
];

impl Branch {
    fn own_git(&self) -> PathBuf {
        self.checkout.root.join(".git")
    }

    /// Makes the repository afresh, with the project's refs and the agent's branch at `commit`.
    pub(super) async fn make_own_git(&self, commit: &str) -> Result<(), String> {
        // A room would go on showing the old one.
        self.shared.shell.close_annex(self.agent).await;
        let (git, own) = (&self.checkout.git, self.own_git());
        let refs = git.args(["for-each-ref", "--format=%(objectname) %(refname)"]);
        let refs = refs.args(["refs/heads", "refs/tags", "refs/remotes"]).bytes().await?;
        let (project, index) = (self.checkout.note.repository.clone(), self.checkout.index.clone());
        let (folder, branch) = (own.clone(), format!("refs/heads/{}", name(self.agent)));
        let tip = format!("{commit}\n");
        let make = move || {
            remove_all(&folder)?;
            for name in INHERITED {
                let source = project.join(name);
                tree::copy_all(&path::real(source), &folder.join(name))?;
            }
            fs::create_dir_all(folder.join(BORROWED_OBJECTS))?;
            disk::write_whole(&folder.join("packed-refs"), &refs)?;
            disk::write_whole(&folder.join(&branch), tip.as_bytes())?;
            disk::write_whole(&folder.join("HEAD"), format!("ref: {branch}\n").as_bytes())?;
            borrow_objects(&folder, &project)?;
            disk::unless_gone(tree::copy_file(&index, &folder.join("index")))?;
            let mut settings = fs::read(folder.join("config"))?;
            settings.extend(leave_submodules(&folder.with_file_name(".gitmodules")).bytes());
            disk::write_whole(&folder.join("config"), &settings).map(|()| settings)
        };
        let settings = task::blocking(make).await.map_err(about(&own))?;

        let settings =
            String::from_utf8_lossy(&settings).to_lowercase().replace("bare = false", "");
        let is_set = |key: &&str| key.rsplit('.').next().is_some_and(|it| settings.contains(it));
        for key in NOT_INHERITED.into_iter().filter(is_set) {
            let unset = git.args(["config", "--file"]).args([own.join("config")]);
            // It fails where the word was part of another setting.
            let _ = unset.args(["--unset-all", key]).bytes().await;
        }
        Ok(())
    }

    /// The commit that the agent's files are a change to, which was `given` when it began.
    ///
    /// An agent that checks out another commit no longer has its parent's uncommitted files. That
    /// must not count as removing them, so the base moves back to what the two commits share.
    pub(super) async fn base(&mut self, given: &str) -> Result<String, String> {
        let base = self.checkout.note.base.clone().unwrap_or_else(|| given.into());
        if open::directory(&self.own_git()).is_err() {
            return Ok(base);
        }
        let shared = self.checkout.git.on(&self.own_git()).args(["merge-base", "HEAD", &base]);
        let Some(shared) = shared.text().await.ok().filter(|shared| *shared != base) else {
            return Ok(base);
        };
        // The agent's repository is its own to forge.
        let check = self.checkout.git.args(["merge-base", "--is-ancestor", "--", &shared, &base]);
        if !check.answer().await.is_ok_and(|(is_ancestor, _)| is_ancestor) {
            return Ok(base);
        }
        self.checkout.note.base = Some(shared.clone());
        self.save_note().map(|()| shared)
    }

    /// Keeps the agent's commits and stashes that its last `HEAD` does not lead to, which its files
    /// therefore lack. Gives one line about each.
    pub(super) async fn keep_own_history(&self) -> Result<Vec<String>, String> {
        let (own, project) = (self.own_git(), &self.checkout.note.repository);
        if open::directory(&own).is_err() {
            return Ok(Vec::new());
        }
        let git = self.checkout.git.on(&own);
        // An agent that has wrecked its repository still has its files.
        let Ok(mut tips) = Tips::read(&git, &own).await else { return Ok(Vec::new()) };
        tips.forget_kept();
        let (users, scratch) = (&self.checkout.git, self.checkout.home.scratch()?);
        let known = Tips::read(users, project).await.unwrap_or_default();
        let Some(revisions) = tips.retain_apart(&git, &known).await? else { return Ok(Vec::new()) };
        // Only these are copied: what the agent staged or amended away may hold a secret.
        let packs = scratch.path().join("pack");
        fs::create_dir(&packs).map_err(about(&packs))?;
        let list = git.args(["rev-list", "--objects", "--ignore-missing", "--stdin"]);
        let pack = git.args(["pack-objects", "--quiet", "--local"]).args([packs.join("pack")]);
        pack.input(list.input(revisions).bytes().await?).run().await?;
        adopt_objects(users, scratch.path(), &project.join("objects")).await?;
        let kept = tips.keep_unreachable(users).await?;
        Ok(kept.into_iter().map(|(name, kept)| format!("its {name} is kept as {kept}")).collect())
    }
}

/// Settings under which `git submodule update` keeps the copies of the submodules in `list`.
fn leave_submodules(list: &Path) -> String {
    let text = open::for_reading(list).and_then(io::read_to_string).unwrap_or_default();
    let name = |line: &str| {
        Some(line.trim().strip_prefix("[submodule \"")?.strip_suffix("\"]")?.to_owned())
    };
    let names = text.lines().filter_map(name).filter(|name| !name.contains(['"', '\\']));
    names.map(|name| format!("\n[submodule \"{name}\"]\n\tupdate = none\n")).collect()
}

/// Tells the git directory `own` where the objects of `project` are.
pub(super) fn borrow_objects(own: &Path, project: &Path) -> io::Result<()> {
    let (outside, inside) = (project.join("objects"), format!("\n../{BORROWED_OBJECTS}\n"));
    let file = own.join("objects/info/alternates");
    Place::make(&file)?;
    remove_all(&file)?;
    fs::write(file, [outside.as_os_str().as_bytes(), inside.as_bytes()].concat())
}
