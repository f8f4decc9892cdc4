//! The directory that an agent's shell keeps from one call to the next.
//!
//! Each command still has a shell of its own. One that may change directory reports where it ended,
//! and the kernel hands that back with the next call. Other commands pay nothing for it.

use std::{
    ffi::OsStr,
    io,
    os::{fd::OwnedFd, unix::ffi::OsStrExt},
    path::{Path, PathBuf},
};

use musher_host::{OutputPipe, Program};
use musher_protocol::{ToolOutput, text::headline};

/// Runs its first argument, and writes the directory before and after to what it got as input.
const REPORTING: &str = r#"exec 99>&0 </dev/null; __here() { pwd -P && printf '\0'; } >&99
__here; trap '{ __here; } 2>/dev/null' EXIT; __command=$1; shift; eval "$__command""#;

/// Bytes of a report: two paths, and room to spare.
const MAX_REPORT_BYTES: usize = 16 << 10;

/// Whether `command` may leave its shell in another directory.
pub(crate) fn may_change(command: &str) -> bool {
    let mut words = command.split(|c: char| c.is_whitespace() || ";&|(){}".contains(c));
    words.any(|word| matches!(word, "cd" | "pushd"))
}

/// A shell that runs `script`, and needs a [`Trail`] as its input.
pub(super) fn reporting(script: &str) -> Program {
    Program::new("bash").args(["-c", "--", REPORTING, "bash", script])
}

/// What a command reports of its directory.
pub(crate) struct Trail(OutputPipe);

impl Trail {
    /// Also gives the shell's input.
    pub(super) fn open() -> io::Result<(Self, OwnedFd)> {
        OutputPipe::open().map(|(pipe, writer)| (Self(pipe), writer))
    }

    /// Where a shell that began in `start` has ended: relative to the workspace if it is inside.
    /// `None` if it has not ended, or did not say.
    fn end(&self, start: &Path) -> Option<PathBuf> {
        let mut report = Vec::new();
        self.0.drain(|bytes| report.extend(bytes.iter().take(MAX_REPORT_BYTES - report.len())));
        let mut paths = report.split(|&byte| byte == 0).map(|line| {
            str::from_utf8(line.strip_suffix(b"\n")?).ok()?;
            Some(Path::new(OsStr::from_bytes(&line[..line.len() - 1])))
        });
        let (first, last) = (paths.next()??, paths.next()??);
        // The shell may see the workspace at another path than Musher does.
        let top = first.ancestors().nth(start.iter().count()).filter(|_| first.ends_with(start))?;
        let last = musher_protocol::path::tidy(last);
        Some(last.strip_prefix(top).unwrap_or(&last).into())
    }
}

/// Adds to the `output` of a `command` that began in `start` where the next one will.
pub(crate) fn report(output: &mut ToolOutput, command: &str, start: &Path, trail: Option<&Trail>) {
    let note = match trail.and_then(|trail| trail.end(start)) {
        Some(end) if end.is_absolute() => {
            output.directory = Some(PathBuf::new());
            let outside = headline(&end.to_string_lossy(), 200);
            format!("The shell is back in the workspace, since it cannot stay in {outside}.")
        }
        Some(end) if end != start => enter(output, end),
        None if may_change(command) => format!("The shell stays in {}.", name(start)),
        _ if start.as_os_str().is_empty() => return,
        // Every time, since a compaction may take the result that told of the change.
        _ => format!("The shell is in {}.", name(start)),
    };
    output.text += &format!("\n[{note}]");
}

/// Has the call with this `output` leave the shell in `end`. Gives what the model must be told.
pub(crate) fn enter(output: &mut ToolOutput, end: PathBuf) -> String {
    let is_top = end.as_os_str().is_empty();
    let others = if is_top { "" } else { " Other tools' paths start at the workspace." };
    format!("The shell is now in {}.{others}", name(output.directory.insert(end)))
}

/// The result of a command that was to start in `directory`. Anywhere else it could do harm.
pub(crate) fn vanished(directory: &Path) -> ToolOutput {
    let text = format!(
        "The command did not run: the shell was in {}, which is gone. It is now in the workspace.",
        name(directory)
    );
    ToolOutput { directory: Some(PathBuf::new()), ..ToolOutput::error(text) }
}

fn name(directory: &Path) -> String {
    match &*directory.to_string_lossy() {
        "" => "the workspace".into(),
        path => format!("`{path}`"),
    }
}
