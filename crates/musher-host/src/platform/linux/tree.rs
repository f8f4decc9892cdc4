//! Finds and signals a keeper's descendants.

use std::{
    collections::HashMap,
    ffi::CString,
    fs,
    io::{self, Read},
};

use rustix::process::{Pid, Signal, getpid, kill_process, set_child_subreaper};

use crate::disk;

/// Bytes that are read of one command line.
const MAX_LINE_BYTES: u64 = 1024;

/// Makes this process the parent of its descendants' orphans, and gives it `name` in `ps`.
pub(crate) fn adopt_orphans(name: &str) -> io::Result<()> {
    rustix::thread::set_name(&CString::new(name)?)?;
    Ok(set_child_subreaper(Some(getpid()))?)
}

/// Whether `program` has descendants that are not ours. It cannot: we adopt them.
pub(crate) fn has_strays(_program: Pid) -> bool {
    false
}

/// Sends `signals` to every descendant of this process.
pub(crate) fn signal_descendants(_program: Pid, signals: &[Signal]) {
    if getpid().is_init() {
        for signal in signals {
            // SAFETY: `kill` touches no memory. From the first process of a sandbox, -1 reaches
            // exactly the others in it, all at once.
            unsafe { libc::kill(-1, signal.as_raw()) };
        }
        return;
    }
    for pid in Tree::read().descendants_of(std::process::id()) {
        for &signal in signals {
            // It has ended since it was listed, or it is another user's.
            let _ = kill_process(pid, signal);
        }
    }
}

/// The children of every process, at one moment.
pub(super) struct Tree(HashMap<u32, Vec<u32>>);

impl Tree {
    pub(super) fn read() -> Self {
        let mut children: HashMap<u32, Vec<u32>> = HashMap::new();
        for entry in disk::entries("/proc") {
            if let Some(pid) = entry.file_name().to_str().and_then(|name| name.parse().ok())
                && let Some(parent) = parent_of(pid)
            {
                children.entry(parent).or_default().push(pid);
            }
        }
        Self(children)
    }

    /// Takes the children of `parent` out of the tree.
    pub(super) fn children_of(&mut self, parent: u32) -> Vec<u32> {
        self.0.remove(&parent).unwrap_or_default()
    }

    /// Takes its descendants out. Parents come before their children, so that a shell that is being
    /// killed cannot start its next command in between.
    pub(super) fn descendants_of(&mut self, ancestor: u32) -> Vec<Pid> {
        let (mut found, mut unvisited) = (Vec::new(), self.children_of(ancestor));
        while let Some(pid) = unvisited.pop() {
            found.extend(Pid::from_raw(pid.cast_signed()));
            unvisited.extend(self.children_of(pid));
        }
        found
    }
}

pub(crate) fn command_lines_under(keeper: u32) -> String {
    let line = |pid: Pid| {
        let (file, mut line) =
            (fs::File::open(format!("/proc/{}/cmdline", pid.as_raw_pid())), Vec::new());
        file.and_then(|file| file.take(MAX_LINE_BYTES).read_to_end(&mut line)).ok()?;
        Some(String::from_utf8_lossy(&line).replace(['\0', '\n'], " ") + "\n")
    };
    Tree::read().descendants_of(keeper).into_iter().filter_map(line).collect()
}

/// A child of the single-threaded process `pid`.
pub(super) fn child_of(pid: u32) -> Option<u32> {
    match fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")) {
        Ok(children) => children.split_whitespace().next()?.parse().ok(),
        // Not every kernel is built with that file.
        Err(_) => Tree::read().children_of(pid).pop(),
    }
}

/// The parent of `pid`, which is 0 at the top.
pub(crate) fn parent_of(pid: u32) -> Option<u32> {
    status_of(pid)?.split_whitespace().nth(1)?.parse().ok()
}

/// The fields of a process's `stat` that follow its name.
pub(super) fn status_of(pid: u32) -> Option<String> {
    let status = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The process's name comes first, in brackets, and may hold any bytes.
    let after_name = status.rsplit(|&byte| byte == b')').next()?;
    str::from_utf8(after_name).ok().map(String::from)
}

/// Whether `pid` was started with exactly `words`.
pub(crate) fn has_command_line(pid: u32, words: &[&str]) -> bool {
    fs::read(format!("/proc/{pid}/cmdline"))
        .is_ok_and(|line| line.strip_suffix(b"\0") == Some(words.join("\0").as_bytes()))
}
