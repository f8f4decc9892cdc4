//! The files that a search covers, and the bounded list of what it finds.

use std::{
    fmt::Write,
    fs::FileType,
    ops::ControlFlow,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use globset::{GlobBuilder, GlobSet};
use ignore::WalkBuilder;
use musher_host::door;
use musher_protocol::ToolOutput;

use crate::{
    tool::{Call, ToolResult},
    watch::{MAX_WORK_TIME, Watch},
};

/// Bytes in one result.
const MAX_OUTPUT_BYTES: usize = 48 << 10;
/// Bytes in a glob, which is compiled recursively.
const MAX_GLOB_BYTES: usize = 1024;
/// Ways in which one glob is read.
const MAX_READINGS: usize = 64;

/// Compiles a glob for paths relative to where the walk began.
pub(super) fn compile_glob(glob: &str, is_anchored: bool) -> ToolResult<GlobSet> {
    if glob.len() > MAX_GLOB_BYTES {
        return Err(format!("A glob may have at most {MAX_GLOB_BYTES} bytes.").into());
    }
    let anywhere = if is_anchored { "" } else { "**/" };
    let below = if glob.ends_with('/') { "**" } else { "" };
    let compile = |glob: &str| {
        let whole = format!("{anywhere}{glob}{below}");
        GlobBuilder::new(&whole).literal_separator(true).empty_alternates(true).build()
    };
    let mut valid = Vec::from_iter(readings(glob).iter().filter_map(|it| compile(it).ok()));
    let invalid =
        |error: globset::Error| format!("`{glob}` is not a valid glob: {}.", error.kind());
    if valid.is_empty() {
        valid.push(compile(glob).map_err(invalid)?);
    }
    Ok(GlobSet::new(valid).map_err(invalid)?)
}

/// `glob` with each name that has brackets taken both as a pattern and as it is written. Web
/// frameworks have folders such as `[shop]` and `[[...slug]]`, and templates `{{name}}`.
fn readings(glob: &str) -> Vec<String> {
    let mut readings = vec![String::new()];
    for name in glob.split_inclusive('/') {
        let literal = |open: &str, close: &str| {
            let escaped = |text: &str| String::from_iter(text.chars().flat_map(|c| ['\\', c]));
            let is_bracketed = name.contains(open) && name.contains(close) && !name.contains('\\');
            is_bracketed.then(|| name.replace(open, &escaped(open)).replace(close, &escaped(close)))
        };
        let braces = literal("{", "}").filter(|_| !name.contains(','));
        let forms =
            Vec::from_iter([literal("[", "]"), braces, Some(name.into())].into_iter().flatten());
        let longer =
            readings.iter().flat_map(|start| forms.iter().map(move |it| format!("{start}{it}")));
        readings = longer.take(MAX_READINGS).collect();
    }
    readings.push(glob.into());
    readings.dedup();
    readings
}

/// An ignore file of `folder` that is a pipe or a device. A walk in or below the folder would read it,
/// and might never come to its end.
fn endless_ignore_file(folder: &Path) -> Option<PathBuf> {
    [".ignore", ".gitignore"].into_iter().map(|name| folder.join(name)).find(|path| {
        path.metadata().is_ok_and(|it| !it.is_file() && !it.is_dir())
            && !path.canonicalize().is_ok_and(|real| real == Path::new("/dev/null"))
    })
}

/// A walk, in path order, of what the agent may see under the resolved `root`, without the entries
/// called `skipped`. It keeps out of a folder with an [`endless_ignore_file`], and puts the first
/// of those in `endless`. Its paths go [`through`](door::through) any door.
pub(crate) fn walker(
    call: &Call,
    root: &Path,
    skipped: &'static str,
    endless: Arc<OnceLock<PathBuf>>,
) -> Option<WalkBuilder> {
    let is_walkable = move |folder: &Path| {
        endless_ignore_file(folder).map(|file| endless.get_or_init(|| file)).is_none()
    };
    root.ancestors().all(&is_walkable).then_some(())?;
    let (filter, mut walker) =
        (call.shared.policy.walk_filter(&call.rights), WalkBuilder::new(door::through(root)));
    walker.sort_by_file_name(Ord::cmp).filter_entry(move |entry| {
        let path = door::beyond(entry.path());
        entry.file_name() != skipped
            && entry.file_type().is_some_and(|kind| {
                filter.allows(&path, kind) && (!kind.is_dir() || is_walkable(&path))
            })
    });
    Some(walker)
}

/// Visits all but the directories under the resolved `root` that the agent may see, in path order.
///
/// One thread walks, so the order is fixed, a full result ends the walk, and a hundred agents that
/// search at once do not start a thousand threads.
pub(super) fn walk(
    call: &Call,
    watch: &Watch,
    root: &Path,
    findings: &mut Findings,
    mut visit: impl FnMut(&Path, FileType, &mut Findings) -> ControlFlow<()>,
) {
    let Some(mut walker) = walker(call, root, ".git", findings.endless_ignore_file.clone()) else {
        return;
    };
    let entries = walker
        .hidden(false)
        // Ignore files count outside a repository too, but inside one none above it may.
        .require_git(root.ancestors().any(|directory| directory.join(".git").exists()))
        .current_dir(door::through(&call.rights.workspace))
        .build();
    for entry in entries {
        if watch.is_over() {
            break;
        }
        match entry {
            Ok(entry) => {
                if let Some(kind) = entry.file_type().filter(|kind| !kind.is_dir())
                    && visit(&door::beyond(entry.path()), kind, findings).is_break()
                {
                    break;
                }
            }
            Err(error) => findings.unreadable += usize::from(error.is_io()),
        }
    }
    findings.is_out_of_time = watch.is_over();
}

/// What a search has found, one line each.
#[derive(Default)]
pub(super) struct Findings {
    text: String,
    count: usize,
    max_count: usize,
    /// Findings at the start that are left out.
    pub(super) to_skip: usize,
    has_more: bool,
    is_out_of_time: bool,
    /// The first that kept the walk out of a folder.
    endless_ignore_file: Arc<OnceLock<PathBuf>>,
    /// Files and directories that could not be searched.
    pub(super) unreadable: usize,
}

impl Findings {
    pub(super) fn new(max_count: usize) -> Self {
        Self { max_count, ..Self::default() }
    }

    /// Adds `line` if there is room.
    pub(super) fn push(&mut self, line: &str) -> ControlFlow<()> {
        if self.to_skip > 0 {
            self.to_skip -= 1;
            return self.flow();
        }
        self.has_more |= self.count == self.max_count;
        self.push_uncounted(line)?;
        self.count += 1;
        self.flow()
    }

    /// As [`Findings::push`], for a line that is no finding itself.
    pub(super) fn push_uncounted(&mut self, line: &str) -> ControlFlow<()> {
        self.has_more |= self.text.len() >= MAX_OUTPUT_BYTES;
        if !self.has_more && self.to_skip == 0 {
            self.text.extend([line, "\n"]);
        }
        self.flow()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    /// Whether the search should go on.
    pub(super) fn flow(&self) -> ControlFlow<()> {
        if self.has_more { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    pub(super) fn finish(self) -> ToolOutput {
        let Self { mut text, count, unreadable, .. } = self;
        if text.is_empty() {
            text.push_str("No matches.\n");
        }
        if self.has_more {
            let _ = writeln!(text, "[Only the first {count} are shown. Narrow the search.]");
        }
        if self.is_out_of_time {
            let _ = writeln!(text, "[Stopped after {MAX_WORK_TIME:?}. Narrow the search.]");
        }
        if let Some(file) = self.endless_ignore_file.get() {
            let cause = format!("{} is not a regular file", file.display());
            let _ = writeln!(text, "[{cause}, so its folder was not searched. Remove it.]");
        }
        if unreadable > 0 {
            let _ = writeln!(text, "[Could not search {unreadable} of the files or directories.]");
        }
        text.pop();
        ToolOutput::text(text)
    }
}
