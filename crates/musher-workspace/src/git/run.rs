//! Running git so that it runs nothing else.
//!
//! These commands are not sandboxed, and an agent may have written the files, attributes and even
//! the repository that they look at. So they are all plumbing, they are told where the repository
//! is, and every setting that names a program is overridden.

use std::{
    collections::BTreeSet,
    env,
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use musher_host::{Ending, Output, Program, Room, View};
use musher_protocol::{limits::MAX_TOOL_WAIT_S, text};
use tokio_util::sync::CancellationToken;

/// The longest that one git command runs.
const TIME_LIMIT: Duration = Duration::from_secs(MAX_TOOL_WAIT_S as u64);
/// Output kept from one git command: a listing of some two million files.
const MAX_OUTPUT_BYTES: usize = 256 << 20;
/// How much of git's complaint is passed on.
const MAX_COMPLAINT_BYTES: usize = 2000;

const SETTINGS: [(&str, &str); 12] = [
    ("core.hooksPath", "/dev/null"),
    ("core.fsmonitor", "false"),
    ("core.untrackedCache", "false"),
    ("core.splitIndex", "false"),
    ("core.ignoreStat", "false"),
    ("core.sparseCheckout", "false"),
    ("core.safecrlf", "false"),
    ("core.quotePath", "false"),
    ("index.sparse", "false"),
    ("submodule.recurse", "false"),
    ("merge.directoryRenames", "false"),
    ("merge.renormalize", "false"),
];

const ENVIRONMENT: [(&str, &str); 6] = [
    ("GIT_AUTHOR_NAME", "Musher"),
    ("GIT_AUTHOR_EMAIL", "musher@localhost"),
    ("GIT_COMMITTER_NAME", "Musher"),
    ("GIT_COMMITTER_EMAIL", "musher@localhost"),
    // A partial clone would fetch what it lacks, through a program that its config names.
    ("GIT_ALLOW_PROTOCOL", "none"),
    ("GIT_NO_REPLACE_OBJECTS", "1"),
];

/// The only variables of git's that are inherited. The others could point it elsewhere.
const INHERITED: [&str; 5] = [
    "GIT_CEILING_DIRECTORIES",
    "GIT_CONFIG_GLOBAL",
    "GIT_CONFIG_NOSYSTEM",
    "GIT_CONFIG_SYSTEM",
    "GIT_EXEC_PATH",
];

/// A way to run git, and once [`args`](Self::args) are added, one command.
#[derive(Clone)]
#[must_use]
pub(crate) struct Git {
    program: Program,
    verb: String,
    /// The filters that the repository's settings define, none of which is run.
    filters: Arc<[Vec<u8>]>,
    cancel: CancellationToken,
}

impl Git {
    /// Git as it starts in `folder`, left to find the repository.
    pub(crate) fn searching_from(
        folder: &Path,
        secrets: &[String],
        cancel: &CancellationToken,
    ) -> Self {
        let is_foreign = |name: &OsString| {
            name.as_bytes().starts_with(b"GIT_") && !INHERITED.iter().any(|kept| name == kept)
        };
        let mut program = Program::new("git").current_dir(folder).withhold(secrets).in_series();
        program =
            env::vars_os().map(|it| it.0).filter(is_foreign).fold(program, Program::env_remove);
        program = ENVIRONMENT.iter().fold(program, |it, (name, value)| it.env(name, value));
        let (verb, filters) = Default::default();
        Self { program, verb, filters, cancel: cancel.clone() }.configured(&[])
    }

    /// Git on the repository `git_dir`, with the folder in which it starts as the work tree.
    pub(crate) async fn in_repository(self, git_dir: &Path) -> Result<Self, String> {
        let git = self.env("GIT_DIR", git_dir).env("GIT_WORK_TREE", ".");
        let keys = git.args(["config", "-z", "--list", "--name-only"]).bytes().await?;
        let overrides: Vec<_> = fields(&keys)
            .filter_map(|key| {
                let mut parts = key.split(|&byte| byte == b'.');
                let value = match (parts.next()?, parts.next_back()?) {
                    (b"filter", b"required") | (b"merge", b"driver") => "false",
                    (b"filter", _) | (b"hook", b"event") => "",
                    _ => return None,
                };
                Some((OsStr::from_bytes(key), value))
            })
            .collect();
        let filters = fields(&keys).filter_map(|key| {
            let rest = key.strip_prefix(b"filter.")?;
            Some(rest.strip_suffix(b".clean").or(rest.strip_suffix(b".process"))?.to_vec())
        });
        Ok(Self { filters: filters.collect(), ..git.configured(&overrides) })
    }

    fn configured(self, overrides: &[(&OsStr, &str)]) -> Self {
        let fixed = SETTINGS.map(|(key, value)| (OsStr::new(key), value));
        Self { program: with_settings(self.program, 0, &[&fixed, overrides].concat()), ..self }
    }

    fn env(self, name: &str, value: impl Into<OsString>) -> Self {
        Self { program: self.program.env(name, value), ..self }
    }

    /// The same repository with `folder` as the work tree.
    pub(crate) fn at(&self, folder: &Path) -> Self {
        Self { program: self.program.clone().current_dir(folder), ..self.clone() }
    }

    /// Git on `git_dir`, for commands that need no work tree and so run no filter.
    pub(crate) fn on(&self, git_dir: &Path) -> Self {
        self.at(git_dir).env("GIT_DIR", git_dir).env("GIT_WORK_TREE", ".")
    }

    /// Git on no repository, so that none with broken settings can stop it.
    pub(crate) fn elsewhere(&self, empty_folder: &Path) -> Self {
        self.at(empty_folder).env("GIT_DIR", empty_folder)
    }

    pub(crate) fn with_objects(self, objects: &Path) -> Self {
        self.env("GIT_ALTERNATE_OBJECT_DIRECTORIES", objects)
    }

    pub(crate) fn input(self, bytes: impl Into<Vec<u8>>) -> Self {
        Self { program: self.program.stdin(bytes), ..self }
    }

    pub(crate) fn with_index(&self, index: &Path) -> Self {
        self.clone().env("GIT_INDEX_FILE", index)
    }

    /// With the mounts of `room`.
    pub(crate) fn seeing(self, room: &Room) -> Self {
        Self { program: self.program.seeing(room, View::default()), ..self }
    }

    /// For clearing up, which must finish even after a stop.
    pub(crate) fn uninterrupted(&self) -> Self {
        Self { cancel: CancellationToken::new(), ..self.clone() }
    }

    pub(crate) fn args(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        let mut git = self.clone();
        for argument in arguments {
            if git.verb.is_empty() {
                git.verb = argument.as_ref().to_string_lossy().into_owned();
            }
            git.program = git.program.arg(argument.as_ref());
        }
        git
    }

    /// Runs the command on `paths`, if there are any.
    pub(crate) async fn on_paths(
        self,
        paths: impl IntoIterator<Item: AsRef<Path>>,
    ) -> Result<(), String> {
        let Some(git) = self.given(paths) else { return Ok(()) };
        git.run().await
    }

    /// What the command says of `paths`, if there are any.
    pub(crate) async fn about_paths(
        self,
        paths: impl IntoIterator<Item: AsRef<Path>>,
    ) -> Result<Vec<u8>, String> {
        let Some(git) = self.given(paths) else { return Ok(Vec::new()) };
        Ok(git.answer().await?.1)
    }

    fn given(self, paths: impl IntoIterator<Item: AsRef<Path>>) -> Option<Self> {
        let mut input = Vec::new();
        for path in paths {
            input.extend(path.as_ref().as_os_str().as_bytes().iter().chain(b"\0"));
        }
        (!input.is_empty()).then(|| self.args(["-z", "--stdin"]).input(input))
    }

    /// Those of `paths` that a filter, such as LFS or git-crypt, stores in another form.
    pub(crate) async fn filtered(
        &self,
        paths: impl IntoIterator<Item = PathBuf>,
    ) -> Result<BTreeSet<PathBuf>, String> {
        if self.filters.is_empty() {
            return Ok(BTreeSet::new());
        }
        let listing = self.args(["check-attr", "filter"]).about_paths(paths).await?;
        let fields: Vec<_> = listing.split(|&byte| byte == 0).collect();
        let has_filter = |entry: &&[&[u8]]| self.filters.iter().any(|name| name == entry[2]);
        Ok(fields.chunks_exact(3).filter(has_filter).map(|entry| path(entry[0])).collect())
    }

    /// The tree of `base` with `changes` made to it. It uses up the index.
    pub(crate) async fn tree_after(
        &self,
        base: &str,
        changes: &[Change],
    ) -> Result<String, String> {
        // Removals come first, as they may free a name.
        let (removed, others): (Vec<_>, Vec<_>) = changes.iter().partition(|it| it.new.is_none());
        let entries = removed.into_iter().chain(others).filter_map(|Change { path, old, new }| {
            let mode = new.as_ref().map_or(0, |blob| blob.kind as u32);
            Some((&**path, mode, &*new.as_ref().or(old.as_ref())?.id))
        });
        let update = self.entering(entries);
        self.args(["read-tree", base]).run().await?;
        update.run().await?;
        self.args(["write-tree"]).text().await
    }

    /// Writes `files`, which are of `tree`, into the work tree as a checkout would. It uses up the
    /// index, which must be new, and never reads the whole tree.
    pub(crate) async fn export(&self, tree: &str, files: &[(&Path, &Blob)]) -> Result<(), String> {
        if files.is_empty() {
            return Ok(());
        }
        let folders = files.iter().flat_map(|(path, _)| path.ancestors().skip(1));
        let rules = BTreeSet::from_iter(folders.map(|folder| folder.join(".gitattributes")));
        let found = self.args(["cat-file", "-z", "--batch-check=%(objecttype) %(objectname)"]);
        let name =
            |path: &PathBuf| [tree.as_bytes(), b":", path.as_os_str().as_bytes(), b"\0"].concat();
        let found = found.input(Vec::from_iter(rules.iter().flat_map(name))).bytes().await?;
        let (mut entries, mut rest) = (Vec::new(), &found[..]);
        for path in &rules {
            // Git repeats the name of what is missing, and that may hold a line break.
            let skipped = if rest.starts_with(tree.as_bytes()) { name(path).len() } else { 0 };
            let end = rest.iter().skip(skipped).position(|&byte| byte == b'\n');
            let line = end.and_then(|end| rest.split_off(..=skipped + end));
            let id = line.and_then(|it| str::from_utf8(it).ok()?.trim_end().strip_prefix("blob "));
            entries.extend(id.map(|id| (&**path, Kind::File as u32, id)));
        }
        entries.extend(files.iter().map(|(path, blob)| (*path, blob.kind as u32, &*blob.id)));
        self.entering(entries).run().await?;
        self.args(["checkout-index"]).on_paths(files.iter().map(|(path, _)| path)).await
    }

    /// The command that gives paths a mode and an id in the index. A mode of 0 removes one.
    fn entering<'a>(&self, entries: impl IntoIterator<Item = (&'a Path, u32, &'a str)>) -> Self {
        let order = |(path, mode, id): (&Path, u32, &str)| {
            [format!("{mode:o} {id}\t").as_bytes(), path.as_os_str().as_bytes(), b"\0"].concat()
        };
        let orders = Vec::from_iter(entries.into_iter().flat_map(order));
        self.args(["update-index", "-z", "--index-info"]).input(orders)
    }

    /// The output of a command that may exit with 0 or 1, cut off at `max_bytes`.
    pub(crate) async fn output(self, max_bytes: usize) -> Result<Output, String> {
        let Self { program, verb, cancel, .. } = self;
        let output = Box::pin(program.output(TIME_LIMIT, max_bytes, &cancel)).await;
        let output = output.map_err(|error| format!("git could not be run: {error}"))?;
        match output.ending {
            Ending::Exited(exit) if exit.code <= 1 => Ok(output),
            Ending::Exited(_) => Err(complaint(&verb, &output)),
            Ending::TimedOut => Err(format!("git {verb} took longer than {TIME_LIMIT:?}")),
            Ending::Cancelled => Err("it was interrupted".into()),
        }
    }

    /// Whether the command exited with 0 rather than 1, and all that it printed.
    pub(crate) async fn answer(self) -> Result<(bool, Vec<u8>), String> {
        self.complete_output().await.map(|output| (output.is_success(), output.stdout))
    }

    pub(crate) async fn bytes(self) -> Result<Vec<u8>, String> {
        let verb = self.verb.clone();
        let output = self.complete_output().await?;
        if output.is_success() { Ok(output.stdout) } else { Err(complaint(&verb, &output)) }
    }

    pub(crate) async fn run(self) -> Result<(), String> {
        self.bytes().await.map(drop)
    }

    pub(crate) async fn text(self) -> Result<String, String> {
        Ok(String::from_utf8_lossy(&self.bytes().await?).trim_end().to_owned())
    }

    async fn complete_output(self) -> Result<Output, String> {
        let output = self.output(MAX_OUTPUT_BYTES).await?;
        if output.is_truncated {
            Err("the repository has too many files".into())
        } else {
            Ok(output)
        }
    }

    /// The object that `name` stands for, if any.
    pub(crate) async fn resolve(&self, name: &str) -> Result<Option<String>, String> {
        let (exists, id) = self.args(["rev-parse", "--quiet", "--verify", name]).answer().await?;
        Ok(exists.then(|| String::from_utf8_lossy(&id).trim_end().to_owned()))
    }

    /// A commit of `tree` after `parent`; `parent` itself if that already holds it.
    pub(crate) async fn commit(
        &self,
        tree: &str,
        parent: Option<&str>,
        message: &str,
    ) -> Result<String, String> {
        if let Some(parent) = parent
            && self.resolve(&format!("{parent}^{{tree}}")).await?.as_deref() == Some(tree)
        {
            return Ok(parent.to_owned());
        }
        self.new_commit(tree, parent.as_slice(), message).await
    }

    pub(crate) async fn new_commit(
        &self,
        tree: &str,
        parents: &[&str],
        message: &str,
    ) -> Result<String, String> {
        let commit = self.args(["commit-tree", "--no-gpg-sign", "-m", message, tree]);
        commit.args(parents.iter().flat_map(|parent| ["-p", parent])).text().await
    }

    /// The files that differ between two commits or trees. A rename is two changes.
    pub(crate) async fn changes(&self, old: &str, new: &str) -> Result<Vec<Change>, String> {
        let diff = self.args(["diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none"]);
        let listing = diff.args([old, new]).bytes().await?;
        let mut fields = fields(&listing);
        let mut changes = Vec::new();
        while let (Some(header), Some(name)) = (fields.next(), fields.next()) {
            let header = String::from_utf8_lossy(header);
            let [old_mode, new_mode, old_id, new_id, _] =
                header.split([':', ' ']).skip(1).collect::<Vec<_>>()[..]
            else {
                return Err(format!("git diff-tree printed {header:?}, which is not understood"));
            };
            let (old, new) = (Blob::new(old_mode, old_id), Blob::new(new_mode, new_id));
            changes.push(Change { path: path(name), old, new });
        }
        Ok(changes)
    }
}

/// One path's difference between two trees.
#[derive(PartialEq, Eq)]
pub(crate) struct Change {
    /// Relative to the top of the repository.
    pub(crate) path: PathBuf,
    pub(crate) old: Option<Blob>,
    pub(crate) new: Option<Blob>,
}

#[derive(PartialEq, Eq)]
pub(crate) struct Blob {
    pub(crate) kind: Kind,
    pub(crate) id: String,
}

/// Each has the mode that git gives it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    File = 0o100644,
    Executable = 0o100755,
    Link = 0o120000,
    Submodule = 0o160000,
}

impl Kind {
    pub(crate) fn of_mode(mode: &str) -> Option<Self> {
        let mode = u32::from_str_radix(mode, 8).ok().filter(|mode| *mode != 0)?;
        let mut special = [Self::Executable, Self::Link, Self::Submodule].into_iter();
        Some(special.find(|kind| *kind as u32 == mode).unwrap_or(Self::File))
    }
}

impl Blob {
    pub(crate) fn new(mode: &str, id: &str) -> Option<Self> {
        Some(Self { kind: Kind::of_mode(mode)?, id: id.to_owned() })
    }
}

/// Gives `settings` to any git that `program` runs, after the first `kept` of its environment.
pub(crate) fn with_settings(
    mut program: Program,
    kept: usize,
    settings: &[(impl AsRef<OsStr>, &str)],
) -> Program {
    for (at, (key, value)) in (kept..).zip(settings) {
        program = program.env(format!("GIT_CONFIG_KEY_{at}"), key);
        program = program.env(format!("GIT_CONFIG_VALUE_{at}"), value);
    }
    program.env("GIT_CONFIG_COUNT", (kept + settings.len()).to_string())
}

/// The entries of output that `-z` asked for.
pub(crate) fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|&byte| byte == 0).filter(|field| !field.is_empty())
}

/// The `N` words and the path of each entry that `git ls-files --stage` or `git ls-tree` prints.
pub(crate) fn records<const N: usize>(output: &[u8]) -> impl Iterator<Item = ([&str; N], PathBuf)> {
    fields(output).filter_map(|entry| {
        let (head, name) = entry.split_at(entry.iter().position(|&byte| byte == b'\t')?);
        let mut words = str::from_utf8(head).ok()?.split(' ');
        Some((std::array::from_fn(|_| words.next().unwrap_or_default()), path(&name[1..])))
    })
}

pub(crate) fn path(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

fn complaint(verb: &str, output: &Output) -> String {
    let said = String::from_utf8_lossy(&output.stderr);
    format!("git {verb} failed: {}", text::shorten(said.trim(), MAX_COMPLAINT_BYTES))
}
