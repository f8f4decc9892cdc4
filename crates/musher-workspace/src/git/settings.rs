//! Which changes to git's settings may last.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use super::{Git, Notes, Repository, fields};
use crate::tree::about;

/// Each key's values, in order.
type Settings = BTreeMap<String, Vec<String>>;

const MAX_AUTHOR_BYTES: usize = 1024;

/// The author's name and address, by their keys.
pub(crate) type Identity = BTreeMap<String, String>;

/// A change to git's settings, taken apart.
pub(crate) struct Sifted {
    /// The earlier settings with the harmless changes.
    pub(crate) kept: Vec<u8>,
    /// The changes that could run a command or send data elsewhere.
    pub(crate) refused: Vec<String>,
    /// A new author, under whose name the user's own commits must not come to stand.
    pub(crate) identity: Identity,
}

/// What `git init` and `git clone` write, and who the author is.
const OF_A_NEW_REPOSITORY: [&str; 15] = [
    "core.autocrlf",
    "core.bare",
    "core.eol",
    "core.filemode",
    "core.ignorecase",
    "core.logallrefupdates",
    "core.precomposeunicode",
    "core.repositoryformatversion",
    "core.sparsecheckout",
    "core.symlinks",
    "extensions.objectformat",
    "extensions.refstorage",
    "lfs.repositoryformatversion",
    "user.email",
    "user.name",
];

/// Takes back the changes to the settings of `git_dir` that could run a command or send data
/// elsewhere, and names them. `earlier` is what its `config` held, if the repository existed.
pub(super) async fn disarm(
    git: &Git,
    git_dir: &Path,
    earlier: Option<&[u8]>,
    notes: &mut Notes,
) -> Result<(), String> {
    let file = git_dir.join("config");
    let is_plain = file.symlink_metadata().is_ok_and(|found| found.is_file());
    let present = is_plain.then(|| fs::read(&file).ok()).flatten();
    if present.as_deref() == earlier && (is_plain || file.symlink_metadata().is_err()) {
        return Ok(());
    }
    let kept = notes.take(sift(git, git_dir, earlier, present.as_deref()).await?);
    if present.as_ref() != Some(&kept) {
        musher_host::remove_all(&file)
            .and_then(|()| fs::write(&file, kept))
            .map_err(about(&file))?;
    }
    Ok(())
}

/// Judges each change that leads from the settings `earlier` to `later`.
pub(crate) async fn sift(
    git: &Git,
    git_dir: &Path,
    earlier: Option<&[u8]>,
    later: Option<&[u8]>,
) -> Result<Sifted, String> {
    let folder = tempfile::tempdir().map_err(about(git_dir))?;
    let file = folder.path().join("config");
    let config = git.elsewhere(folder.path()).args(["config", "--file"]).args([&file]);
    let read = async |text: &[u8]| {
        fs::write(&file, text).map_err(about(&file))?;
        Ok::<_, String>(parse(&config.args(["--list", "-z"]).bytes().await?))
    };
    let (Some(later), Ok(after)) = (later, read(later.unwrap_or_default()).await) else {
        let (kept, refused) = (earlier.unwrap_or_default().into(), vec!["config".into()]);
        return Ok(Sifted { kept, refused, identity: Identity::new() });
    };
    let before = read(earlier.unwrap_or_default()).await?;

    let keys: BTreeSet<_> = before.keys().chain(after.keys()).collect();
    let values = |key| after.get(key).map_or(&[][..], Vec::as_slice);
    let is_new = earlier.is_none();
    let (kept, refused): (Vec<_>, Vec<_>) =
        keys.into_iter().filter(|&key| before.get(key) != after.get(key)).partition(|&key| {
            is_harmless(key, values(key), before.contains_key(key))
                || (is_new && is_of_a_new_repository(key, values(key), git_dir))
        });
    if refused.is_empty() && is_new {
        return Ok(Sifted { kept: later.into(), refused: Vec::new(), identity: Identity::new() });
    }
    for key in kept {
        if before.contains_key(key) {
            config.args(["--unset-all", "--", key]).bytes().await?;
        }
        for value in values(key) {
            config.args(["--add", "--", key, value]).bytes().await?;
        }
    }
    let (mut identity, mut named) = (Identity::new(), Vec::new());
    for key in refused {
        match (key.as_str(), values(key).last()) {
            ("user.email" | "user.name", Some(value)) if value.len() <= MAX_AUTHOR_BYTES => {
                identity.insert(key.clone(), value.clone());
            }
            _ => named.push(format!("the setting {key}")),
        }
    }
    Ok(Sifted { kept: fs::read(&file).map_err(about(&file))?, refused: named, identity })
}

fn parse(listing: &[u8]) -> Settings {
    let mut settings = Settings::new();
    for entry in fields(listing).map(String::from_utf8_lossy) {
        let (key, value) = entry.split_once('\n').unwrap_or((&entry, "true"));
        settings.entry(key.into()).or_default().push(value.into());
    }
    settings
}

/// Remotes and upstreams are, except that the user's pushes must go where they went before.
fn is_harmless(key: &str, values: &[String], was_set: bool) -> bool {
    let all = |test: fn(&str) -> bool| values.iter().all(|value| test(value));
    let (section, name) = (key.split('.').next(), key.rsplit('.').next());
    match (section.unwrap_or_default(), name.unwrap_or_default()) {
        ("branch", "remote") => all(|remote| !remote.contains([':', '/'])),
        ("branch", "merge" | "rebase" | "description") => true,
        ("remote", "fetch" | "tagopt" | "promisor" | "partialclonefilter") => true,
        ("submodule", "active") => true,
        // `HELPER::ADDRESS` has git run a program of that name.
        ("remote" | "submodule", "url") => {
            values.is_empty()
                || (!was_set && all(|url| !url.contains("::") && !url.starts_with('-')))
        }
        _ => false,
    }
}

fn is_of_a_new_repository(key: &str, values: &[String], git_dir: &Path) -> bool {
    // A submodule's git directory names its work tree, whose `.git` file names it in turn.
    let points_back =
        |tree: &String| Repository::at(&git_dir.join(tree)).is_some_and(|it| it.own == git_dir);
    OF_A_NEW_REPOSITORY.contains(&key) || (key == "core.worktree" && values.iter().all(points_back))
}
