//! A path that the model named: where it leads, and how to speak of it.

use std::{
    fs::{self, FileType},
    io::{self, ErrorKind},
    path::{Path, PathBuf},
};

use musher_host::{door, open};
use musher_protocol::{path, text, unseen};
use rustix::io::Errno;

use crate::{
    shell::{Intent, Paths},
    tool::{Call, Halt, ToolResult},
};

/// Linux's own limit on a path.
const MAX_PATH_BYTES: usize = 4096;
/// Entries of one directory that are looked at, to list them or to find a near name.
pub(crate) const MAX_SCANNED_ENTRIES: usize = 100_000;

/// Checks a `path` argument.
pub(crate) fn parse_path(path: &str) -> ToolResult<&Path> {
    if path.trim().is_empty() || path.contains('\0') || path.len() > MAX_PATH_BYTES {
        let rule = format!("not blank, without NUL and within {MAX_PATH_BYTES} bytes");
        return Err(format!("`path` must be a path: {rule}. Correct it and call again.").into());
    }
    Ok(Path::new(path))
}

/// Where `path` really leads, if the agent may read it there.
pub(crate) fn readable(call: &Call, tool: &str, path: &str) -> ToolResult<PathBuf> {
    let path =
        Paths::of(&call.shared.shell, &call.rights).locate(parse_path(path)?, Intent::Read)?;
    let judged = call.shared.policy.read(&path, &call.rights);
    call.enforce(judged.verdict, tool, || judged.path.display().to_string())?;
    Ok(judged.path)
}

/// Writes resolved paths for the model: relative to the workspace where they are inside it.
pub(crate) struct Names {
    workspace: PathBuf,
    aliases: Vec<(PathBuf, PathBuf)>,
}

impl Names {
    pub(crate) fn new(call: &Call) -> Self {
        let workspace = &call.rights.workspace;
        let aliases = Paths::of(&call.shared.shell, &call.rights).aliases();
        Self { workspace: path::real(workspace), aliases }
    }

    pub(crate) fn of(&self, path: &Path) -> String {
        let alias =
            |(folder, name): &(PathBuf, PathBuf)| Some(name.join(path.strip_prefix(folder).ok()?));
        let alias = self.aliases.iter().find_map(alias);
        let path = alias.as_deref().unwrap_or(path);
        match path.strip_prefix(&self.workspace).unwrap_or(path).to_string_lossy() {
            name if name.is_empty() => ".".into(),
            name => name.into(),
        }
    }
}

/// The entries of a resolved directory that the agent may see, unsorted.
pub(crate) fn entries(call: &Call, directory: &Path) -> io::Result<Vec<(String, FileType)>> {
    open::directory(directory)?;
    let filter = call.shared.policy.walk_filter(&call.rights);
    let visible = fs::read_dir(door::through(directory))?.flatten().filter_map(|entry| {
        let kind = entry.file_type().ok()?;
        let name = entry.file_name().to_string_lossy().into_owned();
        filter.allows(&directory.join(entry.file_name()), kind).then_some((name, kind))
    });
    Ok(visible.take(MAX_SCANNED_ENTRIES).collect())
}

/// Their names in order, with `/` after each directory's.
pub(crate) fn marked_names(call: &Call, directory: &Path) -> io::Result<Vec<String>> {
    let marked = |(name, kind): (String, FileType)| if kind.is_dir() { name + "/" } else { name };
    let mut names = Vec::from_iter(entries(call, directory)?.into_iter().map(marked));
    names.sort_unstable();
    Ok(names)
}

/// Tells the model why it could not `verb` the resolved `path`.
pub(crate) fn failure(call: &Call, verb: &str, path: &Path, error: &io::Error) -> Halt {
    let names = Names::new(call);
    let cause = if error.kind() == ErrorKind::NotFound {
        match near_path(call, path) {
            Some(near) => {
                format!(
                    "it does not exist. {}",
                    text::did_you_mean(&names.of(path), &names.of(&near))
                )
            }
            None => "it does not exist. Find it with glob.".into(),
        }
    } else if Errno::from_io_error(error) == Some(Errno::LOOP) {
        "a link on its path loops, or appeared after the path was checked.".into()
    } else {
        format!("{error}.")
    };
    format!("Cannot {verb} `{}`: {cause}", names.of(path)).into()
}

/// `path` with its first missing name replaced by the nearest one that exists.
fn near_path(call: &Call, path: &Path) -> Option<PathBuf> {
    let directory = path.ancestors().skip(1).find(|it| door::through(it).is_dir())?;
    readable(call, "read", directory.to_str()?).ok()?;
    let mut missing = path.strip_prefix(directory).ok()?.iter();
    let mut entries = entries(call, directory).ok()?;
    entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    let (name, mut known) = (missing.next()?.to_str()?, entries.iter().map(|(name, _)| &name[..]));
    let near = text::nearest(name, known.clone());
    let outline = unseen::outline(name);
    let near = known.find(|known| unseen::outline(known) == outline).or(near)?;
    let mut near = directory.join(near);
    near.extend(missing);
    Some(near)
}
