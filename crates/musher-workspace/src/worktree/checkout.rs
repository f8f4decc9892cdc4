//! A folder of files in a repository: the user's own, or an agent's worktree.

use std::{
    collections::{BTreeSet, HashSet},
    ffi::OsString,
    fs, io,
    path::{Path, PathBuf},
    time::SystemTime,
};

use musher_host::{Place, Scratch, disk, task};
use musher_protocol::{AgentId, path};
use tokio_util::sync::CancellationToken;

use super::{
    extras::{self, INSTALLED, LITTER},
    reference,
    untouched::{self, NAMES},
};
use crate::{
    git::{self, Git, Kind},
    layout::home::{Home, Note},
    secrets::is_wanted,
    tree::{self, about},
};

pub(super) struct Checkout {
    pub(super) git: Git,
    pub(super) home: Home,
    /// The top folder, resolved.
    pub(super) root: PathBuf,
    pub(super) note: Note,
    /// The name of the commit that it stands on.
    pub(super) head: String,
    /// For a worktree, Musher's own, which the agent cannot change.
    pub(super) index: PathBuf,
}

/// A checkout's present files, stored in its repository.
pub(super) struct Snapshot {
    pub(super) tree: String,
    /// What the tree cannot hold: other repositories, submodules, and skipped files of secrets.
    pub(super) nested: Vec<PathBuf>,
    /// Files that a filter stores in another form. The tree has only what git had stored, since
    /// their present bytes would put the plain text of an encrypted file within reach of a push.
    pub(super) filtered: BTreeSet<PathBuf>,
    /// The files that git read, since the index did not vouch for them.
    pub(super) read: BTreeSet<PathBuf>,
    pub(super) began: SystemTime,
    scratch: Scratch,
}

impl Snapshot {
    /// An index with the tree's files.
    pub(super) fn index(&self) -> PathBuf {
        self.scratch.path().join("index")
    }
}

impl Checkout {
    /// The checkout that holds an agent's `workspace`.
    pub(super) async fn around(
        workspace: &Path,
        home: &Home,

        cancel: &CancellationToken,
    ) -> Result<Self, String> {
        let workspace = workspace.canonicalize().map_err(about(workspace))?;
        if let Some(agent) = home.owner(&workspace) {
            let note =
                home.note(agent)?.ok_or(format!("the note on {agent}'s worktree is gone"))?;
            return Self::of_agent(agent, note, home, cancel).await;
        }
        let git = Git::searching_from(&workspace, &home.withheld, cancel);
        let places = git.args([
            "rev-parse",
            "--path-format=absolute",
            "--show-toplevel",
            "--git-dir",
            "--git-common-dir",
        ]);
        let outside = |cause| {
            format!("{} is not in a git repository's working tree ({cause})", workspace.display())
        };
        let places = places.bytes().await.map_err(|cause| {
            if cause.starts_with("git rev-parse") { outside(cause) } else { cause }
        })?;
        let places: Vec<_> = places.split(|&byte| byte == b'\n').map(git::path).collect();
        let [root, git_dir, repository, _] = &places[..] else {
            return Err(
                "worktrees need git 2.38 or later, and no line break in a folder's name".into()
            );
        };
        let prefix = workspace
            .strip_prefix(root)
            .map_err(|_| outside("core.worktree names another".into()))?;
        Ok(Self {
            git: git.at(root).in_repository(git_dir).await?,
            home: home.clone(),
            root: root.clone(),
            note: Note {
                repository: repository.clone(),
                prefix: prefix.to_owned(),
                is_filled: true,
                has_parents_bytes: true,
                ..Note::default()
            },
            head: "HEAD".into(),
            index: git_dir.join("index"),
        })
    }

    /// `agent`'s worktree, whose folder need not exist.
    pub(super) async fn of_agent(
        agent: AgentId,
        note: Note,
        home: &Home,

        cancel: &CancellationToken,
    ) -> Result<Self, String> {
        let git = Git::searching_from(&home.folder, &home.withheld, cancel);
        Ok(Self {
            git: git.in_repository(&note.repository).await?,
            home: home.clone(),
            root: home.root(agent),
            head: reference(agent),
            index: home.side(agent).join("index"),
            note,
        })
    }

    pub(super) fn exists(&self) -> bool {
        self.note.is_filled && self.root.symlink_metadata().is_ok_and(|metadata| metadata.is_dir())
    }

    /// The agent's working directory.
    pub(super) fn workspace(&self) -> PathBuf {
        self.root.join(&self.note.prefix).components().collect()
    }

    /// The outermost files and folders that git ignores, or that hold only what it ignores.
    pub(super) async fn ignored(&self) -> Result<Vec<PathBuf>, String> {
        let git = self.git.at(&self.root).with_index(&self.index);
        let listing = untracked(&git).args(["--ignored", "--directory"]).bytes().await?;
        Ok(disk::outermost(
            git::fields(&listing).map(|name| git::path(name).components().collect()),
        ))
    }

    /// Those of [`Checkout::ignored`] in which a new file would be ignored too.
    pub(super) async fn wholly_ignored(&self, paths: &[PathBuf]) -> Result<Vec<PathBuf>, String> {
        let is_plain = |path: &PathBuf| {
            let place = self.root.join(path);
            place.is_symlink() || !place.is_dir() || extras::is_made(&place)
        };
        let (mut ignored, folders): (Vec<_>, Vec<_>) = paths.iter().cloned().partition(is_plain);
        let check = self.git.at(&self.root).args(["check-ignore", "--no-index"]);
        let named = check.about_paths(folders.iter().map(|it| Path::new(".").join(it))).await?;
        ignored.extend(git::fields(&named).map(|name| path::tidy(&git::path(name))));
        Ok(ignored)
    }

    /// Stores the files that git tracks or would offer to, through a copy of the index. Those that
    /// are `forced` are taken even if ignored or skipped. `skip` gets a path and whether it is
    /// tracked; a skipped file stays as the index has it.
    ///
    /// `git add` would be shorter, but it runs git in each nested repository, under that one's
    /// settings, and passes over files marked as assumed unchanged.
    pub(super) async fn snapshot(
        &self,
        forced: BTreeSet<PathBuf>,
        skip: impl Fn(&Path, bool) -> bool + Send + 'static,
    ) -> Result<Snapshot, String> {
        let (began, scratch) = (SystemTime::now(), self.home.scratch()?);
        let index = scratch.path().join("index");
        let git = self.git.at(&self.root).with_index(&index);
        let tracked = self.tracked(&git, index).await?;
        let changed = git.args(["diff-files", "-z", "--name-only", "--ignore-submodules=all"]);
        let (changed, untracked) = tokio::join!(changed.bytes(), untracked(&git).bytes());
        let (changed, untracked) = (changed?, untracked?);

        let names = git::records::<4>(&tracked).map(|(_, path)| path);
        let names = names.chain(git::fields(&untracked).map(git::path));
        let names = names.chain(forced.iter().cloned());
        let survey = Survey {
            with_filter: git.filtered(names.filter(|_| self.note.has_parents_bytes)).await?,
            filtered: self.note.filtered.clone(),
            root: self.root.clone(),
            home: self.home.folder.clone(),
            note: self.note.clone(),
            ..Survey::default()
        };
        let underlaid = self.note.underlay.is_some().then(|| self.index.with_file_name(NAMES));
        let sort = move || {
            let mut changed = HashSet::from_iter(git::fields(&changed));
            if let Some(names) = underlaid {
                untouched::forget(&mut changed, &survey.root, &names)?;
            }
            let changed = changed.into_iter().map(|name| git::path(name).into()).collect();
            Ok::<_, String>(Survey { changed, ..survey }.sort(&tracked, &untracked, &forced, skip))
        };
        let survey = task::blocking(sort).await?;
        let update = |options: &[&str]| git.args(["update-index"]).args(options);
        update(&["--no-assume-unchanged"]).on_paths(&survey.flagged).await?;
        update(&["--no-skip-worktree"]).on_paths(&survey.flagged).await?;
        update(&["--force-remove"]).on_paths(&survey.absent).await?;
        update(&["--add", "--remove", "--replace"]).on_paths(&survey.present).await?;
        let tree = git.args(["write-tree"]).text().await?;
        let Survey { nested, filtered, present: read, .. } = survey;
        Ok(Snapshot { tree, nested, filtered, read, began, scratch })
    }

    /// Fills `copy` with the checkout's index, or failing that with its commit, and lists it.
    async fn tracked(&self, git: &Git, copy: PathBuf) -> Result<Vec<u8>, String> {
        let list = git.args(["ls-files", "-z", "--stage", "-v"]);
        let (from, to) = (self.index.clone(), copy.clone());
        if task::blocking(move || tree::copy_file(&from, &to)).await.is_ok()
            && let Ok(listing) = list.clone().bytes().await
        {
            return Ok(listing);
        }
        musher_host::remove_all(&copy).map_err(about(&copy))?;
        if let Some(head) = git.resolve(&self.head).await? {
            git.args(["read-tree", &head]).bytes().await?;
        }
        list.bytes().await
    }

    /// Makes `snapshot` the index of an agent's worktree, so that the next reads only what changed.
    pub(super) fn adopt_index(&self, snapshot: &Snapshot) -> io::Result<()> {
        let draft = self.index.with_extension("musher");
        musher_host::remove_all(&draft).and_then(|()| tree::make_parent(&draft))?;
        tree::copy_file(&snapshot.index(), &draft)?;
        fs::rename(draft, &self.index)
    }
}

/// The command that lists untracked files. What package managers and tools leave counts as ignored.
fn untracked(git: &Git) -> Git {
    let excluded = INSTALLED.iter().chain(&LITTER).map(|name| format!("--exclude={name}"));
    git.args(["ls-files", "-z", "--others", "--exclude-standard"]).args(excluded)
}

/// Sorts the paths that git lists by what the index must be told of them.
#[derive(Default)]
struct Survey {
    root: PathBuf,
    home: PathBuf,
    note: Note,
    with_filter: BTreeSet<PathBuf>,
    /// The tracked files that may differ from the index, of those that git looks at.
    changed: HashSet<OsString>,

    present: BTreeSet<PathBuf>,
    absent: BTreeSet<PathBuf>,
    /// Present, but marked so that git would not look at them.
    flagged: Vec<PathBuf>,
    nested: Vec<PathBuf>,
    filtered: BTreeSet<PathBuf>,
}

impl Survey {
    fn sort(
        mut self,
        tracked: &[u8],
        untracked: &[u8],
        forced: &BTreeSet<PathBuf>,
        skip: impl Fn(&Path, bool) -> bool,
    ) -> Self {
        let is_skipped = |path: &Path, is_tracked| !forced.contains(path) && skip(path, is_tracked);
        // A filtered file that has gone may be any of the new files now.
        if self.filtered.iter().any(|path| !self.is_file(path)) {
            self.with_filter.extend(git::fields(untracked).map(git::path));
        }
        self.with_filter.extend(self.filtered.iter().cloned());
        let mut submodules = Vec::new();
        for ([tag, mode, _id, stage], path) in git::records(tracked) {
            let (is_sparse, is_unmerged) = (tag.eq_ignore_ascii_case("S"), stage != "0");
            let is_flagged = is_sparse || tag.starts_with(char::is_lowercase);
            if Kind::of_mode(mode) == Some(Kind::Submodule) && !is_unmerged {
                submodules.push(path);
            } else if self.note.is_copied(&path) {
                self.absent.insert(path);
            } else if self.keeps_apart(&path)
                || !(is_flagged || is_unmerged || self.changed.contains(path.as_os_str()))
                || is_skipped(&path, true)
            {
                self.absent.extend(is_unmerged.then_some(path));
            } else if self.is_file(&path) {
                self.flagged.extend(is_flagged.then(|| path.clone()));
                self.present.insert(path);
            } else if !is_sparse {
                self.absent.insert(path);
            }
        }
        for name in git::fields(untracked) {
            let path = git::path(name);
            let is_own =
                self.root.join(&path).starts_with(&self.home) && !self.root.starts_with(&self.home);
            if is_own || self.note.is_copied(&path) {
            } else if is_skipped(&path, false) {
                self.nested.extend(is_wanted(&path).then_some(path));
            } else if name.ends_with(b"/") {
                self.nested.push(path.components().collect());
            } else if self.is_file(&path) && !self.keeps_apart(&path) {
                self.present.insert(path);
            }
        }
        for path in forced {
            let is_in_submodule = submodules.iter().any(|submodule| path.starts_with(submodule));
            if !is_in_submodule && self.is_file(path) && !self.keeps_apart(path) {
                self.present.insert(path.clone());
            }
        }
        submodules.retain(|it| disk::entries(self.root.join(it)).next().is_some());
        self.nested.extend(submodules);
        self
    }

    /// Whether `path` is a filtered file, which it then notes. Git filters no link.
    fn keeps_apart(&mut self, path: &Path) -> bool {
        let is_filtered = self.with_filter.contains(path) && !self.root.join(path).is_symlink();
        self.filtered.extend(is_filtered.then(|| path.to_owned()));
        is_filtered
    }

    /// Whether `path` is a file or link that is reached through no link.
    fn is_file(&self, path: &Path) -> bool {
        let whole = self.root.join(path);
        Place::find(&whole).is_ok()
            && whole.symlink_metadata().is_ok_and(|it| it.is_file() || it.is_symlink())
    }
}
